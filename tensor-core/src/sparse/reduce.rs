//! Sums, and the largest entries of each row.
#![allow(unsafe_code)]

use super::compressed::Compressed;
use super::{Format, Sparse, SparseElement};
use crate::cpu::buffer::zeroed;
use crate::cpu::pool::share_pieces;
use crate::engine::layout::{Layout, resolve};
use crate::reduce::cpu::Selector;
use crate::{DType, Device, Error, Reduce, Result, Tensor};

impl<T: SparseElement, F: Format, D: Device> Sparse<T, F, D> {
    /// Dense sums: of each column for `[0]`, of each row for `[1]` or `[-1]`, and of everything for
    /// both. On the CPU their error does not grow with the number of entries.
    pub fn sum_axes(&self, axes: impl AsRef<[isize]>) -> Result<Tensor<T, D>> {
        let mut is_summed = [false; 2];
        for &axis in axes.as_ref() {
            let outside = || Error::Axis { axis, shape: self.shape().to_vec() };
            let position = resolve(axis as i128, 2).ok_or_else(outside)?;
            if std::mem::replace(&mut is_summed[position], true) {
                let axes = axes.as_ref();
                return Err(Error::Argument(format!("{axes:?} names axis {position} twice")));
            }
        }
        match is_summed {
            [false, false] => self.try_to_dense(),
            [false, true] => self.row_sums(),
            [true, false] => self.t().row_sums(),
            [true, true] => self.values().try_sum_axes([0]),
        }
    }

    fn row_sums(&self) -> Result<Tensor<T, D>> {
        let mut sums = Tensor::zeros_on([self.shape()[0]], self.device())?;
        if self.nnz() > 0 {
            // SAFETY: the sums are new, one for each row, and there are entries.
            unsafe {
                self.device().sparse_row_sums::<T>(
                    &self.stored.entries(),
                    !F::BY_ROWS,
                    sums.view_mut().raw(),
                )?
            };
        }
        Ok(sums)
    }

    /// The `k` largest entries of each row, in descending order, and their columns: two tensors of
    /// `[rows, k]`. A row with fewer is padded with 0 and column -1.
    ///
    /// NaN ranks highest, and ties go to the lower column. It is an error if `k` is more than the
    /// number of columns.
    pub fn topk(&self, k: usize) -> Result<(Tensor<T, D>, Tensor<i64, D>)> {
        let shape = self.shape();
        if k > shape[1] {
            return Err(Error::Argument(format!(
                "cannot take the top {k} of each row of {shape:?}"
            )));
        }
        let (values, columns) =
            if F::BY_ROWS { top(&self.stored, k)? } else { top(&self.stored.regrouped()?, k)? };
        let values = Tensor::from_vec([shape[0], k], values)?.into_device(self.device())?;
        Ok((values, Tensor::from_vec([shape[0], k], columns)?.into_device(self.device())?))
    }
}

fn top<T: SparseElement, D: Device>(
    matrix: &Compressed<T, D>,
    k: usize,
) -> Result<(Vec<T>, Vec<i64>)> {
    let (structure, stored) = (&*matrix.structure, matrix.host_values()?);
    let len = Layout::row_major(&[structure.lines(), k], DType::I64)?.len();
    let (mut values, mut indices) = (zeroed::<T>(len)?, zeroed::<i64>(len)?);
    let pieces = structure.pieces_of(&mut values, k).zip(structure.pieces_of(&mut indices, k));
    share_pieces(pieces, structure.cost().saturating_mul(5), |((lines, values), (_, indices))| {
        indices.fill(-1);
        let mut selector = Selector::default();
        for (row, line) in
            lines.enumerate().filter(|&(_, line)| !structure.entries(line).is_empty())
        {
            let (entries, columns) = (structure.entries(line), structure.line(line));
            let own = row * k..row * k + k.min(entries.len());
            let (values, indices) = (&mut values[own.clone()], &mut indices[own]);
            match &stored {
                Some(stored) => selector.select(&stored[entries], values, indices),
                None => {
                    values.fill(T::ONE);
                    (0..).zip(&mut *indices).for_each(|(place, index)| *index = place);
                }
            }
            indices.iter_mut().for_each(|index| *index = columns[*index as usize].into());
        }
    });
    Ok((values, indices))
}
