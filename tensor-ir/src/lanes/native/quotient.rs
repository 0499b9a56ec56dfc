//! Exact integer division by a shift or by way of `f64`, since no instruction set divides vectors of integers.
//!
//! Only the reciprocal takes the divider, and the optimiser moves that of a scalar out of the loop.

use crate::lanes::{Int, Lanes, Mask, Real};

/// The least `f64` whose last place is 1.
const SHIFTER: f64 = (1u64 << 52) as f64;

/// A little more than `1 / divisor`, however it rounds. Its product with an integer of at most 2^50
/// is then no less than their quotient, and is short of the next integer.
#[inline(always)]
fn raised_reciprocal<R: Real>(divisor: R) -> R {
    divisor.splat(1.0 + f64::EPSILON) / divisor
}

/// Whether each divisor is a power of two, or 0, and so not the least integer. The optimiser settles that for a literal.
#[inline(always)]
fn are_powers_of_two<I: Int>(b: I) -> bool {
    let others = b & ((b - b.splat(1)) | b.splat(-1 << (I::BITS - 1)));
    !(!others.eq(b.splat(0))).maybe_any()
}

/// [`Int::quotient`] by those, where `R` is the float of the same width.
#[inline(always)]
fn shifted<R: Real>(a: R::Bits, b: R::Bits) -> R::Bits {
    let (digits, bias) = if R::DOUBLE { (52, 1023) } else { (23, 127) };
    let count = R::from_int(b).to_bits().shift_right(b.splat(digits)) - b.splat(bias);
    let toward_zero = Int::select(a.lt(a.splat(0)), b - b.splat(1), b.splat(0));
    (a + toward_zero).shift_right_signed(count & b.splat(i64::from(R::Bits::BITS) - 1))
}

/// [`Int::quotient`] in 32 bits.
#[inline(always)]
pub fn of_i32<L: Lanes>(a: L::I32, b: L::I32) -> L::I32 {
    if are_powers_of_two(b) {
        return shifted::<L::F32>(a, b);
    }
    // Every back end converts 2^31, the one quotient out of range, to the minimum.
    L::f64_to_i32(L::i32_to_f64(a) * raised_reciprocal(L::i32_to_f64(b)))
}

/// [`Int::quotient`] in 64 bits, where `R` is `f64`.
#[inline(always)]
pub fn of_i64<R: Real>(a: R::Bits, b: R::Bits) -> R::Bits {
    if are_powers_of_two(b) {
        return shifted::<R>(a, b);
    }
    let reciprocal = raised_reciprocal(R::from_int(b));
    let raised = a + a.splat(1 << 50);
    if raised.surely_lacks(-1 << 51) {
        // Indices and counts are this small, and convert by way of a significand.
        let (shifter, signed_shifter) =
            (reciprocal.splat(SHIFTER), reciprocal.splat(1.5 * SHIFTER));
        let a = R::from_bits(raised | shifter.to_bits()) - 1.25 * SHIFTER;
        return ((a * reciprocal).trunc() + signed_shifter).to_bits() - signed_shifter.to_bits();
    }
    // This falls short by at most 10 ε, so the rest has the sign of `a` and is below `|b| + 2^15`.
    let rough = (R::from_int(a) * (reciprocal * (1.0 - 8.0 * f64::EPSILON))).to_int();
    let rest = a - rough * b;
    // A rest beyond 2^50 holds the divisor once at most, and the product can err only toward that.
    let is_done = negative(b).lt(negative(rest));
    rough + Int::select(is_done, a.splat(0), (R::from_int(rest) * reciprocal).to_int())
}

/// `-|x|`, which cannot overflow.
#[inline(always)]
fn negative<I: Int>(x: I) -> I {
    I::select(x.lt(x.splat(0)), x, x.splat(0) - x)
}
