//! Elements as their bytes.
#![allow(unsafe_code)]

use crate::{DType, Element};

pub fn of<T: Element>(elements: &[T]) -> &[u8] {
    // SAFETY: no element type has padding.
    unsafe { std::slice::from_raw_parts(elements.as_ptr().cast(), size_of_val(elements)) }
}

/// `None` for `bool`, of which most bytes are not values.
pub fn of_mut<T: Element>(elements: &mut [T]) -> Option<&mut [u8]> {
    let (ptr, len) = (elements.as_mut_ptr().cast(), size_of_val(elements));
    // SAFETY: the other element types have no padding, and any bytes are a value of each.
    (T::DTYPE != DType::Bool).then(|| unsafe { std::slice::from_raw_parts_mut(ptr, len) })
}

/// Changes the byte order of elements of `size` bytes.
pub fn swap(bytes: &mut [u8], size: usize) {
    macro_rules! swap_as {
        ($ty:ty) => {
            for element in bytes.as_chunks_mut().0 {
                *element = <$ty>::from_le_bytes(*element).to_be_bytes();
            }
        };
    }
    match size {
        2 => swap_as!(u16),
        4 => swap_as!(u32),
        8 => swap_as!(u64),
        _ => assert_eq!(size, 1),
    }
}
