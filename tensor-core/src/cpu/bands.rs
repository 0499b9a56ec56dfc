//! Runs [matrices](super::matrices), or stacks of them, of which one is transposed through the
//! [`turned`](super::turned) loop, in bands of rows.

use super::cache::CACHE_LINE;
use super::choices::is_strided;
use super::copy::cost_with_copies;
use super::flat::Program;
use super::grid::Grid;
use super::isa::Supported;
use super::light::{LightKernel, MOST_STREAMS, Streams, ordered, source_size};
use super::matrices::Matrices;
use super::order::can_turn;
use super::stream::MAX_LANES;
use super::turned::{Turn, height};
use super::{Footprint, Tuning, pool};
use crate::engine::node::Facts;
use crate::engine::plan::Plan;
use smallvec::SmallVec;
use std::ops::Range;

/// Shorter rows share pages, so a band of them is fewer streams for the prefetchers to follow.
const SHORT_ROW: usize = 512;
/// How many elements ahead to prefetch, for short rows and for long ones.
const LEAD: [usize; 2] = [3072, 256];
/// About the columns in a block: of a matrix that has at most [`LOW_MATRIX`] rows and is not prefetched,
/// and of any other.
const BLOCK_WIDTH: [usize; 2] = [256, 1 << 10];
const LOW_MATRIX: usize = 128;
/// Lines that are a multiple of so many bytes apart push each other out of the cache before they
/// are used up.
const CLASHING: isize = 2 << 10;
/// Tiles of so few elements cost more than they save by storing past the cache or avoiding clashes.
const SMALL_MATRIX: usize = 1 << 10;

/// A matrix that suits the loop.
#[derive(Clone, Copy)]
struct Bands<'a> {
    kernel: &'a dyn LightKernel,
    isa: Supported,
    /// The operands, in the order of [`Streams`].
    grids: [Grid; MOST_STREAMS],
    /// The position in the job of the one that is transposed.
    source: usize,
    shape: [usize; 2],
    /// See [`Turn::depth`] and [`Turn::steps`].
    depth: usize,
    steps: [isize; MOST_STREAMS],
}

impl<'a> Bands<'a> {
    #[inline(always)]
    fn new(
        program: &Program<'a>,
        facts: &Facts,
        grids: &[Grid],
        shape @ [rows, columns]: [usize; 2],
    ) -> Option<Self> {
        let kernel = program.light?;
        let (source, grids) = ordered(program, grids)?;
        let fits =
            |len: usize, pass: usize| len & (pass - 1) == 0 || (program.can_repeat && len > pass);
        let size = source_size(facts);
        let covers = |isa: Supported| {
            isa.lanes() > 1 && fits(rows, height(isa.lanes(), size)) && fits(columns, isa.lanes())
        };
        // AVX-512 has no loop for 64-bit elements, but wider squares to copy them by. Those win where lines are far.
        let borrows = size == 8
            && program.bytes < Footprint::CORE_BYTES
            && !clashes(grids[0].across.wrapping_mul(2), size);
        let isa =
            if covers(program.isa) && !borrows { program.isa } else { program.isa.at_most_avx2() };
        let has_loop = size == 4 || isa.turns_wide();
        let suits = (grids[0].size, grids[0].down) == (size, 1) && covers(isa) && has_loop;
        suits.then_some(Self {
            kernel,
            isa,
            grids,
            source,
            shape,
            depth: 1,
            steps: [0; MOST_STREAMS],
        })
    }

    /// The rows of a band.
    fn height(&self) -> usize {
        height(self.isa.lanes(), self.grids[0].size)
    }

    /// # Safety
    /// The rows are in a valid job, and are run once. They are whole bands, or all that are left
    /// after some, and at least one.
    #[inline(always)]
    unsafe fn run_rows(&self, rows: Range<usize>, is_backwards: bool, ahead: Option<[usize; 2]>) {
        // Field by field, because copying a grid whose address was just written stalls the processor.
        let stream = |position: usize| self.grids[position].starting_at(rows.start, 0).in_place();
        let streams: Streams = [stream(0), stream(1), stream(2)];
        let Self { shape: [_, columns], source, depth, steps, .. } = *self;
        let (rows, is_first) = (rows.len(), source == 0);
        let turn = Turn { rows, columns, is_backwards, is_first, ahead, depth, steps };
        // SAFETY: the caller's promise, and they are ragged only if the program can repeat.
        unsafe { self.kernel.run_turned(self.isa, &streams, &turn) };
    }

    /// The rows of some of its whole bands. The last also takes what is left, so that none overlap.
    fn rows_of(&self, bands: Range<usize>) -> Range<usize> {
        let (rows, height) = (self.shape[0], self.height());
        let is_last = (bands.end + 1) * height > rows;
        bands.start * height..if is_last { rows } else { bands.end * height }
    }

    /// Whether the loop beats copies beyond a core's own caches too.
    fn serves_shared_cache(&self, program: &Program<'_>) -> bool {
        let [source, .., last] = self.grids;
        let loses_source =
            clashes(source.across, source.size) && self.height() * source.size < CACHE_LINE;
        let tiles_copy_faster = program.is_copy && source.size == 8;
        !loses_source && !clashes(last.down, last.size) && !tiles_copy_faster
    }

