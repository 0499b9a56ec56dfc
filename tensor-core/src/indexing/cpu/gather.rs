//! The gather: whole rows where one index serves a row, else element by element.

use super::lines::{self, Lines};
use super::{Rows, columns, moved};
use crate::cpu::cache::{CACHE_LINE, prefetch};
use crate::cpu::copy::{SHORT_BYTES, copy_short};
use crate::cpu::isa::Supported;
use crate::cpu::{Footprint, pool};
use crate::indexing::Picks;
use crate::indexing::check::widen;
use crate::{DType, Integer};
use std::ops::Range;

/// A slice that has no more bytes than this is never shared between threads, and is asked for early.
const SHORT_SLICE: usize = 512;
/// So is a longer one, if there are so many.
const MANY_SLICES: usize = 256;
/// Several elements are read before any is written, so that no load waits for a store.
const BATCH: usize = 8;

/// # Safety
/// As [`Indexing::gather`](crate::indexing::Indexing::gather).
#[inline] // So that its twelve loops are compiled only for a program that gathers.
pub unsafe fn run(picks: &Picks, isa: Supported) {
    let mut rows = Rows::new(&picks.plan());
    // SAFETY: passed on from the caller.
    if unsafe { columns::run(picks, &rows, isa) } {
        return;
    }
    let (len, size) = (picks.values.layout.len(), picks.values.dtype.size());
    let per_row = if rows.strides[1] == 0 { 3 + rows.len * size / 16 } else { 3 + rows.len };
    let nanoseconds = rows.count().saturating_mul(per_row);
    let is_whole = rows.len * size <= SHORT_SLICE || rows.count() >= MANY_SLICES;
    let slice = if rows.strides[..2] == [1, 0] && is_whole { rows.take_row() } else { 1 };
    let has_lines = slice * size >= lines::SHORTEST_SLICE
        && rows.len * slice * size >= lines::SHORTEST_ROW
        && (slice * size).is_multiple_of(CACHE_LINE)
        && picks.values.ptr.addr().is_multiple_of(CACHE_LINE);
    let bypassing = (has_lines && Footprint::of(len * size) == Footprint::Memory).then_some(isa);
    let copy = match picks.ids.dtype {
        DType::I64 => for_size::<i64>(size),
        DType::I32 => for_size::<i32>(size),
        _ => for_size::<u8>(size),
    };
    // SAFETY: the caller vouches for the picks, and no two threads get the same value.
    let work = |positions| unsafe { copy(&rows, picks.step, slice, bypassing, positions) };
    pool::share(len / slice, nanoseconds, &work);
}

type Copier = unsafe fn(&Rows, isize, usize, Option<Supported>, Range<usize>);

/// Elements are copied as the integers of their size.
fn for_size<I: Integer>(size: usize) -> Copier {
    match size {
        1 => copy::<u8, I>,
        2 => copy::<u16, I>,
        4 => copy::<u32, I>,
        _ => copy::<u64, I>,
    }
}

/// # Safety
/// As [`run`], for these row-major positions, each of which stands for `slice` adjacent elements. If it
/// is `bypassing` the cache with some back end, those are whole cache lines of the values.
unsafe fn copy<E: Copy + Default, I: Integer>(
    rows: &Rows,
    step: isize,
    slice: usize,
    bypassing: Option<Supported>,
    positions: Range<usize>,
) {
    let strides = [rows.strides[0], rows.strides[1]];
    // SAFETY: each call has a part of a row.
    unsafe {
        if slice == 1 && rows.len < BATCH {
            return each_row::<E, I>(rows, 1, positions, |table, ids, to, len| {
                elements::<_, _, 2>(table, ids, to, strides, step, len)
            });
        }
        each_row::<E, I>(rows, slice, positions, |table, ids, to, len| match strides {
            _ if slice > 1 => slices(table, ids, to, strides, step, [len, slice], bypassing),
            [1, 0] => slices(table, ids, to, strides, step, [1, len], None),
            [0, 1] if step == 1 => elements::<_, _, BATCH>(table, ids, to, [0, 1], 1, len),
            _ => elements::<_, _, BATCH>(table, ids, to, strides, step, len),
        });
    }
    if let Some(isa) = bypassing {
        isa.finish_streams();
    }
}

