//! Records an expression at each launch, as the key of its kernel and the source of its arguments.
//!
//! Unlike `tensor-core`'s tracer it does not look for equal steps, which would cost more than the
//! rest of a cached launch. The kernel builder shares them when it compiles.

use std::any::Any;
use std::cell::RefCell;
use tensor_core::Node;
use tensor_core::engine::node::Evaluator;
use tensor_core::engine::raw::RawView;
use tensor_core::engine::scope::Root;
use tensor_core::engine::trace::Binding;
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
        let recorder = Recorder::new(N::PTX.is_none());
        node.run(&recorder, &Root);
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

struct Recorder<'n> {
    capture: RefCell<Capture<'n>>,
    merges_tensors: bool,
}

impl<'n> Recorder<'n> {
    fn new(merges_tensors: bool) -> Self {
        let (inputs, steps) = (Vec::with_capacity(16), Vec::with_capacity(24));
        let formula = Formula { inputs, steps, outputs: Vec::new() };
        let capture = RefCell::new(Capture { formula, bindings: Vec::with_capacity(16) });
        Self { capture, merges_tensors }
    }

    fn step(&self, step: Step) -> StepId {
        let steps = &mut self.capture.borrow_mut().formula.steps;
        steps.push(step);
        steps.len() - 1
    }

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
