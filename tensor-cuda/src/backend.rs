//! [`Cuda`] as a device of `tensor-core`.
#![allow(unsafe_code)]

use crate::allocator::Buffer;
use crate::{Cuda, elementwise};
use tensor_core::engine::capture::Capture;
use tensor_core::engine::job::Job;
use tensor_core::engine::{Backend, Contents};
use tensor_core::{DType, Device, Error, Node, Result};

impl Device for Cuda {}

// SAFETY: buffers own their blocks, and kernels stay within the operands that they are given.
unsafe impl Backend for Cuda {
    type Memory = Buffer;

    const IS_HOST: bool = false;

    fn implied() -> Option<&'static Self> {
        None
    }

    #[inline]
    fn check_same(&self, other: &Self) -> Result<()> {
        if self == other { Ok(()) } else { Err(different(self, other)) }
    }

    fn allocate(&self, dtype: DType, len: usize, contents: Contents) -> Result<(Buffer, *mut u8)> {
        let buffer = self.buffer(len * dtype.size(), contents)?;
        let address = buffer.ptr();
        Ok((buffer, address))
    }

    unsafe fn upload(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.shared.connection.upload(from, to as u64, bytes) }
            .map_err(self.failed("copy to"))
    }

    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        if bytes == 0 {
            return Ok(());
        }
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.shared.connection.download(from as u64, to, bytes) }
            .map_err(self.failed("copy from"))
    }

    #[inline]
    unsafe fn map<N: Node>(&self, node: &N, job: &Job<'_>) -> Result<()> {
        // SAFETY: the capture has the job's inputs, and the caller vouches for the job.
        unsafe { elementwise::run(self, &Capture::of(node), N::PTX, job.outputs) }
    }
}

#[cold]
fn different(first: &Cuda, second: &Cuda) -> Error {
    Error::device(format!(
        "the operands are on different devices, {first} and {second}: copy one with `to_device`"
    ))
}
