//! The loops of a chain, which are the only part that is compiled for each.

use super::steps::{Cursor, RowSteps};
use crate::Float;
use crate::cpu::cache::{CACHE_LINE, prefetch_lines};
use crate::cpu::fused::Fused;
use crate::cpu::isa::Supported;
use crate::cpu::stream::Stream;
use crate::reduce::cpu::{LEAST_RUN, carried, lanes_between};
use crate::reduce::reducers::lanes_for;
use std::marker::PhantomData;
use std::ops::Range;
use tensor_ir::lanes::{Simd, Task, opaque};

/// The most reductions that come before a step.
pub const MOST_LAG: usize = 4;
/// How many streams follow those of the steps, only to be prefetched. Any addresses will do.
pub const PREFETCHED: usize = 2;

/// What the steps do in one call.
#[derive(Clone, Copy)]
pub struct Turn {
    /// The rows in the batch of a step with each lag, which may be none.
    pub rows_by_lag: [usize; MOST_LAG + 1],
    /// If they are less than one pass, the streams are padded to one.
    pub columns: usize,
    /// The columns that all steps go through in one loop: whole runs, or all the whole passes. If there
    /// are any, the steps have as many rows.
    pub shared: usize,
    /// How far the passes of the result are ahead of the others, so as to be aligned.
    pub lead: usize,
    /// Where the states of one reduction after another are.
    pub states: *mut u8,
    /// How many each has for one level of runs, which is a pass for each row, and how many in all.
    pub level: usize,
    pub capacity: usize,
    /// Whether the shared loop prefetches.
    pub is_far: bool,
    /// Whether it stores past the cache.
    pub bypass_cache: bool,
}

/// What the caller of a [`Kernel`] needs to know.
pub struct Sizes {
    /// The elements in a pass.
    pub lanes: usize,
    /// [`RowSteps::STATE_BYTES`].
    pub state_bytes: usize,
}

/// The loops of some steps, with their types erased.
pub trait Kernel: Sync {
    fn sizes(&self) -> Sizes;

    /// # Safety
    /// There is a stream for each operand of each step, valid over that step's batch, and then the
    /// [`PREFETCHED`]. Values for each row have room for whole registers. If the turn bypasses the
    /// cache, the caller then calls [`Supported::finish_streams`].
    unsafe fn run_turn(&self, isa: Supported, streams: &[Stream], turn: &Turn);
}

/// Names the loops of a chain whose temporaries are `R`s.
pub struct Turns<R>(PhantomData<R>);

impl<R: Float, C: RowSteps> Kernel for Fused<Turns<R>, C> {
    fn sizes(&self) -> Sizes {
        Sizes { lanes: lanes_for::<R>(), state_bytes: C::STATE_BYTES }
    }

    unsafe fn run_turn(&self, isa: Supported, streams: &[Stream], turn: &Turn) {
        // SAFETY: the caller's promise is what the task requires.
        unsafe { isa.enter(self, streams, turn) }
    }
}

impl<R: Float, C: RowSteps> Task for Fused<Turns<R>, C> {
    type Shared = [Stream];
    type Own = *const Turn;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, streams: &[Stream], turn: *const Turn) {
        const { assert!(C::REDUCTIONS <= MOST_LAG && C::RESULTS <= 1) };
        // SAFETY: as `Kernel::run_turn`.
        unsafe {
            let (steps, turn, lanes) = (&self.node, &*turn, const { lanes_for::<R>() });
            let at = Cursor { turn, streams, lag: 0, states: turn.states, lanes };
            steps.map_lines(isa, at);
            if const { 4 * S::LANES <= lanes_for::<R>() } {
                sweep(steps, isa.double().double(), at);
            } else if const { 2 * S::LANES <= lanes_for::<R>() } {
                sweep(steps, isa.double(), at);
            } else {
                sweep(steps, isa, at);
            }
            C::finish(isa, at);
        }
    }
}

