//! The product whose lines are columns: each entry adds to a row of the result.
//!
//! Threads must neither share an element nor change the order of its terms. Where the result is
//! small beside the matrix, the lines are cut into a fixed number of *parts*, each with a result of
//! its own, and those are added in order. If there are more threads than parts, a result is cut
//! into *slabs* of columns, and then into *bands* of rows, whose thread skips the entries of other
//! bands. Slabs and bands do not affect any sum, so their number can follow that of the threads.

use super::Dense;
use super::strips::{Operands, Strip, estimate, prefetch_bytes};
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::cpu::vector::Vector;
use crate::device::sparse::hints::GROUP;
use crate::device::sparse::structure::Structure;
use crate::device::sparse::{Blend, Entries};
use crate::engine::layout::Layout;
use crate::sparse::SparseElement;
use crate::{Cpu, Result, Tensor, View, ViewMut};
use std::ops::Range;
use tensor_ir::lanes::Simd;

const MOST_PARTS: usize = 16;
const LEAST_ENTRIES_PER_PART: usize = 1 << 14;
/// Entries for each element of a part's result: clearing and adding that must cost little.
const ENTRIES_PER_ELEMENT: usize = 4;
/// What it costs to find a band's entries in a line, if they are scattered.
const SEARCH_NANOSECONDS: usize = 100;
/// Slabs are multiples of this many columns: whole cache lines, and whole registers of any size.
const SLAB: usize = 32;
/// Narrower rows are all scaled first, in one pass that is quicker than many short ones.
const LEAST_SCALED_LATE: usize = 48;

/// # Safety
/// `b` is `[lines, n]` and `c` is `[width, n]`, with adjacent columns, and `a` has entries.
pub unsafe fn product<T: SparseElement>(
    isa: Supported,
    a: &Entries<Cpu>,
    b: View<T>,
    blend: Blend<T>,
    mut c: ViewMut<T>,
) -> Result<()> {
    let (structure, operands) = (a.structure, Operands::new(a, b, blend, c.view()));
    let work = estimate(structure.cost(), operands.width);
    let per_part = c.len().saturating_mul(ENTRIES_PER_ELEMENT).max(LEAST_ENTRIES_PER_PART);
    let is_banded = structure.covers().is_some();
    let parts = if is_banded { 1 } else { (a.nnz() / per_part).clamp(1, MOST_PARTS) };
    let worthwhile =
        if is_banded { usize::MAX } else { work / structure.lines() / SEARCH_NANOSECONDS };
    let threads = pool::pieces(work).min(pool::threads()).div_ceil(parts);
    // Bands are free in a banded matrix, and whole rows stream better than slabs of them.
    let slab = operands.width.div_ceil(if is_banded { 1 } else { threads }).next_multiple_of(SLAB);
    let slabs = operands.width.div_ceil(slab);
    let mut count = threads.div_ceil(slabs).min(worthwhile / slabs);
    // Where few lines reach two bands, more of them even out the threads.
    let middle = structure.covers().map(|covers| covers[covers.len() / 2].len());
    if count > 1 && middle.is_some_and(|len| len < structure.width() / (64 * count)) {
        count = pool::pieces(work).min(4 * count);
    }
    let bands = bands(structure, count);

    let layout = Layout::row_major(&[parts - 1, structure.width(), operands.width], T::DTYPE)?;
    // SAFETY: each is written with a `beta` of 0, and the units cover it.
    let mut others = unsafe { Tensor::<T>::uninit(layout, &Cpu)? };
    let results = std::iter::once(Dense::of(c.view()));
    let results: Vec<_> = results
        .chain((1..parts).map(|part| Dense::of(others.slice_axis_mut(0, part - 1).view())))
        .collect();
    let results = &results[..];
    pool::share(parts * slabs * bands.len(), work, &|units| {
        for unit in units {
            let (part, band) = (unit / bands.len() / slabs, bands[unit % bands.len()]);
            let column = unit / bands.len() % slabs * slab;
            let cost = structure.cost().div_ceil(parts);
            let lines = structure.lines_costing(part * cost..(part + 1) * cost);
            let [b, c] = [operands.b, results[part]].map(|whole| whole.starting_at(0, column));
            let operands = Operands { b, c, width: slab.min(operands.width - column), ..operands };
            let beta = if part == 0 { blend.beta } else { T::ZERO };
            // SAFETY: the caller vouches for the operands, and this box of this result is ours.
            unsafe {
                if let Some(covers) = structure.covers() {
                    band.add_groups(isa, &operands, beta, covers);
                } else {
                    scale(&operands, band.start as usize..band.end as usize, beta);
                    band.add(isa, &operands, lines);
                }
            }
        }
    });
    (0..parts - 1).try_for_each(|part| c.try_update(|c| c + others.slice_axis(0, part)))
}

