//! The primitives that every operation is written in, and the back ends that supply them.
//!
//! A value holds one number for each *lane*: one lane on [`Scalar`], a register's worth on a SIMD
//! back end, one GPU thread's on the tracer. Every primitive is exact by IEEE 754 or by two's
//! complement, so code written on them gives the same bits on all back ends, NaN payloads aside.
//!
//! Code on these traits must be `#[inline(always)]` all the way down and must not go through
//! closures or iterator adapters: only when it is inlined into [`Simd::enter`] do the intrinsics
//! become single instructions.

mod bf16;
#[cfg(all(feature = "cpu", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod native;
mod pair;
#[cfg(feature = "cpu")]
mod scalar;
mod simd;

pub(crate) use bf16::round_to_bf16;
pub use bf16::{from_bf16_bits, to_bf16_bits};
#[cfg(all(feature = "cpu", target_arch = "aarch64"))]
pub use native::Neon;
#[cfg(all(feature = "cpu", target_arch = "x86_64"))]
pub use native::{Avx2, Avx512};
pub use pair::Pair;
#[cfg(feature = "cpu")]
pub use scalar::Scalar;
pub use simd::{MOST_TURNED, Simd, Task, WIDE_TURNED, opaque, turned_rows};

use crate::Type;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

/// A back end: a family of value types with the same number of lanes.
pub trait Lanes: Copy {
    /// A value of any type. Half types are held as `F32`, `u8` as `I32` in `0..=255`, and `bool`
    /// as any of the masks: all masks have one form in a `Reg`.
    type Reg: Copy;
    /// `f32` lanes.
    type F32: Real<Reg = Self::Reg, Mask = Self::Mask32, Bits = Self::I32, Wide = Self::F64>;
    /// `f64` lanes.
    type F64: Real<Reg = Self::Reg, Mask = Self::Mask64, Bits = Self::I64, Wide = Self::F64>;
    /// `i32` lanes.
    type I32: Int<Reg = Self::Reg, Mask = Self::Mask32>;
    /// `i64` lanes.
    type I64: Int<Reg = Self::Reg, Mask = Self::Mask64>;
    /// The result of comparing 32-bit lanes. `bool` values are computed in it.
    type Mask32: Mask<Reg = Self::Reg>;
    /// The result of comparing 64-bit lanes.
    type Mask64: Mask<Reg = Self::Reg>;

    /// `word` in every lane: the bits of a value of `T`'s compute type, zero-extended.
    fn constant<T: Type>(self, word: u64) -> Self::Reg;
    /// Extends the sign.
    fn widen_int(x: Self::I32) -> Self::I64;
    /// Keeps the low half.
    fn narrow_int(x: Self::I64) -> Self::I32;
    /// The bits of the nearest `f16`, ties to even, zero-extended.
    fn to_f16_bits(x: Self::F32) -> Self::I32;
    /// The `f16` whose bits are `x`, which is in `0..=0xffff`.
    fn from_f16_bits(x: Self::I32) -> Self::F32;

    /// The same values as `f64`.
    #[inline(always)]
    fn i32_to_f64(x: Self::I32) -> Self::F64 {
        Real::from_int(Self::widen_int(x))
    }

    /// Truncates. Back ends differ for NaN and values out of range, so discard those results.
    #[inline(always)]
    fn f64_to_i32(x: Self::F64) -> Self::I32 {
        Self::narrow_int(x.to_int())
    }
}

/// A typed value that can travel in an untyped register.
pub trait Value: Copy {
    /// See [`Lanes::Reg`].
    type Reg: Copy;
    /// Reads a register that holds this type.
    fn from_reg(reg: Self::Reg) -> Self;
    /// Forgets the type.
    fn into_reg(self) -> Self::Reg;
}

/// One truth value for each lane.
pub trait Mask:
    Value + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Not<Output = Self>
{
    /// False only if no lane holds. A back end that cannot tell says true.
    #[inline(always)]
    fn maybe_any(self) -> bool {
        true
    }
}

