//! The fused loop: the only part of a reduction that is compiled for each expression.

use super::ahead::{Ahead, Aid};
use super::states::{Byte, States, machine};
use super::{across, bytewise, hoisted, rows, spilled, turns, twins};
use crate::cpu::fused::Fused;
use crate::cpu::isa::Supported;
use crate::cpu::pass::{Kind, Pass, Plain, Spared};
use crate::cpu::repertoire::LONG_FROM;
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::device::fold::{Fold, Reducer};
use crate::device::slots::{Regs, Slots};
use tensor_ir::lanes::{Simd, Task};
use tensor_ir::{Machine, op};

/// The most [`Reducer::LANES`].
pub const MOST_STATES: usize = 32;
/// The least [`Reducer::RUN`].
pub const LEAST_RUN: usize = 32;

static LANE_NUMBERS: [i32; MOST_STATES] = {
    let (mut numbers, mut lane) = ([0; MOST_STATES], 0);
    while lane < MOST_STATES {
        numbers[lane] = lane as i32;
        lane += 1;
    }
    numbers
};

/// The number of each lane of a pass, from `part` on.
#[inline(always)]
fn lane_numbers<S: Simd>(isa: S, part: usize) -> S::Reg {
    // SAFETY: the slice has a number for every lane.
    unsafe { isa.load(LANE_NUMBERS[part..][..S::LANES].as_ptr()) }
}

/// Whether each lane of a pass, from `part` on, has a number in this half-open range.
#[inline(always)]
pub fn lanes_between<S: Simd>(isa: S, part: usize, [start, end]: [usize; 2]) -> S::Reg {
    let (m, lanes) = (machine(isa), lane_numbers(isa, part));
    m.op::<op::BitAnd, bool>(&[
        m.op::<op::Ge, i32>(&[lanes, m.literal::<i32>(start as u64)]),
        m.op::<op::Lt, i32>(&[lanes, m.literal::<i32>(end as u64)]),
    ])
}

/// Whether each lane of the ragged end of a row, from `part` on, has a column that no other pass has.
#[inline(always)]
pub fn lanes_of_tail<R: Reducer, S: Simd>(isa: S, part: usize, columns: usize) -> S::Reg {
    let end = columns.min(R::LANES);
    lanes_between(isa, part, [end - columns % R::LANES, end])
}

/// A run of no values. One that [peeks](Reducer::PEEKS) must begin again with its first.
#[inline(always)]
pub fn empty_run<R: Reducer, S: Simd>(isa: S) -> Regs<R::State, Pass<S>> {
    R::begin(&machine(isa), R::Input::read(&mut Byte(isa, 0)))
}

/// The state of a run whose first pass was at some row and column, and had the lanes from `part` on. Each step moved
/// so many rows and columns. See [`Sweep::positions`].
#[inline(always)]
pub fn closed<R: Reducer, S: Simd>(
    isa: S,
    run: Regs<R::State, Pass<S>>,
    [origin, per_row, per_column]: [usize; 3],
    [row, column, part]: [usize; 3],
    [row_step, column_step]: [usize; 2],
) -> Regs<R::State, Pass<S>> {
    let m = machine(isa);
    let stride = m.literal::<i64>((row_step * per_row + column_step * per_column) as u64);
    let mut first = m.literal::<i64>((origin + row * per_row + column * per_column) as u64);
    if const { R::IS_INDEXED } {
        let lanes = m.cast::<i32, i64>(lane_numbers(isa, part));
        let offsets = m.op::<op::Mul, i64>(&[lanes, m.literal::<i64>(per_column as u64)]);
        first = m.op::<op::Add, i64>(&[first, offsets]);
    }
    R::close(&m, run, first, stride)
}

/// Which axes of a matrix are reduced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Each row gives `LANES` states, which are yet to be merged.
    AlongRows,
    /// The whole matrix gives `LANES` states, likewise.
    Both,
    /// Each column gives a state.
    DownColumns,
}

impl Direction {
    /// At least the height of the tree that merges the runs of a matrix, taken `pass` columns at a
    /// time.
    #[inline]
    pub const fn levels(self, rows: usize, columns: usize, pass: usize) -> usize {
        let in_row = ((columns / LEAST_RUN) >> pass.ilog2()) + 2;
        let runs = match self {
            Self::AlongRows => in_row,
            Self::Both => rows * in_row,
            Self::DownColumns => rows.div_ceil(LEAST_RUN),
        };
        runs.ilog2() as usize + 1
    }
}

