//! Reductions on the CPU.
//!
//! [`kernel`], [`rows`], [`twins`] or [`across`] folds a matrix into states, and [`states`] merges and finishes those. [`dense`] hands
//! them rows of adjacent elements, and [`stacks`] small matrices, as [`streams`]. Any other job gets a [`form`], is cut up by
//! [`tiling`] and run by [`tiles`], with a [`worker`] on each thread.
//! The reducer fixes the number of lanes and the layouts fix the rest, so neither the instruction
//! set nor the threads can change a result.

mod across;
mod ahead;
mod axes;
mod batches;
mod bytewise;
mod columns;
pub(super) mod dense;
mod form;
mod hoisted;
mod inputs;
mod kernel;
mod rows;
mod scan;
mod sort;
mod spilled;
mod stacks;
mod states;
mod streams;
mod tiles;
mod tiling;
pub(super) mod top;
mod turns;
mod twins;
mod worker;

pub(crate) use columns::{bytes_for_columns, reduce_columns};
pub(crate) use kernel::{LEAST_RUN, carried, lanes_between};
pub(crate) use sort::Selector;
pub(crate) use states::{REGISTER_LANES, Results, States, finish_rows, machine};

use crate::cpu::isa::Supported;
use crate::cpu::stream::Stream;
use crate::device::fold::{Fold, Reducer};
use crate::device::reduce::{ReduceBackend, ReduceJob, ScanJob, SortJob};
use crate::device::slots::{DTypes, Slots};
use crate::{Cpu, Element, Result};
use ahead::{Ahead, Aid};
use inputs::Inputs;
use kernel::{Direction, Kernel, Sweep};
use states::{Combine, Work};

// SAFETY: every output element belongs to a tile or a line, and each of those is run.
unsafe impl ReduceBackend for Cpu {
    #[inline]
    unsafe fn reduce<F: Fold>(&self, fold: &F, job: &ReduceJob<'_>) -> Result<()> {
        assert!(job.inputs.len() == F::FACTS.loads);
        let (loops, isa) = (Loops::of(fold), Supported::current()?);
        // SAFETY: the loops are those of the fold, for whose job the caller vouches.
        unsafe {
            if const { hoisted::suits::<F>() }
                && let Some(outcome) = hoisted::run(fold, &loops, isa, job)
            {
                return outcome;
            }
            run_job(&loops, isa, job)
        }
    }

    #[inline]
    unsafe fn scan(&self, job: &ScanJob) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { scan::run(job) }
    }

    unsafe fn sort<T: Element>(&self, job: &SortJob<'_>) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { sort::run::<T>(job) }
    }
}

/// # Safety
/// The job is valid for the loops.
#[inline]
unsafe fn run_job(loops: &Loops<'_>, isa: Supported, job: &ReduceJob<'_>) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        if let Some(rows) = &dense::of(job, loops) {
            dense::run(loops, isa, job, rows);
            Ok(())
        } else {
            run_others(loops, isa, job)
        }
    }
}

/// Runs a job that is not dense rows.
///
/// # Safety
/// The job is valid for the loops.
#[inline(never)]
unsafe fn run_others(loops: &Loops<'_>, isa: Supported, job: &ReduceJob<'_>) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        let Some((lines, rows)) = &stacks::of(job, loops) else {
            return tiles::run(loops, isa, job);
        };
        stacks::run(loops, isa, job, *lines, rows);
    }
    Ok(())
}

/// The loops of a fold, with its type erased, and what their callers need to know.
#[derive(Clone, Copy)]
struct Loops<'a> {
    kernel: &'a dyn Kernel,
    combine: Combine,
    /// [`Reducer::LANES`].
    lanes: usize,
    /// Many rows shorter than this are transposed, since merging the lanes of each would take longer.
    shortest_row: usize,
    /// Roughly, the instructions for each element.
    cost: u32,
    /// See [`kernel::waits_for_memory`].
    waits_for_memory: bool,
    /// Whether it has the [`spilled`] route, which takes one tile at a time.
    spills: bool,
    /// See [`turns::are_compiled`].
    can_take_turns: bool,
    /// Whether [`across::is_compiled`] for the widest back end.
    can_go_across: bool,
    /// Whether it loses accuracy in one long run, and so keeps the lanes along a line if it can.
    prefers_short_runs: bool,
    is_indexed: bool,
    /// Whether it calls a user's closure, which must see each element once.
    calls_host: bool,
    /// Whether it [suits](bytewise::suits) byte lanes.
    is_bytewise: bool,
    /// [`Reducer::DECISIVE`], unless it calls a closure.
    decisive: Option<bool>,
    /// The types in a state.
    slots: fn() -> DTypes,
    state_bytes: usize,
    /// The size of one of each of the reducer's results, together.
    result_bytes: usize,
}

