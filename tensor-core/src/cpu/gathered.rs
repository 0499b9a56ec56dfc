//! Runs a small job on dense copies of the inputs that are not dense, which takes less time than
//! planning it.

use super::copy::{Strided, copy_box, dense_strides};
use super::flat::Program;
use super::scratch::with_scratch;
use super::stream::Stream;
use crate::MAX_RANK;
use crate::engine::job::{Job, PerOperand};
use crate::engine::raw::RawView;

/// The most elements in a job, and in all its copies, which stay in the first-level cache.
const MOST_ELEMENTS: usize = 2 << 10;
const MOST_COPIED: usize = 4 << 10;
/// Each matrix of a copy is a call, where a plan might have merged the axes.
const MOST_MATRICES: usize = 12;

/// Whether the job is small enough, and its outputs are dense.
#[inline]
pub fn suits(job: &Job<'_>) -> bool {
    let whole = &job.outputs[0].layout;
    whole.len() <= MOST_ELEMENTS
        && whole.len() * job.inputs.len() <= MOST_COPIED
        && whole.shape().iter().rev().skip(2).product::<usize>() <= MOST_MATRICES
        && job.outputs.iter().all(|output| output.layout.is_row_major())
}

/// # Safety
/// The job is valid, is that of the program, and [`suits`].
#[inline(never)]
pub unsafe fn run(program: &Program<'_>, job: &Job<'_>) {
    let (whole, mut streams) = (&job.outputs[0].layout, PerOperand::new());
    let (len, rank) = (whole.len(), whole.rank().max(2));
    let mut shape = [1; MAX_RANK];
    shape[rank - whole.rank()..].iter_mut().zip(whole.shape()).for_each(|(to, &len)| *to = len);
    let (shape, dense) = (&shape[..rank], dense_strides(&shape[..rank]));
    let gather = |view: &RawView, to: *mut u8| {
        let mut strides = [0; MAX_RANK];
        (0..rank).for_each(|axis| strides[axis] = view.layout.broadcast_stride(axis, rank));
        let from = Strided { ptr: view.ptr, strides: &strides };
        // SAFETY: an input broadcasts to the shape, and each call gives room for that.
        unsafe {
            copy_box(
                program.isa,
                view.dtype.size(),
                shape,
                from,
                Strided { ptr: to, strides: &dense },
            )
        };
    };
    if program.is_copy {
        return gather(job.inputs[0], job.outputs[0].ptr);
    }
    let buffer_bytes = |RawView { layout, dtype, .. }: &RawView| {
        let is_dense = layout.is_row_major() && layout.len() == len;
        if is_dense { 0 } else { (len * dtype.size()).next_multiple_of(64) }
    };
    with_scratch(job.inputs.iter().map(|input| buffer_bytes(input)).sum(), |mut free| {
        for view in job.inputs.iter().chain(job.outputs) {
            let (size, bytes) = (view.dtype.size(), buffer_bytes(view));
            streams.push(Stream::flat(if bytes == 0 { view.ptr } else { free }, size));
            if bytes > 0 {
                gather(view, free);
                free = free.wrapping_add(bytes);
            }
        }
        // SAFETY: every stream is `len` elements in row-major order.
        unsafe { program.run_flat(&mut streams, len) };
    });
}
