//! Cuts a formula before its long operations, and runs each stage over a batch of passes.
//!
//! A processor overlaps only as much of a dependency chain as its scheduler holds. Several short
//! loops keep it busier than one long one, though values then go through the first-level cache.
//!
//! Every stage walks the whole node. The bookkeeping is the same for each pass, so the optimiser folds
//! it away, and leaves a stage only its own operations, loads and stores.

use super::kernel::LONG_FROM;
use super::pass::Pass;
use super::scratch::Line;
use super::stream::{Extent, Stream, for_each_pass};
use crate::Node;
use crate::engine::node::{Evaluator, Facts, LONG_WAIT, is_long};
use crate::engine::raw::RawView;
use crate::engine::scope::Root;
use std::any::Any;
use std::cell::Cell;
use std::mem::MaybeUninit;
use tensor_ir::lanes::Simd;
use tensor_ir::op::Op;
use tensor_ir::{Machine, Type};

/// The elements in a batch, but for one more pass at the end of a row. Longer batches gain nothing,
/// and leave the memory idle for longer.
const BATCH: usize = 256;
/// The bytes for the values that a batch hands from one stage to another.
const ROOM: usize = 7 << 10;
const MOST_STAGES: usize = 4;

/// Whether a formula may gain from stages. Closures would be called in another order.
#[inline]
pub const fn suits(facts: &Facts) -> bool {
    facts.cost >= LONG_FROM
        && facts.waiting_ops > 0
        && facts.column_loads == 0
        && !facts.calls_host
        && !cfg!(debug_assertions)
}

#[inline]
const fn most_stages(facts: &Facts) -> usize {
    let stages = 1 + facts.waiting_ops;
    if stages < MOST_STAGES { stages } else { MOST_STAGES }
}

/// # Safety
/// As [`Kernel::run_loop`](super::kernel::Kernel::run_loop).
#[inline(always)]
pub unsafe fn sweep<N: Node, S: Simd>(node: &N, isa: S, streams: &[Stream], extent: Extent) {
    let mut room = MaybeUninit::<[Line; ROOM / size_of::<Line>()]>::uninit();
    let (room, last) = (room.as_mut_ptr().cast(), const { most_stages(&N::FACTS) - 1 });
    let mut batch = Batch { node, isa, streams, extent, first: [0; 2], room, last, handed: 0 };
    // SAFETY: the caller vouches for the first pass, and this walk is in no stage.
    (batch.last, batch.handed) = unsafe { batch.walk::<false>(usize::MAX, [0; 3], room) };
    if 3 * batch.handed > ROOM {
        (batch.last, batch.handed) = (0, 0);
    }
    let passes = (ROOM / batch.handed.max(1)).min(BATCH / S::LANES + 1);
    let Extent { rows, columns, .. } = extent;
    let height = if rows == 1 { 1 } else { (passes / columns.div_ceil(S::LANES).max(1)).max(1) };
    let [mut row, mut column] = [0; 2];
    while row < rows {
        let rest = columns - column;
        // What is left of a row is never less than a pass.
        let width = if rest <= passes * S::LANES { rest } else { (passes - 1) * S::LANES };
        let extent = Extent { rows: height.min(rows - row), columns: width, ..extent };
        // SAFETY: the batches cover the extent, and the room holds so many passes.
        unsafe { Batch { extent, first: [row, column], ..batch }.run() };
        (row, column) = if width == rest { (row + height, 0) } else { (row, column + width) };
    }
}

/// Some passes of a loop.
struct Batch<'a, N, S> {
    node: &'a N,
    isa: S,
    streams: &'a [Stream],
    extent: Extent,
    /// The row and column where it starts.
    first: [usize; 2],
    room: *mut u8,
    /// The stage that takes whatever is left.
    last: usize,
    /// The bytes that each pass hands over.
    handed: usize,
}

