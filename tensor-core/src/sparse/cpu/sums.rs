//! Row and column sums, which carry enough extra precision for their error not to grow.

use crate::Result;
use crate::cpu::buffer::zeroed;
use crate::cpu::pool::share_pieces;
use crate::device::sparse::structure::Structure;
use crate::sparse::SparseElement;
use crate::sparse::compressed::value_of;

/// Additions that go side by side, in a line that is long enough to repay merging them.
const CHAINS: usize = 8;

/// A running sum. For `f32`, an `f64` is precise enough; `f64` also keeps what each addition lost.
#[derive(Clone, Copy, Default)]
struct Total {
    sum: f64,
    lost: f64,
}

impl Total {
    #[inline(always)]
    fn of<T: SparseElement>(terms: &[T]) -> Self {
        let in_order = || terms.iter().copied().fold(Self::default(), Self::plus);
        if terms.len() < 4 * CHAINS {
            return in_order();
        }
        // A chain can overflow where the whole does not.
        Some(Self::in_chains(terms)).filter(|total| total.sum.is_finite()).unwrap_or_else(in_order)
    }

    #[inline(never)]
    fn in_chains<T: SparseElement>(terms: &[T]) -> Self {
        let (rounds, rest) = terms.as_chunks::<CHAINS>();
        let mut chains = [Self::default(); CHAINS];
        for round in rounds {
            (0..CHAINS).for_each(|k| chains[k] = chains[k].plus(round[k]));
        }
        let merge = |total: Self, chain: Self| {
            Self { lost: total.lost + chain.lost, ..total }.plus(chain.sum)
        };
        rest.iter().copied().fold(chains.into_iter().fold(Self::default(), merge), Self::plus)
    }

    #[inline]
    fn plus<T: SparseElement>(self, term: T) -> Self {
        let (term, sum) = (term.to_f64(), self.sum + term.to_f64());
        if size_of::<T>() < size_of::<f64>() {
            return Self { sum, ..self };
        }
        let taken = sum - self.sum;
        Self { sum, lost: self.lost + ((self.sum - (sum - taken)) + (term - taken)) }
    }

    #[inline]
    fn rounded<T: SparseElement>(self) -> T {
        // After an infinity, what was lost is NaN.
        T::from_f64(if self.lost.is_finite() { self.sum + self.lost } else { self.sum })
    }
}

/// Writes the sum of each line. A pattern has no `values`.
pub fn by_line<T: SparseElement>(
    structure: &Structure,
    values: Option<&[T]>,
    sums: &mut [T],
) -> Result<()> {
    share_pieces(structure.pieces_of(sums, 1), structure.cost(), |(lines, sums)| {
        for (line, sum) in lines.zip(sums) {
            let entries = structure.entries(line);
            *sum = match values {
                Some(values) => Total::of(&values[entries]).rounded(),
                None => T::from_index(entries.len()),
            };
        }
    });
    Ok(())
}

/// Writes the sum of the entries that have each index.
pub fn by_index<T: SparseElement>(
    structure: &Structure,
    values: Option<&[T]>,
    sums: &mut [T],
) -> Result<()> {
    let mut totals = zeroed::<Total>(sums.len())?;
    for (entry, &index) in structure.indices().iter().enumerate() {
        let total = &mut totals[index as usize];
        *total = total.plus(value_of(values, entry));
    }
    sums.iter_mut().zip(totals).for_each(|(sum, total)| *sum = total.rounded());
    Ok(())
}
