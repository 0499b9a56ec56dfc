//! The loop of a light fold along rows, which takes one after the other.
//!
//! It gives the states that the [general loop](super::kernel) does, whose instructions before each run
//! would outnumber those of a short row.

use super::ahead::{Ahead, Aid};
use super::bytewise;
use super::kernel::{LEAST_RUN, Sweep, empty_run, lanes_of_tail, waits_for_memory};
use super::states::{States, machine};
use crate::cpu::pass::{Kind, Pass};
use crate::cpu::repertoire::LONG_FROM;
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::{Regs, Slots};
use std::ops::Range;
use tensor_ir::Machine;
use tensor_ir::lanes::{Simd, opaque};

/// Whether a fold has this loop. A closure would see the overlap at the end of a row twice.
pub const fn is_compiled<F: Fold<Reducer = R>, R: Reducer>() -> bool {
    let is_plain = R::State::COUNT == 1 && !R::PEEKS && !R::IS_INDEXED;
    is_plain && F::FACTS.cost < LONG_FROM && !F::FACTS.calls_host
}

/// Whether it also takes rows of several runs, which byte lanes would be faster at.
pub const fn takes_long_rows<F: Fold<Reducer = R>, R: Reducer>() -> bool {
    is_compiled::<F, R>() && !bytewise::suits::<F, R>()
}

/// Does the sweep if it suits this loop, and says whether it did.
///
/// # Safety
/// As [`Kernel::sweep`](super::kernel::Kernel::sweep), for a fold that [has this loop](is_compiled).
#[inline(always)]
pub unsafe fn sweep<F: Fold<Reducer = R>, R: Reducer, S: Simd, K: Kind>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    sweep: Sweep,
) -> bool {
    let Sweep { columns, aid, .. } = sweep;
    if !sweep.is_along_rows() || matches!(aid, Aid::Turns(_)) {
        return false;
    }
    let most =
        const { if bytewise::suits::<F, R>() { bytewise::SHORTEST_RUN - 1 } else { R::RUN } };
    let is_in_series = matches!(aid, Aid::Prefetch(Ahead { is_in_series: true, .. }));
    // SAFETY: passed on from the caller.
    unsafe {
        if columns / R::LANES <= most {
            fold_rows::<F, R, S, K, true>(fold, isa, streams, sweep);
        } else if const { takes_long_rows::<F, R>() } && !is_in_series {
            fold_rows::<F, R, S, K, false>(fold, isa, streams, sweep);
        } else {
            return false;
        }
    }
    true
}

/// # Safety
/// As [`sweep`], along rows. If they `ARE_SHORT`, the whole passes of each are one run.
#[inline(always)]
unsafe fn fold_rows<F: Fold<Reducer = R>, R: Reducer, S: Simd, K: Kind, const ARE_SHORT: bool>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    Sweep { rows, columns, states, aid, hoisted, .. }: Sweep,
) {
    let (m, last_column) = (machine(isa), columns.saturating_sub(R::LANES));
    let (whole, is_ragged) = ((columns / R::LANES).max(1), !columns.is_multiple_of(R::LANES));
    let mut ahead = if let Aid::Prefetch(ahead) = aid { ahead } else { Ahead::NOTHING };
    if const { ARE_SHORT && waits_for_memory::<F>() } && ahead.is_in_series {
        ahead.fetch_series(rows * columns.next_multiple_of(R::LANES));
        ahead = Ahead::NOTHING;
    }
    let (none, mut part) = (m.literal::<i64>(0), 0);
    while part < R::LANES {
        let (counts_in_tail, mut row) = (lanes_of_tail::<R, S>(isa, part, columns), 0);
        while row < rows {
            // Earlier runs wait in the states of this row and the next ones, up to `top`.
            let first = row * R::LANES + part;
            let (mut top, mut column, mut passes, mut run) = (first, part, whole, 0usize);
            // SAFETY: these passes are in the row or in its padding, and the states have room for each level.
            unsafe {
                let mut state = loop {
                    let mut left = if ARE_SHORT { passes } else { passes.min(R::RUN) };
                    let mut state = empty_run::<R, S>(isa);
                    passes -= left;
                    loop {
                        state = accumulate::<F, R, S, K>(
                            fold,
                            isa,
                            (streams, hoisted),
                            [row, column, 0],
                            &mut ahead,
                            state,
                        );
                        // Unrolling would cost a short run more than it saves.
                        let is_short = const { ARE_SHORT || R::RUN == LEAST_RUN };
                        left = if is_short { opaque(left - 1) } else { left - 1 };
                        column += R::LANES;
                        if left == 0 {
                            break;
                        }
                    }
                    state = R::close(&m, state, none, none);
                    let lowest = top - run.trailing_ones() as usize * R::LANES;
                    (state, top) = (merged_down::<R, S>(isa, states, lowest..top, state), lowest);
                    if passes == 0 {
                        break state;
                    }
                    states.skip(top).store::<R::State, S>(isa, state);
                    (top, run) = (top + R::LANES, run + 1);
                };
                if is_ragged {
                    // A row of less than a pass is all tail.
                    let (mut before, mut tail) = (R::identity(&m), state);
                    if last_column > 0 {
                        let (at, empty) = ([row, last_column + part, 0], empty_run::<R, S>(isa));
                        tail = accumulate::<F, R, S, K>(
                            fold,
                            isa,
                            (streams, hoisted),
                            at,
                            &mut ahead,
                            empty,
                        );
                        (before, tail) = (state, R::close(&m, tail, none, none));
                    }
                    tail = R::State::select(&m, counts_in_tail, tail, R::identity(&m));
                    state = R::merge(&m, before, tail);
                }
                state = merged_down::<R, S>(isa, states, first..top, state);
                states.skip(first).store::<R::State, S>(isa, state);
            }
            row += 1;
        }
        part += S::LANES;
    }
}

/// Merges a state with the earlier ones that wait at some places, from the last of those.
///
/// # Safety
/// A register of states is written at every `LANES` of them.
#[inline(always)]
unsafe fn merged_down<R: Reducer, S: Simd>(
    isa: S,
    states: States,
    Range { start, mut end }: Range<usize>,
    mut state: Regs<R::State, Pass<S>>,
) -> Regs<R::State, Pass<S>> {
    while end != start {
        end -= R::LANES;
        // SAFETY: the caller's promise.
        let earlier = unsafe { states.skip(end).load::<R::State, S>(isa) };
        state = R::merge(&machine(isa), earlier, state);
    }
    state
}

/// Adds the pass at some row and column to a run, as that step of it.
///
/// # Safety
/// The streams have those lanes.
#[inline(always)]
pub unsafe fn accumulate<F: Fold<Reducer = R>, R: Reducer, S: Simd, K: Kind>(
    fold: &F,
    isa: S,
    (streams, hoisted): (&[Stream], u32),
    [row, column, step]: [usize; 3],
    ahead: &mut Ahead,
    run: Regs<R::State, Pass<S>>,
) -> Regs<R::State, Pass<S>> {
    if ahead.size != 0 {
        ahead.fetch_pass::<F, S>();
    }
    let extent = Extent { hoisted, ..Extent::new(row + 1, column + S::LANES, Steps::Spread) };
    let m = machine(isa);
    // SAFETY: the caller's promise.
    let pass =
        unsafe { Pass::<S, K>::sharing(isa, streams, F::FACTS.loads, [row, column, 0], extent) };
    R::accumulate(&m, run, fold.values(&pass), m.literal::<i32>(step as u64))
}
