//! Transposing copies, a square of registers at a time.

use super::matrix::MatrixCopy;
use crate::cpu::isa::{Isa, Supported};
use crate::engine::matrix::Matrix;

/// The side of the largest square. Rows past a multiple of it cost more.
pub const SQUARE: usize = 16;
/// The bytes of each column in a block, on processors that
/// [prefer those](crate::cpu::Tuning::copies_in_blocks).
pub const BLOCK_RUN: usize = 128;

/// Runs a copy whose source is adjacent down its columns, either way, and whose target is adjacent
/// along its rows.
///
/// # Safety
/// As [`copy_box`](super::copy_box).
pub(super) unsafe fn transpose<E: Copy>(isa: Supported, mut matrix: MatrixCopy) {
    if matrix.from.down < 0 {
        let last = matrix.rows - 1;
        for side in [&mut matrix.from, &mut matrix.to] {
            *side = Matrix { ptr: side.at::<E>(last, 0).cast(), down: -side.down, ..*side };
        }
    }
    // SAFETY: passed on from the caller.
    unsafe { cover::<E>(isa.isa(), &matrix) }
}

/// Covers the box with the squares of `isa`, and the two edges that those leave with squares that
/// overlap them.
///
/// # Safety
/// As [`transpose`], and the processor has `isa`.
unsafe fn cover<E: Copy>(isa: Isa, matrix: &MatrixCopy) {
    // SAFETY: the squares and the edges are the box. The compiler, too, takes AVX-512 to imply AVX2.
    unsafe {
        let ((rows, columns), smaller) = match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => (avx512::squares::<E>(matrix), Isa::Avx2),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => (avx2::squares::<E>(matrix), Isa::Portable),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => (neon::squares::<E>(matrix), Isa::Portable),
            _ => return matrix.by_elements::<E>(),
        };
        if rows == 0 || columns == 0 {
            return cover::<E>(smaller, matrix);
        }
        // No square's side is less, so it stays within the box. A sliver is quicker by elements.
        let least = if size_of::<E>() >= 4 && cfg!(target_arch = "x86_64") { 4 } else { 8 };
        let widened = |edge: usize| {
            if 4 * edge <= least { edge } else { edge.next_power_of_two().max(least) }
        };
        if rows < matrix.rows {
            let height = widened(matrix.rows - rows);
            cover::<E>(isa, &part::<E>(*matrix, matrix.rows - height, 0, height, matrix.columns));
        }
        if columns < matrix.columns {
            let width = widened(matrix.columns - columns);
            cover::<E>(isa, &part::<E>(*matrix, 0, matrix.columns - width, rows, width));
        }
    }
}

fn part<E>(
    whole: MatrixCopy,
    row: usize,
    column: usize,
    rows: usize,
    columns: usize,
) -> MatrixCopy {
    MatrixCopy {
        rows,
        columns,
        from: whole.from.from::<E>(row, column),
        to: whole.to.from::<E>(row, column),
    }
}

/// Calls `$square(from, from_stride, to, to_stride)` on each whole square of side `$side`, and
/// gives the rows and columns covered. It walks down the columns, so that the source, which may be
/// far out of cache, is read in runs.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! each_square {
    ($matrix:ident, $side:literal, $square:ident) => {{
        let MatrixCopy { rows, columns, from, to } = *$matrix;
        let (rows, columns) = (rows - rows % $side, columns - columns % $side);
        let columns = if rows == 0 { 0 } else { columns };
        let is_scattered = super::is_scattered::<E>(from, [rows, columns]);
        for column in (0..columns).step_by($side) {
            if is_scattered {
                let ahead = column + usize::max(8, $side);
                super::prefetch_columns::<E>(from, rows, ahead..ahead + $side);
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

/// Copies a square of 32-bit elements on a back end with as many lanes as it turns rows.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
unsafe fn turned_square<S: tensor_ir::lanes::Simd>(
    isa: S,
    from: *const i32,
    from_stride: isize,
    to: *mut i32,
    to_stride: isize,
) {
    // SAFETY: these are the rows of the square, on either side.
    unsafe {
        for (row, value) in (0..S::TURNED_ROWS as isize).zip(isa.load_turned(from, from_stride)) {
            isa.store(to.offset(row * to_stride), value);
        }
    }
}

/// Whether the columns are short runs that are far apart, which the hardware does not follow.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
fn is_scattered<E>(from: Matrix, [rows, columns]: [usize; 2]) -> bool {
    let (run, distance) = (rows * size_of::<E>(), from.across.unsigned_abs() * size_of::<E>());
    // Those of a small matrix are near already, and asking would take longer than copying them.
    let is_near = distance.saturating_mul(columns) < crate::cpu::Footprint::CORE_BYTES;
    let is_spared =
        || run <= BLOCK_RUN && (is_near || crate::cpu::Tuning::current().copies_in_blocks);
    run <= 256 && distance > 512 && !is_spared()
}

/// It is out of line to leave the squares their registers.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(never)]
fn prefetch_columns<E>(from: Matrix, rows: usize, columns: std::ops::Range<usize>) {
    for first in columns.map(|column| from.at::<E>(0, column)) {
        let lines = (first.addr() % 64 + rows * size_of::<E>()).div_ceil(64);
        crate::cpu::cache::prefetch_lines(first.cast(), lines);
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
