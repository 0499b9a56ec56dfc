//! Computes the values of a very long formula as a map, and then folds those.
//!
//! The loop of a map has [`stages`] and more registers side by side, which is worth a
//! pass through the cache. The fold takes the values in the same order, so the bits are the same.

use super::ahead::Aid;
use super::form::TILE;
use super::kernel::{Kernel, Sweep};
use super::streams::Streams;
use crate::Cpu;
use crate::cpu::isa::Supported;
use crate::cpu::kernel;
use crate::cpu::repertoire::pass_len;
use crate::cpu::scratch::Line;
use crate::cpu::stages;
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::{Regs, Sink, Slots, Source};
use crate::engine::node::{Evaluator, Facts};
use crate::engine::nodes::node;
use crate::engine::raw::RawView;
use crate::{DType, Node};
use std::marker::PhantomData;
use tensor_ir::Type;

/// A shorter [chain](Facts::chain) gains less than that pass takes, without stages and with them.
const LEAST_CHAIN: [u32; 2] = [48, 36];
/// Fewer elements gain less than the second call takes.
const FEWEST: usize = 512;
/// The largest tile, which goes down columns.
const MOST: usize = 4 * TILE;
/// How far ahead the map prefetches, if the fold would have.
const LEAD: u16 = 768;

/// Whether a fold has this route: it has one value, and does nothing else.
pub const fn suits<F: Fold>() -> bool {
    let facts = F::FACTS;
    facts.chain >= LEAST_CHAIN[stages::suits(&facts) as usize]
        && facts.long_ops > 0
        && facts.stores == 0
        && !facts.calls_host
        && <F::Reducer as Reducer>::Input::COUNT == 1
        && !cfg!(debug_assertions)
}

/// Does the sweep if its layout allows, and says whether it did.
///
/// # Safety
/// As [`Kernel::sweep`], for a fold that [`suits`].
#[inline]
pub unsafe fn sweep<F: Fold<Reducer = R>, R: Reducer>(
    fold: &F,
    isa: Supported,
    streams: &[Stream],
    sweep: &Sweep,
) -> bool {
    let halves = Halves {
        map: &Spill(*fold),
        fold: &Reload::<R>(PhantomData),
        lanes: pass_len(&Spill::<F>::FACTS, isa.lanes()),
        size: R::Input::dtypes()[0].compute().size(),
    };
    let gains = isa.lanes() > 1 && (halves.lanes > R::LANES || const { stages::suits(&F::FACTS) });
    // SAFETY: passed on from the caller. The rows need no padding.
    gains && sweep.columns >= R::LANES && unsafe { halves.run(isa, streams, sweep) }
}

/// The two loops, with their types erased.
struct Halves<'a> {
    map: &'a dyn kernel::Kernel,
    fold: &'a dyn Kernel,
    /// Elements in a pass of the map.
    lanes: usize,
    /// Bytes in a value.
    size: usize,
}

impl Halves<'_> {
    /// # Safety
    /// As [`sweep`], for rows of at least a pass of the fold.
    unsafe fn run(&self, isa: Supported, inputs: &[Stream], sweep: &Sweep) -> bool {
        let (Sweep { rows, columns, aid, .. }, size) = (*sweep, self.size);
        let len = rows * columns;
        let runs_on = |input: &Stream| input.row_stride == (columns * input.step) as isize;
        let [height, width] = if inputs.iter().all(runs_on) { [1, len] } else { [rows, columns] };
        // A value with a step of 0 is spread over a pass of the fold, which may be the shorter.
        let fits = width >= self.lanes && inputs.iter().all(|input| input.step != 0);
        // The stack may already hold the largest scratch.
        let mut room = Vec::<Line>::new();
        let lines = (len * size).div_ceil(size_of::<Line>());
        if !fits || !(FEWEST..=MOST).contains(&len) || room.try_reserve_exact(lines).is_err() {
            return false;
        }
        let (ptr, row_stride) = (room.as_mut_ptr().cast(), (columns * size) as isize);
        let values = Stream { ptr, step: size, row_stride };
        let streams = Streams::from_iter(inputs.iter().copied().chain([values]));
        let lookahead = aid.prefetches().then_some([0, LEAD]);
        let extent = Extent { lookahead, ..Extent::new(height, width, Steps::Adjacent) };
        // SAFETY: the inputs cover the matrix, and the map fills the room with its values.
        unsafe {
            self.map.run_loop(isa, &streams, &extent);
            self.fold.sweep(isa, &[values], &Sweep { aid: Aid::None, ..*sweep });
        }
        true
    }
}

/// Stores each value of a fold, in its compute type.
#[derive(Clone, Copy)]
pub struct Spill<F>(pub F);

node! {
    [F: Fold] Spill<F>, Facts { stores: 1, ..F::FACTS },
    |self, machine, scope| {
        <F::Reducer as Reducer>::Input::write(self.0.values(machine), &mut Spilled(machine));
        ().run(machine, scope)
    }
}

/// Reducer `R` on what a [`Spill`] stored.
struct Reload<R>(PhantomData<fn() -> R>);

impl<R> Copy for Reload<R> {}

impl<R> Clone for Reload<R> {
    fn clone(&self) -> Self {
        *self
    }
}

node! {
    [R: Reducer] Reload<R>,
    Facts { loads: 1, cost: 1, is_wide: R::Input::BYTES == 8, is_bytewise: false, ..Facts::NONE },
    |self, machine, scope| {
        self.values(machine);
        ().run(machine, scope)
    }
}

impl<R: Reducer> Fold for Reload<R> {
    type Reducer = R;

    #[inline(always)]
    fn values<'n, M: Evaluator<'n>>(&'n self, m: &M) -> Regs<R::Input, M> {
        R::Input::read(&mut Spilled(m))
    }
}

/// The stream of values, as an evaluator reaches it.
struct Spilled<'m, M>(&'m M);

impl<'n, M: Evaluator<'n>> Sink<M::Reg> for Spilled<'_, M> {
    #[inline(always)]
    fn put<T: Type>(&mut self, value: M::Reg) {
        self.0.store::<T::Register>(0, value);
    }
}

impl<'n, M: Evaluator<'n>> Source<M::Reg> for Spilled<'_, M> {
    #[inline(always)]
    fn take<T: Type>(&mut self) -> M::Reg {
        // A loop finds its operands by their order alone.
        self.0.load::<T::Register>(&const { RawView::pending(DType::U8) }, &Cpu)
    }

    #[inline(always)]
    fn absent(&mut self) -> M::Reg {
        self.0.literal::<f64>(0)
    }
}
