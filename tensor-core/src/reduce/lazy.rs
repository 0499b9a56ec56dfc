//! Reductions as values, which can share a pass and write to existing storage.

use super::fold::{Joint, Single};
use super::job::{self, PerOutput, Target};
use super::reducers::{Extreme, LogSumExp, Mean, Moments, NormL2, NormMax};
use super::reducers::{Position, Product, Spread, Sum, Truth};
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::{Slots, for_each_tuple};
use crate::engine::nodes::{Call, Cast};
use crate::engine::or_panic;
use crate::engine::owned::Owned;
use crate::engine::raw::RawView;
use crate::expr::NodeOf;
use crate::{AsViewMut, Device, Element, Expression, Float, Node, Number, Result, Tensor};
use std::marker::PhantomData;
use tensor_ir::op;

/// One reduction of one expression, which has not run yet. See [`Reduction`].
#[must_use = "a reduction computes nothing until it is given its axes"]
pub struct Pending<R, D, N> {
    fold: Single<R, N>,
    ddof: usize,
    device: PhantomData<fn() -> D>,
}

impl<R, D, N> Pending<R, D, N> {
    #[inline(always)]
    pub(crate) fn new(node: N, ddof: usize) -> Self {
        Self { fold: Single::new(node), ddof, device: PhantomData }
    }
}

impl<R, D, N: Copy> Copy for Pending<R, D, N> {}

impl<R, D, N: Copy> Clone for Pending<R, D, N> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<R, D, N> std::fmt::Debug for Pending<R, D, N> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

