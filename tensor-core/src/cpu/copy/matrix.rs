//! The loops that copy a matrix.

use super::transpose::transpose;
use crate::cpu::isa::Supported;
use crate::engine::matrix::Matrix;
use tensor_ir::lanes::{Simd, Task, opaque};

/// A two-dimensional copy. Running it requires what [`copy_box`](super::copy_box) does.
#[derive(Clone, Copy)]
pub(super) struct MatrixCopy {
    pub rows: usize,
    pub columns: usize,
    pub from: Matrix,
    pub to: Matrix,
}

impl Task for MatrixCopy {
    type Shared = Supported;
    type Own = usize;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S, &isa: &Supported, size: usize) {
        // Its fields were just written one by one, so loading them as a vector would stall.
        let side = |Matrix { ptr, down, across }| Matrix {
            ptr,
            down: opaque(down as usize) as isize,
            across,
        };
        let own = Self {
            rows: opaque(self.rows),
            columns: self.columns,
            from: side(self.from),
            to: side(self.to),
        };
        // SAFETY: an element is copied as the integer of its size.
        unsafe {
            match size {
                1 => own.copy::<u8, 32, S>(isa),
                2 => own.copy::<u16, 16, S>(isa),
                4 => own.copy::<u32, 16, S>(isa),
                _ => own.copy::<u64, 8, S>(isa),
            }
        }
    }
}

