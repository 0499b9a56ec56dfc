//! The part of a scatter in which each index picks a run of adjacent elements.

use crate::cpu::cache::{CACHE_LINE, prefetch};
use std::marker::PhantomData;
use tensor_ir::lanes::{Simd, Task};

/// One of the threads that share out a table. Each run has one owner, who updates it in order.
#[derive(Clone, Copy)]
pub struct Owner {
    pub number: usize,
    pub count: usize,
}

impl Owner {
    /// Whether it has the run that starts here. Whole pages are dealt out by a hash, so that owners
    /// share few cache lines, and get about as many runs however the indices are spaced.
    #[inline(always)]
    pub fn has<T>(self, run: *mut T) -> bool {
        let hash = ((run.addr() >> 12) as u32).wrapping_mul(0x9e37_79b9);
        (u64::from(hash) * self.count as u64) >> 32 == self.number as u64
    }
}

/// For each pair in turn, sets the run at its first address to its combination with the run at the
/// second. Running it requires them to be valid, and no first to overlap a second.
pub struct Runs<T, F> {
    len: usize,
    combine: F,
    element: PhantomData<T>,
}

impl<T: Copy, F: Fn(T, T) -> T> Runs<T, F> {
    pub fn new(len: usize, combine: F) -> Self {
        Self { len, combine, element: PhantomData }
    }

    /// Updates `N` elements from `column` on, if the runs have that many, and says where to go on.
    /// It works on arrays, not lanes, which would widen the narrow types and change some NaNs.
    ///
    /// # Safety
    /// Both runs are valid.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
    unsafe fn update<const N: usize>(&self, to: *mut T, from: *const T, column: usize) -> usize {
        if column + N > self.len {
            return column;
        }
        // SAFETY: these elements are in the runs.
        unsafe {
            let (to, values) =
                (to.add(column).cast::<[T; N]>(), *from.add(column).cast::<[T; N]>());
            let mut elements = *to;
            for i in 0..N {
                elements[i] = (self.combine)(elements[i], values[i]);
            }
            *to = elements;
        }
        column + N
    }
}

impl<T: Copy, F: Fn(T, T) -> T> Task for Runs<T, F> {
    type Shared = [(*mut T, *const T)];
    type Own = ();
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S, pairs: &Self::Shared, _: ()) {
        const CHUNK: usize = 16;
        const AHEAD_BYTES: usize = 1 << 10;
        // The hardware reads ahead in a long run by itself.
        const LONG_BYTES: usize = 8 << 10;
        let bytes = (self.len * size_of::<T>()).max(CACHE_LINE);
        let ahead = if bytes < LONG_BYTES { AHEAD_BYTES.div_ceil(bytes) } else { 0 };
        for (number, &(to, from)) in pairs.iter().enumerate() {
            let (later, mut column) = (pairs[(number + ahead).min(pairs.len() - 1)], 0);
            // SAFETY: these elements are in the runs.
            unsafe {
                while column + CHUNK <= self.len {
                    for line in 0..(CHUNK * size_of::<T>()).div_ceil(CACHE_LINE) {
                        prefetch(later.0.add(column).byte_add(line * CACHE_LINE));
                        prefetch(later.1.add(column).byte_add(line * CACHE_LINE));
                    }
                    column = self.update::<CHUNK>(to, from, column);
                }
                prefetch(later.0.add(self.len - 1));
                if column < self.len {
                    column = self.update::<8>(to, from, column);
                    column = self.update::<4>(to, from, column);
                    column = self.update::<2>(to, from, column);
                    self.update::<1>(to, from, column);
                }
            }
        }
    }
}
