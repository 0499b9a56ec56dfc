//! Takes a job to its kernel by the cheapest route.

use super::copy::{Strided, copy_box, cost_with_copies, dense_strides};
use super::flat::Program;
use super::isa::Supported;
use super::kernel::{LONG_FROM, pass_len, takes_spaced};
use super::matrices::{self, MOST_OPERANDS};
use super::scratch::with_scratch;
use super::stream::Stream;
use super::tiling::{Footprint, Tiling, is_strided};
use super::{Tuning, pool, tiles, turned};
use crate::engine::job::{Job, PerOperand};
use crate::engine::node::Facts;
use crate::engine::plan::Plan;
use crate::engine::raw::RawView;
use crate::{MAX_RANK, Node, Result};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ops::Range;

/// Up to this many elements, copying each strided input whole takes less time than planning.
const GATHERED_UP_TO: usize = 128;
/// Jobs of this many bytes, more than a first-level cache holds, take turns to go forwards and
/// backwards. Consecutive jobs mostly share operands, and each then starts on the elements that the
/// last one left in the cache.
const TURN_FROM: usize = 40 << 10;
/// Jobs of these sizes are mostly in the second-level cache.
const NARROWER_BYTES: Range<usize> = 96 << 10..512 << 10;

thread_local!(static WENT_FORWARDS: Cell<bool> = const { Cell::new(false) });

/// Whether it is the turn of the next job, which touches so many bytes, to go backwards.
#[inline(always)]
pub fn goes_backwards(bytes: usize) -> bool {
    bytes >= TURN_FROM && WENT_FORWARDS.with(|went| went.replace(!went.get()))
}

/// Whether a job in so many pieces gains from going backwards. If threads keep their direction, a
/// slow one loses the same pieces in every call, which counts for more where the shared cache is near.
#[inline]
pub fn can_turn(pieces: usize) -> bool {
    pieces == 1 || Tuning::current().has_distant_caches
}

/// Whether a formula has few operands, and about one operation for each at most.
const fn is_light(facts: &Facts) -> bool {
    let streams = facts.loads + facts.stores;
    streams <= 6 && facts.cost as usize <= if facts.is_wide { 4 * streams } else { 2 * streams }
}

/// Intel's cores fill their first-level cache faster for a loop of half-width stores, above all for
/// unaligned ones.
#[inline(never)]
fn for_light_work(isa: Supported, job: &Job<'_>) -> Supported {
    let is_bound_by_stores = job.reads_old == 0 && job.outputs[0].dtype.size() >= 4;
    if is_bound_by_stores && Tuning::current().has_distant_caches {
        isa.at_most_avx2()
    } else {
        isa
    }
}

/// For a formula that takes 32 elements in a pass of AVX-512, and 16 in one of AVX2. The narrower
/// pass is better for short rows that leave half of the wider one over.
#[inline(always)]
fn for_short_rows(isa: Supported, row: usize) -> Supported {
    if row < 128 && row % 32 >= 16 { isa.at_most_avx2() } else { isa }
}

/// Runs a node's job. A small one whose operands are dense needs only the loop, so that much is
/// compiled for each node, where the counts are constants.
///
/// # Safety
/// `job` is that of `node`, and its invariants hold.
#[inline]
pub unsafe fn run<N: Node>(node: &N, job: &Job<'_>) -> Result<()> {
    assert!(job.inputs.len() == N::FACTS.loads);
    let (mut isa, len) = (Supported::current()?, job.outputs[0].layout.len());
    let (mut bytes, mut are_dense) = (0usize, true);
    let mut streams = [const { MaybeUninit::uninit() }; MOST_OPERANDS];
    let (mut position, count) = (0, job.inputs.len() + job.outputs.len());
    // A plain loop, because iterators are calls in an unoptimised build.
    while position < count {
        let RawView { ptr, layout, dtype } = match position.checked_sub(job.inputs.len()) {
            None => job.inputs[position],
            Some(output) => job.outputs[output],
        };
        bytes = bytes.saturating_add(layout.len() * dtype.size());
        are_dense &= layout.is_row_major() && layout.len() == len;
        streams[position % MOST_OPERANDS].write(Stream::flat(*ptr, dtype.size()));
        position += 1;
    }
    if const { is_light(&N::FACTS) } && NARROWER_BYTES.contains(&bytes) {
        isa = for_light_work(isa, job);
    }
    if const { N::FACTS.cost < LONG_FROM && pass_len(&N::FACTS, 16) == 32 } {
        let row = if are_dense { Some(&len) } else { job.outputs[0].shape().last() };
        isa = for_short_rows(isa, row.copied().unwrap_or(1));
    }
    let program = Program {
        kernel: node,
        turned: if const { turned::suits(&N::FACTS) } { Some(node) } else { None },
        isa,
        lanes: pass_len(&N::FACTS, isa.lanes()),
        inputs: N::FACTS.loads,
        reads_old: job.reads_old,
        can_repeat: job.reads_old == 0 && !N::FACTS.calls_host,
        takes_spaced: const { takes_spaced(&N::FACTS) },
        is_backwards: goes_backwards(bytes),
    };
    let footprint = Footprint::of(bytes);
    let is_small = len < const { pool::shared_from(N::FACTS.cost) } && footprint == Footprint::Core;
    // SAFETY: that many streams were written, and dense operands of one length pair up their
    // elements in order.
    unsafe {
        if are_dense && count <= MOST_OPERANDS && is_small {
            program.run_flat(streams[..count].assume_init_mut(), len);
        } else {
            run_laid_out(&program, const { &N::FACTS }, job, footprint);
        }
    }
    Ok(())
}

