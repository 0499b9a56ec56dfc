//! The element types, their families, and the scalars that can meet them in an expression.

use half::{bf16, f16};
use num_traits::{AsPrimitive, Num};
use std::fmt::{Debug, Display};
use tensor_ir::{DType, Type};

/// The families of scalars, as types.
pub mod kind {
    /// Floats.
    pub enum Float {}
    /// Integers.
    pub enum Int {}
    /// `bool`.
    pub enum Bool {}
}

mod sealed {
    pub trait Sealed {}
}

/// A single number or truth value. Sealed.
///
/// These are the element types, and the other integer types of up to 32 bits, `isize` and `usize`.
pub trait Scalar: sealed::Sealed + Copy + Send + Sync + 'static {
    #[doc(hidden)]
    type Kind;
    /// The element type that it takes where it meets no tensor.
    #[doc(hidden)]
    type Alone: Element;

    /// The bits of its value in the compute type of `T`, which is of the same kind.
    #[doc(hidden)]
    fn word_as<T: Type>(self) -> u64;
}

/// What a tensor can hold: `f32`, `f64`, [`f16`](struct@f16), [`bf16`], `i32`, `i64`, `u8` or
/// `bool`. Sealed. `T::DTYPE` is the type as a [`DType`].
#[diagnostic::on_unimplemented(
    message = "a tensor cannot hold `{Self}`",
    note = "the element types are f32, f64, f16, bf16, i32, i64, u8 and bool"
)]
pub trait Element: Scalar + Type + Default + PartialEq + PartialOrd + Debug + Display {
    /// The type that its arithmetic is done in: `f32` for the half types, else itself.
    type Compute: Element<Kind = Self::Kind, Compute = Self::Compute> + ScalarOf<Self>;
    /// The type of its sums: `i64` for integers and `bool`, else the compute type.
    type Sum: Number;
    /// The element type of a tensor of its sums: `i64` for integers and `bool`, else itself.
    type Total: Number<Compute = Self::Sum>;

    /// Zero, or `false`.
    const ZERO: Self;
    /// One, or `true`.
    const ONE: Self;
}

/// The element types with arithmetic: all but `bool`.
#[diagnostic::on_unimplemented(
    message = "this needs numbers, but the elements are `{Self}`",
    note = "convert them with `.cast::<f32>()`, or with `as f32` inside `tensor!`"
)]
pub trait Number: Element + Num + AsPrimitive<f64> {
    /// The nearest value to an index; integers wrap.
    #[doc(hidden)]
    fn from_index(index: usize) -> Self;
}

/// The floating-point element types.
#[diagnostic::on_unimplemented(
    message = "this needs floats, but the elements are `{Self}`",
    note = "convert them with `.cast::<f32>()`, or with `as f32` inside `tensor!`"
)]
pub trait Float:
    Number
    + Scalar<Kind = kind::Float>
    + Element<Compute = <Self as Float>::Real, Sum = <Self as Float>::Real, Total = Self>
{
    /// The compute type under another name, which lets generic code know that it is a `Float`.
    #[doc(hidden)]
    type Real: Float<Real = Self::Real> + ScalarOf<Self>;

    /// The nearest value to `value`, rounded once.
    fn from_f64(value: f64) -> Self;

    /// The same value as an `f64`.
    fn to_f64(self) -> f64 {
        self.as_()
    }
}

/// A float type whose arithmetic is done in `C`: `f32`, [`f16`](struct@f16) and [`bf16`] for `f32`,
/// and `f64` for itself. Types with the same `C` can meet in [`matmul_mixed`](crate::Tensor::matmul_mixed).
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a float type that computes in `{C}`",
    note = "f32, f16 and bf16 can be mixed with each other, but not with f64"
)]
pub trait ComputesIn<C>: Float<Real = C> {}

#[diagnostic::do_not_recommend]
impl<T: Float> ComputesIn<T::Real> for T {}

/// The integer element types.
#[diagnostic::on_unimplemented(message = "this needs integers, but the elements are `{Self}`")]
pub trait Integer:
    Number + Bitwise + Scalar<Kind = kind::Int> + Element<Sum = i64, Total = i64>
{
}

