//! The weight's gradient on the CPU: its route, and the slabs of images that it is summed in.

use super::blocks::{Block, Blocks};
use super::depthwise::Depthwise;
use super::direct::Direct;
use super::planar::Planar;
use super::shapes::Convolution;
use super::unfolded;
use crate::cpu::pool;
use crate::nn::window::Windows;
use crate::{Expression, Float, Reduce, Result, Tensor, View, ViewMut};

/// Threads share out the parts of a larger weight.
const SMALL_WEIGHT: usize = 4 << 10;
const MOST_SLABS: usize = 16;
/// A slab takes at least this long, beside which setting it up is quick.
const SLAB_NANOSECONDS: usize = 200_000;

/// The slabs depend on the shapes alone, so threads change no bits.
pub(super) fn backward<T: Float>(
    conv: &Convolution,
    grad: View<T>,
    x: View<T>,
    mut dw: ViewMut<T>,
) -> Result<()> {
    let (images, nanoseconds) = (conv.windows.images, conv.nanoseconds());
    let most = images.min(MOST_SLABS).min(nanoseconds / SLAB_NANOSECONDS);
    if most < 2 || dw.len() > SMALL_WEIGHT {
        return by_best_route(conv, grad, x, dw);
    }
    let (slabs, shape) = (1 << most.ilog2(), dw.shape());
    let work = |[slab, _]: Block<2>, sums: ViewMut<T::Real>, (): &mut ()| {
        let own = slab.start * images / slabs..slab.end * images / slabs;
        let conv = Convolution { windows: Windows { images: own.len(), ..conv.windows }, ..*conv };
        let (grad, x) = (grad.try_slice_axis(0, own.clone())?, x.try_slice_axis(0, own)?);
        by_best_route(&conv, grad, x, sums.into_reshape_mut(shape)?)
    };
    let mut sums = Tensor::try_zeros([slabs, dw.len()])?;
    let rows = Blocks::whole([slabs, dw.len()]).cut(0, 1, 1);
    rows.share(pool::threads(), nanoseconds, sums.view_mut(), &work)?;
    let total = sums.try_sum_axes([0])?.into_shape(shape)?;
    dw.try_assign(total.cast::<T>())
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
