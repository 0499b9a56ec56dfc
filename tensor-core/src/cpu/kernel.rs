//! The fused loop: the only part of the CPU engine that is compiled for each expression.

use super::bytewise;
use super::isa::Supported;
use crate::Node;
use crate::engine::node::{Evaluator, Facts};
use crate::engine::raw::RawView;
use crate::engine::scope::Root;
use std::any::Any;
use std::cell::Cell;
use std::mem::MaybeUninit;
use tensor_ir::lanes::{Simd, Task};
use tensor_ir::op::Op;
use tensor_ir::{Machine, Type, cast};

/// The most lanes in one pass of a loop.
pub const MAX_LANES: usize = 64;
/// The cost from which a formula is long.
const LONG_FROM: u32 = 24;
/// From this cost, a formula leaves the hardware time enough to prefetch by itself.
const UNHURRIED_FROM: u32 = 40;

/// Asks for the cache line at any address. Stable Rust has no such hint on Arm.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    // SAFETY: a prefetch has no effect but on the cache.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// How the loop reads or writes one operand.
///
/// The lanes for `column` of `row` are adjacent, at `ptr + row * row_stride + column * step`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stream {
    pub ptr: *mut u8,
    /// The size of an element; or 0, if every pass of a row reads the same lanes.
    pub step: usize,
    /// In bytes.
    pub row_stride: isize,
}

impl Stream {
    /// Adjacent elements of `size` bytes.
    #[inline]
    pub fn flat(ptr: *mut u8, size: usize) -> Self {
        Self { ptr, step: size, row_stride: 0 }
    }

    /// The address of the lanes for `column` of `row`.
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut u8 {
        let row = self.ptr.wrapping_offset((row as isize).wrapping_mul(self.row_stride));
        row.wrapping_add(column.wrapping_mul(self.step))
    }
}

/// How much one call of the loop computes.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// At least 1.
    pub rows: usize,
    /// At least 1. If they are less than one pass, the streams are padded to one. Any other ragged
    /// end is a pass that overlaps the one before it, and computes some elements twice.
    pub columns: usize,
    /// Whether outputs that are not read are stored past the cache. Every pass of those is aligned
    /// to its size or to 64 bytes.
    pub bypass_cache: bool,
    /// How many rows and columns ahead to prefetch each stream.
    pub lookahead: Option<[u16; 2]>,
}

impl Extent {
    /// Operands that the cache holds.
    #[inline(always)]
    pub const fn new(rows: usize, columns: usize) -> Self {
        Self { rows, columns, bypass_cache: false, lookahead: None }
    }
}

/// Runs `$body` for each pass of an [`Extent`]. It is expanded once, so a ragged end costs no code.
/// The loops are plain, because iterators are calls in an unoptimised build.
macro_rules! for_each_pass {
    ($extent:expr, $lanes:expr, |$row:ident, $column:ident| $body:block) => {
        let last = $extent.columns.saturating_sub($lanes);
        let mut first = 0;
        loop {
            let mut $row = 0;
            loop {
                let mut $column = first;
                loop {
                    $body
                    $column += $lanes;
                    if $column > last {
                        break;
                    }
                }
                $row += 1;
                if $row == $extent.rows {
                    break;
                }
            }
            if (last - first) & ($lanes - 1) == 0 {
                break;
            }
            first = last;
        }
    };
}
pub(super) use for_each_pass;

/// Registers of each value in one pass of the loop, on a back end with `lanes` lanes.
///
/// A long formula is a long dependency chain, and only independent chains side by side keep the
/// processor busy. A short one needs just enough to fill a cache line.
#[inline]
pub const fn interleaving(facts: &Facts, lanes: usize) -> usize {
    match (facts.cost >= LONG_FROM && !facts.calls_host, facts.is_wide) {
        _ if lanes == 1 => 1,
        (true, false) => 4,
        (true, true) => 2,
        (false, true) if lanes >= 8 => 1,
        (false, false) if lanes >= 16 => 1,
        (false, _) => 2,
    }
}

/// Elements in one pass of the loop, on a back end with `lanes` lanes.
#[inline]
pub const fn pass_len(facts: &Facts, lanes: usize) -> usize {
    if lanes > 1 && bytewise::suits(facts) {
        bytewise::LANES
    } else {
        lanes * interleaving(facts, lanes)
    }
}

/// The loop of some node, with the node's type erased.
pub trait Kernel: Sync {
    /// # Safety
    /// There is a stream for each load of the node and then for each output, and each is valid,
    /// for its type and its use, over `extent`.
    unsafe fn run_loop(&self, isa: Supported, streams: &[Stream], extent: &Extent);
}

