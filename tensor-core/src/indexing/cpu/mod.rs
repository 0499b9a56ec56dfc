//! Gathers and scatters on the CPU.

mod columns;
mod gather;
mod halves;
pub(super) mod join;
mod lines;
mod runs;
mod scatter;

use super::check::widen;
use super::{Indexing, Picks, Update};
use crate::cpu::{isa::Supported, pool};
use crate::engine::layout::MAX_RANK;
use crate::engine::plan::Plan;
use crate::engine::raw::RawView;
use crate::{Cpu, Element, Integer, Result, View};
use std::marker::PhantomData;
use std::ops::Range;
use tensor_ir::lanes::{Simd, Task};

// SAFETY: the kernels of each method cover its outputs.
unsafe impl Indexing for Cpu {
    unsafe fn first_outside<I: Integer>(
        &self,
        ids: &RawView,
        allowed: Range<i64>,
    ) -> Result<Option<i64>> {
        // SAFETY: passed on from the caller.
        let ids = unsafe { View::<I, Self>::from_raw(*ids, self) };
        let (isa, check) = (Supported::current()?, AreWithin(allowed.clone(), PhantomData));
        let are_within = |ids: &[I]| {
            // SAFETY: the task requires nothing.
            let part = |part| unsafe { isa.enter(&check, &ids[part], ()) }.then_some(()).ok_or(());
            pool::try_share(ids.len(), pool::estimate(ids.len(), 4), &part).is_ok()
        };
        Ok(match ids.as_slice() {
            Some(ids) if are_within(ids) => None,
            _ => ids.iter().map(|&id| widen(id)).find(|id| !allowed.contains(id)),
        })
    }

    #[inline]
    unsafe fn gather(&self, picks: &Picks) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { gather::run(picks, Supported::current()?) };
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

/// Whether some indices are all in a range.
struct AreWithin<I>(Range<i64>, PhantomData<I>);

impl<I: Integer> Task for AreWithin<I> {
    type Shared = [I];
    type Own = ();
    type Output = bool;

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S, ids: &[I], (): ()) -> bool {
        // An index outside makes one difference negative. With no branch, the loop vectorises.
        let (first, last, mut signs) = (self.0.start, self.0.end - 1, 0);
        for &id in ids {
            signs |= widen(id).wrapping_sub(first) | last.wrapping_sub(widen(id));
        }
        signs >= 0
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
        // Most steps are along the fastest axis, whose count can then stay in a register.
        let (len, strides) = outer.first().copied().unwrap_or((usize::MAX, [0; 3]));
        let mut left = len - index[0];
        std::iter::repeat_with(
            #[inline(always)]
            move || {
                let start = offsets;
                (left, offsets) = (left - 1, moved(offsets, strides, 1));
                if left == 0 {
                    (left, offsets) = (len, moved(offsets, strides, -(len as isize)));
                    for (index, &(len, strides)) in index.iter_mut().zip(outer).skip(1) {
                        if *index + 1 < len {
                            (*index, offsets) = (*index + 1, moved(offsets, strides, 1));
                            break;
                        }
                        (*index, offsets) = (0, moved(offsets, strides, 1 - len as isize));
                    }
                }
                start
            },
        )
    }
}
