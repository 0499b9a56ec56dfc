//! Where the entries of a matrix are, apart from its values, format and device.
//!
//! A *line* is a row of a CSR matrix or a column of a CSC one, and an *index* is a place along a
//! line. An *entry* is numbered by its place in the storage.

use crate::cpu::buffer::{collected, reserved, zeroed};
use crate::{Error, Result};
use std::ops::Range;

/// The most rows, columns or entries.
pub(crate) const LIMIT: usize = u32::MAX as usize;

/// A line with more entries than this is *long*: products cut it up, so that threads can share it.
pub(crate) const LONG: usize = 4096;

/// The lines in a *group*, for which the least and the greatest index are kept.
pub(crate) const GROUP: usize = 128;

/// How many entries or lines the hints about a structure are taken from.
const SAMPLES: usize = 32;

/// Refuses a count that the indices cannot hold.
pub(crate) fn check_count(count: usize, what: &str) -> Result<()> {
    if count > LIMIT {
        return Err(Error::Shape(format!(
            "a sparse matrix has 32-bit indices, so it can have {LIMIT} {what}, not {count}"
        )));
    }
    Ok(())
}

/// Offsets and indices, which never change once they are made.
///
/// # Invariants
/// The kernels rely on these for memory safety.
///
/// 1. There is one offset more than there are lines. They run from 0 to the number of entries, and
///    never decrease.
/// 2. Within a line the indices increase, and all are below the width.
/// 3. The lines, the width and the entries are each at most [`LIMIT`].
#[derive(Debug, PartialEq, Eq)]
pub struct Structure {
    /// Lines, width, lines: it holds the shape in either format as a slice.
    extents: [usize; 3],
    offsets: Vec<u32>,
    indices: Vec<u32>,
    long_lines: Vec<u32>,
    covers: Vec<Range<u32>>,
    reach: usize,
    is_ragged: bool,
}

impl Structure {
    /// The caller has made the invariants hold.
    pub(crate) fn new(width: usize, offsets: Vec<u32>, indices: Vec<u32>) -> Self {
        let lines = offsets.len() - 1;
        let is_long = |line: &usize| (offsets[line + 1] - offsets[*line]) as usize > LONG;
        let long_lines = (0..lines).filter(is_long).map(|line| line as u32).collect();
        let extents = [lines, width, lines];
        let covers = Vec::new();
        let structure =
            Self { extents, offsets, indices, long_lines, covers, reach: 0, is_ragged: false };
        debug_assert!(structure.is_valid());
        let (reach, is_ragged) = (structure.measure_reach(), structure.measure_raggedness());
        let is_banded = reach < width / 256;
        let covers = if is_banded { structure.measure_covers() } else { Vec::new() };
        Self { covers, reach, is_ragged, ..structure }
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
        (!self.covers.is_empty()).then_some(&self.covers)
    }

