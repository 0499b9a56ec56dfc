//! Running sums. Each line is summed in order, in 64 bits, whichever thread has it.

use crate::cpu::cache::prefetch_elements;
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::device::reduce::{Lines, ScanJob};
use crate::{DType, Result};
use std::mem::MaybeUninit;
use std::ops::Range;
use tensor_ir::lanes::{MOST_TURNED, Real, Simd, Task, Value, opaque};

/// Lines that are summed side by side, when they are not along the last axis: the most, and the
/// fewest that are worth a thread of their own.
const WIDEST_BAND: usize = 2 << 10;
const NARROWEST_BAND: usize = 256;
/// So few totals would wait for their trips through memory.
const NARROW: usize = 7;
/// Lines along the last axis that are summed side by side, which hides the latency of an addition.
const ROWS: usize = 4;
/// How many elements ahead to prefetch: in memory that is taken in order, and in each row of a square.
const AHEAD: usize = 512;
const AHEAD_IN_SQUARES: usize = 64;

/// An element, and the type in which it is summed.
trait Term: Copy {
    type Total: Copy + Default;

    /// Adds it to the total, and gives that.
    fn added_to(self, total: &mut Self::Total) -> Self;
}

macro_rules! terms {
    ($($Term:ty => $Total:ty, $add:expr;)*) => {$(
        impl Term for $Term {
            type Total = $Total;

            #[inline(always)]
            fn added_to(self, total: &mut $Total) -> Self {
                *total = $add(*total, self as $Total);
                *total as Self
            }
        }
    )*};
}

terms! {
    f32 => f64, std::ops::Add::add;
    f64 => f64, std::ops::Add::add;
    i64 => i64, i64::wrapping_add;
}

/// # Safety
/// As [`ReduceBackend::scan`](super::ReduceBackend::scan).
#[inline]
pub(super) unsafe fn run(job: &ScanJob) -> Result<()> {
    let (isa, Lines { outer, len, inner }) = (Supported::current()?, job.lines);
    let nanoseconds = pool::estimate(outer * len * inner, 12);
    let threads = pool::participants(nanoseconds);
    let wanted = threads.div_ceil(outer).min(inner / NARROWEST_BAND).max(1);
    let band = match inner {
        1 if outer >= 2 * threads * MOST_TURNED || threads == 1 => MOST_TURNED,
        1 => 1,
        _ => inner
            .div_ceil(inner.div_ceil(WIDEST_BAND).next_multiple_of(wanted))
            .next_multiple_of(16),
    };
    let units = if inner == 1 { outer.div_ceil(band) } else { outer * inner.div_ceil(band) };
    let scan = Scan { job: *job, band };
    // SAFETY: passed on from the caller, and each unit is run once.
    pool::share(units, nanoseconds, &|units| unsafe { isa.enter(&scan, &(), units) });
    Ok(())
}

/// Sums some units. Running it requires what [`run`] does, and that nothing else runs those.
struct Scan {
    job: ScanJob,
    /// The lines in a unit.
    band: usize,
}

impl Task for Scan {
    type Shared = ();
    type Own = Range<usize>;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), units: Range<usize>) {
        let Lines { outer, len, inner } = self.job.lines;
        let mut rows = units.start * self.band..outer.min(units.end * self.band);
        // SAFETY: passed on from the caller.
        unsafe {
            match (self.job.dtype, inner) {
                (DType::F32, 1) => {
                    // What the squares leave of each row is summed slowly.
                    if const { S::LANES > 1 } && len > 3 * (len % S::TURNED_ROWS) {
                        while rows.len() >= S::TURNED_ROWS {
                            let square = self.at(rows.start * len);
                            if const { S::LANES < S::TURNED_ROWS } {
                                along_turned(isa.double(), square, len);
                            } else {
                                along_turned(isa, square, len);
                            }
                            rows.start += S::TURNED_ROWS;
                        }
                    }
                    along::<f32>(self.at(rows.start * len), rows.len(), len)
                }
                (DType::F64, 1) => along::<f64>(self.at(rows.start * len), rows.len(), len),
                (DType::I64, 1) => along::<i64>(self.at(rows.start * len), rows.len(), len),
                (DType::F32, _) => self.down::<f32>(units),
                (DType::F64, _) => self.down::<f64>(units),
                (DType::I64, _) => self.down::<i64>(units),
                (dtype, _) => unreachable!("nothing is summed in {dtype}"),
            }
        }
    }
}

