//! Numbers as C, Fortran, Python and people write them. Errors say what is wrong with the word.

use crate::io::convert::{from_float, from_integer};
use crate::io::fault::{excerpt, malformed, refused};
use crate::{DType, Number};
use std::cmp::Ordering;
use std::io;
use std::str::FromStr;
use tensor_ir::Kind;

pub fn is_float<T: Number>() -> bool {
    T::DTYPE.kind() == Kind::Float
}

/// The nearest `T`, which is a float type. A finite number must not become infinite.
pub fn real<T: Number>(word: &[u8]) -> io::Result<T> {
    // Going through `f64` could round twice.
    let value =
        if T::DTYPE == DType::F32 { float::<f32>(word)?.into() } else { float::<f64>(word)? };
    let nearest: T =
        from_float(if is_half_tie::<T>(value) { nudged_towards(word, value) } else { value });
    if nearest.as_().is_infinite() && word.iter().any(u8::is_ascii_digit) {
        return Err(refused(format!("{} is too large for {}", excerpt(word), T::DTYPE)));
    }
    Ok(nearest)
}

/// Whether `T` is a half type, and `value` is midway between two of them. Its neighbours are odd.
fn is_half_tie<T: Number>(value: f64) -> bool {
    let is_near = || from_float::<T>(value.next_down()) != from_float(value.next_up());
    size_of::<T>() == 2 && value.is_finite() && value.to_bits().is_multiple_of(2) && is_near()
}

/// The `f64` next to `tie` on the side of the number that was rounded to it, or `tie` if that was exact.
/// No tie of a half type is a power of ten, so the two have one exponent.
fn nudged_towards(word: &[u8], tie: f64) -> f64 {
    let digits = |text: &[u8]| {
        let unsigned = text.iter().skip_while(|byte| b"+-".contains(byte));
        let significand =
            unsigned.filter(|&&byte| byte != b'.').take_while(|byte| byte.is_ascii_digit());
        String::from_iter(significand.map(|&digit| char::from(digit))).trim_matches('0').to_owned()
    };
    // So many places hold the least tie of `bf16` exactly.
    let size = match digits(word).cmp(&digits(format!("{tie:.120e}").as_bytes())) {
        Ordering::Less => tie.abs().next_down(),
        Ordering::Equal => tie.abs(),
        Ordering::Greater => tie.abs().next_up(),
    };
    size.copysign(tie)
}

/// An integer, which may be written as a float: programs that save a whole table do that.
#[inline]
pub fn whole(word: &[u8]) -> io::Result<i128> {
    let append =
        |value: u64, byte: &u8| byte.is_ascii_digit().then(|| 10 * value + u64::from(byte - b'0'));
    if (1..=u64::MAX.ilog10() as usize).contains(&word.len())
        && let Some(value) = word.iter().try_fold(0, append)
    {
        return Ok(value.into());
    }
    any_whole(word)
}

fn any_whole(word: &[u8]) -> io::Result<i128> {
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    if let Some(value) =
        parse::<i64>(word).map(i128::from).or_else(|| parse::<u64>(word).map(i128::from))
    {
        return Ok(value);
    }
    match float::<f64>(word)? {
        value if value.abs() >= EXACT => {
            Err(malformed(format!("{} is too large for an exact integer", excerpt(word))))
        }
        value if value.fract() == 0.0 => Ok(value as i128),
        _ => Err(malformed(format!("{} is not a whole number", excerpt(word)))),
    }
}

/// `value` as a `T`: exactly for an integer type, and the nearest for a float type.
pub fn fitted<T: Number>(value: i128) -> io::Result<T> {
    let element: T = from_integer(value);
    let fits = if is_float::<T>() { element.as_().is_finite() } else { exactly(element) == value };
    if fits { Ok(element) } else { Err(refused(format!("{value} does not fit {}", T::DTYPE))) }
}

pub fn negated<T: Number>(value: T) -> io::Result<T> {
    if is_float::<T>() { Ok(from_float(-value.as_())) } else { fitted(-exactly(value)) }
}

pub fn sum<T: Number>(a: T, b: T) -> io::Result<T> {
    if is_float::<T>() { Ok(a + b) } else { fitted(exactly(a) + exactly(b)) }
}

/// `T` is an integer type. All but `i64` fit an `f64`.
fn exactly<T: Number>(value: T) -> i128 {
    if T::DTYPE == DType::I64 { (value.to_word() as i64).into() } else { value.as_() as i128 }
}

fn parse<N: FromStr>(word: &[u8]) -> Option<N> {
    str::from_utf8(word).ok()?.parse().ok()
}

fn float<F: FromStr>(word: &[u8]) -> io::Result<F> {
    parse(word).or_else(|| parse(&with_plain_exponent(word)?)).ok_or_else(|| {
        let hint = if word.contains(&b',') { ": use a decimal point, and no commas" } else { "" };
        malformed(format!("{} is not a number{hint}", excerpt(word)))
    })
}

/// Fortran marks an exponent with `D` or `Q` too, and with nothing if it has three digits.
fn with_plain_exponent(word: &[u8]) -> Option<Vec<u8>> {
    let (significand, exponent) = match word.iter().position(|byte| b"dDqQ".contains(byte)) {
        Some(mark) => (&word[..mark], &word[mark + 1..]),
        None => word.split_at_checked(word.len().checked_sub(4)?).filter(
            |(significand, exponent)| significand.contains(&b'.') && b"+-".contains(&exponent[0]),
        )?,
    };
    Some([significand, b"e", exponent].concat())
}
