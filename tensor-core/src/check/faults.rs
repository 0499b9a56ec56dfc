//! Known ways to get a formula slightly wrong, and a search for those that explain a mismatch.
//!
//! Each is planted in the reference, at one node and then at all. It becomes a hint only if the
//! reference then gives the very bits that were found at the first, worst and last mismatch.

use super::reference::Reference;
use super::{Report, Value, print};
use crate::{DType, Element, Result};
use num_traits::Float;
use tensor_ir::Formula;
use tensor_ir::formula::{Step, StepId};
use tensor_ir::op::OpCode;

#[derive(Clone, Copy)]
enum Fault {
    /// The product that is this argument of a sum is not rounded.
    Contracted(usize),
    DroppedNan,
    Flushed,
    Reciprocal,
    Regrouped,
}

impl Fault {
    const ALL: [Self; 6] = [
        Self::Contracted(0),
        Self::Contracted(1),
        Self::DroppedNan,
        Self::Flushed,
        Self::Reciprocal,
        Self::Regrouped,
    ];

    fn description(self) -> &'static str {
        match self {
            Self::Contracted(_) => "a multiplication and an addition contracted into one FMA",
            Self::DroppedNan => "a NaN dropped, as `f32::max` and `f32::min` drop it",
            Self::Flushed => "a subnormal flushed to zero",
            Self::Reciprocal => "a division done by multiplying with the reciprocal",
            Self::Regrouped => "three terms grouped from the right",
        }
    }

    /// The value of `step` with this fault, if it can have it.
    #[inline]
    fn plant(self, formula: &Formula, step: StepId, values: &[Option<Value>]) -> Option<Value> {
        match values[step]?.dtype {
            DType::F32 => self.plant_as::<f32>(formula, step, values).map(Value::from),
            DType::F64 => self.plant_as::<f64>(formula, step, values).map(Value::from),
            _ => None,
        }
    }

    fn plant_as<F: Float + Element>(
        self,
        formula: &Formula,
        step: StepId,
        values: &[Option<Value>],
    ) -> Option<F> {
        use OpCode::{Add, Clamp, Div, Maximum, Minimum, Mul, Relu, Square, Sub};
        let value = |step: StepId| values[step]?.get::<F>();
        let op = |step: StepId| match formula.steps[step] {
            Step::Op { code, args, .. } => Some((code, args)),
            _ => None,
        };
        let own = value(step)?;
        Some(match (self, op(step)) {
            (Self::Flushed, _) if own.is_subnormal() => own * F::zero(),
            (Self::Contracted(side), Some((code @ (Add | Sub), args))) => {
                let ((Mul, [x, y, _]) | (Square, [x @ y, ..])) = op(args[side])? else {
                    return None;
                };
                let signed = |x: F, side: usize| if code == Sub && side == 1 { -x } else { x };
                signed(value(x)?, side).mul_add(value(y)?, signed(value(args[1 - side])?, 1 - side))
            }
            (Self::DroppedNan, Some((code, [x, y, z]))) if own.is_nan() => match code {
                Maximum => value(x)?.max(value(y)?),
                Minimum => value(x)?.min(value(y)?),
                Clamp => value(x)?.max(value(y)?).min(value(z)?),
                Relu => F::zero(),
                _ => return None,
            },
            (Self::Reciprocal, Some((Div, [x, y, _]))) => value(x)? * value(y)?.recip(),
            (Self::Regrouped, Some((code, [left, z, _]))) => match (op(left)?, code) {
                ((Add, [x, y, _]), Add) => value(x)? + (value(y)? + value(z)?),
                ((Mul, [x, y, _]), Mul) => value(x)? * (value(y)? * value(z)?),
                _ => return None,
            },
            _ => return None,
        })
    }
}

/// A hint for each kind of fault that explains the mismatches in the report on `output`.
#[inline]
pub(super) fn diagnose(
    reference: &Reference,
    output: usize,
    report: &Report,
) -> Result<Vec<String>> {
    let formula = &reference.trace().formula;
    let witnesses: Vec<_> =
        [&report.first, &report.worst, &report.last].into_iter().flatten().collect();
    let values = reference.steps_at(&witnesses[0].index)?;
    let mut hints = Vec::new();
    for fault in Fault::ALL {
        let sites = (0..values.len()).filter(|&step| fault.plant(formula, step, &values).is_some());
        'sites: for site in sites.map(Some).chain([None]) {
            let distort = |step, values: &[_]| {
                fault.plant(formula, step, values).filter(|_| site.is_none_or(|site| site == step))
            };
            for witness in &witnesses {
                if reference.replay(output, &witness.index, distort)? != witness.actual {
                    continue 'sites;
                }
            }
            let place = match site {
                Some(step) => format!("in `{}`", print::value(reference.trace(), step)),
                None => "throughout".into(),
            };
            hints.push(format!("this is the result with {}, {place}", fault.description()));
            break;
        }
    }
    hints.dedup();
    Ok(hints)
}
