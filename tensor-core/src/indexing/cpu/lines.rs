//! The part of a gather that stores whole cache lines of a large result past the cache.

use crate::cpu::cache::{CACHE_LINE, prefetch};
use tensor_ir::lanes::{Simd, Task};

/// Shorter slices are copied sooner than their source is found.
pub const SHORTEST_SLICE: usize = 8 * CACHE_LINE;
/// How many bytes of the result ahead to prefetch their sources.
const AHEAD: usize = 4 << 10;
/// The fewest bytes in one call, whose first slices nothing prefetches.
pub const SHORTEST_ROW: usize = 8 * AHEAD;

/// Copies slices one after the other to an address.
///
/// Running it requires that to start a cache line and to have room, and each source to be readable,
/// initialised and aligned for an `i32`. The caller then ends the streams.
#[derive(Clone, Copy)]
pub struct Lines<'a> {
    /// Where a slice is, unless it is zeros.
    pub source: &'a dyn Fn(usize) -> Option<*const u8>,
    pub count: usize,
    /// The size of each: whole cache lines.
    pub bytes: usize,
}

impl Task for Lines<'_> {
    type Shared = ();
    type Own = *mut u8;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), first: *mut u8) {
        let (Self { source, count, bytes }, register) = (*self, S::LANES * size_of::<i32>());
        let (slices_ahead, bytes_ahead) = (AHEAD / bytes, AHEAD % bytes);
        let later = |slice: usize| source(slice.min(count - 1)).unwrap_or(first);
        for slice in 0..count {
            let to = first.wrapping_add(slice * bytes);
            let Some(from) = source(slice) else {
                // SAFETY: see the type.
                unsafe { to.write_bytes(0, bytes) };
                continue;
            };
            let mut ahead = later(slice + slices_ahead).wrapping_add(bytes_ahead);
            for line in (0..bytes).step_by(CACHE_LINE) {
                if line + bytes_ahead == bytes {
                    ahead = later(slice + slices_ahead + 1);
                }
                prefetch(ahead);
                ahead = ahead.wrapping_add(CACHE_LINE);
                for at in (0..CACHE_LINE / register).map(|k| line + k * register) {
                    // SAFETY: see the type.
                    unsafe {
                        isa.stream(to.add(at).cast::<i32>(), isa.load(from.add(at).cast::<i32>()))
                    };
                }
            }
        }
    }
}
