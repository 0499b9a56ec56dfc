//! Arrays of a reducer's states, and the loops on them, which are compiled once for each reducer.

pub use crate::cpu::pass::machine;

use crate::DType;
use crate::cpu::isa::Supported;
use crate::cpu::pass::Pass;
use crate::device::fold::Reducer;
use crate::device::slots::{Regs, Sink, Slots, Source};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use tensor_ir::Type;
use tensor_ir::lanes::{Scalar, Simd, Task};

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

/// Work on an array of states. Each kind rounds its lengths up to whole registers.
#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// Makes this many states the identity.
    Clear(usize),
    /// Merges `groups` of `len` states into the first, by a tree whose left branches are powers of
    /// two. Each group is of later elements than the one before, unless they are swapped.
    Merge { len: usize, groups: usize, is_swapped: bool },
    /// Writes `len` results, one for each state.
    Finish { len: usize, results: Results<'a> },
    /// Writes `len` results, one for each row of the reducer's lanes, and spoils the states.
    FinishRows { len: usize, results: Results<'a> },
}

impl Work<'_> {
    /// Merges the second `len` states into the first.
    #[inline]
    pub fn pair(len: usize) -> Self {
        Self::Merge { len, groups: 2, is_swapped: false }
    }
}

/// Where results go, and how they are made.
#[derive(Clone, Copy)]
pub struct Results<'a> {
    pub array: States,
    /// For each result, what [`Reducer::finish`] is given.
    pub divisors: &'a [f64],
    /// Whether those of a half type stay `f32`.
    pub is_unrounded: bool,
}

/// Does some work on the states of one reducer.
///
/// # Safety
/// The arrays cover what the work names, and what it reads is initialised.
pub type Combine = unsafe fn(Supported, &States, &Work<'_>);

/// The [`Combine`] of `R`.
///
/// # Safety
/// As that.
#[inline]
pub unsafe fn combine<R: Reducer>(isa: Supported, states: &States, work: &Work<'_>) {
    // SAFETY: passed on from the caller.
    unsafe { isa.enter(&Combining::<R>(PhantomData), work, states) }
}

struct Combining<'a, R>(PhantomData<(&'a (), R)>);

impl<'a, R: Reducer> Task for Combining<'a, R> {
    type Shared = Work<'a>;
    type Own = *const States;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, work: &Work<'a>, states: *const States) {
        const { assert!(S::LANES <= REGISTER_LANES) };
        let m = machine(isa);
        let mut lane = 0;
        // SAFETY: the caller vouches for these lanes.
        unsafe {
            let states = *states;
            match *work {
                Work::Clear(len) => {
                    while lane < len {
                        states.skip(lane).store::<R::State, S>(isa, R::identity(&m));
                        lane += S::LANES;
                    }
                }
                Work::Merge { len, groups, is_swapped } => {
                    let mut apart = len;
                    while apart < groups * len {
                        let [earlier, later] = if is_swapped { [apart, 0] } else { [0, apart] };
                        let mut first = 0;
                        while first + apart < groups * len {
                            lane = first;
                            while lane < first + len {
                                let at = states.skip(lane);
                                let a = at.skip(earlier).load::<R::State, S>(isa);
                                let b = at.skip(later).load::<R::State, S>(isa);
                                at.store::<R::State, S>(isa, R::merge(&m, a, b));
                                lane += S::LANES;
                            }
                            first += 2 * apart;
                        }
                        apart *= 2;
                    }
                }
                Work::Finish { len, results } => {
                    while lane < len {
                        let state = states.skip(lane).load::<R::State, S>(isa);
                        finish::<R, S>(isa, state, results, lane);
                        lane += S::LANES;
                    }
                }
                Work::FinishRows { len, results } => {
                    finish_rows::<R, S>(isa, states, R::LANES, len, results);
                }
            }
        }
    }
}

/// Writes the results of a register of states, from number `first` on.
///
/// # Safety
/// There is room for them.
#[inline(always)]
unsafe fn finish<R: Reducer, S: Simd>(
    isa: S,
    state: Regs<R::State, Pass<S>>,
    results: Results<'_>,
    first: usize,
) {
    let divisors = R::Output::read(&mut Divisors(isa, results.divisors));
    let cursor = Cursor { isa, states: results.array.skip(first) };
    R::Output::write(
        R::finish(&machine(isa), state, divisors),
        &mut Rounding(cursor, results.is_unrounded),
    );
}

