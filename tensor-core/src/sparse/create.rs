//! Making matrices from data that is checked, never trusted.

use super::assemble::{Payload, assemble};
use super::compressed::Compressed;
use super::format::{ByRows, Format, orient};
use super::{Sparse, SparseElement};
use crate::cpu::buffer::{collected, push, reserved, zeroed};
use crate::device::sparse::structure::{Structure, check_count, lines_of_entries};
use crate::{AsView, Cpu, Device, Error, Result, View};
use std::borrow::Cow;
use std::fmt::Display;
use std::iter::{repeat, repeat_n};

const AXES: [&str; 2] = ["row", "column"];

impl<T: SparseElement, F: Format> Sparse<T, F> {
    /// The matrix with no entries.
    pub fn zeros(shape: impl AsRef<[usize]>) -> Result<Self> {
        let [lines, width] = orient::<F, _>(checked_shape(shape.as_ref())?);
        let structure = Structure::new(width, zeroed(lines + 1)?, Vec::new());
        Self::on_host(structure, Some(Vec::new()))
    }

    /// The matrix with `values[i]` at `[rows[i], columns[i]]`, for triplets in any order.
    ///
    /// Values at the same position are summed in the order given. Zeros are kept.
    #[doc(alias = "from_coo")]
    pub fn from_triplets(
        shape: impl AsRef<[usize]>,
        rows: &[usize],
        columns: &[usize],
        values: &[T],
    ) -> Result<Self> {
        if [columns.len(), values.len()] != [rows.len(); 2] {
            let (rows, columns, values) = (rows.len(), columns.len(), values.len());
            return Err(Error::Shape(format!(
                "the triplets have {rows} rows, {columns} columns and {values} values"
            )));
        }
        let (structure, values) =
            sorted::<F, T>(shape.as_ref(), [rows, columns], values.iter().copied(), T::add)?;
        Self::on_host(structure, Some(values))
    }

    /// The pattern with a 1 at each `[rows[i], columns[i]]`, however often that is given.
    #[doc(alias = "from_edges")]
    pub fn from_positions(
        shape: impl AsRef<[usize]>,
        rows: &[usize],
        columns: &[usize],
    ) -> Result<Self> {
        if rows.len() != columns.len() {
            let (rows, columns) = (rows.len(), columns.len());
            return Err(Error::Shape(format!(
                "the positions have {rows} rows and {columns} columns"
            )));
        }
        let (structure, _) =
            sorted::<F, ()>(shape.as_ref(), [rows, columns], repeat(()), |_, _| ())?;
        Self::on_host(structure, None)
    }

    /// The matrix of `width` columns whose rows are these lists of `(column, value)`, each in any
    /// order. Values at the same position are summed.
    pub fn from_rows(
        width: usize,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = (usize, T)>>,
    ) -> Result<Self> {
        let (mut height, mut row_of, mut columns, mut values) = (0, vec![], vec![], vec![]);
        for row in rows {
            for (column, value) in row {
                push(&mut row_of, height)?;
                push(&mut columns, column)?;
                push(&mut values, value)?;
            }
            height += 1;
            check_count(height, "rows")?;
        }
        Self::from_triplets([height, width], &row_of, &columns, &values)
    }

    /// The matrix with these [`offsets`](Self::offsets), [`indices`](Self::indices) and
    /// [`values`](Self::values), of any integer type. They are checked and copied. Indices that are
    /// out of order are sorted, and the values of repeated ones are summed.
    #[doc(alias = "from_raw_parts")]
    pub fn from_parts<I: Copy + Display + TryInto<u32>>(
        shape: impl AsRef<[usize]>,
        offsets: &[I],
        indices: &[I],
        values: &[T],
    ) -> Result<Self> {
        if indices.len() != values.len() {
            let (indices, values) = (indices.len(), values.len());
            return Err(Error::Shape(format!("there are {indices} indices but {values} values")));
        }
        let parts = Parts::checked::<F, I>(shape.as_ref(), offsets, indices)?;
        let (structure, values) = parts.sorted(values.iter().copied(), T::add)?;
        Self::on_host(structure, Some(values))
    }

