//! Cuts a reduction into matrices for the loop, and merges their states pairwise.
//!
//! The last two axes of the plan are the rows and columns of a tile. Tiles that differ only along
//! reduced axes form a *pile*, which is merged by a fixed binary tree. Threads take whole piles, or
//! whole subtrees if there are too few piles.

use super::kernel::{Direction, Sweep};
use super::states::{REGISTER_LANES, States, Work};
use super::{Ahead, Loops, output_bytes};
use crate::cpu::copy::{Strided, copy_box};
use crate::cpu::isa::Supported;
use crate::cpu::kernel::Stream;
use crate::cpu::pool;
use crate::cpu::scratch::with_scratch;
use crate::engine::job::PerOperand;
use crate::engine::plan::{Plan, Walk};
use crate::reduce::job::ReduceJob;
use crate::{MAX_RANK, Result};
use std::ops::Range;

type Index = [usize; MAX_RANK];

/// Elements in a tile that is read in place.
pub const TILE: usize = 16 << 10;
/// A long row is cut into about this many tiles, of at most `LONGEST_TILE` elements.
const PARTS_OF_ROW: usize = 16;
const LONGEST_TILE: usize = 128 << 10;
/// Elements in a tile that is copied through buffers, which then stay in the first-level cache.
const BUFFERED_TILE: usize = 4 << 10;
/// The most rows in a tile. Each may need a state, or a buffered element, for every lane.
const ROWS: usize = 128;
/// The most rows in a tile that is transposed.
const BUFFERED_ROWS: usize = 32;
/// Rows of a wide tile that is reduced down its columns: as many as the prefetcher can follow.
const ROWS_DOWN: usize = 16;
/// The most columns in such a tile, each of which has a state.
const COLUMNS_DOWN: usize = 4 << 10;

/// # Safety
/// The job is valid for the loops.
#[inline(never)]
pub(super) unsafe fn run(loops: &Loops<'_>, isa: Supported, job: &ReduceJob<'_>) -> Result<()> {
    let mut plan = Plan::default();
    job.plan(&mut plan, loops.is_indexed)?;
    let tiling = &Tiling::new(loops, isa, job, &mut plan);
    let (piles, height, nanoseconds) = (tiling.piles, tiling.height, loops.estimate(job));
    let wanted = pool::pieces(nanoseconds);
    if piles >= wanted || height < 2 {
        pool::share(piles, nanoseconds, &|piles| {
            tiling.with_worker(|worker| {
                for pile in piles {
                    // SAFETY: each pile is run once, and has outputs of its own.
                    unsafe {
                        worker.fold(pile, 0..height);
                        worker.finish(pile);
                    }
                }
            })
        });
        return Ok(());
    }

    // An aligned power of two of tiles is a subtree, whatever its size.
    let subtree = 1 << (height / wanted.div_ceil(piles)).max(1).ilog2();
    let subtrees = height.div_ceil(subtree);
    let capacity = piles * subtrees * tiling.lanes;
    with_scratch(capacity * loops.state_bytes, |scratch| {
        let partial = Shared(States::new(scratch, capacity));
        pool::share(piles * subtrees, nanoseconds, &|units| {
            tiling.with_worker(|worker| {
                for unit in units {
                    let (pile, first) = (unit / subtrees, unit % subtrees * subtree);
                    // SAFETY: each unit is run once, and has states of its own.
                    unsafe {
                        worker.fold(pile, first..height.min(first + subtree));
                        tiling.copy_states(pile, worker.states, partial.at(unit * tiling.lanes));
                    }
                }
            })
        });
        tiling.with_worker(|worker| {
            for pile in 0..piles {
                let from = |index: usize| partial.at((pile * subtrees + index) * tiling.lanes);
                // SAFETY: every subtree has been written, and the threads have finished.
                unsafe {
                    tiling.merge_tree(pile, 0..subtrees, worker.states, &mut |index, to| {
                        tiling.copy_states(pile, from(index), to)
                    });
                    worker.finish(pile);
                }
            }
        });
    });
    Ok(())
}

struct Shared(States);

// SAFETY: threads use different parts of the array.
unsafe impl Sync for Shared {}

impl Shared {
    fn at(&self, lane: usize) -> States {
        self.0.skip(lane)
    }
}

/// How a job is cut up.
struct Tiling<'a> {
    loops: &'a Loops<'a>,
    isa: Supported,
    job: &'a ReduceJob<'a>,
    plan: &'a Plan,
    direction: Direction,
    /// The shape of a whole tile.
    tile: Index,
    /// The number of tiles along each axis.
    grid: Index,
    piles: usize,
    /// Tiles in each pile.
    height: usize,
    /// The states that a whole tile gives.
    lanes: usize,
    /// Elements in each input's buffer.
    buffer_len: usize,
}

