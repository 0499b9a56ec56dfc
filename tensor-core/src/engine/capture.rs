//! Records an expression at each launch, as the key of its kernel and the source of its arguments.
//!
//! Unlike the [tracer](super::trace) it does not look for equal steps, which would cost more than
//! the rest of a cached launch. The kernel builder shares them when it compiles.

use super::node::{Evaluator, Node};
use super::raw::RawView;
use super::scope::Root;
use super::trace::Binding;
use std::any::Any;
use std::cell::RefCell;
use tensor_ir::formula::{Input, Output, Source, Step, StepId};
use tensor_ir::{Formula, Type};

/// An expression's formula and its operands.
pub struct Capture<'n> {
    /// It tells apart literals, and which tensors are the same one, but never scalars' values.
    pub formula: Formula,
    /// One for each of its inputs.
    pub bindings: Vec<Binding<'n>>,
}

impl<'n> Capture<'n> {
    /// Records a node that stores its results. A tensor that is used several times is one input,
    /// unless the node brings its own PTX.
    pub fn of<N: Node>(node: &'n N) -> Self {
        Self::record(N::PTX.is_none(), |recorder| _ = node.run(recorder, &Root))
    }

    /// Records a node whose value, of type `T`, is the one result.
    pub(crate) fn of_value<T: Type, N: Node>(node: &'n N) -> Self {
        Self::record(true, |recorder| recorder.store::<T>(0, node.run(recorder, &Root)))
    }

    /// Records what `run` stores.
    pub(crate) fn record(merges_tensors: bool, run: impl FnOnce(&Recorder<'n>)) -> Self {
        let recorder = Recorder::new(merges_tensors);
        run(&recorder);
        recorder.capture.into_inner()
    }

    /// The inputs that are tensors.
    pub fn tensors(&self) -> impl Iterator<Item = &'n RawView> + Clone {
        self.bindings.iter().filter_map(|binding| match *binding {
            Binding::Tensor(view) => Some(view),
            Binding::Scalar(_) => None,
        })
    }
}

pub(crate) struct Recorder<'n> {
    capture: RefCell<Capture<'n>>,
    merges_tensors: bool,
}

impl<'n> Recorder<'n> {
    #[inline]
    fn new(merges_tensors: bool) -> Self {
        let (inputs, steps) = (Vec::with_capacity(16), Vec::with_capacity(24));
        let formula = Formula { inputs, steps, outputs: Vec::new() };
        let capture = RefCell::new(Capture { formula, bindings: Vec::with_capacity(16) });
        Self { capture, merges_tensors }
    }

    #[inline]
    fn step(&self, step: Step) -> StepId {
        let steps = &mut self.capture.borrow_mut().formula.steps;
        steps.push(step);
        steps.len() - 1
    }

    #[inline]
    fn input(&self, input: Input, binding: Binding<'n>) -> StepId {
        let mut capture = self.capture.borrow_mut();
        let is_merged = self.merges_tensors && input.source == Source::Tensor;
        let known = capture.bindings.iter().position(|&known| is_merged && known == binding);
        let position = known.unwrap_or_else(|| {
            capture.formula.inputs.push(input);
            capture.bindings.push(binding);
            capture.bindings.len() - 1
        });
        drop(capture);
        self.step(Step::Input(position))
    }
}

tensor_ir::machine_of_steps!(Recorder<'_>);

impl<'n> Evaluator<'n> for Recorder<'n> {
    fn load<T: Type>(&self, view: &'n RawView, _: &'n dyn Any) -> StepId {
        self.input(Input { dtype: T::DTYPE, source: Source::Tensor }, Binding::Tensor(view))
    }

    fn scalar<T: Type>(&self, word: u64) -> StepId {
        self.input(Input { dtype: T::DTYPE, source: Source::Scalar }, Binding::Scalar(word))
    }

    fn old<T: Type>(&self, output: usize) -> StepId {
        self.step(Step::Old(output))
    }

    fn store<T: Type>(&self, output: usize, value: StepId) {
        let outputs = &mut self.capture.borrow_mut().formula.outputs;
        let stored = Output { dtype: T::DTYPE, value };
        outputs.resize(outputs.len().max(output + 1), stored);
        outputs[output] = stored;
    }

    fn host<A: Type, B: Type, F>(&self, _: &'n F, _: StepId) -> StepId {
        unreachable!("`map` exists only on the CPU")
    }
}
