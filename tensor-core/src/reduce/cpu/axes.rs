//! Chooses which axes of a reduction's plan are the rows and the columns of its tiles.

use super::Loops;
use super::form::COLUMNS_DOWN;
use crate::MAX_RANK;
use crate::device::reduce::Lines;
use crate::engine::plan::{Plan, Walk};

/// Each row of a whole sum costs as much as copying this many elements.
const SHORT_ROW: usize = 160;
/// Each pile costs as much as copying this many, or so many rows that are narrower than a pass.
const SMALL_PILE: usize = 512;
/// Tiles of fewer elements take their rows from a farther axis, if that is much longer. That skips
/// through memory, which pays only in a job that stays in the cache, or if the next piles fill the gaps.
const SMALL_TILE: usize = 1 << 10;
const SMALL_JOB: usize = 512 << 10;
/// So few adjacent elements are dealt out to rows faster than they are copied side by side.
const FEW_COLUMNS: usize = 4;
/// So many kept columns fill enough of a pass to be faster than their transpose.
const ENOUGH_COLUMNS: usize = 6;
/// Going down fewer rows than this saves less than it takes to merge their columns afterwards.
const FEWEST_ROWS: usize = 8;

/// Moves the axes of the rows and the columns to the end, and gives the position of the first. If two
/// come after it, the columns are *packed*: they run through both, which may take a copy.
pub fn arrange(plan: &mut Plan, inputs: usize, loops: &Loops<'_>) -> usize {
    if pack_reduced(plan, inputs, loops.lanes)
        || pack_kept(plan, inputs, loops)
        || suits_mixed_columns(plan, inputs, loops)
        || pack_pairs(plan, inputs, loops)
    {
        return plan.shape().len() - 3;
    }
    choose_columns(plan, inputs, loops);
    choose_rows(plan, inputs);
    plan.shape().len() - 2
}

pub fn is_reduced(plan: &Plan, inputs: usize, axis: usize) -> bool {
    plan.walks[inputs].strides[axis] == 0
}

/// The axis before the rows, if it is kept and is nearer in memory than the only kept axis of a tile.
#[inline]
pub fn across(plan: &Plan, inputs: usize, row_axis: usize) -> Option<usize> {
    let (before, is_kept) = (row_axis.checked_sub(1)?, |axis| !is_reduced(plan, inputs, axis));
    let step = |axis: usize| plan.walks[..inputs].iter().map(|walk| walk.strides[axis].abs()).max();
    let own = if is_kept(row_axis) { row_axis } else { row_axis + 1 };
    let suits = row_axis + 2 == plan.shape().len() && is_kept(before) && is_kept(own);
    (suits && step(before) <= step(own)).then_some(before)
}

/// Packs short rows that all go to one result, if that suits, and says whether it did.
fn pack_reduced(plan: &mut Plan, inputs: usize, pass: usize) -> bool {
    let [ref outer @ .., lines, len] = *plan.shape() else { return false };
    let (last, positions) = (outer.len() + 1, &plan.walks[plan.walks.len() - 1].strides);
    let areas = if len > FEW_COLUMNS { 2 * pass..usize::MAX } else { pass..SMALL_PILE };
    let suits = is_reduced(plan, inputs, last)
        && is_reduced(plan, inputs, last - 1)
        && len < SHORT_ROW
        && areas.contains(&(lines * len))
        && positions[last - 1] == positions[last] * len as isize;
    if suits {
        plan.pad_to(3);
    }
    suits
}

/// Packs matrices that are each reduced down their columns, likewise, if they are small or lie side by side.
fn pack_kept(plan: &mut Plan, inputs: usize, loops: &Loops<'_>) -> bool {
    let (shape, last) = (plan.shape(), plan.shape().len() - 1);
    let nearest = |wanted: bool| (0..last).rfind(|&axis| is_reduced(plan, inputs, axis) == wanted);
    let (Some(rows), Some(matrices)) = (nearest(true), nearest(false)) else { return false };
    let lines = Lines { outer: shape[matrices], len: shape[rows], inner: shape[last] };
    // Only some input keeps these two axes from being one, and the others are then read in place.
    let least = if lines.inner < ENOUGH_COLUMNS { loops.lanes / 2 } else { loops.lanes };
    let joins = matrices > rows && lines.inner < loops.lanes && lines.outer * lines.inner >= least;
    let suits = !is_reduced(plan, inputs, last) && (joins || packs(loops, lines));
    if suits {
        plan.move_axis(matrices, last - 1);
        plan.move_axis(rows - usize::from(rows > matrices), last - 2);
    }
    suits
}

/// Packs the two kept axes before a short reduced one, if the second is short too, as for the distances from
/// many points to a few. Going along the first alone would scatter the results.
fn pack_pairs(plan: &mut Plan, inputs: usize, loops: &Loops<'_>) -> bool {
    let [ref outer @ .., many, few, len] = *plan.shape() else { return false };
    let first = outer.len();
    let suits = [0, 1, 2].map(|k| is_reduced(plan, inputs, first + k)) == [false, false, true]
        && len < FEW_COLUMNS
        && few > FEW_COLUMNS
        && few * len < SMALL_PILE
        && many >= loops.lanes;
    if suits {
        plan.move_axis(first + 2, first);
    }
    suits
}

