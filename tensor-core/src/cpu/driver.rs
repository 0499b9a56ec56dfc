//! Takes a job to its kernel by the cheapest route.

use super::cache::is_far;
use super::choices::{bypasses_cache, estimate, gains_from_reversed_rows};
use super::flat::Program;
use super::flattened::Flattened;
use super::isa::Supported;
use super::kernel::Kernel;
use super::masked::MaskedKernel;
use super::matrices::{self, MOST_OPERANDS};
use super::order::{can_turn, goes_backwards, is_one_call};
use super::overlap::distinct_inputs;
use super::repertoire::{LONG_FROM, pass_len, takes_spaced};
use super::stream::{Extent, Steps, Stream};
use super::tiling::{self, Tiling};
use super::{
    Footprint, Tuning, bands, direct, gathered, hoist, light, masked, pool, singly, tiles,
};
use crate::engine::copies::is_copy;
use crate::engine::job::Job;
use crate::engine::node::Facts;
use crate::engine::plan::Plan;
use crate::engine::raw::RawView;
use crate::{Node, Result};
use std::mem::MaybeUninit;
use std::ops::Range;

/// Jobs of these sizes are mostly in the second-level cache.
const NARROWER_BYTES: Range<usize> = 96 << 10..512 << 10;

/// Whether a formula has few operands, and about one operation for each at most.
#[inline]
const fn is_light(facts: &Facts) -> bool {
    let streams = facts.loads + facts.stores;
    streams <= 6 && facts.cost as usize <= if facts.is_wide { 4 * streams } else { 2 * streams }
}

/// Whether a job is faster on AVX2 than on AVX-512.
#[inline(always)]
fn prefers_avx2(facts: &Facts, job: &Job<'_>, bytes: usize, are_dense: bool) -> bool {
    let output = job.outputs[0];
    let row = if are_dense { Some(output.layout.len()) } else { output.shape().last().copied() };
    // These rows fill a pass of AVX2 but not one of AVX-512, or spare an update its overlap.
    let suits_rows =
        matches!(row, Some(16..32)) || (matches!(row, Some(48 | 80 | 112)) && !facts.can_repeat());
    if suits_rows && facts.cost < LONG_FROM && pass_len(facts, 16) == 32 {
        return true;
    }
    is_light(facts) && NARROWER_BYTES.contains(&bytes) && gains_from_narrow_stores(job)
}

/// Intel's cores fill their first-level cache faster for a loop of half-width stores, above all for
/// unaligned ones.
#[inline(never)]
fn gains_from_narrow_stores(job: &Job<'_>) -> bool {
    job.reads_old == 0 && job.outputs[0].dtype.size() >= 4 && Tuning::current().has_distant_caches
}

/// Whether a job is in a core's caches, and not worth sharing.
#[inline(always)]
pub(super) fn is_small(len: usize, cost: u32, bytes: usize) -> bool {
    len < pool::shared_from(cost) && bytes < Footprint::CORE_BYTES
}

