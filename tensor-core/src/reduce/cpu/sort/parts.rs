//! Sorts a long line on several threads, each of which takes a range of the results.
//!
//! A sample gives the bounds of the ranges. Each thread reads the whole line to pick out its own
//! elements and count those before them, which takes a small part of the time of sorting them.

use super::line::Line;
use super::radix::Sorter;
use crate::cpu::buffer::collected;
use crate::{Element, Result};

/// Shorter parts gain less than their sample and their memory cost.
const SHORTEST: usize = 64 << 10;
/// With more parts, reading the line takes most of the time.
const MOST: usize = 16;
/// The samples for each part, whose length is then within about a sixteenth of its share.
const SAMPLES: usize = 256;

/// The parts of each of some lines, for so many threads, going by the first. Bytes, and elements that are
/// in order or the reverse, take too little time to repay the reading.
pub fn count<T: Element>(first: Line<T>, lines: usize, threads: usize) -> usize {
    const PROBES: usize = 16;
    let parts = (threads / lines).min(first.len / SHORTEST).min(MOST);
    let keys = || (0..PROBES).map(|k| first.key_of(first.at(first.len / PROBES * k)));
    let is_quick = || size_of::<T>() == 1 || keys().is_sorted() || keys().rev().is_sorted();
    if parts < 2 || is_quick() { 1 } else { parts }
}

/// Writes the results that are in one of the parts of a line.
pub fn sort<T: Element>(line: Line<T>, part: usize, parts: usize) -> Result<()> {
    let key = move |index: usize| line.key_of(line.at(index));
    // With the index below the key, equal elements can be shared out too.
    let order = move |index: usize| i128::from(key(index)) << 64 | index as i128;
    let (samples, gap) = (SAMPLES * parts, line.len / (SAMPLES * parts));
    // Even gaps could fall in step with a pattern.
    let position = |k: usize| k * gap + (k.wrapping_mul(0x9e37_79b9) >> 8) % gap;
    let mut sample = collected(samples, (0..samples).map(position).map(order))?;
    let [start, end] = [part, part + 1].map(|bound| match bound {
        0 => i128::MIN,
        _ if bound == parts => i128::MAX,
        _ => *sample.select_nth_unstable(bound * SAMPLES).1,
    });

    let (mut sorter, mut before) = (Sorter::with_room(line.len, line.len / parts / 4 * 5)?, 0);
    let is_own = |index: usize| {
        let order = order(index);
        before += usize::from(order < start);
        (start <= order) & (order < end)
    };
    sorter.sort_chosen(line.len, is_own, key)?;
    line.put_from(before, sorter.sorted());
    Ok(())
}
