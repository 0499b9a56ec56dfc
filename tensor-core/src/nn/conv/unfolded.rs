//! Convolution as products with the columns of the windows: for every shape, on every device.
//!
//! The columns are made for a few images or a patch of one at a time. Those cuts depend on the
//! shapes and the kind of device, never on the threads, so neither do the bits.

use super::blocks::{Block, Blocks, Workspace, room};
use super::shapes::Convolution;
use crate::cpu::pool;
use crate::nn::columns::{Patch, fold, unfold};
use crate::nn::staging::{Buffer, as_real, as_real_mut, volumes, volumes_mut};
use crate::{Device, Element, Float, Result, Slice, View, ViewMut, s};

/// Puts channels before images, which makes a batch the rows of one matrix.
const CHANNELS_FIRST: [isize; 5] = [1, 0, 2, 3, 4];
/// From the axes of a matrix of columns to those that [`unfold`] and [`fold`] take.
const IMAGES_FIRST: [isize; 6] = [2, 0, 1, 3, 4, 5];
/// With windows of one cell, an image is a matrix as it lies. From so many positions and
/// multiplications, avoiding the copies counts for more than a product for each image.
const LARGE_IMAGE: usize = 64;
const LARGE_PRODUCT: usize = 48 << 10;
/// The weight's gradient is less accurate if it adds up sums of fewer positions than this.
const LONG_SUM: usize = 512;

/// Whether the result has so many more elements than the columns, as in a first layer, that writing it in
/// place counts for more than making those. The direct route transposes it.
pub(super) fn is_shallow(conv: &Convolution) -> bool {
    const MOST_TERMS: usize = 72;
    const FEWEST_FILTERS: usize = 32;
    const FEWEST_POSITIONS: usize = 512;
    conv.depth() <= MOST_TERMS
        && conv.in_each_group()[1] >= FEWEST_FILTERS.max(2 * conv.depth())
        && conv.windows.positions() >= FEWEST_POSITIONS
}

pub(super) fn forward<T: Float, D: Device>(
    conv: &Convolution,
    x: View<T, D>,
    weight: View<T::Real, D>,
    mut y: ViewMut<T, D>,
) -> Result<()> {
    let (images, positions) = (conv.windows.images, conv.windows.positions());
    if const { !D::IS_HOST }
        && conv.is_pointwise()
        && conv.groups == 1
        && positions >= LARGE_IMAGE
        && let Some(x) = as_real(x, &[images, conv.depth(), positions])
        && let Some(mut y) = as_real_mut(&mut y, &[images, conv.filters, positions])
    {
        return y.gemm(1.0, weight, x, 0.0);
    }
    let (x, blocks) = (volumes(x)?, product_blocks::<T, D>(conv, LARGE_IMAGE));
    let work =
        |block: Block<5>, y: ViewMut<T, D>, [cells, outputs, _]: &mut Workspace<T::Real, D>| {
            let [images, _, patch @ ..] = block;
            let matrices = output_matrices(conv, images.len(), &patch);
            let columns = columns(conv, x.try_slice_axis(0, images)?, &patch, cells)?;
            let y = y.try_into_permute_mut(CHANNELS_FIRST)?;
            outputs.write(y, &matrices, |mut y| y.gemm(1.0, weight, columns, 0.0))
        };
    blocks.share(threads::<D>(conv, &blocks), conv.nanoseconds(), volumes_mut(y)?, &work)
}

pub(super) fn backward_input<T: Float, D: Device>(
    conv: &Convolution,
    grad: View<T, D>,
    weight: View<T::Real, D>,
    dx: ViewMut<T, D>,
) -> Result<()> {
    let (grad, transposed, windows) = (volumes(grad)?, weight.try_t()?, &conv.windows);
    if conv.is_pointwise() {
        return forward(&conv.reversed(), grad, transposed, dx);
    }
    // A thread takes whole images, because the windows of their patches overlap.
    let ([d, h, w], blocks) = (windows.inputs(), output_blocks::<T, D>(conv));
    let batches = Blocks::whole([windows.images, windows.channels, d, h, w]);
    let (batches, patches) = (batches.cut(0, blocks.largest[0], 1), blocks.along([2, 3, 4]));
    let work = |[images, ..]: Block<5>, dx: ViewMut<T, D>, workspace: &mut Workspace<_, D>| {
        // The last is for the gradient of a half type's input.
        let [columns, outputs, inputs] = workspace;
        let (grad, layout) = (grad.try_slice_axis(0, images.clone())?, dx.raw().layout);
        inputs.write(dx, layout.shape(), |mut sums| {
            sums.try_assign(T::Real::ZERO)?;
            patches.iter().try_for_each(|patch| {
                let (matrices, split) = column_shapes(conv, images.len(), &patch);
                let grad = gradient(conv, grad, &patch, outputs)?;
                columns.take(&matrices, grad.device())?.gemm(1.0, transposed, grad, 0.0)?;
                let columns = columns.read(&split)?.try_permute(IMAGES_FIRST)?;
                fold(columns, windows, &patch, sums.view_mut())
            })
        })
    };
    batches.share(threads::<D>(conv, &batches), conv.nanoseconds(), volumes_mut(dx)?, &work)
}

