//! Runs the tiles of a [`Tiling`], buffering the operands that the loop cannot use in place.

use super::aligned::{Cutter, bypassing_if_aligned};
use super::copy::{Strided, copy_box, dense_strides};
use super::pool::in_turn;
use super::scratch::with_scratch;
use super::stream::{Extent, Steps, Stream};
use super::tiling::Tiling;
use crate::MAX_RANK;
use crate::engine::job::PerOperand;
use crate::engine::plan::Walk;
use std::ops::Range;

/// Runs some tiles, numbered along [`Tiling::axes`].
///
/// # Safety
/// The plan is of a valid job for the program, and nothing else is running these tiles.
pub unsafe fn run(tiling: &Tiling<'_>, tiles: Range<usize>) {
    let (shape, walks) = (tiling.plan.shape(), &tiling.plan.walks);
    let (mut streams, mut buffers) = (PerOperand::new(), PerOperand::new());
    let mut bytes = 0;
    for (position, walk) in walks.iter().enumerate() {
        let buffer = Buffer { start: bytes, bytes: tiling.buffer_bytes(position), holds: None };
        bytes += buffer.bytes;
        buffers.push(buffer);
        streams.push(Stream::flat(walk.ptr, walk.size));
    }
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

    /// The start of its first matrix, with other lengths. The plan has `rank` axes.
    fn first_matrix(&self, rank: usize, matrix: [usize; 2]) -> Self {
        let mut shape = [1; MAX_RANK];
        shape[rank - 2..rank].copy_from_slice(&matrix);
        Self { shape, ..*self }
    }
}

/// One operand's part of the scratch space.
struct Buffer {
    start: usize,
    bytes: usize,
    /// The address, element count and last two lengths of the input that it holds, which fix its
    /// shape. A broadcast operand is often the same for the next tile.
    holds: Option<(*mut u8, usize, [usize; 2])>,
}

/// One thread's state. Its methods need a region that is within one tile, of a valid job.
struct Worker<'t> {
    tiling: &'t Tiling<'t>,
    scratch: *mut u8,
    streams: &'t mut [Stream],
    buffers: &'t mut [Buffer],
    /// Bit `k` is set while output `k` goes to its buffer.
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
                    let part = region.first_matrix(last + 1, [height, width]);
                    // SAFETY: this is part of the region.
                    (unsafe { self.fill_buffer(position, &part) }, step, row_len)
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
                    for (stream, walk) in self.streams.iter_mut().zip(&plan.walks) {
                        stream.ptr =
                            stream.ptr.wrapping_offset(walk.strides[last - 2] * walk.size as isize);
                    }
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
                unsafe { self.fill_buffer(position, region) }
            };
            self.streams[position] = Stream::flat(ptr, walk.size);
        }
        // SAFETY: every stream is the region's elements in row-major order.
        unsafe {
            program.run_flat(self.streams, shape.iter().product());
            self.empty_buffers(region);
        }
    }

    /// Gives a buffer with an operand's elements in `region`, row-major, if the kernel reads them.
    unsafe fn fill_buffer(&mut self, mut position: usize, region: &Region) -> *mut u8 {
        let Tiling { program, plan, .. } = self.tiling;
        let (walk, shape) = (&plan.walks[position], &region.shape[..plan.shape().len()]);
        match position.checked_sub(program.inputs) {
            Some(output) => self.buffered |= 1 << output,
            // An input that the expression names twice is copied once.
            None => {
                position = plan.walks.iter().position(|other| other == walk).unwrap_or(position)
            }
        }
        let (buffer, len) = (&mut self.buffers[position], shape.iter().product());
        assert!(len * walk.size <= buffer.bytes);
        let ptr = self.scratch.wrapping_add(buffer.start);
        let wanted = (region.start(walk, shape.len()), len, [2, 1].map(|k| shape[shape.len() - k]));
        if program.reads(position) && buffer.holds != Some(wanted) {
            let from = Strided { ptr: wanted.0, strides: &walk.strides };
            let to = Strided { ptr, strides: &dense_strides(shape) };
            // SAFETY: the region is within the operand, and fits in the buffer.
            unsafe { copy_box(program.isa, walk.size, shape, from, to) };
            buffer.holds = (position < program.inputs).then_some(wanted);
        }
        ptr
    }

    /// Copies the outputs that went to buffers to where they belong.
    unsafe fn empty_buffers(&mut self, region: &Region) {
        let Tiling { program, plan, .. } = self.tiling;
        let shape = &region.shape[..plan.shape().len()];
        while self.buffered != 0 {
            let position = program.inputs + self.buffered.trailing_zeros() as usize;
            let (walk, Buffer { start, bytes, .. }) =
                (&plan.walks[position], &self.buffers[position]);
            let (rank, count) = (shape.len(), self.interleaved_from(position));
            self.buffered &= !((u64::MAX >> (64 - count)) << (position - program.inputs));
            let (mut lens, mut from, mut to) = (region.shape, dense_strides(shape), walk.strides);
            if count > 1 {
                (lens[rank], from[rank], to[rank]) = (count, (bytes / walk.size) as isize, 1);
            }
            let from = Strided { ptr: self.scratch.wrapping_add(*start), strides: &from };
            let to = Strided { ptr: region.start(walk, rank), strides: &to };
            // SAFETY: the kernel filled those buffers, and the region is within each of their outputs.
            unsafe {
                copy_box(program.isa, walk.size, &lens[..rank + usize::from(count > 1)], from, to)
            };
        }
    }

    /// How many buffered outputs from this position on take turns to fill each row, as the parts of complex
    /// numbers do, or else 1. Those are copied together, in whole registers.
    fn interleaved_from(&self, position: usize) -> usize {
        let Tiling { program, plan, .. } = self.tiling;
        let (first, rank) = (&plan.walks[position], plan.shape().len());
        let count @ 2..=4 = first.strides[rank - 1] as usize else { return 1 };
        let follows = |k: usize| {
            let wanted = Walk { ptr: first.ptr.wrapping_add(k * first.size), ..*first };
            plan.walks.get(position + k) == Some(&wanted)
                && self.buffered >> (position + k - program.inputs) & 1 == 1
                && self.buffers[position + k].bytes == self.buffers[position].bytes
        };
        if rank < MAX_RANK && (1..count).all(follows) { count } else { 1 }
    }
}
