//! Runs a job whose operands are all matrices, which needs no plan.

use super::choices::has_costly_overlap;
use super::flat::Program;
use super::grid::Grid;
use super::interleaved::LARGEST_GROUP;
use super::stream::{Extent, Steps, Stream};
use super::{bands, gathered, masked, points, singly, spreading, strips};
use crate::engine::job::Job;
use crate::engine::node::Facts;
use std::mem::MaybeUninit;

/// The most operands of a job that skips planning.
pub const MOST_OPERANDS: usize = 32;

/// More elements than this repay a plan, if the overlap at the end of each row is costly.
const FEW_ELEMENTS: usize = 1 << 10;
/// So many rows of an update repay a plan that spares each its ragged end.
const MANY_ROWS: usize = 160;

/// The operands of a job. Only [`points`], [`singly`] and [`gathered`] take outputs whose rows are not adjacent.
pub struct Matrices<'a> {
    pub program: &'a Program<'a>,
    pub grids: &'a [Grid],
    pub shape: [usize; 2],
    /// Those of its streams, once any copies are made.
    pub steps: Steps,
    /// Whether the job is in a core's cache, and not worth sharing.
    pub is_small: bool,
}

/// Runs the job if its layouts and size allow, and says whether they did.
///
/// # Safety
/// The job is valid, and is that of the program.
#[inline(always)]
pub unsafe fn run(
    program: &Program<'_>,
    job: &Job<'_>,
    facts: &Facts,
    is_small: bool,
    is_far: bool,
) -> bool {
    let whole = &job.outputs[0].layout;
    let Some((&columns, outer)) = whole.shape().split_last() else { return false };
    // A transposed output is taken along its columns.
    let is_swapped = matches!(*whole.strides(), [1, across] if across > 1);
    let (columns, outer) =
        if is_swapped { (outer[0], &whole.shape()[1..]) } else { (columns, outer) };
    let (inputs, operands) = (job.inputs.len(), job.inputs.len() + job.outputs.len());
    if operands > MOST_OPERANDS {
        return false;
    }
    let program = &program.for_rows_of(facts, columns);
    let mut grids = [const { MaybeUninit::uninit() }; MOST_OPERANDS];
    let mut streams = [const { MaybeUninit::uninit() }; MOST_OPERANDS];
    let (mut steps, mut are_in_place, mut rows_run_on) = (Steps::Adjacent, true, true);
    let mut are_outputs_adjacent = true;
    for position in 0..operands {
        let view = job.operand(position);
        let Some([down, across]) = view.layout.as_rows_of(whole) else { return false };
        let (down, across) = if is_swapped { (across, down) } else { (down, across) };
        let grid = Grid { ptr: view.ptr, size: view.dtype.size(), down, across };
        if across != 1 {
            are_outputs_adjacent &= position < inputs;
            steps = steps.max(program.steps_of(grid.size, across));
            are_in_place &= program.reads_in_place(grid.size, across);
        }
        rows_run_on &= down == across.wrapping_mul(columns as isize);
        grids[position].write(grid);
        streams[position].write(grid.in_place());
    }
    // SAFETY: that many of each were written.
    let (grids, streams): (_, &mut [Stream]) =
        unsafe { (grids[..operands].assume_init_ref(), streams[..operands].assume_init_mut()) };
    let shape = if rows_run_on && program.fits(whole.len()) {
        [1, whole.len()]
    } else {
        [if let [rows] = *outer { rows } else { outer.iter().product() }, columns]
    };
    let matrices = Matrices { program, grids, shape, steps, is_small };
    // SAFETY: the grids are the job's operands, and so are the streams that can be used in place.
    unsafe {
        if is_far {
            return points::run(&matrices, facts, true);
        }
        if are_outputs_adjacent && run_in_place(&matrices, facts, streams, are_in_place) {
            return true;
        }
        if points::run(&matrices, facts, false)
            || (is_small && singly::run(&matrices, facts, streams))
        {
            return true;
        }
        let is_one_copy = is_small && copies_points(&matrices);
        let has_strips = !is_one_copy
            && are_outputs_adjacent
            && !are_in_place
            && !overlaps_dearly(&matrices, facts, false);
        if has_strips && strips::run(&matrices, streams) {
            return true;
        }
        let is_gathered = is_one_copy || (is_small && gathered::suits(program, job));
        if is_gathered {
            gathered::run_matrices(&matrices, streams);
        }
        is_gathered
    }
}

/// As [`run`], without copies.
///
/// # Safety
/// The matrices are the operands of a valid job for their program, whose outputs have adjacent rows. The
/// streams are those operands in place, and if they `are_in_place` the loop can read them all.
#[inline(always)]
unsafe fn run_in_place(
    matrices: &Matrices<'_>,
    facts: &Facts,
    streams: &mut [Stream],
    are_in_place: bool,
) -> bool {
    let Matrices { program, shape: [rows, columns], steps, is_small, .. } = *matrices;
    // SAFETY: passed on from the caller.
    unsafe {
        if steps != Steps::Adjacent && spreading::run(matrices, facts, streams) {
            return true;
        }
        if columns <= masked::LANES
            && let Some(kernel) = program.usable_masked()
            && masked::run(matrices, kernel, streams)
        {
            return true;
        }
        if !are_in_place && bands::run(matrices, facts) {
            return true;
        }
        let runs = are_in_place
            && is_small
            && program.fits(columns)
            && !overlaps_dearly(matrices, facts, true)
            && !gains_from_joining(matrices);
        if runs {
            program.run(streams, &Extent::new(rows, columns, steps));
        }
        runs
    }
}

/// Whether it only copies to or from the parts of points, which a buffer would not speed up.
#[inline(always)]
fn copies_points(&Matrices { program, grids, shape: [rows, columns], .. }: &Matrices<'_>) -> bool {
    program.is_copy
        && rows.min(columns) <= LARGEST_GROUP as usize
        && grids[0].across > 1
        && (rows == 1 || grids[0].down == 1)
}

/// Whether the ends of the rows cost so much that those are better joined. Even a small update gains from that if
/// it has copies anyway.
#[inline(always)]
fn overlaps_dearly(
    &Matrices { program, shape: [rows, columns], .. }: &Matrices<'_>,
    facts: &Facts,
    are_in_place: bool,
) -> bool {
    has_costly_overlap(program, facts, columns)
        && rows > 1
        && (rows * columns > FEW_ELEMENTS || !(are_in_place || program.can_repeat))
}

/// Whether an update is faster as one [long row](super::flattened), with only a repeated row to copy.
#[inline(always)]
fn gains_from_joining(
    &Matrices { program, grids, shape: [rows, columns], .. }: &Matrices<'_>,
) -> bool {
    rows >= MANY_ROWS
        && !program.can_repeat
        && program.is_ragged(columns)
        && grids.iter().all(|grid| grid.is_dense_or_repeated(columns))
}
