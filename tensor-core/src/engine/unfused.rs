//! Evaluation one operation at a time, through temporaries: the reference for fused results.
//!
//! Running an expression here records its formula, and for each step a kernel that computes that
//! step alone. The steps then run in order, and each temporary is freed after its last use.
#![allow(unsafe_code)]

use super::job::{self, Operands, PerOperand};
use super::layout::Layout;
use super::node::{Evaluator, Node};
use super::nodes::{Call, Cast, Leaf, Map, Select, Uniform};
use super::owned::Owned;
use super::raw::RawView;
use super::scope::Root;
use super::trace::{Binding, Trace, Tracer};
use super::{Backend, Contents};
use crate::Result;
use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use tensor_ir::formula::{Output, Step, StepId};
use tensor_ir::op::Op;
use tensor_ir::{DType, Machine, Type};

/// Computes `node` into a new row-major array of `T`.
pub fn eval<T: Type, D: Backend, N: Node>(node: &N) -> Result<Owned<D>> {
    let mut inputs = PerOperand::new();
    let device = Operands::<D>::collect(node, &mut inputs, None, &[])?.device;
    let layout = Layout::broadcast(inputs.iter().map(|input| &input.layout), T::DTYPE)?;
    if layout.is_empty() {
        return Owned::allocate(layout, T::DTYPE, device, Contents::Zeros);
    }
    let steps = Steps::new(device);
    steps.store::<T>(0, node.run(&steps, &Root));
    let program = steps.finish();
    // SAFETY: the sources are the node's own tensors.
    let outputs = unsafe { program.run(&program.sources(&[]), layout.shape(), &mut |_, _| {}) };
    Ok(outputs?.swap_remove(0))
}

/// The values of one step, in their compute type.
pub enum Temporary<D: Backend> {
    Operand(RawView),
    Owned(Owned<D>),
}

impl<D: Backend> Temporary<D> {
    pub fn raw(&self) -> &RawView {
        match self {
            Self::Operand(raw) => raw,
            Self::Owned(owned) => &owned.raw,
        }
    }
}

/// Computes one step from the values of its arguments, or from the tensor that it reads.
type Kernel<'n, D> = Box<dyn Fn(&[&RawView]) -> Result<Temporary<D>> + 'n>;

/// Copies values of a compute type into a new array of an output's type.
type Rounding<D> = fn(&RawView, &D) -> Result<Owned<D>>;

/// A formula with a kernel for each step.
pub struct Program<'n, D: Backend> {
    pub trace: Trace<'n>,
    /// The step that each call of `load`, `op`, `select`, `cast` or `host` gave, in their order.
    pub calls: Vec<StepId>,
    kernels: Vec<Kernel<'n, D>>,
    roundings: Vec<Rounding<D>>,
    device: &'n D,
}

impl<'n, D: Backend> Program<'n, D> {
    /// Records a node that stores its results, to run on `device` wherever its tensors are.
    pub fn of<N: Node>(node: &'n N, device: &'n D) -> Self {
        let steps = Steps::new(device);
        node.run(&steps, &Root);
        steps.finish()
    }

    /// For each step, the tensor that it reads: one of the node's own, or one of its `outputs`.
    pub fn sources(&self, outputs: &[&RawView]) -> Vec<Option<RawView>> {
        let source = |step: &Step| match *step {
            Step::Input(input) => match self.trace.bindings[input] {
                Binding::Tensor(view) => Some(*view),
                Binding::Scalar(_) => None,
            },
            Step::Old(output) => Some(*outputs[output]),
            _ => None,
        };
        self.trace.formula.steps.iter().map(source).collect()
    }

