//! Sorts lines, or selects their highest elements with memory in proportion to those alone.
//!
//! An element's rank and its index are packed into one integer. Those are distinct, so any way of
//! ordering them is stable.

use crate::cpu::{buffer::reserved, pool};
use crate::device::reduce::SortJob;
use crate::{DType, Element, Result, bf16, f16};

/// Up to this many are kept in order, by insertion. More are collected and thinned in batches.
const FEW: usize = 32;
/// Elements that are compared with the lowest one kept at once, which vectorises.
const CHUNK: usize = 16;

/// An unsigned integer whose high half is a rank and whose low half is an index.
trait Entry: Copy + Ord {
    fn new(rank: i64, index: usize) -> Self;
    fn index(self) -> usize;
}

macro_rules! entries {
    ($($Entry:ty, $Half:ty;)*) => {$(
        impl Entry for $Entry {
            #[inline]
            fn new(rank: i64, index: usize) -> Self {
                let unsigned = rank as $Half ^ (1 << (<$Half>::BITS - 1));
                Self::from(unsigned) << <$Half>::BITS | index as Self
            }

            #[inline]
            fn index(self) -> usize {
                self as $Half as usize
            }
        }
    )*};
}
entries!(u64, u32; u128, u64;);

/// An integer in the order of `x`. It fits 32 bits unless `T` has 64.
#[inline]
fn rank<T: Element>(x: T) -> i64 {
    let word = x.to_word();
    // It stays in the width of the type, so that comparing the ranks of halves vectorises.
    macro_rules! of_float {
        ($Bits:ty, $infinity:expr) => {{
            let (bits, infinity) = (word as $Bits, $infinity.to_bits() as $Bits);
            let magnitude = bits & <$Bits>::MAX;
            let signed = if bits < 0 { -magnitude } else { magnitude };
            i64::from(if magnitude > infinity { infinity + 1 } else { signed })
        }};
    }
    match T::DTYPE {
        DType::F16 => of_float!(i16, f16::INFINITY),
        DType::BF16 => of_float!(i16, bf16::INFINITY),
        DType::F32 => of_float!(i32, f32::INFINITY),
        DType::F64 => of_float!(i64, f64::INFINITY),
        DType::I32 => (word as i32).into(),
        _ => word as i64,
    }
}

/// # Safety
/// The job is valid, and its elements are `T`s.
pub(super) unsafe fn run<T: Element>(job: &SortJob<'_>) -> Result<()> {
    // SAFETY: passed on from the caller.
    unsafe {
        if const { size_of::<T>() <= 4 } && u32::try_from(job.line().0).is_ok() {
            run_with::<T, u64>(job)
        } else {
            run_with::<T, u128>(job)
        }
    }
}

unsafe fn run_with<T: Element, E: Entry>(job: &SortJob<'_>) -> Result<()> {
    let ((len, stride), kept) = (job.line(), job.kept);
    let capacity = len.min(2 * kept.len);
    let each = pool::estimate(len, 8).saturating_add(pool::estimate(kept.len, 2000));
    pool::try_share(kept.count(), each.saturating_mul(kept.count()), &|lines| {
        let mut entries = reserved::<E>(capacity)?;
        for number in lines {
            let (mut rest, mut offset) = (number, 0);
            for (len, stride) in job.other_axes().rev() {
                (rest, offset) = (rest / len, offset + (rest % len) as isize * stride);
            }
            let start = job.input.address(offset).cast::<T>();
            // SAFETY: only indices below `len` are asked for.
            let at =
                |index: usize, stride: isize| unsafe { *start.offset(index as isize * stride) };
            entries.clear();
            if kept.len > FEW && capacity == len || kept.len == len {
                let flip = -i64::from(job.is_descending);
                entries.extend((0..len).map(|index| E::new(rank(at(index, stride)) ^ flip, index)));
            } else if stride == 1 {
                collect_highest(&mut entries, kept.len, len, |index| at(index, 1));
            } else {
                collect_highest(&mut entries, kept.len, len, |index| at(index, stride));
            }
            thin(&mut entries, kept.len);
            entries.sort_unstable();

            let first = number / kept.inner * kept.len * kept.inner + number % kept.inner;
            for (place, entry) in entries.iter().enumerate() {
                let to = first + place * kept.inner;
                // SAFETY: this is an element of the line's own part of each output.
                unsafe {
                    job.values.cast::<T>().add(to).write(at(entry.index(), stride));
                    job.indices.add(to).write(entry.index() as i64);
                }
            }
        }
        Ok(())
    })
}

/// Keeps the first `k` in order, and leaves the last of those last if it drops any.
fn thin<E: Entry>(entries: &mut Vec<E>, k: usize) {
    if entries.len() > k {
        entries.select_nth_unstable(k - 1);
        entries.truncate(k);
    }
}

/// Collects fewer than `2 * k` entries, among which are those of the `k` highest elements.
#[inline]
#[allow(clippy::neg_cmp_op_on_partial_ord, reason = "a NaN must pass")]
fn collect_highest<T: Element, E: Entry>(
    entries: &mut Vec<E>,
    k: usize,
    len: usize,
    at: impl Fn(usize) -> T,
) {
    let entry = |index: usize| E::new(!rank(at(index)), index);
    entries.extend((0..k).map(entry));
    entries.sort_unstable();
    let mut lowest = at(entries[k - 1].index());
    let mut start = k;
    while start < len {
        let end = len.min(start + CHUNK);
        // Comparing halves as floats does not vectorise.
        let is_higher = |index: usize| match size_of::<T>() {
            2 => rank(at(index)) as i16 > rank(lowest) as i16,
            _ => !(at(index) <= lowest),
        };
        let is_whole = end - start == CHUNK;
        if !is_whole || (0..CHUNK).fold(false, |any, i| any | is_higher(start + i)) {
            let mut higher =
                (start..end).rev().fold(0u32, |bits, i| bits << 1 | u32::from(is_higher(i)));
            while higher != 0 {
                let mut new = entry(start + higher.trailing_zeros() as usize);
                higher &= higher - 1;
                if k <= FEW {
                    // Without branches, which would be mispredicted.
                    entries.iter_mut().for_each(|old| (*old, new) = (new.min(*old), new.max(*old)));
                } else {
                    entries.push(new);
                    if entries.len() == 2 * k {
                        thin(entries, k);
                    }
                }
            }
            lowest = at(entries[k - 1].index());
        }
        start = end;
    }
}
