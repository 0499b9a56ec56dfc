//! Checks the shapes of operands, and gets them into the rank and the type that a kernel works in,
//! without a copy where it can.
#![allow(unsafe_code)]

use crate::engine::Contents;
use crate::engine::layout::Layout;
use crate::engine::owned::Owned;
use crate::engine::raw::RawView;
use crate::indexing::lookup::reshaped;
use crate::{
    Cpu, Device, Element, Error, Expression, Float, MAX_RANK, Result, Tensor, View, ViewMut,
};

/// Refuses an argument whose shape is not `expected`.
#[inline]
pub(crate) fn expect_shape(name: &str, shape: &[usize], expected: &[usize]) -> Result<()> {
    #[cold]
    fn refusal(name: &str, shape: &[usize], expected: &[usize]) -> Error {
        Error::Shape(format!("{name} has shape {shape:?}, but must have shape {expected:?}"))
    }
    // `==` would call `memcmp`.
    if shape.iter().eq(expected) { Ok(()) } else { Err(refusal(name, shape, expected)) }
}

/// Images with three spatial axes, the added ones in front.
pub(super) fn volumes<'a, T: Element, D: Device>(view: View<'a, T, D>) -> Result<View<'a, T, D>> {
    (view.rank()..5).try_fold(view, |view, _| view.try_unsqueeze(2))
}

/// As [`volumes`], but mutable.
pub(super) fn volumes_mut<'a, T: Element, D: Device>(
    view: ViewMut<'a, T, D>,
) -> Result<ViewMut<'a, T, D>> {
    (view.rank()..5).try_fold(view, |view, _| view.try_into_unsqueeze_mut(2))
}

/// `view` with room for one more axis. If it has none, `axis` and the next become one, through
/// `copy` if their strides need it.
pub(super) fn with_spare_axis<'a, T: Element, D: Device>(
    view: View<'a, T, D>,
    axis: usize,
    copy: &'a mut Option<Tensor<T, D>>,
) -> Result<View<'a, T, D>> {
    if view.rank() < MAX_RANK {
        return Ok(view);
    }
    let mut shape = view.shape().to_vec();
    shape[axis] = shape.remove(axis + 1).saturating_mul(shape[axis]);
    reshaped(view, &shape, copy)
}

/// `view` as `shape` and as the compute type, if that needs no copy.
pub(super) fn as_real<'a, T: Float, D: Device>(
    view: View<'a, T, D>,
    shape: &[usize],
) -> Option<View<'a, T::Real, D>> {
    let view = view.reshape(shape).ok().filter(|_| is_real::<T>())?;
    // SAFETY: the same view, of the same type under its other name.
    Some(unsafe { View::from_raw(*view.raw(), view.device()) })
}

/// As [`as_real`], but mutable.
pub(super) fn as_real_mut<'a, T: Float, D: Device>(
    view: &'a mut ViewMut<T, D>,
    shape: &[usize],
) -> Option<ViewMut<'a, T::Real, D>> {
    let view = view.reshape_mut(shape).ok().filter(|_| is_real::<T>())?;
    // SAFETY: the same view, which is given up, of the same type under its other name.
    Some(unsafe { ViewMut::from_raw(*view.raw(), view.device()) })
}

fn is_real<T: Float>() -> bool {
    T::DTYPE == T::DTYPE.compute()
}

/// Storage that is allocated when it is first needed, and then used again. On the CPU it holds zeros
/// when it is new, and each time that it grows.
pub(crate) struct Buffer<T, D: Device>(Option<Tensor<T, D>>);

impl<T, D: Device> Default for Buffer<T, D> {
    fn default() -> Self {
        Self(None)
    }
}

