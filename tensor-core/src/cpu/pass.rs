//! The evaluator that computes in SIMD registers.

use super::cache::{CACHE_LINE, prefetch_lines};
use super::hoist::is_costly;
use super::stream::{Extent, MAX_LANES, Steps, Stream, beneath, is_spaced};
use crate::engine::node::{Evaluator, is_long};
use crate::engine::raw::RawView;
use std::any::Any;
use std::cell::Cell;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ops::Range;
use tensor_ir::lanes::{Real, Simd, Value, rarely};
use tensor_ir::op::{Op, OpCode};
use tensor_ir::{Machine, Type, cast};

/// Does `$work` in a function of its own if it `$is_small`. That is optimised once for all
/// expressions and then inlined, which compiles much faster than inlining it first.
///
/// A debug build always does: there every inlined value has its own place in the frame, and a few
/// transcendental functions in one loop would overflow the stack.
macro_rules! compactly {
    ($is_small:expr, $work:expr) => {
        if const { $is_small || cfg!(debug_assertions) } {
            #[allow(unused_unsafe, reason = "the work may have a block of its own")]
            // SAFETY: it is in a method of a pass, whose back end proves the instructions.
            unsafe {
                S::Single::section(
                    #[inline(always)]
                    || $work,
                )
            }
        } else {
            $work
        }
    };
}

/// So many loads of four registers each leave none for the arithmetic, so the loop for columns
/// [settles](Simd::settle) each number before its next load.
const CROWDED_FROM: usize = 4;

/// What a [`Pass`] has code for. Dead code would take as long to compile as the rest.
pub trait Kind {
    /// Whether its inputs may be [spaced](Steps::Spaced).
    const IS_SPACED: bool = false;
    /// Whether they may be [columns](Steps::Columns), if its extent says so.
    const HAS_COLUMNS: bool = false;
    /// Whether its outputs may have any step, which takes a back end of one lane.
    const IS_SINGLE: bool = false;
    /// Whether all the long operations were [hoisted](Extent::hoisted).
    const IS_SPARED: bool = false;
}

pub enum Plain {}
pub enum Spaced {}
pub enum Columns {}
pub enum Single {}
pub enum Spared {}

impl Kind for Plain {}

impl Kind for Spaced {
    const IS_SPACED: bool = true;
}

impl Kind for Columns {
    const HAS_COLUMNS: bool = true;
}

impl Kind for Single {
    const IS_SINGLE: bool = true;
}

impl Kind for Spared {
    const HAS_COLUMNS: bool = true;
    const IS_SPARED: bool = true;
}

/// Evaluates a node for one register's worth of adjacent elements.
pub struct Pass<S, K = Plain> {
    isa: S,
    kind: PhantomData<K>,
    next_input: Cell<*const Stream>,
    loads: usize,
    outputs: *const Stream,
    end: *const Stream,
    /// How many costly operations it has passed. The optimiser knows that too.
    costly: Cell<u32>,
    /// Bit `k` is set once output `k` has been read. The optimiser knows it at each store.
    read_outputs: Cell<u64>,
    row: usize,
    column: usize,
    extent: Extent,
    /// Leading lanes that belong to another pass.
    repeated: usize,
    /// Whether stores leave those as they are.
    stores_beneath: bool,
}

/// Runs operations on registers, with no operands.
#[inline(always)]
pub fn machine<S: Simd>(isa: S) -> Pass<S> {
    // SAFETY: no node is run on it.
    unsafe { Pass::new(isa, &[], 0, 0, 0, Extent::new(1, 1, Steps::Adjacent)) }
}

impl<S: Simd> Pass<S> {
    /// # Safety
    /// It is used for one run of one node, which has `loads` loads. `streams` outlives it, and is as
    /// [`run_loop`](super::kernel::Kernel::run_loop) requires for these lanes. None is spaced.
    #[inline(always)]
    pub unsafe fn new(
        isa: S,
        streams: &[Stream],
        loads: usize,
        row: usize,
        column: usize,
        extent: Extent,
    ) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { Self::sharing(isa, streams, loads, [row, column, 0], extent) }
    }
}

impl<S: Simd, K: Kind> Pass<S, K> {
    /// As [`new`](Pass::new). It [skips](Pass::skipping) the first `shared` lanes, and leaves those of the
    /// outputs as they are.
    ///
    /// # Safety
    /// As that, but for what its [`Kind`] allows and requires. If it shares lanes, the row has a whole pass
    /// that ends with them.
    #[inline(always)]
    pub unsafe fn sharing(
        isa: S,
        streams: &[Stream],
        loads: usize,
        [row, column, shared]: [usize; 3],
        extent: Extent,
    ) -> Self {
        let inputs = streams.as_ptr();
        Self {
            isa,
            kind: PhantomData,
            next_input: Cell::new(inputs),
            loads,
            outputs: inputs.wrapping_add(loads),
            end: inputs.wrapping_add(streams.len()),
            costly: Cell::new(0),
            read_outputs: Cell::new(0),
            row,
            column,
            extent,
            repeated: shared,
            stores_beneath: shared != 0,
        }
    }