/// Runs a node's job. A small one whose operands are dense needs only the loop, so that much is
/// compiled for each node, where the counts are constants.
///
/// # Safety
/// `job` is that of `node`, and its invariants hold.
#[inline(always)]
pub unsafe fn run<N: Node>(node: &N, job: &Job<'_>) -> Result<()> {
    assert!(job.inputs.len() == N::FACTS.loads && (job.reads_old == 0 || N::FACTS.reads_old));
    let Some(mut isa) = Supported::usable() else { return Supported::refusal() };
    let (len, mut bytes, mut gaps) = (job.outputs[0].layout.len(), 0usize, 0);
    let mut streams = [const { MaybeUninit::uninit() }; MOST_OPERANDS];
    let (mut position, count) = (0, job.inputs.len() + job.outputs.len());
    // A plain loop, because iterators are calls in an unoptimised build.
    while position < count {
        let RawView { ptr, layout, dtype } = job.operand(position);
        // It only chooses among routes, so wrapping would do no harm.
        bytes = bytes.wrapping_add(layout.len() * dtype.size());
        gaps |= (layout.len() ^ len) | usize::from(!layout.is_row_major());
        streams[position % MOST_OPERANDS].write(Stream::flat(*ptr, dtype.size()));
        position += 1;
    }
    let (are_dense, size) = (gaps == 0, job.outputs[0].dtype.size());
    let is_copy = is_copy(node) && job.inputs[0].dtype == job.outputs[0].dtype;
    let copies_halves = is_copy && size == 2;
    if const { masked::suits(&N::FACTS) && N::FACTS.loads + N::FACTS.stores <= MOST_OPERANDS }
        && len <= masked::LANES
        && are_dense
        && !copies_halves
        && isa.has_parts()
    {
        // SAFETY: that many streams were written, and dense operands of one length pair up their
        // elements in order.
        unsafe { node.run_masked(isa, streams[..count].assume_init_ref(), 1, len) };
        return Ok(());
    }
    if isa.has_parts() && prefers_avx2(const { &N::FACTS }, job, bytes, are_dense) {
        isa = isa.at_most_avx2();
    }
    let mut lanes = pass_len(const { &N::FACTS }, isa.lanes());
    if len < lanes.min(const { singly::dense_below(&N::FACTS) }) && are_dense {
        (isa, lanes) = (Supported::PORTABLE, 1);
    }
    let is_small = is_small(len, const { N::FACTS.cost }, bytes);
    let is_flat = are_dense && is_small && count <= MOST_OPERANDS;
    let may_hoist = const { hoist::suits(&N::FACTS) } && hoist::may_pay(node, len, are_dense);
    if is_flat
        && !(may_hoist || copies_halves)
        && is_one_call(len, bytes, lanes, const { N::FACTS.can_repeat() })
    {
        let extent = Extent::new(1, len, Steps::Adjacent);
        // SAFETY: as for the masked loop, and the row has a whole pass.
        unsafe { node.run_loop(isa, streams[..count].assume_init_ref(), &extent) };
        return Ok(());
    }
    let mut program = Program {
        kernel: node,
        light: if const { light::suits(&N::FACTS) } { Some(node) } else { None },
        masked: if const { masked::suits(&N::FACTS) } { Some(node) } else { None },
        has_portable: N::FACTS.is_elementary,
        isa,
        lanes,
        cost: N::FACTS.cost,
        inputs: N::FACTS.loads,
        reads_old: job.reads_old,
        can_repeat: const { N::FACTS.can_repeat() },
        is_copy,
        copies_halves,
        takes_spaced: const { takes_spaced(&N::FACTS) },
        broadcasts: false,
        is_backwards: false,
        is_nested: false,
        bytes,
    };
    // SAFETY: the job is valid and is that of the program. The streams are as for the masked loop.
    unsafe {
        if const { hoist::suits(&N::FACTS) } && may_hoist && hoist::run(node, &program, job) {
            return Ok(());
        }
        if are_dense && is_small && program.copies_halves {
            job.inputs[0].ptr.copy_to_nonoverlapping(job.outputs[0].ptr, len * size);
        } else {
            let streams = is_flat.then(|| streams[..count].assume_init_mut());
            run_in_turn(&mut program, const { &N::FACTS }, job, streams, is_small);
        }
    }
    Ok(())
}

/// Gives a job its direction, and runs it as one row if it has such `streams`.
///
/// # Safety
/// As [`run_laid_out`], and any streams pair up all its elements.
#[inline(never)]
unsafe fn run_in_turn(
    program: &mut Program<'_>,
    facts: &Facts,
    job: &Job<'_>,
    streams: Option<&mut [Stream]>,
    is_small: bool,
) {
    program.is_backwards = goes_backwards(program.bytes);
    // SAFETY: passed on from the caller.
    unsafe {
        match streams {
            Some(streams) => program.run_flat(streams, job.outputs[0].layout.len()),
            None => run_laid_out(program, facts, job, is_small),
        }
    }
}

