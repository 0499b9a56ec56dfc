//! Gathers and scatters on the CPU.

mod gather;
mod runs;
mod scatter;

use super::check::widen;
use super::{Indexing, Picks, Update};
use crate::engine::layout::MAX_RANK;
use crate::engine::plan::Plan;
use crate::engine::raw::RawView;
use crate::{Cpu, Element, Integer, Result, View};
use std::ops::Range;

impl Indexing for Cpu {
    unsafe fn first_outside<I: Integer>(
        &self,
        ids: &RawView,
        allowed: Range<i64>,
    ) -> Result<Option<i64>> {
        // SAFETY: passed on from the caller.
        let ids = unsafe { View::<I, Self>::from_raw(*ids, self) };
        // An index outside makes one difference negative. With no branch, the loop vectorises.
        let signs = |id: i64| id.wrapping_sub(allowed.start) | (allowed.end - 1).wrapping_sub(id);
        Ok(match ids.as_slice() {
            Some(ids) if ids.iter().fold(0, |all, &id| all | signs(widen(id))) >= 0 => None,
            _ => ids.iter().map(|&id| widen(id)).find(|id| !allowed.contains(id)),
        })
    }

    #[inline]
    unsafe fn gather(&self, picks: &Picks) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { gather::run(picks) };
        Ok(())
    }

    unsafe fn scatter<T: Element, I: Integer>(
        &self,
        picks: &Picks,
        axis: usize,
        update: Update,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { scatter::run::<T, I>(picks, axis, update) }
    }
}

/// A number for each of the table, the indices and the values: an offset or a stride, in elements.
type Triple = [isize; 3];

#[inline(always)]
fn moved(offsets: Triple, strides: Triple, count: isize) -> Triple {
    [
        offsets[0] + strides[0] * count,
        offsets[1] + strides[1] * count,
        offsets[2] + strides[2] * count,
    ]
}

/// The positions of some [`Picks`], as rows.
struct Rows {
    /// The addresses of the table, the indices and the values.
    origins: [*mut u8; 3],
    /// The axes that count rows, the fastest first.
    outer: smallvec::SmallVec<[(usize, Triple); MAX_RANK]>,
    len: usize,
    strides: Triple,
}

// SAFETY: it is only a description; using the addresses takes `unsafe` code of its own.
unsafe impl Sync for Rows {}

impl Rows {
    fn new(plan: &Plan) -> Self {
        let strides = |axis: usize| [0, 1, 2].map(|i| plan.walks[i].strides[axis]);
        let last = plan.shape().len() - 1;
        Self {
            origins: [0, 1, 2].map(|i| plan.walks[i].ptr),
            outer: (0..last).rev().map(|axis| (plan.shape()[axis], strides(axis))).collect(),
            len: plan.shape()[last],
            strides: strides(last),
        }
    }

    fn count(&self) -> usize {
        self.outer.iter().map(|axis| axis.0).product()
    }

    /// Makes each row one position of a new row, if there are several. It gives the old positions
    /// that a new one stands for.
    fn take_row(&mut self) -> usize {
        if self.outer.is_empty() {
            return 1;
        }
        let old = self.len;
        (self.len, self.strides) = self.outer.remove(0);
        old
    }

    /// The offsets of each row's start, from row `first` on, without end.
    fn starts(&self, mut first: usize) -> impl Iterator<Item = Triple> {
        let (mut index, mut offsets) = ([0; MAX_RANK], [0; 3]);
        for (index, &(len, strides)) in index.iter_mut().zip(&self.outer) {
            (*index, first) = (first % len, first / len);
            offsets = moved(offsets, strides, *index as isize);
        }
        let outer = self.outer.as_slice();
        std::iter::repeat_with(move || {
            let start = offsets;
            for (index, &(len, strides)) in index.iter_mut().zip(outer) {
                if *index + 1 < len {
                    (*index, offsets) = (*index + 1, moved(offsets, strides, 1));
                    break;
                }
                (*index, offsets) = (0, moved(offsets, strides, 1 - len as isize));
            }
            start
        })
    }
}
