//! Depthwise convolution on a GPU, as one reduction of the windows of a padded copy times the other
//! operand. Columns would be written and read again for a single product with each element.
#![allow(unsafe_code)]

use super::blocks::{Blocks, room};
use super::shapes::Convolution;
use crate::engine::layout::volume;
use crate::nn::columns::{all_cells, padded, reads_padding};
use crate::nn::staging::{Buffer, volumes, volumes_mut};
use crate::nn::window::{Slide, Windows, overlap};
use crate::reduce::{self, Reduction};
use crate::{Device, Element, Expression, Float, Result, Tensor, View, ViewMut, s};

/// Axes of `[images, channels, cell.., window..]`: those of a window's cells, and those of the windows.
const CELLS: [isize; 3] = [2, 3, 4];
const WINDOWS: [isize; 4] = [0, 5, 6, 7];

pub(super) struct Summed {
    windows: Windows,
    /// The images, in parts whose copies fit the workspace.
    batches: Blocks<1>,
}

impl Summed {
    /// None unless each channel has one filter, and a padded image fits the workspace.
    pub fn new<R, D: Device>(conv: &Convolution) -> Option<Self> {
        let windows = conv.windows;
        let lens = windows.axes.map(|slide| slide.input + slide.extent(1).max(2 * slide.padding));
        let most = room::<R, D>(volume(lens).saturating_mul(windows.channels));
        let batches = Blocks::whole([windows.images]).cut(0, most, 1);
        (conv.in_each_group() == [1, 1] && most > 0).then_some(Self { windows, batches })
    }

    /// Whether enough of the terms of [`backward_input`](Self::backward_input) are not gaps.
    pub fn has_dense_gradient(&self) -> bool {
        volume(self.windows.inputs()) / 8 <= self.windows.positions()
    }

    pub fn forward<T: Float, D: Device>(
        &self,
        x: View<T, D>,
        weight: View<T::Real, D>,
        y: ViewMut<T, D>,
    ) -> Result<()> {
        let (x, weight, mut y) = (volumes(x)?, self.along_cells(weight)?, volumes_mut(y)?);
        self.batches.iter().try_for_each(|[images]| {
            let y = y.try_slice_axis_mut(0, images.clone())?;
            self.with_cells(x.try_slice_axis(0, images)?, |x| {
                sum_cells(y, |y| reduce::sum(x.cast::<T::Real>() * weight).try_axes_into(CELLS, y))
            })
        })
    }

    /// The flipped windows slide, a position at a time, over a copy in which each window's gradient is
    /// at its last cell.
    pub fn backward_input<T: Float, D: Device>(
        &self,
        grad: View<T, D>,
        weight: View<T::Real, D>,
        dx: ViewMut<T, D>,
    ) -> Result<()> {
        let (grad, mut dx, device) = (volumes(grad)?, volumes_mut(dx)?, grad.device());
        let flipped =
            CELLS.iter().try_fold(self.along_cells(weight)?, |w, &axis| w.try_flip(axis))?;
        let (mut over, mut from, mut to) =
            (self.windows, s![.., .., .., .., ..], s![.., .., .., .., ..]);
        for (axis, slide) in over.axes.iter_mut().enumerate() {
            let input = slide.input + slide.extent(1) - 1;
            [to[2 + axis], from[2 + axis]] =
                overlap(slide.position(0, slide.size - 1), slide.stride, input, slide.output);
            *slide = Slide { input, output: slide.input, stride: 1, padding: 0, ..*slide };
        }
        // The gaps must add nothing, even times an infinite weight.
        let mut has_window =
            Tensor::<bool, D>::zeros_on([&[1, 1], &over.inputs()[..]].concat(), device)?;
        has_window.try_slice_mut(to)?.try_assign(true)?;
        let has_window = cells(has_window.view(), &over)?;
        self.batches.iter().try_for_each(|[images]| {
            let shape = [&[images.len(), over.channels], &over.inputs()[..]].concat();
            let mut copy = Tensor::<T, D>::zeros_on(shape, device)?;
            let grad = grad.try_slice_axis(0, images.clone())?;
            copy.try_slice_mut(to)?.try_assign(grad.try_slice(from)?)?;
            let terms = cells(copy.view(), &over)?.cast::<T::Real>() * flipped;
            sum_cells(dx.try_slice_axis_mut(0, images)?, |dx| {
                reduce::sum(has_window.condition(terms, terms.constant(0.0)))
                    .try_axes_into(CELLS, dx)
            })
        })
    }

    pub fn backward_weight<T: Float, D: Device>(
        &self,
        grad: View<T, D>,
        x: View<T, D>,
        dw: ViewMut<T, D>,
    ) -> Result<()> {
        let grad = CELLS.iter().try_fold(volumes(grad)?, |grad, &axis| grad.try_unsqueeze(axis))?;
        let (x, shape) =
            (volumes(x)?, [&[self.windows.channels], &self.windows.sizes()[..]].concat());
        Buffer::default().write(dw, &shape, |mut sums| {
            self.batches.iter().try_for_each(|[images]| {
                let grad = grad.try_slice_axis(0, images.clone())?.cast::<T::Real>();
                self.with_cells(x.try_slice_axis(0, images.clone())?, |x| {
                    let sum = reduce::sum(x.cast::<T::Real>() * grad);
                    if images.start == 0 {
                        return sum.try_axes_into(WINDOWS, &mut sums);
                    }
                    let part = sum.try_axes(WINDOWS)?;
                    sums.try_update(|sum| sum + &part)
                })
            })
        })
    }

    /// Lends `work` the [`cells`] of some images, through a copy if they need padding.
    fn with_cells<T: Float, D: Device>(
        &self,
        x: View<T, D>,
        work: impl FnOnce(View<T, D>) -> Result<()>,
    ) -> Result<()> {
        if !reads_padding(&self.windows, &self.windows.all()) {
            return work(cells(x, &self.windows)?);
        }
        let (copy, over) = padded(x, &self.windows, &self.windows.all())?;
        work(cells(copy.view(), &over)?)
    }

    /// The weight, shaped to broadcast against [`cells`].
    fn along_cells<'a, R: Float, D: Device>(
        &self,
        weight: View<'a, R, D>,
    ) -> Result<View<'a, R, D>> {
        weight.reshape([&[1, self.windows.channels], &self.windows.sizes()[..], &[1; 3]].concat())
    }
}

/// Has `sum` fill `to` in the compute type.
fn sum_cells<T: Float, D: Device>(
    to: ViewMut<T, D>,
    sum: impl FnOnce(ViewMut<T::Real, D>) -> Result<()>,
) -> Result<()> {
    let layout = to.raw().layout;
    Buffer::default().write(to, layout.shape(), sum)
}

/// All the windows of some images. It panics unless they have their shape, and no cell is padding.
fn cells<'a, T: Element, D: Device>(
    x: View<'a, T, D>,
    windows: &Windows,
) -> Result<View<'a, T, D>> {
    assert!(x.shape()[2..] == windows.inputs() && !reads_padding(windows, &windows.all()));
    let cells = all_cells(x.raw(), windows, &windows.all())?;
    // SAFETY: no cell is padding, so these are elements of `x`.
    Ok(unsafe { View::from_raw(cells, x.device()) })
}
