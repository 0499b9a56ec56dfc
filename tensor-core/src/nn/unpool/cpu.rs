//! Unpools dense planes on the CPU, clearing each part just before its values arrive.

use super::COST;
use crate::cpu::cache::prefetch;
use crate::cpu::pool;
use crate::indexing::Update;
use crate::nn::staging::{as_real, as_real_mut};
use crate::reduce::{self, Reduction};
use crate::{Device, Float, View, ViewMut};
use std::ops::Range;

/// The indices that are read at once, so that no load waits for the address of a store.
const BATCH: usize = 4;
/// The indices that a thread skips together, if none is in its band.
const CHUNK: usize = 1 << 10;

/// Values, their indices and their destination.
type Dense<'a, R> = (&'a [R], &'a [i64], Planes<R>);

/// The operands of the loops below, which need row-major `f32` or `f64` on the CPU, and some indices.
fn dense<'a, T: Float, D: Device>(
    values: View<'a, T, D>,
    indices: View<'a, i64, D>,
    update: Update,
    planes: &mut ViewMut<T, D>,
) -> Option<Dense<'a, T::Real>> {
    let (len, total) = (planes.shape()[2], planes.len());
    let values = as_real(values, &[values.len()])?.on_host()?.as_slice()?;
    let indices = indices.on_host()?.as_slice().filter(|indices| !indices.is_empty())?;
    let first = as_real_mut(planes, &[total]).filter(ViewMut::is_contiguous)?.raw().ptr.cast();
    let adds = update != Update::Replace;
    Some((values, indices, Planes { first, len, total, cleared: 0, adds }))
}

/// Shares each plane among threads, where there are too few planes to go round. A thread has a band
/// of the plane, and takes in order the chunks of indices that reach into it. None if that is not
/// worthwhile, if the operands are not [`dense`], or if an index is out of range.
pub(super) fn in_bands<T: Float, D: Device>(
    values: View<T, D>,
    indices: View<i64, D>,
    update: Update,
    planes: &mut ViewMut<T, D>,
) -> Option<()> {
    let (count, len) = (values.shape()[2], planes.shape()[2]);
    let nanoseconds = pool::estimate(len, COST);
    // Indices in no order are all read for each band, so there are no more bands than threads.
    let bands = pool::participants(nanoseconds);
    if count < bands * CHUNK || planes.len() >= bands * len {
        return None;
    }
    let (values, indices, planes) = dense(values, indices, update, planes)?;
    for (number, (indices, values)) in indices.chunks(count).zip(values.chunks(count)).enumerate() {
        let reaches = reaches(indices)?;
        if reaches.iter().any(|&(least, greatest)| least < 0 || greatest >= len as i64) {
            return None;
        }
        pool::share(bands, nanoseconds, &|own| {
            let [start, end] = [own.start, own.end].map(|k| len.min(len.div_ceil(bands) * k));
            let (mut band, origin) = (planes.band(number, start..end), start as i64);
            let chunks = indices.chunks(CHUNK).zip(values.chunks(CHUNK));
            // SAFETY: the band is within the planes, and is this thread's alone.
            unsafe {
                for ((indices, values), &(least, greatest)) in chunks.zip(&reaches) {
                    if origin <= least && greatest < end as i64 {
                        band.put_all(0, origin, indices, values);
                    } else if origin <= greatest && least < end as i64 {
                        for (&index, &value) in indices.iter().zip(values) {
                            band.put(0, origin, &[index], &[value]);
                        }
                    }
                }
                band.clear_to(band.total);
            }
        });
    }
    Some(())
}

/// The least and the greatest index of each chunk.
#[inline]
fn reaches(indices: &[i64]) -> Option<Vec<(i64, i64)>> {
    let (whole, rest) = indices.split_at(indices.len() - indices.len() % CHUNK);
    let whole = View::from_slice([whole.len() / CHUNK, CHUNK], whole).ok()?;
    let (least, greatest) = (reduce::min(&whole), reduce::max(&whole)).try_axes([1]).ok()?;
    let reaches = least.iter().zip(greatest.iter()).chain(rest.iter().min().zip(rest.iter().max()));
    Some(reaches.map(|(&least, &greatest)| (least, greatest)).collect())
}