/// Multiplies some rows of `c` by `beta`. If that is 0, they are not read.
///
/// # Safety
/// The operands uphold their invariants, and no other thread touches those rows.
unsafe fn scale<T: SparseElement>(operands: &Operands<T>, rows: Range<usize>, beta: T) {
    let Operands { c, width, .. } = *operands;
    let (runs, len) = match c.down == width as isize {
        _ if rows.is_empty() || beta == T::ONE => return,
        true => (rows.start..rows.start + 1, rows.len() * width),
        false => (rows, width),
    };
    for first in runs.map(|row| c.row(row)) {
        // SAFETY: these are adjacent elements of the rows. Zero has no bit set.
        unsafe {
            match beta == T::ZERO {
                true => first.write_bytes(0, len),
                false => (0..len).for_each(|i| *first.add(i) = *first.add(i) * beta),
            }
        }
    }
}

/// The rows `start..end` of the result.
#[derive(Clone, Copy)]
struct Band {
    start: u32,
    end: u32,
    /// Whether it has every entry of the lines that it is given.
    is_whole: bool,
}

/// Up to `count` bands that tile the width, with about as many entries each.
fn bands(structure: &Structure, count: usize) -> Vec<Band> {
    const SAMPLES_PER_BAND: usize = 64;
    let mut bounds = vec![0];
    if count > 1 {
        let step = (structure.nnz() / (count * SAMPLES_PER_BAND)) | 1;
        let mut samples: Vec<u32> = structure.indices().iter().step_by(step).copied().collect();
        samples.sort_unstable();
        bounds.extend((1..count).map(|band| samples[samples.len() * band / count]));
    }
    bounds.push(structure.width() as u32);
    bounds.dedup();
    let is_whole = bounds.len() == 2;
    bounds.windows(2).map(|ends| Band { start: ends[0], end: ends[1], is_whole }).collect()
}

impl Band {
    /// The entries of a line that fall in it.
    ///
    /// # Safety
    /// The operands uphold their invariants, and have that line.
    #[inline(always)]
    unsafe fn entries<T: SparseElement>(self, operands: &Operands<T>, line: usize) -> Range<usize> {
        // SAFETY: passed on from the caller.
        let all = unsafe { operands.entries(line) };
        if self.is_whole {
            return all;
        }
        let indices = &operands.indices[all.clone()];
        let place = |bound: u32| match indices {
            [first, ..] if *first >= bound => all.start,
            [.., last] if *last < bound => all.end,
            _ => all.start + indices.partition_point(|&index| index < bound),
        };
        place(self.start)..place(self.end)
    }

    /// Scales the band by `beta`, and adds the product of all the groups of lines that reach it.
    ///
    /// Wide rows are scaled just before the first such group, so that they come from memory once.
    ///
    /// # Safety
    /// As for [`Strip::run`], but the band need not be initialised if `beta` is 0. `covers` are
    /// those of the operands.
    unsafe fn add_groups<T: SparseElement>(
        self,
        isa: Supported,
        operands: &Operands<T>,
        beta: T,
        covers: &[Range<u32>],
    ) {
        let (lines, mut scaled) = (operands.offsets.len() - 1, self.start as usize);
        // SAFETY: passed on from the caller. No line runs before its rows are scaled.
        unsafe {
            for (group, cover) in covers.iter().enumerate() {
                let (start, end) = (cover.start.max(self.start), cover.end.min(self.end));
                if start < end {
                    let needed = if operands.width < LEAST_SCALED_LATE { self.end } else { end };
                    scale(operands, scaled..needed as usize, beta);
                    scaled = scaled.max(needed as usize);
                    let band = Self { is_whole: *cover == (start..end), ..self };
                    band.add(isa, operands, group * GROUP..lines.min((group + 1) * GROUP));
                }
            }
            scale(operands, scaled..self.end as usize, beta);
        }
    }

