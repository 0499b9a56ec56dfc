//! How the loop of a reduction gets distant inputs sooner.

use super::kernel::Direction;
use super::turns::Turns;
use super::{Inputs, Loops};
use crate::cpu::Tuning;
use crate::cpu::cache::{CACHE_LINE, prefetch, prefetch_staggered};
use crate::cpu::stream::Stream;
use crate::device::fold::{Fold, Reducer};
use tensor_ir::lanes::{Simd, rarely};

/// The fewest elements that a loop fetches ahead of itself, pass by pass and series by series.
const LEAD: [usize; 2] = [2 << 10, 1 << 10];

/// What the loop does for its inputs. A job has an `Aid<()>`, and each of its sweeps has addresses too.
#[derive(Clone, Copy)]
pub enum Aid<A = Ahead> {
    None,
    Prefetch(A),
    /// The rows take turns within their runs.
    Turns(Turns),
    /// It reads them in order, [across](super::across) the columns that it reduces.
    Across,
}

impl Aid<()> {
    /// Any turns, or else prefetching if that `pays`.
    #[inline]
    pub fn of(turns: Option<Turns>, pays: impl FnOnce() -> bool) -> Self {
        turns.map_or_else(|| if pays() { Self::Prefetch(()) } else { Self::None }, Self::Turns)
    }

    /// That of one sweep.
    #[inline]
    pub fn with(self, ahead: impl FnOnce() -> Option<Ahead>) -> Aid {
        match self {
            Self::None => Aid::None,
            Self::Prefetch(()) => ahead().map_or(Aid::None, Aid::Prefetch),
            Self::Turns(turns) => Aid::Turns(turns),
            Self::Across => Aid::Across,
        }
    }
}

impl<A> Aid<A> {
    #[inline(always)]
    pub const fn prefetches(&self) -> bool {
        matches!(self, Self::Prefetch(_))
    }
}

/// Two ranges of memory that the loop prefetches, a pass's worth for each pass. Any addresses
/// will do.
#[derive(Clone, Copy)]
pub struct Ahead {
    /// Where they start.
    pub starts: [*const u8; 2],
    /// The bytes for each lane: the size of an element, or less if passes have padding. If it is 0,
    /// nothing is prefetched.
    pub size: usize,
    /// Whether a series of runs is fetched at once, before it, rather than pass by pass.
    pub is_in_series: bool,
}

impl Ahead {
    pub const NOTHING: Self = Self { starts: [std::ptr::null(); 2], size: 0, is_in_series: false };

    /// Whether a job, in rows of this length, gains from fetching its inputs. Series do not suit one that
    /// goes down columns.
    #[inline]
    pub(super) fn pays_for(
        loops: &Loops<'_>,
        inputs: Inputs,
        direction: Direction,
        columns: usize,
    ) -> bool {
        let most_bytes = Tuning::current().fetched_row_bytes[usize::from(inputs.count > 1)];
        inputs.are_far(columns)
            && (!loops.waits_for_memory || columns * inputs.element_bytes <= most_bytes)
            && !(direction == Direction::DownColumns && Self::goes_in_series(loops))
    }

    #[inline]
    fn goes_in_series(loops: &Loops<'_>) -> bool {
        loops.waits_for_memory && Tuning::current().has_distant_caches
    }

    /// What a loop over a matrix should fetch, if that [pays](Self::pays_for). `dense` has the inputs
    /// that go on with the next matrix from where this one ends.
    #[inline]
    pub(super) fn of_matrix(
        loops: &Loops<'_>,
        mut dense: impl Iterator<Item = Stream>,
        [rows, columns]: [usize; 2],
    ) -> Option<Self> {
        let first = dense.next()?;
        let other = dense.find(|other| other.step == first.step && other.ptr != first.ptr);
        let is_in_series = Self::goes_in_series(loops);
        // Rows take turns, so only the next matrix is sure to be ahead.
        let lead = LEAD[usize::from(is_in_series)].max(if rows == 1 { 0 } else { rows * columns });
        // The loop always asks for two lines, and the same one again costs it the least.
        let starts = [first, other.unwrap_or(first)].map(|input| input.at(0, lead).cast_const());
        let size = (first.step * columns).div_ceil(columns.next_multiple_of(loops.lanes));
        Some(Self { starts, size, is_in_series })
    }

    /// Whether a fold of this cost has the time to fetch even what the shared cache holds.
    pub const fn suits(cost: u32) -> bool {
        cost >= 10
    }

    /// Fetches the elements of a pass of a fold.
    #[inline(always)]
    pub(super) fn fetch_pass<F: Fold, S: Simd>(&mut self) {
        if const { !Self::suits(F::FACTS.cost.saturating_add(F::Reducer::COST)) } {
            rarely();
        }
        let lines = const { S::LANES * if F::FACTS.is_wide { 8 } else { 4 } / CACHE_LINE };
        let mut line = 0;
        while line < lines {
            prefetch(self.starts[0].wrapping_add(CACHE_LINE * line));
            prefetch(self.starts[1].wrapping_add(CACHE_LINE * line));
            line += 1;
        }
        self.skip(S::LANES);
    }

    /// Fetches as much as the next `len` elements take.
    #[inline(always)]
    pub(super) fn fetch_series(&mut self, len: usize) {
        fetch_staggered(self.starts[0], self.starts[1], len * self.size);
        self.skip(len);
    }

    #[inline(always)]
    fn skip(&mut self, len: usize) {
        let [first, second] = self.starts;
        self.starts = [first.wrapping_add(len * self.size), second.wrapping_add(len * self.size)];
    }
}

/// It is cold to leave the loop its registers.
#[cold]
#[inline(never)]
fn fetch_staggered(first: *const u8, second: *const u8, bytes: usize) {
    for offset in (0..bytes).step_by(CACHE_LINE) {
        prefetch_staggered(first.wrapping_add(offset));
        if second != first {
            prefetch_staggered(second.wrapping_add(offset));
        }
    }
}
