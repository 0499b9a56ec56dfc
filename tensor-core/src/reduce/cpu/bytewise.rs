//! Long runs of a fold whose values and states are all single bytes. Like
//! [the loop of such a map](crate::cpu::bytewise), it is scalar code that the compiler turns into byte
//! instructions, with four times the lanes.

use super::states::{Byte, machine};
use crate::cpu::bytewise::{self, Element};
use crate::cpu::stream::Stream;
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::Slots;
use std::cell::Cell;
use tensor_ir::lanes::{Scalar, Simd};

/// The passes of a shorter run take less time than merging the lanes of its bytes.
pub const SHORTEST_RUN: usize = 16;
/// Shorter rows from memory need the prefetches of the usual loop.
pub const SHORTEST_FAR_ROW: usize = 2 << 10;

/// Whether a fold can run here. Its state is then an extreme or a truth, which no order or
/// repetition of the values changes.
pub const fn suits<F: Fold<Reducer = R>, R: Reducer>() -> bool {
    bytewise::suits(&F::FACTS) && F::FACTS.stores == 0 && R::State::BYTES == 1
}

/// The state of `len` elements from `start` on, in every lane.
///
/// # Safety
/// It [`suits`] the fold, which has an adjacent stream with those elements for each load.
#[inline(always)]
pub unsafe fn fold_run<F: Fold<Reducer = R>, R: Reducer, S: Simd>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    start: [usize; 2],
    len: usize,
) -> <R::State as Slots>::Of<S::Reg> {
    // A state that is kept in a byte tells the compiler how narrow its lanes can be.
    let (m, mut state) = (machine(Scalar), Byte(Scalar, 0));
    R::State::write(R::identity(&m), &mut state);
    for lane in 0..len {
        let stored = Cell::new(0);
        // SAFETY: the caller's promise.
        let values = fold.values(&unsafe { Element::new(streams, start, lane, &stored) });
        R::State::write(R::accumulate(&m, R::State::read(&mut state), values, 0), &mut state);
    }
    R::State::read(&mut Byte(isa, state.1))
}