    /// Adds the product of `lines` to the band.
    ///
    /// # Safety
    /// As for [`Strip::run`].
    unsafe fn add<T: SparseElement>(
        self,
        isa: Supported,
        operands: &Operands<T>,
        lines: Range<usize>,
    ) {
        // SAFETY: passed on from the caller.
        unsafe {
            match (operands.width == 1 && operands.c.down == 1, operands.is_pattern) {
                (false, _) => operands.run(isa, self, lines),
                (true, false) => self.vector::<T, false>(operands, lines),
                (true, true) => self.vector::<T, true>(operands, lines),
            }
        }
    }

    /// The product into a vector of adjacent elements.
    ///
    /// # Safety
    /// As for [`Strip::run`].
    #[inline(never)]
    unsafe fn vector<T: SparseElement, const ONES: bool>(
        self,
        operands: &Operands<T>,
        lines: Range<usize>,
    ) {
        let operands @ Operands { values, b, c, blend, .. } = *operands;
        // SAFETY: as in `run`, for one column.
        unsafe {
            let add = |line: usize, entries: Range<usize>| {
                let factor = blend.alpha * *b.row(line);
                operands.prefetch_entries::<ONES>(entries.start);
                for entry in entries {
                    let to = c.first.add(operands.index(entry));
                    *to = *to + if ONES { factor } else { *values.first.add(entry) * factor };
                    // This stops the loop being unrolled, which costs short lines a fifth.
                    std::hint::black_box(());
                }
            };
            match self.is_whole {
                true => lines.for_each(|line| add(line, operands.entries(line))),
                false => lines.for_each(|line| add(line, self.entries(&operands, line))),
            }
        }
    }

    /// `row`, unless another thread is writing it: one that is harmless to prefetch.
    #[inline(always)]
    fn own_row(self, row: usize) -> usize {
        let is_ours = (row as u32).wrapping_sub(self.start) < self.end - self.start;
        std::hint::select_unpredictable(is_ours, row, self.start.midpoint(self.end) as usize)
    }
}

impl Strip for Band {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "SIMD code must not go through adapters")]
    unsafe fn run<S: Simd, T: SparseElement, const N: usize>(
        self,
        isa: S,
        operands: &Operands<T>,
        lines: Range<usize>,
    ) {
        let Operands { values, b, c, blend, prefetches, .. } = *operands;
        let bytes = N * S::LANES * size_of::<T>();
        // SAFETY: each line's entries exist (invariant 1), and the strip's columns are in the rows
        // that the lines and the indices pick (invariant 2). Only the band's rows are written.
        unsafe {
            for line in lines {
                for strip in 0..operands.width / (N * S::LANES) {
                    let (b, c) = (b.strip(strip * N * S::LANES), c.strip(strip * N * S::LANES));
                    if prefetches && !self.is_whole {
                        // What lies ahead of another band's entry may be ours.
                        for entry in operands.entries(line) {
                            prefetch_bytes(
                                c.row(self.own_row(operands.index_ahead(entry, bytes))),
                                bytes,
                            );
                        }
                    }
                    let entries = self.entries(operands, line);
                    if entries.is_empty() {
                        continue;
                    }
                    let mut factors = [Vector::splat(isa, blend.alpha); N];
                    for i in 0..N {
                        factors[i] =
                            factors[i].times(Vector::load(isa, b.row(line).add(i * S::LANES)));
                    }
                    for entry in entries {
                        if prefetches && self.is_whole {
                            prefetch_bytes(c.row(operands.index_ahead(entry, bytes)), bytes);
                        }
                        let (value, row) =
                            (Vector::splat(isa, *values.row(entry)), c.row(operands.index(entry)));
                        for i in 0..N {
                            let to = row.add(i * S::LANES);
                            Vector::load(isa, to).plus_product(value, factors[i]).store(isa, to);
                        }
                    }
                }
            }
        }
    }
}
