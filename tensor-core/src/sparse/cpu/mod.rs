//! The sparse kernels of the CPU.
//!
//! A product whose lines are rows [`gather`]s rows of the dense factor, and one whose lines are
//! columns [`scatter`]s into rows of the result. Both go through the dense columns in
//! [`strips`] that fit in registers. Where a sum is cut depends on the operands alone, never on
//! the number of threads.
#![allow(unsafe_code)]

mod gather;
mod matvec;
mod sample;
mod scatter;
mod strips;
mod sums;

use super::SparseElement;
use super::backend::{Blend, Oriented, SparseKernels};
use super::compressed::Compressed;
use crate::cpu::isa::Supported;
use crate::{Cpu, Result, Tensor, View, ViewMut};

/// A dense matrix, or the values as a column, that threads share.
#[derive(Clone, Copy)]
struct Dense<T> {
    first: *mut T,
    down: isize,
    across: isize,
}

// SAFETY: it is only an address; the kernels keep their threads to different elements.
unsafe impl<T> Sync for Dense<T> {}

impl<T: SparseElement> Dense<T> {
    /// It may be written only if `view` came from a `ViewMut`.
    fn of(view: View<T>) -> Self {
        let stride = |axis: usize| view.strides().get(axis).copied().unwrap_or(0);
        Self { first: view.raw().ptr.cast(), down: stride(0), across: stride(1) }
    }

    #[inline(always)]
    fn row(self, row: usize) -> *mut T {
        self.first.wrapping_offset((row as isize).wrapping_mul(self.down))
    }

    #[inline(always)]
    fn at(self, row: usize, column: usize) -> *mut T {
        self.row(row).wrapping_offset(column as isize * self.across)
    }

    /// The part that starts at `column`, if the columns are adjacent.
    #[inline(always)]
    fn strip(self, column: usize) -> Self {
        Self { first: self.first.wrapping_add(column), ..self }
    }

    /// The part that starts at `[row, column]`.
    #[inline(always)]
    fn from(self, row: usize, column: usize) -> Self {
        Self { first: self.at(row, column), ..self }
    }
}

impl SparseKernels for Cpu {
    unsafe fn sparse_product<T: SparseElement>(
        &self,
        a: Oriented<T, Cpu>,
        b: View<T>,
        blend: Blend<T>,
        c: ViewMut<T>,
    ) -> Result<()> {
        let kernel = if a.is_transposed { scatter::product } else { gather::product };
        // SAFETY: passed on from the caller.
        unsafe { kernel(Supported::current()?, a.stored, b, blend, c) }
    }

    unsafe fn sparse_sample<T: SparseElement>(
        &self,
        matrix: &mut Compressed<T, Cpu>,
        factors: (View<T>, Option<View<T>>),
        blend: Blend<T>,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe {
            match factors {
                (by_line, Some(by_index)) => sample::dots(matrix, [by_line, by_index], blend),
                (dense, None) => {
                    sample::exchange::<T, true>(matrix, Dense::of(dense), blend);
                    Ok(())
                }
            }
        }
    }

    unsafe fn sparse_place<T: SparseElement>(
        &self,
        matrix: &Compressed<T, Cpu>,
        blend: Blend<T>,
        dense: ViewMut<T>,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the shape, and `dense` is borrowed exclusively.
        unsafe { sample::exchange::<T, false>(matrix, Dense::of(dense.view()), blend) };
        Ok(())
    }

    unsafe fn sparse_row_sums<T: SparseElement>(
        &self,
        a: Oriented<T, Cpu>,
        sums: &mut Tensor<T>,
    ) -> Result<()> {
        let sums = sums.as_slice_mut().expect("a tensor is row-major");
        if a.is_transposed { sums::by_index(a.stored, sums) } else { sums::by_line(a.stored, sums) }
    }
}
