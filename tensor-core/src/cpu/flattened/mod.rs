//! Runs each matrix of a job as one long row, if its rows are not whole passes and follow each other
//! in the outputs.
//!
//! No row then has a ragged end, and stores are aligned, so they can go past the cache. An input that
//! is not dense is read from a copy of a few rows, which serves the whole matrix if it repeats a row.

mod runs;

use super::cache::{CACHE_LINE, to_line};
use super::choices::{bypasses_cache, has_costly_overlap, is_narrow, lookahead};
use super::flat::Program;
use super::grid::Grid;
use super::scratch::STACK_BYTES;
use super::tiling::{ALIGN_FROM, BUFFERED_TILE};
use super::{Footprint, aligned, pool};
use crate::engine::node::Facts;
use crate::engine::plan::{Plan, Walk};

/// The fewest elements in a copy of a repeated row, which hide the loop's step from one to the next.
const SHORTEST_REPEAT: usize = 256;
/// Fewer long rows than this would not repay their copy.
const FEWEST_ROWS: usize = 8;
/// Smaller matrices are better packed several to a tile.
pub const SMALLEST_STACKED: usize = 2 << 10;
/// Smaller ones start sooner in place.
const SMALLEST_OVERLAPPING: usize = 16 << 10;
/// About the most elements in a block, which is what a thread takes, and goes through forwards.
const BLOCK: usize = 64 << 10;

/// How an operand gets to the loop.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    Dense,
    /// All rows of a matrix are the same.
    Repeated,
    Copied,
}

/// The first matrix of an operand, and how the loop gets at it.
fn first_matrix(plan: &Plan, walk: &Walk) -> (Grid, Access) {
    let grid = Grid::first_of(plan, walk);
    let access = match (grid.down, grid.across) {
        (down, 1) if down == plan.shape()[plan.shape().len() - 1] as isize => Access::Dense,
        (0, _) => Access::Repeated,
        _ => Access::Copied,
    };
    (grid, access)
}

/// Whether the job is faster this way than in tiles. Its runs would be multiples of `grain`.
fn suits(
    program: &Program<'_>,
    plan: &Plan,
    facts: &Facts,
    grain: usize,
    is_in_memory: bool,
) -> bool {
    let [ref outer @ .., rows, columns] = *plan.shape() else { return false };
    let (inputs, outputs) = plan.walks.split_at(program.inputs);
    let is_ragged = columns & (if is_in_memory { grain } else { program.lanes } - 1) != 0;
    // Tiles would run along that axis.
    let is_adjacent_outside =
        |walk: &Walk| walk.faster_axis(outer.len() + 1).is_some_and(|axis| axis < outer.len());
    if !is_ragged
        || (program.is_copy && !is_in_memory)
        || (!outer.is_empty() && rows * columns < SMALLEST_STACKED)
        || outputs.iter().any(|walk| first_matrix(plan, walk).1 != Access::Dense)
        || inputs.iter().any(is_adjacent_outside)
    {
        return false;
    }
    let matrices = inputs.iter().map(|walk| first_matrix(plan, walk));
    let mut copied = matrices.filter(|&(_, access)| access == Access::Copied);
    // Spreading a column lets stores bypass the cache, or saves a costly overlap in each row. The first does not
    // repay several that the loop could read in place.
    let is_alone = !program.broadcasts || copied.clone().count() == 1;
    let spreading_pays = (program.can_repeat
        && is_in_memory
        && is_alone
        && columns < ALIGN_FROM
        && outputs[0].size >= 4)
        || (has_costly_overlap(program, facts, columns) && outputs[0].size <= 4);
    // In the cache only the overlap at the end of each row is saved.
    let ends_count =
        columns < ALIGN_FROM && (!program.can_repeat || rows * columns >= SMALLEST_OVERLAPPING);
    let pays = rows >= FEWEST_ROWS && (is_in_memory || ends_count);
    is_narrow(program, facts, plan)
        || (pays && copied.all(|(grid, _)| grid.across == 0 && spreading_pays))
}

