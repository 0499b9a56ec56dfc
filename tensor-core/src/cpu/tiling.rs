//! Chooses how to cut a planned job into tiles, which [`tiles`](super::tiles) then runs.
//!
//! A tile is a box of the plan's shape. It runs in one of two ways:
//!
//! - **By rows.** The loop walks the last two axes. Operands whose steps it takes are used in
//!   place. Otherwise a value that is constant along a row is spread over one pass, and anything
//!   else, such as a transpose, is copied through a buffer. If nothing is, the tile may be a stack
//!   of matrices that share any spread values.
//! - **Packed.** Rows too narrow to fill a register run as one long row. Operands that are not
//!   already laid out that way are copied through a buffer. So does a last tile that is narrower
//!   than a pass.
//!
//! A job that only copies would often fill a buffer just to copy that, and then needs neither.

use super::choices::{bypasses_cache, is_narrow, is_strided, lookahead, past_gaps};
use super::copy::transpose::SQUARE;
use super::flat::Program;
use super::{Footprint, Tuning};
use crate::MAX_RANK;
use crate::engine::node::Facts;
use crate::engine::plan::{Plan, Walk};

/// Elements in a tile that needs no buffer: enough to make the cost of starting it negligible.
const UNBUFFERED_TILE: usize = 256 << 10;
/// The same for a job that goes backwards, whose first quarter of a tile should still be in the cache.
const BACKWARD_TILE: usize = 128 << 10;
/// Elements in a buffered tile, so that the buffers stay in the first-level cache.
pub const BUFFERED_TILE: usize = 2 << 10;
/// The same for operands that are further away. Their streams stop during each copy, and the
/// prefetchers take a while to start again.
const FAR_BUFFERED_TILE: usize = 8 << 10;
/// A transposed operand is read in runs of this many bytes. Unless it is in a core's own cache, long
/// runs on both sides matter more than the first-level cache, so such tiles fill the scratch space.
const TRANSPOSED_RUN: usize = 512;
/// Rows at least this long are worth a separate start that aligns the stores.
pub const ALIGN_FROM: usize = 2 << 10;
/// Starting a tile takes longer than packing a matrix of fewer elements than this.
const SMALL_MATRIX: usize = 512;
/// The same for calling the loop once more, in a tile that is a stack of matrices.
const SMALL_STACKED_MATRIX: usize = 64;

/// How a job is cut up.
pub struct Tiling<'a> {
    pub program: Program<'a>,
    /// It has at least two axes.
    pub plan: &'a Plan,
    /// The shape of a whole tile.
    pub tile: [usize; MAX_RANK],
    pub is_packed: bool,
    /// Whether the job is a copy whose tiles go straight to the output.
    pub skips_loop: bool,
    /// Whether some operand is adjacent along the last but one axis.
    is_transposed: bool,
    /// Whether stores should go past the cache, where they are aligned.
    pub bypass_cache: bool,
    /// See [`Extent::lookahead`](super::stream::Extent::lookahead).
    pub lookahead: Option<[u16; 2]>,
    /// Whether each tile's rows are [cut](super::aligned::Cutter) to align their stores.
    pub aligns: bool,
}

