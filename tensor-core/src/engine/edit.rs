//! The ways to view a [`RawView`]. They change one in place, because moving it takes longer.
//!
//! Each leaves a view of some of the same elements, and only `broadcast_to` can show an element
//! twice: that is what makes the typed views sound. After an error the view must be dropped.

use super::layout::{MAX_RANK, resolve};
use super::raw::RawView;
use crate::slice::Entry;
use crate::{Error, Result, Slice};
use smallvec::SmallVec;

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
        if !self.0.layout.is_empty() {
            self.0.ptr = self.0.address(offset);
        }
        Ok(())
    }

    /// Applies the entries of `s!`.
    pub fn slice(self, entries: impl AsRef<[Slice]>) -> Result<()> {
        self.slice_from(0, entries.as_ref())
    }

    /// Applies entries to the axes from `first` on.
    fn slice_from(self, first: usize, entries: &[Slice]) -> Result<()> {
        let shape = self.0.shape();
        let mut remaining = self.0.layout.axes().enumerate();
        let (mut offset, mut axes) = (0, Axes::new());
        remaining.by_ref().take(first).for_each(|(_, axis)| axes.push(axis));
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
        remaining.for_each(|(_, axis)| axes.push(axis));
        self.set(offset, axes.iter().copied())
    }

    /// Applies one entry of `s!` to one axis.
    pub fn slice_axis(self, axis: isize, entry: impl Into<Slice>) -> Result<()> {
        let axis = self.0.layout.axis(axis)?;
        self.slice_from(axis, &[entry.into()])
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
    pub fn permute(self, order: impl AsRef<[isize]>) -> Result<()> {
        let (order, old) = (order.as_ref(), self.axes());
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
    pub fn broadcast_to(self, shape: impl AsRef<[usize]>) -> Result<()> {
        let shape = shape.as_ref();
        if !self.0.layout.broadcasts_to(shape) {
            let own = self.0.shape();
            return Err(Error::Shape(format!("cannot broadcast shape {own:?} to shape {shape:?}")));
        }
        let stride = |axis: usize| self.0.layout.broadcast_stride(axis, shape.len());
        let axes: Axes = shape.iter().enumerate().map(|(axis, &len)| (len, stride(axis))).collect();
        self.set(0, axes.iter().copied())
    }
}
