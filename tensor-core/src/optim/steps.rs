//! The formulas. Coefficients are worked out in `f64`, and rounded once.

use super::{Adadelta, Adagrad, Adam, FsAdagrad, RmsProp, Sgd};
use crate::nn::staging::expect_shape;
use crate::options::{fraction, non_negative, require};
use crate::{AsView, AsViewMut, Device, Error, Expression, Float, Integer, Reduce, Result, View};
use crate::{tensor, try_tensor};

/// Runs statements that update the state, and then replaces `$w` by the last expression. In all of
/// them `$w` and `$g` have the compute type.
macro_rules! step {
    ($w:ident, $g:ident, [$($state:ident),*], { $($statements:tt)* } => $new:expr) => {{
        let (mut weights, gradient) = ($w.as_view_mut(), $g.as_view());
        expect_shape("the gradient", gradient.shape(), weights.shape())?;
        $(
            let mut $state = $state.as_view_mut();
            expect_shape(concat!("the state `", stringify!($state), "`"), $state.shape(), weights.shape())?;
        )*
        try_tensor! {
            let $w = weights.cast::<T::Real>();
            let $g = gradient.cast::<T::Real>();
            $($statements)*
            weights = $new.cast::<T>();
        }
    }};
}

/// The share of a running mean that is kept, and the share that a new value gets.
fn shares(name: &str, kept: f64) -> Result<(f64, f64)> {
    Ok((fraction(name, kept)?, 1.0 - kept))
}

/// Gradient descent with momentum and proximal penalties:
/// `m = momentum m + g`, then `w = softshrink(w - rate m, rate l1) / (1 + rate l2)`.
pub fn sgd<T: Float, D: Device>(
    mut w: impl AsViewMut<T, D>,
    g: impl AsView<T, D>,
    mut m: impl AsViewMut<T::Compute, D>,
    options: Sgd,
) -> Result<()> {
    let rate = non_negative("rate", options.rate)?;
    let momentum = fraction("momentum", options.momentum)?;
    let shrink = rate * non_negative("l1", options.l1)?;
    let divisor = 1.0 + rate * non_negative("l2", options.l2)?;
    step!(w, g, [m], { m = momentum * m + g; } => (w - rate * m).softshrink(shrink) / divisor)
}

/// `v += g²`, then `w -= rate g / sqrt(v + epsilon)`.
pub fn adagrad<T: Float, D: Device>(
    mut w: impl AsViewMut<T, D>,
    g: impl AsView<T, D>,
    mut v: impl AsViewMut<T::Compute, D>,
    options: Adagrad,
) -> Result<()> {
    let rate = non_negative("rate", options.rate)?;
    let epsilon = non_negative("epsilon", options.epsilon)?;
    step!(w, g, [v], { v += g * g; } => w - rate * g / (v + epsilon).sqrt())
}

/// `v = rho v + (1 - rho) g²`, then `w -= rate g / sqrt(v + epsilon)`.
pub fn rmsprop<T: Float, D: Device>(
    mut w: impl AsViewMut<T, D>,
    g: impl AsView<T, D>,
    mut v: impl AsViewMut<T::Compute, D>,
    options: RmsProp,
) -> Result<()> {
    let rate = non_negative("rate", options.rate)?;
    let epsilon = non_negative("epsilon", options.epsilon)?;
    let (kept, gain) = shares("rho", options.rho)?;
    step!(w, g, [v], { v = kept * v + gain * g * g; } => w - rate * g / (v + epsilon).sqrt())
}

/// As [`rmsprop`], with each element's step multiplied by its `scale`. That grows while the gradient
/// keeps the `sign` that it last had, and shrinks otherwise. Start `scale` at 1.
pub fn rmsprop_adaptive<T: Float, D: Device>(
    mut w: impl AsViewMut<T, D>,
    g: impl AsView<T, D>,
    mut v: impl AsViewMut<T::Compute, D>,
    mut scale: impl AsViewMut<T::Compute, D>,
    mut sign: impl AsViewMut<T::Compute, D>,
    options: RmsProp,
) -> Result<()> {
    let rate = non_negative("rate", options.rate)?;
    let epsilon = non_negative("epsilon", options.epsilon)?;
    let (kept, gain) = shares("rho", options.rho)?;
    let up = non_negative("increase", options.increase)?;
    let down = fraction("decrease", options.decrease)?;
    let most = non_negative("max_scale", options.max_scale)?;
    let least = non_negative("min_scale", options.min_scale)?;
    step!(w, g, [v, scale, sign], {
        v = kept * v + gain * g * g;
        scale = if sign * g > 0.0 { (scale * up).minimum(most) } else { (scale * down).maximum(least) };
        sign = g.sign();
    } => w - rate * scale * g / (v + epsilon).sqrt())
}

/// The mean of `scale / sqrt(v + epsilon)`: what the last step of [`adagrad`] or [`rmsprop`]
/// multiplied the gradient by, besides the rate. `scale` is that of [`rmsprop_adaptive`], or `None`.
pub fn mean_multiplier<R: Float, D: Device>(
    v: impl AsView<R, D>,
    scale: Option<View<R, D>>,
    epsilon: f64,
) -> Result<R::Compute> {
    let (v, epsilon) = (v.as_view(), non_negative("epsilon", epsilon)?);
    let root = tensor!((v + epsilon).sqrt());
    match scale {
        Some(scale) => expect_shape("the scale", scale.shape(), v.shape())
            .and_then(|()| (scale / root).try_mean()),
        None => root.recip().try_mean(),
    }
}

