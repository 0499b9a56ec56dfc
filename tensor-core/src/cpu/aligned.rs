//! Cuts rows so that most of their stores are whole cache lines, which can also go past the cache.

use super::cache::{CACHE_LINE, to_line};
use super::stream::{Extent, Stream, shifted};

/// Whether all rows start at the same place in a cache line.
#[inline]
pub fn is_even(stream: &Stream) -> bool {
    stream.row_stride.unsigned_abs().is_multiple_of(CACHE_LINE)
}

/// The fewest elements of `size` bytes that are both whole passes of `lanes` lanes and whole cache lines.
#[inline]
pub fn grain(lanes: usize, size: usize) -> usize {
    lanes.max(CACHE_LINE >> size.ilog2())
}

/// Whether each of so many rows of an output starts at a cache line.
#[inline]
pub fn is_aligned(output: &Stream, rows: usize) -> bool {
    to_line(output.ptr, 1) == 0 && (rows == 1 || is_even(output))
}

/// The extent, which bypasses the cache only if passes of `lanes` lanes can.
#[inline]
pub fn bypassing_if_aligned(extent: Extent, outputs: &[Stream], lanes: usize) -> Extent {
    let bypass_cache = extent.bypass_cache
        && extent.columns & (lanes - 1) == 0
        && outputs.iter().all(|output| is_aligned(output, extent.rows));
    Extent { bypass_cache, ..extent }
}

/// How to cut the rows of a loop.
pub struct Cutter {
    /// Its streams are this many inputs, and then its outputs.
    pub inputs: usize,
    /// Elements in a pass.
    pub lanes: usize,
}

impl Cutter {
    /// Gives `run` the parts of some rows. Like them, each has at least a pass. The main part starts
    /// at a cache line of the first output. `run` must leave the streams as they were, as this does.
    #[inline]
    pub fn cut(
        &self,
        streams: &mut [Stream],
        extent: Extent,
        run: &dyn Fn(&mut [Stream], &Extent),
    ) {
        let Self { inputs, lanes } = *self;
        let (leader, columns) = (streams[inputs], extent.columns);
        let margin = grain(lanes, leader.step);
        let (calls, rows) = if is_even(&leader) { (1, extent.rows) } else { (extent.rows, 1) };
        for row in 0..calls {
            let start = match to_line(leader.at(row, 0), leader.step) {
                head @ 1.. if head + margin + lanes <= columns => head + margin,
                _ => 0,
            };
            // An overlapping pass is not aligned, so it cannot be stored past the cache.
            let end = match (columns - start) & (lanes - 1) {
                rest @ 1.. if extent.bypass_cache && start + margin + lanes <= columns => {
                    columns - rest - margin
                }
                _ => columns,
            };
            let main = (true, start..end);
            let head = (start > 0, 0..start.max(lanes));
            let tail = (end < columns, end.min(columns - lanes)..columns);
            for (is_needed, part) in [head, main, tail] {
                if is_needed {
                    let bypass_cache = extent.bypass_cache && part == (start..end);
                    let extent = Extent { rows, columns: part.len(), bypass_cache, ..extent };
                    shifted(streams, [row, part.start], |streams| {
                        let extent = bypassing_if_aligned(extent, &streams[inputs..], lanes);
                        run(streams, &extent);
                    });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::stream::Steps;
    use std::cell::RefCell;

    #[test]
    fn parts_cover_each_row_and_bypass_only_whole_lines() {
        for (step, lanes) in [(1, 16), (1, 64), (4, 8), (4, 32), (8, 16)] {
            for (offset, columns) in
                (0..64).step_by(3).flat_map(|k| (lanes..260).map(move |n| (k, n)))
            {
                let ptr = std::ptr::without_provenance_mut(offset * step);
                let first = Stream { ptr, step, row_stride: (columns * step) as isize };
                let (mut streams, counts) = ([first], RefCell::new(vec![0; 2 * columns]));
                let extent =
                    Extent { bypass_cache: true, ..Extent::new(2, columns, Steps::Adjacent) };
                Cutter { inputs: 0, lanes }.cut(&mut streams, extent, &|streams, part| {
                    assert!(part.columns >= lanes);
                    for start in (0..part.rows).map(|row| streams[0].at(row, 0).addr()) {
                        assert!(!part.bypass_cache || start % 64 + part.columns % lanes == 0);
                        let at = start / step - offset;
                        assert!(at % columns + part.columns <= columns);
                        counts.borrow_mut()[at..][..part.columns]
                            .iter_mut()
                            .for_each(|count| *count += 1);
                    }
                });
                assert!(counts.borrow().iter().all(|&count| count == 1));
                assert_eq!(streams, [first]);
            }
        }
    }
}
