//! Every reducer, each defined once for all devices. `T` is the element type that it takes.

use super::fold::stages;
use crate::device::fold::Reducer;
use crate::device::slots::{IfDouble, Regs};
use crate::{DType, Element, Float, Number, Scalar};
use std::marker::PhantomData;
use tensor_ir::math::lowering;
use tensor_ir::{Kind, Machine, Type, op};

/// A run may be this long where nothing is rounded.
const EXACT_RUN: usize = 1024;

/// Applies an operation of the table to registers of a type.
macro_rules! op {
    ($m:ident, $Op:ident<$T:ty>($($arg:expr),*)) => {
        $m.op::<op::$Op, $T>(&[$($arg),*])
    };
}

const fn is_float<T: Type>() -> bool {
    matches!(T::DTYPE.kind(), Kind::Float)
}

/// Four AVX2 registers, which hide the latency of an addition.
pub(crate) const fn lanes_for<T: Type>() -> usize {
    if T::DTYPE.size() == 8 { 16 } else { 32 }
}

#[inline(always)]
fn number<T: Type, M: Machine>(m: &M, value: f64) -> M::Reg {
    let word = if const { is_float::<T>() } { value.word_as::<T>() } else { value as u64 };
    m.literal::<T>(word)
}

/// The least value of `T` if `LEAST`, else the greatest.
#[inline(always)]
fn bound<T: Type, M: Machine, const LEAST: bool>(m: &M) -> M::Reg {
    let (least, greatest) = match T::DTYPE {
        DType::I32 => (i32::MIN.to_word(), i32::MAX.to_word()),
        DType::I64 => (i64::MIN.to_word(), i64::MAX.to_word()),
        DType::U8 => (0, 255),
        _ => (f64::NEG_INFINITY.word_as::<T>(), f64::INFINITY.word_as::<T>()),
    };
    m.literal::<T>(if LEAST { least } else { greatest })
}

/// Divides in `f64`, which holds every count exactly.
#[inline(always)]
fn divide<T: Type, M: Machine>(m: &M, total: M::Reg, divisor: M::Reg) -> M::Reg {
    m.cast::<f64, T::Register>(op!(m, Div<f64>(m.cast::<T, f64>(total), divisor)))
}

/// The sum, as an `O`.
pub struct Sum<T, O>(PhantomData<(T, O)>);

impl<T: Element, O> Sum<T, O> {
    /// Whether a run cannot overflow 32 bits, so that it need not be widened until it closes.
    const IS_SMALL: bool = T::DTYPE.size() == 1;
}

impl<T: Element, O: Number> Reducer for Sum<T, O> {
    type Input = T;
    type State = O::Compute;
    type Output = O;

    const LANES: usize = lanes_for::<O>();
    const RUN: usize = if is_float::<T>() { 32 } else { EXACT_RUN };
    const COST: u32 = 1;

    stages! {
        identity(m) { number::<O, M>(m, 0.0) }
        begin(m, _) { if const { Self::IS_SMALL } { m.literal::<i32>(0) } else { Self::identity(m) } }
        accumulate(m, total, x, _) {
            if const { Self::IS_SMALL } {
                op!(m, Add<i32>(total, m.cast::<T, i32>(x)))
            } else {
                op!(m, Add<O>(total, m.cast::<T, O::Compute>(x)))
            }
        }
        close(m, total, _, _) { if const { Self::IS_SMALL } { m.cast::<i32, O>(total) } else { total } }
        merge(m, a, b) { op!(m, Add<O>(a, b)) }
        finish(_, total, _) { total }
    }
}

/// The arithmetic mean.
pub struct Mean<T>(PhantomData<T>);

impl<T: Float> Reducer for Mean<T> {
    type Input = T;
    type State = T::Compute;
    type Output = T;

    const LANES: usize = lanes_for::<T>();
    const COST: u32 = 1;

