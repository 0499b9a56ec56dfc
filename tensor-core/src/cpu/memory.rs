//! Host allocations, which a `Vec` can give and take.

use super::cache::CACHE_LINE;
use super::{Tuning, recycle};
use crate::engine::Contents;
use crate::{DType, Error, Result};
use std::alloc::{self, Layout};
use std::cell::Cell;
use std::mem::ManuallyDrop;

/// The size of a page, as far as the processor's comparisons of addresses go.
const PAGE: usize = 4096;
/// From this size, padding to a page wastes at most a fifth.
const PAGE_ALIGNED_FROM: usize = 4 * PAGE;

/// Where in a page this thread's next large tensor starts.
#[inline(never)]
fn next_start() -> usize {
    thread_local!(static START: Cell<usize> = const { Cell::new(0) });
    START.replace((START.get() + Tuning::current().bytes_between_starts) % PAGE)
}

/// An allocation of the global allocator, freed when dropped.
#[derive(Debug)]
pub(super) struct Block {
    base: *mut u8,
    layout: Layout,
}

// SAFETY: it owns plain bytes, like a `Vec<u8>`.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    /// The address of a block that the caller then owns, or null. A larger result would pass through
    /// memory, and stall the processor.
    #[inline(never)]
    fn obtain(layout: Layout, contents: Contents) -> *mut u8 {
        match recycle::take_small(layout) {
            Some(spare) => spare.reused(contents),
            None => Self::obtain_others(layout, contents),
        }
    }

    #[inline(always)]
    fn reused(self, contents: Contents) -> *mut u8 {
        let spare = ManuallyDrop::new(self);
        if contents == Contents::Zeros {
            // SAFETY: the block is ours, and has that many bytes.
            unsafe { spare.base.write_bytes(0, spare.layout.size()) };
        }
        spare.base
    }

    #[inline(never)]
    fn obtain_others(layout: Layout, contents: Contents) -> *mut u8 {
        if let Some(spare) = recycle::take_pooled(layout) {
            return spare.reused(contents);
        }
        assert!(layout.size() > 0);
        recycle::make_room(layout.size());
        // SAFETY: the size is not zero.
        let base = unsafe {
            match contents {
                Contents::Unspecified => alloc::alloc(layout),
                Contents::Zeros => alloc::alloc_zeroed(layout),
            }
        };
        if !base.is_null() {
            ask_for_huge_pages(base, layout.size());
        }
        base
    }

    /// Takes over a vector's allocation.
    pub fn of_vec<T: Copy>(values: Vec<T>) -> Self {
        let mut values = ManuallyDrop::new(values);
        let layout = Layout::array::<T>(values.capacity()).expect("the vector has that layout");
        Self { base: values.as_mut_ptr().cast(), layout }
    }

    /// Hands the allocation over. It panics unless that has the layout of some `T`s.
    pub fn into_empty_vec<T>(self) -> Vec<T> {
        let capacity = self.layout.size() / size_of::<T>();
        assert!(Layout::array::<T>(capacity) == Ok(self.layout));
        // SAFETY: the global allocator made it with the layout of that many, and only the vector will free it.
        unsafe { Vec::from_raw_parts(ManuallyDrop::new(self).base.cast(), 0, capacity) }
    }

    pub fn layout(&self) -> Layout {
        self.layout
    }
}

impl Drop for Block {
    #[inline]
    fn drop(&mut self) {
        if self.layout.size() > 0 {
            // SAFETY: the global allocator made it with this layout.
            unsafe { alloc::dealloc(self.base, self.layout) };
        }
    }
}

/// A tensor's allocation, which has the layout of some `Vec` of its elements.
///
/// Alignment comes from padding rather than from the allocator, so that it can always become a
/// `Vec`, and so that zeros can come from the system without being written.
#[derive(Debug)]
pub struct HostMemory {
    /// Gone once it has become a `Vec`.
    block: Option<Block>,
    /// Bytes added for alignment: a whole word, because padding after a `bool` slows each move.
    /// Only padded blocks fit later requests.
    padding: usize,
}

