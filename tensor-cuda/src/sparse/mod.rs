//! Launches of the sparse [`kernels`].
#![allow(unsafe_code)]

mod kernels;

use crate::Cuda;
use kernels::{Action, Dense, EachEntry, Gather, Groups, Terms};
use tensor_core::engine::layout::Layout;
use tensor_core::engine::raw::RawView;
use tensor_core::sparse::SparseElement;
use tensor_core::sparse::engine::{Blend, Entries, Numbers, PIECE, SparseKernels};
use tensor_core::{Result, Tensor};

// SAFETY: the kernels of each method cover its outputs.
unsafe impl SparseKernels for Cuda {
    unsafe fn sparse_product<T: SparseElement>(
        &self,
        a: &Entries<Cuda>,
        is_transposed: bool,
        b: &RawView,
        blend: Blend<T>,
        c: &RawView,
    ) -> Result<()> {
        let (lists, rows, width) = (a.lists(is_transposed, self)?, c.shape()[0], c.shape()[1]);
        let groups = |lists: usize, terms: usize| Groups::new(lists * width, terms / lists, width);
        let short = Gather {
            terms: if lists.entries.is_some() { Terms::Regrouped } else { Terms::InOrder },
            starts: lists.offsets.as_ptr(),
            ends: lists.offsets.as_ptr().wrapping_add(1),
            longest: PIECE,
            indices: lists.indices.as_ptr(),
            places: lists.entries.as_ref().map_or(std::ptr::null(), Numbers::as_ptr),
            values: Dense::of(&a.values),
            b: Dense::of(b),
            c: Dense::of(c),
            width,
            blend,
            groups: groups(rows, a.nnz()),
        };
        // SAFETY: the lists are valid for the shapes that the caller vouches for. Each row of `c`
        // is written once, as a long list or a short one, and `sums` is filled before it is read.
        unsafe {
            if let Some(long) = &lists.long {
                let pieces = long.starts.count();
                let sums =
                    Tensor::<T, _>::uninit(Layout::row_major(&[pieces, width], T::DTYPE)?, self)?;
                self.gather_lists(&Gather {
                    starts: long.starts.as_ptr(),
                    ends: long.ends.as_ptr(),
                    c: Dense::of(sums.raw()),
                    blend: Blend::REPLACE,
                    groups: groups(pieces, pieces * PIECE),
                    ..short
                })?;
                self.gather_lists(&Gather {
                    terms: Terms::Pieces,
                    starts: long.first_pieces.as_ptr(),
                    ends: long.first_pieces.as_ptr().wrapping_add(1),
                    longest: pieces,
                    places: long.lists.as_ptr(),
                    b: Dense::of(sums.raw()),
                    groups: groups(long.lists.count(), pieces),
                    ..short
                })?;
            }
            self.gather_lists(&short)
        }
    }

    unsafe fn sparse_sample<T: SparseElement>(
        &self,
        matrix: &Entries<Cuda>,
        (first, second): (&RawView, Option<&RawView>),
        blend: Blend<T>,
    ) -> Result<()> {
        let action = if second.is_some() { Action::Dot } else { Action::Read };
        // SAFETY: the caller vouches for the shapes, and the values are borrowed exclusively.
        unsafe { self.for_each_entry(action, matrix, [first, second.unwrap_or(first)], blend) }
    }

    unsafe fn sparse_place<T: SparseElement>(
        &self,
        matrix: &Entries<Cuda>,
        blend: Blend<T>,
        dense: &RawView,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the shape, and `dense` is borrowed exclusively.
        unsafe { self.for_each_entry(Action::Place, matrix, [dense; 2], blend) }
    }

    unsafe fn sparse_row_sums<T: SparseElement>(
        &self,
        a: &Entries<Cuda>,
        is_transposed: bool,
        sums: &RawView,
    ) -> Result<()> {
        let one = Tensor::<T, _>::ones_on([], self)?;
        let ones = one.raw().broadcast_to([a.shape()[usize::from(!is_transposed)], 1])?;
        let column = sums.reshape([sums.shape()[0], 1])?;
        // SAFETY: these are the shapes of a product with one column.
        unsafe { self.sparse_product::<T>(a, is_transposed, &ones, Blend::REPLACE, &column) }
    }
}

impl Cuda {
    /// # Safety
    /// Every term is readable, and the rows of `c` are the caller's to write.
    unsafe fn gather_lists<T: SparseElement>(&self, gather: &Gather<T>) -> Result<()> {
        let (dtype, terms) = (T::DTYPE, gather.terms);
        let kernel =
            self.kernel("sparse_gather", (dtype, terms), |k| kernels::gather(k, dtype, terms))?;
        // SAFETY: passed on from the caller.
        unsafe { kernel.launch_over(gather.groups.threads(), &gather.arguments()) }
    }

    /// # Safety
    /// `matrix` has entries, the dense operands have the shapes that `action` reads, and what it
    /// writes is the caller's to write.
    unsafe fn for_each_entry<T: SparseElement>(
        &self,
        action: Action,
        matrix: &Entries<Cuda>,
        [first, second]: [&RawView; 2],
        blend: Blend<T>,
    ) -> Result<()> {
        let (lists, dtype) = (matrix.lists(false, self)?, T::DTYPE);
        let len = if action == Action::Dot { first.shape()[1] } else { 0 };
        let each = EachEntry {
            offsets: lists.offsets.as_ptr(),
            lines: first.shape()[0],
            indices: lists.indices.as_ptr(),
            values: Dense::of(&matrix.values),
            first: Dense::of(first),
            second: Dense::of(second),
            len,
            blend,
            groups: Groups::new(matrix.nnz(), len, 1),
        };
        let kernel = self
            .kernel("sparse_entries", (dtype, action), |k| kernels::each_entry(k, dtype, action))?;
        // SAFETY: passed on from the caller; no two entries have the same position.
        unsafe { kernel.launch_over(each.groups.threads(), &each.arguments()) }
    }
}
