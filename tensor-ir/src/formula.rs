//! An expression as data: a list of operations in which equal ones are shared.
//!
//! `tensor!` builds one from syntax and the tracer builds one by running an expression. Printing,
//! unfused evaluation and the PTX emitter all start from it.

use crate::DType;
use crate::op::OpCode;
use std::cell::RefCell;
use std::collections::HashMap;

/// The position of a step in [`Formula::steps`].
pub type StepId = usize;

/// One value of a formula. It refers only to earlier steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Step {
    /// An element of the input with this index.
    Input(usize),
    /// The element that the output with this index held before the run.
    Old(usize),
    /// A constant: the bits of the type's compute type.
    Literal(DType, u64),
    /// An operation on elements of type `dtype`. Arguments that it does not take are 0.
    Op { code: OpCode, dtype: DType, args: [StepId; 3] },
    /// A choice between two values of type `dtype`.
    Select { dtype: DType, mask: StepId, yes: StepId, no: StepId },
    /// A conversion.
    Cast { from: DType, to: DType, value: StepId },
    /// A call of the user's closure with this index, which only the CPU can make.
    Host { index: usize, from: DType, to: DType, value: StepId },
}

impl Step {
    /// An operation on the arguments that it takes.
    #[inline]
    pub fn op(code: OpCode, dtype: DType, given: &[StepId]) -> Self {
        let mut args = [0; 3];
        args[..given.len()].copy_from_slice(given);
        Self::Op { code, dtype, args }
    }

    /// The steps that it reads.
    pub fn args(self) -> impl Iterator<Item = StepId> {
        let (args, count) = match self {
            Self::Input(_) | Self::Old(_) | Self::Literal(..) => ([0; 3], 0),
            Self::Op { code, args, .. } => (args, code.signature().args.len()),
            Self::Select { mask, yes, no, .. } => ([mask, yes, no], 3),
            Self::Cast { value, .. } | Self::Host { value, .. } => ([value, 0, 0], 1),
        };
        args.into_iter().take(count)
    }
}

/// Where the values of an input come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A tensor.
    Tensor,
    /// One value of the compute type, given with each run.
    Scalar,
    /// Either of those. The macro cannot tell which a name holds.
    Either,
}

/// A run-time operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Input {
    /// Its element type.
    pub dtype: DType,
    /// Where its values come from.
    pub source: Source,
}

/// A destination.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Output {
    /// Its element type.
    pub dtype: DType,
    /// What is stored in it.
    pub value: StepId,
}

/// An elementwise computation with any number of outputs. Some steps may be unused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Formula {
    /// Its operands.
    pub inputs: Vec<Input>,
    /// Its values, each after those that it reads.
    pub steps: Vec<Step>,
    /// Its destinations.
    pub outputs: Vec<Output>,
}

impl Formula {
    /// The element type of a step's value.
    pub fn dtype(&self, step: StepId) -> DType {
        match self.steps[step] {
            Step::Input(input) => self.inputs[input].dtype,
            Step::Old(output) => self.outputs[output].dtype,
            Step::Literal(dtype, _) | Step::Select { dtype, .. } => dtype,
            Step::Op { code, dtype, .. } => code.signature().result.unwrap_or(dtype),
            Step::Cast { to, .. } | Step::Host { to, .. } => to,
        }
    }

    /// Roughly, the instructions that its operations take for each element.
    pub fn cost(&self) -> usize {
        let cost = |step: &Step| match step {
            Step::Op { code, dtype, .. } => {
                code.signature().cost as usize * dtype.size().div_ceil(4)
            }
            _ => 0,
        };
        self.steps.iter().map(cost).sum()
    }

    /// For each step, how many outputs and needed steps read it. 0 means that it is not needed.
    pub fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.steps.len()];
        self.outputs.iter().for_each(|output| uses[output.value] += 1);
        for (id, step) in self.steps.iter().enumerate().rev() {
            if uses[id] > 0 {
                step.args().for_each(|arg| uses[arg] += 1);
            }
        }
        uses
    }
}

/// A [`Machine`](crate::Machine) that records a [`Formula`].
#[derive(Debug, Default)]
pub struct Recorder {
    formula: RefCell<Formula>,
    known: RefCell<HashMap<Step, StepId>>,
}

impl Recorder {
    /// Records `step`, unless an equal one is there already.
    pub fn step(&self, step: Step) -> StepId {
        *self.known.borrow_mut().entry(step).or_insert_with(|| {
            let steps = &mut self.formula.borrow_mut().steps;
            steps.push(step);
            steps.len() - 1
        })
    }

    /// Declares the next input, and gives its value.
    pub fn input(&self, dtype: DType, source: Source) -> StepId {
        let index = self.formula.borrow().inputs.len();
        self.formula.borrow_mut().inputs.push(Input { dtype, source });
        self.step(Step::Input(index))
    }

    /// Ends the recording.
    pub fn finish(self, outputs: Vec<Output>) -> Formula {
        Formula { outputs, ..self.formula.into_inner() }
    }
}

/// Makes a [`Machine`](crate::Machine) of a type that has `fn step(&self, Step) -> StepId`.
#[macro_export]
macro_rules! machine_of_steps {
    ($ty:ty) => {
        const _: () = {
            use $crate::Type;
            use $crate::formula::{Step, StepId};

            impl $crate::Machine for $ty {
                type Reg = StepId;

                fn literal<T: Type>(&self, word: u64) -> StepId {
                    self.step(Step::Literal(T::DTYPE, word))
                }

                fn op<O: $crate::op::Op, T: Type>(&self, args: &[StepId]) -> StepId {
                    self.step(Step::op(O::CODE, T::DTYPE, args))
                }

                fn select<T: Type>(&self, mask: StepId, yes: StepId, no: StepId) -> StepId {
                    self.step(Step::Select { dtype: T::DTYPE, mask, yes, no })
                }

                fn cast<From: Type, To: Type>(&self, value: StepId) -> StepId {
                    self.step(Step::Cast { from: From::DTYPE, to: To::DTYPE, value })
                }
            }
        };
    };
}

machine_of_steps!(Recorder);
