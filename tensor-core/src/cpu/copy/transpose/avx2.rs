//! Squares of AVX2's registers.

use super::MatrixCopy;
use std::arch::x86_64::*;
use tensor_ir::lanes::Avx2;

/// Copies the whole squares, and gives the rows and columns that they cover.
///
/// # Safety
/// As [`transpose`](super::transpose), on a processor with AVX2.
#[target_feature(enable = "avx2")]
pub unsafe fn squares<E>(matrix: &MatrixCopy) -> (usize, usize) {
    // SAFETY: each square is within the box.
    unsafe {
        match size_of::<E>() {
            1 => each_square!(matrix, 8, square_8),
            2 => each_square!(matrix, 8, square_16),
            4 if matrix.rows.min(matrix.columns) < 8 => each_square!(matrix, 4, small_square_32),
            4 => each_square!(matrix, 8, square_32),
            _ => each_square!(matrix, 4, square_64),
        }
    }
}

#[inline(always)]
unsafe fn square_32(from: *const i32, from_stride: isize, to: *mut i32, to_stride: isize) {
    // SAFETY: passed on from the caller, who has AVX2.
    unsafe { super::turned_square(Avx2::new_unchecked(), from, from_stride, to, to_stride) }
}

#[target_feature(enable = "avx2")]
#[inline]
unsafe fn small_square_32(from: *const f32, from_stride: isize, to: *mut f32, to_stride: isize) {
    // SAFETY: these are the rows of the square, on either side.
    unsafe {
        let [mut a, mut b, mut c, mut d] =
            [0, 1, 2, 3].map(|i| _mm_loadu_ps(from.offset(i * from_stride)));
        _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
        for (i, row) in (0..).zip([a, b, c, d]) {
            _mm_storeu_ps(to.offset(i * to_stride), row);
        }
    }
}

#[target_feature(enable = "avx2")]
#[inline]
unsafe fn square_64(from: *const i64, from_stride: isize, to: *mut i64, to_stride: isize) {
    // SAFETY: these are the rows of the square, on either side.
    unsafe {
        for (i, row) in (0..).zip(Avx2::turned_wide(from, from_stride)) {
            _mm256_storeu_si256(to.offset(i * to_stride).cast(), row);
        }
    }
}

/// Three perfect shuffles transpose eight rows of eight 16-bit elements.
#[target_feature(enable = "avx2")]
#[inline]
fn shuffle_16(mut rows: [__m128i; 8]) -> [__m128i; 8] {
    for _ in 0..3 {
        let old = rows;
        for i in 0..4 {
            rows[2 * i] = _mm_unpacklo_epi16(old[i], old[i + 4]);
            rows[2 * i + 1] = _mm_unpackhi_epi16(old[i], old[i + 4]);
        }
    }
    rows
}

#[target_feature(enable = "avx2")]
#[inline]
unsafe fn square_16(from: *const u16, from_stride: isize, to: *mut u16, to_stride: isize) {
    // SAFETY: these are the rows of the square, on either side.
    unsafe {
        let rows =
            std::array::from_fn(|i| _mm_loadu_si128(from.offset(i as isize * from_stride).cast()));
        for (i, row) in (0..).zip(shuffle_16(rows)) {
            _mm_storeu_si128(to.offset(i * to_stride).cast(), row);
        }
    }
}

#[target_feature(enable = "avx2")]
#[inline]
unsafe fn square_8(from: *const u8, from_stride: isize, to: *mut u8, to_stride: isize) {
    // SAFETY: these are the rows of the square, on either side.
    unsafe {
        let rows = std::array::from_fn(|i| {
            _mm_cvtepu8_epi16(_mm_loadu_si64(from.offset(i as isize * from_stride)))
        });
        for (i, row) in (0..).zip(shuffle_16(rows)) {
            _mm_storeu_si64(to.offset(i * to_stride), _mm_packus_epi16(row, row));
        }
    }
}
