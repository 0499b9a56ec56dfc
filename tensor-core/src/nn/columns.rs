//! Windows laid out as the columns of a matrix, and the adjoint of that.
//!
//! One cell of every window is a strided view of the input, so each direction is one assignment
//! for each cell of the window. Windows without padding are also one view of it, which is how a GPU
//! reads them, and how any device takes wide windows that lie apart.
#![allow(unsafe_code)]

use super::blocks::in_blocks;
use super::staging::{expect_shape, volumes, volumes_mut, written};
use super::window::{Slide, Windows, indices, overlap};
use super::window_options::{ConvOptions, PerAxis};
use crate::engine::layout::volume;
use crate::engine::raw::RawView;
use crate::expr::rounded;
use crate::{AsView, Device, Expression, Float, Result, Slice, Tensor, View, ViewMut, s};
use std::ops::Range;

/// Roughly, the instructions for an element of the columns.
const COST: u32 = 16;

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
    indices(windows.sizes()).enumerate().filter_map(move |(number, cell)| {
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

pub(super) fn reads_padding(windows: &Windows, patch: &Patch) -> bool {
    windows.axes.iter().zip(patch).any(|(slide, range)| {
        [0, slide.size - 1].iter().any(|&cell| slide.windows_with(cell, range) != *range)
    })
}

/// Whether no two windows meet, and each is so wide that a tap would use little of a cache line.
fn are_apart(windows: &Windows) -> bool {
    windows.axes[2].size > 3 && !windows.can_overlap()
}

/// The windows of a patch of `x`, as `[images, channels, cell.., patch..]`.
pub(super) fn all_cells(x: &RawView, windows: &Windows, patch: &Patch) -> Result<RawView> {
    let (mut offset, mut axes) = (0, [(1, 0); 8]);
    for (axis, (len, stride)) in x.layout.axes().enumerate() {
        let Some(spatial) = axis.checked_sub(2) else {
            axes[axis] = (len, stride);
            continue;
        };
        let (slide, range) = (windows.axes[spatial], &patch[spatial]);
        offset += slide.position(range.start, 0) * stride;
        // A step that is never taken may be of any size.
        let stepped = |len, step: usize| (len, if len > 1 { stride * step as isize } else { 0 });
        axes[axis] = stepped(slide.size, slide.dilation);
        axes[axis + 3] = stepped(range.len(), slide.stride);
    }
    x.restrided(offset, axes)
}

/// What the windows of a patch slide over, with its padding, and the same windows over that.
pub(super) fn padded<T: Float, D: Device>(
    x: View<T, D>,
    windows: &Windows,
    patch: &Patch,
) -> Result<(Tensor<T, D>, Windows)> {
    let (mut over, mut from, mut to) = (*windows, s![.., .., .., .., ..], s![.., .., .., .., ..]);
    for (axis, (slide, range)) in over.axes.iter_mut().zip(patch).enumerate() {
        let input = slide.extent(range.len());
        [from[2 + axis], to[2 + axis]] =
            overlap(slide.position(range.start, 0), 1, slide.input, input);
        *slide = Slide { input, output: range.len(), padding: 0, ..*slide };
    }
    let mut copy = Tensor::zeros_on([&x.shape()[..2], &over.inputs()].concat(), x.device())?;
    copy.try_slice_mut(to)?.try_assign(x.try_slice(from)?)?;
    Ok((copy, over))
}

/// Whether what the windows of a patch slide over is at most half the size of their columns.
fn overlap_much(windows: &Windows, patch: &Patch) -> bool {
    let extents = [0, 1, 2].map(|axis| windows.axes[axis].extent(patch[axis].len()));
    volume(extents)
        <= volume(patch.clone().map(|range| range.len())).saturating_mul(windows.cells()) / 2
}

/// Copies the windows of a patch of `x` to `[images, channels, cells, patch..]`.
pub(super) fn unfold<T: Float, U: Float, D: Device>(
    x: View<T, D>,
    windows: &Windows,
    patch: &Patch,
    mut columns: ViewMut<U, D>,
) -> Result<()> {
    if reads_padding(windows, patch) {
        if const { !D::IS_HOST } && overlap_much(windows, patch) {
            let (x, windows) = padded(x, windows, patch)?;
            return unfold(x.view(), &windows, &windows.all(), columns);
        }
        columns.try_assign(U::ZERO)?;
    } else if !D::IS_HOST || are_apart(windows) {
        // SAFETY: no cell is padding, so these are elements of `x`.
        let cells =
            unsafe { View::<T, D>::from_raw(all_cells(x.raw(), windows, patch)?, x.device()) };
        return columns.into_reshape_mut(cells.shape())?.try_assign(cells.cast::<U>());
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
    if are_apart(windows) && !reads_padding(windows, patch) {
        let cells = all_cells(x.raw(), windows, patch)?;
        let values = columns.reshape(cells.shape())?;
        // SAFETY: no cell is padding or in two windows, so these are distinct elements of `x`.
        let mut cells = unsafe { ViewMut::<T::Real, D>::from_raw(cells, x.device()) };
        return cells.try_update(|sum| sum + values.cast::<T::Real>());
    }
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
    if x.is_empty() {
        return Tensor::zeros_on(shape, x.device());
    }
    let (planes, patch) = (volumes(x)?.try_unsqueeze(2)?, windows.all());
    let write = |columns: ViewMut<T, D>| {
        let columns = columns.into_reshape_mut(split)?;
        // The CPU takes a few planes through all their taps, or whole images if channels are last.
        let joined = &[1, 2, 3, 4, 5][usize::from(x.strides()[1] != 1)..];
        let whole = columns.raw().layout;
        in_blocks::<D, _>(&whole, joined, COST, columns, |block, columns| {
            unfold(block.of(planes)?.try_squeeze(2)?, &windows, &patch, columns)
        })
    };
    // SAFETY: unfolding writes every element.
    unsafe { written(&shape, x.device(), write) }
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
    let mut sums = Tensor::zeros_on(shape, columns.device())?;
    if !sums.is_empty() {
        let patch = windows.all();
        fold(columns.reshape(split)?, &windows, &patch, volumes_mut(sums.view_mut())?)?;
    }
    rounded(sums)
}
