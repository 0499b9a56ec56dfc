//! Convolution in one to three dimensions.
//!
//! This file checks the arguments and picks a route: [`direct`], [`depthwise`] or [`planar`] on the CPU
//! and [`summed`] on a GPU where the shapes suit them, and otherwise [`unfolded`]. All work on [`blocks`],
//! so the workspace is bounded. Half types are widened on their way in and rounded once at the end.
//!
//! The routes of the CPU take *grouped* tensors: `[images, groups, channels, depth, height, width]`.
#![allow(unsafe_code)]

mod blocks;
mod depthwise;
mod direct;
mod panel;
mod planar;
mod planes;
mod shapes;
mod shifts;
mod summed;
mod taps;
mod unfolded;
mod weight;

use super::staging::{Buffer, expect_shape, written};
use super::window_options::ConvOptions;
use crate::{AsView, AsViewMut, Device, Float, Result, Tensor};
use depthwise::Depthwise;
use direct::Direct;
use planar::{Planar, are_finite};
use shapes::Convolution;
use summed::Summed;

impl ConvOptions {
    /// The shape of the result of convolving an input and a weight of these shapes.
    pub fn output_shape(
        &self,
        input: impl AsRef<[usize]>,
        weight: impl AsRef<[usize]>,
    ) -> Result<Vec<usize>> {
        Ok(Convolution::new(input.as_ref(), weight.as_ref(), *self)?.output_shape())
    }
}

/// Cross-correlates `x`, which is `[batch, channels, spatial..]` with one to three spatial axes,
/// with `weight`, which is `[filters, channels / groups, window..]`.
///
/// The result is `[batch, filters, windows..]`. Add a bias with the activation that follows, which
/// fuses with it.
///
/// ```
/// use tensor_core::{nn, prelude::*};
///
/// let x = Tensor::from([[[1.0f32, 2.0, 4.0, 8.0]]]);
/// let difference = Tensor::from([[[-1.0f32, 1.0]]]);
/// let y = nn::conv(&x, &difference, nn::ConvOptions::default().padding(1))?;
/// assert_eq!(y.to_vec(), [1.0, 1.0, 2.0, 4.0, -8.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[doc(alias = "conv1d", alias = "conv2d", alias = "conv3d")]
pub fn conv<T: Float, D: Device>(
    x: impl AsView<T, D>,
    weight: impl AsView<T, D>,
    options: ConvOptions,
) -> Result<Tensor<T, D>> {
    let (x, weight) = (x.as_view(), weight.as_view());
    // SAFETY: it writes every element and reads none.
    unsafe {
        written(&options.output_shape(x.shape(), weight.shape())?, x.device(), |y| {
            conv_into(x, weight, options, y)
        })
    }
}

/// As [`conv`], into `y`.
pub fn conv_into<T: Float, D: Device>(
    x: impl AsView<T, D>,
    weight: impl AsView<T, D>,
    options: ConvOptions,
    mut y: impl AsViewMut<T, D>,
) -> Result<()> {
    let (x, weight, mut y) = (x.as_view(), weight.as_view(), y.as_view_mut());
    let conv = Convolution::new(x.shape(), weight.shape(), options)?;
    expect_shape("the destination", y.shape(), &conv.output_shape())?;
    [x, weight].iter().try_for_each(|operand| y.device().check_same(operand.device()))?;
    if x.is_empty() || weight.is_empty() {
        return y.try_assign(T::ZERO);
    }
    let mut widened = Buffer::default();
    let weight = widened.stage(weight, &conv.weight_matrices())?;
    if let (Some(x), Some(weight), Some(y)) = (x.on_host(), weight.on_host(), y.on_host_mut()) {
        let (x, y) = (x.reshape(conv.grouped_input())?, y.into_reshape_mut(conv.grouped_output())?);
        if !(unfolded::is_shallow(&conv) && y.is_contiguous())
            && let Some(direct) = Direct::by_filters::<T::Real>(&conv)?
        {
            return direct.forward(x, weight, y);
        }
        if let Some(depthwise) = Depthwise::over_input::<T::Real>(&conv)? {
            return depthwise.forward(x, weight, y);
        }
        if let Some(planar) = Planar::for_output::<T::Real>(&conv)? {
            return planar.forward(x, Buffer::default().adjacent(weight)?, y);
        }
    }
    if const { !D::IS_HOST }
        && let Some(summed) = Summed::new::<T::Real, D>(&conv)
    {
        return summed.forward(x, weight, y);
    }
    unfolded::forward(&conv, x, weight, y)
}

