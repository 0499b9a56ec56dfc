//! Random matrices.

use super::create::checked_shape;
use super::{Format, Sparse, SparseElement};
use crate::cpu::buffer::{collected, reserved};
use crate::device::sparse::structure::check_count;
use crate::random::Rng;
use crate::{Error, Result, Tensor};

impl<T: SparseElement, F: Format> Sparse<T, F> {
    /// A matrix with exactly `nnz` entries, every set of positions being equally likely, and values
    /// uniform on `[0, 1)`. One state of `rng` gives the same matrix in both formats.
    ///
    /// For other values, fill [`values_mut`](Self::values_mut) from `rng`.
    pub fn random(shape: impl AsRef<[usize]>, nnz: usize, rng: &mut Rng) -> Result<Self> {
        let shape = checked_shape(shape.as_ref())?;
        check_count(nnz, "entries")?;
        let (size, width) = (shape[0] as u64 * shape[1] as u64, shape[1] as u64);
        if nnz as u64 > size {
            return Err(Error::Argument(format!("shape {shape:?} has no room for {nnz} entries")));
        }
        let mut draws = rng.clone();
        // Repeats would be the rule in a matrix that is nearly full, so then the gaps are drawn.
        let cells = if nnz as u64 <= size / 2 {
            distinct_cells(shape, nnz, &mut draws)?
        } else {
            let gaps = distinct_cells(shape, (size - nnz as u64) as usize, &mut draws)?;
            let mut gaps = gaps.into_iter().peekable();
            collected(nnz, (0..size).filter(|cell| gaps.next_if_eq(cell).is_none()))?
        };
        let rows = collected(nnz, cells.iter().map(|cell| (cell / width) as usize))?;
        let columns = collected(nnz, cells.into_iter().map(|cell| (cell % width) as usize))?;
        let values = draws.uniform::<T>([nnz], T::ZERO, T::ONE)?.into_vec();
        let matrix = Self::from_triplets(shape, &rows, &columns, &values)?;
        *rng = draws;
        Ok(matrix)
    }
}

/// The row-major places of `count` elements, in order. They are at most half of all, so each round
/// of drawing what is missing leaves at most about half as much.
#[inline] // So that only a program that calls it compiles it.
fn distinct_cells([rows, columns]: [usize; 2], count: usize, rng: &mut Rng) -> Result<Vec<u64>> {
    let mut cells = reserved::<u64>(count)?;
    while cells.len() < count {
        let kept = cells.len();
        let mut draw =
            |bound: usize| -> Result<Tensor<i64>> { rng.integers([count - kept], 0, bound as i64) };
        let (down, across) = (draw(rows)?, draw(columns)?);
        let cell = |(&row, &column): (&i64, &i64)| row as u64 * columns as u64 + column as u64;
        cells.extend(down.iter().zip(&across).map(cell));
        cells[kept..].sort_unstable();
        // The stable sort merges two runs in linear time.
        cells.sort();
        cells.dedup();
    }
    Ok(cells)
}
