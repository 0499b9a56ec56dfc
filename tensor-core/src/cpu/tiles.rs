//! Runs the tiles of a [`Tiling`], buffering the operands that the loop cannot use in place.

use super::aligned::{Cutter, bypassing_if_aligned};
use super::copy::{Axis, Strided, copy_box, copy_boxes, dense_strides};
use super::grid::Grid;
use super::interleaved::{self, Member};
use super::pool::in_turn;
use super::scratch::with_scratch;
use super::stream::{Extent, Steps, Stream, advance};
use super::tiling::Tiling;
use crate::MAX_RANK;
use crate::engine::job::PerOperand;
use crate::engine::plan::Walk;
use std::ops::Range;
use std::ptr::null_mut;

/// Runs some tiles, numbered along [`Tiling::axes`].
///
/// # Safety
/// The plan is of a valid job for the program, and nothing else is running these tiles.
pub unsafe fn run(tiling: &Tiling<'_>, tiles: Range<usize>) {
    let (shape, walks) = (tiling.plan.shape(), &tiling.plan.walks);
    let (mut streams, mut buffers) = (PerOperand::new(), PerOperand::new());
    let bytes = share_out(tiling, &mut buffers);
    walks.iter().for_each(|walk| streams.push(Stream::flat(walk.ptr, walk.size)));
    with_scratch(bytes, |scratch| {
        let mut worker =
            Worker { tiling, scratch, streams: &mut streams, buffers: &mut buffers, buffered: 0 };
        for mut number in in_turn(tiles, tiling.program.is_backwards) {
            let mut region = Region { origin: [0; MAX_RANK], shape: [1; MAX_RANK] };
            for axis in tiling.axes() {
                if number > 0 {
                    let count = tiling.count_along(axis);
                    region.origin[axis] = number % count * tiling.tile[axis];
                    number /= count;
                }
                region.shape[axis] = tiling.tile[axis].min(shape[axis] - region.origin[axis]);
            }
            // SAFETY: the region is a tile of the plan, which the caller gave us alone.
            unsafe {
                if tiling.skips_loop {
                    region.copy(tiling)
                } else if tiling.is_packed || region.shape[shape.len() - 1] < tiling.program.lanes {
                    worker.run_packed(&region)
                } else {
                    worker.run_rows(&region)
                }
            }
        }
    });
    if tiling.bypass_cache {
        tiling.program.isa.finish_streams();
    }
}

/// Lists a buffer for each operand, and gives the bytes of all. Its own lists leave the stack before those take it.
#[inline(never)]
fn share_out(tiling: &Tiling<'_>, buffers: &mut PerOperand<Buffer>) -> usize {
    let (rank, walks) = (tiling.plan.shape().len(), &tiling.plan.walks[..]);
    let (mut grids, mut members) = (PerOperand::new(), PerOperand::new());
    for walk in walks {
        let grid = Grid::first_of(tiling.plan, walk);
        // A group's copy needs one more axis.
        grids.push(if rank == MAX_RANK { Grid { across: 0, ..grid } } else { grid });
        members.push(Member::default());
    }
    let is_alike = |one: usize, other: usize| {
        (0..rank).all(|axis| walks[one].strides[axis] == walks[other].strides[axis])
    };
    interleaved::group(&tiling.program, &grids, &is_alike, &mut members);
    let mut start = 0;
    for (position, &member) in members.iter().enumerate() {
        let bytes = tiling.buffer_bytes(position);
        buffers.push(Buffer { start, bytes, member, holds: (null_mut(), 0, 0, 0) });
        start += if member.leader == position { bytes * member.group_len } else { 0 };
    }
    start
}

/// A box within the plan's shape.
#[derive(Clone, Copy)]
struct Region {
    origin: [usize; MAX_RANK],
    shape: [usize; MAX_RANK],
}

impl Region {
    /// The address of an operand's first element in it. The plan has `rank` axes.
    fn start(&self, walk: &Walk, rank: usize) -> *mut u8 {
        walk.at(&self.origin[..rank])
    }

