//! Long runs, and wide columns, of a fold whose operands and states are all single bytes. Like
//! [the loop of such a map](crate::cpu::bytewise), it is scalar code that the compiler turns into byte
//! instructions, with four times the lanes.

pub use crate::cpu::bytewise::LANES;

use super::states::{Byte, States, machine};
use crate::cpu::bytewise::{self, Element};
use crate::cpu::cache::prefetch;
use crate::cpu::stream::Stream;
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::Slots;
use tensor_ir::lanes::{Scalar, Simd};

/// The passes of a shorter run take less time than merging the lanes of its bytes.
pub const SHORTEST_RUN: usize = 16;
/// Shorter rows from memory need the prefetches of the usual loop.
pub const SHORTEST_FAR_ROW: usize = 2 << 10;
/// The rows that go down the columns in one step.
const ROWS: usize = 4;
/// The elements in a band of short rows, whose columns go down all of it while the next is fetched.
const BAND: usize = 4 << 10;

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
    let mut state = identity::<R>();
    for lane in 0..len {
        // SAFETY: the caller's promise.
        state = unsafe { accumulate(fold, state, streams, start, lane) };
    }
    R::State::read(&mut Byte(isa, state))
}

/// Writes the state of each column, as a [`Sweep`](super::kernel::Sweep) down them does.
///
/// # Safety
/// As that, for at least [`LANES`] columns. It [`suits`] the fold, whose streams are adjacent.
#[inline(always)]
pub unsafe fn fold_columns<F: Fold<Reducer = R>, R: Reducer>(
    fold: &F,
    streams: &[Stream],
    [rows, columns]: [usize; 2],
    mut states: States,
) {
    let (states, height) = (states.next_slot(1), ROWS * (BAND / ROWS / columns).max(1));
    // SAFETY: there is a state for each column, and then room for the last pass to be whole.
    unsafe {
        states.write_bytes(identity::<R>(), columns);
        for top in (0..rows).step_by(height) {
            for column in (0..columns).step_by(LANES).map(|column| column.min(columns - LANES)) {
                let place = states.add(column).cast::<[u8; LANES]>();
                let mut pass = *place;
                for first in (top..rows.min(top + height)).step_by(ROWS) {
                    let group: [_; ROWS] = std::array::from_fn(|k| (first + k).min(rows - 1));
                    for stream in &streams[..F::FACTS.loads] {
                        group.iter().for_each(|row| prefetch(stream.at(row + height, column)));
                    }
                    for (lane, state) in pass.iter_mut().enumerate() {
                        for row in group {
                            *state = accumulate(fold, *state, streams, [row, column], lane);
                        }
                    }
                }
                *place = pass;
            }
        }
        let last_pass = columns.next_multiple_of(R::LANES) - R::LANES;
        states.add(columns - R::LANES).copy_to(states.add(last_pass), R::LANES);
    }
}

/// A state that is kept in a byte tells the compiler how narrow its lanes can be.
#[inline(always)]
fn to_byte<R: Reducer>(state: <R::State as Slots>::Of<u64>) -> u8 {
    let mut byte = Byte(Scalar, 0);
    R::State::write(state, &mut byte);
    byte.1
}

#[inline(always)]
fn identity<R: Reducer>() -> u8 {
    to_byte::<R>(R::identity(&machine(Scalar)))
}

/// # Safety
/// The fold has a stream with this element for each load.
#[inline(always)]
unsafe fn accumulate<F: Fold<Reducer = R>, R: Reducer>(
    fold: &F,
    state: u8,
    streams: &[Stream],
    start: [usize; 2],
    lane: usize,
) -> u8 {
    // SAFETY: the caller's promise.
    let values = fold.values(&unsafe { Element::new(streams, start, lane, None) });
    let state = R::State::read(&mut Byte(Scalar, state));
    to_byte::<R>(R::accumulate(&machine(Scalar), state, values, 0))
}
