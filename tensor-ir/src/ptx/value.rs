//! Values, and the machine's own arithmetic on them.

use super::code::Term;
use super::fold::fold;
use super::table::{Primitive, instruction};
use super::{Kernel, Ty};
use std::ops;

/// One number or truth value in each thread. It never changes: see [`Var`](super::Var).
///
/// Operators and methods are single instructions, on operands of one [`Ty`]; a Rust number on the
/// right takes the type of the left. Integers wrap, `>>` follows the sign of the type, shifts
/// clamp their counts, and integer `/` and `%` are unspecified for zero, and slow unless the type
/// is unsigned and the divisor a constant power of two. For the rules of tensors use [`Kernel::op`].
#[derive(Clone, Copy)]
pub struct Value<'k> {
    pub(super) kernel: &'k Kernel,
    pub(super) term: Term,
}

/// A [`Value`], or a Rust number or `bool` that becomes a constant.
pub trait IntoValue<'k>: Copy {
    /// The value, which must be of type `ty` if it has a type.
    #[track_caller]
    fn into_value(self, kernel: &'k Kernel, ty: Ty) -> Value<'k> {
        let value = self.or_typed(kernel, ty);
        assert_eq!(value.ty(), ty, "a value has the wrong type");
        value
    }

    /// The value, of type `ty` unless it has a type of its own.
    fn or_typed(self, kernel: &'k Kernel, ty: Ty) -> Value<'k>;
}

impl<'k> IntoValue<'k> for Value<'k> {
    fn or_typed(self, _: &'k Kernel, _: Ty) -> Self {
        self
    }
}

impl<'k> IntoValue<'k> for bool {
    fn or_typed(self, kernel: &'k Kernel, _: Ty) -> Value<'k> {
        kernel.bits(Ty::Bool, self.into())
    }
}

impl<'k> IntoValue<'k> for f64 {
    fn or_typed(self, kernel: &'k Kernel, ty: Ty) -> Value<'k> {
        let ty = if ty.is_float() { ty } else { Ty::F64 };
        kernel.bits(ty, ty.round(self))
    }
}

macro_rules! integer_constants {
    ($($int:ty)*) => {$(
        impl<'k> IntoValue<'k> for $int {
            fn or_typed(self, kernel: &'k Kernel, ty: Ty) -> Value<'k> {
                kernel.bits(ty, if ty.is_float() { ty.round(self as f64) } else { self as u64 })
            }
        }
    )*};
}
integer_constants!(i32 u32 i64 u64 usize);

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident $primitive:ident;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self) -> Self {
            self.apply(Primitive::$primitive, self.ty(), &[self])
        }
    )*};
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident $primitive:ident $(-> $result:ident)?;)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self, other: impl IntoValue<'k>) -> Self {
            let result = [$(Ty::$result,)? self.ty()][0];
            self.apply(Primitive::$primitive, result, &[self, self.like(other)])
        }
    )*};
}

impl<'k> Value<'k> {
    /// Its type.
    pub fn ty(self) -> Ty {
        self.term.ty
    }