    /// How many blocks of columns to take one after the other. A band reads a part of a line for each
    /// column of the source, which should stay near until the next band reads the rest.
    fn blocks(&self, prefetches: bool) -> usize {
        let [rows, columns] = self.shape;
        let width = BLOCK_WIDTH[usize::from(prefetches || rows > LOW_MATRIX)];
        ((columns + width / 2) / width).max(1)
    }

    /// One of so many blocks. All but the last are whole passes.
    fn block(&self, number: usize, blocks: usize) -> Self {
        let [rows, columns] = self.shape;
        let start = |number: usize| (number * columns / blocks) & !(MAX_LANES - 1);
        let end = if number + 1 == blocks { columns } else { start(number + 1) };
        let mut block = *self;
        block.grids = self.grids.map(|grid| grid.starting_at(0, start(number)));
        block.shape = [rows, end - start(number)];
        block
    }

    /// Whether a job of so many bytes gains from asking for lines early.
    fn prefetches(&self, bytes: usize) -> bool {
        bytes >> 20
            >= Tuning::current().bands_far_mebibytes[usize::from(self.shape[1] >= SHORT_ROW)]
            && !clashes(self.grids[0].across, self.grids[0].size)
    }

    /// See [`Turn::ahead`].
    fn lookahead(&self) -> [usize; 2] {
        let columns = self.shape[1];
        let lead = LEAD[usize::from(columns >= SHORT_ROW)] / self.height();
        [lead / columns * self.height(), lead % columns]
    }
}

fn clashes(stride: isize, size: usize) -> bool {
    stride != 0 && stride % (CLASHING / size as isize) == 0
}

/// Runs the job if it suits the loop, and says whether it did.
///
/// # Safety
/// The matrices are the operands of a valid job for their program, and some input is not adjacent.
#[inline(always)]
pub unsafe fn run(matrices: &Matrices<'_>, facts: &Facts) -> bool {
    let Matrices { program, grids, shape: shape @ [rows, columns], is_small, .. } = *matrices;
    let Some(bands) = Bands::new(program, facts, grids, shape) else { return false };
    if is_small {
        // SAFETY: these are all the rows.
        unsafe { bands.run_rows(0..rows, program.is_backwards, None) };
        return true;
    }
    if !bands.serves_shared_cache(program) {
        return false;
    }
    let prefetches = bands.prefetches(program.bytes);
    let (in_block, blocks) = (rows / bands.height(), bands.blocks(prefetches));
    let nanoseconds = pool::estimate(rows * columns, cost_with_copies(program.cost, 1));
    let is_backwards = program.is_backwards
        && !prefetches
        && can_turn(pool::pieces(nanoseconds), Footprint::Shared);
    pool::share_in_turn(blocks * in_block, nanoseconds, is_backwards, &|Range { start, end }| {
        for number in pool::in_turn(start / in_block..end.div_ceil(in_block), is_backwards) {
            let (block, first) = (bands.block(number, blocks), number * in_block);
            let rows = bands.rows_of(start.max(first) - first..in_block.min(end - first));
            // SAFETY: each band of each block is run once.
            unsafe { block.run_rows(rows, is_backwards, prefetches.then(|| block.lookahead())) };
        }
    });
    true
}

/// As [`run`], for the matrices in the last two axes of a plan.
///
/// # Safety
/// The plan is of a valid job for the program.
pub unsafe fn run_stack(
    program: &Program<'_>,
    facts: &Facts,
    plan: &Plan,
    footprint: Footprint,
    nanoseconds: usize,
) -> bool {
    let [ref outer @ .., rows, columns] = *plan.shape() else { return false };
    if outer.is_empty() || plan.walks.len() > MOST_STREAMS {
        return false;
    }
    let grids = SmallVec::<[_; MOST_STREAMS]>::from_iter(
        plan.walks.iter().map(|walk| Grid::first_of(plan, walk)),
    );
    let first = Bands::new(program, facts, &grids, [rows, columns]);
    let Some(first) = first.filter(|first| is_strided(program, plan, first.source)) else {
        return false;
    };
    let beats_tiles = match footprint {
        Footprint::Core => true,
        _ if rows * columns <= SMALL_MATRIX => true,
        Footprint::Shared => first.serves_shared_cache(program),
        Footprint::Memory => false,
    };
    if !beats_tiles {
        return false;
    }
    let (count, in_matrix) = (outer.iter().product::<usize>(), rows / first.height());
    let axis = outer.len() - 1;
    let walks = [first.source, 1 - first.source, grids.len() - 1].map(|k| &plan.walks[k]);
    let steps = walks.map(|walk| walk.strides[axis].wrapping_mul(walk.size as isize));
    pool::share(count * in_matrix, nanoseconds, &|Range { mut start, end }| {
        while start < end {
            let (index, band) = (plan.index_of(start / in_matrix, outer.len()), start % in_matrix);
            let whole = if band == 0 { (end - start) / in_matrix } else { 0 };
            // A struct update here crashes rustc 1.95.
            let mut bands = first;
            (bands.depth, bands.steps) = (whole.clamp(1, outer[axis] - index[axis]), steps);
            (0..MOST_STREAMS).for_each(|k| bands.grids[k].ptr = walks[k].at(&index[..outer.len()]));
            let own = band..in_matrix.min(band + end - start);
            start += bands.depth * own.len();
            // SAFETY: these matrices are in the job, and each of their bands is run once.
            unsafe { bands.run_rows(bands.rows_of(own), false, None) };
        }
    });
    true
}
