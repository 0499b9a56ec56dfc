//! Runs a kernel of several passes on cache-sized blocks, so that memory is read only once.
//!
//! On a GPU there is one block. Blocks depend on a layout alone, never on the thread count.
#![allow(unsafe_code)]

use crate::cpu::pool;
use crate::engine::layout::Layout;
use crate::engine::raw::RawView;
use crate::{Device, Element, MAX_RANK, Result, View, ViewMut};

/// Elements in a block: an input and an output of this size fit the second-level cache.
const BLOCK: usize = 32 << 10;
/// A block is never cut into runs shorter than this.
const SHORTEST_RUN: usize = 256;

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

    /// Its part of `raw`, which has every axis that is cut unless it `may_broadcast`.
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

/// The shape of the CPU's blocks of `whole`, which is cut along the axes that are not `joined`.
pub(super) fn block_shape(whole: &Layout, joined: &[isize]) -> [usize; MAX_RANK] {
    let (shape, mut size, mut steps) = (whole.shape(), whole.len(), [1; MAX_RANK]);
    steps[..shape.len()].copy_from_slice(shape);
    for (axis, (len, stride)) in whole.axes().enumerate() {
        if size > BLOCK && !joined.contains(&(axis as isize)) {
            // A step is a run in the input, and in results, which are mostly row-major.
            let (slice, run) = (size / len, shape[axis + 1..].iter().product::<usize>());
            let run = if stride == 0 { run } else { run.min(stride.unsigned_abs()) };
            steps[axis] = (BLOCK / slice).max(SHORTEST_RUN.div_ceil(run)).min(len);
            size = slice * steps[axis];
        }
    }
    steps
}

/// Calls `kernel` with each [block](block_shape) of `whole` and its part of the outputs. `cost` is
/// roughly the kernel's instructions for an element.
pub(super) fn in_blocks<D: Device, O: Outputs>(
    whole: &Layout,
    joined: &[isize],
    cost: u32,
    outputs: O,
    kernel: impl Fn(&Block, O) -> Result<()> + Sync,
) -> Result<()> {
    let (shape, mut steps) = (whole.shape(), block_shape(whole, joined));
    if !D::IS_HOST || steps.starts_with(shape) {
        steps[..shape.len()].copy_from_slice(shape);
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
    pool::try_share(count, pool::estimate(whole.len(), cost), &|mut numbers| {
        numbers.try_for_each(run)
    })
}
