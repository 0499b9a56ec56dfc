//! What the loop of a reduction prefetches.

use super::Loops;
use crate::cpu::Tuning;
use crate::cpu::cache::{CACHE_LINE, prefetch, prefetch_for_later, prefetch_staggered};
use crate::cpu::stream::Stream;
use crate::device::reduce::ReduceJob;

/// The fewest elements that a loop fetches ahead of itself, pass by pass and series by series.
const LEAD: [usize; 2] = [2 << 10, 1 << 10];

/// Two ranges of memory that the loop prefetches, a pass's worth for each pass. Any addresses
/// will do.
#[derive(Clone, Copy)]
pub struct Ahead {
    /// Where they start.
    pub starts: [*const u8; 2],
    /// The size of their elements; or 0, if nothing is prefetched.
    pub size: usize,
    /// Whether a series of runs is fetched at once, before it, rather than pass by pass.
    pub is_in_series: bool,
}

impl Ahead {
    pub const NOTHING: Self = Self { starts: [std::ptr::null(); 2], size: 0, is_in_series: false };

    /// Whether a job in memory, in rows of this length, gains from fetching its inputs.
    #[inline]
    pub(super) fn pays_for(loops: &Loops<'_>, job: &ReduceJob<'_>, columns: usize) -> bool {
        let row_bytes =
            || job.inputs.iter().map(|input| columns * input.dtype.size()).sum::<usize>();
        !loops.waits_for_memory || row_bytes() <= Tuning::current().fetched_row_bytes
    }

    /// What a loop over a matrix should fetch, if that [pays](Self::pays_for). `dense` has the inputs
    /// that go on with the next matrix from where this one ends.
    #[inline]
    pub(super) fn of_matrix(
        loops: &Loops<'_>,
        mut dense: impl Iterator<Item = Stream>,
        [rows, columns]: [usize; 2],
    ) -> Self {
        let Some(first) = dense.next() else { return Self::NOTHING };
        let other = dense.find(|other| other.step == first.step && other.ptr != first.ptr);
        let is_in_series = loops.waits_for_memory && Tuning::current().has_distant_caches;
        // Rows take turns, so only the next matrix is sure to be ahead.
        let lead = LEAD[usize::from(is_in_series)].max(if rows == 1 { 0 } else { rows * columns });
        let starts = [first, other.unwrap_or(first)].map(|stream| stream.at(0, lead).cast_const());
        Self { starts, size: first.step, is_in_series }
    }

    /// Whether a fold of this cost has the time to fetch even what the shared cache holds.
    pub const fn suits(cost: u32) -> bool {
        cost >= 10
    }

    /// Fetches the next `len` elements, which take at most `lines` lines.
    #[inline(always)]
    pub(super) fn fetch_pass(&mut self, len: usize, lines: usize) {
        let mut line = 0;
        while line < lines {
            prefetch_for_later(self.starts[0].wrapping_add(CACHE_LINE * line));
            prefetch(self.starts[1].wrapping_add(CACHE_LINE * line));
            line += 1;
        }
        self.skip(len);
    }

    /// Fetches as much as the next `len` elements take. It is cold to leave the loop its registers.
    #[cold]
    #[inline(never)]
    pub(super) fn fetch_series(&mut self, len: usize) {
        let [first, second] = self.starts;
        for offset in (0..len * self.size).step_by(CACHE_LINE) {
            prefetch_staggered(first.wrapping_add(offset));
            if second != first {
                prefetch_staggered(second.wrapping_add(offset));
            }
        }
        self.skip(len);
    }

    #[inline(always)]
    fn skip(&mut self, len: usize) {
        let [first, second] = self.starts;
        self.starts = [first.wrapping_add(len * self.size), second.wrapping_add(len * self.size)];
    }
}
