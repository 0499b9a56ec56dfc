//! The traits that let a function take a tensor or a view alike.

use super::{Tensor, View, ViewMut};
use crate::engine::raw::RawView;
use crate::{Cpu, Device, Element};

mod sealed {
    pub trait Sealed {}
}

/// A read-only argument: a tensor or a view, by value or by reference. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor or a view of `{T}` on `{D}`",
    note = "an expression must be evaluated first, with `.eval()`"
)]
pub trait AsView<T, D = Cpu>: sealed::Sealed {
    /// Borrows its elements.
    fn as_view(&self) -> View<'_, T, D>;

    /// The parts of that view, which take less time to lend than to copy.
    #[doc(hidden)]
    fn __raw_parts(&self) -> (&RawView, &D);
}

/// An argument to write to: a `&mut Tensor`, a `ViewMut` or a `&mut ViewMut`. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a mutable tensor or view of `{T}` on `{D}`",
    label = "expected `&mut tensor` or a `ViewMut`"
)]
pub trait AsViewMut<T, D = Cpu>: AsView<T, D> {
    /// Borrows its elements exclusively.
    fn as_view_mut(&mut self) -> ViewMut<'_, T, D>;
}

macro_rules! as_view {
    ($($ty:ty),*) => {$(
        impl<T, D: Device> sealed::Sealed for $ty {}

        impl<T: Element, D: Device> AsView<T, D> for $ty {
            #[inline]
            fn as_view(&self) -> View<'_, T, D> {
                self.view()
            }

            #[inline]
            fn __raw_parts(&self) -> (&RawView, &D) {
                (self.raw(), self.device())
            }
        }
    )*};
}
as_view!(Tensor<T, D>, View<'_, T, D>, ViewMut<'_, T, D>);

macro_rules! through_references {
    ($($ty:ty),*) => {$(
        impl<A: sealed::Sealed> sealed::Sealed for $ty {}

        impl<T, D, A: AsView<T, D>> AsView<T, D> for $ty {
            #[inline]
            fn as_view(&self) -> View<'_, T, D> {
                (**self).as_view()
            }

            #[inline]
            fn __raw_parts(&self) -> (&RawView, &D) {
                (**self).__raw_parts()
            }
        }
    )*};
}
through_references!(&A, &mut A);

macro_rules! as_view_mut {
    ($($ty:ty),*) => {$(
        impl<T: Element, D: Device> AsViewMut<T, D> for $ty {
            #[inline]
            fn as_view_mut(&mut self) -> ViewMut<'_, T, D> {
                self.view_mut()
            }
        }
    )*};
}
as_view_mut!(&mut Tensor<T, D>, ViewMut<'_, T, D>, &mut ViewMut<'_, T, D>);
