//! The portable back end: one lane of plain Rust. It defines what each primitive means.
#![allow(unsafe_code)]

use super::{Case, Int, Lanes, Mask, Real, Simd, Task, Value};
use super::{inlined, literal_operators, operators};
use crate::{DType, Type};
use half::{bf16, f16};
use std::ops::{Neg, Not};

/// The portable back end. A register is the value's bits, zero-extended.
#[derive(Clone, Copy, Debug)]
pub struct Scalar;

/// A value with one lane.
#[derive(Clone, Copy, Debug)]
pub struct One<T>(pub T);

impl Lanes for Scalar {
    type Reg = u64;
    type F32 = One<f32>;
    type F64 = One<f64>;
    type I32 = One<i32>;
    type I64 = One<i64>;
    type Mask32 = One<bool>;
    type Mask64 = One<bool>;

    inlined! {
        fn constant<T: Type>(self, word: u64) -> u64 { word }
        fn widen_int(x: One<i32>) -> One<i64> { One(x.0.into()) }
        fn narrow_int(x: One<i64>) -> One<i32> { One(x.0 as i32) }
        fn to_f16_bits(x: One<f32>) -> One<i32> { One(f16::from_f32_const(x.0).to_bits().into()) }
        fn from_f16_bits(x: One<i32>) -> One<f32> { One(f16::from_bits(x.0 as u16).to_f32_const()) }
    }
}

impl Simd for Scalar {
    const LANES: usize = 1;
    type Double = Self;
    type Single = Self;

    #[inline(always)]
    fn double(self) -> Self {
        self
    }

    #[inline(always)]
    fn zip<T: Type>(a: u64, b: u64) -> [u64; 2] {
        [a, b]
    }

    #[inline(always)]
    unsafe fn load<T: Type>(self, from: *const T) -> u64 {
        // SAFETY: the caller vouches for one element.
        let word = unsafe { *from }.to_word();
        if const { T::DTYPE.is(DType::F16) } {
            f16::from_word(word).to_f32_const().to_word()
        } else if const { T::DTYPE.is(DType::BF16) } {
            word << 16
        } else {
            word
        }
    }

    #[inline(always)]
    unsafe fn load_spaced<T: Type, const STEP: isize>(self, from: *const T) -> u64 {
        // SAFETY: the caller vouches for one element.
        unsafe { self.load(from) }
    }

    #[inline(always)]
    unsafe fn load_turned(self, from: *const i32, _: isize) -> [u64; super::MOST_TURNED] {
        // SAFETY: the caller vouches for one run.
        std::array::from_fn(|k| unsafe { self.load(from.add(k % Self::TURNED_ROWS)) })
    }

    #[inline(always)]
    unsafe fn store<T: Type>(self, to: *mut T, value: u64) {
        let word = if const { T::DTYPE.is(DType::F16) } {
            f16::from_f32_const(f32::from_word(value)).to_word()
        } else if const { T::DTYPE.is(DType::BF16) } {
            bf16::from_f32(f32::from_word(value)).to_word()
        } else {
            value
        };
        // SAFETY: the caller vouches for one element.
        unsafe { *to = T::from_word(word) };
    }

    #[inline(always)]
    unsafe fn stream<T: Type>(self, to: *mut T, value: u64) {
        // SAFETY: `stream` requires all that `store` does.
        unsafe { self.store(to, value) }
    }

    fn finish_streams(self) {}

    #[inline(never)]
    unsafe fn enter<K: Task>(self, task: &K, shared: &K::Shared, own: K::Own) -> K::Output {
        // SAFETY: the caller meets the task's requirements.
        unsafe { task.run(self, shared, own) }
    }

    #[inline]
    unsafe fn section<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
}

impl<T: Type> Value for One<T> {
    type Reg = u64;

    inlined! {
        fn from_reg(reg: u64) -> Self { One(T::from_word(reg)) }
        fn into_reg(self) -> u64 { self.0.to_word() }
    }
}

impl Mask for One<bool> {}

impl Not for One<bool> {
    type Output = Self;

    inlined! {
        fn not(self) -> Self { One(!self.0) }
    }
}

macro_rules! bitwise {
    ($($ty:ty)*) => {$(
        operators! { [] One<$ty>:
            BitAnd bitand |a, b| One(a.0 & b.0);
            BitOr bitor |a, b| One(a.0 | b.0);
            BitXor bitxor |a, b| One(a.0 ^ b.0);
        }
    )*};
}
bitwise!(bool i32 i64);

