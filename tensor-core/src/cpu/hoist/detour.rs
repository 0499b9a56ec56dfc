//! What a job loses by hoisting. It has less room for copies and each call of its loop takes longer. The usual
//! loops of a short formula also read more layouts in place, and have shorter passes.

use crate::cpu::choices::{is_narrow, is_strided};
use crate::cpu::copy::cost_with_copies;
use crate::cpu::flat::Program;
use crate::cpu::flattened::SMALLEST_STACKED;
use crate::cpu::grid::Grid;
use crate::cpu::repertoire::is_short;
use crate::engine::job::Job;
use crate::engine::node::Facts;
use crate::engine::plan::Plan;

/// Roughly, the instructions that it takes to rewire the loop for a matrix, and to spread a value over a pass.
const CALL_COST: usize = 2000;
const SPREAD_COST: usize = 256;
/// Instructions for each element by which a gain is less than it seems: a division had overlapped other work, or
/// the loop has tests or short calls. It does not apply if a long operation simply becomes a load.
pub const MARGIN: u32 = 3;

/// Roughly, the instructions for each element that the second of two programs takes more for a job's layouts.
/// Both have its inputs, and each comes with its facts.
#[inline(never)]
pub fn cost(job: &Job<'_>, [usual, hoisting]: [(&Program<'_>, &Facts); 2]) -> u32 {
    let (mut plan, operands) = (Plan::default(), job.inputs.iter().chain(job.outputs).copied());
    plan.build(job.outputs[0].shape(), operands, job.outputs[0]);
    plan.pad_to(2);
    let [ref outer @ .., rows, columns] = *plan.shape() else { unreachable!("it was padded") };
    let is_packed = is_narrow(hoisting.0, hoisting.1, &plan);
    let packs = is_packed && !is_narrow(usual.0, usual.1, &plan);
    // The divider of a short formula had been working while those loops loaded.
    let copy = cost_with_copies(0, 1 + u32::from(is_short(usual.1)));
    let is_small_stack = !outer.is_empty() && rows * columns < SMALLEST_STACKED;
    let cost_of = |position: usize| {
        let grid = Grid::first_of(&plan, &plan.walks[position]);
        match (grid.down, grid.across) {
            _ if is_strided(hoisting.0, &plan, position) => copy,
            (down, 1) if !packs || down == columns as isize => 0,
            _ if packs && is_small_stack => copy,
            (0, _) => 0,
            (_, 0) if packs => copy / 4,
            (_, 0) if is_packed => 2,
            (_, 0) if hoisting.0.reads_in_place(grid.size, 0) => 0,
            (_, 0) => (SPREAD_COST / columns) as u32,
            _ => copy,
        }
    };
    let calls = match (is_packed, outer) {
        (true, _) => 2 + 4 * usize::from(is_small_stack),
        (false, []) => 0,
        (false, _) => CALL_COST / (rows * columns),
    };
    let is_plain_gain = hoisting.0.broadcasts && usual.1.long_ops > 0 && !is_packed;
    (0..plan.walks.len()).map(cost_of).sum::<u32>()
        + calls as u32
        + if is_plain_gain { 0 } else { MARGIN }
}
