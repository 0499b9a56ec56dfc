//! The inverses of sine, cosine and tangent.

use super::coefficients::{ACOS, ASIN, ATAN, HALF_PI};
use super::float::{add_multiple, at_least, flip_sign, has_sign_bit, polynomial};
use crate::lanes::Real;

/// The inverse of `sin`.
#[inline(always)]
pub fn asin<R: Real>(x: R) -> R {
    let (size, half_pi) = (x.abs(), HALF_PI.of::<R>());
    // From 1/2 on it is `π/2 - 2 asin s`, where `s` is the sine of half of `acos(size)`.
    let near = size.lt(x.splat(0.5));
    let square = (size * size).lesser(add_multiple(x.splat(0.5), size, -0.5));
    let s = R::select(near, size, square.sqrt() * -2.0);
    let low = R::select(near, x.splat(0.0), x.splat(half_pi[1]));
    let high = R::select(near, x.splat(0.0), x.splat(half_pi[0]));
    flip_sign(high + (s + (s * square).mul_add(polynomial(square, ASIN), low)), x)
}

/// The inverse of `cos`.
#[inline(always)]
pub fn acos<R: Real>(x: R) -> R {
    let (size, half_pi, negative) = (x.abs(), HALF_PI.of::<R>(), x.lt(x.splat(0.0)));
    let root = (x.splat(1.0) - size).sqrt();
    // The polynomial leaves out 3/2, so that its own rounding is small.
    let low = R::select(negative, x.splat(-2.0 * half_pi[1]), x.splat(0.0));
    let angle = add_multiple(root.mul_add(polynomial(size, ACOS), low), root, 1.5);
    R::select(negative, x.splat(2.0 * half_pi[0]) - angle, angle)
}

/// The inverse of `tan`.
#[inline(always)]
pub fn atan<R: Real>(x: R) -> R {
    let size = x.abs();
    let steep = x.splat(1.0).lt(size);
    let t = R::select(steep, x.splat(-1.0), size) / at_least(size, 1.0);
    flip_sign(add_arctangent(R::select(steep, x.splat(1.0), x.splat(0.0)), t), x)
}

/// The angle of the point `(x, y)`.
#[inline(always)]
pub fn atan2<R: Real>(y: R, x: R) -> R {
    let (rise, run, one) = (y.abs(), x.abs(), x.splat(1.0));
    let steep = run.lt(rise);
    let slope = R::select(steep, -run, rise) / R::select(steep, rise, run);
    // Equal sides have a known slope even if they are 0 or infinite.
    let slope = R::select(rise.eq(run), R::select(rise.eq(x.splat(0.0)), rise, one), slope);
    let flat_quarters = R::select(has_sign_bit(x), x.splat(2.0), x.splat(0.0));
    flip_sign(add_arctangent(R::select(steep, one, flat_quarters), flip_sign(slope, x)), y)
}

/// `quarters * π/2 + atan t`, for `|t| ≤ 1`.
#[inline(always)]
fn add_arctangent<R: Real>(quarters: R, t: R) -> R {
    let (square, half_pi) = (t * t, HALF_PI.of::<R>());
    let small = (t * square).mul_add(polynomial(square, ATAN), quarters * half_pi[1]);
    add_multiple(t + small, quarters, half_pi[0])
}
