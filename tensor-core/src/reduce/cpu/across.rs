//! The loop of a fold down the columns of a wide matrix, which goes across one whole row after the other.
//!
//! It gives the states that the [general loop](super::kernel) does. That holds them in registers and goes down one
//! band of columns at a time, but the rows of several inputs are more streams than the caches keep up with.

use super::form::ROWS_DOWN;
use super::kernel::{Direction, Sweep, carried, empty_run};
use super::states::machine;
use super::{Aid, Inputs, Loops};
use crate::cpu::Footprint;
use crate::cpu::pass::{Columns, Pass};
use crate::cpu::repertoire::{MOST_STREAMS, is_modest, is_short};
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::Slots;
use crate::engine::node::Facts;
use tensor_ir::Machine;
use tensor_ir::lanes::{Simd, rarely};

/// The fewest bytes in a row of each input, together, that repay the states' trips to the cache.
const SHORTEST_ROWS: usize = 1536;

/// Whether a fold has this loop. A closure would see the overlap at the end of a row twice.
pub const fn is_compiled<F: Fold<Reducer = R>, R: Reducer>() -> bool {
    let is_plain = !R::PEEKS && !R::IS_INDEXED && R::Input::BYTES > 1;
    is_plain
        && matches!(F::FACTS.loads, 2..=MOST_STREAMS)
        && is_modest(&F::FACTS)
        && F::FACTS.stores == 0
        && !F::FACTS.calls_host
}

/// Whether a job that goes down the columns of such matrices in place gains from it.
#[inline]
pub(super) fn pays_for(loops: &Loops<'_>, inputs: Inputs, [rows, columns]: [usize; 2]) -> bool {
    let least = if inputs.are_far(columns) { SHORTEST_ROWS / 2 } else { SHORTEST_ROWS };
    loops.can_go_across
        && rows * inputs.count > ROWS_DOWN
        && inputs.count > 1
        && inputs.footprint != Footprint::Core
        && columns * inputs.element_bytes >= least
}

/// Whether it takes a sweep. A formula that is not short would spill in the general loop.
#[inline(always)]
pub fn suits<F: Fold>(sweep: &Sweep) -> bool {
    sweep.direction == Direction::DownColumns
        && sweep.columns >= F::Reducer::LANES
        && (const { !is_short(&F::FACTS) } || matches!(sweep.aid, Aid::Across))
}

/// # Safety
/// As [`Kernel::sweep`](super::kernel::Kernel::sweep), for a fold that [has this loop](is_compiled) and a sweep
/// that [`suits`] it.
#[inline(always)]
pub unsafe fn sweep<F: Fold<Reducer = R>, R: Reducer, S: Simd>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    sweep: Sweep,
) {
    /// The registers of each value in a pass.
    const fn interleaving(facts: &Facts) -> usize {
        (if is_short(facts) && facts.loads <= 4 { 4 } else { 2 }) >> facts.is_wide as u32
    }

    // SAFETY: passed on from the caller.
    unsafe {
        if const { interleaving(&F::FACTS) >= 4 && 4 * S::LANES <= R::LANES } {
            fold_rows(fold, isa.double().double(), streams, sweep);
        } else if const { interleaving(&F::FACTS) >= 2 && 2 * S::LANES <= R::LANES } {
            fold_rows(fold, isa.double(), streams, sweep);
        } else {
            fold_rows(fold, isa, streams, sweep);
        }
    }
}

/// # Safety
/// As [`sweep`], in passes that divide those of the reducer.
#[inline(always)]
unsafe fn fold_rows<F: Fold<Reducer = R>, R: Reducer, S: Simd>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    Sweep { rows, columns, states, .. }: Sweep,
) {
    let (m, level) = (machine(isa), columns.next_multiple_of(R::LANES));
    let (extent, none) = (Extent::new(1, columns, Steps::Columns), m.literal::<i64>(0));
    for row in 0..rows {
        // SAFETY: there is a stream for each load.
        let cursors = unsafe { cursors(streams, F::FACTS.loads, row) };
        let (run, step) = (row / R::RUN, row % R::RUN);
        let ends_run = step + 1 == R::RUN || row + 1 == rows;
        // Earlier runs have left a level of states for each bit of their count.
        let mut top = run.count_ones() as usize * level;
        let (mut column, mut end) = (0, columns / R::LANES * R::LANES);
        loop {
            while column < end {
                // SAFETY: these lanes are in the matrix, and the rows before have written their states.
                unsafe {
                    let (at, loads, mut lane) = ([0, column, 0], F::FACTS.loads, top + column);
                    let values =
                        fold.values(&Pass::<S, Columns>::sharing(isa, &cursors, loads, at, extent));
                    let mut state = empty_run::<R, S>(isa);
                    if step > 0 {
                        state = states.skip(lane).load::<R::State, S>(isa);
                    } else {
                        rarely();
                    }
                    state = R::accumulate(&m, state, values, m.literal::<i32>(step as u64));
                    if ends_run {
                        rarely();
                        state = R::close(&m, state, none, none);
                        let mut bits = carried(run, (rows - 1) / R::RUN);
                        while bits != 0 {
                            (lane, bits) = (lane - level, bits & (bits - 1));
                            state = R::merge(&m, states.skip(lane).load::<R::State, S>(isa), state);
                        }
                    }
                    states.skip(lane).store::<R::State, S>(isa, state);
                }
                column += S::LANES;
            }
            if end == columns {
                break;
            }
            // The last pass steps back, but its states do not.
            (column, end, top) = (columns - R::LANES, columns, top + level - columns);
        }
    }
}

/// Copies of the streams at one row, which the optimiser can keep in registers.
///
/// # Safety
/// There are `len` streams, and at least one.
#[inline(always)]
unsafe fn cursors(streams: &[Stream], len: usize, row: usize) -> [Stream; MOST_STREAMS] {
    let at = |k: usize| {
        // SAFETY: the caller's promise.
        let stream = unsafe { *streams.get_unchecked(k.min(len - 1)) };
        Stream { ptr: stream.at(row, 0), ..stream }
    };
    [at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7), at(8), at(9), at(10), at(11)]
}
