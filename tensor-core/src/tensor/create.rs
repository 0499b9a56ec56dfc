//! Making tensors and views from shapes, values and host data.

use super::{Tensor, View, ViewMut};
use crate::cpu::HostMemory;
use crate::engine::layout::Layout;
use crate::engine::nodes::Uniform;
use crate::engine::raw::RawView;
use crate::engine::{Contents, or_panic};
use crate::{Cpu, Device, Element, Number, Result};
use std::marker::PhantomData;

/// Defines a constructor on any device, on the CPU, and the `try_` twin of the latter.
macro_rules! constructors {
    ($(
        $(#[$doc:meta])*
        $name:ident $try_name:ident $name_on:ident ($($arg:ident: $ty:ty),*) $(where T: $Bound:ident)?
        |$device:ident| $body:block
    )*) => {
        impl<T: Element> Tensor<T> {$(
            $(#[$doc])*
            ///
            /// # Panics
            #[doc = concat!("Where [`", stringify!($try_name), "`](Self::", stringify!($try_name), ") gives an error.")]
            #[track_caller]
            pub fn $name($($arg: $ty),*) -> Self $(where T: $Bound)? {
                or_panic(Self::$name_on($($arg,)* &Cpu))
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), but too many axes, a size that")]
            /// overflows and memory that cannot be had are errors.
            pub fn $try_name($($arg: $ty),*) -> Result<Self> $(where T: $Bound)? {
                Self::$name_on($($arg,)* &Cpu)
            }
        )*}

        impl<T: Element, D: Device> Tensor<T, D> {$(
            #[doc = concat!("As [`", stringify!($try_name), "`](Tensor::", stringify!($try_name), "), on any device.")]
            pub fn $name_on($($arg: $ty,)* $device: &D) -> Result<Self> $(where T: $Bound)? $body
        )*}
    };
}

constructors! {
    /// Zero, or `false`, everywhere.
    zeros try_zeros zeros_on (shape: impl AsRef<[usize]>) |device| {
        Self::allocate(Layout::row_major(shape.as_ref(), T::DTYPE)?, device, Contents::Zeros)
    }

    /// One, or `true`, everywhere.
    ones try_ones ones_on (shape: impl AsRef<[usize]>) |device| {
        Self::full_on(shape, T::ONE, device)
    }

    /// `value` everywhere.
    full try_full full_on (shape: impl AsRef<[usize]>, value: T) |device| {
        // SAFETY: the assignment writes every element and reads none.
        let mut tensor = unsafe { Self::uninit(Layout::row_major(shape.as_ref(), T::DTYPE)?, device)? };
        tensor.store(Uniform::<T>::new(value))?;
        Ok(tensor)
    }

    /// The vector `0, 1, .., len - 1`.
    #[doc(alias = "arange")]
    iota try_iota iota_on (len: usize) where T: Number |device| {
        let mut host = Tensor::<T>::try_zeros([len])?;
        let values = host.as_slice_mut().unwrap_or_default();
        // Conversions from 32 bits vectorise.
        let (low, high) = values.split_at_mut(len.min(i32::MAX as usize));
        for (index, value) in (0u32..).zip(low) {
            *value = T::from_index(index as usize);
        }
        (i32::MAX as usize..).zip(high).for_each(|(index, value)| *value = T::from_index(index));
        host.into_device(device)
    }

    /// The identity matrix with `size` rows.
    #[doc(alias = "identity")]
    eye try_eye eye_on (size: usize) |device| {
        let mut tensor = Self::zeros_on([size, size], device)?;
        tensor.try_diagonal_mut()?.store(Uniform::<T>::new(T::ONE))?;
        Ok(tensor)
    }
}

impl<T: Element> Tensor<T> {
    /// Takes row-major `data` without copying it. Its length must be the size of `shape`.
    pub fn from_vec(shape: impl AsRef<[usize]>, data: Vec<T>) -> Result<Self> {
        let len = data.len();
        let (memory, ptr) = HostMemory::from_vec(data);
        let raw = RawView::dense(ptr, len, shape.as_ref(), T::DTYPE)?;
        Ok(Self { raw, memory, device: Cpu, element: PhantomData })
    }

    /// Copies row-major `data`. Its length must be the size of `shape`.
    pub fn from_slice(shape: impl AsRef<[usize]>, data: &[T]) -> Result<Self> {
        View::from_slice(shape, data)?.to_device(&Cpu)
    }

    /// The tensor of rank 0 that holds `value`.
    pub fn scalar(value: T) -> Self {
        Self::full([], value)
    }

    /// The elements in row-major order, in the same allocation. A `Vec` that
    /// [`from_vec`](Self::from_vec) took comes back untouched.
    pub fn into_vec(self) -> Vec<T> {
        // SAFETY: the memory was made for `T`s, and holds these, row-major (invariant 1).
        unsafe { self.memory.into_vec(self.raw.ptr.cast(), self.raw.layout.len()) }
    }

    /// As [`to_device`](Self::to_device), but without a copy if the device is the CPU.
    pub fn into_device<D: Device>(self, device: &D) -> Result<Tensor<T, D>> {
        let mut host = Some(self);
        let same: Option<&mut Option<Tensor<T, D>>> =
            (&mut host as &mut dyn std::any::Any).downcast_mut();
        match same.and_then(Option::take) {
            Some(tensor) => Ok(tensor),
            None => host.expect("it was not taken").to_device(device),
        }
    }
}

impl<'a, T: Element> View<'a, T> {
    /// Borrows row-major `data`. Its length must be the size of `shape`.
    #[inline]
    pub fn from_slice(shape: impl AsRef<[usize]>, data: &'a [T]) -> Result<Self> {
        let ptr = data.as_ptr().cast_mut().cast();
        let raw = RawView::dense(ptr, data.len(), shape.as_ref(), T::DTYPE)?;
        // SAFETY: `raw` covers exactly the slice, which is borrowed for `'a`.
        Ok(unsafe { Self::from_raw(raw, &Cpu) })
    }
}

impl<'a, T: Element> ViewMut<'a, T> {
    /// Borrows row-major `data`. Its length must be the size of `shape`.
    #[inline]
    pub fn from_slice(shape: impl AsRef<[usize]>, data: &'a mut [T]) -> Result<Self> {
        let raw = RawView::dense(data.as_mut_ptr().cast(), data.len(), shape.as_ref(), T::DTYPE)?;
        // SAFETY: `raw` covers exactly the slice, which is borrowed exclusively for `'a`.
        Ok(unsafe { Self::from_raw(raw, &Cpu) })
    }
}

impl<'a, T: Element> From<&'a [T]> for View<'a, T> {
    #[inline(always)]
    fn from(data: &'a [T]) -> Self {
        let (layout, ptr) = (Layout::of_slice(data), data.as_ptr().cast_mut().cast());
        // SAFETY: the layout covers exactly the slice, which is borrowed for `'a`.
        unsafe { Self::from_raw(RawView { ptr, layout, dtype: T::DTYPE }, &Cpu) }
    }
}

impl<'a, T: Element> From<&'a mut [T]> for ViewMut<'a, T> {
    #[inline(always)]
    fn from(data: &'a mut [T]) -> Self {
        let (layout, ptr) = (Layout::of_slice(data), data.as_mut_ptr().cast());
        // SAFETY: the layout covers exactly the slice, which is borrowed exclusively for `'a`.
        unsafe { Self::from_raw(RawView { ptr, layout, dtype: T::DTYPE }, &Cpu) }
    }
}

impl<T: Element> From<Vec<T>> for Tensor<T> {
    fn from(data: Vec<T>) -> Self {
        or_panic(Self::from_vec([data.len()], data))
    }
}

impl<T: Element> FromIterator<T> for Tensor<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        Vec::from_iter(values).into()
    }
}

macro_rules! from_arrays {
    ($($array:ty, [$($len:ident),*] $($flatten:ident)*;)*) => {$(
        impl<T: Element, $(const $len: usize),*> From<$array> for Tensor<T> {
            #[track_caller]
            fn from(values: $array) -> Self {
                or_panic(Self::from_slice([$($len),*], values.as_slice()$(.$flatten())*))
            }
        }
    )*};
}

from_arrays! {
    [T; A], [A];
    [[T; B]; A], [A, B] as_flattened;
    [[[T; C]; B]; A], [A, B, C] as_flattened as_flattened;
    [[[[T; E]; C]; B]; A], [A, B, C, E] as_flattened as_flattened as_flattened;
}
