//! The loop of a fold down the columns of a wide matrix, which goes across one whole row after the other.
//!
//! It gives the states that the [general loop](super::kernel) does. That holds them in registers and goes down one
//! band of columns at a time, but so many rows, above all of several inputs, are more streams than the caches keep up with.

use super::form::{COLUMNS_DOWN, ROWS_DOWN};
use super::kernel::{Direction, Sweep, carried, empty_run};
use super::states::{REGISTER_LANES, States, machine, merge_halves};
use super::{Aid, Inputs, Loops};
use crate::cpu::isa::Supported;
use crate::cpu::pass::{Columns, Pass};
use crate::cpu::repertoire::{MOST_STREAMS, is_modest, is_short};
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::cpu::{Footprint, Tuning};
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::Slots;
use crate::engine::node::Facts;
use tensor_ir::Machine;
use tensor_ir::lanes::{Simd, opaque};

/// The fewest bytes in a row of each input, together, that repay the states' trips to the cache.
const SHORTEST_ROWS: usize = 1536;
/// The same where the processor [favours it](Tuning::goes_across_rows).
const SHORTEST_FAVOURED: usize = 1 << 10;
/// More states than this there would leave the first-level cache.
const MOST_STATE_BYTES: usize = 16 << 10;

/// Whether a fold has this loop, on a back end with so many lanes. A closure would see the overlap at the end of a
/// row twice.
pub const fn is_compiled<F: Fold<Reducer = R>, R: Reducer>(lanes: usize) -> bool {
    let is_plain = !R::PEEKS && !R::IS_INDEXED && R::Input::BYTES > 1;
    let fewest_loads = if lanes == REGISTER_LANES { 1 } else { 2 };
    is_plain
        && lanes > 1
        && (fewest_loads <= F::FACTS.loads && F::FACTS.loads <= MOST_STREAMS)
        && is_modest(&F::FACTS)
        && F::FACTS.stores == 0
        && !F::FACTS.calls_host
}

/// Whether a job that goes down the columns of such matrices in place gains from it.
#[inline]
pub(super) fn pays_for(
    loops: &Loops<'_>,
    isa: Supported,
    inputs: Inputs,
    [rows, columns]: [usize; 2],
) -> bool {
    let (is_far, bytes) = (inputs.are_far(columns), columns * inputs.element_bytes);
    let has_many_streams = inputs.count > 1
        && rows * inputs.count > ROWS_DOWN
        && inputs.footprint != Footprint::Core
        && bytes >= SHORTEST_ROWS >> u32::from(is_far);
    // From memory, one stream gains only if it has no gaps between the rows of a tile.
    let is_favoured = Tuning::current().goes_across_rows
        && isa.lanes() == REGISTER_LANES
        && inputs.widest > 1
        && bytes >= SHORTEST_FAVOURED << u32::from(is_far)
        && columns * loops.state_bytes <= MOST_STATE_BYTES
        && !(is_far && columns == COLUMNS_DOWN);
    loops.can_go_across && (has_many_streams || is_favoured)
}

/// Whether it takes a sweep. A formula of several inputs that is not short would spill in the general loop.
#[inline(always)]
pub fn suits<F: Fold>(sweep: &Sweep) -> bool {
    sweep.direction == Direction::DownColumns
        && sweep.columns >= F::Reducer::LANES
        && (const { F::FACTS.loads > 1 && !is_short(&F::FACTS) }
            || matches!(sweep.aid, Aid::Across))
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
    let (last_run, none) = ((rows - 1) / R::RUN, m.literal::<i64>(0));
    // Below `top`, earlier runs have left a level of states for each bit of their count.
    let mut top = 0;
    for run in 0..last_run + 1 {
        // SAFETY: these rows are in the matrix, and the caller gave room for each level.
        unsafe {
            let own = states.skip(top);
            let mut lane = 0;
            while lane < level {
                own.skip(lane).store::<R::State, S>(isa, empty_run::<R, S>(isa));
                lane = opaque(lane) + S::LANES;
            }
            for row in run * R::RUN..rows.min((run + 1) * R::RUN) {
                add_row(fold, isa, &cursors(streams, F::FACTS.loads, row), columns, own);
            }
            for lane in (0..level).step_by(S::LANES) {
                let state = R::close(&m, own.skip(lane).load::<R::State, S>(isa), none, none);
                own.skip(lane).store::<R::State, S>(isa, state);
            }
            let mut bits = carried(run, last_run);
            while bits != 0 {
                (top, bits) = (top - level, bits & (bits - 1));
                merge_halves::<R, S>(isa, states.skip(top), level);
            }
        }
        top += level;
    }
}

/// Adds each element of a row to the run of its column.
///
/// # Safety
/// The streams have so many columns, which are at least a pass of the reducer, and whole passes of those have states.
#[inline(always)]
unsafe fn add_row<F: Fold<Reducer = R>, R: Reducer, S: Simd>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    columns: usize,
    mut states: States,
) {
    let (m, extent) = (machine(isa), Extent::new(1, columns, Steps::Columns));
    let (mut column, mut end) = (0, columns / R::LANES * R::LANES);
    loop {
        loop {
            // SAFETY: the caller's promise.
            unsafe {
                let (at, loads, own) = ([0, column, 0], F::FACTS.loads, states.skip(column));
                let values =
                    fold.values(&Pass::<S, Columns>::sharing(isa, streams, loads, at, extent));
                let run = own.load::<R::State, S>(isa);
                own.store::<R::State, S>(isa, R::accumulate(&m, run, values, m.literal::<i32>(0)));
            }
            column += S::LANES;
            if column >= end {
                break;
            }
        }
        if end == columns {
            break;
        }
        // The last pass steps back, but its states do not.
        (column, states, end) =
            (columns - R::LANES, states.skip(end + R::LANES - columns), columns);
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
