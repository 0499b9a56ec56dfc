//! Copies rows whose elements are a few apart on one side, a vector of that side at a time.
//!
//! The masks of AVX-512 leave the gaps untouched, as they must be: those may belong to another view.

use super::POINTS_AHEAD;
use super::matrix::MatrixCopy;
use crate::cpu::Isa;
use crate::cpu::cache::prefetch;
use crate::cpu::isa::Supported;
use std::arch::x86_64::*;

const VECTOR: usize = size_of::<__m512i>();
/// With fewer elements in a vector, moving each by itself is as fast.
const FEWEST_IN_VECTOR: usize = 4;
const SHORTEST_ROW: usize = 8;

/// Whether a copy of elements of `size` bytes gains from this, and the processor can do it.
#[inline(always)]
pub fn suits(isa: Supported, size: usize, matrix: &MatrixCopy) -> bool {
    let ((1, step @ 2..) | (step @ 2.., 1)) = (matrix.from.across, matrix.to.across) else {
        return false;
    };
    // The compiler vectorises a copy from every other element.
    (step, matrix.to.across) != (2, 1)
        && step as usize <= ((VECTOR >> size.ilog2()) - 1) / (FEWEST_IN_VECTOR - 1)
        && matrix.columns >= SHORTEST_ROW
        // Rows that are interleaved with each other are copied faster together.
        && (matrix.rows == 1 || matrix.from.down.abs() != 1)
        && isa.isa() == Isa::Avx512
        && is_x86_feature_detected!("avx512vbmi2")
}

/// # Safety
/// As [`copy_box`](super::copy_box), for a copy that [`suits`].
#[target_feature(enable = "avx512bw,avx512vbmi2")]
#[inline(never)]
pub unsafe fn copy(size: usize, &MatrixCopy { rows, columns, from, to }: &MatrixCopy) {
    let first = |bytes: usize| u64::MAX >> (VECTOR - bytes);
    let pitch = from.across.max(to.across) as usize * size;
    let (mut spaced, mut group) = (0, 0);
    while group * pitch + size <= VECTOR {
        (spaced, group) = (spaced | first(size) << (group * pitch), group + 1);
    }
    let is_gather = to.across == 1;
    let (from_step, to_step) = if is_gather { (pitch, size) } else { (size, pitch) };
    let masks = |count: usize| (spaced & first((count - 1) * pitch + size), first(count * size));
    let last = (columns - 1) / group * group;
    let (whole, end) = (masks(group), masks(columns - last));
    for row in 0..rows {
        let (from, to) = (from.at::<i8>(row * size, 0), to.at::<i8>(row * size, 0));
        // SAFETY: the masks have only elements of this row.
        let copy_group = |column: usize, (spaced, dense): (u64, u64)| unsafe {
            let (from, to) = (from.add(column * from_step), to.add(column * to_step));
            prefetch(from.wrapping_add(POINTS_AHEAD));
            prefetch(to.wrapping_add(POINTS_AHEAD));
            if is_gather {
                let bytes = _mm512_maskz_loadu_epi8(spaced, from);
                _mm512_mask_storeu_epi8(to, dense, _mm512_mask_compress_epi8(bytes, spaced, bytes));
            } else {
                let bytes = _mm512_maskz_loadu_epi8(dense, from);
                _mm512_mask_storeu_epi8(to, spaced, _mm512_mask_expand_epi8(bytes, spaced, bytes));
            }
        };
        let mut column = 0;
        while column < last {
            copy_group(column, whole);
            column += group;
        }
        copy_group(last, end);
    }
}
