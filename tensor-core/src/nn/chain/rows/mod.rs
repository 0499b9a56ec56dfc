//! Runs a chain on the CPU where its lines are rows of adjacent elements.
//!
//! A [`turn`] takes steps through batches of rows, which the [`plan`] places and the [`schedule`] moves
//! on. A step needs the results of the reductions before it. So either the steps take a batch one by
//! one, or each *lags* a batch behind every such reduction, and they all share one loop. There the loads
//! and stores of the light steps hide behind the arithmetic of the others. The [`policy`] chooses.

mod along;
mod narrow;
mod plan;
mod policy;
mod schedule;
mod steps;
mod turn;

pub(super) use steps::{Lines, Reduces, RowSteps, Whole};

use super::program::Program;
use crate::cpu::fused::Fused;
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::{Float, Result};
use plan::Plan;
use policy::Policy;
use turn::{Kernel, Turns};

/// Shorter rows would be mostly padding, which pays only for so few that planning blocks takes longer.
const SHORTEST_ROW: usize = 24;
const FEW_ROWS: usize = 96;
/// A longer row does not stay in cache, and is worth sharing among threads.
const LONGEST_ROW: usize = 256 << 10;

/// Runs the program if its layouts allow, and says whether they did.
///
/// # Safety
/// The program is valid on the CPU and was made from these steps. Its shape is not empty.
#[inline]
pub(super) unsafe fn run<R: Float>(program: &Program<'_>, steps: &impl RowSteps) -> Result<bool> {
    // SAFETY: passed on from the caller.
    unsafe { run_kernel(program, Fused::<Turns<R>, _>::of(steps)) }
}

/// # Safety
/// As [`run`].
unsafe fn run_kernel(program: &Program<'_>, kernel: &dyn Kernel) -> Result<bool> {
    let Program { whole, axes, .. } = *program;
    let (&columns, outer) = whole.shape().split_last().expect("a chain has an axis");
    let rows = outer.iter().product();
    let shortest = if rows <= FEW_ROWS { 2 } else { SHORTEST_ROW };
    if !matches!(*axes, [axis] if axis as usize == outer.len())
        || !(shortest..=LONGEST_ROW).contains(&columns)
    {
        return Ok(false);
    }
    let sizes = kernel.sizes();
    let policy @ Policy { batch, .. } = Policy::of(program, [rows, columns], sizes.lanes);
    let plan = &mut Plan::new(Supported::current()?, kernel, sizes, policy, columns);
    if plan.lay_out(program).is_none() {
        return Ok(false);
    }
    let nanoseconds = pool::estimate(whole.len(), program.cost());
    pool::share(rows.div_ceil(batch), nanoseconds, &|batches| {
        let rows = batches.start * batch..rows.min(batches.end * batch);
        // SAFETY: the plan is that of a valid program, and each row is run once.
        unsafe {
            if columns < plan.lanes {
                narrow::run(plan, rows)
            } else {
                plan.run(&plan.places, rows)
            }
        }
    });
    Ok(true)
}
