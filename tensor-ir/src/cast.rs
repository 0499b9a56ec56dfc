//! Conversions between the element types, written once on the primitives.
//!
//! They follow Rust's `as`. A cast to a float type rounds once; a cast to `bool` is `!= 0`.

use crate::lanes::{Int, Lanes, Real, Value, from_bf16_bits, to_bf16_bits};
use crate::{DType, Kind, Type};

/// Converts a register that holds a `From` to one that holds a `To`.
///
/// A cast from a half type to itself is how a value gets its stored rounding.
#[inline(always)]
pub fn cast<L: Lanes, From: Type, To: Type>(lanes: L, value: L::Reg) -> L::Reg {
    if const { To::DTYPE.is(DType::F16) } {
        let value = Value::from_reg(for_half::<L, From, To>(lanes, value));
        L::from_f16_bits(L::to_f16_bits(value)).into_reg()
    } else if const { To::DTYPE.is(DType::BF16) } {
        let value = Value::from_reg(for_half::<L, From, To>(lanes, value));
        from_bf16_bits::<L>(to_bf16_bits::<L>(value)).into_reg()
    } else {
        convert::<L, From, To>(lanes, value)
    }
}

/// An `f32` that rounds to the half type `To` as the `From` in `value` would in one step.
#[inline(always)]
pub fn for_half<L: Lanes, From: Type, To: Type>(lanes: L, value: L::Reg) -> L::Reg {
    if const { From::DTYPE.size() == 8 } {
        let wide: L::F64 = if const { From::DTYPE.is(DType::I64) } {
            Real::from_int(shortened(L::I64::from_reg(value), 53, 11))
        } else {
            Value::from_reg(value)
        };
        // 13 significant bits are two more than a half has, and fit an `f32` wherever one is not 0.
        L::F32::narrow(Real::from_bits(to_odd(wide.to_bits(), 53 - 13))).into_reg()
    } else if const { From::DTYPE.is(DType::I32) && To::DTYPE.is(DType::BF16) } {
        // `f16` needs no such care: what `f32` has to round is far past its largest value.
        L::F32::from_int(shortened(L::I32::from_reg(value), 24, 8)).into_reg()
    } else {
        convert::<L, From, f32>(lanes, value)
    }
}

/// As [`cast`], to a type that is not a half.
#[inline(always)]
fn convert<L: Lanes, From: Type, To: Type>(lanes: L, value: L::Reg) -> L::Reg {
    if const { From::DTYPE.is(To::DTYPE) } {
        value
    } else if const { From::DTYPE.is(DType::F64) } {
        from_f64::<L, To>(Value::from_reg(value))
    } else if const { matches!(From::DTYPE.kind(), Kind::Float) } {
        from_f32::<L, To>(Value::from_reg(value))
    } else if const { From::DTYPE.is(DType::I64) } {
        from_i64::<L, To>(Value::from_reg(value))
    } else if const { From::DTYPE.is(DType::Bool) } {
        from_bool::<L, To>(lanes, value)
    } else {
        from_i32::<L, To>(Value::from_reg(value))
    }
}

#[inline(always)]
fn from_f32<L: Lanes, To: Type>(x: L::F32) -> L::Reg {
    if const { To::DTYPE.is(DType::F32) } {
        x.into_reg()
    } else if const { To::DTYPE.is(DType::F64) } {
        x.widen().into_reg()
    } else if const { To::DTYPE.is(DType::I64) } {
        saturate(x.widen()).into_reg()
    } else if const { To::DTYPE.is(DType::I32) } {
        saturate(x).into_reg()
    } else if const { To::DTYPE.is(DType::U8) } {
        confine(x, 0.0, 255.0).to_int().into_reg()
    } else {
        (!x.eq(x.splat(0.0))).into_reg()
    }
}

#[inline(always)]
fn from_f64<L: Lanes, To: Type>(x: L::F64) -> L::Reg {
    if const { To::DTYPE.is(DType::F64) } {
        x.into_reg()
    } else if const { To::DTYPE.is(DType::F32) } {
        L::F32::narrow(x).into_reg()
    } else if const { To::DTYPE.is(DType::I64) } {
        saturate(x).into_reg()
    } else if const { To::DTYPE.is(DType::I32) } {
        L::f64_to_i32(confine(x, i32::MIN as f64, i32::MAX as f64)).into_reg()
    } else if const { To::DTYPE.is(DType::U8) } {
        L::f64_to_i32(confine(x, 0.0, 255.0)).into_reg()
    } else {
        (!x.eq(x.splat(0.0))).into_reg()
    }
}

