//! Squares of NEON's registers.

use super::Matrix;
use std::arch::aarch64::*;

/// Copies the whole squares, and gives the rows and columns that they cover.
///
/// # Safety
/// As [`transpose`](super::transpose), on a processor with NEON.
pub unsafe fn squares<E>(matrix: &Matrix) -> (usize, usize) {
    // SAFETY: each square is within the box.
    if size_of::<E>() == 4 { unsafe { each_square!(matrix, 4, square_32) } } else { (0, 0) }
}

#[inline(always)]
unsafe fn square_32(from: *const u32, from_stride: isize, to: *mut u32, to_stride: isize) {
    // SAFETY: these are the rows of the square, on either side.
    unsafe {
        let [a, b, c, d] = [0, 1, 2, 3].map(|i| vld1q_u32(from.offset(i * from_stride)));
        let (ac, bd) = (vzipq_u32(a, c), vzipq_u32(b, d));
        let (top, bottom) = (vzipq_u32(ac.0, bd.0), vzipq_u32(ac.1, bd.1));
        for (i, row) in (0..).zip([top.0, top.1, bottom.0, bottom.1]) {
            vst1q_u32(to.offset(i * to_stride), row);
        }
    }
}
