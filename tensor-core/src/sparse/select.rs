//! Copying some rows or columns.

use super::compressed::Compressed;
use super::{Format, Sparse, SparseElement};
use crate::cpu::buffer::{collected, reserved, zeroed};
use crate::device::sparse::groups::{Groups, accumulate};
use crate::device::sparse::structure::{SHORT_LINE, Structure, check_count};
use crate::{Device, Error, Result};
use std::iter::once;
use std::ops::{Bound, Range, RangeBounds};

impl<T: SparseElement, F: Format, D: Device> Sparse<T, F, D> {
    /// A copy of a range of rows.
    pub fn slice_rows(&self, rows: impl RangeBounds<usize>) -> Result<Self> {
        self.slice_along(0, rows)
    }

    /// A copy of a range of columns.
    pub fn slice_cols(&self, columns: impl RangeBounds<usize>) -> Result<Self> {
        self.slice_along(1, columns)
    }

    /// A copy of the first `count` columns.
    pub fn truncate_cols(&self, count: usize) -> Result<Self> {
        self.slice_cols(..count)
    }

    /// The matrix whose row `i` is row `ids[i]` of this one. Ids may repeat.
    pub fn select_rows(&self, ids: &[usize]) -> Result<Self> {
        self.select_along(0, ids)
    }

    /// The matrix whose column `i` is column `ids[i]` of this one. Ids may repeat.
    pub fn select_cols(&self, ids: &[usize]) -> Result<Self> {
        self.select_along(1, ids)
    }

    fn slice_along(&self, axis: usize, bounds: impl RangeBounds<usize>) -> Result<Self> {
        let (shape, structure) = (self.shape(), &self.stored.structure);
        let start = match bounds.start_bound() {
            Bound::Included(&start) => start as u128,
            Bound::Excluded(&before) => before as u128 + 1,
            Bound::Unbounded => 0,
        };
        let end = match bounds.end_bound() {
            Bound::Included(&last) => last as u128 + 1,
            Bound::Excluded(&end) => end as u128,
            Bound::Unbounded => shape[axis] as u128,
        };
        if start > end || end > shape[axis] as u128 {
            return Err(Error::Argument(format!(
                "range {start}..{end} is out of bounds for axis {axis} of shape {shape:?}"
            )));
        }
        let range = start as usize..end as usize;
        let stored = if F::BY_ROWS == (axis == 0) {
            self.stored.pick_lines(range)
        } else {
            let within = |line| {
                let first = structure.entries(line).start;
                let place = |bound: usize| first + structure.count_below(line, bound as u32);
                place(range.start)..place(range.end)
            };
            self.stored.pick((0..structure.lines()).map(within), (range.start, range.len()))
        };
        stored.map(Self::wrap)
    }

    fn select_along(&self, axis: usize, ids: &[usize]) -> Result<Self> {
        check_count(ids.len(), ["rows", "columns"][axis])?;
        if let Some(&id) = ids.iter().find(|&&id| id >= self.shape()[axis]) {
            return Err(Error::Index { index: id as i128, axis, shape: self.shape().to_vec() });
        }
        let stored = if F::BY_ROWS == (axis == 0) {
            self.stored.pick_lines(ids.iter().copied())
        } else {
            self.stored.pick_indices(ids)
        };
        stored.map(Self::wrap)
    }
}

impl<T: SparseElement, D: Device> Compressed<T, D> {
    fn pick_lines(&self, lines: impl ExactSizeIterator<Item = usize>) -> Result<Self> {
        self.pick(lines.map(|line| self.structure.entries(line)), (0, self.structure.width()))
    }

    /// The matrix whose index `i` is index `ids[i]` of this one. Nothing grows with the old width.
    fn pick_indices(&self, ids: &[usize]) -> Result<Self> {
        let (structure, values) = (&self.structure, self.host_values()?);
        let wanted = Wanted::new(ids, structure)?;
        let counts = structure.indices().iter().map(|&index| wanted.copies_of(index).len());
        let nnz = counts.fold(0, usize::saturating_add);
        check_count(nnz, "entries")?;
        // A new index above the number of its entry. The last is room for a copy that is not wanted.
        let (mut offsets, mut keys) = (zeroed(structure.lines() + 1)?, zeroed::<u64>(nnz + 1)?);
        let (mut len, are_in_order, keeps_few) = (0, ids.is_sorted(), nnz < self.nnz() / 32);
        for line in 0..structure.lines() {
            for (entry, &index) in structure.entries(line).zip(structure.line(line)) {
                let key = |copy: usize| u64::from(wanted.pairs[copy].1) << 32 | entry as u64;
                let copies = wanted.copies_of(index);
                // Unless nearly all are dropped, a branch on that would be mispredicted.
                if keeps_few && copies.is_empty() {
                    continue;
                }
                keys[len] = key(copies.start);
                (1..copies.len()).for_each(|k| keys[len + k] = key(copies.start + k));
                len += copies.len();
            }
            if !are_in_order {
                keys[offsets[line] as usize..len].sort_unstable();
            }
            offsets[line + 1] = len as u32;
        }
        let indices = collected(nnz, keys[..nnz].iter().map(|&key| (key >> 32) as u32))?;
        let kept = |values: &[T]| {
            collected(nnz, keys[..nnz].iter().map(|&key| values[key as u32 as usize]))
        };
        let values = values.as_deref().map(kept).transpose()?;
        Self::new(Structure::new(ids.len(), offsets, indices), values, self.device())
    }

