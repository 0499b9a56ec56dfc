//! Every primitive on its own.

use crate::harness::{Column, assert_agree, assert_gives, kernel};
use crate::samples::columns;
use tensor_ir::DType::{Bool, F32, F64, I32, I64};
use tensor_ir::lanes::{Case, Int, Real, Simd, Value};

/// Checks rows of `(arguments: types) -> type = body;`. `$S` is the back end in them.
macro_rules! agree {
    ($isa:tt: $S:ident; $(($($arg:ident: $Type:ident),*) -> $Out:ident = $body:expr;)*) => {$({
        kernel!(Row, |$isa: $S $(, $arg: $S::$Type)*| $body);
        assert_agree::<Row>(stringify!($body), &columns(&[$(stored!($Type)),*], 2000), stored!($Out));
    })*};
}

macro_rules! stored {
    (Mask32) => {
        Bool
    };
    (Mask64) => {
        Bool
    };
    ($Type:ident) => {
        $Type
    };
}

struct Difference;

impl Case for Difference {
    #[inline(always)]
    fn run<R: Real>(a: R, b: R) -> R {
        a - b
    }
}

struct Product;

impl Case for Product {
    #[inline(always)]
    fn run<R: Real>(a: R, b: R) -> R {
        a * b
    }
}

/// `x` where its truncation is in `-limit..limit`, else 0.
#[inline(always)]
fn within<R: Real>(x: R, limit: f64) -> R {
    R::select(x.splat(-limit).le(x.trunc()) & x.lt(x.splat(limit)), x, x.splat(0.0))
}

macro_rules! real {
    ($R:ident, $I:ident, $M:ident, $limit:expr) => {
        agree! { _: S;
            (a: $R, b: $R) -> $R = a + b;
            (a: $R, b: $R) -> $R = a - b;
            (a: $R, b: $R) -> $R = a * b;
            (a: $R, b: $R) -> $R = a / b;
            (a: $R) -> $R = -a;
            (a: $R) -> $R = (a * 0.1 + 0.7) - 1e-3;
            (a: $R) -> $R = a.splat(-0.1);
            (a: $R, b: $R, c: $R) -> $R = a.mul_add(b, c);
            (a: $R, b: $R) -> $R = a.mul_add(b, -(a * b));
            (a: $R) -> $R = a.sqrt();
            (a: $R) -> $R = a.sqrt_without_divider();
            (a: $R) -> $R = a.abs();
            (a: $R) -> $R = a.floor();
            (a: $R) -> $R = a.trunc();
            (a: $R) -> $R = a.round_ties_even();
            (a: $R, b: $R) -> $R = a.lesser(b);
            (a: $R, b: $R) -> $R = a.greater(b);
            (a: $R, b: $R) -> $M = a.lt(b);
            (a: $R, b: $R) -> $M = a.le(b);
            (a: $R, b: $R) -> $M = a.eq(b);
            (a: $R, b: $R, mask: $M) -> $R = S::$R::select(mask, a, b);
            (a: $R) -> $I = a.to_bits();
            (a: $I) -> $R = S::$R::from_bits(a);
            (a: $R) -> $I = within(a, $limit).to_int();
            (a: $I) -> $R = S::$R::from_int(a);
            (a: $R) -> F64 = a.widen();
            (a: F64) -> $R = S::$R::narrow(a);
            (a: $R, b: $R, c: $R) -> $R = c.except::<Difference>(a.lt(b), a, b);
            (a: $R, b: $R) -> $R = Real::either::<Difference, Product>(a.lt(b), a, b);
            // Few lanes ask for this one, so most vectors skip it and the rest have a lone lane.
            (a: $R, b: $R, c: $R) -> $R = c.except::<Difference>(c.eq(c.splat(1.5)), a, b);
        }
    };
}

