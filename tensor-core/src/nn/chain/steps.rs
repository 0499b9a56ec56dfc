//! The steps of a chain.

use super::program::{Loop, Stage};
use super::{Kept, PerLine};
use crate::engine::capture::Capture;
use crate::engine::job::{Job, Operands, PerOperand};
use crate::engine::nodes::{Leaf, Store};
use crate::engine::raw::RawView;
use crate::reduce::Reduction;
use crate::reduce::backend::{Erased, Fold, ReduceJob};
use crate::reduce::cpu::Loops;
use crate::reduce::fold::Single;
use crate::reduce::reducers::Sum;
use crate::{Device, Element, Expr, Float, Node, Operand, Result, ViewMut};
use smallvec::SmallVec;
use std::marker::PhantomData;

/// Reduces each line. There is a temporary for each result, and they were made together.
pub fn reduced<'c, R: Float, D: Device, F, const N: usize>(
    results: [PerLine<'c, R, D>; N],
    reduction: F,
) -> impl Step<D>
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
) -> impl Step<D> {
    let (Kept(kept, node), total) = (*values.node(), total.node().0.0);
    Keeping { fold: Single::new(Store(node, PhantomData)), node, kept, total }
}

/// Computes a value for each line, from other such values.
pub fn computed<'c, R: Float, D: Device>(
    to: PerLine<'c, R, D>,
    value: impl Operand<R, D>,
) -> impl Step<D> {
    let Leaf(view, device, _) = to.node().0;
    Mapping { node: Store::<R, _, 0>(value.into_node(), PhantomData), view, device }
}

/// Writes a result, which has the whole shape or that of the lines.
pub fn assigned<T: Element, D: Device>(
    to: &mut ViewMut<T, D>,
    value: impl Operand<T, D>,
) -> impl Step<D> {
    let node = Store::<T, _, 0>(value.into_node(), PhantomData);
    Mapping { node, view: to.raw(), device: to.device() }
}

/// A map or a reduction, with its destinations.
pub trait Step<D>: Sync {
    /// Pushes its inputs and then its outputs, checks their devices, and says what it is in `stage`,
    /// which starts [empty](Stage::EMPTY). Moving a stage would take longer than making it.
    fn describe<'s>(
        &'s self,
        device: &'s D,
        operands: &mut PerOperand<&'s RawView>,
        stage: &mut Stage<'s>,
    ) -> Result<()>;

    /// Its values and its reducer, on a device that compiles them.
    fn record(&self) -> (Capture<'_>, Option<Erased>);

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

struct Mapping<'a, D, N> {
    node: N,
    view: &'a RawView,
    device: &'a D,
}

impl<D: Device, N: Node> Step<D> for Mapping<'_, D, N> {
    fn describe<'s>(
        &'s self,
        device: &'s D,
        operands: &mut PerOperand<&'s RawView>,
        stage: &mut Stage<'s>,
    ) -> Result<()> {
        // Ragged ends are computed twice.
        const { assert!(!N::FACTS.calls_host) };
        device.check_same(self.device)?;
        assert!(
            Operands::collect(&self.node, operands, Some(device), &[self.view])?.reads_old == 0
        );
        operands.push(self.view);
        stage.outputs = 1;
        if const { D::IS_HOST } {
            stage.cpu_loop = Some(Loop::Map(&self.node, const { &N::FACTS }));
        }
        Ok(())
    }

    fn record(&self) -> (Capture<'_>, Option<Erased>) {
        if const { D::IS_HOST } { unreachable!() } else { (Capture::of(&self.node), None) }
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

impl<D: Device, F: Fold, const N: usize> Step<D> for Reducing<'_, F, N> {
    fn describe<'s>(
        &'s self,
        device: &'s D,
        operands: &mut PerOperand<&'s RawView>,
        stage: &mut Stage<'s>,
    ) -> Result<()> {
        Operands::collect(&self.fold, operands, Some(device), &[])?;
        self.results.iter().for_each(|result| operands.push(result));
        (stage.outputs, stage.results) = (N, N);
        if const { D::IS_HOST } {
            stage.cpu_loop = Some(Loop::Reduce(Loops::of(&self.fold)));
        }
        Ok(())
    }

    fn record(&self) -> (Capture<'_>, Option<Erased>) {
        if const { D::IS_HOST } {
            unreachable!()
        } else {
            (Capture::of_fold(&self.fold), Some(Erased::of::<F::Reducer>()))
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

impl<R: Float<Real = R>, D: Device, N: Node> Step<D> for Keeping<'_, R, D, N> {
    fn describe<'s>(
        &'s self,
        device: &'s D,
        operands: &mut PerOperand<&'s RawView>,
        stage: &mut Stage<'s>,
    ) -> Result<()> {
        Operands::collect(&self.node, operands, Some(device), &[])?;
        if const { D::IS_HOST } {
            operands.push(self.kept.0);
            stage.cpu_loop = Some(Loop::Reduce(Loops::of(&self.fold)));
        }
        operands.push(self.total);
        (stage.outputs, stage.results) = (1 + usize::from(D::IS_HOST), 1);
        Ok(())
    }

    fn record(&self) -> (Capture<'_>, Option<Erased>) {
        if const { D::IS_HOST } {
            unreachable!()
        } else {
            (Capture::of_value::<R, N>(&self.node), Some(Erased::of::<Sum<R, R>>()))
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
