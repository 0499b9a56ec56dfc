//! Runs a planned job with every operand in place, which needs no tiles: a small stack of matrices, or any job
//! that goes [`singly`].

use super::choices::is_narrow;
use super::flat::Program;
use super::grid::Grid;
use super::isa::Supported;
use super::stream::{Extent, Steps, Stream, advance};
use super::tiling::{can_stack, has_small_matrices};
use super::{pool, singly};
use crate::engine::job::PerOperand;
use crate::engine::node::Facts;
use crate::engine::plan::{Plan, Walk};
use std::ops::Range;

/// Runs a small job if the loop takes its matrices as they are, and says whether it did.
///
/// # Safety
/// The plan is of a valid job for the program, which has these facts, and it has at least two axes.
pub unsafe fn run_small(program: &Program<'_>, facts: &Facts, plan: &Plan) -> bool {
    let last = plan.shape().len() - 1;
    let suits = !program.copies_halves
        && can_stack(program, plan, false)
        && !is_narrow(program, facts, plan)
        && !has_small_matrices(program, plan);
    if suits {
        let steps_of = |walk: &Walk| program.steps_of(walk.size, walk.strides[last]);
        let steps = plan.walks.iter().map(steps_of).fold(Steps::Adjacent, Steps::max);
        // SAFETY: the loop reads these steps in place, and whole rows fit it.
        unsafe { Part { program, plan, steps, axis: 0, range: 0..plan.shape()[0] }.run() };
    }
    suits
}

/// Runs the job singly if that pays, and says whether it did.
///
/// # Safety
/// As [`run_small`].
#[inline(never)]
pub unsafe fn run_singly(
    program: &Program<'_>,
    facts: &Facts,
    plan: &Plan,
    nanoseconds: usize,
) -> bool {
    let (shape, last) = (plan.shape(), plan.shape().len() - 1);
    // Tiles fetch each line of a transposed operand only once.
    let is_transposed = |walk: &Walk| walk.faster_axis(last).is_some();
    let is_stepped = |walk: &Walk| walk.strides[last].abs() > 1;
    if !singly::is_possible(program)
        || !plan.walks.iter().any(is_stepped)
        || plan.walks.iter().any(is_transposed)
    {
        return false;
    }
    let mut grids = PerOperand::new();
    grids.extend(plan.walks.iter().map(|walk| Grid::first_of(plan, walk)));
    if !singly::beats_copies(program, facts, &grids, shape[last], true) {
        return false;
    }
    let program = &Program { isa: Supported::PORTABLE, lanes: 1, is_backwards: false, ..*program };
    let enough = shape.iter().copied().max().unwrap_or(1).min(pool::pieces(nanoseconds));
    let axis = shape.iter().position(|&len| len >= enough).unwrap_or(0);
    pool::share(shape[axis], nanoseconds, &|range| {
        // SAFETY: that loop takes any steps and any rows, nothing is hoisted, and each part is run once.
        unsafe { Part { program, plan, steps: Steps::Spaced, axis, range }.run() }
    });
    true
}

/// The elements of a plan that are in a range of one axis.
struct Part<'a> {
    program: &'a Program<'a>,
    /// It has at least two axes.
    plan: &'a Plan,
    steps: Steps,
    axis: usize,
    range: Range<usize>,
}

impl Part<'_> {
    /// # Safety
    /// The plan is of a valid job for the program, whose loop takes its operands in place with those steps, and
    /// [fits](Program::fits) the rows of the part. That is not empty, and nothing else is running it.
    unsafe fn run(&self) {
        let mut streams = PerOperand::new();
        for walk in &self.plan.walks {
            let ptr =
                walk.ptr.wrapping_offset(walk.bytes_along(self.axis, self.range.start as isize));
            streams.push(Stream { ptr, ..Grid::first_of(self.plan, walk).in_place() });
        }
        let rank = self.plan.shape().len();
        let extent = Extent::new(self.len(rank - 2), self.len(rank - 1), self.steps);
        // SAFETY: passed on from the caller.
        unsafe {
            if rank == 2 {
                self.program.run(&mut streams, &extent)
            } else {
                self.run_from(0, &mut streams, &extent)
            }
        }
    }

    fn len(&self, axis: usize) -> usize {
        if axis == self.axis { self.range.len() } else { self.plan.shape()[axis] }
    }

    /// Runs the matrices along an outer axis and those after it. The streams end as they began.
    ///
    /// # Safety
    /// As [`run`](Self::run), and the streams are at the first of those matrices, which have this extent.
    unsafe fn run_from(&self, axis: usize, streams: &mut [Stream], extent: &Extent) {
        let (len, walks) = (self.len(axis), &self.plan.walks[..]);
        let is_innermost = axis + 3 == self.plan.shape().len();
        for left in (0..len).rev() {
            // SAFETY: passed on from the caller.
            unsafe {
                if is_innermost {
                    self.program.run(streams, extent)
                } else {
                    self.run_from(axis + 1, streams, extent)
                }
            }
            advance(streams, walks, axis, if left > 0 { 1 } else { 1 - len as isize });
        }
    }
}
