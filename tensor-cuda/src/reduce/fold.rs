//! Launches a reduction: once if its results fill the GPU, else again on the states of its spans.

use super::axes::Axes;
use super::fold_kernel::{self, Variant};
use super::folder::{MOST_SHARE, RUN, is_short};
use super::packing::Packing;
use super::{ENOUGH_THREADS, SMALL_TEAM, THREADS};
use crate::Cuda;
use crate::allocator::Buffer;
use smallvec::SmallVec;
use tensor_core::Result;
use tensor_core::engine::Contents;
use tensor_core::engine::capture::Capture;
use tensor_core::engine::plan::Plan;
use tensor_core::engine::trace::Binding;
use tensor_core::reduce::backend::{Erased, ReduceJob};
use tensor_ir::ptx::{Arguments, Ty, WARP};

/// Enough blocks to fill any GPU. It is fixed so that the bits do not depend on the model.
const ENOUGH_BLOCKS: usize = 2048;
/// A team has more threads only if each gets this many values.
const LEAST_SHARE: usize = 8;
/// This many rows fill a GPU with a warp or less each.
const MANY_ROWS: usize = 4096;

/// How one launch shares out `count` values for each of `outputs` results.
struct Teams {
    /// Threads in each: a power of two.
    size: usize,
    /// Whether a team's threads are neighbours. If not, neighbours have neighbouring results.
    is_adjacent: bool,
    groups: usize,
    span: usize,
    spans: usize,
}

impl Teams {
    fn new(outputs: usize, count: usize, is_adjacent: bool, lanes: usize) -> Self {
        let side_by_side =
            if is_adjacent { 1 } else { outputs.min(WARP as usize).next_power_of_two() };
        let team_for = |share: usize| count.div_ceil(share).next_power_of_two();
        let size = team_for(LEAST_SHARE.max(2 * lanes)).min(THREADS / side_by_side);
        let whole_lines = |size| Self {
            size,
            is_adjacent,
            groups: outputs.div_ceil(THREADS / size),
            span: count,
            spans: 1,
        };
        // A round of merging costs as much as several values, and across warps it has barriers.
        if !is_adjacent && outputs >= ENOUGH_THREADS && count <= MOST_SHARE {
            return whole_lines(1);
        }
        if is_adjacent && outputs >= MANY_ROWS && count <= MOST_SHARE * WARP as usize {
            return whole_lines(size.min(team_for(RUN).clamp(SMALL_TEAM, WARP as usize)));
        }
        let groups = outputs.div_ceil(THREADS / size);
        let share = (count / size).div_ceil(ENOUGH_BLOCKS.div_ceil(groups)).clamp(RUN, MOST_SHARE);
        let span = share.next_multiple_of(lanes) * size;
        Self { size, is_adjacent, groups, span, spans: count.div_ceil(span).max(1) }
    }

    fn push(&self, arguments: &mut Arguments, ty: Ty, outputs: usize, count: usize) {
        let teams = THREADS / self.size;
        let shifts = if self.is_adjacent { [0, self.size.ilog2()] } else { [teams.ilog2(), 0] };
        for value in [self.groups * self.spans, outputs, count, self.span] {
            arguments.index(ty, value);
        }
        arguments.divisor(ty, self.spans);
        for value in [self.size, shifts[0] as usize, teams, shifts[1] as usize] {
            arguments.index(Ty::U32, value);
        }
    }
}

/// # Safety
/// `job` is valid on `gpu` for the fold whose values and reducer these are.
pub unsafe fn run(gpu: &Cuda, values: &Capture, reducer: &Erased, job: &ReduceJob) -> Result<()> {
    let tensors: SmallVec<[_; 16]> = values.tensors().collect();
    let mut plan = Plan::default();
    ReduceJob { inputs: &tensors, ..*job }.plan(&mut plan, reducer.is_indexed)?;
    let (inputs, rest) = plan.walks.split_at(tensors.len());
    let (results, positions) = (&rest[..rest.len() - 1], &rest[rest.len() - 1]);
    let [kept, reduced] = Axes::split(&plan, &results[0], positions);

    let outputs = job.outputs[0].layout.len();
    let ty = gpu.index_type_of(&plan);
    let dtypes: SmallVec<[_; 4]> = job.outputs.iter().map(|output| output.dtype).collect();

    let (mut count, mut states) = (job.count, Vec::<Buffer>::new());
    loop {
        let is_first = states.is_empty();
        let is_adjacent = !is_first || reduced.has_innermost();
        // A reducer that finds positions needs each thread's values evenly spaced.
        let packs = !reducer.is_indexed && is_short(&values.formula);
        let packing = match packs && is_first && is_adjacent {
            true => Packing::along(inputs, &reduced, &kept),
            false => Packing::SINGLE,
        };
        let teams = Teams::new(outputs, count, is_adjacent, packing.lanes);
        let is_last = teams.spans == 1;
        let variant = Variant {
            source: is_first.then_some((&values.formula, reduced.rank())),
            results: is_last.then_some(&dtypes[..]),
            packing,
            kept_rank: kept.rank(),
            ty,
        };
        let entry = gpu.kernel("reduce", (reducer.id, variant), |k| {
            fold_kernel::build(k, variant, &(reducer.stages)(), &reducer.slots)
        })?;

        let arguments = &mut Arguments::new();
        teams.push(arguments, ty, outputs, count);
        arguments.shape(ty, &kept.shape());
        if is_first {
            arguments.shape(ty, &reduced.shape());
            for (input, binding) in values.formula.inputs.iter().zip(&values.bindings) {
                match *binding {
                    Binding::Tensor(view) => arguments.pointer(view.ptr),
                    Binding::Scalar(word) => arguments.scalar(input.dtype, word),
                };
            }
            for walk in inputs {
                arguments.strides(ty, &kept.strides(walk)).strides(ty, &reduced.strides(walk));
            }
        }
        states.iter().for_each(|slot| _ = arguments.pointer(slot.ptr()));
        let mut next = Vec::new();
        if is_last {
            results.iter().for_each(|walk| _ = arguments.pointer(walk.ptr));
            for (walk, divisor) in results.iter().zip(job.divisors) {
                arguments.strides(ty, &kept.strides(walk)).param(Ty::F64, divisor.to_bits());
            }
        } else {
            for dtype in &reducer.slots {
                next.push(gpu.buffer(outputs * teams.spans * dtype.size(), Contents::Unspecified)?);
                arguments.pointer(next[next.len() - 1].ptr());
            }
        }
        let blocks = gpu.blocks(teams.groups * teams.spans);
        // SAFETY: the kernel follows the plan, and the buffers have a state for each span.
        unsafe { entry.launch(blocks, THREADS as u32, arguments)? };
        if is_last {
            return Ok(());
        }
        (count, states) = (teams.spans, next);
    }
}
