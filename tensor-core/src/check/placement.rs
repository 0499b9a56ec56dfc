//! Views with chosen strides and offsets.

use crate::cpu::buffer::collected;
use crate::engine::layout::Layout;
use crate::engine::or_panic;
use crate::{Device, Element, Result, Slice, Tensor, View, ViewMut};

/// How one axis of a [`Placement`] lies in its base.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Spacing {
    /// Positions of the base before the lowest one used.
    pub before: usize,
    /// From one position to the next. It is not 0.
    pub step: isize,
    /// Positions of the base after the highest one used.
    pub after: usize,
}

impl Spacing {
    pub(super) const DENSE: Self = Self { before: 0, step: 1, after: 0 };
}

/// A layout: how a view of some shape lies in a larger row-major tensor, its base.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The shape of the view.
    pub shape: Vec<usize>,
    /// How each axis of the view is spaced.
    pub spacings: Vec<Spacing>,
    /// Which axis of the base each axis of the view is.
    pub order: Vec<usize>,
}

impl Placement {
    /// The whole of a base of `shape`.
    pub fn dense(shape: impl AsRef<[usize]>) -> Self {
        let shape = shape.as_ref().to_vec();
        Self {
            spacings: vec![Spacing::DENSE; shape.len()],
            order: (0..shape.len()).collect(),
            shape,
        }
    }

    /// Positions of the base from the lowest that `axis` uses to the highest.
    fn span(&self, axis: usize) -> usize {
        let step = self.spacings[axis].step.unsigned_abs();
        (self.shape[axis] * step + 1).saturating_sub(step)
    }

    /// The shape of the base.
    pub fn base_shape(&self) -> Vec<usize> {
        let mut base = vec![0; self.shape.len()];
        for (axis, spacing) in self.spacings.iter().enumerate() {
            base[self.order[axis]] = spacing.before + self.span(axis) + spacing.after;
        }
        base
    }

    /// A base that holds `value(i)` at each row-major position `i`.
    ///
    /// # Panics
    /// If no tensor can have its shape, or memory runs out.
    #[track_caller]
    pub fn base<T: Element>(&self, value: impl FnMut(usize) -> T) -> Tensor<T> {
        or_panic(self.try_base(value))
    }

    pub(super) fn try_base<T: Element>(&self, value: impl FnMut(usize) -> T) -> Result<Tensor<T>> {
        let shape = self.base_shape();
        let len = Layout::row_major(&shape, T::DTYPE)?.len();
        Tensor::from_vec(&shape, collected(len, (0..len).map(value))?)
    }

    fn permutation(&self) -> Vec<isize> {
        self.order.iter().map(|&axis| axis as isize).collect()
    }

    fn entries(&self) -> Vec<Slice> {
        let entry = |(axis, &Spacing { before, step, .. })| {
            Slice::from(before..before + self.span(axis)).step_by(step)
        };
        self.spacings.iter().enumerate().map(entry).collect()
    }

    /// The view, in a base on any device.
    ///
    /// # Panics
    /// If `base` is too small or has another rank.
    #[track_caller]
    pub fn view<'a, T: Element, D: Device>(&self, base: &'a Tensor<T, D>) -> View<'a, T, D> {
        base.permute(self.permutation()).slice(self.entries())
    }

    /// As [`view`](Self::view), but mutable.
    #[track_caller]
    pub fn view_mut<'a, T: Element, D: Device>(
        &self,
        base: &'a mut Tensor<T, D>,
    ) -> ViewMut<'a, T, D> {
        base.permute_mut(self.permutation()).into_slice_mut(self.entries())
    }
}