    /// The kernel that it belongs to.
    pub fn kernel(self) -> &'k Kernel {
        self.kernel
    }

    /// Its bits, if they are known while the kernel is built.
    pub fn as_constant(self) -> Option<u64> {
        self.term.constant()
    }

    /// `other`, with the type of `self`.
    #[track_caller]
    pub fn like(self, other: impl IntoValue<'k>) -> Self {
        other.into_value(self.kernel, self.ty())
    }

    unary! {
        /// The magnitude. The sign of a NaN is unspecified.
        abs Abs;
        /// The square root.
        sqrt Sqrt;
        /// Rounds down.
        floor Floor;
        /// Rounds toward zero.
        trunc Trunc;
        /// Rounds to the nearest integer, ties to even.
        round_ties_even RoundTiesEven;
    }

    binary! {
        /// The lesser integer.
        min Min;
        /// The greater integer.
        max Max;
        /// The high half of the product, both read as unsigned.
        mul_high MulHigh;
        /// `<`, false for NaN.
        lt Lt -> Bool;
        /// `<=`, false for NaN.
        le Le -> Bool;
        /// `==`, false for NaN.
        eq Eq -> Bool;
        /// `!=`, true for NaN.
        ne Ne -> Bool;
    }

    /// `>`, false for NaN.
    #[track_caller]
    pub fn gt(self, other: impl IntoValue<'k>) -> Self {
        self.like(other).lt(self)
    }

    /// `>=`, false for NaN.
    #[track_caller]
    pub fn ge(self, other: impl IntoValue<'k>) -> Self {
        self.like(other).le(self)
    }

    /// `self * factor + addend`; for floats, with one rounding.
    #[track_caller]
    pub fn mul_add(self, factor: impl IntoValue<'k>, addend: impl IntoValue<'k>) -> Self {
        let args = [self, self.like(factor), self.like(addend)];
        if !self.ty().is_float() && args.iter().any(|arg| arg.as_constant().is_some()) {
            return self * factor + addend;
        }
        self.apply(Primitive::MulAdd, self.ty(), &args)
    }

    /// `yes` where `self` holds, else `no`.
    #[track_caller]
    pub fn select(self, yes: Self, no: impl IntoValue<'k>) -> Self {
        assert_eq!(self.ty(), Ty::Bool, "the type of a condition");
        if yes.ty() == Ty::Bool {
            return (self & yes) | (!self & no);
        }
        yes.apply(Primitive::Select, yes.ty(), &[yes, yes.like(no), self])
    }

    /// Converts as Rust's `as` does, and to `Bool` by `!= 0`, except that the integer for a NaN is
    /// unspecified. For the rules of tensors use [`Kernel::cast`].
    #[track_caller]
    pub fn to(self, ty: Ty) -> Self {
        let from = self.ty();
        if from.bits() == ty.bits() && from.is_float() == ty.is_float() {
            self.reinterpret(ty)
        } else if from == Ty::Bool {
            self.select(self.kernel.constant(ty, 1), 0)
        } else if ty == Ty::Bool {
            self.ne(0)
        } else {
            self.apply(Primitive::Convert(ty), ty, &[self])
        }
    }

    /// The same bits as another type of the same width. It costs nothing.
    #[track_caller]
    pub fn reinterpret(self, ty: Ty) -> Self {
        assert_eq!(self.ty().bits(), ty.bits(), "cannot reinterpret {:?} as {ty:?}", self.ty());
        self.kernel.value(self.term.with_type(ty))
    }

    /// Applies the row of `primitive` for the type of `self`.
    #[track_caller]
    fn apply(self, primitive: Primitive, result: Ty, args: &[Self]) -> Self {
        let Some(text) = instruction(primitive, self.ty()) else {
            panic!("{primitive:?} is not defined for {:?}", self.ty())
        };
        // ptxas would divide even by these.
        if let (Ty::U32 | Ty::U64, [_, divisor]) = (self.ty(), args)
            && let Some(divisor) = divisor.as_constant().filter(|bits| bits.is_power_of_two())
        {
            match primitive {
                Primitive::Div => return self >> divisor.ilog2(),
                Primitive::Rem => return self & (divisor - 1),
                _ => {}
            }
        }
        let terms: Vec<Term> = args.iter().map(|arg| arg.term).collect();
        match fold(primitive, result, &terms) {
            Some(known) => self.kernel.value(known),
            None => self.kernel.pure(text, result, args),
        }
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $primitive:ident |$a:ident, $b:ident| $right:expr;)*) => {$(
        impl<'k, Right: IntoValue<'k>> ops::$Trait<Right> for Value<'k> {
            type Output = Self;

            #[track_caller]
            fn $method(self, $b: Right) -> Self {
                let $a = self;
                self.apply(Primitive::$primitive, self.ty(), &[self, $right])
            }
        }
    )*};
}

operators! {
    Add add Add |a, b| a.like(b);
    Sub sub Sub |a, b| a.like(b);
    Mul mul Mul |a, b| a.like(b);
    Div div Div |a, b| a.like(b);
    Rem rem Rem |a, b| a.like(b);
    BitAnd bitand And |a, b| a.like(b);
    BitOr bitor Or |a, b| a.like(b);
    BitXor bitxor Xor |a, b| a.like(b);
    Shl shl Shl |a, count| count.or_typed(a.kernel, Ty::U32).to(Ty::U32);
    Shr shr Shr |a, count| count.or_typed(a.kernel, Ty::U32).to(Ty::U32);
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.apply(Primitive::Neg, self.ty(), &[self])
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.apply(Primitive::Not, self.ty(), &[self])
    }
}
