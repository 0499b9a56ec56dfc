//! Reduces the last axes of row-major inputs, or the rows of small matrices, which needs no plan and no tiles.

use super::batches::Batches;
use super::form::TILE;
use super::kernel::Direction;
use super::states::{REGISTER_LANES, Results, States};
use super::streams::{Rows, Streams, are_dense, push_streams, with_padding};
use super::turns::{self, Turns};
use super::{Ahead, Aid, Inputs, Loops, input_bytes};
use crate::Result;
use crate::cpu::isa::Supported;
use crate::cpu::repertoire::LONG_FROM;
use crate::cpu::scratch::with_scratch;
use crate::cpu::stream::Stream;
use crate::device::fold::{Fold, Reducer};
use crate::device::reduce::ReduceJob;
use crate::device::slots::{Slots, Source};
use crate::engine::raw::RawView;
use std::ops::Range;
use tensor_ir::Type;

/// The most rows in one call of the loop.
const BATCH: usize = 64;
/// The most elements in several rows from memory. The loop fetches a whole batch ahead of itself,
/// which the first-level cache must hold, and longer rows would take turns in the loop.
const FAR_BATCH: usize = 4 << 10;
/// The most bytes of rows that are copied to be padded, beside the stack that states take.
const MOST_PADDED_BYTES: usize = 8 << 10;

/// The rows, if each result comes from one and they suit the loops. A
/// row longer than a tile may be worth sharing among threads.
#[inline]
pub(super) fn of<'a>(job: &ReduceJob<'a>, loops: &Loops<'_>) -> Option<Rows<'a>> {
    let results = &job.outputs[0].layout;
    let kept = results.shape().iter().zip(job.shape).take_while(|(own, whole)| own == whole);
    // Tiles transpose narrow rows that outnumber their columns, and so sum them in another order.
    let is_transposed = job.count < loops.shortest_row && results.len() > job.count;
    let suits = job.count <= TILE
        && !is_transposed
        && (job.count >= loops.lanes
            || job.len().saturating_mul(input_bytes(job)) <= MOST_PADDED_BYTES)
        && kept.map(|(len, _)| len).product::<usize>() == results.len()
        && job.outputs.iter().all(|view| view.layout.is_row_major());
    if !suits {
        return None;
    }
    Rows::dense(job, job.count).or_else(|| Rows::broadcast(job, job.count, loops.lanes))
}

/// # Safety
/// The job is valid for the loops, and is [`of`] these rows.
#[inline(never)]
pub(super) unsafe fn run(loops: &Loops<'_>, isa: Supported, job: &ReduceJob<'_>, all: &Rows<'_>) {
    let (units, inputs) = (job.outputs[0].layout.len(), Inputs::of(job));
    let turns = Turns::of(loops, inputs, job.count).filter(|_| units >= turns::MANY_ROWS);
    let is_far = inputs.are_far(job.count) && loops.cost < LONG_FROM;
    let batch = match turns {
        Some(_) => turns::rows(job.count),
        None => (if is_far { FAR_BATCH } else { TILE } / job.count).clamp(1, BATCH),
    };
    let batch = batch.min(units);
    let (capacity, _) = loops.room_for_rows([batch, job.count]);
    let aid = Aid::of(turns, || Ahead::pays_for(loops, inputs, Direction::AlongRows, job.count));
    let work = |rows: Range<usize>, states: States, results: Results<'_>| {
        let shape = [rows.len(), job.count];
        // SAFETY: these rows are in each operand, and the arrays were sized for a batch.
        unsafe {
            all.with_streams(
                isa,
                rows,
                #[inline(always)]
                move |streams| {
                    let aid = aid.with(|| Ahead::of_matrix(loops, streams.iter().copied(), shape));
                    reduce_rows(loops, isa, streams, shape, aid, states, results);
                },
            );
        }
    };
    // SAFETY: passed on from the caller.
    unsafe { Batches { units, batch, width: 1, capacity, aid }.run(loops, job, inputs, work) }
}

/// Reduces all of a few adjacent elements, if that is what the inputs are, and says whether they
/// were. Each word gets a result in its compute type. Making a job would take as long as the loop.
///
/// # Safety
/// The inputs are those of the fold, are on the CPU, and broadcast to a shape of `count` elements.
#[inline(always)]
pub(in crate::reduce) unsafe fn whole<F: Fold<Reducer = R>, R: Reducer>(
    fold: &F,
    inputs: &[&RawView],
    count: usize,
    divisors: &[f64],
    words: &mut [u64],
) -> Result<bool> {
    let inputs = &inputs[..F::FACTS.loads];
    if !(1..=TILE).contains(&count) || !are_dense(inputs, count) {
        return Ok(false);
    }
    let (loops, isa, mut streams) = (Loops::of(fold), Supported::current()?, Streams::new());
    push_streams(&mut streams, inputs, 0, count);
    let (capacity, state_bytes) = loops.room_for_rows([1, TILE]);
    with_scratch(
        state_bytes + REGISTER_LANES * size_of::<u64>() * R::Output::COUNT,
        #[inline(always)]
        |scratch| {
            let array = States::new(scratch.wrapping_add(state_bytes), REGISTER_LANES);
            let (states, results) =
                (States::new(scratch, capacity), Results { array, divisors, is_unrounded: true });
            // SAFETY: the inputs are one row, and the arrays were sized for the longest.
            unsafe {
                reduce_rows(&loops, isa, &mut streams, [1, count], Aid::None, states, results)
            };
            R::Output::read(&mut Firsts(array, words.iter_mut()));
        },
    );
    Ok(true)
}

/// As [`Loops::reduce_rows`], for rows that follow each other and may be narrower than a pass.
///
/// # Safety
/// As that, but no padding is needed.
#[inline(always)]
unsafe fn reduce_rows(
    loops: &Loops<'_>,
    isa: Supported,
    streams: &mut [Stream],
    [rows, columns]: [usize; 2],
    aid: Aid,
    states: States,
    results: Results<'_>,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        if columns >= loops.lanes {
            loops.reduce_rows(isa, streams, [rows, columns], aid, states, results);
        } else {
            let loops = *loops;
            with_padding(streams, rows * columns, loops.lanes, &move |streams| {
                loops.reduce_rows(isa, streams, [rows, columns], Aid::None, states, results)
            });
        }
    }
}

/// Copies the first result of each slot to a word. Its maker has written those results.
struct Firsts<'a>(States, std::slice::IterMut<'a, u64>);

impl Source<()> for Firsts<'_> {
    #[inline(always)]
    fn take<T: Type>(&mut self) {
        let size = const { T::DTYPE.compute().size() };
        let word: *mut u64 = self.1.next().expect("there is a word for each result");
        // SAFETY: see the type. No element is larger than a word.
        unsafe { self.0.next_slot(size).copy_to_nonoverlapping(word.cast(), size) };
    }

    fn absent(&mut self) {}
}