impl<N: Node, S: Simd> Batch<'_, N, S> {
    /// # Safety
    /// The streams are valid for its passes, and the room holds what those hand over.
    #[inline(always)]
    unsafe fn run(&self) {
        macro_rules! run {
            ($($stage:literal)*) => {$(
                if const { $stage < most_stages(&N::FACTS) } && $stage < self.last + 1 {
                    // SAFETY: passed on from the caller, and the stages are in order.
                    unsafe { self.run_stage($stage) };
                }
            )*};
        }
        run!(0 1 2 3);
    }

    /// # Safety
    /// As [`run`](Self::run), and the earlier stages have run.
    #[inline(always)]
    unsafe fn run_stage(&self, stage: usize) {
        let (mut room, can_repeat) = (self.room, const { N::FACTS.can_repeat() });
        for_each_pass!(self.extent, S::LANES, can_repeat, |row, column, shared| {
            // SAFETY: passed on from the caller. Each stage takes the passes in the same order.
            unsafe { self.walk::<true>(stage, [row, column, shared], room) };
            room = room.wrapping_add(self.handed);
        });
    }

    /// Runs one stage of a pass, which has this row, column and [shared](Pass::sharing) lanes. Gives
    /// the last stage, and the bytes that all of them hand over.
    ///
    /// # Safety
    /// As [`run_stage`](Self::run_stage), for this pass and its own room.
    #[inline(always)]
    unsafe fn walk<const RUNS: bool>(
        &self,
        stage: usize,
        [row, column, shared]: [usize; 3],
        room: *mut u8,
    ) -> (usize, usize) {
        let Self { node, isa, streams, extent, first, last, .. } = *self;
        let extent =
            Extent { lookahead: extent.lookahead.filter(|_| stage == last.min(1)), ..extent };
        let (row, column) = (first[0] + row, first[1] + column);
        // SAFETY: the caller's promise.
        let pass =
            unsafe { Pass::new(isa, streams, N::FACTS.loads, row, column, extent).sharing(shared) };
        let (reached, handed) = (Cell::new(0), Cell::new(0));
        let machine = Stage::<S, RUNS> { pass, stage, last, room, reached, handed };
        node.run(&machine, &Root);
        (machine.reached.get(), machine.handed.get())
    }
}

/// The stages that have a value.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    /// All, because it is the same for every element.
    Uniform,
    /// All, because no store changes an input.
    Input,
    /// One, in which it ends a chain of this cost.
    Stage(usize, u32),
}

/// A register, which means nothing outside its home.
#[derive(Clone, Copy)]
struct Placed<R>(R, Home);

/// Evaluates one stage of a pass. Unless it `RUNS`, it only measures, and no operation is compiled.
struct Stage<S, const RUNS: bool> {
    pass: Pass<S>,
    stage: usize,
    last: usize,
    room: *mut u8,
    /// The stage that the walk has reached.
    reached: Cell<usize>,
    /// The bytes of the room that it has assigned.
    handed: Cell<usize>,
}

impl<S: Simd, const RUNS: bool> Stage<S, RUNS> {
    #[inline(always)]
    fn is_reached(&self) -> bool {
        self.reached.get() == self.stage
    }

    /// The cost of the chain that a value ends in the stage that was reached.
    #[inline(always)]
    fn chain(&self, Placed(_, home): Placed<S::Reg>) -> u32 {
        match home {
            Home::Stage(stage, cost) if stage == self.reached.get() => cost,
            _ => 0,
        }
    }

    #[inline(always)]
    fn here(&self, value: S::Reg, chain: u32) -> Placed<S::Reg> {
        Placed(value, Home::Stage(self.reached.get(), chain))
    }

    /// Brings a `T` to the stage that was reached. Its own stage stores it, and that one loads it.
    #[inline(always)]
    fn fetch<T: Type>(&self, Placed(value, home): Placed<S::Reg>) -> S::Reg {
        let Home::Stage(stage, _) = home else { return value };
        if stage == self.reached.get() {
            return value;
        }
        let place = self.room.wrapping_add(self.handed.get()).cast::<T::Register>();
        let bytes = S::LANES * size_of::<T::Register>();
        self.handed.set(self.handed.get() + bytes.next_multiple_of(size_of::<Line>()));
        // SAFETY: each walk of a node assigns the same places, which the first has measured. An earlier
        // stage has stored what a later one loads.
        unsafe {
            if stage == self.stage {
                self.pass.put(place, value);
            }
            if self.is_reached() { self.pass.get(place) } else { value }
        }
    }

