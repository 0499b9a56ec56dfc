//! The inner loops of [planar](super::planar) convolution, in which a lane is a position.
//!
//! Each cell of a window is the same run of a padded plane, shifted by a constant.
#![allow(unsafe_code)]
#![allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]

use crate::Float;
use crate::cpu::isa::Supported;
use crate::cpu::vector::Vector;
use tensor_ir::lanes::{Simd, Task};

/// The positions that are summed at a time: eight registers of AVX2's.
pub const fn chunk<R>() -> usize {
    256 / size_of::<R>()
}

/// The partial sums that [`Terms::correlate`] keeps for each term.
pub const fn partial_sums<R>() -> usize {
    chunk::<R>() / 2
}

/// The terms of a sum: where the run of each starts, and where its weight is.
#[derive(Default)]
pub struct Terms {
    list: Vec<[usize; 2]>,
    /// The greatest of each, so that one check covers them all.
    most: [usize; 2],
}

impl Extend<[usize; 2]> for Terms {
    fn extend<I: IntoIterator<Item = [usize; 2]>>(&mut self, terms: I) {
        for term @ [start, weight] in terms {
            self.most = [self.most[0].max(start), self.most[1].max(weight)];
            self.list.push(term);
        }
    }
}

impl Terms {
    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// Sets each row of `sums` to the sum of the runs of `planes` times their weights. Rows are `len`
    /// elements, which is whole chunks, and each has its weights `apart` from those of the last.
    pub fn weigh<R: Float<Real = R>>(
        &self,
        isa: Supported,
        planes: &[R],
        (weights, apart): (&[R], usize),
        (sums, len): (&mut [R], usize),
    ) {
        let rows = sums.len() / len;
        self.assert_runs(planes, len);
        assert!(
            rows > 0 && self.most[1].saturating_add(apart.saturating_mul(rows - 1)) < weights.len()
        );
        let task = Weigh { terms: &self.list, planes, weights, apart, rows, len };
        // SAFETY: those are the task's requirements.
        unsafe { isa.enter(&task, &(), sums.as_mut_ptr()) }
    }

    /// Adds the products of each run with `grad`, which is whole chunks, to that term's
    /// [`partial_sums`].
    pub fn correlate<R: Float<Real = R>>(
        &self,
        isa: Supported,
        planes: &[R],
        grad: &[R],
        sums: &mut [R],
    ) {
        self.assert_runs(planes, grad.len());
        assert!(sums.len() / partial_sums::<R>() == self.len());
        // SAFETY: those are the task's requirements.
        unsafe { isa.enter(&Correlate { terms: &self.list, planes, grad }, &(), sums.as_mut_ptr()) }
    }

    fn assert_runs<R>(&self, planes: &[R], len: usize) {
        assert!(
            len.is_multiple_of(chunk::<R>()) && self.most[0].saturating_add(len) <= planes.len()
        );
    }
}

/// Running it requires what [`Terms::weigh`] asserts, for the sums whose address it is given.
struct Weigh<'a, R> {
    terms: &'a [[usize; 2]],
    planes: &'a [R],
    weights: &'a [R],
    apart: usize,
    rows: usize,
    len: usize,
}

impl<R: Float<Real = R>> Task for Weigh<'_, R> {
    type Shared = ();
    type Own = *mut R;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), sums: *mut R) {
        let mut row = 0;
        // SAFETY: each tile starts at a row that exists.
        unsafe {
            // Unaligned loads are what holds up one row, so several share them.
            if const { S::LANES == 16 && size_of::<R>() == 4 } {
                // AVX-512 has twice the registers, and its loads all straddle two cache lines.
                while self.rows - row >= 5 && self.rows - row != 8 {
                    self.tile::<S, 6, 4>(isa, row, sums);
                    row = self.rows.min(row + 6);
                }
                while self.rows - row >= 4 {
                    self.tile::<S, 4, 4>(isa, row, sums);
                    row += 4;
                }
            }
            while row + 1 < self.rows {
                self.tile::<S, 3, 4>(isa, row, sums);
                row += 3;
            }
            if row < self.rows {
                self.tile::<S, 1, 8>(isa, row, sums);
            }
        }
    }
}

