//! Fills narrow rows that follow each other several at a time, by shuffling the bytes of a register.
//!
//! A source here has no gaps between its elements, which might belong to another view.

use super::matrix::MatrixCopy;
use crate::cpu::isa::Supported;
#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::transmute_copy;

/// The bytes that a shuffle chooses among.
const WINDOW: usize = 16;
/// The bytes of each store of [`spread`].
const STORE: usize = 2 * WINDOW;
/// A shorter column is copied in the time that it takes to start.
const FEWEST_BYTES: usize = 2 * STORE;
/// Wider rows are mostly whole stores of one value.
const WIDEST_SPREAD: usize = 80;

/// Whether a copy of elements of `size` bytes gains from shuffles, and has them.
#[inline(always)]
pub fn suits(isa: Supported, size: usize, matrix: &MatrixCopy) -> bool {
    let MatrixCopy { rows, columns, from, to } = *matrix;
    let widest = || match (from.down, from.across) {
        // Such rows are two plain stores.
        (1, 0) if columns * size != 2 * STORE => WIDEST_SPREAD,
        (down, 1 | -1) if down.unsigned_abs() == columns => WINDOW,
        _ => 0,
    };
    (to.down, to.across) == (columns as isize, 1)
        && rows * size >= FEWEST_BYTES
        && (2 * size..=widest()).contains(&(columns * size))
        && isa.lanes() > 1
}

/// Copies all but the last few rows, which it leaves in `matrix`.
///
/// # Safety
/// As [`copy_box`](super::copy_box), for a copy that [`suits`].
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
#[inline(never)]
pub unsafe fn copy_most(size: usize, matrix: &mut MatrixCopy) {
    // SAFETY: passed on from the caller, for the strides that each takes.
    let done = unsafe {
        if matrix.from.across == 0 { spread(size, matrix) } else { reverse(size, matrix) }
    };
    matrix.rows -= done;
    for side in [&mut matrix.from, &mut matrix.to] {
        side.ptr = side.at::<u8>(done * size, 0);
    }
}

/// For each number of columns, where in the source each byte of the first rows of a spread is.
const fn spread_orders<const WIDTHS: usize>() -> [[u8; WIDEST_SPREAD + STORE]; WIDTHS] {
    let (size, mut orders) = (WIDEST_SPREAD / WIDTHS, [[0; WIDEST_SPREAD + STORE]; WIDTHS]);
    let mut k = 0;
    while k < WIDTHS * orders[0].len() {
        let (width, byte) = (k / orders[0].len(), k % orders[0].len());
        orders[width][byte] = (byte / size / (width + 1) * size + byte % size) as u8;
        k += 1;
    }
    orders
}

/// Repeats each of some adjacent elements along its row, but for those of the last window.
///
/// The rows of [`STORE`] bytes of the source take as many stores as there are columns. Each such
/// period is shuffled alike, so the loop takes one order at a time, and uses it in all periods.
#[inline(always)]
unsafe fn spread(size: usize, &MatrixCopy { rows, columns, from, to }: &MatrixCopy) -> usize {
    let row_bytes = columns * size;
    let orders: &[_] = match size {
        1 => &const { spread_orders::<WIDEST_SPREAD>() },
        2 => &const { spread_orders::<{ WIDEST_SPREAD / 2 }>() },
        4 => &const { spread_orders::<{ WIDEST_SPREAD / 4 }>() },
        _ => &const { spread_orders::<{ WIDEST_SPREAD / 8 }>() },
    };
    let last = rows * size - WINDOW - STORE;
    // The row in which a store starts, and how many bytes into it.
    let (mut source, mut phase) = (from.ptr, 0);
    for store in 0..columns {
        let order =
            *orders[columns - 1][phase..].first_chunk().expect("a store starts within a row");
        let (target, mut offset) = (to.ptr.wrapping_add(store * STORE), 0);
        // SAFETY: each window starts within a period, and the last period leaves room for one.
        unsafe {
            let period = |at: usize| store_wide(source.add(at), order, target.add(at * columns));
            // With one period in a turn, the loop's speed depends on where the linker puts it.
            while offset + 3 * STORE < last {
                (0..4).for_each(|k| period(offset + k * STORE));
                offset += 4 * STORE;
            }
            while offset < last {
                period(offset);
                offset += STORE;
            }
            period(last);
        }
        phase += STORE;
        while phase >= row_bytes {
            (source, phase) = (source.wrapping_add(size), phase - row_bytes);
        }
    }
    rows - (WINDOW >> size.ilog2())
}

/// Copies rows that follow each other in either direction, and each of which goes either way.
///
/// A window holds some whole rows and a part of the next, so the last rows are left to the caller.
#[inline(always)]
unsafe fn reverse(size: usize, &MatrixCopy { rows, columns, from, to }: &MatrixCopy) -> usize {
    let (size, row_bytes) = (size as isize, columns * size);
    let group = usize::from(WINDOW as u8 / row_bytes as u8);
    // From the first element to the window: the lowest byte of its row, or else that of the window.
    let lowest = (from.across * (columns as isize - 1)).min(0) * size;
    let start = if from.down > 0 { lowest } else { lowest + row_bytes as isize - WINDOW as isize };
    let (mut order, mut byte) = ([0; WINDOW], 0);
    for row in 0..group as isize {
        for column in 0..columns as isize {
            for k in 0..size {
                order[byte] = ((row * from.down + column * from.across) * size + k - start) as u8;
                byte += 1;
            }
        }
    }
    let mut row = 0;
    while row + group < rows {
        // SAFETY: what either side has beyond the group is within the row after it.
        unsafe {
            let bytes = narrow(from.ptr.offset(row as isize * from.down * size + start), order);
            to.ptr.add(row * row_bytes).cast::<[u8; WINDOW]>().write(bytes);
        }
        row += group;
    }
    row
}

/// The bytes of the window at `from`, in some order.
///
/// # Safety
/// The window is readable, and the processor has AVX2 or NEON.
#[inline(always)]
unsafe fn narrow(from: *const u8, order: [u8; WINDOW]) -> [u8; WINDOW] {
    // SAFETY: the caller's promise. A register is as many bytes, of any values.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        let bytes =
            _mm_shuffle_epi8(_mm_loadu_si128(from.cast()), _mm_loadu_si128(order.as_ptr().cast()));
        #[cfg(target_arch = "aarch64")]
        let bytes = vqtbl1q_u8(vld1q_u8(from), vld1q_u8(order.as_ptr()));
        transmute_copy(&bytes)
    }
}

/// Stores twice as many bytes of the window as [`narrow`] gives.
///
/// # Safety
/// As that, and `to` has room.
#[inline(always)]
unsafe fn store_wide(from: *const u8, order: [u8; STORE], to: *mut u8) {
    // SAFETY: as there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        let bytes = _mm256_shuffle_epi8(
            _mm256_broadcastsi128_si256(_mm_loadu_si128(from.cast())),
            transmute_copy(&order),
        );
        #[cfg(target_arch = "aarch64")]
        let bytes = transmute_copy::<_, [_; 2]>(&order).map(|half| narrow(from, half));
        to.cast::<[u8; STORE]>().write(transmute_copy(&bytes));
    }
}
