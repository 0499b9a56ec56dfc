//! The maximum of each run of channels.

use super::staging::{expect_shape, with_spare_axis};
use crate::indexing::check::{Padding, check_indices};
use crate::reduce::{self, Reduction};
use crate::{AsView, Device, Error, Expression, Float, Result, Tensor};

/// `shape` with `channels` runs of `pieces` in the place of its second axis.
fn split(shape: &[usize], channels: usize, pieces: usize) -> Vec<usize> {
    [&[shape[0], channels, pieces], &shape[2..]].concat()
}

/// `shape` with this many channels.
fn with_channels(shape: &[usize], channels: usize) -> Vec<usize> {
    [&[shape[0], channels], &shape[2..]].concat()
}

fn check(shape: &[usize], pieces: usize) -> Result<()> {
    if shape.len() < 2 {
        Err(Error::Shape(format!("maxout needs a batch and channels, but the shape is {shape:?}")))
    } else if pieces == 0 {
        Err(Error::Argument("the number of pieces is 0, but must be at least 1".into()))
    } else {
        Ok(())
    }
}

/// The maximum of each run of `pieces` channels of `x`, which is `[batch, channels, ..]`, and the
/// winner's place in its run: the first NaN, or else the first maximum.
///
/// ```
/// use tensor_core::{nn, prelude::*};
///
/// let (y, winners) = nn::maxout(Tensor::from([[1.0f32, 5.0, 4.0, 2.0]]), 2)?;
/// assert_eq!((y.to_vec(), winners.to_vec()), (vec![5.0, 4.0], vec![1, 0]));
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub fn maxout<T: Float, D: Device>(
    x: impl AsView<T, D>,
    pieces: usize,
) -> Result<(Tensor<T, D>, Tensor<i64, D>)> {
    let x = x.as_view();
    let shape = x.shape();
    check(shape, pieces)?;
    if !shape[1].is_multiple_of(pieces) {
        return Err(Error::Shape(format!(
            "the {} channels of shape {shape:?} do not make runs of {pieces}",
            shape[1]
        )));
    }
    let (channels, mut copy) = (shape[1] / pieces, None);
    let merged = with_spare_axis(x, 2, &mut copy)?;
    let runs = merged.reshape(split(merged.shape(), channels, pieces))?;
    let (y, winners) = (reduce::max(runs), reduce::argmax(runs)).try_axes([2])?;
    let pooled = with_channels(shape, channels);
    Ok((y.into_shape(&pooled)?, winners.into_shape(&pooled)?))
}

/// The gradient of [`maxout`]: `grad` at each winner, and 0 in the rest of its run.
pub fn maxout_backward<T: Float, D: Device>(
    grad: impl AsView<T, D>,
    winners: impl AsView<i64, D>,
    pieces: usize,
) -> Result<Tensor<T, D>> {
    let (grad, winners) = (grad.as_view(), winners.as_view());
    let shape = grad.shape();
    check(shape, pieces)?;
    expect_shape("the tensor of winners", winners.shape(), shape)?;
    check_indices(winners, &split(shape, shape[1], pieces), 2, Padding::Refused)?;
    let (mut grad_copy, mut winners_copy) = (None, None);
    let runs = with_spare_axis(grad, 2, &mut grad_copy)?.try_unsqueeze(2)?;
    let winners = with_spare_axis(winners, 2, &mut winners_copy)?.try_unsqueeze(2)?;
    let places = Tensor::<i64, D>::iota_on(pieces, grad.device())?;
    let places = places.reshape(split(&vec![1; runs.rank() - 1], 1, pieces))?;
    let dx = winners.equal(places).condition(runs, T::ZERO).try_eval()?;
    dx.into_shape(with_channels(shape, shape[1] * pieces))
}
