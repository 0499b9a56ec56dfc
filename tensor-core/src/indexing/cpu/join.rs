//! Joins tensors whose rows are shorter than a cache line, a band of rows at a time. One after the
//! other, each would bring the whole result through the cache.

use crate::Result;
use crate::cpu::grid::Grid;
use crate::cpu::{cache::CACHE_LINE, isa::Supported, pool};
use crate::engine::raw::RawView;

/// The size of a band, unless that leaves each part fewer elements than this.
const BAND_BYTES: usize = 32 << 10;
const FEWEST_COPIED: usize = 512;
/// A smaller result is in the cache anyway.
const FEWEST_BYTES: usize = 256 << 10;

/// Fills `whole` with the parts along an axis, if their layouts and size suit, and says whether they did.
///
/// # Safety
/// All are valid on the CPU, and of one type. `whole` is row-major, ours alone, and has the joined shape.
pub unsafe fn run<'a>(
    whole: &RawView,
    along: usize,
    parts: impl Iterator<Item = &'a RawView> + Clone,
) -> Result<bool> {
    let parts = parts.filter(|part| !part.layout.is_empty());
    let (len, size, count) = (whole.layout.len(), whole.dtype.size(), parts.clone().count());
    if len * size < FEWEST_BYTES {
        return Ok(false);
    }
    let rows: usize = whole.shape()[..along].iter().product();
    let columns = len / rows;
    if columns * size / count >= CACHE_LINE {
        return Ok(false);
    }
    let matrices = parts.map(|part| {
        let width = part.layout.len() / rows;
        let [down, across] = *part.reshape([rows, width]).ok()?.layout.strides() else {
            return None;
        };
        (across == 1 || width == 1).then_some((Grid { ptr: part.ptr, size, down, across }, width))
    });
    let Some(matrices) = matrices.collect::<Option<Vec<_>>>() else { return Ok(false) };
    let height = (BAND_BYTES / size).max(FEWEST_COPIED * count).div_ceil(columns);
    let (isa, to) =
        (Supported::current()?, Grid { ptr: whole.ptr, size, down: columns as isize, across: 1 });
    pool::share(rows.div_ceil(height), pool::estimate(len, 4), &|bands| {
        for top in bands.map(|band| band * height) {
            let (height, mut left) = (height.min(rows - top), 0);
            for &(from, width) in &matrices {
                let to = to.starting_at(top, left).ptr;
                // SAFETY: these rows are in the part and in the whole, and each band is run once.
                unsafe { from.starting_at(top, 0).copy_to(isa, [height, width], columns, to) };
                left += width;
            }
        }
    });
    Ok(true)
}
