//! The fused loop of a light formula with a column beside narrow rows, which it spreads in registers.
//!
//! The other operands are one long row. As many passes as there are columns take as many rows as a
//! pass has lanes, and each such *period* permutes its register of the column alike.

use super::fused::Fused;
use super::grid::Grid;
use super::isa::Supported;
use super::light::{self, LightKernel, MOST_STREAMS, Streams, moved, run_pass, source_size};
use super::matrices::Matrices;
use super::stream::Stream;
use super::{gathered, masked, pool};
use crate::Node;
use crate::engine::node::Facts;
use std::mem::MaybeUninit;
use tensor_ir::Type;
use tensor_ir::lanes::{Simd, Task, opaque};

/// The most columns of an update that are not whole passes. Other rows gain only below half as many.
const WIDEST: usize = 64;
/// The most bytes in a row of a plain copy, which otherwise needs no loop.
const WIDEST_COPY: usize = 32;
/// The most bytes in a row on AVX-512, which borrows this loop from AVX2. Its [masked] loop is faster at wider
/// rows, and in an update only at those that fill a register.
const WIDEST_MASKED: usize = 56;
/// A job of fewer rows or elements does not repay making the order.
const FEWEST_ROWS: usize = 64;
const SMALLEST: usize = 2 << 10;
/// The lanes of a back end that permutes.
const LANES: usize = 8;

/// The periods in a *band*, which the loop takes side by side, for elements of so many bytes. One register
/// takes less time than the loop's own instructions.
#[inline(always)]
const fn abreast(size: usize) -> usize {
    if size == 4 { 2 } else { 1 }
}

/// One call of the loop.
#[derive(Clone, Copy)]
pub struct Spread {
    bands: usize,
    /// The elements in a period: whole passes.
    len: usize,
    /// What [`Simd::permute`] is given for each pass of a period in turn.
    order: *const i32,
    /// Whether the column is the node's first load, rather than its second.
    is_first: bool,
}

/// The loop of some node, with the node's type erased.
pub trait SpreadingKernel: Sync {
    /// # Safety
    /// As [`Kernel::run_loop`](super::kernel::Kernel::run_loop), on a back end that permutes, and the node
    /// [`suits`](light::suits). The streams have a row for each band, and the column has a pass for each period in that.
    unsafe fn run_spreading(&self, isa: Supported, streams: &Streams, spread: &Spread);
}

impl<N: Node> SpreadingKernel for N {
    unsafe fn run_spreading(&self, isa: Supported, streams: &Streams, spread: &Spread) {
        // SAFETY: the caller's promise is what the task requires.
        unsafe { isa.enter_simd(Fused::<Spreading, _>::of(self), streams, spread) }
    }
}

enum Spreading {}

impl<N: Node> Task for Fused<Spreading, N> {
    type Shared = Streams;
    type Own = *const Spread;
    type Output = ();

    const ALIGNS_FRAME: bool = false;

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, first: &Streams, spread: Self::Own) {
        if const { S::PERMUTES } {
            assert!(S::LANES == LANES);
            // SAFETY: passed on from the caller.
            unsafe {
                if const { N::FACTS.is_wide } {
                    sweep::<_, _, i64>(&self.node, isa, *first, *spread);
                } else {
                    sweep::<_, _, i32>(&self.node, isa, *first, *spread);
                }
            }
        }
    }
}

/// # Safety
/// As [`SpreadingKernel::run_spreading`], for a column whose elements are as large as `T`.
#[inline(always)]
unsafe fn sweep<N: Node, S: Simd, T: Type>(node: &N, isa: S, mut streams: Streams, spread: Spread) {
    let Spread { mut bands, len, order, is_first } = spread;
    // SAFETY: the caller vouches for each pass of each band.
    unsafe {
        while bands > 0 {
            let [source, other, last] = streams;
            let (from, second) = (source.ptr.cast::<T>(), abreast(size_of::<T>()) - 1);
            let values = [isa.load::<T>(from), isa.load::<T>(from.add(second * LANES))];
            let mut column = 0;
            loop {
                let order = order.byte_add(column * size_of::<T>());
                let passes =
                    [isa.permute::<T>(values[0], order), isa.permute::<T>(values[1], order)];
                let mut period = 0;
                while period <= second {
                    let (at, value) = (column + period * len, passes[period]);
                    if const { N::FACTS.loads == 1 } || is_first {
                        run_pass::<_, _, 0>(node, isa, [other, last], at, value);
                    } else {
                        run_pass::<_, _, 1>(node, isa, [other, last], at, value);
                    }
                    period += 1;
                }
                // Unrolling would only make it larger.
                column = opaque(column + LANES);
                if column == len {
                    break;
                }
            }
            (streams, bands) = (moved(&streams, 1, 0), bands - 1);
        }
    }
}

