//! Shares work between the calling thread and rayon's workers.
//!
//! This file decides what is worth sharing, and a [`crew`] shares it.

use super::crew;
use super::isa::with_setting;
use std::cell::Cell;
use std::ops::Range;
use std::sync::{Mutex, OnceLock, PoisonError};

/// Less work than this is never shared. Even a lingering helper needs a dozen cache lines from the
/// caller's core, which takes 3 µs between chiplets, and estimates can be twice too high.
pub const SHARE_FROM_NANOSECONDS: usize = 16_000;
thread_local! {
    /// The count that `with_threads` asked for, or 0. It is 1 inside shared work.
    static LIMIT: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work` so that the tensor operations it starts on this thread use at most `count` threads,
/// this one included. Results never depend on the count.
///
/// By default, or with a count of 0, they use as many as rayon's current pool has. A larger count
/// than that gets a pool of its own.
///
/// ```
/// use tensor_core::{prelude::*, with_threads};
///
/// let x = Tensor::<f32>::iota(100_000);
/// assert_eq!(with_threads(3, || x.sqrt().eval()), with_threads(1, || x.sqrt().eval()));
/// ```
pub fn with_threads<R>(count: usize, work: impl FnOnce() -> R) -> R {
    with_setting(&LIMIT, count, work)
}

/// The most threads that a tensor operation started here would use.
pub fn threads() -> usize {
    match LIMIT.get() {
        0 => rayon::current_num_threads(),
        count => count,
    }
}

/// Instructions on one element that a core gets through in a nanosecond.
const THROUGHPUT: usize = 48;

/// Roughly, the nanoseconds that one core takes for `len` elements of `cost` instructions each.
#[inline]
pub fn estimate(len: usize, cost: u32) -> usize {
    len.saturating_mul(cost as usize) / THROUGHPUT
}

/// The inverse of [`estimate`].
#[inline]
pub const fn elements_in(nanoseconds: usize, cost: u32) -> usize {
    nanoseconds * THROUGHPUT / if cost == 0 { 1 } else { cost as usize }
}

/// The fewest elements of `cost` instructions each that are worth sharing.
#[inline]
pub const fn shared_from(cost: u32) -> usize {
    elements_in(SHARE_FROM_NANOSECONDS, cost)
}

/// How many pieces work of this size should have for [`share`] to balance it.
pub fn pieces(nanoseconds: usize) -> usize {
    match participants(nanoseconds) {
        1 => 1,
        threads => threads * (nanoseconds / threads / SHARE_FROM_NANOSECONDS).clamp(1, 8),
    }
}

/// How many threads [`share`] gives work of this size.
pub fn participants(nanoseconds: usize) -> usize {
    match nanoseconds / SHARE_FROM_NANOSECONDS {
        0 => 1,
        helpers => threads().min(helpers + 1),
    }
}

/// Calls `work` on ranges that cover `0..units` once, on several threads if `nanoseconds`, the
/// estimate for all of it, makes that worthwhile. Where the ranges end varies from run to run.
///
/// Tensor operations inside shared work stay on their thread. A panic reaches the caller, after
/// every thread has stopped.
#[inline]
pub fn share(units: usize, nanoseconds: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    share_in_turn(units, nanoseconds, false, work);
}

/// As [`share`]. If `is_backwards`, each thread has the same units, but gets their ranges from the
/// end. Going backwards within a range is up to `work`, with [`in_turn`].
pub fn share_in_turn(
    units: usize,
    nanoseconds: usize,
    is_backwards: bool,
    work: &(dyn Fn(Range<usize>) + Sync),
) {
    let participants = participants(nanoseconds).min(units);
    let shared =
        participants > 1 && crew::share(participants, units, nanoseconds, is_backwards, work);
    if !shared && units > 0 {
        work(0..units);
    }
}

/// The numbers of a range, from either end.
#[inline(always)]
pub fn in_turn(range: Range<usize>, is_backwards: bool) -> impl Iterator<Item = usize> {
    (0..range.len()).map(move |k| if is_backwards { range.end - 1 - k } else { range.start + k })
}

/// As [`share`], for work that can fail. No range starts after one has, and the first error is kept.
pub fn try_share<E: Send + Sync>(
    units: usize,
    nanoseconds: usize,
    work: &(dyn Fn(Range<usize>) -> Result<(), E> + Sync),
) -> Result<(), E> {
    let failure = OnceLock::new();
    share(units, nanoseconds, &|range| {
        if failure.get().is_none()
            && let Err(error) = work(range)
        {
            _ = failure.set(error);
        }
    });
    failure.into_inner().map_or(Ok(()), Err)
}

/// Gives each piece to `work`, on several threads if `nanoseconds` for all of them makes that
/// worthwhile, and collects the results in order.
pub fn share_pieces<P: Send, R: Send>(
    pieces: impl IntoIterator<Item = P>,
    nanoseconds: usize,
    work: impl Fn(P) -> R + Sync,
) -> Vec<R> {
    let slots: Vec<_> = pieces.into_iter().map(|piece| Mutex::new((Some(piece), None))).collect();
    share(slots.len(), nanoseconds, &|range| {
        for slot in &slots[range] {
            let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
            slot.1 = slot.0.take().map(&work);
        }
    });
    slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_unit_is_given_out_once_in_either_direction() {
        for (threads, units) in [(2, 2), (2, 37), (3, 100), (5, 1001)] {
            for is_backwards in [false, true] {
                let given = Mutex::new(Vec::new());
                let work = |range| given.lock().unwrap().extend(range);
                with_threads(threads, || share_in_turn(units, 1_000_000, is_backwards, &work));
                let mut given = given.into_inner().unwrap();
                given.sort();
                assert_eq!(given, Vec::from_iter(0..units));
            }
        }
    }
}