    stages! {
        identity(m) { number::<T, M>(m, 0.0) }
        accumulate(m, total, x, _) { op!(m, Add<T>(total, x)) }
        merge(m, a, b) { op!(m, Add<T>(a, b)) }
        finish(m, total, count) { divide::<T, M>(m, total, count) }
    }
}

/// The product.
pub struct Product<T>(PhantomData<T>);

impl<T: Element> Reducer for Product<T> {
    type Input = T;
    type State = T::Sum;
    type Output = T::Total;

    const LANES: usize = lanes_for::<T::Sum>();
    const COST: u32 = 1;

    stages! {
        identity(m) { number::<T::Sum, M>(m, 1.0) }
        accumulate(m, product, x, _) { Self::merge(m, product, m.cast::<T, T::Sum>(x)) }
        merge(m, a, b) { op!(m, Mul<T::Sum>(a, b)) }
        finish(_, product, _) { product }
    }
}

/// The greatest element if `MAX`, else the least.
pub struct Extreme<T, const MAX: bool>(PhantomData<T>);

impl<T: Number, const MAX: bool> Extreme<T, MAX> {
    /// For floats `minimum` is the cheaper operation, so the maximum is that of the negatives.
    const NEGATES: bool = MAX && is_float::<T>();

    #[inline(always)]
    fn signed<M: Machine>(m: &M, x: M::Reg) -> M::Reg {
        if const { Self::NEGATES } { op!(m, Neg<T>(x)) } else { x }
    }
}

impl<T: Number, const MAX: bool> Reducer for Extreme<T, MAX> {
    type Input = T;
    type State = T::Compute;
    type Output = T;

    const LANES: usize = lanes_for::<T>();
    const RUN: usize = EXACT_RUN;
    const COST: u32 = 4;
    const NEEDS_ELEMENTS: Option<&'static str> = Some(if MAX { "max" } else { "min" });

    stages! {
        identity(m) { Self::signed(m, bound::<T, M, MAX>(m)) }
        accumulate(m, best, x, _) { Self::merge(m, best, Self::signed(m, x)) }
        merge(m, a, b) {
            if const { MAX && !Self::NEGATES } { op!(m, Maximum<T>(a, b)) } else { op!(m, Minimum<T>(a, b)) }
        }
        finish(m, best, _) { Self::signed(m, best) }
    }
}

/// The greatest element that is not NaN, or -∞, with a zero of either sign. It is one instruction,
/// for formulas in which a NaN propagates anyway.
pub struct Peak<T>(PhantomData<T>);

impl<T: Float> Reducer for Peak<T> {
    type Input = T;
    type State = T::Compute;
    type Output = T;

    const LANES: usize = lanes_for::<T>();
    const RUN: usize = EXACT_RUN;
    const COST: u32 = 1;

    stages! {
        identity(m) { bound::<T, M, true>(m) }
        accumulate(m, peak, x, _) { Self::merge(m, peak, x) }
        merge(m, a, b) { op!(m, Greater<T>(b, a)) }
        finish(_, peak, _) { peak }
    }
}

/// The greatest magnitude, which is 0 for no elements.
pub struct NormMax<T>(PhantomData<T>);

impl<T: Float> Reducer for NormMax<T> {
    type Input = T;
    type State = T::Compute;
    type Output = T;

    const LANES: usize = lanes_for::<T>();
    const RUN: usize = EXACT_RUN;
    const COST: u32 = 4;

    stages! {
        identity(m) { number::<T, M>(m, -0.0) }
        accumulate(m, least, x, _) { Self::merge(m, least, op!(m, Neg<T>(op!(m, Abs<T>(x))))) }
        merge(m, a, b) { op!(m, Minimum<T>(a, b)) }
        finish(m, least, _) { op!(m, Neg<T>(least)) }
    }
}

/// The position of the first NaN, or else of the first greatest element if `MAX`, or least.
pub struct Position<T, const MAX: bool>(PhantomData<T>);

