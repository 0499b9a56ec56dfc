//! What kernels assume of the cache, and ask of it.

use super::{Tuning, pool, processor};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::OnceLock;

/// In bytes.
pub const CACHE_LINE: usize = 64;

/// Where the operands of a job are likely to be, going by their size.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Footprint {
    /// In one core's own caches.
    Core,
    /// In the last-level cache.
    Shared,
    /// In memory. Stores that bypass the cache then save reading each line of the outputs first.
    Memory,
}

impl Footprint {
    /// A job of fewer bytes is in a core.
    pub const CORE_BYTES: usize = 512 << 10;

    /// That of a job that touches so many bytes.
    #[inline]
    pub fn of(bytes: usize) -> Self {
        match bytes {
            ..Self::CORE_BYTES => Self::Core,
            _ if overflows_small_cache(bytes) => Self::Memory,
            _ if bytes >> 20 < Tuning::current().shared_mebibytes => Self::Shared,
            _ => Self::Memory,
        }
    }
}

/// Whether a job of so many bytes is too far from its threads for a strided input to be taken in small
/// pieces. It then runs in tiles, and those of a transposed input are cut as for memory.
pub fn is_far(bytes: usize) -> bool {
    let (mebibytes, each) = (bytes >> 20, Tuning::current().far_mebibytes);
    overflows_small_cache(bytes)
        || (mebibytes >= each && mebibytes >= each.saturating_mul(pool::threads()).min(40))
}

/// Whether the shared caches of a job's threads are smaller than the tunings assume, and cannot hold
/// so many bytes.
fn overflows_small_cache(bytes: usize) -> bool {
    static CACHE: OnceLock<Option<processor::Cache>> = OnceLock::new();
    // Counting the threads would start rayon's, which a smaller job may not need.
    CACHE.get_or_init(processor::shared_cache).is_some_and(|cache| {
        bytes >= small_capacity(cache, 1) && bytes >= small_capacity(cache, pool::threads())
    })
}

/// The most that so many threads can keep in such caches, unless the tunings cover those.
fn small_capacity(cache: processor::Cache, threads: usize) -> usize {
    // Less than the first is some hypervisor's invention.
    const SMALL: Range<usize> = 2 << 20..32 << 20;
    let bytes = cache.bytes.saturating_mul(threads.div_ceil(cache.threads));
    if SMALL.contains(&bytes) { bytes / 8 * 7 } else { usize::MAX }
}

/// The elements of `size` bytes from an address to the start of a cache line.
#[inline(always)]
pub fn to_line(ptr: *const u8, size: usize) -> usize {
    (ptr.addr().wrapping_neg() % CACHE_LINE) >> size.trailing_zeros()
}

/// Asks for the cache line at any address. Stable Rust has no such hint on Arm.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    // SAFETY: a prefetch has no effect but on the cache.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// Asks for adjacent lines. The loop is plain, because an iterator takes longer to compile.
#[inline(always)]
pub fn prefetch_lines(first: *const u8, lines: usize) {
    let mut line = 0;
    while line < lines {
        prefetch(first.wrapping_add(CACHE_LINE * line));
        line += 1;
    }
}

/// Asks for as many lines as `len` adjacent elements fill.
#[inline(always)]
pub fn prefetch_elements<T>(first: *const T, len: usize) {
    prefetch_lines(first.cast(), (len * size_of::<T>()).div_ceil(CACHE_LINE));
}

/// Loads from each line of a range, ahead of a loop that would wait for a few at a time. Zen 5 gains
/// nothing from as many prefetches at once.
///
/// # Safety
/// It is readable, but need not be initialised.
#[inline]
pub unsafe fn touch(first: *const u8, bytes: usize) {
    for offset in (0..bytes).step_by(CACHE_LINE) {
        // SAFETY: the caller's promise.
        unsafe { first.add(offset).cast::<MaybeUninit<u8>>().read_volatile() };
    }
}

/// Asks for one line of the four pages after those around `address`, taking the pages in turns.
/// Called for each line of a stream, it keeps more on their way from memory than a plain order.
#[inline(always)]
pub fn prefetch_staggered(address: *const u8) {
    const PAGE: usize = 4 << 10;
    prefetch(address.map_addr(|at| {
        let (next, line) = ((at | (4 * PAGE - 1)).wrapping_add(1), at % (4 * PAGE) / CACHE_LINE);
        next | (line % 4 * PAGE) | (line / 4 * CACHE_LINE)
    }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capacity_counts_each_cache_that_the_threads_reach() {
        let capacity = |mebibytes: usize, sharing, threads| {
            small_capacity(processor::Cache { bytes: mebibytes << 20, threads: sharing }, threads)
        };
        assert_eq!(capacity(8, 8, 2), 7 << 20);
        assert_eq!(capacity(8, 8, 12), 14 << 20);
        assert_eq!(capacity(8, 8, 64), usize::MAX);
        assert_eq!(capacity(32, 16, 2), usize::MAX);
        assert_eq!(capacity(1, 1, 1), usize::MAX);
    }
}
