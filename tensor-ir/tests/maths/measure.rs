//! Errors, in units of the last place of the exact value.

use crate::kernel::{CHUNK, Float};
use crate::rows::{Kernel, Row};
use std::collections::HashMap;

/// The greatest error so far, and where it was.
#[derive(Clone, Copy, Debug, Default)]
pub struct Worst {
    pub ulps: f64,
    pub at: (f64, f64),
}

impl Worst {
    pub fn note(&mut self, ulps: f64, at: (f64, f64)) {
        if ulps > self.ulps {
            *self = Self { ulps, at };
        }
    }
}

/// The results of a kernel.
pub fn run<T: Float>(kernel: &Kernel<T>, inputs: &[(T, T)]) -> Vec<T> {
    let padded = inputs.iter().cycle().take(inputs.len().next_multiple_of(CHUNK));
    let (x, y): (Vec<T>, Vec<T>) = padded.copied().unzip();
    let mut out = x.clone();
    kernel(&x, &y, &mut out);
    out.truncate(inputs.len());
    out
}

/// The spacing of `T` at `x`.
#[inline(always)]
pub fn ulp<T: Float>(x: f64) -> f64 {
    let binade = f64::from_bits(x.to_bits() & f64::INFINITY.to_bits());
    let (least, epsilon) = match size_of::<T>() {
        4 => (f32::MIN_POSITIVE.into(), f32::EPSILON.into()),
        _ => (f64::MIN_POSITIVE, f64::EPSILON),
    };
    (if binade > least { binade } else { least }) * epsilon
}

/// Whether they are the same number, with the same sign, or both NaN.
pub fn same<T: Float>(a: T, b: T) -> bool {
    a.to_word() == b.to_word() || a.into().is_nan() && b.into().is_nan()
}

/// The error of `got`. A wrong NaN, infinity or sign, of zero too, is an infinite error.
pub fn error<T: Float>(row: &Row, x: f64, got: T, exact: f64) -> f64 {
    let (rounded, value) = (T::nearest(exact), got.into());
    if row.limit == 0.0 || !rounded.into().is_finite() || !value.is_finite() {
        if same(got, rounded) { 0.0 } else { f64::INFINITY }
    } else if value.is_sign_negative() != exact.is_sign_negative()
        && (row.allowance)(x, exact) == 1.0
    {
        f64::INFINITY
    } else {
        (value - exact).abs() / ulp::<T>(exact) / (row.allowance)(x, exact)
    }
}

/// The worst error against the row's oracle, on the fastest of `kernels`.
pub fn against_oracle<T: Float>(row: &Row, kernels: &[Kernel<T>], inputs: &[(T, T)]) -> Worst {
    let mut worst = Worst::default();
    for (&(x, y), got) in inputs.iter().zip(run(kernels.last().unwrap(), inputs)) {
        let (x, y) = (x.into(), y.into());
        worst.note(error(row, x, got, row.exact(x, y)), (x, y));
    }
    worst
}

/// An input, the nearest `f64` to its exact value, and the ULPs by which that is too low.
type Exact = ((f64, f64), f64, f64);

/// What `scripts/reference-values.py` prints, by function.
pub struct Reference<'a>(HashMap<&'a str, Vec<Exact>>);

impl<'a> Reference<'a> {
    pub fn parse(text: &'a str) -> Self {
        let float = |hex| f64::from_bits(u64::from_str_radix(hex, 16).unwrap());
        let (mut values, mut name) = (HashMap::<_, Vec<_>>::new(), "");
        for line in text.lines() {
            match line.split(' ').collect::<Vec<_>>()[..] {
                [x, ref y @ .., nearest, above] => {
                    let input = (float(x), y.first().map_or(0.0, |&y| float(y)));
                    values.entry(name).or_default().push((
                        input,
                        float(nearest),
                        above.parse().unwrap(),
                    ));
                }
                _ => name = line,
            }
        }
        Self(values)
    }

    /// The worst error in `f64`.
    pub fn worst(&self, row: &Row) -> Worst {
        let name = row.name();
        let values = (self.0.get(name))
            .unwrap_or_else(|| panic!("add {name} to scripts/reference-values.py, and run that"));
        let inputs: Vec<_> = values.iter().map(|value| value.0).collect();
        let mut worst = Worst::default();
        for (&(at, nearest, above), got) in
            values.iter().zip(run(row.double.last().unwrap(), &inputs))
        {
            let unit = ulp::<f64>(nearest);
            // Just below a power of two the spacing is half as wide.
            let exact_unit =
                if above * nearest < 0.0 { ulp::<f64>(nearest.abs().next_down()) } else { unit };
            let ulps = ((got - nearest) / unit - above).abs() * (unit / exact_unit);
            let ulps = ulps / (row.allowance)(at.0, nearest);
            worst.note(if ulps.is_nan() { f64::INFINITY } else { ulps }, at);
        }
        worst
    }
}
