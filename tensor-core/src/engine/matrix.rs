//! A strided matrix without its shape or element type.
#![allow(unsafe_code)]

/// The address of a matrix and its strides, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Matrix {
    /// The address of the first element.
    pub ptr: *mut u8,
    /// The stride from one row to the next.
    pub down: isize,
    /// The stride from one column to the next.
    pub across: isize,
}

// SAFETY: it is only a description; using the address takes `unsafe` code of its own.
unsafe impl Send for Matrix {}
// SAFETY: as above.
unsafe impl Sync for Matrix {}

impl Matrix {
    /// A matrix whose rows are adjacent elements, `down` apart.
    #[inline(always)]
    pub(crate) fn rows<T>(ptr: *mut T, down: usize) -> Self {
        Self { ptr: ptr.cast(), down: down as isize, across: 1 }
    }

    /// The transpose.
    #[inline(always)]
    pub fn t(self) -> Self {
        Self { ptr: self.ptr, down: self.across, across: self.down }
    }

    #[inline(always)]
    pub(crate) fn at<T>(self, row: usize, column: usize) -> *mut T {
        let offset = row as isize * self.down + column as isize * self.across;
        self.ptr.cast::<T>().wrapping_offset(offset)
    }

    /// The part that starts at this element.
    #[inline(always)]
    pub(crate) fn from<T>(self, row: usize, column: usize) -> Self {
        Self { ptr: self.at::<T>(row, column).cast(), ..self }
    }
}
