//! The node of `grad!`: a block that runs on dual numbers, and gives the tangent of its value.

use crate::Node;
use crate::engine::node::{Evaluator, Facts, Sealed};
use crate::engine::nodes::node;
use crate::engine::raw::RawView;
use crate::engine::scope::{Frame, Scope, Token};
use std::any::Any;
use std::marker::PhantomData;
use tensor_ir::Type;
use tensor_ir::derivative::{Dual, DualReg};

/// The elementwise derivative of a formula by a name, fused like the rest.
///
/// Inside [`tensor!`](crate::tensor!) it sees through `let`s, `if` and `apply`, and every other
/// operand is a constant. It nests, for higher derivatives. Alone, it is a lazy expression.
///
/// ```
/// use tensor_core::prelude::*;
///
/// let (x, dy) = (Tensor::from([1.0f32, 2.0]), Tensor::from([1.0f32, 0.5]));
/// let mut dx = x.zeros_like();
/// tensor! {
///     let cube = x * x * x;
///     dx = dy * grad!(cube, x);
/// }
/// assert_eq!(dx.to_vec(), [3.0, 6.0]);
/// assert_eq!(grad!(grad!(x * x * x, x), x).eval().to_vec(), [6.0, 12.0]);
/// ```
#[macro_export]
macro_rules! grad {
    ($($arguments:tt)*) => {
        $crate::tensor!(grad!($($arguments)*))
    };
}

/// Fills the first of `N` slots from `I`, and gives the derivative of body `B`, whose type is `T`.
#[derive(Clone, Copy)]
pub struct Grad<T, I, B, const N: usize>(pub I, pub B, pub PhantomData<T>);

node! {
    [T: Type, I: Imports, B: Node, const N: usize] Grad<T, I, B, N>,
    {
        assert!(!B::FACTS.calls_host, "`grad!` cannot differentiate the closure of a `map`");
        I::FACTS.and(Facts { cost: B::FACTS.cost.saturating_mul(2), ..B::FACTS })
    },
    |self, machine, scope| {
        let (dual, outside) = (Dual(machine), Constants(scope));
        let frame = Frame::<DualReg<M::Reg>, _, N>::new(&outside);
        self.0.fill(machine, scope, &frame);
        dual.slope::<T>(self.1.run(&dual, &frame))
    }
}

/// Statements that run outside a [`Grad`], and fill slots inside it.
pub trait Imports: Sealed + Copy + Send + Sync {
    /// As [`Node::FACTS`].
    const FACTS: Facts;

    /// Runs them.
    fn fill<'n, M: Evaluator<'n>>(
        &'n self,
        machine: &M,
        outside: &impl Scope<M::Reg>,
        inside: &impl Scope<DualReg<M::Reg>>,
    );
}

/// Fills slot `K` with the variable, of type `T`.
#[derive(Clone, Copy)]
pub struct Seed<T, A, const K: usize>(pub A, pub PhantomData<T>);

/// Fills slot `K` with a constant.
#[derive(Clone, Copy)]
pub struct Import<A, const K: usize>(pub A);

/// Runs both.
#[derive(Clone, Copy)]
pub struct Both<A, B>(pub A, pub B);

macro_rules! imports {
    ($(
        [$($generics:tt)*] $ty:ty, $facts:expr,
        |$this:ident, $machine:ident, $outside:ident, $inside:ident| $body:expr;
    )*) => {$(
        impl<$($generics)*> Sealed for $ty {}

        impl<$($generics)*> Imports for $ty {
            const FACTS: Facts = $facts;

            #[inline(always)]
            fn fill<'n, M: Evaluator<'n>>(
                &'n $this,
                $machine: &M,
                $outside: &impl Scope<M::Reg>,
                $inside: &impl Scope<DualReg<M::Reg>>,
            ) {
                $body
            }
        }
    )*};
}

imports! {
    [T: Type, A: Node, const K: usize] Seed<T, A, K>, A::FACTS,
    |self, machine, outside, inside| {
        inside.set::<K>(Dual(machine).variable::<T>(self.0.run(machine, outside)));
    };

    [A: Node, const K: usize] Import<A, K>, A::FACTS,
    |self, machine, outside, inside| {
        inside.set::<K>(DualReg::constant(self.0.run(machine, outside)));
    };

    [A: Imports, B: Imports] Both<A, B>, A::FACTS.and(B::FACTS),
    |self, machine, outside, inside| {
        self.0.fill(machine, outside, inside);
        self.1.fill(machine, outside, inside);
    };
}

/// The arguments of enclosing `update` and `apply` calls, as constants.
struct Constants<'p, P>(&'p P);

impl<R, P: Scope<R>> Scope<DualReg<R>> for Constants<'_, P> {
    #[inline(always)]
    fn binds(&self, token: Token) -> bool {
        self.0.binds(token)
    }

    #[inline(always)]
    fn argument(&self, token: Token) -> Option<DualReg<R>> {
        Some(DualReg::constant(self.0.argument(token)?))
    }

    fn get<const K: usize>(&self) -> DualReg<R> {
        unreachable!("a derivative has slots of its own")
    }

    fn set<const K: usize>(&self, _: DualReg<R>) {
        unreachable!("a derivative has slots of its own")
    }
}

impl<'n, M: Evaluator<'n>> Evaluator<'n> for Dual<'_, M> {
    #[inline(always)]
    fn load<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> Self::Reg {
        DualReg::constant(self.0.load::<T>(view, device))
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> Self::Reg {
        DualReg::constant(self.0.scalar::<T>(word))
    }

    fn old<T: Type>(&self, _: usize) -> Self::Reg {
        unreachable!("destinations are read outside a derivative")
    }

    fn store<T: Type>(&self, _: usize, _: Self::Reg) {
        unreachable!("destinations are written outside a derivative")
    }

    fn host<A: Type, B: Type, F>(&self, _: &'n F, _: Self::Reg) -> Self::Reg {
        unreachable!("a derivative that calls a closure does not compile")
    }

    fn refuse(&self, why: impl FnOnce() -> crate::Error) {
        self.0.refuse(why);
    }
}
