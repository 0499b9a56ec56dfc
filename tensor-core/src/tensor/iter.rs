//! Visiting the elements of a view one by one.

use crate::engine::layout::Layout;
use crate::{Element, MAX_RANK};
use std::iter::FusedIterator;
use std::marker::PhantomData;

/// The elements of a tensor or a view on the CPU, in row-major order.
// Its fields stay in registers only while no array of it is indexed by a variable, and no call is
// given its address.
#[derive(Clone)]
pub struct Iter<'a, T> {
    /// The next element, if the row has any left.
    next: *const T,
    stride: isize,
    left_in_row: usize,
    /// Absent if all is one row. The optimiser then makes a copy of the caller's loop that it can vectorise.
    rows: Option<Rows>,
    elements: PhantomData<&'a T>,
}

// SAFETY: it gives out shared references, as a view does.
unsafe impl<T: Sync> Send for Iter<'_, T> {}
// SAFETY: likewise.
unsafe impl<T: Sync> Sync for Iter<'_, T> {}

/// The way from one row to the next.
#[derive(Clone, Copy)]
struct Rows {
    len: usize,
    /// The elements in later rows.
    later: usize,
    /// The other axes, from the innermost.
    wheels: [Wheel; MAX_RANK - 1],
}

#[derive(Clone, Copy, Default)]
struct Wheel {
    /// The steps that it takes in all, and those still to come.
    steps: usize,
    left: usize,
    /// From just past the end of a row to the start of the next, if it is this one that steps.
    jump: isize,
}

impl Rows {
    /// The fewest rows that have the elements of a layout, which is not empty, and the stride along them.
    fn of(layout: &Layout) -> (Self, isize) {
        let (mut axes, mut last) = ([(1, 0); MAX_RANK], 0);
        for (len, stride) in layout.axes().rev().filter(|&(len, _)| len > 1) {
            match axes[last] {
                (1, _) => axes[last] = (len, stride),
                (inner, step) if step.checked_mul(inner as isize) == Some(stride) => {
                    axes[last].0 *= len
                }
                _ => (axes[last + 1], last) = ((len, stride), last + 1),
            }
        }
        let ((len, stride), mut wheels) = (axes[0], [Wheel::default(); MAX_RANK - 1]);
        let mut end = stride.wrapping_mul(len as isize);
        for (wheel, &(len, stride)) in wheels.iter_mut().zip(&axes[1..=last]) {
            *wheel = Wheel { steps: len - 1, left: len - 1, jump: stride.wrapping_sub(end) };
            end = end.wrapping_add(stride * wheel.steps as isize);
        }
        (Self { len, later: layout.len() - len, wheels }, stride)
    }
}

impl<'a, T: Element> Iter<'a, T> {
    /// # Safety
    /// The elements of the layout, from `first` on, can be read for `'a`.
    #[inline]
    pub(super) unsafe fn new(first: *const T, layout: &Layout) -> Self {
        let (rows, stride) = match layout.is_row_major() || layout.is_empty() {
            true => (None, 1),
            false => {
                let (rows, stride) = Rows::of(layout);
                (Some(rows), stride)
            }
        };
        let left_in_row = rows.as_ref().map_or(layout.len(), |rows| rows.len);
        Self { next: first, stride, left_in_row, rows, elements: PhantomData }
    }

    /// Moves from just past the end of a row to the start of the next, if there is one.
    #[inline(always)]
    fn next_row(&mut self) -> Option<()> {
        let rows = self.rows.as_mut().filter(|rows| rows.later > 0)?;
        (self.left_in_row, rows.later) = (rows.len, rows.later - rows.len);
        for wheel in &mut rows.wheels {
            if wheel.left > 0 {
                (wheel.left, self.next) = (wheel.left - 1, self.next.wrapping_offset(wheel.jump));
                break;
            }
            wheel.left = wheel.steps;
        }
        Some(())
    }
}

impl<'a, T: Element> Iterator for Iter<'a, T> {
    type Item = &'a T;

    #[inline(always)]
    fn next(&mut self) -> Option<&'a T> {
        if self.left_in_row == 0 {
            self.next_row()?;
        }
        // SAFETY: it is an element of the row.
        let element = unsafe { &*self.next };
        self.next = self.next.wrapping_offset(self.stride);
        self.left_in_row -= 1;
        Some(element)
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let remaining = self.left_in_row + self.rows.as_ref().map_or(0, |rows| rows.later);
        (remaining, Some(remaining))
    }

    /// A plain loop for each row, which can vectorise.
    #[inline]
    fn fold<B, F: FnMut(B, &'a T) -> B>(mut self, mut value: B, mut step: F) -> B {
        loop {
            let (first, stride, len) = (self.next, self.stride, self.left_in_row as isize);
            for k in 0..len {
                // SAFETY: it is an element of the row.
                value = step(value, unsafe { &*first.offset(k * stride) });
            }
            self.next = first.wrapping_offset(stride.wrapping_mul(len));
            if self.next_row().is_none() {
                return value;
            }
        }
    }
}

impl<T: Element> ExactSizeIterator for Iter<'_, T> {}
impl<T: Element> FusedIterator for Iter<'_, T> {}

impl<T: Element> std::fmt::Debug for Iter<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Iter").field("left", &self.len()).finish_non_exhaustive()
    }
}
