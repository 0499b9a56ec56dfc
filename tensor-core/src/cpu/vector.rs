//! The little arithmetic that dense and sparse products and convolution need, on any instruction set
//! and either compute type.

use crate::{DType, Float};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use tensor_ir::Type;
use tensor_ir::lanes::{Int, Lanes, Real, Scalar, Simd, Value};

/// `S::LANES` values of `C`, which is `f32` or `f64`.
#[derive(Clone, Copy)]
pub struct Vector<S: Simd, C>(S::Reg, PhantomData<C>);

/// Whether [`Vector::load_two`] deals `T`s out in turn. Two `bf16`s then widen by a shift and a
/// mask, in half the instructions that keeping their order takes.
pub const fn is_dealt<T: Float>() -> bool {
    T::DTYPE.is(DType::BF16) && cfg!(target_endian = "little")
}

/// Evaluates `$body` as the lanes of `S` that hold `C`.
macro_rules! lanes {
    ($body:expr) => {
        if const { size_of::<C>() == 8 } {
            Self(<S::F64 as Value>::into_reg($body), PhantomData)
        } else {
            Self(<S::F32 as Value>::into_reg($body), PhantomData)
        }
    };
}

impl<S: Simd, C: Float> Vector<S, C> {
    #[inline(always)]
    pub fn splat(isa: S, value: C) -> Self {
        Self(isa.constant::<C>(value.to_word()), PhantomData)
    }

    /// # Safety
    /// `S::LANES` elements are readable.
    #[inline(always)]
    pub unsafe fn load<T: Float<Real = C>>(isa: S, from: *const T) -> Self {
        // SAFETY: passed on from the caller.
        Self(unsafe { isa.load(from) }, PhantomData)
    }

    /// Twice as many elements: those at even and at odd positions if `T` [`is_dealt`], and else the
    /// first and the second half.
    ///
    /// # Safety
    /// They are readable.
    #[inline(always)]
    pub unsafe fn load_two<T: Float<Real = C>>(isa: S, from: *const T) -> [Self; 2] {
        // SAFETY: passed on from the caller. No back end has more lanes than `aligned` holds.
        unsafe {
            if const { is_dealt::<T>() } {
                let mut aligned = MaybeUninit::<[i32; 64]>::uninit();
                from.copy_to_nonoverlapping(aligned.as_mut_ptr().cast(), 2 * S::LANES);
                let pairs = S::I32::from_reg(isa.load(aligned.as_ptr().cast::<i32>()));
                let even = S::F32::from_bits(pairs.shift_left(pairs.splat(16)));
                let odd = S::F32::from_bits(pairs & pairs.splat(0xffff_0000));
                [Self(even.into_reg(), PhantomData), Self(odd.into_reg(), PhantomData)]
            } else {
                [Self::load(isa, from), Self::load(isa, from.add(S::LANES))]
            }
        }
    }

    /// # Safety
    /// `S::LANES` elements are writable.
    #[inline(always)]
    pub unsafe fn store<T: Float<Real = C>>(self, isa: S, to: *mut T) {
        // SAFETY: passed on from the caller.
        unsafe { isa.store(to, self.0) }
    }

    /// # Safety
    /// As [`Simd::load_part`].
    #[inline(always)]
    pub unsafe fn load_part(isa: S, from: *const C, len: usize) -> Self {
        // SAFETY: passed on from the caller.
        Self(unsafe { isa.load_part(from, len) }, PhantomData)
    }

    /// # Safety
    /// As [`Simd::store_part`].
    #[inline(always)]
    pub unsafe fn store_part(self, isa: S, to: *mut C, len: usize) {
        // SAFETY: passed on from the caller.
        unsafe { isa.store_part(to, len, self.0) }
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        lanes!(sum(Value::from_reg(self.0), other.0))
    }

    #[inline(always)]
    pub fn times(self, other: Self) -> Self {
        lanes!(product(Value::from_reg(self.0), other.0))
    }

