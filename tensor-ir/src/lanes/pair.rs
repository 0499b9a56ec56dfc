//! Doubles a back end: each primitive runs on two independent values, so their latencies overlap.
#![allow(unsafe_code)]

use super::{Case, Int, Lanes, MOST_TURNED, Mask, Real, Simd, Task, Value};
use super::{inlined, literal_operators};
use crate::Type;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Sub};

/// The back end `S` with twice the lanes. [`Simd::double`] makes one.
#[derive(Clone, Copy, Debug)]
pub struct Pair<S>(pub(super) S);

/// A value or register of a [`Pair`]: the first lanes, then the rest.
#[derive(Clone, Copy, Debug)]
pub struct Two<V>(pub V, pub V);

/// Forwards each function to both halves of its arguments.
macro_rules! both {
    ($Half:ident: $($name:ident($($arg:ident $(: $ty:ty)?),*) -> $out:ty;)*) => {$(
        #[inline(always)]
        fn $name($($arg $(: $ty)?),*) -> $out {
            Two($Half::$name($($arg.0),*), $Half::$name($($arg.1),*))
        }
    )*};
}

macro_rules! forward_operators {
    ($($Trait:ident $name:ident $args:tt;)*) => {$(
        impl<V: $Trait<Output = V>> $Trait for Two<V> {
            type Output = Self;

            both! { V: $name $args -> Self; }
        }
    )*};
}

forward_operators! {
    Add add(self, other: Self);
    Sub sub(self, other: Self);
    Mul mul(self, other: Self);
    Div div(self, other: Self);
    BitAnd bitand(self, other: Self);
    BitOr bitor(self, other: Self);
    BitXor bitxor(self, other: Self);
    Neg neg(self);
    Not not(self);
}
literal_operators!([R: Real] Two<R>);

impl<V: Value> Value for Two<V> {
    type Reg = Two<V::Reg>;

    both! { V:
        from_reg(reg: Self::Reg) -> Self;
        into_reg(self) -> Self::Reg;
    }
}

impl<M: Mask> Mask for Two<M> {
    inlined! {
        fn maybe_any(self) -> bool { (self.0 | self.1).maybe_any() }
    }
}

impl<I: Int> Int for Two<I> {
    const BITS: u32 = I::BITS;
    type Mask = Two<I::Mask>;

    both! { I:
        mul_high(self, other: Self) -> Self;
        quotient(self, divisor: Self) -> Self;
        shift_left(self, count: Self) -> Self;
        shift_right(self, count: Self) -> Self;
        shift_right_signed(self, count: Self) -> Self;
        lt(self, other: Self) -> Self::Mask;
        eq(self, other: Self) -> Self::Mask;
        select(mask: Self::Mask, yes: Self, no: Self) -> Self;
    }

    inlined! {
        fn splat(self, value: i64) -> Self { twice(self.0.splat(value)) }
        fn surely_lacks(self, bits: i64) -> bool { (self.0 | self.1).surely_lacks(bits) }
    }
}

impl<R: Real> Real for Two<R> {
    const DOUBLE: bool = R::DOUBLE;
    type Mask = Two<R::Mask>;
    type Bits = Two<R::Bits>;
    type Wide = Two<R::Wide>;

    both! { R:
        mul_add(self, factor: Self, addend: Self) -> Self;
        sqrt(self) -> Self;
        sqrt_without_divider(self) -> Self;
        abs(self) -> Self;
        floor(self) -> Self;
        trunc(self) -> Self;
        round_ties_even(self) -> Self;
        lesser(self, other: Self) -> Self;
        greater(self, other: Self) -> Self;
        lt(self, other: Self) -> Self::Mask;
        le(self, other: Self) -> Self::Mask;
        eq(self, other: Self) -> Self::Mask;
        select(mask: Self::Mask, yes: Self, no: Self) -> Self;
        to_bits(self) -> Self::Bits;
        from_bits(bits: Self::Bits) -> Self;
        to_int(self) -> Self::Bits;
        from_int(int: Self::Bits) -> Self;
        widen(self) -> Self::Wide;
        narrow(wide: Self::Wide) -> Self;
    }

    inlined! {
        fn splat(self, value: f64) -> Self { twice(self.0.splat(value)) }
        fn scaled(self, whole: Self) -> Option<Self> {
            match (self.0.scaled(whole.0), self.1.scaled(whole.1)) {
                (Some(first), Some(second)) => Some(Two(first, second)),
                _ => None,
            }
        }
        fn in_step(self) -> Self {
            let (first, second) = self.0.tie(self.1);
            Two(first, second)
        }
        fn tie(self, other: Self) -> (Self, Self) {
            let (first, second) = (self.0.tie(other.0), self.1.tie(other.1));
            (Two(first.0, second.0).in_step(), Two(first.1, second.1))
        }
        fn except<P: Case>(self, mask: Self::Mask, a: Self, b: Self) -> Self {
            // With a branch for each half, the optimiser would compute one half after the other.
            if !mask.maybe_any() {
                return self;
            }
            if const { P::IS_INLINE } {
                super::rarely();
                return Self::select(mask, P::run(a, b), self);
            }
            Two(self.0.except::<P>(mask.0, a.0, b.0), self.1.except::<P>(mask.1, a.1, b.1))
        }
    }
}

