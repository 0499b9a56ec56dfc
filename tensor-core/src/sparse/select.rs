//! Copying some rows or columns.

use super::compressed::Compressed;
use super::{Format, Sparse, SparseElement};
use crate::cpu::buffer::{collected, reserved, zeroed};
use crate::device::sparse::structure::{Structure, accumulate, check_count};
use crate::{Device, Error, Result};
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
                let (first, indices) = (structure.entries(line).start, structure.line(line));
                let place =
                    |bound| first + indices.partition_point(|&index| (index as usize) < bound);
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
    fn pick_lines(&self, lines: impl ExactSizeIterator<Item = usize> + Clone) -> Result<Self> {
        self.pick(lines.map(|line| self.structure.entries(line)), (0, self.structure.width()))
    }

    /// The matrix whose index `i` is index `ids[i]` of this one. Nothing grows with the old width.
    fn pick_indices(&self, ids: &[usize]) -> Result<Self> {
        let mut wanted = collected(ids.len(), ids.iter().map(|&id| id as u32).zip(0..u32::MAX))?;
        wanted.sort_unstable();
        let (structure, values) = (&self.structure, self.host_values()?);
        // Where each bucket of old indices starts among the wanted. There are fewer than entries.
        let shift = (structure.width() / self.nnz().max(1) + 1).next_power_of_two().ilog2();
        let mut starts = zeroed(((structure.width() as u64) >> shift) as usize + 2)?;
        let bucket = |index: u32| (u64::from(index) >> shift) as usize;
        wanted.iter().for_each(|&(id, _)| starts[bucket(id) + 1] += 1);
        accumulate(&mut starts);
        // The pairs of an old index and a new one that an entry becomes.
        let copies_of = |index: u32| {
            let (start, end) = (starts[bucket(index)], starts[bucket(index) + 1]);
            if start == end {
                return &[][..];
            }
            with_id(&wanted[start as usize..end as usize], index)
        };
        let nnz = structure
            .indices()
            .iter()
            .map(|&index| copies_of(index).len())
            .fold(0, usize::saturating_add);
        check_count(nnz, "entries")?;
        let (mut offsets, mut entries) = (reserved(structure.lines() + 1)?, reserved(nnz)?);
        offsets.push(0);
        for line in 0..structure.lines() {
            for (entry, &index) in structure.entries(line).zip(structure.line(line)) {
                copies_of(index).iter().for_each(|&(_, new)| entries.push((new, entry as u32)));
            }
            entries[offsets[line] as usize..].sort_unstable();
            offsets.push(entries.len() as u32);
        }
        let indices = collected(nnz, entries.iter().map(|&(index, _)| index))?;
        let kept =
            |values: &[T]| collected(nnz, entries.iter().map(|&(_, at)| values[at as usize]));
        let values = values.as_deref().map(kept).transpose()?;
        Self::new(Structure::new(ids.len(), offsets, indices), values, self.device())
    }

    /// The matrix with a line for each of `runs`, as in [`Structure::picked`].
    fn pick(
        &self,
        runs: impl ExactSizeIterator<Item = Range<usize>> + Clone,
        origin_and_width: (usize, usize),
    ) -> Result<Self> {
        let structure = self.structure.picked(runs.clone(), origin_and_width)?;
        // A GPU sends only the values from the first run to the last.
        let span = runs.clone().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        let span @ Range { start, .. } = span.unwrap_or_default();
        let kept = |values: &[T]| {
            let mut kept = reserved(structure.nnz())?;
            runs.for_each(|run| {
                kept.extend_from_slice(&values[run.start - start..run.end - start])
            });
            Ok::<_, Error>(kept)
        };
        let values = self.host_values_of(span)?.as_deref().map(kept).transpose()?;
        Self::new(structure, values, self.device())
    }
}

/// The sorted pairs that start with `id`. It is out of line to keep the test before it in line.
#[inline(never)]
fn with_id(pairs: &[(u32, u32)], id: u32) -> &[(u32, u32)] {
    let rest = &pairs[pairs.partition_point(|pair| pair.0 < id)..];
    &rest[..rest.partition_point(|pair| pair.0 == id)]
}
