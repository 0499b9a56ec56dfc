//! Repeats each of many narrow rows a few times, as when points are taken from the centre of their group.

use super::Axis;

/// A longer row takes about as long to load again as to store.
const LONGEST_ROW: usize = 63;
/// More repeats are faster by doubling those that are done.
const MOST_REPEATS: usize = 128;

/// Whether the last two of at least three axes repeat a row of elements of `size` bytes, without gaps.
#[inline]
pub fn suits(size: usize, axes: &[Axis]) -> bool {
    let [.., _, rows, Axis { len, from: 1, to: 1 }] = *axes else { return false };
    (rows.from, rows.to) == (0, len as isize)
        && (2..=LONGEST_ROW).contains(&(len * size))
        && rows.len <= MOST_REPEATS
}

/// # Safety
/// As [`copy_box`](super::copy_box), for axes that [suit](suits).
#[inline(never)]
pub unsafe fn copy(size: usize, [outer, rows, row]: [Axis; 3], from: *const u8, to: *mut u8) {
    let by_ends = match row.len * size {
        ..4 => by_ends::<u16>,
        4..8 => by_ends::<u32>,
        8..16 => by_ends::<u64>,
        16..32 => by_ends::<[u64; 2]>,
        _ => by_ends::<[u64; 4]>,
    };
    let [from_step, to_step] =
        [outer.from, outer.to].map(|stride| stride.wrapping_mul(size as isize));
    // SAFETY: the caller's promise, and the row has from one to two such ends.
    unsafe {
        by_ends(
            Axis { from: from_step, to: to_step, ..outer },
            [rows.len, row.len * size],
            from,
            to,
        )
    }
}

/// Holds the two ends of each row in registers. They overlap, or are the same.
///
/// # Safety
/// As [`copy`], with the strides and the row in bytes. That holds from one to two `E`s.
unsafe fn by_ends<E: Copy>(
    outer: Axis,
    [repeats, bytes]: [usize; 2],
    mut from: *const u8,
    mut to: *mut u8,
) {
    let last = bytes - size_of::<E>();
    for _ in 0..outer.len {
        // SAFETY: both ends are within the row, and each repeat is in the box.
        unsafe {
            let (head, tail): (E, E) =
                (from.cast::<E>().read_unaligned(), from.add(last).cast::<E>().read_unaligned());
            for repeat in 0..repeats {
                to.add(repeat * bytes).cast::<E>().write_unaligned(head);
                if last > 0 {
                    to.add(repeat * bytes + last).cast::<E>().write_unaligned(tail);
                }
            }
        }
        (from, to) = (from.wrapping_offset(outer.from), to.wrapping_offset(outer.to));
    }
}