    /// # Safety
    /// It is a tile of a job that copies, and nothing else is running it.
    unsafe fn copy(&self, Tiling { program, plan, .. }: &Tiling<'_>) {
        let rank = plan.shape().len();
        let [from, to] = [&plan.walks[0], &plan.walks[1]]
            .map(|walk| Strided { ptr: self.start(walk, rank), strides: &walk.strides });
        // SAFETY: the caller's promise.
        unsafe { copy_box(program.isa, plan.walks[0].size, &self.shape[..rank], from, to) }
    }
}

/// One operand's part of the scratch space. A leader has the parts of its whole group, one after another.
struct Buffer {
    start: usize,
    bytes: usize,
    member: Member,
    /// The address, element count and last two lengths of the input that it holds, which fix its
    /// shape. A broadcast operand is often the same for the next tile.
    holds: (*mut u8, usize, usize, usize),
}

/// One thread's state. Its methods need a region that is within one tile, of a valid job.
struct Worker<'t> {
    tiling: &'t Tiling<'t>,
    scratch: *mut u8,
    streams: &'t mut [Stream],
    buffers: &'t mut [Buffer],
    /// Bit `k` is set while the group that output `k` leads goes to its buffers.
    buffered: u64,
}

impl Worker<'_> {
    /// The program [`fits`](super::flat::Program::fits) the rows.
    unsafe fn run_rows(&mut self, region: &Region) {
        let Tiling { program, plan, .. } = self.tiling;
        let last = plan.shape().len() - 1;
        let (rows, columns) = (region.shape[last - 1], region.shape[last]);
        let mut steps = Steps::Adjacent;
        for (position, walk) in plan.walks.iter().enumerate() {
            let size = walk.size;
            let (ptr, step, row_len) = match (walk.strides[last - 1], walk.strides[last]) {
                (row_stride, 1) => (region.start(walk, last + 1), size, row_stride),
                (row_stride, distance)
                    if position < program.inputs && program.reads_in_place(size, distance) =>
                {
                    (region.start(walk, last + 1), size.wrapping_mul(distance as usize), row_stride)
                }
                (row_stride, column_stride) => {
                    let (width, step) =
                        if column_stride == 0 { (program.lanes, 0) } else { (columns, size) };
                    let (height, row_len) =
                        if row_stride == 0 { (1, 0) } else { (rows, width as isize) };
                    // SAFETY: this is part of the region.
                    (unsafe { self.fill_buffer(position, region, &[height, width]) }, step, row_len)
                }
            };
            self.streams[position] = Stream { ptr, step, row_stride: row_len * size as isize };
            if position < program.inputs {
                steps = steps.max(program.steps_of(size, walk.strides[last]));
            }
        }
        let depth = last.checked_sub(2).map_or(1, |axis| region.shape[axis]);
        let bypass_cache = self.tiling.bypass_cache && self.buffered == 0;
        let extent = Extent {
            bypass_cache,
            lookahead: self.tiling.lookahead,
            ..Extent::new(rows, columns, steps)
        };
        // SAFETY: every stream covers a matrix of the region, in place or in its buffer. In a region
        // of several, an operand with a buffer is the same for all.
        unsafe {
            for matrix in 0..depth {
                if matrix > 0 {
                    advance(self.streams, &plan.walks, last - 2, 1);
                }
                let (inputs, lanes) = (program.inputs, program.lanes);
                if self.tiling.aligns {
                    let cutter = Cutter { inputs, lanes };
                    cutter.cut(self.streams, extent, &|streams, part| program.run(streams, part));
                } else {
                    let extent = bypassing_if_aligned(extent, &self.streams[inputs..], lanes);
                    program.run(self.streams, &extent);
                }
            }
            self.empty_buffers(region);
        }
    }

    unsafe fn run_packed(&mut self, region: &Region) {
        let Tiling { program, plan, .. } = self.tiling;
        let shape = &region.shape[..plan.shape().len()];
        let dense = dense_strides(shape);
        for (position, walk) in plan.walks.iter().enumerate() {
            let is_dense =
                (0..shape.len()).all(|axis| shape[axis] == 1 || walk.strides[axis] == dense[axis]);
            let ptr = if is_dense {
                region.start(walk, shape.len())
            } else {
                // SAFETY: passed on from the caller.
                unsafe { self.fill_buffer(position, region, shape) }
            };
            self.streams[position] = Stream::flat(ptr, walk.size);
        }
        // SAFETY: every stream is the region's elements in row-major order.
        unsafe {
            program.run_flat(self.streams, shape.iter().product());
            self.empty_buffers(region);
        }
    }

    /// Gives a buffer with an operand's elements, row-major, if the kernel reads them. They are from the
    /// start of `region`, and have this shape in the plan's last axes.
    unsafe fn fill_buffer(&mut self, position: usize, region: &Region, shape: &[usize]) -> *mut u8 {
        let Tiling { program, plan, .. } = self.tiling;
        let Member { leader, turn, .. } = self.buffers[position].member;
        let (walk, buffer) = (&plan.walks[leader], &mut self.buffers[leader]);
        let (start, len) = (region.start(walk, plan.shape().len()), shape.iter().product());
        assert!(len * walk.size <= buffer.bytes);
        let ptr = self.scratch.wrapping_add(buffer.start + turn * buffer.bytes);
        let is_stale = if let Some(output) = leader.checked_sub(program.inputs) {
            let before = self.buffered;
            self.buffered |= 1 << output;
            self.buffered != before && program.reads(leader)
        } else {
            let wanted = (start, len, shape[shape.len() - 2], shape[shape.len() - 1]);
            let is_stale = buffer.holds != wanted;
            buffer.holds = wanted;
            is_stale
        };
        if is_stale {
            // SAFETY: the elements are within the operand, and fit in the buffer.
            unsafe { self.copy_group(leader, start, shape, true) };
        }
        ptr
    }

    /// Copies the outputs that went to buffers to where they belong.
    unsafe fn empty_buffers(&mut self, region: &Region) {
        let Tiling { program, plan, .. } = self.tiling;
        let rank = plan.shape().len();
        while self.buffered != 0 {
            let leader = program.inputs + self.buffered.trailing_zeros() as usize;
            let start = region.start(&plan.walks[leader], rank);
            // SAFETY: the kernel filled the buffers of its group.
            unsafe { self.copy_group(leader, start, &region.shape[..rank], false) };
            self.buffered &= self.buffered - 1;
        }
    }

    /// Copies some elements of each operand in a group to its buffer if it `fills` those, and else back. The
    /// leader's are from `start`, and have this shape in the plan's last axes.
    #[inline(always)]
    unsafe fn copy_group(&self, leader: usize, start: *mut u8, shape: &[usize], fills: bool) {
        let Tiling { program, plan, .. } = self.tiling;
        let (Walk { size, strides, .. }, buffer) = (&plan.walks[leader], &self.buffers[leader]);
        let own = Strided { ptr: start, strides: &strides[plan.shape().len() - shape.len()..] };
        let packed = Strided {
            ptr: self.scratch.wrapping_add(buffer.start),
            strides: &dense_strides(shape),
        };
        let (from, to) = if fills { (own, packed) } else { (packed, own) };
        // SAFETY: passed on from the caller. Each member is its leader, but for its turn.
        unsafe {
            if let len @ 2.. = buffer.member.group_len {
                let apart = (buffer.bytes >> size.trailing_zeros()) as isize;
                let turns = Axis { len, from: 1, to: apart };
                let turns = if fills { turns } else { turns.reversed() };
                copy_boxes(program.isa, *size, shape, from, to, turns);
            } else {
                copy_box(program.isa, *size, shape, from, to);
            }
        }
    }
}
