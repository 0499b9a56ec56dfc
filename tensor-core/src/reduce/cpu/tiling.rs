//! Cuts a reduction into matrices for the loop.
//!
//! The last [`axes`] of the plan are the rows and columns of a tile. Tiles that differ only along
//! reduced axes form a *pile*. The cuts depend on the layouts and the reducer alone.

use super::form::{Form, Reading, TILE};
use super::kernel::Direction;
use super::turns::{self, Turns};
use super::{Ahead, Aid, Inputs, Loops, across, axes};
use crate::MAX_RANK;
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::cpu::stream::Stream;
use crate::device::reduce::ReduceJob;
use crate::engine::plan::{Plan, Walk};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;

type Index = [usize; MAX_RANK];

/// The tiles of a long row are joined into about this many calls of the loop, of at most
/// `MOST_JOINED` tiles each.
const CALLS_FOR_ROW: usize = 4;
const MOST_JOINED: usize = 64;
/// Roughly, the time that it takes to start a tile and to merge its states.
const TILE_NANOSECONDS: usize = 80;
/// Roughly, the instructions that it takes to copy an element to a buffer.
const COPY_COST: u32 = 4;

/// How a job is cut up.
pub(super) struct Tiling<'a> {
    pub loops: &'a Loops<'a>,
    pub isa: Supported,
    pub job: &'a ReduceJob<'a>,
    pub plan: &'a Plan,
    pub form: Form,
    /// The rows and columns of a whole tile.
    pub matrix: [usize; 2],
    /// Its shape in the plan.
    tile: Index,
    /// The number of tiles along each axis.
    grid: Index,
    /// The axis before the rows, if piles go along it first. They then fill the gaps that a tile leaves.
    across: Option<usize>,
    pub piles: usize,
    /// Tiles in each pile.
    pub height: usize,
    /// The states that a whole tile gives.
    pub lanes: usize,
    /// Elements in each input's buffer.
    pub buffer_len: usize,
    /// The most tiles that [`can_join`](Self::can_join).
    pub most_joined: usize,
    /// Roughly, the time that one core takes.
    pub nanoseconds: usize,
    /// Whether tiles are taken from the last to the first, which changes no result.
    pub is_backwards: bool,
    /// If it prefetches, that is what is [ahead of](Self::ahead_of) each tile.
    pub aid: Aid<()>,
    /// The latest pile whose only result some thread has found to be decided.
    pub decided: &'a AtomicUsize,
}

impl<'a> Tiling<'a> {
    pub fn new(
        loops: &'a Loops<'a>,
        isa: Supported,
        job: &'a ReduceJob<'a>,
        plan: &'a mut Plan,
        decided: &'a AtomicUsize,
    ) -> Self {
        let inputs = job.inputs.len();
        let form @ Form { direction, row_axis, .. } = Form::of(plan, inputs, loops);
        let (plan, shape) = (&*plan, plan.shape());
        let (column_axis, is_reduced) =
            (shape.len() - 1, |axis| axes::is_reduced(plan, inputs, axis));
        let ([rows, columns], width) = (form.matrix(loops), form.packed_width.unwrap_or(1));
        let keeps_both = !is_reduced(row_axis) && !is_reduced(column_axis);
        let all_inputs = Inputs::of(job);
        // Only a tile of one row can stop early.
        let can_stop = loops.decisive.is_some() && rows == 1 && direction == Direction::AlongRows;
        let turns = Turns::of(loops, all_inputs, columns)
            .filter(|_| form.reading == Reading::InPlace && !can_stop);
        let rows = match direction {
            _ if keeps_both => 1,
            Direction::AlongRows if turns.is_some() && shape[row_axis] >= turns::MANY_ROWS => {
                turns::rows(columns).min(shape[row_axis])
            }
            _ => rows,
        };
        let turns = turns.filter(|_| turns::suit(direction, [rows, columns]));
        let (mut tile, mut grid, mut piles, mut height) = ([1; MAX_RANK], [1; MAX_RANK], 1, 1);
        tile[column_axis] = width;
        (tile[row_axis], tile[row_axis + 1]) = (rows, columns / width);
        for axis in 0..shape.len() {
            grid[axis] = shape[axis].div_ceil(tile[axis]);
            *if is_reduced(axis) { &mut height } else { &mut piles } *= grid[axis];
        }
        let height = if job.count == 0 { 0 } else { height };

        let (is_down, is_buffered) =
            (direction == Direction::DownColumns, form.reading == Reading::Copied);
        let most_joined = match is_buffered || is_down || loops.spills {
            true => 1,
            false => (grid[column_axis] / CALLS_FOR_ROW).clamp(1, MOST_JOINED),
        };
        let run = form.packed_width.filter(|_| is_buffered).unwrap_or(form.abreast() * columns);
        let can_fetch = is_down || !(is_buffered && loops.waits_for_memory);
        let aid =
            if is_down && !is_buffered && across::pays_for(loops, isa, all_inputs, [rows, run]) {
                Aid::Across
            } else {
                Aid::of(turns, || can_fetch && Ahead::pays_for(loops, all_inputs, direction, run))
            };
        let cost =
            loops.cost.saturating_add(if is_buffered { COPY_COST * inputs as u32 } else { 0 });
        let nanoseconds = pool::estimate(job.len(), cost)
            .saturating_add((piles * height / most_joined).saturating_mul(TILE_NANOSECONDS));
        let can_turn = !aid.prefetches() && loops.decisive.is_none();
        let mut tiling = Self {
            loops,
            isa,
            job,
            plan,
            form,
            matrix: [rows, columns],
            tile,
            grid,
            across: (piles > 1).then(|| axes::across(plan, inputs, row_axis)).flatten(),
            piles,
            height,
            lanes: 0,
            buffer_len: form.buffer_len(plan, inputs, [rows, columns], loops.lanes),
            most_joined,
            nanoseconds,
            is_backwards: can_turn && all_inputs.go_backwards(pool::pieces(nanoseconds)),
            aid,
            decided,
        };
        tiling.lanes = tiling.lanes_of(rows, columns);
        tiling
    }

