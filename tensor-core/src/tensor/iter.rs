//! Visiting the elements of a view one by one.

use super::View;
use crate::{Element, MAX_RANK};
use std::iter::FusedIterator;

/// The elements of a tensor or a view on the CPU, in row-major order.
#[derive(Clone)]
pub struct Iter<'a, T> {
    view: View<'a, T>,
    /// Of the current row, along all axes but the last.
    index: [usize; MAX_RANK],
    /// Of the next element, if the row has any left.
    offset: isize,
    stride: isize,
    left_in_row: usize,
    /// The elements in later rows.
    later: usize,
}

impl<'a, T: Element> Iter<'a, T> {
    pub(super) fn new(view: View<'a, T>) -> Self {
        let view = view.as_slice().map_or(view, View::from);
        let (len, stride) = view.raw.layout.axes().next_back().unwrap_or((1, 1));
        let left_in_row = len.min(view.len());
        let later = view.len() - left_in_row;
        Self { view, index: [0; MAX_RANK], offset: 0, stride, left_in_row, later }
    }

    /// Moves from the end of a row to the start of the next, if there is one.
    #[inline]
    fn next_row(&mut self) -> Option<()> {
        let mut axes = self.view.raw.layout.axes();
        let (row, _) = axes.next_back().filter(|_| self.later > 0)?;
        (self.left_in_row, self.later) = (row, self.later - row);
        self.offset = self.offset.wrapping_sub(self.stride.wrapping_mul(row as isize));
        for (position, (len, stride)) in self.index.iter_mut().zip(axes).rev() {
            if *position + 1 < len {
                *position += 1;
                self.offset += stride;
                break;
            }
            self.offset -= *position as isize * stride;
            *position = 0;
        }
        Some(())
    }
}

impl<'a, T: Element> Iterator for Iter<'a, T> {
    type Item = &'a T;

    #[inline]
    fn next(&mut self) -> Option<&'a T> {
        if self.left_in_row == 0 {
            self.next_row()?;
        }
        // SAFETY: `offset` is that of an element of the row (invariants 1 and 2).
        let element = unsafe { &*self.view.as_ptr().offset(self.offset) };
        self.offset = self.offset.wrapping_add(self.stride);
        self.left_in_row -= 1;
        Some(element)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        let remaining = self.left_in_row + self.later;
        (remaining, Some(remaining))
    }

    /// A plain loop for each row, which can vectorise.
    #[inline]
    fn fold<B, F: FnMut(B, &'a T) -> B>(mut self, mut value: B, mut step: F) -> B {
        loop {
            let (first, stride) = (self.view.as_ptr().wrapping_offset(self.offset), self.stride);
            for k in 0..self.left_in_row as isize {
                // SAFETY: as in `next`.
                value = step(value, unsafe { &*first.offset(k * stride) });
            }
            self.offset = self.offset.wrapping_add(stride.wrapping_mul(self.left_in_row as isize));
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