impl Scan {
    #[inline(always)]
    fn at<T: Term>(&self, position: usize) -> Place<T> {
        Place { terms: self.job.terms.cast(), sums: self.job.sums.cast() }.skip(position)
    }

    /// # Safety
    /// As its task, for lines of `T`s that are not along the last axis.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn down<T: Term>(&self, units: Range<usize>) {
        let Lines { len, inner, .. } = self.job.lines;
        let bands = inner.div_ceil(self.band);
        let mut room = [const { MaybeUninit::uninit() }; WIDEST_BAND];
        for unit in units {
            let (first_row, column) = (unit / bands * len, unit % bands * self.band);
            let (top, width) = (self.at(first_row * inner + column), self.band.min(inner - column));
            // SAFETY: the totals are written first, and the elements are those of the unit.
            unsafe {
                if inner <= NARROW {
                    down_narrow::<T>(top, len, inner);
                } else {
                    room[..width].fill(MaybeUninit::new(T::Total::default()));
                    for row in 0..len {
                        let ahead = match bands {
                            1 => AHEAD,
                            _ if row + 1 < len => inner,
                            _ => self.band.wrapping_sub(row * inner),
                        };
                        top.skip(row * inner)
                            .accumulate_row(room[..width].assume_init_mut(), ahead);
                    }
                }
            }
        }
    }
}

/// One position in the terms and in the sums. What takes one requires the elements that it names to be
/// in the job, and to be the caller's own.
#[derive(Clone, Copy)]
struct Place<T> {
    terms: *const T,
    sums: *mut T,
}

impl<T: Term> Place<T> {
    #[inline(always)]
    fn skip(self, count: usize) -> Self {
        Self { terms: self.terms.wrapping_add(count), sums: self.sums.wrapping_add(count) }
    }

    /// It requires nothing.
    #[inline(always)]
    fn prefetch(self, len: usize) {
        prefetch_elements(self.terms, len);
        prefetch_elements(self.sums, len);
    }

    /// Adds each of some terms to a total of its own. All are read first, since they may be the sums.
    #[inline(always)]
    unsafe fn accumulate<const LEN: usize>(self, totals: &mut [T::Total; LEN]) {
        // SAFETY: see the type.
        unsafe {
            let mut values = *self.terms.cast::<[T; LEN]>();
            for (value, total) in values.iter_mut().zip(totals) {
                *value = value.added_to(total);
            }
            *self.sums.cast() = values;
        }
    }

    /// As [`accumulate`](Self::accumulate), for any number. It prefetches as many, `ahead` elements on,
    /// which is wrapped if it is negative.
    #[inline(always)]
    unsafe fn accumulate_row(self, totals: &mut [T::Total], ahead: usize) {
        let (len, (sixteens, rest)) = (totals.len(), totals.as_chunks_mut::<16>());
        let (after_sixteens, (fours, ones)) = (len - rest.len(), rest.as_chunks_mut::<4>());
        // SAFETY: see the type.
        unsafe {
            self.accumulate_chunks(sixteens, ahead);
            self.skip(after_sixteens).accumulate_chunks(fours, ahead);
            self.skip(len - ones.len()).accumulate_chunks(ones.as_chunks_mut::<1>().0, ahead);
        }
    }

    #[inline(always)]
    unsafe fn accumulate_chunks<const LEN: usize>(
        self,
        chunks: &mut [[T::Total; LEN]],
        ahead: usize,
    ) {
        for (number, totals) in chunks.iter_mut().enumerate() {
            // The compiler would otherwise vectorise across the chunks.
            let place = self.skip(opaque(number * LEN));
            if const { LEN == 16 } {
                place.skip(ahead).prefetch(LEN);
            }
            // SAFETY: see the type.
            unsafe { place.accumulate(totals) };
        }
    }