impl<T: Number, const MAX: bool> Position<T, MAX> {
    #[inline(always)]
    fn beats<M: Machine>(m: &M, x: M::Reg, best: M::Reg) -> M::Reg {
        let loses = if const { MAX } { op!(m, Le<T>(x, best)) } else { op!(m, Ge<T>(x, best)) };
        op!(m, BitAnd<bool>(op!(m, Not<bool>(loses)), op!(m, Equal<T>(best, best))))
    }

    /// `x` if it [`beats`](Self::beats) `best`, and else `best` or its equal. The next step need not
    /// wait for that comparison.
    #[inline(always)]
    fn better<M: Machine>(m: &M, x: M::Reg, best: M::Reg) -> M::Reg {
        if const { !is_float::<T>() } {
            return if const { MAX } {
                op!(m, Maximum<T>(x, best))
            } else {
                op!(m, Minimum<T>(x, best))
            };
        }
        let better =
            if const { MAX } { op!(m, Greater<T>(x, best)) } else { op!(m, Lesser<T>(x, best)) };
        m.select::<T>(op!(m, Equal<T>(x, x)), better, x)
    }
}

impl<T: Number, const MAX: bool> Reducer for Position<T, MAX> {
    type Input = T;
    /// In a run, the second slot holds the `i32` step.
    type State = (T::Compute, i64);
    type Output = i64;

    const LANES: usize = 16;
    const RUN: usize = EXACT_RUN;
    const COST: u32 = 6;
    const IS_INDEXED: bool = true;
    const NEEDS_ELEMENTS: Option<&'static str> = Some(if MAX { "argmax" } else { "argmin" });

    stages! {
        identity(m) { (bound::<T, M, MAX>(m), bound::<i64, M, false>(m)) }
        begin(m, _) { (bound::<T, M, MAX>(m), m.literal::<i32>(0)) }
        accumulate(m, (best, at), x, step) {
            (Self::better(m, x, best), m.select::<i32>(Self::beats(m, x, best), step, at))
        }
        close(m, (best, step), first, stride) {
            (best, op!(m, Add<i64>(first, op!(m, Mul<i64>(m.cast::<i32, i64>(step), stride)))))
        }
        merge(m, a, b) {
            let holds = op!(m, Not<bool>(Self::beats(m, a.0, b.0)));
            let wins = m.select::<bool>(op!(m, Lt<i64>(b.1, a.1)), holds, Self::beats(m, b.0, a.0));
            (m.select::<T>(wins, b.0, a.0), m.select::<i64>(wins, b.1, a.1))
        }
        finish(_, (_, position), _) { position }
    }
}

/// Whether every element holds if `ALL`, else whether any does.
pub struct Truth<const ALL: bool>;

impl<const ALL: bool> Reducer for Truth<ALL> {
    type Input = bool;
    type State = bool;
    type Output = bool;

    const LANES: usize = 32;
    const RUN: usize = EXACT_RUN;
    const COST: u32 = 1;
    const DECISIVE: Option<bool> = Some(!ALL);

    stages! {
        identity(m) { m.literal::<bool>(ALL as u64) }
        accumulate(m, truth, x, _) { Self::merge(m, truth, x) }
        merge(m, a, b) { if const { ALL } { op!(m, BitAnd<bool>(a, b)) } else { op!(m, BitOr<bool>(a, b)) } }
        finish(_, truth, _) { truth }
    }
}

/// The mean and the variance.
///
/// A run sums the differences from its first value, and their squares. It is short, so that value
/// cannot be many deviations from its mean, and little cancels. Runs merge by the formula of Chan,
/// Golub and LeVeque, with each mean kept as that first value and an offset from it.
pub struct Moments<T>(PhantomData<T>);

impl<T: Float> Reducer for Moments<T> {
    type Input = T;
    /// The count, the origin, the mean less the origin, and the sum of squared deviations.
    type State = (T::Compute, T::Compute, T::Compute, T::Compute);
    type Output = (T, T);

    const LANES: usize = 16;
    const COST: u32 = 4;
    const PEEKS: bool = true;

