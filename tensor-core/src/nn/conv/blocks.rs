//! Cuts a tensor of a convolution into blocks that fit a bounded workspace, and shares them out.
#![allow(unsafe_code)]

use crate::cpu::pool;
use crate::nn::staging::Buffer;
use crate::{Cpu, Device, Element, Result, Slice, ViewMut};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The workspace that suits a CPU's caches.
const CACHED_BYTES: usize = 1 << 20;
/// A block with fewer windows than this spends too long reading the weight.
const FEWEST_WINDOWS: usize = 400;
/// The most workspace of one thread, unless a single window is larger.
const MOST_HOST_BYTES: usize = 8 << 20;
/// The workspace of a GPU, where each block costs launches.
const GPU_BYTES: usize = 128 << 20;

/// The axes of a grouped tensor that count its positions.
pub(super) const POSITION_AXES: [usize; 4] = [0, 3, 4, 5];

/// One thread's buffers.
pub(super) type Workspace<R, D = Cpu> = [Buffer<R, D>; 3];

/// What a thread does for a block, and for its part of a destination.
pub(super) type Work<'a, const AXES: usize, T, D, W> =
    &'a (dyn Fn(Block<AXES>, ViewMut<T, D>, &mut W) -> Result<()> + Sync);

/// The most elements in one buffer on the CPU.
pub(super) const fn most_elements<R>() -> usize {
    MOST_HOST_BYTES / 2 / size_of::<R>()
}

/// How many windows a block may have, if each takes `elements` of the workspace.
pub(super) fn room<R, D: Device>(elements: usize) -> usize {
    let fitting = |bytes: usize| bytes / size_of::<R>() / elements;
    match D::IS_HOST {
        true => fitting(CACHED_BYTES).max(FEWEST_WINDOWS).min(fitting(MOST_HOST_BYTES)),
        false => fitting(GPU_BYTES),
    }
}

/// A range of each axis.
pub(super) type Block<const AXES: usize> = [Range<usize>; AXES];

/// A grid of boxes over a shape that is not empty.
#[derive(Clone, Copy)]
pub(super) struct Blocks<const AXES: usize> {
    whole: [usize; AXES],
    /// The shape of every block that no edge cuts short.
    pub largest: [usize; AXES],
}

impl<const AXES: usize> Blocks<AXES> {
    /// One block.
    pub fn whole(shape: [usize; AXES]) -> Self {
        Self { whole: shape, largest: shape }
    }

    /// Cuts `axis` into nearly equal multiples of `unit`, as few as can be about `most` long.
    pub fn cut(mut self, axis: usize, most: usize, unit: usize) -> Self {
        let len = self.whole[axis];
        self.largest[axis] =
            len.div_ceil(len.div_ceil(most.max(1))).next_multiple_of(unit).min(len);
        self
    }

    /// Cuts `axes`, the first ones first, until they have at most `room` positions in a block.
    pub fn within(mut self, axes: &[usize], mut room: usize) -> Self {
        for &axis in axes.iter().rev() {
            let (len, parts) = (self.whole[axis], self.whole[axis].div_ceil(room.max(1)));
            // A power of two is likelier to go round the threads.
            let parts = if parts < 8 { parts.next_power_of_two() } else { parts };
            (self.largest[axis], room) = (len.div_ceil(parts), room / len);
        }
        self
    }

    /// Cuts `axis` finer, into multiples of `unit`, until the blocks go round `threads`.
    pub fn spread(mut self, axis: usize, unit: usize, threads: usize) -> Self {
        while !self.goes_round(threads) && self.largest[axis] > unit {
            self = self.cut(axis, (self.largest[axis] - 1) / unit * unit, unit);
        }
        self
    }

    /// The same cuts of only these axes.
    pub fn along<const KEPT: usize>(&self, axes: [usize; KEPT]) -> Blocks<KEPT> {
        let kept = |lens: [usize; AXES]| axes.map(|axis| lens[axis]);
        Blocks { whole: kept(self.whole), largest: kept(self.largest) }
    }

    /// Whether taking whole blocks keeps this many threads about equally busy.
    pub fn goes_round(&self, threads: usize) -> bool {
        self.count().is_multiple_of(threads) || self.count() >= 4 * threads
    }

    fn count_along(&self, axis: usize) -> usize {
        self.whole[axis].div_ceil(self.largest[axis])
    }

    pub fn count(&self) -> usize {
        (0..AXES).map(|axis| self.count_along(axis)).product()
    }

    /// The block with this row-major number.
    fn block(&self, mut number: usize) -> Block<AXES> {
        let mut block = self.whole.map(|len| 0..len);
        for axis in (0..AXES).rev() {
            let start = number % self.count_along(axis) * self.largest[axis];
            block[axis] = start..self.whole[axis].min(start + self.largest[axis]);
            number /= self.count_along(axis);
        }
        block
    }

    /// Every block, in row-major order.
    pub fn iter(self) -> impl Iterator<Item = Block<AXES>> {
        (0..self.count()).map(move |number| self.block(number))
    }

    /// As [`share`](Self::share), among as many threads as it is worth.
    pub fn run<T: Element, W: Default>(
        &self,
        nanoseconds: usize,
        destination: ViewMut<T>,
        work: Work<AXES, T, Cpu, W>,
    ) -> Result<()> {
        self.share(pool::participants(nanoseconds), nanoseconds, destination, work)
    }

    /// Calls `work` for each block, with its part of `destination` and its thread's workspace.
    /// `nanoseconds` is roughly the time that one core takes for them all.
    pub fn share<T: Element, D: Device, W: Default>(
        &self,
        threads: usize,
        nanoseconds: usize,
        destination: ViewMut<T, D>,
        work: Work<AXES, T, D, W>,
    ) -> Result<()> {
        assert_eq!(destination.shape(), self.whole);
        let run = |number: usize, workspace: &mut W| {
            let block = self.block(number);
            let own = destination.raw().slice(block.clone().map(Slice::from))?;
            // SAFETY: blocks share no element, each runs once, and `destination` is not used again.
            work(block, unsafe { ViewMut::from_raw(own, destination.device()) }, workspace)
        };
        let (count, taken) = (self.count(), AtomicUsize::new(0));
        pool::try_share(threads.min(count), nanoseconds, &|_| {
            let mut workspace = W::default();
            let numbers = std::iter::repeat_with(|| taken.fetch_add(1, Relaxed));
            let mut numbers = numbers.take_while(|&number| number < count);
            numbers.try_for_each(|number| run(number, &mut workspace))
        })
    }
}

impl Blocks<6> {
    /// As [`spread`](Self::spread), along the positions of a grouped tensor. A block keeps about the
    /// `fewest` that repay its start.
    pub fn spread_positions(mut self, fewest: usize, threads: usize) -> Self {
        for (number, &axis) in POSITION_AXES.iter().enumerate() {
            let inner = POSITION_AXES[number + 1..].iter().map(|&inner| self.largest[inner]);
            let shortest = fewest.div_ceil(inner.product());
            while !self.goes_round(threads) && self.largest[axis] >= 2 * shortest {
                self = self.cut(axis, self.largest[axis] - 1, 1);
            }
        }
        self
    }
}