impl<'a> Tiling<'a> {
    /// Chooses the tiles of an [arranged](arrange) plan: at least about `pieces` of them, if the job is
    /// large enough. If an operand is `transposed`, that is the footprint to cut the job for.
    pub fn new(
        mut program: Program<'a>,
        plan: &'a Plan,
        transposed: Option<Footprint>,
        footprint: Footprint,
        facts: &Facts,
        pieces: usize,
    ) -> Self {
        let lanes = program.lanes;
        let is_packed = is_narrow(&program, facts, plan) || has_small_matrices(&program, plan);

        let (is_transposed, bypass_cache) =
            (transposed.is_some(), bypasses_cache(footprint, facts));
        let footprint = transposed.filter(|_| !is_packed).unwrap_or(footprint);

        // The prefetches of a transposed job run ahead into the next tile.
        program.is_backwards &= !is_transposed;
        // Each of so many small tiles would start the prefetchers again.
        program.is_backwards &= !(is_packed && footprint == Footprint::Memory);

        let len: usize = plan.shape().iter().product();
        let share = if pieces == 1 {
            usize::MAX
        } else {
            (len / pieces + 8 * lanes - 1) & !(8 * lanes - 1)
        };
        let rows_ahead = Tuning::current().rows_ahead;
        let lookahead = match footprint {
            // The hardware does not follow so many short rows.
            Footprint::Shared if is_transposed => Some([rows_ahead[0], 0]),
            Footprint::Memory if is_transposed => Some([rows_ahead[1], 0]),
            _ if is_packed => lookahead(&program, plan, footprint, facts),
            _ => lookahead(&program, plan, footprint, facts).map(|ahead| past_gaps(plan, ahead)),
        };
        let tile = [1; MAX_RANK];
        let mut tiling = Self {
            program,
            plan,
            tile,
            is_packed,
            skips_loop: program.is_copy
                && gains_from_skipping(&program, plan, is_packed, is_transposed, footprint),
            is_transposed,
            bypass_cache,
            lookahead,
            aligns: false,
        };
        if is_packed {
            tiling.choose_packed(share);
        } else {
            tiling.choose_rows(share, footprint);
        }
        tiling
    }

    fn choose_packed(&mut self, share: usize) {
        let (shape, lanes) = (self.plan.shape(), self.program.lanes);
        let bytes: usize = self.plan.walks.iter().map(|walk| walk.size).sum();
        let mut room = (self.scratch_bytes() / bytes).min(BUFFERED_TILE).min(share).max(1);
        // An operand that is adjacent along an outer axis keeps a run of that, or else each of its lines
        // would be fetched for several tiles.
        for walk in self.plan.walks.iter().filter(|_| !self.is_transposed) {
            if let Some(axis) = walk.faster_axis(shape.len() - 1)
                && self.tile[axis] == 1
                && room >= SQUARE * SQUARE
            {
                self.tile[axis] = shape[axis].min(2 * SQUARE);
                room /= self.tile[axis];
            }
        }
        for (axis, &len) in shape.iter().enumerate().rev() {
            room *= self.tile[axis];
            // Short runs of a transposed operand leave room for longer ones of the others.
            let is_cut = self.is_transposed && axis + 2 == shape.len() && len > 4 * SQUARE;
            let len = if is_cut { 2 * SQUARE } else { len };
            // A whole number of passes in a tile leaves no tail.
            let rounded = if room > lanes { room & !(lanes - 1) } else { room };
            (self.tile[axis], room) = if len <= room { (len, room / len) } else { (rounded, 1) };
        }
    }

    fn choose_rows(&mut self, share: usize, footprint: Footprint) {
        let (plan, lanes) = (self.plan, self.program.lanes);
        let last = plan.shape().len() - 1;
        let (rows, columns) = (plan.shape()[last - 1], plan.shape()[last]);
        let (mut strided_bytes, mut end_bytes) = (0, 0);
        for (position, walk) in plan.walks.iter().enumerate() {
            strided_bytes += if self.is_strided(position) { walk.size } else { 0 };
            // Other tiles are whole rows, or parts of one.
            end_bytes += self.end_bytes(position, self.is_transposed);
        }
        // The ends of a row that bypasses the cache cost the same for small elements, which save less.
        let is_long = columns / ALIGN_FROM * plan.walks[self.program.inputs].size >= 4;
        self.aligns = strided_bytes == 0
            && if rows == 1 { columns >= ALIGN_FROM } else { self.bypass_cache && is_long };
        let most_rows = (self.scratch_bytes() / 2)
            .checked_div(end_bytes)
            .map_or(rows, |most| most.clamp(1, rows));
        let (height, width) = if self.is_transposed {
            self.transposed_tile(most_rows, [strided_bytes, end_bytes], share, footprint)
        } else {
            let room = match strided_bytes {
                0 if self.program.is_backwards && footprint != Footprint::Memory => BACKWARD_TILE,
                0 => UNBUFFERED_TILE,
                _ if footprint == Footprint::Core => {
                    BUFFERED_TILE.min(self.program.stack_bytes() / 4 / strided_bytes)
                }
                _ => FAR_BUFFERED_TILE.min(self.program.stack_bytes() / 2 / strided_bytes),
            };
            // A share is a whole number of tiles, or else some thread would get one more.
            let room = match share.div_ceil(room) {
                tiles @ 2..=8 => (share / tiles).next_multiple_of(8 * lanes).min(room),
                _ => room,
            };
            ((room / columns).min(share.div_ceil(columns)).clamp(1, most_rows), room.min(share))
        };
        (self.tile[last - 1], self.tile[last]) =
            (height, (width & !(lanes - 1)).max(lanes).min(columns));
        if width >= columns {
            self.tile[last] = columns;
        }

        // Columns that are spread for a part of the rows then serve that part of every matrix.
        let has_enough = self.tile[last] == columns && (height == rows || height == most_rows);
        if last > 1 && has_enough && can_stack(&self.program, plan, true) {
            let depth = BACKWARD_TILE.min(share) / (height * columns);
            self.tile[last - 2] = depth.clamp(1, plan.shape()[last - 2]);
        }
    }

