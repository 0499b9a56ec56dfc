//! Runs a chain on the CPU where its lines are short, with one line in each lane.
//!
//! A [`Panel`] is a matrix whose columns are some lines, and is small enough to stay in the cache.
//! The [`cut`] chooses them, and [`operands`] copies what is not already such a matrix, once for all
//! the steps. Those then run the loops that a map and a reduction have anyway, with nothing left to plan.
//! A pass here is the widest that any of those has, [`MAX_LANES`].

mod cut;
mod operands;

use super::program::Program;
use super::steps::Step;
use crate::cpu::copy::cost_with_copies;
use crate::cpu::isa::Supported;
use crate::cpu::kernel::Kernel;
use crate::cpu::pool;
use crate::cpu::repertoire::pass_len;
use crate::cpu::scratch::with_scratch;
use crate::cpu::stream::{Extent, MAX_LANES, Steps, Stream};
use crate::device::fold::Fold;
use crate::reduce::cpu::{Results, States, reduce_columns};
use crate::{Node, Result};
use cut::Cut;
use operands::Operands;

/// Panels of longer lines would be far larger than the second-level cache.
const LONGEST_LINE: usize = 256;
/// Longer lines along the fastest axis are not worth transposing, if they are adjacent and if not.
const LONGEST_ROW: [usize; 2] = [48, 24];

/// Some lines side by side, as one step sees them.
#[derive(Clone, Copy)]
pub struct Panel {
    isa: Supported,
    /// The elements in a line, or 1 for a map of one value for each.
    rows: usize,
    /// The lines. If they are less than a pass, the streams are padded to one.
    columns: usize,
    steps: Steps,
    /// The elements from one temporary to the next.
    pitch: usize,
    /// Room for a reduction's own use, and its bytes.
    spare: (*mut u8, usize),
}

impl Panel {
    /// # Safety
    /// There is a stream for each load of the node and then for its output, valid over the panel.
    #[inline]
    pub unsafe fn map<N: Node>(&self, node: &N, streams: &[Stream]) {
        let columns = self.columns.max(pass_len(&N::FACTS, self.isa.lanes()));
        let extent = Extent::new(self.rows, columns, self.steps);
        // SAFETY: the caller's promise.
        unsafe { node.run_loop(self.isa, streams, &extent) }
    }

    /// # Safety
    /// There is a stream for each load of the fold, valid over the panel, and then a temporary for each
    /// result.
    #[inline]
    pub unsafe fn reduce<F: Fold>(&self, fold: &F, streams: &[Stream]) {
        let (inputs, results) = streams.split_at(F::FACTS.loads);
        let (array, divisors) = (States::new(results[0].ptr, self.pitch), &[self.rows as f64; 2]);
        let results = Results { array, divisors, is_unrounded: false };
        let shape = [self.rows, self.columns];
        // SAFETY: the caller's promise, and the results of a step are consecutive temporaries.
        unsafe { reduce_columns(fold, self.isa, inputs, shape, self.spare, results) }
    }
}

/// Runs the program if its lines suit this route, and says whether they did.
///
/// # Safety
/// The program was made from these steps, is valid on the CPU, and is not empty.
pub(super) unsafe fn run<D>(program: &Program<'_>, steps: &[&dyn Step<D>]) -> Result<bool> {
    let &[axis] = program.axes else { return Ok(false) };
    let (axis, isa) = (axis as usize, Supported::current()?);
    let (len, step) = (program.whole.shape()[axis], program.whole.strides()[axis].unsigned_abs());
    let others = program.lines.shape().iter().zip(program.whole.strides());
    let fastest = others.filter(|&(&len, &by)| len > 1 && by != 0).min_by_key(|(_, by)| by.abs());
    let is_row = fastest.is_none_or(|(_, by)| step <= by.unsigned_abs());
    let longest = match fastest {
        _ if is_row => LONGEST_ROW[usize::from(step != 1)],
        // Blocks read these backwards in place.
        Some((&(MAX_LANES..), -1)) => 0,
        _ => LONGEST_LINE,
    };
    if len > longest {
        return Ok(false);
    }
    let (operands, cost) = (&mut Operands::default(), program.cost());
    operands.collect(program, axis);
    let Some(cut) = Cut::new(operands.plan(), len, is_row, cost) else {
        return Ok(false);
    };
    let bytes = operands.lay_out(program, &cut);
    let (operands, pitch) = (&*operands, cut.pitch());
    let cost = cost_with_copies(cost, operands.copied_matrices());
    pool::share(cut.count(), pool::estimate(program.whole.len(), cost), &|numbers| {
        // SAFETY: the scratch is as large as the operands asked, each panel is run once, and its streams
        // are those of the program's operands.
        with_scratch(bytes, |scratch| unsafe {
            let (mut streams, spare) = (operands.begin(isa, scratch), operands.spare(scratch));
            for number in numbers {
                let part = cut.part(operands.plan(), number);
                operands.fetch(isa, scratch, &part, &mut streams);
                for (step, stage) in steps.iter().zip(program.stages) {
                    let streams = &streams[stage.operands.clone()];
                    let is_spread = streams.iter().any(|stream| stream.step == 0);
                    let panel = Panel {
                        isa,
                        rows: if stage.is_per_line { 1 } else { len },
                        columns: part.lines(),
                        steps: if is_spread { Steps::Spread } else { Steps::Adjacent },
                        pitch,
                        spare,
                    };
                    step.run_panel(&panel, streams);
                }
                operands.put_back(isa, scratch, &part);
            }
        })
    });
    Ok(true)
}
