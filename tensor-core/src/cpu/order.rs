//! The orders in which a program takes the elements of a matrix, to suit the caches.

use super::flat::Program;
use super::stream::{Extent, MAX_LANES, Stream, shift, shifted};
use super::tuning::SMALLEST_FIRST_LEVEL;
use super::{Footprint, Tuning, turns};
use std::cell::Cell;
use std::mem::MaybeUninit;

/// The fewest elements in a block of a job that goes backwards: in a core's caches, and beyond them.
const BLOCK: [usize; 2] = [512, 2 << 10];
/// The most streams whose rows are reversed.
const MOST_REVERSED: usize = 8;

/// An update of rows this long is worth a second call for their ragged ends.
const FAR_END: usize = 512;

thread_local!(static WENT_FORWARDS: Cell<bool> = const { Cell::new(false) });

/// Whether it is the turn of the next job, which touches so many bytes, to go backwards. Consecutive
/// jobs mostly share operands, and each then starts on the elements that the last one left in the cache.
#[inline(always)]
pub fn goes_backwards(bytes: usize) -> bool {
    bytes >= SMALLEST_FIRST_LEVEL && turns_round(bytes)
}

fn turns_round(bytes: usize) -> bool {
    bytes >= Tuning::current().first_level_bytes
        && WENT_FORWARDS.with(|went| went.replace(!went.get()))
}

/// Whether a job is a row that [`Program::run`] would give to the loop as it is, so that it needs no program.
#[inline(always)]
pub fn is_one_call(len: usize, bytes: usize, lanes: usize, can_repeat: bool) -> bool {
    let has_near_end = can_repeat || len < FAR_END || len.is_multiple_of(lanes);
    len >= lanes && bytes < SMALLEST_FIRST_LEVEL && has_near_end
}

/// Whether a job in so many pieces gains from going backwards. If threads keep their direction, a
/// slow one loses the same pieces in every call, which counts for more where the shared cache is near
/// and holds the job.
#[inline]
pub fn can_turn(pieces: usize, footprint: Footprint) -> bool {
    pieces == 1 || footprint == Footprint::Memory || Tuning::current().threads_turn
}

