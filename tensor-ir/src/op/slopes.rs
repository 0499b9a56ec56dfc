//! The derivative rules that are too long for their rows.
//!
//! None subtracts nearly equal numbers in a tail, and none multiplies 0 by an infinite argument.

use super::Term;
use crate::{Machine, Type};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, SQRT_2};

/// Beyond this `e^(-x²/2)` is 0 in every type.
const GAUSSIAN_END: f64 = 40.0;
/// Beyond this `x e^-x` is 0 in every type.
const EXPONENTIAL_END: f64 = 800.0;

/// `t` where `x` wins over `other`, and half of it at a tie.
#[inline(always)]
pub fn of_greater<'m, M: Machine, T: Type>(
    t: Term<'m, M, T>,
    x: Term<'m, M, T>,
    other: Term<'m, M, T>,
) -> Term<'m, M, T> {
    t.where_else(x.gt(other), (t * 0.5).only(x.equal(other)))
}

/// `t / divisor`, for a slope that is infinite where the value is finite. An argument that is held
/// there, as by `relu` or `clamp`, gives 0 and not NaN.
#[inline(always)]
pub fn steep<'m, M: Machine, T: Type>(
    t: Term<'m, M, T>,
    divisor: Term<'m, M, T>,
) -> Term<'m, M, T> {
    (t / divisor).only(!(t.equal(0.0) & divisor.equal(0.0)))
}

/// `t e x^(e - 1)`: 0 for `e = 0` even at `x = 0`, and a root is as [`steep`].
#[inline(always)]
pub fn powf<'m, M: Machine, T: Type>(
    t: Term<'m, M, T>,
    x: Term<'m, M, T>,
    e: Term<'m, M, T>,
) -> Term<'m, M, T> {
    let is_held = t.equal(0.0) & x.equal(0.0) & e.lt(1.0);
    (t * (e * x.powf(e - 1.0))).only(e.not_equal(0.0) & !is_held)
}

/// `t x / length`: 0 at the origin, and `±t` for an infinite `x`.
#[inline(always)]
pub fn hypot<'m, M: Machine, T: Type>(
    t: Term<'m, M, T>,
    x: Term<'m, M, T>,
    length: Term<'m, M, T>,
) -> Term<'m, M, T> {
    (t * x.sign().where_else(x.is_infinite(), x / length)).only(length.not_equal(0.0))
}

/// `sigmoid(x) sigmoid(-x)`.
#[inline(always)]
pub fn sigmoid<M: Machine, T: Type>(x: Term<'_, M, T>) -> Term<'_, M, T> {
    // Not `abs`, whose slope of 0 at 0 would spoil higher derivatives there.
    let small = x.where_else(x.lt(0.0), -x).exp();
    small / (small + 2.0).mul_add(small, 1.0)
}

/// `e^(scale x²)`, for a negative power of 2 as the scale.
#[inline(always)]
fn gaussian<M: Machine, T: Type>(x: Term<'_, M, T>, scale: f64) -> Term<'_, M, T> {
    // The exponential would magnify the rounding error of the square, so that is put back.
    let scaled = x * scale;
    let exponent = scaled * x;
    let rough = exponent.exp();
    rough.mul_add(scaled.mul_add(x, -exponent), rough)
}

/// `2 e^(-x²) / √π`.
#[inline(always)]
pub fn erf<M: Machine, T: Type>(x: Term<'_, M, T>) -> Term<'_, M, T> {
    gaussian(x.clamp(-GAUSSIAN_END, GAUSSIAN_END), -1.0) * FRAC_2_SQRT_PI
}

/// `Φ(x) + x φ(x)`.
#[inline(always)]
pub fn gelu<M: Machine, T: Type>(x: Term<'_, M, T>) -> Term<'_, M, T> {
    let x = x.clamp(-GAUSSIAN_END, GAUSSIAN_END);
    let below = (x * -FRAC_1_SQRT_2).erfc() * 0.5;
    (x * (FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0)).mul_add(gaussian(x, -0.5), below)
}

/// That of `x sigmoid(gate)`, where the gate is a cubic in `x`.
#[inline(always)]
pub fn gelu_tanh<M: Machine, T: Type>(x: Term<'_, M, T>) -> Term<'_, M, T> {
    const LINEAR: f64 = SQRT_2 * FRAC_2_SQRT_PI;
    const CUBIC: f64 = LINEAR * 0.044715;
    let x = x.clamp(-GAUSSIAN_END, GAUSSIAN_END);
    let gate = x * x.square().mul_add(CUBIC, LINEAR);
    (x * x.square().mul_add(3.0 * CUBIC, LINEAR)).mul_add(sigmoid(gate), gate.sigmoid())
}

/// That of `x sigmoid(x)`.
#[inline(always)]
pub fn silu<M: Machine, T: Type>(x: Term<'_, M, T>) -> Term<'_, M, T> {
    let x = x.clamp(-EXPONENTIAL_END, EXPONENTIAL_END);
    x.mul_add(sigmoid(x), x.sigmoid())
}

/// That of `ln(e^x + e^other)` by `x`.
#[inline(always)]
pub fn logaddexp<'m, M: Machine, T: Type>(
    x: Term<'m, M, T>,
    other: Term<'m, M, T>,
) -> Term<'m, M, T> {
    // Equal infinities have no difference.
    (x - other).only(!(x.equal(other) & x.is_infinite())).sigmoid()
}

/// `x / (x² + other²)`, without overflow, and 0 at the origin.
#[inline(always)]
pub fn atan2<'m, M: Machine, T: Type>(x: Term<'m, M, T>, other: Term<'m, M, T>) -> Term<'m, M, T> {
    let radius = x.hypot(other);
    (x / radius / radius).only(radius.not_equal(0.0) & !radius.is_infinite())
}

/// `n x^(n - 1)`, and 0 for `n = 0` even at `x = 0`.
#[inline(always)]
pub fn powi<'m, M: Machine, T: Type>(x: Term<'m, M, T>, n: Term<'m, M, i32>) -> Term<'m, M, T> {
    // The least `n` must not wrap round to the greatest.
    (n.cast::<T>() * x.powi((n - 1.0).minimum(n))).only(n.not_equal(0.0))
}
