//! The steps of a chain.

use super::nodes::{Kept, PerLine};
use super::panels::Panel;
use super::program::Stage;
use super::rows::{Accumulates, Groups, Lines, Reduces, RowSteps, Whole};
use crate::cpu::stream::Stream;
use crate::engine::capture::Capture;
use crate::engine::job::{Job, Operands, PerOperand};
use crate::engine::nodes::{Leaf, Store};
use crate::engine::raw::RawView;
use crate::reduce::Reduction;
use crate::reduce::backend::{Erased, Fold, ReduceJob, Reducer};
use crate::reduce::fold::Single;
use crate::reduce::reducers::Sum;
use crate::{Device, Element, Expr, Float, Node, Operand, Result, ViewMut};
use smallvec::SmallVec;
use std::marker::PhantomData;

/// Reduces each line. There is a temporary for each result, and they were made together.
pub fn reduced<'c, R: Float, D: Device, F, const N: usize>(
    results: [PerLine<'c, R, D>; N],
    reduction: F,
) -> impl Steps<D>
where
    F: Reduction<Device = D, Elements: Several<R, N>>,
{
    let mut ddofs = SmallVec::new();
    let fold = reduction.into_fold(&mut ddofs);
    debug_assert!(ddofs.iter().all(|&ddof| ddof == 0), "a chain divides by the count");
    Reducing { fold, results: results.map(|result| result.node().0.0) }
}

/// `N` results of type `R`.
pub trait Several<R, const N: usize> {}

impl<R: Float> Several<R, 1> for R {}
impl<R: Float> Several<R, 2> for (R, R) {}

/// Computes values that are kept, and sums each line of them.
pub fn summed<'c, R: Float<Real = R>, D: Device, N: Node>(
    total: PerLine<'c, R, D>,
    values: Expr<R, D, Kept<'c, R, D, N>>,
) -> impl Steps<D> {
    let (Kept(kept, node), total) = (*values.node(), total.node().0.0);
    Keeping { fold: Single::new(Store(node, PhantomData)), node, kept, total }
}

/// Computes a value for each line, from other such values.
pub fn computed<'c, R: Float, D: Device>(
    to: PerLine<'c, R, D>,
    value: impl Operand<R, D>,
) -> impl Steps<D> {
    let (Leaf(view, device, _), node) = (to.node().0, Store(value.into_node(), PhantomData));
    Mapping { node, rows: Lines::<R, _, true>, view, device }
}

/// Writes a result that has one element for each line.
pub fn recorded<T: Element, D: Device>(
    to: &mut ViewMut<T, D>,
    value: impl Operand<T, D>,
) -> impl Steps<D> {
    let node = Store(value.into_node(), PhantomData);
    Mapping { node, rows: Lines::<T, _, false>, view: to.raw(), device: to.device() }
}

/// Writes the result that has the whole shape.
pub fn assigned<T: Element, D: Device>(
    to: &mut ViewMut<T, D>,
    value: impl Operand<T, D>,
) -> impl Steps<D> {
    let node = Store(value.into_node(), PhantomData);
    Mapping { node, rows: Whole::<T, _>, view: to.raw(), device: to.device() }
}

/// Makes [`Steps`] of several, in order.
macro_rules! steps {
    ($last:expr $(,)?) => { $last };
    ($first:expr, $($rest:tt)+) => { ($first, steps!($($rest)+)) };
}
pub(in crate::nn) use steps;

/// One `T` for each step.
pub type PerStep<T> = SmallVec<[T; 8]>;

/// One step, or a pair of these.
pub trait Described<D> {
    /// Pushes the inputs and then the outputs of each, checks their devices, and says what it is.
    fn describe<'s>(
        &'s self,
        device: &'s D,
        operands: &mut PerOperand<&'s RawView>,
        stages: &mut PerStep<Stage>,
    ) -> Result<()>;

    /// The same, as parts of the CPU's loops over rows.
    fn in_rows(&self) -> impl RowSteps;
}

impl<D, A: Described<D>, B: Described<D>> Described<D> for (A, B) {
    #[inline(always)]
    fn describe<'s>(
        &'s self,
        device: &'s D,
        operands: &mut PerOperand<&'s RawView>,
        stages: &mut PerStep<Stage>,
    ) -> Result<()> {
        self.0.describe(device, operands, stages)?;
        self.1.describe(device, operands, stages)
    }

    #[inline(always)]
    fn in_rows(&self) -> impl RowSteps {
        (self.0.in_rows(), self.1.in_rows())
    }
}

/// Those that run on any lines and device.
pub trait Steps<D>: Described<D> {
    /// Pushes each without its type.
    fn erase<'s>(&'s self, all: &mut PerStep<&'s dyn Step<D>>);
}

