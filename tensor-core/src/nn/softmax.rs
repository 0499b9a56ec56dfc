//! Softmax and its logarithm, along any axis.
#![allow(unsafe_code, reason = "results are written into fresh memory")]

use super::chain::{Chain, assigned, computed, reduced, steps, summed};
use super::staging::{expect_shape, written, written_like};
use crate::engine::nodes::Call;
use crate::reduce::{Pending, reducers::Peak};
use crate::{AsView, AsViewMut, Device, Expression, Float, Result, Tensor, View, ViewMut, reduce};
use crate::{Expr, Node, Operand};
use tensor_ir::math::lowering;
use tensor_ir::op;

/// `exp(x - max)`, normalised to sum to 1 along `axis`. An entry of -∞ gets 0, and a row with no
/// other entries gets NaN.
///
/// ```
/// use tensor_core::{nn, prelude::*};
///
/// let p = nn::softmax(&Tensor::from([1000.0f32, 1000.0, f32::NEG_INFINITY]), -1)?;
/// assert_eq!(p.to_vec(), [0.5, 0.5, 0.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub fn softmax<T: Float, D: Device>(x: impl AsView<T, D>, axis: isize) -> Result<Tensor<T, D>> {
    let x = x.as_view();
    // SAFETY: it assigns every element.
    unsafe { written_like(&x, |mut y| write_softmax(&x, axis, &mut y)) }
}

/// [`softmax`], into `y`.
pub fn softmax_into<T: Float, D: Device>(
    x: impl AsView<T, D>,
    axis: isize,
    mut y: impl AsViewMut<T, D>,
) -> Result<()> {
    write_softmax(&x.as_view(), axis, &mut y.as_view_mut())
}

fn write_softmax<T: Float, D: Device>(
    x: &View<T, D>,
    axis: isize,
    y: &mut ViewMut<T, D>,
) -> Result<()> {
    let axes = [checked_axis(x, axis, "the destination", y.shape())?];
    let chain = Chain::new(x, &axes);
    let x = x.cast::<T::Real>();
    let [peak, total, scale] = chain.per_line()?;
    let (find_peak, find_scale) = (reduced([peak], highest(x)), computed(scale, total.recip()));
    let powers = raised_exp(x - peak);
    if const { D::IS_HOST } && !chain.has_room_to_keep() {
        let write = assigned(y, (powers * scale).cast::<T>());
        return chain.run_without_rows(steps![
            find_peak,
            reduced([total], reduce::sum(powers)),
            find_scale,
            write,
        ]);
    }
    let powers = chain.keep(powers);
    let write = assigned(y, (powers * scale).cast::<T>());
    chain.run(steps![find_peak, summed(total, powers), find_scale, write])
}

/// The gradient of [`softmax`], from its result `y`: `y (g - Σ g y)`.
pub fn softmax_backward<T: Float, D: Device>(
    g: impl AsView<T, D>,
    y: impl AsView<T, D>,
    axis: isize,
) -> Result<Tensor<T, D>> {
    let (g, y) = (g.as_view(), y.as_view());
    let axes = [checked_axis(&y, axis, "the gradient", g.shape())?];
    let chain = Chain::new(&y, &axes);
    let [mean] = chain.per_line()?;
    let (g, p) = ((&g).cast::<T::Real>(), (&y).cast::<T::Real>());
    // SAFETY: the chain assigns every element.
    unsafe {
        written(y.shape(), y.device(), |mut dx| {
            chain.run(steps![
                reduced([mean], reduce::sum(g * p)),
                assigned(&mut dx, (p * (g - mean)).cast::<T>()),
            ])
        })
    }
}

/// The logarithm of [`softmax`], which does not underflow: `(x - max) - ln Σ exp(x - max)`.
pub fn log_softmax<T: Float, D: Device>(x: impl AsView<T, D>, axis: isize) -> Result<Tensor<T, D>> {
    let x = x.as_view();
    // SAFETY: it assigns every element.
    unsafe { written_like(&x, |mut y| write_log_softmax(&x, axis, &mut y)) }
}

/// [`log_softmax`], into `y`.
pub fn log_softmax_into<T: Float, D: Device>(
    x: impl AsView<T, D>,
    axis: isize,
    mut y: impl AsViewMut<T, D>,
) -> Result<()> {
    write_log_softmax(&x.as_view(), axis, &mut y.as_view_mut())
}

fn write_log_softmax<T: Float, D: Device>(
    x: &View<T, D>,
    axis: isize,
    y: &mut ViewMut<T, D>,
) -> Result<()> {
    let axes = [checked_axis(x, axis, "the destination", y.shape())?];
    let chain = Chain::new(x, &axes);
    let x = x.cast::<T::Real>();
    let [peak, total, ln_total] = chain.per_line()?;
    chain.run(steps![
        reduced([peak], highest(x)),
        reduced([total], reduce::sum(raised_exp(x - peak))),
        computed(ln_total, ln_lowered(total)),
        assigned(y, (x - peak - ln_total).cast::<T>()),
    ])
}

/// The gradient of [`log_softmax`], from its result `y`: `g - exp(y) Σ g`.
pub fn log_softmax_backward<T: Float, D: Device>(
    g: impl AsView<T, D>,
    y: impl AsView<T, D>,
    axis: isize,
) -> Result<Tensor<T, D>> {
    let (g, y) = (g.as_view(), y.as_view());
    let axes = [checked_axis(&y, axis, "the gradient", g.shape())?];
    let chain = Chain::new(&y, &axes);
    let [total] = chain.per_line()?;
    let (g, ln_p) = ((&g).cast::<T::Real>(), (&y).cast::<T::Real>());
    // SAFETY: the chain assigns every element.
    unsafe {
        written(y.shape(), y.device(), |mut dx| {
            chain.run(steps![
                reduced([total], reduce::sum(g)),
                assigned(&mut dx, (g - ln_p.exp() * total).cast::<T>()),
            ])
        })
    }
}

/// What is subtracted from logits. It skips NaN, which the differences pass on.
pub(super) fn highest<R: Float, D: Device, N: Node>(x: Expr<R, D, N>) -> Pending<Peak<R>, D, N> {
    Pending::new(x.into_node(), 0)
}

/// `exp(x)` times a constant, for `x <= 0`, which is cheaper than `exp`. Dividing by a sum of these
/// cancels the factor.
pub(super) fn raised_exp<R: Float, D: Device>(x: Expr<R, D, impl Node>) -> Expr<R, D, impl Node> {
    Expr::from_node(Call::<op::RaisedExp, R, _>::new(x.into_node(), (), ()))
}

/// `ln Σ exp(x)`, from the sum of [`raised_exp`].
pub(super) fn ln_lowered<R: Float, D: Device>(
    total: Expr<R, D, impl Node>,
) -> Expr<R, D, impl Node> {
    (total * total.constant(lowering(R::DTYPE))).ln()
}

/// The position of `axis` in `x`, whose shape the other argument must have.
fn checked_axis<T: Float, D: Device>(
    x: &View<T, D>,
    axis: isize,
    name: &str,
    shape: &[usize],
) -> Result<isize> {
    expect_shape(name, shape, x.shape())?;
    Ok(x.raw().layout.axis(axis)? as isize)
}