    /// Keeps the first `repeated` lanes from a user's closure, which sees them in another pass.
    #[inline(always)]
    pub fn skipping(self, repeated: usize) -> Self {
        Self { repeated, ..self }
    }

    /// Moves past the next input, and gives the address of its stream.
    #[inline(always)]
    pub fn next_input(&self) -> *const Stream {
        let stream = self.next_input.get();
        self.next_input.set(stream.wrapping_add(1));
        stream
    }

    /// Moves past an operation, and says whether it was [hoisted](Extent::hoisted).
    #[inline(always)]
    pub fn next_op<O: Op, T: Type>(&self) -> bool {
        let number = self.costly.get();
        self.costly.set(number + const { is_costly::<O, T>() as u32 });
        self.extent.hoisted.unbounded_shr(number) & const { is_costly::<O, T>() as u32 } == 1
    }

    /// The result of the operation that it last moved past.
    ///
    /// # Safety
    /// That was hoisted.
    #[inline(always)]
    unsafe fn hoisted<T: Type>(&self) -> S::Reg {
        // SAFETY: it has its stream (`Pass::new`), which has the steps of an input.
        unsafe {
            let stream = *self.end.sub(self.costly.get() as usize);
            if const { K::IS_SPARED } {
                self.read_or_repeat::<T::Register>(stream)
            } else {
                self.get::<T::Register>(stream.at(self.row, self.column).cast())
            }
        }
    }

    /// Stores a register outside the streams.
    ///
    /// # Safety
    /// As [`Simd::store`].
    #[inline(always)]
    pub unsafe fn put<T: Type>(&self, to: *mut T, value: S::Reg) {
        let isa = self.isa;
        // SAFETY: the caller's promise.
        compactly!(true, unsafe { isa.store::<T>(to, value) })
    }

    /// Loads a register from anywhere.
    ///
    /// # Safety
    /// As [`Simd::load`].
    #[inline(always)]
    pub unsafe fn get<T: Type>(&self, from: *const T) -> S::Reg {
        let isa = self.isa;
        // SAFETY: the caller's promise.
        compactly!(true, unsafe { isa.load::<T>(from) })
    }

    /// The stream of an output, whose step the optimiser then knows.
    ///
    /// # Safety
    /// The node has that output, of `T`s.
    #[inline(always)]
    pub unsafe fn output<T>(&self, output: usize) -> Stream {
        // SAFETY: the caller's promise.
        let stream = unsafe { *self.outputs.add(output) };
        if const { K::IS_SINGLE } { stream } else { Stream { step: size_of::<T>(), ..stream } }
    }

    /// Asks for the lines of a later pass, which takes so many `T`s for each lane.
    #[inline(always)]
    fn look_ahead<T, const STEP: isize>(&self, stream: Stream) {
        /// It is optimised once and then inlined, as a small piece of work is [`compactly`].
        #[inline]
        fn ask<S: Simd, T, const STEP: isize>(
            ptr: *mut u8,
            step: usize,
            row_stride: isize,
            row: usize,
            column: usize,
        ) {
            let lines =
                const { (S::LANES * STEP.unsigned_abs() * size_of::<T>()).div_ceil(CACHE_LINE) };
            prefetch_lines(Stream { ptr, step, row_stride }.at(row, column), lines);
        }

        if let Some([rows, columns]) = self.extent.lookahead {
            let Stream { ptr, step, row_stride } = stream;
            ask::<S, T, STEP>(
                ptr,
                step,
                row_stride,
                self.row + rows as usize,
                self.column + columns as usize,
            );
        }
    }

    /// # Safety
    /// `stream` is one of those given to `new`, and is readable.
    #[inline(always)]
    unsafe fn read<T: Type>(&self, stream: Stream) -> S::Reg {
        self.look_ahead::<T, 1>(stream);
        // SAFETY: the caller's promise.
        unsafe { self.get::<T>(stream.at(self.row, self.column).cast()) }
    }

