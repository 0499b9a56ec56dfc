//! The node behind `eval_f64`: another node, with `f64` in place of every float type.

use crate::engine::node::{Evaluator, Facts};
use crate::engine::nodes::node;
use crate::engine::raw::RawView;
use crate::{DType, Node};
use std::any::Any;
use std::marker::PhantomData;
use tensor_ir::op::Op;
use tensor_ir::{Kind, Machine, Type};

/// The value of `node`, whose elements are `T`s, as an `f64`.
pub(crate) fn widened<T: Type>(node: impl Node) -> impl Node {
    Widened(node, PhantomData::<T>)
}

#[derive(Clone, Copy)]
struct Widened<T, N>(N, PhantomData<T>);

node! {
    [T: Type, N: Node] Widened<T, N>, N::FACTS.and(Facts::of::<f64>(N::FACTS.cost / 2)),
    |self, machine, scope| {
        let wide = Wide(machine);
        wide.cast::<T, f64>(self.0.run(&wide, scope))
    }
}

/// An evaluator whose floats are all `f64`.
struct Wide<'m, M>(&'m M);

/// Evaluates `$body` with `$W!()` as the type that stands for `$T`.
macro_rules! widen {
    ($T:ty as $W:ident => $body:expr) => {
        if const { matches!(<$T>::DTYPE.kind(), Kind::Float) } {
            macro_rules! $W {
                () => {
                    f64
                };
            }
            $body
        } else {
            macro_rules! $W {
                () => {
                    $T
                };
            }
            $body
        }
    };
}

/// The bits of a constant of `T`'s compute type, once it is widened.
#[inline(always)]
fn constant<T: Type>(word: u64) -> u64 {
    if const { T::DTYPE.compute().is(DType::F32) } {
        f64::from(f32::from_word(word)).to_word()
    } else {
        word
    }
}

impl<M: Machine> Wide<'_, M> {
    #[inline(always)]
    fn widen<T: Type>(&self, value: M::Reg) -> M::Reg {
        widen!(T as W => self.0.cast::<T::Register, W!()>(value))
    }

    #[inline(always)]
    fn narrow<T: Type>(&self, value: M::Reg) -> M::Reg {
        widen!(T as W => self.0.cast::<W!(), T>(value))
    }
}

impl<M: Machine> Machine for Wide<'_, M> {
    type Reg = M::Reg;

    #[inline(always)]
    fn literal<T: Type>(&self, word: u64) -> M::Reg {
        widen!(T as W => self.0.literal::<W!()>(constant::<T>(word)))
    }

    #[inline(always)]
    fn op<O: Op, T: Type>(&self, args: &[M::Reg]) -> M::Reg {
        widen!(T as W => self.0.op::<O, W!()>(args))
    }

    #[inline(always)]
    fn select<T: Type>(&self, mask: M::Reg, yes: M::Reg, no: M::Reg) -> M::Reg {
        widen!(T as W => self.0.select::<W!()>(mask, yes, no))
    }

    #[inline(always)]
    fn cast<From: Type, To: Type>(&self, value: M::Reg) -> M::Reg {
        widen!(From as A => widen!(To as B => self.0.cast::<A!(), B!()>(value)))
    }
}

impl<'n, M: Evaluator<'n>> Evaluator<'n> for Wide<'_, M> {
    #[inline(always)]
    fn load<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> M::Reg {
        self.widen::<T>(self.0.load::<T>(view, device))
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> M::Reg {
        widen!(T as W => self.0.scalar::<W!()>(constant::<T>(word)))
    }

    #[inline(always)]
    fn old<T: Type>(&self, output: usize) -> M::Reg {
        self.widen::<T>(self.0.old::<T>(output))
    }

    #[inline(always)]
    fn store<T: Type>(&self, output: usize, value: M::Reg) {
        self.0.store::<T>(output, self.narrow::<T>(value));
    }

    #[inline(always)]
    fn host<A: Type, B: Type, F>(&self, function: &'n F, value: M::Reg) -> M::Reg
    where
        F: Fn(A) -> B + Send + Sync,
    {
        self.widen::<B>(self.0.host::<A, B, F>(function, self.narrow::<A>(value)))
    }

    fn refuse(&self, why: impl FnOnce() -> crate::Error) {
        self.0.refuse(why);
    }
}
