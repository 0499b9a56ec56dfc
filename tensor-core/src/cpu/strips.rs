//! Runs [matrices](super::matrices) a strip of rows at a time.
//!
//! Inputs whose rows are not adjacent elements are copied, a block of the strip at a time. It is for
//! small jobs, where planning would take as long as the loop, and for larger ones on processors that
//! prefer small blocks, where starting a tile would.

use super::copy::cost_with_copies;
use super::copy::transpose::{BLOCK_RUN, SQUARE};
use super::flat::Program;
use super::grid::Grid;
use super::matrices::{MOST_OPERANDS, Matrices};
use super::scratch::with_scratch;
use super::stream::{Extent, MAX_LANES, Steps, Stream};
use super::{Tuning, pool};
use std::ops::Range;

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
    steps: Steps,
}

/// Runs the job if its shape allows, and says whether it did. `streams` is room for its streams.
///
/// # Safety
/// The matrices are the operands of a valid job for their program.
pub unsafe fn run(matrices: &Matrices<'_>, streams: &mut [Stream]) -> bool {
    let Matrices { program, grids, shape: [rows, columns], steps, is_small } = *matrices;
    if !program.fits(columns) {
        return false;
    }
    let (mut copies, mut transposed_size) = (0, None);
    for &Grid { size, down, across, .. } in grids {
        let is_strided = across != 0 && !program.reads_in_place(size, across);
        copies += u32::from(is_strided);
        if is_strided && down.abs() == 1 {
            transposed_size = Some(size);
        }
    }

    // Heights are powers of two, because a division takes as long as a few rows.
    let whole_row = row_bytes(program, grids, columns);
    let tall = STRIP_BYTES >> whole_row.next_power_of_two().ilog2();
    let square = if whole_row <= MOST_BYTES / SQUARE { SQUARE } else { SQUARE / 2 };
    let mut block = [tall.max(transposed_size.map_or(1, |_| square)), columns];
    let (mut bytes, mut blocks_in_strip) = (block[0].min(rows).saturating_mul(whole_row), 1);
    if !is_small || bytes > MOST_BYTES {
        let Some(chosen) = choose_block(program, grids, [rows, columns], transposed_size) else {
            return false;
        };
        if !program.can_repeat && !program.fits(columns % chosen[1]) {
            return false;
        }
        (block, bytes) = (chosen, chosen[0] * row_bytes(program, grids, chosen[1]));
        blocks_in_strip = (columns - program.lanes) / block[1] + 1;
    }

    let shape = [rows, columns];
    let is_backwards = is_small && blocks_in_strip == 1 && program.is_backwards;
    let strips =
        Strips { program, grids, shape, block, blocks_in_strip, bytes, is_backwards, steps };
    let count = (((rows - 1) >> block[0].ilog2()) + 1) * blocks_in_strip;
    // SAFETY: the grids are the job's operands, and each block is run once.
    unsafe {
        if is_small {
            strips.run(0..count, streams);
        } else {
            let nanoseconds =
                pool::estimate(rows * columns, cost_with_copies(program.cost, copies));
            pool::share(count, nanoseconds, &|numbers| {
                let none = Stream::flat(std::ptr::null_mut(), 0);
                strips.run(numbers, &mut [none; MOST_OPERANDS][..matrices.grids.len()]);
            });
        }
    }
    true
}

/// The bytes that the copies need for each row of a block.
#[inline]
fn row_bytes(program: &Program<'_>, grids: &[Grid], width: usize) -> usize {
    let copied = grids.iter().filter(|grid| !program.reads_in_place(grid.size, grid.across));
    copied.map(|grid| grid.pitch(width, program.lanes) * grid.size).sum()
}

/// The block for a job that is not run in whole strips, unless tiles suit it better.
fn choose_block(
    program: &Program<'_>,
    grids: &[Grid],
    [rows, columns]: [usize; 2],
    transposed_size: Option<usize>,
) -> Option<[usize; 2]> {
    let most_rows = |width| MOST_BYTES / row_bytes(program, grids, width).next_power_of_two();
    let [height, width] = match transposed_size {
        _ if !Tuning::current().copies_in_blocks => return None,
        Some(size) if rows >= SQUARE => [BLOCK_RUN / size, BLOCK_WIDTH.min(columns)],
        None if grids
            .iter()
            .any(|grid| grid.across != 0 && !program.reads_in_place(grid.size, grid.across)) =>
        {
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
                    // Only a program that can repeat has blocks that leave so little.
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
            streams[position] = if self.program.reads_in_place(grid.size, grid.across) {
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
        unsafe { kernel.run_loop(isa, streams, &Extent::new(shape[0], shape[1], self.steps)) };
    }
}
