//! Cuts a formula before its long operations, and runs each stage over a batch of passes.
//!
//! A processor overlaps only as much of a dependency chain as its scheduler holds. Several short
//! loops keep it busier than one long one, though values then go through the first-level cache.

mod stage;

use super::pass::Pass;
use super::repertoire::{LONG_FROM, steps};
use super::scratch::Line;
use super::stream::{Extent, Stream, for_each_pass};
use crate::Node;
use crate::engine::node::Facts;
use crate::engine::scope::Root;
use stage::{Progress, Stage};
use std::mem::MaybeUninit;
use tensor_ir::lanes::Simd;

/// The elements in a batch, but for one more pass at the end of a row. Longer batches gain nothing,
/// and leave the memory idle for longer.
const BATCH: usize = 256;
/// The bytes for the values that a batch hands from one stage to another.
const ROOM: usize = 5 << 10;
const MOST_STAGES: usize = 3;
/// Each stage compiles the whole formula, and a larger sum of that takes seconds.
const MOST_COMPILED_COST: usize = 256;

/// Whether a formula may gain from stages. Closures would be called in another order,
/// and without the optimiser each stage would cost the whole.
#[inline]
pub const fn suits(facts: &Facts) -> bool {
    facts.cost >= LONG_FROM
        && steps(facts) as usize * most_stages(facts) <= MOST_COMPILED_COST
        && facts.waiting_ops > 0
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
    let (room, last) = (room.as_mut_ptr().cast(), const { most_stages(&N::FACTS) as u32 - 1 });
    let mut batch = Batch { node, isa, streams, extent, first: [0; 2], room, last, handed: 0 };
    // SAFETY: the caller vouches for the first pass, and this walk is in no stage.
    Progress { reached: batch.last, handed: batch.handed, .. } =
        unsafe { batch.walk::<false>(u32::MAX, [0; 3], room) };
    // Smaller batches would gain nothing.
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
    last: u32,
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
        const { assert!(MOST_STAGES == 3, "each stage needs its number here") };
        run!(0 1 2);
    }

    /// # Safety
    /// As [`run`](Self::run), and the earlier stages have run.
    #[inline(always)]
    unsafe fn run_stage(&self, stage: u32) {
        let (mut room, can_repeat) = (self.room, const { N::FACTS.can_repeat() });
        for_each_pass!(self.extent, S::LANES, can_repeat, |row, column, shared| {
            // SAFETY: passed on from the caller. Each stage takes the passes in the same order.
            unsafe { self.walk::<true>(stage, [row, column, shared], room) };
            room = room.wrapping_add(self.handed);
        });
    }

    /// Runs one stage of a pass, which has this row, column and [shared](Pass::sharing) lanes.
    ///
    /// # Safety
    /// As [`run_stage`](Self::run_stage), for this pass and its own room.
    #[inline(always)]
    unsafe fn walk<const RUNS: bool>(
        &self,
        stage: u32,
        [row, column, shared]: [usize; 3],
        room: *mut u8,
    ) -> Progress {
        let Self { node, isa, streams, extent, first, last, .. } = *self;
        // The first long stage has the time to prefetch.
        let extent =
            Extent { lookahead: extent.lookahead.filter(|_| stage == last.min(1)), ..extent };
        let at = [first[0] + row, first[1] + column, shared];
        // SAFETY: the caller's promise.
        let machine = unsafe {
            let pass = Pass::sharing(isa, streams, N::FACTS.loads, at, extent);
            Stage::<S, RUNS>::new(pass, stage, last, room)
        };
        node.run(&machine, &Root);
        machine.progress.get()
    }
}
