//! Windows laid out as the columns of a matrix, and the adjoint of that.
//!
//! One cell of every window is a strided view of the input, so each direction is one assignment
//! for each cell of the window.

use super::staging::{Buffer, expect_shape, volumes, volumes_mut};
use super::window::Windows;
use super::window_options::{ConvOptions, PerAxis};
use crate::{AsView, Device, Expression, Float, Result, Slice, Tensor, View, ViewMut, s};
use std::ops::Range;

/// A box of windows: a range of them along each axis.
pub(super) type Patch = [Range<usize>; 3];

/// One cell of the windows of a patch, without the windows in which it is padding.
struct Tap {
    /// Its part of `[images, channels, cells, patch..]`.
    columns: [Slice; 6],
    /// The same elements in the images.
    input: [Slice; 5],
}

/// The taps of a patch, in row-major order.
fn taps(windows: &Windows, patch: &Patch) -> impl Iterator<Item = Tap> {
    let [_, height, width] = windows.axes.map(|slide| slide.size);
    (0..windows.cells()).filter_map(move |number| {
        let cell = [number / width / height, number / width % height, number % width];
        let mut tap =
            Tap { columns: s![.., .., number, .., .., ..], input: s![.., .., .., .., ..] };
        for (axis, slide) in windows.axes.iter().enumerate() {
            let inside = slide.windows_with(cell[axis], &patch[axis]);
            let first = slide.position(inside.start, cell[axis]);
            let last = slide.position(inside.clone().next_back()?, cell[axis]);
            let origin = patch[axis].start;
            tap.columns[3 + axis] = Slice::from(inside.start - origin..inside.end - origin);
            tap.input[2 + axis] = Slice::from(first..=last).step_by(slide.stride);
        }
        Some(tap)
    })
}

/// Copies the windows of a patch of `x` to `[images, channels, cells, patch..]`.
pub(super) fn unfold<T: Float, U: Float, D: Device>(
    x: View<T, D>,
    windows: &Windows,
    patch: &Patch,
    mut columns: ViewMut<U, D>,
) -> Result<()> {
    let reads_padding = windows.axes.iter().zip(patch).any(|(slide, range)| {
        [0, slide.size - 1].iter().any(|&cell| slide.windows_with(cell, range) != *range)
    });
    if reads_padding {
        columns.try_assign(U::ZERO)?;
    }
    taps(windows, patch).try_for_each(|tap| {
        columns.try_slice_mut(tap.columns)?.try_assign(x.try_slice(tap.input)?.cast::<U>())
    })
}

/// The adjoint of [`unfold`]: adds the columns to the cells of `x` that they stand for.
pub(super) fn fold<T: Float, D: Device>(
    columns: View<T, D>,
    windows: &Windows,
    patch: &Patch,
    mut x: ViewMut<T::Real, D>,
) -> Result<()> {
    taps(windows, patch).try_for_each(|tap| {
        let values = columns.try_slice(tap.columns)?;
        x.try_slice_mut(tap.input)?.try_update(|sum| sum + values.cast::<T::Real>())
    })
}

/// The shape of the columns of all the windows, as users and as [`unfold`] see it.
fn shapes(windows: &Windows) -> ([usize; 3], [usize; 6]) {
    let Windows { images, channels, .. } = *windows;
    let (cells, [d, h, w]) = (windows.cells(), windows.outputs());
    (
        [images, channels.saturating_mul(cells), windows.positions()],
        [images, channels, cells, d, h, w],
    )
}

/// Every window of `size` cells as a column: `[batch, channels * cells, windows]`.
///
/// There is a row for each channel and cell, the last axis fastest, and padding reads 0. The groups
/// of `options` make no difference: each is a run of rows.
///
/// ```
/// use tensor_core::{nn, prelude::*};
///
/// let x = Tensor::from([[[1.0f32, 2.0, 3.0]]]);
/// let columns = nn::im2col(&x, 2, nn::ConvOptions::default().padding(1))?;
/// assert_eq!(columns, Tensor::from([[[0.0, 1.0, 2.0, 3.0], [1.0, 2.0, 3.0, 0.0]]]));
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[doc(alias = "unfold", alias = "vol2col")]
pub fn im2col<T: Float, D: Device>(
    x: impl AsView<T, D>,
    size: impl Into<PerAxis>,
    options: ConvOptions,
) -> Result<Tensor<T, D>> {
    let x = x.as_view();
    let windows = options.windows(x.shape(), size.into())?;
    let (shape, split) = shapes(&windows);
    let mut columns = Tensor::zeros_on(shape, x.device())?;
    if !x.is_empty() {
        let patch = windows.outputs().map(|len| 0..len);
        unfold(volumes(x)?, &windows, &patch, columns.reshape_mut(split)?)?;
    }
    Ok(columns)
}

/// The adjoint of [`im2col`], and so its backward function: images of `shape` in which the cells
/// of overlapping windows are summed. What stands for padding is dropped.
#[doc(alias = "fold", alias = "col2vol", alias = "im2col_backward")]
pub fn col2im<T: Float, D: Device>(
    columns: impl AsView<T, D>,
    shape: impl AsRef<[usize]>,
    size: impl Into<PerAxis>,
    options: ConvOptions,
) -> Result<Tensor<T, D>> {
    let (columns, shape) = (columns.as_view(), shape.as_ref());
    let windows = options.windows(shape, size.into())?;
    let (expected, split) = shapes(&windows);
    expect_shape("the tensor of columns", columns.shape(), &expected)?;
    let mut x = Tensor::zeros_on(shape, columns.device())?;
    if !x.is_empty() {
        let patch = windows.outputs().map(|len| 0..len);
        // New tensors and new buffers both hold zeros.
        Buffer::default().write(x.view_mut(), shape, |sums| {
            fold(columns.reshape(split)?, &windows, &patch, volumes_mut(sums)?)
        })?;
    }
    Ok(x)
}
