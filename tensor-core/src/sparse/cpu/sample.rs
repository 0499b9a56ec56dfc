//! The kernels that handle each entry on its own, so that threads can cut the entries anywhere.

use super::Dense;
use super::strips::{estimate, is_scattered, prefetch_bytes};
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::cpu::vector::{Vector, finish};
use crate::device::sparse::structure::Structure;
use crate::device::sparse::{Blend, Entries};
use crate::sparse::SparseElement;
use crate::{Cpu, Result, View};
use std::ops::Range;
use tensor_ir::lanes::{Simd, Task};

/// Blends the elements of `dense` into the values if `INWARD`, else the values into those.
///
/// # Safety
/// `dense` is `[lines, width]`. What is written is borrowed exclusively, and is no pattern.
pub unsafe fn exchange<T: SparseElement, const INWARD: bool>(
    matrix: &Entries<Cpu>,
    dense: Dense<T>,
    Blend { alpha, beta }: Blend<T>,
) {
    let (structure, values) = (matrix.structure, Dense::of_raw(&matrix.values));
    pool::share(structure.nnz(), estimate(structure.cost(), 8), &|entries| {
        for (line, run) in structure.runs(entries) {
            for (entry, &index) in run.clone().zip(&structure.indices()[run]) {
                let (value, element) = (values.row(entry), dense.at(line, index as usize));
                let (to, from) = if INWARD { (value, element) } else { (element, value) };
                // SAFETY: positions are within the shape, and no two entries share one.
                unsafe { finish(to, alpha, *from, beta) };
            }
        }
    });
}

/// Blends into each value the dot product of the rows that its line and its index pick.
///
/// # Safety
/// The factors are `[lines, k]` and `[width, k]`, with adjacent columns, and `matrix` has entries
/// with values, which are borrowed exclusively.
pub unsafe fn dots<T: SparseElement>(
    matrix: &Entries<Cpu>,
    factors: [View<T>; 2],
    blend: Blend<T>,
) -> Result<()> {
    let (isa, len) = (Supported::current()?, factors[0].shape()[1]);
    // What is left of whole registers is summed in order, which would take longer than a few narrower ones.
    let isa = if len < 256 && len % 16 >= 8 { isa.at_most_avx2() } else { isa };
    let [by_line, by_index] = factors.map(Dense::of);
    let values = Dense::of_raw(&matrix.values);
    let (task, structure) = (Dots { by_line, by_index, len, values, blend }, matrix.structure);
    pool::share(structure.nnz(), estimate(structure.cost(), len + 16), &|entries| {
        // SAFETY: the caller vouches for the shapes, and these entries are this thread's.
        unsafe { isa.enter(&task, structure, entries) }
    });
    Ok(())
}

struct Dots<T> {
    by_line: Dense<T>,
    by_index: Dense<T>,
    len: usize,
    values: Dense<T>,
    blend: Blend<T>,
}

impl<T: SparseElement> Task for Dots<T> {
    type Shared = Structure;
    type Own = Range<usize>;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, structure: &Structure, entries: Range<usize>) {
        const MOST_PREFETCHED_BYTES: usize = 512;
        let (indices, prefetches) = (structure.indices(), is_scattered::<T>(structure, self.len));
        let bytes = (self.len * size_of::<T>()).clamp(1, MOST_PREFETCHED_BYTES);
        let distance = (2048 / bytes).min(32);
        for (line, run) in structure.runs(entries) {
            for entry in run {
                if prefetches && let Some(&index) = indices.get(entry + distance) {
                    prefetch_bytes(self.by_index.row(index as usize), bytes);
                }
                let rows = [self.by_line.row(line), self.by_index.row(indices[entry] as usize)];
                // SAFETY: both rows have `len` adjacent elements, and the value is ours.
                unsafe {
                    let sum = dot(isa, rows, self.len);
                    finish(self.values.row(entry), self.blend.alpha, sum, self.blend.beta);
                }
            }
        }
    }
}

/// # Safety
/// `len` elements are readable at each address.
#[inline(always)]
unsafe fn dot<S: Simd, T: SparseElement>(isa: S, [a, b]: [*mut T; 2], len: usize) -> T {
    const SUMS: usize = 4;
    let (mut sums, mut at) = ([Vector::splat(isa, T::ZERO); SUMS], 0);
    // SAFETY: loads end within `len`.
    unsafe {
        while at + SUMS * S::LANES <= len {
            for sum in &mut sums {
                *sum = sum.plus_product(Vector::load(isa, a.add(at)), Vector::load(isa, b.add(at)));
                at += S::LANES;
            }
        }
        let mut sum = sums[0].plus(sums[1]).plus(sums[2].plus(sums[3]));
        while at + S::LANES <= len {
            sum = sum.plus_product(Vector::load(isa, a.add(at)), Vector::load(isa, b.add(at)));
            at += S::LANES;
        }
        (at..len).fold(sum.total(isa), |sum, at| sum + *a.add(at) * *b.add(at))
    }
}