/// Takes each step along the rows of its batch.
///
/// # Safety
/// As [`RowSteps`].
#[inline(always)]
unsafe fn sweep<C: RowSteps, S: Simd>(steps: &C, isa: S, at: Cursor<'_>) {
    // SAFETY: passed on from the caller.
    unsafe {
        steps.write_ends(isa, at);
        if at.turn.shared > 0 {
            if at.turn.is_far {
                runs::<_, _, true, true>(steps, isa, at, 0..at.turn.shared);
            } else {
                runs::<_, _, true, false>(steps, isa, at, 0..at.turn.shared);
            }
        }
        steps.run_apart(isa, at);
    }
}

/// Takes some steps through these columns of their rows, which begin a run. Runs merge as they do in any
/// other reduction, and a ragged end is the last.
///
/// # Safety
/// As [`RowSteps`], and the steps have as many rows, at least one. Shared columns are whole passes.
#[inline(always)]
pub unsafe fn runs<C: RowSteps, S: Simd, const IS_SHARED: bool, const IS_FAR: bool>(
    steps: &C,
    isa: S,
    at: Cursor<'_>,
    Range { mut start, end }: Range<usize>,
) {
    let (Turn { columns, level, lead, bypass_cache, .. }, lanes, rows) =
        (*at.turn, at.lanes, at.rows());
    let (whole, last, length) =
        (columns / lanes * lanes, columns.saturating_sub(lanes), LEAST_RUN * lanes);
    let last_run = whole.div_ceil(length) + usize::from(whole < columns) - 1;
    let mut run = start.div_ceil(length);
    let mut top = levels(run) * level;
    let passes = Passes { lead, bypass_cache: IS_FAR && bypass_cache };
    while start < end {
        let is_tail = const { !IS_SHARED && C::REDUCTIONS > 0 } && start == whole;
        let (first, next) = match is_tail {
            true => (last, last + lanes),
            false => (start, (start + length).min(whole).min(end)),
        };
        let carries = carried(run, last_run);
        let mut part = 0;
        while part < lanes {
            let (counted, mut row) = (lanes_between(isa, part, [whole - last, columns - last]), 0);
            loop {
                // SAFETY: every pass is within a row or its padding, and each row has room for its runs.
                unsafe {
                    let (mut states, mut column) = (steps.begin(isa, at, row), first + part);
                    loop {
                        if IS_FAR {
                            let lines = (S::LANES * 128 / lanes).div_ceil(CACHE_LINE);
                            let ahead = at.after::<C>().streams;
                            prefetch_lines(ahead.get_unchecked(0).at(row, column), lines);
                            prefetch_lines(ahead.get_unchecked(1).at(row, column), lines);
                        }
                        steps.pass(isa, at, [row, column], passes, &mut states);
                        column += lanes;
                        // Unrolling would cost a short row more than it saves.
                        if opaque(column) >= next {
                            break;
                        }
                    }
                    let top = top + row * lanes + part;
                    C::close(isa, at, &states, &RunEnd { top, level, carries, is_tail, counted });
                }
                row += 1;
                if row == rows {
                    break;
                }
            }
            part += S::LANES;
        }
        (start, run, top) = (next, run + 1, top + level - levels(carries) * level);
    }
}

/// The bits that are set, which are few. Counting them otherwise takes a dozen instructions.
#[inline(always)]
fn levels(mut bits: usize) -> usize {
    let mut count = 0;
    while bits != 0 {
        (count, bits) = (count + 1, opaque(bits & (bits - 1)));
    }
    count
}

/// How a result is written.
#[derive(Clone, Copy, Default)]
pub struct Passes {
    /// [`Turn::lead`].
    pub lead: usize,
    pub bypass_cache: bool,
}

/// The end of a run of passes.
pub struct RunEnd<S: Simd> {
    /// The state where the run belongs, the distance between levels, and those that it merges with.
    pub top: usize,
    pub level: usize,
    pub carries: usize,
    /// Whether it is the ragged end of a row, and the lanes that count if so.
    pub is_tail: bool,
    pub counted: S::Reg,
}