    fn lanes_of(&self, rows: usize, columns: usize) -> usize {
        let pass = self.loops.lanes;
        match self.form.direction {
            Direction::AlongRows => rows * pass,
            Direction::Both => pass,
            Direction::DownColumns => (self.form.abreast() * columns + pass - 1) & !(pass - 1),
        }
    }

    /// Tile number `level` of a pile.
    #[inline(always)]
    pub fn locate(&self, mut pile: usize, mut level: usize) -> Tile {
        let (shape, mut origin) = (self.plan.shape(), [0; MAX_RANK]);
        let output = &self.plan.walks[self.job.inputs.len()];
        let is_first = pile == 0 && level == 0;
        let mut place = |axis: usize| {
            let number = if output.strides[axis] == 0 { &mut level } else { &mut pile };
            if *number > 0 && self.grid[axis] > 1 {
                origin[axis] = *number % self.grid[axis] * self.tile[axis];
                *number /= self.grid[axis];
            }
        };
        if !is_first {
            self.across.into_iter().for_each(&mut place);
            (0..shape.len()).rev().filter(|&axis| Some(axis) != self.across).for_each(place);
        }
        let len = |axis: usize| self.tile[axis].min(shape[axis] - origin[axis]);
        let columns = (self.form.row_axis + 1..shape.len()).map(len).product();
        Tile { origin, rows: len(self.form.row_axis), columns }
    }

    /// What follows a tile in the inputs whose tiles lie one after the other.
    #[inline]
    pub fn ahead_of(&self, tile: &Tile) -> Option<Ahead> {
        let (row_axis, Tile { origin, rows, columns }) = (self.form.row_axis, *tile);
        let (all_rows, top) = (self.plan.shape()[row_axis], origin[row_axis]);
        let dense = self.plan.walks[..self.job.inputs.len()].iter().filter_map(|walk| {
            let stream = Stream::flat(tile.start(walk), walk.size);
            // Tiles across an axis lie together. Each has so many lines, and fetches its part of the next lot.
            let lot = |[lines, len]: [usize; 2], apart: isize| {
                let axis = self.across.filter(|&axis| walk.strides[axis] == len as isize)?;
                let next = lines.wrapping_mul(apart as usize).wrapping_sub(lines * len);
                let ptr = stream.at(0, next.wrapping_add(origin[axis] * (lines - 1) * len));
                Some(Stream { ptr, ..stream })
            };
            match walk.strides[row_axis..self.plan.shape().len()] {
                [down, 1] if rows == 1 || down == columns as isize => Some(stream),
                [down, _, 1] if down == columns as isize && self.form.merged_columns > 1 => {
                    Some(stream)
                }
                // Narrower packed matrices are copied in an order that the hardware follows.
                [down, between, 1] if down >= 8 && between == down * rows as isize => Some(stream),
                // The tiles of these columns lie together, and each fetches its part of the next lot.
                [1, across] if across == all_rows as isize => Some(Stream {
                    ptr: stream.at(0, (top + all_rows - rows) * columns - top),
                    ..stream
                }),
                [down, 1] => lot([rows, columns], down),
                [1, across] => lot([columns, rows], across),
                _ => None,
            }
        });
        Ahead::of_matrix(
            self.loops,
            dense,
            [rows / self.form.abreast(), self.form.abreast() * columns],
        )
    }

    /// The rows of its matrix that follow a tile.
    #[inline]
    pub fn rows_after(&self, tile: &Tile) -> usize {
        self.plan.shape()[self.form.row_axis] - tile.origin[self.form.row_axis] - tile.rows
    }

    /// Whether some tiles of a pile may be swept as one. If they are a power of two of whole tiles
    /// in one row, the loop's tree over their runs is the same as theirs.
    pub fn can_join(&self, levels: &Range<usize>) -> bool {
        let last = self.plan.shape().len() - 1;
        levels.len() <= self.most_joined
            && levels.len().is_power_of_two()
            // A fold that can stop then reads at most twice as far as it must.
            && (self.loops.decisive.is_none() || levels.len() <= levels.start)
            && (levels.start % self.grid[last] + levels.len()) * TILE <= self.plan.shape()[last]
    }

    /// The states that each tile of a pile gives.
    pub fn lanes_in(&self, pile: usize) -> usize {
        let tile = self.locate(pile, 0);
        self.lanes_of(tile.rows, tile.columns)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Tile {
    origin: Index,
    pub rows: usize,
    pub columns: usize,
}

impl Tile {
    /// The offset, in elements, of an operand's first element in it.
    pub fn offset(&self, walk: &Walk) -> isize {
        self.origin.iter().zip(walk.strides).map(|(&i, stride)| i as isize * stride).sum()
    }

    pub fn start(&self, walk: &Walk) -> *mut u8 {
        walk.ptr.wrapping_offset(self.offset(walk) * walk.size as isize)
    }
}
