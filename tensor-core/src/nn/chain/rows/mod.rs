//! Runs a chain on the CPU where its lines are rows of adjacent elements.
//!
//! A [`turn`] takes steps through batches of rows, which the [`plan`] places and the [`schedule`] moves
//! on. A step needs the results of the reductions before it. So either the steps take a batch one by
//! one, or each *lags* a batch behind every such reduction, and they all share one loop. There the loads
//! and stores of the light steps hide behind the arithmetic of the others. The [`policy`] chooses.

mod along;
mod folds;
mod maps;
mod narrow;
mod plan;
mod policy;
mod schedule;
mod steps;
mod turn;

pub(super) use folds::{Accumulates, Reduces};
pub(super) use maps::{Lines, Whole};
pub(super) use steps::RowSteps;

use super::program::Program;
use crate::cpu::fused::Fused;
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::engine::layout::Layout;
use crate::reduce::cpu::LEAST_RUN;
use crate::reduce::reducers::lanes_for;
use crate::{Float, Result};
use plan::Plan;
use policy::Policy;
use turn::{Kernel, Turns};

/// Rows shorter than a pass would be mostly padding, which pays only for so few that panels would too.
const FEW_ROWS: usize = LEAST_RUN;
/// A longer row does not stay in cache, and is worth sharing among threads.
const LONGEST_ROW: usize = 256 << 10;

/// The rows and columns of a shape whose lines are along `axes`, if those suit this route.
#[inline]
pub(super) fn shape_of<R: Float>(whole: &Layout, axes: &[isize]) -> Option<[usize; 2]> {
    let (&columns, outer) = whole.shape().split_last()?;
    let rows = outer.iter().product();
    let shortest = if rows <= FEW_ROWS { 2 } else { lanes_for::<R>() };
    let is_last = matches!(*axes, [axis] if axis as usize == outer.len());
    (is_last && rows > 0 && (shortest..=LONGEST_ROW).contains(&columns)).then_some([rows, columns])
}

/// The rows that have one [partial sum](super::PartialSums).
#[derive(Clone, Copy)]
pub struct Groups {
    /// A power of two. They are added in order, so there are no more than in any other run.
    pub rows: usize,
    /// The rows and columns of all the groups.
    pub shape: [usize; 2],
    /// The elements from the sums of one group to those of the next, which are at least a pass.
    pub pitch: usize,
}

/// Those of a shape that suits this route and has enough of them, for sums of `R`s.
pub(super) fn groups_of<R: Float>(whole: &Layout, axes: &[isize]) -> Option<Groups> {
    let shape @ [all_rows, columns] = shape_of::<R>(whole, axes)?;
    // Threads share a large job by groups, and each group costs as much as a row or two.
    let most = match all_rows {
        _ if whole.len() < 1 << 15 => LEAST_RUN,
        ..16 => return None,
        _ => (all_rows / 32).clamp(4, LEAST_RUN),
    };
    let (rows, pitch) = (1 << most.ilog2(), columns.next_multiple_of(lanes_for::<R>()));
    Some(Groups { rows, shape, pitch })
}

/// Runs the program if its layouts allow, and says whether they did.
///
/// # Safety
/// The program is valid on the CPU, was made from these steps, and has [this shape](shape_of).
#[inline]
pub(super) unsafe fn run<R: Float>(
    program: &Program<'_>,
    shape: [usize; 2],
    steps: &impl RowSteps,
) -> Result<bool> {
    // SAFETY: passed on from the caller.
    unsafe { run_kernel(program, shape, Fused::<Turns<R>, _>::of(steps)) }
}

/// # Safety
/// As [`run`].
unsafe fn run_kernel(
    program: &Program<'_>,
    shape @ [rows, columns]: [usize; 2],
    kernel: &dyn Kernel,
) -> Result<bool> {
    let sizes = kernel.sizes();
    let isa = policy::back_end(Supported::current()?, program, shape, sizes);
    let groups = program.stages.iter().find_map(|stage| stage.groups);
    assert!(groups.is_none_or(|groups| groups.shape == shape), "the sums are of this chain");
    let policy = Policy::of(program, shape, sizes, isa, groups);
    let plan = &mut Plan::new(isa, kernel, sizes, policy, columns, groups);
    if plan.lay_out(program).is_none() {
        return Ok(false);
    }
    if columns < plan.lanes {
        // SAFETY: the plan is that of a valid program, which has these rows.
        unsafe { narrow::run(plan, rows) };
        return Ok(true);
    }
    let unit = groups.map_or(policy.batch, |groups| groups.rows);
    pool::share(rows.div_ceil(unit), pool::estimate(rows * columns, program.cost()), &|units| {
        let rows = units.start * unit..rows.min(units.end * unit);
        // SAFETY: the plan is that of a valid program, and each row and each group is run once.
        unsafe { plan.run(&plan.places, rows) }
    });
    Ok(true)
}