/// Gives `part` the addresses in the table, the indices and the values, and the length, of what each
/// row has of these positions.
#[inline(always)]
fn each_row<E, I>(
    rows: &Rows,
    slice: usize,
    positions: Range<usize>,
    part: impl Fn(*const E, *const I, *mut E, usize),
) {
    let ([table, ids, values], whole) = (rows.origins, rows.len);
    let (mut left, column) = (positions.len(), positions.start % whole);
    let mut to = values.cast::<E>().wrapping_add(positions.start * slice);
    let mut starts = rows.starts(positions.start / whole);
    let mut next = starts.next().map(|start| moved(start, rows.strides, column as isize));
    let mut len = (whole - column).min(left);
    while let Some([from, id, _]) = next.filter(|_| len > 0) {
        part(table.cast::<E>().wrapping_offset(from), ids.cast::<I>().wrapping_offset(id), to, len);
        (left, to) = (left - len, to.wrapping_add(len * slice));
        (next, len) = (starts.next(), whole.min(left));
    }
}

/// # Safety
/// As [`copy`], for `count` positions of one row that each stand for `len` adjacent elements.
#[inline(always)]
unsafe fn slices<E, I: Integer>(
    table: *const E,
    ids: *const I,
    to: *mut E,
    [table_stride, ids_stride]: [isize; 2],
    step: isize,
    [count, len]: [usize; 2],
    bypassing: Option<Supported>,
) {
    const AHEAD: usize = 32;
    // SAFETY: these positions are in the row, and an index other than -1 is in range.
    unsafe {
        let source = |i: usize| {
            let id = widen(*ids.offset(i as isize * ids_stride)) as isize;
            (id >= 0).then(|| table.offset(i as isize * table_stride + id * step))
        };
        let offsets = (table_stride | step).wrapping_mul(size_of::<E>() as isize) as usize;
        if let Some(isa) = bypassing
            && (table.addr() | offsets).is_multiple_of(size_of::<i32>())
        {
            let source = &|i| source(i).map(|from| from.cast());
            return isa.enter(
                &Lines { source, count, bytes: len * size_of::<E>() },
                &(),
                to.cast(),
            );
        }
        for i in 0..count {
            if i + AHEAD < count
                && let Some(later) = source(i + AHEAD)
            {
                prefetch(later);
                prefetch(later.add(len - 1));
            }
            match source(i) {
                Some(from) if len * size_of::<E>() <= SHORT_BYTES / 4 => {
                    copy_short(from.cast(), to.add(i * len).cast(), len * size_of::<E>());
                }
                Some(from) => to.add(i * len).copy_from_nonoverlapping(from, len),
                None => to.add(i * len).write_bytes(0, len),
            }
        }
    }
}

/// # Safety
/// As [`run`], for `len` values of one row, which it takes `N` at a time.
#[inline(always)]
unsafe fn elements<E: Copy + Default, I: Integer, const N: usize>(
    table: *const E,
    ids: *const I,
    to: *mut E,
    [table_stride, ids_stride]: [isize; 2],
    step: isize,
    len: usize,
) {
    // SAFETY: these positions are in the row, and an index other than -1 is in range.
    unsafe {
        let element = |i: usize| match widen(*ids.offset(i as isize * ids_stride)) as isize {
            -1 => E::default(),
            id => *table.offset(i as isize * table_stride + id * step),
        };
        let mut first = 0;
        while first + N <= len {
            *to.add(first).cast::<[E; N]>() = std::array::from_fn(|i| element(first + i));
            first += N;
        }
        // A fixed count, which unrolls.
        for i in (first..len).take(N - 1) {
            *to.add(i) = element(i);
        }
    }
}
