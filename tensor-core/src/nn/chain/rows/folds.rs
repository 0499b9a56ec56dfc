//! The steps that combine values: along each row, or down each column.

use super::along::{Along, Row};
use super::steps::{Cursor, RowSteps};
use super::turn::{Passes, RunEnd, runs};
use crate::cpu::pass::Pass;
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::{Regs, Slots};
use crate::engine::scope::Root;
use crate::reduce::cpu::{LEAST_RUN, Results, States, finish_rows, lanes_between, machine};
use crate::{Float, Node};
use std::marker::PhantomData;
use tensor_ir::lanes::{Simd, opaque};
use tensor_ir::{Machine, op};

/// A reduction of each row, which may store its values too.
#[derive(Clone, Copy)]
pub struct Reduces<F>(pub F);

impl<F: Fold<Reducer = R>, R: Reducer> RowSteps for Reduces<F> {
    const STREAMS: usize = F::FACTS.loads + F::FACTS.stores + R::Output::COUNT;
    const REDUCTIONS: usize = 1;
    const IS_HEAVY: bool = F::FACTS.long_ops > 0 || F::FACTS.stores > 0;
    const STATE_BYTES: usize = R::State::BYTES;
    type Run<S: Simd> = (Row, Regs<R::State, Pass<S>>);

    #[inline(always)]
    unsafe fn begin<S: Simd>(&self, isa: S, at: Cursor<'_>, row: usize) -> Self::Run<S> {
        // Such a run needs no beginning, no end and no positions.
        const { assert!(!R::PEEKS && !R::IS_INDEXED && R::RUN >= LEAST_RUN) };
        // SAFETY: passed on from the caller.
        (unsafe { Row::of(&self.0, at.streams, row) }, R::identity(&machine(isa)))
    }

    #[inline(always)]
    unsafe fn run_apart<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        let (shared, columns) = (at.shared(), at.turn.columns);
        if at.rows() > 0 && shared < columns {
            // SAFETY: passed on from the caller.
            unsafe { runs::<_, _, false, false>(self, isa, at, shared..columns) }
        }
    }

    #[inline(always)]
    unsafe fn pass<S: Simd>(
        &self,
        isa: S,
        column: usize,
        _: Passes,
        (row, run): &mut Self::Run<S>,
    ) {
        // SAFETY: passed on from the caller.
        let along = unsafe { Along::new(isa, row, column, false) };
        *run = R::accumulate(&along.pass, *run, self.0.values(&along), along.literal::<i32>(0));
    }

    #[inline(always)]
    unsafe fn close<S: Simd>(
        isa: S,
        at: Cursor<'_>,
        &(_, mut run): &Self::Run<S>,
        end: &RunEnd<S>,
    ) {
        let (m, &RunEnd { mut top, level, mut carries, .. }) = (machine(isa), end);
        let states = States::new(at.states, at.turn.capacity);
        if end.is_tail {
            run = R::State::select(&m, end.counted, run, R::identity(&m));
        }
        // SAFETY: earlier runs wrote those levels, and there is room for one more.
        unsafe {
            while carries != 0 {
                (top, carries) = (top - level, carries & (carries - 1));
                run = R::merge(&m, states.skip(top).load::<R::State, S>(isa), run);
            }
            states.skip(top).store::<R::State, S>(isa, run);
        }
    }

    #[inline(always)]
    unsafe fn finish<S: Simd>(isa: S, at: Cursor<'_>) {
        // SAFETY: the results are the last streams, and a second is in the same scratch as the first.
        unsafe {
            let [first, last] =
                [R::Output::COUNT, 1].map(|k| *at.streams.get_unchecked(Self::STREAMS - k));
            let apart =
                last.ptr.offset_from_unsigned(first.ptr) / (R::Output::BYTES / R::Output::COUNT);
            let divisors = &[at.turn.columns as f64; 2];
            let results =
                Results { array: States::new(first.ptr, apart), divisors, is_unrounded: false };
            let states = States::new(at.states, at.turn.capacity);
            finish_rows::<R, S>(isa, states, at.lanes, at.rows(), results);
        }
    }
}

/// Adds each value to the sum of its column.
#[derive(Clone, Copy)]
pub struct Accumulates<R, N>(pub N, pub PhantomData<R>);

impl<R: Float, N: Node> Accumulates<R, N> {
    /// # Safety
    /// As [`RowSteps::pass`].
    #[inline(always)]
    unsafe fn add<S: Simd>(&self, isa: S, row: &Row, column: usize, sum: S::Reg) -> S::Reg {
        // SAFETY: the caller's promise.
        let along = unsafe { Along::new(isa, row, column, false) };
        along.op::<op::Add, R>(&[sum, self.0.run(&along, &Root)])
    }
}

impl<R: Float, N: Node> RowSteps for Accumulates<R, N> {
    const STREAMS: usize = N::FACTS.loads + 1;
    type Run<S: Simd> = Row;

    /// It goes down the batch, so that the sums stay in registers.
    #[inline(always)]
    unsafe fn run_apart<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        let (columns, mut nominal, m) = (at.turn.columns, at.shared(), machine(isa));
        while at.rows() > 0 && nominal < columns {
            let column = nominal.min(columns.saturating_sub(S::LANES));
            // SAFETY: these lanes are within each row or its padding, and the sums are initialised.
            unsafe {
                let (sums, mut row) = (self.begin(isa, at, 0).output().cast::<R>().add(column), 0);
                let mut sum = m.get::<R>(sums);
                while row < at.rows() {
                    sum = self.add(isa, &self.begin(isa, at, row), column, sum);
                    row = opaque(row + 1);
                }
                if column < nominal {
                    let is_new = lanes_between(isa, 0, [nominal - column, S::LANES]);
                    sum = m.select::<R>(is_new, sum, m.get::<R>(sums));
                }
                m.put::<R>(sums, sum);
            }
            nominal += S::LANES;
        }
    }

    #[inline(always)]
    unsafe fn begin<S: Simd>(&self, _: S, at: Cursor<'_>, row: usize) -> Row {
        // SAFETY: passed on from the caller.
        unsafe { Row::of(&self.0, at.streams, row) }
    }

    #[inline(always)]
    unsafe fn pass<S: Simd>(&self, isa: S, column: usize, _: Passes, row: &mut Row) {
        // SAFETY: passed on from the caller.
        unsafe {
            let (m, sums) = (machine(isa), row.output().cast::<R>().add(column));
            m.put::<R>(sums, self.add(isa, row, column, m.get::<R>(sums)));
        }
    }
}
