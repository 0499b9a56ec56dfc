//! Reading a tensor or a view: its shape and its elements, where they are.

use super::{AsView, Iter, Tensor, View, ViewMut};
use crate::engine::nodes::Leaf;
use crate::engine::or_panic;
use crate::engine::raw::RawView;
use crate::{Device, Element, Error, Result};
use std::cmp::Reverse;
use std::marker::PhantomData;
use std::ops::Index;

/// `$life` is how long a borrow of the elements lasts: as long as the data for a `View`.
macro_rules! read {
    ([$($a:lifetime)?] $ty:ident, $life:lifetime) => {
        impl<$($a,)? T: Element, D: Device> $ty<$($a,)? T, D> {
            /// The length of each axis.
            #[inline]
            pub fn shape(&self) -> &[usize] {
                self.raw.shape()
            }

            /// The shape as an array, as in `let [rows, columns] = x.dims()?`. Any other number of
            /// axes is an error.
            pub fn dims<const N: usize>(&self) -> Result<[usize; N]> {
                let shape = self.shape();
                let misfit = |_| Error::Shape(format!("expected rank {N}, but the shape is {shape:?}"));
                shape.try_into().map_err(misfit)
            }

            /// The distance, in elements, between neighbours along each axis.
            #[inline]
            pub fn strides(&self) -> &[isize] {
                self.raw.layout.strides()
            }

            /// The number of axes.
            #[doc(alias = "ndim")]
            #[inline]
            pub fn rank(&self) -> usize {
                self.raw.layout.rank()
            }

            /// The number of elements.
            #[doc(alias = "size", alias = "numel")]
            #[inline]
            pub fn len(&self) -> usize {
                self.raw.layout.len()
            }

            /// Whether some axis has length 0.
            #[inline]
            pub fn is_empty(&self) -> bool {
                self.raw.layout.is_empty()
            }

            /// Whether the elements are adjacent and in row-major order.
            #[inline]
            pub fn is_contiguous(&self) -> bool {
                self.raw.layout.is_row_major()
            }

            /// The address of the element at index zero, on its device.
            #[inline]
            pub fn as_ptr(&self) -> *const T {
                self.raw.ptr.cast()
            }

            /// Borrows all the elements.
            #[inline]
            pub fn view(&self) -> View<$life, T, D> {
                // SAFETY: invariants 1 and 2 hold while `self`, or the data of a `View`, is borrowed.
                unsafe { View::from_raw(self.raw, self.device()) }
            }

            /// Zeros with the same shape and device.
            ///
            /// # Panics
            /// Where [`try_zeros_like`](Self::try_zeros_like) gives an error.
            #[track_caller]
            pub fn zeros_like(&self) -> Tensor<T, D> {
                or_panic(self.try_zeros_like())
            }

            /// As [`zeros_like`](Self::zeros_like), but memory that cannot be had is an error.
            pub fn try_zeros_like(&self) -> Result<Tensor<T, D>> {
                Tensor::zeros_on(self.shape(), self.device())
            }

            #[doc(hidden)]
            #[inline(always)]
            pub fn raw(&self) -> &RawView {
                &self.raw
            }

            #[inline(always)]
            pub(crate) fn leaf(&self) -> Leaf<'_, T, D> {
                Leaf(&self.raw, self.device(), PhantomData)
            }
        }

        impl<$($a,)? T: Element> $ty<$($a,)? T> {
            /// The elements, if they are adjacent and in row-major order.
            #[inline]
            pub fn as_slice(&self) -> Option<&$life [T]> {
                // SAFETY: `len` adjacent elements start at the address (invariants 1 and 2).
                let slice = || unsafe { std::slice::from_raw_parts(self.as_ptr(), self.len()) };
                self.is_contiguous().then(slice)
            }

            /// The elements in row-major order.
            #[inline]
            pub fn iter(&self) -> Iter<$life, T> {
                // SAFETY: invariants 1 and 2.
                unsafe { Iter::new(self.as_ptr(), &self.raw.layout) }
            }

            /// The element at `index`, or an error where indexing would panic.
            #[inline]
            pub fn get(&self, index: impl AsRef<[usize]>) -> Result<&$life T> {
                let offset = self.raw.layout.offset(index.as_ref())?;
                // SAFETY: the index is within the shape (invariants 1 and 2).
                Ok(unsafe { &*self.as_ptr().offset(offset) })
            }
        }

        impl<$($a,)? T: Element, I: AsRef<[usize]>> Index<I> for $ty<$($a,)? T> {
            type Output = T;

            #[track_caller]
            #[inline]
            fn index(&self, index: I) -> &T {
                let offset = self.raw.layout.offset_or_panic(index.as_ref());
                // SAFETY: as in `get`.
                unsafe { &*self.as_ptr().offset(offset) }
            }
        }

        impl<'r, $($a,)? T: Element> IntoIterator for &'r $ty<$($a,)? T> {
            type Item = &'r T;
            type IntoIter = Iter<'r, T>;

            #[inline]
            fn into_iter(self) -> Iter<'r, T> {
                self.iter()
            }
        }

        /// Equal shapes and equal elements. As for floats, NaN equals nothing.
        impl<$($a,)? T: Element, Other: AsView<T>> PartialEq<Other> for $ty<$($a,)? T> {
            fn eq(&self, other: &Other) -> bool {
                are_equal(self.view(), other.as_view())
            }
        }
    };
}

read!([] Tensor, '_);
read!(['a] View, 'a);
read!(['a] ViewMut, '_);

fn are_equal<T: Element>(a: View<T>, b: View<T>) -> bool {
    /// With no branch among so many elements, the loop vectorises.
    const RUN: usize = 256;
    let runs_agree =
        |(a, b): (&[T], &[T])| a.iter().zip(b).fold(true, |all, (a, b)| all & (a == b));
    let slices_agree = |a: View<T>, b: View<T>| {
        Some(a.as_slice()?.chunks(RUN).zip(b.as_slice()?.chunks(RUN)).all(runs_agree))
    };
    a.shape() == b.shape()
        && slices_agree(a, b).unwrap_or_else(|| {
            if a.len() < RUN {
                return a.iter().eq(b.iter());
            }
            // Any order will do, so follow the memory of one.
            let mut axes = Vec::from_iter(0..a.rank() as isize);
            axes.sort_by_key(|&axis| Reverse(a.strides()[axis as usize].unsigned_abs()));
            let (a, b) = (a.permute(&axes), b.permute(&axes));
            slices_agree(a, b).unwrap_or_else(|| a.iter().eq(b.iter()))
        })
}