macro_rules! int {
    ($I:ident, $M:ident, $bits:literal) => {
        agree! { _: S;
            (a: $I, b: $I) -> $I = a + b;
            (a: $I, b: $I) -> $I = a - b;
            (a: $I, b: $I) -> $I = a * b;
            (a: $I, b: $I) -> $I = a & b;
            (a: $I, b: $I) -> $I = a | b;
            (a: $I, b: $I) -> $I = a ^ b;
            (a: $I) -> $I = a.splat(-0x1234_5678_9abc_def0);
            (a: $I, b: $I) -> $I = a.mul_high(b);
            (a: $I, b: $I) -> $I = Int::select(b.eq(a.splat(0)), b, a.quotient(b));
            (a: $I, b: $I) -> $I = a.shift_left(b & b.splat($bits - 1));
            (a: $I, b: $I) -> $I = a.shift_right(b & b.splat($bits - 1));
            (a: $I, b: $I) -> $I = a.shift_right_signed(b & b.splat($bits - 1));
            (a: $I, b: $I) -> $M = a.lt(b);
            (a: $I, b: $I) -> $M = a.eq(b);
            (a: $I, b: $I, mask: $M) -> $I = S::$I::select(mask, a, b);
            (a: $M, b: $M) -> $M = a & b;
            (a: $M, b: $M) -> $M = a | b;
            (a: $M, b: $M) -> $M = a ^ b;
            (a: $M) -> $M = !a;
        }
    };
}

#[test]
fn f32_primitives_agree() {
    real!(F32, I32, Mask32, 2f64.powi(31));
}

#[test]
fn f64_primitives_agree() {
    real!(F64, I64, Mask64, 2f64.powi(63));
}

#[test]
fn i32_primitives_agree() {
    int!(I32, Mask32, 32);
}

#[test]
fn i64_primitives_agree() {
    int!(I64, Mask64, 64);
}

#[test]
fn conversions_agree() {
    agree! { _: S;
        (a: I32) -> I64 = S::widen_int(a);
        (a: I64) -> I32 = S::narrow_int(a);
        (a: I32) -> F64 = S::i32_to_f64(a);
        (a: F64) -> I32 = S::f64_to_i32(within(a, 2f64.powi(31)));
        (a: F32) -> I32 = S::to_f16_bits(Real::select(a.eq(a), a, a.splat(0.0)));
        (a: I32) -> F32 = S::from_f16_bits(a & a.splat(0xffff));
    }
}

#[test]
fn a_mask_selects_values_of_either_width() {
    #[inline(always)]
    fn through_reg<A: Value, B: Value<Reg = A::Reg>>(mask: A) -> B {
        B::from_reg(mask.into_reg())
    }

    agree! { _: S;
        (a: F32, b: F32, c: F32) -> F32 = Real::select(through_reg(a.lt(b)), c, -c);
        (a: F32, b: F32, c: F64) -> F64 = Real::select(through_reg(a.lt(b)), c, -c);
        (a: F64, b: F64, c: F32) -> F32 = Real::select(through_reg(a.lt(b)), c, -c);
        (a: F64, b: F64, c: F64) -> F64 = Real::select(through_reg(a.lt(b)), c, -c);
    }
}

#[test]
fn a_constant_fills_every_lane() {
    macro_rules! fills {
        ($($T:ty, $Value:ident, $dtype:ident, $word:expr;)*) => {$({
            kernel!(Constant, |isa: S| S::$Value::from_reg(isa.constant::<$T>($word)));
            let rows = Column::of(&[0u8; 100]);
            assert_gives::<Constant>(stringify!($T), std::slice::from_ref(&rows), &rows.map($dtype, |_| $word));
        })*};
    }

    fills! {
        f32, F32, F32, 0xc049_0fdb;
        f64, F64, F64, 0xc009_21fb_5444_2d18;
        tensor_ir::half::f16, F32, F32, 0x4049_0fdb;
        tensor_ir::half::bf16, F32, F32, 0x4049_0fdb;
        i32, I32, I32, 0x8765_4321;
        i64, I64, I64, 0x8765_4321_fedc_ba98;
        u8, I32, I32, 200;
        bool, Mask32, Bool, 0;
        bool, Mask32, Bool, 1;
        bool, Mask64, Bool, 1;
    }
}
