//! Groups of typed registers: what a reducer takes, keeps and gives.

use crate::{DType, Element};
use smallvec::SmallVec;
use std::marker::PhantomData;
use tensor_ir::lanes::Simd;
use tensor_ir::{Machine, Type};

/// The registers of `S`, on machine `M`.
pub type Regs<S, M> = <S as Slots>::Of<<M as Machine>::Reg>;

/// An element type, or a tuple of such groups. Its slots are visited from left to right.
pub trait Slots {
    /// One `R` for each slot.
    type Of<R: Copy>: Copy;
    /// The number of slots.
    const COUNT: usize;
    /// Their size together.
    const BYTES: usize;

    /// Takes each slot from `source`.
    fn read<R: Copy>(source: &mut impl Source<R>) -> Self::Of<R>;
    /// Gives each slot to `sink`.
    fn write<R: Copy>(values: Self::Of<R>, sink: &mut impl Sink<R>);
    /// `yes` where `mask` holds, else `no`.
    fn select<M: Machine>(
        m: &M,
        mask: M::Reg,
        yes: Regs<Self, M>,
        no: Regs<Self, M>,
    ) -> Regs<Self, M>;
    /// [`Simd::pair_up`] of each slot.
    fn pair_up<S: Simd>(
        a: Self::Of<S::Reg>,
        b: Self::Of<S::Reg>,
        half: usize,
    ) -> [Self::Of<S::Reg>; 2];

    /// The type of each slot.
    #[inline]
    fn dtypes() -> DTypes {
        let mut dtypes = DTypes::new();
        Self::read(&mut dtypes);
        dtypes
    }
}

/// Where the values of slots come from.
pub trait Source<R> {
    /// The value of the next slot.
    fn take<T: Type>(&mut self) -> R;
    /// Stands for a slot that does not exist.
    fn absent(&mut self) -> R;
}

/// Where the values of slots go.
pub trait Sink<R> {
    /// Accepts the value of the next slot.
    fn put<T: Type>(&mut self, value: R);
}

/// The types of some slots.
pub type DTypes = SmallVec<[DType; 16]>;

impl Source<()> for DTypes {
    #[inline]
    fn take<T: Type>(&mut self) {
        self.push(T::DTYPE);
    }

    fn absent(&mut self) {}
}

impl<T: Element> Slots for T {
    type Of<R: Copy> = R;
    const COUNT: usize = 1;
    const BYTES: usize = size_of::<T>();

    #[inline(always)]
    fn read<R: Copy>(source: &mut impl Source<R>) -> R {
        source.take::<T>()
    }

    #[inline(always)]
    fn write<R: Copy>(value: R, sink: &mut impl Sink<R>) {
        sink.put::<T>(value);
    }

    #[inline(always)]
    fn select<M: Machine>(m: &M, mask: M::Reg, yes: M::Reg, no: M::Reg) -> M::Reg {
        m.select::<T>(mask, yes, no)
    }

    #[inline(always)]
    fn pair_up<S: Simd>(a: S::Reg, b: S::Reg, half: usize) -> [S::Reg; 2] {
        S::pair_up::<T>(a, b, half)
    }
}

/// An `f64` slot that exists only if `T` is `f64`.
pub struct IfDouble<T>(PhantomData<T>);

impl<T: Type> Slots for IfDouble<T> {
    type Of<R: Copy> = R;
    const COUNT: usize = T::DTYPE.is(DType::F64) as usize;
    const BYTES: usize = 8 * Self::COUNT;

    #[inline(always)]
    fn read<R: Copy>(source: &mut impl Source<R>) -> R {
        if const { Self::COUNT == 1 } { source.take::<f64>() } else { source.absent() }
    }

    #[inline(always)]
    fn write<R: Copy>(value: R, sink: &mut impl Sink<R>) {
        if const { Self::COUNT == 1 } {
            sink.put::<f64>(value);
        }
    }

    #[inline(always)]
    fn select<M: Machine>(m: &M, mask: M::Reg, yes: M::Reg, no: M::Reg) -> M::Reg {
        if const { Self::COUNT == 1 } { m.select::<f64>(mask, yes, no) } else { yes }
    }

    #[inline(always)]
    fn pair_up<S: Simd>(a: S::Reg, b: S::Reg, half: usize) -> [S::Reg; 2] {
        S::pair_up::<f64>(a, b, half)
    }
}

/// Calls `$callback!` for each size of tuple, with a type parameter and a position for each member.
macro_rules! for_each_tuple {
    ($callback:ident) => {
        $callback!(A 0, B 1);
        $callback!(A 0, B 1, C 2);
        $callback!(A 0, B 1, C 2, E 3);
    };
}
pub(crate) use for_each_tuple;

macro_rules! tuple_slots {
    ($($S:ident $i:tt),*) => {
        impl<$($S: Slots),*> Slots for ($($S,)*) {
            type Of<R: Copy> = ($($S::Of<R>,)*);
            const COUNT: usize = 0 $(+ $S::COUNT)*;
            const BYTES: usize = 0 $(+ $S::BYTES)*;

            #[inline(always)]
            fn read<R: Copy>(source: &mut impl Source<R>) -> Self::Of<R> {
                ($($S::read(source),)*)
            }

            #[inline(always)]
            fn write<R: Copy>(values: Self::Of<R>, sink: &mut impl Sink<R>) {
                $($S::write(values.$i, sink);)*
            }

            #[inline(always)]
            fn select<M: Machine>(
                m: &M,
                mask: M::Reg,
                yes: Regs<Self, M>,
                no: Regs<Self, M>,
            ) -> Regs<Self, M> {
                ($($S::select(m, mask, yes.$i, no.$i),)*)
            }

            #[inline(always)]
            fn pair_up<S: Simd>(a: Self::Of<S::Reg>, b: Self::Of<S::Reg>, half: usize) -> [Self::Of<S::Reg>; 2] {
                let paired = ($($S::pair_up::<S>(a.$i, b.$i, half),)*);
                [($(paired.$i[0],)*), ($(paired.$i[1],)*)]
            }
        }
    };
}
for_each_tuple!(tuple_slots);
