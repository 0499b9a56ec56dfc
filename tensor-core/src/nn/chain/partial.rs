//! Sums across the lines of a chain, which the CPU takes while each row is in its cache.

use super::Chain;
use super::rows::{Groups, groups_of};
use super::steps::{Accumulating, Described};
use crate::engine::raw::RawView;
use crate::{Device, Expression, Float, Operand, Reduce, Result, Tensor, s};

/// The sum of each column over each group of rows. The shape alone decides those, so the threads, which
/// take whole groups, change no bits.
pub(in crate::nn) struct PartialSums<R: Float, D: Device> {
    /// A padded row for each group.
    sums: Tensor<R, D>,
    /// The first of those, without its padding.
    first: RawView,
    groups: Groups,
}

impl<R: Float<Real = R>, D: Device> PartialSums<R, D> {
    /// Zeros, unless the lines cannot be [rows](Chain::try_rows).
    pub fn new(chain: &Chain<'_, R, D>) -> Result<Option<Self>> {
        let groups = groups_of::<R>(chain.whole, chain.axes).filter(|_| D::IS_HOST);
        let Some(groups @ Groups { rows, shape: [all_rows, columns], pitch }) = groups else {
            return Ok(None);
        };
        let mut sums = Tensor::zeros_on([all_rows.div_ceil(rows), pitch], chain.device)?;
        let first = *sums.try_slice_mut(s![0, ..columns])?.raw();
        Ok(Some(Self { sums, first, groups }))
    }

    /// The step that adds `value` to them.
    pub fn adding(&mut self, value: impl Operand<R, D>) -> impl Described<D> {
        Accumulating::<R, _>::new(value.into_node(), &self.first, self.groups)
    }

    /// The sum of each column.
    pub fn total(&self) -> Result<Tensor<R, D>> {
        let columns = self.first.layout.len();
        match self.sums.shape()[0] {
            1 => self.sums.try_slice(s![0, ..columns])?.try_eval(),
            _ => self.sums.try_slice(s![.., ..columns])?.try_sum_axes([0]),
        }
    }
}
