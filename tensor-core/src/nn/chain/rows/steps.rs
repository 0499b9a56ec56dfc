//! What a turn asks of the steps of a chain, each of which answers for itself.

use super::turn::{Passes, RunEnd, Turn, whole};
use crate::cpu::stream::Stream;
use tensor_ir::lanes::Simd;

/// Where the parts of some steps begin.
#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    pub turn: &'t Turn,
    pub streams: &'t [Stream],
    pub lag: usize,
    pub states: *mut u8,
    /// The elements in a pass.
    pub lanes: usize,
}

impl Cursor<'_> {
    /// The rows of the first step.
    #[inline(always)]
    pub fn rows(self) -> usize {
        self.turn.rows_by_lag[self.lag]
    }

    /// The columns that the shared loop takes.
    #[inline(always)]
    pub fn shared(self) -> usize {
        if self.turn.is_shared { whole(self.turn.columns, self.lanes) } else { 0 }
    }

    #[inline(always)]
    pub fn after<A: RowSteps>(self) -> Self {
        Self {
            // SAFETY: each step has its streams.
            streams: unsafe { self.streams.get_unchecked(A::STREAMS..) },
            lag: self.lag + A::REDUCTIONS,
            states: self.states.wrapping_add(self.turn.capacity * A::STATE_BYTES),
            ..self
        }
    }
}

/// Some steps of a chain, as parts of a turn. Each method does nothing by default.
///
/// # Safety
/// For every method, the cursor is that of a valid turn, and is at these steps.
pub trait RowSteps: Copy + Sync {
    /// Their operands.
    const STREAMS: usize;
    const REDUCTIONS: usize = 0;
    /// How many of them write whole rows.
    const RESULTS: usize = 0;
    /// Whether one has a long operation for each element, which leaves time to hide the others. Any
    /// step that keeps its values counts as such.
    const IS_HEAVY: bool = false;
    /// The size of one state of each reduction, together.
    const STATE_BYTES: usize = 0;
    /// The operands and the states of a run of passes.
    type Run<S: Simd>: Copy;

    /// Computes values for each row.
    #[inline(always)]
    unsafe fn map_lines<S: Simd>(&self, _: S, _: Cursor<'_>) {}

    /// Writes the ends of rows, which whole passes would miss.
    #[inline(always)]
    unsafe fn write_ends<S: Simd>(&self, _: S, _: Cursor<'_>) {}

    /// Takes each step by itself through the columns that are not [shared](Turn::is_shared).
    #[inline(always)]
    unsafe fn run_apart<S: Simd>(&self, _: S, _: Cursor<'_>) {}

    /// An empty run in a row.
    unsafe fn begin<S: Simd>(&self, isa: S, at: Cursor<'_>, row: usize) -> Self::Run<S>;

    /// Does the lanes from one column, in the row of the run.
    #[inline(always)]
    unsafe fn pass<S: Simd>(&self, _: S, _column: usize, _: Passes, _: &mut Self::Run<S>) {}

    /// Merges a run into the states of its row.
    #[inline(always)]
    unsafe fn close<S: Simd>(_: S, _: Cursor<'_>, _: &Self::Run<S>, _: &RunEnd<S>) {}

    /// Turns the states of each row into results.
    #[inline(always)]
    unsafe fn finish<S: Simd>(_: S, _: Cursor<'_>) {}
}

/// Where a step may keep its values, the later ones go first in a row, to read those before they are replaced.
/// Unoptimised, one frame for all the steps could overflow the stack.
impl<A: RowSteps, B: RowSteps> RowSteps for (A, B) {
    const STREAMS: usize = A::STREAMS + B::STREAMS;
    const REDUCTIONS: usize = A::REDUCTIONS + B::REDUCTIONS;
    const RESULTS: usize = A::RESULTS + B::RESULTS;
    const IS_HEAVY: bool = A::IS_HEAVY || B::IS_HEAVY;
    const STATE_BYTES: usize = A::STATE_BYTES + B::STATE_BYTES;
    type Run<S: Simd> = (A::Run<S>, B::Run<S>);

    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn map_lines<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        // SAFETY: passed on from the caller.
        unsafe {
            self.0.map_lines(isa, at);
            self.1.map_lines(isa, at.after::<A>());
        }
    }

    #[inline(always)]
    unsafe fn write_ends<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        // SAFETY: as above.
        unsafe {
            self.1.write_ends(isa, at.after::<A>());
            self.0.write_ends(isa, at);
        }
    }

    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn run_apart<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        // SAFETY: as above.
        unsafe {
            self.1.run_apart(isa, at.after::<A>());
            self.0.run_apart(isa, at);
        }
    }

    #[inline(always)]
    unsafe fn begin<S: Simd>(&self, isa: S, at: Cursor<'_>, row: usize) -> Self::Run<S> {
        // SAFETY: as above.
        unsafe { (self.0.begin(isa, at, row), self.1.begin(isa, at.after::<A>(), row)) }
    }

    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn pass<S: Simd>(&self, isa: S, column: usize, passes: Passes, run: &mut Self::Run<S>) {
        // SAFETY: as above.
        unsafe {
            if const { Self::IS_HEAVY } {
                self.1.pass(isa, column, passes, &mut run.1);
                self.0.pass(isa, column, passes, &mut run.0);
            } else {
                // These keep nothing, so the result can go last. Zen 3 holds up a load that follows a store
                // past the cache at the same offset in a page, as rows of a power of two do.
                self.0.pass(isa, column, passes, &mut run.0);
                self.1.pass(isa, column, passes, &mut run.1);
            }
        }
    }

    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn close<S: Simd>(isa: S, at: Cursor<'_>, run: &Self::Run<S>, end: &RunEnd<S>) {
        // SAFETY: as above.
        unsafe {
            A::close(isa, at, &run.0, end);
            B::close(isa, at.after::<A>(), &run.1, end);
        }
    }

    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn finish<S: Simd>(isa: S, at: Cursor<'_>) {
        // SAFETY: as above.
        unsafe {
            A::finish(isa, at);
            B::finish(isa, at.after::<A>());
        }
    }
}
