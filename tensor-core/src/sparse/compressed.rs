//! A matrix without its format, so that CSR and CSC share all their code.

use super::SparseElement;
use crate::device::sparse::Entries;
use crate::device::sparse::resident::Resident;
use crate::device::sparse::structure::Structure;
use crate::{Device, Expression, Result, Tensor, View, ViewMut};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

/// A matrix of `[lines, width]`. The structure is on the host, whatever the device.
pub struct Compressed<T, D: Device> {
    pub(super) structure: Arc<Structure>,
    /// One value for each entry or, in a pattern, a single 1. Kernels rely on that.
    values: Tensor<T, D>,
    is_pattern: bool,
    resident: Arc<Resident<D>>,
}

impl<T: SparseElement, D: Device> Compressed<T, D> {
    /// With no values, it is a pattern.
    pub(super) fn new(
        structure: impl Into<Arc<Structure>>,
        values: Option<Vec<T>>,
        device: &D,
    ) -> Result<Self> {
        let (structure, is_pattern) = (structure.into(), values.is_none());
        assert!(values.as_ref().is_none_or(|values| values.len() == structure.nnz()));
        let values = Tensor::from(values.unwrap_or_else(|| vec![T::ONE])).into_device(device)?;
        Ok(Self { structure, values, is_pattern, resident: Arc::default() })
    }

    /// The same positions with other values, or as a pattern.
    pub(super) fn with_values(&self, values: Option<Tensor<T, D>>) -> Result<Self> {
        let is_pattern = values.is_none();
        assert!(values.as_ref().is_none_or(|values| values.shape() == [self.nnz()]));
        let values = values.map_or_else(|| Tensor::ones_on([1], self.device()), Ok)?;
        self.device().check_same(values.device())?;
        Ok(Self {
            structure: self.structure.clone(),
            values,
            is_pattern,
            resident: self.resident.clone(),
        })
    }

    pub(super) fn try_clone(&self) -> Result<Self> {
        self.with_values((!self.is_pattern).then(|| self.values.try_eval()).transpose()?)
    }

    pub(super) fn to_device<E: Device>(&self, device: &E) -> Result<Compressed<T, E>> {
        let (structure, values) = (self.structure.clone(), self.values.to_device(device)?);
        Ok(Compressed { structure, values, is_pattern: self.is_pattern, resident: Arc::default() })
    }

    pub(super) fn device(&self) -> &D {
        self.values.device()
    }

    /// What a device's kernels take.
    pub(super) fn entries(&self) -> Entries<'_, D> {
        let Self { structure, resident, is_pattern, .. } = self;
        Entries { structure, resident, is_pattern: *is_pattern, values: *self.values().raw() }
    }

    /// The number of entries.
    pub(super) fn nnz(&self) -> usize {
        self.structure.nnz()
    }

    pub(super) fn is_pattern(&self) -> bool {
        self.is_pattern
    }

    /// The entry at `[line, index]`, if there is one. Both are within the shape.
    pub(super) fn find(&self, [line, index]: [usize; 2]) -> Option<usize> {
        let place = self.structure.line(line).binary_search(&(index as u32)).ok()?;
        Some(self.structure.entries(line).start + place)
    }

    /// A value for each entry. Their stride is 1, or 0 if they are all one element.
    pub(super) fn values(&self) -> View<'_, T, D> {
        self.values.broadcast_to([self.nnz()])
    }

    /// Adjacent values, which a pattern is first given.
    pub(super) fn values_mut(&mut self) -> Result<ViewMut<'_, T, D>> {
        if self.is_pattern {
            self.values = Tensor::ones_on([self.nnz()], self.device())?;
            self.is_pattern = false;
        }
        Ok(self.values.view_mut())
    }

    /// The values where the host can read them, unless it is a pattern.
    pub(super) fn host_values(&self) -> Result<Option<Cow<'_, [T]>>> {
        self.host_values_of(0..self.nnz())
    }

    /// The same, for some entries.
    pub(super) fn host_values_of(&self, entries: Range<usize>) -> Result<Option<Cow<'_, [T]>>> {
        (!self.is_pattern).then(|| self.values.slice_axis(0, entries).host_elements()).transpose()
    }

    /// The transpose, stored by its own lines.
    pub(super) fn regrouped(&self) -> Result<Self> {
        let (structure, values) = match self.host_values()?.as_deref() {
            Some(values) => {
                let (structure, values) = self.structure.regrouped(|entry| values[entry])?;
                (structure, Some(values))
            }
            None => (self.structure.regrouped(|_| ())?.0, None),
        };
        Self::new(structure, values, self.device())
    }
}

/// The value of an entry, given the result of [`Compressed::host_values`].
#[inline]
pub(super) fn value_of<T: SparseElement>(values: Option<&[T]>, entry: usize) -> T {
    values.map_or(T::ONE, |values| values[entry])
}
