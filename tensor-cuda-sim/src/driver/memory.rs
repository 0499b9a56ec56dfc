//! Allocation, copies and fills. Only a copy between devices may touch another device's memory.

use super::probes::{Counter, count};
use super::state::state;
use super::{Handle, Out, put};
use crate::error::{Code, Outcome};
use crate::machine::buffer::Buffer;
use crate::machine::heap::{DEVICE_BYTES, heap};
use std::ffi::c_void;
use std::sync::Arc;

/// The buffer that holds `len` bytes from `address`, and their offset in it.
fn span(address: u64, len: usize, device: Option<usize>) -> Outcome<(Arc<Buffer>, usize)> {
    let refuse = |why| Code::InvalidValue.because(format!("{len} bytes at {address:#x}: {why}"));
    let allocation = heap().find(address, device).map_err(refuse)?;
    let (offset, size) = (address.wrapping_sub(allocation.base) as usize, allocation.len);
    if offset.saturating_add(len) > size {
        return Err(refuse(format!("offset {} is out of bounds of {size} bytes", offset as isize)));
    }
    Ok((allocation.buffer().clone(), offset))
}

/// Checks a copy between the host and the device, and hands `copy` the device's bytes.
fn with_host(
    address: u64,
    host: *const c_void,
    len: usize,
    stream: Handle,
    direction: Counter,
    copy: impl FnOnce(*mut u8),
) -> Outcome {
    let device = state().device_of_stream(stream)?;
    if len == 0 {
        return Ok(());
    }
    if host.is_null() {
        return Err(Code::InvalidValue.because("the host pointer is null"));
    }
    let (buffer, offset) = span(address, len, Some(device))?;
    copy(buffer.span(offset, len));
    count(direction, len);
    Ok(())
}

export! {
    fn cuMemAlloc_v2(address: Out<u64>, len: usize) {
        let (device, address) = (state().current()?, address.ok_or(Code::InvalidValue)?);
        address.write(heap().allocate(device, len)?);
        count(Counter::Allocations, 1);
        Ok(())
    }

    fn cuMemFree_v2(address: u64) {
        state().current()?;
        if address == 0 { Ok(()) } else { heap().free(address) }
    }

    fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) {
        let device = state().current()?;
        put(free, heap().free_bytes(device))?;
        put(total, DEVICE_BYTES)
    }

    fn cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, len: usize, stream: Handle) {
        // SAFETY: both sides have `len` bytes, the host's by the caller's promise.
        let copy = |to: *mut u8| unsafe { to.copy_from(from.cast(), len) };
        with_host(to, from, len, stream, Counter::BytesToDevice, copy)
    }

    fn cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, len: usize, stream: Handle) {
        // SAFETY: both sides have `len` bytes, the host's by the caller's promise.
        let copy = |from: *mut u8| unsafe { from.copy_to(to.cast(), len) };
        with_host(from, to, len, stream, Counter::BytesToHost, copy)
    }

    fn cuMemcpyDtoDAsync_v2(to: u64, from: u64, len: usize, stream: Handle) {
        state().device_of_stream(stream)?;
        if len == 0 {
            return Ok(());
        }
        let ((target, start), (source, offset)) = (span(to, len, None)?, span(from, len, None)?);
        if to != from && to.abs_diff(from) < len as u64 {
            return Err(Code::InvalidValue.because("the source and the destination overlap"));
        }
        // SAFETY: both spans have `len` bytes, and their buffers are held above.
        unsafe { target.span(start, len).copy_from(source.span(offset, len), len) };
        Ok(())
    }

    fn cuMemsetD8Async(address: u64, byte: u8, len: usize, stream: Handle) {
        let device = state().device_of_stream(stream)?;
        if len > 0 {
            let (buffer, offset) = span(address, len, Some(device))?;
            (offset..offset + len).for_each(|at| buffer.store(at, 1, byte.into()));
        }
        Ok(())
    }
}
