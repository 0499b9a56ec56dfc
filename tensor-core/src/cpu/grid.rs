//! One operand as a matrix, and how a loop gets at its rows.

use super::copy::{Strided, copy_box};
use super::isa::Supported;
use super::stream::Stream;
use crate::engine::plan::{Plan, Walk};

/// Where the elements of a matrix are.
#[derive(Clone, Copy, PartialEq)]
pub struct Grid {
    pub ptr: *mut u8,
    /// Bytes in an element.
    pub size: usize,
    /// Elements from one row to the next.
    pub down: isize,
    /// Elements from one column to the next.
    pub across: isize,
}

// SAFETY: it is only a description; using the address takes `unsafe` code of its own.
unsafe impl Sync for Grid {}

impl Grid {
    /// The first matrix of an operand, in the last two axes of its plan.
    #[inline]
    pub fn first_of(plan: &Plan, walk: &Walk) -> Self {
        let last = plan.shape().len() - 1;
        Self {
            ptr: walk.ptr,
            size: walk.size,
            down: walk.strides[last - 1],
            across: walk.strides[last],
        }
    }

    /// Whether its rows, of so many adjacent elements, follow each other or are all the same.
    #[inline(always)]
    pub fn is_dense_or_repeated(self, columns: usize) -> bool {
        self.across == 1 && (self.down == 0 || self.down == columns as isize)
    }

    /// The part below and to the right of an element.
    #[inline(always)]
    pub fn starting_at(self, row: usize, column: usize) -> Self {
        let elements = row as isize * self.down + column as isize * self.across;
        Self { ptr: self.ptr.wrapping_offset(elements * self.size as isize), ..self }
    }

    /// Its stream, for a loop that [reads it in place](super::flat::Program::reads_in_place).
    #[inline(always)]
    pub fn in_place(self) -> Stream {
        let row_stride = self.down.wrapping_mul(self.size as isize);
        Stream { ptr: self.ptr, step: self.size.wrapping_mul(self.across as usize), row_stride }
    }

    /// The elements in a row of its copy, for a loop of `lanes` lanes. A value that is constant
    /// along a row is spread over one pass, and a row that is narrower than that is padded.
    #[inline(always)]
    pub fn pitch(self, columns: usize, lanes: usize) -> usize {
        if self.across == 0 { lanes } else { columns.max(lanes) }
    }

    /// Copies it to `buffer`, and gives the stream of the copy.
    ///
    /// # Safety
    /// It is readable over the shape. `buffer` is aligned, and has room for each distinct row,
    /// of [`pitch`](Self::pitch) elements.
    #[inline(always)]
    pub unsafe fn staged(
        self,
        isa: Supported,
        [rows, columns]: [usize; 2],
        lanes: usize,
        buffer: *mut u8,
    ) -> Stream {
        let pitch = self.pitch(columns, lanes);
        let (width, step) = if self.across == 0 { (lanes, 0) } else { (columns, self.size) };
        // SAFETY: the caller's promise. Zeros are elements of every type.
        unsafe {
            if width < pitch {
                buffer.write_bytes(0, self.distinct(rows) * pitch * self.size);
            }
            Stream { step, ..self.copied(isa, [rows, width], pitch, buffer) }
        }
    }

    /// As [`staged`](Self::staged), but whole rows are copied, and each pads those before it.
    ///
    /// # Safety
    /// As that, with room for the elements and a pass more.
    #[inline(always)]
    pub unsafe fn staged_densely(
        self,
        isa: Supported,
        [rows, columns]: [usize; 2],
        lanes: usize,
        buffer: *mut u8,
    ) -> Stream {
        // SAFETY: the caller's promise. Zeros are elements of every type.
        unsafe {
            buffer.add(self.distinct(rows) * columns * self.size).write_bytes(0, lanes * self.size);
            self.copied(isa, [rows, columns], columns, buffer)
        }
    }

    /// How many of so many rows can differ.
    #[inline(always)]
    pub fn distinct(self, rows: usize) -> usize {
        if self.down == 0 { 1 } else { rows }
    }

    /// # Safety
    /// It is readable over the shape, and `buffer` has `pitch` elements for each distinct row.
    #[inline(always)]
    unsafe fn copied(
        self,
        isa: Supported,
        [rows, columns]: [usize; 2],
        pitch: usize,
        buffer: *mut u8,
    ) -> Stream {
        let Self { size, down, .. } = self;
        // SAFETY: the caller's promise.
        unsafe { self.copy_to(isa, [self.distinct(rows), columns], pitch, buffer) };
        let down = if down == 0 { 0 } else { pitch as isize };
        Self { ptr: buffer, size, down, across: 1 }.in_place()
    }

    /// # Safety
    /// It is readable over the shape, and `buffer` has `pitch` elements for each row.
    #[inline(always)]
    pub unsafe fn copy_to(self, isa: Supported, shape: [usize; 2], pitch: usize, buffer: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe { self.copy_onto(isa, shape, self.copy_at(buffer, pitch)) }
    }

    /// Its copy in a buffer that has `pitch` elements for each row.
    #[inline(always)]
    pub fn copy_at(self, buffer: *mut u8, pitch: usize) -> Self {
        Self { ptr: buffer, down: pitch as isize, across: 1, ..self }
    }

    /// # Safety
    /// As [`copy_box`].
    #[inline(always)]
    pub unsafe fn copy_onto(self, isa: Supported, shape: [usize; 2], target: Self) {
        let from = Strided { ptr: self.ptr, strides: &[self.down, self.across] };
        let to = Strided { ptr: target.ptr, strides: &[target.down, target.across] };
        // SAFETY: the caller's promise.
        unsafe { copy_box(isa, self.size, &shape, from, to) }
    }
}
