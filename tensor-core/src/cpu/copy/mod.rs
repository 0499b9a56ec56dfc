//! Copies a box of elements between any strides.

mod gather;
mod matrix;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod pick;
mod repeat;
mod short;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod spread;
#[cfg(target_arch = "x86_64")]
mod stepped;
pub(super) mod transpose;
#[cfg(target_arch = "x86_64")]
mod weave;

pub use short::{SHORT_BYTES, copy_short};

use super::isa::Supported;
use crate::MAX_RANK;
use crate::engine::matrix::Matrix;
use matrix::MatrixCopy;

/// A matrix with fewer elements than this is copied in less time than it takes to start.
const SMALL_MATRIX: usize = 128;
/// How many bytes ahead a copy under masks prefetches. The hardware does not follow such accesses.
pub const POINTS_AHEAD: usize = 3 << 10;

/// An address, and a stride in elements for each axis.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    pub ptr: *mut u8,
    pub strides: &'a [isize],
}

/// The cost of a formula for each element, when so many of its operands are copied first.
#[inline]
pub fn cost_with_copies(cost: u32, copies: u32) -> u32 {
    cost.saturating_add(8 * copies)
}

/// Whether the first few parts of some points are copied as fast as all would be.
#[inline]
pub fn can_skip_parts(_isa: Supported) -> bool {
    #[cfg(target_arch = "x86_64")]
    return weave::is_usable(_isa);
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The strides of a row-major array.
#[inline]
pub fn dense_strides(shape: &[usize]) -> [isize; MAX_RANK] {
    let (mut strides, mut stride) = ([0; MAX_RANK], 1);
    for (axis, &len) in shape.iter().enumerate().rev() {
        strides[axis] = stride;
        stride *= len as isize;
    }
    strides
}

/// Copies `shape` elements of `size` bytes. There is at least one axis.
///
/// # Safety
/// `from` is readable and `to` writable over the shape, both are aligned, and they do not overlap.
pub unsafe fn copy_box(isa: Supported, size: usize, shape: &[usize], from: Strided, to: Strided) {
    let axis = |k: usize| Axis { len: shape[k], from: from.strides[k], to: to.strides[k] };
    // SAFETY: either way, the axes span the caller's box.
    unsafe {
        if shape.len() == 2 {
            copy_matrix(isa, size, [axis(0), axis(1)], from.ptr, to.ptr);
        } else {
            copy_boxes(isa, size, shape, from, to, Axis::SINGLE);
        }
    }
}

/// As [`copy_box`], with one more axis at the end.
///
/// # Safety
/// As that. At most [`MAX_RANK`] of the axes are longer than 1.
pub unsafe fn copy_boxes(
    isa: Supported,
    size: usize,
    shape: &[usize],
    from: Strided,
    to: Strided,
    last: Axis,
) {
    let axis = |k: usize| Axis { len: shape[k], from: from.strides[k], to: to.strides[k] };
    // SAFETY: either way, the axes span the caller's box.
    unsafe {
        if let [1, _] = shape {
            return copy_matrices(isa, size, &[axis(1), last], from.ptr, to.ptr);
        }
        let (mut axes, mut rank) = ([Axis::SINGLE; MAX_RANK + 1], 1);
        for axis in (0..shape.len()).map(axis).chain([last]).filter(|axis| axis.len != 1) {
            match axes[rank - 1].joined(axis) {
                Some(joined) if rank > 1 => axes[rank - 1] = joined,
                _ => (axes[rank], rank) = (axis, rank + 1),
            }
        }
        let axes = if rank > 2 { &mut axes[1..rank] } else { &mut axes[..2] };
        if !repeat::suits(size, axes) {
            if let Some(outer) = gather::outer_axes(axes) {
                return gather::copy(size, axes, outer, from.ptr, to.ptr);
            }
            choose_rows(axes);
        }
        copy_matrices(isa, size, axes, from.ptr, to.ptr);
    }
}

/// A length, and the stride on each side.
#[derive(Clone, Copy)]
pub struct Axis {
    pub len: usize,
    pub from: isize,
    pub to: isize,
}

impl Axis {
    const SINGLE: Self = Self { len: 1, from: 0, to: 0 };

    /// That of the copy back.
    #[inline]
    pub fn reversed(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }

    /// It and the next as one axis, if both sides step evenly through them.
    #[inline]
    fn joined(self, inner: Self) -> Option<Self> {
        let span = |stride: isize| stride.wrapping_mul(inner.len as isize);
        (self.from == span(inner.from) && self.to == span(inner.to))
            .then(|| Self { len: self.len * inner.len, ..inner })
    }
}

/// Makes the longest outer axis the last but one, if the matrices would be small otherwise.
fn choose_rows(axes: &mut [Axis]) {
    let rows = axes.len() - 2;
    if axes[rows].len * axes[rows + 1].len < SMALL_MATRIX {
        let longest = (0..=rows).max_by_key(|&axis| axes[axis].len);
        axes.swap(longest.unwrap_or(rows), rows);
    }
}

/// # Safety
/// As [`copy_box`].
unsafe fn copy_matrices(isa: Supported, size: usize, axes: &[Axis], from: *mut u8, to: *mut u8) {
    // SAFETY: each call has the caller's box, or a part of it.
    unsafe {
        match *axes {
            [rows, columns] => return copy_matrix(isa, size, [rows, columns], from, to),
            [outer, rows, row] if repeat::suits(size, axes) => {
                return repeat::copy(size, [outer, rows, row], from, to);
            }
            _ => {}
        }
        #[cfg(target_arch = "x86_64")]
        if let [stack, rows, columns] = *axes
            && let Some(weave) = weave::Weave::of(isa, [stack, rows, columns])
        {
            return weave.copy(size, from, to);
        }
        for position in 0..axes[0].len as isize {
            let from = from.wrapping_offset(position * axes[0].from * size as isize);
            let to = to.wrapping_offset(position * axes[0].to * size as isize);
            copy_matrices(isa, size, &axes[1..], from, to);
        }
    }
}

/// # Safety
/// As [`copy_box`].
#[inline(always)]
unsafe fn copy_matrix(isa: Supported, size: usize, axes: [Axis; 2], from: *mut u8, to: *mut u8) {
    let [rows, columns] = match (axes, axes[0].joined(axes[1])) {
        (_, Some(joined)) => [Axis::SINGLE, joined],
        ([rows, columns], _) if columns.len == 1 || (columns.to != 1 && rows.to == 1) => {
            [columns, rows]
        }
        _ => axes,
    };
    #[cfg(target_arch = "x86_64")]
    if let Some(weave) = weave::Weave::of(isa, [Axis::SINGLE, rows, columns]) {
        // SAFETY: passed on from the caller.
        return unsafe { weave.copy(size, from, to) };
    }
    let from = Matrix { ptr: from, down: rows.from, across: columns.from };
    let to = Matrix { ptr: to, down: rows.to, across: columns.to };
    let matrix = MatrixCopy { rows: rows.len, columns: columns.len, from, to };
    // SAFETY: the caller's promise is what each requires. They get copies, so that the matrix stays in registers.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        if stepped::suits(isa, size, &matrix) {
            return stepped::copy(size, &{ matrix });
        }
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        let matrix = if isa.lanes() > 1 { shuffle_most(size, matrix) } else { matrix };
        isa.enter(&{ matrix }, &isa, size)
    }
}

