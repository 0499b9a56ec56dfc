//! Puts positions in order and merges the duplicates.
//!
//! One counting sort over all the lines would miss the cache at every entry. So entries are first
//! dealt into a few hundred buckets of adjacent lines, and each bucket is then sorted in the cache,
//! on whichever thread is free. Duplicates merge in the order in which they were given.

use crate::Result;
use crate::cpu::buffer::{collected, zeroed};
use crate::cpu::pool::share_pieces;
use crate::device::sparse::groups::{Groups, accumulate};
use crate::device::sparse::structure::Structure;

/// Dealing writes to each bucket's ends at once, and those should all stay in the cache.
const MOST_BUCKETS: usize = 256;
/// Smaller buckets are not worth their overhead.
const ENTRIES_PER_BUCKET: usize = 4096;
const TOP_BITS: u32 = 10;
const NANOSECONDS_PER_ENTRY: usize = 10;

/// What travels with a position: a value, or `()` in a pattern.
pub(super) trait Payload: Copy + Default + Send + Sync {}

impl<V: Copy + Default + Send + Sync> Payload for V {}

/// Some adjacent lines, and their entries in the order given.
struct Bucket<'a, V> {
    /// Zeros, which become the number of distinct entries in each line.
    counts: &'a mut [u32],
    /// The line of each entry, from the bucket's first.
    lines: &'a [u32],
    indices: &'a mut [u32],
    payloads: &'a mut [V],
}

impl<V: Payload> Bucket<'_, V> {
    /// Leaves the distinct entries at the front, in order, and says how many there are.
    fn sort(self, width: usize, merge: impl Fn(V, V) -> V) -> Result<usize> {
        let Self { counts, lines, indices, payloads } = self;
        lines.iter().for_each(|&line| counts[line as usize] += 1);
        let positions = lines.iter().zip(&*indices).map(|(&line, &index)| key(line, index));
        if positions.is_sorted_by(|a, b| a < b) {
            return Ok(lines.len());
        }
        // An index above its place in the input makes any sort stable. Ordering those by their top
        // bits first leaves most short lines sorted, which saves a mispredicted branch an entry.
        let keys = indices.iter().zip(0..u32::MAX).map(|(&index, place)| key(index, place));
        let shift = (width.ilog2() + 1).saturating_sub(TOP_BITS) + u32::BITS;
        let top = |key: u64| (key >> shift) as usize % (1 << TOP_BITS);
        let mut top_counts = [0; 1 << TOP_BITS];
        keys.clone().for_each(|key| top_counts[top(key)] += 1);
        let rough = counting_sort(keys, &mut top_counts, top)?;
        let line_of = |key: u64| lines[key as u32 as usize] as usize;
        let mut keys = counting_sort(rough.into_iter(), counts, line_of)?;

        let given = collected(payloads.len(), payloads.iter().copied())?;
        let (mut start, mut kept) = (0, 0);
        for count in counts {
            let (line, first) = (&mut keys[start..*count as usize], kept);
            line.sort_unstable();
            for &key in &*line {
                let (index, payload) = ((key >> 32) as u32, given[key as u32 as usize]);
                if kept > first && indices[kept - 1] == index {
                    payloads[kept - 1] = merge(payloads[kept - 1], payload);
                } else {
                    (indices[kept], payloads[kept]) = (index, payload);
                    kept += 1;
                }
            }
            (start, *count) = (*count as usize, (kept - first) as u32);
        }
        Ok(kept)
    }
}

fn key(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Groups keys by `class`, in order. `counts` has the size of each class, and is left with its end.
fn counting_sort(
    keys: impl Iterator<Item = u64>,
    counts: &mut [u32],
    class: impl Fn(u64) -> usize,
) -> Result<Vec<u64>> {
    let mut total = 0;
    for count in counts.iter_mut() {
        (*count, total) = (total, total + *count);
    }
    let mut sorted = zeroed(total as usize)?;
    for key in keys {
        let next = &mut counts[class(key)];
        sorted[*next as usize] = key;
        *next += 1;
    }
    Ok(sorted)
}

/// The structure of `[lines, width]` that has the entries `given`, and its payloads. The caller
/// has checked the shape, the number of entries and that every position is within the shape.
pub(super) fn assemble<V: Payload>(
    [lines, width]: [usize; 2],
    lines_given: &[usize],
    others_given: impl Iterator<Item = (usize, V)>,
    merge: impl Fn(V, V) -> V + Sync,
) -> Result<(Structure, Vec<V>)> {
    let len = lines_given.len();
    let wanted = (len / ENTRIES_PER_BUCKET).clamp(1, MOST_BUCKETS);
    let lines_each = lines.div_ceil(wanted).next_power_of_two();
    let shift = lines_each.trailing_zeros();

    let mut groups =
        Groups::new(lines.div_ceil(lines_each), lines_given.iter().map(|&line| line >> shift))?;
    let (mut dealt_lines, mut indices, mut payloads) = (zeroed(len)?, zeroed(len)?, zeroed(len)?);
    for (&line, (index, payload)) in lines_given.iter().zip(others_given) {
        let place = groups.place(line >> shift);
        dealt_lines[place] = (line & (lines_each - 1)) as u32;
        (indices[place], payloads[place]) = (index as u32, payload);
    }

    let (starts, mut offsets) = (groups.into_starts(), zeroed::<u32>(lines + 1)?);
    let (mut indices_left, mut payloads_left) = (&mut indices[..], &mut payloads[..]);
    let buckets =
        offsets[1..].chunks_mut(lines_each).zip(starts.windows(2)).map(|(counts, ends)| {
            let lines = &dealt_lines[ends[0] as usize..ends[1] as usize];
            let indices = indices_left.split_off_mut(..lines.len()).unwrap_or_default();
            let payloads = payloads_left.split_off_mut(..lines.len()).unwrap_or_default();
            Bucket { counts, lines, indices, payloads }
        });
    let work = len.saturating_mul(NANOSECONDS_PER_ENTRY);
    let kept = share_pieces(buckets, work, |bucket| bucket.sort(width, &merge));

    let mut nnz = 0;
    for (kept, &start) in kept.into_iter().zip(&starts) {
        let (kept, start) = (kept?, start as usize);
        if start != nnz {
            indices.copy_within(start..start + kept, nnz);
            payloads.copy_within(start..start + kept, nnz);
        }
        nnz += kept;
    }
    accumulate(&mut offsets);
    Ok((Structure::new(width, offsets, trimmed(indices, nnz)), trimmed(payloads, nnz)))
}

fn trimmed<V>(mut vector: Vec<V>, len: usize) -> Vec<V> {
    vector.truncate(len);
    if len < vector.capacity() / 8 * 7 {
        vector.shrink_to_fit();
    }
    vector
}
