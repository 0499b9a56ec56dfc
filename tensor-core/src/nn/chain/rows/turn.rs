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
    /// Whether the steps, which then have as many rows, go through their whole passes in one loop.
    pub is_shared: bool,
    /// How far the passes of the result are ahead of the others, so as to be aligned: less than a pass.
    pub lead: usize,
    /// Where the states of one reduction after another are.
    pub states: *mut u8,
    /// How many each has for one level of runs, which is a pass for each row, and how many in all.
    pub level: usize,
    pub capacity: usize,
    /// Whether the shared loop prefetches.
    pub is_far: bool,
    /// Whether it stores past the cache. A pass of the result is then aligned in every row.
    pub bypass_cache: bool,
}

/// The columns of a row that are whole passes.
#[inline(always)]
pub fn whole(columns: usize, lanes: usize) -> usize {
    columns & !(lanes - 1)
}

/// The runs of a row, of which a ragged end is one.
#[inline(always)]
fn count_runs(columns: usize, lanes: usize) -> usize {
    let whole = whole(columns, lanes);
    (whole >> lanes.ilog2()).div_ceil(LEAST_RUN) + usize::from(whole < columns)
}

/// The most levels of a row's states that are ever stored: one for each bit of a count of runs so far.
#[inline]
pub fn most_levels(columns: usize, lanes: usize) -> usize {
    count_runs(columns, lanes).ilog2().max(1) as usize
}

/// What the caller of a [`Kernel`] needs to know.
#[derive(Clone, Copy)]
pub struct Sizes {
    /// The elements in a pass.
    pub lanes: usize,
    /// [`RowSteps::STATE_BYTES`].
    pub state_bytes: usize,
    /// [`RowSteps::IS_HEAVY`].
    pub is_heavy: bool,
}

/// The loops of some steps, with their types erased.
pub trait Kernel: Sync {
    fn sizes(&self) -> Sizes;

    /// # Safety
    /// There is a stream for each operand of each step, valid over that step's batch, and then the
    /// [`PREFETCHED`]. Values for each row have room for whole registers. If the turn bypasses the
    /// cache, the caller then calls [`Supported::finish_streams`]. A shared turn has a back end with several
    /// lanes, and is far unless the steps are heavy.
    unsafe fn run_turn(&self, isa: Supported, streams: &[Stream], turn: &Turn);
}

/// Names the loops of a chain whose temporaries are `R`s.
pub struct Turns<R>(PhantomData<R>);

impl<R: Float, C: RowSteps> Kernel for Fused<Turns<R>, C> {
    fn sizes(&self) -> Sizes {
        Sizes { lanes: lanes_for::<R>(), state_bytes: C::STATE_BYTES, is_heavy: C::IS_HEAVY }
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
        if const { S::LANES > 1 } && at.turn.is_shared {
            let all = 0..whole(at.turn.columns, at.lanes);
            if const { C::IS_HEAVY } && !at.turn.is_far {
                runs::<_, _, true, false>(steps, isa, at, all);
            } else {
                runs::<_, _, true, true>(steps, isa, at, all);
            }
        }
        steps.run_apart(isa, at);
    }
}

/// Takes some steps through these columns of their rows, which begin a run. Runs merge as they do in any
/// other reduction, and a ragged end is the last.
///
/// # Safety
/// As [`RowSteps`], and the steps have as many rows, at least one. Only a lone reduction is given a
/// ragged end, and only a far loop any lead.
#[cfg_attr(debug_assertions, inline)]
#[cfg_attr(not(debug_assertions), inline(always))]
pub unsafe fn runs<C: RowSteps, S: Simd, const IS_SHARED: bool, const IS_FAR: bool>(
    steps: &C,
    isa: S,
    at: Cursor<'_>,
    Range { mut start, end }: Range<usize>,
) {
    let (Turn { columns, level, lead, bypass_cache, .. }, lanes, rows) =
        (*at.turn, at.lanes, at.rows());
    let (whole, last) = (whole(columns, lanes), columns.saturating_sub(lanes));
    let (length, last_run) = (LEAST_RUN * lanes, count_runs(columns, lanes) - 1);
    let mut run = start.div_ceil(length);
    let mut top = levels(run) * level;
    let passes = match IS_FAR {
        true => Passes { lead, end: (columns - lead + 1).saturating_sub(S::LANES), bypass_cache },
        false => Passes::PLAIN,
    };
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
                        steps.pass(isa, column, passes, &mut states);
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
#[derive(Clone, Copy)]
pub struct Passes {
    /// [`Turn::lead`].
    pub lead: usize,
    /// The first column from which a pass with that lead would leave the row.
    pub end: usize,
    pub bypass_cache: bool,
}

impl Passes {
    pub const PLAIN: Self = Self { lead: 0, end: usize::MAX, bypass_cache: false };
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