/// Signed integer lanes. Arithmetic wraps.
pub trait Int:
    Value
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
{
    /// 32 or 64.
    const BITS: u32;
    /// The result of a comparison.
    type Mask: Mask<Reg = Self::Reg>;

    /// The low bits of `value` in every lane. `self` only names the back end.
    fn splat(self, value: i64) -> Self;
    /// The high half of the product, both read as unsigned.
    fn mul_high(self, other: Self) -> Self;
    /// Truncating division. Back ends differ for a divisor of 0, so discard those results.
    fn quotient(self, divisor: Self) -> Self;
    /// Shifts left. For all shifts `count` is in `0..BITS`; a constant one costs nothing extra.
    fn shift_left(self, count: Self) -> Self;
    /// Shifts right, bringing in zeros.
    fn shift_right(self, count: Self) -> Self;
    /// Shifts right, bringing in copies of the sign.
    fn shift_right_signed(self, count: Self) -> Self;
    /// Signed `<`.
    fn lt(self, other: Self) -> Self::Mask;
    /// `==`.
    fn eq(self, other: Self) -> Self::Mask;
    /// `yes` where `mask` holds, else `no`.
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// True only if no lane has any of these bits. It takes one step for each register, where
    /// comparing takes two. A back end that would not gain from a shortcut says false.
    #[inline(always)]
    fn surely_lacks(self, _bits: i64) -> bool {
        false
    }
}

/// Floating-point lanes. Each primitive rounds once, to nearest even.
///
/// An `f64` on the right of an operator is first rounded to the lane type, as by `splat`.
pub trait Real:
    Value
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
{
    /// Whether the lanes are `f64`. Test it with `if const`, so that only one arm is compiled.
    const DOUBLE: bool;
    /// The result of a comparison.
    type Mask: Mask<Reg = Self::Reg>;
    /// Integers of the same width.
    type Bits: Int<Reg = Self::Reg, Mask = Self::Mask>;
    /// `f64` lanes: `Self`, if `DOUBLE`.
    type Wide: Real<Reg = Self::Reg, Wide = Self::Wide>;

    /// `value`, rounded to the lane type, in every lane. `self` only names the back end.
    fn splat(self, value: f64) -> Self;
    /// `self * factor + addend`, with one rounding.
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// The same, in more instructions, where those can leave the divider free.
    #[inline(always)]
    fn sqrt_without_divider(self) -> Self {
        self.sqrt()
    }
    /// Clears the sign.
    fn abs(self) -> Self;
    /// Rounds down.
    fn floor(self) -> Self;
    /// Rounds toward zero.
    fn trunc(self) -> Self;
    /// Rounds to the nearest integer, ties to even.
    fn round_ties_even(self) -> Self;
    /// `if self < other { self } else { other }`: `other` for a NaN on either side, or two zeros.
    fn lesser(self, other: Self) -> Self;
    /// `if self > other { self } else { other }`, likewise.
    fn greater(self, other: Self) -> Self;
    /// `<`, false for NaN.
    fn lt(self, other: Self) -> Self::Mask;
    /// `<=`, false for NaN.
    fn le(self, other: Self) -> Self::Mask;
    /// `==`, false for NaN.
    fn eq(self, other: Self) -> Self::Mask;
    /// `yes` where `mask` holds, else `no`.
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    /// The same bits as integers. Those of a NaN differ between back ends.
    fn to_bits(self) -> Self::Bits;
    /// The inverse of `to_bits`.
    fn from_bits(bits: Self::Bits) -> Self;
    /// Truncates. Back ends differ for NaN and values out of range, so discard those results.
    fn to_int(self) -> Self::Bits;
    /// The nearest value to a signed integer.
    fn from_int(int: Self::Bits) -> Self;
    /// The same values as `f64`.
    fn widen(self) -> Self::Wide;
    /// The nearest values of the lane type.
    fn narrow(wide: Self::Wide) -> Self;
    /// `self * 2^whole` with one rounding, where that is one instruction. `whole` is an integer.
    #[inline(always)]
    fn scaled(self, _whole: Self) -> Option<Self> {
        None
    }
    /// `self`, with a hint to compute all of its registers before going on with any. Short of
    /// registers, the optimiser otherwise runs long chains one after the other, at half the speed.
    #[inline(always)]
    fn in_step(self) -> Self {
        self
    }
    /// Both values, with that hint between them.
    #[inline(always)]
    fn tie(self, other: Self) -> (Self, Self) {
        (self, other)
    }
    /// `P::run(a, b)` where `mask` holds, else `self`. `P` is skipped unless some lane needs it,
    /// so a rare case costs the common ones a single test.
    fn except<P: Case>(self, mask: Self::Mask, a: Self, b: Self) -> Self;
    /// `Yes::run(a, b)` where `mask` holds, else `No::run(a, b)`. Each is skipped unless some lane needs it.
    #[inline(always)]
    fn either<Yes: Case, No: Case>(mask: Self::Mask, a: Self, b: Self) -> Self {
        let needs_no = (!mask).maybe_any();
        let no = if needs_no { No::run(a, b) } else { a };
        if needs_no && !mask.maybe_any() {
            return no;
        }
        let yes = Yes::run(a, b);
        if needs_no { Self::select(mask, yes, no) } else { yes }
    }
}

