//! What every route asks of a planned job: what it must copy, how long it takes, and what to do about
//! the cache.

use super::aligned::is_aligned;
use super::cache::CACHE_LINE;
use super::copy::cost_with_copies;
use super::flat::Program;
use super::grid::Grid;
use super::repertoire::LONG_FROM;
use super::{Footprint, Isa, Tuning, pool};
use crate::engine::node::Facts;
use crate::engine::plan::{Plan, Walk};

/// Roughly, the instructions that it takes to start copying a row, and to start on a matrix.
const ROW_COST: u32 = 48;
const MATRIX_COST: u32 = 256;

/// Whether the rows of the operand at `position` must be copied whole.
pub fn is_strided(program: &Program<'_>, plan: &Plan, position: usize) -> bool {
    let Walk { size, strides, .. } = &plan.walks[position];
    let distance = strides[plan.shape().len() - 1];
    let is_read_in_place = position < program.inputs && program.reads_in_place(*size, distance);
    !matches!(distance, 0 | 1) && !is_read_in_place
}

/// Whether the rows of a job are too narrow to run one by one.
pub fn is_narrow(program: &Program<'_>, facts: &Facts, plan: &Plan) -> bool {
    let columns = plan.shape()[plan.shape().len() - 1];
    let is_ragged = program.is_ragged(columns);
    // A short formula overlaps its passes in less time than it would take to start copying.
    let has_copies = || (0..plan.walks.len()).any(|position| is_strided(program, plan, position));
    let overlaps =
        facts.cost < LONG_FROM && program.fits(columns) && (program.can_repeat || !has_copies());
    columns < 8
        || (is_ragged
            && columns < 2 * program.lanes
            && !overlaps
            && !has_dear_copies(program, plan))
}

/// Whether joining rows of one to two passes would cost more in copies than it saves in their overlap.
fn has_dear_copies(program: &Program<'_>, plan: &Plan) -> bool {
    let [.., _, columns] = *plan.shape() else { return false };
    let has_gaps = |walk: &&Walk| {
        let grid = Grid::first_of(plan, walk);
        grid.across == 1 && !grid.is_dense_or_repeated(columns)
    };
    let copies = cost_with_copies(0, plan.walks.iter().filter(has_gaps).count() as u32) as usize;
    program.fits(columns)
        && copies * columns > program.cost as usize * (2 * program.lanes - columns)
}

/// Roughly, the nanoseconds that a job takes on one core.
pub fn estimate(program: &Program<'_>, plan: &Plan) -> usize {
    let (len, walks) = (plan.shape().iter().product(), &plan.walks);
    let copies = (0..walks.len()).filter(|&position| is_strided(program, plan, position)).count();
    let elements = pool::estimate(len, cost_with_copies(program.cost, copies as u32));
    let [ref outer @ .., _, columns] = *plan.shape() else { return elements };
    // Such rows are neither one run nor one repeated row, which would be copied together.
    let has_own_rows = |walk: &&Walk| {
        let (down, across) = (walk.strides[outer.len()], walk.strides[outer.len() + 1]);
        across != 0 && down != 0 && down != across.wrapping_mul(columns as isize)
    };
    let starts = walks.iter().filter(has_own_rows).count() as u32;
    let rows = pool::estimate(len / columns, starts * ROW_COST);
    elements
        .saturating_add(rows)
        .saturating_add(pool::estimate(outer.iter().product(), MATRIX_COST))
}

/// Whether the pass that overlaps its neighbour is much of the work of a row of so many columns.
#[inline]
pub fn has_costly_overlap(program: &Program<'_>, facts: &Facts, columns: usize) -> bool {
    (facts.cost >= LONG_FROM || !program.can_repeat)
        && program.is_ragged(columns)
        && columns < 3 * program.lanes
}

/// Whether a job's aligned stores should go past the cache. A closure could panic before the fence
/// that ends those.
pub fn bypasses_cache(footprint: Footprint, facts: &Facts) -> bool {
    footprint == Footprint::Memory && !facts.calls_host
}

