//! Selects the highest elements of a line, with memory in proportion to those alone.
//!
//! An element's rank and its index are packed into one integer. Those are distinct, so any way of
//! ordering them is stable.

use super::line::{Line, rank};
use crate::Element;

/// Up to this many are kept in order, by insertion. More are collected and thinned in batches.
pub const FEW: usize = 32;
/// Elements that are compared with the lowest one kept at once, which vectorises.
const CHUNK: usize = 16;

/// An unsigned integer whose high half is a rank and whose low half is an index.
pub trait Entry: Copy + Ord {
    fn new(rank: i64, index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! entries {
    ($($Entry:ty, $Half:ty;)*) => {$(
        impl Entry for $Entry {
            #[inline]
            fn new(rank: i64, index: usize) -> Self {
                let unsigned = rank as $Half ^ (1 << (<$Half>::BITS - 1));
                Self::from(unsigned) << <$Half>::BITS | index as Self
            }

            #[inline]
            fn index(self) -> usize {
                self as $Half as usize
            }
        }
    )*};
}
entries!(u64, u32; u128, u64;);

/// Selects from one slice after another.
#[derive(Default)]
pub struct Selector(Vec<u64>, Vec<u128>);

impl Selector {
    /// Fills `values` with the highest elements, and `indices` with as many positions of those.
    pub fn select<T: Element>(&mut self, elements: &[T], values: &mut [T], indices: &mut [i64]) {
        assert!(values.len() == indices.len() && values.len() <= elements.len());
        // SAFETY: the slices outlive it, and the results have one length.
        let line = unsafe { Line::descending(elements, values, indices) };
        match line.kept {
            0 => {}
            _ if fits_narrow_entries::<T>(line.len) => select(&line, &mut self.0),
            _ => select(&line, &mut self.1),
        }
    }
}

/// Whether a `u64` is an [`Entry`] for a line of this length.
#[inline(always)]
pub fn fits_narrow_entries<T>(len: usize) -> bool {
    size_of::<T>() <= 4 && u32::try_from(len).is_ok()
}

/// Writes the results of a descending line. `entries` has room for twice as many.
#[inline]
pub fn select<T: Element, E: Entry>(line: &Line<T>, entries: &mut Vec<E>) {
    entries.clear();
    // The first arm vectorises.
    if line.stride == 1 {
        collect_highest(entries, &line.with_stride(1));
    } else {
        collect_highest(entries, line);
    }
    thin(entries, line.kept);
    entries.sort_unstable();
    line.put_from(0, entries.iter().map(|entry| entry.index()));
}

/// Keeps the first `k` in order, and leaves the last of those last if it drops any.
fn thin<E: Entry>(entries: &mut Vec<E>, k: usize) {
    if entries.len() > k {
        entries.select_nth_unstable(k - 1);
        entries.truncate(k);
    }
}

/// Collects fewer than `2 * k` entries, among which are those of the `k` highest elements.
#[inline(always)]
#[allow(clippy::neg_cmp_op_on_partial_ord, reason = "a NaN must pass")]
fn collect_highest<T: Element, E: Entry>(entries: &mut Vec<E>, line: &Line<T>) {
    let (k, len) = (line.kept, line.len);
    // SAFETY: only indices below `len` are asked for.
    let at = |index: usize| unsafe { line.at_unchecked(index) };
    let entry = |index: usize| E::new(!rank(at(index)), index);
    entries.extend((0..k).map(entry));
    entries.sort_unstable();
    let mut lowest = at(entries[k - 1].index());
    let mut start = k;
    while start < len {
        let end = len.min(start + CHUNK);
        // Comparing halves as floats does not vectorise.
        let is_higher = |index: usize| match size_of::<T>() {
            2 => rank(at(index)) as i16 > rank(lowest) as i16,
            _ => !(at(index) <= lowest),
        };
        let is_whole = end - start == CHUNK;
        if !is_whole || (0..CHUNK).fold(false, |any, i| any | is_higher(start + i)) {
            let mut higher =
                (start..end).rev().fold(0u32, |bits, i| bits << 1 | u32::from(is_higher(i)));
            while higher != 0 {
                let mut new = entry(start + higher.trailing_zeros() as usize);
                higher &= higher - 1;
                if k <= FEW {
                    // Without branches, which would be mispredicted.
                    entries.iter_mut().for_each(|old| (*old, new) = (new.min(*old), new.max(*old)));
                } else {
                    entries.push(new);
                    if entries.len() == 2 * k {
                        thin(entries, k);
                    }
                }
            }
            lowest = at(entries[k - 1].index());
        }
        start = end;
    }
}
