//! Reduces the last axes of row-major inputs, which needs no plan and no tiles.

use super::states::{REGISTER_LANES, States};
use super::tiling::TILE;
use super::{Ahead, Loops, output_bytes};
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::cpu::scratch::with_scratch;
use crate::cpu::stream::Stream;
use crate::device::reduce::ReduceJob;
use smallvec::SmallVec;
use std::ops::Range;

/// The most rows in one call of the loop.
const BATCH: usize = 64;

/// Whether each result comes from one row of adjacent elements, at least `lanes` long. A row longer
/// than a tile may be worth sharing among threads.
#[inline]
pub(super) fn fits(job: &ReduceJob<'_>, lanes: usize) -> bool {
    let results = &job.outputs[0].layout;
    let kept = results.shape().iter().zip(job.shape).take_while(|(own, whole)| own == whole);
    let len = results.len() * job.count;
    (lanes..=TILE).contains(&job.count)
        && kept.map(|(len, _)| len).product::<usize>() == results.len()
        && job.inputs.iter().all(|view| view.layout.is_row_major() && view.layout.len() == len)
        && job.outputs.iter().all(|view| view.layout.is_row_major())
}

/// # Safety
/// The job is valid for the loops, and [`fits`].
#[inline(always)]
pub(super) unsafe fn run(loops: &Loops<'_>, isa: Supported, job: &ReduceJob<'_>) {
    // SAFETY: the caller's promise, and each row is run once.
    unsafe {
        match job.outputs[0].layout.len() {
            // Inlined, this has the fold's sizes as constants.
            1 => run_rows(loops, isa, job, 0..1, 1),
            rows => share_rows(loops, isa, job, rows),
        }
    }
}

/// # Safety
/// As [`run`], for a job of so many rows.
unsafe fn share_rows(loops: &Loops<'_>, isa: Supported, job: &ReduceJob<'_>, rows: usize) {
    let batch = (TILE / job.count).min(BATCH).min(rows);
    pool::share(rows.div_ceil(batch), loops.estimate(job), &|batches| {
        let rows = batches.start * batch..rows.min(batches.end * batch);
        // SAFETY: the caller's promise, and each batch is run once.
        unsafe { run_rows(loops, isa, job, rows, batch) }
    });
}

/// # Safety
/// As [`run`], and nothing else writes the results of these rows.
#[inline(always)]
unsafe fn run_rows(
    loops: &Loops<'_>,
    isa: Supported,
    job: &ReduceJob<'_>,
    rows: Range<usize>,
    batch: usize,
) {
    let (capacity, state_bytes) = loops.room_for_rows([batch, job.count]);
    let results_len = batch.next_multiple_of(REGISTER_LANES);
    with_scratch(
        state_bytes + results_len * output_bytes(job),
        #[inline(always)]
        |scratch| {
            let states = States::new(scratch, capacity);
            let results = States::new(scratch.wrapping_add(state_bytes), results_len);
            let mut first = rows.start;
            while first < rows.end {
                let len = batch.min(rows.end - first);
                let mut streams = SmallVec::<[Stream; 32]>::new();
                for view in job.inputs {
                    let (step, ptr) =
                        (view.dtype.size(), view.address((first * job.count) as isize));
                    streams.push(Stream { ptr, step, row_stride: (job.count * step) as isize });
                }
                let (ahead, mut results) = (Ahead::NOTHING, loops.results(job, results));
                // SAFETY: these rows are in each operand, and the arrays were sized for a batch.
                unsafe {
                    loops.reduce_rows(isa, &streams, [len, job.count], ahead, states, results);
                    for output in job.outputs {
                        let (size, to) = (output.dtype.size(), output.address(first as isize));
                        match len * size {
                            4 => results.array.next_slot(size).copy_to_nonoverlapping(to, 4),
                            bytes => {
                                results.array.next_slot(size).copy_to_nonoverlapping(to, bytes)
                            }
                        }
                    }
                }
                first += len;
            }
        },
    );
}