    /// Adds the terms at these positions, one after the other.
    #[inline(always)]
    unsafe fn accumulate_along(self, positions: Range<usize>, total: &mut T::Total) {
        for position in positions {
            // SAFETY: see the type.
            unsafe { *self.sums.add(position) = (*self.terms.add(position)).added_to(total) };
        }
    }
}

/// Sums down rows of at most [`NARROW`], in registers.
#[inline(never)]
unsafe fn down_narrow<T: Term>(top: Place<T>, rows: usize, width: usize) {
    unsafe fn down<T: Term, const WIDTH: usize>(top: Place<T>, rows: usize) {
        let mut totals = [T::Total::default(); WIDTH];
        // SAFETY: see `Place`.
        (0..rows).for_each(|row| unsafe { top.skip(row * WIDTH).accumulate(&mut totals) });
    }
    let by_width: [unsafe fn(Place<T>, usize); NARROW - 1] =
        [down::<T, 2>, down::<T, 3>, down::<T, 4>, down::<T, 5>, down::<T, 6>, down::<T, 7>];
    // SAFETY: passed on from the caller.
    unsafe { by_width[width - 2](top, rows) };
}

/// Sums along rows of `len`.
#[inline(never)]
unsafe fn along<T: Term>(first: Place<T>, rows: usize, len: usize) {
    let (grouped, group_bytes) = (rows - rows % ROWS, ROWS * len * size_of::<T>());
    // SAFETY: see `Place`.
    unsafe {
        for group in (0..grouped).step_by(ROWS).map(|row| first.skip(row * len)) {
            // The hardware does not follow short rows side by side.
            if (256..=8 << 10).contains(&group_bytes) {
                group.skip(AHEAD.max(2 * ROWS * len)).prefetch(ROWS * len);
            }
            let mut totals = [T::Total::default(); ROWS];
            for column in 0..len {
                for (row, total) in totals.iter_mut().enumerate() {
                    group.skip(row * len + column).accumulate_along(0..1, total);
                }
            }
        }
        for row in grouped..rows {
            first.skip(row * len).accumulate_along(0..len, &mut T::Total::default());
        }
    }
}

/// As [`along`], for a row in each lane. It turns each square, sums down that, and turns it back.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
unsafe fn along_turned<S: Simd>(isa: S, first: Place<f32>, len: usize) {
    assert!(S::LANES == S::TURNED_ROWS);
    let whole = len - len % S::LANES;
    let mut totals = S::F64::from_reg(isa.constant::<f64>(0));
    let mut square = MaybeUninit::<[f32; MOST_TURNED * MOST_TURNED]>::uninit();
    let (square, mut ends) = (square.as_mut_ptr().cast::<f32>(), [0.0; MOST_TURNED]);
    // SAFETY: each square is within the rows, and the arrays have room for the lanes.
    unsafe {
        for column in (0..whole).step_by(S::LANES) {
            let skipped = if column + AHEAD_IN_SQUARES < len { 0 } else { (S::LANES - 1) * len };
            let terms = isa.load_turned(first.terms.add(column).cast(), len as isize);
            for k in 0..S::LANES {
                totals = totals + S::F32::from_reg(terms[k]).widen();
                isa.store(square.add(k * S::LANES), S::F32::narrow(totals).into_reg());
            }
            let sums = isa.load_turned(square.cast(), S::LANES as isize);
            for k in 0..S::LANES {
                first.skip(k * len + column + AHEAD_IN_SQUARES + skipped).prefetch(S::LANES);
                isa.store(first.sums.add(k * len + column), sums[k]);
            }
        }
        isa.store(ends.as_mut_ptr(), totals.into_reg());
        for row in 0..S::LANES {
            first.skip(row * len).accumulate_along(whole..len, &mut ends[row]);
        }
    }
}
