//! Arrays of a reducer's states, and the loops on them, which are compiled once for each reducer.

use super::super::fold::Reducer;
use super::super::slots::{Regs, Sink, Slots, Source};
use crate::DType;
use crate::cpu::isa::Supported;
use crate::cpu::kernel::{Extent, Pass};
use std::marker::PhantomData;
use tensor_ir::Type;
use tensor_ir::lanes::{Simd, Task};

/// The most lanes in one register.
pub const REGISTER_LANES: usize = 16;

/// An array of states. Each slot has `capacity` adjacent elements, after those of the one before.
#[derive(Clone, Copy)]
pub struct States {
    pub ptr: *mut u8,
    /// A multiple of [`REGISTER_LANES`], which keeps every slot aligned.
    pub capacity: usize,
    /// The element that is number 0.
    pub start: usize,
}

impl States {
    #[inline(always)]
    pub fn new(ptr: *mut u8, capacity: usize) -> Self {
        Self { ptr, capacity, start: 0 }
    }

    /// The states from number `count` on.
    #[inline(always)]
    pub fn skip(self, count: usize) -> Self {
        Self { start: self.start + count, ..self }
    }

    /// The address of the first slot, whose elements have `size` bytes. It moves on to the next.
    #[inline(always)]
    pub fn next_slot(&mut self, size: usize) -> *mut u8 {
        let slot = self.ptr;
        self.ptr = slot.wrapping_add(self.capacity * size);
        slot.wrapping_add(self.start * size)
    }

    /// # Safety
    /// The array has a register's worth of initialised `G`s.
    #[inline(always)]
    pub unsafe fn load<G: Slots, S: Simd>(self, isa: S) -> G::Of<S::Reg> {
        G::read(&mut Cursor { isa, states: self })
    }

    /// # Safety
    /// The array has room for a register's worth of `G`s.
    #[inline(always)]
    pub unsafe fn store<G: Slots, S: Simd>(self, isa: S, values: G::Of<S::Reg>) {
        G::write(values, &mut Cursor { isa, states: self });
    }
}

/// Made only by [`States::load`] and [`States::store`], whose callers vouch for the memory.
struct Cursor<S> {
    isa: S,
    states: States,
}

impl<S: Simd> Source<S::Reg> for Cursor<S> {
    #[inline(always)]
    fn take<T: Type>(&mut self) -> S::Reg {
        // SAFETY: see the type.
        unsafe { self.isa.load::<T>(self.states.next_slot(size_of::<T>()).cast()) }
    }

    #[inline(always)]
    fn absent(&mut self) -> S::Reg {
        self.isa.constant::<f64>(0)
    }
}

impl<S: Simd> Sink<S::Reg> for Cursor<S> {
    #[inline(always)]
    fn put<T: Type>(&mut self, value: S::Reg) {
        // SAFETY: see the type.
        unsafe { self.isa.store::<T>(self.states.next_slot(size_of::<T>()).cast(), value) }
    }
}

/// Runs operations on registers, with no operands.
#[inline(always)]
pub fn machine<S: Simd>(isa: S) -> Pass<S> {
    // SAFETY: no node is run on it.
    unsafe { Pass::new(isa, &[], 0, 0, 0, Extent::new(1, 1)) }
}

/// Work on an array of states. Each kind rounds its lengths up to whole registers.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// Makes this many states the identity.
    Clear(usize),
    /// Merges the second half of `width` states into the first, until `until` are left.
    Halve { width: usize, until: usize },
    /// Halves each of this many rows of the reducer's lanes to one register, and closes the gaps.
    Narrow(usize),
    /// Writes the results of `len` states. Those of a half type stay `f32` if `is_unrounded`.
    Finish { len: usize, divisors: &'a [f64], results: States, is_unrounded: bool },
}

/// Does some work on the states of one reducer.
///
/// # Safety
/// The arrays cover what the work names, and what it reads is initialised.
pub type Combine = unsafe fn(Supported, States, &Work<'_>);

/// The [`Combine`] of `R`.
///
/// # Safety
/// As that.
#[inline]
pub unsafe fn combine<R: Reducer>(isa: Supported, states: States, work: &Work<'_>) {
    // SAFETY: passed on from the caller.
    unsafe { isa.enter(&Combining::<R>(PhantomData), work, states) }
}

struct Combining<'a, R>(PhantomData<(&'a (), R)>);

