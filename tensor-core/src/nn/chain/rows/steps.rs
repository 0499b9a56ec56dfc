//! What each kind of step does in a turn.

use super::along::{Along, Columns};
use super::turn::{Passes, RunEnd, Turn, runs};
use crate::cpu::pass::Pass;
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::{Regs, Slots};
use crate::engine::nodes::Store;
use crate::engine::scope::Root;
use crate::reduce::cpu::{LEAST_RUN, Results, States, finish_rows, lanes_between, machine};
use crate::{Element, Float, Node};
use std::marker::PhantomData;
use tensor_ir::lanes::{Scalar, Simd, opaque};
use tensor_ir::{Machine, op};

/// Where the parts of some steps begin.
#[derive(Clone, Copy)]
pub struct Cursor<'t> {
    pub turn: &'t Turn,
    pub streams: &'t [Stream],
    pub lag: usize,
    pub states: *mut u8,
    /// The elements in a pass.
    pub lanes: usize,
}

impl Cursor<'_> {
    /// The rows of the first step.
    #[inline(always)]
    pub fn rows(self) -> usize {
        self.turn.rows_by_lag[self.lag]
    }

    #[inline(always)]
    pub fn after<A: RowSteps>(self) -> Self {
        Self {
            // SAFETY: each step has its streams.
            streams: unsafe { self.streams.get_unchecked(A::STREAMS..) },
            lag: self.lag + A::REDUCTIONS,
            states: self.states.wrapping_add(self.turn.capacity * A::STATE_BYTES),
            ..self
        }
    }
}

/// Some steps of a chain, as parts of a turn. Each method does nothing by default.
///
/// # Safety
/// For every method, the cursor is that of a valid turn, and is at these steps.
pub trait RowSteps: Copy + Sync {
    /// Their operands.
    const STREAMS: usize;
    const REDUCTIONS: usize = 0;
    /// How many of them write whole rows.
    const RESULTS: usize = 0;
    /// The size of one state of each reduction, together.
    const STATE_BYTES: usize = 0;
    /// The columns and the states of a run of passes.
    type Run<S: Simd>: Copy;

