//! Runs a small job whose operands are matrices, where planning would take as long as the loop.
//!
//! Inputs whose rows are not adjacent elements are copied, a strip of rows at a time.

use super::flat::Program;
use super::grid::Grid;
use super::scratch::with_scratch;
use super::stream::{Extent, Stream};
use super::transpose::SQUARE;
use crate::engine::job::Job;
use smallvec::SmallVec;

/// The most operands of a job that skips planning.
pub const MOST_OPERANDS: usize = 32;
/// The copies of one strip leave most of the first-level cache to the other operands.
const STRIP_BYTES: usize = 8 << 10;
/// If the fewest rows need more than this, the job is better cut into tiles.
const MOST_BYTES: usize = 16 << 10;

/// Runs the job if its layouts allow, and says whether they did.
///
/// # Safety
/// The job is valid, and is that of the program.
pub unsafe fn run(program: &Program<'_>, job: &Job<'_>) -> bool {
    let (whole, lanes) = (&job.outputs[0].layout, program.lanes);
    let Some((&columns, outer)) = whole.shape().split_last() else { return false };
    if !program.fits(columns) || job.inputs.len() + job.outputs.len() > MOST_OPERANDS {
        return false;
    }
    let mut grids = SmallVec::<[Grid; MOST_OPERANDS]>::new();
    let mut streams = SmallVec::<[Stream; MOST_OPERANDS]>::new();
    let (mut row_bytes, mut least) = (0, 1);
    for view in job.inputs.iter().chain(job.outputs) {
        let Some([down, across]) = view.layout.as_rows_of(whole) else { return false };
        let grid = Grid { ptr: view.ptr, size: view.dtype.size(), down, across };
        if across != 1 {
            if grids.len() >= job.inputs.len() {
                return false;
            }
            row_bytes += grid.pitch(columns, lanes) * grid.size;
            least = if across != 0 && down.abs() == 1 { SQUARE } else { least };
        }
        grids.push(grid);
        streams.push(grid.in_place());
    }
    let rows = outer.iter().product();
    if row_bytes == 0 {
        // SAFETY: every stream is its operand, in place.
        unsafe { program.run(&mut streams, &Extent::new(rows, columns)) };
        return true;
    }
    // A power of two, because a division takes as long as a few rows.
    let tall = (STRIP_BYTES >> row_bytes.next_power_of_two().ilog2()).max(least);
    let height = tall.min(rows);
    if height * row_bytes > MOST_BYTES {
        return false;
    }

    with_scratch(height * row_bytes + 64 * job.inputs.len(), |scratch| {
        let (grids, streams, count) =
            (&grids[..], &mut streams[..], ((rows - 1) >> tall.ilog2()) + 1);
        for turn in 0..count {
            let first = height * if program.is_backwards { count - 1 - turn } else { turn };
            let (shape, mut free) = ([height.min(rows - first), columns], scratch);
            for (position, &grid) in grids.iter().enumerate() {
                streams[position] = if grid.across == 1 {
                    grid.below(first).in_place()
                } else if let Some(same) = grids[..position].iter().position(|&other| other == grid)
                {
                    streams[same]
                } else {
                    let (buffer, bytes) = (free, height * grid.pitch(columns, lanes) * grid.size);
                    free = free.wrapping_add(bytes.next_multiple_of(64));
                    // SAFETY: these rows are in the input, and the scratch was sized for them.
                    unsafe { grid.below(first).staged(program.isa, shape, lanes, buffer) }
                };
            }
            // SAFETY: every stream covers the strip, whose rows the program fits.
            unsafe {
                program.kernel.run_loop(program.isa, streams, &Extent::new(shape[0], columns))
            };
        }
    });
    true
}
