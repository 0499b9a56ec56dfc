//! Sorts one line a digit at a time, from the lowest.
//!
//! An entry is an index, below the leading bits of its key's distance from the least key. Where
//! those leave ties, each run of them is sorted again in the same way.

use crate::Result;
use crate::cpu::buffer::{Borrowed, reserve, zeroed};

/// Fewer entries than this are compared in less time than it takes to clear the counts.
const FEWEST: usize = 400;

/// The most bits in a digit, each of whose values has a count to clear and to sum, and the most digits
/// in one round.
#[inline]
fn digits_for(len: usize) -> (u32, u32) {
    if len < 2 << 10 { (8, 4) } else { (11, 3) }
}

/// One thread's memory.
pub struct Sorter {
    entries: Borrowed<u64>,
    /// The keys of the entries, and then room to move those to.
    keys: Borrowed<u64>,
    counts: Vec<usize>,
    index_bits: u32,
}

impl Sorter {
    /// It takes indices below `len`.
    #[inline]
    pub fn new(len: usize) -> Result<Self> {
        Self::with_room(len, len)
    }

    /// As [`new`](Self::new), if about `room` of them will be [chosen](Self::sort_chosen).
    #[inline]
    pub fn with_room(len: usize, room: usize) -> Result<Self> {
        let counts = zeroed(if len < FEWEST { 0 } else { 2 << digits_for(len).0 })?;
        let index_bits = len.ilog2() + 1;
        Ok(Self {
            entries: Borrowed::reserved(room)?,
            keys: Borrowed::reserved(room)?,
            counts,
            index_bits,
        })
    }

    /// Orders some ascending indices by their keys.
    #[inline]
    pub fn sort(&mut self, indices: impl Iterator<Item = usize>, key: impl Fn(usize) -> i64) {
        self.entries.clear();
        self.entries.extend(indices.map(|index| index as u64));
        self.sort_entries(key);
    }

    /// As [`sort`](Self::sort), for the chosen indices below `len`. It asks about each once.
    #[inline]
    pub fn sort_chosen(
        &mut self,
        len: usize,
        mut is_chosen: impl FnMut(usize) -> bool,
        key: impl Fn(usize) -> i64,
    ) -> Result<()> {
        const BLOCK: usize = 256;
        self.entries.clear();
        self.keys.clear();
        let mut block = [0; BLOCK];
        for first in (0..len).step_by(BLOCK) {
            let mut count = 0;
            // A branch for each index would often be mispredicted.
            for index in first..len.min(first + BLOCK) {
                block[count % BLOCK] = index as u64;
                count += usize::from(is_chosen(index));
            }
            reserve(&mut self.entries, count)?;
            self.entries.extend_from_slice(&block[..count]);
        }
        reserve(&mut self.keys, self.entries.len())?;
        self.sort_entries(key);
        Ok(())
    }

    #[inline]
    fn sort_entries(&mut self, key: impl Fn(usize) -> i64) {
        let Self { entries, keys, counts, index_bits } = self;
        let key = move |index: usize| (key(index) ^ i64::MIN) as u64;
        keys.clear();
        keys.extend(entries.iter().map(|&index| key(index as usize)));
        Round { index_bits: *index_bits, key: &{ key }, counts }.sort(entries, keys);
    }

    /// The indices of the last sort, in their order.
    #[inline]
    pub fn sorted(&self) -> impl Iterator<Item = usize> {
        let mask = (1 << self.index_bits) - 1;
        self.entries.iter().map(move |entry| (entry & mask) as usize)
    }
}

struct Round<'a> {
    index_bits: u32,
    key: &'a dyn Fn(usize) -> u64,
    counts: &'a mut [usize],
}

impl Round<'_> {
    /// Orders some ascending indices by their keys, and spoils those.
    #[inline]
    fn sort(&mut self, entries: &mut [u64], keys: &mut [u64]) {
        if keys.is_sorted() {
            return;
        }
        if keys.is_sorted_by(|a, b| a > b) {
            return entries.reverse();
        }
        let (least, most) =
            keys.iter().fold((u64::MAX, 0), |(least, most), &key| (key.min(least), key.max(most)));
        let (span, index_bits) = ((most - least).ilog2() + 1, self.index_bits);
        let (widest, most_digits) = digits_for(entries.len());
        let bits = span.min(widest * most_digits).min(u64::BITS - index_bits);
        let digits = if entries.len() < FEWEST { 0 } else { bits.div_ceil(widest) };
        for (entry, key) in entries.iter_mut().zip(&mut *keys) {
            *entry |= (*key - least) >> (span - bits) << index_bits;
            *key = *entry;
        }
        match digits {
            0 => entries.sort_unstable(),
            _ if digits % 2 == 0 => self.by_digits(entries, keys, digits, bits.div_ceil(digits)),
            _ => self.by_digits(keys, entries, digits, bits.div_ceil(digits)),
        }
        if bits < span {
            let runs = entries.chunk_by_mut(|a, b| (a ^ b) >> index_bits == 0);
            for run in runs.filter(|run| run.len() > 1) {
                let keys = &mut keys[..run.len()];
                for (entry, key) in run.iter_mut().zip(&mut *keys) {
                    *entry &= (1 << index_bits) - 1;
                    *key = (self.key)(*entry as usize);
                }
                self.sort(run, keys);
            }
        }
    }

    /// Moves the entries to the other slice once for each digit, of `width` bits.
    #[inline]
    fn by_digits<'e>(
        &mut self,
        mut from: &'e mut [u64],
        mut to: &'e mut [u64],
        digits: u32,
        width: u32,
    ) {
        let (places, next) = self.counts[..2 << width].split_at_mut(1 << width);
        next.fill(0);
        let mask = next.len() - 1;
        from.iter().for_each(|entry| next[(entry >> self.index_bits) as usize & mask] += 1);
        for number in 0..digits {
            let mut total = 0;
            for (place, count) in places.iter_mut().zip(&mut *next) {
                (*place, total) = (total, total + std::mem::take(count));
            }
            let shift = self.index_bits + number * width;
            if number + 1 < digits {
                deal(from, to, places, shift, |higher| next[higher >> width & mask] += 1);
            } else {
                deal(from, to, places, shift, |_| {});
            }
            (from, to) = (to, from);
        }
    }
}

/// Puts each entry at the next place for its digit, and shows `count` its bits from that digit on.
#[inline(never)]
fn deal(
    from: &[u64],
    to: &mut [u64],
    places: &mut [usize],
    shift: u32,
    mut count: impl FnMut(usize),
) {
    assert!(places.len().is_power_of_two());
    for &entry in from {
        let bits = (entry >> shift) as usize;
        let place = &mut places[bits & (places.len() - 1)];
        to[*place] = entry;
        *place += 1;
        count(bits);
    }
}