    /// The height and the most columns of a tile whose strided operands have `strided_bytes` for
    /// each element, and whose others need `end_bytes` for each row.
    fn transposed_tile(
        &self,
        most_rows: usize,
        [strided_bytes, end_bytes]: [usize; 2],
        share: usize,
        footprint: Footprint,
    ) -> (usize, usize) {
        let (walks, lanes, last) =
            (&self.plan.walks, self.program.lanes, self.plan.shape().len() - 1);
        let (rows, columns) = (self.plan.shape()[last - 1], self.plan.shape()[last]);
        let size = (0..walks.len())
            .find(|&position| self.is_strided(position))
            .map_or(1, |position| walks[position].size);
        // From memory, the runs of the other operands matter more.
        let run = if footprint == Footprint::Memory { TRANSPOSED_RUN / 2 } else { TRANSPOSED_RUN };
        let least_row = strided_bytes * lanes + end_bytes;
        let most = most_rows.min(run / size).min((self.scratch_bytes() / least_row).max(1));
        let most = if most > SQUARE { most / SQUARE * SQUARE } else { most };
        // Tiles of one height, and none for the few rows past a whole square.
        let height = rows.div_ceil(rows.div_ceil(most)).next_multiple_of(SQUARE).min(most);
        let fits = rows <= most_rows && rows * least_row <= self.scratch_bytes();
        let height = if rows < height + SQUARE && fits { rows } else { height };

        let room = self.scratch_bytes().saturating_sub(end_bytes * height) / strided_bytes;
        let room = if footprint == Footprint::Core { room.min(2 * BUFFERED_TILE) } else { room };
        let width = room.min(share) / height;
        // An odd number of passes keeps the buffer's rows out of each other's sets of the cache.
        (
            height,
            if (4 * lanes..columns).contains(&width) { (width - lanes) | lanes } else { width },
        )
    }

    /// The stack space for buffers, less what rounding each up to a cache line can waste.
    fn scratch_bytes(&self) -> usize {
        self.program.stack_bytes().saturating_sub(64 * self.plan.walks.len())
    }

    /// The number of tiles along an axis.
    #[inline]
    pub fn count_along(&self, axis: usize) -> usize {
        let len = self.plan.shape()[axis];
        if len == self.tile[axis] { 1 } else { len.div_ceil(self.tile[axis]) }
    }

    /// The axes, from the one along which tile numbers change fastest.
    pub fn axes(&self) -> impl Iterator<Item = usize> {
        let last = self.plan.shape().len() - 1;
        // Along the shorter side, a line that two tiles share is still near when the second needs it.
        let is_tall = !self.is_packed && self.plan.shape()[last - 1] >= self.plan.shape()[last];
        let goes_down = self.is_transposed && !(is_tall && Tuning::current().has_distant_caches);
        let inner = if goes_down { [last - 1, last] } else { [last, last - 1] };
        inner.into_iter().chain((0..last - 1).rev())
    }

