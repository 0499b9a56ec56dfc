//! The matrix type: its shape, its stored arrays, its transpose and its device.
#![allow(unsafe_code)]

use super::SparseElement;
use super::compressed::{Compressed, value_of};
use super::format::{ByColumns, ByRows, Format, orient};
use crate::engine::or_panic;
use crate::{Cpu, Device, Error, Result, Tensor, View, ViewMut};
use std::marker::PhantomData;

/// A sparse matrix stored by rows: compressed sparse row.
pub type Csr<T, D = Cpu> = Sparse<T, ByRows, D>;

/// A sparse matrix stored by columns: compressed sparse column.
pub type Csc<T, D = Cpu> = Sparse<T, ByColumns, D>;

/// A matrix of `T` on device `D` that stores only some of its elements, its *entries*. The others
/// are zero. It is usually named as [`Csr`] or [`Csc`].
///
/// It either has a value for each entry, which may be zero, or is a *pattern*, whose entries are
/// all 1 and take no memory for values. Every operation takes either kind, in either format.
///
/// Rows, columns and entries can each number up to 2³² − 1. The positions never change, so copies
/// share them. They are always kept on the host too, and that is where new ones are worked out.
#[repr(transparent)]
pub struct Sparse<T, F, D: Device = Cpu> {
    pub(super) stored: Compressed<T, D>,
    format: PhantomData<F>,
}

impl<T: SparseElement, F: Format, D: Device> Sparse<T, F, D> {
    pub(super) fn wrap(stored: Compressed<T, D>) -> Self {
        Self { stored, format: PhantomData }
    }

    /// The numbers of rows and of columns.
    pub fn shape(&self) -> &[usize] {
        self.stored.structure.shape(F::BY_ROWS)
    }

    /// The number of entries, stored zeros included.
    pub fn nnz(&self) -> usize {
        self.stored.nnz()
    }

    /// Whether it is a pattern of ones, with no values of its own.
    pub fn is_pattern(&self) -> bool {
        self.stored.is_pattern()
    }

    /// The device that it lives on.
    pub fn device(&self) -> &D {
        self.stored.device()
    }

    /// Where the entries of each row of a [`Csr`], or column of a [`Csc`], start; then their number.
    #[doc(alias = "indptr", alias = "crow_indices")]
    pub fn offsets(&self) -> &[u32] {
        self.stored.structure.offsets()
    }

    /// The column of each entry of a [`Csr`], or the row of each entry of a [`Csc`]. They increase
    /// from one offset to the next.
    pub fn indices(&self) -> &[u32] {
        self.stored.structure.indices()
    }

    /// The value of each entry, in the order of [`indices`](Self::indices), as a dense vector.
    #[doc(alias = "data")]
    pub fn values(&self) -> View<'_, T, D> {
        self.stored.values()
    }

    /// The values as a destination. A pattern is first given ones of its own, and stops being one.
    ///
    /// # Panics
    /// Where [`try_values_mut`](Self::try_values_mut) gives an error.
    #[track_caller]
    pub fn values_mut(&mut self) -> ViewMut<'_, T, D> {
        or_panic(self.try_values_mut())
    }

    /// As [`values_mut`](Self::values_mut), but memory that cannot be had is an error.
    pub fn try_values_mut(&mut self) -> Result<ViewMut<'_, T, D>> {
        self.stored.values_mut()
    }

    /// The matrix with the same positions and these values, one for each entry. Nothing is copied.
    pub fn with_values(&self, values: Tensor<T, D>) -> Result<Self> {
        if values.shape() != [self.nnz()] {
            let (nnz, shape) = (self.nnz(), values.shape());
            return Err(Error::Shape(format!(
                "a matrix with {nnz} entries needs values of shape [{nnz}], not {shape:?}"
            )));
        }
        self.stored.with_values(Some(values)).map(Self::wrap)
    }

    /// The pattern of ones with the same positions. Nothing is copied.
    pub fn to_pattern(&self) -> Result<Self> {
        self.stored.with_values(None).map(Self::wrap)
    }

    /// The transpose, for free: the same storage, read in the other format.
    #[doc(alias = "transpose")]
    pub fn t(&self) -> &Sparse<T, F::Transposed, D> {
        // SAFETY: both types are transparent wrappers of one `Compressed`, valid in either format.
        unsafe { &*std::ptr::from_ref(self).cast() }
    }

    /// As [`t`](Self::t), but mutable.
    pub fn t_mut(&mut self) -> &mut Sparse<T, F::Transposed, D> {
        // SAFETY: as in `t`.
        unsafe { &mut *std::ptr::from_mut(self).cast() }
    }

    /// As [`t`](Self::t), but owned.
    pub fn into_t(self) -> Sparse<T, F::Transposed, D> {
        Sparse::wrap(self.stored)
    }

    /// A copy on `device`.
    pub fn to_device<E: Device>(&self, device: &E) -> Result<Sparse<T, F, E>> {
        self.stored.to_device(device).map(Sparse::wrap)
    }

    /// A copy on the CPU, made once the device has finished its queued work.
    pub fn to_host(&self) -> Result<Sparse<T, F>> {
        self.to_device(&Cpu)
    }

    /// The element at `[row, column]`, which is zero if it is not stored.
    pub fn get(&self, position: [usize; 2]) -> Result<T> {
        if let Some(axis) = (0..2).find(|&axis| position[axis] >= self.shape()[axis]) {
            let (index, shape) = (position[axis] as i128, self.shape().to_vec());
            return Err(Error::Index { index, axis, shape });
        }
        match self.stored.find(orient::<F, _>(position)) {
            Some(entry) => self.values().try_slice_axis(0, entry)?.try_item(),
            None => Ok(T::ZERO),
        }
    }
}

impl<T: SparseElement, F: Format> Sparse<T, F> {
    /// The row, column and value of each entry, in the order of the storage.
    pub fn iter(&self) -> impl Iterator<Item = (usize, usize, T)> {
        let values = self.values().as_slice();
        let entries = self.positions().take(self.nnz()).enumerate();
        entries.map(move |(entry, [row, column])| (row, column, value_of(values, entry)))
    }
}

/// Copies the values. It panics if the memory cannot be had, where `to_device` gives an error.
impl<T: SparseElement, F: Format, D: Device> Clone for Sparse<T, F, D> {
    #[track_caller]
    fn clone(&self) -> Self {
        Self::wrap(or_panic(self.stored.try_clone()))
    }
}

/// Equal shapes, positions and values: a stored zero differs from no entry.
impl<T: SparseElement, F: Format> PartialEq for Sparse<T, F> {
    fn eq(&self, other: &Self) -> bool {
        self.stored.structure == other.stored.structure && self.values() == other.values()
    }
}