// Inlining gives these the instruction set. In a debug build it would only make one huge frame.
impl MatrixCopy {
    #[inline(always)]
    pub(super) fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, from: self.from.t(), to: self.to.t() }
    }

    /// Picks a loop in which the strides and narrow widths are constants, so that it vectorises.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn copy<E: Copy, const CHUNK: usize, S: Simd>(self, isa: Supported) {
        let Self { rows, columns, from, to } = self;
        let is_packing = (from.down, to.down, to.across) == (1, columns as isize, 1)
            && (2..=if size_of::<E>() < 4 { 4 } else { 3 }).contains(&columns);
        let is_interleaved =
            (from.down, from.across, to.across) == (1, rows as isize, 1) && matches!(rows, 2..=4);
        let is_repeated = (from.down, to.down, to.across) == (0, columns as isize, 1);
        // These loops are large. Most processors with AVX-512 have a better one, and few have no SIMD.
        let is_woven = const { S::LANES > 1 } && (is_packing || is_interleaved);
        // SAFETY: each arm copies the same elements, with strides equal to those it was given.
        unsafe {
            match (from.across, to.across) {
                _ if is_woven && const { S::HAS_PARTS } => {
                    let narrower = isa.at_most_avx2();
                    narrower.enter(&self, &narrower, size_of::<E>());
                }
                _ if is_woven && is_packing => match columns {
                    2 => self.interleave::<E, 2>(),
                    4 if const { size_of::<E>() < 4 } => self.interleave::<E, 4>(),
                    _ => self.interleave::<E, 3>(),
                },
                _ if is_woven => match rows {
                    2 => self.separate::<E, 2>(),
                    3 => self.separate::<E, 3>(),
                    _ => self.separate::<E, 4>(),
                },
                _ if is_repeated && rows > 8 => self.repeat::<E>(),
                (1, 1) if columns >= 4 * CHUNK => self.by_vector_rows::<E>(1),
                // Such loops would add to every program, for processors whose formulas are slower still.
                (-1..=1, 1) if const { S::LANES == 1 } => self.by_elements::<E>(),
                (1, 1) => self.by_widest_chunks::<E, CHUNK>(1),
                (0, 1) => self.by_widest_chunks::<E, CHUNK>(0),
                (-1, 1) => self.by_widest_chunks::<E, CHUNK>(-1),
                (2, 1) if columns >= 8 => self.by_vector_rows::<E>(2),
                (_, 1) if from.down.unsigned_abs() == 1 => transpose::<E>(isa, self),
                _ => self.by_elements::<E>(),
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn by_rows<E: Copy>(self, from_step: isize, to_step: isize) {
        for row in 0..self.rows {
            let (from, to) = (self.from.at::<E>(row, 0), self.to.at::<E>(row, 0));
            for column in 0..self.columns as isize {
                // SAFETY: this element is in the box.
                unsafe { *to.offset(column * to_step) = *from.offset(column * from_step) };
            }
        }
    }

    /// Fills rows of adjacent elements, in a loop for the compiler to vectorise.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn by_vector_rows<E: Copy>(self, from_step: isize) {
        for row in 0..self.rows {
            // It would otherwise test for overlap once for all rows, and take flipped ones to overlap.
            let (from, to) =
                (self.from.from::<E>(opaque(row), 0), self.to.from::<E>(opaque(row), 0));
            // SAFETY: this row is in the box.
            unsafe { Self { rows: 1, from, to, ..self }.by_rows::<E>(from_step, 1) };
        }
    }

    /// Fills rows of adjacent elements. One of at most `CHUNK` takes two overlapping pieces.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn by_widest_chunks<E: Copy, const CHUNK: usize>(self, from_step: isize) {
        // SAFETY: passed on from the caller, and the rows are wide enough for each.
        unsafe {
            match self.columns {
                columns if columns > CHUNK => self.by_chunks::<E, CHUNK>(from_step),
                17.. => self.by_ends::<E, 16>(from_step),
                8.. => self.by_ends::<E, 8>(from_step),
                4.. => self.by_ends::<E, 4>(from_step),
                2.. => self.by_ends::<E, 2>(from_step),
                _ => self.by_elements::<E>(),
            }
        }
    }

    /// Fills rows of from `END` to twice as many adjacent elements.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn by_ends<E: Copy, const END: usize>(self, from_step: isize) {
        let (mut from, mut to) = (self.from.at::<E>(0, 0), self.to.at::<E>(0, 0));
        let mut left = self.rows;
        while left > 0 {
            // SAFETY: these elements are in the box.
            unsafe {
                Self::chunk::<E, END>(from, from_step, to, 0);
                Self::chunk::<E, END>(from, from_step, to, self.columns - END);
            }
            (from, to) = (from.wrapping_offset(self.from.down), to.wrapping_offset(self.to.down));
            // Unrolling, or vectorising across rows, would only make it larger.
            left = opaque(left - 1);
        }
    }

    /// Fills rows of at least `CHUNK` adjacent elements. The last chunk of each may overlap the one
    /// before, which is much faster than a scalar end.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn by_chunks<E: Copy, const CHUNK: usize>(self, from_step: isize) {
        for row in 0..self.rows {
            let (from, to) = (self.from.at::<E>(row, 0), self.to.at::<E>(row, 0));
            let (mut column, last) = (0, self.columns - CHUNK);
            // SAFETY: these elements are in the box.
            unsafe {
                while column < last {
                    Self::chunk::<E, CHUNK>(from, from_step, to, column);
                    column += CHUNK;
                }
                Self::chunk::<E, CHUNK>(from, from_step, to, last);
            }
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn chunk<E: Copy, const LEN: usize>(
        from: *const E,
        step: isize,
        to: *mut E,
        column: usize,
    ) {
        // SAFETY: the caller vouches for these elements of the two rows.
        unsafe {
            let from = from.offset(column as isize * step);
            let mut elements = [*from; LEN];
            for (lane, element) in elements.iter_mut().enumerate() {
                *element = *from.offset(lane as isize * step);
            }
            *to.add(column).cast() = elements;
        }
    }

    #[inline(never)]
    pub(super) unsafe fn by_elements<E: Copy>(self) {
        let long = if self.columns < self.rows.min(8) { self.transposed() } else { self };
        let has_pairs = const { size_of::<E>() == 4 && size_of::<usize>() == 8 };
        // SAFETY: these are its own strides.
        unsafe {
            if has_pairs && long.from.across == 1 && long.columns >= 16 {
                long.by_pairs()
            } else {
                long.by_rows::<E>(long.from.across, long.to.across)
            }
        }
    }

    /// Spreads rows of at least eight adjacent 32-bit elements, of which a `usize` holds two. Loading
    /// them in pairs leaves more ports to the stores. Other sizes do not gain from that.
    #[inline(always)]
    unsafe fn by_pairs(self) {
        let (step, last) = (self.to.across, self.columns - 8);
        for row in 0..self.rows {
            // SAFETY: these eight elements are in the box.
            let spread = |column: usize| unsafe {
                let (from, mut to) = (self.from.at::<u32>(row, 0), self.to.at::<u32>(row, column));
                for pair in from.add(column).cast::<[usize; 4]>().read_unaligned() {
                    for element in std::mem::transmute::<u64, [u32; 2]>(opaque(pair) as u64) {
                        *to = element;
                        to = to.wrapping_offset(step);
                    }
                }
            };
            (0..last).step_by(8).for_each(spread);
            spread(last);
        }
    }

    /// Copies one row to all of some that follow each other, by doubling those that are done.
    #[inline(never)]
    unsafe fn repeat<E: Copy>(self) {
        let (to, len) = (self.to.ptr.cast::<E>(), self.rows * self.columns);
        let mut done = self.columns;
        // SAFETY: the box is `len` adjacent elements, and each copy is from a part to a later one.
        unsafe {
            Self { rows: 1, ..self }.by_elements::<E>();
            while done < len {
                let count = done.min(len - done);
                to.copy_to_nonoverlapping(to.add(done), count);
                done += count;
            }
        }
    }

    /// Deals adjacent elements out to `ROWS` rows in turn.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn separate<E: Copy, const ROWS: usize>(self) {
        let from = self.from.ptr.cast::<[E; ROWS]>();
        for column in 0..self.columns {
            // SAFETY: this column is in the box.
            for (row, element) in unsafe { *from.add(column) }.into_iter().enumerate() {
                // SAFETY: so is this element.
                unsafe { *self.to.at::<E>(row, 0).add(column) = element };
            }
        }
    }

    /// Takes an element from each of `WIDTH` columns in turn, as from the planes of an image.
    #[cfg_attr(not(debug_assertions), inline(always))]
    unsafe fn interleave<E: Copy, const WIDTH: usize>(self) {
        let planes: [*mut E; WIDTH] = std::array::from_fn(|column| self.from.at(0, column));
        let to = self.to.ptr.cast::<E>();
        for row in 0..self.rows {
            for (column, plane) in planes.iter().enumerate() {
                // SAFETY: this element is in the box.
                unsafe { *to.add(row * WIDTH + column) = *plane.add(row) };
            }
        }
    }
}