    stages! {
        identity(m) { Self::begin(m, number::<T, M>(m, 0.0)) }
        begin(m, origin) {
            let zero = number::<T, M>(m, 0.0);
            (zero, origin, zero, zero)
        }
        accumulate(m, (count, origin, sum, squares), x, _) {
            let offset = op!(m, Sub<T>(x, origin));
            let count = op!(m, Add<T>(count, number::<T, M>(m, 1.0)));
            (count, origin, op!(m, Add<T>(sum, offset)), op!(m, MulAdd<T>(offset, offset, squares)))
        }
        close(m, (count, origin, sum, squares), _, _) {
            let offset = op!(m, Div<T>(sum, count));
            let deviations = op!(m, MulAdd<T>(op!(m, Neg<T>(offset)), sum, squares));
            (count, origin, offset, op!(m, Abs<T>(deviations)))
        }
        merge(m, a, b) {
            let (zero, count) = (number::<T, M>(m, 0.0), op!(m, Add<T>(a.0, b.0)));
            let origin = m.select::<T>(op!(m, Equal<T>(a.0, zero)), b.1, a.1);
            let gap = op!(m, Add<T>(op!(m, Sub<T>(b.1, origin)), op!(m, Sub<T>(b.2, a.2))));
            let divisor = op!(m, Maximum<T>(count, number::<T, M>(m, 1.0)));
            let shift = op!(m, Mul<T>(gap, op!(m, Div<T>(b.0, divisor))));
            let within = op!(m, Add<T>(a.3, b.3));
            let deviations = op!(m, MulAdd<T>(op!(m, Mul<T>(shift, a.0)), gap, within));
            (count, origin, op!(m, Add<T>(a.2, shift)), deviations)
        }
        finish(m, (count, origin, offset, deviations), (_, divisor)) {
            let is_empty = op!(m, Equal<T>(count, number::<T, M>(m, 0.0)));
            let mean = op!(m, Add<T>(origin, offset));
            let mean = m.select::<T>(is_empty, number::<T, M>(m, f64::NAN), mean);
            (mean, divide::<T, M>(m, deviations, divisor))
        }
    }
}

/// The variance, or its root if `ROOT`.
pub struct Spread<T, const ROOT: bool>(PhantomData<T>);

impl<T: Float, const ROOT: bool> Reducer for Spread<T, ROOT> {
    type Input = T;
    type State = <Moments<T> as Reducer>::State;
    type Output = T;

    const LANES: usize = Moments::<T>::LANES;
    const COST: u32 = Moments::<T>::COST;
    const PEEKS: bool = true;

    stages! {
        identity(m) { Moments::<T>::identity(m) }
        begin(m, x) { Moments::<T>::begin(m, x) }
        accumulate(m, run, x, step) { Moments::<T>::accumulate(m, run, x, step) }
        close(m, run, first, stride) { Moments::<T>::close(m, run, first, stride) }
        merge(m, a, b) { Moments::<T>::merge(m, a, b) }
        finish(m, state, divisor) {
            let variance = divide::<T, M>(m, state.3, divisor);
            if const { ROOT } { op!(m, Sqrt<T>(variance)) } else { variance }
        }
    }
}

/// The root of the sum of squares, whose range is kept wide enough for any square.
///
/// `f64` is wide enough for narrower types. Elements of `f64` itself are also summed scaled down and
/// scaled up, for a plain sum that overflows or underflows.
pub struct NormL2<T>(PhantomData<T>);

/// 2^600, which takes the square of any huge or tiny `f64` well into range.
const SCALE: f64 = f64::from_bits((1023 + 600) << 52);
/// 2^-900: a sum above it has lost nothing that counts to underflow.
const TINY: f64 = f64::from_bits((1023 - 900) << 52);

impl<T: Float> Reducer for NormL2<T> {
    type Input = T;
    /// The plain sum, and those that suit huge and tiny elements.
    type State = (f64, IfDouble<T>, IfDouble<T>);
    type Output = T;