/// Whether a job that bypasses the cache should take its rows from the last to the first. Its flipped
/// inputs then run on from row to row, as prefetchers need, and such stores do not mind their order.
pub fn gains_from_reversed_rows(program: &Program<'_>, plan: &Plan) -> bool {
    let [.., rows, columns] = *plan.shape() else { return false };
    let (inputs, outputs) = plan.walks.split_at(program.inputs);
    let grid = |walk: &Walk| Grid::first_of(plan, walk);
    let mut far =
        inputs.iter().map(grid).filter(|grid| grid.down != 0 && grid.across != 0).peekable();
    let can_bypass = |grid: Grid| grid.across == 1 && is_aligned(&grid.in_place(), rows);
    program.reads_old == 0
        && !program.is_ragged(columns)
        && far.peek().is_some()
        && far.all(|grid| grid.down == grid.across.wrapping_mul(columns as isize).wrapping_neg())
        && outputs.iter().map(grid).all(can_bypass)
}

/// The [`Extent::lookahead`](super::stream::Extent::lookahead) of a job that goes along its rows.
pub fn lookahead(
    program: &Program<'_>,
    plan: &Plan,
    footprint: Footprint,
    facts: &Facts,
) -> Option<[u16; 2]> {
    let Tuning { has_distant_caches, elements_ahead, follows_dense_streams, .. } =
        *Tuning::current();
    let (last, is_long) = (plan.shape().len() - 1, facts.cost >= LONG_FROM);
    // Its loads are too far apart to keep the hardware's own fetches going.
    let is_busy = is_long && (has_distant_caches || facts.long_ops > 0);
    match footprint {
        Footprint::Core => None,
        Footprint::Shared => {
            // The hardware does not follow the masked loads of AVX-512's stepped inputs.
            let is_stepped = program.takes_spaced
                && program.isa.isa() == Isa::Avx512
                && plan.walks.iter().any(|walk| walk.strides[last] == 2);
            (is_busy || is_stepped || (has_distant_caches && plan.walks.len() <= 4))
                .then_some([0, 512])
        }
        Footprint::Memory if plan.walks[program.inputs].size < 4 => Some([0, 512]),
        Footprint::Memory if follows_dense_streams && !is_busy && is_dense(plan) => None,
        Footprint::Memory => Some([0, elements_ahead[usize::from(is_long)]]),
    }
}

/// Whether each matrix of a plan is one stream of adjacent elements, or repeats a long row.
fn is_dense(plan: &Plan) -> bool {
    let [.., _, columns @ (1024..)] = *plan.shape() else { return false };
    let mut grids = plan.walks.iter().map(|walk| Grid::first_of(plan, walk));
    grids.all(|grid| grid.is_dense_or_repeated(columns))
}

/// Turns a [`lookahead`] into whole rows, where it would mostly reach into the gaps between them.
pub fn past_gaps(plan: &Plan, lookahead @ [_, elements]: [u16; 2]) -> [u16; 2] {
    let [ref outer @ .., rows, columns] = *plan.shape() else { return lookahead };
    let has_gaps = |walk: &Walk| {
        let (down, across) = (walk.strides[outer.len()], walk.strides[outer.len() + 1]);
        let gap = down.abs_diff(across.wrapping_mul(columns as isize));
        down != 0 && across != 0 && gap.saturating_mul(walk.size) >= CACHE_LINE
    };
    // The hardware does not help with such rows, so even a short formula asks early.
    let elements = elements.max(256);
    // Lines that come a longer row early push each other out of the first-level cache.
    let is_short = |walk: &Walk| columns <= (4 * usize::from(elements)).min((8 << 10) / walk.size);
    if rows > 1 && plan.walks.iter().any(has_gaps) && plan.walks.iter().all(is_short) {
        [elements.div_ceil(columns as u16), 0]
    } else {
        lookahead
    }
}