    fn measure_reach(&self) -> usize {
        let distance = |entry: usize| {
            let line = self.line_of(entry);
            let before = self.line_of(self.entries(line).start.checked_sub(1)?);
            let (index, others) = (self.indices[entry], self.line(before));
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
        self.reach
    }

    fn is_valid(&self) -> bool {
        let is_in_order = |line| {
            let indices = self.line(line);
            indices.is_sorted_by(|a, b| a < b)
                && indices.last().is_none_or(|&last| (last as usize) < self.width())
        };
        self.span(0..self.lines()) == (0..self.nnz()) && (0..self.lines()).all(is_in_order)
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
        self.is_ragged
    }

    pub(crate) fn shape(&self, by_rows: bool) -> &[usize] {
        if by_rows { &self.extents[..2] } else { &self.extents[1..] }
    }

    #[inline]
    pub(crate) fn lines(&self) -> usize {
        self.extents[0]
    }

    /// The length of a line.
    #[inline]
    pub(crate) fn width(&self) -> usize {
        self.extents[1]
    }

    #[inline]
    pub(crate) fn nnz(&self) -> usize {
        self.indices.len()
    }

    #[inline]
    pub(crate) fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    #[inline]
    pub(crate) fn indices(&self) -> &[u32] {
        &self.indices
    }

    /// The lines with more than [`LONG`] entries, in order.
    pub(crate) fn long_lines(&self) -> &[u32] {
        &self.long_lines
    }

    /// The entries of some adjacent lines.
    #[inline]
    pub(crate) fn span(&self, lines: Range<usize>) -> Range<usize> {
        self.offsets[lines.start] as usize..self.offsets[lines.end] as usize
    }

    /// The entries of one line.
    #[inline]
    pub(crate) fn entries(&self, line: usize) -> Range<usize> {
        self.span(line..line + 1)
    }

    /// The indices of one line.
    #[inline]
    pub(crate) fn line(&self, line: usize) -> &[u32] {
        &self.indices[self.entries(line)]
    }

    /// The two offsets of each piece of a line, when it is cut after every `len` entries.
    pub(crate) fn cut(&self, line: usize, len: usize) -> impl ExactSizeIterator<Item = [u32; 2]> {
        let (start, end) = (self.offsets[line], self.offsets[line + 1]);
        (start..end).step_by(len).map(move |start| [start, start + (end - start).min(len as u32)])
    }

    /// The line that holds an entry.
    pub(crate) fn line_of(&self, entry: usize) -> usize {
        self.offsets.partition_point(|&offset| offset as usize <= entry) - 1
    }

    /// Cuts some adjacent entries into those of each line.
    #[inline]
    pub(crate) fn runs(
        &self,
        entries: Range<usize>,
    ) -> impl Iterator<Item = (usize, Range<usize>)> {
        let run = move |line| {
            let whole = self.entries(line);
            (line, whole.start.max(entries.start)..whole.end.min(entries.end))
        };
        (self.line_of(entries.start)..self.lines())
            .map(run)
            .take_while(move |(_, run)| run.start < entries.end)
    }

    /// What handling every line costs, if a line costs as much as an entry.
    pub(crate) fn cost(&self) -> usize {
        self.nnz() + self.lines()
    }

    /// The lines that start within a part of `0..cost()`. Parts that tile that tile the lines.
    pub(crate) fn lines_costing(&self, part: Range<usize>) -> Range<usize> {
        let first_from = |cost: usize| {
            let (mut low, mut high) = (0, self.lines());
            while low < high {
                let middle = low.midpoint(high);
                if self.offsets[middle] as usize + middle < cost {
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

    /// The line and the index of each entry.
    pub(crate) fn positions(&self) -> impl Iterator<Item = [usize; 2]> + Clone {
        (0..self.lines())
            .flat_map(|line| self.line(line).iter().map(move |&index| [line, index as usize]))
    }

    /// The same positions grouped by index, by a counting sort, with `payload(entry)` for each.
    pub(crate) fn regrouped<V: Copy + Default>(
        &self,
        payload: impl Fn(usize) -> V,
    ) -> Result<(Self, Vec<V>)> {
        // Counts sit two places on, so that the cursors end up as the offsets.
        let mut offsets = zeroed::<u32>(self.width() + 2)?;
        self.indices.iter().for_each(|&index| offsets[index as usize + 2] += 1);
        accumulate(&mut offsets);
        let (mut indices, mut payloads) = (zeroed(self.nnz())?, zeroed(self.nnz())?);
        for line in 0..self.lines() {
            for entry in self.entries(line) {
                let next = &mut offsets[self.indices[entry] as usize + 1];
                (indices[*next as usize], payloads[*next as usize]) = (line as u32, payload(entry));
                *next += 1;
            }
        }
        offsets.pop();
        Ok((Self::new(self.lines(), offsets, indices), payloads))
    }

    /// A structure of `width` with a line for each of `runs`, and the values that go with it. A run
    /// is some adjacent entries of one line, whose indices less `origin` are below `width`.
    pub(crate) fn picked<V: Copy>(
        &self,
        runs: impl ExactSizeIterator<Item = Range<usize>> + Clone,
        (origin, width): (usize, usize),
        values: Option<&[V]>,
    ) -> Result<(Self, Option<Vec<V>>)> {
        let nnz = runs.clone().fold(0usize, |sum, run| sum.saturating_add(run.len()));
        check_count(nnz, "entries")?;
        let lengths = runs.clone().map(|run| run.len() as u32);
        let mut offsets = collected(runs.len() + 1, std::iter::once(0).chain(lengths))?;
        accumulate(&mut offsets);
        let mut indices = reserved(nnz)?;
        let mut kept = values.map(|_| reserved(nnz)).transpose()?;
        for run in runs {
            indices.extend(self.indices[run.clone()].iter().map(|&index| index - origin as u32));
            if let (Some(kept), Some(values)) = (&mut kept, values) {
                kept.extend_from_slice(&values[run]);
            }
        }
        Ok((Self::new(width, offsets, indices), kept))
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