/// # Safety
/// The job is valid, and is that of the program, which has these facts.
pub(super) unsafe fn run_laid_out(
    program: &Program<'_>,
    facts: &Facts,
    job: &Job<'_>,
    is_small: bool,
) {
    // A nested program runs one block of a job, and has already counted the whole.
    let bytes = if is_small || program.is_nested { program.bytes } else { touched_bytes(job) };
    let is_far = !is_small && is_far(bytes);
    // SAFETY: passed on from the caller.
    unsafe {
        if !program.copies_halves && matrices::run(program, job, facts, is_small, is_far) {
            return;
        }
        if is_small && gathered::suits(program, job) {
            gathered::run(program, job);
        } else {
            run_planned(program, facts, job, bytes, is_small);
        }
    }
}

#[inline(never)]
pub(super) fn touched_bytes(job: &Job<'_>) -> usize {
    let operands = distinct_inputs(job.inputs).chain(job.outputs.iter().copied());
    operands.fold(0, |sum, view| sum.saturating_add(view.layout.distinct_len() * view.dtype.size()))
}

/// # Safety
/// As [`run_laid_out`].
#[inline(never)]
unsafe fn run_planned(
    program: &Program<'_>,
    facts: &Facts,
    job: &Job<'_>,
    bytes: usize,
    is_small: bool,
) {
    let footprint = Footprint::of(bytes);
    let operands = job.inputs.iter().chain(job.outputs).copied();
    let mut plan = Plan::default();
    plan.build(job.outputs[0].shape(), operands, job.outputs[0]);
    if bypasses_cache(footprint, facts) && gains_from_reversed_rows(program, &plan) {
        plan.reverse_axis(plan.shape().len() - 2);
    }

    let program = program.for_rows_of(facts, plan.shape().last().copied().unwrap_or(1));
    let nanoseconds = estimate(&program, &plan);
    let pieces = pool::pieces(nanoseconds);
    let is_backwards = program.is_backwards && can_turn(pieces, footprint);
    let program = Program { is_backwards, bytes, ..program };
    if let Some(flattened) = Flattened::new(program, &plan, footprint, facts) {
        // SAFETY: the plan pairs up the job's elements.
        return unsafe { flattened.run(nanoseconds, pieces) };
    }
    plan.pad_to(2);
    // SAFETY: as above.
    unsafe {
        if (is_small && direct::run_small(&program, facts, &plan))
            || direct::run_singly(&program, facts, &plan, nanoseconds)
        {
            return;
        }
    }
    let is_transposed = tiling::arrange(&program, facts, &mut plan);
    let turned_footprint = if is_far(bytes) { Footprint::Memory } else { footprint };
    // A stack of narrow matrices is not transposed for tiles, but may suit the turned loop.
    // SAFETY: the plan pairs up the job's elements.
    if unsafe { bands::run_stack(&program, facts, &plan, turned_footprint, nanoseconds) } {
        return;
    }
    let tiling = Tiling::new(
        program,
        &plan,
        is_transposed.then_some(turned_footprint),
        footprint,
        facts,
        pieces,
    );
    // SAFETY: the plan pairs up the job's elements, and each tile is run once.
    pool::share_in_turn(
        tiling.count(),
        nanoseconds,
        tiling.program.is_backwards,
        &|range| unsafe { tiles::run(&tiling, range) },
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;
    use crate::cpu::light::Streams;
    use crate::cpu::spreading::{Spread, SpreadingKernel};
    use crate::cpu::turned::{Turn, TurnedKernel};
    use crate::engine::layout::Layout;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    /// Loops that only count their calls: the plain one, the light ones and the masked one.
    #[derive(Default)]
    struct Counted([AtomicUsize; 3]);

    impl Kernel for Counted {
        unsafe fn run_loop(&self, _: Supported, _: &[Stream], _: &Extent) {
            self.0[0].fetch_add(1, Relaxed);
        }
    }

    impl TurnedKernel for Counted {
        unsafe fn run_turned(&self, _: Supported, _: &Streams, _: &Turn) {
            self.0[1].fetch_add(1, Relaxed);
        }
    }

    impl SpreadingKernel for Counted {
        unsafe fn run_spreading(&self, _: Supported, _: &Streams, _: &Spread) {
            self.0[1].fetch_add(1, Relaxed);
        }
    }

    impl MaskedKernel for Counted {
        unsafe fn run_masked(&self, _: Supported, _: &[Stream], _: usize, _: usize) {
            self.0[2].fetch_add(1, Relaxed);
        }
    }

    /// The calls that `out = dense + other` makes, where the other has these axes.
    fn calls(isa: Supported, axes: &[(usize, isize)]) -> [usize; 3] {
        let facts = Facts {
            loads: 2,
            word_loads: 2,
            stores: 1,
            cost: 4,
            is_bytewise: false,
            ..Facts::NONE
        };
        let dense =
            Layout::row_major(&Vec::from_iter(axes.iter().map(|axis| axis.0)), DType::F32).unwrap();
        let layouts = [dense, Layout::from_axes(axes.iter().copied(), DType::F32).unwrap(), dense];
        let mut memory = layouts.map(|_| vec![0f32; dense.len()]);
        let views: [_; 3] = std::array::from_fn(|k| RawView {
            ptr: memory[k].as_mut_ptr().cast(),
            layout: layouts[k],
            dtype: DType::F32,
        });
        let (loops, bytes) = (Counted::default(), 3 * 4 * dense.len());
        let program = Program {
            kernel: &loops,
            light: Some(&loops),
            masked: Some(&loops),
            has_portable: true,
            isa,
            lanes: pass_len(&facts, isa.lanes()),
            cost: facts.cost,
            inputs: 2,
            reads_old: 0,
            can_repeat: true,
            is_copy: false,
            copies_halves: false,
            takes_spaced: true,
            broadcasts: false,
            is_backwards: false,
            is_nested: false,
            bytes,
        };
        let job = Job { inputs: &[&views[0], &views[1]], outputs: &[&views[2]], reads_old: 0 };
        // SAFETY: each view is within a vector of its own.
        unsafe { run_laid_out(&program, &facts, &job, bytes < Footprint::CORE_BYTES) };
        loops.0.map(AtomicUsize::into_inner)
    }

    /// Any route gives the right values, so only this shows that a job has lost its fast one.
    #[test]
    fn common_layouts_take_their_own_routes() {
        let isa = Supported::current().unwrap();
        if isa.lanes() == 1 {
            return;
        }
        assert_eq!(calls(isa, &[(64, 1), (64, 64)]), [0, 1, 0], "a transposed matrix");
        assert_eq!(calls(isa, &[(250, 64), (8, 1), (8, 8)]), [0, 1, 0], "a stack of them");
        assert_eq!(calls(isa, &[(64, 0), (64, 1)]), [1, 0, 0], "a row");
        assert_eq!(calls(isa, &[(64, 1), (64, 0)]), [1, 0, 0], "a column");
        // The ends of a joined row may be masked.
        assert!(matches!(calls(isa, &[(10_000, 0), (3, 1)]), [1..10, 0, 0..5]), "a narrow row");
        match calls(isa, &[(10_000, 1), (3, 0)]) {
            calls if isa.at_most_avx2().permutes() => {
                assert_eq!(calls, [0, 1, 0], "a narrow column")
            }
            calls => assert!(matches!(calls, [1..25, 0, 0..5]), "a narrow column"),
        }
        if isa.has_parts() {
            assert_eq!(calls(isa, &[(1000, 1), (15, 0)]), [0, 0, 1], "a column of one register");
            assert_eq!(calls(isa, &[(4, 0), (3, 1)]), [0, 0, 1], "a few narrow rows");
        }
    }
}