// SAFETY: the addresses are only used by workers, whose callers keep their outputs apart.
unsafe impl Sync for Tiling<'_> {}

impl<'a> Tiling<'a> {
    fn new(
        loops: &'a Loops<'a>,
        isa: Supported,
        job: &'a ReduceJob<'a>,
        plan: &'a mut Plan,
    ) -> Self {
        let (inputs, pass) = (job.inputs.len(), loops.lanes);
        arrange_axes(plan, inputs, pass);
        let (plan, shape) = (&*plan, plan.shape());
        let (row_axis, column_axis) = (shape.len() - 2, shape.len() - 1);
        let is_reduced = |axis: usize| plan.walks[inputs].strides[axis] == 0;
        let direction = match (is_reduced(row_axis), is_reduced(column_axis)) {
            (false, true) => Direction::AlongRows,
            (true, true) => Direction::Both,
            (_, false) => Direction::DownColumns,
        };

        let (all_rows, all_columns) = (shape[row_axis], shape[column_axis]);
        let column_strides = || plan.walks[..inputs].iter().map(|walk| walk.strides[column_axis]);
        let is_buffered = column_strides().any(|stride| !matches!(stride, 0 | 1));
        let (rows, columns) = if is_buffered {
            let rows = all_rows.min(BUFFERED_ROWS);
            (rows, 1 << (BUFFERED_TILE / rows).ilog2())
        } else if direction == Direction::DownColumns {
            let rows = (TILE / all_columns).clamp(ROWS_DOWN, ROWS);
            (1 << rows.ilog2(), COLUMNS_DOWN)
        } else {
            let columns = (all_columns / PARTS_OF_ROW).clamp(TILE, LONGEST_TILE);
            ((TILE / all_columns).clamp(1, ROWS), 1 << columns.ilog2())
        };
        let keeps_both = !is_reduced(row_axis) && !is_reduced(column_axis);
        let rows = if keeps_both { 1 } else { rows };
        let (rows, columns) = (rows.min(all_rows), columns.min(all_columns));
        let (mut tile, mut grid, mut piles, mut height) = ([1; MAX_RANK], [1; MAX_RANK], 1, 1);
        (tile[row_axis], tile[column_axis]) = (rows, columns);
        for axis in 0..shape.len() {
            grid[axis] = shape[axis].div_ceil(tile[axis]);
            *if is_reduced(axis) { &mut height } else { &mut piles } *= grid[axis];
        }
        let height = if job.count == 0 { 0 } else { height };

        let is_padded = all_columns - (grid[column_axis] - 1) * columns < pass;
        let buffer_len = if is_buffered {
            rows * columns.next_multiple_of(pass)
        } else if is_padded || column_strides().any(|stride| stride == 0) {
            rows * pass
        } else {
            0
        };
        let mut tiling = Self {
            loops,
            isa,
            job,
            plan,
            direction,
            tile,
            grid,
            piles,
            height,
            lanes: 0,
            buffer_len,
        };
        tiling.lanes = tiling.lanes_of(rows, columns);
        tiling
    }

    fn lanes_of(&self, rows: usize, columns: usize) -> usize {
        let pass = self.loops.lanes;
        match self.direction {
            Direction::AlongRows => rows * pass,
            Direction::Both => pass,
            Direction::DownColumns => (columns + pass - 1) & !(pass - 1),
        }
    }

    /// Tile number `level` of a pile.
    #[inline(always)]
    fn locate(&self, mut pile: usize, mut level: usize) -> Tile {
        let (shape, mut origin) = (self.plan.shape(), [0; MAX_RANK]);
        let output = &self.plan.walks[self.job.inputs.len()];
        for axis in (0..shape.len()).rev() {
            let number = if output.strides[axis] == 0 { &mut level } else { &mut pile };
            if *number > 0 && self.grid[axis] > 1 {
                origin[axis] = *number % self.grid[axis] * self.tile[axis];
                *number /= self.grid[axis];
            }
        }
        let len = |axis: usize| self.tile[axis].min(shape[axis] - origin[axis]);
        Tile { origin, rows: len(shape.len() - 2), columns: len(shape.len() - 1) }
    }

    /// The states that each tile of a pile gives.
    fn lanes_in(&self, pile: usize) -> usize {
        let tile = self.locate(pile, 0);
        self.lanes_of(tile.rows, tile.columns)
    }

    /// # Safety
    /// Both arrays have room for a pile's states, and they are apart.
    unsafe fn copy_states(&self, pile: usize, mut from: States, mut to: States) {
        let lanes = self.lanes_in(pile);
        for size in (self.loops.slots)().iter().map(|dtype| dtype.size()) {
            // SAFETY: the caller's promise.
            unsafe {
                from.next_slot(size).copy_to_nonoverlapping(to.next_slot(size), lanes * size)
            };
        }
    }

