//! The fused loop of a light formula with a transposed input, which it turns in registers.
//!
//! Going through a buffer doubles the stores, and those hold up so light a formula.

use super::cache::{CACHE_LINE, prefetch};
use super::fused::Fused;
use super::isa::Supported;
use super::pass::{Pass, compute_by_pass};
use super::stream::{Extent, Steps, Stream};
use crate::Node;
use crate::engine::node::{Evaluator, Facts};
use crate::engine::raw::RawView;
use crate::engine::scope::Root;
use std::any::Any;
use std::cell::Cell;
use tensor_ir::Type;
use tensor_ir::lanes::{MOST_TURNED, Simd, Task, opaque};

/// The most streams that the loop takes.
pub const MOST_STREAMS: usize = 3;

/// The streams of a job, and then any others.
pub type Streams = [Stream; MOST_STREAMS];

/// Whether a formula has this loop. It holds the formula once for each row of a pass, so any but
/// the lightest would take long to compile.
pub const fn suits(facts: &Facts) -> bool {
    facts.word_loads > 0
        && facts.loads <= 2
        && facts.cost <= 8
        && !facts.is_wide
        && !facts.calls_host
}

/// One call of the loop.
#[derive(Clone, Copy)]
pub struct Turn {
    /// At least [`Simd::TURNED_ROWS`].
    pub rows: usize,
    /// At least the lanes of one register. On both axes, a ragged end overlaps the pass before.
    pub columns: usize,
    /// Whether the loop takes its bands, each one pass high, from the last to the first.
    pub is_backwards: bool,
    /// The first element of the transposed input, whose columns are adjacent 32-bit elements.
    pub source: *const i32,
    /// Elements from one of its columns to the next.
    pub stride: isize,
    /// Whether it is the node's first load, rather than its second.
    pub is_first: bool,
    /// How many rows and columns ahead to ask for lines of the first matrix. The columns are fewer than
    /// the turn's.
    pub ahead: Option<[usize; 2]>,
    /// How many such matrices there are: at least 1.
    pub depth: usize,
    /// For each stream, the bytes from one matrix to the next.
    pub steps: [isize; MOST_STREAMS],
}

/// The loop of some node, with the node's type erased.
pub trait TurnedKernel: Sync {
    /// # Safety
    /// As [`Kernel::run_loop`](super::kernel::Kernel::run_loop) for adjacent streams, on a back end
    /// with several lanes, and the node [`suits`]. The source is readable, and its stream is
    /// not used.
    unsafe fn run_turned(&self, isa: Supported, streams: &Streams, turn: &Turn);
}

impl<N: Node> TurnedKernel for N {
    unsafe fn run_turned(&self, isa: Supported, streams: &Streams, turn: &Turn) {
        // SAFETY: the caller's promise is what the task requires.
        unsafe { isa.enter(Fused::<Turned, _>::of(self), streams, turn) }
    }
}

enum Turned {}

impl<N: Node> Task for Fused<Turned, N> {
    type Shared = Streams;
    type Own = *const Turn;
    type Output = ();