    /// The matrix of `width` with a line for each of `runs`. A run is some adjacent entries of one line,
    /// whose indices less `origin` are below `width`.
    fn pick(
        &self,
        runs: impl ExactSizeIterator<Item = Range<usize>>,
        (origin, width): (usize, usize),
    ) -> Result<Self> {
        let runs = collected(runs.len(), runs.map(|run| run.start as u32..run.end as u32))?;
        let nnz = runs.iter().map(Range::len).fold(0, usize::saturating_add);
        check_count(nnz, "entries")?;
        let mut offsets =
            collected(runs.len() + 1, once(0).chain(runs.iter().map(|run| run.end - run.start)))?;
        accumulate(&mut offsets);
        let mut indices = joined(self.structure.indices(), 0, &runs, nnz)?;
        indices.iter_mut().for_each(|index| *index -= origin as u32);
        // A GPU sends only the values from the first run to the last.
        let span = runs.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let Range { start, end } = span.unwrap_or_default();
        let values = self.host_values_of(start as usize..end as usize)?;
        let values = values.map(|values| joined(&values, start, &runs, nnz)).transpose()?;
        Self::new(Structure::new(width, offsets, indices), values, self.device())
    }
}

/// The `len` elements in some runs of `source`, whose first has the number `first`.
fn joined<V: Copy>(source: &[V], first: u32, runs: &[Range<u32>], len: usize) -> Result<Vec<V>> {
    let mut joined = reserved(len + SHORT_LINE)?;
    for run in runs.iter().filter(|run| run.start < run.end) {
        let (rest, end) = (&source[(run.start - first) as usize..], joined.len() + run.len());
        match rest.first_chunk::<SHORT_LINE>() {
            Some(enough) if run.len() <= SHORT_LINE => joined.extend_from_slice(enough),
            _ => joined.extend_from_slice(&rest[..run.len()]),
        }
        joined.truncate(end);
    }
    Ok(joined)
}

/// The new indices that each old one becomes.
struct Wanted {
    /// An old index and a new one, in order, and then one more pair.
    pairs: Vec<(u32, u32)>,
    /// Where each bucket of old indices starts among those. There are fewer buckets than entries.
    starts: Vec<u32>,
    /// From an old index to its bucket.
    shift: u32,
}

impl Wanted {
    fn new(ids: &[usize], structure: &Structure) -> Result<Self> {
        let shift = (structure.width() / structure.nnz().max(1) + 1).next_power_of_two().ilog2();
        let bucket = |id: usize| ((id as u64) >> shift) as usize;
        let mut groups =
            Groups::new(bucket(structure.width()) + 1, ids.iter().map(|&id| bucket(id)))?;
        let mut pairs = zeroed(ids.len() + 1)?;
        for (&id, new) in ids.iter().zip(0..u32::MAX) {
            pairs[groups.place(bucket(id))] = (id as u32, new);
        }
        if shift > 0 {
            pairs[..ids.len()].sort_unstable();
        }
        Ok(Self { pairs, starts: groups.into_starts(), shift })
    }

    /// The pairs that start with `index`.
    #[inline]
    fn copies_of(&self, index: u32) -> Range<usize> {
        let bucket = (u64::from(index) >> self.shift) as usize;
        let (start, end) = (self.starts[bucket] as usize, self.starts[bucket + 1] as usize);
        if self.shift == 0 || start == end { start..end } else { self.search(start..end, index) }
    }

    /// It is out of line to keep the test before it in line.
    #[inline(never)]
    fn search(&self, bucket: Range<usize>, index: u32) -> Range<usize> {
        let (first, pairs) = (bucket.start, &self.pairs[bucket]);
        first + pairs.partition_point(|pair| pair.0 < index)
            ..first + pairs.partition_point(|pair| pair.0 <= index)
    }
}
