//! A strided array without its element type, device or lifetime.
#![allow(unsafe_code)]

use super::edit::{Axes, Edit};
use super::layout::Layout;
use crate::{DType, Error, Result, Slice};

/// The address of the first element, and where the others are from there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawView {
    /// The address of index zero on its device.
    pub ptr: *mut u8,
    /// The shape and strides.
    pub layout: Layout,
    /// The element type.
    pub dtype: DType,
}

// SAFETY: it is only a description; using the address takes `unsafe` code of its own.
unsafe impl Send for RawView {}
// SAFETY: as above.
unsafe impl Sync for RawView {}

impl RawView {
    /// Stands in for a result while its operands decide the shape.
    #[inline(always)]
    pub const fn pending(dtype: DType) -> Self {
        Self { ptr: std::ptr::null_mut(), layout: Layout::scalar(), dtype }
    }

    /// Views `len` adjacent elements as `shape`.
    pub fn dense(ptr: *mut u8, len: usize, shape: &[usize], dtype: DType) -> Result<Self> {
        let layout = Layout::row_major(shape, dtype)?;
        if layout.len() != len {
            let needed = layout.len();
            return Err(Error::Shape(format!(
                "shape {shape:?} holds {needed} elements, but {len} were given"
            )));
        }
        Ok(Self { ptr, layout, dtype })
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The address of the element `offset` elements from the first.
    #[inline]
    pub fn address(&self, offset: isize) -> *mut u8 {
        self.ptr.wrapping_offset(offset.wrapping_mul(self.dtype.size() as isize))
    }

    /// The view with these lengths and strides that starts `offset` elements on. The caller
    /// answers for its staying within the same elements.
    #[inline]
    pub fn restrided(
        &self,
        offset: isize,
        axes: impl IntoIterator<Item = (usize, isize)>,
    ) -> Result<Self> {
        self.edited(|view| view.set(offset, axes))
    }

    /// A copy that `edit` has changed.
    #[inline]
    fn edited(mut self, edit: impl FnOnce(Edit<'_>) -> Result<()>) -> Result<Self> {
        edit(Edit(&mut self))?;
        Ok(self)
    }

    /// The part that `s!` describes.
    pub fn slice(&self, entries: impl AsRef<[Slice]>) -> Result<Self> {
        self.edited(|view| view.slice(entries.as_ref()))
    }

    /// The part that one entry of `s!` describes, on one axis.
    pub fn slice_axis(&self, axis: isize, entry: impl Into<Slice>) -> Result<Self> {
        self.edited(|view| view.slice_axis(axis, entry))
    }

    /// Stretched to `shape` by NumPy's rules.
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.edited(|view| view.broadcast_to(shape.as_ref()))
    }

    /// The same elements in row-major order under another shape, if strides can express that.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.reshape_to(shape.as_ref())
    }

    fn reshape_to(&self, shape: &[usize]) -> Result<Self> {
        let dense = Layout::row_major(shape, self.dtype)?;
        let refuse = |why: &str| {
            Err(Error::Shape(format!("cannot reshape {:?} to {shape:?}: {why}", self.shape())))
        };
        if dense.len() != self.layout.len() {
            return refuse("the element counts differ");
        }
        if self.layout.is_row_major() {
            return Ok(Self { layout: dense, ..*self });
        }
        // From the last axis, carve the new lengths out of runs of evenly spaced elements.
        let mut old = self.layout.axes().rev().filter(|&(len, _)| len != 1);
        let (mut run, mut stride) = (1, 0);
        let mut axes: Axes = dense.axes().collect();
        for (len, new_stride) in axes.iter_mut().rev() {
            while run % *len != 0 {
                match old.next() {
                    Some(next) if run == 1 => (run, stride) = next,
                    Some((more, next)) if Some(next) == stride.checked_mul(run as isize) => {
                        run *= more
                    }
                    _ => return refuse("its strides need a copy, so call `eval()` first"),
                }
            }
            *new_stride = stride;
            (run, stride) = (run / *len, stride.wrapping_mul(*len as isize));
        }
        self.restrided(0, axes)
    }
}
