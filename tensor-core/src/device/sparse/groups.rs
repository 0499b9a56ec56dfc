//! The places of a counting sort.

use crate::Result;
use crate::cpu::buffer::zeroed;

/// Deals items out to numbered groups that follow each other, and keeps their order within each.
pub(crate) struct Groups {
    /// The next place of each group is one entry on from it, so that these end up as the starts.
    cursors: Vec<u32>,
}

impl Groups {
    /// So many groups, for items that are in these. A `u32` counts the items.
    #[inline]
    pub fn new(count: usize, groups: impl Iterator<Item = usize>) -> Result<Self> {
        let mut cursors = zeroed::<u32>(count + 2)?;
        groups.for_each(|group| cursors[group + 2] += 1);
        accumulate(&mut cursors);
        cursors.pop();
        Ok(Self { cursors })
    }

    /// The place of the next item of a group.
    #[inline]
    pub fn place(&mut self, group: usize) -> usize {
        let next = &mut self.cursors[group + 1];
        std::mem::replace(next, *next + 1) as usize
    }

    /// Once every item has its place: where each group starts, and then where the last ends.
    #[inline]
    pub fn into_starts(self) -> Vec<u32> {
        self.cursors
    }
}

/// Turns counts into running totals.
pub(crate) fn accumulate(counts: &mut [u32]) {
    let mut total = 0;
    for count in counts {
        total += *count;
        *count = total;
    }
}