/// The element types with `&`, `|`, `^` and `!`: integers and `bool`.
#[diagnostic::on_unimplemented(
    message = "this needs `bool` or integers, but the elements are `{Self}`"
)]
pub trait Bitwise: Element {}

/// A scalar that an operator accepts beside elements of type `T`: a `T`, or its compute type.
#[diagnostic::on_unimplemented(
    message = "a scalar of type `{Self}` cannot be combined with `{T}` elements",
    note = "convert the scalar, or in generic code write `x.constant(scalar)`"
)]
pub trait ScalarOf<T>: Scalar {}

impl<T: Element> ScalarOf<T> for T {}
impl ScalarOf<f16> for f32 {}
impl ScalarOf<bf16> for f32 {}

macro_rules! scalars {
    ($kind:ident, |$value:ident| $word:expr, $($ty:ty => $alone:ty),*) => {$(
        impl sealed::Sealed for $ty {}

        impl Scalar for $ty {
            type Kind = kind::$kind;
            type Alone = $alone;

            #[inline(always)]
            fn word_as<T: Type>(self) -> u64 {
                let $value = self;
                $word
            }
        }
    )*};
}

#[inline(always)]
fn float_word<T: Type>(value: impl Into<f64>) -> u64 {
    if T::DTYPE.is(DType::F64) { value.into().to_word() } else { (value.into() as f32).to_word() }
}

scalars! {
    Float,
    |x| float_word::<T>(x),
    f32 => f32, f64 => f64, f16 => f16, bf16 => bf16
}
scalars! {
    Int, |x| T::from_word(x as u64).to_word(),
    i8 => i32, i16 => i32, i32 => i32, i64 => i64, isize => i64,
    u8 => u8, u16 => i32, u32 => i64, usize => i64
}
scalars!(Bool, |x| x.to_word(), bool => bool);

macro_rules! elements {
    ($($ty:ty, $compute:ty, $sum:ty, $total:ty, $zero:expr, $one:expr;)*) => {$(
        impl Element for $ty {
            type Compute = $compute;
            type Sum = $sum;
            type Total = $total;
            const ZERO: Self = $zero;
            const ONE: Self = $one;
        }
    )*};
}

elements! {
    f32, f32, f32, f32, 0.0, 1.0;
    f64, f64, f64, f64, 0.0, 1.0;
    f16, f32, f32, f16, f16::ZERO, f16::ONE;
    bf16, f32, f32, bf16, bf16::ZERO, bf16::ONE;
    i32, i32, i64, i64, 0, 1;
    i64, i64, i64, i64, 0, 1;
    u8, u8, i64, i64, 0, 1;
    bool, bool, i64, i64, false, true;
}

macro_rules! floats {
    ($($ty:ty, |$value:ident| $nearest:expr;)*) => {$(
        impl Number for $ty {
            #[inline]
            fn from_index(index: usize) -> Self {
                Float::from_f64(index as f64)
            }
        }

        impl Float for $ty {
            type Real = <Self as Type>::Register;

            #[inline]
            fn from_f64($value: f64) -> Self {
                $nearest
            }
        }
    )*};
}

floats! {
    f32, |x| x as f32;
    f64, |x| x;
    f16, |x| f16::from_f32(rounded_to::<f16>(x));
    bf16, |x| bf16::from_f32(rounded_to::<bf16>(x));
}

/// `half`'s own conversions from `f64` can round twice.
fn rounded_to<Half: Type>(value: f64) -> f32 {
    f32::from_word(tensor_ir::cast::cast::<_, f64, Half>(tensor_ir::lanes::Scalar, value.to_word()))
}

macro_rules! integers {
    ($($ty:ty)*) => {$(
        impl Number for $ty {
            #[inline]
            fn from_index(index: usize) -> Self {
                index as Self
            }
        }

        impl Integer for $ty {}
        impl Bitwise for $ty {}
    )*};
}

integers!(i32 i64 u8);
impl Bitwise for bool {}
