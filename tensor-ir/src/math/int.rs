//! Integer operations that wrap or saturate where the hardware would trap.

use crate::Type;
use crate::lanes::Int;

/// Truncating division of `T`s. Dividing by zero gives 0, and `MIN / -1` wraps.
#[inline(always)]
pub fn divide<T: Type, I: Int>(a: I, b: I) -> I {
    let quotient = quotient::<T, I>(a, b);
    I::select(b.eq(a.splat(0)), b, quotient)
}

/// The remainder of `divide`, with the sign of `a`. Dividing by zero gives 0.
#[inline(always)]
pub fn remainder<T: Type, I: Int>(a: I, b: I) -> I {
    I::select(b.eq(a.splat(0)), b, a - quotient::<T, I>(a, b) * b)
}

/// [`Int::quotient`] of `T`s.
#[inline(always)]
fn quotient<T: Type, I: Int>(a: I, b: I) -> I {
    if const { size_of::<T>() == 1 } {
        // The factor, 2^16 / b rounded up, is worked out only once if `b` is a scalar.
        (a * (b + b.splat(0xffff)).quotient(b)).shift_right(a.splat(16))
    } else {
        a.quotient(b)
    }
}

/// A shift count, wrapped to the width of `T` as in `wrapping_shl`.
#[inline(always)]
pub fn shift_count<T: Type, I: Int>(count: I) -> I {
    count & count.splat(size_of::<T>() as i64 * 8 - 1)
}

/// The magnitude; the minimum wraps to itself.
#[inline(always)]
pub fn abs<I: Int>(x: I) -> I {
    I::select(x.lt(x.splat(0)), x.splat(0) - x, x)
}

/// -1, 0 or 1.
#[inline(always)]
pub fn sign<I: Int>(x: I) -> I {
    minimum(maximum(x, x.splat(-1)), x.splat(1))
}

/// The greater value.
#[inline(always)]
pub fn maximum<I: Int>(a: I, b: I) -> I {
    I::select(a.lt(b), b, a)
}

/// The lesser value.
#[inline(always)]
pub fn minimum<I: Int>(a: I, b: I) -> I {
    I::select(a.lt(b), a, b)
}
