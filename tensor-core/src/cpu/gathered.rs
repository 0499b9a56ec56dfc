//! Runs a small job as one row, on packed copies of the operands that need them, which takes less
//! time than planning it.

use super::cache::CACHE_LINE;
use super::copy::{Strided, copy_box, dense_strides};
use super::flat::Program;
use super::grid::Grid;
use super::matrices::Matrices;
use super::scratch::with_scratch;
use super::stream::Stream;
use crate::MAX_RANK;
use crate::engine::job::{Job, PerOperand};
use crate::engine::raw::RawView;
use std::ptr::null_mut;

/// The most elements in a job, or in all its outputs if any is copied, and the most in all its inputs.
/// The copies then stay in the first-level cache.
const MOST_ELEMENTS: usize = 2 << 10;
const MOST_COPIED: usize = 4 << 10;
/// Each matrix of a copy is a call, where a plan might have merged the axes.
const MOST_MATRICES: usize = 12;

/// Whether the job is small enough. A plan would spare an output that is flipped, or whose axes are out of
/// order, its copy.
#[inline]
pub fn suits(program: &Program<'_>, job: &Job<'_>) -> bool {
    let whole = &job.outputs[0].layout;
    let is_in_order = || {
        let strides = || whole.axes().filter(|&(len, _)| len > 1).map(|(_, stride)| stride);
        strides().all(|stride| stride > 0) && (whole.rank() <= 2 || strides().rev().is_sorted())
    };
    let bytes = || {
        let operands = job.inputs.iter().chain(job.outputs);
        operands.map(|view| whole.len() * view.dtype.size() + CACHE_LINE).sum::<usize>()
    };
    whole.len() <= MOST_ELEMENTS
        && (!program.is_nested || bytes() <= program.stack_bytes())
        && whole.len() * job.inputs.len() <= MOST_COPIED
        && whole.shape().iter().rev().skip(2).product::<usize>() <= MOST_MATRICES
        && (job.outputs.iter().all(|output| output.layout.is_row_major())
            || (whole.len() * job.outputs.len() <= MOST_ELEMENTS && is_in_order()))
}

/// # Safety
/// The job is valid, is that of the program, and [`suits`].
#[inline(never)]
pub unsafe fn run(program: &Program<'_>, job: &Job<'_>) {
    let (whole, mut streams) = (&job.outputs[0].layout, PerOperand::new());
    let (len, rank) = (whole.len(), whole.rank().max(2));
    let mut shape = [1; MAX_RANK];
    shape[rank - whole.rank()..].iter_mut().zip(whole.shape()).for_each(|(to, &len)| *to = len);
    let mut packed = dense_strides(&shape[..rank]);
    if program.is_copy && !whole.is_row_major() {
        (0..rank).for_each(|axis| packed[axis] = whole.broadcast_stride(axis, rank));
    }
    let copy = |position: usize, ptr: *mut u8, is_read: bool| {
        let (view, mut strides) = (job.operand(position), [0; MAX_RANK]);
        (0..rank).for_each(|axis| strides[axis] = view.layout.broadcast_stride(axis, rank));
        let own = Strided { ptr: view.ptr, strides: &strides };
        let other = Strided { ptr, strides: &packed };
        let (from, to) = if is_read { (own, other) } else { (other, own) };
        // SAFETY: the operand broadcasts to the shape, and each call gives the output or room for that.
        unsafe { copy_box(program.isa, view.dtype.size(), &shape[..rank], from, to) }
    };
    if program.is_copy {
        return copy(0, job.outputs[0].ptr, true);
    }
    for RawView { ptr, layout, dtype } in job.inputs.iter().chain(job.outputs) {
        let is_in_place = layout.is_row_major() && layout.len() == len;
        streams.push(Stream::flat(if is_in_place { *ptr } else { null_mut() }, dtype.size()));
    }
    // SAFETY: the operands in place and the copies are row-major.
    unsafe { run_with_copies(program, &mut streams, len, copy) };
}

/// As [`run`], in fewer steps. `streams` is room for the job's streams.
///
/// # Safety
/// The matrices are the operands of a valid job for their program.
#[inline(never)]
pub unsafe fn run_matrices(matrices: &Matrices<'_>, streams: &mut [Stream]) {
    let Matrices { program, grids, shape: shape @ [rows, columns], .. } = *matrices;
    if program.is_copy {
        // SAFETY: they are its input and its output.
        return unsafe { grids[0].copy_onto(program.isa, shape, grids[1]) };
    }
    let copy = |position: usize, buffer: *mut u8, is_read: bool| {
        let (own, other) = (grids[position], grids[position].copy_at(buffer, columns));
        let (from, to) = if is_read { (own, other) } else { (other, own) };
        // SAFETY: the buffer has room for the shape.
        unsafe { from.copy_onto(program.isa, shape, to) }
    };
    for (stream, &Grid { ptr, size, down, across }) in streams.iter_mut().zip(grids) {
        let is_in_place = across == 1 && (rows == 1 || down == columns as isize);
        *stream = Stream::flat(if is_in_place { ptr } else { null_mut() }, size);
    }
    // SAFETY: the operands in place and the copies are row-major.
    unsafe { run_with_copies(program, streams, rows * columns, copy) };
}

/// Gives a buffer to each stream that has no address. `copy` is given its position and its buffer, and
/// whether to fill that or to empty it.
///
/// # Safety
/// With those copies, as [`Program::run_flat`].
#[inline(always)]
unsafe fn run_with_copies(
    program: &Program<'_>,
    streams: &mut [Stream],
    len: usize,
    copy: impl Fn(usize, *mut u8, bool),
) {
    let room = |stream: &Stream| match stream.ptr.is_null() {
        true => (len * stream.step).next_multiple_of(CACHE_LINE),
        false => 0,
    };
    with_scratch(
        streams.iter().map(room).sum(),
        #[inline(always)]
        |mut free| {
            let mut buffered_outputs = 0u64;
            for (position, stream) in streams.iter_mut().enumerate() {
                if stream.ptr.is_null() {
                    if program.reads(position) {
                        copy(position, free, true);
                    }
                    buffered_outputs |=
                        position.checked_sub(program.inputs).map_or(0, |output| 1 << output);
                    (stream.ptr, free) = (free, free.wrapping_add(room(stream)));
                }
            }
            // SAFETY: passed on from the caller.
            unsafe { program.run_flat(streams, len) };
            while buffered_outputs != 0 {
                let position = program.inputs + buffered_outputs.trailing_zeros() as usize;
                copy(position, streams[position].ptr, false);
                buffered_outputs &= buffered_outputs - 1;
            }
        },
    );
}
