//! Losses and errors of classifiers that choose one class.
//!
//! A target is integers, a class for each sample; or floats, a weight for each class, which are
//! scaled to sum to 1. A sample whose weights sum to 0 has no loss and no gradient.
#![allow(unsafe_code, reason = "results are written into fresh memory")]

use super::chain::{Chain, assigned, computed, recorded, reduced, steps, summed};
use super::samples::{Classes, floor, per_sample, split_samples};
use super::softmax::{highest, ln_lowered, raised_exp};
use super::staging::{expect_shape, written_like};
use crate::expr::rounded;
use crate::{AsView, AsViewMut, Device, Error, Expression, Float, Integer, Number, Reduce, Result};
use crate::{Expr, Node, Tensor, View, reduce, tensor, try_tensor};
use tensor_ir::Kind;

const fn is_weights<U: Number>() -> bool {
    matches!(U::DTYPE.kind(), Kind::Float)
}

/// Each sample's score for its class, as a column. `ids` holds integers.
fn at_labels<T: Float, I: Number, D: Device>(
    scores: View<T, D>,
    ids: View<I, D>,
) -> Result<Tensor<T, D>> {
    expect_shape("the tensor of labels", ids.shape(), split_samples(scores.shape())?.0)?;
    scores.gather(-1, &ids.try_unsqueeze(-1)?.cast::<i64>().try_eval()?)
}

/// The sum of each sample's weights, as a column.
fn weight_totals<R: Float, U: Number, D: Device>(
    weights: View<U, D>,
    scores: &[usize],
) -> Result<Tensor<R, D>> {
    expect_shape("the target", weights.shape(), scores)?;
    weights.cast::<R>().try_sum_keepdims([-1])
}

/// Weights scaled to sum to 1, or zeros. It divides, because the reciprocal of a tiny total overflows.
fn shares<R: Float, U: Number, D: Device>(
    weights: View<U, D>,
    totals: Expr<R, D, impl Node>,
) -> Expr<R, D, impl Node> {
    totals.equal(R::ZERO).condition(totals, weights.cast::<R>() / totals)
}

/// The cross-entropy of each sample, from logits: `-Σ t log_softmax(x)` over the last axis.
///
/// `target` is integer classes, in the shape of the other axes; or float weights, in the shape of
/// `x`, which are scaled to sum to 1. A class of weight 0 adds nothing, even if its logit is -∞.
///
/// ```
/// use tensor_core::{nn, prelude::*};
///
/// let logits = Tensor::from([[0.0f32, 0.0], [-100.0, 100.0]]);
/// let loss = nn::cross_entropy(&logits, &Tensor::from([1i64, 0]))?;
/// assert_eq!(loss.to_vec(), [2f32.ln(), 200.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
pub fn cross_entropy<T: Float, U: Number, D: Device>(
    x: impl AsView<T, D>,
    target: impl AsView<U, D>,
) -> Result<Tensor<T, D>> {
    let (x, target) = (x.as_view(), target.as_view());
    let mut loss = Tensor::zeros_on(split_samples(x.shape())?.0, x.device())?;
    let (column, axes) = (&mut loss.try_unsqueeze_mut(-1)?, [x.rank() as isize - 1]);
    let chain = Chain::new(&x, &axes);
    let logits = (&x).cast::<T::Real>();
    let [peak, total] = chain.per_line()?;
    let find_peak = reduced([peak], highest(logits));
    let find_total = reduced([total], reduce::sum(raised_exp(logits - peak)));
    if const { is_weights::<U>() } {
        expect_shape("the target", target.shape(), x.shape())?;
        let [weight, ln_total, sum] = chain.per_line()?;
        let t = shares(target, weight);
        let terms = tensor!(if t == 0.0 { 0.0 } else { t * (peak - logits + ln_total) });
        chain.run(steps![
            reduced([weight], reduce::sum(target.cast::<T::Real>())),
            find_peak,
            find_total,
            computed(ln_total, ln_lowered(total)),
            reduced([sum], reduce::sum(terms)),
            recorded(column, sum.cast::<T>()),
        ])?;
    } else {
        let chosen = at_labels(x, target)?;
        let [ln_total] = chain.per_line()?;
        let entropy = peak - chosen.cast::<T::Real>() + ln_total;
        chain.run(steps![
            find_peak,
            find_total,
            computed(ln_total, ln_lowered(total)),
            recorded(column, entropy.cast::<T>())
        ])?;
    }
    Ok(loss)
}

