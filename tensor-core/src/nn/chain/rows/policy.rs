//! How a chain suits the caches. None of it changes a result.

use super::Groups;
use super::plan::{Home, Place, Places};
use super::turn::{PREFETCHED, Sizes};
use crate::cpu::aligned::is_even;
use crate::cpu::isa::Supported;
use crate::cpu::stream::Stream;
use crate::cpu::{Footprint, Tuning};
use crate::nn::chain::program::Program;
use crate::reduce::cpu::REGISTER_LANES;

/// The most rows in a batch, if the steps go one by one and if they overlap.
const BATCH_ROWS: [usize; 2] = [4 * REGISTER_LANES, 2 * REGISTER_LANES];
/// Elements in a batch. Each call has its cost, but larger ones leave the first-level cache.
const BATCH_ELEMENTS: usize = 4 << 10;
/// A lone matrix is asked for again from here, in case it has left the first-level cache.
const AHEAD_AGAIN: usize = 512;

/// From so many passes in a row, those that the steps lag by have left the first-level cache.
const LONG_ROW: usize = 96;

/// The back end for a chain, up to `isa`.
#[inline(always)]
pub fn back_end(
    isa: Supported,
    program: &Program<'_>,
    [rows, columns]: [usize; 2],
    sizes: Sizes,
) -> Supported {
    /// A pass of an input and one of the result, unless they are halves.
    const BYTES_IN_PASSES: usize = 2 * 128;
    let narrows = columns >= LONG_ROW * sizes.lanes
        && !sizes.is_heavy
        && Tuning::current().narrows_far_chains
        && Footprint::of(program.bytes()) == Footprint::Memory
        && program.bytes() / (rows * columns) * sizes.lanes == BYTES_IN_PASSES;
    if narrows { isa.at_most_avx2() } else { isa }
}

#[derive(Clone, Copy)]
pub struct Policy {
    /// Rows that go through a step together.
    pub batch: usize,
    /// Whether the steps lag and share a loop, rather than take each batch one by one.
    pub overlaps: bool,
    /// Whether that loop prefetches.
    pub is_far: bool,
    is_heavy: bool,
    is_in_memory: bool,
}

impl Policy {
    #[inline(always)]
    pub fn of(
        program: &Program<'_>,
        [rows, columns]: [usize; 2],
        Sizes { lanes, is_heavy, .. }: Sizes,
        isa: Supported,
        groups: Option<Groups>,
    ) -> Self {
        let (tuning, bytes) = (Tuning::current(), program.bytes());
        let is_in_memory = Footprint::of(bytes) == Footprint::Memory;
        let is_far =
            is_in_memory || bytes >> 20 >= tuning.chain_far_mebibytes[usize::from(is_heavy)];
        // In the cache, light steps are faster one by one: all but the first find the batch in its first level.
        let overlaps = (is_heavy || is_far) && columns >= lanes && rows > 2 && isa.lanes() > 1;
        // Overlapping steps have several batches in the cache.
        let elements = BATCH_ELEMENTS / 4 * if overlaps { 3 } else { 4 };
        let batch = (elements / columns).clamp(1, BATCH_ROWS[usize::from(overlaps)]);
        // Whole registers of results are the quickest to finish.
        let batch =
            if batch > REGISTER_LANES { batch / REGISTER_LANES * REGISTER_LANES } else { batch };
        // A group is whole batches.
        let batch = groups.map_or(batch.min(rows), |groups| groups.rows.min(1 << batch.ilog2()));
        Self { batch, overlaps, is_far: is_far && overlaps, is_heavy, is_in_memory }
    }

    /// The position of the result, if it should be stored past the cache. All rows of a batch then need
    /// the same [lead](super::turn::Turn::lead), which a pass in parts cannot have: the first part
    /// would replace what is kept for the others.
    pub fn bypassing(&self, places: &[Place], isa: Supported, lanes: usize) -> Option<usize> {
        let result = places.iter().position(|place| place.home == Home::Output)?;
        let can_lead =
            4 * isa.lanes() >= lanes && (self.batch == 1 || is_even(&places[result].stream));
        (self.is_in_memory && can_lead).then_some(result)
    }

    /// Points `prefetched` ahead of the first matrices, as the first step to touch each has it.
    pub fn choose_prefetched(
        &self,
        places: &[Place],
        columns: usize,
        bypassing: Option<usize>,
        prefetched: &mut [Place; PREFETCHED],
    ) {
        let mut matrices = Places::new();
        for (position, place) in places.iter().enumerate() {
            if place.is_matrix()
                && place.stream.row_stride != 0
                && bypassing != Some(position)
                && matrices.iter().all(|other| other.stream != place.stream)
            {
                matrices.push(*place);
            }
        }
        let furthest = Tuning::current().chain_ahead[usize::from(self.is_heavy)]
            / matrices.len().clamp(1, PREFETCHED);
        for (k, (slot, place)) in prefetched.iter_mut().zip(matrices.iter().cycle()).enumerate() {
            let ahead = if k < matrices.len() { furthest } else { AHEAD_AGAIN.min(furthest / 2) };
            let ptr = match place.stream.row_stride == (columns * place.stream.step) as isize {
                true => place.stream.at(0, ahead),
                false => place.stream.at(ahead / columns, ahead % columns),
            };
            *slot = Place { stream: Stream { ptr, ..place.stream }, ..*place };
        }
    }
}
