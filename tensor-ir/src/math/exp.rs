//! Exponentials. Each writes its argument as `n ln 2 + r` and scales a polynomial in `r` by 2^n.

use super::coefficients::{EXP, EXP_TAIL, EXP2, LN_2};
use super::extended::Extended;
use super::float::{
    Table, Whole, add_multiple, at_least, bias, flip_sign, pick, polynomial, within,
};
use crate::lanes::Real;
use std::f64::consts::LOG2_E;

/// e^x.
#[inline(always)]
pub fn exp<R: Real>(x: R) -> R {
    exp_times_power(in_range(x), 0)
}

/// `2^64 e^x` for `x <= 0`, in fewer steps than [`exp`], since it is never subnormal.
///
/// `ln 2` has only a float's precision, which moves `x` by a third of its last place at most. Where
/// `e^x` rounds to 0, the result is any that does so too when it is lowered again.
#[inline(always)]
pub fn raised_exp<R: Real>(x: R) -> R {
    let x = at_least(x, pick::<R>(-110.0, -746.0));
    let n = Whole::nearest_product(x, LOG2_E, bias::<R>() + 64);
    let (r, power) = (add_multiple(x, n.value, -std::f64::consts::LN_2), n.as_exponent());
    let slope =
        const { Table { single: EXP.single.split_at(1).1, double: EXP.double.split_at(1).1 } };
    polynomial(r, slope).mul_add(r * power, power)
}

/// 2^x.
#[inline(always)]
pub fn exp2<R: Real>(x: R) -> R {
    let limit = pick::<R>(250.0, 2040.0);
    let x = within(x, -limit, limit);
    let n = Whole::nearest(x, 2 * bias::<R>());
    n.scale(polynomial(x - n.value, EXP2))
}

/// e^x - 1.
#[inline(always)]
pub fn exp_m1<R: Real>(x: R) -> R {
    let bounded = within(x, -40.0, pick::<R>(88.9, 709.9));
    // Half of the result is computed, because 2^n itself can overflow.
    let (n, r) = reduce_extended(Extended { high: bounded, low: x.splat(-0.0) }, bias::<R>() - 1);
    let power = n.as_exponent();
    let whole = Extended::sum(power, x.splat(-0.5));
    let sum = Extended::product_sum(power, r.high, whole.high);
    let half = sum.plus(power.mul_add(r.low, whole.low)).rounded();
    R::select(x.abs().lt(x.splat(1e-20)), x, half + half)
}

/// e^x - 1, for `x <= 0`, in half the steps of [`exp_m1`] and to a little over 1 ULP.
#[inline(always)]
pub(super) fn exp_m1_of_negative<R: Real>(x: R) -> R {
    let (n, r) = reduce(within(x, -40.0, 1.0), bias::<R>());
    let (curve, power) = (polynomial(r, EXP_TAIL).mul_add(r, x.splat(0.5)), n.as_exponent());
    // The sums would lose the sign of zero.
    flip_sign(power.mul_add((r * curve).mul_add(r, r), power - 1.0).abs(), x)
}

/// Bounds `x` to where `Whole::scale` works, which is well past overflow and underflow.
#[inline(always)]
pub(super) fn in_range<R: Real>(x: R) -> R {
    let limit = pick::<R>(170.0, 1400.0);
    within(x, -limit, limit)
}

/// `e^x * 2^power`, for `x` in range.
#[inline(always)]
pub(super) fn exp_times_power<R: Real>(x: R, power: i64) -> R {
    let (n, r) = reduce(x, 2 * bias::<R>() + power);
    n.scale(polynomial(r, EXP))
}

/// `n` and `r`, where `x = n ln 2 + r`.
#[inline(always)]
pub(super) fn reduce<R: Real>(x: R, offset: i64) -> (Whole<R>, R) {
    let n = Whole::nearest_product(x, LOG2_E, offset);
    let ln_2 = LN_2.of::<R>();
    (n, add_multiple(add_multiple(x, n.value, -ln_2[0]), n.value, -ln_2[1]))
}

/// `n` and `m`, where `e^x = 2^n m`, with a few more bits than a float has.
#[inline(always)]
pub(super) fn exp_extended<R: Real>(x: Extended<R>, power: i64) -> (Whole<R>, Extended<R>) {
    let (n, r) = reduce_extended(x, 2 * bias::<R>() + power);
    (n, Extended::ordered_sum(x.high.splat(1.0), r.high).plus(r.low))
}

/// `n` and `e^r - 1`, where `x = n ln 2 + r`.
#[inline(always)]
fn reduce_extended<R: Real>(x: Extended<R>, offset: i64) -> (Whole<R>, Extended<R>) {
    let n = Whole::nearest_product(x.high, LOG2_E, offset);
    let ln_2 = LN_2.of::<R>();
    let Extended { high: r, low } = Extended::ordered_sum(
        add_multiple(x.high, n.value, -ln_2[0]),
        add_multiple(x.low, n.value, -ln_2[1]),
    );
    let quadratic = Extended::product_sum(r * 0.5, r, r);
    let rest = (r * r * r).mul_add(polynomial(r, EXP_TAIL), low.mul_add(quadratic.high, low));
    (n, quadratic.plus(rest))
}