#[inline(always)]
fn from_i32<L: Lanes, To: Type>(x: L::I32) -> L::Reg {
    if const { To::DTYPE.is(DType::I32) } {
        x.into_reg()
    } else if const { To::DTYPE.is(DType::U8) } {
        (x & x.splat(255)).into_reg()
    } else if const { To::DTYPE.is(DType::I64) } {
        L::widen_int(x).into_reg()
    } else if const { To::DTYPE.is(DType::Bool) } {
        (!x.eq(x.splat(0))).into_reg()
    } else if const { To::DTYPE.is(DType::F32) } {
        L::F32::from_int(x).into_reg()
    } else {
        L::i32_to_f64(x).into_reg()
    }
}

#[inline(always)]
fn from_i64<L: Lanes, To: Type>(x: L::I64) -> L::Reg {
    if const { To::DTYPE.is(DType::F64) } {
        L::F64::from_int(x).into_reg()
    } else if const { To::DTYPE.is(DType::F32) } {
        if (x + x.splat(1 << 31)).surely_lacks(-1 << 32) {
            return L::F32::from_int(L::narrow_int(x)).into_reg();
        }
        L::F32::narrow(Real::from_int(shortened(x, 53, 11))).into_reg()
    } else if const { To::DTYPE.is(DType::Bool) } {
        (!x.eq(x.splat(0))).into_reg()
    } else {
        from_i32::<L, To>(L::narrow_int(x))
    }
}

#[inline(always)]
fn from_bool<L: Lanes, To: Type>(lanes: L, mask: L::Reg) -> L::Reg {
    let one = match To::DTYPE.compute() {
        DType::F32 => 1f32.to_word(),
        DType::F64 => 1f64.to_word(),
        _ => 1,
    };
    select::<L, To>(mask, lanes.constant::<To>(one), lanes.constant::<To>(0))
}

/// `yes` where `mask` holds, else `no`, for registers that hold a `T`.
#[inline(always)]
pub fn select<L: Lanes, T: Type>(mask: L::Reg, yes: L::Reg, no: L::Reg) -> L::Reg {
    macro_rules! by {
        ($Value:ty) => {
            <$Value>::select(Value::from_reg(mask), Value::from_reg(yes), Value::from_reg(no))
                .into_reg()
        };
    }
    if const { T::DTYPE.is(DType::F64) } {
        by!(L::F64)
    } else if const { T::DTYPE.compute().is(DType::F32) } {
        by!(L::F32)
    } else if const { T::DTYPE.is(DType::I64) } {
        by!(L::I64)
    } else if const { T::DTYPE.is(DType::Bool) } {
        let mask = L::Mask32::from_reg(mask);
        ((mask & Value::from_reg(yes)) | (!mask & Value::from_reg(no))).into_reg()
    } else {
        by!(L::I32)
    }
}

/// Truncates to an integer of the same width, saturating; NaN gives 0.
#[inline(always)]
fn saturate<R: Real>(x: R) -> R::Bits {
    let (min, max) = if R::DOUBLE { (i64::MIN, i64::MAX) } else { (i32::MIN as _, i32::MAX as _) };
    let int = x.greater(x.splat(min as f64)).to_int();
    let int = Int::select(x.lt(x.splat(-(min as f64))), int, int.splat(max));
    Int::select(x.eq(x), int, int.splat(0))
}

/// Clamps between two bounds that `R` holds exactly; NaN gives 0.
#[inline(always)]
fn confine<R: Real>(x: R, low: f64, high: f64) -> R {
    R::select(x.eq(x), x, x.splat(0.0)).greater(x.splat(low)).lesser(x.splat(high))
}

/// Clears the lowest `bits` bits, and sets the next if any of them was set. Rounding that to at
/// least two bits fewer gives what one rounding of `x` would.
#[inline(always)]
fn to_odd<I: Int>(x: I, bits: u32) -> I {
    let low = (1 << bits) - 1;
    (x | ((x & x.splat(low)) + x.splat(low))) & x.splat(!low)
}

/// `x` if it fits in `precision` bits, and else [`to_odd`] without the `excess`.
#[inline(always)]
fn shortened<I: Int>(x: I, precision: u32, excess: u32) -> I {
    let fits = x.splat(-(1 << precision)).lt(x) & x.lt(x.splat(1 << precision));
    Int::select(fits, x, to_odd(x, excess))
}