impl<N: Node> Kernel for N {
    unsafe fn run_loop(&self, isa: Supported, streams: &[Stream], extent: &Extent) {
        // SAFETY: `Fused` is transparent, and the caller's promise is what its task requires.
        unsafe { isa.enter(&*(&raw const *self).cast::<Fused<N>>(), streams, extent) }
    }
}

#[repr(transparent)]
struct Fused<N>(N);

impl<N: Node> Task for Fused<N> {
    type Shared = [Stream];
    /// By address, because copying what was just written field by field stalls the processor.
    type Own = *const Extent;
    type Output = ();

    /// # Safety
    /// As [`Kernel::run_loop`].
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, streams: &[Stream], extent: *const Extent) {
        // SAFETY: passed on from the caller.
        unsafe {
            let extent = *extent;
            if const { S::LANES > 1 && bytewise::suits(&N::FACTS) } {
                bytewise::sweep(&self.0, streams, extent);
            } else if const { interleaving(&N::FACTS, S::LANES) == 4 } {
                sweep(&self.0, isa.double().double(), streams, extent);
            } else if const { interleaving(&N::FACTS, S::LANES) == 2 } {
                sweep(&self.0, isa.double(), streams, extent);
            } else {
                sweep(&self.0, isa, streams, extent);
            }
        }
    }
}

/// # Safety
/// As [`Kernel::run_loop`].
#[inline(always)]
unsafe fn sweep<N: Node, S: Simd>(node: &N, isa: S, streams: &[Stream], extent: Extent) {
    let near = Extent::new(extent.rows, extent.columns);
    // Always asking for a line costs less than a test for each stream in each pass.
    let far = Extent { lookahead: Some(extent.lookahead.unwrap_or([0; 2])), ..extent };
    // SAFETY: passed on from the caller.
    unsafe {
        if const { S::LANES == 1 } {
            passes(node, isa, streams, near);
        } else if const { N::FACTS.cost >= UNHURRIED_FROM || cfg!(debug_assertions) } {
            passes(node, isa, streams, Extent { lookahead: None, ..extent });
        } else if const { N::FACTS.cost >= LONG_FROM } {
            passes(node, isa, streams, far);
        } else if extent.lookahead.is_none() && !extent.bypass_cache {
            // Only a short formula gains enough from a second loop to be worth compiling it.
            passes(node, isa, streams, near);
        } else {
            passes(node, isa, streams, far);
        }
    }
}

/// # Safety
/// As [`Kernel::run_loop`].
#[inline(always)]
unsafe fn passes<N: Node, S: Simd>(node: &N, isa: S, streams: &[Stream], extent: Extent) {
    for_each_pass!(extent, S::LANES, |row, column| {
        // SAFETY: the caller vouches for these lanes of every stream.
        let pass = unsafe { Pass::new(isa, streams, N::FACTS.loads, row, column, extent) };
        node.run(&pass, &Root);
    });
    if extent.bypass_cache {
        isa.finish_streams();
    }
}

/// Evaluates a node for one register's worth of adjacent elements.
pub struct Pass<S> {
    isa: S,
    next_input: Cell<*const Stream>,
    outputs: *const Stream,
    /// Bit `k` is set once output `k` has been read. The optimiser knows it at each store.
    read_outputs: Cell<u64>,
    row: usize,
    column: usize,
    extent: Extent,
    /// Leading lanes that an earlier pass has computed.
    repeated: usize,
}

impl<S: Simd> Pass<S> {
    /// # Safety
    /// It is used for one run of one node, which has `loads` loads. `streams` outlives it, and is as
    /// [`Kernel::run_loop`] requires for these lanes.
    #[inline(always)]
    pub unsafe fn new(
        isa: S,
        streams: &[Stream],
        loads: usize,
        row: usize,
        column: usize,
        extent: Extent,
    ) -> Self {
        let inputs = streams.as_ptr();
        Self {
            isa,
            next_input: Cell::new(inputs),
            outputs: inputs.wrapping_add(loads),
            read_outputs: Cell::new(0),
            row,
            column,
            extent,
            repeated: 0,
        }
    }

    /// Keeps the first `repeated` lanes from a user's closure, which has seen them already.
    #[inline(always)]
    pub fn skipping(self, repeated: usize) -> Self {
        Self { repeated, ..self }
    }

    /// # Safety
    /// `stream` is one of those given to `new`.
    #[inline(always)]
    unsafe fn address<T>(&self, stream: *const Stream) -> *mut T {
        // SAFETY: the caller's promise.
        unsafe { *stream }.at(self.row, self.column).cast()
    }

