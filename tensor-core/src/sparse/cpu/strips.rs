//! What the two product kernels share: their operands, and the walk across the dense columns.

use super::Dense;
use crate::cpu::cache::{CACHE_LINE, prefetch};
use crate::cpu::isa::Supported;
use crate::device::sparse::structure::Structure;
use crate::device::sparse::{Blend, Entries};
use crate::sparse::SparseElement;
use crate::{Cpu, View};
use std::marker::PhantomData;
use std::ops::Range;
use tensor_ir::lanes::{Scalar, Simd, Task};

/// Rows that are further apart than this are unlikely to be in a core's own caches.
const NEAR_BYTES: usize = 128 << 10;
/// A row that several kinds of strip read should still be in the cache and the TLB for the last of them.
const ENTRIES_PER_PASS: usize = 512;

/// Whether rows of `width`, picked by the indices, are too scattered for the hardware to foresee.
pub fn is_scattered<T>(structure: &Structure, width: usize) -> bool {
    structure.reach().saturating_mul(width * size_of::<T>()) > NEAR_BYTES
}

/// Roughly, the nanoseconds that one core takes for `entries` and a dense `width`.
pub fn estimate(entries: usize, width: usize) -> usize {
    entries.saturating_mul(1 + width / 8)
}

/// Asks for the cache lines of `bytes` bytes, wherever they start.
#[inline(always)]
pub fn prefetch_bytes<T>(first: *const T, bytes: usize) {
    let mut offset = 0;
    while offset < bytes {
        prefetch(first.wrapping_byte_add(offset));
        offset += CACHE_LINE;
    }
    if bytes > size_of::<T>() {
        prefetch(first.wrapping_byte_add(bytes - 1));
    }
}

/// A product, or a part of one.
///
/// # Invariants
/// 1. The offsets never decrease, and none is past the indices, of which there is at least one.
/// 2. `b` and `c` have `width` adjacent columns, and a row for each line or for each index, as the
///    kernel needs. `values` has a row for each entry, and they are adjacent but in a pattern.
#[derive(Clone, Copy)]
pub struct Operands<'a, T> {
    pub offsets: &'a [u32],
    pub indices: &'a [u32],
    pub values: Dense<T>,
    pub b: Dense<T>,
    pub c: Dense<T>,
    pub width: usize,
    pub blend: Blend<T>,
    pub is_pattern: bool,
    pub is_ragged: bool,
    pub prefetches: bool,
}

impl<'a, T: SparseElement> Operands<'a, T> {
    pub fn new(a: &'a Entries<Cpu>, b: View<T>, blend: Blend<T>, c: View<T>) -> Self {
        let (structure, width) = (a.structure, c.shape()[1]);
        let (offsets, indices) = (structure.offsets(), structure.indices());
        let [values, b, c] = [&a.values, b.raw(), c.raw()].map(Dense::of_raw);
        let prefetches = is_scattered::<T>(structure, width);
        Self {
            offsets,
            indices,
            values,
            b,
            c,
            width,
            blend,
            is_pattern: a.is_pattern,
            is_ragged: structure.is_ragged(),
            prefetches,
        }
    }

    /// # Safety
    /// There is such a line.
    #[inline(always)]
    pub unsafe fn entries(&self, line: usize) -> Range<usize> {
        // SAFETY: a line has an offset at each end.
        unsafe {
            *self.offsets.get_unchecked(line) as usize
                ..*self.offsets.get_unchecked(line + 1) as usize
        }
    }

    /// # Safety
    /// There is such an entry.
    #[inline(always)]
    pub unsafe fn index(&self, entry: usize) -> usize {
        // SAFETY: passed on from the caller.
        unsafe { *self.indices.get_unchecked(entry) as usize }
    }

    /// The index of an entry far enough on for a strip of `bytes` to arrive from memory in time.
    #[inline(always)]
    pub fn index_ahead(&self, entry: usize, bytes: usize) -> usize {
        let distance = (2048 / bytes).clamp(8, 32);
        // SAFETY: there is a last index (invariant 1).
        unsafe { self.index((entry + distance).min(self.indices.len() - 1)) }
    }

