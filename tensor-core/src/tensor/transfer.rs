//! Copies of a tensor or a view on another device, in a `Vec` or as one value.

use super::{Tensor, View, ViewMut};
use crate::cpu::buffer::reserved;
use crate::engine::layout::Layout;
use crate::engine::or_panic;
use crate::engine::raw::RawView;
use crate::{Cpu, Device, Element, Error, Result};
use std::any::Any;

macro_rules! transfers {
    ($($ty:ty),*) => {$(
        impl<T: Element, D: Device> $ty {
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
        }
    )*};
}

transfers!(Tensor<T, D>, View<'_, T, D>, ViewMut<'_, T, D>);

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
    let mut values = reserved::<T>(len)?;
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
