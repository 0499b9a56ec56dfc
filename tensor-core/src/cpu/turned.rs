//! The fused loop of a light formula with a transposed input, which it turns in registers.

use super::cache::{CACHE_LINE, prefetch};
use super::fused::Fused;
use super::isa::Supported;
use super::light::{MOST_STREAMS, Streams, moved, run_pass, source_size};
use super::stream::Stream;
use crate::Node;
use tensor_ir::lanes::{MOST_TURNED, Simd, Task, WIDE_TURNED, opaque, turned_rows};

/// The rows of a pass, on a back end with so many lanes, if the source has elements of `size` bytes.
#[inline(always)]
pub const fn height(lanes: usize, size: usize) -> usize {
    if size == 8 { WIDE_TURNED } else { turned_rows(lanes) }
}

/// One call of the loop.
#[derive(Clone, Copy)]
pub struct Turn {
    /// At least the [`height`] of a pass.
    pub rows: usize,
    /// At least the lanes of one register. On both axes, a ragged end overlaps the pass before.
    pub columns: usize,
    /// Whether the loop takes its bands, each one pass high, from the last to the first.
    pub is_backwards: bool,
    /// Whether the transposed input is the node's first load, rather than its second.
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
    /// As [`Kernel::run_loop`](super::kernel::Kernel::run_loop), on a back end that can turn elements of
    /// the [`source_size`], and the node [`suits`](super::light::suits). The source's columns are adjacent elements.
    unsafe fn run_turned(&self, isa: Supported, streams: &Streams, turn: &Turn);
}

impl<N: Node> TurnedKernel for N {
    unsafe fn run_turned(&self, isa: Supported, streams: &Streams, turn: &Turn) {
        // SAFETY: the caller's promise is what the task requires.
        unsafe { isa.enter_simd(Fused::<Turned, _>::of(self), streams, turn) }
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
        if const { S::TURNS_WIDE || !N::FACTS.is_wide } {
            // SAFETY: passed on from the caller.
            unsafe { sweep(&self.node, isa, first, &*turn) }
        }
    }
}

/// # Safety
/// As [`TurnedKernel::run_turned`].
#[inline(always)]
unsafe fn sweep<N: Node, S: Simd>(node: &N, isa: S, first: &Streams, turn: &Turn) {
    let Turn { rows, columns, is_backwards, is_first, ahead, mut depth, .. } = *turn;
    let height = const { height(S::LANES, source_size(&N::FACTS)) };
    let (last_row, last_column) = (rows - height, columns - S::LANES);
    let (top, direction) = if is_backwards { (last_row, usize::MAX) } else { (0, 1) };
    // One set of addresses that moves on pass by pass leaves registers to the strides.
    let (mut streams, mut row, mut column) = (moved(first, top, 0), 0, 0);
    let end = moved(first, last_row.wrapping_mul(direction), last_column);
    let to_next = |k: usize| {
        turn.steps[k].wrapping_add(first[k].ptr.addr().wrapping_sub(end[k].ptr.addr()) as isize)
    };
    let to_next = [to_next(0), to_next(1), to_next(2)];
    loop {
        if let Some([down, across]) = ahead {
            let place = [opaque(row) + down, column + across];
            look_ahead(first, [S::LANES, source_size(&N::FACTS)], columns, place);
        }
        // SAFETY: the pass is within the turn.
        unsafe {
            let [source, ..] = streams;
            let values = if const { N::FACTS.is_wide } {
                isa.load_turned_wide(source.ptr.cast(), source.step as isize >> 3)
            } else {
                isa.load_turned(source.ptr.cast(), source.step as isize >> 2)
            };
            if const { N::FACTS.loads == 1 } || is_first {
                rows_of_pass::<_, _, 0>(node, isa, streams, values);
            } else {
                rows_of_pass::<_, _, 1>(node, isa, streams, values);
            }
        }
        if column < last_column {
            let across = S::LANES.min(last_column - column);
            (streams, column) = (moved(&streams, 0, across), opaque(column + across));
        } else if row < last_row {
            let down = height.min(last_row - row);
            streams = moved(&streams, down.wrapping_mul(direction), last_column.wrapping_neg());
            (row, column) = (row + down, 0);
        } else if depth > 1 {
            let next =
                |k: usize| Stream { ptr: streams[k].ptr.wrapping_offset(to_next[k]), ..first[k] };
            (streams, row, column, depth) = ([next(0), next(1), next(2)], 0, 0, depth - 1);
        } else {
            break;
        }
    }
}

/// Asks for the lines of a later pass, which may be in the next band. The hardware follows neither
/// the source nor, once they have left the shared cache, so many rows.
#[inline(always)]
fn look_ahead(
    [source, other, last]: &Streams,
    [lanes, size]: [usize; 2],
    columns: usize,
    [row, column]: [usize; 2],
) {
    let (line, height) = (CACHE_LINE / size, height(lanes, size));
    // An address past the source's last column may have no page, which makes the request slow.
    let (row, column) = match column.checked_sub(columns) {
        Some(column) => (row + height, column),
        None => (row, column.min(columns - lanes)),
    };
    let lines = |mut first: *const u8, bytes_apart: isize| {
        let mut left = height / 4;
        while left > 0 {
            for _ in 0..4 {
                prefetch(first);
                first = first.wrapping_offset(bytes_apart);
            }
            // Unrolled, this would be larger than the rest of the loop.
            left = opaque(left - 1);
        }
    };
    lines(source.at(row | (line - 1), column), source.step as isize);
    lines(other.at(row, column + line), other.row_stride);
    if last.ptr != other.ptr {
        lines(last.at(row, column + line), last.row_stride);
    }
}

/// # Safety
/// As [`TurnedKernel::run_turned`], for one pass from the start of the streams. `TURNED` is the number
/// of the transposed load.
#[inline(always)]
unsafe fn rows_of_pass<N: Node, S: Simd, const TURNED: usize>(
    node: &N,
    isa: S,
    streams: Streams,
    values: [S::Reg; MOST_TURNED],
) {
    let (mut cursors, mut k) = (streams, 0);
    while k < const { height(S::LANES, source_size(&N::FACTS)) } {
        // SAFETY: the caller vouches for these lanes.
        unsafe { run_pass::<_, _, TURNED>(node, isa, [cursors[1], cursors[2]], 0, values[k]) };
        (cursors, k) = (moved(&cursors, 1, 0), k + 1);
    }
}
