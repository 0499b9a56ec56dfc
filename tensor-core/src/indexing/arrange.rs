//! New tensors made of copies: joined, tiled or rolled. Each is a few assignments between views,
//! except that the CPU has [its own way](cpu::join) to join narrow parts.

use super::cpu;
use super::lookup::Shape;
use crate::engine::layout::{Layout, MAX_RANK};
use crate::engine::raw::RawView;
use crate::expr::rounded;
use crate::{
    AsView, Device, Element, Error, Expression, Float, Reduce, Result, Tensor, View, ViewMut,
};
use smallvec::SmallVec;

impl<T: Element, D: Device> Tensor<T, D> {
    /// Joins tensors along an axis that they have. Their other lengths must be equal.
    ///
    /// ```
    /// # use tensor_core::prelude::*;
    /// let a = Tensor::from([[1, 2], [3, 4]]);
    /// let both = Tensor::concat(1, &[a.view(), a.t()])?;
    /// assert_eq!(both, Tensor::from([[1, 2, 1, 3], [3, 4, 2, 4]]));
    /// # Ok::<(), tensor_core::Error>(())
    /// ```
    #[doc(alias = "cat", alias = "concatenate")]
    pub fn concat(axis: isize, parts: &[impl AsView<T, D>]) -> Result<Self> {
        join(axis, &parts.iter().map(AsView::as_view).collect::<Vec<_>>())
    }

    /// Joins tensors of one shape along a new axis, which becomes axis `axis` of the result.
    pub fn stack(axis: isize, parts: &[impl AsView<T, D>]) -> Result<Self> {
        let parts: Vec<_> = parts.iter().map(AsView::as_view).collect();
        if let Some(index) = parts.iter().position(|part| part.shape() != parts[0].shape()) {
            let (first, other) = (parts[0].shape(), parts[index].shape());
            return Err(Error::Shape(format!(
                "cannot stack shapes {first:?} and {other:?} (tensors 0 and {index}): they differ"
            )));
        }
        let parts: Result<Vec<_>> = parts.iter().map(|part| part.try_unsqueeze(axis)).collect();
        join(axis, &parts?)
    }
}

fn join<T: Element, D: Device>(axis: isize, parts: &[View<T, D>]) -> Result<Tensor<T, D>> {
    let first = parts.first().ok_or_else(|| Error::Argument("no tensors to join".into()))?;
    let along = first.raw().layout.axis(axis)?;
    let mut shape = Shape::from(first.shape());
    for (index, part) in parts.iter().enumerate().skip(1) {
        let agrees = |axis: usize| axis == along || part.shape()[axis] == shape[axis];
        if part.rank() != shape.len() || !(0..shape.len()).all(agrees) {
            return Err(Error::Shape(format!(
                "cannot concatenate shapes {:?} and {:?} (tensors 0 and {index}) along axis {axis}: \
                 the other axes differ",
                first.shape(),
                part.shape()
            )));
        }
        first.device().check_same(part.device())?;
        shape[along] = shape[along].saturating_add(part.shape()[along]);
    }
    // SAFETY: the parts cover the axis, and an assignment does not read its destination.
    let mut whole =
        unsafe { Tensor::uninit(Layout::row_major(&shape, T::DTYPE)?, first.device())? };
    // SAFETY: the parts are borrowed, and the whole is new and has their joined shape.
    if D::IS_HOST && unsafe { cpu::join::run(whole.raw(), along, parts.iter().map(View::raw))? } {
        return Ok(whole);
    }
    let mut start = 0;
    for part in parts {
        let end = start + part.shape()[along];
        whole.try_slice_axis_mut(axis, start..end)?.try_assign(part)?;
        start = end;
    }
    Ok(whole)
}

fn roll<T: Element, D: Device>(x: View<T, D>, shift: isize, axis: isize) -> Result<Tensor<T, D>> {
    let len = x.shape()[x.raw().layout.axis(axis)?];
    let cut = len - shift.rem_euclid(len.max(1) as isize) as usize;
    join(axis, &[x.try_slice_axis(axis, cut..)?, x.try_slice_axis(axis, ..cut)?])
}

/// `values` after as many ones as make `rank`.
fn padded(values: &[usize], rank: usize) -> Shape {
    std::iter::repeat_n(1, rank.saturating_sub(values.len()))
        .chain(values.iter().copied())
        .collect()
}

/// The axes of a tiled tensor, each cut in two: the copy, and the position within it.
type Halves = SmallVec<[(usize, [isize; 2]); 2 * MAX_RANK]>;

