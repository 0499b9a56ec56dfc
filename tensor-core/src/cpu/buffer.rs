//! Vectors whose size comes from the caller, so that failing to get one is an error and not an abort, and those
//! that a job borrows.

use super::memory::{Block, ask_for_huge_pages};
use super::recycle;
use crate::{Error, Result};
use std::alloc::Layout;
use std::ops::{Deref, DerefMut};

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

/// The bytes below which the room of a [`Borrowed`] vector is a power of two.
const ROUNDED_BELOW: usize = 16 << 20;

/// A vector for the length of one job, whose memory is [recycled](recycle) as a tensor's is.
pub(crate) struct Borrowed<V: Copy>(Vec<V>);

impl<V: Copy> Borrowed<V> {
    /// As [`reserved`].
    pub fn reserved(len: usize) -> Result<Self> {
        Self::spare(len).or_else(|room| reserved(room).map(Self))
    }

    /// As [`Vec::with_capacity`].
    #[inline(never)]
    pub fn with_capacity(len: usize) -> Self {
        Self::spare(len).unwrap_or_else(|room| Self(Vec::with_capacity(room)))
    }

    /// One with room for `len` elements, or else the room that a new one should have.
    fn spare(len: usize) -> std::result::Result<Self, usize> {
        let is_rounded = len < ROUNDED_BELOW / size_of::<V>();
        let room = if is_rounded { len.next_power_of_two() } else { len };
        let spare = Layout::array::<V>(room).ok().and_then(recycle::take_pooled);
        // Rounded sizes are too few to pile up, so those need not free the spares of tensors.
        if spare.is_none() && !is_rounded {
            recycle::make_room(room.saturating_mul(size_of::<V>()));
        }
        spare.map(|block| Self(block.into_empty_vec())).ok_or(room)
    }
}

impl<V: Copy> Deref for Borrowed<V> {
    type Target = Vec<V>;

    fn deref(&self) -> &Vec<V> {
        &self.0
    }
}

impl<V: Copy> DerefMut for Borrowed<V> {
    fn deref_mut(&mut self) -> &mut Vec<V> {
        &mut self.0
    }
}

impl<V: Copy> Drop for Borrowed<V> {
    fn drop(&mut self) {
        recycle::give_to_pool(Block::of_vec(std::mem::take(&mut self.0)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_scratch_of_many_sizes_does_not_pile_up() {
        let lens = (0..12).map(|more| ROUNDED_BELOW + more);
        lens.clone().for_each(|len| drop(Borrowed::<u8>::with_capacity(len)));
        let kept = lens.filter_map(|len| recycle::take_pooled(Layout::array::<u8>(len).unwrap()));
        // Other tests share the pool, and their spares may be freed in place of these.
        assert!(kept.count() < 12);
    }
}
