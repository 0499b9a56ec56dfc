//! The kept and the reduced axes of a plan.

use smallvec::SmallVec;
use std::cmp::Reverse;
use tensor_core::MAX_RANK;
use tensor_core::engine::plan::{Plan, Walk};

type PerAxis<T> = SmallVec<[T; MAX_RANK]>;

/// Some axes of a plan. With none, it stands for one axis of length 1.
pub struct Axes<'p>(&'p Plan, PerAxis<usize>);

impl<'p> Axes<'p> {
    /// The kept axes and the reduced ones, given two walks of `ReduceJob::plan`.
    pub fn split(plan: &'p Plan, results: &Walk, positions: &Walk) -> [Self; 2] {
        let (mut reduced, kept): (PerAxis<_>, _) =
            (0..plan.shape().len()).partition(|&axis| results.strides[axis] == 0);
        // In this order a value's number is its position.
        reduced.sort_by_key(|&axis| Reverse(positions.strides[axis]));
        [Self(plan, kept), Self(plan, reduced)]
    }

    pub fn rank(&self) -> usize {
        self.1.len().max(1)
    }

    pub fn shape(&self) -> PerAxis<usize> {
        self.gather(self.0.shape(), 1)
    }

    pub fn strides(&self, walk: &Walk) -> PerAxis<isize> {
        self.gather(&walk.strides, 0)
    }

    /// Whether the walk takes steps along any of them.
    pub fn moves(&self, walk: &Walk) -> bool {
        self.1.iter().any(|&axis| walk.strides[axis] != 0)
    }

    /// Whether one is the axis along which the inputs are densest.
    pub fn has_innermost(&self) -> bool {
        self.1.contains(&(self.0.shape().len() - 1))
    }

    fn gather<T: Copy>(&self, all: &[T], missing: T) -> PerAxis<T> {
        (0..self.rank()).map(|i| self.1.get(i).map_or(missing, |&axis| all[axis])).collect()
    }
}