    /// # Safety
    /// As [`read`](Self::read), for a stream that is adjacent or [`is_spaced`].
    #[inline(always)]
    unsafe fn read_spaced<T: Type>(&self, stream: Stream) -> S::Reg {
        // SAFETY: the caller's promise.
        unsafe {
            if stream.step == size_of::<T>() {
                return self.read::<T>(Stream { step: size_of::<T>(), ..stream });
            }
            rarely();
            if stream.step == 0 {
                return self.read_by::<T, 0>(stream);
            }
            rarely();
            if stream.step == 2 * size_of::<T>() {
                self.read_by::<T, 2>(stream)
            } else {
                self.read_by::<T, -1>(stream)
            }
        }
    }

    /// # Safety
    /// As [`read`](Self::read). If the extent says so, the stream may also be a column in place.
    #[inline(always)]
    unsafe fn read_or_repeat<T: Type>(&self, stream: Stream) -> S::Reg {
        // SAFETY: the caller's promise.
        unsafe {
            if matches!(self.extent.steps, Steps::Adjacent | Steps::Spread) {
                self.read::<T>(stream)
            } else if stream.step == 0 {
                self.read_by::<T, 0>(stream)
            } else {
                self.read::<T>(Stream { step: size_of::<T>(), ..stream })
            }
        }
    }

    /// # Safety
    /// As [`read`](Self::read), for a stream whose elements are `STEP` apart.
    #[inline(always)]
    unsafe fn read_by<T: Type, const STEP: isize>(&self, stream: Stream) -> S::Reg {
        let stream = Stream { step: size_of::<T>().wrapping_mul(STEP as usize), ..stream };
        if const { STEP != 0 } {
            self.look_ahead::<T, STEP>(stream);
        }
        let (isa, from) = (self.isa, stream.at(self.row, self.column).cast());
        // A rare branch would keep a call of any size.
        // SAFETY: the caller's promise.
        compactly!(false, unsafe { isa.load_spaced::<T, STEP>(from) })
    }

    /// # Safety
    /// As [`Simd::store`] and [`beneath`]. If it `is_read`, the output is initialised.
    #[inline(always)]
    unsafe fn put_beneath<T: Type>(&self, to: *mut T, is_read: bool, value: S::Reg) {
        // SAFETY: the caller's promise.
        unsafe {
            // Such elements can wait in registers as they are.
            if const { size_of::<T>() >= 4 } && is_read {
                let neighbour = to.add(self.repeated).sub(S::LANES);
                let kept = self.get::<T>(neighbour);
                self.put(to, value);
                self.put(neighbour, kept);
            } else {
                beneath(
                    to,
                    S::LANES,
                    self.repeated,
                    #[inline(always)]
                    || self.put(to, value),
                );
            }
        }
    }
}

impl<S: Simd, K: Kind> Machine for Pass<S, K> {
    type Reg = S::Reg;

    #[inline(always)]
    fn literal<T: Type>(&self, word: u64) -> S::Reg {
        compactly!(true, self.isa.constant::<T>(word))
    }

    #[inline(always)]
    fn op<O: Op, T: Type>(&self, args: &[S::Reg]) -> S::Reg {
        if const { is_long::<O, T>() && K::IS_SPARED } {
            self.next_op::<O, T>();
            // SAFETY: such a pass is told so.
            unsafe { self.hoisted::<T>() }
        } else if const { is_costly::<O, T>() && S::LANES > 1 } && self.next_op::<O, T>() {
            // SAFETY: the extent says so.
            unsafe { self.hoisted::<T>() }
        } else if const { matches!(O::CODE, OpCode::Sqrt) } && self.extent.spares_divider {
            compactly!(
                false,
                if const { size_of::<T>() == 8 } {
                    S::F64::from_reg(args[0]).sqrt_without_divider().into_reg()
                } else {
                    S::F32::from_reg(args[0]).sqrt_without_divider().into_reg()
                }
            )
        } else {
            let value = compactly!(O::CODE.signature().cost <= 6, O::apply::<S, T>(args));
            let is_number = const { O::CODE.signature().result.is_none() && size_of::<T>() > 1 };
            if const { K::HAS_COLUMNS && !K::IS_SPARED } && is_number && self.loads >= CROWDED_FROM
            {
                self.isa.settle::<T>(value);
            }
            value
        }
    }

    #[inline(always)]
    fn select<T: Type>(&self, mask: S::Reg, yes: S::Reg, no: S::Reg) -> S::Reg {
        compactly!(true, cast::select::<S, T>(mask, yes, no))
    }

    #[inline(always)]
    fn cast<From: Type, To: Type>(&self, value: S::Reg) -> S::Reg {
        compactly!(false, cast::cast::<S, From, To>(self.isa, value))
    }
}