    /// Asks for the indices and the values that follow `entry` at a distance. The hardware falls
    /// behind with them while scattered rows keep it waiting.
    #[inline(always)]
    pub fn prefetch_entries<const ONES: bool>(&self, entry: usize) {
        const DISTANCE: usize = 512;
        prefetch(self.indices.as_ptr().wrapping_add(entry + DISTANCE));
        if !ONES {
            prefetch(self.values.first.wrapping_add(entry + DISTANCE));
        }
    }

    /// Runs `kernel` on `lines`, for every column.
    ///
    /// # Safety
    /// As for [`Strip::run`].
    pub unsafe fn run<K: Strip>(&self, isa: Supported, kernel: K, lines: Range<usize>) {
        // The vectors in a strip, their back end, and the columns of all the strips of that kind.
        let next_strips = |left: usize| {
            // Eight values of `f64` would take all the registers.
            let widest = if size_of::<T>() == 8 && isa.lanes() > 1 { 4 } else { 8 };
            let isa = isa.filled_by(left);
            let lanes = isa.map_or(1, Supported::lanes);
            let vectors = if left / lanes >= widest { widest } else { (left / lanes).min(4) };
            (vectors, isa, left - left % (vectors * lanes))
        };
        let step = match next_strips(self.width).2 == self.width {
            true => lines.len(),
            false => ENTRIES_PER_PASS.saturating_mul(self.offsets.len() - 1) / self.indices.len(),
        };
        for start in lines.clone().step_by(step.max(1)) {
            let mut column = 0;
            while column < self.width {
                let (vectors, isa, width) = next_strips(self.width - column);
                let [b, c] = [self.b, self.c].map(|whole| whole.starting_at(0, column));
                let enter = match vectors {
                    1 => enter::<T, K, 1>,
                    2 => enter::<T, K, 2>,
                    3 => enter::<T, K, 3>,
                    4 => enter::<T, K, 4>,
                    _ => enter::<T, K, 8>,
                };
                let some = start..lines.end.min(start + step.max(1));
                // SAFETY: the strips are within the width, and the caller vouches for the rest.
                unsafe { enter(isa, kernel, &Self { b, c, width, ..*self }, some) };
                column += width;
            }
        }
    }
}

/// A kernel for a width that is a multiple of `N * S::LANES`. It finishes a line before the next,
/// one strip after another.
pub trait Strip: Copy {
    /// # Safety
    /// The operands uphold their invariants and have these lines and columns, and no other thread
    /// touches the rows of `c` that the kernel writes.
    unsafe fn run<S: Simd, T: SparseElement, const N: usize>(
        self,
        isa: S,
        operands: &Operands<T>,
        lines: Range<usize>,
    );
}

struct StripTask<'a, T, K, const N: usize>(K, PhantomData<&'a T>);

impl<'a, T: SparseElement, K: Strip, const N: usize> Task for StripTask<'a, T, K, N> {
    type Shared = Operands<'a, T>;
    type Own = Range<usize>;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, operands: &Operands<T>, lines: Range<usize>) {
        // SAFETY: passed on from the caller.
        unsafe { self.0.run::<S, T, N>(isa, operands, lines) }
    }
}

/// # Safety
/// As for [`Strip::run`], with the lanes of `isa`, or else with one.
unsafe fn enter<T: SparseElement, K: Strip, const N: usize>(
    isa: Option<Supported>,
    kernel: K,
    operands: &Operands<T>,
    lines: Range<usize>,
) {
    let task = StripTask::<T, K, N>(kernel, PhantomData);
    // SAFETY: passed on from the caller.
    unsafe {
        match isa {
            Some(isa) => isa.enter(&task, operands, lines),
            None => Scalar.enter(&task, operands, lines),
        }
    }
}
