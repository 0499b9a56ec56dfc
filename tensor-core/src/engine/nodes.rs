//! The nodes that expressions are made of. `T` is the element type that a node works on.

use super::Backend;
use super::node::{Evaluator, Facts, Node};
use super::raw::RawView;
use super::scope::{Bound, Frame, Scope, Token};
use crate::Scalar;
use std::marker::PhantomData;
use tensor_ir::Type;
use tensor_ir::op::Op;

/// Implements [`Node`] from the facts and the body of `run`.
macro_rules! node {
    (
        [$($generics:tt)*] $ty:ty, $facts:expr,
        |$this:ident, $machine:ident, $scope:pat_param| $body:expr $(, $extra:item)?
    ) => {
        impl<$($generics)*> $crate::engine::node::Sealed for $ty {}

        impl<$($generics)*> $crate::Node for $ty {
            const FACTS: $crate::engine::node::Facts = $facts;
            $($extra)?

            // Unoptimised, one frame for a whole tree could overflow the stack.
            #[cfg_attr(debug_assertions, inline)]
            #[cfg_attr(not(debug_assertions), inline(always))]
            fn run<'n, M, S>(&'n $this, $machine: &M, $scope: &S) -> M::Reg
            where
                M: $crate::engine::node::Evaluator<'n>,
                S: $crate::engine::scope::Scope<M::Reg>,
            {
                $body
            }
        }
    };
}
pub(crate) use node;

// Stands for a missing argument or statement.
node!([](), Facts::NONE, |self, machine, _| machine.literal::<bool>(0));

/// A tensor or view, by reference. A [`View`](crate::View) is a node as it is.
///
/// The view is readable for `'a`, holds `T`s and lives on the device.
pub struct Leaf<'a, T, D>(pub(crate) &'a RawView, pub(crate) &'a D, pub(crate) PhantomData<T>);

impl<T, D> Copy for Leaf<'_, T, D> {}

impl<T, D> Clone for Leaf<'_, T, D> {
    fn clone(&self) -> Self {
        *self
    }
}

node! {
    [T: Type, D: Backend] Leaf<'_, T, D>, Facts { loads: 1, word_loads: (size_of::<T>() == 4) as usize, ..Facts::of::<T>(1) },
    |self, machine, _| machine.load::<T>(self.0, self.1)
}

/// A scalar that is given at run time.
#[derive(Clone, Copy)]
pub struct Uniform<T>(pub(crate) u64, pub(crate) PhantomData<T>);

impl<T: Type> Uniform<T> {
    /// Converts `value`, which is of the same kind as `T`, to `T`'s compute type.
    #[inline(always)]
    pub fn new(value: impl Scalar) -> Self {
        Self(value.word_as::<T>(), PhantomData)
    }
}

node!([T: Type] Uniform<T>, Facts::NONE, |self, machine, _| machine.scalar::<T>(self.0));

/// An operation of the table. Arguments that it does not take are `()`.
#[derive(Clone, Copy)]
pub struct Call<O, T, A, B = (), C = ()>(A, B, C, PhantomData<(O, T)>);

impl<O, T, A, B, C> Call<O, T, A, B, C> {
    /// Applies `O` to the arguments.
    #[inline(always)]
    pub fn new(a: A, b: B, c: C) -> Self {
        Self(a, b, c, PhantomData)
    }
}

node! {
    [O: Op, T: Type, A: Node, B: Node, C: Node] Call<O, T, A, B, C>,
    A::FACTS.beside(B::FACTS).beside(C::FACTS).and(Facts::of_op_with::<O, T>(B::FACTS)),
    |self, machine, scope| {
        let a = self.0.run(machine, scope);
        if const { O::CODE.signature().args.len() == 1 } {
            machine.op::<O, T>(&[a])
        } else if const { O::CODE.signature().args.len() == 2 } {
            machine.op::<O, T>(&[a, self.1.run(machine, scope)])
        } else {
            machine.op::<O, T>(&[a, self.1.run(machine, scope), self.2.run(machine, scope)])
        }
    }
}

/// A mask, the value where it holds and the value where it does not.
#[derive(Clone, Copy)]
pub struct Select<T, C, A, B>(pub C, pub A, pub B, pub PhantomData<T>);

node! {
    [T: Type, C: Node, A: Node, B: Node] Select<T, C, A, B>,
    C::FACTS.beside(A::FACTS).beside(B::FACTS).and(Facts { is_elementary: false, ..Facts::of_value::<T>(1) }),
    |self, machine, scope| machine.select::<T>(
        self.0.run(machine, scope),
        self.1.run(machine, scope),
        self.2.run(machine, scope),
    )
}

