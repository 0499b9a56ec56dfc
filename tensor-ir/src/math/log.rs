//! Logarithms. Each writes its argument as `2^e (1 + f)`, with `1 + f` near 1: mostly between √½ and √2.

use super::coefficients::{ATANH, ATANH_THIRD, LN, LN_1P, LN_2, LN_UNIT, LOG2_E, LOG10_2, LOG10_E};
use super::extended::Extended;
use super::float::{Table, add_multiple, bias, fraction_bits, least_normal, pick, two_to};
use super::float::{paired_polynomial, polynomial};
use crate::lanes::{Case, Int, Real};
use std::f64::consts::{self, FRAC_1_SQRT_2};
use std::marker::PhantomData;

/// The natural logarithm.
#[inline(always)]
pub fn ln<R: Real>(x: R) -> R {
    logarithm::<Natural, R>(x)
}

/// The logarithm to base 2.
#[inline(always)]
pub fn log2<R: Real>(x: R) -> R {
    logarithm::<Binary, R>(x)
}

/// The logarithm to base 10.
#[inline(always)]
pub fn log10<R: Real>(x: R) -> R {
    logarithm::<Decimal, R>(x)
}

/// ln(1 + x).
#[inline(always)]
pub fn ln_1p<R: Real>(x: R) -> R {
    if const { R::DOUBLE } { ln_1p_double(x) } else { ln_1p_single(x) }
}

#[inline(always)]
fn ln_1p_single<R: Real>(x: R) -> R {
    let sum = x + 1.0;
    // With `1 + f` between 3/4 and 3/2, `f` comes exactly from `x`, except where the sum rounds down to
    // 3/4. A test holds that error. The negations keep the sign of zero.
    let (one, bits) = (x.splat(1.0), sum.to_bits());
    let negated = (x.splat(1.5).to_bits() - bits) & bits.splat(-1 << 23);
    let scale = R::from_bits(negated + one.to_bits());
    let f = x.mul_add(scale, -(one - scale));
    let rest = (f * f).mul_add(polynomial(f, LN_1P), f);
    let result = add_multiple(rest, R::from_int(negated), -consts::LN_2 * exponent_unit::<R>());
    if is_surely_moderate(sum) {
        return result;
    }
    // For the others, the rounding of the sum does not matter.
    let is_ordinary = x.splat(0.0).lt(sum) & sum.lt(x.splat(two_to(126)));
    result.except::<Special<Natural>>(!is_ordinary, sum, sum)
}

#[inline(always)]
fn ln_1p_double<R: Real>(x: R) -> R {
    let (zero, sum) = (x.splat(0.0), Extended::ordered_sum(x.splat(1.0), x));
    let (e, f) = decompose(sum.high);
    // With no exponent to take out, `x` is the exact `f`.
    let near = x.splat(-0.29).lt(x) & x.lt(x.splat(0.41));
    let result = ln_corrected(e, R::select(near, x, f), R::select(near, zero, sum.low / sum.high));
    R::select(x.eq(zero), x, with_special_values(sum.high, result))
}

/// ln(1 + f), for `f` between 0 and 1, in fewer steps than [`ln_1p`] and to about 1 ULP.
#[inline(always)]
pub(super) fn ln_1p_of_fraction<R: Real>(f: R) -> R {
    if const { R::DOUBLE } {
        // It is `2 atanh s`, and `2s` is `f - s f`.
        let s = f / (f + 2.0);
        let square = s * s;
        s.mul_add(square.mul_add(polynomial(square, ATANH_THIRD), -f), f)
    } else {
        (f * polynomial(f, LN_UNIT)).mul_add(f, f)
    }
}

/// `ln(2^e (1 + f)) + small`.
#[inline(always)]
pub(super) fn ln_corrected<R: Real>(e: R, f: R, small: R) -> R {
    let (ln_2, part) = (LN_2.of::<R>(), ln_near_one(f));
    let sum = Extended::ordered_sum(e * ln_2[0], part.high);
    sum.plus(part.low + add_multiple(small, e, ln_2[1])).rounded()
}