    /// Asks for the lines of a later pass.
    ///
    /// # Safety
    /// `stream` is one of those given to `new`.
    #[inline(always)]
    unsafe fn look_ahead<T>(&self, stream: *const Stream) {
        if let Some([rows, columns]) = self.extent.lookahead {
            // SAFETY: the caller's promise.
            let later =
                unsafe { *stream }.at(self.row + rows as usize, self.column + columns as usize);
            for line in 0..(S::LANES * size_of::<T>()).div_ceil(64) {
                prefetch(later.wrapping_add(64 * line));
            }
        }
    }

    /// # Safety
    /// `stream` is one of those given to `new`, and is readable.
    #[inline(always)]
    unsafe fn read<T: Type>(&self, stream: *const Stream) -> S::Reg {
        // SAFETY: the caller's promise.
        unsafe {
            self.look_ahead::<T>(stream);
            self.isa.load::<T>(self.address(stream))
        }
    }
}

/// Inlines `$work`, except in a debug build. There every inlined value has its own place in the
/// frame, and a few transcendental functions in one loop would overflow the stack.
macro_rules! compactly {
    ($isa:expr, $work:expr) => {
        if const { cfg!(debug_assertions) } {
            $isa.section(
                #[inline(always)]
                || $work,
            )
        } else {
            $work
        }
    };
}

impl<S: Simd> Machine for Pass<S> {
    type Reg = S::Reg;

    #[inline(always)]
    fn literal<T: Type>(&self, word: u64) -> S::Reg {
        self.isa.constant::<T>(word)
    }

    #[inline(always)]
    fn op<O: Op, T: Type>(&self, args: &[S::Reg]) -> S::Reg {
        compactly!(self.isa, O::apply::<S, T>(args))
    }

    #[inline(always)]
    fn select<T: Type>(&self, mask: S::Reg, yes: S::Reg, no: S::Reg) -> S::Reg {
        compactly!(self.isa, cast::select::<S, T>(mask, yes, no))
    }

    #[inline(always)]
    fn cast<From: Type, To: Type>(&self, value: S::Reg) -> S::Reg {
        compactly!(self.isa, cast::cast::<S, From, To>(self.isa, value))
    }
}

impl<'n, S: Simd> Evaluator<'n> for Pass<S> {
    #[inline(always)]
    fn load<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) -> S::Reg {
        let stream = self.next_input.get();
        self.next_input.set(stream.wrapping_add(1));
        // SAFETY: nodes load in the order that their streams were collected (`Pass::new`).
        unsafe { self.read::<T>(stream) }
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> S::Reg {
        self.isa.constant::<T>(word)
    }

    #[inline(always)]
    fn old<T: Type>(&self, output: usize) -> S::Reg {
        self.read_outputs.set(self.read_outputs.get() | 1 << output);
        // SAFETY: an output that is read is readable (`Pass::new`).
        unsafe { self.read::<T>(self.outputs.add(output)) }
    }

    #[inline(always)]
    fn store<T: Type>(&self, output: usize, value: S::Reg) {
        // SAFETY: the output is writable, and aligned if it bypasses the cache (`Pass::new`).
        unsafe {
            let to = self.address(self.outputs.add(output));
            let is_cached = self.read_outputs.get() >> output & 1 == 1;
            if const { S::LANES > 1 } && !is_cached && self.extent.bypass_cache {
                self.isa.stream::<T>(to, value);
            } else {
                if !is_cached {
                    self.look_ahead::<T>(self.outputs.add(output));
                }
                self.isa.store::<T>(to, value);
            }
        }
    }

    #[inline(always)]
    fn host<A: Type, B: Type, F: Fn(A) -> B>(&self, function: &'n F, value: S::Reg) -> S::Reg {
        const { assert!(S::LANES <= MAX_LANES) };
        let mut arguments = [MaybeUninit::<A>::uninit(); MAX_LANES];
        let mut results = [MaybeUninit::<B>::uninit(); MAX_LANES];
        // The closure never sees padding.
        let real = self.extent.columns - self.column;
        // SAFETY: each array has room for the lanes, which are written before they are read.
        unsafe {
            self.isa.store::<A>(arguments.as_mut_ptr().cast(), value);
            for lane in 0..S::LANES {
                let result = if self.repeated <= lane && lane < real {
                    function(arguments[lane].assume_init())
                } else {
                    B::from_word(0)
                };
                results[lane].write(result);
            }
            self.isa.load::<B>(results.as_ptr().cast())
        }
    }
}
