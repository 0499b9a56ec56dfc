//! Nodes whose PTX the macro generated at compile time.

use super::places::Single;
use crate::engine::nodes::{Leaf, node};
use crate::{Expr, Node, View};
use std::marker::PhantomData;
use tensor_ir::{DType, Type};

/// A type that an expansion declares to carry its text.
///
/// # Safety
/// The text is what the macro generated for the node that it goes with.
#[allow(unsafe_code)]
pub unsafe trait Module: Copy + Send + Sync {
    /// A whole module, whose inputs are the loads and scalars of the node, in order.
    const TEXT: &'static str;
}

/// Assignments `N`, for which a GPU launches the text of `P`.
#[derive(Clone, Copy)]
pub struct Compiled<P, N>(pub N, pub PhantomData<P>);

node! {
    [P: Module, N: Node] Compiled<P, N>, N::FACTS,
    |self, machine, scope| self.0.run(machine, scope),
    const PTX: Option<&'static str> = Some(P::TEXT);
}

/// A lazy expression `N` of type `T`. A GPU launches the text of `P` if it is stored as it is.
#[derive(Clone, Copy)]
pub struct CompiledValue<P, T, N>(pub N, pub PhantomData<P>, pub PhantomData<T>);

node! {
    [P: Module, T: Type, N: Node] CompiledValue<P, T, N>, N::FACTS,
    |self, machine, scope| self.0.run(machine, scope),
    const VALUE_PTX: Option<(DType, &'static str)> = Some((T::DTYPE, P::TEXT));
}

/// An operand that is exactly one input of a kernel.
#[diagnostic::on_unimplemented(
    message = "with an element type given, the operands of `tensor!` are tensors and scalars",
    label = "this is a lazy expression, whose formula the macro cannot see",
    note = "write its formula here, or leave out the `<type>`"
)]
pub trait Plain {}

#[diagnostic::do_not_recommend]
impl<S> Plain for Single<S> {}
#[diagnostic::do_not_recommend]
impl<T, D> Plain for Expr<T, D, Leaf<'_, T, D>> {}
#[diagnostic::do_not_recommend]
impl<T, D> Plain for Expr<T, D, View<'_, T, D>> {}

/// Compiles only for a tensor or a scalar.
#[inline(always)]
pub fn check_plain(_: &impl Plain) {}