impl<'a, R: Reducer> Task for Combining<'a, R> {
    type Shared = Work<'a>;
    type Own = States;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, work: &Work<'a>, states: States) {
        const { assert!(S::LANES <= REGISTER_LANES) };
        let m = machine(isa);
        let mut lane = 0;
        // SAFETY: the caller vouches for these lanes.
        unsafe {
            match *work {
                Work::Clear(len) => {
                    while lane < len {
                        states.skip(lane).store::<R::State, S>(isa, R::identity(&m));
                        lane += S::LANES;
                    }
                }
                Work::Halve { width, until } => halve::<R, S>(isa, states, width, until),
                Work::Narrow(rows) => {
                    while lane < rows * S::LANES {
                        let row = states.skip(lane * (R::LANES / S::LANES));
                        let state = if const { R::LANES == 4 * S::LANES } {
                            let even = merged::<R, S>(isa, row, 2 * S::LANES);
                            R::merge(
                                &m,
                                even,
                                merged::<R, S>(isa, row.skip(S::LANES), 2 * S::LANES),
                            )
                        } else if const { R::LANES == 2 * S::LANES } {
                            merged::<R, S>(isa, row, S::LANES)
                        } else {
                            halve::<R, S>(isa, row, R::LANES, S::LANES);
                            row.load::<R::State, S>(isa)
                        };
                        states.skip(lane).store::<R::State, S>(isa, state);
                        lane += S::LANES;
                    }
                }
                Work::Finish { len, divisors, results, is_unrounded } => {
                    let divisors: Regs<R::Output, Pass<S>> =
                        R::Output::read(&mut Divisors(isa, divisors));
                    while lane < len {
                        let state = states.skip(lane).load::<R::State, S>(isa);
                        let cursor = Cursor { isa, states: results.skip(lane) };
                        R::Output::write(
                            R::finish(&m, state, divisors),
                            &mut Rounding(cursor, is_unrounded),
                        );
                        lane += S::LANES;
                    }
                }
            }
        }
    }
}

/// The first register of states, merged with the one `distance` states on.
///
/// # Safety
/// Both are initialised.
#[inline(always)]
unsafe fn merged<R: Reducer, S: Simd>(
    isa: S,
    states: States,
    distance: usize,
) -> Regs<R::State, Pass<S>> {
    // SAFETY: the caller's promise.
    let (a, b) = unsafe {
        (states.load::<R::State, S>(isa), states.skip(distance).load::<R::State, S>(isa))
    };
    R::merge(&machine(isa), a, b)
}

/// # Safety
/// As [`Work::Halve`] requires.
#[inline(always)]
unsafe fn halve<R: Reducer, S: Simd>(isa: S, states: States, mut width: usize, until: usize) {
    while width > until {
        width /= 2;
        let mut lane = 0;
        while lane < width {
            let at = states.skip(lane);
            // SAFETY: the caller vouches for these lanes.
            unsafe { at.store::<R::State, S>(isa, merged::<R, S>(isa, at, width)) };
            lane += S::LANES;
        }
    }
}

struct Divisors<'a, S>(S, &'a [f64]);

impl<S: Simd> Source<S::Reg> for Divisors<'_, S> {
    #[inline(always)]
    fn take<T: Type>(&mut self) -> S::Reg {
        let divisor = self.1[0];
        self.1 = &self.1[1..];
        self.0.constant::<f64>(divisor.to_bits())
    }

    #[inline(always)]
    fn absent(&mut self) -> S::Reg {
        self.0.constant::<f64>(0)
    }
}

/// Stores half types as `f32` if its flag is set.
struct Rounding<S>(Cursor<S>, bool);

impl<S: Simd> Sink<S::Reg> for Rounding<S> {
    #[inline(always)]
    fn put<T: Type>(&mut self, value: S::Reg) {
        if const { matches!(T::DTYPE, DType::F16 | DType::BF16) } && self.1 {
            self.0.put::<f32>(value);
        } else {
            self.0.put::<T>(value);
        }
    }
}

/// Gives zeros.
pub struct Zeros<S>(pub S);

impl<S: Simd> Source<S::Reg> for Zeros<S> {
    #[inline(always)]
    fn take<T: Type>(&mut self) -> S::Reg {
        self.0.constant::<T>(0)
    }

    #[inline(always)]
    fn absent(&mut self) -> S::Reg {
        self.take::<f64>()
    }
}
