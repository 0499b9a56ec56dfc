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
use crate::cpu::isa::Supported;
use crate::device::sparse::{Blend, Entries, SparseKernels};
use crate::engine::raw::RawView;
use crate::{Cpu, Result, View, ViewMut};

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
        Self::of_raw(view.raw())
    }

    fn of_raw(view: &RawView) -> Self {
        let stride = |axis: usize| view.layout.strides().get(axis).copied().unwrap_or(0);
        Self { first: view.ptr.cast(), down: stride(0), across: stride(1) }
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
    fn starting_at(self, row: usize, column: usize) -> Self {
        Self { first: self.at(row, column), ..self }
    }
}

// SAFETY: the kernels of each method cover its outputs.
unsafe impl SparseKernels for Cpu {
    unsafe fn sparse_product<T: SparseElement>(
        &self,
        a: &Entries<Cpu>,
        is_transposed: bool,
        b: &RawView,
        blend: Blend<T>,
        c: &RawView,
    ) -> Result<()> {
        let kernel = if is_transposed { scatter::product } else { gather::product };
        // SAFETY: passed on from the caller.
        unsafe {
            let (b, c) = (View::from_raw(*b, self), ViewMut::from_raw(*c, self));
            kernel(Supported::current()?, a, b, blend, c)
        }
    }

    unsafe fn sparse_sample<T: SparseElement>(
        &self,
        matrix: &Entries<Cpu>,
        factors: (&RawView, Option<&RawView>),
        blend: Blend<T>,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe {
            match factors {
                (by_line, Some(by_index)) => {
                    let factors = [by_line, by_index].map(|raw| View::from_raw(*raw, self));
                    sample::dots(matrix, factors, blend)
                }
                (dense, None) => {
                    sample::exchange::<T, true>(matrix, Dense::of_raw(dense), blend);
                    Ok(())
                }
            }
        }
    }

    unsafe fn sparse_place<T: SparseElement>(
        &self,
        matrix: &Entries<Cpu>,
        blend: Blend<T>,
        dense: &RawView,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { sample::exchange::<T, false>(matrix, Dense::of_raw(dense), blend) };
        Ok(())
    }

    unsafe fn sparse_row_sums<T: SparseElement>(
        &self,
        a: &Entries<Cpu>,
        is_transposed: bool,
        sums: &RawView,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        let (values, mut sums) =
            unsafe { (View::<T>::from_raw(a.values, self), ViewMut::<T>::from_raw(*sums, self)) };
        let values = (!a.is_pattern).then(|| values.as_slice().expect("values are adjacent"));
        let kernel = if is_transposed { sums::by_index } else { sums::by_line };
        kernel(a.structure, values, sums.as_slice_mut().expect("the sums are row-major"))
    }
}