/// The gradient of [`cross_entropy`]: `g (softmax(x) - t)`.
///
/// For every loss, `g` has one element for each sample, or has rank 0.
pub fn cross_entropy_backward<T: Float, U: Number, D: Device>(
    g: impl AsView<T, D>,
    x: impl AsView<T, D>,
    target: impl AsView<U, D>,
) -> Result<Tensor<T, D>> {
    let x = x.as_view();
    // SAFETY: it assigns every element.
    unsafe { written_like(&x, |dx| cross_entropy_backward_into(g, x, target, dx)) }
}

/// [`cross_entropy_backward`], into `dx`.
pub fn cross_entropy_backward_into<T: Float, U: Number, D: Device>(
    g: impl AsView<T, D>,
    x: impl AsView<T, D>,
    target: impl AsView<U, D>,
    mut dx: impl AsViewMut<T, D>,
) -> Result<()> {
    let (dx, x, target) = (&mut dx.as_view_mut(), x.as_view(), target.as_view());
    expect_shape("the destination", dx.shape(), x.shape())?;
    let (g, axes) = (per_sample(g.as_view(), x.shape())?, [x.rank() as isize - 1]);
    let chain = Chain::new(&x, &axes);
    let logits = (&x).cast::<T::Real>();
    let [peak, total, scale] = chain.per_line()?;
    let (find_peak, find_scale) =
        (reduced([peak], highest(logits)), computed(scale, total.recip()));
    let (g, powers) = (chain.column(&g).cast::<T::Real>(), raised_exp(logits - peak));
    macro_rules! run {
        ($run:ident, $find_total:expr, $powers:expr) => {
            if const { is_weights::<U>() } {
                expect_shape("the target", target.shape(), x.shape())?;
                let ([weight], t) = (chain.per_line()?, (&target).cast::<T::Real>());
                let p = $powers * scale;
                let slope = tensor!(if weight == 0.0 { 0.0 } else { p - t / weight });
                let find_weight = reduced([weight], reduce::sum(t));
                let write = assigned(dx, (g * slope).cast::<T>());
                chain.$run(steps![find_weight, find_peak, $find_total, find_scale, write])
            } else {
                let Classes { ids, all } = Classes::new(target, x.shape())?;
                let ids = ids.view();
                let slope = $powers * scale - all.equal(chain.column(&ids)).cast::<T::Real>();
                let write = assigned(dx, (g * slope).cast::<T>());
                chain.$run(steps![find_peak, $find_total, find_scale, write])
            }
        };
    }
    if const { D::IS_HOST } && !chain.has_room_to_keep() {
        return run!(run_without_rows, reduced([total], reduce::sum(powers)), powers);
    }
    let powers = chain.keep(powers);
    run!(run, summed(total, powers), powers)
}

/// As [`cross_entropy`], but from probabilities: `-Σ t ln p`. A probability below the smallest
/// normal float counts as that, so the loss is finite.
pub fn cross_entropy_of_probs<T: Float, U: Number, D: Device>(
    p: impl AsView<T, D>,
    target: impl AsView<U, D>,
) -> Result<Tensor<T, D>> {
    let (p, target, floor) = (p.as_view(), target.as_view(), floor::<T>());
    if const { is_weights::<U>() } {
        let totals = weight_totals::<T::Real, U, D>(target, p.shape())?;
        let (p, t) = (p.cast::<T::Real>(), shares(target, totals.expr()));
        rounded(tensor!(-t * p.maximum(floor).ln()).try_sum_axes([-1])?)
    } else {
        let chosen = at_labels(p, target)?;
        let chosen = chosen.try_squeeze(-1)?;
        tensor!(-chosen.maximum(floor).ln()).try_eval()
    }
}

