//! Reading a tensor or a view: its shape, its elements, and copies on other devices.

use super::{AsView, Iter, Tensor, View, ViewMut};
use crate::engine::layout::Layout;
use crate::engine::nodes::Leaf;
use crate::engine::or_panic;
use crate::engine::raw::RawView;
use crate::{Cpu, Device, Element, Error, Result};
use std::any::Any;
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

            /// A row-major copy on `device`.
            pub fn to_device<E: Device>(&self, device: &E) -> Result<Tensor<T, E>> {
                transfer(self.view(), device)
            }

            /// A row-major copy on the CPU, made once the device has finished its queued work.
            pub fn to_host(&self) -> Result<Tensor<T>> {
                self.to_device(&Cpu)
            }

            /// The elements in row-major order, whatever the strides.
            ///
            /// # Panics
            /// Where [`try_to_vec`](Self::try_to_vec) gives an error.
            #[track_caller]
            pub fn to_vec(&self) -> Vec<T> {
                or_panic(self.try_to_vec())
            }

            /// As [`to_vec`](Self::to_vec), but memory that cannot be had and a failed device
            /// are errors.
            pub fn try_to_vec(&self) -> Result<Vec<T>> {
                to_vec(self.view())
            }

            /// The only element.
            ///
            /// # Panics
            /// Where [`try_item`](Self::try_item) gives an error.
            #[track_caller]
            pub fn item(&self) -> T {
                or_panic(self.try_item())
            }

            /// As [`item`](Self::item), but any other number of elements is an error.
            pub fn try_item(&self) -> Result<T> {
                item(self.view())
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
            pub fn iter(&self) -> Iter<$life, T> {
                Iter::new(self.view())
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
                or_panic(self.get(index))
            }
        }

        impl<'r, $($a,)? T: Element> IntoIterator for &'r $ty<$($a,)? T> {
            type Item = &'r T;
            type IntoIter = Iter<'r, T>;

            fn into_iter(self) -> Iter<'r, T> {
                self.iter()
            }
        }

        /// Equal shapes and equal elements. As for floats, NaN equals nothing.
        impl<$($a,)? T: Element, Other: AsView<T>> PartialEq<Other> for $ty<$($a,)? T> {
            fn eq(&self, other: &Other) -> bool {
                let other = other.as_view();
                self.shape() == other.shape() && self.iter().eq(other.iter())
            }
        }
    };
}

read!([] Tensor, '_);
read!(['a] View, 'a);
read!(['a] ViewMut, '_);

fn transfer<T: Element, D: Device, E: Device>(from: View<T, D>, to: &E) -> Result<Tensor<T, E>> {
    let same_kind = (from.device as &dyn Any).downcast_ref::<E>();
    if let Some(device) = same_kind.filter(|device| device.check_same(to).is_ok()) {
        // SAFETY: the same view, on the same device under its other name.
        return Tensor::computed(unsafe { View::<T, E>::from_raw(from.raw, device) });
    }
    if !D::IS_HOST && !E::IS_HOST {
        return Tensor::from(to_vec(from)?).into_shape(from.shape())?.to_device(to);
    }
    if !from.is_contiguous() {
        return transfer(Tensor::<T, D>::computed(from)?.view(), to);
    }
    let bytes = from.len() * size_of::<T>();
    // SAFETY: both hold `bytes` adjacent bytes, one of them on the host, and the copy writes all
    // of the new tensor.
    unsafe {
        let copy = Tensor::<T, E>::uninit(Layout::row_major(from.shape(), T::DTYPE)?, to)?;
        if D::IS_HOST {
            to.upload(from.raw.ptr, copy.raw.ptr, bytes)?;
        } else {
            from.device.download(from.raw.ptr, copy.raw.ptr, bytes)?;
        }
        Ok(copy)
    }
}

fn to_vec<T: Element, D: Device>(from: View<T, D>) -> Result<Vec<T>> {
    if !D::IS_HOST && !from.is_contiguous() {
        return to_vec(Tensor::<T, D>::computed(from)?.view());
    }
    let (len, bytes) = (from.len(), from.len() * size_of::<T>());
    let mut values = Vec::<T>::new();
    values.try_reserve_exact(len).map_err(|_| Error::out_of_memory(bytes, "the CPU"))?;
    let to = values.as_mut_ptr().cast();
    // SAFETY: the vector has room for `len` elements, on the host, and either branch writes them
    // all without reading one.
    unsafe {
        if from.is_contiguous() {
            from.device.download(from.raw.ptr, to, bytes)?;
        } else {
            let raw = RawView::dense(to, len, from.shape(), T::DTYPE)?;
            ViewMut::<T, D>::from_raw(raw, from.device).store(from)?;
        }
        values.set_len(len);
    }
    Ok(values)
}

fn item<T: Element, D: Device>(from: View<T, D>) -> Result<T> {
    if from.len() != 1 {
        let shape = from.shape();
        return Err(Error::Shape(format!("`item` needs one element, but the shape is {shape:?}")));
    }
    let mut value = T::ZERO;
    // SAFETY: each side is one `T` (invariant 1).
    unsafe { from.device.download(from.raw.ptr, (&raw mut value).cast(), size_of::<T>())? };
    Ok(value)
}
