//! Writing to a tensor or a mutable view.

use super::{Tensor, ViewMut};
use crate::engine::job::{self, Destination};
use crate::engine::nodes::Store;
use crate::{Device, Element, Node, Result};
use std::marker::PhantomData;
use std::ops::IndexMut;

macro_rules! write {
    ($ty:ident $(<$a:lifetime>)?) => {
        impl<T: Element, D: Device> $ty<$($a,)? T, D> {
            /// Borrows all the elements exclusively.
            #[inline]
            pub fn view_mut(&mut self) -> ViewMut<'_, T, D> {
                // SAFETY: `self` upholds the invariants, and is borrowed exclusively.
                unsafe { ViewMut::from_raw(self.raw, self.device()) }
            }

            /// The address of the element at index zero, on its device.
            #[inline]
            pub fn as_mut_ptr(&mut self) -> *mut T {
                self.raw.ptr.cast()
            }

            #[doc(hidden)]
            #[inline(always)]
            pub fn destination(&mut self) -> Destination<'_, D> {
                // SAFETY: invariants 1 and 3, and `self` is borrowed exclusively.
                unsafe { Destination::new(&self.raw, self.device()) }
            }

            #[inline]
            pub(crate) fn store(&mut self, node: impl Node) -> Result<()> {
                job::assign([self.destination()], &Store::<T, _, 0>(node, PhantomData))
            }
        }

        impl<T: Element> $ty<$($a,)? T> {
            /// The elements, if they are adjacent and in row-major order.
            #[inline]
            pub fn as_slice_mut(&mut self) -> Option<&mut [T]> {
                let (ptr, len) = (self.as_mut_ptr(), self.len());
                // SAFETY: `len` adjacent elements start at the address (invariants 1 and 3).
                self.is_contiguous().then(|| unsafe { std::slice::from_raw_parts_mut(ptr, len) })
            }

            /// The element at `index`, or an error where indexing would panic.
            #[inline]
            pub fn get_mut(&mut self, index: impl AsRef<[usize]>) -> Result<&mut T> {
                let offset = self.raw.layout.offset(index.as_ref())?;
                // SAFETY: the index is within the shape (invariants 1 and 3).
                Ok(unsafe { &mut *self.as_mut_ptr().offset(offset) })
            }
        }

        impl<T: Element, I: AsRef<[usize]>> IndexMut<I> for $ty<$($a,)? T> {
            #[track_caller]
            #[inline]
            fn index_mut(&mut self, index: I) -> &mut T {
                let offset = self.raw.layout.offset_or_panic(index.as_ref());
                // SAFETY: as in `get_mut`.
                unsafe { &mut *self.as_mut_ptr().offset(offset) }
            }
        }
    };
}

write!(Tensor);
write!(ViewMut<'_>);
