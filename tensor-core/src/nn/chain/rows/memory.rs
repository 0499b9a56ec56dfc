//! What a chain that is too large for a core's caches does about memory.

use super::place::{Home, Place};
use super::{Call, PASS, Plan};
use crate::cpu::aligned::is_even;
use crate::cpu::{Footprint, Tuning};
use crate::nn::chain::program::Program;
use crate::reduce::cpu::Ahead;

/// Fewer elements than this are likely to be in the second-level cache already.
pub const PREFETCH_FROM: usize = 32 << 10;
/// Shorter rows bypass the cache only if they are [even](is_even), or their ends would dominate.
const SHORTEST_UNEVEN_ROW: usize = 1024;

impl Plan<'_> {
    /// Decides what to prefetch, and whether to store past the cache, for operands of `len` elements.
    pub(super) fn plan_memory(&mut self, program: &Program<'_>, len: usize, is_in_place: bool) {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for stage in program.stages {
            for position in stage.operands.clone() {
                let place = self.places[position];
                let list = if position < stage.outputs_from() { &mut inputs } else { &mut outputs };
                if place.home == Home::Memory
                    && place.stream.row_stride != 0
                    && !list.contains(&place)
                {
                    list.push(place);
                }
            }
        }
        let bytes: usize = inputs.iter().chain(&outputs).map(|place| place.stream.step).sum();
        let is_matrix = |place: &&Place| {
            place.stream.row_stride.unsigned_abs() >= self.columns * place.stream.step.max(1)
        };
        self.bypass_cache = Footprint::of(bytes.saturating_mul(len)) == Footprint::Memory
            && !is_in_place
            && self.columns >= PASS
            && (self.columns >= SHORTEST_UNEVEN_ROW
                || outputs.iter().filter(is_matrix).all(|place| is_even(&place.stream)));

        let has_one_input = inputs.iter().filter(is_matrix).count() == 1;
        let maps_prefetch_from = Tuning::current().chain_prefetch_from[usize::from(!has_one_input)];

        // The next batch of the inputs, and then this batch of the outputs.
        let next =
            |place: Place| Place { stream: place.at(self.batch, std::ptr::null_mut()), ..place };
        let outputs = outputs.into_iter().filter(|_| !self.bypass_cache);
        let is_dense =
            |place: &Place| place.stream.row_stride == (self.columns * place.stream.step) as isize;
        let mut wanted = inputs.into_iter().map(next).chain(outputs).filter(is_dense);
        let costs = self.calls.iter().enumerate().filter_map(|(number, call)| match call {
            Call::Reduce { loops, .. } if Ahead::suits(loops.cost) => Some((loops.cost, number)),
            _ => None,
        });
        if let (Some((_, call)), Some(first)) = (costs.max(), wanted.next()) {
            self.ahead = Some((call, [first, wanted.next().unwrap_or(first)]));
        } else if bytes.saturating_mul(len) >= maps_prefetch_from {
            self.lookahead = Some([self.batch as u16, 0]);
        }
    }
}
