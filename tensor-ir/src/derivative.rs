//! Forward derivatives, by dual numbers over whole operations.
//!
//! They are taken above the primitives, because the bit tricks inside `exp` have no derivative.
//! Each operation's rule is the `slopes` of its row in the op table, written on [`Term`]s.

use crate::op::{Op, Tangents, Term};
use crate::{Kind, Machine, Type};

/// A value and its derivative.
#[derive(Clone, Copy)]
pub struct DualReg<R> {
    /// The value.
    pub value: R,
    /// `None` for a constant. A zero would cost work, and make NaN where it met an infinity.
    pub tangent: Option<R>,
}

impl<R> DualReg<R> {
    /// A value that does not depend on the variable.
    #[inline(always)]
    pub fn constant(value: R) -> Self {
        Self { value, tangent: None }
    }
}

/// A [`Machine`] that computes values and their derivatives on another, which may be a `Dual` too.
pub struct Dual<'m, M>(pub &'m M);

// Nothing here is in a closure, which would not have the kernel's instruction set.
impl<M: Machine> Dual<'_, M> {
    /// The variable itself, of float type `T`.
    #[inline(always)]
    pub fn variable<T: Type>(&self, value: M::Reg) -> DualReg<M::Reg> {
        DualReg { value, tangent: Some(Term::<M, T::Register>::number(self.0, 1.0).reg) }
    }

    /// The derivative of `of`, of float type `T`.
    #[inline(always)]
    pub fn slope<T: Type>(&self, of: DualReg<M::Reg>) -> M::Reg {
        match of.tangent {
            Some(tangent) => tangent,
            None => self.0.literal::<T>(0),
        }
    }
}

const fn is_float<T: Type>() -> bool {
    matches!(T::DTYPE.kind(), Kind::Float)
}

impl<M: Machine> Machine for Dual<'_, M> {
    type Reg = DualReg<M::Reg>;

    #[inline(always)]
    fn literal<T: Type>(&self, word: u64) -> Self::Reg {
        DualReg::constant(self.0.literal::<T>(word))
    }

    // An unoptimised build shares no stack slots, and nested derivatives would overflow the stack.
    #[cfg_attr(debug_assertions, inline)]
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn op<O: Op, T: Type>(&self, args: &[Self::Reg]) -> Self::Reg {
        let count = const { O::CODE.signature().args.len() };
        let (a, b, c) = (args[0], args[count / 2], args[count - 1]);
        let values = &[a.value, b.value, c.value][..count];
        let value = self.0.op::<O, T>(values);
        if const { is_float::<T>() } {
            let tangents = Tangents::new(self.0, [a.tangent, b.tangent, c.tangent]);
            DualReg { value, tangent: O::tangent::<M, T::Register>(values, value, tangents) }
        } else {
            DualReg::constant(value)
        }
    }

    #[inline(always)]
    fn select<T: Type>(&self, mask: Self::Reg, yes: Self::Reg, no: Self::Reg) -> Self::Reg {
        let value = self.0.select::<T>(mask.value, yes.value, no.value);
        if const { !is_float::<T>() } || (yes.tangent.is_none() && no.tangent.is_none()) {
            return DualReg::constant(value);
        }
        let tangent = self.0.select::<T>(mask.value, self.slope::<T>(yes), self.slope::<T>(no));
        DualReg { value, tangent: Some(tangent) }
    }

    #[inline(always)]
    fn cast<From: Type, To: Type>(&self, from: Self::Reg) -> Self::Reg {
        let tangent = match from.tangent {
            // A tangent stays in the compute type: rounding it to a half type would only lose bits.
            Some(tangent) if const { is_float::<To>() } => {
                Some(self.0.cast::<From::Register, To::Register>(tangent))
            }
            _ => None,
        };
        DualReg { value: self.0.cast::<From, To>(from.value), tangent }
    }
}
