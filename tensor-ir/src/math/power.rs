//! Powers, and the length of a vector.

use super::coefficients::{ATANH_TAIL, EXP2_WIDE, LN_2, LOG2_WIDE, TWO_THIRDS};
use super::exp::{exp_extended, far};
use super::extended::Extended;
use super::float::{Whole, add_multiple, bias, has_sign_bit, least_normal, pick, saturated};
use super::float::{polynomial, two_to, within};
use super::log::{decompose, decompose_any};
use crate::lanes::{Case, Int, Lanes, Mask, Real};

/// x^y.
#[inline(always)]
pub fn powf<R: Real>(x: R, y: R) -> R {
    let is_simple = is_square_or_cube(y) | y.eq(y.splat(0.5)) | y.abs().eq(y.splat(1.0));
    R::either::<SimplePower, AnyPower>(is_simple, x, y)
}

#[inline(always)]
fn is_square_or_cube<R: Real>(y: R) -> R::Mask {
    y.eq(y.splat(2.0)) | y.eq(y.splat(3.0))
}

/// Defines a [`Case`] for each of some formulas.
macro_rules! cases {
    ($($(#[$doc:meta])* $Name:ident |$x:pat_param, $y:pat_param| $body:expr;)*) => {$(
        $(#[$doc])*
        struct $Name;

        impl Case for $Name {
            #[inline(always)]
            fn run<R: Real>($x: R, $y: R) -> R {
                $body
            }
        }
    )*};
}

cases! {
    /// The commonest exponents, which need no logarithm: -1, ½, 1, 2 and 3.
    SimplePower |x, y| R::either::<SquareOrCube, LowPower>(y.splat(1.0).lt(y), x, y);
    SquareOrCube |x, y| R::either::<Square, Cube>(y.eq(y.splat(2.0)), x, y);
    LowPower |x, y| R::either::<Root, UnitPower>(y.eq(y.splat(0.5)), x, y);
    Square |x, _| x * x;
    Cube |x, _| {
        let square = Extended::product(x, x);
        // Where the cube overflows, its correction must not cancel it.
        square.high.mul_add(x, saturated(square.low * x, pick::<R>(1e37, 1e307)))
    };
    /// Unlike a square root, it takes -0 to 0 and -∞ to ∞.
    Root |x, _| R::select(x.eq(x.splat(f64::NEG_INFINITY)), -x, x).sqrt().abs();
    UnitPower |x, y| R::select(y.lt(y.splat(0.0)), x.splat(1.0) / x, x);
    AnyPower |x, y| {
        // Every power has saturated by this exponent. A NaN becomes it too, so no magnitude is NaN.
        let bounded = saturated(y, 1e21);
        let magnitude = if const { R::DOUBLE } {
            extended_power(x.abs(), bounded)
        } else {
            R::narrow(wide_power(x.abs().widen(), bounded.widen()))
        };
        let ordinary = x.splat(0.0).lt(x) & (x + y.abs()).lt(x.splat(f64::INFINITY));
        magnitude * x.splat(1.0).except::<PowerFactor>(!ordinary, x, y)
    };
    /// What |x|^y is multiplied by for C99's signs and special values: ±1, ±0, ±∞ or NaN.
    ///
    /// The magnitude reads 0 and ∞ as finite extremes, so it is already on the right side of 1.
    PowerFactor |x, y| {
        let (zero, one, infinity) = (x.splat(0.0), x.splat(1.0), x.splat(f64::INFINITY));
        let (is_zero, is_infinite) = (x.eq(zero), x.abs().eq(infinity));
        let extreme = R::select(is_zero ^ y.lt(zero), zero, infinity);
        let factor = R::select(is_zero | is_infinite, extreme, one);
        let (whole, half) = (y.trunc().eq(y), y * 0.5);
        let odd = whole & !half.trunc().eq(half);
        let factor = R::select(odd & has_sign_bit(x), -factor, factor);
        let undefined = (x.lt(zero) & !is_infinite & !whole) | !x.eq(x) | !y.eq(y);
        R::select(y.eq(zero) | x.eq(one), one, R::select(undefined, x.splat(f64::NAN), factor))
    };
}

/// x^y to a few more bits than `f32` has, in `f64`.
#[inline(always)]
fn wide_power<W: Real>(x: W, y: W) -> W {
    let (e, f) = decompose(x);
    let s = f / (f + 2.0);
    let exponent = y * s.mul_add(polynomial(s * s, LOG2_WIDE), e);
    let exponent = saturated(exponent, 200.0);
    let n = Whole::nearest(exponent, bias::<W>());
    polynomial(exponent - n.value, EXP2_WIDE) * n.as_exponent()
}

/// x^y in `f64`. `y` magnifies the error of `ln x` up to 745 times, so that has 64 good bits.
#[inline(always)]
fn extended_power<R: Real>(x: R, y: R) -> R {
    let (e, f) = decompose_any(x);
    // ln(1 + f) = 2s + s³(2/3 + s² P(s²)), where s = f / (2 + f).
    let inverse = x.splat(1.0) / (f + 2.0);
    let s = f * inverse;
    let s_low = (-s).mul_add(f, f - (s + s)) * inverse;
    let square = Extended::product(s, s);
    let cube = Extended::product(square.high, s);
    let cube = Extended { high: cube.high, low: square.low.mul_add(s, cube.low) };
    let thirds = Extended::constant(x, TWO_THIRDS);
    let series =
        Extended::product_sum(square.high, polynomial(square.high, ATANH_TAIL), thirds.high);
    let tail = cube.times(series.plus(thirds.low));
    // The slope of 2 atanh s is 2(1 + s² + s⁴ + ..).
    let slope = square.high.mul_add(square.high, square.high);
    let low = add_multiple(tail.low, s_low.mul_add(slope, s_low), 2.0);
    let ln_2 = LN_2.of::<R>();
    let head = Extended::ordered_sum(e * ln_2[0], s + s);
    let ln =
        Extended::ordered_sum(head.high, tail.high).plus(head.low + add_multiple(low, e, ln_2[1]));

    let Extended { high, low } = Extended::product(ln.high, y);
    let low = ln.low.mul_add(y, low);
    // `low` is large only where `high` is out of range.
    let low = saturated(low, 0.01);
    let high = within(high, -far::<R>(), far::<R>());
    let (n, significand) = exp_extended(Extended { high, low }, 0);
    n.scale(significand.rounded())
}

/// x^n.
#[inline(always)]
pub fn powi<L: Lanes, R: Real<Wide = L::F64>>(x: R, n: L::I32) -> R {
    let y = R::narrow(L::F32::from_int(n).widen());
    let is_simple = is_square_or_cube(y);
    let needs_others = (!is_simple).maybe_any();
    let others = if needs_others { whole_power::<L, R>(x, n) } else { x };
    if needs_others && !is_simple.maybe_any() {
        return others;
    }
    let simple = SquareOrCube::run(x, y);
    if needs_others { R::select(is_simple, simple, others) } else { simple }
}

/// x^n: by repeated squaring in `f64` while that is accurate, and otherwise by logarithms.
#[inline(always)]
fn whole_power<L: Lanes, R: Real<Wide = L::F64>>(x: R, n: L::I32) -> R {
    let (x, n) = (x.widen(), L::widen_int(n));
    let (zero, one) = (n.splat(0), x.splat(1.0));
    let (count, limit) = (super::int::abs(n), if R::DOUBLE { 8 } else { 32 });
    let mut power = Real::select((count & n.splat(1)).eq(zero), one, x);
    let (mut square, mut bit) = (x, 2);
    // An exponent is mostly a small scalar, so these tests are predicted.
    while bit < limit && n.splat(bit - 1).lt(count).maybe_any() {
        square = square * square;
        power = Real::select((count & n.splat(bit)).eq(zero), power, power * square);
        bit *= 2;
    }
    let mut hard = n.splat(limit - 1).lt(count);
    if const { R::DOUBLE } {
        // The reciprocal of a power that overflowed or lost bits may still be in range.
        let size = power.abs();
        let normal = x.splat(least_normal::<R>()).le(size) & size.lt(x.splat(f64::INFINITY));
        hard = hard | (n.lt(zero) & !normal);
    }
    if n.lt(zero).maybe_any() {
        power = Real::select(n.lt(zero), one / power, power);
    }
    R::narrow(power.except::<AnyPower>(hard, x, Real::from_int(n)))
}

/// √(x² + y²), with no overflow or underflow on the way.
#[inline(always)]
pub fn hypot<R: Real>(x: R, y: R) -> R {
    let (x, y, infinity) = (x.abs(), y.abs(), x.splat(f64::INFINITY));
    // In this order a NaN reaches one of the two.
    let (large, small) = (x.greater(y), y.lesser(x));
    let (limit, shift) = (pick::<R>(two_to(50), two_to(400)), pick::<R>(two_to(100), two_to(700)));
    let (huge, tiny) = (x.splat(limit).lt(large), large.lt(x.splat(1.0 / limit)));
    let (up, down, one) = (x.splat(shift), x.splat(1.0 / shift), x.splat(1.0));
    let scale = R::select(huge, down, R::select(tiny, up, one));
    let (large, small) = (large * scale, small * scale);
    let length = large.mul_add(large, small * small).sqrt();
    let length = length * R::select(huge, up, R::select(tiny, down, one));
    R::select(x.eq(infinity) | y.eq(infinity), infinity, length)
}