impl<'a> Loops<'a> {
    #[inline(always)]
    fn of<F: Fold<Reducer = R>, R: Reducer>(fold: &'a F) -> Self {
        Self {
            kernel: fold,
            combine: states::combine::<R>,
            lanes: R::LANES,
            shortest_row: const { shortest_row::<R>() },
            cost: F::FACTS.cost.saturating_add(R::COST),
            waits_for_memory: const { kernel::waits_for_memory::<F>() },
            spills: const { spilled::suits::<F>() },
            can_take_turns: const { turns::are_compiled::<F>() },
            can_go_across: const { across::is_compiled::<F, R>(REGISTER_LANES) },
            prefers_short_runs: R::PEEKS,
            is_indexed: R::IS_INDEXED,
            calls_host: F::FACTS.calls_host,
            is_bytewise: const { bytewise::suits::<F, R>() },
            decisive: if F::FACTS.calls_host { None } else { R::DECISIVE },
            slots: R::State::dtypes,
            state_bytes: R::State::BYTES,
            result_bytes: R::Output::BYTES,
        }
    }

    /// The results of a job, which pass through `array`.
    #[inline]
    fn results<'j>(&self, job: &ReduceJob<'j>, array: States) -> Results<'j> {
        Results {
            array,
            divisors: job.divisors,
            is_unrounded: output_bytes(job) != self.result_bytes,
        }
    }

    /// # Safety
    /// Both arrays have room for so many states. They may overlap.
    unsafe fn copy_states(&self, len: usize, mut from: States, mut to: States) {
        for size in (self.slots)().iter().map(|dtype| dtype.size()) {
            // SAFETY: the caller's promise.
            unsafe { from.next_slot(size).copy_to(to.next_slot(size), len * size) };
        }
    }

    /// Runs the loop on a matrix, or on its parts if they take turns.
    ///
    /// # Safety
    /// As [`Kernel::sweep`]. With turns, the states of a single row have room for each part.
    #[inline(always)]
    unsafe fn sweep(&self, isa: Supported, streams: &[Stream], sweep: &Sweep) {
        // SAFETY: passed on from the caller.
        unsafe {
            match sweep.aid {
                Aid::Turns(turns) => turns::sweep(self, isa, streams, sweep, turns),
                _ => self.kernel.sweep(isa, streams, sweep),
            }
        }
    }

    /// The states that [`reduce_rows`](Self::reduce_rows) needs for a matrix, and their bytes.
    #[inline]
    fn room_for_rows(&self, [rows, columns]: [usize; 2]) -> (usize, usize) {
        let capacity = Direction::AlongRows.levels(rows, columns, self.lanes) * rows * self.lanes;
        (capacity, capacity * self.state_bytes)
    }

    /// Gives a result for each row of a matrix.
    ///
    /// # Safety
    /// There is a stream for each load and then for any store, valid over the matrix, which is not
    /// empty, and is padded to `lanes` columns. `states` has [room](Self::room_for_rows) for it, and the
    /// results for its rows, rounded up to a whole register.
    #[inline]
    unsafe fn reduce_rows(
        &self,
        isa: Supported,
        streams: &[Stream],
        shape @ [rows, _]: [usize; 2],
        aid: Aid,
        states: States,
        results: Results<'_>,
    ) {
        let sweep = Sweep::new(shape, Direction::AlongRows, states, aid);
        // SAFETY: the caller's promise.
        unsafe {
            self.sweep(isa, streams, &sweep);
            (self.combine)(isa, &sweep.states, &Work::FinishRows { len: rows, results });
        }
    }
}

/// See [`Loops::shortest_row`].
const fn shortest_row<R: Reducer>() -> usize {
    match (R::State::COUNT, R::Input::BYTES) {
        // Transposed, a row would be one long run.
        _ if R::PEEKS => R::LANES,
        (2.., _) => 128,
        // Narrow elements are cheap to transpose, even if their states are wide and so have fewer lanes.
        (_, ..=4) => kernel::MOST_STATES,
        _ => R::LANES,
    }
}

/// The size of one element of each input, together.
#[inline]
fn input_bytes(job: &ReduceJob<'_>) -> usize {
    job.inputs.iter().map(|input| input.dtype.size()).sum()
}

/// The size of one element of each output, together.
#[inline]
fn output_bytes(job: &ReduceJob<'_>) -> usize {
    job.outputs.iter().map(|output| output.dtype.size()).sum()
}
