//! The constructors of an expansion's nodes. They take element types as tokens and check nothing.

use super::places::Single;
use crate::engine::node::Facts;
use crate::engine::nodes::{Apply, Argument, Call, Cast, Map, Old, Store, Uniform, Var, node};
use crate::engine::scope::Token;
use crate::{Cpu, DType, Expr, Expression, Node, Operand, Scalar};
use std::marker::PhantomData;
use tensor_ir::Type;

/// An operand, which becomes a node once it has met elements of type `T`.
pub trait Load<T> {
    /// Its node.
    type First;
    /// Its node in another class, when slot `K` holds the first.
    type Again<const K: usize>;

    /// See [`First`](Self::First).
    fn first(&self) -> Self::First;
    /// See [`Again`](Self::Again).
    fn again<const K: usize>(&self) -> Self::Again<K>;
}

impl<T, U, D, N: Copy> Load<T> for Expr<U, D, N> {
    type First = N;
    type Again<const K: usize> = Var<K>;

    #[inline(always)]
    fn first(&self) -> N {
        *self.node()
    }

    #[inline(always)]
    fn again<const K: usize>(&self) -> Var<K> {
        Var
    }
}

impl<T: Type, S: Scalar> Load<T> for Single<S> {
    type First = Uniform<T>;
    type Again<const K: usize> = Uniform<T>;

    #[inline(always)]
    fn first(&self) -> Uniform<T> {
        Uniform::new(self.0)
    }

    #[inline(always)]
    fn again<const K: usize>(&self) -> Uniform<T> {
        Uniform::new(self.0)
    }
}

/// See [`Load::First`].
#[inline(always)]
pub fn load<T, L: Load<T>>(_: PhantomData<T>, operand: &L) -> L::First {
    operand.first()
}

/// See [`Load::Again`].
#[inline(always)]
pub fn reload<const K: usize, T, L: Load<T>>(_: PhantomData<T>, operand: &L) -> L::Again<K> {
    operand.again()
}

/// A constant of the program, as the bits that it has in each compute type.
#[derive(Clone, Copy)]
pub struct FloatLiteral<T, const SINGLE: u32, const DOUBLE: u64>(PhantomData<T>);

node! {
    [T: Type, const SINGLE: u32, const DOUBLE: u64] FloatLiteral<T, SINGLE, DOUBLE>, Facts::NONE,
    |self, machine, _| machine.literal::<T>(const { if T::DTYPE.is(DType::F64) { DOUBLE } else { SINGLE as u64 } })
}

/// A float literal.
#[inline(always)]
pub fn float<const SINGLE: u32, const DOUBLE: u64, T: Type>(
    element: PhantomData<T>,
) -> FloatLiteral<T, SINGLE, DOUBLE> {
    const {
        let fits = T::DTYPE.is(DType::F64) || f32::from_bits(SINGLE).is_finite();
        assert!(fits, "this literal is out of range for `f32`");
    }
    FloatLiteral(element)
}

/// A whole constant of the program, in any type.
#[derive(Clone, Copy)]
pub struct WholeLiteral<T, const VALUE: i128>(PhantomData<T>);

node! {
    [T: Type, const VALUE: i128] WholeLiteral<T, VALUE>, Facts { is_literal: true, ..Facts::NONE },
    |self, machine, _| machine.literal::<T>(const {
        match T::DTYPE.whole(VALUE) {
            Some(word) => word,
            None => 0,
        }
    })
}

/// An integer literal, or a `bool` as 0 or 1.
#[inline(always)]
pub fn whole<const VALUE: i128, T: Type>(element: PhantomData<T>) -> WholeLiteral<T, VALUE> {
    const {
        let fits = T::DTYPE.whole(VALUE).is_some();
        assert!(fits, "this literal is out of range for the elements that it meets");
    }
    WholeLiteral(element)
}

/// An operation of the table.
#[inline(always)]
pub fn call<O, T, A, B, C>(_: O, _: PhantomData<T>, a: A, b: B, c: C) -> Call<O, T, A, B, C> {
    Call::new(a, b, c)
}

/// A conversion.
#[inline(always)]
pub fn cast<T, U, A>(_: PhantomData<T>, _: PhantomData<U>, value: A) -> Cast<T, U, A> {
    Cast(value, PhantomData)
}

/// The old element of destination `K`.
#[inline(always)]
pub fn old<const K: usize, T>(element: PhantomData<T>) -> Old<T, K> {
    Old(element)
}

/// The new element of destination `K`.
#[inline(always)]
pub fn store<const K: usize, T, A>(element: PhantomData<T>, value: A) -> Store<T, A, K> {
    Store(value, element)
}

/// A lazy expression.
#[inline(always)]
pub fn lazy<T, D, N>(_: PhantomData<T>, _: PhantomData<D>, node: N) -> Expr<T, D, N> {
    Expr::from_node(node)
}

/// A device that can call closures.
#[diagnostic::on_unimplemented(
    message = "`map` calls a Rust closure, which only the CPU can do, but the tensors are on `{Self}`",
    note = "write the function with tensor operations, and pass it to `apply`"
)]
pub trait Host {}

#[diagnostic::do_not_recommend]
impl Host for Cpu {}

/// The closure of a `map`.
#[derive(Clone, Copy)]
pub struct HostFunction<T, U, F>(F, PhantomData<(T, U)>);

/// Takes the argument of a `map`.
#[inline(always)]
pub fn host_function<T, U, F: Fn(T) -> U + Copy + Send + Sync>(
    _: PhantomData<impl Host>,
    _: PhantomData<T>,
    _: PhantomData<U>,
    function: F,
) -> HostFunction<T, U, F> {
    HostFunction(function, PhantomData)
}

impl<T, U, F> HostFunction<T, U, F> {
    /// Calls it on `value`.
    #[inline(always)]
    pub fn of<A>(self, value: A) -> Map<T, U, F, A> {
        Map(self.0, value, PhantomData)
    }
}

/// What the function of an `apply` made of its argument.
#[derive(Clone, Copy)]
pub struct FusedFunction<B>(Token, B);

/// Calls the argument of an `apply`.
#[inline(always)]
pub fn fused_function<T, U, D, E: Expression<Elem = U, Device = D>>(
    _: PhantomData<D>,
    _: PhantomData<T>,
    _: PhantomData<U>,
    function: impl FnOnce(Expr<T, D, Argument>) -> E,
) -> FusedFunction<<E as Operand<U, D>>::Node> {
    let token = Token::fresh();
    FusedFunction(token, function(Expr::from_node(Argument(token))).into_node())
}

impl<B: Node> FusedFunction<B> {
    /// Applies it to `value`.
    #[inline(always)]
    pub fn of<A>(self, value: A) -> Apply<A, B> {
        Apply(self.0, value, self.1)
    }
}