/// One call of the loop, on one matrix.
///
/// Columns are taken `LANES` at a time. If they do not divide evenly the last pass steps back, so
/// as to end at the last column, and the lanes that it repeats mean nothing. Only rows narrower
/// than one pass need padding. Inputs may be [spread](Steps::Spread).
#[derive(Clone, Copy)]
pub struct Sweep {
    /// At least 1.
    pub rows: usize,
    /// At least 1.
    pub columns: usize,
    pub direction: Direction,
    /// The position of the first element, and its change for each row and for each column.
    pub positions: [usize; 3],
    /// Where the states go. It needs room for them [`Direction::levels`] times.
    pub states: States,
    pub aid: Aid,
    /// See [`Extent::hoisted`].
    pub hoisted: u32,
}

impl Sweep {
    /// That of a whole job's matrix, or of some of its lines.
    #[inline(always)]
    pub fn new(
        [rows, columns]: [usize; 2],
        direction: Direction,
        states: States,
        aid: Aid,
    ) -> Self {
        let positions = if direction == Direction::DownColumns { [0, 1, 0] } else { [0, 0, 1] };
        Self { rows, columns, direction, positions, states, aid, hoisted: 0 }
    }

    /// Whether each row gives states of its own.
    #[inline(always)]
    pub fn is_along_rows(&self) -> bool {
        self.direction == Direction::AlongRows
            || (self.direction == Direction::Both && self.rows == 1)
    }
}

/// Whether a fold is a plain sum or the like, of so cheap a formula that it has no arithmetic to hide
/// its fetches behind.
pub const fn waits_for_memory<F: Fold>() -> bool {
    F::Reducer::COST == 1 && F::Reducer::RUN == LEAST_RUN && F::FACTS.cost < 9
}

/// Whether the states of a fold overflow the registers, so that any more in its loop slows that.
pub const fn spills_states<F: Fold>() -> bool {
    F::FACTS.is_wide && <F::Reducer as Reducer>::State::COUNT > 1
}

/// The loop of some fold, with the fold's type erased.
pub trait Kernel: Sync {
    /// # Safety
    /// There is a stream for each load and then for any store, valid over the matrix, and there is
    /// room for the states.
    unsafe fn sweep(&self, isa: Supported, streams: &[Stream], sweep: &Sweep);
}

impl<F: Fold> Kernel for F {
    unsafe fn sweep(&self, isa: Supported, streams: &[Stream], sweep: &Sweep) {
        // SAFETY: the caller's promise is what both require.
        unsafe {
            if const { spilled::suits::<F>() } && spilled::sweep(self, isa, streams, sweep) {
                return;
            }
            isa.enter(Fused::<Folding<false>, _>::of(self), streams, sweep)
        }
    }
}

/// A fold whose loop heeds [`Sweep::hoisted`]. Its usual loop would be slowed by the tests.
pub struct Hoisting<F>(pub F);

impl<F: Fold> Kernel for Hoisting<F> {
    unsafe fn sweep(&self, isa: Supported, streams: &[Stream], sweep: &Sweep) {
        // SAFETY: the caller's promise, and only back ends with SIMD hoist.
        unsafe { isa.enter_simd(Fused::<Folding<true>, _>::of(&self.0), streams, sweep) }
    }
}

enum Folding<const HOISTS: bool> {}

impl<F: Fold, const HOISTS: bool> Task for Fused<Folding<HOISTS>, F> {
    type Shared = [Stream];
    /// By address, like the extent of a map.
    type Own = *const Sweep;
    type Output = ();

    /// Its states take registers too, so it spills sooner than a map.
    const ALIGNS_FRAME: bool = F::FACTS.cost.saturating_add(F::Reducer::COST) >= LONG_FROM / 2;

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, streams: &[Stream], sweep: *const Sweep) {
        let fold = &self.node;
        // SAFETY: passed on from the caller.
        unsafe {
            let hoisted = if HOISTS { (*sweep).hoisted & hoisted::candidates(fold) } else { 0 };
            let sweep = Sweep { hoisted, ..*sweep };
            if const { !HOISTS && across::is_compiled::<F, F::Reducer>(S::LANES) }
                && across::suits::<F>(&sweep)
            {
                across::sweep(fold, isa, streams, sweep);
            } else if const { HOISTS && hoisted::is_spared::<F>() } {
                sweep_widest::<_, _, Spared>(fold, isa, streams, sweep);
            } else {
                sweep_widest::<_, _, Plain>(fold, isa, streams, sweep);
            }
        }
    }
}

