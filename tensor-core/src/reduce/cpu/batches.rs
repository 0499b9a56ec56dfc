//! Shares out batches of adjacent results, for the routes that need no plan.

use super::states::{REGISTER_LANES, Results, States};
use super::{Aid, Inputs, Loops, output_bytes};
use crate::cpu::pool;
use crate::cpu::scratch::with_scratch;
use crate::device::reduce::ReduceJob;
use std::ops::Range;

/// How a job is cut up. A unit is a row or a matrix.
pub(super) struct Batches {
    pub units: usize,
    /// The most units in a batch.
    pub batch: usize,
    /// The results of each unit.
    pub width: usize,
    /// The states that a batch needs.
    pub capacity: usize,
    /// A loop that prefetches always goes forwards.
    pub aid: Aid<()>,
}

impl Batches {
    /// Gives `work` the units of each batch, and copies their results to the outputs.
    ///
    /// # Safety
    /// The job is valid for the loops, and has these units and row-major outputs. `work` writes the
    /// results, which have room for whole registers.
    #[inline(always)]
    pub unsafe fn run(
        self,
        loops: &Loops<'_>,
        job: &ReduceJob<'_>,
        inputs: Inputs,
        work: impl Fn(Range<usize>, States, Results<'_>) + Sync,
    ) {
        let Self { units, batch, width, capacity, aid } = self;
        let state_bytes = capacity * loops.state_bytes;
        let nanoseconds = pool::estimate(units * width * job.count, loops.cost);
        let results_len = (batch * width).next_multiple_of(REGISTER_LANES);
        let is_backwards = !aid.prefetches() && inputs.go_backwards(pool::pieces(nanoseconds));
        pool::share_in_turn(units.div_ceil(batch), nanoseconds, is_backwards, &|batches| {
            with_scratch(state_bytes + results_len * output_bytes(job), |scratch| {
                let array = States::new(scratch.wrapping_add(state_bytes), results_len);
                for first in pool::in_turn(batches, is_backwards).map(|number| number * batch) {
                    let (len, mut results) = (batch.min(units - first), loops.results(job, array));
                    work(first..first + len, States::new(scratch, capacity), results);
                    for output in job.outputs {
                        let (size, to) =
                            (output.dtype.size(), output.address((first * width) as isize));
                        // SAFETY: they were just written, and each batch is run once.
                        unsafe {
                            results
                                .array
                                .next_slot(size)
                                .copy_to_nonoverlapping(to, len * width * size)
                        };
                    }
                }
            })
        });
    }
}
