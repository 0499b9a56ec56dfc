//! Buffers on the stack, so that no layout makes an assignment allocate.

use super::buffer::Borrowed;
use std::mem::MaybeUninit;

/// The most bytes that come from the stack. Users size their threads by it, so it cannot grow.
pub const STACK_BYTES: usize = 64 << 10;
/// The most that work inside another large frame should take.
pub const MEDIUM_BYTES: usize = 19 << 10;
/// The padded pass of two dozen operands, which may be inside the largest frame.
const MODEST_BYTES: usize = 7 << 10;
const SMALL_BYTES: usize = 2 << 10;

/// Bytes that fill a cache line.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Line(pub [u8; 64]);

/// Calls `work` with the address of `bytes` uninitialised bytes, aligned to 64.
#[inline(always)]
pub fn with_scratch<R>(bytes: usize, work: impl FnOnce(*mut u8) -> R) -> R {
    if bytes <= SMALL_BYTES {
        let mut stack = MaybeUninit::<[Line; SMALL_BYTES / 64]>::uninit();
        work(stack.as_mut_ptr().cast())
    } else {
        let (mut work, mut result) = (Some(work), None);
        with_large_scratch(bytes, &mut |scratch| result = work.take().map(|work| work(scratch)));
        result.expect("the work was called")
    }
}

/// As [`with_scratch`], for work that may be inside the largest frame. It takes the heap rather than
/// another of those.
#[inline(always)]
pub fn with_inner_scratch(bytes: usize, work: impl FnOnce(*mut u8)) {
    if bytes <= MEDIUM_BYTES { with_scratch(bytes, work) } else { on_heap(bytes, work) }
}

fn with_large_scratch(bytes: usize, work: &mut dyn FnMut(*mut u8)) {
    if bytes <= MODEST_BYTES {
        on_stack::<{ MODEST_BYTES / 64 }>(work);
    } else if bytes <= MEDIUM_BYTES {
        on_stack::<{ MEDIUM_BYTES / 64 }>(work);
    } else if bytes <= STACK_BYTES {
        on_stack::<{ STACK_BYTES / 64 }>(work);
    } else {
        on_heap(bytes, work);
    }
}

#[inline(never)]
fn on_heap(bytes: usize, work: impl FnOnce(*mut u8)) {
    work(Borrowed::<Line>::with_capacity(bytes.div_ceil(64)).as_mut_ptr().cast());
}

/// Out of line, and in a few sizes, because entering a large frame touches each of its pages.
#[inline(never)]
fn on_stack<const LINES: usize>(work: &mut dyn FnMut(*mut u8)) {
    work(MaybeUninit::<[Line; LINES]>::uninit().as_mut_ptr().cast());
}
