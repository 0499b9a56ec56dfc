//! Sine, cosine and tangent. Each writes its argument as `n π/2 + r`.

use super::coefficients::{COS, HALF_PI, SIN, TAN, TWO_OVER_PI};
use super::extended::Extended;
use super::float::{Whole, add_multiple, bias, flip_sign, fraction_bits, has_sign_bit, odd_series};
use super::float::{pick, polynomial, two_to};
use crate::lanes::{Case, Int, Real};
use std::f64::consts::FRAC_2_PI;

/// The sine.
#[inline(always)]
pub fn sin<R: Real>(x: R) -> R {
    flip_sign(shifted_sine::<0, R>(x.abs()), x)
}

/// The cosine.
#[inline(always)]
pub fn cos<R: Real>(x: R) -> R {
    shifted_sine::<1, R>(x.abs())
}

/// The tangent.
#[inline(always)]
pub fn tan<R: Real>(x: R) -> R {
    let (size, half_pi) = (x.abs(), HALF_PI.of::<R>());
    let n = Whole::nearest_product(size, FRAC_2_PI, 0);
    let second = Extended::product(n.value, x.splat(-half_pi[1]));
    let r = Extended::sum(add_multiple(size, n.value, -half_pi[0]), second.high);
    let r = r.plus(add_multiple(second.low, n.value, -half_pi[2]));
    flip_sign(tangent_in_quadrant(n, r).except::<HugeTangent>(is_huge(size), size, size), x)
}

/// Where three floats of π are too few.
#[inline(always)]
fn is_huge<R: Real>(size: R) -> R::Mask {
    size.splat(pick::<R>(two_to(17), two_to(40))).lt(size)
}

/// The sine of a positive angle plus some quarter turns.
#[inline(always)]
fn shifted_sine<const QUARTERS: i64, R: Real>(x: R) -> R {
    let (n, half_pi) = (Whole::nearest_product(x, FRAC_2_PI, QUARTERS), HALF_PI.of::<R>());
    let r = add_multiple(x, n.value, -half_pi[0]);
    let r = add_multiple(add_multiple(r, n.value, -half_pi[1]), n.value, -half_pi[2]);
    sine_in_quadrant(n, r).except::<HugeSine<QUARTERS>>(is_huge(x), x, x)
}

/// `sin(n π/2 + r)`, where `n` includes its offset.
#[inline(always)]
fn sine_in_quadrant<R: Real>(n: Whole<R>, r: R) -> R {
    let odd = has_sign_bit(n.bit_as_sign(0));
    flip_sign(R::select(odd, polynomial(r * r, COS), odd_series(r, SIN)), n.bit_as_sign(1))
}

/// `tan(n π/2 + r)`.
#[inline(always)]
fn tangent_in_quadrant<R: Real>(n: Whole<R>, r: Extended<R>) -> R {
    let Extended { high: r, low } = r;
    let square = r * r;
    let tangent = Extended::product_sum(square * polynomial(square, TAN), r, r);
    let tangent = tangent.plus((low * tangent.high).mul_add(tangent.high, low)).normalised();
    let cotangent = Extended { high: r.splat(-1.0), low: r.splat(0.0) }.over(tangent);
    R::select(has_sign_bit(n.bit_as_sign(0)), cotangent.rounded(), tangent.high)
}

/// `shifted_sine` of a huge angle.
struct HugeSine<const QUARTERS: i64>;

impl<const QUARTERS: i64> Case for HugeSine<QUARTERS> {
    #[inline(always)]
    fn run<R: Real>(x: R, _: R) -> R {
        let (n, r) = reduce_huge(x, QUARTERS);
        sine_in_quadrant(n, r.rounded())
    }
}

/// The tangent of a huge positive angle.
struct HugeTangent;

impl Case for HugeTangent {
    #[inline(always)]
    fn run<R: Real>(x: R, _: R) -> R {
        let (n, r) = reduce_huge(x, 0);
        tangent_in_quadrant(n, r)
    }
}

