//! Where a chain's operands are, from one batch to the next.

use crate::cpu::stream::Stream;

/// Where the first row of an operand is.
#[derive(Clone, Copy, PartialEq)]
pub struct Place {
    pub stream: Stream,
    pub home: Home,
}

/// A whole word, because copying a place with padding in it stalls the processor.
#[derive(Clone, Copy, PartialEq)]
#[repr(usize)]
pub enum Home {
    Memory,
    /// The address is an offset in the scratch, and each batch has the same place.
    Scratch,
}

impl Place {
    /// `width` elements of `size` bytes for each row, at an offset in the scratch.
    pub fn scratch(offset: usize, size: usize, width: usize) -> Self {
        let ptr = std::ptr::without_provenance_mut(offset);
        let stream = Stream { ptr, step: size, row_stride: (width * size) as isize };
        Self { stream, home: Home::Scratch }
    }

    /// The stream of the batch that starts at `row`.
    #[inline(always)]
    pub fn at(&self, row: usize, scratch: *mut u8) -> Stream {
        let Stream { ptr, row_stride, .. } = self.stream;
        let ptr = match self.home {
            Home::Scratch => scratch.wrapping_add(ptr.addr()),
            Home::Memory => ptr.wrapping_offset((row as isize).wrapping_mul(row_stride)),
        };
        Stream { ptr, ..self.stream }
    }
}