/// Chooses the registers in a pass.
///
/// # Safety
/// As [`Kernel::sweep`], for streams that suit a pass of this kind.
#[inline(always)]
unsafe fn sweep_widest<F: Fold, S: Simd, K: Kind>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    sweep: Sweep,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        if const { 4 * S::LANES <= F::Reducer::LANES && !F::FACTS.is_wide } {
            sweep_matrix::<_, _, K>(fold, isa.double().double(), streams, sweep);
        } else if const { 2 * S::LANES <= F::Reducer::LANES } {
            sweep_matrix::<_, _, K>(fold, isa.double(), streams, sweep);
        } else {
            sweep_matrix::<_, _, K>(fold, isa, streams, sweep);
        }
    }
}

/// Whether the general loop is compiled once more for one plain row, which halves the instructions before that.
const fn has_own_row<F: Fold>() -> bool {
    F::FACTS.cost < LONG_FROM && !spills_states::<F>() && !rows::takes_long_rows::<F, F::Reducer>()
}

/// Chooses the loop.
///
/// # Safety
/// As [`Kernel::sweep`].
#[inline(always)]
unsafe fn sweep_matrix<F: Fold, S: Simd, K: Kind>(
    fold: &F,
    isa: S,
    streams: &[Stream],
    sweep: Sweep,
) {
    let Sweep { rows, direction, aid, .. } = sweep;
    // SAFETY: passed on from the caller.
    unsafe {
        if const { S::LANES == 1 || cfg!(debug_assertions) } {
            fold_matrix::<_, _, _, K>(fold, isa, streams, sweep);
        } else if const { twins::is_compiled::<F, F::Reducer, S>() } && twins::suits(&sweep) {
            twins::sweep::<_, _, _, K>(fold, isa, streams, sweep);
        } else if const { rows::is_compiled::<F, F::Reducer>() }
            && rows::sweep::<_, _, _, K>(fold, isa, streams, sweep)
        {
            // That was all.
        } else if const { has_own_row::<F>() }
            && direction != Direction::DownColumns
            && rows == 1
            && !aid.prefetches()
        {
            let row = Sweep { rows: 1, direction: Direction::AlongRows, aid: Aid::None, ..sweep };
            fold_matrix::<_, _, _, K>(fold, isa, streams, row);
        } else {
            fold_matrix::<_, _, _, K>(fold, isa, streams, sweep);
        }
    }
}

/// A bit for each level of earlier states that run number `run` merges with. Runs merge as the bits
/// of a counter carry, which makes the tree pairwise.
#[inline(always)]
pub fn carried(run: usize, last_run: usize) -> usize {
    if run == last_run { run } else { run & !(run + 1) }
}