    /// Merges the states that `leaf` writes for each of `leaves`, as the bits of a counter carry.
    ///
    /// # Safety
    /// `to` has room for a pile's states for each level of the tree, and `leaf` writes one pile's.
    unsafe fn merge_tree(
        &self,
        pile: usize,
        leaves: Range<usize>,
        to: States,
        leaf: &mut dyn FnMut(usize, States),
    ) {
        if leaves.len() == 1 {
            return leaf(leaves.start, to);
        }
        let (combine, isa, lanes) = (self.loops.combine, self.isa, self.lanes_in(pile));
        let mut depth = 0;
        // SAFETY: the array holds `depth` levels, one after another.
        unsafe {
            if leaves.is_empty() {
                combine(isa, &to, &Work::Clear(lanes));
            }
            for (count, index) in (1usize..).zip(leaves.clone()) {
                leaf(index, to.skip(depth * lanes));
                let merges =
                    if count == leaves.len() { depth } else { count.trailing_zeros() as usize };
                for _ in 0..merges {
                    depth -= 1;
                    combine(isa, &to.skip(depth * lanes), &Work::Merge(lanes));
                }
                depth += 1;
            }
        }
    }

    /// Lends `work` one thread's buffers.
    fn with_worker(&self, work: impl FnOnce(&mut Worker<'_>)) {
        let inputs = &self.plan.walks[..self.job.inputs.len()];
        let rows = self.tile[self.plan.shape().len() - 2];
        let columns = self.tile[self.plan.shape().len() - 1];
        let levels = self.height.max(1).ilog2() as usize
            + self.direction.levels(rows, columns, self.loops.lanes);
        let results_len = match self.direction {
            Direction::DownColumns => self.lanes,
            _ => rows.next_multiple_of(REGISTER_LANES),
        };
        let capacity = levels * self.lanes;
        let state_bytes = capacity * self.loops.state_bytes;
        let result_bytes = results_len * output_bytes(self.job);
        let buffer_bytes: usize = inputs.iter().map(|walk| walk.size * self.buffer_len).sum();
        with_scratch(state_bytes + result_bytes + buffer_bytes, |scratch| {
            let states = States::new(scratch, capacity);
            let mut streams = PerOperand::new();
            streams.extend(inputs.iter().map(|walk| Stream::flat(walk.ptr, walk.size)));
            work(&mut Worker {
                tiling: self,
                states,
                results: States::new(scratch.wrapping_add(state_bytes), results_len),
                buffers: States::new(
                    scratch.wrapping_add(state_bytes + result_bytes),
                    self.buffer_len,
                ),
                streams: &mut streams,
            })
        });
    }
}

/// Puts last an axis long enough to fill a pass, if there is one, and before it the best for rows.
fn arrange_axes(plan: &mut Plan, inputs: usize, pass: usize) {
    let shape = plan.shape();
    let longest = shape.iter().copied().max().unwrap_or(1).min(pass);
    let (columns, last) = (shape.iter().rposition(|&len| len >= longest), shape.len() - 1);
    plan.move_axis(columns.unwrap_or(last), last);

    let is_reduced = |axis: usize| plan.walks[inputs].strides[axis] == 0;
    let rows = if is_reduced(last) {
        // An input that must be transposed is read in runs along the rows.
        let adjacent_axis = |walk: &Walk| {
            let is_strided = walk.strides[last].unsigned_abs() > 1;
            (0..last).rfind(|&axis| is_strided && walk.strides[axis].unsigned_abs() == 1)
        };
        plan.walks[..inputs].iter().find_map(adjacent_axis).or(last.checked_sub(1))
    } else {
        (0..last).rfind(|&axis| is_reduced(axis))
    };
    match rows {
        Some(axis) => plan.move_axis(axis, last - 1),
        // Every axis is kept, and there is no room for one of length 1. Tiles get a single row.
        None if last + 1 == MAX_RANK => {}
        None => {
            plan.pad_to(last + 2);
            plan.move_axis(0, last);
        }
    }
}

#[derive(Clone, Copy)]
struct Tile {
    origin: Index,
    rows: usize,
    columns: usize,
}

impl Tile {
    /// The offset, in elements, of an operand's first element in it.
    fn offset(&self, walk: &Walk) -> isize {
        self.origin.iter().zip(walk.strides).map(|(&i, stride)| i as isize * stride).sum()
    }

    fn start(&self, walk: &Walk) -> *mut u8 {
        walk.ptr.wrapping_offset(self.offset(walk) * walk.size as isize)
    }
}

/// One thread's state. Its methods need a valid job.
struct Worker<'t> {
    tiling: &'t Tiling<'t>,
    /// Room for each level of a pile's tree, and of the loop's.
    states: States,
    results: States,
    /// A slot for each input.
    buffers: States,
    streams: &'t mut [Stream],
}

