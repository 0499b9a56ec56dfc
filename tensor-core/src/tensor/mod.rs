//! Owned tensors and their views.
//!
//! The three types are a [`RawView`] and a device each. They share
//! these invariants, which the `unsafe` blocks of this module cite:
//!
//! 1. Every index within the shape addresses an initialised, aligned `T` on the device, for as
//!    long as the value lives. The address is aligned and, on the host, not null even if it is empty.
//! 2. Nothing writes those elements while a shared borrow of the value, or a `View`, lives.
//! 3. The elements of a `Tensor` or a `ViewMut` are distinct, and nothing else reaches them.
#![allow(unsafe_code)]

mod arguments;
mod create;
pub(crate) mod display;
mod host;
mod iter;
#[cfg(feature = "ndarray")]
mod ndarray;
mod read;
mod transfer;
mod views;
mod write;

pub use arguments::{AsView, AsViewMut};
pub use iter::Iter;

use crate::engine::layout::Layout;
use crate::engine::nodes::{Leaf, Store, node};
use crate::engine::owned::Owned;
use crate::engine::raw::RawView;
use crate::engine::{Contents, job, or_panic, unfused};
use crate::{Cpu, Device, Element, Node, Result};
use std::marker::PhantomData;
use std::mem::MaybeUninit;

/// An owned, row-major array of `T` on device `D`, with from 0 to 8 axes.
///
/// ```
/// use tensor_core::prelude::*;
///
/// let mut a = Tensor::<f32>::zeros([2, 3]);
/// a += &Tensor::iota(3) * 2.0; // the row is broadcast
/// a[[1, 0]] = 5.0;
/// assert_eq!(a.t().to_vec(), [0.0, 5.0, 2.0, 2.0, 4.0, 4.0]);
/// ```
///
/// A `&Tensor` is an [`Expression`](crate::Expression), and has all of that trait's methods.
pub struct Tensor<T, D: Device = Cpu> {
    raw: RawView,
    memory: D::Memory,
    device: D,
    element: PhantomData<T>,
}

/// Some elements of a tensor or a slice, borrowed for `'a`, with any strides.
///
/// It is `Copy` and an [`Expression`](crate::Expression). A view of a `View` borrows the data, not the view.
pub struct View<'a, T, D = Cpu> {
    raw: RawView,
    device: &'a D,
    elements: PhantomData<&'a [T]>,
}

/// Some elements of a tensor or a slice, borrowed exclusively for `'a`: a destination.
pub struct ViewMut<'a, T, D = Cpu> {
    raw: RawView,
    device: &'a D,
    elements: PhantomData<&'a mut [T]>,
}

impl<T, D> Copy for View<'_, T, D> {}

impl<T, D> Clone for View<'_, T, D> {
    fn clone(&self) -> Self {
        *self
    }
}

/// What `write` writes, or a panic. In this form the optimiser makes it where it is wanted, and moving
/// a tensor or a view that was just written would stall the processor.
///
/// # Safety
/// If `write` succeeds, it has initialised its argument.
#[inline(always)]
#[track_caller]
unsafe fn in_place<V>(write: impl FnOnce(&mut MaybeUninit<V>) -> Result<()>) -> V {
    #[inline(never)]
    #[track_caller]
    fn run<V>(place: &mut MaybeUninit<V>, write: impl FnOnce(&mut MaybeUninit<V>) -> Result<()>) {
        or_panic(write(place));
    }
    let mut place = MaybeUninit::uninit();
    run(&mut place, write);
    // SAFETY: the caller's promise.
    unsafe { place.assume_init() }
}

node! {
    [T: Element, D: Device] View<'_, T, D>, Leaf::<T, D>::FACTS,
    |self, machine, _| machine.load::<T>(self.raw(), self.device())
}

impl<T: Element, D: Device> Tensor<T, D> {
    /// Allocates a row-major `layout`.
    ///
    /// # Safety
    /// The caller writes every element before anything reads one.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn uninit(layout: Layout, device: &D) -> Result<Self> {
        Self::allocate(layout, device, Contents::Unspecified)
    }

    #[inline]
    fn allocate(layout: Layout, device: &D, contents: Contents) -> Result<Self> {
        // SAFETY: zeros are elements, and the caller of `uninit` answers for anything else.
        Ok(unsafe { Self::from_owned(Owned::allocate(layout, T::DTYPE, device, contents)?) })
    }

    /// # Safety
    /// Every element is written before anything reads one.
    #[inline]
    pub(crate) unsafe fn from_owned(Owned { raw, memory, device }: Owned<D>) -> Self {
        assert!(raw.dtype == T::DTYPE);
        Self { raw, memory, device, element: PhantomData }
    }

    #[inline]
    pub(crate) fn computed(node: impl Node) -> Result<Self> {
        // SAFETY: `eval` wrote every element.
        Ok(unsafe { Self::from_owned(job::eval::<T, D, _>(node, None)?) })
    }

    /// As [`computed`](Self::computed), but it panics on an error, which saves moving the result.
    #[inline]
    #[track_caller]
    pub(crate) fn evaluated(node: impl Node) -> Self {
        let node = &Store(node, PhantomData);
        // SAFETY: each field is written before it is used, and `eval_in` writes every element.
        unsafe {
            in_place(|place: &mut MaybeUninit<Self>| {
                let (this, mut owner) = (place.as_mut_ptr(), None);
                (&raw mut (*this).raw).write(RawView::pending(T::DTYPE));
                job::eval_in::<T, D, _>(node, None, &mut (*this).raw, &mut owner)?;
                let (memory, device) = owner.expect("it succeeded");
                (&raw mut (*this).memory).write(memory);
                (&raw mut (*this).device).write(device);
                Ok(())
            })
        }
    }

    pub(crate) fn computed_unfused(node: impl Node) -> Result<Self> {
        // SAFETY: `eval` wrote every element.
        Ok(unsafe { Self::from_owned(unfused::eval::<T, D, _>(&node)?) })
    }

    /// The device that it lives on.
    pub fn device(&self) -> &D {
        &self.device
    }

    /// The same tensor under another shape with as many elements. Nothing is copied.
    pub fn into_shape(self, shape: impl AsRef<[usize]>) -> Result<Self> {
        Ok(Self { raw: self.raw.reshape(shape)?, ..self })
    }
}

/// Copies the elements. It panics if the memory cannot be had, where `try_eval` gives an error.
impl<T: Element, D: Device> Clone for Tensor<T, D> {
    #[track_caller]
    fn clone(&self) -> Self {
        Self::evaluated(self.leaf())
    }
}

impl<'a, T: Element, D: Device> View<'a, T, D> {
    /// # Safety
    /// `raw` upholds invariants 1 and 2 for `'a`.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn from_raw(raw: RawView, device: &'a D) -> Self {
        Self { raw, device, elements: PhantomData }
    }

    /// The device that it lives on.
    pub fn device(&self) -> &'a D {
        self.device
    }
}

impl<'a, T: Element, D: Device> ViewMut<'a, T, D> {
    /// # Safety
    /// `raw` upholds invariants 1 to 3 for `'a`.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn from_raw(raw: RawView, device: &'a D) -> Self {
        Self { raw, device, elements: PhantomData }
    }

    /// The device that it lives on.
    pub fn device(&self) -> &'a D {
        self.device
    }
}