impl Program<'_> {
    /// Runs the loop in the best order. The streams end as they began.
    ///
    /// # Safety
    /// As [`Kernel::run_loop`](super::kernel::Kernel::run_loop), with its fence, for columns that it
    /// [`fits`](Self::fits).
    #[inline]
    pub unsafe fn run(&self, streams: &mut [Stream], extent: &Extent) {
        // SAFETY: passed on from the caller.
        unsafe {
            if extent.bypass_cache {
                self.run_past_cache(streams, extent);
            } else if !self.can_repeat
                && extent.columns >= FAR_END
                && self.is_ragged(extent.columns)
            {
                self.run_ends_last(streams, extent);
            } else {
                self.run_in_cache(streams, extent);
            }
        }
    }

    /// # Safety
    /// As [`run`](Self::run).
    #[inline]
    pub unsafe fn run_past_cache(&self, streams: &mut [Stream], extent: &Extent) {
        // SAFETY: passed on from the caller.
        unsafe {
            if extent.rows * extent.columns < turns::SMALLEST || !self.run_in_turns(streams, extent)
            {
                self.kernel.run_loop(self.isa, streams, extent);
            }
        }
    }

    /// # Safety
    /// As [`run`](Self::run).
    #[inline(always)]
    unsafe fn run_in_cache(&self, streams: &mut [Stream], extent: &Extent) {
        let len = extent.rows * extent.columns;
        // SAFETY: passed on from the caller.
        unsafe {
            if len >= turns::SMALLEST
                && self.gains_from_turns(streams, extent)
                && self.run_in_turns(streams, extent)
            {
                return;
            }
            if !self.is_backwards || len < 4 * BLOCK[0] {
                self.kernel.run_loop(self.isa, streams, extent);
            } else if self.bytes < Footprint::CORE_BYTES && streams.len() <= MOST_REVERSED {
                self.run_reversed(streams, extent);
            } else {
                self.run_backwards(streams, extent);
            }
        }
    }

    /// Leaves the ragged end of each row of an update, and the pass before it, to a second call. The
    /// loop would take that end first, before it is fetched, and is faster without one.
    ///
    /// # Safety
    /// As [`run`](Self::run), for rows of more than three passes.
    #[inline(never)]
    unsafe fn run_ends_last(&self, streams: &mut [Stream], extent: &Extent) {
        // Some loops take two passes at once.
        let columns = (extent.columns - self.lanes) & !(2 * self.lanes - 1);
        // SAFETY: the two parts are the rows, and each has a pass.
        unsafe {
            self.run_in_cache(streams, &Extent { columns, ..*extent });
            let ends = Extent { columns: extent.columns - columns, lookahead: None, ..*extent };
            shifted(streams, [0, columns], |streams| {
                self.kernel.run_loop(self.isa, streams, &ends)
            });
        }
    }

    /// Runs the rows from the last to the first, in one call, which only a core's own caches
    /// keep up with. A single row is first cut into blocks.
    ///
    /// # Safety
    /// As [`run`](Self::run), for at least four blocks of elements and at most [`MOST_REVERSED`] streams.
    #[inline(never)]
    unsafe fn run_reversed(&self, streams: &mut [Stream], extent: &Extent) {
        let (Extent { mut rows, mut columns, .. }, is_cut) = (*extent, extent.rows == 1);
        if is_cut {
            let shift = (columns / 8).max(BLOCK[0]).ilog2();
            (rows, columns) = (columns >> shift, 1 << shift);
            if rows * columns < extent.columns {
                rows -= 1;
                let last = Extent { columns: extent.columns - rows * columns, ..*extent };
                // SAFETY: this is the last block, with what the blocks leave of the row.
                shifted(streams, [0, rows * columns], |streams| unsafe {
                    self.kernel.run_loop(self.isa, streams, &last)
                });
            }
        }
        let mut reversed = [const { MaybeUninit::uninit() }; MOST_REVERSED];
        let reversed = &mut reversed[..streams.len()];
        for (to, &stream) in reversed.iter_mut().zip(&*streams) {
            let stream = if is_cut { stream.with_rows_apart(0, columns) } else { stream };
            let (ptr, row_stride) = (stream.at(rows - 1, 0), stream.row_stride.wrapping_neg());
            to.write(Stream { ptr, row_stride, ..stream });
        }
        // SAFETY: each stream was written, and has the rows that are left.
        unsafe {
            self.kernel.run_loop(
                self.isa,
                reversed.assume_init_ref(),
                &Extent { rows, columns, ..*extent },
            )
        };
    }

    /// Runs a few blocks from the last to the first. Each goes forwards, as prefetchers prefer.
    ///
    /// # Safety
    /// As [`run`](Self::run).
    #[inline(never)]
    unsafe fn run_backwards(&self, streams: &mut [Stream], extent: &Extent) {
        let Extent { rows, columns, .. } = *extent;
        let halvings = (rows * columns / BLOCK[1]).clamp(1, 4).ilog2();
        let (down, across) = match rows {
            1 => (0, (columns >> halvings) & !(MAX_LANES - 1)),
            _ => (rows >> halvings, 0),
        };
        // The last block takes what the others leave, which is everything if the rows are too few.
        let before = if down + across == 0 { 0 } else { (1 << halvings) - 1 };
        let mut block =
            Extent { rows: rows - before * down, columns: columns - before * across, ..*extent };
        shift(streams, before * down, before * across);
        for blocks_left in (0..=before).rev() {
            // SAFETY: the blocks cover the extent, and all but the last are whole passes or rows.
            unsafe { self.kernel.run_loop(self.isa, streams, &block) };
            if blocks_left == 0 {
                break;
            }
            (block.rows, block.columns) = if rows == 1 { (1, across) } else { (down, columns) };
            shift(streams, down.wrapping_neg(), across.wrapping_neg());
        }
    }
}