/// Makes the optimiser test for the other branch first, and keep that one in line.
#[cold]
#[inline(always)]
pub fn rarely() {}

/// A path for [`Real::except`] or [`Real::either`]. It may be given lanes that did not ask for it.
pub trait Case {
    /// Whether it is short enough to stay in the loop, where otherwise each register takes a call.
    const IS_INLINE: bool = false;

    /// Computes the result.
    fn run<R: Real>(a: R, b: R) -> R;
}

/// Gives a [`Real`] its operators with an `f64` on the right.
macro_rules! literal_operators {
    ([$($generics:tt)*] $ty:ty) => {
        $crate::lanes::literal_operators!(@one [$($generics)*] $ty, Add add);
        $crate::lanes::literal_operators!(@one [$($generics)*] $ty, Sub sub);
        $crate::lanes::literal_operators!(@one [$($generics)*] $ty, Mul mul);
    };
    (@one [$($generics:tt)*] $ty:ty, $Trait:ident $method:ident) => {
        impl<$($generics)*> std::ops::$Trait<f64> for $ty {
            type Output = Self;

            #[inline(always)]
            fn $method(self, literal: f64) -> Self {
                std::ops::$Trait::$method(self, $crate::lanes::Real::splat(self, literal))
            }
        }
    };
}
pub(crate) use literal_operators;

/// Implements binary operators for a value type, from rows of `Trait method |a, b| body;`.
macro_rules! operators {
    ($generics:tt $ty:ty: $($Trait:ident $method:ident |$a:ident, $b:ident| $body:expr;)*) => {
        $($crate::lanes::operators!(@one $generics $ty, $Trait $method $a $b $body);)*
    };
    (@one [$($generics:tt)*] $ty:ty, $Trait:ident $method:ident $a:ident $b:ident $body:expr) => {
        impl<$($generics)*> std::ops::$Trait for $ty {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $body
            }
        }
    };
}
pub(crate) use operators;

/// Writes `#[inline(always)]` on each of the functions given.
macro_rules! inlined {
    ($(fn $name:ident $(<$P:ident: $Bound:path>)? ($($args:tt)*) -> $out:ty $body:block)*) => {
        $(#[inline(always)] fn $name $(<$P: $Bound>)? ($($args)*) -> $out $body)*
    };
}
pub(crate) use inlined;
