//! The evaluator that lists the steps of a formula which need only some of its inputs.
//!
//! All but the scalars is the same for each run of a node, so the optimiser folds it to constants.

use super::apply::{self, Apply};
use super::is_costly;
use crate::Node;
use crate::engine::node::{Evaluator, is_long};
use crate::engine::raw::RawView;
use crate::engine::scope::Root;
use std::any::Any;
use std::cell::Cell;
use std::mem::MaybeUninit;
use tensor_ir::op::{Op, OpCode};
use tensor_ir::{DType, Machine, Type};

/// A set of steps is the bits of a word. Any more stay in the loop.
pub const MOST_STEPS: usize = u64::BITS as usize;
/// The same for the [costly](is_costly) operations.
pub const MOST_COSTLY: usize = u32::BITS as usize;

/// Where a step gets its values.
#[derive(Clone, Copy)]
pub enum Source {
    /// From the input at this position, as they are stored.
    Input(u8),
    /// These bits, for every element.
    Constant(u64),
    /// From some earlier steps. A function of fewer than three repeats its arguments.
    Applied(Apply, [u8; 3]),
}

/// One value of a formula.
#[derive(Clone, Copy)]
pub struct Step {
    pub source: Source,
    pub dtype: DType,
    /// Its number among the costly operations, if it is a [candidate](Outline::candidates).
    pub number: Option<u8>,
    /// Roughly, its instructions for each register.
    cost: u8,
}

impl Step {
    /// Roughly, its instructions for each element, with so many more for each register.
    #[inline]
    pub fn cost_with(&self, more: u32) -> u32 {
        (u32::from(self.cost) + more) << (self.dtype.size() / 8)
    }
}

/// Room for the steps of a formula.
pub type Steps = [MaybeUninit<Step>; MOST_STEPS];

/// What a walk of a node finds.
#[derive(Clone, Copy, Default)]
pub struct Outline {
    /// How many steps it wrote.
    pub len: usize,
    /// The steps that are arguments of something else than a step.
    pub wanted: u64,
    /// How many costly operations it passed.
    costly: usize,
    /// Those, by their number, that some layouts would let leave the loop.
    pub candidates: u32,
    /// Roughly, their instructions for each element.
    pub cost: u32,
    /// Whether one of those needs no input at all.
    pub has_uniform: bool,
    /// The long operations, by their number. The last bit stands for any more. Those of a derivative are not
    /// all in its facts.
    pub long: u64,
}

impl Outline {
    /// Whether these operations, by their number, include all the long ones.
    #[inline(always)]
    pub fn is_spared_by(&self, hoisted: u32) -> bool {
        hoisted != 0 && self.long & !u64::from(hoisted) == 0
    }
}

/// The steps of a node, with their outline.
#[derive(Clone, Copy)]
pub struct Recording<'a> {
    pub steps: &'a [Step],
    pub outline: &'a Outline,
}

/// Writes the steps of a node, which has no closure and no more loads than there is room for steps.
#[inline]
pub fn record<N: Node>(node: &N, steps: &mut Steps) -> Outline {
    let recorder = Recorder {
        steps: Cell::from_mut(steps).as_array_of_cells(),
        all: if N::FACTS.reads_old { 0 } else { (1 << N::FACTS.loads) - 1 },
        outline: Cell::default(),
        loads: Cell::new(0),
    };
    node.run(&recorder, &Root);
    recorder.outline.get()
}

/// A value, as the recorder sees it.
#[derive(Clone, Copy)]
struct Value {
    /// None if it is always computed in the loop.
    step: Option<u8>,
    /// A bit for each load that it depends on.
    inputs: u64,
}

const IN_LOOP: Value = Value { step: None, inputs: 0 };

struct Recorder<'s> {
    steps: &'s [Cell<MaybeUninit<Step>>; MOST_STEPS],
    /// The inputs of a value that has as many elements as the result has in most jobs, or else 0.
    all: u64,
    outline: Cell<Outline>,
    loads: Cell<u8>,
}

