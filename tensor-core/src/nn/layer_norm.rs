//! Normalisation of each sample over the last axis.
#![allow(unsafe_code, reason = "results are written into fresh memory")]

use super::chain::{Chain, PartialSums, assigned, computed, recorded, reduced, steps};
use super::samples::split_samples;
use super::staging::{expect_shape, written};
use crate::expr::rounded;
use crate::options::non_negative;
use crate::reduce::{self, Reduction};
use crate::{AsView, AsViewMut, Device, Expr, Expression, Float, Node, Reduce, Result};
use crate::{Tensor, View, ViewMut};

/// The gradients of a normalisation with a scale and a shift.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NormGradients<T: Float, D: Device> {
    /// For the input.
    pub x: Tensor<T, D>,
    /// For the scale.
    pub gamma: Tensor<T, D>,
    /// For the shift.
    pub beta: Tensor<T, D>,
}

/// Checks the arguments that all forms have, and gives the last axis.
fn check<T: Float, D: Device>(x: View<T, D>, gamma: View<T, D>, epsilon: f64) -> Result<isize> {
    non_negative("epsilon", epsilon)?;
    x.device().check_same(gamma.device())?;
    expect_shape("gamma", gamma.shape(), &[split_samples(x.shape())?.1])?;
    Ok(x.rank() as isize - 1)
}

fn inverse_root<R: Float, D: Device>(
    mean_square: Expr<R, D, impl Node>,
    epsilon: f64,
) -> Expr<R, D, impl Node> {
    (mean_square + mean_square.constant(epsilon)).sqrt().recip()
}

/// `gamma (x - mean) / sqrt(variance + epsilon) + beta`, with each sample's own mean and biased
/// variance over the last axis. PyTorch's `epsilon` is 1e-5.
pub fn layer_norm<T: Float, D: Device>(
    x: impl AsView<T, D>,
    gamma: impl AsView<T, D>,
    beta: impl AsView<T, D>,
    epsilon: f64,
) -> Result<Tensor<T, D>> {
    let x = x.as_view();
    // SAFETY: it assigns every element.
    unsafe { written(x.shape(), x.device(), |y| layer_norm_into(x, gamma, beta, epsilon, y)) }
}

/// [`layer_norm`], into `y`.
pub fn layer_norm_into<T: Float, D: Device>(
    x: impl AsView<T, D>,
    gamma: impl AsView<T, D>,
    beta: impl AsView<T, D>,
    epsilon: f64,
    mut y: impl AsViewMut<T, D>,
) -> Result<()> {
    let (y, x, gamma, beta) = (&mut y.as_view_mut(), x.as_view(), gamma.as_view(), beta.as_view());
    let axes = [check(x, gamma, epsilon)?];
    expect_shape("beta", beta.shape(), gamma.shape())?;
    expect_shape("the destination", y.shape(), x.shape())?;
    let chain = Chain::new(&x, &axes);
    let [mean, variance, scale] = chain.per_line()?;
    let [x, gamma, beta] = [&x, &gamma, &beta].map(|view| view.cast::<T::Real>());
    // In cache, two plain passes are quicker than one that updates both moments.
    chain.run(steps![
        reduced([mean], reduce::mean(x)),
        reduced([variance], reduce::mean((x - mean).square())),
        computed(scale, inverse_root(variance, epsilon)),
        assigned(y, ((x - mean) * scale * gamma + beta).cast::<T>()),
    ])
}

/// The gradients of [`layer_norm`].
pub fn layer_norm_backward<T: Float, D: Device>(
    g: impl AsView<T, D>,
    x: impl AsView<T, D>,
    gamma: impl AsView<T, D>,
    epsilon: f64,
) -> Result<NormGradients<T, D>> {
    let (g, x, gamma) = (g.as_view(), x.as_view(), gamma.as_view());
    let axes = [check(x, gamma, epsilon)?];
    expect_shape("the gradient", g.shape(), x.shape())?;
    let (chain, shape, device) = (Chain::new(&x, &axes), x.shape(), x.device());
    let [mean, shift, variance, scale, tilt] = chain.per_line()?;
    let [g, x, gamma] = [&g, &x, &gamma].map(|view| view.cast::<T::Real>());
    let (scaled, normal) = (g * gamma, (x - mean) * scale);
    let mut sums = None;
    let write = |mut dx: ViewMut<T, D>| {
        let slopes = || {
            steps![
                reduced([mean, shift], (reduce::mean(x), reduce::mean(scaled))),
                reduced([variance], reduce::mean((x - mean).square())),
                computed(scale, inverse_root(variance, epsilon)),
                reduced([tilt], reduce::mean(scaled * normal)),
            ]
        };
        let slope = ((scaled - shift - normal * tilt) * scale).cast::<T>();
        if let Some((mut dgamma, mut dbeta)) =
            PartialSums::new(&chain)?.zip(PartialSums::new(&chain)?)
            && chain.try_rows(&steps![
                slopes(),
                dgamma.adding(g * normal),
                dbeta.adding(g),
                assigned(&mut dx, slope),
            ])?
        {
            sums = Some((dgamma.total()?, dbeta.total()?));
            return Ok(());
        }
        let mut means = Tensor::zeros_on(chain.line_shape(), device)?;
        let mut scales = Tensor::zeros_on(chain.line_shape(), device)?;
        chain.run_without_rows(steps![
            slopes(),
            assigned(&mut dx, slope),
            recorded(&mut means.view_mut(), mean),
            recorded(&mut scales.view_mut(), scale),
        ])?;
        let both = (reduce::sum(g * ((x - &means) * &scales)), reduce::sum(g));
        sums = Some(both.try_axes(Vec::from_iter(0..axes[0]))?);
        Ok(())
    };
    // SAFETY: either chain assigns every element.
    let dx = unsafe { written(shape, device, write)? };
    let (dgamma, dbeta) = sums.expect("it succeeded");
    Ok(NormGradients { x: dx, gamma: rounded(dgamma)?, beta: rounded(dbeta)? })
}

