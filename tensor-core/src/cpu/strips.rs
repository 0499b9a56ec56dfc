//! Runs a job whose operands are matrices without a plan, a strip of rows at a time.
//!
//! Inputs whose rows are not adjacent elements are copied, a block of the strip at a time. It is for
//! small jobs, where planning would take as long as the loop, and for larger ones on processors that
//! prefer small blocks, where starting a tile would.

use super::copy::cost_with_copies;
use super::flat::Program;
use super::grid::Grid;
use super::scratch::with_scratch;
use super::stream::{Extent, MAX_LANES, Stream};
use super::transpose::{BLOCK_RUN, SQUARE};
use super::{Tuning, pool};
use crate::engine::job::Job;
use std::mem::MaybeUninit;
use std::ops::Range;

/// The most operands of a job that skips planning.
pub const MOST_OPERANDS: usize = 32;
/// The copies of one strip leave most of the first-level cache to the other operands.
const STRIP_BYTES: usize = 8 << 10;
/// If the smallest block needs more than this, the job is better cut into tiles.
const MOST_BYTES: usize = 16 << 10;
/// The width of a transposed block, where strips are too long to copy whole.
const BLOCK_WIDTH: usize = 2 * MAX_LANES;

/// How a job is cut up.
struct Strips<'a> {
    program: &'a Program<'a>,
    grids: &'a [Grid],
    shape: [usize; 2],
    /// Its width is that of the job, or else whole passes.
    block: [usize; 2],
    /// The last block of a strip also takes what is left of it, which is less than a pass.
    blocks_in_strip: usize,
    /// Bytes for the copies of one block.
    bytes: usize,
    /// Only whole strips of a small job gain from that.
    is_backwards: bool,
}

// SAFETY: the addresses in the grids are only used by `run`, whose callers keep blocks apart.
unsafe impl Sync for Strips<'_> {}

/// Runs the job if its layouts and size allow, and says whether they did. `is_small` is for a job
/// that is in a core's cache and not worth sharing; others should be in the shared cache.
///
/// # Safety
/// The job is valid, and is that of the program.
pub unsafe fn run(program: &Program<'_>, job: &Job<'_>, cost: u32, is_small: bool) -> bool {
    let (whole, lanes) = (&job.outputs[0].layout, program.lanes);
    let Some((&columns, outer)) = whole.shape().split_last() else { return false };
    if !program.fits(columns) || job.inputs.len() + job.outputs.len() > MOST_OPERANDS {
        return false;
    }
    let mut grids = [const { MaybeUninit::uninit() }; MOST_OPERANDS];
    let mut streams = [const { MaybeUninit::uninit() }; MOST_OPERANDS];
    let mut operands = 0;
    let (mut copies, mut transposed_size) = (0, None);
    for view in job.inputs.iter().chain(job.outputs) {
        let Some([down, across]) = view.layout.as_rows_of(whole) else { return false };
        if across != 1 && operands >= job.inputs.len() {
            return false;
        }
        copies += u32::from(across != 1);
        if !matches!(across, 0 | 1) && down.abs() == 1 {
            transposed_size = Some(view.dtype.size());
        }
        let grid =
            grids[operands].write(Grid { ptr: view.ptr, size: view.dtype.size(), down, across });
        streams[operands].write(grid.in_place());
        operands += 1;
    }
    // SAFETY: that many of each were written.
    let (grids, streams) =
        unsafe { (grids[..operands].assume_init_ref(), streams[..operands].assume_init_mut()) };
    let rows: usize = outer.iter().product();
    if is_small && copies == 0 {
        // SAFETY: every stream is its operand, in place.
        unsafe { program.run(streams, &Extent::new(rows, columns)) };
        return true;
    }

    // Heights are powers of two, because a division takes as long as a few rows.
    let whole_row = row_bytes(grids, columns, lanes);
    let tall = STRIP_BYTES >> whole_row.next_power_of_two().ilog2();
    let square = if whole_row <= MOST_BYTES / SQUARE { SQUARE } else { SQUARE / 2 };
    let mut block = [tall.max(transposed_size.map_or(1, |_| square)), columns];
    let (mut bytes, mut blocks_in_strip) = (block[0].min(rows).saturating_mul(whole_row), 1);
    if !is_small || bytes > MOST_BYTES {
        let Some(chosen) = choose_block(grids, [rows, columns], lanes, transposed_size) else {
            return false;
        };
        (block, bytes) = (chosen, chosen[0] * row_bytes(grids, chosen[1], lanes));
        blocks_in_strip = (columns - lanes) / block[1] + 1;
    }

    let shape = [rows, columns];
    let is_backwards = is_small && blocks_in_strip == 1 && program.is_backwards;
    let strips = Strips { program, grids, shape, block, blocks_in_strip, bytes, is_backwards };
    let count = (((rows - 1) >> block[0].ilog2()) + 1) * blocks_in_strip;
    // SAFETY: the grids are the job's operands, and each block is run once.
    unsafe {
        if is_small {
            strips.run(0..count, streams);
        } else {
            let nanoseconds = pool::estimate(whole.len(), cost_with_copies(cost, copies));
            pool::share(count, nanoseconds, &|numbers| {
                let none = Stream::flat(std::ptr::null_mut(), 0);
                strips.run(numbers, &mut [none; MOST_OPERANDS][..operands]);
            });
        }
    }
    true
}