    /// Runs the steps that are needed, and gives each output as a new array of `shape`. `visit`
    /// sees the values of each step, and may replace them.
    ///
    /// # Safety
    /// The `sources`, and what `visit` puts in, are readable on the program's device.
    pub unsafe fn run(
        &self,
        sources: &[Option<RawView>],
        shape: &[usize],
        visit: &mut dyn FnMut(StepId, &mut Temporary<D>),
    ) -> Result<Vec<Owned<D>>> {
        let formula = &self.trace.formula;
        let mut uses = formula.uses();
        let mut values: Vec<Option<Temporary<D>>> = Vec::new();
        for (id, (step, kernel)) in formula.steps.iter().zip(&self.kernels).enumerate() {
            if uses[id] == 0 {
                values.push(None);
                continue;
            }
            let args = step.args().flat_map(|arg| &values[arg]).map(Temporary::raw);
            let mut value = kernel(&args.chain(&sources[id]).collect::<Vec<_>>())?;
            visit(id, &mut value);
            values.push(Some(value));
            for arg in step.args() {
                uses[arg] -= 1;
                if uses[arg] == 0 {
                    values[arg] = None;
                }
            }
        }
        let finish = |(output, round): (&Output, &Rounding<D>)| {
            let value = &mut values[output.value];
            uses[output.value] -= 1;
            let is_ready = |value: &mut Temporary<D>| match value {
                Temporary::Owned(Owned { raw, .. }) => {
                    uses[output.value] == 0 && raw.dtype == output.dtype && raw.shape() == shape
                }
                Temporary::Operand(_) => false,
            };
            if let Some(Temporary::Owned(owned)) = value.take_if(is_ready) {
                return Ok(owned);
            }
            let value = value.as_ref().expect("an output is a use of its value");
            round(&value.raw().broadcast_to(shape)?, self.device)
        };
        formula.outputs.iter().zip(&self.roundings).map(finish).collect()
    }
}

/// The evaluator that records a [`Program`].
struct Steps<'n, D: Backend> {
    tracer: Tracer<'n>,
    calls: RefCell<Vec<StepId>>,
    kernels: RefCell<Vec<Kernel<'n, D>>>,
    roundings: RefCell<BTreeMap<usize, Rounding<D>>>,
    device: &'n D,
}

impl<'n, D: Backend> Steps<'n, D> {
    fn new(device: &'n D) -> Self {
        let (tracer, calls, kernels, roundings) = Default::default();
        Self { tracer, calls, kernels, roundings, device }
    }

    fn finish(self) -> Program<'n, D> {
        Program {
            trace: self.tracer.finish(),
            calls: self.calls.into_inner(),
            kernels: self.kernels.into_inner(),
            roundings: self.roundings.into_inner().into_values().collect(),
            device: self.device,
        }
    }

    /// Gives `step` its kernel, unless it is a repeat and has one.
    fn define_uncounted(&self, step: StepId, kernel: Kernel<'n, D>) -> StepId {
        let mut kernels = self.kernels.borrow_mut();
        if step == kernels.len() {
            kernels.push(kernel);
        }
        step
    }

    /// As `define_uncounted`, for one of [`Program::calls`].
    fn define(
        &self,
        step: StepId,
        kernel: impl Fn(&[&RawView]) -> Result<Temporary<D>> + 'n,
    ) -> StepId {
        self.calls.borrow_mut().push(step);
        self.define_uncounted(step, Box::new(kernel))
    }

    fn define_constant<T: Type>(&self, step: StepId, word: u64) -> StepId {
        let (constant, device) = (Uniform::<T::Register>(word, PhantomData), self.device);
        self.define_uncounted(step, Box::new(move |_| compute::<T, D>(constant, device)))
    }
}

/// The elements of a tensor of `T`s, in their compute type.
fn read<T: Type, D: Backend>(view: &RawView, device: &D) -> Result<Temporary<D>> {
    if const { T::DTYPE.is(T::DTYPE.compute()) } {
        Ok(Temporary::Operand(*view))
    } else {
        compute::<T, D>(leaf::<T, D>(view, device), device)
    }
}

fn round<T: Type, D: Backend>(view: &RawView, device: &D) -> Result<Owned<D>> {
    job::eval::<T, D, _>(leaf::<T::Register, D>(view, device), None)
}