/// Leaves the arithmetic of an evaluator to its field `pass`.
macro_rules! compute_by_pass {
    ($Evaluator:ident) => {
        impl<S: Simd> tensor_ir::Machine for $Evaluator<S> {
            type Reg = S::Reg;

            #[inline(always)]
            fn literal<T: Type>(&self, word: u64) -> S::Reg {
                self.pass.literal::<T>(word)
            }

            #[inline(always)]
            fn op<O: tensor_ir::op::Op, T: Type>(&self, args: &[S::Reg]) -> S::Reg {
                self.pass.op::<O, T>(args)
            }

            #[inline(always)]
            fn select<T: Type>(&self, mask: S::Reg, yes: S::Reg, no: S::Reg) -> S::Reg {
                self.pass.select::<T>(mask, yes, no)
            }

            #[inline(always)]
            fn cast<From: Type, To: Type>(&self, value: S::Reg) -> S::Reg {
                self.pass.cast::<From, To>(value)
            }
        }
    };
}
pub(crate) use compute_by_pass;

impl<'n, S: Simd, K: Kind> Evaluator<'n> for Pass<S, K> {
    #[inline(always)]
    fn load<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) -> S::Reg {
        let stream = self.next_input();
        // SAFETY: nodes load in the order that their streams were collected (`Pass::new`), and each
        // has one of these steps.
        unsafe {
            let mut stream = *stream;
            if matches!(self.extent.steps, Steps::Adjacent) {
                stream.step = size_of::<T>();
            }
            if const { K::IS_SPACED && is_spaced(size_of::<T>(), 2) } {
                self.read_spaced::<T>(stream)
            } else if const { K::IS_SPACED || K::HAS_COLUMNS } {
                self.read_or_repeat::<T>(stream)
            } else {
                self.read::<T>(stream)
            }
        }
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> S::Reg {
        compactly!(true, self.isa.constant::<T>(word))
    }

    #[inline(always)]
    fn old<T: Type>(&self, output: usize) -> S::Reg {
        self.read_outputs.set(self.read_outputs.get() | 1 << output);
        // SAFETY: an output that is read is readable (`Pass::new`).
        unsafe { self.read::<T>(self.output::<T>(output)) }
    }

    #[inline(always)]
    fn store<T: Type>(&self, output: usize, value: S::Reg) {
        // SAFETY: the output is writable, with any pass that it shares lanes with, and is aligned if it
        // bypasses the cache (`Pass::new`).
        unsafe {
            let stream = self.output::<T>(output);
            let to = stream.at(self.row, self.column).cast::<T>();
            let is_cached = self.read_outputs.get() >> output & 1 == 1;
            if const { S::LANES > 1 } && self.stores_beneath {
                rarely();
                self.put_beneath(to, is_cached, value);
            } else if const { S::LANES > 1 } && !is_cached && self.extent.bypass_cache {
                compactly!(true, self.isa.stream::<T>(to, value));
            } else {
                if !is_cached {
                    self.look_ahead::<T, 1>(stream);
                }
                self.put(to, value);
            }
        }
    }

    /// The store rounds, so the cast need not.
    #[inline(always)]
    fn store_half<From: Type, T: Type>(&self, output: usize, value: S::Reg) -> S::Reg {
        let value = compactly!(false, cast::for_half::<S, From, T>(self.isa, value));
        self.store::<T>(output, value);
        self.cast::<f32, T>(value)
    }

    #[inline(always)]
    fn host<A: Type, B: Type, F: Fn(A) -> B>(&self, function: &'n F, value: S::Reg) -> S::Reg {
        // The closure never sees padding.
        let (isa, real) = (self.isa, self.extent.columns - self.column);
        // Each branch has arrays of its own, so that those of a whole pass stay in registers.
        if self.repeated == 0 && real >= S::LANES {
            call_on_lanes(isa, function, value, 0..S::LANES)
        } else {
            rarely();
            call_on_lanes(isa, function, value, self.repeated..real)
        }
    }
}

/// Gives the results of a closure in some lanes, and zeros in the others.
#[inline(always)]
fn call_on_lanes<S: Simd, A: Type, B: Type>(
    isa: S,
    function: &impl Fn(A) -> B,
    value: S::Reg,
    lanes: Range<usize>,
) -> S::Reg {
    const { assert!(S::LANES <= MAX_LANES) };
    let mut arguments = [MaybeUninit::<A>::uninit(); MAX_LANES];
    let mut results = [MaybeUninit::<B>::uninit(); MAX_LANES];
    results[..S::LANES].fill(MaybeUninit::new(B::from_word(0)));
    // SAFETY: each array has room for a register, which is written before it is read.
    unsafe {
        isa.store::<A>(arguments.as_mut_ptr().cast(), value);
        for lane in lanes.start..lanes.end.min(S::LANES) {
            results[lane].write(function(arguments[lane].assume_init()));
        }
        isa.load::<B>(results.as_ptr().cast())
    }
}
