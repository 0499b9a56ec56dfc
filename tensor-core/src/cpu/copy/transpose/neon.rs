//! Squares of NEON's registers.

use super::MatrixCopy;
use tensor_ir::lanes::{Neon, Simd};

/// Copies the whole squares, and gives the rows and columns that they cover.
///
/// # Safety
/// As [`transpose`](super::transpose), on a processor with NEON.
pub unsafe fn squares<E>(matrix: &MatrixCopy) -> (usize, usize) {
    // SAFETY: each square is within the box.
    if size_of::<E>() == 4 { unsafe { each_square!(matrix, 8, square_32) } } else { (0, 0) }
}

#[inline(always)]
unsafe fn square_32(from: *const i32, from_stride: isize, to: *mut i32, to_stride: isize) {
    // SAFETY: passed on from the caller, who has NEON.
    unsafe {
        super::turned_square(Neon::new_unchecked().double(), from, from_stride, to, to_stride)
    }
}
