//! Runs a small job as one row, on packed copies of the operands that need them, which takes less
//! time than planning it.

use super::copy::{Strided, copy_box, dense_strides};
use super::flat::Program;
use super::scratch::with_scratch;
use super::stream::Stream;
use crate::MAX_RANK;
use crate::engine::job::{Job, PerOperand};
use crate::engine::layout::Layout;
use crate::engine::raw::RawView;

/// The most elements in the outputs of a job, and in its inputs. Their copies stay in the first-level cache.
const MOST_ELEMENTS: usize = 2 << 10;
const MOST_COPIED: usize = 4 << 10;
/// Each matrix of a copy is a call, where a plan might have merged the axes.
const MOST_MATRICES: usize = 12;

/// Whether the job is small enough. A plan would turn a flipped output round in place of copying it.
#[inline]
pub fn suits(job: &Job<'_>) -> bool {
    let whole = &job.outputs[0].layout;
    let is_forwards = || whole.strides().iter().all(|&stride| stride >= 0);
    whole.len() <= MOST_ELEMENTS
        && whole.len() * job.inputs.len() <= MOST_COPIED
        && whole.shape().iter().rev().skip(2).product::<usize>() <= MOST_MATRICES
        && (job.outputs.iter().all(|output| output.layout.is_row_major())
            || (whole.len() * job.outputs.len() <= MOST_ELEMENTS && is_forwards()))
}

/// Whether an output, none of whose strides is negative, has no gaps, as if it were transposed.
#[inline]
fn is_packed(output: &Layout) -> bool {
    let last: usize = output.axes().map(|(len, stride)| (len - 1) * stride as usize).sum();
    last + 1 == output.len()
}

/// # Safety
/// The job is valid, is that of the program, and [`suits`].
#[inline(never)]
pub unsafe fn run(program: &Program<'_>, job: &Job<'_>) {
    let (whole, mut streams) = (&job.outputs[0].layout, PerOperand::new());
    let (len, rank) = (whole.len(), whole.rank().max(2));
    let mut shape = [1; MAX_RANK];
    shape[rank - whole.rank()..].iter_mut().zip(whole.shape()).for_each(|(to, &len)| *to = len);
    let shape = &shape[..rank];
    // Copies between an operand and anything else of its shape.
    let copy = |view: &RawView, other: Strided, is_read: bool| {
        let mut strides = [0; MAX_RANK];
        (0..rank).for_each(|axis| strides[axis] = view.layout.broadcast_stride(axis, rank));
        let own = Strided { ptr: view.ptr, strides: &strides };
        let (from, to) = if is_read { (own, other) } else { (other, own) };
        // SAFETY: the operand broadcasts to the shape, and each call gives an output or room for that.
        unsafe { copy_box(program.isa, view.dtype.size(), shape, from, to) }
    };
    let is_permuted = !whole.is_row_major() && is_packed(whole);
    let mut strides = dense_strides(shape);
    if is_permuted || (program.is_copy && !whole.is_row_major()) {
        (0..rank).for_each(|axis| strides[axis] = whole.broadcast_stride(axis, rank));
    }
    let packed = |ptr: *mut u8| Strided { ptr, strides: &strides };
    if program.is_copy {
        return copy(job.inputs[0], packed(job.outputs[0].ptr), true);
    }
    let buffer_bytes = |RawView { layout, dtype, .. }: &RawView| {
        let is_in_place = match is_permuted {
            true => layout.same_shape(whole) && layout.strides().iter().eq(whole.strides()),
            false => layout.is_row_major() && layout.len() == len,
        };
        if is_in_place { 0 } else { (len * dtype.size()).next_multiple_of(64) }
    };
    let bytes_of = |views: &[&RawView]| views.iter().map(|view| buffer_bytes(view)).sum::<usize>();
    with_scratch(bytes_of(job.inputs) + bytes_of(job.outputs), |mut free| {
        for view in job.inputs.iter().chain(job.outputs) {
            let bytes = buffer_bytes(view);
            if bytes > 0 && program.reads(streams.len()) {
                copy(view, packed(free), true);
            }
            streams.push(Stream::flat(if bytes == 0 { view.ptr } else { free }, view.dtype.size()));
            free = free.wrapping_add(bytes);
        }
        // SAFETY: every stream is `len` adjacent elements, in the same order.
        unsafe { program.run_flat(&mut streams, len) };
        for (view, stream) in job.outputs.iter().zip(&streams[job.inputs.len()..]) {
            if stream.ptr != view.ptr {
                copy(view, packed(stream.ptr), false);
            }
        }
    });
}
