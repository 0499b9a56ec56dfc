//! The activation functions of neural networks, and their kin.

use super::coefficients::{EXP, GELU, SIGMOID};
use super::exp::{exp, exp_m1_of_negative, lift, reduce};
use super::extended::Extended;
use super::float::{add_multiple, at_least, at_most, bias, flip_sign, pick, polynomial};
use super::float::{scaled_polynomial, two_to, within};
use super::log::ln_1p_of_fraction;
use crate::lanes::Real;
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, SQRT_2};

/// `x`, or +0 if that is greater. NaN stays.
#[inline(always)]
pub fn relu<R: Real>(x: R) -> R {
    R::select(x.le(x.splat(0.0)), x.splat(0.0), x)
}

/// `positive` where `x > 0`, else `other`.
#[inline(always)]
pub fn if_positive<R: Real>(x: R, positive: R, other: R) -> R {
    R::select(x.splat(0.0).lt(x), positive, other)
}

/// `x` where it is positive, else `alpha (e^x - 1)`.
#[inline(always)]
pub fn elu<R: Real>(x: R, alpha: R) -> R {
    if_positive(x, x, alpha * exp_m1_of_negative(x))
}

/// Moves `x` toward 0 by `threshold`, stopping there.
#[inline(always)]
pub fn softshrink<R: Real>(x: R, threshold: R) -> R {
    // Adding 0 makes -0 positive, so that it moves as +0 does.
    R::select(x.abs().le(threshold), x.splat(0.0), x - flip_sign(threshold, x + 0.0))
}

/// 0 where `|x| < threshold`, else `x`.
#[inline(always)]
pub fn hardshrink<R: Real>(x: R, threshold: R) -> R {
    R::select(x.abs().lt(threshold), x.splat(0.0), x)
}

/// `x / (1 + |x|)`.
#[inline(always)]
pub fn softsign<R: Real>(x: R) -> R {
    let size = at_most(x.abs(), 1e30);
    flip_sign(size / (size + 1.0), x)
}

/// `1 / (1 + e^-x)`.
#[inline(always)]
pub fn sigmoid<R: Real>(x: R) -> R {
    let (numerator, denominator) = sigmoid_fraction(x);
    numerator / denominator
}

/// `x sigmoid(x)`.
#[inline(always)]
pub fn silu<R: Real>(x: R) -> R {
    gated(x, x)
}

/// `x (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2`, as a sigmoid, which does not cancel.
#[inline(always)]
pub fn gelu_tanh<R: Real>(x: R) -> R {
    const LINEAR: f64 = SQRT_2 * FRAC_2_SQRT_PI;
    gated(x, x * add_multiple(x.splat(LINEAR), x * x, LINEAR * 0.044715))
}

/// `x Φ(x)`, where Φ is the normal distribution function.
#[inline(always)]
pub fn gelu<R: Real>(x: R) -> R {
    // At this bound a factor of the gap is 0.
    let (size, lift) = (at_most(x.abs(), pick::<R>(14.5, 38.64)), lift(x));
    let exponent = Extended::product(size * -0.5, size);
    let (n, r) = reduce(exponent.high, 2 * bias::<R>() - lift);
    let u = size / (size + 4.0);
    // |x| Φ(-|x|), which is what separates the result from `relu`.
    let factor = u * polynomial(u - 0.5, GELU);
    let gap = n.scale(factor * scaled_polynomial(r + exponent.low, EXP, two_to(lift)));
    flip_sign((at_least(x, 0.0) - gap).abs(), x)
}

/// `ln(1 + e^x)`.
#[inline(always)]
pub fn softplus<R: Real>(x: R) -> R {
    at_least(x, 0.0) + ln_1p_of_fraction(exp(-x.abs()))
}

/// `ln(e^a + e^b)`.
#[inline(always)]
pub fn logaddexp<R: Real>(a: R, b: R) -> R {
    // Equal infinities have no difference.
    let distance = R::select(a.eq(b), a.splat(0.0), (a - b).abs());
    a.greater(b) + ln_1p_of_fraction(exp(-distance))
}

/// `x sigmoid(gate)`, for a gate with the sign of `x` and at least its size.
#[inline(always)]
fn gated<R: Real>(x: R, gate: R) -> R {
    // Multiplying before dividing keeps the bits that a subnormal sigmoid would lose.
    let (numerator, denominator) = sigmoid_fraction(gate);
    let product = at_least(x, sigmoid_floor::<R>()) * numerator / denominator;
    R::select(x.splat(sigmoid_ceiling::<R>()).lt(gate), x, product)
}

/// The power of 2 that a [`sigmoid_fraction`] is scaled by.
#[inline(always)]
const fn sigmoid_shift<R: Real>() -> i64 {
    if R::DOUBLE { 128 } else { 64 }
}

/// Here `x sigmoid(x)` rounds to 0, and the numerator is 0 itself, which saves a slow underflow.
#[inline(always)]
const fn sigmoid_floor<R: Real>() -> f64 {
    -(bias::<R>() + sigmoid_shift::<R>()) as f64 * LN_2
}

/// Above this, the sigmoid rounds to 1.
#[inline(always)]
const fn sigmoid_ceiling<R: Real>() -> f64 {
    pick::<R>(20.0, 40.0)
}

/// The sigmoid as a fraction. Both parts are scaled up, so only dividing underflows.
#[inline(always)]
fn sigmoid_fraction<R: Real>(x: R) -> (R, R) {
    let shift = sigmoid_shift::<R>();
    let x = within(x, sigmoid_floor::<R>(), sigmoid_ceiling::<R>());
    let (n, r) = reduce(x, bias::<R>() + shift);
    // With u = r + r coth(r/2), e^r is u / (u - 2r). That shares its division with e^x / (e^x + 1).
    let (square, power) = (r * r, n.as_exponent());
    let u = square.mul_add(polynomial(square, SIGMOID), r) + 2.0;
    (power * u, (power + two_to(shift)).mul_add(u, r * -two_to(shift + 1)))
}