/// # Safety
/// As [`run`], for the node's program and facts.
unsafe fn run_laid_out(program: &Program<'_>, facts: &Facts, job: &Job<'_>, footprint: Footprint) {
    let len = job.outputs[0].layout.len();
    let is_small = pool::estimate(len, facts.cost) < pool::SHARE_FROM_NANOSECONDS
        && footprint == Footprint::Core;
    // SAFETY: passed on from the caller.
    unsafe {
        if footprint != Footprint::Memory && matrices::run(program, job, facts.cost, is_small) {
            return;
        }
        if len <= GATHERED_UP_TO && job.outputs.iter().all(|output| output.layout.is_row_major()) {
            run_gathered(program, job);
        } else {
            run_tiled(program, facts, job, footprint);
        }
    }
}

/// Runs a job on dense copies of the inputs that are not dense.
///
/// # Safety
/// As [`run_laid_out`], and the outputs are row-major.
#[inline(never)]
unsafe fn run_gathered(program: &Program<'_>, job: &Job<'_>) {
    let (whole, mut streams) = (&job.outputs[0].layout, PerOperand::new());
    let (len, rank) = (whole.len(), whole.rank().max(2));
    let mut shape = [1; MAX_RANK];
    shape[rank - whole.rank()..].iter_mut().zip(whole.shape()).for_each(|(to, &len)| *to = len);
    let (shape, dense) = (&shape[..rank], dense_strides(&shape[..rank]));
    let buffer_bytes = |RawView { layout, dtype, .. }: &RawView| {
        let is_dense = layout.is_row_major() && layout.len() == len;
        if is_dense { 0 } else { (len * dtype.size()).next_multiple_of(64) }
    };
    with_scratch(job.inputs.iter().map(|input| buffer_bytes(input)).sum(), |mut free| {
        for view in job.inputs.iter().chain(job.outputs) {
            let (size, bytes) = (view.dtype.size(), buffer_bytes(view));
            streams.push(Stream::flat(if bytes == 0 { view.ptr } else { free }, size));
            if bytes > 0 {
                let mut strides = [0; MAX_RANK];
                (0..rank).for_each(|axis| strides[axis] = view.layout.broadcast_stride(axis, rank));
                let (from, to) = (
                    Strided { ptr: view.ptr, strides: &strides },
                    Strided { ptr: free, strides: &dense },
                );
                // SAFETY: the input broadcasts to the shape, and this much of the scratch space is free.
                unsafe { copy_box(program.isa, size, shape, from, to) };
                free = free.wrapping_add(bytes);
            }
        }
        // SAFETY: every stream is `len` elements in row-major order.
        unsafe { program.run_flat(&mut streams, len) };
    });
}

/// # Safety
/// As [`run_laid_out`].
#[inline(never)]
unsafe fn run_tiled(program: &Program<'_>, facts: &Facts, job: &Job<'_>, footprint: Footprint) {
    let operands = job.inputs.iter().chain(job.outputs).copied();
    let mut plan = Plan::default();
    plan.build(job.outputs[0].shape(), operands, job.outputs[0]);

    let copies =
        (0..plan.walks.len()).filter(|&position| is_strided(program, &plan, position)).count();
    let cost = cost_with_copies(facts.cost, copies as u32);
    let nanoseconds = pool::estimate(job.outputs[0].layout.len(), cost);
    let pieces = pool::pieces(nanoseconds);
    let is_backwards = program.is_backwards && can_turn(pieces);
    let tiling =
        Tiling::new(Program { is_backwards, ..*program }, &mut plan, footprint, facts, pieces);
    // SAFETY: the plan pairs up the job's elements, and each tile is run once.
    pool::share_in_turn(
        tiling.count(),
        nanoseconds,
        tiling.program.is_backwards,
        &|range| unsafe { tiles::run(&tiling, range) },
    );
}
