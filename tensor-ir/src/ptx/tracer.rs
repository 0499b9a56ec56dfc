//! A [`Kernel`] as a back end of [`Lanes`]: running an operation on it leaves its instructions.
//!
//! No primitive here is inlined. The operations call them tens of thousands of times, and every
//! user's first build compiles all of those calls.

use super::{Kernel, Ty, Value};
use crate::lanes::{self, Case, Int, Lanes, Mask, Real, literal_operators};
use crate::{DType, Type};
use std::marker::PhantomData;
use std::ops;

/// A value that holds a `T`.
#[derive(Clone, Copy)]
pub struct Traced<'k, T> {
    pub(super) value: Value<'k>,
    element: PhantomData<T>,
}

impl<'k, T: Type> Traced<'k, T> {
    #[inline(never)]
    pub(super) fn new(value: Value<'k>) -> Self {
        assert_eq!(value.ty(), Ty::of(T::DTYPE), "an operand has the wrong type");
        Self { value, element: PhantomData }
    }

    #[inline(never)]
    fn to<U: Type>(self) -> Traced<'k, U> {
        Traced::new(self.value.to(Ty::of(U::DTYPE)))
    }

    #[inline(never)]
    fn reinterpret<U: Type>(self) -> Traced<'k, U> {
        Traced::new(self.value.reinterpret(Ty::of(U::DTYPE)))
    }
}

impl<'k> Lanes for &'k Kernel {
    type Reg = Value<'k>;
    type F32 = Traced<'k, f32>;
    type F64 = Traced<'k, f64>;
    type I32 = Traced<'k, i32>;
    type I64 = Traced<'k, i64>;
    type Mask32 = Traced<'k, bool>;
    type Mask64 = Traced<'k, bool>;

    #[inline(never)]
    fn constant<T: Type>(self, word: u64) -> Value<'k> {
        self.literal(T::DTYPE, word)
    }

    #[inline(never)]
    fn widen_int(x: Self::I32) -> Self::I64 {
        x.to()
    }

    #[inline(never)]
    fn narrow_int(x: Self::I64) -> Self::I32 {
        x.to()
    }

    #[inline(never)]
    fn to_f16_bits(x: Self::F32) -> Self::I32 {
        let k = x.value.kernel;
        Traced::new(k.pure("cvt.rn.f16.f32", Ty::U16, &[k.in_register(x.value)]).to(Ty::I32))
    }

    #[inline(never)]
    fn from_f16_bits(x: Self::I32) -> Self::F32 {
        let k = x.value.kernel;
        Traced::new(k.pure("cvt.f32.f16", Ty::F32, &[k.in_register(x.value.to(Ty::U16))]))
    }

    #[inline(never)]
    fn i32_to_f64(x: Self::I32) -> Self::F64 {
        x.to()
    }

    #[inline(never)]
    fn f64_to_i32(x: Self::F64) -> Self::I32 {
        x.to()
    }
}

impl<'k, T: Type> lanes::Value for Traced<'k, T> {
    type Reg = Value<'k>;

    #[inline(never)]
    fn from_reg(reg: Value<'k>) -> Self {
        Self::new(reg)
    }

    fn into_reg(self) -> Value<'k> {
        self.value
    }
}

impl Mask for Traced<'_, bool> {}

/// Defines methods that are the [`Value`] method on the right of `=`.
macro_rules! forward {
    ($($name:ident($($arg:ident),*) -> $result:ty = $target:ident;)*) => {$(
        #[inline(never)]
        fn $name(self $(, $arg: Self)*) -> $result {
            Traced::new(self.value.$target($($arg.value),*))
        }
    )*};
}

macro_rules! operators {
    ($($Trait:ident $method:ident $args:tt;)*) => {$(
        impl<T: Type> ops::$Trait for Traced<'_, T> {
            type Output = Self;

            forward!($method $args -> Self = $method;);
        }
    )*};
}

operators! {
    Add add(other);
    Sub sub(other);
    Mul mul(other);
    Div div(other);
    BitAnd bitand(other);
    BitOr bitor(other);
    BitXor bitxor(other);
    Neg neg();
    Not not();
}

