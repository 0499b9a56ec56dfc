//! The positions of a matrix in the memory of a device that cannot read the host's.
//!
//! Such a device has no ordered way to scatter, so it multiplies by a transpose through the
//! positions regrouped by index. Either grouping is uploaded at its first use and then kept. It
//! cannot go stale: positions never change, and it refers to the values instead of copying them.

use super::Entries;
use super::structure::Structure;
use crate::engine::layout::Layout;
use crate::engine::owned::Owned;
use crate::engine::{Backend, Contents};
use crate::{DType, Result};
use std::sync::OnceLock;

/// The most entries that one group of threads sums. A longer list is cut into pieces of this size.
pub const PIECE: usize = 512;

/// The lists by line and by index.
pub(crate) type Resident<D> = [OnceLock<Lists<D>>; 2];

/// Some `u32`s in a device's memory.
pub struct Numbers<D: Backend>(Owned<D>);

impl<D: Backend> Numbers<D> {
    fn upload(numbers: &[u32], device: &D) -> Result<Self> {
        let layout = Layout::row_major(&[numbers.len()], DType::I32)?;
        let copy = Owned::allocate(layout, DType::I32, device, Contents::Unspecified)?;
        // SAFETY: the new memory has room for exactly these bytes.
        unsafe { device.upload(numbers.as_ptr().cast(), copy.raw.ptr, size_of_val(numbers))? };
        Ok(Self(copy))
    }

    /// The address of the first, on the device.
    pub fn as_ptr(&self) -> *const i32 {
        self.0.raw.ptr.cast()
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.0.raw.layout.len()
    }
}

/// The entries of each line, or of each index.
pub struct Lists<D: Backend> {
    /// Where each list starts, and then the number of entries.
    pub offsets: Numbers<D>,
    /// The other coordinate of each entry.
    pub indices: Numbers<D>,
    /// The place of each entry's value, unless that is its own place.
    pub entries: Option<Numbers<D>>,
    /// The lists with more than [`PIECE`] entries, if there are any.
    pub long: Option<LongLists<D>>,
}

/// Long lists, cut into pieces.
pub struct LongLists<D: Backend> {
    /// Which lists they are.
    pub lists: Numbers<D>,
    /// The first piece of each, and then the number of pieces.
    pub first_pieces: Numbers<D>,
    /// Where each piece's entries start.
    pub starts: Numbers<D>,
    /// Where they end.
    pub ends: Numbers<D>,
}

impl<D: Backend> Lists<D> {
    fn upload(structure: &Structure, entries: Option<&[u32]>, device: &D) -> Result<Self> {
        let upload = |numbers: &[u32]| Numbers::upload(numbers, device);
        let (mut lists, mut first_pieces, mut starts, mut ends) = (vec![], vec![0], vec![], vec![]);
        for line in (0..structure.lines()).filter(|&line| structure.entries(line).len() > PIECE) {
            for [start, end] in structure.cut(line, PIECE) {
                starts.push(start);
                ends.push(end);
            }
            lists.push(line as u32);
            first_pieces.push(starts.len() as u32);
        }
        let long = || -> Result<_> {
            let (lists, first_pieces) = (upload(&lists)?, upload(&first_pieces)?);
            Ok(LongLists { lists, first_pieces, starts: upload(&starts)?, ends: upload(&ends)? })
        };
        Ok(Self {
            offsets: upload(structure.offsets())?,
            indices: upload(structure.indices())?,
            entries: entries.map(upload).transpose()?,
            long: (!lists.is_empty()).then(long).transpose()?,
        })
    }
}

impl<'a, D: Backend> Entries<'a, D> {
    /// How many there are.
    pub fn nnz(&self) -> usize {
        self.structure.nnz()
    }

    /// The numbers of lines and of indices.
    pub fn shape(&self) -> [usize; 2] {
        [self.structure.lines(), self.structure.width()]
    }

    /// The lists of the lines or, if `by_index`, of the indices, on the matrix's `device`.
    pub fn lists(&self, by_index: bool, device: &D) -> Result<&'a Lists<D>> {
        let kept = &self.resident[usize::from(by_index)];
        if let Some(lists) = kept.get() {
            return Ok(lists);
        }
        let lists = if by_index {
            let (regrouped, entries) = self.structure.regrouped(|entry| entry as u32)?;
            Lists::upload(&regrouped, Some(&entries), device)?
        } else {
            Lists::upload(self.structure, None, device)?
        };
        Ok(kept.get_or_init(|| lists))
    }
}
