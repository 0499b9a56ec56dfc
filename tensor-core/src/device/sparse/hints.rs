//! What the CPU's kernels know of a [`Structure`], to share it among threads and to suit the cache.

use super::structure::Structure;
use std::ops::Range;

/// A line with more entries than this is *long*: products cut it up, so that threads can share it.
pub(crate) const LONG: usize = 4096;

/// The lines in a *group*, for which the least and the greatest index are kept.
pub(crate) const GROUP: usize = 128;

/// How many entries or lines the hints about a structure are taken from.
const SAMPLES: usize = 32;

/// What is measured once, when a structure is made.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Hints {
    long_lines: Vec<u32>,
    covers: Vec<Range<u32>>,
    reach: usize,
    is_ragged: bool,
}

impl Structure {
    pub(super) fn measure(&self) -> Hints {
        let is_long = |line: &usize| self.entries(*line).len() > LONG;
        let long_lines = (0..self.lines()).filter(is_long).map(|line| line as u32).collect();
        let (reach, is_ragged) = (self.measure_reach(), self.measure_raggedness());
        let is_banded = reach < self.width() / 256;
        let covers = if is_banded { self.measure_covers() } else { Vec::new() };
        Hints { long_lines, covers, reach, is_ragged }
    }

    fn measure_covers(&self) -> Vec<Range<u32>> {
        let cover = |first: usize| {
            let (mut start, mut end) = (self.width() as u32, 0);
            for line in first..self.lines().min(first + GROUP) {
                if let indices @ &[least, ..] = self.line(line) {
                    (start, end) = (start.min(least), end.max(indices[indices.len() - 1] + 1));
                }
            }
            start..end
        };
        (0..self.lines()).step_by(GROUP).map(cover).collect()
    }

    /// If the matrix is banded, the least range that holds the indices of each [`GROUP`] of lines.
    pub(crate) fn covers(&self) -> Option<&[Range<u32>]> {
        (!self.hints.covers.is_empty()).then_some(&self.hints.covers)
    }

    fn measure_reach(&self) -> usize {
        let distance = |entry: usize| {
            let line = self.line_of(entry);
            let before = self.line_of(self.entries(line).start.checked_sub(1)?);
            let (index, others) = (self.indices()[entry], self.line(before));
            let place = entry - self.entries(line).start;
            Some(index.abs_diff(others[place.min(others.len() - 1)]) as usize)
        };
        let entries = (0..self.nnz()).step_by(self.nnz() / SAMPLES + 1);
        let mut distances: Vec<_> = entries.filter_map(distance).collect();
        distances.sort_unstable();
        distances.get(distances.len() * 3 / 4).copied().unwrap_or(0)
    }

    /// How far an entry's index typically is from its counterpart's in the line before: about 1 in
    /// a band, and a good part of the width in a random matrix. It is a hint for the cache.
    pub(crate) fn reach(&self) -> usize {
        self.hints.reach
    }

    fn measure_raggedness(&self) -> bool {
        const SHORT: usize = 32;
        let lines = (1..self.lines()).step_by(self.lines() / SAMPLES + 1);
        let changes =
            lines.filter(|&line| self.entries(line).len() != self.entries(line - 1).len());
        self.nnz() > LONG && self.nnz() / SHORT < self.lines() && changes.count() > SAMPLES / 3
    }

    /// Whether there are many short lines of varying length, whose ends a processor cannot predict.
    pub(crate) fn is_ragged(&self) -> bool {
        self.hints.is_ragged
    }

    /// The lines with more than [`LONG`] entries, in order.
    pub(crate) fn long_lines(&self) -> &[u32] {
        &self.hints.long_lines
    }

    /// What handling every line costs, if a line costs as much as an entry.
    pub(crate) fn cost(&self) -> usize {
        self.nnz() + self.lines()
    }

    /// The lines that start within a part of `0..cost()`. Each line starts in just one part.
    pub(crate) fn lines_costing(&self, part: Range<usize>) -> Range<usize> {
        let first_from = |cost: usize| {
            let (mut low, mut high) = (0, self.lines());
            while low < high {
                let middle = low.midpoint(high);
                if self.offsets()[middle] as usize + middle < cost {
                    low = middle + 1;
                } else {
                    high = middle;
                }
            }
            low
        };
        first_from(part.start)..first_from(part.end)
    }

    /// Cuts the lines into pieces of about equal cost, each with its part of `results`, which has
    /// `each` elements for a line.
    pub(crate) fn pieces_of<'a, R>(
        &self,
        mut results: &'a mut [R],
        each: usize,
    ) -> impl Iterator<Item = (Range<usize>, &'a mut [R])> {
        const COST: usize = 1 << 14;
        (0..self.cost()).step_by(COST).map(move |start| {
            let lines = self.lines_costing(start..start + COST);
            (lines.clone(), results.split_off_mut(..lines.len() * each).unwrap_or_default())
        })
    }
}
