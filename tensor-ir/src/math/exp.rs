//! Exponentials. Each writes its argument as `n ln 2 + r` and scales a polynomial in `r` by 2^n.

use super::coefficients::{EXP, EXP_SLOPE, EXP_TAIL, EXP2, LN_2};
use super::extended::Extended;
use super::float::{Whole, add_multiple, at_least, bias, flip_sign, fraction_bits, pick};
use super::float::{polynomial, scaled_polynomial, two_to, within};
use crate::DType;
use crate::lanes::{Int, Real};
use std::f64::consts::{self, LOG2_E};

/// e^x.
#[inline(always)]
pub fn exp<R: Real>(x: R) -> R {
    exp_times_power(x, 0)
}

/// A power of 2 that makes normal every number that does not round to 0, with a bit to spare.
const fn raising(is_double: bool) -> i64 {
    if is_double { 54 } else { 25 }
}

/// The factor that takes a [`raised_exp`] of this type to `e^x`.
pub const fn lowering(dtype: DType) -> f64 {
    two_to(-raising(matches!(dtype, DType::F64)))
}

/// `e^x` divided by the [`lowering`], for `x <= 0`, in fewer steps than [`exp`].
///
/// `ln 2` has only a float's precision, which moves `x` by a third of its last place at most. Far
/// below, it is 0, so that lowering it does not underflow, which is slow.
#[inline(always)]
pub fn raised_exp<R: Real>(x: R) -> R {
    let offset = const { bias::<R>() + raising(R::DOUBLE) };
    let x = at_least(x, -offset as f64 * consts::LN_2);
    let n = Whole::nearest_product(x, LOG2_E, offset);
    let (r, power) = (add_multiple(x, n.value, -consts::LN_2), n.as_exponent());
    polynomial(r, EXP_SLOPE).mul_add(r * power, power)
}

/// 2^x.
#[inline(always)]
pub fn exp2<R: Real>(x: R) -> R {
    let lift = lift(x);
    let offset = 2 * bias::<R>() - lift;
    let x = within(x, -offset as f64, pick::<R>(250.0, 2040.0));
    let n = Whole::nearest(x, offset);
    n.scale(scaled_polynomial(x - n.value, EXP2, two_to(lift)))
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

/// An argument that is well past overflow, and its negative past underflow, but where `Whole::scale` works.
#[inline(always)]
pub(super) const fn far<R: Real>() -> f64 {
    pick::<R>(170.0, 1400.0)
}

/// `e^x * 2^power`, for a small power.
///
/// If every `n` is within half the range of exponents, a shortcut needs no bounds and scales by an
/// addition. Its bits are the same, since its terms differ only by powers of 2.
#[inline(always)]
pub(super) fn exp_times_power<R: Real>(x: R, power: i64) -> R {
    let (half_range, unit) = const { (bias::<R>() / 2 + 1, two_to(1 - fraction_bits::<R>())) };
    // This counts from 2 in its last places, since 2 has only one bit set. Without that bit it would be
    // zero or subnormal, which it never is: log2 e has too many digits to cancel the shifter.
    let shifter = 2.0 + half_range as f64 * unit;
    let shifted = add_multiple(x.splat(shifter), x, LOG2_E * unit);
    let count = shifted.to_bits();
    if count.surely_lacks(const { !(1 << (R::Bits::BITS - 2) | bias::<R>()) }) {
        let r = less_multiple_of_ln_2(x, shifted - shifter, 1.0 / unit);
        let lowered = scaled_polynomial(r, EXP, two_to(power - half_range));
        return R::from_bits(
            lowered.to_bits() + count.shift_left(count.splat(fraction_bits::<R>())),
        );
    }
    let lift = lift(x);
    let offset = 2 * bias::<R>() - lift + power;
    let (n, r) = reduce(within(x, -offset as f64 * consts::LN_2, far::<R>()), offset);
    n.scale(scaled_polynomial(r, EXP, two_to(lift)))
}

/// A power of 2 for the polynomial to take over from `Whole::scale`. A factor of that is then 0 where the
/// result is, which saves a slow underflow. It is even, so that ties round alike on every back end.
/// `like` only names the back end.
#[inline(always)]
pub(super) fn lift<R: Real>(like: R) -> i64 {
    if like.scaled(like).is_some() { 0 } else { (bias::<R>() - raising(R::DOUBLE)) & !1 }
}

/// `n` and `r`, where `x = n ln 2 + r`.
#[inline(always)]
pub(super) fn reduce<R: Real>(x: R, offset: i64) -> (Whole<R>, R) {
    let n = Whole::nearest_product(x, LOG2_E, offset);
    (n, less_multiple_of_ln_2(x, n.value, 1.0))
}

/// `x - n scale ln 2`, for a constant power of 2 as the scale.
#[inline(always)]
fn less_multiple_of_ln_2<R: Real>(x: R, n: R, scale: f64) -> R {
    let ln_2 = LN_2.of::<R>();
    add_multiple(add_multiple(x, n, -ln_2[0] * scale), n, -ln_2[1] * scale)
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