macro_rules! int {
    ($ty:ty, $unsigned:ty) => {
        operators! { [] One<$ty>:
            Add add |a, b| One(a.0.wrapping_add(b.0));
            Sub sub |a, b| One(a.0.wrapping_sub(b.0));
            Mul mul |a, b| One(a.0.wrapping_mul(b.0));
        }

        impl Int for One<$ty> {
            const BITS: u32 = <$ty>::BITS;
            type Mask = One<bool>;

            inlined! {
                fn splat(self, value: i64) -> Self { One(value as $ty) }
                fn mul_high(self, other: Self) -> Self {
                    let product = u128::from(self.0 as $unsigned) * u128::from(other.0 as $unsigned);
                    One((product >> Self::BITS) as $ty)
                }
                fn quotient(self, divisor: Self) -> Self { One(if divisor.0 == 0 { 0 } else { self.0.wrapping_div(divisor.0) }) }
                fn shift_left(self, count: Self) -> Self { One(self.0.wrapping_shl(count.0 as u32)) }
                fn shift_right(self, count: Self) -> Self {
                    One((self.0 as $unsigned).wrapping_shr(count.0 as u32) as $ty)
                }
                fn shift_right_signed(self, count: Self) -> Self { One(self.0.wrapping_shr(count.0 as u32)) }
                fn lt(self, other: Self) -> One<bool> { One(self.0 < other.0) }
                fn eq(self, other: Self) -> One<bool> { One(self.0 == other.0) }
                fn select(mask: One<bool>, yes: Self, no: Self) -> Self { if mask.0 { yes } else { no } }
            }
        }
    };
}
int!(i32, u32);
int!(i64, u64);

macro_rules! real {
    ($ty:ty, $int:ty) => {
        operators! { [] One<$ty>:
            Add add |a, b| One(a.0 + b.0);
            Sub sub |a, b| One(a.0 - b.0);
            Mul mul |a, b| One(a.0 * b.0);
            Div div |a, b| One(a.0 / b.0);
        }
        literal_operators!([] One<$ty>);

        impl Neg for One<$ty> {
            type Output = Self;

            inlined! {
                fn neg(self) -> Self { One(-self.0) }
            }
        }

        impl Real for One<$ty> {
            const DOUBLE: bool = size_of::<$ty>() == 8;
            type Mask = One<bool>;
            type Bits = One<$int>;
            type Wide = One<f64>;

            inlined! {
                fn splat(self, value: f64) -> Self { One(value as $ty) }
                fn mul_add(self, factor: Self, addend: Self) -> Self { One(self.0.mul_add(factor.0, addend.0)) }
                fn sqrt(self) -> Self { One(self.0.sqrt()) }
                fn abs(self) -> Self { One(self.0.abs()) }
                fn floor(self) -> Self { One(self.0.floor()) }
                fn trunc(self) -> Self { One(self.0.trunc()) }
                fn round_ties_even(self) -> Self { One(self.0.round_ties_even()) }
                fn lesser(self, other: Self) -> Self { if self.0 < other.0 { self } else { other } }
                fn greater(self, other: Self) -> Self { if self.0 > other.0 { self } else { other } }
                fn lt(self, other: Self) -> One<bool> { One(self.0 < other.0) }
                fn le(self, other: Self) -> One<bool> { One(self.0 <= other.0) }
                fn eq(self, other: Self) -> One<bool> { One(self.0 == other.0) }
                fn select(mask: One<bool>, yes: Self, no: Self) -> Self { if mask.0 { yes } else { no } }
                fn to_bits(self) -> One<$int> { One(self.0.to_bits() as $int) }
                fn from_bits(bits: One<$int>) -> Self { One(<$ty>::from_bits(bits.0 as _)) }
                fn to_int(self) -> One<$int> { One(self.0 as $int) }
                fn from_int(int: One<$int>) -> Self { One(int.0 as $ty) }
                fn widen(self) -> One<f64> { One(self.0.into()) }
                fn narrow(wide: One<f64>) -> Self { One(wide.0 as $ty) }
                fn except<P: Case>(self, mask: One<bool>, a: Self, b: Self) -> Self {
                    if mask.0 { out_of_line::<P, Self>(a, b) } else { self }
                }
            }
        }
    };
}
real!(f32, i32);
real!(f64, i64);

#[cold]
#[inline(never)]
fn out_of_line<P: Case, R: Real>(a: R, b: R) -> R {
    P::run(a, b)
}