/// The gradient of [`cross_entropy_of_probs`]: `-g t / p`, with the same floor under `p`.
pub fn cross_entropy_of_probs_backward<T: Float, U: Number, D: Device>(
    g: impl AsView<T, D>,
    p: impl AsView<T, D>,
    target: impl AsView<U, D>,
) -> Result<Tensor<T, D>> {
    let (p, target, floor) = (p.as_view(), target.as_view(), floor::<T>());
    let g = per_sample(g.as_view(), p.shape())?;
    if const { is_weights::<U>() } {
        let totals = weight_totals::<T::Real, U, D>(target, p.shape())?;
        let (g, p, t) = (g.cast::<T::Real>(), p.cast::<T::Real>(), shares(target, totals.expr()));
        tensor!(-g * t / p.maximum(floor)).cast::<T>().try_eval()
    } else {
        let Classes { ids, all } = Classes::new(target, p.shape())?;
        tensor!(if all == ids { -g / p.maximum(floor) } else { 0.0 }).try_eval()
    }
}

/// What the logarithm of a score that is not positive counts as.
const LN_OF_NOTHING: f64 = -40.0;

/// Cross-entropy of unnormalised scores, with a penalty that teaches them to sum to 1:
/// `-ln p[id] + ln Z + alpha ln² Z`, where `Z = Σ p`. The logarithm of 0 or less counts as -40.
pub fn self_norm_cross_entropy<T: Float, I: Integer, D: Device>(
    p: impl AsView<T, D>,
    ids: impl AsView<I, D>,
    alpha: f64,
) -> Result<Tensor<T, D>> {
    let p = p.as_view();
    let chosen = at_labels(p, ids.as_view())?;
    let (chosen, z) =
        (chosen.try_squeeze(-1)?.cast::<T::Real>(), p.cast::<T::Real>().try_sum_axes([-1])?);
    let loss = tensor! {
        let ln_z = if z <= 0.0 { LN_OF_NOTHING } else { z.ln() };
        ln_z + alpha * ln_z * ln_z - if chosen <= 0.0 { LN_OF_NOTHING } else { chosen.ln() }
    };
    loss.cast::<T>().try_eval()
}

/// The gradient of [`self_norm_cross_entropy`]: `g ((1 + 2 alpha ln Z) / Z - 1 / p)`, the last term
/// only at the sample's class.
pub fn self_norm_cross_entropy_backward<T: Float, I: Integer, D: Device>(
    g: impl AsView<T, D>,
    p: impl AsView<T, D>,
    ids: impl AsView<I, D>,
    alpha: f64,
) -> Result<Tensor<T, D>> {
    let p = p.as_view();
    let Classes { ids, all } = Classes::new(ids.as_view(), p.shape())?;
    let (g, p) = (per_sample(g.as_view(), p.shape())?.cast::<T::Real>(), p.cast::<T::Real>());
    let mut z = p.try_sum_keepdims([-1])?;
    try_tensor!(z = (1.0 + 2.0 * alpha * if z <= 0.0 { LN_OF_NOTHING } else { z.ln() }) / z)?;
    tensor!(g * if all == ids { z - p.recip() } else { z }).cast::<T>().try_eval()
}

/// For each sample, 0 if its class is among the `k` that `topk` would give, and otherwise 1.
pub fn topk_error<T: Float, I: Integer, D: Device>(
    x: impl AsView<T, D>,
    ids: impl AsView<I, D>,
    k: usize,
) -> Result<Tensor<T, D>> {
    let x = x.as_view();
    let Classes { ids, all } = Classes::new(ids.as_view(), x.shape())?;
    if k > all.len() {
        return Err(Error::Argument(format!("k is {k}, but there are only {} classes", all.len())));
    }
    let own = x.gather(-1, &ids)?;
    let is_ahead = tensor! {
        let is_tied = x == own || (x.is_nan() && own.is_nan());
        if is_tied { all < ids } else { x > own || x.is_nan() }
    };
    is_ahead.try_sum_axes([-1])?.ge(k as i64).cast::<T>().try_eval()
}