    const LANES: usize = 16;
    const COST: u32 = if T::DTYPE.is(DType::F64) { 10 } else { 4 };

    stages! {
        identity(m) {
            // From 0, the sum for huge elements would underflow, which is slow. It is used only if
            // it reaches 2^-176.
            (number::<f64, M>(m, 0.0), number::<f64, M>(m, TINY), number::<f64, M>(m, 0.0))
        }
        accumulate(m, (ordinary, huge, tiny), x, _) {
            let x = m.cast::<T, f64>(x);
            if const { !T::DTYPE.is(DType::F64) } {
                return (op!(m, MulAdd<f64>(x, x, ordinary)), huge, tiny);
            }
            let down = op!(m, Mul<f64>(x, number::<f64, M>(m, 1.0 / SCALE)));
            let up = op!(m, Mul<f64>(x, number::<f64, M>(m, SCALE)));
            (op!(m, MulAdd<f64>(x, x, ordinary)), op!(m, MulAdd<f64>(down, down, huge)), op!(m, MulAdd<f64>(up, up, tiny)))
        }
        merge(m, a, b) {
            if const { !T::DTYPE.is(DType::F64) } {
                return (op!(m, Add<f64>(a.0, b.0)), a.1, a.2);
            }
            (op!(m, Add<f64>(a.0, b.0)), op!(m, Add<f64>(a.1, b.1)), op!(m, Add<f64>(a.2, b.2)))
        }
        finish(m, (ordinary, huge, tiny), _) {
            if const { !T::DTYPE.is(DType::F64) } {
                return m.cast::<f64, T::Compute>(op!(m, Sqrt<f64>(ordinary)));
            }
            let is_huge = op!(m, Equal<f64>(ordinary, number::<f64, M>(m, f64::INFINITY)));
            let is_tiny = op!(m, Lt<f64>(ordinary, number::<f64, M>(m, TINY)));
            let sum = m.select::<f64>(is_huge, huge, m.select::<f64>(is_tiny, tiny, ordinary));
            let scale = m.select::<f64>(is_tiny, number::<f64, M>(m, 1.0 / SCALE), number::<f64, M>(m, 1.0));
            let scale = m.select::<f64>(is_huge, number::<f64, M>(m, SCALE), scale);
            op!(m, Mul<f64>(op!(m, Sqrt<f64>(sum)), scale))
        }
    }
}

/// The logarithm of the sum of exponentials, with one exponential for each element.
pub struct LogSumExp<T>(PhantomData<T>);

impl<T: Float> Reducer for LogSumExp<T> {
    type Input = T;
    /// The maximum, and the sum of `exp(x - maximum)`.
    type State = (T::Compute, T::Compute);
    type Output = T;

    const LANES: usize = lanes_for::<T>();
    const COST: u32 = 24;

    stages! {
        identity(m) { (bound::<T, M, true>(m), number::<T, M>(m, 0.0)) }
        accumulate(m, run, x, _) { Self::merge(m, run, (x, number::<T, M>(m, 1.0))) }
        merge(m, a, b) {
            let rises = op!(m, Gt<T>(b.0, a.0));
            let drop = op!(m, Neg<T>(op!(m, Abs<T>(op!(m, Sub<T>(b.0, a.0))))));
            // Equal infinities have no difference.
            let drop = m.select::<T>(op!(m, Equal<T>(a.0, b.0)), number::<T, M>(m, 0.0), drop);
            let (lower, higher) = (m.select::<T>(rises, a.1, b.1), m.select::<T>(rises, b.1, a.1));
            let lower = op!(m, Mul<T>(lower, number::<T, M>(m, lowering(T::DTYPE))));
            (m.select::<T>(rises, b.0, a.0), op!(m, MulAdd<T>(lower, op!(m, RaisedExp<T>(drop)), higher)))
        }
        finish(m, (maximum, sum), _) { op!(m, Add<T>(maximum, op!(m, Ln<T>(sum)))) }
    }
}
