//! Gives the portable loop the jobs that it runs faster, one element at a time. It takes any steps and any length,
//! and a few scalar instructions can cost less than copying a stepped operand, or padding a short one.
//!
//! Costs are in scalar instructions, and were measured on Zen 3.

use super::flat::Program;
use super::grid::Grid;
use super::interleaved::LARGEST_GROUP;
use super::isa::Supported;
use super::matrices::Matrices;
use super::stream::{Extent, Steps, Stream};
use crate::engine::node::Facts;

/// What it takes to pad a dense job of less than a pass, and to start copying an operand of a small one.
const PADDING_COST: usize = 320;
const START_COST: usize = 480;
/// AVX-512's masks make its copies the faster from so many elements.
const MASKED_FROM: usize = 64;
/// A job of up to about so many elements is copied without tiles.
const FEW_ELEMENTS: usize = 1 << 10;

/// The cost of an element, with that of moving on to the next.
#[inline]
const fn element_cost(facts: &Facts) -> usize {
    let steps = (facts.cost + 2 * facts.divider_cost) >> facts.is_wide as u32;
    steps as usize + facts.loads + facts.stores + 1
}

/// The cost of a row of so many columns.
#[inline]
fn row_cost(facts: &Facts, columns: usize) -> usize {
    element_cost(facts).saturating_mul(columns).saturating_add(4 + facts.loads + facts.stores)
}

/// Whether a program may go singly in place of copying long rows.
#[inline]
pub fn is_possible(program: &Program<'_>) -> bool {
    program.has_portable && !program.isa.has_parts()
}

/// Dense jobs of less than a pass go singly if they also have fewer elements than this.
#[inline]
pub const fn dense_below(facts: &Facts) -> usize {
    if facts.is_elementary { PADDING_COST / element_cost(facts) } else { 0 }
}

/// Runs a small job if that pays, and says whether it did.
///
/// # Safety
/// The matrices are the operands of a valid job for their program, and the streams are those in place.
#[inline]
pub unsafe fn run(matrices: &Matrices<'_>, facts: &Facts, streams: &[Stream]) -> bool {
    let Matrices { program, grids, shape: [rows, columns], .. } = *matrices;
    if !program.has_portable || (program.isa.has_parts() && rows * columns >= MASKED_FROM) {
        return false;
    }
    let cost = rows * row_cost(facts, columns);
    let is_stepped = |grid: &Grid| grid.across.abs() > 1 && grid.down.abs() != 1;
    let is_copied = |grid: &&Grid| grid.across != 1 || (rows > 1 && grid.down != columns as isize);
    let beats_starts = |copies: usize| cost <= copies * START_COST;
    let has_tiles = rows * columns > FEW_ELEMENTS;
    let pays = (beats_starts(grids.len()) && beats_starts(grids.iter().filter(is_copied).count()))
        || (is_possible(program)
            && grids.iter().any(is_stepped)
            && beats_copies(program, facts, grids, columns, has_tiles));
    if pays {
        let extent = Extent::new(rows, columns, Steps::Spaced);
        // SAFETY: that loop takes any steps and any rows, and nothing is hoisted.
        unsafe { program.kernel.run_loop(Supported::PORTABLE, streams, &extent) };
    }
    pays
}

/// Whether rows of so many columns take less time than copying the stepped ones among these operands. Only
/// a job that `has_tiles` copies [interleaved](super::interleaved) ones together.
#[inline]
pub fn beats_copies(
    program: &Program<'_>,
    facts: &Facts,
    grids: &[Grid],
    columns: usize,
    has_tiles: bool,
) -> bool {
    let (inputs, outputs) = grids.split_at(program.inputs);
    let [input_peers, output_peers] =
        if has_tiles { [inputs, outputs] } else { Default::default() };
    let mut each = 0;
    for grid in inputs.iter().filter(|grid| grid.across.abs() > 1) {
        if !program.reads_in_place(grid.size, grid.across) {
            each += copy_cost(program, grid, input_peers, true);
        }
    }
    for (output, grid) in outputs.iter().enumerate().filter(|(_, grid)| grid.across.abs() > 1) {
        each += copy_cost(program, grid, output_peers, false);
        if program.reads(program.inputs + output) {
            each += copy_cost(program, grid, output_peers, true);
        }
    }
    row_cost(facts, columns) <= columns.saturating_mul(each + 1)
}

/// The cost of copying an element of an operand to a buffer if it `is_read`, and else from one.
#[inline(always)]
fn copy_cost(
    program: &Program<'_>,
    &Grid { size, across, .. }: &Grid,
    peers: &[Grid],
    is_read: bool,
) -> usize {
    let is_likely_interleaved = (2..=LARGEST_GROUP).contains(&across)
        && peers.iter().filter(|peer| peer.across == across).count() >= across as usize;
    // For elements of up to 2 bytes, of 4 and of 8.
    let costs = match is_read {
        _ if is_likely_interleaved => [1, 3, 5],
        _ if program.is_copy => [2, 2, 7],
        true if across.abs() <= 4 => [1, 5, 7],
        true => [5, 5, 7],
        false => [7, 7, 10],
    };
    costs[size / 4]
}
