//! The error function and its complement.

use super::coefficients::{ERF_FAR, ERF_NEAR, ERFC, ERFC_NEAR};
use super::exp::exp_extended;
use super::extended::Extended;
use super::float::{at_most, flip_sign, pick, polynomial, polynomials};
use crate::lanes::Real;

/// The error function.
#[inline(always)]
pub fn erf<R: Real>(x: R) -> R {
    let (size, split) = (at_most(x.abs(), pick::<R>(4.0, 6.0)), pick::<R>(1.0, 1.25));
    let square = if const { R::DOUBLE } { size.mul_add(size, x.splat(-0.75)) } else { size * size };
    // The eighth root of erfc is nearly a polynomial, which saves an exponential.
    let (root, ratio) = polynomials((size - split, ERF_FAR), (square, ERF_NEAR));
    let far = square_complement(square_complement(square_complement(root)));
    flip_sign(R::select(size.lt(x.splat(split)), size.mul_add(ratio, size), far), x)
}

/// `1 - p²`, given `1 - p`.
#[inline(always)]
fn square_complement<R: Real>(complement: R) -> R {
    (-complement).mul_add(complement, complement + complement)
}

/// `1 - erf x`.
#[inline(always)]
pub fn erfc<R: Real>(x: R) -> R {
    let (size, half) = (at_most(x.abs(), pick::<R>(10.5, 27.5)), x.splat(0.5));
    let near = Extended::ordered_sum(x.splat(1.0), -x);
    let near = near.high + (-x).mul_add(polynomial(size * size, ERFC_NEAR), near.low);

    // e^-x² (1 + P) / (2x + 1). The exponential would magnify a rounding of the square.
    let (n, gaussian) = exp_extended(Extended::product(-size, size), -1);
    let correction = polynomial((size - 3.0) / (size + 3.0), ERFC);
    let numerator = gaussian.times(Extended::ordered_sum(x.splat(1.0), correction));
    let tail = n.scale(numerator.over(Extended::ordered_sum(size, half)).rounded());
    R::select(size.lt(half), near, R::select(x.lt(half), x.splat(2.0) - tail, tail))
}