impl<R: Float, D: Device> Buffer<R, D> {
    /// A row-major `shape` with whatever the buffer last held.
    pub fn take(&mut self, shape: &[usize], device: &D) -> Result<ViewMut<'_, R, D>> {
        let len = shape.iter().copied().fold(1, usize::saturating_mul);
        self.at_least(len, device)?.try_slice_axis_mut(0, ..len)?.into_reshape_mut(shape)
    }

    fn at_least(&mut self, len: usize, device: &D) -> Result<&mut Tensor<R, D>> {
        let tensor = match self.0.take().filter(|tensor| tensor.len() >= len) {
            Some(tensor) => tensor,
            // SAFETY: any bits are a float, and no Rust code reads a GPU's memory in place.
            None if !D::IS_HOST => unsafe {
                Tensor::uninit(Layout::row_major(&[len], R::DTYPE)?, device)?
            },
            // Unlike `zeros_on`, this reuses a block that was freed.
            None => Tensor::full_on([len], R::ZERO, device)?,
        };
        Ok(self.0.insert(tensor))
    }

    /// The first elements, as a row-major `shape` that [`take`](Self::take) made room for.
    pub fn read(&self, shape: &[usize]) -> Result<View<'_, R, D>> {
        let tensor = self.0.as_ref().expect("it was taken before");
        tensor.try_slice_axis(0, ..shape.iter().product::<usize>())?.reshape(shape)
    }

    /// `view` as `shape` and as the compute type, through the buffer if it must.
    pub fn stage<'a, T: Float<Real = R>>(
        &'a mut self,
        view: View<'a, T, D>,
        shape: &[usize],
    ) -> Result<View<'a, R, D>> {
        if let Some(direct) = as_real(view, shape) {
            return Ok(direct);
        }
        self.take(view.shape(), view.device())?.try_assign(view.cast::<R>())?;
        self.read(shape)
    }

    /// Lets `write` fill `to` as `shape` and as the compute type, through the buffer if it must.
    /// So a half type is rounded once, however often `write` adds to it.
    pub fn write<T: Float<Real = R>>(
        &mut self,
        mut to: ViewMut<T, D>,
        shape: &[usize],
        write: impl FnOnce(ViewMut<R, D>) -> Result<()>,
    ) -> Result<()> {
        if let Some(direct) = as_real_mut(&mut to, shape) {
            return write(direct);
        }
        write(self.take(shape, to.device())?)?;
        let staged = self.read(to.shape())?;
        to.try_assign(staged.cast::<T>())
    }
}

impl<R: Float> Buffer<R, Cpu> {
    /// `len` elements with whatever the buffer last held.
    pub fn elements(&mut self, len: usize) -> Result<&mut [R]> {
        Ok(&mut self.at_least(len, &Cpu)?.as_slice_mut().expect("a tensor is row-major")[..len])
    }

    /// The elements of `view` in row-major order, through the buffer if they must.
    pub fn adjacent<'a>(&'a mut self, view: View<'a, R>) -> Result<&'a [R]> {
        if let Some(elements) = view.as_slice() {
            return Ok(elements);
        }
        self.take(view.shape(), &Cpu)?.try_assign(view)?;
        self.elements(view.len()).map(|elements| &*elements)
    }

    /// `len` zeros.
    pub fn zeros(&mut self, len: usize) -> Result<&mut [R]> {
        let elements = self.elements(len)?;
        elements.fill(R::ZERO);
        Ok(elements)
    }
}

/// A new tensor, filled by `write`.
///
/// # Safety
/// If `write` succeeds it has written every element, and it reads none before writing it.
#[inline]
pub(super) unsafe fn written<T: Element, D: Device>(
    shape: &[usize],
    device: &D,
    write: impl FnOnce(ViewMut<T, D>) -> Result<()>,
) -> Result<Tensor<T, D>> {
    // SAFETY: passed on from the caller.
    unsafe { written_apart(shape, device, None, write) }
}

/// As [`written`], in the shape of an input of a heavy chain. Each pass of that stores before it loads,
/// and a load waits for a store past the cache to the same place in another page.
///
/// # Safety
/// As that.
#[inline]
pub(super) unsafe fn written_like<T: Element, D: Device>(
    x: &View<T, D>,
    write: impl FnOnce(ViewMut<T, D>) -> Result<()>,
) -> Result<Tensor<T, D>> {
    /// A smaller result is hardly ever stored past the cache.
    const LARGE: usize = 4 << 20;
    let other = (x.len() * size_of::<T>() >= LARGE).then_some(x.raw().ptr.cast_const());
    // SAFETY: passed on from the caller.
    unsafe { written_apart(x.shape(), x.device(), other, write) }
}

/// # Safety
/// As [`written`].
#[inline]
unsafe fn written_apart<T: Element, D: Device>(
    shape: &[usize],
    device: &D,
    other: Option<*const u8>,
    write: impl FnOnce(ViewMut<T, D>) -> Result<()>,
) -> Result<Tensor<T, D>> {
    // The tensor is made last, because each move of it is a call.
    let mut raw = RawView::pending(T::DTYPE);
    raw.layout.set_row_major(shape.iter().copied(), T::DTYPE)?;
    let (memory, ptr) = device.allocate(T::DTYPE, raw.layout.len(), Contents::Unspecified)?;
    raw.ptr = other.map_or(ptr, |other| D::apart_from(&memory, ptr, other));
    // SAFETY: the memory is new, and the caller's promise covers its contents.
    unsafe {
        write(ViewMut::from_raw(raw, device))?;
        Ok(Tensor::from_owned(Owned { raw, memory, device: device.clone() }))
    }
}
