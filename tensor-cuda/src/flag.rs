//! How a kernel reports bad input, such as an index out of range, before anything is written.
#![allow(unsafe_code)]

use crate::Cuda;
use crate::allocator::Buffer;
use tensor_core::Result;
use tensor_core::engine::{Backend, Contents};
use tensor_ir::ptx::{Pointer, Ty, Value};

/// A word on the device that keeps the lowest position raised, so that the report never depends on
/// the order of the threads. A kernel declares it with `k.output("flag", DType::I64)`.
pub struct Flag<'g> {
    gpu: &'g Cuda,
    word: Buffer,
}

impl<'g> Flag<'g> {
    /// One that has not been raised.
    pub fn new(gpu: &'g Cuda) -> Result<Self> {
        let mut word = gpu.buffer(size_of::<u64>(), Contents::Unspecified)?;
        word.fill(u8::MAX)?;
        Ok(Self { gpu, word })
    }

    /// The kernel's argument.
    pub fn ptr(&self) -> *mut u8 {
        self.word.ptr()
    }

    /// In a kernel: reports `position`, which is not negative, where `is_bad` holds.
    pub fn raise<'k>(flag: Pointer<'k>, is_bad: Value<'k>, position: Value<'k>) {
        flag.when(is_bad).atomic_min(position.to(Ty::U64));
    }

    /// Waits for the queued work, and gives the lowest position that it raised.
    pub fn read(&self) -> Result<Option<usize>> {
        let mut lowest = 0u64;
        // SAFETY: each side is one `u64`.
        unsafe { self.gpu.download(self.ptr(), (&raw mut lowest).cast(), size_of::<u64>())? };
        Ok((lowest != u64::MAX).then_some(lowest as usize))
    }
}
