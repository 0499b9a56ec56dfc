//! Runs a kernel of several passes on cache-sized blocks, so that memory is read only once.
//!
//! On a GPU there is one block. Blocks depend on the shape alone, never on the thread count.
#![allow(unsafe_code)]

use crate::cpu::pool;
use crate::engine::Contents;
use crate::engine::layout::Layout;
use crate::engine::owned::Owned;
use crate::engine::raw::RawView;
use crate::{Device, Element, MAX_RANK, Result, Tensor, View, ViewMut};

/// Elements in a block: an input and an output of this size fit the second-level cache.
const BLOCK: usize = 32 << 10;
/// A block is never cut into runs shorter than this.
pub(super) const SHORTEST_RUN: usize = 256;

/// A box within the shape that is being cut.
pub(super) struct Block<'s> {
    whole: &'s [usize],
    origin: [usize; MAX_RANK],
    lens: [usize; MAX_RANK],
}

impl Block<'_> {
    /// Its part of an operand that broadcasts to the whole shape.
    pub fn of<'a, T: Element, D: Device>(&self, view: View<'a, T, D>) -> Result<View<'a, T, D>> {
        // SAFETY: these are some of the view's elements.
        Ok(unsafe { View::from_raw(self.cut(view.raw(), true)?, view.device()) })
    }

    /// The length of each of its axes.
    pub fn shape(&self) -> &[usize] {
        &self.lens[..self.whole.len()]
    }

    pub fn cut(&self, raw: &RawView, may_broadcast: bool) -> Result<RawView> {
        let missing = self.whole.len() - raw.layout.rank();
        let is_cut = |axis: usize| self.lens[axis] != self.whole[axis];
        assert!(may_broadcast || !(0..missing).any(is_cut));
        let (mut offset, mut axes) = (0, [(0, 0); MAX_RANK]);
        for ((axis, (len, stride)), part) in (missing..).zip(raw.layout.axes()).zip(&mut axes) {
            *part = (len, stride);
            if is_cut(axis) && !(may_broadcast && len == 1) {
                assert!(len == self.whole[axis]);
                offset += self.origin[axis] as isize * stride;
                part.0 = self.lens[axis];
            }
        }
        raw.restrided(offset, axes[..raw.layout.rank()].iter().copied())
    }
}

/// Destinations that blocks share out: a mutable view, or none.
pub(super) trait Outputs: Sync + Sized {
    /// # Safety
    /// While the result lives, nothing else uses this block of `self`.
    unsafe fn part(&self, block: &Block) -> Result<Self>;
}

impl<T: Element, D: Device> Outputs for ViewMut<'_, T, D> {
    unsafe fn part(&self, block: &Block) -> Result<Self> {
        // SAFETY: the view has every axis that is cut, so different blocks share no element.
        Ok(unsafe { Self::from_raw(block.cut(self.raw(), false)?, self.device()) })
    }
}

impl Outputs for () {
    unsafe fn part(&self, _: &Block) -> Result<Self> {
        Ok(())
    }
}

/// Cuts `shape` along the axes that are not `joined`, and calls `kernel` with each block and its
/// part of the outputs. `cost` is roughly the kernel's instructions for an element.
pub(super) fn in_blocks<D: Device, O: Outputs>(
    shape: &[usize],
    joined: &[isize],
    cost: u32,
    outputs: O,
    kernel: impl Fn(&Block, O) -> Result<()> + Sync,
) -> Result<()> {
    let len: usize = shape.iter().product();
    let mut steps = [1; MAX_RANK];
    steps[..shape.len()].copy_from_slice(shape);
    let mut size = len;
    for axis in (0..shape.len()).filter(|&axis| D::IS_HOST && !joined.contains(&(axis as isize))) {
        if size > BLOCK {
            let (slice, run) = (size / shape[axis], shape[axis + 1..].iter().product());
            steps[axis] = (BLOCK / slice).max(SHORTEST_RUN.div_ceil(run)).min(shape[axis]);
            size = slice * steps[axis];
        }
    }
    if size == len {
        return kernel(&Block { whole: shape, origin: [0; MAX_RANK], lens: steps }, outputs);
    }

    let count_along = |axis: usize| shape[axis].div_ceil(steps[axis]);
    let run = |mut number: usize| {
        let mut block = Block { whole: shape, origin: [0; MAX_RANK], lens: steps };
        for axis in (0..shape.len()).rev() {
            block.origin[axis] = number % count_along(axis) * steps[axis];
            block.lens[axis] = steps[axis].min(shape[axis] - block.origin[axis]);
            number /= count_along(axis);
        }
        // SAFETY: each block is run once, and `outputs` is used for nothing else.
        kernel(&block, unsafe { outputs.part(&block)? })
    };
    let count = (0..shape.len()).map(count_along).product();
    pool::try_share(count, pool::estimate(len, cost), &|mut numbers| numbers.try_for_each(run))
}

/// A new tensor, filled by `write`.
///
/// # Safety
/// If `write` succeeds it has written every element, and it reads none before writing it.
#[inline]
pub(super) unsafe fn written<T: Element, D: Device>(
    shape: &[usize],
    device: &D,
    write: impl FnOnce(ViewMut<T, D>) -> Result<()>,
) -> Result<Tensor<T, D>> {
    // The tensor is made last, because each move of it is a call.
    let layout = Layout::row_major(shape, T::DTYPE)?;
    let (memory, ptr) = device.allocate(T::DTYPE, layout.len(), Contents::Unspecified)?;
    let raw = RawView { ptr, layout, dtype: T::DTYPE };
    // SAFETY: the memory is new, and the caller's promise covers its contents.
    unsafe {
        write(ViewMut::from_raw(raw, device))?;
        Ok(Tensor::from_owned(Owned { raw, memory, device: device.clone() }))
    }
}