    /// Computes values for each row.
    #[inline(always)]
    unsafe fn map_lines<S: Simd>(&self, _: S, _: Cursor<'_>) {}

    /// Writes the ends of rows, which whole passes would miss.
    #[inline(always)]
    unsafe fn write_ends<S: Simd>(&self, _: S, _: Cursor<'_>) {}

    /// Takes each step by itself through the columns that are not [shared](Turn::shared).
    #[inline(always)]
    unsafe fn run_apart<S: Simd>(&self, _: S, _: Cursor<'_>) {}

    /// An empty run in a row.
    unsafe fn begin<S: Simd>(&self, isa: S, at: Cursor<'_>, row: usize) -> Self::Run<S>;

    /// Does the lanes from one row and column.
    #[inline(always)]
    unsafe fn pass<S: Simd>(
        &self,
        _: S,
        _: Cursor<'_>,
        _at: [usize; 2],
        _: Passes,
        _: &mut Self::Run<S>,
    ) {
    }

    /// Merges a run into the states of its row.
    #[inline(always)]
    unsafe fn close<S: Simd>(_: S, _: Cursor<'_>, _: &Self::Run<S>, _: &RunEnd<S>) {}

    /// Turns the states of each row into results.
    #[inline(always)]
    unsafe fn finish<S: Simd>(_: S, _: Cursor<'_>) {}
}

/// In a row the later steps go first, because they read what is kept before it is replaced.
impl<A: RowSteps, B: RowSteps> RowSteps for (A, B) {
    const STREAMS: usize = A::STREAMS + B::STREAMS;
    const REDUCTIONS: usize = A::REDUCTIONS + B::REDUCTIONS;
    const RESULTS: usize = A::RESULTS + B::RESULTS;
    const STATE_BYTES: usize = A::STATE_BYTES + B::STATE_BYTES;
    type Run<S: Simd> = (A::Run<S>, B::Run<S>);

    #[inline(always)]
    unsafe fn map_lines<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        // SAFETY: passed on from the caller.
        unsafe {
            self.0.map_lines(isa, at);
            self.1.map_lines(isa, at.after::<A>());
        }
    }

    #[inline(always)]
    unsafe fn write_ends<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        // SAFETY: as above.
        unsafe {
            self.1.write_ends(isa, at.after::<A>());
            self.0.write_ends(isa, at);
        }
    }

    #[inline(always)]
    unsafe fn run_apart<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        // SAFETY: as above.
        unsafe {
            self.1.run_apart(isa, at.after::<A>());
            self.0.run_apart(isa, at);
        }
    }

    #[inline(always)]
    unsafe fn begin<S: Simd>(&self, isa: S, at: Cursor<'_>, row: usize) -> Self::Run<S> {
        // SAFETY: as above.
        unsafe { (self.0.begin(isa, at, row), self.1.begin(isa, at.after::<A>(), row)) }
    }

    #[inline(always)]
    unsafe fn pass<S: Simd>(
        &self,
        isa: S,
        at: Cursor<'_>,
        place: [usize; 2],
        passes: Passes,
        run: &mut Self::Run<S>,
    ) {
        // SAFETY: as above.
        unsafe {
            self.1.pass(isa, at.after::<A>(), place, passes, &mut run.1);
            self.0.pass(isa, at, place, passes, &mut run.0);
        }
    }

    #[inline(always)]
    unsafe fn close<S: Simd>(isa: S, at: Cursor<'_>, run: &Self::Run<S>, end: &RunEnd<S>) {
        // SAFETY: as above.
        unsafe {
            A::close(isa, at, &run.0, end);
            B::close(isa, at.after::<A>(), &run.1, end);
        }
    }

    #[inline(always)]
    unsafe fn finish<S: Simd>(isa: S, at: Cursor<'_>) {
        // SAFETY: as above.
        unsafe {
            A::finish(isa, at);
            B::finish(isa, at.after::<A>());
        }
    }
}

/// A map of whole rows.
#[derive(Clone, Copy)]
pub struct Whole<T, N>(pub Store<T, N, 0>);

impl<T: Element, N: Node> RowSteps for Whole<T, N> {
    const STREAMS: usize = N::FACTS.loads + 1;
    const RESULTS: usize = 1;
    type Run<S: Simd> = Columns;

    /// They overlap the rest, and come first: nothing may touch what has bypassed the cache, and what
    /// is kept is about to be replaced.
    #[inline(always)]
    unsafe fn write_ends<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        let (Turn { columns, lead, .. }, lanes) = (*at.turn, at.lanes);
        let is_ragged = !(columns - lead).is_multiple_of(lanes);
        let (mut end, ends) = (usize::from(lead == 0), 1 + usize::from(is_ragged));
        while end < ends {
            let (first, mut row) = (end * columns.saturating_sub(lanes), 0);
            while row < at.rows() {
                let mut part = 0;
                while part < lanes {
                    // SAFETY: each end is within the row or its padding.
                    unsafe {
                        self.pass(
                            isa,
                            at,
                            [row, first + part],
                            Passes::default(),
                            &mut self.begin(isa, at, row),
                        )
                    };
                    part += S::LANES;
                }
                row += 1;
            }
            end += 1;
        }
    }

    #[inline(always)]
    unsafe fn run_apart<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        let (Turn { columns, lead, shared, .. }, lanes) = (*at.turn, at.lanes);
        let end = (columns - lead) / lanes * lanes;
        if at.rows() > 0 && shared < end {
            // SAFETY: passed on from the caller.
            unsafe { runs::<_, _, false, false>(self, isa, at, shared..end) }
        }
    }

    #[inline(always)]
    unsafe fn begin<S: Simd>(&self, _: S, at: Cursor<'_>, row: usize) -> Columns {
        // SAFETY: passed on from the caller.
        unsafe { Columns::of(&self.0, at.streams, row) }
    }

    #[inline(always)]
    unsafe fn pass<S: Simd>(
        &self,
        isa: S,
        at: Cursor<'_>,
        [row, column]: [usize; 2],
        passes: Passes,
        columns: &mut Columns,
    ) {
        let place = [row, column + passes.lead];
        // SAFETY: the turn has this pass in the row, and aligned if it has to be.
        self.0.run(
            &unsafe { Along::new::<N>(isa, at.streams, *columns, place, passes.bypass_cache) },
            &Root,
        );
    }
}

/// Adds each value to the sum of its column.
#[derive(Clone, Copy)]
pub struct Accumulates<R, N>(pub N, pub PhantomData<R>);

impl<R: Float, N: Node> Accumulates<R, N> {
    /// # Safety
    /// As [`RowSteps::pass`].
    #[inline(always)]
    unsafe fn add<S: Simd>(
        &self,
        isa: S,
        at: Cursor<'_>,
        place: [usize; 2],
        columns: Columns,
        sum: S::Reg,
    ) -> S::Reg {
        // SAFETY: the caller's promise.
        let along = unsafe { Along::new::<N>(isa, at.streams, columns, place, false) };
        along.op::<op::Add, R>(&[sum, self.0.run(&along, &Root)])
    }