pub(super) fn backward_weight<T: Float, U: Float<Real = T::Real>, D: Device>(
    conv: &Convolution,
    grad: View<T, D>,
    x: View<T, D>,
    dw: ViewMut<U, D>,
) -> Result<()> {
    let (grad, x, [mut cells, mut outputs]) =
        (volumes(grad)?, volumes(x)?, <[Buffer<_, _>; 2]>::default());
    // Every block adds to the same sums, so they run in order and threads share each product.
    Buffer::default().write(dw, &conv.weight_matrices(), |mut sums| {
        for (number, [images, _, patch @ ..]) in
            product_blocks::<T, D>(conv, LONG_SUM).iter().enumerate()
        {
            let (grad, x) = (grad.try_slice_axis(0, images.clone())?, x.try_slice_axis(0, images)?);
            let grad = gradient(conv, grad, &patch, &mut outputs)?;
            let columns = columns(conv, x, &patch, &mut cells)?;
            sums.gemm(1.0, grad, columns.try_t()?, if number == 0 { 0.0 } else { 1.0 })?;
        }
        Ok(())
    })
}

fn output_blocks<T: Float, D: Device>(conv: &Convolution) -> Blocks<5> {
    let Convolution { windows, filters, .. } = *conv;
    let room = room::<T::Real, D>((windows.channels * windows.cells()).saturating_add(filters));
    let [d, h, w] = windows.outputs();
    Blocks::whole([windows.images, filters, d, h, w]).within(&[0, 2, 3, 4], room)
}

/// As [`output_blocks`], but images of so many positions go one at a time if that lets a product use the
/// result, or its gradient, where it lies.
fn product_blocks<T: Float, D: Device>(conv: &Convolution, alone_from: usize) -> Blocks<5> {
    let (blocks, positions) = (output_blocks::<T, D>(conv), conv.windows.positions());
    let takes_single_images = D::IS_HOST
        && (conv.is_pointwise() || is_shallow(conv))
        && alone_from <= positions
        && (conv.filters * conv.depth()).saturating_mul(positions) >= LARGE_PRODUCT;
    if takes_single_images { blocks.cut(0, 1, 1) } else { blocks }
}

/// Threads take whole blocks if there are enough to go round, which keeps each block in one core's
/// cache. Otherwise they share the operations on a block, unless it has columns: those are many small
/// copies, which keep only about two threads busy.
fn threads<D: Device>(conv: &Convolution, blocks: &Blocks<5>) -> usize {
    let takes_blocks =
        || blocks.goes_round(pool::threads()) || (blocks.count() > 2 && !conv.is_pointwise());
    if D::IS_HOST && takes_blocks() { pool::threads() } else { 1 }
}

/// The slice of the output, with three spatial axes, that is a patch.
fn part([d, h, w]: &Patch) -> [Slice; 5] {
    s![.., .., d.clone(), h.clone(), w.clone()]
}

/// The shape of a block of the output as a matrix for each group.
fn output_matrices(conv: &Convolution, images: usize, patch: &Patch) -> [usize; 3] {
    let positions: usize = patch.iter().map(|range| range.len()).product();
    [conv.groups, conv.filters / conv.groups, images * positions]
}

/// The shape of a block's columns: as a matrix for each group, and with all their axes.
fn column_shapes(conv: &Convolution, images: usize, patch: &Patch) -> ([usize; 3], [usize; 6]) {
    let [d, h, w] = patch.clone().map(|range| range.len());
    let split = [conv.windows.channels, conv.windows.cells(), images, d, h, w];
    ([conv.groups, conv.depth(), images * d * h * w], split)
}

/// The columns of a patch of these images, as a matrix for each group.
fn columns<'a, T: Float, D: Device>(
    conv: &Convolution,
    x: View<'a, T, D>,
    patch: &Patch,
    buffer: &'a mut Buffer<T::Real, D>,
) -> Result<View<'a, T::Real, D>> {
    let (matrices, split) = column_shapes(conv, x.shape()[0], patch);
    if conv.is_pointwise()
        && let Some(x) = as_real(x.try_slice(part(patch))?.try_permute(CHANNELS_FIRST)?, &matrices)
    {
        return Ok(x);
    }
    let columns = buffer.take(&split, x.device())?.try_into_permute_mut(IMAGES_FIRST)?;
    unfold(x, &conv.windows, patch, columns)?;
    buffer.read(&matrices)
}

/// A patch of these images of the output's gradient, as a matrix for each group.
fn gradient<'a, T: Float, D: Device>(
    conv: &Convolution,
    grad: View<'a, T, D>,
    patch: &Patch,
    buffer: &'a mut Buffer<T::Real, D>,
) -> Result<View<'a, T::Real, D>> {
    let matrices = output_matrices(conv, grad.shape()[0], patch);
    buffer.stage(grad.try_slice(part(patch))?.try_permute(CHANNELS_FIRST)?, &matrices)
}