macro_rules! int {
    ($ty:ty) => {
        impl<'k> Int for Traced<'k, $ty> {
            const BITS: u32 = <$ty>::BITS;
            type Mask = Traced<'k, bool>;

            forward! {
                mul_high(other) -> Self = mul_high;
                lt(other) -> Self::Mask = lt;
                eq(other) -> Self::Mask = eq;
            }

            #[inline(never)]
            fn splat(self, value: i64) -> Self {
                Self::new(self.value.like(value))
            }

            #[inline(never)]
            fn quotient(self, divisor: Self) -> Self {
                // PTX leaves a divisor of 0 and an overflow unspecified.
                let (zero, is_negating) = (self.splat(0), Int::eq(divisor, self.splat(-1)));
                let safe =
                    Self::select(is_negating | Int::eq(divisor, zero), self.splat(1), divisor);
                Self::select(is_negating, zero - self, self / safe)
            }

            #[inline(never)]
            fn shift_left(self, count: Self) -> Self {
                Self::new(self.value << count.value)
            }

            #[inline(never)]
            fn shift_right(self, count: Self) -> Self {
                let ty = self.value.ty();
                Self::new((self.value.to(ty.unsigned()) >> count.value).to(ty))
            }

            #[inline(never)]
            fn shift_right_signed(self, count: Self) -> Self {
                Self::new(self.value >> count.value)
            }

            #[inline(never)]
            fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
                Self::new(mask.value.select(yes.value, no.value))
            }
        }
    };
}
int!(i32);
int!(i64);

macro_rules! real {
    ($ty:ty, $int:ty) => {
        literal_operators!([] Traced<'_, $ty>);

        impl<'k> Real for Traced<'k, $ty> {
            const DOUBLE: bool = <$ty>::DTYPE.is(DType::F64);
            type Mask = Traced<'k, bool>;
            type Bits = Traced<'k, $int>;
            type Wide = Traced<'k, f64>;

            forward! {
                mul_add(factor, addend) -> Self = mul_add;
                sqrt() -> Self = sqrt;
                floor() -> Self = floor;
                trunc() -> Self = trunc;
                round_ties_even() -> Self = round_ties_even;
                lt(other) -> Self::Mask = lt;
                le(other) -> Self::Mask = le;
                eq(other) -> Self::Mask = eq;
            }

            #[inline(never)]
            fn splat(self, value: f64) -> Self {
                Self::new(self.value.like(value))
            }

            #[inline(never)]
            fn abs(self) -> Self {
                // `abs.f64` may keep the sign of a NaN. An `f32` NaN comes out without one, and
                // that instruction is free.
                if Self::DOUBLE {
                    Self::from_bits(self.to_bits() & self.to_bits().splat(i64::MAX))
                } else {
                    Self::new(self.value.abs())
                }
            }

            #[inline(never)]
            fn lesser(self, other: Self) -> Self {
                Real::select(self.lt(other), self, other)
            }

            #[inline(never)]
            fn greater(self, other: Self) -> Self {
                Real::select(other.lt(self), self, other)
            }

            #[inline(never)]
            fn select(mask: Self::Mask, yes: Self, no: Self) -> Self {
                Self::new(mask.value.select(yes.value, no.value))
            }

            #[inline(never)]
            fn to_bits(self) -> Self::Bits {
                self.reinterpret()
            }

            #[inline(never)]
            fn from_bits(bits: Self::Bits) -> Self {
                bits.reinterpret()
            }

            #[inline(never)]
            fn to_int(self) -> Self::Bits {
                self.to()
            }

            #[inline(never)]
            fn from_int(int: Self::Bits) -> Self {
                int.to()
            }

            #[inline(never)]
            fn widen(self) -> Self::Wide {
                self.to()
            }

            #[inline(never)]
            fn narrow(wide: Self::Wide) -> Self {
                wide.to()
            }

            #[inline(never)]
            fn except<P: Case>(self, mask: Self::Mask, a: Self, b: Self) -> Self {
                let k = self.value.kernel;
                let result = k.var(self.value);
                k.if_(mask.value, || result.set(P::run(a, b).value));
                Self::new(result.get())
            }

            fn either<Yes: Case, No: Case>(mask: Self::Mask, a: Self, b: Self) -> Self {
                a.except::<No>(!mask, a, b).except::<Yes>(mask, a, b)
            }
        }
    };
}
real!(f32, i32);
real!(f64, i64);