    /// Keeps the bits that `mask` has.
    #[inline(always)]
    pub fn masked(self, mask: Self) -> Self {
        lanes!(masked(Value::from_reg(self.0), mask.0))
    }

    /// The sum of its lanes, by halves.
    #[inline(always)]
    pub fn total(self, isa: S) -> C {
        let mut lanes = [C::ZERO; 64];
        // SAFETY: no back end has more lanes.
        unsafe { isa.store(lanes.as_mut_ptr(), self.0) };
        sum_by_halves(&mut lanes[..S::LANES])
    }

    /// Adds the halves of each of two vectors, as [`total`](Self::total) does first, and deals the sums
    /// out in turn.
    #[inline(always)]
    pub fn halved_with(self, other: Self) -> Self {
        let [low, high] = S::zip::<C>(self.0, other.0);
        Self(low, PhantomData).plus(Self(high, PhantomData))
    }

    /// `self + a * b`.
    #[inline(always)]
    pub fn plus_product(self, a: Self, b: Self) -> Self {
        lanes!(plus_product::<S, _>(Value::from_reg(self.0), a.0, b.0))
    }
}

/// There are a power of two of `values`, and it changes them.
#[inline(always)]
pub fn sum_by_halves<C: Float>(values: &mut [C]) -> C {
    halve_to(values, 1);
    values[0]
}

/// Adds the second half of `values` to the first until `len` are left. Both counts are powers of two.
#[inline(always)]
pub fn halve_to<C: Float>(values: &mut [C], len: usize) {
    let mut half = values.len() / 2;
    while half >= len {
        for k in 0..half {
            values[k] = values[k] + values[k + half];
        }
        half /= 2;
    }
}

#[inline(always)]
fn sum<R: Real>(a: R, b: R::Reg) -> R {
    a + R::from_reg(b)
}

#[inline(always)]
fn masked<R: Real>(a: R, mask: R::Reg) -> R {
    R::from_bits(a.to_bits() & R::from_reg(mask).to_bits())
}

#[inline(always)]
fn product<R: Real>(a: R, b: R::Reg) -> R {
    a * R::from_reg(b)
}

/// The portable back end rounds twice, because its `mul_add` may be a slow library call.
#[inline(always)]
fn plus_product<S: Simd, R: Real>(sum: R, a: R::Reg, b: R::Reg) -> R {
    let (a, b) = (R::from_reg(a), R::from_reg(b));
    if const { S::LANES == 1 } { a * b + sum } else { a.mul_add(b, sum) }
}

/// One lane of [`Vector::plus_product`] on `S`, to the bit.
#[inline(always)]
pub fn plus_product_of<S: Simd, C: Float>(sum: C, a: C, b: C) -> C {
    let (sum, a, b) = (sum.to_word(), a.to_word(), b.to_word());
    C::from_word(if const { size_of::<C>() == 8 } {
        plus_product::<S, <Scalar as Lanes>::F64>(Value::from_reg(sum), a, b).into_reg()
    } else {
        plus_product::<S, <Scalar as Lanes>::F32>(Value::from_reg(sum), a, b).into_reg()
    })
}

/// Reads one element as its compute type.
///
/// # Safety
/// It is readable.
#[inline(always)]
pub unsafe fn read<T: Float>(from: *const T) -> T::Real {
    // SAFETY: passed on from the caller.
    Type::from_word(unsafe { Scalar.load(from) })
}

/// Sets `to` to `alpha * sum + beta * to`. With `beta = 0` it does not read it.
///
/// # Safety
/// It is writable, and readable unless `beta` is 0.
#[inline(always)]
pub unsafe fn finish<T: Float>(to: *mut T, alpha: T::Real, sum: T::Real, beta: T::Real) {
    // SAFETY: passed on from the caller.
    unsafe {
        let is_new = beta == <T::Real as crate::Element>::ZERO;
        let value = if is_new { alpha * sum } else { alpha * sum + beta * read(to) };
        Scalar.store(to, value.to_word());
    }
}
