//! Runs [matrices](super::matrices) of which one is transposed through the
//! [`turned`](super::turned) loop, in bands of rows.

use super::cache::CACHE_LINE;
use super::copy::cost_with_copies;
use super::grid::Grid;
use super::isa::Supported;
use super::matrices::Matrices;
use super::order::can_turn;
use super::turned::{MOST_STREAMS, Turn};
use super::{Footprint, Tuning, pool};
use std::ops::Range;
use tensor_ir::lanes::turned_rows;

/// Shorter rows share pages, so a band of them is fewer streams for the prefetchers to follow.
const SHORT_ROW: usize = 512;
/// How many elements ahead to prefetch, for short rows and for long ones.
const LEAD: [usize; 2] = [3072, 256];
/// Lines that are a multiple of so many elements apart push each other out of the cache before they
/// are used up.
const CLASHING: isize = 512;

/// Runs the job if it suits the loop, and says whether it did.
///
/// # Safety
/// The matrices are the operands of a valid job for their program, and some input is not adjacent.
#[inline(always)]
pub unsafe fn run(matrices: &Matrices<'_>) -> bool {
    let Matrices { program, grids, shape: [rows, columns], is_small, cost, .. } = *matrices;
    let Some(kernel) = program.turned else { return false };
    let (is_first, source) = match grids {
        [source, Grid { across: 1, .. }]
        | [source, Grid { across: 1, .. }, Grid { across: 1, .. }] => (true, source),
        [Grid { across: 1, .. }, source, _] => (false, source),
        _ => return false,
    };
    let fits =
        |len: usize, pass: usize| len & (pass - 1) == 0 || (program.can_repeat && len > pass);
    let covers = |isa: Supported| {
        isa.lanes() > 1 && fits(rows, turned_rows(isa.lanes())) && fits(columns, isa.lanes())
    };
    let isa = if covers(program.isa) { program.isa } else { program.isa.at_most_avx2() };
    if (source.size, source.down) != (4, 1) || !covers(isa) {
        return false;
    }
    let run_rows = |Range { start, end }: Range<usize>, is_backwards, ahead| {
        let stream =
            |position: usize| grids[position.min(grids.len() - 1)].starting_at(start, 0).in_place();
        let streams = std::array::from_fn::<_, MOST_STREAMS, _>(stream);
        let (source, stride) = (source.starting_at(start, 0).ptr.cast(), source.across);
        let turn =
            Turn { rows: end - start, columns, is_backwards, source, stride, is_first, ahead };
        // SAFETY: these rows are in the job and are run once, and are ragged only if it can repeat.
        unsafe { kernel.run_turned(isa, &streams, &turn) };
    };
    if is_small {
        run_rows(0..rows, program.is_backwards, None);
        return true;
    }

    let band = turned_rows(isa.lanes());
    let clashes = |stride: isize| stride != 0 && stride % CLASHING == 0;
    let loses_source = clashes(source.across) && band * source.size < CACHE_LINE;
    let Some(look_ahead_from) = Tuning::current().bands_look_ahead_from else { return false };
    if loses_source || clashes(grids[grids.len() - 1].down) {
        return false;
    }
    let kind = usize::from(columns >= SHORT_ROW);
    let ahead = (rows * columns >= look_ahead_from[kind] && !clashes(source.across)).then(|| {
        let lead = LEAD[kind] / band;
        [lead / columns * band, lead % columns]
    });
    let nanoseconds = pool::estimate(rows * columns, cost_with_copies(cost, 1));
    let is_backwards = program.is_backwards
        && ahead.is_none()
        && can_turn(pool::pieces(nanoseconds), Footprint::Shared);
    // The last band also takes what is left, so that none overlap.
    let count = rows / band;
    let top = |number: usize| if number == count { rows } else { number * band };
    pool::share_in_turn(count, nanoseconds, is_backwards, &|bands| {
        run_rows(top(bands.start)..top(bands.end), is_backwards, ahead)
    });
    true
}
