//! What the engine needs of a device: memory, and the elementwise map.
#![allow(unsafe_code)]

use super::job::Job;
use super::node::Node;
use crate::{DType, Result};

/// What fresh memory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// Anything. The caller writes every element before it reads one.
    Unspecified,
    /// Zero bytes, which are a zero of every element type.
    Zeros,
}

/// The methods of a back end. They may change in any release.
///
/// # Safety
/// Each method does what it says: tensors hand the addresses back as valid memory.
#[doc(hidden)]
pub unsafe trait Backend: Clone + Send + Sync + 'static {
    /// Owns an allocation, and frees it when dropped.
    type Memory: Send + Sync + 'static;

    /// Whether its addresses are ordinary host pointers.
    const IS_HOST: bool;

    /// The device of an expression that has no tensor in it, if there is only one to choose.
    fn implied() -> Option<&'static Self>;

    /// Refuses an operand that lives on another device of this kind.
    fn check_same(&self, other: &Self) -> Result<()>;

    /// Makes room for `len` elements, whose size in bytes fits an `isize`, and gives its address.
    /// That is aligned for the type, and stays the same when the `Memory` moves.
    fn allocate(
        &self,
        dtype: DType,
        len: usize,
        contents: Contents,
    ) -> Result<(Self::Memory, *mut u8)>;

    /// Another address that [`allocate`](Self::allocate) could have given with this memory in place of
    /// `first`: half a page from `other`, if it has the room.
    #[inline]
    fn apart_from(_memory: &Self::Memory, first: *mut u8, _other: *const u8) -> *mut u8 {
        first
    }

    /// Copies host memory to the device. `from` is free again on return.
    ///
    /// # Safety
    /// Both ranges are valid, and they do not overlap.
    unsafe fn upload(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()>;

    /// Copies device memory to the host, after all work queued before.
    ///
    /// # Safety
    /// Both ranges are valid, and they do not overlap.
    unsafe fn download(&self, from: *const u8, to: *mut u8, bytes: usize) -> Result<()>;

    /// Runs `node` for every element of the job's outputs, of which there is at least one.
    ///
    /// # Safety
    /// `job` was collected from `node`, and upholds the invariants of [`Job`] on this device.
    unsafe fn map<N: Node>(&self, node: &N, job: &Job<'_>) -> Result<()>;
}
