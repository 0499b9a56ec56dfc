//! Reduces the middle axes of row-major inputs, where those make a stack of small matrices. Starting
//! and finishing each as a tile would take longer than going down its columns.
//!
//! The loop takes whole passes, so each row is the padding of the one before. The states of a matrix
//! likewise overwrite the padding of the last, which leaves a batch of them in the order of the results.

use super::batches::{Batches, Streams, are_dense, push_streams};
use super::columns::sweep_unpadded;
use super::form::TILE;
use super::kernel::{Direction, LEAST_RUN, Sweep};
use super::states::{REGISTER_LANES, Results, States, Work};
use super::{Ahead, Aid, Inputs, Loops, axes, input_bytes};
use crate::cpu::isa::Supported;
use crate::cpu::kernel::LONG_FROM;
use crate::cpu::stream::{Steps, shift};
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

/// The stack, if the job is one that suits. Its sums are then in the order that tiles would give.
#[inline]
pub(super) fn of(job: &ReduceJob<'_>, loops: &Loops<'_>) -> Option<Lines> {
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
        && are_dense(job.inputs, outer * area)
        && job.outputs.iter().all(|view| view.layout.is_row_major())
        && (inner.is_multiple_of(pass) || can_pad());
    suits.then_some(lines)
}

/// # Safety
/// The job is valid for the loops, and is [`of`] these lines.
#[inline(never)]
pub(super) unsafe fn run(loops: &Loops<'_>, isa: Supported, job: &ReduceJob<'_>, lines: Lines) {
    let (Lines { outer, len: rows, inner }, direction) = (lines, Direction::DownColumns);
    let (columns, inputs) = (inner.next_multiple_of(loops.lanes), Inputs::of(job));
    let batch = (BATCH / inner).min(TILE / (rows * inner)).min(outer);
    let capacity = (batch * inner).next_multiple_of(REGISTER_LANES)
        + direction.levels(rows, columns, loops.lanes) * columns;
    let aid = Aid::of(None, || Ahead::pays_for(loops, inputs, direction, inner));
    let work = |matrices: Range<usize>, states: States, results: Results<'_>| {
        let (len, mut streams) = (matrices.len() * inner, Streams::new());
        push_streams(&mut streams, job.inputs, matrices.start * rows, inner);
        // SAFETY: these matrices are in each input, and all but the last of the job are followed by more
        // than their padding. The arrays were sized for a batch.
        unsafe {
            for (number, matrix) in matrices.enumerate() {
                let aid =
                    aid.with(|| Ahead::of_matrix(loops, streams.iter().copied(), [rows, inner]));
                let (states, steps, positions) =
                    (states.skip(number * inner), Steps::Spread, [0, 1, 0]);
                let sweep = Sweep { rows, columns, direction, steps, positions, states, aid };
                if matrix + 1 == outer && columns > inner {
                    sweep_unpadded(loops, isa, &mut streams, &Sweep { columns: inner, ..sweep });
                } else {
                    loops.kernel.sweep(isa, &streams, &sweep);
                    shift(&mut streams, rows, 0);
                }
            }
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
