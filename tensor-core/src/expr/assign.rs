//! Assigning an expression to a tensor or a mutable view.

use super::{Expr, Operand};
use crate::engine::nodes::{Apply, Argument, Old};
use crate::engine::or_panic;
use crate::engine::scope::Token;
use crate::{Device, Element, Node, Result, Tensor, ViewMut};
use std::marker::PhantomData;

macro_rules! assignment {
    ($($ty:ty),*) => {$(
        impl<T: Element, D: Device> $ty {
            /// Computes `value` in one pass, straight into these elements. It is broadcast to this
            /// shape, which never changes.
            ///
            /// # Panics
            /// Where [`try_assign`](Self::try_assign) gives an error.
            #[track_caller]
            #[inline]
            pub fn assign<V: Operand<T, D>>(&mut self, value: V) {
                const { V::Node::FACTS.assert_closed() };
                or_panic(self.store(value.into_node()));
            }

            /// As [`assign`](Self::assign), but an operand that does not broadcast to this shape
            /// is an error, and nothing is written.
            #[inline]
            pub fn try_assign<V: Operand<T, D>>(&mut self, value: V) -> Result<()> {
                const { V::Node::FACTS.assert_closed() };
                self.store(value.into_node())
            }

            /// Assigns an expression that reads the old elements, which `formula` is given.
            ///
            /// `formula` is called once, to build the expression. Its argument stands for one
            /// element, so it cannot be evaluated or reduced.
            ///
            /// # Panics
            /// Where [`try_update`](Self::try_update) gives an error.
            #[track_caller]
            #[inline]
            pub fn update<V: Operand<T, D>>(&mut self, formula: impl FnOnce(Expr<T, D, Argument>) -> V) {
                or_panic(self.try_update(formula));
            }

            /// As [`update`](Self::update), with the errors of [`try_assign`](Self::try_assign).
            #[inline]
            pub fn try_update<V: Operand<T, D>>(
                &mut self,
                formula: impl FnOnce(Expr<T, D, Argument>) -> V,
            ) -> Result<()> {
                let token = Token::fresh();
                let body = formula(Expr::from_node(Argument(token))).into_node();
                self.store(Apply(token, Old::<T, 0>(PhantomData), body))
            }

            /// Sets every element to `value`.
            #[track_caller]
            pub fn fill(&mut self, value: T) {
                self.assign(value);
            }
        }
    )*};
}

assignment!(Tensor<T, D>, ViewMut<'_, T, D>);
