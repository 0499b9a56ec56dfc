//! Runs one long row whose operands are parts of points, such as the colours of pixels, a block at a time.
//!
//! Each [group](super::interleaved) of them goes through a plane of the stack for each member. Starting a tile
//! would take as long as a block that stays in the first-level cache does.

use super::copy::{POINTS_AHEAD, can_skip_parts, cost_with_copies};
use super::flat::Program;
use super::grid::Grid;
use super::interleaved::{self, LARGEST_GROUP, Member};
use super::matrices::{MOST_OPERANDS, Matrices};
use super::scratch::with_scratch;
use super::stream::{MAX_LANES, Stream};
use super::{Tuning, pool, singly};
use crate::engine::node::Facts;
use smallvec::SmallVec;
use std::ops::Range;

/// The operands of a block, which stay in the first-level cache beside their planes.
const BLOCK_BYTES: usize = 16 << 10;
/// The fewest points that repay the start, with a group and without one.
const SHORTEST: usize = 512;
const SHORTEST_UNGROUPED: usize = 4 << 10;

type List<T> = SmallVec<[T; MOST_OPERANDS]>;

/// How a job is cut up.
struct Points<'a> {
    program: &'a Program<'a>,
    /// Each is one row.
    grids: &'a [Grid],
    members: &'a [Member],
    len: usize,
    /// The points in a block, and the bytes of the planes for each.
    block: usize,
    point_bytes: usize,
    /// How many groups have planes.
    copies: u32,
}

/// Runs the job if it is such a row, and says whether it did. It may be [far](super::cache::is_far).
///
/// # Safety
/// The matrices are the operands of a valid job for their program.
#[inline]
pub unsafe fn run(matrices: &Matrices<'_>, facts: &Facts, is_far: bool) -> bool {
    let Matrices { program, shape: [rows, columns], is_small, .. } = *matrices;
    (rows == 1 || columns == 1)
        && rows * columns >= SHORTEST
        && !program.is_copy
        && (is_small || Tuning::current().copies_in_blocks)
        && (!is_far || can_skip_parts(program.isa))
        // SAFETY: passed on from the caller.
        && unsafe { run_row(matrices, facts, is_far) }
}

/// # Safety
/// As [`run`], for one row or one column.
#[inline(never)]
unsafe fn run_row(matrices: &Matrices<'_>, facts: &Facts, is_far: bool) -> bool {
    let Matrices { program, shape: [rows, columns], .. } = *matrices;
    let (mut grids, mut members, mut strided) = (List::new(), List::new(), 0);
    for (position, grid) in matrices.grids.iter().enumerate() {
        let across @ 1..=LARGEST_GROUP = (if rows == 1 { grid.across } else { grid.down }) else {
            return false;
        };
        let is_read_in_place =
            position < program.inputs && program.reads_in_place(grid.size, across);
        strided += usize::from(across != 1 && !is_read_in_place);
        grids.push(Grid { down: 0, across, ..*grid });
        members.push(Member::default());
    }
    let (grids, members, len) = (&grids[..], &mut members[..], rows * columns);
    let needs_group = len < SHORTEST_UNGROUPED || !can_skip_parts(program.isa);
    if strided <= usize::from(needs_group) {
        return false;
    }
    interleaved::group(program, grids, &|_, _| true, members);
    if (needs_group && members.iter().all(|member| member.group_len == 1))
        || (singly::is_possible(program) && singly::beats_copies(program, facts, grids, len, true))
    {
        return false;
    }

    let points = Points::new(program, grids, members, len, is_far);
    let nanoseconds = pool::estimate(len, cost_with_copies(program.cost, points.copies));
    // SAFETY: each block is run once.
    pool::share(len.div_ceil(points.block), nanoseconds, &|numbers| unsafe { points.run(numbers) });
    true
}

impl<'a> Points<'a> {
    #[inline(always)]
    fn new(
        program: &'a Program<'a>,
        grids: &'a [Grid],
        members: &'a [Member],
        len: usize,
        is_far: bool,
    ) -> Self {
        let (mut point_bytes, mut bytes, mut widest, mut copies) = (0, 0, 0, 0);
        for (position, (grid, member)) in grids.iter().zip(members).enumerate() {
            if member.leader == position {
                let (span, is_copied) = (grid.size * grid.across as usize, grid.across != 1);
                point_bytes += if is_copied { grid.size * member.group_len } else { 0 };
                (bytes, widest, copies) =
                    (bytes + span, widest.max(span), copies + u32::from(is_copied));
            }
        }
        // The copy of a far block fetches all of the next, which then arrives during the loop.
        let most = (BLOCK_BYTES / bytes).min(if is_far {
            POINTS_AHEAD / widest
        } else {
            len + MAX_LANES - 1
        });
        let block = (most / MAX_LANES).max(1) * MAX_LANES;
        Self { program, grids, members, len, block, point_bytes, copies }
    }

    /// # Safety
    /// The grids are the operands of a valid job, and nothing else is running these blocks.
    unsafe fn run(&self, numbers: Range<usize>) {
        let Self { program, grids, members, len, block, point_bytes, .. } = *self;
        with_scratch(block * point_bytes, |scratch| {
            let (mut planes, mut streams) = (List::new(), List::new());
            let (mut free, mut filled, mut emptied) = (scratch, 0u32, 0u32);
            for (position, (grid, member)) in grids.iter().zip(members).enumerate() {
                planes.push(free);
                streams.push(Stream::flat(free, grid.size));
                if grid.across != 1 && member.leader == position {
                    free = free.wrapping_add(block * grid.size * member.group_len);
                    filled |= u32::from(program.reads(position)) << position;
                    emptied |= u32::from(position >= program.inputs) << position;
                }
            }
            let (planes, streams) = (&planes[..], &mut streams[..]);
            for start in numbers.map(|number| number * block) {
                for (position, (grid, member)) in grids.iter().zip(members).enumerate() {
                    let ptr = match grid.across {
                        1 => grid.starting_at(0, start).ptr,
                        _ => planes[member.leader].wrapping_add(member.turn * block * grid.size),
                    };
                    streams[position] = Stream::flat(ptr, grid.size);
                }
                let points = start..len.min(start + block);
                // SAFETY: each stream then has these points, in place or in its plane.
                unsafe {
                    self.copy(filled, planes, &points, true);
                    program.run_flat(streams, points.len());
                    self.copy(emptied, planes, &points, false);
                }
            }
        });
    }

    /// Copies some points to the planes of the groups whose `leaders` have a bit if it `fills` those, and else back.
    ///
    /// # Safety
    /// As [`run`](Self::run), for the points of a block. Each leader's planes have room for them.
    #[inline(always)]
    unsafe fn copy(
        &self,
        mut leaders: u32,
        planes: &[*mut u8],
        points: &Range<usize>,
        fills: bool,
    ) {
        while leaders != 0 {
            let leader = leaders.trailing_zeros() as usize;
            let own = Grid { down: 1, ..self.grids[leader].starting_at(0, points.start) };
            let packed = own.copy_at(planes[leader], self.block);
            let (from, to) = if fills { (own, packed) } else { (packed, own) };
            let shape = [self.members[leader].group_len, points.len()];
            // SAFETY: passed on from the caller. Each member is its leader, but for its turn.
            unsafe { from.copy_onto(self.program.isa, shape, to) };
            leaders &= leaders - 1;
        }
    }
}
