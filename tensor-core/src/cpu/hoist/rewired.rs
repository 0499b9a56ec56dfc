//! Gives the loop of a formula the streams of a job whose inputs are others.

use super::MOST_OPERANDS;
use super::plan::{Plan, members};
use super::record::{MOST_COSTLY, Source};
use crate::cpu::isa::Supported;
use crate::cpu::kernel::Kernel;
use crate::cpu::scratch::Line;
use crate::cpu::stream::{Extent, MAX_LANES, Stream};
use crate::engine::job::Job;
use smallvec::SmallVec;
use std::mem::MaybeUninit;

/// The loop of a formula, as one whose inputs are the values that it is given and then the inputs that it
/// still needs.
pub struct Rewired<'a> {
    kernel: &'a dyn Kernel,
    /// A bit for each of the formula's own inputs that it still needs.
    pub kept_inputs: u64,
    /// How many inputs it has.
    pub inputs: usize,
    /// See [`Extent::hoisted`].
    pub skipped: u32,
    /// For each stream of the formula's loop, the position of its own. The others are of no use.
    positions: SmallVec<[Option<u8>; MOST_OPERANDS + MOST_COSTLY]>,
}

impl<'a> Rewired<'a> {
    pub fn new(kernel: &'a dyn Kernel, plan: &Plan<'_>, job: &Job<'_>) -> Self {
        let number = |id: usize| plan.steps[id].number.expect("it is costly");
        let skipped = members(plan.skipped()).fold(0u32, |all, id| all | 1 << number(id));
        let mut kept_inputs = (1 << job.inputs.len()) - 1;
        for (id, step) in plan.steps.iter().enumerate() {
            if let (Source::Input(position), 0) = (step.source, plan.kept >> id & 1) {
                kept_inputs ^= 1 << position;
            }
        }
        let operands = job.inputs.len() + job.outputs.len();
        let len = operands + (u32::BITS - skipped.leading_zeros()) as usize;
        let mut positions = SmallVec::from_elem(None, len);
        let given = members(plan.given).map(|id| len - 1 - usize::from(number(id)));
        let own = given.chain(members(kept_inputs)).chain(job.inputs.len()..operands);
        own.zip(0..).for_each(|(stream, position)| positions[stream] = Some(position));
        let inputs = (plan.given.count_ones() + kept_inputs.count_ones()) as usize;
        Self { kernel, kept_inputs, inputs, skipped, positions }
    }
}

impl Kernel for Rewired<'_> {
    unsafe fn run_loop(&self, isa: Supported, streams: &[Stream], extent: &Extent) {
        static ZEROS: [Line; MAX_LANES * 8 / size_of::<Line>()] = [Line([0; _]); _];
        let unused = Stream { ptr: ZEROS.as_ptr().cast_mut().cast(), step: 0, row_stride: 0 };
        let mut all = [const { MaybeUninit::uninit() }; MOST_OPERANDS + MOST_COSTLY];
        for (stream, position) in all.iter_mut().zip(&self.positions) {
            stream.write(position.map_or(unused, |position| streams[usize::from(position)]));
        }
        // SAFETY: each was written. Zeros are a pass of any type, and reach no result.
        unsafe {
            let all = all[..self.positions.len()].assume_init_ref();
            self.kernel.run_loop(isa, all, &Extent { hoisted: self.skipped, ..*extent });
        }
    }
}
