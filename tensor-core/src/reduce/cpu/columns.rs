//! Goes down the columns of a matrix of any width, and merges the columns that have one result.

use super::kernel::{Direction, MOST_STATES, Sweep};
use super::states::{REGISTER_LANES, Results, States, Work};
use super::streams::with_padding;
use super::{Aid, Loops};
use crate::cpu::copy::{Strided, copy_box};
use crate::cpu::isa::Supported;
use crate::cpu::stream::{Stream, shift};
use crate::device::fold::Fold;

/// What [`reduce_columns`] needs for a matrix, if a state is at most two `f64`s.
#[inline]
pub fn bytes_for_columns(shape: [usize; 2]) -> usize {
    capacity_for(shape) * 2 * size_of::<f64>()
}

#[inline]
fn capacity_for([rows, columns]: [usize; 2]) -> usize {
    Direction::DownColumns.levels(rows, columns, 1) * columns.next_multiple_of(MOST_STATES)
}

/// Gives a result for each column of a matrix in the cache.
///
/// # Safety
/// There is a stream for each load, valid over the matrix, which is not empty and is padded to a pass.
/// So many aligned bytes are `spare`. The results have room for whole registers.
#[inline]
pub unsafe fn reduce_columns<F: Fold>(
    fold: &F,
    isa: Supported,
    streams: &[Stream],
    shape @ [_, columns]: [usize; 2],
    (spare, bytes): (*mut u8, usize),
    results: Results<'_>,
) {
    let (loops, states) = (Loops::of(fold), States::new(spare, capacity_for(shape)));
    assert!(states.capacity * loops.state_bytes <= bytes);
    let all = Sweep::new(shape, Direction::DownColumns, states, Aid::None);
    // SAFETY: the caller's promise, and the states have their room.
    unsafe {
        sweep(&loops, isa, streams, &all);
        (loops.combine)(isa, &states, &Work::Finish { len: columns, results });
    }
}

/// Leaves the state of each column at its number, even if the last pass steps back.
///
/// # Safety
/// As [`Kernel::sweep`](super::kernel::Kernel::sweep), down the columns.
#[inline]
pub unsafe fn sweep(loops: &Loops<'_>, isa: Supported, streams: &[Stream], sweep: &Sweep) {
    let (Sweep { columns, states, .. }, pass) = (*sweep, loops.lanes);
    let rest = columns & (pass - 1);
    // SAFETY: the caller's promise, and the last pass has its states.
    unsafe {
        loops.kernel.sweep(isa, streams, sweep);
        if rest > 0 && columns > pass {
            loops.copy_states(
                rest,
                states.skip(columns + pass - 2 * rest),
                states.skip(columns - rest),
            );
        }
    }
}

/// As [`sweep`], for rows that follow each other. They need no padding.
///
/// # Safety
/// As that.
pub unsafe fn sweep_unpadded(
    loops: &Loops<'_>,
    isa: Supported,
    streams: &mut [Stream],
    all: &Sweep,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if all.columns < loops.lanes {
            let fold = |streams: &[Stream]| loops.kernel.sweep(isa, streams, all);
            with_padding(streams, all.rows * all.columns, loops.lanes, &fold);
        } else {
            sweep(loops, isa, streams, all);
        }
    }
}

/// Takes each `count` rows as one, and gives a state for each column of that. It spoils the streams.
///
/// # Safety
/// As [`sweep_unpadded`], with room for one more level of such states and a register. So many rows are
/// whole passes. A stream with a `row_stride` of 0 has that many.
pub unsafe fn sweep_abreast(
    loops: &Loops<'_>,
    isa: Supported,
    streams: &mut [Stream],
    all: Sweep,
    count: usize,
) {
    let (rows, columns) = (all.rows >> count.trailing_zeros(), count * all.columns);
    let rest = (all.rows & (count - 1)) * all.columns;
    streams.iter_mut().for_each(|stream| stream.row_stride *= count as isize);
    // SAFETY: the caller's promise. What the whole rows leave is the start of one more.
    unsafe {
        if rows > 0 {
            loops.kernel.sweep(isa, streams, &Sweep { rows, columns, ..all });
        }
        if rest > 0 {
            let states = all.states.skip(if rows > 0 { columns } else { 0 });
            shift(streams, rows, 0);
            let last = Sweep { rows: 1, columns: rest, states, aid: Aid::None, ..all };
            sweep_unpadded(loops, isa, streams, &last);
            (loops.combine)(isa, &states.skip(rest), &Work::Clear(columns - rest));
            if rows > 0 {
                (loops.combine)(isa, &all.states, &Work::pair(columns));
            }
        }
    }
}

/// Merges the states that [`sweep_abreast`] gives into those of the first row, by halves.
///
/// # Safety
/// The array has those states, and room for a register more.
pub unsafe fn merge_abreast(
    loops: &Loops<'_>,
    isa: Supported,
    states: States,
    [count, columns]: [usize; 2],
) {
    // SAFETY: the caller's promise. A merge goes past each half by less than a register, and has read
    // what it then overwrites.
    unsafe {
        if !(count / 2 * columns).is_multiple_of(REGISTER_LANES) {
            (loops.combine)(isa, &states.skip(count * columns), &Work::Clear(REGISTER_LANES));
        }
        for halvings in 1..=count.ilog2() {
            (loops.combine)(isa, &states, &Work::pair((count >> halvings) * columns));
        }
    }
}

/// The states that [`merge_adjacent`] needs for `len` results.
pub fn room_to_merge(loops: &Loops<'_>, [len, width]: [usize; 2]) -> usize {
    let piece = piece_of(loops, width);
    width.div_ceil(piece) * (len * piece).next_multiple_of(REGISTER_LANES)
}

/// How many of so many adjacent states move together. Too few to be a row of lanes are transposed.
fn piece_of(loops: &Loops<'_>, width: usize) -> usize {
    if width < REGISTER_LANES { 1 } else { loops.lanes }
}

/// Merges each `width` adjacent states, of which there are `len` lots, into the start of `to`. It says
/// whether that leaves a row of lanes for each, rather than one state.
///
/// # Safety
/// `from` has those states. `to` is apart from them, and has [room](room_to_merge).
pub unsafe fn merge_adjacent(
    loops: &Loops<'_>,
    isa: Supported,
    mut from: States,
    [len, width]: [usize; 2],
    to: States,
) -> bool {
    let piece = piece_of(loops, width);
    let (whole, rest, groups) = (width / piece, width % piece, width.div_ceil(piece));
    let (pitch, mut slots) = ((len * piece).next_multiple_of(REGISTER_LANES), to);
    let filled = if pitch > len * piece { 0 } else { whole };
    // SAFETY: the caller's promise. Group `k` of `to` gets piece `k` of each lot, and identities.
    unsafe {
        (loops.combine)(isa, &to.skip(filled * pitch), &Work::Clear((groups - filled) * pitch));
        for size in (loops.slots)().iter().map(|dtype| dtype.size()) {
            let (from, to) = (from.next_slot(size), slots.next_slot(size));
            let strides =
                [[piece, width, 1], [pitch, piece, 1]].map(|all| all.map(|by| by as isize));
            for (first, shape) in [(0, [whole, len, piece]), (whole, [1, len, rest])] {
                let from = Strided { ptr: from.add(first * piece * size), strides: &strides[0] };
                let to = Strided { ptr: to.add(first * pitch * size), strides: &strides[1] };
                if !shape.contains(&0) {
                    copy_box(isa, size, &shape, from, to);
                }
            }
        }
        (loops.combine)(isa, &to, &Work::Merge { len: pitch, groups, is_swapped: false });
    }
    piece > 1
}
