//! The outcome of a comparison, as a value and as text.

use super::{Tolerance, Value};
use crate::DType;
use crate::engine::layout::unravel;
use std::fmt;

/// An element that is outside the tolerance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mismatch {
    /// Where it is.
    pub index: Vec<usize>,
    /// The value under test.
    pub actual: Value,
    /// The reference.
    pub expected: Value,
    /// How many steps between neighbouring values part them; `None` if one is NaN.
    pub ulps: Option<u64>,
}

/// The first node of a formula whose fused value is not its unfused one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Divergence {
    /// The part of the formula that it computes.
    pub formula: String,
    /// Its value in the fused loop.
    pub actual: Value,
    /// Its value when each operation runs alone.
    pub expected: Value,
}

/// What a comparison found. `Display` sets it out for reading.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[must_use = "a report fails no test by itself: call `assert` on it, or read it"]
pub struct Report {
    /// What was compared with what, if that was more than two tensors.
    pub subject: Option<String>,
    /// The formula, if there was one.
    pub formula: Option<String>,
    /// The element type.
    pub dtype: DType,
    /// The shape of both sides.
    pub shape: Vec<usize>,
    /// What counted as a match.
    pub tolerance: Tolerance,
    /// How many elements are outside the tolerance.
    pub mismatches: usize,
    /// The first of them, in row-major order.
    pub first: Option<Mismatch>,
    /// The last of them.
    pub last: Option<Mismatch>,
    /// The one that is off by the most ULPs. A NaN on one side is worst of all.
    pub worst: Option<Mismatch>,
    /// The greatest distance in ULPs, inside the tolerance or not. It is `u64::MAX` if there is a
    /// NaN on one side only.
    pub max_ulps: u64,
    /// The greatest `|actual - expected|`.
    pub max_abs: f64,
    /// The greatest `|actual - expected| / |expected|`.
    pub max_rel: f64,
    /// The name of each tensor in the formula, and its element at the first mismatch.
    pub inputs: Vec<(String, Value)>,
    /// Where two evaluations of the formula part, at the first mismatch.
    pub divergence: Option<Divergence>,
    /// Known kinds of fault that would give exactly what was found.
    pub hints: Vec<String>,
}

impl Report {
    /// Compares the bits of actual and expected elements, which come in row-major order.
    pub(super) fn measure(
        dtype: DType,
        shape: &[usize],
        pairs: impl Iterator<Item = (u64, u64)>,
        tolerance: Tolerance,
    ) -> Self {
        let mut report = Self::clean(dtype, shape, tolerance);
        for (position, (actual, expected)) in pairs.enumerate() {
            if actual != expected {
                let value = |word| Value { dtype, word };
                report.record(position, value(actual), value(expected));
            }
        }
        report
    }

    pub(super) fn clean(dtype: DType, shape: &[usize], tolerance: Tolerance) -> Self {
        Self {
            subject: None,
            formula: None,
            dtype,
            shape: shape.to_vec(),
            tolerance,
            mismatches: 0,
            first: None,
            last: None,
            worst: None,
            max_ulps: 0,
            max_abs: 0.0,
            max_rel: 0.0,
            inputs: Vec::new(),
            divergence: None,
            hints: Vec::new(),
        }
    }

    fn record(&mut self, position: usize, actual: Value, expected: Value) {
        if actual == expected {
            return;
        }
        let (ulps, distance) = (actual.ulps(expected), actual.distance(expected));
        let severity = |ulps: Option<u64>| ulps.unwrap_or(u64::MAX);
        let relative =
            if distance.is_finite() { distance / expected.to_f64().abs() } else { distance };
        self.max_ulps = self.max_ulps.max(severity(ulps));
        self.max_abs = self.max_abs.max(distance);
        self.max_rel = self.max_rel.max(relative);
        if self.tolerance.admits(actual, expected) {
            return;
        }
        let mismatch = Mismatch { index: unravel(position, &self.shape), actual, expected, ulps };
        self.mismatches += 1;
        self.first.get_or_insert_with(|| mismatch.clone());
        if self.worst.as_ref().is_none_or(|worst| severity(worst.ulps) < severity(ulps)) {
            self.worst = Some(mismatch.clone());
        }
        self.last = Some(mismatch);
    }

    /// Whether every element is within the tolerance.
    pub fn passed(&self) -> bool {
        self.mismatches == 0
    }

    /// Fails a test unless it [`passed`](Self::passed).
    ///
    /// # Panics
    /// With this report as the message, at the caller's line.
    #[track_caller]
    pub fn assert(&self) {
        assert!(self.passed(), "{self}");
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {:?}: {}, expected {}", self.index, self.actual, self.expected)?;
        match self.ulps {
            None => write!(f, " (only one is NaN, so no distance in ULP)"),
            Some(0) => write!(f, " (0 ULP apart: zeros of opposite sign)"),
            Some(ulps) => write!(f, " ({ulps} ULP apart)"),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(subject) = &self.subject {
            write!(f, "{subject}: ")?;
        }
        let len: usize = self.shape.iter().product();
        match self.mismatches {
            0 => write!(f, "all {len} elements match")?,
            count => write!(f, "{count} of {len} elements differ")?,
        }
        write!(f, " ({} {:?}, tolerance: {})", self.dtype, self.shape, self.tolerance)?;

        let mut line = |label: &str, text: &dyn fmt::Display| write!(f, "\n  {label:<10} {text}");
        if let Some(formula) = &self.formula {
            line("formula", formula)?;
        }
        if let Some(first) = &self.first {
            line("first", first)?;
        }
        if !self.inputs.is_empty() {
            let inputs = self.inputs.iter().map(|(name, value)| format!("{name} = {value}"));
            line("inputs", &inputs.collect::<Vec<_>>().join(", "))?;
        }
        if let Some(Divergence { formula, actual, expected }) = &self.divergence {
            line("first node", &format_args!("`{formula}` is {actual}, expected {expected}"))?;
        }
        if let Some(worst) = self.worst.as_ref().filter(|_| self.worst != self.first) {
            line("worst", worst)?;
        }
        let shown = self.last == self.first || self.last == self.worst;
        if let Some(last) = self.last.as_ref().filter(|_| !shown) {
            line("last", last)?;
        }
        if self.max_ulps > 0 && self.max_abs.is_finite() {
            let Self { max_ulps, max_abs, max_rel, .. } = self;
            let errors = format!("{max_ulps} ULP, {max_abs:.2e} absolute, {max_rel:.2e} relative");
            line("max error", &errors)?;
        }
        self.hints.iter().try_for_each(|hint| line("hint", hint))
    }
}
