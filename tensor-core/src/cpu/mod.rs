//! The CPU device.
//!
//! The loops of [`kernel`], [`stages`], [`bytewise`], [`masked`], [`turned`] and [`spreading`] are generic over
//! the expression, and so are the shortest route of [`driver`] and the search for what to [`hoist`].
//! All else is compiled once: [`matrices`] runs
//! simple jobs whole, in [`bands`] or in [`strips`], [`gathered`] copies the operands of small ones,
//! [`singly`] finds those that scalar code does faster, [`direct`] runs planned ones in place, [`flattened`] joins
//! ragged rows, [`tiling`] cuts the rest into pieces, [`tiles`] buffers what the loop cannot use in place,
//! [`aligned`] cuts rows at cache lines, and [`pool`] shares pieces among threads.
//! They all make the same [`choices`].
#![allow(unsafe_code)]

pub(crate) mod aligned;
mod bands;
pub(crate) mod buffer;
pub(crate) mod bytewise;
pub(crate) mod cache;
mod choices;
pub(crate) mod copy;
mod cores;
mod crew;
mod direct;
mod driver;
mod flat;
mod flattened;
pub(crate) mod fused;
mod gathered;
pub(crate) mod grid;
pub(crate) mod hoist;
mod interleaved;
pub(crate) mod isa;
pub(crate) mod kernel;
mod light;
mod masked;
mod matrices;
mod memory;
pub(crate) mod order;
pub(crate) mod overlap;
pub(crate) mod pass;
mod points;
pub(crate) mod pool;
pub(crate) mod processor;
mod recycle;
pub(crate) mod repertoire;
pub(crate) mod scratch;
mod singly;
mod spreading;
pub(crate) mod stages;
pub(crate) mod stream;
mod strips;
mod tail;
mod tiles;
mod tiling;
mod tuning;
mod turned;
pub(crate) mod turns;
pub(crate) mod vector;

pub(crate) use cache::Footprint;
pub use isa::{Isa, with_isa};
pub use memory::HostMemory;
pub use pool::{threads, with_threads};
pub(crate) use tuning::Tuning;
pub use tuning::for_each_tuning;

use crate::engine::job::Job;
use crate::engine::{Backend, Contents};
use crate::{DType, Node, Result};

/// The host's memory and processors: the default device.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cpu;

impl Cpu {
    /// Frees the memory that dropped tensors have left for reuse.
    ///
    /// Up to 64 large blocks, and 1 GiB in all, are kept, because fresh memory is slow to touch.
    /// They hardly raise the most that a program uses at once, so few programs need this.
    /// Each thread also keeps about 16 MiB of smaller blocks at most, and this frees those of its caller.
    pub fn release_spare_memory(&self) {
        recycle::release();
    }
}

// SAFETY: allocations come from the global allocator, and `map` stays within the job's operands.
unsafe impl Backend for Cpu {
    type Memory = HostMemory;

    const IS_HOST: bool = true;

    #[inline(always)]
    fn implied() -> Option<&'static Self> {
        Some(&Cpu)
    }

    #[inline(always)]
    fn check_same(&self, _: &Self) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn allocate(
        &self,
        dtype: DType,
        len: usize,
        contents: Contents,
    ) -> Result<(HostMemory, *mut u8)> {
        HostMemory::allocate(dtype, len, contents)
    }

    #[inline]
    fn apart_from(memory: &HostMemory, first: *mut u8, other: *const u8) -> *mut u8 {
        memory.half_a_page_from(other).unwrap_or(first)
    }

    #[inline]
    unsafe fn upload(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { from.copy_to_nonoverlapping(to, bytes) };
        Ok(())
    }

    #[inline]
    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()> {
        // SAFETY: the caller vouches for both ranges.
        unsafe { self.upload(from, to, bytes) }
    }

    #[inline(always)]
    unsafe fn map<N: Node>(&self, node: &N, job: &Job<'_>) -> Result<()> {
        // SAFETY: the caller's promise is the driver's requirement.
        unsafe { driver::run(node, job) }
    }
}
