//! Transposing copies, a square of registers at a time.

use super::copy::{Matrix, Side};
use super::isa::Supported;

/// The side of the largest square. Rows past a multiple of it are copied slowly.
pub const SQUARE: usize = 8;

/// Runs a copy whose source is adjacent down its columns, either way, and whose target is adjacent
/// along its rows.
///
/// # Safety
/// As [`copy_box`](super::copy::copy_box).
pub(super) unsafe fn transpose<E: Copy>(isa: Supported, mut matrix: Matrix) {
    if matrix.from.down < 0 {
        let last = matrix.rows - 1;
        for side in [&mut matrix.from, &mut matrix.to] {
            *side = Side { ptr: side.at::<E>(last, 0).cast(), down: -side.down, ..*side };
        }
    }
    // SAFETY: the instruction set is supported, and the squares and the two edges cover the box.
    unsafe {
        let (rows, columns) = arch::squares::<E>(isa, matrix);
        part::<E>(matrix, rows, 0, matrix.rows - rows, matrix.columns).by_elements::<E>();
        part::<E>(matrix, 0, columns, rows, matrix.columns - columns).by_elements::<E>();
    }
}

fn part<E>(whole: Matrix, row: usize, column: usize, rows: usize, columns: usize) -> Matrix {
    let moved = |side: Side| Side { ptr: side.at::<E>(row, column).cast(), ..side };
    Matrix { rows, columns, from: moved(whole.from), to: moved(whole.to) }
}

/// Calls `$square(from, from_stride, to, to_stride)` on each whole square of side `$side`, and
/// gives the rows and columns covered. It walks down the columns, so that the source, which may be
/// far out of cache, is read in runs.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! each_square {
    ($matrix:ident, $side:literal, $square:ident) => {{
        let Matrix { rows, columns, from, to } = $matrix;
        let (rows, columns) = (rows - rows % $side, columns - columns % $side);
        // The hardware does not follow short runs that are far apart.
        let is_scattered =
            rows * size_of::<E>() <= 256 && from.across.unsigned_abs() * size_of::<E>() > 512;
        for column in (0..columns).step_by($side) {
            if is_scattered {
                super::prefetch_columns::<E>(from, rows, column + 8..column + 8 + $side);
            }
            let (mut source, mut target) = (from.at::<E>(0, column), to.at::<E>(0, column));
            for _ in 0..rows / $side {
                $square(source.cast(), from.across, target.cast(), to.down);
                source = source.wrapping_add($side);
                target = target.wrapping_offset($side * to.down);
            }
        }
        (rows, columns)
    }};
}

/// It is out of line to leave the squares their registers.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(never)]
fn prefetch_columns<E>(from: Side, rows: usize, columns: std::ops::Range<usize>) {
    for first in columns.map(|column| from.at::<E>(0, column)) {
        let lines = (first.addr() % 64 + rows * size_of::<E>()).div_ceil(64);
        (0..lines).for_each(|line| super::cache::prefetch(first.wrapping_byte_add(64 * line)));
    }
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use super::{Matrix, Supported};
    use crate::Isa;
    use std::arch::x86_64::*;

    pub unsafe fn squares<E>(isa: Supported, matrix: Matrix) -> (usize, usize) {
        // SAFETY: the processor has AVX2, and the caller vouches for the box.
        if isa.isa() >= Isa::Avx2 { unsafe { avx2_squares::<E>(matrix) } } else { (0, 0) }
    }

    #[target_feature(enable = "avx2")]
    unsafe fn avx2_squares<E>(matrix: Matrix) -> (usize, usize) {
        // SAFETY: each square is within the box.
        unsafe {
            match size_of::<E>() {
                1 => each_square!(matrix, 8, square_8),
                2 => each_square!(matrix, 8, square_16),
                4 => each_square!(matrix, 8, square_32),
                _ => each_square!(matrix, 4, square_64),
            }
        }
    }

    /// Loading halves does the work of the shuffles that would cross a register's middle.
    #[target_feature(enable = "avx2")]
    #[inline]
    unsafe fn square_32(from: *const f32, from_stride: isize, to: *mut f32, to_stride: isize) {
        for half in [0, 4] {
            // SAFETY: these are four rows of the square, on either side.
            unsafe {
                let load = |i: isize| {
                    _mm256_loadu2_m128(
                        from.offset((i + 4) * from_stride + half),
                        from.offset(i * from_stride + half),
                    )
                };
                let (a, b, c, d) = (load(0), load(1), load(2), load(3));
                let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
                let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
                let store = |i: isize, row: __m256| {
                    _mm256_storeu_ps(to.offset((half + i) * to_stride), row)
                };
                store(0, _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
                store(1, _mm256_shuffle_ps::<0xee>(ab_low, cd_low));
                store(2, _mm256_shuffle_ps::<0x44>(ab_high, cd_high));
                store(3, _mm256_shuffle_ps::<0xee>(ab_high, cd_high));
            }
        }
    }

    #[target_feature(enable = "avx2")]
    #[inline]
    unsafe fn square_64(from: *const f64, from_stride: isize, to: *mut f64, to_stride: isize) {
        for half in [0, 2] {
            // SAFETY: these are two rows of the square, on either side.
            unsafe {
                let load = |i: isize| {
                    _mm256_loadu2_m128d(
                        from.offset((i + 2) * from_stride + half),
                        from.offset(i * from_stride + half),
                    )
                };
                let (a, b) = (load(0), load(1));
                _mm256_storeu_pd(to.offset(half * to_stride), _mm256_unpacklo_pd(a, b));
                _mm256_storeu_pd(to.offset((half + 1) * to_stride), _mm256_unpackhi_pd(a, b));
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
            let rows = std::array::from_fn(|i| {
                _mm_loadu_si128(from.offset(i as isize * from_stride).cast())
            });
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
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use super::{Matrix, Supported};
    use crate::Isa;
    use std::arch::aarch64::*;

    pub unsafe fn squares<E>(isa: Supported, matrix: Matrix) -> (usize, usize) {
        if isa.isa() == Isa::Neon && size_of::<E>() == 4 {
            // SAFETY: the processor has NEON, and each square is within the box.
            unsafe { each_square!(matrix, 4, square_32) }
        } else {
            (0, 0)
        }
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
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod arch {
    pub unsafe fn squares<E>(_: super::Supported, _: super::Matrix) -> (usize, usize) {
        (0, 0)
    }
}