/// Makes one step [`Steps`]. A blanket implementation would clash with that for pairs.
macro_rules! alone {
    ([$($generics:tt)*] $Step:ty) => {
        impl<D: Device, $($generics)*> Steps<D> for $Step where Self: Step<D> + Described<D> {
            fn erase<'s>(&'s self, all: &mut PerStep<&'s dyn Step<D>>) {
                all.push(self);
            }
        }
    };
}

alone!([N, M] Mapping<'_, D, N, M>);
alone!([F, const N: usize] Reducing<'_, F, N>);
alone!([R, N] Keeping<'_, R, D, N>);

impl<D, A: Steps<D>, B: Steps<D>> Steps<D> for (A, B) {
    fn erase<'s>(&'s self, all: &mut PerStep<&'s dyn Step<D>>) {
        self.0.erase(all);
        self.1.erase(all);
    }
}

/// A map or a reduction, with its destinations.
pub trait Step<D>: Sync {
    /// Its values and its reducer, on a device that compiles them.
    fn record(&self) -> (Capture<'_>, Option<Erased>);

    /// Runs it on a panel, on the CPU.
    ///
    /// # Safety
    /// The streams are the panel's parts of the operands described.
    unsafe fn run_panel(&self, panel: &Panel, streams: &[Stream]);

    /// Runs it on a block of that shape, whose lines have `count` elements.
    ///
    /// # Safety
    /// The operands are the block's parts of those described, and are valid as a job's are.
    unsafe fn run(
        &self,
        device: &D,
        shape: &[usize],
        count: usize,
        inputs: &[&RawView],
        outputs: &[RawView],
    ) -> Result<()>;
}

struct Mapping<'a, D, N, M> {
    node: N,
    /// Makes its [`RowSteps`].
    rows: M,
    view: &'a RawView,
    device: &'a D,
}

impl<D: Device, N: Node, M: Fn(N) -> W + Sync, W: RowSteps> Described<D> for Mapping<'_, D, N, M> {
    #[inline(always)]
    fn describe<'s>(
        &'s self,
        device: &'s D,
        operands: &mut PerOperand<&'s RawView>,
        stages: &mut PerStep<Stage>,
    ) -> Result<()> {
        // Ragged ends are computed twice.
        const { assert!(!N::FACTS.calls_host) };
        device.check_same(self.device)?;
        assert!(
            Operands::collect(&self.node, operands, Some(device), &[self.view])?.reads_old == 0
        );
        operands.push(self.view);
        let is_per_line = W::RESULTS == 0;
        let cost = if is_per_line { 0 } else { N::FACTS.cost };
        stages.push(Stage { is_per_line, cost, ..Stage::of::<N>(operands.len(), 1) });
        Ok(())
    }

    #[inline(always)]
    fn in_rows(&self) -> impl RowSteps {
        (self.rows)(self.node)
    }
}

impl<D: Device, N: Node, M: Sync> Step<D> for Mapping<'_, D, N, M> {
    fn record(&self) -> (Capture<'_>, Option<Erased>) {
        if const { D::IS_HOST } { unreachable!() } else { (Capture::of(&self.node), None) }
    }

    unsafe fn run_panel(&self, panel: &Panel, streams: &[Stream]) {
        if const { D::IS_HOST } {
            // SAFETY: the caller's promise.
            unsafe { panel.map(&self.node, streams) }
        } else {
            unreachable!()
        }
    }

    unsafe fn run(
        &self,
        device: &D,
        _: &[usize],
        _: usize,
        inputs: &[&RawView],
        outputs: &[RawView],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { device.map(&self.node, &Job { inputs, outputs: &[&outputs[0]], reads_old: 0 }) }
    }
}

struct Reducing<'c, F, const N: usize> {
    fold: F,
    results: [&'c RawView; N],
}

impl<D: Device, F: Fold, const N: usize> Described<D> for Reducing<'_, F, N> {
    #[inline(always)]
    fn describe<'s>(
        &'s self,
        device: &'s D,
        operands: &mut PerOperand<&'s RawView>,
        stages: &mut PerStep<Stage>,
    ) -> Result<()> {
        Operands::collect(&self.fold, operands, Some(device), &[])?;
        self.results.iter().for_each(|result| operands.push(result));
        let cost = F::FACTS.cost + F::Reducer::COST;
        stages.push(Stage { results: N, cost, ..Stage::of::<F>(operands.len(), N) });
        Ok(())
    }

    #[inline(always)]
    fn in_rows(&self) -> impl RowSteps {
        Reduces(self.fold)
    }
}

