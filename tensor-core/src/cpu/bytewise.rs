//! The fused loop of a formula whose operands and results are all single bytes.
//!
//! The SIMD back ends hold a byte in 32 bits. Here the formula runs on the scalar back end, in a loop
//! of a fixed length that the compiler vectorises with up to four times the lanes. It also narrows an `i32`
//! between bytes, if few of its bits matter.

use super::stream::{Extent, Stream, beneath, for_each_pass};
use crate::Node;
use crate::engine::node::{Evaluator, Facts};
use crate::engine::raw::RawView;
use crate::engine::scope::Root;
use std::any::Any;
use std::cell::Cell;
use std::mem::MaybeUninit;
use tensor_ir::lanes::{Scalar, Simd};
use tensor_ir::op::{Op, OpCode};
use tensor_ir::{Machine, Type, cast};

/// Elements in one pass: a cache line.
pub const LANES: usize = 64;
const MOST_STORES: usize = 4;

/// Whether a formula runs here.
#[inline]
pub const fn suits(facts: &Facts) -> bool {
    facts.is_bytewise && facts.stores <= MOST_STORES && !facts.calls_host
}

/// # Safety
/// As [`Kernel::run_loop`](super::kernel::Kernel::run_loop), and it [`suits`] the node.
#[inline(always)]
pub unsafe fn sweep<N: Node>(node: &N, streams: &[Stream], extent: Extent) {
    let outputs = streams.as_ptr().wrapping_add(N::FACTS.loads);
    for_each_pass!(extent, LANES, const { N::FACTS.can_repeat() }, |row, column, shared| {
        // Stores wait here, so that the compiler need not prove that they miss the loads.
        let mut results = MaybeUninit::<[[u8; LANES]; MOST_STORES]>::uninit();
        let results = results.as_mut_ptr().cast::<u8>();
        let pending = Outputs { streams: outputs, results, stored: Cell::new(0) };
        let mut lane = 0;
        while lane < LANES {
            // SAFETY: the caller vouches for this lane of every stream.
            let element = unsafe { Element::new(streams, [row, column], lane, Some(&pending)) };
            node.run(&element, &Root);
            lane += 1;
        }
        let mut output = 0;
        while output < MOST_STORES {
            if pending.stored.get() >> output & 1 == 1 {
                // SAFETY: each lane of this output was stored, and the caller vouches for its stream.
                unsafe {
                    let to = (*outputs.add(output)).at(row, column);
                    let store = || results.add(output * LANES).copy_to_nonoverlapping(to, LANES);
                    if shared == 0 { store() } else { beneath(to, LANES, shared, store) }
                }
            }
            output += 1;
        }
    });
}

/// The outputs of one pass.
pub struct Outputs {
    streams: *const Stream,
    results: *mut u8,
    /// Bit `k` is set once output `k` has been stored. The optimiser knows it.
    stored: Cell<u8>,
}

/// Evaluates a node for one lane of a pass.
pub struct Element<'a> {
    next_input: Cell<*const Stream>,
    outputs: Option<&'a Outputs>,
    row: usize,
    column: usize,
    lane: usize,
}

impl<'a> Element<'a> {
    /// # Safety
    /// It is used for one run of one node, whose loads have these streams, with this lane.
    #[inline(always)]
    pub unsafe fn new(
        streams: &'a [Stream],
        [row, column]: [usize; 2],
        lane: usize,
        outputs: Option<&'a Outputs>,
    ) -> Self {
        Self { next_input: Cell::new(streams.as_ptr()), outputs, row, column, lane }
    }

    #[inline(always)]
    fn outputs(&self) -> &Outputs {
        self.outputs.expect("a node that stores is given outputs")
    }

    /// # Safety
    /// `stream` is a readable one of the node's.
    #[inline(always)]
    unsafe fn read<T: Type>(&self, stream: *const Stream) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { Scalar.load((*stream).at(self.row, self.column).cast::<T>().add(self.lane)) }
    }
}

impl Machine for Element<'_> {
    type Reg = u64;

    #[inline(always)]
    fn literal<T: Type>(&self, word: u64) -> u64 {
        self.scalar::<T>(word)
    }

    #[inline(always)]
    fn op<O: Op, T: Type>(&self, args: &[u64]) -> u64 {
        if const { matches!(O::CODE, OpCode::Div | OpCode::Rem) } {
            // The divisor is a literal, for which the compiler finds the narrowest product.
            O::apply::<Scalar, i32>(args)
        } else {
            O::apply::<Scalar, T>(args)
        }
    }

    #[inline(always)]
    fn select<T: Type>(&self, mask: u64, yes: u64, no: u64) -> u64 {
        cast::select::<Scalar, T>(mask, yes, no)
    }

    #[inline(always)]
    fn cast<From: Type, To: Type>(&self, value: u64) -> u64 {
        cast::cast::<Scalar, From, To>(Scalar, value)
    }
}

impl<'n> Evaluator<'n> for Element<'_> {
    #[inline(always)]
    fn load<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) -> u64 {
        let stream = self.next_input.get();
        self.next_input.set(stream.wrapping_add(1));
        // SAFETY: nodes load in the order that their streams were collected.
        unsafe { self.read::<T>(stream) }
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> u64 {
        // The mask changes nothing, but tells the compiler that a byte holds the value.
        if const { size_of::<T>() == 1 } { word & 255 } else { word }
    }

    #[inline(always)]
    fn old<T: Type>(&self, output: usize) -> u64 {
        // SAFETY: an output that is read is readable.
        unsafe { self.read::<T>(self.outputs().streams.add(output)) }
    }

    #[inline(always)]
    fn store<T: Type>(&self, output: usize, value: u64) {
        assert!(size_of::<T>() == 1 && output < MOST_STORES);
        let Outputs { results, stored, .. } = self.outputs();
        stored.set(stored.get() | 1 << output);
        // SAFETY: that keeps it within the results.
        unsafe { Scalar.store(results.add(output * LANES + self.lane).cast::<T>(), value) }
    }

    fn host<A: Type, B: Type, F>(&self, _: &'n F, _: u64) -> u64 {
        unreachable!("a formula with a closure does not run here")
    }
}
