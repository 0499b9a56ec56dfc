//! Runs a reduction whose costly operations on broadcast inputs are [hoisted](hoist).
//!
//! The values are computed all at once. They have the strides of the inputs that they replace, so the order of
//! the reduction is the same.

use super::kernel::{Hoisting, Kernel, Sweep};
use super::spilled::Spill;
use super::streams::are_dense;
use super::{Loops, run_job};
use crate::cpu::hoist::{self, Block, Plan, Recording, Rewired, Views, members};
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::cpu::scratch::Line;
use crate::cpu::stream::Stream;
use crate::device::fold::Fold;
use crate::device::reduce::ReduceJob;
use crate::engine::job::PerOperand;
use crate::{Node, Result};

/// The most bytes for the values, which one thread computes.
const ROOM: usize = 512 << 10;

/// Whether a fold may have something to hoist. With only one input, nothing is broadcast.
pub const fn suits<F: Fold>() -> bool {
    F::FACTS.loads > 1 && F::FACTS.stores == 0 && hoist::suits(&Spill::<F>::FACTS)
}

/// Whether its loop is only for jobs whose long operations are all hoisted.
pub const fn is_spared<F: Fold>() -> bool {
    F::FACTS.long_ops <= 1
}

/// The part of [`Sweep::hoisted`] that the loop of a fold must heed. It folds to a constant.
#[inline(always)]
pub fn candidates<F: Fold>(fold: &F) -> u32 {
    if const { suits::<F>() } { hoist::outline(&Spill(*fold)).candidates } else { 0 }
}

/// Runs the job if hoisting pays.
///
/// # Safety
/// The job is valid for the loops, which are those of a fold that [`suits`].
#[inline]
pub unsafe fn run<F: Fold>(
    fold: &F,
    loops: &Loops<'_>,
    isa: Supported,
    job: &ReduceJob<'_>,
) -> Option<Result<()>> {
    let (node, len) = (&Spill(*fold), job.len());
    if !hoist::may_pay(node, len, are_dense(job.inputs, len)) {
        return None;
    }
    let loops = &Loops { kernel: &Hoisting(*fold), spills: false, can_go_across: false, ..*loops };
    // SAFETY: passed on from the caller.
    hoist::with_steps(node, |steps| unsafe {
        run_recorded(steps, const { is_spared::<F>() }, loops, isa, job)
    })
}

/// # Safety
/// As [`run`], for the [`Hoisting`] loops of the fold that has this recording, and says whether it
/// [`is_spared`]. The job is not empty.
unsafe fn run_recorded(
    recording: Recording<'_>,
    is_spared: bool,
    loops: &Loops<'_>,
    isa: Supported,
    job: &ReduceJob<'_>,
) -> Option<Result<()>> {
    let (plan, &ReduceJob { inputs, shape, .. }) = (&mut Plan::new(recording), job);
    let pays = isa.lanes() > 1 && plan.build(inputs, shape, ROOM);
    let threads = pool::participants(pool::estimate(job.len(), loops.cost));
    if !pays
        || !plan.block.starts_with(shape)
        || !plan.pays(0, threads)
        || !plan.keeps_strides(inputs)
    {
        return None;
    }
    plan.keep_unread_inputs();
    let kernel = &Rewired::new(loops.kernel, plan, [inputs.len(), 0]);
    if is_spared && !recording.outline.is_spared_by(kernel.skipped) {
        return None;
    }
    // The stack may be needed for the largest scratch.
    let (mut room, mut values) = (Vec::<Line>::new(), Views::new());
    room.try_reserve_exact(plan.bytes / size_of::<Line>()).ok()?;
    let block = Block::new(plan, inputs, shape, 0);
    // SAFETY: the caller's promise, and that is the room that the plan needs.
    unsafe { block.push_values(&mut values, isa, room.as_mut_ptr().cast()) };
    let mut all = PerOperand::new();
    let kept = members(kernel.kept_inputs).map(|position| inputs[position]);
    values.iter().chain(kept).for_each(|view| all.push(view));
    let cost = loops.cost.saturating_sub(plan.saved).max(1);
    let loops = &Loops { kernel, cost, ..*loops };
    // SAFETY: those are the inputs of the rewired loop, and they broadcast to the shape.
    Some(unsafe { run_job(loops, isa, &ReduceJob { inputs: &all, ..*job }) })
}

impl Kernel for Rewired<'_, dyn Kernel + '_> {
    unsafe fn sweep(&self, isa: Supported, streams: &[Stream], sweep: &Sweep) {
        let sweep = &Sweep { hoisted: self.skipped, ..*sweep };
        // SAFETY: passed on from the caller.
        self.with_streams(streams, |all| unsafe { self.kernel.sweep(isa, all, sweep) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::layout::Layout;
    use crate::engine::nodes::{Call, Leaf};
    use crate::engine::raw::RawView;
    use crate::reduce::fold::Single;
    use crate::reduce::reducers::Sum;
    use crate::{Cpu, DType};
    use std::marker::PhantomData;
    use tensor_ir::op::{Exp, Mul};

    /// The sum of `1 * exp(0)` over a matrix, if it hoists for an exponent with these axes.
    fn hoisted_sum(axes: &[(usize, isize)]) -> Option<f32> {
        let (shape, count) = ([100, 300], 30_000);
        let (mut ones, mut zeros, mut sum) = (vec![1f32; count], vec![0f32; count], 0f32);
        let view = |ptr: *mut f32, axes: &[_]| RawView {
            ptr: ptr.cast(),
            layout: Layout::from_axes(axes.iter().copied(), DType::F32).unwrap(),
            dtype: DType::F32,
        };
        let inputs =
            &[&view(ones.as_mut_ptr(), &[(100, 300), (300, 1)]), &view(zeros.as_mut_ptr(), axes)];
        let [x, exponent] = inputs.map(|view| Leaf::<f32, _>(view, &Cpu, PhantomData));
        let product =
            Call::<Mul, f32, _, _>::new(x, Call::<Exp, f32, _>::new(exponent, (), ()), ());
        let fold = &Single::<Sum<f32, f32>, _>::new(product);
        let outputs = &[view(&raw mut sum, &[])];
        let job = ReduceJob { inputs, shape: &shape, count, outputs, divisors: &[1.0] };
        // SAFETY: each view is within its own elements.
        unsafe { run(fold, &Loops::of(fold), Supported::current().unwrap(), &job) }?.unwrap();
        Some(sum)
    }

    /// The values are right either way, so only this shows that a job has lost the route.
    #[test]
    fn dense_rows_and_columns_leave_the_loop() {
        let wanted = (Supported::current().unwrap().lanes() > 1).then_some(30_000.0);
        assert_eq!(hoisted_sum(&[(300, 1)]), wanted);
        assert_eq!(hoisted_sum(&[(100, 1), (1, 1)]), wanted);
        assert_eq!(hoisted_sum(&[(300, 2)]), None);
        assert_eq!(hoisted_sum(&[(100, 300), (300, 1)]), None);
    }
}
