//! The ways to view a [`RawView`]. They change one in place, because moving it takes longer.
//!
//! Each leaves a view of some of the same elements, and only `broadcast_to` can show an element
//! twice: that is what makes the typed views sound. After an error the view must be dropped.

use super::layout::{Cut, MAX_RANK, resolve};
use super::raw::RawView;
use crate::slice::Entry;
use crate::{Error, Result, Slice};
use smallvec::SmallVec;
use std::ops::Range;

/// The length and stride of each axis.
pub type Axes = SmallVec<[(usize, isize); MAX_RANK]>;

/// A view that is about to change.
pub struct Edit<'a>(pub &'a mut RawView);

impl Edit<'_> {
    fn axes(&self) -> Axes {
        self.0.layout.axes().collect()
    }

    /// Gives it these axes, from `offset` elements on.
    #[inline]
    pub(super) fn set(
        self,
        offset: isize,
        axes: impl IntoIterator<Item = (usize, isize)>,
    ) -> Result<()> {
        self.0.layout.set_axes(axes, self.0.dtype)?;
        self.advance(offset);
        Ok(())
    }

    /// An empty view keeps its address, which is known to be aligned and not null.
    #[inline]
    fn advance(self, offset: isize) {
        if !self.0.layout.is_empty() {
            self.0.ptr = self.0.address(offset);
        }
    }

    /// Applies the entries of `s!`.
    #[inline]
    pub fn slice(self, entries: &[Slice]) -> Result<()> {
        self.slice_from(0, entries)
    }

    /// Applies entries to the axes from `first` on.
    fn slice_from(self, first: usize, entries: &[Slice]) -> Result<()> {
        let (mut cut, mut offset) = (self.0.layout.cut_from(first), 0);
        for Slice(entry) in entries {
            if matches!(entry, Entry::NewAxis) {
                cut.keep(1, 0);
                continue;
            }
            let Some((axis, len, stride)) = cut.take() else { return Err(too_many(&cut)) };
            let refusal = |cut: &Cut<'_>| refusal(entry, axis, cut.old_shape());
            let start = match entry {
                Entry::Range(span) => {
                    let (start, count) = span.resolve(len).ok_or_else(|| refusal(&cut))?;
                    // A step may be huge, but then it is never taken.
                    cut.keep(count, if count > 1 { stride * span.step as isize } else { stride });
                    start
                }
                Entry::Index(index) => resolve(*index, len).ok_or_else(|| refusal(&cut))?,
                Entry::NewAxis => 0,
            };
            offset += start as isize * stride;
        }
        cut.finish()?;
        self.advance(offset);
        Ok(())
    }

    /// Applies one entry of `s!` to one axis.
    pub fn slice_axis(self, axis: isize, entry: impl Into<Slice>) -> Result<()> {
        let axis = self.0.layout.axis(axis)?;
        self.slice_from(axis, &[entry.into()])
    }

    /// Keeps a range of the axis at `position`. It panics unless there is such a range.
    #[inline]
    pub fn narrow(self, position: usize, range: Range<usize>) -> Result<()> {
        let offset = (range.start as isize).wrapping_mul(self.0.layout.strides()[position]);
        assert!(range.end <= self.0.shape()[position]);
        self.0.layout.shorten(position, range.len());
        self.advance(offset);
        Ok(())
    }

    /// Swaps the last two axes, if there are two.
    #[inline]
    pub fn t(self) -> Result<()> {
        if self.0.layout.rank() < 2 { Ok(()) } else { self.swap_axes(-2, -1) }
    }

    /// Swaps two axes.
    #[inline]
    pub fn swap_axes(self, first: isize, second: isize) -> Result<()> {
        let (first, second) = (self.0.layout.axis(first)?, self.0.layout.axis(second)?);
        self.0.layout.swap_axes(first, second);
        Ok(())
    }

    /// Makes axis `order[i]` the `i`th.
    pub fn permute(self, order: &[isize]) -> Result<()> {
        let old = self.axes();
        let (mut seen, mut axes) = (0u32, Axes::new());
        for &axis in order {
            let axis = self.0.layout.axis(axis)?;
            seen |= 1 << axis;
            axes.push(old[axis]);
        }
        if order.len() != old.len() || seen.count_ones() as usize != old.len() {
            return Err(Error::Argument(format!(
                "{order:?} does not name each axis of shape {:?} once",
                self.0.shape()
            )));
        }
        self.set(0, axes.iter().copied())
    }

    /// Reverses an axis.
    pub fn flip(self, axis: isize) -> Result<()> {
        self.slice_axis(axis, Slice::from(..).step_by(-1))
    }

    /// Turns the last two axes by `turns` quarters, anticlockwise.
    pub fn rot90(self, turns: isize) -> Result<()> {
        self.0.layout.axis(-2)?;
        (0..turns.rem_euclid(4))
            .try_for_each(|_| Edit(self.0).flip(-1).and_then(|()| Edit(self.0).t()))
    }

    /// Adds an axis of length 1, which becomes axis `axis` of the result.
    pub fn unsqueeze(self, axis: isize) -> Result<()> {
        let mut axes = self.axes();
        let position = resolve(axis as i128, axes.len() + 1);
        let outside = || Error::Axis { axis, shape: self.0.shape().to_vec() };
        axes.insert(position.ok_or_else(outside)?, (1, 0));
        self.set(0, axes.iter().copied())
    }

    /// Removes an axis of length 1.
    pub fn squeeze(self, axis: isize) -> Result<()> {
        let shape = self.0.shape();
        if shape[self.0.layout.axis(axis)?] != 1 {
            return Err(Error::Shape(format!(
                "cannot squeeze axis {axis} of shape {shape:?}: its length is not 1"
            )));
        }
        self.slice_axis(axis, 0)
    }

    /// Replaces the last two axes by their main diagonal.
    pub fn diagonal(self) -> Result<()> {
        let mut axes = self.axes();
        let row_axis = self.0.layout.axis(-2)?;
        let ((rows, down), (columns, across)) = (axes[row_axis], axes[row_axis + 1]);
        let len = rows.min(columns);
        axes.truncate(row_axis);
        axes.push((len, if len > 1 { down + across } else { 1 }));
        self.set(0, axes.iter().copied())
    }

    /// Stretches to `shape` by NumPy's rules.
    pub fn broadcast_to(self, shape: &[usize]) -> Result<()> {
        if !self.0.layout.broadcasts_to(shape) {
            let own = self.0.shape();
            return Err(Error::Shape(format!("cannot broadcast shape {own:?} to shape {shape:?}")));
        }
        let stride = |axis: usize| self.0.layout.broadcast_stride(axis, shape.len());
        let axes: Axes = shape.iter().enumerate().map(|(axis, &len)| (len, stride(axis))).collect();
        self.set(0, axes.iter().copied())
    }
}

#[cold]
fn too_many(cut: &Cut<'_>) -> Error {
    Error::Shape(format!("the slice has more axes than shape {:?}", cut.old_shape()))
}

/// Why an entry does not fit its axis.
#[cold]
fn refusal(entry: &Entry, axis: usize, shape: Vec<usize>) -> Error {
    match *entry {
        Entry::Index(index) => Error::Index { index, axis, shape },
        Entry::Range(span) if span.step != 0 => Error::Argument(format!(
            "range {span} is out of bounds for axis {axis} of shape {shape:?}"
        )),
        _ => Error::Argument(format!("the step for axis {axis} is 0")),
    }
}
