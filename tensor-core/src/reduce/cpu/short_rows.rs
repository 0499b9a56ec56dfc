//! The loop of a light fold along rows that are each a single run, and perhaps a ragged end.
//!
//! It gives the states that the [general loop](super::kernel) does, whose instructions between two rows
//! would outnumber those of a short one.

use super::ahead::{Ahead, Aid};
use super::bytewise;
use super::kernel::{Direction, Sweep, empty_run, lanes_of_tail, waits_for_memory};
use super::states::machine;
use crate::cpu::kernel::LONG_FROM;
use crate::cpu::pass::Pass;
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::{Regs, Slots};
use tensor_ir::Machine;
use tensor_ir::lanes::{Simd, opaque};

/// Whether a fold has this loop.
pub const fn is_compiled<F: Fold<Reducer = R>, R: Reducer>() -> bool {
    let is_plain = R::State::COUNT == 1 && !R::PEEKS && !R::IS_INDEXED;
    is_plain && F::FACTS.cost < LONG_FROM && !F::FACTS.calls_host
}

/// Whether the loop of a fold takes a sweep.
#[inline(always)]
pub fn suits<F: Fold<Reducer = R>, R: Reducer>(sweep: &Sweep) -> bool {
    let most =
        const { if bytewise::suits::<F, R>() { bytewise::SHORTEST_RUN - 1 } else { R::RUN } };
    sweep.direction == Direction::AlongRows
        && sweep.columns / R::LANES <= most
        && !matches!(sweep.aid, Aid::Turns(_))
}

/// # Safety
/// As [`Kernel::sweep`](super::kernel::Kernel::sweep), for a sweep that [`suits`].
#[inline(always)]
pub unsafe fn sweep<F: Fold<Reducer = R>, R: Reducer, S: Simd>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    Sweep { rows, columns, states, aid, .. }: Sweep,
) {
    let (m, last_column) = (machine(isa), columns.saturating_sub(R::LANES));
    let (whole, is_ragged) = ((columns / R::LANES).max(1), !columns.is_multiple_of(R::LANES));
    let mut ahead = if let Aid::Prefetch(ahead) = aid { ahead } else { Ahead::NOTHING };
    if const { waits_for_memory::<F>() } && ahead.is_in_series {
        ahead.fetch_series(rows * columns.next_multiple_of(R::LANES));
        ahead = Ahead::NOTHING;
    }
    let (none, mut part) = (m.literal::<i64>(0), 0);
    while part < R::LANES {
        let (counts_in_tail, mut row) = (lanes_of_tail::<R, S>(isa, part, columns), 0);
        while row < rows {
            let (mut state, mut column, mut left) = (empty_run::<R, S>(isa), part, whole);
            // SAFETY: these passes are in the row or in its padding, and its states have their room.
            unsafe {
                loop {
                    state = accumulate(fold, isa, streams, [row, column], &mut ahead, state);
                    // Unrolling would cost a short row more than it saves.
                    (column, left) = (column + R::LANES, opaque(left - 1));
                    if left == 0 {
                        break;
                    }
                }
                state = R::close(&m, state, none, none);
                if is_ragged {
                    // A row of less than a pass is all tail.
                    let (mut run, mut tail) = (R::identity(&m), state);
                    if last_column > 0 {
                        let (at, empty) = ([row, last_column + part], empty_run::<R, S>(isa));
                        tail = accumulate(fold, isa, streams, at, &mut ahead, empty);
                        (run, tail) = (state, R::close(&m, tail, none, none));
                    }
                    tail = R::State::select(&m, counts_in_tail, tail, R::identity(&m));
                    state = R::merge(&m, run, tail);
                }
                states.skip(row * R::LANES + part).store::<R::State, S>(isa, state);
            }
            row += 1;
        }
        part += S::LANES;
    }
}

/// Adds the pass at some row and column to a run.
///
/// # Safety
/// The streams have those lanes.
#[inline(always)]
unsafe fn accumulate<F: Fold<Reducer = R>, R: Reducer, S: Simd>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    [row, column]: [usize; 2],
    ahead: &mut Ahead,
    run: Regs<R::State, Pass<S>>,
) -> Regs<R::State, Pass<S>> {
    if ahead.size != 0 {
        ahead.fetch_pass::<F, S>();
    }
    let (m, extent) = (machine(isa), Extent::new(row + 1, column + S::LANES, Steps::Spread));
    // SAFETY: the caller's promise.
    let pass = unsafe { Pass::new(isa, streams, F::FACTS.loads, row, column, extent) };
    R::accumulate(&m, run, fold.values(&pass), m.literal::<i32>(0))
}