impl<S: Lanes> Lanes for Pair<S> {
    type Reg = Two<S::Reg>;
    type F32 = Two<S::F32>;
    type F64 = Two<S::F64>;
    type I32 = Two<S::I32>;
    type I64 = Two<S::I64>;
    type Mask32 = Two<S::Mask32>;
    type Mask64 = Two<S::Mask64>;

    both! { S:
        widen_int(x: Self::I32) -> Self::I64;
        narrow_int(x: Self::I64) -> Self::I32;
        to_f16_bits(x: Self::F32) -> Self::I32;
        from_f16_bits(x: Self::I32) -> Self::F32;
        i32_to_f64(x: Self::I32) -> Self::F64;
        f64_to_i32(x: Self::F64) -> Self::I32;
    }

    inlined! {
        fn constant<T: Type>(self, word: u64) -> Self::Reg { twice(self.0.constant::<T>(word)) }
    }
}

impl<S: Simd> Simd for Pair<S> {
    const LANES: usize = {
        assert!(S::LANES <= 32, "a back end has at most 64 lanes");
        2 * S::LANES
    };
    const TURNED_ROWS: usize = S::TURNED_ROWS;
    type Double = Pair<Self>;
    type Single = S::Single;

    inlined! {
        fn double(self) -> Pair<Self> { Pair(self) }
        fn settle<T: Type>(self, value: Self::Reg) -> () { self.0.settle::<T>(value.0); self.0.settle::<T>(value.1) }
        fn zip<T: Type>(a: Self::Reg, b: Self::Reg) -> [Self::Reg; 2] {
            let (first, second) = (S::zip::<T>(a.0, b.0), S::zip::<T>(a.1, b.1));
            [Two(first[0], first[1]), Two(second[0], second[1])]
        }
    }

    #[inline(always)]
    unsafe fn load<T: Type>(self, from: *const T) -> Self::Reg {
        // SAFETY: the caller vouches for both halves.
        unsafe { Two(self.0.load(from), self.0.load(from.add(S::LANES))) }
    }

    #[inline(always)]
    unsafe fn load_spaced<T: Type, const STEP: isize>(self, from: *const T) -> Self::Reg {
        // SAFETY: the caller vouches for both halves.
        unsafe {
            let first = self.0.load_spaced::<T, STEP>(from);
            if const { STEP == 0 } {
                twice(first)
            } else {
                Two(first, self.0.load_spaced::<T, STEP>(from.offset(STEP * S::LANES as isize)))
            }
        }
    }

    #[inline(always)]
    unsafe fn load_turned(self, from: *const i32, stride: isize) -> [Self::Reg; MOST_TURNED] {
        let rest = from.wrapping_offset(stride * S::LANES as isize);
        // SAFETY: the caller vouches for both halves.
        let (first, second) =
            unsafe { (self.0.load_turned(from, stride), self.0.load_turned(rest, stride)) };
        std::array::from_fn(|k| Two(first[k], second[k]))
    }

    #[inline(always)]
    unsafe fn store<T: Type>(self, to: *mut T, value: Self::Reg) {
        // SAFETY: the caller vouches for both halves.
        unsafe { self.0.write_two::<T, false>(to, [value.0, value.1]) }
    }

    #[inline(always)]
    unsafe fn stream<T: Type>(self, to: *mut T, value: Self::Reg) {
        // SAFETY: as above.
        unsafe { self.0.write_two::<T, true>(to, [value.0, value.1]) }
    }

    #[inline(always)]
    fn finish_streams(self) {
        self.0.finish_streams();
    }

    #[inline(always)]
    unsafe fn enter<K: Task>(self, task: &K, shared: &K::Shared, own: K::Own) -> K::Output {
        // SAFETY: `Doubled` is transparent, and the caller meets the task's requirements.
        unsafe { self.0.enter(&*(task as *const K).cast::<Doubled<K>>(), shared, own) }
    }

    #[inline(always)]
    unsafe fn section<R>(work: impl FnOnce() -> R) -> R {
        // SAFETY: passed on from the caller.
        unsafe { S::section(work) }
    }
}

/// Runs `K` on a pair of the back end that it is given. It wraps the task itself, since behind a
/// second reference the optimiser would no longer know that stores leave the task alone.
#[repr(transparent)]
struct Doubled<K>(K);

impl<K: Task> Task for Doubled<K> {
    type Shared = K::Shared;
    type Own = K::Own;
    type Output = K::Output;

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, shared: &K::Shared, own: K::Own) -> K::Output {
        // SAFETY: the requirements are those of `K`.
        unsafe { self.0.run(Pair(isa), shared, own) }
    }
}

#[inline(always)]
fn twice<V: Copy>(half: V) -> Two<V> {
    Two(half, half)
}