    /// As [`from_parts`](Self::from_parts), for a pattern. A repeated index is stored once.
    pub fn pattern_from_parts<I: Copy + Display + TryInto<u32>>(
        shape: impl AsRef<[usize]>,
        offsets: &[I],
        indices: &[I],
    ) -> Result<Self> {
        let parts = Parts::checked::<F, I>(shape.as_ref(), offsets, indices)?;
        Self::on_host(parts.sorted(repeat_n((), indices.len()), |_, _| ())?.0, None)
    }

    fn on_host(structure: Structure, values: Option<Vec<T>>) -> Result<Self> {
        Compressed::new(structure, values, &Cpu).map(Self::wrap)
    }
}

impl<T: SparseElement, F: Format, D: Device> Sparse<T, F, D> {
    /// The elements of a dense matrix that are not zero, on its device.
    pub fn from_dense(dense: impl AsView<T, D>) -> Result<Self> {
        Self::from_dense_above(dense, T::ZERO)
    }

    /// As [`from_dense`](Self::from_dense), but it drops each `x` with `abs(x) <= tolerance`. So
    /// it keeps NaN.
    pub fn from_dense_above(dense: impl AsView<T, D>, tolerance: T) -> Result<Self> {
        let dense = dense.as_view();
        checked_shape(dense.shape())?;
        if tolerance.to_f64().is_nan() || tolerance < T::ZERO {
            return Err(Error::Argument(format!("the tolerance is {tolerance}, not 0 or more")));
        }
        let is_by_columns = !F::BY_ROWS && dense.t().is_contiguous();
        let (structure, values) =
            entries_above(if is_by_columns { dense.t() } else { dense }, tolerance)?;
        let stored = Compressed::new(structure, Some(values), dense.device())?;
        match is_by_columns {
            true => Ok(Self::wrap(stored)),
            false => Sparse::<T, ByRows, D>::wrap(stored).into_format(),
        }
    }
}

/// The elements of each row that are not within `tolerance` of zero.
fn entries_above<T: SparseElement, D: Device>(
    dense: View<T, D>,
    tolerance: T,
) -> Result<(Structure, Vec<T>)> {
    const CHUNK: usize = u32::BITS as usize;
    const BLOCK: usize = 32 << 10;
    let Some(dense) = dense.on_host() else {
        return entries_above(dense.to_host()?.view(), tolerance);
    };
    let (rows, columns) = (dense.shape()[0], dense.shape()[1]);
    let is_kept = |value: T| !((T::ZERO - tolerance <= value) & (value <= tolerance));
    let (mut offsets, mut indices, mut values) = (reserved(rows + 1)?, vec![], vec![]);
    offsets.push(0);
    // A strided matrix is copied some rows at a time.
    let (height, mut block) = ((BLOCK / columns.max(1)).max(1), Cow::default());
    for row in 0..rows {
        if row % height == 0 {
            block = dense.try_slice_axis(0, row..rows.min(row + height))?.host_elements()?;
        }
        let row = &block[row % height * columns..][..columns];
        for (number, chunk) in row.chunks(CHUNK).enumerate() {
            // A branch on each element would be mispredicted, and could not be vectorised.
            if chunk.iter().fold(false, |any, &value| any | is_kept(value)) {
                let mut kept =
                    chunk.iter().rfold(0, |bits, &value| 2 * bits + u32::from(is_kept(value)));
                while kept != 0 {
                    let position = kept.trailing_zeros() as usize;
                    push(&mut indices, (number * CHUNK + position) as u32)?;
                    push(&mut values, chunk[position])?;
                    kept &= kept - 1;
                }
            }
        }
        check_count(indices.len(), "entries")?;
        offsets.push(indices.len() as u32);
    }
    Ok((Structure::new(columns, offsets, indices), values))
}

pub(super) fn checked_shape(shape: &[usize]) -> Result<[usize; 2]> {
    let &[rows, columns] = shape else {
        return Err(Error::Shape(format!("a sparse matrix has two axes, not shape {shape:?}")));
    };
    check_count(rows, "rows")?;
    check_count(columns, "columns")?;
    Ok([rows, columns])
}

fn outside(entry: usize, axis: &str, index: impl Display, shape: [usize; 2]) -> Error {
    Error::Argument(format!("entry {entry} has {axis} {index}, out of range for shape {shape:?}"))
}