/// Does [`Work::FinishRows`], for rows of a constant number of `lanes`.
///
/// # Safety
/// As [`Combine`].
#[inline(always)]
pub unsafe fn finish_rows<R: Reducer, S: Simd>(
    isa: S,
    states: States,
    lanes: usize,
    len: usize,
    results: Results<'_>,
) {
    let mut row = 0;
    while row < len {
        let (own, rows) = (states.skip(row * lanes), S::LANES.min(len - row));
        // SAFETY: the caller's promise.
        unsafe {
            let state = if const { is_light::<R, S>() } && rows == S::LANES {
                merged_in_registers::<R, S>(isa, own, [S::LANES, lanes])
            } else if const { is_light::<R, S>() } && rows == 1 {
                merged_in_registers::<R, S>(isa, own, [1, lanes])
            } else {
                merged_rows::<R, S>(isa, own, [rows, lanes], own, lanes)
            };
            finish::<R, S>(isa, state, results, row);
        }
        row += S::LANES;
    }
}

/// Whether it is worth compiling [`merged_in_registers`].
const fn is_light<R: Reducer, S: Simd>() -> bool {
    R::State::COUNT == 1 && S::LANES > 1 && !cfg!(debug_assertions)
}

/// [`merged_rows`], for a constant count. With that and a local array, all stays in registers.
///
/// # Safety
/// As that, and a state has one slot.
#[inline(always)]
unsafe fn merged_in_registers<R: Reducer, S: Simd>(
    isa: S,
    states: States,
    shape: [usize; 2],
) -> Regs<R::State, Pass<S>> {
    let mut local = [MaybeUninit::<[u64; REGISTER_LANES]>::uninit(); REGISTER_LANES];
    let spare = States::new(local.as_mut_ptr().cast(), 0);
    // SAFETY: the caller's promise, and the array has a register of any type for each row.
    unsafe { merged_rows::<R, S>(isa, states, shape, spare, S::LANES) }
}

/// The state of row `k` in lane `k`. Within a row, lane `i` always merges with lane `i + half`,
/// however many lanes a register has.
///
/// # Safety
/// `states` has `rows` rows of `lanes`: at least 1, and at most a register's worth.
/// `spare` has a register for each, `pitch` apart, and is either `states` or apart from it.
#[inline(always)]
unsafe fn merged_rows<R: Reducer, S: Simd>(
    isa: S,
    states: States,
    [mut rows, lanes]: [usize; 2],
    spare: States,
    pitch: usize,
) -> Regs<R::State, Pass<S>> {
    let m = machine(isa);
    // SAFETY: every access is to the lanes of one of the rows.
    unsafe {
        let mut row = 0;
        while row < rows {
            let own = states.skip(row * lanes);
            let state = if lanes == 4 * S::LANES {
                let even = merged::<R, S>(isa, own, 2 * S::LANES);
                R::merge(&m, even, merged::<R, S>(isa, own.skip(S::LANES), 2 * S::LANES))
            } else if lanes == 2 * S::LANES {
                merged::<R, S>(isa, own, S::LANES)
            } else {
                let mut half = lanes / 2;
                while half >= S::LANES {
                    merge_halves::<R, S>(isa, own, half);
                    half /= 2;
                }
                own.load::<R::State, S>(isa)
            };
            spare.skip(row * pitch).store::<R::State, S>(isa, state);
            row += 1;
        }
        // Each step halves the lanes of two registers' rows, and leaves them in one register.
        let mut half = S::LANES / 2;
        while half > 0 {
            row = 0;
            while row < half && row < rows {
                let own = spare.skip(row * pitch);
                let other = if row + half < rows { own.skip(half * pitch) } else { own };
                let [low, high] = R::State::pair_up::<S>(
                    own.load::<R::State, S>(isa),
                    other.load::<R::State, S>(isa),
                    half,
                );
                own.store::<R::State, S>(isa, R::merge(&m, low, high));
                row += 1;
            }
            (rows, half) = (row, half / 2);
        }
        spare.load::<R::State, S>(isa)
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

/// Merges `half` states with as many that follow them.
///
/// # Safety
/// All of those are initialised.
#[inline(always)]
pub unsafe fn merge_halves<R: Reducer, S: Simd>(isa: S, states: States, half: usize) {
    let mut lane = 0;
    while lane < half {
        let at = states.skip(lane);
        // SAFETY: the caller vouches for these lanes.
        unsafe { at.store::<R::State, S>(isa, merged::<R, S>(isa, at, half)) };
        lane += S::LANES;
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

/// Gives every slot the bits of one byte, in all its lanes.
pub struct Byte<S>(pub S, pub u8);

impl<S: Simd> Source<S::Reg> for Byte<S> {
    #[inline(always)]
    fn take<T: Type>(&mut self) -> S::Reg {
        self.0.constant::<T>(self.1.into())
    }

    #[inline(always)]
    fn absent(&mut self) -> S::Reg {
        self.0.constant::<f64>(0)
    }
}

impl Sink<u64> for Byte<Scalar> {
    #[inline(always)]
    fn put<T: Type>(&mut self, value: u64) {
        self.1 = value as u8;
    }
}
