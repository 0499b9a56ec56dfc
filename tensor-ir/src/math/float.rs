//! What the functions share: the layout of a float, signs, polynomials and rounding to integers.

use crate::lanes::{Int, Real};

/// Numbers that differ between the two float types.
#[derive(Clone, Copy)]
pub struct Table {
    pub single: &'static [f64],
    pub double: &'static [f64],
}

impl Table {
    /// The numbers for `R`.
    #[inline(always)]
    pub const fn of<R: Real>(self) -> &'static [f64] {
        if R::DOUBLE { self.double } else { self.single }
    }
}

/// `single` for `f32` and `double` for `f64`.
#[inline(always)]
pub const fn pick<R: Real>(single: f64, double: f64) -> f64 {
    if R::DOUBLE { double } else { single }
}

/// The stored bits of the significand.
#[inline(always)]
pub const fn fraction_bits<R: Real>() -> i64 {
    if R::DOUBLE { 52 } else { 23 }
}

/// What is added to an exponent to store it.
#[inline(always)]
pub const fn bias<R: Real>() -> i64 {
    if R::DOUBLE { 1023 } else { 127 }
}

/// The least positive normal number.
#[inline(always)]
pub const fn least_normal<R: Real>() -> f64 {
    two_to(1 - bias::<R>())
}

/// 2^n, for the exponent of a normal `f64`.
#[inline(always)]
pub const fn two_to(n: i64) -> f64 {
    f64::from_bits(((n + 1023) as u64) << 52)
}

/// The polynomial with these coefficients, lowest first.
#[inline(always)]
pub fn polynomial<R: Real>(x: R, table: Table) -> R {
    let c = table.of::<R>();
    // A longer chain would wait for itself. The lowest terms decide the error, so they still go one by one.
    if const { R::DOUBLE } && c.len() > 12 {
        let sum = paired_polynomial(x, c.split_at(2).1).mul_add(x, x.splat(c[1]));
        return sum.in_step().mul_add(x, x.splat(c[0]));
    }
    scaled_polynomial(x, table, 1.0)
}

/// That by Horner's rule, with each coefficient multiplied by a constant.
#[inline(always)]
pub fn scaled_polynomial<R: Real>(x: R, table: Table, factor: f64) -> R {
    let coefficients = table.of::<R>();
    let mut k = coefficients.len() - 1;
    let mut sum = x.splat(coefficients[k] * factor);
    while k > 0 {
        k -= 1;
        sum = sum.mul_add(x, x.splat(coefficients[k] * factor)).in_step();
    }
    sum
}

/// A polynomial whose terms go two at a time. Given `x²`, that is as many steps and half the wait.
#[inline(always)]
pub fn paired_polynomial<R: Real>(x: R, c: &[f64]) -> R {
    let (square, mut k) = (x * x, (c.len() - 1) & !1);
    let mut sum =
        if k + 1 < c.len() { add_multiple(x.splat(c[k]), x, c[k + 1]) } else { x.splat(c[k]) };
    while k > 0 {
        k -= 2;
        sum = sum.mul_add(square, add_multiple(x.splat(c[k]), x, c[k + 1])).in_step();
    }
    sum
}

/// Two polynomials side by side, so that neither waits for its own sums. The first is the longer.
#[inline(always)]
pub fn polynomials<R: Real>((x, long): (R, Table), (y, short): (R, Table)) -> (R, R) {
    let (long, short) = (long.of::<R>(), short.of::<R>());
    let mut k = long.len() - 1;
    let (mut first, mut second) = (x.splat(long[k]), y.splat(short[short.len() - 1]));
    while k > 0 {
        k -= 1;
        first = first.mul_add(x, x.splat(long[k]));
        if k + 1 < short.len() {
            (first, second) = first.tie(second.mul_add(y, y.splat(short[k])));
        } else {
            first = first.in_step();
        }
    }
    (first, second)
}

/// `x + x³ P(x²)`.
#[inline(always)]
pub fn odd_series<R: Real>(x: R, table: Table) -> R {
    let square = x * x;
    (square * polynomial(square, table)).mul_add(x, x)
}