/// Copies all but the last few rows if shuffles suit them, and gives the rest.
///
/// # Safety
/// As [`copy_box`], on a processor with AVX2 or NEON.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
unsafe fn shuffle_most(size: usize, matrix: MatrixCopy) -> MatrixCopy {
    let tall = match matrix {
        // The compiler vectorises these.
        MatrixCopy { rows: 1, from: Matrix { across: -1..=2, .. }, .. } => return matrix,
        MatrixCopy { rows: 1, columns, from, to } => {
            let as_column = |side: Matrix| Matrix { down: side.across, across: 1, ..side };
            MatrixCopy { rows: columns, columns: 1, from: as_column(from), to: as_column(to) }
        }
        tall => tall,
    };
    // SAFETY: passed on from the caller. It is the same elements.
    let done = unsafe {
        if spread::suits(size, &tall) {
            spread::copy_most(size, &{ tall })
        } else if let Some(groups) = pick::Groups::of(size, &tall) {
            groups.copy_most(size, &{ tall })
        } else {
            return matrix;
        }
    };
    let rest = |side: Matrix| Matrix { ptr: side.at::<u8>(done * size, 0), ..side };
    let rest =
        MatrixCopy { rows: tall.rows - done, from: rest(tall.from), to: rest(tall.to), ..tall };
    if matrix.rows == 1 { rest.transposed() } else { rest }
}
