//! Gives the loop of a formula the streams of a job whose inputs are others.

use super::MOST_OPERANDS;
use super::plan::{Plan, members};
use super::record::{MOST_COSTLY, Source};
use crate::cpu::isa::Supported;
use crate::cpu::kernel::Kernel;
use crate::cpu::scratch::Line;
use crate::cpu::stream::{Extent, MAX_LANES, Stream};
use std::mem::MaybeUninit;

const MOST_STREAMS: usize = MOST_OPERANDS + MOST_COSTLY;

/// The loop of a formula, as one whose inputs are the values that it is given and then the inputs that it
/// still needs.
pub struct Rewired<'a, K: ?Sized> {
    pub kernel: &'a K,
    /// A bit for each of the formula's own inputs that it still needs.
    pub kept_inputs: u64,
    /// How many inputs it has.
    pub inputs: usize,
    /// See [`Extent::hoisted`].
    pub skipped: u32,
    /// How many streams the formula's loop has.
    len: usize,
    /// For each of those, the position of its own. The others are of no use.
    positions: [Option<u8>; MOST_STREAMS],
}

impl<'a, K: ?Sized> Rewired<'a, K> {
    /// For a formula of so many loads and stores.
    #[inline]
    pub fn new(kernel: &'a K, plan: &Plan<'_>, [loads, stores]: [usize; 2]) -> Self {
        let (mut skipped, mut kept_inputs) = (0u32, (1 << loads) - 1);
        for (_, step) in plan.steps.iter().enumerate().filter(|(id, _)| plan.kept >> id & 1 == 0) {
            match (step.source, step.number) {
                (Source::Input(position), _) => kept_inputs ^= 1 << position,
                (_, Some(number)) => skipped |= 1 << number,
                _ => {}
            }
        }
        let len = loads + stores + (u32::BITS - skipped.leading_zeros()) as usize;
        let (mut positions, mut own) = ([None; MOST_STREAMS], 0);
        let mut connect = |stream: usize| (positions[stream], own) = (Some(own), own + 1);
        let number = |id: usize| usize::from(plan.steps[id].number.expect("it is costly"));
        members(plan.given).for_each(|id| connect(len - 1 - number(id)));
        members(kept_inputs).for_each(&mut connect);
        (loads..loads + stores).for_each(connect);
        Self { kernel, kept_inputs, inputs: usize::from(own) - stores, skipped, len, positions }
    }

    /// Lends `work` the streams of the formula's loop. Those of no use are a pass of zeros, which are
    /// elements of any type and reach no result.
    #[inline(always)]
    pub fn with_streams(&self, own: &[Stream], work: impl FnOnce(&[Stream])) {
        static ZEROS: [Line; MAX_LANES * 8 / size_of::<Line>()] = [Line([0; _]); _];
        let unused = Stream { ptr: ZEROS.as_ptr().cast_mut().cast(), step: 0, row_stride: 0 };
        let mut all = [const { MaybeUninit::uninit() }; MOST_STREAMS];
        for (stream, &position) in all.iter_mut().zip(&self.positions[..self.len]) {
            stream.write(position.map_or(unused, |position| own[usize::from(position)]));
        }
        // SAFETY: each was written.
        work(unsafe { all[..self.len].assume_init_ref() });
    }
}

impl Kernel for Rewired<'_, dyn Kernel + '_> {
    unsafe fn run_loop(&self, isa: Supported, streams: &[Stream], extent: &Extent) {
        assert!(isa.lanes() > 1, "the portable loop loads no hoisted values");
        let extent = &Extent { hoisted: self.skipped, ..*extent };
        // SAFETY: passed on from the caller.
        self.with_streams(streams, |all| unsafe { self.kernel.run_loop(isa, all, extent) });
    }
}
