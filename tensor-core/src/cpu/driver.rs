//! Takes a job to its kernel by the cheapest route.

use super::copy::{Strided, copy_box, dense_strides};
use super::flat::{Program, TURN_FROM};
use super::isa::Supported;
use super::kernel::pass_len;
use super::scratch::with_scratch;
use super::stream::{Extent, Stream};
use super::tiling::{Footprint, Tiling};
use super::{pool, tiles};
use crate::engine::job::{Job, PerOperand};
use crate::engine::layout::Layout;
use crate::engine::node::Facts;
use crate::engine::plan::Plan;
use crate::engine::raw::RawView;
use crate::{MAX_RANK, Node, Result};
use std::cell::Cell;
use std::mem::MaybeUninit;

/// Up to this many elements, copying each strided input whole takes less time than planning.
const GATHERED_UP_TO: usize = 128;
/// The most operands of a job that skips planning.
const UNPLANNED_OPERANDS: usize = 32;

thread_local!(static WENT_FORWARDS: Cell<bool> = const { Cell::new(false) });

/// Runs a node's job. A small one whose operands are dense needs only the loop, so that much is
/// compiled for each node, where the counts are constants.
///
/// # Safety
/// `job` is that of `node`, and its invariants hold.
#[inline]
pub unsafe fn run<N: Node>(node: &N, job: &Job<'_>) -> Result<()> {
    assert!(job.inputs.len() == N::FACTS.loads);
    let (isa, len) = (Supported::current()?, job.outputs[0].layout.len());
    let program = Program {
        kernel: node,
        isa,
        lanes: pass_len(&N::FACTS, isa.lanes()),
        inputs: N::FACTS.loads,
        reads_old: job.reads_old,
        can_repeat: job.reads_old == 0 && !N::FACTS.calls_host,
        is_backwards: len >= TURN_FROM && WENT_FORWARDS.with(|went| went.replace(!went.get())),
    };
    let is_small = len < const { pool::shared_from(N::FACTS.cost) };
    let mut streams = Streams::new();
    // SAFETY: dense operands of one length pair up their elements in order.
    unsafe {
        if is_small && streams.fill(job, |layout| (layout.len() == len).then_some(0)) {
            program.run_flat(streams.as_slice(), len);
        } else {
            run_laid_out(&program, const { &N::FACTS }, job);
        }
    }
    Ok(())
}

/// The streams of a job that skips planning.
struct Streams {
    streams: [MaybeUninit<Stream>; UNPLANNED_OPERANDS],
    count: usize,
}

impl Streams {
    #[inline(always)]
    fn new() -> Self {
        Self { streams: [const { MaybeUninit::uninit() }; UNPLANNED_OPERANDS], count: 0 }
    }

    /// Takes the operands if all are row-major, and `row_len` gives each one's elements from one
    /// row to the next.
    #[inline(always)]
    fn fill(&mut self, job: &Job<'_>, row_len: impl Fn(&Layout) -> Option<usize>) -> bool {
        let count = job.inputs.len() + job.outputs.len();
        if count > UNPLANNED_OPERANDS {
            return false;
        }
        let mut position = 0;
        while position < count {
            let RawView { ptr, layout, dtype } = match position.checked_sub(job.inputs.len()) {
                None => job.inputs[position],
                Some(output) => job.outputs[output],
            };
            let (true, Some(row_len)) = (layout.is_row_major(), row_len(layout)) else {
                return false;
            };
            let (step, row_stride) = (dtype.size(), (row_len * dtype.size()) as isize);
            self.streams[position].write(Stream { ptr: *ptr, step, row_stride });
            position += 1;
        }
        self.count = count;
        true
    }

    #[inline(always)]
    fn as_slice(&mut self) -> &mut [Stream] {
        // SAFETY: `fill` wrote that many.
        unsafe { self.streams[..self.count].assume_init_mut() }
    }
}

/// # Safety
/// As [`run`], for the node's program and facts.
unsafe fn run_laid_out(program: &Program<'_>, facts: &Facts, job: &Job<'_>) {
    let whole = &job.outputs[0].layout;
    let (len, columns) = (whole.len(), whole.shape().last().copied().unwrap_or(1));
    let nanoseconds = pool::estimate(len, facts.cost);
    let row_len = |layout: &Layout| {
        let is_row = layout.len() == columns && layout.shape().last() == Some(&columns);
        if layout.len() == len { Some(columns) } else { is_row.then_some(0) }
    };
    let mut streams = Streams::new();
    // SAFETY: each stream is all the rows in order, or the one that repeats.
    unsafe {
        // Planning would take longer than the loop.
        if nanoseconds < pool::SHARE_FROM_NANOSECONDS
            && program.fits(columns)
            && streams.fill(job, row_len)
        {
            program.run(streams.as_slice(), &Extent::new(len / columns, columns));
        } else if len <= GATHERED_UP_TO
            && job.outputs.iter().all(|output| output.layout.is_row_major())
        {
            run_gathered(program, job);
        } else {
            run_tiled(program, facts, job, nanoseconds);
        }
    }
}

/// Runs a job on dense copies of the inputs that are not dense.
///
/// # Safety
/// As [`run_laid_out`], and the outputs are row-major.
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
unsafe fn run_tiled(program: &Program<'_>, facts: &Facts, job: &Job<'_>, nanoseconds: usize) {
    let operands = job.inputs.iter().chain(job.outputs).copied();
    let mut plan = Plan::default();
    plan.build(job.outputs[0].shape(), operands.clone(), job.outputs[0]);

    let bytes = operands.map(|view| view.layout.len() * view.dtype.size());
    let footprint = Footprint::of(bytes.fold(0, usize::saturating_add));
    let pieces = pool::pieces(nanoseconds);
    // Threads keep their direction, so that a slow one loses the same tiles in every call.
    let is_backwards = program.is_backwards && footprint != Footprint::Memory && pieces == 1;
    let tiling =
        Tiling::new(Program { is_backwards, ..*program }, &mut plan, footprint, facts, pieces);
    // SAFETY: the plan pairs up the job's elements, and each tile is run once.
    pool::share(tiling.count(), nanoseconds, &|range| unsafe { tiles::run(&tiling, range) });
}