impl Recorder<'_> {
    #[inline]
    fn push(&self, step: Step, inputs: u64) -> Value {
        let Outline { len, .. } = self.outline.get();
        let Some(place) = self.steps.get(len) else { return IN_LOOP };
        place.set(MaybeUninit::new(step));
        self.outline.update(|outline| Outline { len: len + 1, ..outline });
        Value { step: Some(len as u8), inputs }
    }

    #[inline]
    fn want(&self, value: Value) {
        let bit = value.step.map_or(0, |step| 1 << step);
        self.outline.update(|outline| Outline { wanted: outline.wanted | bit, ..outline });
    }

    /// The result of a function, which is a step unless it must be computed in the loop.
    #[inline]
    fn apply(&self, apply: Apply, [a, b, c]: [Value; 3], dtype: DType, cost: u8) -> Value {
        let inputs = a.inputs | b.inputs | c.inputs;
        let value = match (a.step, b.step, c.step) {
            (Some(a), Some(b), Some(c)) if inputs != self.all || inputs == 0 => {
                let source = Source::Applied(apply, [a, b, c]);
                self.push(Step { source, dtype, number: None, cost }, inputs)
            }
            _ => IN_LOOP,
        };
        if value.step.is_none() {
            self.want(a);
            self.want(b);
            self.want(c);
        }
        value
    }

    /// Numbers a costly operation. The optimiser takes one on scalars out of the loop, unless it `branches`.
    #[inline]
    fn number(&self, value: Value, is_long: bool, branches: bool) {
        let number = self.outline.get().costly;
        let long = self.outline.get().long | u64::from(is_long) << number.min(MOST_COSTLY);
        self.outline.update(|outline| Outline { costly: number + 1, long, ..outline });
        if let Some(step) = value.step
            && number < MOST_COSTLY
            && (value.inputs != 0 || branches)
        {
            let place = &self.steps[usize::from(step)];
            // SAFETY: a value has only a step that was written.
            let step = unsafe { place.get().assume_init() };
            place.set(MaybeUninit::new(Step { number: Some(number as u8), ..step }));
            self.outline.update(|outline| Outline {
                candidates: outline.candidates | 1 << number,
                cost: outline.cost + step.cost_with(0),
                has_uniform: outline.has_uniform | (value.inputs == 0),
                ..outline
            });
        }
    }
}

impl Machine for Recorder<'_> {
    type Reg = Value;

    #[inline]
    fn literal<T: Type>(&self, word: u64) -> Value {
        let (source, dtype) = (Source::Constant(word), T::Register::DTYPE);
        self.push(Step { source, dtype, number: None, cost: 0 }, 0)
    }

    #[inline]
    fn op<O: Op, T: Type>(&self, args: &[Value]) -> Value {
        let (dtype, cost) = const {
            let signature = O::CODE.signature();
            let dtype = if let Some(dtype) = signature.result { dtype } else { T::Register::DTYPE };
            (dtype, signature.cost as u8)
        };
        let args = [args[0], args[1 % args.len()], args[2 % args.len()]];
        let value = self.apply(apply::op::<O, T::Register>, args, dtype, cost);
        if const { is_costly::<O, T>() } {
            let branches = const { matches!(O::CODE, OpCode::Powf | OpCode::Powi) };
            self.number(value, const { is_long::<O, T>() }, branches);
        }
        value
    }

    #[inline]
    fn select<T: Type>(&self, mask: Value, yes: Value, no: Value) -> Value {
        self.apply(apply::select::<T::Register>, [mask, yes, no], T::Register::DTYPE, 1)
    }

    #[inline]
    fn cast<From: Type, To: Type>(&self, value: Value) -> Value {
        self.apply(apply::cast::<From, To>, [value; 3], To::Register::DTYPE, 1)
    }
}

impl<'n> Evaluator<'n> for Recorder<'_> {
    #[inline]
    fn load<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) -> Value {
        let position = self.loads.replace(self.loads.get() + 1);
        let step = Step { source: Source::Input(position), dtype: T::DTYPE, number: None, cost: 0 };
        let stored = self.push(step, 1 << position);
        if const { T::DTYPE.is(T::Register::DTYPE) } {
            stored
        } else {
            self.apply(apply::widen::<T>, [stored; 3], T::Register::DTYPE, 1)
        }
    }

    #[inline]
    fn scalar<T: Type>(&self, word: u64) -> Value {
        self.literal::<T>(word)
    }

    #[inline]
    fn old<T: Type>(&self, _: usize) -> Value {
        IN_LOOP
    }

    #[inline]
    fn store<T: Type>(&self, _: usize, value: Value) {
        self.want(value);
    }

    fn host<A: Type, B: Type, F>(&self, _: &'n F, _: Value) -> Value {
        unreachable!("nothing is hoisted out of a formula with a closure")
    }
}
