//! Records an expression as a [`Formula`], for printing, unfused evaluation and PTX.

use super::node::{Evaluator, Node};
use super::raw::RawView;
use super::scope::Root;
use std::any::Any;
use std::cell::{Cell, RefCell};
use tensor_ir::formula::{Output, Recorder, Source, Step, StepId};
use tensor_ir::{Formula, Type};

/// What an input of a formula stood for when it was recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding<'n> {
    /// A tensor.
    Tensor(&'n RawView),
    /// The bits of a value of the input's compute type.
    Scalar(u64),
}

/// A formula and its operands.
pub struct Trace<'n> {
    /// The formula. A tensor that is used several times is one input; each scalar is its own.
    pub formula: Formula,
    /// One for each of its inputs.
    pub bindings: Vec<Binding<'n>>,
}

impl<'n> Trace<'n> {
    /// Records a node that stores its results.
    pub fn of<N: Node>(node: &'n N) -> Self {
        let tracer = Tracer::default();
        node.run(&tracer, &Root);
        tracer.finish()
    }

    /// Records a node whose value, of type `T`, is the one result.
    pub fn of_value<T: Type, N: Node>(node: &'n N) -> Self {
        let tracer = Tracer::default();
        tracer.store::<T>(0, node.run(&tracer, &Root));
        tracer.finish()
    }
}

/// The evaluator that records.
#[derive(Default)]
pub struct Tracer<'n> {
    recorder: Recorder,
    bindings: RefCell<Vec<Binding<'n>>>,
    outputs: RefCell<Vec<(usize, Output)>>,
    host_calls: Cell<usize>,
}

impl<'n> Tracer<'n> {
    fn step(&self, step: Step) -> StepId {
        self.recorder.step(step)
    }

    /// Ends the recording.
    pub fn finish(self) -> Trace<'n> {
        let mut outputs = self.outputs.into_inner();
        outputs.sort_by_key(|&(position, _)| position);
        let formula = self.recorder.finish(outputs.into_iter().map(|(_, output)| output).collect());
        Trace { formula, bindings: self.bindings.into_inner() }
    }
}

tensor_ir::machine_of_steps!(Tracer<'_>);

impl<'n> Evaluator<'n> for Tracer<'n> {
    fn load<T: Type>(&self, view: &'n RawView, _: &'n dyn Any) -> StepId {
        let mut bindings = self.bindings.borrow_mut();
        if let Some(input) = bindings.iter().position(|&known| known == Binding::Tensor(view)) {
            return self.step(Step::Input(input));
        }
        bindings.push(Binding::Tensor(view));
        self.recorder.input(T::DTYPE, Source::Tensor)
    }

    fn scalar<T: Type>(&self, word: u64) -> StepId {
        self.bindings.borrow_mut().push(Binding::Scalar(word));
        self.recorder.input(T::DTYPE, Source::Scalar)
    }

    fn old<T: Type>(&self, output: usize) -> StepId {
        self.step(Step::Old(output))
    }

    fn store<T: Type>(&self, output: usize, value: StepId) {
        self.outputs.borrow_mut().push((output, Output { dtype: T::DTYPE, value }));
    }

    fn host<A: Type, B: Type, F>(&self, _: &'n F, value: StepId) -> StepId {
        let index = self.host_calls.replace(self.host_calls.get() + 1);
        self.step(Step::Host { index, from: A::DTYPE, to: B::DTYPE, value })
    }
}