macro_rules! constructors {
    ($(
        $(#[$doc:meta])*
        $name:ident($x:ident $(, $ddof:ident)?) for $Domain:ident: $Reducer:ty, $Node:ty = $node:expr;
    )*) => {$(
        $(#[$doc])*
        #[inline(always)]
        #[allow(clippy::type_complexity)]
        pub fn $name<T: $Domain, E: Expression<Elem = T>>(
            $x: E,
            $($ddof: usize)?
        ) -> Pending<$Reducer, E::Device, $Node> {
            Pending::new($node.into_node(), 0 $(+ $ddof)?)
        }
    )*};
}

type Nonzero<T, E> = Cast<T, bool, NodeOf<E>>;

use crate::Operand;

constructors! {
    /// [`Reduce::sum`](super::Reduce::sum), not yet run.
    sum(x) for Element: Sum<T, T::Total>, NodeOf<E> = x;
    /// [`Reduce::mean`](super::Reduce::mean), not yet run.
    mean(x) for Float: Mean<T>, NodeOf<E> = x;
    /// [`Reduce::prod`](super::Reduce::prod), not yet run.
    prod(x) for Element: Product<T>, NodeOf<E> = x;
    /// [`Reduce::max`](super::Reduce::max), not yet run.
    max(x) for Number: Extreme<T, true>, NodeOf<E> = x;
    /// [`Reduce::min`](super::Reduce::min), not yet run.
    min(x) for Number: Extreme<T, false>, NodeOf<E> = x;
    /// [`Reduce::argmax`](super::Reduce::argmax), not yet run. It gives `i64` positions, which
    /// count through the reduced axes in row-major order.
    argmax(x) for Number: Position<T, true>, NodeOf<E> = x;
    /// [`Reduce::argmin`](super::Reduce::argmin), not yet run. Positions are as for [`argmax`].
    argmin(x) for Number: Position<T, false>, NodeOf<E> = x;
    /// [`Reduce::var_ddof`](super::Reduce::var_ddof), not yet run.
    var(x, ddof) for Float: Spread<T, false>, NodeOf<E> = x;
    /// [`Reduce::std_ddof`](super::Reduce::std_ddof), not yet run.
    std(x, ddof) for Float: Spread<T, true>, NodeOf<E> = x;
    /// The mean and the variance, as a pair, for the cost of the variance alone. Both are NaN if
    /// an element is not finite.
    #[doc(alias("var_mean", "moments"))]
    mean_var(x, ddof) for Float: Moments<T>, NodeOf<E> = x;
    /// [`Reduce::norm_l1`](super::Reduce::norm_l1), not yet run.
    norm_l1(x) for Float: Sum<T, T>, Call<op::Abs, T, NodeOf<E>> = x.abs();
    /// [`Reduce::norm_l2`](super::Reduce::norm_l2), not yet run.
    norm_l2(x) for Float: NormL2<T>, NodeOf<E> = x;
    /// [`Reduce::norm_max`](super::Reduce::norm_max), not yet run.
    norm_max(x) for Float: NormMax<T>, NodeOf<E> = x;
    /// [`Reduce::logsumexp`](super::Reduce::logsumexp), not yet run.
    logsumexp(x) for Float: LogSumExp<T>, NodeOf<E> = x;
    /// [`Reduce::any`](super::Reduce::any), not yet run.
    any(x) for Element: Truth<false>, Nonzero<T, E> = x.cast::<bool>();
    /// [`Reduce::all`](super::Reduce::all), not yet run.
    all(x) for Element: Truth<true>, Nonzero<T, E> = x.cast::<bool>();
    /// [`Reduce::count_nonzero`](super::Reduce::count_nonzero), not yet run. It gives `i64`s.
    count_nonzero(x) for Element: Sum<bool, i64>, Nonzero<T, E> = x.cast::<bool>();
}

mod sealed {
    pub trait Sealed {}
}

/// A [`Pending`] reduction, or a tuple of two to four that share one pass. Sealed.
///
/// The expressions of a tuple broadcast together, and its results come as a tuple too. The axes,
/// result types and errors are those of [`Reduce`](super::Reduce).
pub trait Reduction: sealed::Sealed + Copy {
    /// The device that it runs on.
    type Device: Device;
    /// The element type of each result.
    type Elements: Results;
    #[doc(hidden)]
    type Fold: Fold<Reducer: Reducer<Output = Self::Elements>>;

    /// Gives the fold, and pushes the `ddof` of each result.
    #[doc(hidden)]
    fn into_fold(self, ddofs: &mut PerOutput<usize>) -> Self::Fold;

    /// Reduces every axis, to host scalars.
    ///
    /// # Panics
    /// Where [`try_whole`](Self::try_whole) gives an error.
    #[track_caller]
    #[inline]
    fn whole(self) -> Scalars<Self> {
        const { Self::Fold::FACTS.assert_closed() };
        or_panic(whole(self))
    }

    /// As [`whole`](Self::whole), but bad input is an error.
    #[inline]
    fn try_whole(self) -> Result<Scalars<Self>> {
        const { Self::Fold::FACTS.assert_closed() };
        whole(self)
    }

    /// Reduces `axes`, to new tensors without them.
    ///
    /// # Panics
    /// Where [`try_axes`](Self::try_axes) gives an error.
    #[track_caller]
    fn axes(self, axes: impl AsRef<[isize]>) -> Tensors<Self> {
        const { Self::Fold::FACTS.assert_closed() };
        or_panic(along(self, axes.as_ref(), false))
    }

    /// As [`axes`](Self::axes), but bad input is an error.
    fn try_axes(self, axes: impl AsRef<[isize]>) -> Result<Tensors<Self>> {
        const { Self::Fold::FACTS.assert_closed() };
        along(self, axes.as_ref(), false)
    }

    /// Reduces `axes`, to new tensors in which they have length 1.
    ///
    /// # Panics
    /// Where [`try_keepdims`](Self::try_keepdims) gives an error.
    #[track_caller]
    fn keepdims(self, axes: impl AsRef<[isize]>) -> Tensors<Self> {
        const { Self::Fold::FACTS.assert_closed() };
        or_panic(along(self, axes.as_ref(), true))
    }

    /// As [`keepdims`](Self::keepdims), but bad input is an error.
    fn try_keepdims(self, axes: impl AsRef<[isize]>) -> Result<Tensors<Self>> {
        const { Self::Fold::FACTS.assert_closed() };
        along(self, axes.as_ref(), true)
    }

    /// Reduces `axes` into existing storage, whose shape may have them with length 1 or lack them.
    ///
    /// # Panics
    /// Where [`try_axes_into`](Self::try_axes_into) gives an error.
    #[track_caller]
    #[doc(alias = "out")]
    fn axes_into(
        self,
        axes: impl AsRef<[isize]>,
        to: impl Destinations<Self::Elements, Self::Device>,
    ) {
        const { Self::Fold::FACTS.assert_closed() };
        or_panic(into(self, axes.as_ref(), to))
    }

    /// As [`axes_into`](Self::axes_into), but bad input is an error, and nothing is written then.
    fn try_axes_into(
        self,
        axes: impl AsRef<[isize]>,
        to: impl Destinations<Self::Elements, Self::Device>,
    ) -> Result<()> {
        const { Self::Fold::FACTS.assert_closed() };
        into(self, axes.as_ref(), to)
    }
}

type Scalars<R> = <<R as Reduction>::Elements as Results>::Scalars;
type Tensors<R> = <<R as Reduction>::Elements as Results>::Tensors<<R as Reduction>::Device>;

#[inline(always)]
pub(super) fn whole<R: Reduction>(reduction: R) -> Result<Scalars<R>> {
    let mut ddofs = PerOutput::new();
    let fold = reduction.into_fold(&mut ddofs);
    job::whole::<R::Device, _, _>(&fold, &ddofs, |words| R::Elements::scalars(&mut words.iter()))
}

pub(super) fn along<R: Reduction>(
    reduction: R,
    axes: &[isize],
    keepdims: bool,
) -> Result<Tensors<R>> {
    let (mut ddofs, mut results) = (PerOutput::new(), PerOutput::new());
    let fold = reduction.into_fold(&mut ddofs);
    job::along(&fold, &ddofs, axes, Target::Fresh { keepdims, results: &mut results })?;
    // SAFETY: the reduction wrote every element.
    Ok(unsafe { R::Elements::tensors(&mut results.drain(..)) })
}

fn into<R: Reduction>(
    reduction: R,
    axes: &[isize],
    mut to: impl Destinations<R::Elements, R::Device>,
) -> Result<()> {
    let (mut ddofs, mut views) = (PerOutput::new(), PerOutput::new());
    let fold = reduction.into_fold(&mut ddofs);
    to.push_views(&mut views);
    job::along(&fold, &ddofs, axes, Target::Existing(&views))
}

impl<R, D, N> sealed::Sealed for Pending<R, D, N> {}

impl<T, R, D, N> Reduction for Pending<R, D, N>
where
    T: Element,
    R: Reducer<Input = T, Output: Results>,
    D: Device,
    N: Node,
{
    type Device = D;
    type Elements = R::Output;
    type Fold = Single<R, N>;

    #[inline(always)]
    fn into_fold(self, ddofs: &mut PerOutput<usize>) -> Self::Fold {
        for _ in 0..R::Output::COUNT {
            ddofs.push(self.ddof);
        }
        self.fold
    }
}

/// An element type, or a tuple of such groups: the types of a [`Reduction`]'s results. Sealed.
pub trait Results: Slots {
    /// A host value for each, of its compute type.
    type Scalars;
    /// A tensor for each.
    type Tensors<D: Device>;

    #[doc(hidden)]
    fn scalars(words: &mut std::slice::Iter<'_, u64>) -> Self::Scalars;

    /// # Safety
    /// Every element of the arrays is initialised.
    #[doc(hidden)]
    unsafe fn tensors<D: Device>(arrays: &mut impl Iterator<Item = Owned<D>>) -> Self::Tensors<D>;
}

impl<T: Element> Results for T {
    type Scalars = T::Compute;
    type Tensors<D: Device> = Tensor<T, D>;

    #[inline(always)]
    fn scalars(words: &mut std::slice::Iter<'_, u64>) -> T::Compute {
        let word = *words.next().expect("there is a word for each result");
        // The value is in the word's first bytes.
        let unused = if cfg!(target_endian = "big") { 8 - size_of::<T::Compute>() } else { 0 };
        tensor_ir::Type::from_word(word >> (8 * unused))
    }

    unsafe fn tensors<D: Device>(arrays: &mut impl Iterator<Item = Owned<D>>) -> Tensor<T, D> {
        // SAFETY: the caller's promise.
        unsafe { Tensor::from_owned(arrays.next().expect("there is an array for each result")) }
    }
}

/// Where results of types `E` can be written: a `&mut Tensor` or a mutable view for each, in a
/// tuple if there are several. Sealed.
#[diagnostic::on_unimplemented(
    message = "results of type `{E}` on `{D}` cannot be written to `{Self}`",
    label = "expected `&mut tensor` or a `ViewMut`, or a tuple with one for each result"
)]
pub trait Destinations<E, D>: Views<E, D> {}

impl<E, D, V: Views<E, D>> Destinations<E, D> for V {}

/// The part of [`Destinations`] that cannot be named outside the crate.
pub trait Views<E, D> {
    fn push_views<'a>(&'a mut self, views: &mut PerOutput<(RawView, &'a D)>);
}

impl<T: Element, D: Device, V: AsViewMut<T, D>> Views<T, D> for V {
    fn push_views<'a>(&'a mut self, views: &mut PerOutput<(RawView, &'a D)>) {
        let view = self.as_view_mut();
        views.push((*view.raw(), view.device()));
    }
}

macro_rules! tuples {
    ($($R:ident $i:tt),*) => {
        impl<$($R: Reduction),*> sealed::Sealed for ($($R,)*) {}

        impl<D: Device, $($R: Reduction<Device = D>),*> Reduction for ($($R,)*) {
            type Device = D;
            type Elements = ($($R::Elements,)*);
            type Fold = Joint<($($R::Fold,)*)>;

            #[inline(always)]
            fn into_fold(self, ddofs: &mut PerOutput<usize>) -> Self::Fold {
                Joint(($(self.$i.into_fold(ddofs),)*))
            }
        }

        impl<$($R: Results),*> Results for ($($R,)*) {
            type Scalars = ($($R::Scalars,)*);
            type Tensors<D: Device> = ($($R::Tensors<D>,)*);

            #[inline(always)]
            fn scalars(words: &mut std::slice::Iter<'_, u64>) -> Self::Scalars {
                ($($R::scalars(words),)*)
            }

            unsafe fn tensors<D: Device>(
                arrays: &mut impl Iterator<Item = Owned<D>>,
            ) -> Self::Tensors<D> {
                // SAFETY: the caller's promise.
                unsafe { ($($R::tensors(arrays),)*) }
            }
        }
    };
}
for_each_tuple!(tuples);

macro_rules! tuple_views {
    ($($V:ident $T:ident $i:tt),*) => {
        impl<D, $($T, $V: Views<$T, D>),*> Views<($($T,)*), D> for ($($V,)*) {
            fn push_views<'a>(&'a mut self, views: &mut PerOutput<(RawView, &'a D)>) {
                $(self.$i.push_views(views);)*
            }
        }
    };
}
tuple_views!(A T 0, B U 1);
tuple_views!(A T 0, B U 1, C V 2);
tuple_views!(A T 0, B U 1, C V 2, E W 3);
