//! Running sums, in place. Each line is summed in order, in 64 bits, whichever thread has it.

use crate::cpu::cache::{CACHE_LINE, prefetch_lines};
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::device::reduce::Lines;
use crate::{DType, Result};
use std::mem::MaybeUninit;
use std::ops::Range;
use tensor_ir::lanes::{MOST_TURNED, Real, Simd, Task, Value};

/// Lines that are summed side by side, when they are not along the last axis: the most, and the
/// fewest that are worth a thread of their own.
const WIDEST_BAND: usize = 2 << 10;
const NARROWEST_BAND: usize = 256;
/// So few totals would wait for their trips through memory.
const NARROW: usize = 7;
/// Lines along the last axis that are summed side by side, which hides the latency of an addition.
const ROWS: usize = 4;

/// An element, and the type in which it is summed.
trait Term: Copy {
    type Total: Copy + Default;

    /// Adds it to the total, and replaces it with that.
    fn accumulate(&mut self, total: &mut Self::Total);
}

macro_rules! terms {
    ($($Term:ty => $Total:ty, $add:expr;)*) => {$(
        impl Term for $Term {
            type Total = $Total;

            #[inline(always)]
            fn accumulate(&mut self, total: &mut $Total) {
                *total = $add(*total, *self as $Total);
                *self = *total as Self;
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
pub(super) unsafe fn run(data: *mut u8, dtype: DType, lines: Lines) -> Result<()> {
    let (isa, Lines { outer, len, inner }) = (Supported::current()?, lines);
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
    let scan = Scan { address: data.expose_provenance(), lines, band };
    // SAFETY: passed on from the caller, and each unit is run once.
    pool::share(units, nanoseconds, &|units| unsafe { isa.enter(&scan, &dtype, units) });
    Ok(())
}

/// Sums some units. Running it requires what [`run`] does, and that nothing else runs those.
struct Scan {
    address: usize,
    lines: Lines,
    /// The lines in a unit.
    band: usize,
}

impl Task for Scan {
    type Shared = DType;
    type Own = Range<usize>;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, dtype: &DType, units: Range<usize>) {
        let Lines { outer, len, inner } = self.lines;
        let mut rows = units.start * self.band..outer.min(units.end * self.band);
        // SAFETY: passed on from the caller.
        unsafe {
            match (dtype, inner) {
                (DType::F32, 1) => {
                    // What the squares leave of each row is summed slowly.
                    if const { S::LANES > 1 } && len > 3 * (len % S::TURNED_ROWS) {
                        while rows.len() >= S::TURNED_ROWS {
                            let square = self.elements(rows.start * len, S::TURNED_ROWS * len);
                            if const { S::LANES < S::TURNED_ROWS } {
                                along_turned(isa.double(), square, len);
                            } else {
                                along_turned(isa, square, len);
                            }
                            rows.start += S::TURNED_ROWS;
                        }
                    }
                    along::<f32>(self.elements(rows.start * len, rows.len() * len), len)
                }
                (DType::F64, 1) => {
                    along::<f64>(self.elements(rows.start * len, rows.len() * len), len)
                }
                (DType::I64, 1) => {
                    along::<i64>(self.elements(rows.start * len, rows.len() * len), len)
                }
                (DType::F32, _) => self.down::<f32>(units),
                (DType::F64, _) => self.down::<f64>(units),
                (DType::I64, _) => self.down::<i64>(units),
                _ => unreachable!("nothing is summed in {dtype}"),
            }
        }
    }
}

impl Scan {
    /// # Safety
    /// They are `T`s of the caller's own units, and no other slice of them is in use.
    #[inline(always)]
    unsafe fn elements<'a, T>(&self, start: usize, len: usize) -> &'a mut [T] {
        let data = std::ptr::with_exposed_provenance_mut::<T>(self.address);
        // SAFETY: the caller's promise.
        unsafe { std::slice::from_raw_parts_mut(data.add(start), len) }
    }

    /// # Safety
    /// As its task, for lines of `T`s that are not along the last axis.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn down<T: Term>(&self, units: Range<usize>) {
        let Lines { len, inner, .. } = self.lines;
        let bands = inner.div_ceil(self.band);
        let mut room = [const { MaybeUninit::uninit() }; WIDEST_BAND];
        for unit in units {
            let (first_row, column) = (unit / bands * len, unit % bands * self.band);
            let totals = &mut room[..self.band.min(inner - column)];
            totals.fill(MaybeUninit::new(T::Total::default()));
            // SAFETY: the totals were just written, and the elements are those of the unit.
            unsafe {
                let totals = totals.assume_init_mut();
                match inner {
                    ..=NARROW => {
                        down_narrow::<T>(self.elements(first_row * inner, len * inner), inner)
                    }
                    _ => {
                        for row in first_row..first_row + len {
                            accumulate_row::<T>(
                                self.elements(row * inner + column, totals.len()),
                                totals,
                            );
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn accumulate_row<T: Term>(row: &mut [T], totals: &mut [T::Total]) {
    for (x, total) in row.iter_mut().zip(totals) {
        x.accumulate(total);
    }
}

/// Sums down rows of at most [`NARROW`], in registers.
#[inline(never)]
fn down_narrow<T: Term>(block: &mut [T], width: usize) {
    fn down<T: Term, const WIDTH: usize>(block: &mut [T]) {
        let mut totals = [T::Total::default(); WIDTH];
        block
            .as_chunks_mut::<WIDTH>()
            .0
            .iter_mut()
            .for_each(|row| accumulate_row(row, &mut totals));
    }
    let by_width: [fn(&mut [T]); NARROW - 1] =
        [down::<T, 2>, down::<T, 3>, down::<T, 4>, down::<T, 5>, down::<T, 6>, down::<T, 7>];
    by_width[width - 2](block);
}

/// Sums along rows of `len`.
#[inline(never)]
fn along<T: Term>(rows: &mut [T], len: usize) {
    let mut groups = rows.chunks_exact_mut(ROWS * len);
    for group in &mut groups {
        // The hardware does not follow short rows side by side.
        if size_of_val(group) <= 8 << 10 {
            prefetch_lines(
                group.as_ptr_range().end.wrapping_add(group.len()).cast(),
                size_of_val(group) / CACHE_LINE,
            );
        }
        let mut rest = group.chunks_exact_mut(len);
        let mut rows: [_; ROWS] = std::array::from_fn(|_| rest.next().expect("a group has those"));
        let mut totals = [T::Total::default(); ROWS];
        for column in 0..len {
            for (total, row) in totals.iter_mut().zip(&mut rows) {
                row[column].accumulate(total);
            }
        }
    }
    for row in groups.into_remainder().chunks_exact_mut(len) {
        let mut total = T::Total::default();
        row.iter_mut().for_each(|x| x.accumulate(&mut total));
    }
}

/// As [`along`], for a row in each lane. It turns each square, sums down that, and turns it back.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
fn along_turned<S: Simd>(isa: S, rows: &mut [f32], len: usize) {
    assert!(S::LANES == S::TURNED_ROWS && rows.len() == S::LANES * len);
    let (first, whole) = (rows.as_mut_ptr(), len - len % S::LANES);
    let mut totals = S::F64::from_reg(isa.constant::<f64>(0));
    let mut square = MaybeUninit::<[f32; MOST_TURNED * MOST_TURNED]>::uninit();
    let (square, mut ends) = (square.as_mut_ptr().cast::<f32>(), [0.0; MOST_TURNED]);
    // SAFETY: each square is within the rows, and the arrays have room for the lanes.
    unsafe {
        for column in (0..whole).step_by(S::LANES) {
            let terms = isa.load_turned(first.add(column).cast(), len as isize);
            for k in 0..S::LANES {
                totals = totals + S::F32::from_reg(terms[k]).widen();
                isa.store(square.add(k * S::LANES), S::F32::narrow(totals).into_reg());
            }
            let sums = isa.load_turned(square.cast(), S::LANES as isize);
            for k in 0..S::LANES {
                isa.store(first.add(k * len + column), sums[k]);
            }
        }
        isa.store(ends.as_mut_ptr(), totals.into_reg());
    }
    for (row, total) in rows.chunks_exact_mut(len).zip(&mut ends) {
        row[whole..].iter_mut().for_each(|x| x.accumulate(total));
    }
}