    /// Fetches argument `K` of an operation on `T`s, if it takes so many.
    #[inline(always)]
    fn argument<O: Op, T: Type, const K: usize>(&self, value: Placed<S::Reg>) -> S::Reg {
        if const { K >= O::CODE.signature().args.len() } {
            value.0
        } else if const { K < O::CODE.signature().args.len() && O::CODE.signature().args[K].is_some() }
        {
            self.fetch::<i32>(value)
        } else {
            self.fetch::<T>(value)
        }
    }
}

impl<S: Simd, const RUNS: bool> Machine for Stage<S, RUNS> {
    type Reg = Placed<S::Reg>;

    #[inline(always)]
    fn literal<T: Type>(&self, word: u64) -> Self::Reg {
        Placed(self.pass.literal::<T>(word), Home::Uniform)
    }

    #[inline(always)]
    fn op<O: Op, T: Type>(&self, args: &[Self::Reg]) -> Self::Reg {
        // Arguments that it does not take stand for its first.
        let (a, b, c) = (args[0], args[1 % args.len()], args[2 % args.len()]);
        let is_uniform = a.1 == Home::Uniform && b.1 == Home::Uniform && c.1 == Home::Uniform;
        let mut chain = self.chain(a).max(self.chain(b)).max(self.chain(c));
        if const { is_long(O::CODE) } && chain >= LONG_WAIT && self.reached.get() < self.last {
            self.reached.set(self.reached.get() + 1);
            chain = 0;
        }
        let values =
            [self.argument::<O, T, 0>(a), self.argument::<O, T, 1>(b), self.argument::<O, T, 2>(c)];
        let value = if const { RUNS } && (is_uniform || self.is_reached()) {
            self.pass.op::<O, T>(&values[..args.len()])
        } else {
            a.0
        };
        let cost = const { O::CODE.signature().cost };
        if is_uniform { Placed(value, Home::Uniform) } else { self.here(value, chain + cost) }
    }

    #[inline(always)]
    fn select<T: Type>(&self, mask: Self::Reg, yes: Self::Reg, no: Self::Reg) -> Self::Reg {
        let chain = self.chain(mask).max(self.chain(yes)).max(self.chain(no));
        let (mask, yes, no) = (self.fetch::<bool>(mask), self.fetch::<T>(yes), self.fetch::<T>(no));
        self.here(
            if self.is_reached() { self.pass.select::<T>(mask, yes, no) } else { no },
            chain + 1,
        )
    }

    #[inline(always)]
    fn cast<From: Type, To: Type>(&self, value: Self::Reg) -> Self::Reg {
        let cast = self.pass.cast::<From, To>(self.fetch::<From>(value));
        if value.1 == Home::Uniform {
            Placed(cast, Home::Uniform)
        } else {
            self.here(cast, self.chain(value))
        }
    }
}

impl<'n, S: Simd, const RUNS: bool> Evaluator<'n> for Stage<S, RUNS> {
    #[inline(always)]
    fn load<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> Self::Reg {
        Placed(self.pass.load::<T>(view, device), Home::Input)
    }

    #[inline(always)]
    fn load_column<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> Self::Reg {
        Placed(self.pass.load_column::<T>(view, device), Home::Input)
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> Self::Reg {
        Placed(self.pass.scalar::<T>(word), Home::Uniform)
    }

    /// Every stage tells its pass, so that the one which stores knows that the output was read.
    #[inline(always)]
    fn old<T: Type>(&self, output: usize) -> Self::Reg {
        self.here(self.pass.old::<T>(output), 0)
    }

    #[inline(always)]
    fn store<T: Type>(&self, output: usize, value: Self::Reg) {
        let value = self.fetch::<T>(value);
        if self.is_reached() {
            self.pass.store::<T>(output, value);
        }
    }

    #[inline(always)]
    fn store_half<From: Type, T: Type>(&self, output: usize, value: Self::Reg) -> Self::Reg {
        let value = self.fetch::<From>(value);
        self.here(
            if self.is_reached() { self.pass.store_half::<From, T>(output, value) } else { value },
            0,
        )
    }

    fn host<A: Type, B: Type, F: Fn(A) -> B>(&self, _: &'n F, _: Self::Reg) -> Self::Reg {
        unreachable!("a formula with a closure has no stages")
    }
}