impl<R: Float<Real = R>> Weigh<'_, R> {
    /// Computes `ROWS` rows, repeating the last if it must, in up to `REGISTERS` for each.
    #[inline(always)]
    unsafe fn tile<S: Simd, const ROWS: usize, const REGISTERS: usize>(
        &self,
        isa: S,
        top: usize,
        sums: *mut R,
    ) {
        let vectors = (REGISTERS * 4 / size_of::<R>()).min(chunk::<R>() / S::LANES);
        let (mut rows, mut first) = ([top; ROWS], 0);
        for k in 0..ROWS {
            rows[k] = (top + k).min(self.rows - 1);
        }
        // SAFETY: every run and weight was checked to be within its slice, and so are whole chunks.
        unsafe {
            while first < self.len {
                let mut totals = [[Vector::splat(isa, R::ZERO); REGISTERS]; ROWS];
                for &[start, weight] in self.terms {
                    let mut weights = [totals[0][0]; ROWS];
                    for k in 0..ROWS {
                        let weight = *self.weights.get_unchecked(rows[k] * self.apart + weight);
                        weights[k] = Vector::splat(isa, weight);
                    }
                    for i in 0..vectors {
                        let values = Vector::load(
                            isa,
                            self.planes.as_ptr().add(start + first + i * S::LANES),
                        );
                        for k in 0..ROWS {
                            totals[k][i] = totals[k][i].plus_product(weights[k], values);
                        }
                    }
                }
                for k in 0..ROWS {
                    for i in 0..vectors {
                        totals[k][i]
                            .store(isa, sums.add(rows[k] * self.len + first + i * S::LANES));
                    }
                }
                first += vectors * S::LANES;
            }
        }
    }
}

/// Running it requires what [`Terms::correlate`] asserts, for the sums whose address it is given.
struct Correlate<'a, R> {
    terms: &'a [[usize; 2]],
    planes: &'a [R],
    grad: &'a [R],
}

impl<R: Float<Real = R>> Task for Correlate<'_, R> {
    type Shared = ();
    type Own = *mut R;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), sums: *mut R) {
        // Three terms share each load of the gradient, and most windows are a multiple of that.
        const TERMS: usize = 3;
        const MOST_VECTORS: usize = 4;
        let (width, last) = (partial_sums::<R>(), self.terms.len().saturating_sub(1));
        let vectors = const { partial_sums::<R>() / S::LANES }.min(MOST_VECTORS);
        // SAFETY: every run was checked to be within the planes, and each term has its sums.
        unsafe {
            for first in (0..self.terms.len()).step_by(TERMS) {
                let mut runs = [self.planes.as_ptr(); TERMS];
                for k in 0..TERMS {
                    runs[k] = runs[k].add(self.terms[last.min(first + k)][0]);
                }
                let mut totals = [[Vector::splat(isa, R::ZERO); MOST_VECTORS]; TERMS];
                let mut position = 0;
                while position < self.grad.len() {
                    for i in 0..vectors {
                        let grad = Vector::load(isa, self.grad.as_ptr().add(position));
                        for k in 0..TERMS {
                            let values = Vector::load(isa, runs[k].add(position));
                            totals[k][i] = totals[k][i].plus_product(grad, values);
                        }
                        position += S::LANES;
                    }
                }
                for k in 0..TERMS {
                    for i in 0..if first + k <= last { vectors } else { 0 } {
                        let to = sums.add((first + k) * width + i * S::LANES);
                        Vector::load(isa, to).plus(totals[k][i]).store(isa, to);
                    }
                }
            }
        }
    }
}
