//! Squares of AVX-512's registers. They read and write a cache line at a time.

use super::MatrixCopy;
use std::arch::x86_64::*;
use tensor_ir::lanes::Avx512;

/// Copies the whole squares, and gives the rows and columns that they cover.
///
/// # Safety
/// As [`transpose`](super::transpose), on a processor with AVX-512.
#[target_feature(enable = "avx512f")]
pub unsafe fn squares<E>(matrix: &MatrixCopy) -> (usize, usize) {
    // SAFETY: each square is within the box.
    unsafe {
        match size_of::<E>() {
            4 => each_square!(matrix, 16, square_32),
            8 => each_square!(matrix, 8, square_64),
            _ => (0, 0),
        }
    }
}

#[inline(always)]
unsafe fn square_32(from: *const i32, from_stride: isize, to: *mut i32, to_stride: isize) {
    // SAFETY: passed on from the caller, who has AVX-512.
    unsafe { super::turned_square(Avx512::new_unchecked(), from, from_stride, to, to_stride) }
}

#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn square_64(from: *const f64, from_stride: isize, to: *mut f64, to_stride: isize) {
    // SAFETY: these are the rows of the square, on either side.
    unsafe {
        let two = |i: isize| {
            let a = _mm512_loadu_pd(from.offset(i * from_stride));
            let b = _mm512_loadu_pd(from.offset((i + 1) * from_stride));
            [_mm512_castpd_ps(_mm512_unpacklo_pd(a, b)), _mm512_castpd_ps(_mm512_unpackhi_pd(a, b))]
        };
        let (a, b, c, d) = (two(0), two(2), two(4), two(6));
        for i in 0..2 {
            let to = to.offset(i as isize * to_stride).cast();
            store_quarters([a[i], b[i], c[i], d[i]], to, 4 * to_stride);
        }
    }
}

/// Writes quarter `k` of each register to row `k`.
#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn store_quarters([a, b, c, d]: [__m512; 4], to: *mut f32, stride: isize) {
    let (ab_even, ab_odd) =
        (_mm512_shuffle_f32x4::<0x88>(a, b), _mm512_shuffle_f32x4::<0xdd>(a, b));
    let (cd_even, cd_odd) =
        (_mm512_shuffle_f32x4::<0x88>(c, d), _mm512_shuffle_f32x4::<0xdd>(c, d));
    // SAFETY: the caller vouches for the four rows.
    unsafe {
        _mm512_storeu_ps(to, _mm512_shuffle_f32x4::<0x88>(ab_even, cd_even));
        _mm512_storeu_ps(to.offset(stride), _mm512_shuffle_f32x4::<0x88>(ab_odd, cd_odd));
        _mm512_storeu_ps(to.offset(2 * stride), _mm512_shuffle_f32x4::<0xdd>(ab_even, cd_even));
        _mm512_storeu_ps(to.offset(3 * stride), _mm512_shuffle_f32x4::<0xdd>(ab_odd, cd_odd));
    }
}