impl HostMemory {
    /// Makes room for `len` elements, and gives the aligned address of the first.
    #[inline(always)]
    pub(crate) fn allocate(
        dtype: DType,
        len: usize,
        contents: Contents,
    ) -> Result<(Self, *mut u8)> {
        let bytes = len * dtype.size();
        let refused = || Error::out_of_memory(bytes, "the CPU");
        let alignment = if bytes < PAGE_ALIGNED_FROM { CACHE_LINE } else { PAGE };
        let element = tensor_ir::with_type!(dtype, T => align_of::<T>());
        let layout = Layout::from_size_align(bytes + alignment, element).map_err(|_| refused())?;
        let base = Block::obtain(layout, contents);
        if base.is_null() {
            return Err(refused());
        }
        let start = if alignment == PAGE { next_start() } else { 0 };
        let first = base.wrapping_add(start.wrapping_sub(base.addr()) & (alignment - 1));
        Ok((Self { block: Some(Block { base, layout }), padding: alignment }, first))
    }

    /// The cache line in its padding that is about so far from an address, if that is a whole page.
    pub(crate) fn half_a_page_from(&self, other: *const u8) -> Option<*mut u8> {
        let base = self.block.as_ref().filter(|_| self.padding == PAGE)?.base;
        let wanted = (other.addr() ^ (PAGE / 2)) & !(CACHE_LINE - 1);
        Some(base.wrapping_add(wanted.wrapping_sub(base.addr()) % PAGE))
    }

    /// Takes over a vector's allocation, and gives the address of its first element.
    pub(crate) fn from_vec<T: Copy>(values: Vec<T>) -> (Self, *mut u8) {
        let block @ Block { base, .. } = Block::of_vec(values);
        (Self { block: Some(block), padding: 0 }, base)
    }

    /// The start of the allocation, before any padding.
    #[cfg(feature = "ndarray")]
    pub(crate) fn base(&self) -> *mut u8 {
        self.block.as_ref().expect("it is not a vector yet").base
    }

    /// Moves `len` elements to the front, if they are not there, and hands the allocation over.
    ///
    /// # Safety
    /// It was made for `T`s, and holds `len` initialised ones from `first`.
    pub(crate) unsafe fn into_vec<T>(mut self, first: *const T, len: usize) -> Vec<T> {
        let block = ManuallyDrop::new(self.block.take().expect("it becomes a vector only once"));
        let base = block.base.cast::<T>();
        // SAFETY: both ranges are in the allocation, whose layout is that of a `Vec<T>`: the padding
        // is a whole number of elements.
        unsafe {
            if first != base {
                first.copy_to(base, len);
            }
            Vec::from_raw_parts(base, len, block.layout.size() / size_of::<T>())
        }
    }
}

impl Drop for HostMemory {
    #[inline]
    fn drop(&mut self) {
        if let Some(block) = self.block.take().filter(|_| self.padding > 0) {
            recycle::give(block);
        }
    }
}

/// Huge pages mean far fewer page faults and TLB misses. The caller owns the range.
pub(super) fn ask_for_huge_pages(_first: *mut u8, bytes: usize) {
    if bytes >= 4 << 20 {
        // SAFETY: this advice changes no contents.
        #[cfg(target_os = "linux")]
        unsafe {
            advise(_first, bytes, libc::MADV_HUGEPAGE);
        }
    }
}

/// Lets the system take a spare block's pages if it runs short.
pub(super) fn let_system_reclaim(_block: &Block) {
    // SAFETY: the block is ours, and its next user writes each element before reading it.
    #[cfg(target_os = "linux")]
    unsafe {
        advise(_block.base, _block.layout.size(), libc::MADV_FREE);
    }
}

/// Advises on the whole pages within a range of several. A refusal is harmless.
///
/// # Safety
/// Whatever the advice does to their contents is harmless too.
#[cfg(target_os = "linux")]
unsafe fn advise(first: *mut u8, bytes: usize, advice: libc::c_int) {
    /// A multiple of the page size on every system: the kernel rounds a length up to its own.
    const GRANULE: usize = 64 << 10;
    let skipped = first.addr().wrapping_neg() % GRANULE;
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(first.add(skipped).cast(), (bytes - skipped) & !(GRANULE - 1), advice) };
}
