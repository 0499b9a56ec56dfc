//! The eight element types, as values and as Rust types.

use crate::half::{bf16, f16};
use std::fmt;

/// An element type, as a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// IEEE half precision, computed in `f32`.
    F16,
    /// bfloat16, computed in `f32`.
    BF16,
    /// `i32`.
    I32,
    /// `i64`.
    I64,
    /// `u8`.
    U8,
    /// `bool`, stored as one byte that is 0 or 1.
    Bool,
}

/// The family of an element type, which decides the operations that it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Float,
    Int,
    Bool,
}

impl DType {
    /// Every element type.
    pub const ALL: &[Self] =
        &[Self::F32, Self::F64, Self::F16, Self::BF16, Self::I32, Self::I64, Self::U8, Self::Bool];

    /// Bytes in one stored element.
    #[inline]
    pub const fn size(self) -> usize {
        // In the order of the variants. A `match` can become an indirect jump.
        const SIZES: &[u8; 8] = &[4, 8, 2, 2, 4, 8, 1, 1];
        SIZES[self as usize] as usize
    }

    /// The name of the Rust type.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::I32 => "i32",
            Self::I64 => "i64",
            Self::U8 => "u8",
            Self::Bool => "bool",
        }
    }

    /// The type that arithmetic is done in: `F32` for the half types, else the type itself.
    pub const fn compute(self) -> Self {
        match self {
            Self::F16 | Self::BF16 => Self::F32,
            other => other,
        }
    }

    #[doc(hidden)]
    pub const fn kind(self) -> Kind {
        match self {
            Self::F32 | Self::F64 | Self::F16 | Self::BF16 => Kind::Float,
            Self::I32 | Self::I64 | Self::U8 => Kind::Int,
            Self::Bool => Kind::Bool,
        }
    }

    /// The bits of a whole number in the compute type, if it is in range. Floats round it.
    #[doc(hidden)]
    pub const fn whole(self, value: i128) -> Option<u64> {
        let (word, fits) = match self {
            Self::F32 | Self::F16 | Self::BF16 => ((value as f32).to_bits() as u64, true),
            Self::F64 => ((value as f64).to_bits(), true),
            Self::I32 => (value as u32 as u64, value == value as i32 as i128),
            Self::I64 => (value as u64, value == value as i64 as i128),
            Self::U8 => (value as u64, value == value as u8 as i128),
            Self::Bool => (value as u64, value == 0 || value == 1),
        };
        if fits { Some(word) } else { None }
    }

    /// `==`, for constants.
    #[doc(hidden)]
    pub const fn is(self, other: Self) -> bool {
        self as u8 == other as u8
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

mod sealed {
    pub trait Sealed {}
}

/// An element type, as a Rust type. Sealed: engines trust `DTYPE` to describe the type's bytes.
pub trait Type: sealed::Sealed + Copy + Send + Sync + 'static {
    /// This type, as a value.
    const DTYPE: DType;

    /// The type of `DTYPE.compute()`.
    #[doc(hidden)]
    type Register: Type;

    /// The stored bytes, zero-extended.
    #[doc(hidden)]
    fn to_word(self) -> u64;

    /// The inverse of `to_word`; higher bits are ignored.
    #[doc(hidden)]
    fn from_word(word: u64) -> Self;
}

macro_rules! types {
    ($($ty:ty, $dtype:ident, $register:ty, |$value:ident| $to:expr, |$word:ident| $from:expr;)*) => {$(
        impl sealed::Sealed for $ty {}

        impl Type for $ty {
            const DTYPE: DType = DType::$dtype;
            type Register = $register;

            #[inline(always)]
            fn to_word(self) -> u64 {
                let $value = self;
                $to as u64
            }

            #[inline(always)]
            fn from_word($word: u64) -> Self {
                $from
            }
        }
    )*};
}

types! {
    f32, F32, f32, |x| x.to_bits(), |w| f32::from_bits(w as u32);
    f64, F64, f64, |x| x.to_bits(), |w| f64::from_bits(w);
    f16, F16, f32, |x| x.to_bits(), |w| f16::from_bits(w as u16);
    bf16, BF16, f32, |x| x.to_bits(), |w| bf16::from_bits(w as u16);
    i32, I32, i32, |x| x as u32, |w| w as i32;
    i64, I64, i64, |x| x, |w| w as i64;
    u8, U8, u8, |x| x, |w| w as u8;
    bool, Bool, bool, |x| x, |w| w as u8 != 0;
}

/// Evaluates `$body` with `$T` as the Rust type of the [`DType`] value `$dtype`.
#[macro_export]
macro_rules! with_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_type!(@arms $dtype, $T, $body;
            F32 f32, F64 f64, F16 $crate::half::f16, BF16 $crate::half::bf16,
            I32 i32, I64 i64, U8 u8, Bool bool)
    };
    (@arms $dtype:expr, $T:ident, $body:expr; $($variant:ident $ty:ty),*) => {
        match $dtype {
            $($crate::DType::$variant => {
                type $T = $ty;
                $body
            })*
            #[allow(unreachable_patterns)]
            _ => unreachable!("every element type has an arm"),
        }
    };
}
