//! Reduces the middle axes of row-major inputs, where those make a stack of small matrices. Starting
//! and finishing each as a tile would take longer than going down its columns.
//!
//! The loop takes whole passes, so each row is the padding of the one before. The states of a matrix
//! likewise overwrite the padding of the last, which leaves a batch of them in the order of the results.

use super::batches::Batches;
use super::columns::sweep_unpadded;
use super::form::TILE;
use super::kernel::{Direction, LEAST_RUN, Sweep};
use super::states::{REGISTER_LANES, Results, States, Work};
use super::streams::Rows;
use super::{Ahead, Aid, Inputs, Loops, axes, input_bytes};
use crate::cpu::isa::Supported;
use crate::cpu::repertoire::LONG_FROM;
use crate::cpu::stream::{Stream, shift};
use crate::device::reduce::{Lines, ReduceJob};
use std::ops::Range;

/// The most results in a batch of matrices, and the most columns in one. Tiles of more would cut runs
/// short.
const BATCH: usize = TILE / LEAST_RUN;
/// Smaller matrices are copied side by side in less time than it takes to call the loop for each.
const SMALLEST: usize = 128;
/// The fewest matrices narrower than a pass that repay copying the last, to pad it.
const FEWEST_NARROW: usize = 8;
/// The most bytes in that copy.
const MOST_PADDED_BYTES: usize = 16 << 10;
/// The most rows of a lone matrix that is not dense, since a column takes a pass for each.
const MOST_SPREAD: usize = 128;

/// The stack, if the job is one that suits. Its sums are then in the order that tiles would give.
#[inline]
pub(super) fn of<'a>(job: &ReduceJob<'a>, loops: &Loops<'_>) -> Option<(Lines, Rows<'a>)> {
    let (results, pass) = (&job.outputs[0].layout, loops.lanes);
    let pairs = || results.shape().iter().zip(job.shape);
    let inner = pairs().rev().take_while(|(own, whole)| own == whole).map(|axis| axis.0).product();
    let outer = pairs().take_while(|(own, whole)| own == whole).map(|axis| axis.0).product();
    let (lines, area) = (Lines { outer, len: job.count, inner }, job.count.saturating_mul(inner));
    let can_pad = || {
        // Tiles would take other narrow matrices in another order.
        let keeps_order = || match outer {
            1 => axes::goes_by_rows(loops, [lines.len, inner]),
            _ => outer >= FEWEST_NARROW && axes::packs(loops, lines),
        };
        let can_copy = || area * input_bytes(job) <= MOST_PADDED_BYTES;
        !loops.calls_host && (inner > pass || (can_copy() && keeps_order()))
    };
    // The padding is computed too, as it is in the tile of a lone matrix.
    let narrowest = pass / 4 * if loops.cost < LONG_FROM { 1 } else { 3 };
    let suits = lines.len > 1
        && (outer == 1 || (area >= SMALLEST && inner >= narrowest))
        && area <= TILE
        && (2..=BATCH).contains(&inner)
        && lines.count() == results.len()
        && job.outputs.iter().all(|view| view.layout.is_row_major())
        && (inner.is_multiple_of(pass) || can_pad());
    if !suits {
        return None;
    }
    let rows = match Rows::dense(job, inner) {
        None if outer == 1 && lines.len <= MOST_SPREAD => Rows::broadcast(job, inner, pass),
        dense => dense,
    };
    Some((lines, rows?))
}

/// # Safety
/// The job is valid for the loops, and is [`of`] these lines and rows.
#[inline(never)]
pub(super) unsafe fn run(
    loops: &Loops<'_>,
    isa: Supported,
    job: &ReduceJob<'_>,
    lines: Lines,
    all: &Rows<'_>,
) {
    let (Lines { outer, len: rows, inner }, direction) = (lines, Direction::DownColumns);
    let (columns, inputs) = (inner.next_multiple_of(loops.lanes), Inputs::of(job));
    let batch = (BATCH / inner).min(TILE / (rows * inner)).min(outer);
    let capacity = (batch * inner).next_multiple_of(REGISTER_LANES)
        + direction.levels(rows, columns, loops.lanes) * columns;
    let aid = Aid::of(None, || Ahead::pays_for(loops, inputs, direction, inner));
    let work = |matrices: Range<usize>, states: States, results: Results<'_>| {
        let len = matrices.len() * inner;
        let Range { start, end } = matrices;
        let sweep_each = move |streams: &mut [Stream]| {
            for (number, matrix) in (start..end).enumerate() {
                let aid =
                    aid.with(|| Ahead::of_matrix(loops, streams.iter().copied(), [rows, inner]));
                let sweep =
                    Sweep::new([rows, columns], direction, states.skip(number * inner), aid);
                // SAFETY: all the matrices but the last of the job are followed by more than their padding.
                unsafe {
                    if matrix + 1 == outer && columns > inner {
                        sweep_unpadded(loops, isa, streams, &Sweep { columns: inner, ..sweep });
                    } else {
                        loops.kernel.sweep(isa, streams, &sweep);
                        shift(streams, rows, 0);
                    }
                }
            }
        };
        // SAFETY: these matrices are in each input, and the arrays were sized for a batch.
        unsafe {
            all.with_streams(isa, start * rows..end * rows, sweep_each);
            if !len.is_multiple_of(REGISTER_LANES) {
                (loops.combine)(isa, &states.skip(len), &Work::Clear(REGISTER_LANES));
            }
            (loops.combine)(isa, &states, &Work::Finish { len, results });
        }
    };
    let batches = Batches { units: outer, batch, width: inner, capacity, aid };
    // SAFETY: passed on from the caller.
    unsafe { batches.run(loops, job, inputs, work) }
}
