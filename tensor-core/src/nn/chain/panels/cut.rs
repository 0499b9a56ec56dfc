//! Which lines each panel has. They are numbered by a plan of the other axes.

use crate::MAX_RANK;
use crate::cpu::repertoire::LONG_FROM;
use crate::cpu::stream::MAX_LANES;
use crate::engine::plan::{Plan, Walk};
use crate::reduce::cpu::REGISTER_LANES;

/// Elements in a panel. Smaller ones would stay in the first-level cache, but lose more to their calls.
const ELEMENTS: usize = 5 << 10;
/// Those of a light chain that is read in place, which waits for its fetches and wants long runs.
const LIGHT_ELEMENTS: usize = 24 << 10;
const MOST_LINES: usize = 1 << 10;
/// The fewest lines that are read in place, because shorter runs are slow to fetch.
const SHORTEST_RUN: usize = 256;
/// The lines of one row of the plan are not worth copying to join others, if they have so many elements.
const LARGE_MATRIX: usize = 1 << 10;

/// A panel has a part of one row of the plan's last two axes, or some whole rows.
pub struct Cut {
    /// The lengths of those axes, and the product of the others.
    rows: usize,
    columns: usize,
    matrices: usize,
    /// The rows in a panel, and the panels in a row. One of them is 1.
    depth: usize,
    pieces: usize,
}

/// The lines of one panel.
pub struct Part {
    /// The index of the first.
    pub origin: [usize; MAX_RANK],
    /// Their extent along the plan's last two axes.
    pub shape: [usize; 2],
}

impl Part {
    #[inline]
    pub fn lines(&self) -> usize {
        self.shape[0] * self.shape[1]
    }
}

impl Cut {
    /// That of lines of `len` elements, which may be along the fastest axis, unless blocks would be faster.
    #[inline]
    pub fn new(plan: &Plan, len: usize, is_row: bool, cost: u32) -> Option<Self> {
        let (outer, &[rows, columns]) = plan.shape().split_last_chunk()?;
        let (matrices, is_wide) = (outer.iter().product(), columns >= MAX_LANES);
        let is_large = !is_row && columns >= REGISTER_LANES && len * columns >= LARGE_MATRIX;
        let is_mostly_padding = matrices > 1 && rows * columns < MAX_LANES / 2;
        if is_mostly_padding || (is_large && !is_wide && rows > 1) {
            return None;
        }
        let is_adjacent = |walk: &Walk| matches!(walk.strides[outer.len() + 1], 0 | 1);
        let is_in_place = is_large && plan.walks.iter().all(is_adjacent);
        let fewest = if is_in_place { SHORTEST_RUN } else { MAX_LANES };
        let elements = if is_in_place && cost < LONG_FROM { LIGHT_ELEMENTS } else { ELEMENTS };
        let passes = (elements / len).clamp(fewest, MOST_LINES) / MAX_LANES;
        let depth = if is_large { 1 } else { (passes * MAX_LANES / columns).clamp(1, rows) };
        let pieces = (columns / MAX_LANES).div_ceil(passes).max(1);
        Some(Self { rows, columns, matrices, depth, pieces })
    }

    /// The number of panels.
    #[inline]
    pub fn count(&self) -> usize {
        self.matrices * self.rows.div_ceil(self.depth) * self.pieces
    }

    /// Whether each panel is within one row, and has at least a pass.
    #[inline]
    pub fn is_along_rows(&self) -> bool {
        self.depth == 1 && self.columns >= MAX_LANES
    }

    /// Room for the lines of any panel, with its padding: whole registers.
    #[inline]
    pub fn pitch(&self) -> usize {
        let widest = match self.pieces {
            1 => self.depth * self.columns,
            pieces => {
                (self.columns / MAX_LANES).div_ceil(pieces) * MAX_LANES + self.columns % MAX_LANES
            }
        };
        widest.max(MAX_LANES).next_multiple_of(REGISTER_LANES)
    }

    /// The pieces of a row are whole passes, but for the last, which takes what the others leave.
    #[inline]
    pub fn part(&self, plan: &Plan, number: usize) -> Part {
        let (band, piece) = (number / self.pieces, number % self.pieces);
        let (bands, last) = (self.rows.div_ceil(self.depth), plan.shape().len() - 1);
        let mut origin = plan.index_of(band / bands, last - 1);
        let (each, longer) =
            (self.columns / MAX_LANES / self.pieces, self.columns / MAX_LANES % self.pieces);
        let start = |piece: usize| (piece * each + piece.min(longer)) * MAX_LANES;
        let end = if piece + 1 == self.pieces { self.columns } else { start(piece + 1) };
        (origin[last - 1], origin[last]) = (band % bands * self.depth, start(piece));
        Part { origin, shape: [self.depth.min(self.rows - origin[last - 1]), end - origin[last]] }
    }
}
