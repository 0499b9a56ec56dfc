//! Losses that add up one term for each feature of a sample: the last axis.

use super::samples::{floor, per_sample};
use super::staging::expect_shape;
use crate::{AsView, Device, Expression, Float, Reduce, Result, Tensor, tensor};

/// Defines a loss and its gradient from one term and its slope, both in the compute type.
macro_rules! losses {
    ($(
        $(#[$doc:meta])* $name:ident($x:ident, $t:ident) $(with $floor:ident)? = { $($term:tt)* }
        $(#[$backward_doc:meta])* $backward:ident = { $($slope:tt)* }
    )*) => {$(
        $(#[$doc])*
        pub fn $name<T: Float, D: Device>($x: impl AsView<T, D>, $t: impl AsView<T, D>) -> Result<Tensor<T, D>> {
            let ($x, $t) = ($x.as_view(), $t.as_view());
            expect_shape("the target", $t.shape(), $x.shape())?;
            $(let $floor = floor::<T>();)?
            let ($x, $t) = ($x.cast::<T::Real>(), $t.cast::<T::Real>());
            crate::expr::rounded(tensor!($($term)*).try_sum_axes([-1])?)
        }

        #[doc = concat!("The gradient of [`", stringify!($name), "`]:")]
        $(#[$backward_doc])*
        pub fn $backward<T: Float, D: Device>(
            g: impl AsView<T, D>,
            $x: impl AsView<T, D>,
            $t: impl AsView<T, D>,
        ) -> Result<Tensor<T, D>> {
            let ($x, $t) = ($x.as_view(), $t.as_view());
            expect_shape("the target", $t.shape(), $x.shape())?;
            $(let $floor = floor::<T>();)?
            (per_sample(g.as_view(), $x.shape())? * tensor!($($slope)*)).try_eval()
        }
    )*};
}

losses! {
    /// For each sample, `-Σ (t ln p + (1 - t) ln(1 - p))`. A probability below the smallest normal
    /// float counts as that, so the loss is finite at 0 and 1.
    binary_cross_entropy(p, t) with floor = {
        -t * p.maximum(floor).ln() - (1.0 - t) * (-p).ln_1p().maximum(floor.ln())
    }
    /// `g (p - t) / (p (1 - p))`, with the same floor under the divisor.
    binary_cross_entropy_backward = { (p - t) / (p * (1.0 - p)).maximum(floor) }

    /// [`binary_cross_entropy`] of `sigmoid(x)`, accurate for logits of any size.
    binary_cross_entropy_with_logits(x, t) = {
        // This is `softplus(x) - t x`, without its cancellation or `0 * inf`.
        let wrong = if x > 0.0 { 1.0 - t } else { t };
        (-x.abs()).softplus() + if wrong == 0.0 { 0.0 } else { wrong * x.abs() }
    }
    /// `g (sigmoid(x) - t)`.
    binary_cross_entropy_with_logits_backward = { x.sigmoid() - t }

    /// For each sample, `Σ (x - t)²`, not halved.
    #[doc(alias = "mse_loss")]
    squared_error(x, t) = { (x - t).square() }
    /// `2 g (x - t)`.
    squared_error_backward = { 2.0 * (x - t) }

    /// For each sample, the sum of `d² / 2` where `d = |x - t|` is below 1, and of `d - 1/2` elsewhere.
    #[doc(alias = "huber_loss")]
    smooth_l1(x, t) = {
        let d = (x - t).abs();
        if d < 1.0 { 0.5 * d * d } else { d - 0.5 }
    }
    /// `g clamp(x - t, -1, 1)`.
    smooth_l1_backward = { (x - t).clamp(-1.0, 1.0) }
}

/// For each sample, the share of classes where `p >= threshold` disagrees with `t >= 0.5`.
pub fn multilabel_error<T: Float, D: Device>(
    p: impl AsView<T, D>,
    t: impl AsView<T, D>,
    threshold: f64,
) -> Result<Tensor<T, D>> {
    let (p, t) = (p.as_view(), t.as_view());
    expect_shape("the target", t.shape(), p.shape())?;
    tensor!((p >= threshold) != (t >= 0.5)).cast::<T>().try_mean_axes([-1])
}