impl<D: Device, F: Fold, const N: usize> Step<D> for Reducing<'_, F, N> {
    fn record(&self) -> (Capture<'_>, Option<Erased>) {
        if const { D::IS_HOST } {
            unreachable!()
        } else {
            (Capture::of_fold(&self.fold), Some(Erased::of::<F::Reducer>()))
        }
    }

    unsafe fn run_panel(&self, panel: &Panel, streams: &[Stream]) {
        if const { D::IS_HOST } {
            // SAFETY: the caller's promise.
            unsafe { panel.reduce(&self.fold, streams) }
        } else {
            unreachable!()
        }
    }

    unsafe fn run(
        &self,
        device: &D,
        shape: &[usize],
        count: usize,
        inputs: &[&RawView],
        outputs: &[RawView],
    ) -> Result<()> {
        let job = ReduceJob { inputs, shape, count, outputs, divisors: &[count as f64; N] };
        // SAFETY: the caller's promise.
        unsafe { device.reduce(&self.fold, &job) }
    }
}

struct Keeping<'c, R, D, N> {
    /// Both halves in one loop, which only rows can use.
    fold: Single<Sum<R, R>, Store<R, N, 0>>,
    node: N,
    kept: Leaf<'c, R, D>,
    total: &'c RawView,
}

impl<R: Float<Real = R>, D: Device, N: Node> Described<D> for Keeping<'_, R, D, N> {
    #[inline(always)]
    fn describe<'s>(
        &'s self,
        device: &'s D,
        operands: &mut PerOperand<&'s RawView>,
        stages: &mut PerStep<Stage>,
    ) -> Result<()> {
        Operands::collect(&self.node, operands, Some(device), &[])?;
        if const { D::IS_HOST } {
            operands.push(self.kept.0);
        }
        operands.push(self.total);
        let stage = Stage::of::<N>(operands.len(), 1 + usize::from(D::IS_HOST));
        stages.push(Stage { results: 1, cost: N::FACTS.cost + 2, ..stage });
        Ok(())
    }

    #[inline(always)]
    fn in_rows(&self) -> impl RowSteps {
        Reduces(self.fold)
    }
}

impl<R: Float<Real = R>, D: Device, N: Node> Step<D> for Keeping<'_, R, D, N> {
    fn record(&self) -> (Capture<'_>, Option<Erased>) {
        if const { D::IS_HOST } {
            unreachable!()
        } else {
            (Capture::of_value::<R, N>(&self.node), Some(Erased::of::<Sum<R, R>>()))
        }
    }

    unsafe fn run_panel(&self, panel: &Panel, streams: &[Stream]) {
        if const { D::IS_HOST } {
            // SAFETY: the caller's promise. The first half writes what the second reads.
            unsafe {
                panel.map(&Store::<R, N, 0>(self.node, PhantomData), &streams[..=N::FACTS.loads]);
                panel.reduce(&Single::<Sum<R, R>, _>::new(self.kept), &streams[N::FACTS.loads..]);
            }
        } else {
            unreachable!()
        }
    }

    unsafe fn run(
        &self,
        device: &D,
        shape: &[usize],
        count: usize,
        inputs: &[&RawView],
        outputs: &[RawView],
    ) -> Result<()> {
        let job = ReduceJob { inputs, shape, count, outputs, divisors: &[count as f64] };
        // SAFETY: the caller's promise. The first half writes what the second reads.
        unsafe {
            if const { D::IS_HOST } {
                let (kept, store) = (&[&outputs[0]], Store::<R, N, 0>(self.node, PhantomData));
                device.map(&store, &Job { inputs, outputs: kept, reads_old: 0 })?;
                let job = ReduceJob { inputs: kept, outputs: &outputs[1..], ..job };
                device.reduce(&Single::<Sum<R, R>, _>::new(self.kept), &job)
            } else {
                device.reduce(&Single::<Sum<R, R>, N>::new(self.node), &job)
            }
        }
    }
}

/// Adds a value to the [partial sum](super::PartialSums) of its column.
pub struct Accumulating<'a, R, N> {
    node: N,
    first: &'a RawView,
    groups: Groups,
    element: PhantomData<R>,
}

impl<'a, R, N> Accumulating<'a, R, N> {
    pub fn new(node: N, first: &'a RawView, groups: Groups) -> Self {
        Self { node, first, groups, element: PhantomData }
    }
}

impl<R: Float, D: Device, N: Node> Described<D> for Accumulating<'_, R, N> {
    #[inline(always)]
    fn describe<'s>(
        &'s self,
        device: &'s D,
        operands: &mut PerOperand<&'s RawView>,
        stages: &mut PerStep<Stage>,
    ) -> Result<()> {
        Operands::collect(&self.node, operands, Some(device), &[])?;
        operands.push(self.first);
        stages.push(Stage { groups: Some(self.groups), ..Stage::of::<N>(operands.len(), 1) });
        Ok(())
    }

    #[inline(always)]
    fn in_rows(&self) -> impl RowSteps {
        Accumulates::<R, N>(self.node, PhantomData)
    }
}
