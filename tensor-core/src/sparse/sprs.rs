//! Conversions to and from the matrices of the `sprs` crate.

use super::{Csc, Csr, Format, Sparse, SparseElement};
use crate::cpu::buffer::collected;
use crate::{Device, Error, Result};
use sprs::{CsMatBase, CsMatI, SpIndex};
use std::ops::Deref;

/// Copies a matrix or a view, in either storage order. Its arrays are checked again.
impl<T, F, I, P, Offsets, Indices, Values> TryFrom<&CsMatBase<T, I, Offsets, Indices, Values, P>>
    for Sparse<T, F>
where
    T: SparseElement,
    F: Format,
    I: SpIndex,
    P: SpIndex,
    Offsets: Deref<Target = [P]>,
    Indices: Deref<Target = [I]>,
    Values: Deref<Target = [T]>,
{
    type Error = Error;

    fn try_from(matrix: &CsMatBase<T, I, Offsets, Indices, Values, P>) -> Result<Self> {
        let (shape, values) = ([matrix.rows(), matrix.cols()], matrix.data());
        let (offsets, indices) = (widened(&matrix.proper_indptr())?, widened(matrix.indices())?);
        match matrix.is_csr() {
            true => Csr::from_parts(shape, &offsets, &indices, values)?.into_format(),
            false => Csc::from_parts(shape, &offsets, &indices, values)?.into_format(),
        }
    }
}

/// Copies a matrix, keeping its format. A pattern gets ones.
impl<T: SparseElement, F: Format, D: Device, I: SpIndex, P: SpIndex> TryFrom<&Sparse<T, F, D>>
    for CsMatI<T, I, P>
{
    type Error = Error;

    fn try_from(matrix: &Sparse<T, F, D>) -> Result<Self> {
        let structure = &matrix.stored.structure;
        let offsets = narrowed::<P>(matrix.offsets(), matrix.nnz().max(structure.lines() + 1))?;
        let indices = narrowed::<I>(matrix.indices(), structure.width())?;
        let (shape, values) =
            ((matrix.shape()[0], matrix.shape()[1]), matrix.values().try_to_vec()?);
        let create = if F::BY_ROWS { Self::try_new } else { Self::try_new_csc };
        create(shape, offsets, indices, values)
            .map_err(|(.., error)| Error::Argument(format!("sprs refuses the matrix: {error}")))
    }
}

/// A negative index becomes one that is out of range.
fn widened<I: SpIndex>(indices: &[I]) -> Result<Vec<usize>> {
    collected(indices.len(), indices.iter().map(|index| index.try_index().unwrap_or(usize::MAX)))
}

/// None of `indices` is above `bound`.
fn narrowed<I: SpIndex>(indices: &[u32], bound: usize) -> Result<Vec<I>> {
    if I::try_from_usize(bound).is_none() {
        let name = std::any::type_name::<I>();
        return Err(Error::Argument(format!("{bound} does not fit the index type {name}")));
    }
    collected(indices.len(), indices.iter().map(|&index| I::from_usize(index as usize)))
}
