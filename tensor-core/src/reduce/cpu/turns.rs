//! Reads distant parts of a matrix [in turns](crate::cpu::turns), as maps do. Each part has states of
//! its own, and no result changes.

use super::kernel::{Direction, Sweep, spills_states};
use super::states::Work;
use super::streams::Streams;
use super::{Aid, Inputs, Loops, bytewise};
use crate::cpu::isa::Supported;
use crate::cpu::stream::Stream;
use crate::cpu::turns::{PARTS, TURN};
use crate::cpu::{Footprint, Tuning, pool};
use crate::device::fold::{Fold, Reducer};

/// The cost from which a fold is too slow to gain.
const TOO_COSTLY: u32 = 16;
/// A row needs so many bytes for each byte of a state, to repay the work between turns.
const SHORTEST_ROW: usize = 256;
/// From so many bytes for each thread, much of a job is in memory.
const FAR_BYTES: usize = 24 << 20;
/// With fewer rows than this, those that the parts leave over would be much of the work.
pub const MANY_ROWS: usize = 8 * PARTS;
/// The most rows in a part.
const MOST_ROWS: usize = 16;
/// The elements that a matrix should have, since the prefetchers take a while to start on each part.
const MATRIX: usize = 256 << 10;
/// The quarters of a row of a power of two of elements, from this many, are subtrees of its runs,
/// unless those are so long because the reducer is exact.
const SHORTEST_CUT_ROW: usize = 16 << 10;

/// Whether the loop of a fold heeds [`Turns`]. A variance has too much work between its runs to gain.
pub const fn are_compiled<F: Fold>() -> bool {
    F::FACTS.cost.saturating_add(F::Reducer::COST) < TOO_COSTLY
        && !F::Reducer::PEEKS
        && !spills_states::<F>()
        && !bytewise::suits::<F, F::Reducer>()
}

/// How the rows of a sweep take turns.
#[derive(Clone, Copy)]
pub struct Turns {
    /// The passes in a turn: at least 1.
    pub passes: usize,
    /// How many rows' worth of states there are from those of one row to those of the next.
    pub spacing: usize,
}

impl Turns {
    /// Those of a job that folds rows of this length in place, if it gains from any.
    #[inline]
    pub(super) fn of(loops: &Loops<'_>, inputs: Inputs, columns: usize) -> Option<Self> {
        let Inputs { count, bytes, widest: size, footprint, .. } = inputs;
        if footprint == Footprint::Core || !loops.can_take_turns {
            return None;
        }
        let Tuning { streams_in_turns, takes_turns_widely, .. } = *Tuning::current();
        // The tuning counts a map's output.
        let pays = count < streams_in_turns
            && takes_turns_widely
            && size > 1
            && columns * size >= SHORTEST_ROW * loops.state_bytes
            && (footprint == Footprint::Memory || bytes / FAR_BYTES >= pool::threads());
        pays.then(|| Self { passes: (TURN / size / loops.lanes).max(1), spacing: 1 })
    }
}

/// The rows of this length that a sweep should have.
#[inline]
pub fn rows(columns: usize) -> usize {
    PARTS * (MATRIX / PARTS / columns).clamp(1, MOST_ROWS)
}

/// Whether [`sweep`] has parts for a matrix.
#[inline]
pub fn suit(direction: Direction, [rows, columns]: [usize; 2]) -> bool {
    match direction {
        Direction::DownColumns => false,
        _ if rows == 1 => columns >= SHORTEST_CUT_ROW && columns.is_power_of_two(),
        Direction::AlongRows => rows >= PARTS,
        Direction::Both => false,
    }
}

/// As [`Loops::sweep`], for a matrix that has turns. What they do not [`suit`] goes without.
///
/// # Safety
/// As that.
#[inline(never)]
pub(super) unsafe fn sweep(
    loops: &Loops<'_>,
    isa: Supported,
    streams: &[Stream],
    whole: &Sweep,
    turns: Turns,
) {
    let Sweep {
        rows, columns, direction, positions: [origin, per_row, per_column], states, ..
    } = *whole;
    let mut moved = Streams::from_slice(streams);
    // Sweeps from some row on, with so many rows and columns from one of its rows to the next.
    let mut sweep_from = |row: usize,
                          [down, across]: [usize; 2],
                          shape: [usize; 2],
                          turns: Option<Turns>| {
        for (to, from) in moved.iter_mut().zip(streams) {
            *to = Stream { ptr: from.at(row, 0), ..from.with_rows_apart(down, across) };
        }
        let sweep = Sweep {
            rows: shape[0],
            columns: shape[1],
            direction: if turns.is_some() { Direction::AlongRows } else { direction },
            positions: [origin + row * per_row, down * per_row + across * per_column, per_column],
            states: states.skip(row * loops.lanes),
            aid: turns.map_or(Aid::None, Aid::Turns),
            ..*whole
        };
        // SAFETY: these rows are in the matrix. Their states are where one sweep would have them, or for
        // the last rows, in the room after the others' results.
        unsafe { loops.kernel.sweep(isa, &moved, &sweep) };
    };
    if !suit(direction, [rows, columns]) {
        sweep_from(0, [1, 0], [rows, columns], None);
    } else if rows == 1 {
        sweep_from(0, [0, columns / PARTS], [PARTS, columns / PARTS], Some(turns));
        let merge = Work::Merge { len: loops.lanes, groups: PARTS, is_swapped: false };
        // SAFETY: each part has left its states.
        unsafe { (loops.combine)(isa, &states, &merge) };
    } else {
        let spacing = rows / PARTS;
        for row in 0..spacing {
            sweep_from(row, [spacing, 0], [PARTS, columns], Some(Turns { spacing, ..turns }));
        }
        if rows % PARTS > 0 {
            sweep_from(PARTS * spacing, [1, 0], [rows % PARTS, columns], None);
        }
    }
}
