//! The operands that only a chain has.

use crate::engine::node::Facts;
use crate::engine::nodes::{Leaf, node};
use crate::{Device, Element, Expr, Float, Node};

/// A value for each line: a tensor, or a temporary that one step writes and later ones read. It cannot
/// be evaluated outside a chain.
pub(in crate::nn) struct Column<'c, R, D>(pub(super) Leaf<'c, R, D>);

impl<R, D> Copy for Column<'_, R, D> {}

impl<R, D> Clone for Column<'_, R, D> {
    fn clone(&self) -> Self {
        *self
    }
}

node! {
    [R: Element, D: Device] Column<'_, R, D>,
    Facts { column_loads: 1, is_open: true, ..Leaf::<R, D>::FACTS },
    |self, machine, _| machine.load_column::<R>(self.0.0, self.0.1)
}

/// A column as an operand.
pub(in crate::nn) type PerLine<'c, R, D> = Expr<R, D, Column<'c, R, D>>;

/// An expression that the CPU keeps in a temporary, and that a GPU keeps in registers or
/// computes again.
pub(in crate::nn) struct Kept<'c, R, D, N>(pub(super) Leaf<'c, R, D>, pub(super) N);

impl<R, D, N: Copy> Copy for Kept<'_, R, D, N> {}

impl<R, D, N: Copy> Clone for Kept<'_, R, D, N> {
    fn clone(&self) -> Self {
        *self
    }
}

node! {
    [R: Float, D: Device, N: Node] Kept<'_, R, D, N>,
    if D::IS_HOST { Facts { is_open: true, ..Leaf::<R, D>::FACTS } } else { N::FACTS },
    |self, machine, scope| {
        if const { D::IS_HOST } { self.0.run(machine, scope) } else { self.1.run(machine, scope) }
    }
}
