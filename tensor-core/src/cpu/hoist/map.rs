//! Runs a map with its hoisted values, which it computes on the stack for one block at a time.

use super::sweep::{has_only_own_loop, has_own_loop, own_pass_len};
use super::{Block, MOST_OPERANDS, Plan, Recording, Rewired, Views, detour, members, with_steps};
use crate::Node;
use crate::cpu::driver::{is_small, run_laid_out, touched_bytes};
use crate::cpu::flat::Program;
use crate::cpu::order::goes_backwards;
use crate::cpu::pool;
use crate::cpu::scratch::Line;
use crate::engine::job::Job;
use crate::engine::node::Facts;
use smallvec::SmallVec;
use std::mem::MaybeUninit;

/// The bytes for a block's values. To make up for them, its [other buffers](Program::stack_bytes) are small.
pub const ROOM: usize = 24 << 10;

/// Runs the job if hoisting pays, and says whether it did.
///
/// # Safety
/// The job is valid, and is that of the program, which is that of a node for which it
/// [may pay](super::may_pay).
#[inline(never)]
pub(in crate::cpu) unsafe fn run<N: Node>(node: &N, program: &Program<'_>, job: &Job<'_>) -> bool {
    // SAFETY: passed on from the caller.
    with_steps(node, |steps| unsafe { run_recorded(steps, program, const { &N::FACTS }, job) })
}

/// # Safety
/// As [`run`], for the node that has this recording and these facts.
unsafe fn run_recorded(
    recording: Recording<'_>,
    program: &Program<'_>,
    facts: &Facts,
    job: &Job<'_>,
) -> bool {
    let (plan, shape) = (&mut Plan::new(recording), job.outputs[0].shape());
    if program.isa.lanes() == 1 || !plan.build(job.inputs, shape, ROOM) {
        return false;
    }
    let kernel = &Rewired::new(program.kernel, plan, [job.inputs.len(), job.outputs.len()]);
    let is_spared = has_own_loop(facts) && recording.outline.is_spared_by(kernel.skipped);
    if kernel.inputs + job.outputs.len() > MOST_OPERANDS || (has_only_own_loop(facts) && !is_spared)
    {
        return false;
    }
    let cost = facts.cost.saturating_sub(plan.saved).max(1);
    let lanes = if is_spared { own_pass_len(facts, program.isa.lanes()) } else { program.lanes };
    let (usual, facts) =
        ((program, facts), if is_spared { &Facts { cost, ..*facts } } else { facts });
    let long = Program { lanes, cost, broadcasts: is_spared, ..program.with_main_loops() };
    if !plan.pays(detour::cost(job, [usual, (&long, facts)]), 1) {
        return false;
    }
    let (inputs, bytes, kept) = (kernel.inputs, touched_bytes(job), kernel.kept_inputs);
    let is_backwards = goes_backwards(program.bytes);
    let program = &Program { kernel, inputs, is_backwards, is_nested: true, bytes, ..long };
    let counts = shape.iter().zip(plan.block).map(|(len, most)| len.div_ceil(most));
    let (blocks, len) = (counts.product(), job.outputs[0].layout.len());
    let nanoseconds = pool::estimate(len, cost);
    // Otherwise they share each block.
    let takes_blocks = blocks >= 4 * pool::participants(nanoseconds);
    let work = |numbers: std::ops::Range<usize>| {
        for number in pool::in_turn(numbers, program.is_backwards) {
            let block = Block::new(plan, job.inputs, shape, number);
            // SAFETY: passed on from the caller, and each block is run once.
            unsafe { run_block(&block, blocks == 1, kept, program, facts, job) };
        }
    };
    pool::share(blocks, if takes_blocks { nanoseconds } else { 0 }, &work);
    true
}

/// # Safety
/// The block is of this valid job, and nothing else is running it. The program is [`Rewired`] by its plan, and
/// has `kept` those inputs.
#[inline(never)]
unsafe fn run_block(
    block: &Block<'_>,
    is_whole: bool,
    kept: u64,
    program: &Program<'_>,
    facts: &Facts,
    job: &Job<'_>,
) {
    let mut room = MaybeUninit::<[Line; ROOM / size_of::<Line>()]>::uninit();
    let (mut made, mut views) = (Views::new(), SmallVec::<[_; MOST_OPERANDS]>::new());
    // SAFETY: the caller's promise, and the plan was built for this room.
    unsafe { block.push_values(&mut made, program.isa, room.as_mut_ptr().cast()) };
    let own = members(kept).map(|position| job.inputs[position]).chain(job.outputs.iter().copied());
    if is_whole {
        made.iter().chain(own).for_each(|view| views.push(view));
    } else {
        own.for_each(|view| block.push_part(&mut made, view));
        views.extend(&made);
    }
    let (inputs, outputs) = views.split_at(program.inputs);
    let is_small = is_small(outputs[0].layout.len(), program.cost, program.bytes);
    // SAFETY: those are the values that the kernel is given, and the block's parts of the operands.
    unsafe { run_laid_out(program, facts, &Job { inputs, outputs, ..*job }, is_small) }
}
