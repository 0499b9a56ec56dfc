//! How much the inputs of a job are, and so where.

use crate::cpu::overlap::distinct_inputs;
use crate::cpu::{Footprint, Tuning, order};
use crate::device::reduce::ReduceJob;

/// Totals over the inputs. Beyond a core's own caches, it leaves out small inputs, and counts each element once.
#[derive(Clone, Copy)]
pub(super) struct Inputs {
    pub count: usize,
    pub bytes: usize,
    /// The size of one element of each, together.
    pub element_bytes: usize,
    /// The size of the largest element.
    pub widest: usize,
    pub footprint: Footprint,
}

impl Inputs {
    const NONE: Self =
        Self { count: 0, bytes: 0, element_bytes: 0, widest: 0, footprint: Footprint::Core };

    #[inline]
    pub fn of(job: &ReduceJob<'_>) -> Self {
        let all = (job.inputs.iter())
            .fold(Self::NONE, |all, view| all.with(view.layout.len(), view.dtype.size()));
        if all.bytes < Footprint::CORE_BYTES { all } else { Self::of_large(job) }
    }

    #[inline(never)]
    fn of_large(job: &ReduceJob<'_>) -> Self {
        let mut own = Self::NONE;
        for view in distinct_inputs(job.inputs) {
            let (len, size) = (view.layout.distinct_len(), view.dtype.size());
            if len * size * job.inputs.len() >= Footprint::CORE_BYTES {
                own = own.with(len, size);
            }
        }
        Self { footprint: Footprint::of(own.bytes), ..own }
    }

    #[inline]
    fn with(self, len: usize, size: usize) -> Self {
        Self {
            count: self.count + 1,
            bytes: self.bytes.saturating_add(len * size),
            element_bytes: self.element_bytes + size,
            widest: self.widest.max(size),
            ..self
        }
    }

    /// Whether they are far enough away to be prefetched, if they are taken in rows of this length.
    /// The hardware does not follow the loop's turns among short rows, so those gain sooner.
    #[inline]
    pub fn are_far(self, columns: usize) -> bool {
        const LONG: usize = 384;
        let from =
            || (Tuning::current().shared_mebibytes << 20) / LONG * columns.clamp(LONG / 3, LONG);
        match self.footprint {
            Footprint::Core => false,
            Footprint::Shared => self.bytes >= from(),
            Footprint::Memory => true,
        }
    }

    /// Whether it is the turn of a job that does not prefetch to start from its last elements.
    pub fn go_backwards(self, pieces: usize) -> bool {
        order::can_turn(pieces, self.footprint) && order::goes_backwards(self.bytes)
    }
}
