//! The product whose lines are rows: each row of the result is summed in registers, and stored once.
//!
//! Threads share the lines by their cost. A long line is cut into pieces of a fixed length, whose
//! sums are then added in order.

use super::strips::{Operands, Strip, estimate, prefetch_bytes};
use super::{Dense, matvec};
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::cpu::vector::{Vector, finish};
use crate::device::sparse::hints::LONG;
use crate::device::sparse::structure::Structure;
use crate::device::sparse::{Blend, Entries};
use crate::sparse::SparseElement;
use crate::{Cpu, Result, Tensor, View, ViewMut};
use std::ops::Range;
use tensor_ir::lanes::Simd;

/// # Safety
/// `b` is `[width, n]` and `c` is `[lines, n]`, with adjacent columns, and `a` has entries.
pub unsafe fn product<T: SparseElement>(
    isa: Supported,
    a: &Entries<Cpu>,
    b: View<T>,
    blend: Blend<T>,
    c: ViewMut<T>,
) -> Result<()> {
    let (structure, operands) = (a.structure, Operands::new(a, b, blend, c.view()));
    let long = structure.long_lines();
    // SAFETY: the caller vouches for the operands, and each line is given to one thread, once.
    unsafe {
        if !long.is_empty() {
            long_lines(isa, structure, &operands)?;
        }
        pool::share(structure.cost(), estimate(structure.cost(), operands.width), &|part| {
            let Range { mut start, end } = structure.lines_costing(part);
            let skipped = long[long.partition_point(|&line| (line as usize) < start)..].iter();
            for stop in
                skipped.map(|&line| line as usize).take_while(|&line| line < end).chain([end])
            {
                lines(isa, &operands, start..stop);
                start = stop + 1;
            }
        });
    }
    Ok(())
}

/// # Safety
/// The operands are those of `structure`, and uphold their invariants.
unsafe fn long_lines<T: SparseElement>(
    isa: Supported,
    structure: &Structure,
    operands: &Operands<T>,
) -> Result<()> {
    let pieces_of = |line: &u32| structure.cut(*line as usize, LONG);
    let pieces: Vec<[u32; 2]> = structure.long_lines().iter().flat_map(pieces_of).collect();
    let mut storage = Tensor::<T>::try_zeros([pieces.len(), operands.width])?;
    let sums = Dense::of(storage.view_mut().view());
    pool::share(pieces.len(), estimate(pieces.len() * LONG, operands.width), &|some| {
        for piece in some {
            let (offsets, c) = (&pieces[piece][..], sums.starting_at(piece, 0));
            // SAFETY: the piece is one line of valid entries, and has its own row of the sums.
            unsafe {
                lines(isa, &Operands { offsets, c, blend: Blend::REPLACE, ..*operands }, 0..1)
            };
        }
    });
    let (Blend { alpha, beta }, mut first) = (operands.blend, 0);
    for line in structure.long_lines() {
        let own = first..first + pieces_of(line).len();
        for column in 0..operands.width {
            // SAFETY: these are elements of the sums, and of a row of `c`.
            unsafe {
                let sum: f64 = own.clone().map(|piece| (*sums.at(piece, column)).to_f64()).sum();
                finish(operands.c.at(*line as usize, column), alpha, T::from_f64(sum), beta);
            }
        }
        first = own.end;
    }
    Ok(())
}

/// # Safety
/// As for [`Strip::run`], and none of the lines is long.
unsafe fn lines<T: SparseElement>(isa: Supported, operands: &Operands<T>, lines: Range<usize>) {
    // SAFETY: passed on from the caller.
    unsafe {
        match operands.width == 1 && operands.b.down == 1 {
            true => matvec::run(isa, operands, lines),
            false => operands.run(isa, Gather, lines),
        }
    }
}

#[derive(Clone, Copy)]
struct Gather;

impl Strip for Gather {
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "SIMD code must not go through adapters")]
    unsafe fn run<S: Simd, T: SparseElement, const N: usize>(
        self,
        isa: S,
        operands: &Operands<T>,
        lines: Range<usize>,
    ) {
        let Operands { values, b, c, blend: Blend { alpha, beta }, prefetches, .. } = *operands;
        let bytes = N * S::LANES * size_of::<T>();
        // SAFETY: each line's entries exist (invariant 1), and the strip's columns are in the rows
        // that the lines and the indices pick (invariant 2).
        unsafe {
            for line in lines {
                for strip in 0..operands.width / (N * S::LANES) {
                    let (b, c) = (b.strip(strip * N * S::LANES), c.strip(strip * N * S::LANES));
                    let mut sums = [Vector::splat(isa, T::ZERO); N];
                    for entry in operands.entries(line) {
                        if prefetches {
                            prefetch_bytes(b.row(operands.index_ahead(entry, bytes)), bytes);
                        }
                        let (value, row) =
                            (Vector::splat(isa, *values.row(entry)), b.row(operands.index(entry)));
                        for i in 0..N {
                            sums[i] = sums[i]
                                .plus_product(value, Vector::load(isa, row.add(i * S::LANES)));
                        }
                    }
                    for i in 0..N {
                        let to = c.row(line).add(i * S::LANES);
                        let mut result = sums[i].times(Vector::splat(isa, alpha));
                        if beta != T::ZERO {
                            result = result
                                .plus_product(Vector::splat(isa, beta), Vector::load(isa, to));
                        }
                        result.store(isa, to);
                    }
                }
            }
        }
    }
}
