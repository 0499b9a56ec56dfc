//! The product of lines and a vector of adjacent elements, where no row fills a register.

use super::strips::Operands;
use crate::cpu::vector::{Vector, finish, plus_product_of};
use crate::cpu::{cache::prefetch, isa::Supported};
use crate::device::sparse::hints::LONG;
use crate::sparse::SparseElement;
use std::marker::PhantomData;
use std::ops::Range;
use tensor_ir::lanes::{Simd, Task};

/// The terms summed under one mask, and the most lanes of any back end.
const WINDOW: usize = 16;

/// # Safety
/// As for [`Strip::run`](super::strips::Strip::run), with one column, adjacent elements in `b`,
/// and no long line.
pub unsafe fn run<T: SparseElement>(isa: Supported, operands: &Operands<T>, lines: Range<usize>) {
    // The elements of `b` are loaded one by one anyway, and fewer lines would fill a wider register.
    let isa = isa.at_most_avx2();
    // SAFETY: passed on from the caller.
    unsafe {
        match operands.is_pattern {
            true => isa.enter(&Lines::<T, true>(PhantomData), operands, lines),
            false => isa.enter(&Lines::<T, false>(PhantomData), operands, lines),
        }
    }
}

/// Running it requires what [`run`] does. `ONES` says whether the matrix is a pattern.
struct Lines<'a, T, const ONES: bool>(PhantomData<&'a T>);

impl<'a, T: SparseElement, const ONES: bool> Task for Lines<'a, T, ONES> {
    type Shared = Operands<'a, T>;
    type Own = Range<usize>;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, operands: &Operands<T>, lines: Range<usize>) {
        const { assert!(S::LANES <= WINDOW) };
        // SAFETY: passed on from the caller.
        unsafe {
            match operands.is_ragged {
                true => Self::terms_first(isa, operands, lines),
                false => Self::one_by_one(isa, operands, lines),
            }
        }
    }
}

/// These require what [`run`] does, and that the entries that they are given exist.
impl<T: SparseElement, const ONES: bool> Lines<'_, T, ONES> {
    /// The value of an entry, and the element of `b` that it meets.
    #[inline(always)]
    unsafe fn factors(operands: &Operands<T>, entry: usize) -> [T; 2] {
        // SAFETY: the entry has a value, and `b` has an element for its index (invariant 2).
        unsafe {
            let value = if ONES { T::ONE } else { *operands.values.first.add(entry) };
            [value, *operands.b.first.add(operands.index(entry))]
        }
    }

    /// The same for `S::LANES` entries.
    #[inline(always)]
    unsafe fn vectors<S: Simd>(isa: S, operands: &Operands<T>, first: usize) -> [Vector<S, T>; 2] {
        let (mut elements, mut lane) = ([T::ZERO; WINDOW], 0);
        operands.prefetch_entries::<ONES>(first);
        // SAFETY: as in `factors`.
        unsafe {
            while lane < S::LANES {
                elements[lane] = *operands.b.first.add(operands.index(first + lane));
                lane += 1;
            }
            let values = match ONES {
                true => Vector::splat(isa, T::ONE),
                false => Vector::load(isa, operands.values.first.add(first)),
            };
            [values, Vector::load(isa, elements.as_ptr())]
        }
    }

    /// Sums whole registers of a line's terms, and then the rest in order.
    #[inline(always)]
    unsafe fn one_by_one<S: Simd>(isa: S, operands: &Operands<T>, lines: Range<usize>) {
        // SAFETY: the lines and their entries exist, and each has an element of `c`.
        unsafe {
            for line in lines {
                let (Range { start: mut entry, end }, mut sum) = (operands.entries(line), T::ZERO);
                if entry + S::LANES <= end {
                    let mut sums = Vector::splat(isa, T::ZERO);
                    while entry + S::LANES <= end {
                        let [values, elements] = Self::vectors(isa, operands, entry);
                        (sums, entry) = (sums.plus_product(values, elements), entry + S::LANES);
                    }
                    sum = sums.total(isa);
                } else {
                    operands.prefetch_entries::<ONES>(entry);
                }
                // With a constant count this unrolls into a chain that has no setup.
                for _ in 1..S::LANES {
                    if entry == end {
                        break;
                    }
                    let [value, element] = Self::factors(operands, entry);
                    (sum, entry) = (plus_product_of::<S, T>(sum, value, element), entry + 1);
                }
                finish(operands.c.row(line), operands.blend.alpha, sum, operands.blend.beta);
            }
        }
    }

    /// Computes the terms of many lines in one loop, then sums each line under a mask. No branch
    /// depends on the length of a short line, so no misprediction interrupts the loads.
    #[inline(always)]
    unsafe fn terms_first<S: Simd>(isa: S, operands: &Operands<T>, mut lines: Range<usize>) {
        const LINES_AT_ONCE: usize = 64;
        /// How many entries in advance an element of `b` is asked for.
        const AHEAD: usize = 64;
        let (offsets, mut terms) = (operands.offsets, [T::ZERO; LONG + WINDOW]);
        while !lines.is_empty() {
            let (first, mut count) =
                (offsets[lines.start] as usize, lines.len().min(LINES_AT_ONCE));
            while count > 1 && offsets[lines.start + count] as usize - first > LONG {
                count /= 2;
            }
            let (mut entry, end) = (first, offsets[lines.start + count] as usize);
            // SAFETY: these entries exist, and each line has an element of `c`. There is room for
            // their terms and a window more, because no line is long.
            unsafe {
                while entry + S::LANES <= end {
                    if operands.prefetches && entry + AHEAD + S::LANES <= operands.indices.len() {
                        for lane in 0..S::LANES {
                            prefetch(operands.b.first.add(operands.index(entry + AHEAD + lane)));
                        }
                    }
                    let [values, elements] = Self::vectors(isa, operands, entry);
                    values.times(elements).store(isa, terms.as_mut_ptr().add(entry - first));
                    entry += S::LANES;
                }
                for entry in entry..end {
                    let [value, element] = Self::factors(operands, entry);
                    terms[entry - first] = value * element;
                }
                for line in lines.start..lines.start + count {
                    let Range { start, end } = operands.entries(line);
                    let sum = masked_sum(isa, terms.as_ptr().add(start - first), end - start);
                    finish(operands.c.row(line), operands.blend.alpha, sum, operands.blend.beta);
                }
            }
            lines.start += count;
        }
    }
}

/// The sum of `len` terms.
///
/// # Safety
/// They are readable, and so are a [`WINDOW`] more.
#[inline(always)]
unsafe fn masked_sum<S: Simd, T: SparseElement>(isa: S, mut terms: *const T, mut len: usize) -> T {
    // A window of ones, then one of zeros: the mask for any length is a part of it.
    static MASKS: [[u64; WINDOW]; 2] = [[u64::MAX; WINDOW], [0; WINDOW]];
    let mut sum = Vector::splat(isa, T::ZERO);
    // SAFETY: each load is within the terms and their window, or within the masks.
    unsafe {
        while len > WINDOW {
            for i in 0..WINDOW / S::LANES {
                sum = sum.plus(Vector::load(isa, terms.add(i * S::LANES)));
            }
            (terms, len) = (terms.add(WINDOW), len - WINDOW);
        }
        let masks = MASKS.as_ptr().add(1).cast::<T>().sub(len);
        for i in 0..WINDOW / S::LANES {
            let [terms, masks] = [terms.add(i * S::LANES), masks.add(i * S::LANES)];
            sum = sum.plus(Vector::load(isa, terms).masked(Vector::load(isa, masks)));
        }
    }
    sum.total(isa)
}
