//! Launches the steps of a chain as one kernel, which reads each line from memory once.

use super::axes::Axes;
use super::chain_kernel::{self, Place, Team, Tensor, Variant, Wiring};
use super::folder::{MOST_SHARE, RUN};
use super::packing::Packing;
use super::{ENOUGH_THREADS, SMALL_TEAM, THREADS};
use crate::Cuda;
use smallvec::SmallVec;
use tensor_core::Result;
use tensor_core::engine::plan::Plan;
use tensor_core::engine::raw::RawView;
use tensor_core::engine::trace::Binding;
use tensor_core::reduce::backend::{ChainJob, ReduceJob};
use tensor_ir::ptx::{Arguments, Ty};

/// The values that a thread holds, unless the line is too long for that.
const SHARE: usize = 16;
/// The registers that a thread's values may take, and the most threads that have so many.
const REGISTERS: usize = 64;
const MOST_HOLDING: usize = 512;
const LARGEST_TEAM: usize = 1024;
/// A thread gets through this many values in the time that more launches would take.
const QUICK_SHARE: usize = 64;

/// The team for each of `lines` of `count` values, whose tensors take `words` registers for each.
/// None if those teams would be too few for the work.
fn team(lines: usize, count: usize, is_adjacent: bool, lanes: usize, words: usize) -> Option<Team> {
    let most_held = (1 << (REGISTERS / words).max(1).ilog2()).clamp(lanes, RUN);
    let size_for = |share: usize| count.div_ceil(share).next_power_of_two();
    let size = match is_adjacent {
        false => 1,
        true if size_for(most_held) > MOST_HOLDING => LARGEST_TEAM,
        true => size_for(SHARE.min(most_held)).clamp(size_for(lanes).min(SMALL_TEAM), MOST_HOLDING),
    };
    let share = count.div_ceil(size * lanes) * lanes;
    // Lines of similar lengths share a kernel.
    let rounded = if share > 2 { share.next_multiple_of(4) } else { share };
    let held = (size <= MOST_HOLDING && rounded <= most_held).then_some(rounded / lanes);
    let is_quick = share <= QUICK_SHARE || (lines * size >= ENOUGH_THREADS && share <= MOST_SHARE);
    is_quick.then_some(Team { size, held })
}

/// # Safety
/// The job is valid on `gpu`.
pub unsafe fn run(gpu: &Cuda, job: &ChainJob) -> Result<bool> {
    let (mut views, mut scalars) = (SmallVec::<[&RawView; 16]>::new(), SmallVec::<[_; 8]>::new());
    let mut place = |binding, dtype| match binding {
        Binding::Scalar(word) => {
            scalars.push((dtype, word));
            Place::Scalar(scalars.len() - 1)
        }
        Binding::Tensor(view) => (job.temporary)(view).map(Place::Temporary).unwrap_or_else(|| {
            Place::Tensor(views.iter().position(|&known| known == view).unwrap_or_else(|| {
                views.push(view);
                views.len() - 1
            }))
        }),
    };
    let lines = job.lines.layout.len();
    let steps = Vec::from_iter(job.steps.iter().map(|step| {
        let (formula, bindings) = (&step.values.formula, &step.values.bindings);
        let inputs = bindings.iter().zip(&formula.inputs);
        Wiring {
            formula,
            reducer: step.reducer.as_ref(),
            inputs: inputs.map(|(&binding, input)| place(binding, input.dtype)).collect(),
            outputs: step.outputs.iter().map(|&to| place(Binding::Tensor(to), to.dtype)).collect(),
            is_per_line: step.outputs[0].layout.len() == lines,
        }
    }));

    let (mut plan, count) = (Plan::default(), job.shape.iter().product::<usize>() / lines);
    let (shape, outputs) = (job.shape, std::slice::from_ref(job.lines));
    ReduceJob { inputs: &views, shape, count, outputs, divisors: &[] }.plan(&mut plan, false)?;
    let [walks @ .., results, positions] = &plan.walks[..] else {
        unreachable!("a plan has those")
    };
    let [kept, reduced] = Axes::split(&plan, results, positions);
    let tensors = views
        .iter()
        .zip(walks)
        .map(|(view, walk)| Tensor { dtype: view.dtype, varies: reduced.moves(walk) });
    let tensors: SmallVec<[_; 16]> = tensors.collect();

    let is_adjacent = reduced.has_innermost();
    let packing =
        if is_adjacent { Packing::along(walks, &reduced, &kept) } else { Packing::SINGLE };
    // Arguments count even if they are the same tensor, or that would change the order of a sum.
    let arguments = job.operands.iter().enumerate().filter(|&(position, &view)| {
        let is_first = !job.operands[..position].iter().any(|&known| std::ptr::eq(known, view));
        is_first && views.iter().zip(&tensors).any(|(&known, its)| its.varies && known == view)
    });
    let words = arguments.map(|(_, view)| view.dtype.size().div_ceil(4)).sum::<usize>().max(1);
    let Some(team) = team(lines, count, is_adjacent, packing.lanes, words) else {
        return Ok(false);
    };

    let (ty, ranks) = (gpu.index_type_of(&plan), [kept.rank(), reduced.rank()]);
    let scalar_types: SmallVec<[_; 8]> = scalars.iter().map(|&(dtype, _)| dtype).collect();
    let variant = Variant {
        steps: &steps,
        tensors: &tensors,
        scalars: &scalar_types,
        team,
        packing,
        ranks,
        ty,
    };
    let entry = gpu.kernel("chain", variant, |k| chain_kernel::build(k, variant))?;

    let arguments = &mut Arguments::new();
    arguments.index(ty, lines).index(ty, count).param(Ty::F64, (count as f64).to_bits());
    arguments.shape(ty, &kept.shape()).shape(ty, &reduced.shape());
    for walk in walks {
        arguments
            .pointer(walk.ptr)
            .strides(ty, &kept.strides(walk))
            .strides(ty, &reduced.strides(walk));
    }
    scalars.iter().for_each(|&(dtype, word)| _ = arguments.scalar(dtype, word));
    let threads = team.size.max(THREADS);
    // SAFETY: the kernel follows the plan, and one thread writes each element of an output.
    unsafe {
        entry.launch(gpu.blocks(lines.div_ceil(threads / team.size)), threads as u32, arguments)?
    };
    Ok(true)
}
