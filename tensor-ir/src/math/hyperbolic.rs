//! Hyperbolic functions and their inverses.

use super::coefficients::{LN_2, SINH, TANH};
use super::exp::exp_times_power;
use super::extended::Extended;
use super::float::{Whole, add_multiple, at_least, bias, flip_sign, odd_series, pick, within};
use super::float::{polynomial, two_to};
use super::log::{decompose, ln_corrected};
use crate::lanes::Real;
use std::f64::consts;

/// The hyperbolic tangent.
#[inline(always)]
pub fn tanh<R: Real>(x: R) -> R {
    let limit = pick::<R>(10.0, 20.0);
    let x = within(x, -limit, limit);
    let n = Whole::nearest_product(x, 2.0 * consts::LOG2_E, bias::<R>());
    let r = if const { R::DOUBLE } {
        let ln_2 = LN_2.of::<R>();
        add_multiple(add_multiple(x, n.value, -0.5 * ln_2[0]), n.value, -0.5 * ln_2[1])
    } else {
        add_multiple(x, n.value, -0.5 * consts::LN_2)
    };
    // The sum formula, with tanh(x - r) = (2^n - 1) / (2^n + 1), has one division and is exactly odd.
    // `below` is negated late, and `cube` is never -0, so that -0 keeps its sign.
    let (square, power, one) = (r * r, n.as_exponent(), x.splat(1.0));
    let (below, above) = (-(one - power), one + power);
    let cube = square.mul_add(r, x.splat(0.0));
    let t = cube.mul_add(polynomial(square, TANH), r);
    above.mul_add(t, below) / below.mul_add(t, above)
}

/// The hyperbolic sine.
#[inline(always)]
pub fn sinh<R: Real>(x: R) -> R {
    let size = x.abs();
    let half = exp_times_power(size, -1);
    let far = half - x.splat(0.25) / half;
    flip_sign(R::select(size.lt(x.splat(1.0)), odd_series(size, SINH), far), x)
}

/// The hyperbolic cosine.
#[inline(always)]
pub fn cosh<R: Real>(x: R) -> R {
    let half = exp_times_power(x.abs(), -1);
    half + x.splat(0.25) / half
}

/// The inverse of `sinh`.
#[inline(always)]
pub fn asinh<R: Real>(x: R) -> R {
    let size = x.abs();
    R::select(is_ordinary(size, f64::INFINITY), flip_sign(ln_with_root(size, 1.0), x), x)
}

/// The inverse of `cosh`.
#[inline(always)]
pub fn acosh<R: Real>(x: R) -> R {
    let result = R::select(x.lt(x.splat(f64::INFINITY)), ln_with_root(x, -1.0), x);
    R::select(x.lt(x.splat(1.0)), x.splat(f64::NAN), result)
}

/// The inverse of `tanh`.
#[inline(always)]
pub fn atanh<R: Real>(x: R) -> R {
    let (size, one) = (x.abs(), x.splat(1.0));
    let ratio = Extended::ordered_sum(one, size).over(Extended::ordered_sum(one, -size));
    let (e, f) = decompose(ratio.high);
    let result = ln_corrected(e, f, ratio.low / ratio.high) * 0.5;
    let edge = R::select(size.eq(one), x.splat(f64::INFINITY), x.splat(f64::NAN));
    let other = R::select(size.lt(one), size, edge);
    flip_sign(R::select(is_ordinary(size, 1.0), result, other), x)
}

/// Where `size` is below `limit`, but not so small that its cube is lost in rounding.
#[inline(always)]
fn is_ordinary<R: Real>(size: R, limit: f64) -> R::Mask {
    size.splat(pick::<R>(two_to(-12), two_to(-27))).lt(size) & size.lt(size.splat(limit))
}

/// `ln(x + √(x² + addend))`, for finite positive `x` and an addend of ±1.
#[inline(always)]
fn ln_with_root<R: Real>(x: R, addend: f64) -> R {
    let square = Extended::product(x, x);
    let radicand = Extended::sum(square.high, x.splat(addend)).plus(square.low).normalised();
    let root = radicand.high.sqrt();
    let root_low =
        ((-root).mul_add(root, radicand.high) + radicand.low) / at_least(root + root, 1e-30);
    let sum = Extended::sum(x, root).plus(root_low);
    // Here the sum is 2x, and the square may have overflowed.
    let large = x.splat(pick::<R>(two_to(13), two_to(28))).lt(x);
    let (e, f) = decompose(R::select(large, x, sum.high));
    ln_corrected(
        R::select(large, e + 1.0, e),
        f,
        R::select(large, x.splat(0.0), sum.low / sum.high),
    )
}