    /// The number of tiles.
    pub fn count(&self) -> usize {
        (0..self.plan.shape().len()).map(|axis| self.count_along(axis)).product()
    }

    /// The most bytes that a tile needs for an operand's buffer: a multiple of 64.
    pub fn buffer_bytes(&self, position: usize) -> usize {
        let bytes = if self.is_packed || self.is_strided(position) {
            self.tile.iter().product::<usize>() * self.plan.walks[position].size
        } else {
            let last = self.plan.shape().len() - 1;
            self.tile[last - 1] * self.end_bytes(position, self.count_along(last) > 1)
        };
        bytes.next_multiple_of(64)
    }

    /// The buffer that each row of an operand needs to spread a value, or for a last tile that is
    /// narrower than a pass if rows are cut.
    fn end_bytes(&self, position: usize, is_cut: bool) -> usize {
        let (last, walk) = (self.plan.shape().len() - 1, &self.plan.walks[position]);
        let is_ragged = is_cut && self.program.is_ragged(self.plan.shape()[last]);
        let is_spread = walk.strides[last] == 0 && !self.program.reads_in_place(walk.size, 0);
        let is_needed = is_spread || (is_ragged && !self.is_strided(position));
        if is_needed { self.program.lanes * walk.size } else { 0 }
    }

    fn is_strided(&self, position: usize) -> bool {
        is_strided(&self.program, self.plan, position)
    }
}

/// If an operand is transposed, it makes the axis along which that is adjacent the last but one, and says so.
/// The plan has at least two axes.
pub fn arrange(program: &Program<'_>, facts: &Facts, plan: &mut Plan) -> bool {
    let last = plan.shape().len() - 1;
    let mut strided = (0..plan.walks.len()).filter(|&position| is_strided(program, plan, position));
    let axis =
        strided.find_map(|position| plan.walks[position].faster_axis(last)).filter(|&axis| {
            !is_narrow(program, facts, plan)
                || (axis < last - 1 && plan.shape()[axis].min(plan.shape()[last]) >= SQUARE / 2)
        });
    axis.inspect(|&axis| plan.move_axis(axis, last - 1)).is_some()
}

/// Whether the job is a stack of matrices that are too small to run one by one.
pub fn has_small_matrices(program: &Program<'_>, plan: &Plan) -> bool {
    let [_, .., rows, columns] = *plan.shape() else { return false };
    let stacks = can_stack(program, plan, !program.is_ragged(columns));
    rows * columns < if stacks { SMALL_STACKED_MATRIX } else { SMALL_MATRIX }
}

/// Whether a job that only copies is faster without its loop, which can store past the cache.
fn gains_from_skipping(
    program: &Program<'_>,
    plan: &Plan,
    is_packed: bool,
    is_transposed: bool,
    footprint: Footprint,
) -> bool {
    let (last, output) = (plan.shape().len() - 1, &plan.walks[1]);
    // A buffer's rows do not push each other out of the cache.
    let clashes = is_transposed && (output.strides[last - 1] * output.size as isize) % 512 == 0;
    let is_detour = is_packed || is_strided(program, plan, 0) || program.copies_halves;
    output.strides[last] != 1 && !is_transposed
        || (is_detour && !clashes && footprint != Footprint::Memory)
}

/// Whether a tile may have whole rows of several matrices: each operand is used in place, or if it
/// `may_spread` is a column that they all share. That needs a plan of at least three axes.
pub fn can_stack(program: &Program<'_>, plan: &Plan, may_spread: bool) -> bool {
    let last = plan.shape().len() - 1;
    let (inputs, outputs) = plan.walks.split_at(program.inputs);
    let suits = |Walk { size, strides, .. }: &Walk| {
        program.reads_in_place(*size, strides[last])
            || (may_spread && (strides[last - 2], strides[last]) == (0, 0))
    };
    program.fits(plan.shape()[last])
        && inputs.iter().all(suits)
        && outputs.iter().all(|walk| walk.strides[last] == 1)
}
