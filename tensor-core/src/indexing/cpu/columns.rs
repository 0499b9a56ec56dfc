//! The part of a gather that takes the same few elements from each of many narrow rows. It goes down one
//! column of a block at a time, and so reads an index once for all of those rows.

use super::Rows;
use crate::DType;
use crate::cpu::cache::CACHE_LINE;
use crate::cpu::copy::{Strided, copy_box};
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::indexing::Picks;

/// The most elements that a row gives, and the fewest rows.
const MOST_COLUMNS: usize = 12;
const FEWEST_ROWS: usize = 64;
/// The bytes of the table and of the values in a block, which stays in the first-level cache.
const BLOCK_BYTES: usize = 16 << 10;

/// Runs the gather if it suits, and says whether it did.
///
/// # Safety
/// As [`Indexing::gather`](crate::indexing::Indexing::gather), and the rows are those of the picks.
pub unsafe fn run(picks: &Picks, rows: &Rows, isa: Supported) -> bool {
    let ([(count, [down, 0, _])], [0, ids_stride, _]) = (&rows.outer[..], rows.strides) else {
        return false;
    };
    let (count, down, size) = (*count, *down, picks.values.dtype.size());
    if rows.len > MOST_COLUMNS || count < FEWEST_ROWS || down.unsigned_abs() > CACHE_LINE / size {
        return false;
    }
    let block = BLOCK_BYTES / size / (down.unsigned_abs() + rows.len);
    pool::share(count.div_ceil(block), count.saturating_mul(rows.len) / 2, &|blocks| {
        let ([table, ids, values], mut zero) = (rows.origins, 0u64);
        for first in blocks.map(|number| number * block) {
            for column in 0..rows.len {
                let at = column as isize * ids_stride;
                // SAFETY: this position exists, and an index other than -1 is in range. No two threads
                // get the same values.
                unsafe {
                    let id = match picks.ids.dtype {
                        DType::I64 => *ids.cast::<i64>().offset(at) as isize,
                        DType::I32 => *ids.cast::<i32>().offset(at) as isize,
                        _ => (*ids.offset(at)).into(),
                    };
                    let offset = (first as isize * down + id * picks.step) * size as isize;
                    let from = match id {
                        -1 => Strided { ptr: (&raw mut zero).cast(), strides: &[0, 0] },
                        _ => Strided { ptr: table.offset(offset), strides: &[0, down] },
                    };
                    let ptr = values.add((first * rows.len + column) * size);
                    let to = Strided { ptr, strides: &[0, rows.len as isize] };
                    copy_box(isa, size, &[1, block.min(count - first)], from, to);
                }
            }
        }
    });
    true
}