/// Whether a stack of such matrices goes down its columns, in packed tiles.
pub fn packs(loops: &Loops<'_>, Lines { outer, len, inner }: Lines) -> bool {
    let pass = loops.lanes;
    outer * inner >= pass
        && !(loops.prefers_short_runs && len >= pass && inner < pass)
        && len * if inner < pass { 1 } else { inner } < SMALL_PILE
        // Such narrow rows take longer to copy than their piles do to start.
        && !(inner < pass / 4 && len * inner > SMALL_PILE * 3 / 2 && abreast(loops, [len, inner]) > 1)
}

/// Whether the last three axes are reduced, kept and reduced, and the last is short. It is then faster
/// to go down the first, and to merge the columns of each result at the end.
fn suits_mixed_columns(plan: &Plan, inputs: usize, loops: &Loops<'_>) -> bool {
    let [ref outer @ .., rows, kept, len] = *plan.shape() else { return false };
    // Copying any others would take longer than going along their rows.
    let is_plain = |walk: &Walk| {
        let strides = &walk.strides[outer.len()..];
        strides[0] == 0 || strides[1..3] == [len as isize, 1]
    };
    // Going along the rows is slowest if they are ragged or few, and going down if it cuts them.
    let longest = match kept * len {
        SMALL_TILE.. if len.is_multiple_of(loops.lanes) => 64,
        ..=COLUMNS_DOWN => 256,
        _ => 128,
    };
    [0, 1, 2].map(|k| is_reduced(plan, inputs, outer.len() + k)) == [true, false, true]
        && !loops.is_indexed
        && len < longest
        && rows >= if len < loops.lanes { FEWEST_ROWS } else { 2 * FEWEST_ROWS }
        && rows * kept * len > SMALL_PILE
        && kept * len * abreast(loops, [rows, kept * len]) >= loops.lanes
        && plan.walks[..inputs].iter().all(is_plain)
}

/// How many narrow rows of a matrix to take as one, going down its columns, so that they are whole
/// passes: a power of two. The loop could not give such columns their positions.
pub fn abreast(loops: &Loops<'_>, [rows, columns]: [usize; 2]) -> usize {
    let count = loops.lanes >> columns.trailing_zeros();
    let pays = columns < loops.lanes && rows >= FEWEST_ROWS * count && rows * columns > SMALL_PILE;
    if pays && !loops.is_indexed { count } else { 1 }
}

/// Whether a matrix has enough rows to go down its columns, even if those are few.
fn is_tall(loops: &Loops<'_>, shape @ [rows, columns]: [usize; 2]) -> bool {
    (columns >= ENOUGH_COLUMNS || abreast(loops, shape) > 1)
        && rows >= if loops.prefers_short_runs { SMALL_PILE } else { loops.lanes }
}

/// Whether a lone matrix that is narrower than a pass goes down its columns, a row at a time.
pub fn goes_by_rows(loops: &Loops<'_>, shape @ [rows, columns]: [usize; 2]) -> bool {
    (columns >= rows || is_tall(loops, shape)) && abreast(loops, shape) == 1
}

/// Puts last the innermost axis that is long enough, or else the longest.
fn choose_columns(plan: &mut Plan, inputs: usize, loops: &Loops<'_>) {
    let (shape, last) = (plan.shape(), plan.shape().len() - 1);
    if let [.., rows, columns] = *shape
        && is_reduced(plan, inputs, last - 1)
        && !is_reduced(plan, inputs, last)
        && is_tall(loops, [rows, columns])
    {
        return;
    }
    let enough = if is_reduced(plan, inputs, last) { loops.shortest_row } else { loops.lanes };
    let longest = shape.iter().copied().max().unwrap_or(1).min(enough);
    plan.move_axis(shape.iter().rposition(|&len| len >= longest).unwrap_or(last), last);
}

fn choose_rows(plan: &mut Plan, inputs: usize) {
    let last = plan.shape().len() - 1;
    let is_reduced = |axis: usize| is_reduced(plan, inputs, axis);
    let rows = if is_reduced(last) {
        // An input that must be transposed is read in runs along the rows. The choice among several must not
        // depend on their order, which hoisting changes.
        let transposed =
            plan.walks[..inputs].iter().filter_map(|walk| walk.faster_axis(last)).max();
        transposed.or_else(|| {
            let (shape, nearest) = (plan.shape(), last.checked_sub(1)?);
            let pays = |&longer: &usize| {
                shape[nearest] * shape[last] < SMALL_TILE
                    && (shape.iter().product::<usize>() <= SMALL_JOB
                        || (longer + 1 == nearest && !is_reduced(longer) && !is_reduced(nearest)))
            };
            let longer = (0..nearest).rfind(|&axis| shape[axis] >= 4 * shape[nearest]);
            longer.filter(pays).or(Some(nearest))
        })
    } else {
        (0..last).rfind(|&axis| is_reduced(axis))
    };
    match rows {
        Some(axis) => plan.move_axis(axis, last - 1),
        // Every axis is kept, and there is no room for one of length 1. Tiles get a single row.
        None if last + 1 == MAX_RANK => {}
        None => {
            plan.pad_to(last + 2);
            plan.move_axis(0, last);
        }
    }
}
