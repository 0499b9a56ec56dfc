//! Vectors whose size comes from the caller: failing to get one is an error, never an abort.

use super::memory::ask_for_huge_pages;
use crate::{Error, Result};

fn refused<V>(len: usize) -> Error {
    Error::out_of_memory(len.saturating_mul(size_of::<V>()), "the CPU")
}

/// An empty vector with room for `len` elements.
pub(crate) fn reserved<V>(len: usize) -> Result<Vec<V>> {
    let mut vector = Vec::<V>::new();
    vector.try_reserve_exact(len).map_err(|_| refused::<V>(len))?;
    ask_for_huge_pages(vector.as_mut_ptr().cast(), len * size_of::<V>());
    Ok(vector)
}

/// `len` default values.
pub(crate) fn zeroed<V: Clone + Default>(len: usize) -> Result<Vec<V>> {
    let mut vector = reserved(len)?;
    vector.resize(len, V::default());
    Ok(vector)
}

/// The `len` items of an iterator.
pub(crate) fn collected<V>(len: usize, items: impl IntoIterator<Item = V>) -> Result<Vec<V>> {
    let mut vector = reserved(len)?;
    vector.extend(items);
    Ok(vector)
}

/// Makes room for `more` elements in a vector whose final length is not known.
#[inline]
pub(crate) fn reserve<V>(vector: &mut Vec<V>, more: usize) -> Result<()> {
    let len = vector.len();
    vector.try_reserve(more).map_err(|_| refused::<V>(len.saturating_add(len.max(more))))
}

/// Appends to such a vector.
#[inline]
pub(crate) fn push<V>(vector: &mut Vec<V>, item: V) -> Result<()> {
    reserve(vector, 1)?;
    vector.push(item);
    Ok(())
}
