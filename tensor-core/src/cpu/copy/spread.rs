//! Repeats a column along narrow rows that follow each other, by shuffling the bytes of a register.

use super::matrix::MatrixCopy;
#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::transmute_copy;

/// The bytes that a shuffle chooses among.
const WINDOW: usize = 16;
/// The bytes of each store of [`copy_most`].
const STORE: usize = 2 * WINDOW;
/// A shorter column is copied in the time that it takes to start.
const FEWEST_BYTES: usize = 2 * STORE;
/// Wider rows are mostly whole stores of one value.
const WIDEST_SPREAD: usize = 80;

/// Whether a copy of elements of `size` bytes gains from this. Rows of two whole stores do not.
#[inline(always)]
pub fn suits(size: usize, &MatrixCopy { rows, columns, from, to }: &MatrixCopy) -> bool {
    (from.down, from.across, to.down, to.across) == (1, 0, columns as isize, 1)
        && rows * size >= FEWEST_BYTES
        && (2 * size..=WIDEST_SPREAD).contains(&(columns * size))
        && columns * size != 2 * STORE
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

/// Repeats each of some adjacent elements along its row, but for those of the last window, and gives how
/// many.
///
/// The rows of [`STORE`] bytes of the source take as many stores as there are columns. Each such
/// period is shuffled alike, so the loop takes one order at a time, and uses it in all periods.
///
/// # Safety
/// As [`copy_box`](super::copy_box), for a copy that [`suits`]. The processor has AVX2 or NEON.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
#[inline(never)]
pub unsafe fn copy_most(
    size: usize,
    &MatrixCopy { rows, columns, from, to }: &MatrixCopy,
) -> usize {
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

/// Stores bytes of the window at `from`, in some order.
///
/// # Safety
/// The window is readable, `to` has room, and the processor has AVX2 or NEON.
#[inline(always)]
unsafe fn store_wide(from: *const u8, order: [u8; STORE], to: *mut u8) {
    // SAFETY: the caller's promise. A register is as many bytes, of any values.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        let bytes = _mm256_shuffle_epi8(
            _mm256_broadcastsi128_si256(_mm_loadu_si128(from.cast())),
            transmute_copy(&order),
        );
        #[cfg(target_arch = "aarch64")]
        let bytes =
            transmute_copy::<_, [_; 2]>(&order).map(|half| vqtbl1q_u8(vld1q_u8(from), half));
        to.cast::<[u8; STORE]>().write(transmute_copy(&bytes));
    }
}
