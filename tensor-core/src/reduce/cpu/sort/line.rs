//! One line of a sort: the ranks of its elements, and where its results go.

use crate::device::reduce::SortJob;
use crate::{DType, Element, bf16, f16};

/// An integer in the order of `x`. It fits 32 bits unless `T` has 64.
#[inline(always)]
pub fn rank<T: Element>(x: T) -> i64 {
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

/// The elements of a line, and its own part of each output.
#[derive(Clone, Copy)]
pub struct Line<T> {
    start: *const T,
    pub stride: isize,
    pub len: usize,
    /// How many results it has.
    pub kept: usize,
    /// All ones if the highest come first.
    flip: i64,
    values: *mut T,
    indices: *mut i64,
    /// From one result to the next.
    pub pitch: usize,
}

impl<T: Element> Line<T> {
    /// # Safety
    /// The job is valid while this is used, its elements are `T`s, and nothing else writes the
    /// results that this does.
    #[inline(always)]
    pub unsafe fn of(job: &SortJob<'_>, number: usize) -> Self {
        let ((len, stride), kept) = (job.line(), job.kept);
        let (mut rest, mut offset) = (number, 0);
        for (len, stride) in job.other_axes().rev() {
            (rest, offset) = (rest / len, offset + (rest % len) as isize * stride);
        }
        let first = number / kept.inner * kept.len * kept.inner + number % kept.inner;
        Self {
            start: job.input.address(offset).cast(),
            stride,
            len,
            kept: kept.len,
            flip: -i64::from(job.is_descending),
            values: job.values.cast::<T>().wrapping_add(first),
            indices: job.indices.wrapping_add(first),
            pitch: kept.inner,
        }
    }

    /// # Safety
    /// The slices stay borrowed while this is used, and the last two have one length.
    #[inline(always)]
    pub unsafe fn descending(elements: &[T], values: &mut [T], indices: &mut [i64]) -> Self {
        let (start, len, kept) = (elements.as_ptr(), elements.len(), values.len());
        let (values, indices) = (values.as_mut_ptr(), indices.as_mut_ptr());
        Self { start, stride: 1, len, kept, flip: -1, values, indices, pitch: 1 }
    }

    /// `count` lines from `number` on, and then the last of those again.
    ///
    /// # Safety
    /// As [`of`](Self::of), for those.
    #[inline(always)]
    pub unsafe fn several<const N: usize>(
        job: &SortJob<'_>,
        number: usize,
        count: usize,
    ) -> [Self; N] {
        let (run, stride) = job.other_axes().next_back().unwrap_or((1, 0));
        // SAFETY: the caller's promise.
        let (mut lines, mut position) = ([unsafe { Self::of(job, number) }; N], number % run);
        for k in 1..N {
            let last = lines[k - 1];
            position += 1;
            lines[k] = if k >= count {
                last
            } else if position < run {
                // Finding a line from its number takes as long as sorting a short one.
                let step = if last.pitch == 1 { last.kept } else { 1 };
                let (values, indices) =
                    (last.values.wrapping_add(step), last.indices.wrapping_add(step));
                Self { start: last.start.wrapping_offset(stride), values, indices, ..last }
            } else {
                position = 0;
                // SAFETY: as above.
                unsafe { Self::of(job, number + k) }
            };
        }
        lines
    }

    /// The same line, whose stride the optimiser then knows.
    #[inline(always)]
    pub fn with_stride(self, stride: isize) -> Self {
        assert!(self.stride == stride);
        Self { stride, ..self }
    }

    /// # Safety
    /// The line has that element.
    #[inline(always)]
    pub unsafe fn at_unchecked(&self, index: usize) -> T {
        // SAFETY: the caller's promise.
        unsafe { *self.start.offset(index as isize * self.stride) }
    }

    #[inline(always)]
    pub fn at(&self, index: usize) -> T {
        assert!(index < self.len);
        // SAFETY: that was just checked.
        unsafe { self.at_unchecked(index) }
    }

    #[inline(always)]
    pub fn elements(self) -> impl Iterator<Item = T> {
        // SAFETY: these are its elements.
        (0..self.len).map(move |index| unsafe { self.at_unchecked(index) })
    }

    /// An integer in the order of the results, as wide as a [`rank`].
    #[inline(always)]
    pub fn key_of(&self, element: T) -> i64 {
        rank(element) ^ self.flip
    }

    /// Writes the result at `place`.
    #[inline(always)]
    pub fn put(&self, place: usize, index: usize, element: T) {
        assert!(place < self.kept);
        // SAFETY: this is an element of the line's own part of each output.
        unsafe {
            self.values.add(place * self.pitch).write(element);
            self.indices.add(place * self.pitch).write(index as i64);
        }
    }

    /// Writes the elements with these indices as the results from `first` on, as far as those go.
    #[inline(always)]
    pub fn put_from(self, first: usize, indices: impl Iterator<Item = usize>) {
        (first..self.kept)
            .zip(indices)
            .for_each(|(place, index)| self.put(place, index, self.at(index)));
    }
}
