//! Private copies of operands, of any element type, that keep their strides on any device.
#![allow(unsafe_code)]

use super::{Report, Tolerance, Value};
use crate::engine::Contents;
use crate::engine::layout::Layout;
use crate::engine::owned::Owned;
use crate::engine::raw::RawView;
use crate::{Cpu, DType, Device, Result};
use tensor_ir::{Type, with_type};

/// An array whose elements are initialised, and lie within memory that it owns.
pub(super) struct Buffer<D: Device = Cpu> {
    raw: RawView,
    /// From the lowest element to the highest.
    span: Owned<D>,
}

impl<D: Device> Buffer<D> {
    pub fn zeros(layout: Layout, dtype: DType, device: &D) -> Result<Self> {
        let reach = layout.axes().map(|(len, stride)| len.saturating_sub(1) as isize * stride);
        let below = -reach.clone().filter(|&reach| reach < 0).sum::<isize>();
        let len =
            if layout.is_empty() { 0 } else { 1 + reach.map(isize::unsigned_abs).sum::<usize>() };
        let span =
            Owned::allocate(Layout::row_major(&[len], dtype)?, dtype, device, Contents::Zeros)?;
        let ptr = span.raw.address(if len == 0 { 0 } else { below });
        Ok(Self { raw: RawView { ptr, layout, dtype }, span })
    }

    pub fn raw(&self) -> &RawView {
        &self.raw
    }

    pub fn to_host(&self) -> Result<Buffer> {
        // SAFETY: the elements are this buffer's own.
        unsafe { Buffer::fetch(&self.raw, &self.span.device) }
    }

    fn bytes(&self) -> usize {
        self.span.raw.layout.len() * self.raw.dtype.size()
    }
}

impl Buffer {
    /// Copies `view` to the host.
    ///
    /// # Safety
    /// It is readable on `device`.
    pub unsafe fn fetch<D: Device>(view: &RawView, device: &D) -> Result<Self> {
        let copy = Self::zeros(view.layout, view.dtype, &Cpu)?;
        if view.layout.is_empty() {
            return Ok(copy);
        }
        // SAFETY: both have one layout. The gaps between a view's elements are in its allocation,
        // but on the host another thread may be writing them, so there they are skipped.
        unsafe {
            if D::IS_HOST && !view.layout.is_row_major() {
                for offset in offsets(view.layout) {
                    device.download(
                        view.address(offset),
                        copy.raw.address(offset),
                        view.dtype.size(),
                    )?;
                }
            } else {
                let lowest = view.ptr.wrapping_sub(copy.raw.ptr.addr() - copy.span.raw.ptr.addr());
                device.download(lowest, copy.span.raw.ptr, copy.bytes())?;
            }
        }
        Ok(copy)
    }

    /// # Safety
    /// Every element of `owned` was written.
    pub unsafe fn from_owned(owned: Owned<Cpu>) -> Self {
        Self { raw: owned.raw, span: owned }
    }

    /// The array of rank 0 that holds `value`.
    pub fn of(value: Value) -> Result<Self> {
        let buffer = Self::zeros(Layout::scalar(), value.dtype, &Cpu)?;
        // SAFETY: it has room for one aligned element of this type.
        with_type!(value.dtype, T => unsafe { buffer.raw.ptr.cast::<T>().write(T::from_word(value.word)) });
        Ok(buffer)
    }

    pub fn to_device<D: Device>(&self, device: &D) -> Result<Buffer<D>> {
        let copy = Buffer::zeros(self.raw.layout, self.raw.dtype, device)?;
        // SAFETY: equal layouts have equal spans.
        unsafe { device.upload(self.span.raw.ptr, copy.span.raw.ptr, self.bytes())? };
        Ok(copy)
    }

    /// Its element at `index` of a shape that it broadcasts to.
    pub fn at(&self, index: &[usize]) -> Value {
        // SAFETY: the elements are this buffer's own.
        unsafe { element(&self.raw, index) }
    }

    /// Compares it with a buffer of the same type and shape.
    #[inline]
    pub fn measure(&self, expected: &Self, tolerance: Tolerance) -> Report {
        let (dtype, shape) = (self.raw.dtype, self.raw.shape());
        assert!(dtype == expected.raw.dtype && shape == expected.raw.shape());
        if self.raw.layout == expected.raw.layout && self.as_bytes() == expected.as_bytes() {
            return Report::clean(dtype, shape, tolerance);
        }
        Report::measure(dtype, shape, self.words().zip(expected.words()), tolerance)
    }

    fn as_bytes(&self) -> &[u8] {
        // SAFETY: the whole span is initialised, and borrowed with `self`.
        unsafe { std::slice::from_raw_parts(self.span.raw.ptr, self.bytes()) }
    }

    fn words(&self) -> impl Iterator<Item = u64> {
        // SAFETY: the offsets are those of this buffer's elements.
        offsets(self.raw.layout).map(|offset| unsafe { read(&self.raw, offset) }.word)
    }
}

/// The element of `view` at `index` of a shape that it broadcasts to.
///
/// # Safety
/// It is readable on the host.
pub(super) unsafe fn element(view: &RawView, index: &[usize]) -> Value {
    let own = index[index.len() - view.layout.rank()..].iter().zip(view.shape());
    let own: Vec<_> = own.map(|(&i, &len)| if len == 1 { 0 } else { i }).collect();
    // SAFETY: `offset` checks the index.
    unsafe { read(view, view.layout.offset(&own).expect("the index is within the shape")) }
}

/// # Safety
/// `offset` is that of an element of `view`, which is readable on the host.
unsafe fn read(view: &RawView, offset: isize) -> Value {
    // SAFETY: the caller's promise.
    with_type!(view.dtype, T => unsafe { view.address(offset).cast::<T>().read() }.into())
}

/// The offset of each element, in row-major order.
fn offsets(layout: Layout) -> impl Iterator<Item = isize> {
    (0..layout.len()).map(move |mut position| {
        let mut offset = 0;
        for (len, stride) in layout.axes().rev() {
            offset += (position % len) as isize * stride;
            position /= len;
        }
        offset
    })
}