fn tile<T: Element, D: Device>(x: View<T, D>, repeats: &[usize]) -> Result<Tensor<T, D>> {
    let rank = x.rank().max(repeats.len());
    let (lens, repeats) = (padded(x.shape(), rank), padded(repeats, rank));
    let shape: Shape = lens.iter().zip(&repeats).map(|(len, &n)| len.saturating_mul(n)).collect();
    // SAFETY: the copies cover it, and an assignment does not read its destination.
    let tiled = unsafe { Tensor::uninit(Layout::row_major(&shape, T::DTYPE)?, x.device())? };
    if !tiled.is_empty() {
        let halves = tiled.strides().iter().enumerate().flat_map(|(axis, &to)| {
            let from = x.raw().layout.broadcast_stride(axis, rank);
            [(repeats[axis], [0, to * lens[axis] as isize]), (lens[axis], [from, to])]
        });
        let halves: Halves = halves.filter(|half| half.0 > 1).collect();
        // SAFETY: the halves walk `x`, and reach each element of the new tensor once.
        unsafe { copy_axes::<T, D>([*x.raw(), *tiled.raw()], &halves, x.device())? };
    }
    Ok(tiled)
}

/// Copies along any number of axes, each a length with a stride in the source and in the target.
///
/// # Safety
/// The axes stay within both, and reach no element of the target twice. Nothing else reaches those.
unsafe fn copy_axes<T: Element, D: Device>(
    views: [RawView; 2],
    axes: &[(usize, [isize; 2])],
    device: &D,
) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        if axes.len() > MAX_RANK {
            let (len, strides) = axes[0];
            return (0..len as isize).try_for_each(|index| {
                let moved =
                    |i: usize| RawView { ptr: views[i].address(index * strides[i]), ..views[i] };
                copy_axes::<T, D>([moved(0), moved(1)], &axes[1..], device)
            });
        }
        let side = |i: usize| views[i].restrided(0, axes.iter().map(|axis| (axis.0, axis.1[i])));
        // By reference it is the same node as in every other copy, so no new loop is compiled.
        let source = &View::<T, D>::from_raw(side(0)?, device);
        ViewMut::<T, D>::from_raw(side(1)?, device).try_assign(source)
    }
}

fn tile_backward<T: Float, D: Device>(
    gradient: View<T, D>,
    shape: &[usize],
) -> Result<Tensor<T, D>> {
    let (tiled, lens) = (gradient.shape(), padded(shape, gradient.rank()));
    if lens.len() != tiled.len()
        || tiled.iter().zip(&lens).any(|(all, &len)| !all.is_multiple_of(len))
    {
        return Err(Error::Shape(format!(
            "shape {tiled:?} is not made of copies of shape {shape:?}"
        )));
    }
    if gradient.is_empty() {
        return Tensor::zeros_on(shape, gradient.device());
    }
    let (mut halves, mut copies) = (Vec::new(), Vec::new());
    for ((all, stride), &len) in gradient.raw().layout.axes().zip(&lens) {
        if all > len {
            copies.push(halves.len() as isize);
            halves.push((all / len, stride * len as isize));
        }
        halves.extend((len > 1).then_some((len, stride)));
    }
    let sums = if halves.len() <= MAX_RANK {
        // SAFETY: the halves reach the elements of `gradient`.
        let halves = unsafe {
            View::<T, D>::from_raw(gradient.raw().restrided(0, halves)?, gradient.device())
        };
        halves.cast::<T::Real>().try_sum_axes(copies)?
    } else {
        let (mut sums, mut before) = (gradient.cast::<T::Real>().try_eval()?, 1);
        for (all, len) in tiled.iter().zip(lens) {
            let cut = sums.reshape([before, all / len, sums.len() / before / (all / len)])?;
            (sums, before) = (cut.cast::<T::Real>().try_sum_axes([1])?, before * len);
        }
        sums
    };
    rounded(sums.into_shape(shape)?)
}

macro_rules! methods {
    ($($ty:ty),*) => {$(
        impl<T: Element, D: Device> $ty {
            /// Repeats the whole, `repeats[i]` times along axis `i`. As in NumPy, the shorter of
            /// the shape and `repeats` is given leading ones.
            #[doc(alias = "repeat", alias = "repmat")]
            pub fn tile(&self, repeats: impl AsRef<[usize]>) -> Result<Tensor<T, D>> {
                tile(self.view(), repeats.as_ref())
            }

            /// Moves every element `shift` places on along `axis`, wrapping around the end.
            pub fn roll(&self, shift: isize, axis: isize) -> Result<Tensor<T, D>> {
                roll(self.view(), shift, axis)
            }
        }

        impl<T: Float, D: Device> $ty {
            /// The gradient for a tensor of `shape`, given `self` as that for its
            /// [`tile`](Self::tile): the sum of the copies.
            pub fn tile_backward(&self, shape: impl AsRef<[usize]>) -> Result<Tensor<T, D>> {
                tile_backward(self.view(), shape.as_ref())
            }
        }
    )*};
}
methods!(Tensor<T, D>, View<'_, T, D>, ViewMut<'_, T, D>);
