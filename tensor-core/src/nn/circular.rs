//! Circular convolution of each row with a short filter.
//!
//! A row is extended by wrapping round, and its shifts are then one overlapping view, which a
//! fused product and sum reads.
#![allow(unsafe_code)]

use super::staging::{expect_shape, with_spare_axis};
use crate::{AsView, Device, Error, Float, Reduce, Result, Tensor, View};

/// The length of a filter, if the shapes agree.
fn filter_len(x: &[usize], weight: &[usize]) -> Result<usize> {
    match (x.split_last(), weight.split_last()) {
        (Some((_, rows)), Some((&taps, filters))) if rows == filters && taps % 2 == 1 => Ok(taps),
        _ => Err(Error::Shape(format!(
            "cannot convolve shape {x:?} circularly with a weight of shape {weight:?}: each row \
             needs a filter of its own, of odd length"
        ))),
    }
}

/// The axis of the shifts of a row, `[.., taps, len]`, that is summed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Over {
    Taps = -2,
    Positions = -1,
}

/// Multiplies the shifts of each row by that row of `factor`, which runs along the summed axis.
fn sum_of_shifts<T: Float, D: Device>(
    x: View<T, D>,
    taps: usize,
    factor: View<T, D>,
    over: Over,
) -> Result<Tensor<T, D>> {
    let (&len, rows) = x.shape().split_last().expect("it was checked");
    let (kept, kept_axis) = if over == Over::Taps { (len, -1) } else { (taps, -2) };
    let shape = [rows, &[kept]].concat();
    if x.is_empty() {
        return Tensor::zeros_on(shape, x.device());
    }
    let (mut x_copy, mut factor_copy) = (None, None);
    let x = with_spare_axis(x, 0, &mut x_copy)?;
    let factor = with_spare_axis(factor, 0, &mut factor_copy)?.try_unsqueeze(kept_axis)?;
    let mut wrapped = Tensor::<i64>::try_zeros([len + taps - 1])?;
    for (position, id) in (0..).zip(wrapped.as_slice_mut().expect("a tensor is row-major")) {
        *id = (position - taps as i64 / 2).rem_euclid(len as i64);
    }
    let extended = x.index_select(-1, wrapped.into_device(x.device())?)?;
    let outer = extended.raw().layout.axes().take(x.rank() - 1);
    let raw = extended.raw().restrided(0, outer.chain([(taps, 1), (len, 1)]))?;
    // SAFETY: the last shift ends where its extended row does, and `extended` is only read.
    let shifts = unsafe { View::<T, D>::from_raw(raw, x.device()) };
    (shifts * factor).try_sum_axes([over as isize])?.into_shape(shape)
}

/// Convolves each row of `x`, along the last axis and wrapping round, with its own row of `weight`.
///
/// For rows of length `n` and filters of odd length `k`, which may be the greater,
/// `y[i] = Σⱼ x[(i + j - (k - 1) / 2) mod n] * weight[j]`. To share one filter, broadcast it.
///
/// ```
/// use tensor_core::{nn, prelude::*};
///
/// let y = nn::circular_conv(Tensor::from([1.0f32, 2.0, 3.0]), Tensor::from([1.0, 0.0, 0.0]))?;
/// assert_eq!(y.to_vec(), [3.0, 1.0, 2.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub fn circular_conv<T: Float, D: Device>(
    x: impl AsView<T, D>,
    weight: impl AsView<T, D>,
) -> Result<Tensor<T, D>> {
    let (x, weight) = (x.as_view(), weight.as_view());
    let taps = filter_len(x.shape(), weight.shape())?;
    sum_of_shifts(x, taps, weight, Over::Taps)
}

/// The gradients of [`circular_conv`] for `x` and for `weight`, given that of its result.
pub fn circular_conv_backward<T: Float, D: Device>(
    grad: impl AsView<T, D>,
    x: impl AsView<T, D>,
    weight: impl AsView<T, D>,
) -> Result<(Tensor<T, D>, Tensor<T, D>)> {
    let (grad, x, weight) = (grad.as_view(), x.as_view(), weight.as_view());
    let taps = filter_len(x.shape(), weight.shape())?;
    expect_shape("the gradient", grad.shape(), x.shape())?;
    let dw = sum_of_shifts(x, taps, grad, Over::Positions)?;
    Ok((circular_conv(grad, weight.try_flip(-1)?)?, dw))
}