/// Checks and assembles positions, given as a list of rows and one of as many columns.
fn sorted<F: Format, V: Payload>(
    shape: &[usize],
    positions: [&[usize]; 2],
    payloads: impl Iterator<Item = V>,
    merge: impl Fn(V, V) -> V + Sync,
) -> Result<(Structure, Vec<V>)> {
    let shape = checked_shape(shape)?;
    check_count(positions[0].len(), "entries")?;
    for (axis, given) in positions.into_iter().enumerate() {
        if let Some(entry) = given.iter().position(|&index| index >= shape[axis]) {
            return Err(outside(entry, AXES[axis], given[entry], shape));
        }
    }
    let [lines, indices] = orient::<F, _>(positions);
    assemble(orient::<F, _>(shape), lines, indices.iter().copied().zip(payloads), merge)
}

/// Arrays that uphold the invariants of a [`Structure`], but for the order within a line.
struct Parts {
    width: usize,
    offsets: Vec<u32>,
    indices: Vec<u32>,
}

impl Parts {
    fn checked<F: Format, I: Copy + Display + TryInto<u32>>(
        shape: &[usize],
        given_offsets: &[I],
        given_indices: &[I],
    ) -> Result<Self> {
        let (shape, nnz) = (checked_shape(shape)?, given_indices.len());
        let ([lines, width], [line_name, index_name]) =
            (orient::<F, _>(shape), orient::<F, _>(AXES));
        check_count(nnz, "entries")?;
        if given_offsets.len() != lines + 1 {
            let (needed, given) = (lines + 1, given_offsets.len());
            return Err(Error::Shape(format!(
                "shape {shape:?} stored by {line_name} needs {needed} offsets, but {given} were given"
            )));
        }
        let mut offsets = reserved::<u32>(lines + 1)?;
        for (place, &given) in given_offsets.iter().enumerate() {
            let previous = offsets.last().copied().unwrap_or(0);
            let fault = match given.try_into().ok() {
                Some(1..) if place == 0 => "but the first must be 0".into(),
                Some(offset) if offset < previous => format!("less than the {previous} before it"),
                Some(offset) if place == lines && offset as usize != nnz => {
                    format!("but the last must be the number of indices, {nnz}")
                }
                Some(offset) if offset as usize <= nnz => {
                    offsets.push(offset);
                    continue;
                }
                _ => format!("out of range for {nnz} indices"),
            };
            return Err(Error::Argument(format!("offset {place} is {given}, {fault}")));
        }
        // No width is more than this, and a loop with no way out vectorises.
        let narrow = |&given: &I| given.try_into().unwrap_or(u32::MAX);
        let indices = collected(nnz, given_indices.iter().map(narrow))?;
        let is_outside = |&index: &u32| index >= width as u32;
        if indices.iter().fold(false, |any, index| any | is_outside(index)) {
            let entry = indices.iter().position(is_outside).unwrap_or_default();
            return Err(outside(entry, index_name, given_indices[entry], shape));
        }
        Ok(Self { width, offsets, indices })
    }

    /// Whether the indices fail to rise only where a line starts. A loop for each line would be
    /// mispredicted.
    fn are_sorted(&self) -> bool {
        let Self { offsets, indices, .. } = self;
        let later = indices.get(1..).unwrap_or_default();
        let falls: u32 = indices.iter().zip(later).map(|(a, b)| u32::from(a >= b)).sum();
        let falls_at_start = |line: &[u32]| {
            let before = (line[0] as usize).wrapping_sub(1);
            later.get(before).is_some_and(|&first| (line[0] < line[1]) & (indices[before] >= first))
        };
        offsets.windows(2).map(|line| u32::from(falls_at_start(line))).sum::<u32>() == falls
    }

    fn sorted<V: Payload>(
        self,
        payloads: impl Iterator<Item = V>,
        merge: impl Fn(V, V) -> V + Sync,
    ) -> Result<(Structure, Vec<V>)> {
        let (are_sorted, Self { width, offsets, indices }) = (self.are_sorted(), self);
        if are_sorted {
            let payloads = collected(indices.len(), payloads)?;
            return Ok((Structure::new(width, offsets, indices), payloads));
        }
        let others = indices.iter().map(|&index| index as usize).zip(payloads);
        assemble([offsets.len() - 1, width], &lines_of_entries(&offsets)?, others, merge)
    }
}