    const ALIGNS_FRAME: bool = false;

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, first: &Streams, turn: *const Turn) {
        if const { S::LANES > 1 } {
            // SAFETY: the caller vouches for the turn, and each pass is within it.
            unsafe {
                let Turn {
                    rows,
                    columns,
                    is_backwards,
                    mut source,
                    stride,
                    is_first,
                    ahead,
                    mut depth,
                    ..
                } = *turn;
                let (mut top, mut left, last, mut streams) = (0, 0, rows - S::TURNED_ROWS, *first);
                loop {
                    let row =
                        opaque(if is_backwards { last.saturating_sub(top) } else { top.min(last) });
                    let column = opaque(left.min(columns - S::LANES));
                    if let Some([down, across]) = ahead {
                        look_ahead::<S>(first, &*turn, [row + down, column + across]);
                    }
                    let values =
                        isa.load_turned(source.offset(column as isize * stride).add(row), stride);
                    if const { N::FACTS.loads == 1 } || is_first {
                        rows_of_pass::<_, _, 0>(&self.node, isa, &streams, [row, column], values);
                    } else {
                        rows_of_pass::<_, _, 1>(&self.node, isa, &streams, [row, column], values);
                    }
                    left += S::LANES;
                    if left < columns {
                        continue;
                    }
                    (left, top) = (0, top + S::TURNED_ROWS);
                    if top < rows {
                        continue;
                    }
                    (top, depth) = (0, depth - 1);
                    if depth == 0 {
                        break;
                    }
                    let steps = &(*turn).steps;
                    let next = |k: usize| Stream {
                        ptr: streams[k].ptr.wrapping_offset(steps[k]),
                        ..streams[k]
                    };
                    streams = [next(0), next(1), next(2)];
                    source = source.wrapping_byte_offset(steps[usize::from(!is_first)]);
                }
            }
        }
    }
}

/// Asks for the lines of a later pass, which may be in the next band. The hardware follows neither
/// the source nor, once they have left the shared cache, so many rows.
#[inline]
fn look_ahead<S: Simd>(streams: &Streams, turn: &Turn, [row, column]: [usize; 2]) {
    const LINE: usize = CACHE_LINE / size_of::<i32>();
    // An address past the source's last column may have no page, which makes the request slow.
    let (row, column) = match column.checked_sub(turn.columns) {
        Some(column) => (row + S::TURNED_ROWS, column),
        None => (row, column.min(turn.columns - S::LANES)),
    };
    let source = turn.source.wrapping_offset((column as isize).wrapping_mul(turn.stride));
    let source = source.wrapping_add(row | (LINE - 1));
    let (other, output) = (streams[usize::from(turn.is_first)], streams[MOST_STREAMS - 1]);
    for k in 0..S::TURNED_ROWS {
        prefetch(source.wrapping_offset((k as isize).wrapping_mul(turn.stride)));
        prefetch(other.at(row + k, column + LINE));
        prefetch(output.at(row + k, column + LINE));
    }
}

/// # Safety
/// As [`TurnedKernel::run_turned`], for a pass within the turn, whose load `TURNED` has `values`.
#[inline(always)]
unsafe fn rows_of_pass<N: Node, S: Simd, const TURNED: usize>(
    node: &N,
    isa: S,
    streams: &Streams,
    [row, column]: [usize; 2],
    values: [S::Reg; MOST_TURNED],
) {
    // Addresses that move on row by row cost less than a product for each.
    let start =
        |position: usize| Stream { ptr: streams[position].at(row, column), ..streams[position] };
    let (mut cursors, mut k) = ([start(0), start(1), start(2)], 0);
    while k < S::TURNED_ROWS {
        let extent = Extent::new(1, S::LANES, Steps::Adjacent);
        // SAFETY: the caller vouches for these lanes.
        let pass = unsafe { Pass::new(isa, &cursors, N::FACTS.loads, 0, 0, extent) };
        node.run(&Row { pass, turned: values[k], loads_before: Cell::new(TURNED) }, &Root);
        let next = |cursor: Stream| Stream { ptr: cursor.at(1, 0), ..cursor };
        (cursors, k) = ([next(cursors[0]), next(cursors[1]), next(cursors[2])], k + 1);
    }
}

/// Evaluates a node for one row of a pass.
struct Row<S: Simd> {
    pass: Pass<S>,
    /// The lanes of the transposed input.
    turned: S::Reg,
    /// How many loads are left before that one. The optimiser knows it.
    loads_before: Cell<usize>,
}

compute_by_pass!(Row);

impl<'n, S: Simd> Evaluator<'n> for Row<S> {
    #[inline(always)]
    fn load<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> S::Reg {
        if self.loads_before.replace(self.loads_before.get().wrapping_sub(1)) == 0 {
            self.pass.next_input();
            self.turned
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
