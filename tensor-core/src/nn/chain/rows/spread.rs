//! Repeats one value for each row over the lanes of a pass.

use crate::cpu::isa::Supported;
use crate::cpu::stream::Stream;
use tensor_ir::lanes::{Simd, Task};

/// Repeats the first element of each row of `from` `width` times in the same row of `to`.
///
/// # Safety
/// Both have those elements, of one size.
#[inline(always)]
pub(super) unsafe fn spread(isa: Supported, from: Stream, to: Stream, rows: usize, width: usize) {
    // SAFETY: the caller's promise.
    unsafe { isa.enter(&Spread { rows, width }, &[from, to], ()) }
}

struct Spread {
    rows: usize,
    width: usize,
}

impl Task for Spread {
    type Shared = [Stream; 2];
    type Own = ();
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S, &[from, to]: &[Stream; 2], (): ()) {
        // SAFETY: an element is copied as the integer of its size.
        unsafe {
            match (from.step, self.width) {
                (4, 16) => self.copy::<u32>(from, to, 16),
                (4, 32) => self.copy::<u32>(from, to, 32),
                (1, width) => self.copy::<u8>(from, to, width),
                (2, width) => self.copy::<u16>(from, to, width),
                (4, width) => self.copy::<u32>(from, to, width),
                (_, width) => self.copy::<u64>(from, to, width),
            }
        }
    }
}

impl Spread {
    #[inline(always)]
    unsafe fn copy<E: Copy>(&self, from: Stream, to: Stream, width: usize) {
        for row in 0..self.rows as isize {
            // SAFETY: the task's requirement.
            unsafe {
                let value = *from.ptr.offset(row * from.row_stride).cast::<E>();
                let to = to.ptr.offset(row * to.row_stride).cast::<E>();
                for column in 0..width {
                    to.add(column).write(value);
                }
            }
        }
    }
}