/// `e` and `f`, for a positive normal `x`. Any other gives finite numbers.
#[inline(always)]
pub(super) fn decompose<R: Real>(x: R) -> (R, R) {
    let (e, f) = decompose_in_units(x);
    (in_ones(e), f)
}

/// What [`decompose_in_units`] counts `e` in. A constant that multiplies it can take that over.
#[inline(always)]
const fn exponent_unit<R: Real>() -> f64 {
    pick::<R>(two_to(-23), 1.0)
}

#[inline(always)]
fn in_ones<R: Real>(units: R) -> R {
    if const { R::DOUBLE } { units } else { units * exponent_unit::<R>() }
}

#[inline(always)]
fn decompose_in_units<R: Real>(x: R) -> (R, R) {
    if const { !R::DOUBLE } {
        let bits = x.to_bits();
        let exponent = (bits - x.splat(FRAC_1_SQRT_2).to_bits()) & bits.splat(-1 << 23);
        return (R::from_int(exponent), R::from_bits(bits - exponent) - 1.0);
    }
    let (offset, start) = (lifted(x), x.splat(FRAC_1_SQRT_2).to_bits());
    let width = fraction_bits::<R>();
    let significand = R::from_bits((offset & offset.splat((1 << width) - 1)) + start);
    // AVX2 cannot convert 64-bit integers, so the exponent becomes the low bits of 2^52.
    let (stored, shifter) = (offset.shift_right(offset.splat(width)), two_to(width));
    let e =
        R::from_bits(stored | x.splat(shifter).to_bits()) - (shifter + bias::<R>() as f64 + 1.0);
    (e, significand - 1.0)
}

/// The bits of `x`, raised as far as those of √½ must be to reach those of 2.
#[inline(always)]
fn lifted<R: Real>(x: R) -> R::Bits {
    x.to_bits() + (x.splat(2.0).to_bits() - x.splat(FRAC_1_SQRT_2).to_bits())
}

/// As `decompose`, for subnormal numbers too.
#[inline(always)]
pub(super) fn decompose_any<R: Real>(x: R) -> (R, R) {
    let subnormal = x.lt(x.splat(least_normal::<R>()));
    let (e, f) = decompose(R::select(subnormal, x * two_to(54), x));
    (R::select(subnormal, e - 54.0, e), f)
}

/// `result` where `x` is positive and finite, else the logarithm of `x`.
#[inline(always)]
fn with_special_values<R: Real>(x: R, result: R) -> R {
    let (zero, infinity) = (x.splat(0.0), x.splat(f64::INFINITY));
    let below = R::select(x.eq(zero), -infinity, x.splat(f64::NAN));
    R::select(zero.lt(x), R::select(x.lt(infinity), result, x), below)
}

/// ln(1 + f), as `f - f²/2` and the rest.
#[inline(always)]
fn ln_near_one<R: Real>(f: R) -> Extended<R> {
    let Extended { high, low } = Extended::product_sum(f * -0.5, f, f);
    Extended { high, low: add_cubic_and_higher(low, f) }
}

/// `small + ln(1 + f) - f + f²/2`, from `ln(1 + f) = 2 atanh s`, where `s = f / (2 + f)`.
#[inline(always)]
fn add_cubic_and_higher<R: Real>(small: R, f: R) -> R {
    let s = f / (f + 2.0);
    let square = s * s;
    (s * square).mul_add(polynomial(square, ATANH), (-s).mul_add(f * -0.5 * f, small))
}

/// The base of a logarithm.
trait Base {
    /// The logarithm of `2^e (1 + f)`, where `e` counts [units](exponent_unit).
    fn combine<R: Real>(e: R, f: R) -> R;
}

struct Natural;
struct Binary;
struct Decimal;

