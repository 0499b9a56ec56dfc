//! Sorts short lines side by side, one in each lane, by Batcher's merge exchange. No branch of that
//! depends on the elements.
//!
//! An entry has 32 bits: an index, below the leading bits of its key's distance from the least key
//! of its line. The [`Sorter`] settles the few ties that those leave. The loops over lanes are plain,
//! and the compiler vectorises them.

use super::line::Line;
use super::radix::Sorter;
use crate::cpu::buffer::reserved;
use crate::cpu::isa::Supported;
use crate::device::reduce::SortJob;
use crate::{Element, Result};
use std::array::from_fn;
use std::marker::PhantomData;
use std::ops::Range;
use tensor_ir::lanes::{Simd, Task};

/// Lines in a group.
pub const LANES: usize = 16;
/// The indices of longer lines leave too few bits for their keys.
const LONGEST: usize = 2 << 10;
/// Fewer lines leave too many lanes idle, and each doubling of their length past 128 needs one more.
const FEWEST_LINES: usize = 4;

/// One element of each line.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Row<E>([E; LANES]);

/// Whether a job is fastest here. Selecting takes time for each result, where a group takes it for
/// every element of all its lanes.
#[inline]
pub fn suits(isa: Supported, job: &SortJob<'_>) -> bool {
    let (len, lines) = (job.line().0, job.kept.count().min(LANES));
    isa.lanes() > 1
        && lines >= FEWEST_LINES + (len / 128).max(1).ilog2() as usize
        && len <= LONGEST
        && len * len.ilog2() as usize <= 10 * lines * job.kept.len
}

/// # Safety
/// As [`Line::of`], for each line of these groups, and the job [`suits`].
pub unsafe fn run<T: Element>(
    isa: Supported,
    job: &SortJob<'_>,
    groups: Range<usize>,
) -> Result<()> {
    let len = job.line().0;
    let (mut elements, mut entries) = (reserved(len)?, reserved(len)?);
    elements.resize(len, Row([T::from_word(0); LANES]));
    entries.resize(len, Row([0; LANES]));
    let mut sorter = None;
    for first in groups.map(|group| group * LANES) {
        let count = LANES.min(job.kept.count() - first);
        // SAFETY: passed on from the caller. Spare lanes repeat the last line, and write nothing.
        let lines = unsafe { Line::<T>::several::<LANES>(job, first, count) };
        read(&lines, &mut elements);
        let group = Group { lines: &lines[..count], elements: &elements, entries: &mut entries };
        // SAFETY: the task requires nothing.
        unsafe { isa.enter(&Sorting(PhantomData), &(), (group, &mut sorter))? };
        write(&lines[..count], &elements, &entries);
    }
    Ok(())
}

/// Lines that cross the memory are mostly neighbours there, so they take turns.
fn read<T: Element>(lines: &[Line<T>; LANES], elements: &mut [Row<T>]) {
    if lines[0].stride.abs() == 1 {
        for (lane, line) in lines.iter().enumerate() {
            elements.iter_mut().zip(line.elements()).for_each(|(row, x)| row.0[lane] = x);
        }
    } else {
        for (index, row) in elements.iter_mut().enumerate() {
            row.0 = from_fn(|lane| lines[lane].at(index));
        }
    }
}

fn write<T: Element>(lines: &[Line<T>], elements: &[Row<T>], entries: &[Row<u32>]) {
    let (mask, kept) = ((1 << index_bits(entries.len())) - 1, &entries[..lines[0].kept]);
    let put = |line: &Line<T>, lane: usize, place: usize, row: &Row<u32>| {
        let index = row.0[lane] as usize & mask;
        line.put(place, index, elements[index].0[lane]);
    };
    if lines[0].pitch == 1 {
        for (lane, &line) in (0..LANES).zip(lines) {
            kept.iter().enumerate().for_each(|(place, row)| put(&line, lane, place, row));
        }
    } else {
        for (place, row) in kept.iter().enumerate() {
            (0..LANES).zip(lines).for_each(|(lane, line)| put(line, lane, place, row));
        }
    }
}

#[inline(always)]
fn index_bits(len: usize) -> u32 {
    len.next_power_of_two().ilog2()
}

struct Group<'a, T> {
    lines: &'a [Line<T>],
    elements: &'a [Row<T>],
    entries: &'a mut [Row<u32>],
}

struct Sorting<'a, T>(PhantomData<&'a T>);

impl<'a, T: Element> Task for Sorting<'a, T> {
    type Shared = ();
    type Own = (Group<'a, T>, &'a mut Option<Sorter>);
    type Output = Result<()>;

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S, (): &(), (mut group, sorter): Self::Own) -> Result<()> {
        let dropped = if const { size_of::<T>() == 8 } {
            group.make_entries::<i64>()
        } else {
            group.make_entries::<i32>()
        };
        merge_exchange(group.entries);
        group.settle_ties(dropped, sorter)
    }
}

