//! Simplifies the layouts of an elementwise job, once, for every device.

use super::job::PerOperand;
use super::layout::MAX_RANK;
use super::raw::RawView;

/// How one operand is walked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walk {
    /// The address of its element at index zero of the plan.
    pub ptr: *mut u8,
    /// Bytes in an element.
    pub size: usize,
    /// Its stride, in elements, along each axis of the plan; 0 past the rank.
    pub strides: [isize; MAX_RANK],
}

// SAFETY: it is only a description; using the address takes `unsafe` code of its own.
#[allow(unsafe_code)]
unsafe impl Sync for Walk {}

impl Walk {
    /// The address of its element at an index, which is 0 along any further axes.
    #[inline]
    pub(crate) fn at(&self, index: &[usize]) -> *mut u8 {
        let offsets = index.iter().zip(&self.strides).map(|(&i, stride)| i as isize * stride);
        self.ptr.wrapping_offset(offsets.sum::<isize>() * self.size as isize)
    }

    /// The bytes that so many steps along an axis take.
    #[inline(always)]
    pub(crate) fn bytes_along(&self, axis: usize, steps: isize) -> isize {
        self.strides[axis].wrapping_mul(self.size as isize).wrapping_mul(steps)
    }

    /// An axis along which it is adjacent, if it takes long steps along `last`.
    #[inline]
    pub(crate) fn faster_axis(&self, last: usize) -> Option<usize> {
        let is_far = self.strides[last].unsigned_abs() > 1;
        (0..last).rfind(|&axis| is_far && self.strides[axis].unsigned_abs() == 1)
    }
}

/// The fewest axes that pair up the same elements as the operands' own layouts.
///
/// Axes of length 1 are gone, the rest are ordered and directed so that the leading operand is
/// walked forwards through memory, and neighbours that every operand steps through evenly are
/// merged. There is always at least one axis.
#[derive(Debug, Default)]
pub struct Plan {
    shape: [usize; MAX_RANK],
    rank: usize,
    /// The operands, in the order given.
    pub walks: PerOperand<Walk>,
}

impl Plan {
    /// The index of a place among the first `rank` axes, in row-major order.
    #[inline]
    pub(crate) fn index_of(&self, mut number: usize, rank: usize) -> [usize; MAX_RANK] {
        let mut index = [0; MAX_RANK];
        for (axis, &len) in self.shape()[..rank].iter().enumerate().skip(1).rev() {
            (index[axis], number) = (number % len, number / len);
        }
        index[0] = number;
        index
    }

    /// Plans operands that broadcast to `shape`, which is not empty. `leader` is
    /// the one whose memory order to follow. It fills `self`, which is too large to return cheaply.
    pub fn build<'a>(
        &mut self,
        shape: &[usize],
        operands: impl Iterator<Item = &'a RawView> + Clone,
        leader: &RawView,
    ) {
        let leading = |axis: usize| leader.layout.broadcast_stride(axis, shape.len());
        let (mut order, mut count) = ([0; MAX_RANK], 0);
        for axis in (0..shape.len()).filter(|&axis| shape[axis] != 1) {
            // An insertion sort: the library's would be compiled for each caller, and is far larger.
            let mut place = count;
            while place > 0
                && leading(order[place - 1]).unsigned_abs() < leading(axis).unsigned_abs()
            {
                order[place] = order[place - 1];
                place -= 1;
            }
            order[place] = axis;
            count += 1;
        }

        self.walks.clear();
        self.walks.extend(operands.clone().map(|view| Walk {
            ptr: view.ptr,
            size: view.dtype.size(),
            strides: [0; MAX_RANK],
        }));
        (self.shape, self.rank) = ([1; MAX_RANK], 0);
        for &axis in &order[..count] {
            let (len, backwards, last) = (shape[axis], leading(axis) < 0, self.rank.checked_sub(1));
            let stride = |view: &RawView| {
                let stride = view.layout.broadcast_stride(axis, shape.len());
                if backwards { -stride } else { stride }
            };
            let merges_into = last.filter(|&last| {
                let mut pairs = self.walks.iter().zip(operands.clone());
                pairs.all(|(walk, view)| {
                    Some(walk.strides[last]) == stride(view).checked_mul(len as isize)
                })
            });
            let target = merges_into.unwrap_or(self.rank);
            self.shape[target] *= len;
            self.rank = target + 1;
            for (walk, view) in self.walks.iter_mut().zip(operands.clone()) {
                walk.strides[target] = stride(view);
                if backwards {
                    let to_end = -stride(view) * (len as isize - 1);
                    walk.ptr = walk.ptr.wrapping_offset(to_end * walk.size as isize);
                }
            }
        }
        self.rank = self.rank.max(1);
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    /// Moves axis `from` to position `to`, keeping the order of the others.
    pub fn move_axis(&mut self, from: usize, to: usize) {
        /// By swaps, because `rotate_left` calls `memmove`.
        fn shift<T>(axes: &mut [T], from: usize, to: usize) {
            (from..to).for_each(|axis| axes.swap(axis, axis + 1));
            (to..from).rev().for_each(|axis| axes.swap(axis, axis + 1));
        }
        shift(&mut self.shape, from, to);
        self.walks.iter_mut().for_each(|walk| shift(&mut walk.strides, from, to));
    }

    /// Walks an axis from its other end.
    pub(crate) fn reverse_axis(&mut self, axis: usize) {
        let last = self.shape[axis] as isize - 1;
        for Walk { ptr, size, strides } in &mut self.walks {
            *ptr = ptr.wrapping_offset(last * strides[axis] * *size as isize);
            strides[axis] = -strides[axis];
        }
    }

    /// Adds leading axes of length 1 until there are `rank`.
    pub fn pad_to(&mut self, rank: usize) {
        while self.rank < rank {
            self.move_axis(self.rank, 0);
            self.rank += 1;
        }
    }
}