/// Where `S` has fewer lanes than the reducer, it goes over the matrix once for each part of them.
///
/// # Safety
/// As [`Kernel::sweep`].
#[inline(always)]
unsafe fn fold_matrix<F, R, S, K>(fold: &F, isa: S, streams: &[Stream], sweep: Sweep)
where
    F: Fold<Reducer = R>,
    R: Reducer,
    S: Simd,
    K: Kind,
{
    assert!(const { S::LANES <= R::LANES && R::LANES <= MOST_STATES && R::RUN >= LEAST_RUN });
    let Sweep { rows, columns, direction, positions, states, aid, hoisted, .. } = sweep;
    let m = machine(isa);
    let is_down = direction == Direction::DownColumns;
    let (passes, last_column) = (columns.div_ceil(R::LANES), columns.saturating_sub(R::LANES));
    // A step is one pass, and a line is the steps along a row or down a band of columns. Each group
    // gives states of its own. Groups are cut into runs alike, so they take turns within each run.
    let (steps, whole_steps, row_step, column_step) =
        if is_down { (rows, rows, 1, 0) } else { (passes, columns / R::LANES, 0, R::LANES) };
    let (groups, lines) = match direction {
        Direction::AlongRows => (rows, 1),
        Direction::Both => (1, rows),
        Direction::DownColumns => (passes, 1),
    };
    let (mut ahead, turns) = match aid {
        Aid::Prefetch(ahead) => (ahead, None),
        Aid::Turns(turns) if const { turns::are_compiled::<F>() } => (Ahead::NOTHING, Some(turns)),
        _ => (Ahead::NOTHING, None),
    };
    let (turn, pitch) =
        turns.map_or((R::RUN, R::LANES), |turns| (turns.passes, turns.spacing * R::LANES));
    let level = groups * pitch;
    let last_run = lines * (whole_steps.div_ceil(R::RUN) + steps - whole_steps) - 1;
    // Runs of one length are folded in a series, with little work between them to hold up the loads.
    // It has one run of each group, or else consecutive runs of the only group.
    let is_alone = groups == 1;
    let (next_row, next_column) = match is_alone {
        true => (R::RUN * row_step, R::RUN * column_step),
        false => (1 - row_step, R::LANES - column_step),
    };

    let is_in_series = const { waits_for_memory::<F>() } && ahead.is_in_series;
    let fetches_passes = ahead.size != 0 && !is_in_series;
    let has_bytes = const { S::LANES > 1 && bytewise::suits::<F, R>() }
        && streams[..F::FACTS.loads].iter().all(|stream| stream.step == 1);
    // The constant keeps that loop out of the code of other folds.
    if const { bytewise::suits::<F, R>() } && has_bytes && is_down && columns >= bytewise::LANES {
        // SAFETY: passed on from the caller.
        return unsafe { bytewise::fold_columns(fold, streams, [rows, columns], states) };
    }
    let takes_bytes =
        has_bytes && !is_down && (!fetches_passes || columns >= bytewise::SHORTEST_FAR_ROW);
    let mut part = 0;
    while part < R::LANES {
        let counts_in_tail = lanes_of_tail::<R, S>(isa, part, columns);
        // Below `lane`, earlier runs have left a level of states for each bit of their count.
        let (mut line, mut step, mut run, mut lane) = (0, 0, 0, part);
        while line < lines {
            let (mut row, mut nominal) = (line + step * row_step, step * column_step);
            let is_tail = step == whole_steps;
            let len = if is_tail { 1 } else { R::RUN.min(whole_steps - step) };
            let mut runs =
                if is_alone && len == R::RUN { (whole_steps - step) / R::RUN } else { 1 };
            if is_in_series {
                runs = 1;
                ahead.fetch_series(groups * len * S::LANES);
            }
            let mut left = groups * runs;
            let (mut carries, mut done) = (carried(run, last_run), 0);
            loop {
                let column = if nominal < last_column { nominal } else { last_column };
                let (mut state, mut k) = (empty_run::<R, S>(isa), done);
                let end = if turns.is_some() { len.min(done + turn) } else { len };
                if done > 0 {
                    // SAFETY: its last turn left it there.
                    state = unsafe { states.skip(lane).load::<R::State, S>(isa) };
                }
                if const { S::LANES > 1 && bytewise::suits::<F, R>() }
                    && takes_bytes
                    && len >= bytewise::SHORTEST_RUN
                {
                    let start = [row, column + part * len];
                    // SAFETY: the parts share out the run, which is whole passes of this row.
                    state =
                        unsafe { bytewise::fold_run(fold, isa, streams, start, S::LANES * len) };
                } else {
                    loop {
                        let (row, at) = (row + k * row_step, column + part + k * column_step);
                        if fetches_passes {
                            ahead.fetch_pass::<F, S>();
                        }
                        let extent =
                            Extent { hoisted, ..Extent::new(rows, columns.max(at), Steps::Spread) };
                        let loads = F::FACTS.loads;
                        // SAFETY: these lanes are in the matrix, or in its padding.
                        let pass = unsafe {
                            Pass::<S, K>::sharing(isa, streams, loads, [row, at, 0], extent)
                        };
                        let values =
                            fold.values(&pass.skipping((nominal - column).saturating_sub(part)));
                        if const { R::PEEKS } && k == 0 {
                            state = R::begin(&m, values);
                        }
                        state = R::accumulate(&m, state, values, m.literal::<i32>(k as u64));
                        k += 1;
                        if k == end {
                            break;
                        }
                    }
                }

                if end < len {
                    // SAFETY: the caller gave room for this level.
                    unsafe { states.skip(lane).store::<R::State, S>(isa, state) };
                    (left, row, lane) = (left - 1, row + 1, lane + pitch);
                    if left == 0 {
                        (left, row, lane, done) = (groups, 0, lane - level, end);
                    }
                    continue;
                }
                let (at, steps) = ([row, column, part], [row_step, column_step]);
                state = closed::<R, S>(isa, state, positions, at, steps);
                if is_tail {
                    state = R::State::select(&m, counts_in_tail, state, R::identity(&m));
                }

                let mut top = lane;
                // SAFETY: those levels are written, and the caller gave room for one more.
                unsafe {
                    let mut bits = carries;
                    while bits != 0 {
                        (top, bits) = (top - level, bits & (bits - 1));
                        state = R::merge(&m, states.skip(top).load::<R::State, S>(isa), state);
                    }
                    states.skip(top).store::<R::State, S>(isa, state);
                }
                left -= 1;
                if left == 0 {
                    lane = top + pitch;
                    break;
                }
                (row, nominal) = (row + next_row, nominal + next_column);
                if is_alone {
                    run += 1;
                    (lane, carries) = (top, carried(run, last_run));
                }
                lane += pitch;
            }
            (step, run) = (step + runs * len, run + 1);
            if step == steps {
                (line, step) = (line + 1, 0);
            }
        }
        part += S::LANES;
    }
}
