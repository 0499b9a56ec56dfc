//! The steps that write a value for each element, or for each row.

use super::along::{Along, Row};
use super::steps::{Cursor, RowSteps};
use super::turn::{Passes, Turn, runs, whole};
use crate::cpu::pass::Pass;
use crate::cpu::stream::{Extent, Steps};
use crate::engine::nodes::Store;
use crate::engine::scope::Root;
use crate::{Element, Node};
use tensor_ir::lanes::{Scalar, Simd};

/// A map of whole rows.
#[derive(Clone, Copy)]
pub struct Whole<T, N>(pub Store<T, N, 0>);

impl<T: Element, N: Node> RowSteps for Whole<T, N> {
    const STREAMS: usize = N::FACTS.loads + 1;
    const RESULTS: usize = 1;
    const IS_HEAVY: bool = N::FACTS.long_ops > 0;
    type Run<S: Simd> = Row;

    /// They overlap the rest, and come first: nothing may touch what has bypassed the cache, and what
    /// is kept is about to be replaced.
    #[inline(always)]
    unsafe fn write_ends<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        let (Turn { columns, lead, .. }, lanes) = (*at.turn, at.lanes);
        let is_ragged = !(columns - lead).is_multiple_of(lanes);
        // End 0 is the head, and end 1 the tail. One loop takes both, so as to be compiled once.
        let (mut end, ends) = (usize::from(lead == 0), 1 + usize::from(is_ragged));
        while end < ends {
            let (first, mut row) = (end * columns.saturating_sub(lanes), 0);
            while row < at.rows() {
                // SAFETY: each end is within the row or its padding.
                unsafe {
                    let (own, mut column) = (&mut self.begin(isa, at, row), first);
                    while column < first + lanes {
                        self.pass(isa, column, Passes::PLAIN, own);
                        column += S::LANES;
                    }
                }
                row += 1;
            }
            end += 1;
        }
    }

    #[inline(always)]
    unsafe fn run_apart<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        let end = whole(at.turn.columns, at.lanes);
        if at.rows() > 0 && !at.turn.is_shared && end > 0 {
            // SAFETY: passed on from the caller.
            unsafe { runs::<_, _, false, false>(self, isa, at, 0..end) }
        }
    }

    #[inline(always)]
    unsafe fn begin<S: Simd>(&self, _: S, at: Cursor<'_>, row: usize) -> Row {
        // SAFETY: passed on from the caller.
        unsafe { Row::of(&self.0, at.streams, row) }
    }

    #[inline(always)]
    unsafe fn pass<S: Simd>(&self, isa: S, column: usize, passes: Passes, row: &mut Row) {
        if passes.end == usize::MAX || column < passes.end {
            // SAFETY: this pass is in the row, and the turn has it aligned if it has to be.
            let along = unsafe { Along::new(isa, row, column + passes.lead, passes.bypass_cache) };
            self.0.run(&along, &Root);
        }
    }
}

/// A map of one value for each row. If it `IS_TEMPORARY`, so are its operands, which have room for
/// whole registers.
#[derive(Clone, Copy)]
pub struct Lines<T, N, const IS_TEMPORARY: bool>(pub Store<T, N, 0>);

impl<T: Element, N: Node, const IS_TEMPORARY: bool> Lines<T, N, IS_TEMPORARY> {
    /// # Safety
    /// As [`RowSteps`], and the operands have room for whole registers.
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        let (extent, mut row) = (Extent::new(1, usize::MAX, Steps::Adjacent), 0);
        while row < at.rows() {
            // SAFETY: the caller's promise.
            let pass = unsafe { Pass::new(isa, at.streams, N::FACTS.loads, row, 0, extent) };
            self.0.run(&pass, &Root);
            row += S::LANES;
        }
    }
}

impl<T: Element, N: Node, const IS_TEMPORARY: bool> RowSteps for Lines<T, N, IS_TEMPORARY> {
    const STREAMS: usize = N::FACTS.loads + 1;
    type Run<S: Simd> = ();

    #[inline(always)]
    unsafe fn map_lines<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        // SAFETY: passed on from the caller.
        unsafe { if IS_TEMPORARY { self.run(isa, at) } else { self.run(Scalar, at) } }
    }

    #[inline(always)]
    unsafe fn begin<S: Simd>(&self, _: S, _: Cursor<'_>, _: usize) {}
}
