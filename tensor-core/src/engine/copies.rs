//! Finds the statements that only copy, whose elements a device can move as they are.

use super::node::{Evaluator, Node};
use super::raw::RawView;
use super::scope::Root;
use std::any::Any;
use std::cell::Cell;
use tensor_ir::op::Op;
use tensor_ir::{Machine, Type};

/// That of a load and a store of 64 bits.
const MOST_COST: u32 = 4;

/// Whether `node` gives its only output the elements of its only input. It folds to a constant.
#[inline(always)]
pub fn is_copy<N: Node>(node: &N) -> bool {
    if const { N::FACTS.loads != 1 || N::FACTS.stores != 1 || N::FACTS.cost > MOST_COST } {
        return false;
    }
    let tracer = Tracer { stores_input: Cell::new(false) };
    node.run(&tracer, &Root);
    tracer.stores_input.get()
}

/// An evaluator whose values say whether they are the input's element.
struct Tracer {
    stores_input: Cell<bool>,
}

impl Machine for Tracer {
    type Reg = bool;

    fn literal<T: Type>(&self, _: u64) -> bool {
        false
    }

    fn op<O: Op, T: Type>(&self, _: &[bool]) -> bool {
        false
    }

    fn select<T: Type>(&self, _: bool, _: bool, _: bool) -> bool {
        false
    }

    fn cast<From: Type, To: Type>(&self, is_input: bool) -> bool {
        is_input && From::DTYPE.is(To::DTYPE)
    }
}

impl<'n> Evaluator<'n> for Tracer {
    fn load<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) -> bool {
        true
    }

    fn scalar<T: Type>(&self, _: u64) -> bool {
        false
    }

    fn old<T: Type>(&self, _: usize) -> bool {
        false
    }

    fn store<T: Type>(&self, _: usize, is_input: bool) {
        self.stores_input.set(is_input);
    }

    fn host<A: Type, B: Type, F>(&self, _: &'n F, _: bool) -> bool {
        false
    }
}
