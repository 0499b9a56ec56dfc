//! The two traits that meet whenever an expression runs: its nodes, and what runs them.

use super::raw::RawView;
use super::scope::Scope;
use crate::{DType, Error};
use std::any::Any;
use tensor_ir::op::{Op, OpCode};
use tensor_ir::{Kind, Machine, Type};

/// The formula inside an [`Expr`](crate::Expr), as a type. Write `impl Node` for it. Sealed.
pub trait Node: Sealed + Copy + Send + Sync {
    #[doc(hidden)]
    const FACTS: Facts;

    /// The module that the macro made at compile time for a root node. Its inputs are the node's
    /// calls of `load` and `scalar`, in order, and a GPU runs it instead of tracing the node.
    #[doc(hidden)]
    const PTX: Option<&'static str> = None;

    /// As `PTX`, for a node that stores nothing: a module that stores its value, of this type.
    #[doc(hidden)]
    const VALUE_PTX: Option<(DType, &'static str)> = None;

    /// Computes one value.
    ///
    /// Evaluators number tensors in the order that they are loaded. So a node runs each of its
    /// children exactly once, in an order that does not depend on the evaluator.
    #[doc(hidden)]
    fn run<'n, M: Evaluator<'n>, S: Scope<M::Reg>>(&'n self, machine: &M, scope: &S) -> M::Reg;

    /// As `run`, and gives the value to an output.
    #[doc(hidden)]
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run_node_and_store<'n, T: Type, M: Evaluator<'n>, S: Scope<M::Reg>>(
        &'n self,
        machine: &M,
        scope: &S,
        output: usize,
    ) -> M::Reg {
        let value = self.run(machine, scope);
        machine.store::<T>(output, value);
        value
    }
}

/// Keeps [`Node`] to this crate, because kernels trust its rules for memory safety.
pub(crate) mod sealed {
    pub trait Sealed {}
}
pub(crate) use sealed::Sealed;

/// Makes a type the [`Machine`] of an evaluator that only visits the operands.
macro_rules! compute_nothing {
    ([$($generics:tt)*] $Evaluator:ty) => {
        impl<$($generics)*> tensor_ir::Machine for $Evaluator {
            type Reg = ();

            #[inline(always)]
            fn literal<T: Type>(&self, _: u64) {}
            #[inline(always)]
            fn op<O: tensor_ir::op::Op, T: Type>(&self, _: &[()]) {}
            #[inline(always)]
            fn select<T: Type>(&self, (): (), (): (), (): ()) {}
            #[inline(always)]
            fn cast<From: Type, To: Type>(&self, (): ()) {}
        }
    };
}
pub(crate) use compute_nothing;

/// A [`Machine`] that also gives an expression its operands and takes its results.
pub trait Evaluator<'n>: Machine {
    /// The element of the next tensor operand, which lives on `device`.
    fn load<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> Self::Reg;
    /// As [`load`](Self::load), for an operand that is constant along each line of a chain.
    #[inline(always)]
    fn load_column<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> Self::Reg {
        self.load::<T>(view, device)
    }
    /// A value that is given at run time: the bits of `T`'s compute type.
    fn scalar<T: Type>(&self, word: u64) -> Self::Reg;
    /// The element that an output held before the run. It comes before any `store` to that output.
    fn old<T: Type>(&self, output: usize) -> Self::Reg;
    /// Gives an output its element.
    fn store<T: Type>(&self, output: usize, value: Self::Reg);
    /// Casts to a half type `T`, stores that, and gives it.
    #[inline(always)]
    fn store_half<From: Type, T: Type>(&self, output: usize, value: Self::Reg) -> Self::Reg {
        let value = self.cast::<From, T>(value);
        self.store::<T>(output, value);
        value
    }
    /// Calls a user's closure.
    fn host<A: Type, B: Type, F>(&self, function: &'n F, value: Self::Reg) -> Self::Reg
    where
        F: Fn(A) -> B + Send + Sync;
    /// Reports a node that cannot run. Operands are collected first, so nothing is written.
    #[inline(always)]
    fn refuse(&self, _why: impl FnOnce() -> Error) {}
}

/// Whether an operation on `T`s is a long chain of floating-point instructions by itself.
pub const fn is_long<O: Op, T: Type>() -> bool {
    O::CODE.signature().cost >= 13 && matches!(T::DTYPE.kind(), Kind::Float)
}

/// The cost of a chain that is worth running apart from a long operation that waits for it.
pub const LONG_WAIT: u32 = 4;

/// What is known of a node at compile time.
#[derive(Clone, Copy, Debug)]
pub struct Facts {
    /// How many tensor operands it loads.
    pub loads: usize,
    /// How many of those go through [`Evaluator::load_column`].
    pub column_loads: usize,
    /// How many times it calls [`Evaluator::store`].
    pub stores: usize,
    /// Roughly, its instructions for each element.
    pub cost: u32,
    /// The part of that cost which is divisions and square roots.
    pub divider_cost: u32,
    /// How many of its operations [are long](is_long).
    pub long_ops: usize,
    /// Roughly, the cost for `f32` of its longest chain of operations that depend on each other.
    pub chain: u32,
    /// Roughly, how many of its long operations wait for a chain of at least [`LONG_WAIT`].
    pub waiting_ops: usize,
    /// Whether it has 64-bit values.
    pub is_wide: bool,
    /// How many of its loads are of 32-bit elements.
    pub word_loads: usize,
    /// Whether it loads and stores only single bytes, has no other values but `i32`s, and divides only by literals.
    pub is_bytewise: bool,
    /// Whether it is a whole literal and no more.
    pub is_literal: bool,
    /// Whether each of its steps is one scalar instruction on any processor, with no branch.
    pub is_elementary: bool,
    /// Whether it calls a user's closure.
    pub calls_host: bool,
    /// Whether it calls [`Evaluator::old`].
    pub reads_old: bool,
    /// Whether it uses the argument of an `update` or `apply` that is outside it.
    pub is_open: bool,
}

impl Facts {
    /// Those of a node that does nothing.
    pub const NONE: Self = Self {
        loads: 0,
        column_loads: 0,
        stores: 0,
        cost: 0,
        divider_cost: 0,
        long_ops: 0,
        chain: 0,
        waiting_ops: 0,
        is_wide: false,
        word_loads: 0,
        is_bytewise: true,
        is_literal: false,
        is_elementary: true,
        calls_host: false,
        reads_old: false,
        is_open: false,
    };

    /// Those of a step that takes `cost` instructions for each register of `T`s.
    pub const fn of<T: Type>(cost: u32) -> Self {
        let is_wide = T::DTYPE.is(DType::F64) || T::DTYPE.is(DType::I64);
        let (is_bytewise, is_elementary) = (size_of::<T>() == 1, size_of::<T>() != 2 && cost <= 1);
        let cost = if is_wide { 2 * cost } else { cost };
        Self { cost, is_wide, is_bytewise, is_elementary, ..Self::NONE }
    }

    /// The same, for a step whose `T`s stay in registers.
    pub const fn of_value<T: Type>(cost: u32) -> Self {
        Self { is_bytewise: size_of::<T>() == 1 || T::DTYPE.is(DType::I32), ..Self::of::<T>(cost) }
    }

    /// Those of the operation `O` on `T`s.
    pub const fn of_op<O: Op, T: Type>() -> Self {
        Self::of_op_with::<O, T>(Self::NONE)
    }

    /// The same, if its second argument has these facts.
    pub const fn of_op_with<O: Op, T: Type>(second: Self) -> Self {
        let facts = Self::of_value::<T>(O::CODE.signature().cost);
        let divides = matches!(O::CODE, OpCode::Div | OpCode::Rem) && !second.is_literal;
        let uses_divider = matches!(O::CODE, OpCode::Div | OpCode::Recip | OpCode::Sqrt);
        let divider_cost = if uses_divider { facts.cost } else { 0 };
        let (long_ops, chain) = (is_long::<O, T>() as usize, O::CODE.signature().cost);
        let is_bytewise = facts.is_bytewise && !divides;
        let is_elementary = {
            use OpCode::*;
            matches!(O::CODE, Add | Sub | Mul | Neg | Square | Abs | BitAnd | BitOr | BitXor | Not)
                || (uses_divider && matches!(T::DTYPE.kind(), Kind::Float))
        };
        Self { is_bytewise, is_elementary, divider_cost, long_ops, chain, ..facts }
    }

    /// Those of two parts, of which the second may use the first.
    pub const fn and(self, other: Self) -> Self {
        let both = self.beside(other);
        let waits = self.chain >= LONG_WAIT && other.long_ops > other.waiting_ops;
        let waiting_ops = both.waiting_ops + waits as usize;
        Self { chain: self.chain.saturating_add(other.chain), waiting_ops, ..both }
    }

    /// Those of two parts that do not use each other.
    pub const fn beside(self, other: Self) -> Self {
        Self {
            loads: self.loads + other.loads,
            column_loads: self.column_loads + other.column_loads,
            stores: self.stores + other.stores,
            cost: self.cost.saturating_add(other.cost),
            divider_cost: self.divider_cost.saturating_add(other.divider_cost),
            long_ops: self.long_ops + other.long_ops,
            chain: if self.chain > other.chain { self.chain } else { other.chain },
            waiting_ops: self.waiting_ops + other.waiting_ops,
            is_wide: self.is_wide | other.is_wide,
            word_loads: self.word_loads + other.word_loads,
            is_bytewise: self.is_bytewise & other.is_bytewise,
            is_literal: false,
            is_elementary: self.is_elementary & other.is_elementary,
            calls_host: self.calls_host | other.calls_host,
            reads_old: self.reads_old | other.reads_old,
            is_open: self.is_open | other.is_open,
        }
    }

    /// Whether computing an element twice is harmless.
    pub const fn can_repeat(&self) -> bool {
        !self.reads_old && !self.calls_host
    }

    /// Fails the build if it is open. Call it in a `const` block of each public method that
    /// evaluates, so that the error points at the user's call.
    pub const fn assert_closed(self) {
        assert!(
            !self.is_open,
            "the argument of `update` or `apply` stands for one element, so it cannot be \
             evaluated or reduced: compute that value before the call"
        );
    }
}
