//! Resizes one axis on the CPU in a single pass, with the arithmetic of the gathers and scatters that
//! other devices use.
#![allow(unsafe_code)]
#![allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]

use super::samples::Sample;
use crate::cpu::buffer::{reserved, zeroed};
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::engine::matrix::Matrix;
use crate::nn::staging::written;
use crate::{Device, Float, Result, Tensor, ViewMut};
use std::ops::Range;
use tensor_ir::lanes::{Simd, Task};

/// Lines that go side by side, if each position has too few elements to fill a register.
const LINES: usize = 4;
const FEWEST_ADJACENT: usize = 4;

/// For each position of a result, a weighted sum of positions of its source.
pub struct Sums<R> {
    /// Its terms, and the zero that they are added to in order.
    results: Vec<(Range<usize>, R)>,
    terms: Vec<(usize, R)>,
    /// The length of the source.
    sources: usize,
}

impl<R: Float> Sums<R> {
    /// Those that blend so many inputs.
    pub fn forward(samples: &[Sample<R>], inputs: usize) -> Result<Self> {
        let (mut results, mut terms) = (reserved(samples.len())?, reserved(2 * samples.len())?);
        for sample in samples {
            let first = terms.len();
            terms.extend((0..2).filter_map(|side| sample.term(side)));
            // Adding to -0 changes nothing, and a lone term is added to its padding.
            let zero = R::from_f64(if terms.len() - first == 2 { -0.0 } else { 0.0 });
            results.push((first..terms.len(), zero));
        }
        Ok(Self { results, terms, sources: inputs })
    }

    /// Their adjoint. An input takes the outputs to its right first.
    pub fn backward(samples: &[Sample<R>], inputs: usize) -> Result<Self> {
        let sides = || {
            let of_side =
                |side| (0..).zip(samples).filter_map(move |(i, at)| Some((i, at.term(side)?)));
            of_side(0).chain(of_side(1))
        };
        let (mut results, mut len) = (zeroed::<(Range<usize>, R)>(inputs)?, 0);
        sides().for_each(|(_, (input, _))| results[input].0.end += 1);
        for (terms, _) in &mut results {
            (*terms, len) = (len..len, len + terms.end);
        }
        let mut terms = zeroed(len)?;
        for (output, (input, weight)) in sides() {
            terms[results[input].0.end] = (output, weight);
            results[input].0.end += 1;
        }
        Ok(Self { results, terms, sources: samples.len() })
    }

    /// The tensor of `shape`, from row-major elements on the host whose `axis` has the length of the source.
    pub fn along<D: Device>(
        &self,
        source: &[R],
        shape: &[usize],
        axis: usize,
        device: &D,
    ) -> Result<Tensor<R, D>> {
        let isa = Supported::current()?;
        let write = |mut result: ViewMut<R, D>| {
            let [lines, adjacent] =
                [&shape[..axis], &shape[axis + 1..]].map(|lens| lens.iter().product());
            assert!(D::IS_HOST && shape[axis] == self.results.len() && !result.is_empty());
            assert!(source.len() / lines / adjacent == self.sources);
            assert!(self.terms.iter().all(|term| term.0 < self.sources));
            let to = Matrix::rows(result.as_mut_ptr(), shape[axis] * adjacent);
            let job = Job { sums: self, source, to, lines, adjacent };
            let groups = if adjacent < FEWEST_ADJACENT { lines.div_ceil(LINES) } else { lines };
            let nanoseconds = (source.len() + result.len()) / adjacent.min(8);
            // SAFETY: the lengths were just checked, and no two threads get the same unit.
            pool::share(groups * shape[axis], nanoseconds, &|units| unsafe {
                isa.enter(&job, &(), units)
            });
            Ok(())
        };
        // SAFETY: the units cover the result, and none reads it.
        unsafe { written(shape, device, write) }
    }
}

/// Running it requires `to` to have a row for each line, and every term to be within a line of the source. A
/// unit is a position of the result, in one line or in a group of [`LINES`].
struct Job<'a, R> {
    sums: &'a Sums<R>,
    source: &'a [R],
    to: Matrix,
    lines: usize,
    /// The elements at each position.
    adjacent: usize,
}

impl<R: Float> Task for Job<'_, R> {
    type Shared = ();
    type Own = Range<usize>;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S, _: &(), units: Range<usize>) {
        // SAFETY: passed on from the caller, and each position has at least so many elements.
        unsafe {
            match self.adjacent {
                32.. => self.run_in_blocks::<1, 32>(units, self.adjacent),
                8.. => self.run_in_blocks::<1, 8>(units, self.adjacent),
                FEWEST_ADJACENT.. => self.run_in_blocks::<1, FEWEST_ADJACENT>(units, self.adjacent),
                1 => self.run_in_blocks::<LINES, 1>(units, 1),
                _ => self.run_in_blocks::<LINES, 1>(units, self.adjacent),
            }
        }
    }
}

impl<R: Float> Job<'_, R> {
    /// Sums `WIDTH` adjacent elements of `HEIGHT` lines at a time. The last of each overlap the others.
    #[inline(always)]
    unsafe fn run_in_blocks<const HEIGHT: usize, const WIDTH: usize>(
        &self,
        Range { mut start, end }: Range<usize>,
        adjacent: usize,
    ) {
        let (Sums { results, terms, sources }, source) = (self.sums, self.source.as_ptr());
        let (mut group, mut first) = (start / results.len(), start % results.len());
        while start < end {
            let line = |k: usize| (self.lines - 1).min(group * HEIGHT + k);
            let from: [_; HEIGHT] =
                std::array::from_fn(|k| source.wrapping_add(line(k) * sources * adjacent));
            let to: [_; HEIGHT] = std::array::from_fn(|k| self.to.at::<R>(line(k), 0));
            let (own, terms) =
                (&results[first..results.len().min(first + end - start)], &terms[..]);
            for (position, (range, zero)) in (first..).zip(own) {
                let mut nominal = 0;
                while nominal < adjacent {
                    let (column, mut totals) =
                        (nominal.min(adjacent - WIDTH), [[*zero; WIDTH]; HEIGHT]);
                    // SAFETY: these elements are within their lines, and the range within the terms.
                    unsafe {
                        for &(index, weight) in terms.get_unchecked(range.clone()) {
                            for k in 0..HEIGHT {
                                let values =
                                    *from[k].add(index * adjacent + column).cast::<[R; WIDTH]>();
                                for j in 0..WIDTH {
                                    totals[k][j] = totals[k][j] + values[j] * weight;
                                }
                            }
                        }
                        for k in 0..HEIGHT {
                            to[k]
                                .add(position * adjacent + column)
                                .cast::<[R; WIDTH]>()
                                .write(totals[k]);
                        }
                    }
                    nominal += WIDTH;
                }
            }
            (start, group, first) = (start + own.len(), group + 1, 0);
        }
    }
}
