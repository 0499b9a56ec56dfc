//! Operations, casts and whole formulas in a kernel, with the rules and the bits of the CPU.

use super::{Kernel, Pointer, Ty, Value};
use crate::formula::{Input, Source, Step};
use crate::op::{Op, OpCode, Visitor};
use crate::{DType, Formula, Type, cast, with_type};

/// The parameters that stand for one input of a formula.
#[derive(Clone, Copy)]
pub struct Operand<'k> {
    /// Its first element, unless it is a [`Source::Scalar`].
    pub pointer: Option<Pointer<'k>>,
    /// Its value, unless it is a [`Source::Tensor`], and whether `pointer` is to be read instead.
    scalar: Option<(Value<'k>, Value<'k>)>,
}

impl<'k> Operand<'k> {
    /// The `count` elements that `load` reads, or as many copies of the scalar.
    pub fn read(
        self,
        count: usize,
        load: impl FnOnce(Pointer<'k>) -> Vec<Value<'k>>,
    ) -> Vec<Value<'k>> {
        match (self.pointer.map(load), self.scalar) {
            (Some(elements), Some((scalar, is_tensor))) => {
                elements.into_iter().map(|element| is_tensor.select(element, scalar)).collect()
            }
            (None, Some((scalar, _))) => vec![scalar; count],
            (elements, None) => elements.unwrap_or_default(),
        }
    }
}

impl Kernel {
    /// A constant element: `word` is the bits of its compute type.
    pub fn literal(&self, dtype: DType, word: u64) -> Value<'_> {
        self.bits(Ty::of(dtype), word)
    }

    /// Declares the next parameter: an element, passed as [`Ty::of`] its type.
    pub fn scalar(&self, name: &str, dtype: DType) -> Value<'_> {
        let value = self.param(name, Ty::of(dtype));
        if dtype == DType::U8 { value & 0xff } else { value }
    }

    /// Declares the parameters for a formula's inputs: an address for a tensor, a
    /// [`scalar`](Self::scalar) for a scalar, and both for [`Source::Either`], where a null
    /// address means the scalar.
    pub fn operands(&self, inputs: &[Input]) -> Vec<Operand<'_>> {
        inputs.iter().map(|&input| self.operand(input).0).collect()
    }

    /// Declares one input. Its address, as the host knows it, comes with it.
    pub(super) fn operand(&self, input: Input) -> (Operand<'_>, Option<Value<'_>>) {
        let Input { dtype, source } = input;
        let address = (source != Source::Scalar).then(|| self.param("input", Ty::U64));
        let is_tensor = match address {
            Some(address) if source == Source::Either => address.ne(0),
            _ => self.constant(Ty::Bool, address.is_some()),
        };
        let pointer =
            address.map(|address| self.global(address, dtype).read_only().when(is_tensor));
        let scalar = (source != Source::Tensor).then(|| (self.scalar("scalar", dtype), is_tensor));
        (Operand { pointer, scalar }, address)
    }

    /// Applies an operation of the table to elements of type `dtype`.
    #[track_caller]
    pub fn op<'k>(&'k self, code: OpCode, dtype: DType, args: &[Value<'k>]) -> Value<'k> {
        let signature = code.signature();
        assert!(signature.domain.contains(dtype), "`{}` of {dtype}", signature.name);
        let dtype = dtype.compute();
        let key = (signature.name, Some(dtype), args.iter().map(|arg| arg.term).collect());
        self.once(key, || (self.operations.apply)(code, dtype, args))
    }

    /// Converts an element. From a half type to itself, it rounds as a store would.
    pub fn cast<'k>(&'k self, from: DType, to: DType, value: Value<'k>) -> Value<'k> {
        if to == DType::BF16 && from.compute() == DType::F32 {
            return self.bf16_of_high_half(self.bf16_in_high_half(value));
        }
        (self.operations.cast)(from, to, value)
    }

    /// Computes the outputs of `formula` from one value for each input, and for each output what
    /// it held before. `old` may be empty if the formula reads none.
    ///
    /// # Panics
    /// If the formula calls a closure.
    pub fn formula<'k>(
        &'k self,
        formula: &Formula,
        inputs: &[Value<'k>],
        old: &[Value<'k>],
    ) -> Vec<Value<'k>> {
        let mut values: Vec<Value> = Vec::with_capacity(formula.steps.len());
        for (&step, uses) in formula.steps.iter().zip(formula.uses()) {
            values.push(match step {
                _ if uses == 0 => self.constant(Ty::Bool, false),
                Step::Input(input) => inputs[input],
                Step::Old(output) => old[output],
                Step::Literal(dtype, word) => self.literal(dtype, word),
                Step::Op { code, dtype, .. } => {
                    self.op(code, dtype, &step.args().map(|arg| values[arg]).collect::<Vec<_>>())
                }
                Step::Select { mask, yes, no, .. } => values[mask].select(values[yes], values[no]),
                Step::Cast { from, to, value } => self.cast(from, to, values[value]),
                Step::Host { .. } => panic!("`map` calls a Rust closure, which has no PTX"),
            });
        }
        formula.outputs.iter().map(|output| values[output.value]).collect()
    }
}

/// The code of every operation and cast, which is most of this crate's and which few programs run.
///
/// Only `#[inline]` functions name it. So it is compiled by the crate that calls [`Kernel::new`],
/// and not in the first build of every user.
pub(super) struct Operations {
    apply: for<'k> fn(OpCode, DType, &[Value<'k>]) -> Value<'k>,
    cast: fn(DType, DType, Value<'_>) -> Value<'_>,
}

impl Operations {
    pub(super) const ALL: Self = Self { apply, cast };
}

#[inline]
fn apply<'k>(code: OpCode, dtype: DType, args: &[Value<'k>]) -> Value<'k> {
    code.visit(Apply { dtype, args })
}

#[inline]
fn cast(from: DType, to: DType, value: Value<'_>) -> Value<'_> {
    with_type!(from, From => with_type!(to, To => convert::<From, To>(value)))
}

/// Keeps the 64 casts out of one stack frame.
#[inline(never)]
fn convert<From: Type, To: Type>(value: Value<'_>) -> Value<'_> {
    cast::cast::<_, From, To>(value.kernel, value)
}

struct Apply<'a, 'k> {
    dtype: DType,
    args: &'a [Value<'k>],
}

impl<'k> Visitor for Apply<'_, 'k> {
    type Output = Value<'k>;

    #[inline(never)]
    fn visit<O: Op>(self) -> Value<'k> {
        match self.dtype {
            DType::F32 | DType::F16 | DType::BF16 => O::apply::<&Kernel, f32>(self.args),
            DType::F64 => O::apply::<&Kernel, f64>(self.args),
            DType::I32 => O::apply::<&Kernel, i32>(self.args),
            DType::I64 => O::apply::<&Kernel, i64>(self.args),
            DType::U8 => O::apply::<&Kernel, u8>(self.args),
            DType::Bool => O::apply::<&Kernel, bool>(self.args),
        }
    }
}