impl Base for Natural {
    #[inline(always)]
    fn combine<R: Real>(e: R, f: R) -> R {
        if const { R::DOUBLE } {
            // As `add_cubic_and_higher`, but with the shortest chain of dependent steps.
            const { assert!(ATANH.double.len() == 7) };
            let (ln_2, c) = (LN_2.of::<R>(), ATANH.of::<R>());
            let (s, e) = (f / (f + 2.0)).tie(e);
            let (half, square) = (f * -0.5, s * s);
            let fourth = square * square;
            let mut sum = add_multiple(f.splat(c[5]), square, c[6]);
            sum = sum.mul_add(fourth, add_multiple(f.splat(c[3]), square, c[4])).in_step();
            sum = sum.mul_add(fourth, add_multiple(f.splat(c[1]), square, c[2])).in_step();
            sum = sum.mul_add(fourth, add_multiple(-(half * f), square, c[0]));
            add_multiple(f + half.mul_add(f, s.mul_add(sum, e * ln_2[1])), e, ln_2[0])
        } else {
            // The nearest `f32` happens to be within 1/30 ULP of ln 2, so one part is enough.
            let rest = (f * f).mul_add(paired_polynomial(f, LN.single), f);
            add_multiple(rest, e, consts::LN_2 * exponent_unit::<R>())
        }
    }
}

impl Base for Binary {
    #[inline(always)]
    fn combine<R: Real>(e: R, f: R) -> R {
        add_scaled_ln(in_ones(e), f, LOG2_E).rounded()
    }
}

impl Base for Decimal {
    #[inline(always)]
    fn combine<R: Real>(e: R, f: R) -> R {
        let (two, unit) = (LOG10_2.of::<R>(), exponent_unit::<R>());
        let sum = add_scaled_ln(e * (two[0] * unit), f, LOG10_E);
        sum.high + add_multiple(sum.low, e, two[1] * unit)
    }
}

/// `whole + factor * ln(1 + f)`.
#[inline(always)]
fn add_scaled_ln<R: Real>(whole: R, f: R, factor: Table) -> Extended<R> {
    let (part, factor) = (ln_near_one(f), Extended::constant(f, factor));
    let sum = Extended::product_sum(part.high, factor.high, whole);
    sum.plus(part.low.mul_add(factor.high, part.high * factor.low))
}

#[inline(always)]
fn logarithm<B: Base, R: Real>(x: R) -> R {
    let (e, f) = decompose_in_units(x);
    let result = B::combine(e, f);
    if is_surely_moderate(x) {
        return result;
    }
    // Adding to the exponent wraps infinities, NaNs and negative numbers to below the normal ones.
    let least = x.splat(least_normal::<R>());
    let unusual = if const { R::DOUBLE } {
        // This shares a sum with `decompose`, and also takes the numbers from √2 · 2^1023 up.
        lifted(x).lt(lifted(least))
    } else {
        (x.to_bits() + least.to_bits()).lt(least.to_bits() + least.to_bits())
    };
    result.except::<Special<B>>(unusual, x, x)
}

/// True only for `f32`s that are all from 2^-63 to 2^65, which takes a step less to tell than that they are normal.
#[inline(always)]
fn is_surely_moderate<R: Real>(x: R) -> bool {
    !R::DOUBLE && (x.to_bits() - x.splat(two_to(-63)).to_bits()).surely_lacks(3 << 30)
}

/// The logarithm of any number but the normal ones of ordinary size.
struct Special<B>(PhantomData<B>);

impl<B: Base> Case for Special<B> {
    /// Zeros are common in sparse data and as padding, and NaNs as missing values.
    const IS_INLINE: bool = true;

    #[inline(always)]
    fn run<R: Real>(x: R, _: R) -> R {
        let (zero, least) = (x.splat(0.0), least_normal::<R>());
        let is_subnormal = zero.lt(x) & x.lt(x.splat(least));
        let is_huge = x.splat(1.0 / least).le(x) & x.lt(x.splat(f64::INFINITY));
        with_special_values(x, x).except::<Extreme<B>>(is_subnormal | is_huge, x, x)
    }
}

/// The logarithm of any positive, finite number.
struct Extreme<B>(PhantomData<B>);

impl<B: Base> Case for Extreme<B> {
    #[inline(always)]
    fn run<R: Real>(x: R, _: R) -> R {
        let (e, f) = decompose_any(x);
        B::combine(e * (1.0 / exponent_unit::<R>()), f)
    }
}
