//! Sorts lines, or selects their highest elements. Every way of doing so is stable.

mod highest;
mod line;
mod network;
mod parts;
mod radix;

use crate::cpu::{buffer::Borrowed, isa::Supported, pool};
use crate::device::reduce::SortJob;
use crate::{Element, Result};
use highest::Entry;
pub(crate) use highest::Selector;
use line::Line;
use std::ops::Range;

/// Fewer bytes are compared in less time than it takes to clear their counts.
const FEWEST_COUNTED: usize = 16;

/// # Safety
/// The job is valid, and its elements are `T`s.
pub(super) unsafe fn run<T: Element>(job: &SortJob<'_>) -> Result<()> {
    let (isa, len, kept) = (Supported::current()?, job.line().0, job.kept);
    let each = pool::estimate(len, 8).saturating_add(pool::estimate(kept.len, 200));
    let nanoseconds = each.saturating_mul(kept.count());
    if network::suits(isa, job) {
        // SAFETY: the job is valid, and each group is run once.
        return pool::try_share(
            kept.count().div_ceil(network::LANES),
            nanoseconds,
            &|groups| unsafe { network::run::<T>(isa, job, groups) },
        );
    }
    let sorts_whole = kept.len == len || (kept.len > highest::FEW && len <= 2 * kept.len);
    // SAFETY: the job is valid, and nothing is written through this line.
    let first = || unsafe { Line::<T>::of(job, 0) };
    if sorts_whole
        && let parts @ 2.. = parts::count(first(), kept.count(), pool::participants(nanoseconds))
    {
        // SAFETY: the job is valid, and each part is run once and has results of its own.
        return pool::try_share(kept.count() * parts, nanoseconds, &|mut units| unsafe {
            units.try_for_each(|unit| {
                parts::sort(Line::<T>::of(job, unit / parts), unit % parts, parts)
            })
        });
    }
    // SAFETY: the job is valid, and each line is run once.
    pool::try_share(kept.count(), nanoseconds, &|numbers| unsafe {
        if const { size_of::<T>() == 1 } && sorts_whole && len >= FEWEST_COUNTED {
            numbers.for_each(|number| by_counting(Line::<T>::of(job, number)));
        } else if sorts_whole {
            let mut sorter = radix::Sorter::new(len)?;
            for line in numbers.map(|number| Line::<T>::of(job, number)) {
                sorter.sort(0..len, move |index| line.key_of(line.at(index)));
                line.put_from(0, sorter.sorted());
            }
        } else if highest::fits_narrow_entries::<T>(len) {
            select::<T, u64>(job, numbers)?;
        } else {
            select::<T, u128>(job, numbers)?;
        }
        Ok(())
    })
}

/// Sorts a line of bytes.
fn by_counting<T: Element>(line: Line<T>) {
    let (digit, mut places) = (|element| usize::from(line.key_of(element) as u8), [0; 256]);
    line.elements().for_each(|element| places[digit(element)] += 1);
    places.iter_mut().fold(0, |total, place| total + std::mem::replace(place, total));
    for (index, element) in line.elements().enumerate() {
        let place = &mut places[digit(element)];
        if *place < line.kept {
            line.put(*place, index, element);
        }
        *place += 1;
    }
}

/// # Safety
/// As [`Line::of`], for each of these lines, which are descending.
unsafe fn select<T: Element, E: Entry>(job: &SortJob<'_>, numbers: Range<usize>) -> Result<()> {
    let mut entries = Borrowed::<E>::reserved(2 * job.kept.len)?;
    // SAFETY: passed on from the caller.
    numbers
        .for_each(|number| highest::select(&unsafe { Line::<T>::of(job, number) }, &mut entries));
    Ok(())
}
