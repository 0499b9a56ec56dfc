//! Measures every `f32`, and prints the table of `docs/accuracy.md`.
//!
//! Calling the oracle 2^32 times takes minutes for each function. So each block of neighbouring
//! floats is first held against a cheap estimate, and gets the oracle only if the estimate is not
//! confirmed or some result may be the worst so far.

use crate::measure::{Reference, Worst, against_oracle, error, same, ulp};
use crate::rows::{Row, rows};
use crate::samples::{input, special_inputs};
use std::array::from_fn;
use tensor_ir::op::OpCode;

const BLOCK: usize = 2048;
/// How near, in ULPs, an estimate must be to the oracle where they are compared.
const TOLERANCE: f64 = 0.0005;
/// How many inputs a function of two arguments gets.
const PAIRS: u64 = 1 << 24;

/// `ONLY` names the functions to measure. `REFERENCE` is a longer file of exact `f64` values.
#[test]
#[ignore = "takes minutes, even with --release"]
fn every_f32_is_within_the_limit() {
    let text = match std::env::var("REFERENCE") {
        Ok(path) => std::fs::read_to_string(path).expect("REFERENCE names a file"),
        Err(_) => crate::REFERENCE.into(),
    };
    let (reference, only) = (Reference::parse(&text), std::env::var("ONLY"));
    let wanted = |row: &Row| {
        only.as_ref().map_or(true, |only| only.split(',').any(|name| name == row.name()))
    };
    println!("| Function | Limit | `f32` | at | `f64` |\n| --- | --- | --- | --- | --- |");
    let mut over = Vec::new();
    for row in rows().iter().filter(|row| row.limit > 0.0 && wanted(row)) {
        let (single, double) = (sweep(row), reference.worst(row));
        let (x, y) = (single.at.0 as f32, single.at.1 as f32);
        let at = if row.is_unary() { format!("{x:?}") } else { format!("{x:?}, {y:?}") };
        let up = |worst: Worst| (worst.ulps * 100.0).ceil() / 100.0;
        println!(
            "| `{}` | {} | {:.2} | {at} | {:.2} |",
            row.name(),
            row.limit,
            up(single),
            up(double)
        );
        over.extend(
            [single, double]
                .iter()
                .filter(|worst| worst.ulps > row.limit)
                .map(|&worst| (row.name(), worst)),
        );
    }
    assert!(over.is_empty(), "{over:?}");
}

fn sweep(row: &Row) -> Worst {
    let mut inputs = special_inputs(row);
    inputs.extend(
        (0..if row.is_unary() { 1 << 18 } else { PAIRS }).map(|index| input::<f32>(row, index)),
    );
    let mut worst = against_oracle(row, &row.single, &inputs);
    if row.is_unary() {
        vectorised(
            #[inline(always)]
            || sweep_blocks(row, &mut worst),
        );
    }
    worst
}

#[allow(unsafe_code)]
fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if tensor_ir::lanes::Avx2::detect().is_some() {
        // SAFETY: the processor has it.
        return unsafe { <tensor_ir::lanes::Avx2 as tensor_ir::lanes::Simd>::section(work) };
    }
    work();
}

#[inline(always)]
fn sweep_blocks(row: &Row, worst: &mut Worst) {
    let (mut x, mut got, mut estimate) = ([0.0; BLOCK], [0.0; BLOCK], [0.0; BLOCK]);
    let mut angles = Angles { step: 0.0, sin: estimate, cos: estimate };
    for start in (0..=u32::MAX).step_by(BLOCK) {
        for (k, x) in x.iter_mut().enumerate() {
            *x = f32::from_bits(start + k as u32);
        }
        row.single.last().unwrap()(&x, &x, &mut got);
        let exact = |k: usize| (row.oracle)(x[k].into(), 0.0);
        let probes = [0, BLOCK / 2, BLOCK - 1].map(exact);

        // Outside the domain, or past overflow.
        let edge = probes[0] as f32;
        if !edge.is_finite() && probes.iter().all(|&probe| same(probe as f32, edge)) {
            let differing =
                got.iter().filter(|&&got| if edge.is_nan() { !got.is_nan() } else { got != edge });
            if differing.count() == 0 {
                continue;
            }
        }

        if matches!(row.code, OpCode::Sin | OpCode::Cos | OpCode::Tan) {
            angles.add(row.code, x[0].into(), f64::from(x[1]) - f64::from(x[0]), &mut estimate);
        } else {
            parabola(probes, &mut estimate);
        }
        let confirmed = [BLOCK / 5, BLOCK * 4 / 5]
            .iter()
            .all(|&k| (estimate[k] - exact(k)).abs() <= TOLERANCE * ulp::<f32>(estimate[k]));
        let bound = worst.ulps + 2.0 * TOLERANCE;
        let is_near = |got: f32, estimate: f64| {
            (f64::from(got) - estimate).abs() <= bound * ulp::<f32>(estimate)
        };
        if !confirmed
            || !got
                .iter()
                .zip(&estimate)
                .fold(true, |all, (&got, &estimate)| all & is_near(got, estimate))
        {
            for k in (0..BLOCK).filter(|&k| !confirmed || !is_near(got[k], estimate[k])) {
                worst.note(error(row, x[k].into(), got[k], exact(k)), (x[k].into(), 0.0));
            }
        }
    }
}

/// Interpolates between the first, middle and last values of a block.
#[inline(always)]
fn parabola([first, middle, last]: [f64; 3], estimate: &mut [f64; BLOCK]) {
    let (half, end) = ((BLOCK / 2) as f64, (BLOCK - 1) as f64);
    let slope = (middle - first) / half;
    let curve = ((last - middle) / (end - half) - slope) / end;
    for (k, estimate) in estimate.iter_mut().enumerate() {
        let k = f64::from(k as i32);
        *estimate = first + k * (slope + (k - half) * curve);
    }
}

/// The sines and cosines of the multiples of a step, for the angle-sum formulas: large angles are
/// too far apart to interpolate.
struct Angles {
    step: f64,
    sin: [f64; BLOCK],
    cos: [f64; BLOCK],
}

impl Angles {
    #[inline(always)]
    fn add(&mut self, code: OpCode, first: f64, step: f64, estimate: &mut [f64; BLOCK]) {
        if step != self.step {
            *self = Self {
                step,
                sin: from_fn(|k| (k as f64 * step).sin()),
                cos: from_fn(|k| (k as f64 * step).cos()),
            };
        }
        let (sin, cos) = first.sin_cos();
        for (k, estimate) in estimate.iter_mut().enumerate() {
            let (sin, cos) =
                (sin * self.cos[k] + cos * self.sin[k], cos * self.cos[k] - sin * self.sin[k]);
            *estimate = match code {
                OpCode::Sin => sin,
                OpCode::Cos => cos,
                _ => sin / cos,
            };
        }
    }
}
