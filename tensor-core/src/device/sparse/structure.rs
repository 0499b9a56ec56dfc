//! Where the entries of a matrix are, apart from its values, format and device.
//!
//! A *line* is a row of a CSR matrix or a column of a CSC one, and an *index* is a place along a
//! line. An *entry* is numbered by its place in the storage.

use super::groups::Groups;
use super::hints::Hints;
use crate::cpu::buffer::zeroed;
use crate::{Error, Result};
use std::ops::Range;

/// The most rows, columns or entries.
pub(crate) const LIMIT: usize = u32::MAX as usize;

/// Lines of up to so many entries are handled as if they had that many, because the end of a loop over
/// each would be mispredicted.
pub(crate) const SHORT_LINE: usize = 16;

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
    pub(super) hints: Hints,
}

impl Structure {
    /// The caller has made the invariants hold.
    pub(crate) fn new(width: usize, offsets: Vec<u32>, indices: Vec<u32>) -> Self {
        let lines = offsets.len() - 1;
        let (extents, hints) = ([lines, width, lines], Hints::default());
        let structure = Self { extents, offsets, indices, hints };
        debug_assert!(structure.is_valid());
        Self { hints: structure.measure(), ..structure }
    }

    fn is_valid(&self) -> bool {
        let is_in_order = |line| {
            let indices = self.line(line);
            indices.is_sorted_by(|a, b| a < b)
                && indices.last().is_none_or(|&last| (last as usize) < self.width())
        };
        self.span(0..self.lines()) == (0..self.nnz()) && (0..self.lines()).all(is_in_order)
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
        let mut groups =
            Groups::new(self.width(), self.indices.iter().map(|&index| index as usize))?;
        let (mut lines, mut payloads) = (zeroed(self.nnz())?, zeroed(self.nnz())?);
        for line in 0..self.lines() {
            for (entry, &index) in self.entries(line).zip(self.line(line)) {
                let place = groups.place(index as usize);
                (lines[place], payloads[place]) = (line as u32, payload(entry));
            }
        }
        Ok((Self::new(self.lines(), groups.into_starts(), lines), payloads))
    }

    /// How many indices of a line are below a bound.
    #[inline]
    pub(crate) fn count_below(&self, line: usize, bound: u32) -> usize {
        let entries = self.entries(line);
        match self.indices[entries.start..].first_chunk::<SHORT_LINE>() {
            Some(indices) if entries.len() < SHORT_LINE => {
                (0..SHORT_LINE.ilog2()).rev().fold(0, |count, bit| {
                    let more = count + (1 << bit);
                    let has_more = (more <= entries.len()) & (indices[more - 1] < bound);
                    std::hint::select_unpredictable(has_more, more, count)
                })
            }
            _ => self.line(line).partition_point(|&index| index < bound),
        }
    }
}

/// The line of each entry. A loop for each line would be mispredicted.
pub(crate) fn lines_of_entries(offsets: &[u32]) -> Result<Vec<usize>> {
    let (mut lines, mut latest) = (zeroed(offsets[offsets.len() - 1] as usize + 1)?, 0);
    offsets.iter().enumerate().for_each(|(line, &first)| lines[first as usize] = line);
    lines.pop();
    for line in &mut lines {
        latest = latest.max(*line);
        *line = latest;
    }
    Ok(lines)
}
