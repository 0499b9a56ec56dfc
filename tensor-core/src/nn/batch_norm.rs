//! Normalisation of each channel, axis 1, over the batch and any spatial axes.
#![allow(unsafe_code, reason = "results are written into fresh memory")]

use super::NormGradients;
use super::chain::{Chain, assigned, computed, recorded, reduced, steps};
use super::staging::{expect_shape, written};
use crate::expr::rounded;
use crate::options::{fraction, non_negative, options};
use crate::reduce::{self, Reduction};
use crate::{AsView, AsViewMut, Cpu, Device, Element, Error, Expression, Float, Result};
use crate::{Tensor, View, ViewMut, tensor, try_tensor};

options! {
    /// The options of [`batch_norm`].
    BatchNormOptions {
        /// How far the running statistics move toward the batch's.
        momentum: f64 = 0.1,
        /// Added to the variance.
        epsilon: f64 = 1e-5,
    }
}

/// The statistics that training gathers and inference uses, one of each for a channel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RunningStatistics<R: Float, D: Device = Cpu> {
    /// The mean.
    pub mean: Tensor<R, D>,
    /// The unbiased variance.
    pub variance: Tensor<R, D>,
}

impl<R: Float, D: Device> RunningStatistics<R, D> {
    /// Mean 0 and variance 1. `R` is the compute type of the data.
    pub fn new(channels: usize, device: &D) -> Result<Self> {
        Ok(Self {
            mean: Tensor::zeros_on([channels], device)?,
            variance: Tensor::ones_on([channels], device)?,
        })
    }

    /// What [`batch_norm_backward`] needs after [`batch_norm_inference`].
    pub fn frozen(&self, options: BatchNormOptions) -> Result<SavedStatistics<R, D>> {
        let (variance, epsilon) = (&self.variance, non_negative("epsilon", options.epsilon)?);
        let inverse_std = tensor!((variance + epsilon).sqrt().recip()).try_eval()?;
        Ok(SavedStatistics { mean: self.mean.try_eval()?, inverse_std, is_of_batch: false })
    }
}

/// The statistics that one forward pass used, for [`batch_norm_backward`].
#[derive(Clone, Debug)]
pub struct SavedStatistics<R: Float, D: Device = Cpu> {
    /// Each channel's mean.
    pub mean: Tensor<R, D>,
    /// Each channel's `1 / sqrt(variance + epsilon)`.
    pub inverse_std: Tensor<R, D>,
    /// Whether they depend on the input, so that the gradient flows through them.
    is_of_batch: bool,
}

/// The channel axis of an input, and the others.
struct Channels {
    /// `[1, channels, 1..]`.
    shape: Vec<usize>,
    others: Vec<isize>,
    /// Elements in each channel.
    count: usize,
}

impl Channels {
    fn of(input: &[usize]) -> Result<Self> {
        if input.len() < 2 {
            return Err(Error::Shape(format!(
                "the input has shape {input:?}, but must be [N, C, ..]"
            )));
        }
        let others: Vec<isize> = (0..input.len() as isize).filter(|&axis| axis != 1).collect();
        let shape =
            input.iter().enumerate().map(|(axis, &len)| if axis == 1 { len } else { 1 }).collect();
        Ok(Self { shape, count: others.iter().map(|&axis| input[axis as usize]).product(), others })
    }

    /// A vector with one element for each channel, shaped to broadcast against the input.
    fn along<'a, T: Element, D: Device>(
        &self,
        name: &str,
        vector: View<'a, T, D>,
    ) -> Result<View<'a, T, D>> {
        expect_shape(name, vector.shape(), &self.shape[1..2])?;
        vector.reshape(&self.shape)
    }
}

/// Batch normalisation for training: `gamma (x - mean) / sqrt(variance + epsilon) + beta`, with
/// each channel's mean and biased variance over this batch. It moves `running` toward them.
///
/// `x` is `[N, C, ..]`, with at least two elements in each channel.
#[allow(clippy::type_complexity)]
pub fn batch_norm<T: Float, D: Device>(
    x: impl AsView<T, D>,
    gamma: impl AsView<T, D>,
    beta: impl AsView<T, D>,
    running: &mut RunningStatistics<T::Compute, D>,
    options: BatchNormOptions,
) -> Result<(Tensor<T, D>, SavedStatistics<T::Compute, D>)> {
    let (x, mut saved) = (x.as_view(), None);
    let write = |y: ViewMut<T, D>| {
        batch_norm_into(x, gamma, beta, running, options, y).map(|used| saved = Some(used))
    };
    // SAFETY: it assigns every element.
    let y = unsafe { written(x.shape(), x.device(), write)? };
    Ok((y, saved.expect("it was written")))
}

