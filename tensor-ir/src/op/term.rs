//! Registers with operators and methods, so that a derivative rule reads as a formula.

use crate::{DType, Machine, Type, op};
use std::marker::PhantomData;
use std::ops;

/// A register of machine `M` that holds elements of compute type `T`.
pub struct Term<'m, M: Machine, T> {
    machine: &'m M,
    /// The register.
    pub reg: M::Reg,
    element: PhantomData<T>,
}

impl<M: Machine, T> Copy for Term<'_, M, T> {}

impl<M: Machine, T> Clone for Term<'_, M, T> {
    fn clone(&self) -> Self {
        *self
    }
}

/// A term, or a number that becomes a literal.
pub trait Argument<M: Machine, T> {
    /// Its register.
    fn on(self, machine: &M) -> M::Reg;
}

impl<M: Machine, T> Argument<M, T> for Term<'_, M, T> {
    #[inline(always)]
    fn on(self, _: &M) -> M::Reg {
        self.reg
    }
}

impl<M: Machine, T: Type> Argument<M, T> for f64 {
    #[inline(always)]
    fn on(self, machine: &M) -> M::Reg {
        machine.literal::<T>(match T::DTYPE {
            DType::F64 => self.to_word(),
            DType::I32 => (self as i32).to_word(),
            _ => (self as f32).to_word(),
        })
    }
}

impl<'m, M: Machine, T: Type> Term<'m, M, T> {
    /// Wraps `reg`.
    #[inline(always)]
    pub fn new(machine: &'m M, reg: M::Reg) -> Self {
        Self { machine, reg, element: PhantomData }
    }

    /// A literal.
    #[inline(always)]
    pub fn number(machine: &'m M, value: f64) -> Self {
        Self::new(machine, Argument::<M, T>::on(value, machine))
    }

    /// Itself where `mask` holds, else `other`.
    #[inline(always)]
    pub fn where_else(self, mask: Term<M, bool>, other: impl Argument<M, T>) -> Self {
        let machine = self.machine;
        Self::new(machine, machine.select::<T>(mask.reg, self.reg, other.on(machine)))
    }

    /// Itself where `mask` holds, else exactly 0, even if it is infinite or NaN there.
    #[inline(always)]
    pub fn only(self, mask: Term<M, bool>) -> Self {
        self.where_else(mask, 0.0)
    }

    /// Converts.
    #[inline(always)]
    pub fn cast<U: Type>(self) -> Term<'m, M, U> {
        Term::new(self.machine, self.machine.cast::<T, U>(self.reg))
    }
}

macro_rules! or_element {
    () => {
        T
    };
    ($ty:ty) => {
        $ty
    };
}

macro_rules! methods {
    (operators $operators:tt methods {$(
        $(#[$doc:meta])*
        $Op:ident $name:ident $($symbol:literal)? ($x:ident $(, $arg:ident $(: $fixed:ident)?)*)
            $(-> $result:ident)? for $domain:ident, cost $cost:literal $body:tt
    )*} internal $internal:tt) => {
        #[allow(missing_docs, clippy::wrong_self_convention)]
        impl<'m, M: Machine, T: Type> Term<'m, M, T> {$(
            #[inline(always)]
            pub fn $name(
                self,
                $($arg: impl Argument<M, or_element!($($fixed)?)>),*
            ) -> Term<'m, M, or_element!($($result)?)> {
                let machine = self.machine;
                Term::new(machine, machine.op::<op::$Op, T>(&[self.reg $(, $arg.on(machine))*]))
            }
        )*}
    };
}
crate::for_each_op!(methods);

macro_rules! operators {
    ($($Op:ident $method:ident),*; $($Unary:ident $unary:ident),*) => {
        $(impl<M: Machine, T: Type, A: Argument<M, T>> ops::$Op<A> for Term<'_, M, T> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: A) -> Self {
                let machine = self.machine;
                Self::new(machine, machine.op::<op::$Op, T>(&[self.reg, other.on(machine)]))
            }
        }

        impl<'m, M: Machine, T: Type> ops::$Op<Term<'m, M, T>> for f64 {
            type Output = Term<'m, M, T>;

            #[inline(always)]
            fn $method(self, other: Term<'m, M, T>) -> Self::Output {
                ops::$Op::$method(Term::<M, T>::number(other.machine, self), other)
            }
        })*

        $(impl<M: Machine, T: Type> ops::$Unary for Term<'_, M, T> {
            type Output = Self;

            #[inline(always)]
            fn $unary(self) -> Self {
                Self::new(self.machine, self.machine.op::<op::$Unary, T>(&[self.reg]))
            }
        })*
    };
}
operators!(Add add, Sub sub, Mul mul, Div div, BitAnd bitand; Neg neg, Not not);

/// The tangents of an operation's arguments, and the sum of what they have contributed so far.
pub struct Tangents<'m, M: Machine, T> {
    /// What the rule runs on.
    pub machine: &'m M,
    remaining: [Option<M::Reg>; 3],
    sum: Option<M::Reg>,
    element: PhantomData<T>,
}

impl<'m, M: Machine, T: Type> Tangents<'m, M, T> {
    /// Starts with nothing contributed.
    #[inline(always)]
    pub fn new(machine: &'m M, tangents: [Option<M::Reg>; 3]) -> Self {
        Self { machine, remaining: tangents, sum: None, element: PhantomData }
    }

    /// Moves on to the next argument, and gives its tangent unless it is a constant.
    #[inline(always)]
    pub fn advance(&mut self) -> Option<Term<'m, M, T>> {
        let [first, second, third] = self.remaining;
        self.remaining = [second, third, None];
        Some(Term::new(self.machine, first?))
    }

    /// Adds one argument's contribution.
    #[inline(always)]
    pub fn contribute(&mut self, part: Term<'m, M, T>) {
        self.sum = Some(match self.sum {
            Some(sum) => (Term::<M, T>::new(self.machine, sum) + part).reg,
            None => part.reg,
        });
    }

    /// The tangent of the result.
    #[inline(always)]
    pub fn sum(self) -> Option<M::Reg> {
        self.sum
    }
}
