//! What the losses share: the last axis holds a sample's classes or features, and the others count
//! samples.

use super::staging::expect_shape;
use crate::indexing::check::{Padding, check_indices};
use crate::{Device, Error, Expression, Float, Number, Result, Tensor, View};

/// The shape of the samples, and the length of the last axis.
pub(super) fn split_samples(shape: &[usize]) -> Result<(&[usize], usize)> {
    let (&width, samples) =
        shape.split_last().ok_or(Error::Axis { axis: -1, shape: Vec::new() })?;
    Ok((samples, width))
}

/// The gradient of each sample's loss, as a column against the scores of `shape`.
pub(super) fn per_sample<'a, T: Float, D: Device>(
    g: View<'a, T, D>,
    shape: &[usize],
) -> Result<View<'a, T, D>> {
    let (samples, _) = split_samples(shape)?;
    if g.rank() > 0 {
        expect_shape("the gradient", g.shape(), samples)?;
    }
    g.try_broadcast_to(samples)?.try_unsqueeze(-1)
}

/// The smallest probability that a logarithm or a division is given.
pub(super) fn floor<T: Float>() -> f64 {
    if size_of::<T>() == 8 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
}

/// A class for each sample, checked, in the form that expressions compare.
pub(super) struct Classes<D: Device> {
    /// As a column against the scores.
    pub ids: Tensor<i32, D>,
    /// `0..classes`.
    pub all: Tensor<i32, D>,
}

impl<D: Device> Classes<D> {
    /// `ids` holds integers.
    pub fn new<I: Number>(ids: View<I, D>, scores: &[usize]) -> Result<Self> {
        let (samples, classes) = split_samples(scores)?;
        expect_shape("the tensor of labels", ids.shape(), samples)?;
        if i32::try_from(classes).is_err() {
            return Err(Error::Shape(format!(
                "{classes} classes are more than the limit of {}",
                i32::MAX
            )));
        }
        let wide = ids.try_unsqueeze(-1)?.cast::<i64>().try_eval()?;
        check_indices(wide.view(), scores, samples.len(), Padding::Refused)?;
        Ok(Self {
            ids: wide.cast::<i32>().try_eval()?,
            all: Tensor::iota_on(classes, ids.device())?,
        })
    }
}