/// [`batch_norm`], into `y`.
pub fn batch_norm_into<T: Float, D: Device>(
    x: impl AsView<T, D>,
    gamma: impl AsView<T, D>,
    beta: impl AsView<T, D>,
    running: &mut RunningStatistics<T::Compute, D>,
    options: BatchNormOptions,
    mut y: impl AsViewMut<T, D>,
) -> Result<SavedStatistics<T::Compute, D>> {
    let (y, x) = (&mut y.as_view_mut(), x.as_view());
    let channels = Channels::of(x.shape())?;
    let (gamma, beta) =
        (channels.along("gamma", gamma.as_view())?, channels.along("beta", beta.as_view())?);
    for (name, statistic) in
        [("the running mean", &running.mean), ("the running variance", &running.variance)]
    {
        x.device().check_same(channels.along(name, statistic.view())?.device())?;
    }
    expect_shape("the destination", y.shape(), x.shape())?;
    let (momentum, epsilon) =
        (fraction("momentum", options.momentum)?, non_negative("epsilon", options.epsilon)?);
    if channels.count < 2 {
        let shape = x.shape();
        return Err(Error::Shape(format!(
            "training needs two elements in each channel, but the shape is {shape:?}"
        )));
    }

    let mut means = Tensor::<T::Real, D>::zeros_on(&channels.shape[1..2], x.device())?;
    let mut variances = means.try_eval()?;
    {
        let chain = Chain::new(&x, &channels.others);
        let [mean, variance, scale] = chain.per_line()?;
        let [x, gamma, beta] = [&x, &gamma, &beta].map(|view| view.cast::<T::Real>());
        chain.run_without_rows(steps![
            reduced([mean], reduce::mean(x)),
            reduced([variance], reduce::mean((x - mean).square())),
            computed(scale, tensor!(gamma / (variance + epsilon).sqrt())),
            assigned(y, ((x - mean) * scale + beta).cast::<T>()),
            recorded(&mut means.reshape_mut(&channels.shape)?, mean),
            recorded(&mut variances.reshape_mut(&channels.shape)?, variance),
        ])?;
    }

    let unbiased = channels.count as f64 / (channels.count - 1) as f64;
    try_tensor! {
        running.mean = (1.0 - momentum) * running.mean + momentum * means;
        running.variance = (1.0 - momentum) * running.variance + momentum * unbiased * variances;
        variances = (variances + epsilon).sqrt().recip();
    }?;
    Ok(SavedStatistics { mean: means, inverse_std: variances, is_of_batch: true })
}

/// Batch normalisation for inference: as [`batch_norm`], but with the running statistics.
pub fn batch_norm_inference<T: Float, D: Device>(
    x: impl AsView<T, D>,
    gamma: impl AsView<T, D>,
    beta: impl AsView<T, D>,
    running: &RunningStatistics<T::Compute, D>,
    options: BatchNormOptions,
) -> Result<Tensor<T, D>> {
    let x = x.as_view();
    let channels = Channels::of(x.shape())?;
    let (gamma, beta) =
        (channels.along("gamma", gamma.as_view())?, channels.along("beta", beta.as_view())?);
    let mean = channels.along("the running mean", running.mean.view())?;
    let variance = channels.along("the running variance", running.variance.view())?;
    let epsilon = non_negative("epsilon", options.epsilon)?;
    let scale = tensor!(gamma.cast::<T::Real>() / (variance + epsilon).sqrt()).try_eval()?;
    ((x.cast::<T::Real>() - mean) * &scale + beta.cast::<T::Real>()).cast::<T>().try_eval()
}

/// The gradients of [`batch_norm`], or with [`RunningStatistics::frozen`] those of
/// [`batch_norm_inference`].
pub fn batch_norm_backward<T: Float, D: Device>(
    g: impl AsView<T, D>,
    x: impl AsView<T, D>,
    gamma: impl AsView<T, D>,
    saved: &SavedStatistics<T::Compute, D>,
) -> Result<NormGradients<T, D>> {
    let (g, x) = (g.as_view(), x.as_view());
    let channels = Channels::of(x.shape())?;
    expect_shape("the gradient", g.shape(), x.shape())?;
    let gamma = channels.along("gamma", gamma.as_view())?;
    let mean = channels.along("the saved mean", saved.mean.view())?;
    let inverse_std = channels.along("the saved deviation", saved.inverse_std.view())?;

    let (g, centred) = (g.cast::<T::Real>(), x.cast::<T::Real>() - mean);
    let products = g * (centred * inverse_std);
    let (dgamma, dbeta) = (reduce::sum(products), reduce::sum(g)).try_axes(&channels.others)?;
    let scale = (gamma.cast::<T::Real>() * inverse_std).try_eval()?;
    let dx = if saved.is_of_batch {
        let (tilt, shift) = (dgamma.reshape(&channels.shape)?, dbeta.reshape(&channels.shape)?);
        // What is constant for a channel is worked out once, which leaves the loop fewer operands.
        let share = 1.0 / channels.count as f64;
        let (tilt, shift) =
            (tensor!(tilt * share * inverse_std).try_eval()?, tensor!(shift * share).try_eval()?);
        ((g - (centred * &tilt + &shift)) * &scale).cast::<T>().try_eval()?
    } else {
        (g * &scale).cast::<T>().try_eval()?
    };
    Ok(NormGradients { x: dx, gamma: rounded(dgamma)?, beta: rounded(dbeta)? })
}
