//! Where a sparse matrix meets dense operands at its stored positions only.
#![allow(unsafe_code)]

use super::format::orient;
use super::product::{cannot_multiply, packed, scale};
use super::{Format, Sparse, SparseElement};
use crate::device::sparse::Blend;
use crate::{AsView, AsViewMut, Device, Error, Result, Tensor, View, ViewMut};

/// Sets the entries of `s` to those of `alpha * a.matmul(b) + beta * s`, for dense matrices `a` and
/// `b`. The rest of the product is never computed.
///
/// `beta = 0` never reads the old values, and `alpha = 0` never reads the factors.
#[doc(alias = "sampled_addmm")]
pub fn sddmm<T: SparseElement, F: Format, D: Device>(
    alpha: T,
    a: impl AsView<T, D>,
    b: impl AsView<T, D>,
    beta: T,
    s: &mut Sparse<T, F, D>,
) -> Result<()> {
    let (a, b) = (a.as_view(), b.as_view());
    let shape = match (a.shape(), b.shape()) {
        (&[rows, inner], &[other, columns]) if inner == other => [rows, columns],
        (left, right) => return Err(cannot_multiply(left, right)),
    };
    if shape != s.shape() {
        return Err(Error::Assign { from: shape.to_vec(), to: s.shape().to_vec() });
    }
    s.device().check_same(a.device())?;
    s.device().check_same(b.device())?;
    let factors = orient::<F, _>([a, b.t()]);
    let copies = [packed(factors[0])?, packed(factors[1])?];
    let [by_line, by_index] = [0, 1].map(|i| copies[i].as_ref().map_or(factors[i], Tensor::view));
    // SAFETY: those are the devices and shapes that were just checked, with adjacent columns.
    unsafe { s.sample((by_line, Some(by_index)), Blend { alpha, beta }) }
}

impl<T: SparseElement, F: Format, D: Device> Sparse<T, F, D> {
    /// Sets each entry to the element of `dense` at its position. `dense` is broadcast.
    pub fn sparse_mask(&mut self, dense: impl AsView<T, D>) -> Result<()> {
        self.blend_from(dense.as_view(), Blend::REPLACE)
    }

    /// Adds to each entry `alpha` times the element of `dense` at its position. `dense` is
    /// broadcast, so a vector is a bias for every row.
    pub fn add_dense(&mut self, dense: impl AsView<T, D>, alpha: T) -> Result<()> {
        self.blend_from(dense.as_view(), Blend { alpha, beta: T::ONE })
    }

    /// Adds `alpha` times this matrix to a dense one of the same shape.
    pub fn add_to_dense(&self, mut dense: impl AsViewMut<T, D>, alpha: T) -> Result<()> {
        self.blend_into(dense.as_view_mut(), Blend { alpha, beta: T::ONE })
    }

    /// Writes the entries over their elements of `dense`, and leaves the others.
    pub(crate) fn write_to(&self, dense: ViewMut<T, D>) -> Result<()> {
        self.blend_into(dense, Blend::REPLACE)
    }

    fn blend_into(&self, dense: ViewMut<T, D>, blend: Blend<T>) -> Result<()> {
        self.device().check_same(dense.device())?;
        if dense.shape() != self.shape() {
            return Err(Error::Assign { from: self.shape().to_vec(), to: dense.shape().to_vec() });
        }
        if self.nnz() == 0 || blend.alpha == T::ZERO {
            return Ok(());
        }
        let dense = if F::BY_ROWS { dense } else { dense.into_t_mut() };
        // SAFETY: the device and the shape were checked, and there are entries.
        unsafe { self.device().sparse_place(&self.stored.entries(), blend, dense.raw()) }
    }

    fn blend_from(&mut self, dense: View<T, D>, blend: Blend<T>) -> Result<()> {
        self.device().check_same(dense.device())?;
        let dense = dense.try_broadcast_to(self.shape())?;
        // SAFETY: it has this device, and the shape of the lines.
        unsafe { self.sample((if F::BY_ROWS { dense } else { dense.t() }, None), blend) }
    }

    /// # Safety
    /// The factors have the device and the shapes that `sparse_sample` requires.
    unsafe fn sample(
        &mut self,
        factors: (View<T, D>, Option<View<T, D>>),
        blend: Blend<T>,
    ) -> Result<()> {
        if self.is_pattern() {
            // A failure must leave it a pattern.
            let mut valued = self.with_values(self.values().to_device(self.device())?)?;
            // SAFETY: passed on from the caller.
            unsafe { valued.sample(factors, blend)? };
            *self = valued;
            return Ok(());
        }
        if self.nnz() == 0 || blend.alpha == T::ZERO {
            return scale(self.try_values_mut()?, blend.beta);
        }
        let factors = (factors.0.raw(), factors.1.as_ref().map(View::raw));
        // SAFETY: the caller vouches for the factors, and there are entries with values, which are
        // borrowed exclusively.
        unsafe { self.device().sparse_sample(&self.stored.entries(), factors, blend) }
    }
}