/// Checks, clears and scatters in one loop. None if the operands are not [`dense`], or if an index
/// is out of range.
pub(super) fn in_one_pass<T: Float, D: Device>(
    values: View<T, D>,
    indices: View<i64, D>,
    update: Update,
    planes: &mut ViewMut<T, D>,
) -> Option<()> {
    let count = values.shape()[2];
    let (values, indices, mut planes) = dense(values, indices, update, planes)?;
    if count < BATCH {
        // SAFETY: the planes are the host's and row-major, and there is one for each `count` values.
        return unsafe { planes.put_few(count, indices, values) };
    }
    for (number, (indices, values)) in indices.chunks(count).zip(values.chunks(count)).enumerate() {
        // SAFETY: the planes are the host's and row-major, and there is one for each chunk.
        unsafe { planes.put_all(number, 0, indices, values)? };
    }
    // SAFETY: as above.
    unsafe { planes.clear_to(planes.total) };
    Some(())
}

/// Planes of `len` elements that are cleared just ahead of the scatter, so that each is written
/// while it is in the cache. Their methods require that `total` elements are writable at `first`.
struct Planes<R> {
    first: *mut R,
    len: usize,
    total: usize,
    cleared: usize,
    adds: bool,
}

// SAFETY: shared, it only gives bands, whose users keep them apart.
unsafe impl<R> Sync for Planes<R> {}

impl<R: Float> Planes<R> {
    /// In elements.
    const AHEAD: usize = 256;

    /// Some elements of plane `number`, as a plane of their own.
    fn band(&self, number: usize, elements: Range<usize>) -> Self {
        let (first, len) =
            (self.first.wrapping_add(number * self.len + elements.start), elements.len());
        Self { first, len, total: len, cleared: 0, adds: self.adds }
    }

    #[inline(always)]
    unsafe fn clear_to(&mut self, end: usize) {
        // SAFETY: the callers keep `end` from `cleared` to `total`. Zero has no bit set.
        unsafe { self.first.add(self.cleared).write_bytes(0, end - self.cleared) };
        self.cleared = end;
    }

    /// Clears all the planes, and puts `count` values in each. With so few, clearing is all the work.
    /// It also requires that there are enough planes.
    unsafe fn put_few(&mut self, count: usize, indices: &[i64], values: &[R]) -> Option<()> {
        // SAFETY: each place is within its plane.
        unsafe {
            self.clear_to(self.total);
            for position in 0..count {
                for (number, at) in (position..indices.len()).step_by(count).enumerate() {
                    let place =
                        usize::try_from(indices[at]).ok().filter(|&place| place < self.len)?;
                    self.update(number * self.len + place, values[at]);
                }
            }
        }
        Some(())
    }

    /// It also requires that element `at` has been cleared.
    #[inline(always)]
    unsafe fn update(&self, at: usize, value: R) {
        // SAFETY: passed on from the caller.
        let to = unsafe { &mut *self.first.add(at) };
        *to = if self.adds { *to + value } else { value };
    }

    /// As [`put`](Self::put), for any number of values. It stops at the first batch that fails.
    #[inline(always)]
    unsafe fn put_all(
        &mut self,
        number: usize,
        origin: i64,
        indices: &[i64],
        values: &[R],
    ) -> Option<()> {
        let ((indices, last_indices), (values, last_values)) =
            (indices.as_chunks::<BATCH>(), values.as_chunks::<BATCH>());
        // SAFETY: passed on from the caller.
        unsafe {
            for (indices, values) in indices.iter().zip(values) {
                self.put(number, origin, indices, values)?;
            }
            for (&index, &value) in last_indices.iter().zip(last_values) {
                self.put(number, origin, &[index], &[value])?;
            }
        }
        Some(())
    }

    /// Puts values in plane `number`, whose first element has index `origin`, or none if an index is
    /// outside it. It also requires that there is such a plane.
    #[inline(always)]
    unsafe fn put<const N: usize>(
        &mut self,
        number: usize,
        origin: i64,
        indices: &[i64; N],
        values: &[R; N],
    ) -> Option<()> {
        let places = indices.map(|index| index.wrapping_sub(origin).cast_unsigned());
        let last = places.into_iter().max().filter(|&last| last < self.len as u64)?;
        let (start, last) = (number * self.len, number * self.len + last as usize);
        prefetch(indices.as_ptr().wrapping_add(Self::AHEAD));
        prefetch(values.as_ptr().wrapping_add(Self::AHEAD));
        prefetch(self.first.wrapping_add(last + 2 * Self::AHEAD));
        // SAFETY: each place is within the plane, and is cleared before it is read.
        unsafe {
            if last >= self.cleared {
                self.clear_to(self.total.min(last + Self::AHEAD));
            }
            for (place, &value) in places.into_iter().zip(values) {
                self.update(start + place as usize, value);
            }
        }
        Some(())
    }
}