/// Runs the job if it suits the loop, and says whether it did. `streams` is room for its streams.
///
/// # Safety
/// The matrices are the operands of a valid job for their program, which has these facts.
#[inline(always)]
pub unsafe fn run(matrices: &Matrices<'_>, facts: &Facts, streams: &mut [Stream]) -> bool {
    let Matrices { program, shape: [rows, columns], .. } = *matrices;
    let size = source_size(facts);
    let widest = match program.can_repeat {
        _ if program.is_copy => WIDEST_COPY / size,
        true if program.isa.has_parts() => WIDEST_MASKED / size,
        false if program.isa.has_parts() && columns == masked::LANES => 0,
        false if program.is_ragged(columns) => WIDEST,
        _ => WIDEST / 2 - 1,
    };
    let suits = (2..=widest).contains(&columns)
        && rows >= FEWEST_ROWS
        && rows * columns >= SMALLEST
        && program.isa.at_most_avx2().permutes();
    match program.light {
        // SAFETY: passed on from the caller.
        Some(kernel) if suits => unsafe { run_narrow(matrices, kernel, size, streams) },
        _ => false,
    }
}

/// # Safety
/// As [`run`], for the program's loop, on a processor with a back end that permutes. `size` is its [`source_size`].
#[inline(never)]
unsafe fn run_narrow(
    matrices: &Matrices<'_>,
    kernel: &dyn LightKernel,
    size: usize,
    streams: &mut [Stream],
) -> bool {
    let Matrices { program, grids, shape: [rows, columns], .. } = *matrices;
    let Some((position, ordered @ [column, other, last])) = light::ordered(program, grids) else {
        return false;
    };
    if (column.size, column.down, column.across) != (size, 1, 0)
        || [other.down, last.down] != [columns as isize; 2]
    {
        return false;
    }
    let mut room = Order([MaybeUninit::uninit(); _]);
    let (order, height) = (room.fill(size, columns), abreast(size) * LANES);
    let bands = rows >> height.ilog2();
    let left = rows - bands * height;
    pool::share(bands, pool::estimate(rows * columns, program.cost), &|bands| {
        let stream = |grid: Grid| {
            grid.starting_at(bands.start * height, 0).in_place().with_rows_apart(height, 0)
        };
        let (len, order, is_first) = (LANES * columns, order.as_ptr(), position == 0);
        let spread = Spread { bands: bands.len(), len, order, is_first };
        // SAFETY: each band is in the job, and is run once.
        unsafe { kernel.run_spreading(program.isa.at_most_avx2(), &ordered.map(stream), &spread) };
    });
    if left > 0 {
        let rest: [_; MOST_STREAMS] =
            std::array::from_fn(|k| grids[k.min(grids.len() - 1)].starting_at(rows - left, 0));
        let (grids, shape) = (&rest[..grids.len()], [left, columns]);
        // SAFETY: these are the rows that are left.
        unsafe { gathered::run_matrices(&Matrices { grids, shape, ..*matrices }, streams) };
    }
    true
}

/// Room for a [`Spread::order`], and for a register more.
#[repr(align(32))]
struct Order([MaybeUninit<i32>; LANES * (2 * WIDEST + 1)]);

impl Order {
    /// Gives that of a column with elements of `size` bytes.
    fn fill(&mut self, size: usize, columns: usize) -> &[i32] {
        let (words, row_len) = (size / 4, columns * size / 4);
        for row in 0..LANES {
            let entries: [_; LANES] = std::array::from_fn(|lane| {
                let word = (row * words + (lane & (words - 1))) as i32;
                MaybeUninit::new(if word < LANES as i32 { word } else { word | i32::MIN })
            });
            // The next row overwrites what is past this one.
            for start in (row * row_len..(row + 1) * row_len).step_by(LANES) {
                self.0[start..][..LANES].copy_from_slice(&entries);
            }
        }
        // SAFETY: each row was written.
        unsafe { self.0[..LANES * row_len].assume_init_ref() }
    }
}