/// How a job is cut into runs, each of which is one call of the loop.
pub struct Flattened<'a> {
    program: Program<'a>,
    plan: &'a Plan,
    columns: usize,
    /// The elements in a matrix.
    area: usize,
    /// Runs are multiples of this, but for the ends of a matrix: whole passes, and whole cache lines.
    grain: usize,
    /// The most elements in a run.
    longest: usize,
    /// The rows that a copy has room for, which hold the longest run wherever it starts.
    height: usize,
    /// Whether each of the longest runs finds the copies as the one before did.
    is_periodic: bool,
    bypass_cache: bool,
    lookahead: Option<[u16; 2]>,
}

impl<'a> Flattened<'a> {
    /// Cuts the job up, unless tiles suit it better.
    pub fn new(
        program: Program<'a>,
        plan: &'a Plan,
        footprint: Footprint,
        facts: &Facts,
    ) -> Option<Self> {
        let [.., rows, columns] = *plan.shape() else { return None };
        let smallest = plan.walks[program.inputs..].iter().map(|walk| walk.size).min()?;
        let grain = aligned::grain(program.lanes, smallest);
        let is_in_memory = footprint == Footprint::Memory;
        if !suits(&program, plan, facts, grain, is_in_memory) {
            return None;
        }
        let has_copies = plan.walks.iter().any(|walk| first_matrix(plan, walk).1 == Access::Copied);
        // The least that is both whole rows and whole grains.
        let period = columns << grain.ilog2().saturating_sub(columns.trailing_zeros());
        let wanted = if has_copies { BUFFERED_TILE } else { SHORTEST_REPEAT };
        let longest = match period {
            ..=BUFFERED_TILE => period * (wanted / period).max(1),
            _ => columns.max(BUFFERED_TILE) & !(grain - 1),
        };
        let flattened = Self {
            program,
            plan,
            columns,
            area: rows * columns,
            grain,
            longest,
            height: (longest.div_ceil(columns) + 1).min(rows),
            is_periodic: !has_copies && period <= BUFFERED_TILE,
            bypass_cache: bypasses_cache(footprint, facts),
            lookahead: lookahead(&program, plan, footprint, facts),
        };
        (flattened.scratch_bytes() <= program.stack_bytes()).then_some(flattened)
    }

    /// # Safety
    /// The plan is of a valid job for the program.
    pub unsafe fn run(&self, nanoseconds: usize, pieces: usize) {
        let (len, leader) =
            (self.plan.shape().iter().product::<usize>(), &self.plan.walks[self.program.inputs]);
        let is_backwards = self.program.is_backwards;
        let pieces = pieces.max(if is_backwards { 4 } else { 1 });
        let block = (len / pieces).clamp(1, BLOCK).next_multiple_of(self.longest);
        // Later blocks then start at a cache line.
        let head = to_line(leader.ptr, leader.size);
        let count = len.saturating_sub(head).div_ceil(block).max(1);
        let start = |number: usize| if number == 0 { 0 } else { (head + number * block).min(len) };
        // SAFETY: the blocks cover the job, and each is run once.
        pool::share_in_turn(count, nanoseconds, is_backwards, &|numbers| unsafe {
            let blocks = pool::in_turn(numbers, is_backwards);
            self.run_blocks(&mut blocks.map(|number| start(number)..start(number + 1)));
        });
    }

    /// The room for an operand's copy. An input that the expression names twice has only one.
    fn copy_bytes(&self, position: usize) -> usize {
        let (earlier, walk) = (&self.plan.walks[..position], &self.plan.walks[position]);
        if first_matrix(self.plan, walk).1 == Access::Dense || earlier.contains(walk) {
            return 0;
        }
        (self.height * self.columns)
            .saturating_mul(walk.size)
            .min(2 * STACK_BYTES)
            .next_multiple_of(CACHE_LINE)
    }

    fn scratch_bytes(&self) -> usize {
        (0..self.program.inputs).map(|input| self.copy_bytes(input)).sum()
    }
}
