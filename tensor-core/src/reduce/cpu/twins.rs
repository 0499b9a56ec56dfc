//! The loop of an exact fold along long rows on AVX-512, in which two runs take the passes in turn.
//!
//! A pass has so few registers there that each would wait for the one before. The states differ from those of the
//! [general loop](super::kernel), but nothing is rounded, and so the results do not.

use super::ahead::{Ahead, Aid};
use super::bytewise;
use super::kernel::{LEAST_RUN, Sweep, closed, empty_run, lanes_between};
use super::rows::accumulate;
use super::states::{REGISTER_LANES, machine};
use crate::cpu::pass::Kind;
use crate::cpu::repertoire::LONG_FROM;
use crate::cpu::stream::Stream;
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::Slots;
use tensor_ir::lanes::Simd;

/// The processor overlaps shorter rows by itself.
const SHORTEST_ROW: usize = 1 << 10;

/// Whether a fold has this loop, in the passes of `S`. A closure would see the overlap at the end of a row twice.
pub const fn is_compiled<F: Fold<Reducer = R>, R: Reducer, S: Simd>() -> bool {
    let is_exact = R::RUN > LEAST_RUN && !R::PEEKS;
    let is_light = F::FACTS.cost < LONG_FROM / 2 && F::FACTS.stores == 0 && !F::FACTS.calls_host;
    (S::Single::LANES == REGISTER_LANES && S::LANES == R::LANES)
        && is_exact
        && (is_light && !bytewise::suits::<F, R>())
}

/// Whether it takes a sweep. Inputs that need an aid wait for memory in any loop.
#[inline(always)]
pub fn suits(sweep: &Sweep) -> bool {
    sweep.is_along_rows() && sweep.columns >= SHORTEST_ROW && matches!(sweep.aid, Aid::None)
}

/// # Safety
/// As [`Kernel::sweep`](super::kernel::Kernel::sweep), for a fold that [has this loop](is_compiled) and a sweep
/// that [`suits`] it.
#[inline(always)]
pub unsafe fn sweep<F: Fold<Reducer = R>, R: Reducer, S: Simd, K: Kind>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    Sweep { rows, columns, positions, states, hoisted, .. }: Sweep,
) {
    let (m, both, inputs) = (machine(isa), 2 * S::LANES, (streams, hoisted));
    for row in 0..rows {
        let (mut total, mut done) = (R::identity(&m), 0);
        while done < columns {
            // At a ragged end, the last two passes step back over some columns that are done.
            let start = done.min(columns - both);
            let (mut runs, mut column) = ([empty_run::<R, S>(isa); 2], start);
            for step in 0..R::RUN.min((columns - start) / both) {
                let mut ahead = Ahead::NOTHING;
                for run in &mut runs {
                    let at = [row, column, step];
                    // SAFETY: this pass is in the row.
                    *run = unsafe {
                        accumulate::<F, R, S, K>(fold, isa, inputs, at, &mut ahead, *run)
                    };
                    column += S::LANES;
                }
            }
            for (run, first) in runs.into_iter().zip([start, start + S::LANES]) {
                let state = closed::<R, S>(isa, run, positions, [row, first, 0], [0, both]);
                let is_new = lanes_between(isa, 0, [done.saturating_sub(first), S::LANES]);
                total = R::merge(&m, total, R::State::select(&m, is_new, state, R::identity(&m)));
            }
            done = column;
        }
        // SAFETY: the caller gave room for a pass of states for each row.
        unsafe { states.skip(row * S::LANES).store::<R::State, S>(isa, total) };
    }
}
