//! The standard forms of the continuous distributions. Each is finite for all bits, and none
//! branches or redraws.

use super::value::{Value, Word, is_double};
use crate::Float;
use std::f64::consts::TAU;
use tensor_ir::Machine;
use tensor_ir::op::{Cos, Ln, Sin, Sqrt};

/// The random bits of one value: two words for `f64`, of which `f32` reads the first.
pub type Bits<'m, M> = [Word<'m, M>; 2];

/// A distribution without its location and scale.
pub trait Variate: Copy + Send + Sync {
    /// Roughly, the instructions of one value.
    const COST: u32;

    /// Two independent values.
    fn pair<'m, M: Machine, R: Float>(a: Bits<'m, M>, b: Bits<'m, M>) -> [Value<'m, M, R>; 2];
}

/// The bits in the significand of `R`.
const fn digits<R: Float>() -> u32 {
    if is_double::<R>() { f64::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS }
}

/// `(k + offset) / 2^count`, rounded once, where `k` is made of `count` random bits.
#[inline(always)]
fn fraction<'m, M: Machine, R: Float>(
    bits: Bits<'m, M>,
    count: u32,
    offset: f64,
) -> Value<'m, M, R> {
    const IN_SECOND_WORD: u32 = 26;
    let whole = if const { is_double::<R>() } {
        let high = low_bits::<M, R>(bits[0], count - IN_SECOND_WORD);
        high.mul_add(high.real(f64::from(1 << IN_SECOND_WORD)), low_bits(bits[1], IN_SECOND_WORD))
    } else {
        low_bits(bits[0], count)
    };
    let step = 1.0 / (1u64 << count) as f64;
    whole.mul_add(whole.real(step), whole.real(offset * step))
}

#[inline(always)]
fn low_bits<'m, M: Machine, R: Float>(word: Word<'m, M>, count: u32) -> Value<'m, M, R> {
    (word & word.literal((u32::MAX >> (32 - count)) as i32)).cast()
}

/// Evenly spaced in `[0, 1)`.
#[inline(always)]
fn half_open<'m, M: Machine, R: Float>(bits: Bits<'m, M>) -> Value<'m, M, R> {
    fraction(bits, digits::<R>(), 0.0)
}

/// Evenly spaced in `(0, 1)`, and symmetric about a half.
#[inline(always)]
fn open<'m, M: Machine, R: Float>(bits: Bits<'m, M>) -> Value<'m, M, R> {
    fraction(bits, digits::<R>() - 1, 0.5)
}

/// Defines a variate whose values are each a function of their own bits.
macro_rules! one_at_a_time {
    ($(#[$doc:meta])* $Name:ident, cost $cost:literal, $function:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $Name;

        impl Variate for $Name {
            const COST: u32 = $cost;

            #[inline(always)]
            fn pair<'m, M: Machine, R: Float>(a: Bits<'m, M>, b: Bits<'m, M>) -> [Value<'m, M, R>; 2] {
                [$function(a), $function(b)]
            }
        }
    };
}

one_at_a_time!(/** Uniform on `[0, 1)`. */ Uniform, cost 3, half_open);
one_at_a_time!(/** The standard Gumbel. */ Gumbel, cost 45, gumbel);
one_at_a_time!(/** The standard normal within `[-2, 2]`. */ TruncatedNormal, cost 35, truncated_normal);

/// The standard normal, by Box and Muller's transform.
#[derive(Clone, Copy)]
pub struct Normal;

impl Variate for Normal {
    const COST: u32 = 40;

    #[inline(always)]
    fn pair<'m, M: Machine, R: Float>(a: Bits<'m, M>, b: Bits<'m, M>) -> [Value<'m, M, R>; 2] {
        // More bits than `f32` holds: small fractions keep them all, and they make the tails.
        let u: Value<M, R> = fraction(a, if is_double::<R>() { 53 } else { 31 }, 0.5);
        let radius = (u.unary::<Ln>() * u.real(-2.0)).unary::<Sqrt>();
        let angle = half_open::<M, R>(b) * u.real(TAU);
        [radius * angle.unary::<Cos>(), radius * angle.unary::<Sin>()]
    }
}

#[inline(always)]
fn gumbel<'m, M: Machine, R: Float>(bits: Bits<'m, M>) -> Value<'m, M, R> {
    -(-open::<M, R>(bits).unary::<Ln>()).unary::<Ln>()
}

/// Inverts the distribution function, which gives what redrawing would in a fixed number of steps.
/// The constants come from `scripts/normal_quantile.py`.
#[inline(always)]
fn truncated_normal<'m, M: Machine, R: Float>(bits: Bits<'m, M>) -> Value<'m, M, R> {
    const MASS: f64 = 0.9544997361036416;
    /// Within 4.0e-8.
    const SINGLE: &[f64] = &[
        -6.557868454764138e-06,
        9.208817006898174e-05,
        -0.00021934955033211243,
        -0.003272422264483343,
        0.016321771376455334,
        0.3281185615232346,
        1.2533140958662676,
    ];
    /// Within 1.1e-17.
    const DOUBLE: &[f64] = &[
        2.4969213913107606e-13,
        -5.590716272084282e-12,
        4.661060683501493e-11,
        -1.1524771012289652e-10,
        -5.347453383387781e-10,
        7.275000553141585e-10,
        3.264865059127931e-08,
        -5.3117803631094914e-08,
        -1.4317191871850149e-06,
        2.8565764465653375e-06,
        6.591857090025674e-05,
        -0.00018108057206606002,
        -0.0033023324099110303,
        0.016333236146925098,
        0.32811687386921945,
        1.2533141373155003,
    ];

    let u = open::<M, R>(bits);
    let x = u.mul_add(u.real(2.0 * MASS), u.real(-MASS));
    let w = -(-x).mul_add(x, x.real(1.0)).unary::<Ln>();
    let coefficients = if is_double::<R>() { DOUBLE } else { SINGLE };
    let (mut ratio, mut next) = (w.real(coefficients[0]), 1);
    while next < coefficients.len() {
        ratio = ratio.mul_add(w, w.real(coefficients[next]));
        next += 1;
    }
    x * ratio
}
