//! The inputs. They are the same on every run and processor, and a longer list starts with a shorter one.

use crate::kernel::Float;
use crate::rows::Row;

/// How a second argument is drawn, given the first.
#[derive(Clone, Copy)]
pub enum Second {
    /// Mostly of a like size.
    Similar,
    /// So that the power is anywhere from underflow to overflow.
    Exponent,
    /// Likewise, or small.
    WholeExponent,
    /// From the only range that has a meaning.
    Between(f64, f64),
}

/// Zeros, infinities, NaNs with and without payloads, extremes, halves and small whole numbers.
pub fn special<T: Float>() -> Vec<T> {
    let word = |value| T::nearest(value).to_word();
    let (infinity, sign) = (word(f64::INFINITY), word(-0.0));
    let least_normal = 1 << infinity.trailing_zeros();
    let last_odd = (2 * least_normal - 1) as f64;
    let values = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 7.0, 8.0, 31.0, 32.0, last_odd, 2147483648.0];
    let words = values.map(word).into_iter().chain([
        1,
        least_normal - 1,
        least_normal,
        word(0.5) - 1,
        word(1.0) - 1,
        word(1.0) + 1,
        infinity - 1,
        infinity,
        infinity + 1,
        word(f64::NAN) | 0x155,
        sign - 1,
    ]);
    words.flat_map(|word| [word, word | sign]).map(T::from_word).collect()
}

/// Every special value, or pair of them.
pub fn special_inputs<T: Float>(row: &Row) -> Vec<(T, T)> {
    let seconds = match row.second {
        _ if row.is_unary() => vec![T::nearest(0.0)],
        Second::Between(low, high) => [low, 0.5, high, f64::NAN].map(T::nearest).to_vec(),
        _ => special(),
    };
    special().into_iter().flat_map(|x| seconds.iter().map(move |&y| (x, y))).collect()
}

/// By turns: a stride through all bit patterns, sizes from 2^-6 to 2^10, and neighbours of ±1.
pub fn input<T: Float>(row: &Row, index: u64) -> (T, T) {
    // Multiples of irrational numbers spread evenly however many are taken.
    let stride = |step: u64| (index / 4 + 1).wrapping_mul(step);
    let unit = |step| stride(step) as f64 / u64::MAX as f64;
    let any = |step| T::from_word(stride(step) >> (64 - 8 * size_of::<T>()));
    let (u, v) = (2.0 * unit(0x9e37_79b9_7f4a_7c15) - 1.0, 2.0 * unit(0x6a09_e667_f3bc_c909) - 1.0);
    let w = unit(0xbb67_ae85_84ca_a73b);
    let x = match index % 4 {
        0 => any(0x9e37_79b9_7f4a_7c15),
        1 => T::nearest(3.0 * u),
        2 => T::nearest(libm::exp2(16.0 * u.abs() - 6.0).copysign(u)),
        _ => T::nearest((1.0 + (w - 0.5) * libm::exp2(-24.0 * u.abs())).copysign(u)),
    };
    let first: f64 = x.into();
    let exponent = v * if size_of::<T>() == 4 { 151.0 } else { 1076.0 } / libm::log2(first.abs());
    let y = match row.second {
        Second::Similar if w < 0.3 => return (x, any(0x6a09_e667_f3bc_c909)),
        Second::Similar => 3.0 * v * first,
        Second::Exponent if first > 0.0 => exponent,
        Second::WholeExponent if w < 0.5 => (33.0 * v).round(),
        Second::Exponent | Second::WholeExponent => exponent.round(),
        Second::Between(low, high) => low + (high - low) * v * v,
    };
    (x, T::nearest(y))
}