impl Worker<'_> {
    /// Merges some tiles of a pile into the start of `self.states`.
    unsafe fn fold(&mut self, pile: usize, levels: Range<usize>) {
        let (tiling, to) = (self.tiling, self.states);
        // SAFETY: the array has room for the tree, and each sweep writes a pile's states.
        unsafe {
            tiling.merge_tree(pile, levels, to, &mut |level, to| {
                self.sweep(&tiling.locate(pile, level), to)
            });
        }
    }

    unsafe fn sweep(&mut self, tile: &Tile, states: States) {
        let Tiling { loops, isa, plan, direction, buffer_len, .. } = *self.tiling;
        let (row_axis, column_axis) = (plan.shape().len() - 2, plan.shape().len() - 1);
        let (Tile { rows, columns, .. }, pass, mut buffers) = (*tile, loops.lanes, self.buffers);
        for position in 0..self.streams.len() {
            let walk = &plan.walks[position];
            let (size, start, buffer) = (walk.size, tile.start(walk), buffers.next_slot(walk.size));
            let strides @ [down, across] = [walk.strides[row_axis], walk.strides[column_axis]];
            self.streams[position] = if across == 1 && columns >= pass {
                Stream { ptr: start, step: size, row_stride: down * size as isize }
            } else if let Some(same) = plan.walks[..position].iter().position(|other| other == walk)
            {
                self.streams[same]
            } else {
                // A value that is constant along a row is spread over one pass.
                let (width, step) = if across == 0 { (pass, 0) } else { (columns, size) };
                let (height, pitch) = (if down == 0 { 1 } else { rows }, width.max(pass));
                assert!(height * pitch <= buffer_len);
                let to = Strided { ptr: buffer, strides: &[pitch as isize, 1] };
                // SAFETY: the tile is within the input and fits in the buffer. Zeros are elements.
                unsafe {
                    if width < pitch {
                        buffer.write_bytes(0, height * pitch * size);
                    }
                    let from = Strided { ptr: start, strides: &strides };
                    copy_box(isa, size, &[height, width], from, to);
                }
                let row_stride = if down == 0 { 0 } else { (pitch * size) as isize };
                Stream { ptr: buffer, step, row_stride }
            };
        }
        let walk = &plan.walks[plan.walks.len() - 1];
        let positions = [tile.offset(walk), walk.strides[row_axis], walk.strides[column_axis]];
        let (positions, ahead) = (positions.map(|p| p as usize), Ahead::NOTHING);
        let sweep = Sweep { rows, columns, direction, positions, states, ahead };
        // SAFETY: every stream covers the tile, in place or padded in its buffer.
        unsafe { loops.kernel.sweep(isa, self.streams, &sweep) };
    }

    /// Writes the results of a pile, whose states are at the start of `self.states`.
    unsafe fn finish(&self, pile: usize) {
        let Tiling { loops, isa, job, plan, direction, .. } = *self.tiling;
        let (tile, rank, pass) = (self.tiling.locate(pile, 0), plan.shape().len(), loops.lanes);
        let (axis, len) = match direction {
            Direction::DownColumns => (rank - 1, tile.columns),
            Direction::AlongRows => (rank - 2, tile.rows),
            Direction::Both => (rank - 2, 1),
        };
        // The last pass down the columns may have stepped back, and left a gap.
        let stepped_back = direction == Direction::DownColumns && len > pass;
        let gap = if stepped_back { len.wrapping_neg() & (pass - 1) } else { 0 };
        let head = if gap > 0 { len + gap - pass } else { len };
        let mut results = loops.results(job, self.results);
        let work = match direction {
            Direction::DownColumns => Work::Finish { len: len + gap, results },
            _ => Work::FinishRows { len, results },
        };
        // SAFETY: the arrays were sized for this, and the tile is within each output.
        unsafe {
            (loops.combine)(isa, &self.states, &work);
            for walk in &plan.walks[self.streams.len()..plan.walks.len() - 1] {
                let (size, stride, from) =
                    (walk.size, walk.strides[axis], results.array.next_slot(walk.size));
                if gap > 0 {
                    from.add((head + gap) * size)
                        .copy_to(from.add(head * size), (len - head) * size);
                }
                if stride == 1 || len == 1 {
                    from.copy_to_nonoverlapping(tile.start(walk), len * size);
                } else {
                    let to = Strided { ptr: tile.start(walk), strides: &[0, stride] };
                    copy_box(isa, size, &[1, len], Strided { ptr: from, strides: &[0, 1] }, to);
                }
            }
        }
    }
}