    /// # Safety
    /// The cursor is at this step.
    #[inline(always)]
    unsafe fn sums(at: Cursor<'_>, column: usize) -> *mut R {
        // SAFETY: the output follows the loads.
        unsafe { at.streams.get_unchecked(N::FACTS.loads).ptr.cast::<R>().wrapping_add(column) }
    }
}

impl<R: Float, N: Node> RowSteps for Accumulates<R, N> {
    const STREAMS: usize = N::FACTS.loads + 1;
    type Run<S: Simd> = Columns;

    /// It goes down the batch, so that the sums stay in registers.
    #[inline(always)]
    unsafe fn run_apart<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        let (Turn { columns, shared: mut nominal, .. }, m) = (*at.turn, machine(isa));
        while at.rows() > 0 && nominal < columns {
            let column = nominal.min(columns.saturating_sub(S::LANES));
            // SAFETY: these lanes are within each row or its padding, and the sums are initialised.
            unsafe {
                let (sums, mut row) = (Self::sums(at, column), 0);
                let mut sum = m.get::<R>(sums);
                while row < at.rows() {
                    sum = self.add(isa, at, [row, column], self.begin(isa, at, row), sum);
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
    unsafe fn begin<S: Simd>(&self, _: S, at: Cursor<'_>, row: usize) -> Columns {
        // SAFETY: passed on from the caller.
        unsafe { Columns::of(&self.0, at.streams, row) }
    }

    #[inline(always)]
    unsafe fn pass<S: Simd>(
        &self,
        isa: S,
        at: Cursor<'_>,
        place: [usize; 2],
        _: Passes,
        columns: &mut Columns,
    ) {
        // SAFETY: passed on from the caller.
        unsafe {
            let (m, sums) = (machine(isa), Self::sums(at, place[1]));
            m.put::<R>(sums, self.add(isa, at, place, *columns, m.get::<R>(sums)));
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
            self.0
                .run(&unsafe { Pass::new(isa, at.streams, N::FACTS.loads, row, 0, extent) }, &Root);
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

/// A reduction of each row, which may store its values too.
#[derive(Clone, Copy)]
pub struct Reduces<F>(pub F);

impl<F: Fold<Reducer = R>, R: Reducer> RowSteps for Reduces<F> {
    const STREAMS: usize = F::FACTS.loads + F::FACTS.stores + R::Output::COUNT;
    const REDUCTIONS: usize = 1;
    const STATE_BYTES: usize = R::State::BYTES;
    type Run<S: Simd> = (Columns, Regs<R::State, Pass<S>>);

    #[inline(always)]
    unsafe fn begin<S: Simd>(&self, isa: S, at: Cursor<'_>, row: usize) -> Self::Run<S> {
        // Such a run needs no beginning, no end and no positions.
        const { assert!(!R::PEEKS && !R::IS_INDEXED && R::RUN >= LEAST_RUN) };
        // SAFETY: passed on from the caller.
        (unsafe { Columns::of(&self.0, at.streams, row) }, R::identity(&machine(isa)))
    }

    #[inline(always)]
    unsafe fn run_apart<S: Simd>(&self, isa: S, at: Cursor<'_>) {
        let Turn { shared, columns, .. } = *at.turn;
        if at.rows() > 0 && shared < columns {
            // SAFETY: passed on from the caller.
            unsafe { runs::<_, _, false, false>(self, isa, at, shared..columns) }
        }
    }

    #[inline(always)]
    unsafe fn pass<S: Simd>(
        &self,
        isa: S,
        at: Cursor<'_>,
        place: [usize; 2],
        _: Passes,
        (columns, run): &mut Self::Run<S>,
    ) {
        // SAFETY: passed on from the caller.
        let along = unsafe { Along::new::<F>(isa, at.streams, *columns, place, false) };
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
            finish_rows::<R, S>(
                isa,
                States::new(at.states, at.turn.capacity),
                at.lanes,
                at.rows(),
                results,
            );
        }
    }
}
