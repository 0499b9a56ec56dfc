//! Operations whose results need no rounding: signs, whole parts and remainders.

use super::float::{bias, flip_sign, fraction_bits, least_normal, two_to};
use crate::lanes::{Case, Int, Mask, Real};

/// The magnitude of `x` with the sign of `sign`. A NaN counts as positive.
#[inline(always)]
pub fn copysign<R: Real>(x: R, sign: R) -> R {
    flip_sign(x.abs(), R::select(sign.eq(sign), sign, x.splat(0.0)))
}

/// Rounds to the nearest integer, halves away from 0.
#[inline(always)]
pub fn round<R: Real>(x: R) -> R {
    // Adding 1/2 itself would carry the float just below 1/2 up to 1.
    let almost_half = 0.5 - two_to(-2 - fraction_bits::<R>());
    (x + flip_sign(x.splat(almost_half), x)).trunc()
}

/// The remainder of truncating division, as C's `fmod`.
#[inline(always)]
pub fn remainder<R: Real>(x: R, y: R) -> R {
    let (a, b) = (x.abs(), y.abs());
    let huge = (b * two_to(fraction_bits::<R>())).lt(a) & x.splat(0.0).lt(b);
    let rest = R::select(a.lt(b), a, short_remainder(a, b));
    flip_sign(rest.except::<LongDivision>(huge, a, b), x)
}

/// The remainder of positive numbers whose quotient fits in the significand.
#[inline(always)]
fn short_remainder<R: Real>(a: R, b: R) -> R {
    // The division may round up to the next integer.
    let rest = (-(a / b).trunc()).mul_add(b, a);
    R::select(rest.lt(a.splat(0.0)), rest + b, rest)
}

/// The remainder of any positive numbers, a significand's worth of quotient at a time.
struct LongDivision;

impl Case for LongDivision {
    #[inline(always)]
    fn run<R: Real>(a: R, b: R) -> R {
        let width = fraction_bits::<R>();
        let normal = R::select(b.lt(b.splat(least_normal::<R>())), b * two_to(width), b).to_bits();
        let fraction = normal & normal.splat((1 << width) - 1);
        let significand = R::from_bits(fraction | b.splat(two_to(1 - width)).to_bits());
        let (mut rest, mut steps) = (a, 2 * bias::<R>() / (width - 1) + 2);
        while steps > 0 && b.le(rest).maybe_any() {
            // `b` times a power of two, `width - 1` binades below `rest`.
            let binade = R::from_bits(rest.to_bits() & a.splat(f64::INFINITY).to_bits());
            rest = short_remainder(rest, (significand * binade).greater(b));
            steps -= 1;
        }
        rest
    }
}