/// A conversion from `T` to `U`. From a half type to itself, it rounds as a store would.
#[derive(Clone, Copy)]
pub struct Cast<T, U, A>(pub A, pub PhantomData<(T, U)>);

node! {
    [T: Type, U: Type, A: Node] Cast<T, U, A>,
    A::FACTS.and(Facts::of_value::<U>(if T::DTYPE.is(U::DTYPE) { 0 } else { 2 })),
    |self, machine, scope| machine.cast::<T, U>(self.0.run(machine, scope)),
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn run_node_and_store<'n, O: Type, M: Evaluator<'n>, S: Scope<M::Reg>>(
        &'n self,
        machine: &M,
        scope: &S,
        output: usize,
    ) -> M::Reg {
        let value = self.0.run(machine, scope);
        if const { O::DTYPE.is(U::DTYPE) && U::DTYPE.size() == 2 } {
            machine.store_half::<T, O>(output, value)
        } else {
            let value = machine.cast::<T, U>(value);
            machine.store::<O>(output, value);
            value
        }
    }
}

/// A user's closure from `T` to `U`, and its argument.
#[derive(Clone, Copy)]
pub struct Map<T, U, F, A>(pub F, pub A, pub PhantomData<(T, U)>);

node! {
    [T: Type, U: Type, F: Fn(T) -> U + Copy + Send + Sync, A: Node] Map<T, U, F, A>,
    A::FACTS.and(Facts { calls_host: true, ..Facts::of::<U>(50) }),
    |self, machine, scope| machine.host::<T, U, F>(&self.0, self.1.run(machine, scope))
}

/// Runs both, and gives the value of the second.
#[derive(Clone, Copy)]
pub struct Then<A, B>(pub A, pub B);

node! {
    [A: Node, B: Node] Then<A, B>, A::FACTS.and(B::FACTS),
    |self, machine, scope| {
        self.0.run(machine, scope);
        self.1.run(machine, scope)
    }
}

/// The element that output `K` held before the run.
#[derive(Clone, Copy)]
pub struct Old<T, const K: usize>(pub PhantomData<T>);

node! {
    [T: Type, const K: usize] Old<T, K>, Facts { reads_old: true, ..Facts::of::<T>(1) },
    |self, machine, _| machine.old::<T>(K)
}

/// Gives output `K` its element.
#[derive(Clone, Copy)]
pub struct Store<T, A, const K: usize>(pub A, pub PhantomData<T>);

node! {
    [T: Type, A: Node, const K: usize] Store<T, A, K>,
    A::FACTS.and(Facts { stores: 1, ..Facts::of::<T>(1) }),
    |self, machine, scope| self.0.run_node_and_store::<T, M, S>(machine, scope, K),
    const PTX: Option<&'static str> = match A::VALUE_PTX {
        Some((dtype, text)) if K == 0 && dtype.is(T::DTYPE) => Some(text),
        _ => None,
    };
}

/// What the closure of an `update` or `apply` is given.
#[derive(Clone, Copy)]
pub struct Argument(pub(crate) Token);

node! {
    [] Argument, Facts { is_open: true, ..Facts::NONE },
    |self, machine, scope| {
        if !scope.binds(self.0) {
            machine.refuse(|| crate::Error::EscapedArgument);
        }
        match scope.argument(self.0) {
            Some(value) => value,
            None => ().run(machine, scope),
        }
    }
}

/// Computes a value once, and runs a body whose [`Argument`] stands for it.
#[derive(Clone, Copy)]
pub struct Apply<A, B>(pub(crate) Token, pub(crate) A, pub(crate) B);

node! {
    [A: Node, B: Node] Apply<A, B>, A::FACTS.and(Facts { is_open: false, ..B::FACTS }),
    |self, machine, parent| {
        let value = self.1.run(machine, parent);
        self.2.run(machine, &Bound { token: self.0, value, parent })
    }
}

/// Runs a body with `N` slots of its own.
#[derive(Clone, Copy)]
pub struct Block<A, const N: usize>(pub A);

node! {
    [A: Node, const N: usize] Block<A, N>, A::FACTS,
    |self, machine, scope| self.0.run(machine, &Frame::<M::Reg, S, N>::new(scope))
}

/// Fills slot `K` of the innermost [`Block`]. Slots are first filled in order.
#[derive(Clone, Copy)]
pub struct Let<A, const K: usize>(pub A);

node! {
    [A: Node, const K: usize] Let<A, K>, A::FACTS,
    |self, machine, scope| {
        let value = self.0.run(machine, scope);
        scope.set::<K>(value);
        value
    }
}

/// The value in slot `K` of the innermost [`Block`].
#[derive(Clone, Copy)]
pub struct Var<const K: usize>;

node!([const K: usize] Var<K>, Facts::NONE, |self, _machine, scope| scope.get::<K>());