fn leaf<'a, T: Type, D>(view: &'a RawView, device: &'a D) -> Leaf<'a, T, D> {
    assert_eq!(view.dtype, T::DTYPE);
    Leaf(view, device, PhantomData)
}

/// Evaluates a node whose elements are `T`s into a temporary of their compute type.
fn compute<T: Type, D: Backend>(node: impl Node, device: &D) -> Result<Temporary<D>> {
    job::eval::<T::Register, D, _>(node, Some(device)).map(Temporary::Owned)
}

impl<D: Backend> Machine for Steps<'_, D> {
    type Reg = StepId;

    fn literal<T: Type>(&self, word: u64) -> StepId {
        self.define_constant::<T>(self.tracer.literal::<T>(word), word)
    }

    fn op<O: Op, T: Type>(&self, args: &[StepId]) -> StepId {
        let device = self.device;
        self.define(self.tracer.op::<O, T>(args), move |args| {
            call::<O, T::Register, D>(args, device)
        })
    }

    fn select<T: Type>(&self, mask: StepId, yes: StepId, no: StepId) -> StepId {
        let device = self.device;
        self.define(self.tracer.select::<T>(mask, yes, no), move |args| {
            let arm = |position: usize| leaf::<T::Register, D>(args[position], device);
            let mask = leaf::<bool, D>(args[0], device);
            compute::<T, D>(Select(mask, arm(1), arm(2), PhantomData::<T::Register>), device)
        })
    }

    fn cast<From: Type, To: Type>(&self, value: StepId) -> StepId {
        let device = self.device;
        self.define(self.tracer.cast::<From, To>(value), move |args| {
            let value = leaf::<From::Register, D>(args[0], device);
            compute::<To, D>(Cast(value, PhantomData::<(From, To)>), device)
        })
    }
}

fn call<O: Op, T: Type, D: Backend>(args: &[&RawView], device: &D) -> Result<Temporary<D>> {
    let arg = |position: usize| leaf::<T, D>(args[position], device);
    macro_rules! run {
        ($b:expr, $c:expr) => {{
            let node = Call::<O, T, _, _, _>::new(arg(0), $b, $c);
            if const { O::CODE.signature().result.is_some() } {
                compute::<bool, D>(node, device)
            } else {
                compute::<T, D>(node, device)
            }
        }};
    }
    if const { O::CODE.signature().args.len() == 1 } {
        run!((), ())
    } else if const { matches!(O::CODE.signature().args, [_, Some(DType::I32)]) } {
        run!(leaf::<i32, D>(args[1], device), ())
    } else if const { O::CODE.signature().args.len() == 2 } {
        run!(arg(1), ())
    } else {
        run!(arg(1), arg(2))
    }
}

impl<'n, D: Backend> Evaluator<'n> for Steps<'n, D> {
    fn load<T: Type>(&self, view: &'n RawView, any_device: &'n dyn Any) -> StepId {
        let device = self.device;
        self.define(self.tracer.load::<T>(view, any_device), move |args| {
            read::<T, D>(args[0], device)
        })
    }

    fn scalar<T: Type>(&self, word: u64) -> StepId {
        self.define_constant::<T>(self.tracer.scalar::<T>(word), word)
    }

    fn old<T: Type>(&self, output: usize) -> StepId {
        let device = self.device;
        let kernel: Kernel<D> = Box::new(move |args| read::<T, D>(args[0], device));
        self.define_uncounted(self.tracer.old::<T>(output), kernel)
    }

    fn store<T: Type>(&self, output: usize, value: StepId) {
        self.tracer.store::<T>(output, value);
        self.roundings.borrow_mut().insert(output, round::<T, D>);
    }

    fn host<A: Type, B: Type, F>(&self, function: &'n F, value: StepId) -> StepId
    where
        F: Fn(A) -> B + Send + Sync,
    {
        let device = self.device;
        self.define(self.tracer.host::<A, B, F>(function, value), move |args| {
            let value = leaf::<A::Register, D>(args[0], device);
            compute::<B, D>(Map(function, value, PhantomData::<(A, B)>), device)
        })
    }
}
