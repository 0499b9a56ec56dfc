//! The same matrix in another form.

use super::format::{Format, orient};
use super::{Csc, Csr, Sparse, SparseElement};
use crate::cpu::buffer::collected;
use crate::device::sparse::structure::lines_of_entries;
use crate::engine::or_panic;
use crate::{Device, Result, Tensor};

impl<T: SparseElement, F: Format, D: Device> Sparse<T, F, D> {
    /// The dense matrix, on the same device.
    ///
    /// # Panics
    /// Where [`try_to_dense`](Self::try_to_dense) gives an error.
    #[track_caller]
    pub fn to_dense(&self) -> Tensor<T, D> {
        or_panic(self.try_to_dense())
    }

    /// As [`to_dense`](Self::to_dense), but memory that cannot be had is an error.
    pub fn try_to_dense(&self) -> Result<Tensor<T, D>> {
        let mut dense = Tensor::zeros_on(self.shape(), self.device())?;
        self.write_to(dense.view_mut())?;
        Ok(dense)
    }

    /// A copy stored by rows. It takes time in proportion to entries, rows and columns added up.
    pub fn to_csr(&self) -> Result<Csr<T, D>> {
        self.to_format()
    }

    /// A copy stored by columns.
    pub fn to_csc(&self) -> Result<Csc<T, D>> {
        self.to_format()
    }

    fn to_format<G: Format>(&self) -> Result<Sparse<T, G, D>> {
        let stored = &self.stored;
        if F::BY_ROWS == G::BY_ROWS { stored.try_clone() } else { stored.regrouped() }
            .map(Sparse::wrap)
    }

    /// The same matrix in the format `G`, without a copy if it has that already.
    pub fn into_format<G: Format>(self) -> Result<Sparse<T, G, D>> {
        if F::BY_ROWS == G::BY_ROWS { Ok(Sparse::wrap(self.stored)) } else { self.to_format() }
    }

    /// The rows, the columns and the values of the entries, in the order of the storage.
    #[doc(alias = "to_coo")]
    pub fn to_triplets(&self) -> Result<(Vec<usize>, Vec<usize>, Vec<T>)> {
        let structure = &self.stored.structure;
        let indices = collected(self.nnz(), structure.indices().iter().map(|&i| i as usize))?;
        let [rows, columns] = orient::<F, _>([lines_of_entries(structure.offsets())?, indices]);
        Ok((rows, columns, self.values().try_to_vec()?))
    }

    /// The row and the column of each entry, in that order.
    pub(crate) fn positions(&self) -> impl Iterator<Item = [usize; 2]> {
        self.stored.structure.positions().map(orient::<F, _>)
    }

    /// Their values, unless it is a pattern.
    #[cfg(feature = "io")]
    pub(crate) fn host_values(&self) -> Result<Option<std::borrow::Cow<'_, [T]>>> {
        self.stored.host_values()
    }
}