/// `gamma x / sqrt(mean(x²) + epsilon)`, over the last axis.
pub fn rms_norm<T: Float, D: Device>(
    x: impl AsView<T, D>,
    gamma: impl AsView<T, D>,
    epsilon: f64,
) -> Result<Tensor<T, D>> {
    let x = x.as_view();
    // SAFETY: it assigns every element.
    unsafe { written(x.shape(), x.device(), |y| rms_norm_into(x, gamma, epsilon, y)) }
}

/// [`rms_norm`], into `y`.
pub fn rms_norm_into<T: Float, D: Device>(
    x: impl AsView<T, D>,
    gamma: impl AsView<T, D>,
    epsilon: f64,
    mut y: impl AsViewMut<T, D>,
) -> Result<()> {
    let (y, x, gamma) = (&mut y.as_view_mut(), x.as_view(), gamma.as_view());
    let axes = [check(x, gamma, epsilon)?];
    expect_shape("the destination", y.shape(), x.shape())?;
    let chain = Chain::new(&x, &axes);
    let [mean_square, scale] = chain.per_line()?;
    let [x, gamma] = [&x, &gamma].map(|view| view.cast::<T::Real>());
    chain.run(steps![
        reduced([mean_square], reduce::mean(x.square())),
        computed(scale, inverse_root(mean_square, epsilon)),
        assigned(y, (x * scale * gamma).cast::<T>()),
    ])
}

/// The gradients of [`rms_norm`], for `x` and for `gamma`.
pub fn rms_norm_backward<T: Float, D: Device>(
    g: impl AsView<T, D>,
    x: impl AsView<T, D>,
    gamma: impl AsView<T, D>,
    epsilon: f64,
) -> Result<(Tensor<T, D>, Tensor<T, D>)> {
    let (g, x, gamma) = (g.as_view(), x.as_view(), gamma.as_view());
    let axes = [check(x, gamma, epsilon)?];
    expect_shape("the gradient", g.shape(), x.shape())?;
    let (chain, shape, device) = (Chain::new(&x, &axes), x.shape(), x.device());
    let [mean_square, scale, tilt] = chain.per_line()?;
    let [g, x, gamma] = [&g, &x, &gamma].map(|view| view.cast::<T::Real>());
    let (scaled, normal) = (g * gamma, x * scale);
    let mut sums = None;
    let write = |mut dx: ViewMut<T, D>| {
        let slopes = || {
            steps![
                reduced([mean_square], reduce::mean(x.square())),
                computed(scale, inverse_root(mean_square, epsilon)),
                reduced([tilt], reduce::mean(scaled * normal)),
            ]
        };
        let slope = ((scaled - normal * tilt) * scale).cast::<T>();
        if let Some(mut dgamma) = PartialSums::new(&chain)?
            && chain.try_rows(&steps![
                slopes(),
                dgamma.adding(g * normal),
                assigned(&mut dx, slope),
            ])?
        {
            sums = Some(dgamma.total()?);
            return Ok(());
        }
        let mut scales = Tensor::zeros_on(chain.line_shape(), device)?;
        chain.run_without_rows(steps![
            slopes(),
            assigned(&mut dx, slope),
            recorded(&mut scales.view_mut(), scale)
        ])?;
        sums = Some((g * (x * &scales)).try_sum_axes(Vec::from_iter(0..axes[0]))?);
        Ok(())
    };
    // SAFETY: either chain assigns every element.
    let dx = unsafe { written(shape, device, write)? };
    Ok((dx, rounded(sums.expect("it succeeded"))?))
}
