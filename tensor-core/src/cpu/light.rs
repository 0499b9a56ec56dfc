//! What the [`turned`](super::turned) and [`spreading`](super::spreading) loops share. Each rearranges one
//! input of a light formula, its *source*, in registers.
//!
//! Going through a buffer doubles the stores, and those hold up so light a formula.

use super::flat::Program;
use super::grid::Grid;
use super::pass::{Pass, compute_by_pass};
use super::spreading::SpreadingKernel;
use super::stream::{Extent, Steps, Stream};
use super::turned::TurnedKernel;
use crate::Node;
use crate::engine::node::{Evaluator, Facts};
use crate::engine::raw::RawView;
use crate::engine::scope::Root;
use std::any::Any;
use std::cell::Cell;
use tensor_ir::Type;
use tensor_ir::lanes::Simd;

/// The most streams that the loops take.
pub const MOST_STREAMS: usize = 3;

/// The streams of a job: the source, and then the others in order, which are adjacent. If there is only
/// one other, it comes twice.
pub type Streams = [Stream; MOST_STREAMS];

/// Both loops of some node.
pub trait LightKernel: TurnedKernel + SpreadingKernel {}

impl<K: TurnedKernel + SpreadingKernel> LightKernel for K {}

/// Whether a formula has these loops. The turned one holds the formula once for each row of a pass, so
/// any but the lightest would take long to compile.
pub const fn suits(facts: &Facts) -> bool {
    let is_light = match facts.is_wide {
        true => facts.word_loads == 0 && facts.loads > 0 && facts.cost <= 16,
        false => facts.word_loads > 0 && facts.cost <= 8,
    };
    is_light && facts.loads <= 2 && !facts.calls_host
}

/// The bytes in an element of a formula's source.
#[inline(always)]
pub const fn source_size(facts: &Facts) -> usize {
    if facts.is_wide { 8 } else { 4 }
}

/// The streams from some row and column on, which are wrapped if they are negative.
#[inline(always)]
pub fn moved(streams: &Streams, row: usize, column: usize) -> Streams {
    let one = |k: usize| Stream { ptr: streams[k].at(row, column), ..streams[k] };
    [one(0), one(1), one(2)]
}

/// Runs a node for one register of elements from `column` on, and gives its load number `GIVEN` a value.
///
/// # Safety
/// As [`Pass::new`], for the node's other streams, which are adjacent.
#[inline(always)]
pub unsafe fn run_pass<N: Node, S: Simd, const GIVEN: usize>(
    node: &N,
    isa: S,
    [other, last]: [Stream; 2],
    column: usize,
    value: S::Reg,
) {
    // The stream in the place of that load is not used.
    let (streams, extent) =
        ([other, other, last], Extent::new(1, column + S::LANES, Steps::Adjacent));
    // SAFETY: passed on from the caller.
    let pass = unsafe { Pass::new(isa, &streams, N::FACTS.loads, 0, column, extent) };
    node.run(&Given { pass, source: value, loads_before: Cell::new(GIVEN) }, &Root);
}

/// The position of the one input of a job that may not be adjacent, and the operands in the order of
/// [`Streams`].
#[inline(always)]
pub fn ordered(program: &Program<'_>, grids: &[Grid]) -> Option<(usize, [Grid; MOST_STREAMS])> {
    match *grids {
        [first, second @ Grid { across: 1, .. }] => Some((0, [first, second, second])),
        [first, second @ Grid { across: 1, .. }, third @ Grid { across: 1, .. }] => {
            Some((0, [first, second, third]))
        }
        [first @ Grid { across: 1, .. }, second, third @ Grid { across: 1, .. }]
            if program.inputs == 2 =>
        {
            Some((1, [second, first, third]))
        }
        _ => None,
    }
}

/// Evaluates a node for one pass.
struct Given<S: Simd> {
    pass: Pass<S>,
    /// The lanes of the source.
    source: S::Reg,
    /// How many loads are left before that one. The optimiser knows it.
    loads_before: Cell<usize>,
}

compute_by_pass!(Given);

impl<'n, S: Simd> Evaluator<'n> for Given<S> {
    #[inline(always)]
    fn load<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> S::Reg {
        if self.loads_before.replace(self.loads_before.get().wrapping_sub(1)) == 0 {
            self.pass.next_input();
            self.source
        } else {
            self.pass.load::<T>(view, device)
        }
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> S::Reg {
        self.pass.scalar::<T>(word)
    }

    #[inline(always)]
    fn old<T: Type>(&self, output: usize) -> S::Reg {
        self.pass.old::<T>(output)
    }

    #[inline(always)]
    fn store<T: Type>(&self, output: usize, value: S::Reg) {
        self.pass.store::<T>(output, value);
    }

    fn host<A: Type, B: Type, F>(&self, _: &'n F, _: S::Reg) -> S::Reg {
        unreachable!("a formula with a closure does not suit")
    }
}
