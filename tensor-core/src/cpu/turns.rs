//! Runs distant parts of a matrix in turns. The hardware asks for only a few lines of each stream at a
//! time, so few streams leave memory idle. The parts also share each piece of a repeated row.

use super::Tuning;
use super::flat::Program;
use super::stream::{Extent, MAX_LANES, Stream, shifted};

/// The parts that take turns.
pub const PARTS: usize = 4;
/// The bytes of an operand in one turn.
pub const TURN: usize = 512;
/// The most streams that there is room for.
const MOST_STREAMS: usize = 6;
/// In shorter parts the prefetchers do not get going.
const SHORTEST_PART: usize = 4 << 10;
/// The fewest elements that can have such parts.
pub const SMALLEST: usize = PARTS * SHORTEST_PART;
/// From so many bytes, some of a job that stores to the cache has left that.
const PARTLY_FAR: usize = 15 << 20;

/// The bytes between the elements of the last output, which the portable loop may take backwards.
fn last_step(streams: &[Stream]) -> usize {
    (streams[streams.len() - 1].step as isize).unsigned_abs()
}

impl Program<'_> {
    /// Whether a matrix that stores to the cache gains from turns.
    #[inline(never)]
    pub fn gains_from_turns(&self, streams: &[Stream], extent: &Extent) -> bool {
        let Tuning { takes_turns_widely, first_level_bytes, .. } = *Tuning::current();
        let row_bytes = extent.columns * last_step(streams);
        let pays = match extent.rows {
            1 => self.bytes >= PARTLY_FAR,
            // A repeated row would leave the first-level cache before it is used again.
            _ => {
                self.can_repeat
                    && row_bytes.saturating_mul(streams.len()) > first_level_bytes
                    && streams.iter().any(|stream| stream.row_stride == 0 && stream.step != 0)
            }
        };
        pays && takes_turns_widely && extent.lookahead.is_none()
    }

    /// Runs [`PARTS`] of the rows, or of the only row, side by side, and then what they leave. Or it does
    /// nothing, if they would be too short or too many streams, and says so.
    ///
    /// # Safety
    /// As [`run`](Self::run).
    #[inline(never)]
    pub unsafe fn run_in_turns(&self, streams: &mut [Stream], extent: &Extent) -> bool {
        let Extent { rows, columns, .. } = *extent;
        let turn = (TURN / last_step(streams)).max(MAX_LANES);
        // A load waits for an earlier store past the cache to the same place in another page.
        let odd = |turns: usize| turns.saturating_sub(1 - turns % 2);
        // From the start of one part to that of the next. They leave a pass of a single row.
        let (down, across) = match rows {
            1 => (0, odd(columns.saturating_sub(self.lanes) / PARTS / turn) * turn),
            _ => (rows / PARTS, 0),
        };
        let (height, width) = if rows == 1 { (1, across) } else { (down, columns) };
        let is_far = |stream: &&Stream| stream.step != 0 && (rows == 1 || stream.row_stride != 0);
        if height * width < SHORTEST_PART
            || width < turn
            || streams.len() > MOST_STREAMS
            || streams.iter().filter(is_far).count() > Tuning::current().streams_in_turns
        {
            return false;
        }
        let parts = &mut [streams[0]; MOST_STREAMS][..streams.len()];
        for (part, stream) in parts.iter_mut().zip(&*streams) {
            *part = stream.with_rows_apart(down, across);
        }
        for row in 0..height {
            let mut column = 0;
            while column < width {
                for (part, stream) in parts.iter_mut().zip(&*streams) {
                    part.ptr = stream.at(row, column);
                }
                let columns =
                    if width - column < turn + self.lanes { width - column } else { turn };
                // SAFETY: the turns cover the parts, and all but the last of a row are whole passes.
                unsafe {
                    self.kernel.run_loop(
                        self.isa,
                        parts,
                        &Extent { rows: PARTS, columns, ..*extent },
                    )
                };
                column += columns;
            }
        }
        let done = [PARTS * down, PARTS * across];
        let rest = Extent { rows: rows - done[0], columns: columns - done[1], ..*extent };
        if rest.rows > 0 {
            // SAFETY: it follows the parts, and has at least a pass.
            shifted(streams, done, |streams| unsafe {
                self.kernel.run_loop(self.isa, streams, &rest)
            });
        }
        true
    }
}
