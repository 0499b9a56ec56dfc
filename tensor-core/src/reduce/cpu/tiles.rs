//! Runs the tiles of a [`Tiling`], and merges the states of each pile by a fixed binary tree.
//!
//! Threads take whole piles, or whole subtrees if there are too few piles.

use super::kernel::{Direction, Sweep};
use super::states::{REGISTER_LANES, States, Work};
use super::tiling::{Tile, Tiling};
use super::{Ahead, Loops, output_bytes};
use crate::Result;
use crate::cpu::copy::{Strided, copy_box};
use crate::cpu::grid::Grid;
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::cpu::scratch::with_scratch;
use crate::cpu::stream::{Steps, Stream};
use crate::device::reduce::ReduceJob;
use crate::engine::job::PerOperand;
use crate::engine::plan::Plan;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// # Safety
/// The job is valid for the loops.
#[inline(never)]
pub(super) unsafe fn run(loops: &Loops<'_>, isa: Supported, job: &ReduceJob<'_>) -> Result<()> {
    let mut plan = Plan::default();
    job.plan(&mut plan, loops.is_indexed)?;
    let nanoseconds = loops.estimate(job);
    let wanted = pool::pieces(nanoseconds);
    let decided = AtomicUsize::new(usize::MAX);
    let tiling = &Tiling::new(loops, isa, job, &mut plan, &decided, wanted);
    let (piles, height) = (tiling.piles, tiling.height);
    if piles >= wanted || height < 2 {
        pool::share_in_turn(piles, nanoseconds, tiling.is_backwards, &|piles| {
            tiling.with_worker(|worker| {
                for pile in pool::in_turn(piles, tiling.is_backwards) {
                    // SAFETY: each pile is run once, and has outputs of its own.
                    unsafe {
                        worker.fold(pile, tiling.lanes_in(pile), 0..height, worker.states);
                        worker.finish(pile, worker.states);
                    }
                }
            })
        });
        return Ok(());
    }

    // An aligned power of two of tiles is a subtree, whatever its size. Small subtrees divide more
    // evenly among threads, and cost little if each gives only one row of states.
    let wanted = if tiling.lanes == loops.lanes { 2 * wanted } else { wanted };
    let subtree = 1 << (height / wanted.div_ceil(piles)).max(1).ilog2();
    let subtrees = height.div_ceil(subtree);
    let capacity = piles * subtrees * tiling.lanes;
    with_scratch(capacity * loops.state_bytes, |scratch| {
        let partial = Shared(States::new(scratch, capacity));
        let of_pile = |pile: usize| partial.at(pile * subtrees * tiling.lanes);
        pool::share_in_turn(piles * subtrees, nanoseconds, tiling.is_backwards, &|units| {
            tiling.with_worker(|worker| {
                for unit in pool::in_turn(units, tiling.is_backwards) {
                    let (pile, index) = (unit / subtrees, unit % subtrees);
                    let (first, lanes) = (index * subtree, tiling.lanes_in(pile));
                    let levels = first..height.min(first + subtree);
                    // SAFETY: each unit is run once, and has states of its own.
                    unsafe {
                        worker.fold(pile, lanes, levels, worker.states);
                        loops.copy_states(lanes, worker.states, of_pile(pile).skip(index * lanes));
                    }
                }
            })
        });
        tiling.with_worker(|worker| {
            for pile in 0..piles {
                let len = tiling.lanes_in(pile);
                let merge = Work::Merge { len, groups: subtrees, is_swapped: false };
                // SAFETY: every subtree has been written, and the threads have finished.
                unsafe {
                    (loops.combine)(isa, &of_pile(pile), &merge);
                    worker.finish(pile, of_pile(pile));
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

impl Tiling<'_> {
    /// Whether these states of a tile are all of one result, which no other tile can then change.
    ///
    /// # Safety
    /// So many are initialised.
    #[inline]
    unsafe fn are_decisive(&self, lanes: usize, mut states: States) -> bool {
        let Some(decisive) = self.loops.decisive else { return false };
        let has_one_result = lanes == self.loops.lanes && self.direction != Direction::DownColumns;
        // SAFETY: the caller's promise, and each state is a `bool`.
        has_one_result
            && unsafe { std::slice::from_raw_parts(states.next_slot(1), lanes) }
                .contains(&decisive.into())
    }

    /// Lends `work` one thread's buffers.
    fn with_worker(&self, work: impl FnOnce(&mut Worker<'_>)) {
        let inputs = &self.plan.walks[..self.job.inputs.len()];
        let [rows, columns] = self.matrix;
        let levels = self.height.max(1).ilog2() as usize
            + 1
            + self.direction.levels(rows, columns * self.most_joined, self.loops.lanes);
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
    /// Merges some tiles of a pile into the start of `to`, by a tree whose left branches are powers
    /// of two. `to` has room for the pile's `len` states at each level of that tree, and of the loop's.
    unsafe fn fold(&mut self, pile: usize, len: usize, levels: Range<usize>, to: States) {
        let tiling @ &Tiling { loops, isa, is_backwards, .. } = self.tiling;
        // No further tile can change a result that is decided.
        let needed = if tiling.decided.load(Relaxed) == pile { 0 } else { levels.len() };
        // SAFETY: each branch has one level fewer, and the second starts after the first's states.
        unsafe {
            match needed {
                0 => (loops.combine)(isa, &to, &Work::Clear(len)),
                count if count == 1 || tiling.can_join(&levels) => {
                    let mut tile = tiling.locate(pile, levels.start);
                    tile.columns *= count;
                    self.sweep(&tile, to);
                    if tiling.are_decisive(len, to) {
                        tiling.decided.store(pile, Relaxed);
                    }
                }
                count => {
                    let middle = levels.start + (1 << (count - 1).ilog2());
                    let (left, right) = (levels.start..middle, middle..levels.end);
                    let (first, second) = if is_backwards { (right, left) } else { (left, right) };
                    self.fold(pile, len, first, to);
                    self.fold(pile, len, second, to.skip(len));
                    let merge = Work::Merge { len, groups: 2, is_swapped: is_backwards };
                    (loops.combine)(isa, &to, &merge);
                }
            }
        }
    }

    unsafe fn sweep(&mut self, tile: &Tile, states: States) {
        let Tiling { loops, isa, plan, direction, buffer_len, row_axis, is_narrow, .. } =
            *self.tiling;
        let column_axis = plan.shape().len() - 1;
        let (Tile { rows, columns, .. }, pass, mut buffers) = (*tile, loops.lanes, self.buffers);
        for position in 0..self.streams.len() {
            let walk = &plan.walks[position];
            let (size, buffer) = (walk.size, buffers.next_slot(walk.size));
            let (down, across) = (walk.strides[row_axis], walk.strides[column_axis]);
            let grid = Grid { ptr: tile.start(walk), size, down, across };
            let between = walk.strides[row_axis + 1];
            let pieces =
                self.tiling.packed_width().filter(|&width| between != across * width as isize);
            let pads_itself = is_narrow
                && [down, across] == [columns as isize, 1]
                && self.tiling.rows_after(tile) * columns >= pass;
            self.streams[position] = if (across == 1 && columns >= pass && pieces.is_none())
                || pads_itself
            {
                grid.in_place()
            } else if let Some(same) = plan.walks[..position].iter().position(|other| other == walk)
            {
                self.streams[same]
            } else if is_narrow {
                assert!(rows * columns + pass <= buffer_len);
                // SAFETY: the tile is within the input, and fits in the buffer.
                unsafe { grid.staged_densely(isa, [rows, columns], pass, buffer) }
            } else if let Some(width) = pieces {
                let pitch = columns.max(pass);
                assert!(rows * pitch <= buffer_len);
                let from = Strided { ptr: grid.ptr, strides: &[between, down, across] };
                let to = Strided { ptr: buffer, strides: &[width as isize, pitch as isize, 1] };
                // SAFETY: the tile is within the input, and fits in the buffer. Zeros are elements of
                // every type.
                unsafe {
                    if columns < pitch {
                        buffer.write_bytes(0, rows * pitch * size);
                    }
                    copy_box(isa, size, &[columns / width, rows, width], from, to);
                }
                Stream { ptr: buffer, step: size, row_stride: (pitch * size) as isize }
            } else {
                assert!(grid.distinct(rows) * grid.pitch(columns, pass) <= buffer_len);
                // SAFETY: the tile is within the input, and fits in the buffer.
                unsafe { grid.staged(isa, [rows, columns], pass, buffer) }
            };
        }
        let walk = &plan.walks[plan.walks.len() - 1];
        let positions = [tile.offset(walk), walk.strides[row_axis], walk.strides[column_axis]];
        let positions = positions.map(|p| p as usize);
        let ahead = if self.tiling.fetches { self.tiling.ahead_of(tile) } else { Ahead::NOTHING };
        let sweep =
            Sweep { rows, columns, direction, steps: Steps::Spread, positions, states, ahead };
        // SAFETY: every stream covers the tile, in place or padded in its buffer.
        unsafe { loops.kernel.sweep(isa, self.streams, &sweep) };
    }

    /// Writes the results of a pile, whose states are at the start of `states`.
    unsafe fn finish(&self, pile: usize, states: States) {
        let Tiling { loops, isa, job, plan, direction, row_axis, .. } = *self.tiling;
        let (tile, rank, pass) = (self.tiling.locate(pile, 0), plan.shape().len(), loops.lanes);
        let (axis, len) = match direction {
            Direction::DownColumns => (rank - 1, tile.columns),
            Direction::AlongRows => (row_axis, tile.rows),
            Direction::Both => (row_axis, 1),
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
            (loops.combine)(isa, &states, &work);
            for walk in &plan.walks[self.streams.len()..plan.walks.len() - 1] {
                let (size, stride, from) =
                    (walk.size, walk.strides[axis], results.array.next_slot(walk.size));
                if gap > 0 {
                    from.add((head + gap) * size)
                        .copy_to(from.add(head * size), (len - head) * size);
                }
                let width = self.tiling.packed_width().filter(|_| axis != row_axis).unwrap_or(len);
                if (stride == 1 && width == len) || len == 1 {
                    from.copy_to_nonoverlapping(tile.start(walk), len * size);
                } else {
                    let from = Strided { ptr: from, strides: &[width as isize, 1] };
                    let strides = &[walk.strides[rank - 2], stride];
                    let to = Strided { ptr: tile.start(walk), strides };
                    copy_box(isa, size, &[len / width, width], from, to);
                }
            }
        }
    }
}
