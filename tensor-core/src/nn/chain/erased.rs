//! Runs steps without their types: as one kernel of a GPU, or one by one on panels or blocks of lines.

use super::panels;
use super::program::{MAX_TEMPORARIES, Program};
use super::steps::Step;
use crate::engine::Contents;
use crate::engine::job::PerOperand;
use crate::engine::layout::Layout;
use crate::engine::owned::Owned;
use crate::nn::blocks::{Block, in_blocks};
use crate::reduce::backend::{ChainJob, ChainStep};
use crate::{Device, Result};

/// # Safety
/// The program was made from these steps, is checked, and is not empty.
pub unsafe fn run<D: Device>(
    program: &Program<'_>,
    steps: &[&dyn Step<D>],
    device: &D,
) -> Result<()> {
    // SAFETY: passed on from the caller, and each block is run once.
    unsafe {
        if const { !D::IS_HOST } && fuse(program, steps, device)? {
            return Ok(());
        }
        if const { D::IS_HOST } && panels::run(program, steps)? {
            return Ok(());
        }
        in_blocks::<D, _>(program.whole, program.axes, program.cost(), (), |block, ()| {
            run_block(program, steps, device, block)
        })
    }
}

/// Offers the device all the steps at once.
///
/// # Safety
/// The program was made from these steps.
unsafe fn fuse<D: Device>(
    program: &Program<'_>,
    steps: &[&dyn Step<D>],
    device: &D,
) -> Result<bool> {
    let recorded = steps.iter().zip(program.stages).map(|(step, stage)| {
        let (values, reducer) = step.record();
        ChainStep {
            values,
            reducer,
            outputs: &program.operands[stage.outputs_from()..stage.operands.end],
        }
    });
    let job = ChainJob {
        shape: program.whole.shape(),
        lines: program.temporaries[0].get().expect("a chain has a value for each line"),
        steps: &Vec::from_iter(recorded),
        operands: program.operands,
        temporary: &|view| program.temporary(view),
    };
    // SAFETY: the job's invariants are the program's.
    unsafe { device.fuse(&job) }
}

/// Runs each step on one block, as a job of its own.
///
/// # Safety
/// The program was made from these steps, and nothing else runs this block.
unsafe fn run_block<D: Device>(
    program: &Program<'_>,
    steps: &[&dyn Step<D>],
    device: &D,
    block: &Block<'_>,
) -> Result<()> {
    let count = program.axes.iter().map(|&axis| block.shape()[axis as usize]).product();
    let mut temporaries = [const { None }; MAX_TEMPORARIES];
    let mut views = Vec::with_capacity(program.operands.len());
    for (step, stage) in steps.iter().zip(program.stages) {
        for &view in &program.operands[stage.operands.clone()] {
            let temporary = program.temporary(view).filter(|_| D::IS_HOST);
            views.push(match temporary.map(|number| &mut temporaries[number]) {
                None => block.cut(view, true)?,
                Some(Some(Owned::<D> { raw, .. })) => *raw,
                Some(fresh) => {
                    let layout = Layout::row_major(block.cut(view, true)?.shape(), view.dtype)?;
                    fresh
                        .insert(Owned::allocate(layout, view.dtype, device, Contents::Unspecified)?)
                        .raw
                }
            });
        }
        let inputs: PerOperand<_> =
            views[stage.operands.start..stage.outputs_from()].iter().collect();
        // SAFETY: these are the block's parts of valid operands. A GPU, which takes its inputs from
        // the step, has one block and whole temporaries.
        unsafe { step.run(device, block.shape(), count, &inputs, &views[stage.outputs_from()..])? };
    }
    Ok(())
}
