//! ndarray's arrays as operands and destinations. Every kind of them dereferences to `ArrayRef`.
//!
//! An array can have more axes than a view, or be broadcast to more bytes than an `isize` counts.
//! Such a one is refused where all shapes are checked, so that it is an error wherever they are.

use super::places::{Held, Source, Target};
use crate::engine::job::Destination;
use crate::engine::layout::Layout;
use crate::engine::node::{Evaluator, Facts, Sealed};
use crate::engine::scope::Scope;
use crate::{Cpu, Element, Expr, Node, View, ViewMut};
use ndarray::{ArrayRef, Dimension};
use std::marker::PhantomData;

/// A view of an array. If there can be none it is empty, and `unfit` has the array's shape.
#[derive(Clone, Copy)]
pub struct Converted<V, S> {
    view: V,
    unfit: Option<S>,
}

impl<T> Sealed for Converted<View<'_, T>, &[usize]> {}

impl<'a, T: Element> Node for Converted<View<'a, T>, &'a [usize]> {
    const FACTS: Facts = <View<'a, T> as Node>::FACTS;

    #[inline(always)]
    fn run<'n, M: Evaluator<'n>, S: Scope<M::Reg>>(&'n self, machine: &M, scope: &S) -> M::Reg {
        if let Some(shape) = self.unfit {
            machine.refuse(|| Layout::row_major(shape, T::DTYPE).expect_err("it had no view"));
        }
        self.view.run(machine, scope)
    }
}

impl<T: Element, I: Dimension> Source for ArrayRef<T, I> {
    type Operand<'a>
        = Expr<T, Cpu, Converted<View<'a, T>, &'a [usize]>>
    where
        Self: 'a;

    #[inline]
    fn tensor_operand(&self) -> Self::Operand<'_> {
        Expr::from_node(match View::try_from(self) {
            Ok(view) => Converted { view, unfit: None },
            Err(_) => Converted { view: View::from(&[][..]), unfit: Some(self.shape()) },
        })
    }
}

impl<T: Element, I: Dimension> Target for ArrayRef<T, I> {
    type Held<'a>
        = Held<T, Cpu, Converted<ViewMut<'a, T>, Vec<usize>>>
    where
        Self: 'a;

    #[inline]
    fn tensor_destination(&mut self) -> Self::Held<'_> {
        let unfit =
            Layout::row_major(self.shape(), T::DTYPE).is_err().then(|| self.shape().to_vec());
        let view = ViewMut::try_from(self).unwrap_or_else(|_| ViewMut::from(&mut [][..]));
        Held(Converted { view, unfit }, PhantomData)
    }
}

impl<T: Element> Held<T, Cpu, Converted<ViewMut<'_, T>, Vec<usize>>> {
    /// Hands it to the engine.
    #[inline(always)]
    pub fn destination(&mut self) -> Destination<'_, Cpu> {
        let mut destination = self.0.view.destination();
        destination.unfit = self.0.unfit.as_deref();
        destination
    }
}
