//! The fused loop for rows that one register holds, on a back end that can mask its loads and stores.
//!
//! Such rows would otherwise be copied, to be padded to a pass or to be joined.

use super::fused::Fused;
use super::grid::Grid;
use super::isa::Supported;
use super::matrices::Matrices;
use super::pass::{Pass, compute_by_pass};
use super::pool;
use super::stream::{Extent, Steps, Stream, shift};
use crate::Node;
use crate::engine::job::PerOperand;
use crate::engine::node::{Evaluator, Facts};
use crate::engine::raw::RawView;
use crate::engine::scope::Root;
use std::any::Any;
use tensor_ir::Type;
use tensor_ir::lanes::{Simd, Task, opaque, rarely};

/// The most columns in a row: the lanes of a back end that has parts.
pub const LANES: usize = 16;

/// Whether a formula has this loop.
pub const fn suits(facts: &Facts) -> bool {
    !facts.calls_host
}

/// The loop of some node, with the node's type erased.
pub trait MaskedKernel: Sync {
    /// # Safety
    /// As [`Kernel::run_loop`](super::kernel::Kernel::run_loop) for at least one row, which needs no
    /// padding and is at most a register. The back end [has parts](Supported::has_parts). An input
    /// with a step of 0 has one element for each row.
    unsafe fn run_masked(&self, isa: Supported, streams: &[Stream], rows: usize, columns: usize);
}

impl<N: Node> MaskedKernel for N {
    #[inline]
    unsafe fn run_masked(&self, isa: Supported, streams: &[Stream], rows: usize, columns: usize) {
        // SAFETY: the caller's promise is what the task requires.
        unsafe { isa.enter_simd(Fused::<Masked, _>::of(self), streams, (rows, columns)) }
    }
}

/// Runs a few adjacent elements, a register at a time.
///
/// # Safety
/// As [`MaskedKernel::run_masked`], for one row of any length but 0.
#[inline]
pub unsafe fn run_flat(
    kernel: &dyn MaskedKernel,
    isa: Supported,
    streams: &mut [Stream],
    len: usize,
) {
    // `shifted` would move the streams twice for each register, which takes up to a third longer.
    let mut done = 0;
    // SAFETY: the parts are the row, and each is at most a register.
    unsafe {
        kernel.run_masked(isa, streams, 1, len.min(LANES));
        while done + LANES < len {
            shift(streams, 0, LANES);
            done += LANES;
            kernel.run_masked(isa, streams, 1, (len - done).min(LANES));
        }
    }
    if done > 0 {
        shift(streams, 0, done.wrapping_neg());
    }
}

/// Whether the loop beats the routes that join the rows of a job, some of which they would copy.
#[inline]
fn pays(cost: u32, [rows, columns]: [usize; 2], has_copies: bool) -> bool {
    /// In the units of [`pool::estimate`], as are the costs of a row and of a joined element.
    const JOINING: usize = 3000;
    let cost = cost as usize;
    let (row, element) = ((6 * cost).max(32), cost / 4 + if has_copies { 4 } else { 1 });
    rows.saturating_mul(row.saturating_sub(columns * element)) <= JOINING
}

/// Runs the job if it suits the loop, and says whether it did.
///
/// # Safety
/// The matrices are the operands of a valid job for their program, and the streams are those in place.
#[inline(never)]
pub unsafe fn run(matrices: &Matrices<'_>, kernel: &dyn MaskedKernel, streams: &[Stream]) -> bool {
    let Matrices { program, grids, shape: shape @ [rows, columns], is_small, .. } = *matrices;
    let mut has_copies = false;
    for (position, grid) in grids.iter().enumerate() {
        let is_updated = position >= program.inputs && program.reads(position);
        // A load would wait for the store of the row before, though their masks keep them apart.
        if !matches!(grid.across, 0 | 1)
            || (is_updated && grid.down.unsigned_abs() < LANES && rows > 4)
        {
            return false;
        }
        has_copies |= grid.down != 0 && (grid.down, grid.across) != (columns as isize, 1);
    }
    if !pays(program.cost, shape, has_copies) {
        return false;
    }
    // SAFETY: passed on from the caller, and each row is run once.
    unsafe {
        if is_small {
            kernel.run_masked(program.isa, streams, rows, columns);
        } else {
            pool::share(rows, pool::estimate(rows * LANES, program.cost), &|rows| {
                let from = |grid: &Grid| grid.starting_at(rows.start, 0).in_place();
                let streams = PerOperand::from_iter(grids.iter().map(from));
                kernel.run_masked(program.isa, &streams, rows.len(), columns);
            });
        }
    }
    true
}

enum Masked {}

impl<N: Node> Task for Fused<Masked, N> {
    type Shared = [Stream];
    type Own = (usize, usize);
    type Output = ();

    const ALIGNS_FRAME: bool = N::FACTS.long_ops > 0;

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, streams: &[Stream], (rows, columns): Self::Own) {
        if const { S::HAS_PARTS } {
            assert!(S::LANES == LANES);
            let (mut row, extent) = (0, Extent::new(rows, columns, Steps::Spread));
            loop {
                // SAFETY: the caller vouches for this row, and only its lanes are touched.
                let pass = unsafe { Pass::new(isa, streams, N::FACTS.loads, row, 0, extent) };
                self.node.run(&Row { pass, isa, row, columns }, &Root);
                row += 1;
                // Unrolling would only make it larger.
                if opaque(row) == rows {
                    break;
                }
            }
        }
    }
}

/// Evaluates a node for one row.
struct Row<S> {
    pass: Pass<S>,
    isa: S,
    row: usize,
    columns: usize,
}

impl<S: Simd> Row<S> {
    /// # Safety
    /// The stream is one of the loop's, and is readable.
    #[inline(always)]
    unsafe fn read<T: Type>(&self, stream: Stream) -> S::Reg {
        // SAFETY: the caller's promise.
        unsafe { self.isa.load_part::<T>(stream.at(self.row, 0).cast(), self.columns) }
    }
}

compute_by_pass!(Row);

impl<'n, S: Simd> Evaluator<'n> for Row<S> {
    #[inline(always)]
    fn load<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) -> S::Reg {
        // SAFETY: nodes load in the order that their streams were collected.
        unsafe {
            let stream = *self.pass.next_input();
            if stream.step == 0 {
                rarely();
                self.pass.get::<T>([*stream.at(self.row, 0).cast::<T>(); LANES].as_ptr())
            } else {
                self.read::<T>(stream)
            }
        }
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> S::Reg {
        self.pass.scalar::<T>(word)
    }

    #[inline(always)]
    fn old<T: Type>(&self, output: usize) -> S::Reg {
        // SAFETY: an output that is read is readable.
        unsafe { self.read::<T>(self.pass.output::<T>(output)) }
    }

    #[inline(always)]
    fn store<T: Type>(&self, output: usize, value: S::Reg) {
        // SAFETY: the output is writable.
        unsafe {
            let to = self.pass.output::<T>(output).at(self.row, 0);
            self.isa.store_part::<T>(to.cast(), self.columns, value);
        }
    }

    fn host<A: Type, B: Type, F>(&self, _: &'n F, _: S::Reg) -> S::Reg {
        unreachable!("a formula with a closure does not suit")
    }
}
