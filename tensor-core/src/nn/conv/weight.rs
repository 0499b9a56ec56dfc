//! The weight's gradient on the CPU: its route, and the slabs that it is summed in. A slab is some
//! images, or a band of one.

use super::blocks::{Block, Blocks};
use super::depthwise::Depthwise;
use super::direct::Direct;
use super::planar::Planar;
use super::shapes::Convolution;
use super::unfolded;
use crate::cpu::pool;
use crate::nn::staging::Buffer;
use crate::nn::window::Windows;
use crate::{Cpu, Expression, Float, Reduce, Result, View, ViewMut};

/// About the elements of a weight that threads share out by themselves, in a route of its own.
const PART: usize = 4608;
const MOST_SLABS: usize = 16;
/// The most sums of all the slabs together.
const MOST_SUMS: usize = 1 << 20;
/// A slab takes at least this long, and has so many windows, beside which setting it up is quick.
const SLAB_NANOSECONDS: usize = 200_000;
const SLAB_WINDOWS: usize = 2 << 10;

/// The slabs depend on the shapes alone, so threads change no bits.
pub(super) fn backward<T: Float>(
    conv: &Convolution,
    grad: View<T>,
    x: View<T>,
    mut dw: ViewMut<T>,
) -> Result<()> {
    let (windows, shape) = (conv.windows, dw.shape());
    let ([batches, bands], axis) = (cuts(conv, dw.len()), 3 - windows.rank);
    if batches * bands == 1 {
        return by_best_route(conv, grad, x, dw);
    }
    let work = |[slab, _]: Block<2>, sums: ViewMut<T::Real>, (): &mut ()| {
        let part = |number: usize, parts: usize, len: usize| {
            number * len / parts..(number + 1) * len / parts
        };
        let images = part(slab.start / bands, batches, windows.images);
        let mut conv =
            Convolution { windows: Windows { images: images.len(), ..windows }, ..*conv };
        let (mut grad, mut x) =
            (grad.try_slice_axis(0, images.clone())?, x.try_slice_axis(0, images)?);
        if bands > 1 {
            let outputs = part(slab.start % bands, bands, windows.axes[axis].output);
            let (slide, inputs) = windows.axes[axis].band(&outputs);
            conv.windows.axes[axis] = slide;
            (grad, x) = (grad.try_slice_axis(2, outputs)?, x.try_slice_axis(2, inputs)?);
        }
        by_best_route(&conv, grad, x, sums.into_reshape_mut(shape)?)
    };
    let slabs = batches * bands;
    let mut room = Buffer::default();
    let mut sums = room.take(&[slabs, dw.len()], &Cpu)?;
    let rows = Blocks::whole([slabs, dw.len()]).cut(0, 1, 1);
    // Otherwise they share the parts of each slab.
    let takes_slabs = rows.goes_round(pool::threads()) || slabs * PART >= dw.len();
    let threads = if takes_slabs { pool::threads() } else { 1 };
    rows.share(threads, conv.nanoseconds(), sums.view_mut(), &work)?;
    let total = sums.view().try_sum_axes([0])?.into_shape(shape)?;
    dw.try_assign(total.cast::<T>())
}

/// How many parts the images are cut into, and the first spatial axis, for a weight of `len` elements.
fn cuts(conv: &Convolution, len: usize) -> [usize; 2] {
    let Windows { images, axes, rank, .. } = conv.windows;
    // A product shares a large weight less well than the routes with windows do.
    let has_parts = conv.windows.cells() > 1 && len >= 16 * PART;
    let most = (conv.nanoseconds() / SLAB_NANOSECONDS)
        .min(images * conv.windows.positions() / SLAB_WINDOWS)
        .min(MOST_SUMS / len)
        .clamp(1, if has_parts { 1 } else { MOST_SLABS });
    let (slabs, slide) = (1 << most.ilog2(), axes[3 - rank]);
    let has_bands = slide.padding < slide.extent(1);
    match slabs / images {
        0 => [slabs, 1],
        bands if has_bands => [images, (1 << bands.ilog2()).min(slide.output)],
        _ => [images, 1],
    }
}

fn by_best_route<T: Float, U: Float<Real = T::Real>>(
    conv: &Convolution,
    grad: View<T>,
    x: View<T>,
    mut dw: ViewMut<U>,
) -> Result<()> {
    {
        let (grad, x) = (grad.reshape(conv.grouped_output())?, x.reshape(conv.grouped_input())?);
        let dw = dw.reshape_mut(conv.grouped_weight())?;
        if let Some(direct) = Direct::by_filters::<T::Real>(conv)? {
            return direct.backward_weight(grad, x, dw);
        }
        if let Some(depthwise) = Depthwise::over_input::<T::Real>(conv)? {
            return depthwise.backward_weight(grad, x, dw);
        }
        if let Some(planar) = Planar::for_weight::<T::Real>(conv)?
            && planar.backward_weight(grad, x, dw)?
        {
            return Ok(());
        }
    }
    unfolded::backward_weight(conv, grad, x, dw)
}
