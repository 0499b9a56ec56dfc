//! Running sums, in place. Each line is summed in order, in 64 bits, whichever thread has it.

use crate::DType;
use crate::cpu::pool;
use crate::device::reduce::Lines;
use std::ops::Range;

/// Lines that are summed side by side, when they are not along the last axis.
const BAND: usize = 512;
/// Lines along the last axis that are summed side by side, which hides the latency of an addition.
const ROWS: usize = 4;

/// # Safety
/// As [`ReduceBackend::scan`](super::ReduceBackend::scan).
pub(super) unsafe fn run(data: *mut u8, dtype: DType, lines: Lines) {
    // SAFETY: passed on from the caller.
    unsafe {
        match dtype {
            DType::F32 => {
                scan(data, lines, |total: f64, x: f32| total + f64::from(x), |t| t as f32)
            }
            DType::F64 => scan(data, lines, |total: f64, x: f64| total + x, |total| total),
            DType::I64 => scan(data, lines, i64::wrapping_add, |total| total),
            _ => unreachable!("nothing is summed in {dtype}"),
        }
    }
}

unsafe fn scan<T: Copy, Wide: Copy + Default>(
    data: *mut u8,
    Lines { outer, len, inner }: Lines,
    add: impl Fn(Wide, T) -> Wide + Sync,
    narrow: impl Fn(Wide) -> T + Sync,
) {
    let (address, bands) = (data.expose_provenance(), inner.div_ceil(BAND));
    let step = |total: &mut Wide, x: &mut T| {
        *total = add(*total, *x);
        *x = narrow(*total);
    };
    let work = |units: Range<usize>| {
        let data = std::ptr::with_exposed_provenance_mut::<T>(address);
        // SAFETY: each unit asks only for its own elements, in runs that do not overlap.
        let run = |start: usize, len: usize| unsafe {
            std::slice::from_raw_parts_mut(data.add(start), len)
        };
        if inner == 1 {
            let mut line = units.start;
            while line + ROWS <= units.end {
                let mut rows: [_; ROWS] = std::array::from_fn(|row| run((line + row) * len, len));
                let mut totals = [Wide::default(); ROWS];
                for column in 0..len {
                    for (total, row) in totals.iter_mut().zip(&mut rows) {
                        step(total, &mut row[column]);
                    }
                }
                line += ROWS;
            }
            for line in line..units.end {
                let mut total = Wide::default();
                run(line * len, len).iter_mut().for_each(|x| step(&mut total, x));
            }
            return;
        }
        let mut totals = [Wide::default(); BAND];
        for unit in units {
            let (first_row, column) = (unit / bands * len, unit % bands * BAND);
            if inner <= 4 {
                let block = run(first_row * inner, len * inner);
                match inner {
                    2 => down_narrow::<_, _, 2>(block, step),
                    3 => down_narrow::<_, _, 3>(block, step),
                    _ => down_narrow::<_, _, 4>(block, step),
                }
                continue;
            }
            let totals = &mut totals[..BAND.min(inner - column)];
            totals.fill(Wide::default());
            for row in first_row..first_row + len {
                let elements = run(row * inner + column, totals.len());
                totals.iter_mut().zip(elements).for_each(|(total, x)| step(total, x));
            }
        }
    };
    pool::share(outer * bands, pool::estimate(outer * len * inner, 24), &work);
}

/// Sums down rows of `WIDTH`. So few totals would wait for their trips through memory.
fn down_narrow<T, Wide: Copy + Default, const WIDTH: usize>(
    block: &mut [T],
    step: impl Fn(&mut Wide, &mut T),
) {
    let mut totals = [Wide::default(); WIDTH];
    for row in block.as_chunks_mut::<WIDTH>().0 {
        totals.iter_mut().zip(row).for_each(|(total, x)| step(total, x));
    }
}