/// The bytes that the copies need for each row of a block.
#[inline]
fn row_bytes(grids: &[Grid], width: usize, lanes: usize) -> usize {
    let copied = grids.iter().filter(|grid| grid.across != 1);
    copied.map(|grid| grid.pitch(width, lanes) * grid.size).sum()
}

/// The block for a job that is not run in whole strips, unless tiles suit it better.
fn choose_block(
    grids: &[Grid],
    [rows, columns]: [usize; 2],
    lanes: usize,
    transposed_size: Option<usize>,
) -> Option<[usize; 2]> {
    let most_rows = |width| MOST_BYTES / row_bytes(grids, width, lanes).next_power_of_two();
    let [height, width] = match transposed_size {
        _ if !Tuning::current().copies_in_blocks => return None,
        Some(size) if rows >= SQUARE => [BLOCK_RUN / size, BLOCK_WIDTH.min(columns)],
        None if grids.iter().any(|grid| !matches!(grid.across, 0 | 1)) => {
            let width = columns.min(MAX_LANES * most_rows(MAX_LANES).max(1));
            [most_rows(width), width]
        }
        _ => return None,
    };
    (1..=most_rows(width)).contains(&height).then_some([height, width])
}

impl Strips<'_> {
    /// `streams` is room for one of each operand.
    ///
    /// # Safety
    /// The grids are the operands of a valid job, and nothing else is running these blocks.
    #[inline(always)]
    unsafe fn run(&self, numbers: Range<usize>, streams: &mut [Stream]) {
        let Self { program, shape: [rows, columns], block: [height, width], .. } = *self;
        with_scratch(self.bytes + 64 * program.inputs, |scratch| {
            for number in pool::in_turn(numbers, self.is_backwards) {
                let (strip, mut left) = match self.blocks_in_strip {
                    1 => (number, 0),
                    blocks => (number / blocks, number % blocks * width),
                };
                let top = strip * height;
                loop {
                    let shape = [height.min(rows - top), width.min(columns - left)];
                    // SAFETY: the block is in the job, and the scratch was sized for the largest.
                    unsafe { self.run_block([top, left], shape, streams, scratch) };
                    if !(1..program.lanes).contains(&(columns - left - shape[1])) {
                        break;
                    }
                    // Only a program that can repeat fits rows that leave so little.
                    left = columns - program.lanes;
                }
            }
        });
    }

    /// # Safety
    /// As [`run`](Self::run), for a block whose rows the program fits, and room for its copies.
    #[inline(always)]
    unsafe fn run_block(
        &self,
        [top, left]: [usize; 2],
        shape: [usize; 2],
        streams: &mut [Stream],
        mut free: *mut u8,
    ) {
        let (&Program { kernel, isa, lanes, .. }, grids) = (self.program, self.grids);
        for (position, &grid) in grids.iter().enumerate() {
            streams[position] = if grid.across == 1 {
                grid.starting_at(top, left).in_place()
            } else if let Some(same) = grids[..position].iter().position(|&other| other == grid) {
                streams[same]
            } else {
                let (buffer, bytes) = (free, shape[0] * grid.pitch(shape[1], lanes) * grid.size);
                free = free.wrapping_add(bytes.next_multiple_of(64));
                // SAFETY: passed on from the caller.
                unsafe { grid.starting_at(top, left).staged(isa, shape, lanes, buffer) }
            };
        }
        // SAFETY: every stream covers the block.
        unsafe { kernel.run_loop(isa, streams, &Extent::new(shape[0], shape[1])) };
    }
}