/// `x * factor + addend` with one rounding, for a constant factor.
#[inline(always)]
pub fn add_multiple<R: Real>(addend: R, x: R, factor: f64) -> R {
    x.mul_add(x.splat(factor), addend)
}

/// `x`, or `limit` if that is less. NaN stays.
#[inline(always)]
pub fn at_most<R: Real>(x: R, limit: f64) -> R {
    x.splat(limit).lesser(x)
}

/// `x`, or `limit` if that is greater. NaN stays.
#[inline(always)]
pub fn at_least<R: Real>(x: R, limit: f64) -> R {
    x.splat(limit).greater(x)
}

/// `x`, or the bound that it is beyond. NaN stays.
#[inline(always)]
pub fn within<R: Real>(x: R, low: f64, high: f64) -> R {
    at_most(at_least(x, low), high)
}

/// `x`, or the nearer of `±limit` if it is beyond them. NaN becomes `limit`.
#[inline(always)]
pub fn saturated<R: Real>(x: R, limit: f64) -> R {
    x.lesser(x.splat(limit)).greater(x.splat(-limit))
}

/// `x`, negated where the sign bit of `source` is set.
#[inline(always)]
pub fn flip_sign<R: Real>(x: R, source: R) -> R {
    R::from_bits(x.to_bits() ^ (source.to_bits() & x.splat(-0.0).to_bits()))
}

/// Where the sign bit is set: -0 counts, and a NaN may.
#[inline(always)]
pub fn has_sign_bit<R: Real>(x: R) -> R::Mask {
    x.to_bits().lt(x.to_bits().splat(0))
}

/// A small whole number, held both as a float and in the low bits of an integer.
#[derive(Clone, Copy)]
pub struct Whole<R: Real> {
    /// The number.
    pub value: R,
    /// The number plus an offset, below bits that mean nothing.
    pub bits: R::Bits,
    /// That offset.
    pub offset: i64,
}

impl<R: Real> Whole<R> {
    /// The nearest to `x * factor`. Adding a number whose last place is 1 does the rounding.
    #[inline(always)]
    pub fn nearest_product(x: R, factor: f64, offset: i64) -> Self {
        let shifter = Self::shifter(offset);
        let shifted = add_multiple(x.splat(shifter), x, factor);
        Self { value: shifted - shifter, bits: shifted.to_bits(), offset }
    }

    /// The nearest to `x`.
    #[inline(always)]
    pub fn nearest(x: R, offset: i64) -> Self {
        let shifter = Self::shifter(offset);
        let shifted = x + shifter;
        Self { value: shifted - shifter, bits: shifted.to_bits(), offset }
    }

    #[inline(always)]
    const fn shifter(offset: i64) -> f64 {
        ((3 << (fraction_bits::<R>() - 1)) + offset) as f64
    }

    /// The float whose stored exponent is the number plus its offset: 2^value for `bias`.
    #[inline(always)]
    pub fn as_exponent(self) -> R {
        R::from_bits(self.bits.shift_left(self.bits.splat(fraction_bits::<R>())))
    }

    /// `x * 2^(value + offset - 2 * bias)`. Two factors reach the subnormals and infinity, and only
    /// the second rounds.
    #[inline(always)]
    pub fn scale(self, x: R) -> R {
        let extra = self.offset - 2 * bias::<R>();
        if let Some(result) =
            x.scaled(if extra == 0 { self.value } else { self.value + extra as f64 })
        {
            return result;
        }
        let halved = self.bits.shift_left(self.bits.splat(fraction_bits::<R>() - 1));
        let first = halved & x.splat(f64::INFINITY).to_bits();
        x * R::from_bits(first) * R::from_bits(self.as_exponent().to_bits() - first)
    }

    /// A float whose sign is the bit with this index.
    #[inline(always)]
    pub fn bit_as_sign(self, index: i64) -> R {
        R::from_bits(self.bits.shift_left(self.bits.splat(R::Bits::BITS as i64 - 1 - index)))
    }
}
