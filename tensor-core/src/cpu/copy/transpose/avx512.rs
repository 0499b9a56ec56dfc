//! Squares of AVX-512's registers. They read and write a cache line at a time.

use super::MatrixCopy;
use std::arch::x86_64::*;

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

#[target_feature(enable = "avx512f")]
#[inline]
unsafe fn square_32(from: *const f32, from_stride: isize, to: *mut f32, to_stride: isize) {
    // SAFETY: these are the rows of the square, on either side.
    unsafe {
        let load = |i: isize| _mm512_loadu_ps(from.offset(i * from_stride));
        let four = |i: isize| within_quarters([load(i), load(i + 1), load(i + 2), load(i + 3)]);
        let (a, b, c, d) = (four(0), four(4), four(8), four(12));
        for i in 0..4 {
            store_quarters(
                [a[i], b[i], c[i], d[i]],
                to.offset(i as isize * to_stride),
                4 * to_stride,
            );
        }
    }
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

/// Transposes the four elements in each quarter of four registers.
#[target_feature(enable = "avx512f")]
#[inline]
fn within_quarters([a, b, c, d]: [__m512; 4]) -> [__m512; 4] {
    let (ab_low, ab_high) = (_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
    let (cd_low, cd_high) = (_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
    [
        _mm512_shuffle_ps::<0x44>(ab_low, cd_low),
        _mm512_shuffle_ps::<0xee>(ab_low, cd_low),
        _mm512_shuffle_ps::<0x44>(ab_high, cd_high),
        _mm512_shuffle_ps::<0xee>(ab_high, cd_high),
    ]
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