/// The share of the mean that is kept, and the share that the gradient gets.
fn momentum_shares(beta1: f64, unit_gain: bool) -> Result<(f64, f64)> {
    shares("beta1", beta1).map(|(kept, gain)| (kept, if unit_gain { gain } else { 1.0 }))
}

/// `1 - beta^step`: the weight that a running mean from zero has gathered.
fn gathered(name: &str, beta: f64, step: u64) -> Result<f64> {
    if step == 0 {
        return Err(Error::Argument("step is 0, but steps count from 1".into()));
    }
    require((0.0..1.0).contains(&beta), name, beta, "at least 0 and below 1")?;
    Ok(1.0 - beta.powf(step as f64))
}

/// Step number `step`, from 1, of Adam: `m` and `v` are running means of `g` and `g²`, and
/// `w -= rate m̂ / (sqrt(v̂) + epsilon)`, where a hat divides by `1 - beta^step`.
pub fn adam<T: Float, D: Device>(
    mut w: impl AsViewMut<T, D>,
    g: impl AsView<T, D>,
    mut m: impl AsViewMut<T::Compute, D>,
    mut v: impl AsViewMut<T::Compute, D>,
    step: u64,
    options: Adam,
) -> Result<()> {
    let rate = non_negative("rate", options.rate)? / gathered("beta1", options.beta1, step)?;
    let unbias = gathered("beta2", options.beta2, step)?.sqrt().recip();
    let epsilon = non_negative("epsilon", options.epsilon)?;
    let (kept1, gain1) = momentum_shares(options.beta1, options.unit_gain)?;
    let (kept2, gain2) = shares("beta2", options.beta2)?;
    step!(w, g, [m, v], {
        m = kept1 * m + gain1 * g;
        v = kept2 * v + gain2 * g * g;
    } => w - rate * m / (v.sqrt() * unbias + epsilon))
}

/// As [`adam`], with `v = max(beta2 v, |g|)` in place of `sqrt(v̂)`.
pub fn adamax<T: Float, D: Device>(
    mut w: impl AsViewMut<T, D>,
    g: impl AsView<T, D>,
    mut m: impl AsViewMut<T::Compute, D>,
    mut v: impl AsViewMut<T::Compute, D>,
    step: u64,
    options: Adam,
) -> Result<()> {
    let rate = non_negative("rate", options.rate)? / gathered("beta1", options.beta1, step)?;
    let beta2 = fraction("beta2", options.beta2)?;
    let epsilon = non_negative("epsilon", options.epsilon)?;
    let (kept, gain) = momentum_shares(options.beta1, options.unit_gain)?;
    step!(w, g, [m, v], {
        m = kept * m + gain * g;
        v = (beta2 * v).maximum(g.abs());
    } => w - rate * m / (v + epsilon))
}

/// `v` is a running mean of `g²`, `m` one of `g min(scale / sqrt(v), 10)`, and `w -= rate m`.
pub fn fs_adagrad<T: Float, D: Device>(
    mut w: impl AsViewMut<T, D>,
    g: impl AsView<T, D>,
    mut m: impl AsViewMut<T::Compute, D>,
    mut v: impl AsViewMut<T::Compute, D>,
    options: FsAdagrad,
) -> Result<()> {
    let rate = non_negative("rate", options.rate)?;
    let scale = require(options.scale > 0.0, "scale", options.scale, "positive")?;
    let (kept1, gain1) = momentum_shares(options.beta1, options.unit_gain)?;
    let (kept2, gain2) = shares("beta2", options.beta2)?;
    step!(w, g, [m, v], {
        v = kept2 * v + gain2 * g * g;
        m = kept1 * m + gain1 * g * (scale / v.sqrt()).minimum(10.0);
    } => w - rate * m)
}

/// `v` and `x` are running means of `g²` and `d²`, where `d = g sqrt(x + epsilon) / sqrt(v + epsilon)`,
/// and `w -= rate d`.
pub fn adadelta<T: Float, D: Device>(
    mut w: impl AsViewMut<T, D>,
    g: impl AsView<T, D>,
    mut v: impl AsViewMut<T::Compute, D>,
    mut x: impl AsViewMut<T::Compute, D>,
    options: Adadelta,
) -> Result<()> {
    let rate = non_negative("rate", options.rate)?;
    let epsilon = non_negative("epsilon", options.epsilon)?;
    let (kept, gain) = shares("rho", options.rho)?;
    step!(w, g, [v, x], {
        v = kept * v + gain * g * g;
        let d = g * ((x + epsilon) / (v + epsilon)).sqrt();
        x = kept * x + gain * d * d;
    } => w - rate * d)
}

/// Brings the state of [`adadelta`] up to date for rows that have missed steps with no gradient:
/// row `i` of `v` and `x` is multiplied by `rho^idle[i]`.
pub fn adadelta_catch_up<R: Float, I: Integer, D: Device>(
    mut v: impl AsViewMut<R, D>,
    mut x: impl AsViewMut<R, D>,
    idle: impl AsView<I, D>,
    options: Adadelta,
) -> Result<()> {
    let (mut v, mut x, idle) = (v.as_view_mut(), x.as_view_mut(), idle.as_view());
    let rho = fraction("rho", options.rho)?;
    expect_shape("the tensor of idle counts", idle.shape(), &[v.shape()[v.raw().layout.axis(0)?]])?;
    let idle = (1..v.rank()).try_fold(idle, |idle, _| idle.try_unsqueeze(1))?.cast::<f64>();
    let decay = tensor!(idle.constant(rho).powf(idle.maximum(0.0))).cast::<R>().try_eval()?;
    try_tensor! {
        v *= decay;
        x *= decay;
    }
}