impl<T: Element> Group<'_, T> {
    /// Gives how many bits of each line's keys the entries lack. `K` holds a key.
    #[inline(always)]
    fn make_entries<K: Element + Ord>(&mut self) -> [u32; LANES] {
        let (line, index_bits) = (self.lines[0], index_bits(self.entries.len()));
        let key = |x: T| K::from_word(line.key_of(x) as u64);
        let distance = |key: K, least: K| {
            key.to_word().wrapping_sub(least.to_word()) & u64::MAX >> (64 - 8 * size_of::<K>())
        };
        let highest = u64::MAX >> (65 - 8 * size_of::<K>());
        let [mut least, mut most] =
            [[K::from_word(highest); LANES], [K::from_word(!highest); LANES]];
        for row in self.elements {
            for lane in 0..LANES {
                least[lane] = least[lane].min(key(row.0[lane]));
                most[lane] = most[lane].max(key(row.0[lane]));
            }
        }
        let mut dropped = [0; LANES];
        for lane in 0..LANES {
            let span = u64::BITS - distance(most[lane], least[lane]).leading_zeros();
            dropped[lane] = span.saturating_sub(u32::BITS - index_bits);
        }
        for (index, (entries, &row)) in self.entries.iter_mut().zip(self.elements).enumerate() {
            for lane in 0..LANES {
                let (distance, dropped) = (distance(key(row.0[lane]), least[lane]), dropped[lane]);
                let leading = match size_of::<K>() {
                    4 => distance as u32 >> dropped,
                    _ => (distance >> dropped) as u32,
                };
                entries.0[lane] = leading << index_bits | index as u32;
            }
        }
        dropped
    }

    /// Sorts each run of entries that differ only in their indices and in bits that were dropped.
    #[inline(always)]
    fn settle_ties(&mut self, dropped: [u32; LANES], sorter: &mut Option<Sorter>) -> Result<()> {
        let (len, index_bits) = (self.entries.len(), index_bits(self.entries.len()));
        let is_settled = |lane: usize| dropped[lane] == 0 || lane >= self.lines.len();
        // Where the last run of each lane ended.
        let mut ends: [u32; LANES] = from_fn(|lane| if is_settled(lane) { u32::MAX } else { 0 });
        for place in 0..self.lines[0].kept.min(len - 1) {
            let (Row(own), Row(next)) = (self.entries[place], self.entries[place + 1]);
            let starts = |lane: usize, end: u32| {
                ((own[lane] ^ next[lane]) >> index_bits == 0) & (end <= place as u32)
            };
            if (0..LANES).fold(false, |any, lane| any | starts(lane, ends[lane])) {
                let mut lanes = (0..LANES)
                    .fold(0u32, |bits, lane| bits | u32::from(starts(lane, ends[lane])) << lane);
                while lanes != 0 {
                    let lane = lanes.trailing_zeros() as usize;
                    ends[lane] = self.settle_run(lane, place, sorter)? as u32;
                    lanes &= lanes - 1;
                }
            }
        }
        Ok(())
    }

    /// Gives the end of the run that starts at `place`.
    #[inline(never)]
    fn settle_run(
        &mut self,
        lane: usize,
        place: usize,
        sorter: &mut Option<Sorter>,
    ) -> Result<usize> {
        let (len, index_bits) = (self.entries.len(), index_bits(self.entries.len()));
        let (line, elements, leading) =
            (self.lines[0], self.elements, self.entries[place].0[lane] >> index_bits);
        let rest = &mut self.entries[place..];
        let count = rest.iter().take_while(|row| row.0[lane] >> index_bits == leading).count();
        let index = |row: &Row<u32>| row.0[lane] as usize & ((1 << index_bits) - 1);
        let key = |index: usize| line.key_of(elements[index].0[lane]);
        let run = &mut rest[..count];
        if let [a, b] = run {
            if key(index(b)) < key(index(a)) {
                std::mem::swap(&mut a.0[lane], &mut b.0[lane]);
            }
        } else if !run.is_sorted_by_key(|row| key(index(row))) {
            let sorter = match sorter {
                Some(sorter) => sorter,
                None => sorter.insert(Sorter::new(len)?),
            };
            sorter.sort(run.iter().map(index), key);
            run.iter_mut().zip(sorter.sorted()).for_each(|(row, index)| row.0[lane] = index as u32);
        }
        Ok(place + count)
    }
}

/// Sorts each lane, for any number of rows: algorithm 5.2.2M in Knuth's *Sorting and Searching*.
#[inline(always)]
fn merge_exchange(rows: &mut [Row<u32>]) {
    let (len, top) = (rows.len(), rows.len().next_power_of_two() / 2);
    let mut block = top;
    while block > 0 {
        let (mut reach, mut first, mut apart) = (top, 0, block);
        loop {
            // The rows of every other block, without a loop for each.
            for low in (0..)
                .map(|k| k + (k & block.wrapping_neg()) + first)
                .take_while(|low| low + apart < len)
            {
                let (Row(mut a), Row(mut b)) = (rows[low], rows[low + apart]);
                for lane in 0..LANES {
                    (a[lane], b[lane]) = (a[lane].min(b[lane]), a[lane].max(b[lane]));
                }
                (rows[low], rows[low + apart]) = (Row(a), Row(b));
            }
            if reach == block {
                break;
            }
            (reach, first, apart) = (reach / 2, block, reach - block);
        }
        block /= 2;
    }
}
