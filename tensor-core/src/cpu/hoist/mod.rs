//! Takes costly operations out of the loop, where broadcasting would have it repeat them.
//!
//! In `x * (variance + 1e-5).rsqrt()` the root has one value for each row, but only the layouts tell. So
//! the loop can load the result of such an operation from a stream of its own, in place of computing it.
//! [`record`](mod@record) lists the steps that may lead there, and the [`plan`] chooses among them, unless that
//! is too much of a [`detour`]. For one [`block`] of the job at a time, [`apply`] computes them and the loop runs
//! [`rewired`]. The operations are the same, and so are the bits.

mod apply;
mod block;
mod detour;
mod plan;
mod record;
mod rewired;
mod sweep;

pub use sweep::{has_own_loop, sweep};

use super::driver::touched_bytes;
use super::flat::Program;
use super::kernel::{LONG_FROM, pass_len};
use super::pool;
use crate::Node;
use crate::engine::job::Job;
use crate::engine::node::Facts;
use block::Block;
use plan::Plan;
use record::{MOST_STEPS, Outline, Step, record};
use rewired::Rewired;
use std::mem::MaybeUninit;
use tensor_ir::Type;
use tensor_ir::op::Op;

/// The most loads and stores of a formula, and the most operands of a block.
const MOST_OPERANDS: usize = 24;

/// Whether an operation takes much longer than a load.
pub const fn is_costly<O: Op, T: Type>() -> bool {
    has_costly(&Facts::of_op::<O, T>())
}

const fn has_costly(facts: &Facts) -> bool {
    facts.long_ops > 0 || facts.divider_cost > 0
}

/// Whether a formula may have something to hoist.
#[inline]
pub const fn suits(facts: &Facts) -> bool {
    has_costly(facts)
        && (facts.cost >= LONG_FROM || has_own_loop(facts))
        && !facts.calls_host
        && facts.loads + facts.stores <= MOST_OPERANDS
}

/// The operations of a node that some layouts would let leave its loop, as for
/// [`Extent::hoisted`](super::stream::Extent::hoisted). It folds to a constant.
#[inline(always)]
pub fn candidates<N: Node>(node: &N) -> u32 {
    if const { suits(&N::FACTS) } { outline(node).candidates } else { 0 }
}

#[inline(always)]
fn outline<N: Node>(node: &N) -> Outline {
    let outline = record(node, &mut [MaybeUninit::uninit(); MOST_STEPS]);
    // A derivative has operations that its facts do not count.
    let fits = const { !sweep::has_one_costly(&N::FACTS) } || outline.costly == 1;
    if fits { outline } else { Outline::default() }
}

/// Whether a job of a node that [`suits`] could gain.
#[inline(always)]
pub fn may_pay<N: Node>(node: &N, len: usize, are_dense: bool) -> bool {
    let outline @ Outline { candidates, has_uniform, .. } = outline(node);
    candidates != 0 && (has_uniform || !are_dense) && len >= plan::least_len(&outline)
}

/// Runs the job if hoisting pays, and says whether it did.
///
/// # Safety
/// The job is valid, and is that of the program, which is that of a node for which it [`may_pay`].
#[inline(never)]
pub unsafe fn run<N: Node>(node: &N, program: &Program<'_>, job: &Job<'_>) -> bool {
    let mut steps = [MaybeUninit::uninit(); MOST_STEPS];
    let Outline { len, wanted, .. } = record(node, &mut steps);
    // SAFETY: passed on from the caller, and it wrote that many.
    unsafe {
        run_recorded(steps[..len].assume_init_ref(), wanted, program, const { &N::FACTS }, job)
    }
}

