//! A node as the task of one of its loops.

use std::marker::PhantomData;

/// Node `N`, for the loop that `Kind` names. Each loop implements [`Task`](tensor_ir::lanes::Task) for
/// its own kind. The task is the node itself, so the optimiser knows that no store changes its scalars.
#[repr(transparent)]
pub struct Fused<Kind, N> {
    kind: PhantomData<Kind>,
    pub node: N,
}

impl<Kind, N> Fused<Kind, N> {
    #[inline(always)]
    pub fn of(node: &N) -> &Self {
        // SAFETY: the type is transparent.
        unsafe { &*(&raw const *node).cast() }
    }
}
