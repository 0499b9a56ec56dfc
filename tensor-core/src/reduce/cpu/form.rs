//! How the loop reads the tiles of a reduction, which decides their size and their buffers.

use super::kernel::Direction;
use super::{Loops, axes};
use crate::engine::plan::{Plan, Walk};

/// Elements in a tile that is read in place.
pub const TILE: usize = 16 << 10;
/// Elements in a tile that is copied through buffers, which then stay in the first-level cache.
const BUFFERED_TILE: usize = 4 << 10;
/// The most rows in a tile. Each may need a state, or a buffered element, for every lane.
const ROWS: usize = 128;
/// The most rows in a tile that is transposed.
const BUFFERED_ROWS: usize = 32;
/// Rows of a wide tile that is reduced down its columns: as many as the prefetcher can follow.
pub const ROWS_DOWN: usize = 16;
/// The most columns in such a tile, each of which has a state.
pub const COLUMNS_DOWN: usize = 4 << 10;

/// How the rows of a tile get to the loop.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// Only an input that repeats, or rows that need padding, are copied.
    InPlace,
    /// They are transposed or packed.
    Copied,
    /// It goes down rows that are narrower than a pass, each of which pads those before it.
    Narrow,
    /// It goes down so many such rows [at a time](axes::abreast).
    Abreast(usize),
}

/// What all the tiles of a plan have in common.
#[derive(Clone, Copy)]
pub struct Form {
    pub direction: Direction,
    pub reading: Reading,
    /// The axis of the rows. The columns run through those after it.
    pub row_axis: usize,
    /// The rows and the columns that there are in all.
    whole: [usize; 2],
    /// The length of the inner of two axes of packed columns.
    pub packed_width: Option<usize>,
    /// How many adjacent columns have one result, if it goes down them.
    pub merged_columns: usize,
}

impl Form {
    /// [Arranges](axes::arrange) a plan whose first operands are so many inputs.
    #[inline]
    pub fn of(plan: &mut Plan, inputs: usize, loops: &Loops<'_>) -> Self {
        let row_axis = axes::arrange(plan, inputs, loops);
        let (shape, is_reduced) = (plan.shape(), |axis| axes::is_reduced(plan, inputs, axis));
        let direction = match (is_reduced(row_axis), is_reduced(row_axis + 1)) {
            (false, true) => Direction::AlongRows,
            (true, true) => Direction::Both,
            (_, false) => Direction::DownColumns,
        };
        let (is_down, last) = (direction == Direction::DownColumns, shape.len() - 1);
        let packed_width = shape.get(row_axis + 2).copied();
        let merged_width = packed_width.filter(|_| is_down && is_reduced(last));
        let whole = [shape[row_axis], shape[row_axis + 1] * packed_width.unwrap_or(1)];
        let is_strided = |walk: &Walk| !matches!(walk.strides[last], 0 | 1);
        let reading = match axes::abreast(loops, whole) {
            _ if packed_width != merged_width => Reading::Copied,
            count @ 2.. if is_down && is_reduced(row_axis) => Reading::Abreast(count),
            _ if merged_width.is_some() => Reading::InPlace,
            _ if is_down && whole[1] < loops.lanes => Reading::Narrow,
            _ if plan.walks[..inputs].iter().any(is_strided) => Reading::Copied,
            _ => Reading::InPlace,
        };
        let merged_columns = merged_width.unwrap_or(1);
        Self { direction, reading, row_axis, whole, packed_width, merged_columns }
    }

    /// The rows that the loop takes as one.
    #[inline]
    pub fn abreast(&self) -> usize {
        if let Reading::Abreast(count) = self.reading { count } else { 1 }
    }

    /// The rows and columns of a whole tile.
    #[inline]
    pub fn matrix(&self, loops: &Loops<'_>) -> [usize; 2] {
        let ([all_rows, all_columns], width) = (self.whole, self.packed_width.unwrap_or(1));
        let is_down = self.direction == Direction::DownColumns;
        let power_of_two = |most: usize| 1usize << most.ilog2();
        let (rows, columns) = match self.reading {
            Reading::Abreast(count) => {
                let rows = (TILE / (count * all_columns)).clamp(ROWS_DOWN, ROWS);
                (count * power_of_two(rows), all_columns)
            }
            Reading::Narrow => (power_of_two(2 * BUFFERED_TILE / all_columns), all_columns),
            Reading::Copied if self.packed_width.is_some() && !is_down => {
                ((BUFFERED_TILE / all_columns).clamp(1, BUFFERED_ROWS), BUFFERED_TILE)
            }
            Reading::Copied => {
                (BUFFERED_ROWS, power_of_two(BUFFERED_TILE / all_rows.min(BUFFERED_ROWS)))
            }
            Reading::InPlace if is_down => {
                // Byte lanes take a few rows at a time by themselves.
                let least = if loops.is_bytewise { ROWS } else { ROWS_DOWN };
                (power_of_two((TILE / all_columns).clamp(least, ROWS)), COLUMNS_DOWN)
            }
            Reading::InPlace => ((TILE / all_columns).clamp(1, ROWS), TILE),
        };
        [rows.min(all_rows), ((columns / width).max(1) * width).min(all_columns)]
    }

    /// The elements in each input's buffer, for tiles of this shape and passes of this length.
    #[inline]
    pub fn buffer_len(
        &self,
        plan: &Plan,
        inputs: usize,
        [rows, columns]: [usize; 2],
        pass: usize,
    ) -> usize {
        let (inputs, last) = (&plan.walks[..inputs], plan.shape().len() - 1);
        let is_padded = || (self.whole[1] - 1) % columns + 1 < pass;
        match self.reading {
            Reading::Abreast(count) => {
                let copied_rows = |walk: &Walk| match walk.strides[self.row_axis] {
                    0 => count,
                    _ if self.is_dense(plan, walk) => 0,
                    _ => rows,
                };
                (inputs.iter().map(copied_rows).max().unwrap_or(0) * columns).next_multiple_of(pass)
            }
            Reading::Narrow => (rows * columns + pass).next_multiple_of(pass),
            Reading::Copied => rows * columns.next_multiple_of(pass),
            Reading::InPlace if self.packed_width.is_some() => {
                (rows * pass).max(columns.next_multiple_of(pass))
            }
            _ if is_padded() || inputs.iter().any(|walk| walk.strides[last] == 0) => rows * pass,
            Reading::InPlace => 0,
        }
    }

    /// Whether all the rows of an operand are adjacent elements, one after the other.
    #[inline]
    pub fn is_dense(&self, plan: &Plan, walk: &Walk) -> bool {
        let mut axes = plan.shape().iter().zip(&walk.strides).skip(self.row_axis).rev();
        axes.try_fold(1, |span, (&len, &stride)| (stride == span).then(|| span * len as isize))
            .is_some()
    }
}
