//! From a view on any device to the bytes that every binary format wants.

use super::{bytes, slabs};
use crate::{Device, Element, View};
use std::io::{self, Write};

/// Writes the elements in row-major order, little-endian.
pub fn write_elements<T: Element, D: Device>(
    view: View<'_, T, D>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if let Some(elements) = view.as_host_slice().filter(|_| cfg!(target_endian = "little")) {
        return out.write_all(bytes::of(elements));
    }
    for entries in slabs::of(view.shape()) {
        let mut elements = view.try_slice(entries)?.try_to_vec()?;
        if let Some(bytes) = bytes::of_mut(&mut elements).filter(|_| cfg!(target_endian = "big")) {
            bytes::swap(bytes, size_of::<T>());
        }
        out.write_all(bytes::of(&elements))?;
    }
    Ok(())
}
