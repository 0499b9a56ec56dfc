//! A strided array without its element type, device or lifetime, and the ways to view one.
//!
//! Nothing here touches memory. Every method gives a view of some of the same elements, and only
//! `broadcast_to` can show an element twice: that is what makes the typed views sound.
#![allow(unsafe_code)]

use super::layout::{Layout, MAX_RANK, resolve};
use crate::slice::Entry;
use crate::{DType, Error, Result, Slice};
use smallvec::SmallVec;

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

type Axes = SmallVec<[(usize, isize); MAX_RANK]>;

impl RawView {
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
        let layout = Layout::from_axes(axes, self.dtype)?;
        let ptr = if layout.is_empty() { self.ptr } else { self.address(offset) };
        Ok(Self { ptr, layout, dtype: self.dtype })
    }

    fn axes(&self) -> Axes {
        self.layout.axes().collect()
    }

    /// Applies the entries of `s!`.
    pub fn slice(&self, entries: impl AsRef<[Slice]>) -> Result<Self> {
        self.slice_from(0, entries.as_ref())
    }

    /// Applies entries to the axes from `first` on.
    fn slice_from(&self, first: usize, entries: &[Slice]) -> Result<Self> {
        let shape = self.shape();
        let mut remaining = self.layout.axes().enumerate().skip(first);
        let (mut offset, mut axes) = (0, Axes::new());
        for Slice(entry) in entries {
            let mut next_axis = || {
                remaining.next().ok_or_else(|| {
                    Error::Shape(format!("the slice has more axes than shape {shape:?}"))
                })
            };
            match *entry {
                Entry::NewAxis => axes.push((1, 0)),
                Entry::Index(index) => {
                    let (axis, (len, stride)) = next_axis()?;
                    let outside = || Error::Index { index, axis, shape: shape.to_vec() };
                    offset += resolve(index, len).ok_or_else(outside)? as isize * stride;
                }
                Entry::Range(span) => {
                    let (axis, (len, stride)) = next_axis()?;
                    let range = span.resolve(len).ok_or_else(|| {
                        Error::Argument(format!(
                            "range {span} is out of bounds for axis {axis} of shape {shape:?}"
                        ))
                    })?;
                    if span.step == 0 {
                        return Err(Error::Argument(format!("the step for axis {axis} is 0")));
                    }
                    let count = match usize::try_from(span.step.unsigned_abs()) {
                        Ok(1) => range.len(),
                        step => range.len().div_ceil(step.unwrap_or(usize::MAX)),
                    };
                    if count > 0 {
                        let first = if span.step < 0 { range.end - 1 } else { range.start };
                        offset += first as isize * stride;
                    }
                    // A step may be huge, but then it is never taken.
                    axes.push((
                        count,
                        if count > 1 { stride * span.step as isize } else { stride },
                    ));
                }
            }
        }
        let before = self.layout.axes().take(first);
        self.restrided(
            offset,
            before.chain(axes.iter().copied()).chain(remaining.map(|(_, axis)| axis)),
        )
    }

    /// Applies one entry of `s!` to one axis.
    pub fn slice_axis(&self, axis: isize, entry: impl Into<Slice>) -> Result<Self> {
        let axis = self.layout.axis(axis)?;
        self.slice_from(axis, &[entry.into()])
    }

    /// Swaps the last two axes, if there are two.
    #[inline]
    pub fn t(&self) -> Result<Self> {
        if self.layout.rank() < 2 { Ok(*self) } else { self.swap_axes(-2, -1) }
    }

    /// Swaps two axes.
    #[inline]
    pub fn swap_axes(&self, first: isize, second: isize) -> Result<Self> {
        let (first, second) = (self.layout.axis(first)?, self.layout.axis(second)?);
        let mut view = *self;
        view.layout.swap_axes(first, second);
        Ok(view)
    }

    /// Makes axis `order[i]` the `i`th.
    pub fn permute(&self, order: impl AsRef<[isize]>) -> Result<Self> {
        let (order, old) = (order.as_ref(), self.axes());
        let (mut seen, mut axes) = (0u32, Axes::new());
        for &axis in order {
            let axis = self.layout.axis(axis)?;
            seen |= 1 << axis;
            axes.push(old[axis]);
        }
        if order.len() != old.len() || seen.count_ones() as usize != old.len() {
            return Err(Error::Argument(format!(
                "{order:?} does not name each axis of shape {:?} once",
                self.shape()
            )));
        }
        self.restrided(0, axes)
    }

    /// Reverses an axis.
    pub fn flip(&self, axis: isize) -> Result<Self> {
        self.slice_axis(axis, Slice::from(..).step_by(-1))
    }

    /// Turns the last two axes by `turns` quarters, anticlockwise.
    pub fn rot90(&self, turns: isize) -> Result<Self> {
        self.layout.axis(-2)?;
        (0..turns.rem_euclid(4)).try_fold(*self, |view, _| view.flip(-1)?.t())
    }

    /// Adds an axis of length 1, which becomes axis `axis` of the result.
    pub fn unsqueeze(&self, axis: isize) -> Result<Self> {
        let mut axes = self.axes();
        let position = resolve(axis as i128, axes.len() + 1);
        let outside = || Error::Axis { axis, shape: self.shape().to_vec() };
        axes.insert(position.ok_or_else(outside)?, (1, 0));
        self.restrided(0, axes)
    }

    /// Removes an axis of length 1.
    pub fn squeeze(&self, axis: isize) -> Result<Self> {
        let shape = self.shape();
        if shape[self.layout.axis(axis)?] != 1 {
            return Err(Error::Shape(format!(
                "cannot squeeze axis {axis} of shape {shape:?}: its length is not 1"
            )));
        }
        self.slice_axis(axis, 0)
    }

    /// Replaces the last two axes by their main diagonal.
    pub fn diagonal(&self) -> Result<Self> {
        let mut axes = self.axes();
        let row_axis = self.layout.axis(-2)?;
        let ((rows, down), (columns, across)) = (axes[row_axis], axes[row_axis + 1]);
        let len = rows.min(columns);
        axes.truncate(row_axis);
        axes.push((len, if len > 1 { down + across } else { 1 }));
        self.restrided(0, axes)
    }

    /// Stretches to `shape` by NumPy's rules.
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        let shape = shape.as_ref();
        if !self.layout.broadcasts_to(shape) {
            let own = self.shape();
            return Err(Error::Shape(format!("cannot broadcast shape {own:?} to shape {shape:?}")));
        }
        let stride = |axis: usize| self.layout.broadcast_stride(axis, shape.len());
        self.restrided(0, shape.iter().enumerate().map(|(axis, &len)| (len, stride(axis))))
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