/// # Safety
/// As [`run`], for the node that has these steps and facts.
unsafe fn run_recorded(
    steps: &[Step],
    wanted: u64,
    program: &Program<'_>,
    facts: &Facts,
    job: &Job<'_>,
) -> bool {
    if program.isa.lanes() == 1 {
        return false;
    }
    let shape = job.outputs[0].shape();
    let Some(plan) = &Plan::new(steps, wanted, job.inputs, shape) else { return false };
    let kernel = &Rewired::new(program.kernel, plan, job);
    if kernel.inputs + job.outputs.len() > MOST_OPERANDS {
        return false;
    }
    // Whatever the formula, the loop that hoists is that of a long one.
    let cost = facts.cost.saturating_sub(plan.saved).max(1);
    let (usual, facts) = ((program, facts), &Facts { cost: cost.max(LONG_FROM), ..*facts });
    let lanes = pass_len(facts, program.isa.lanes());
    let long = Program { light: None, masked: None, lanes, cost, takes_spaced: false, ..*program };
    if !plan.pays(detour::cost(job, [usual, (&long, facts)])) {
        return false;
    }
    let (inputs, bytes) = (kernel.inputs, touched_bytes(job));
    let program = &Program { kernel, inputs, is_nested: true, bytes, ..long };
    let counts = shape.iter().zip(plan.block).map(|(len, most)| len.div_ceil(most));
    let (blocks, len) = (counts.product(), job.outputs[0].layout.len());
    let nanoseconds = pool::estimate(len, cost);
    // Otherwise they share each block.
    let takes_blocks = blocks >= 4 * pool::participants(nanoseconds);
    let work = |numbers: std::ops::Range<usize>| {
        for number in pool::in_turn(numbers, program.is_backwards) {
            // SAFETY: passed on from the caller, and each block is run once.
            unsafe { Block::new(plan, job, number).run(program, facts, kernel) };
        }
    };
    pool::share(blocks, if takes_blocks { nanoseconds } else { 0 }, &work);
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::layout::Layout;
    use crate::engine::nodes::{Call, Leaf, Store};
    use crate::engine::raw::RawView;
    use crate::{Cpu, DType};
    use std::marker::PhantomData;
    use tensor_ir::op::{Exp, Mul, Recip, Sqrt};

    /// For `exp(a) * (1 / sqrt(b))` of these shapes: the costly operations that are skipped, the inputs that are
    /// kept, and the shape of a block.
    fn planned(shapes: [[usize; 2]; 2]) -> Option<(u32, u64, [usize; 2])> {
        let whole = [0, 1].map(|axis| shapes[0][axis].max(shapes[1][axis]));
        let [a, b, result] = &[shapes[0], shapes[1], whole].map(|shape| RawView {
            layout: Layout::row_major(&shape, DType::F32).unwrap(),
            ..RawView::pending(DType::F32)
        });
        let [first, second] = [a, b].map(|view| Leaf::<f32, _>(view, &Cpu, PhantomData));
        let (power, root) =
            (Call::<Exp, f32, _>::new(first, (), ()), Call::<Sqrt, f32, _>::new(second, (), ()));
        let product =
            Call::<Mul, f32, _, _>::new(power, Call::<Recip, f32, _>::new(root, (), ()), ());
        let (node, mut steps) =
            (Store::<f32, _, 0>(product, PhantomData), [MaybeUninit::uninit(); MOST_STEPS]);
        let Outline { len, wanted, .. } = record(&node, &mut steps);
        // SAFETY: it wrote that many.
        let plan = Plan::new(unsafe { steps[..len].assume_init_ref() }, wanted, &[a, b], &whole)?;
        let kernel =
            Rewired::new(&node, &plan, &Job { inputs: &[a, b], outputs: &[result], reads_old: 0 });
        Some((kernel.skipped, kernel.kept_inputs, [plan.block[0], plan.block[1]]))
    }

    /// The values are right either way, so only this shows that a job has lost the route.
    #[test]
    fn what_repeats_often_enough_leaves_the_loop() {
        let [whole, row, column] = [[100, 300], [1, 300], [100, 1]];
        assert_eq!(planned([whole, column]), Some((0b110, 0b01, whole)));
        assert_eq!(planned([row, whole]), Some((0b001, 0b10, whole)));
        assert_eq!(planned([row, column]), Some((0b111, 0b00, whole)));
        assert_eq!(planned([whole, whole]), None);
        assert_eq!(planned([[20_000, 1], [20_000, 8]]), Some((0b001, 0b10, [5056, 8])));
        assert_eq!(planned([[20_000, 1], [20_000, 3]]), None);
    }
}