/// `n` modulo 4, and `r`, by Payne and Hanek's method: the significand is multiplied, in integers,
/// by only those bits of 2/π that give neither whole turns nor negligible parts of one.
#[inline(always)]
fn reduce_huge<R: Real>(x: R, offset: i64) -> (Whole<R>, Extended<R>) {
    let (bits, width, word) = (x.to_bits(), fraction_bits::<R>(), R::Bits::BITS as i64);
    let significand = (bits & bits.splat((1 << width) - 1)) | bits.splat(1 << width);
    // The table starts 64 bits before the point, and a turn is 2^2 quarters.
    let start = bits.shift_right(bits.splat(width)) + bits.splat(64 - 2 - bias::<R>() - width);
    let [first, second, third] = window_of_two_over_pi(start, 64 - 2 + bias::<R>() - width);

    // The fraction of a turn, in two words.
    let (part, sign) = (significand * second, bits.splat(1 << (word - 1)));
    let low = part + significand.mul_high(third);
    let carry = Int::select((low ^ sign).lt(part ^ sign), bits.splat(1), bits.splat(0));
    let high = significand * first + significand.mul_high(second) + carry;
    let n = (high + bits.splat(1 << (word - 3))).shift_right(bits.splat(word - 2));

    // Without its top two bits it is a signed fraction of a quarter turn. Floats take that exactly
    // in three pieces: `piece` bits of `high`, the rest with the top of `low`, and the rest of `low`.
    let piece = word * 2 / 3;
    let spare = word - 2 - piece;
    let last = word - piece + spare;
    let top = high.shift_left(bits.splat(2)).shift_right_signed(bits.splat(2 + spare));
    let middle = (high & bits.splat((1 << spare) - 1)).shift_left(bits.splat(piece - spare))
        | low.shift_right(bits.splat(last));
    let bottom = low & bits.splat((1 << last) - 1);
    let sum = Extended::ordered_sum(
        R::from_int(top) * two_to(-piece),
        R::from_int(middle) * two_to(-2 * piece),
    );
    let bottom = R::from_int(bottom) * two_to(-2 * piece - last);
    let quarters = Extended::ordered_sum(sum.high, sum.low + bottom);
    // `x - x` is NaN for infinity.
    #[allow(clippy::eq_op)]
    let r = quarters.times(Extended::constant(x, HALF_PI)).plus(x - x);
    (Whole { value: R::from_int(n), bits: n + bits.splat(offset), offset }, r)
}

/// Three words of the table of 2/π, from bit `start`, which is at most `last_start`.
#[inline(always)]
fn window_of_two_over_pi<I: Int>(start: I, last_start: i64) -> [I; 3] {
    let word = I::BITS as i64;
    // Lanes cannot index, so each passes over the table and keeps the words that it wants.
    let mut words = [start.splat(0); 4];
    let mut index = 0;
    while index * word <= last_start {
        let reached = start.splat(index * word - 1).lt(start);
        let mut k = 0;
        while k < 4 {
            let position = (index + k as i64) * word;
            let digits = TWO_OVER_PI[position as usize / 64] >> (64 - word - position % 64);
            words[k] = I::select(reached, start.splat(digits as i64), words[k]);
            k += 1;
        }
        index += 1;
    }
    let shift = start & start.splat(word - 1);
    let [a, b, c, d] = words;
    [funnel(a, b, shift), funnel(b, c, shift), funnel(c, d, shift)]
}

/// The high word of two, after shifting both left.
#[inline(always)]
fn funnel<I: Int>(high: I, low: I, shift: I) -> I {
    // In two steps, because a shift by the whole width is not allowed.
    let rest = shift.splat(I::BITS as i64 - 1) - shift;
    high.shift_left(shift) | low.shift_right(shift.splat(1)).shift_right(rest)
}