/// The gradients of [`conv`] for `x` and for `weight`, given that of its result.
pub fn conv_backward<T: Float, D: Device>(
    grad: impl AsView<T, D>,
    x: impl AsView<T, D>,
    weight: impl AsView<T, D>,
    options: ConvOptions,
) -> Result<(Tensor<T, D>, Tensor<T, D>)> {
    let (grad, x, weight) = (grad.as_view(), x.as_view(), weight.as_view());
    Ok((
        conv_backward_input(grad, weight, x.shape(), options)?,
        conv_backward_weight(grad, x, weight.shape(), options)?,
    ))
}

/// The gradient of [`conv`] for an input of `shape`. It is also the transposed convolution of `grad`.
#[doc(alias = "conv_transpose", alias = "deconv")]
pub fn conv_backward_input<T: Float, D: Device>(
    grad: impl AsView<T, D>,
    weight: impl AsView<T, D>,
    shape: impl AsRef<[usize]>,
    options: ConvOptions,
) -> Result<Tensor<T, D>> {
    let grad = grad.as_view();
    // SAFETY: it writes every element and reads none.
    unsafe {
        written(shape.as_ref(), grad.device(), |dx| {
            conv_backward_input_into(grad, weight.as_view(), options, dx)
        })
    }
}

/// As [`conv_backward_input`], into `dx`, which has the input's shape.
pub fn conv_backward_input_into<T: Float, D: Device>(
    grad: impl AsView<T, D>,
    weight: impl AsView<T, D>,
    options: ConvOptions,
    mut dx: impl AsViewMut<T, D>,
) -> Result<()> {
    let (grad, weight, mut dx) = (grad.as_view(), weight.as_view(), dx.as_view_mut());
    let conv = Convolution::new(dx.shape(), weight.shape(), options)?;
    expect_shape("the gradient", grad.shape(), &conv.output_shape())?;
    [grad, weight].iter().try_for_each(|operand| dx.device().check_same(operand.device()))?;
    if dx.is_empty() || weight.is_empty() {
        return dx.try_assign(T::ZERO);
    }
    let mut widened = Buffer::default();
    let weight = widened.stage(weight, &conv.weight_matrices())?;
    if let (Some(grad), Some(weight), Some(dx)) =
        (grad.on_host(), weight.on_host(), dx.on_host_mut())
    {
        let grad = grad.reshape(conv.grouped_output())?;
        let dx = dx.into_reshape_mut(conv.grouped_input())?;
        if let Some(direct) = Direct::by_channels::<T::Real>(&conv)? {
            return direct.backward_input(grad, weight, dx);
        }
        if let Some(depthwise) = Depthwise::over_output::<T::Real>(&conv)?
            && are_finite(Buffer::default().adjacent(weight)?)
        {
            return depthwise.backward_input(grad, weight, dx);
        }
        if let Some(planar) = Planar::for_input::<T::Real>(&conv)?
            && let weight = Buffer::default().adjacent(weight)?
            && are_finite(weight)
        {
            return planar.backward_input(grad, weight, dx);
        }
    }
    if const { !D::IS_HOST }
        && let Some(summed) = Summed::new::<T::Real, D>(&conv)
        && summed.has_dense_gradient()
    {
        return summed.backward_input(grad, weight, dx);
    }
    unfolded::backward_input(&conv, grad, weight, dx)
}

/// The gradient of [`conv`] for a weight of `shape`.
pub fn conv_backward_weight<T: Float, D: Device>(
    grad: impl AsView<T, D>,
    x: impl AsView<T, D>,
    shape: impl AsRef<[usize]>,
    options: ConvOptions,
) -> Result<Tensor<T, D>> {
    let grad = grad.as_view();
    // SAFETY: it writes every element and reads none.
    unsafe {
        written(shape.as_ref(), grad.device(), |dw| {
            conv_backward_weight_into(grad, x.as_view(), options, dw)
        })
    }
}

/// As [`conv_backward_weight`], into `dw`, which has the weight's shape.
pub fn conv_backward_weight_into<T: Float, D: Device>(
    grad: impl AsView<T, D>,
    x: impl AsView<T, D>,
    options: ConvOptions,
    mut dw: impl AsViewMut<T, D>,
) -> Result<()> {
    let (grad, x, mut dw) = (grad.as_view(), x.as_view(), dw.as_view_mut());
    let conv = Convolution::new(x.shape(), dw.shape(), options)?;
    expect_shape("the gradient", grad.shape(), &conv.output_shape())?;
    [grad, x].iter().try_for_each(|operand| dw.device().check_same(operand.device()))?;
    if x.is_empty() || dw.is_empty() {
        return dw.try_assign(T::ZERO);
    }
    if const { !D::IS_HOST }
        && let Some(summed) = Summed::new::<T::Real, D>(&conv)
    {
        return summed.backward_weight(grad, x, dw);
    }
    match (grad.on_host(), x.on_host(), dw.on_host_mut()) {
        (Some(grad), Some(x), Some(dw)) => weight::backward(&conv, grad, x, dw),
        _ => unfolded::backward_weight(&conv, grad, x, dw),
    }
}
