//! Runs a kernel over adjacent elements, of any number.

use super::isa::Supported;
use super::kernel::Kernel;
use super::light::LightKernel;
use super::masked::MaskedKernel;
use super::repertoire::broadcasts;
use super::scratch::{MEDIUM_BYTES, STACK_BYTES};
use super::stream::{Extent, Steps, Stream, is_spaced};
use super::tail;
use crate::engine::node::Facts;

/// A kernel, and what the driver knows of it.
#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub kernel: &'a dyn Kernel,
    /// Its loops for a transposed input and for a column beside narrow rows, if it has them.
    pub light: Option<&'a dyn LightKernel>,
    /// Its loop for rows that one register holds, if it has one.
    pub masked: Option<&'a dyn MaskedKernel>,
    /// Whether it may go [singly](super::singly), in its portable loop.
    pub has_portable: bool,
    pub isa: Supported,
    /// Elements in one pass of its loop: a power of two.
    pub lanes: usize,
    /// [`Facts::cost`].
    pub cost: u32,
    /// Its streams are this many inputs, and then its outputs.
    pub inputs: usize,
    /// Bit `k` is set if it reads output `k`.
    pub reads_old: u64,
    /// Whether computing an element twice is harmless, so that calls of a loop may overlap.
    pub can_repeat: bool,
    /// Whether it only copies its input, which a route may then do without the loop.
    pub is_copy: bool,
    /// Whether it copies halves, which its loop would widen and round again.
    pub copies_halves: bool,
    /// Whether its loop takes [`Steps::Spaced`].
    pub takes_spaced: bool,
    /// Whether its loop reads columns in place. For most that [depends on the rows](Self::for_rows_of).
    pub broadcasts: bool,
    /// Whether to go from the last elements to the first.
    pub is_backwards: bool,
    /// Whether it runs beside [hoisted](super::hoist) values, which leave it less of the stack.
    pub is_nested: bool,
    /// The bytes that its job touches.
    pub bytes: usize,
}

impl Program<'_> {
    /// Its masked loop, if the back end can run that.
    #[inline]
    pub fn usable_masked(&self) -> Option<&dyn MaskedKernel> {
        self.masked.filter(|_| self.isa.has_parts())
    }

    /// The same program with only the loops that can load [hoisted](super::hoist) values.
    #[inline]
    pub fn with_main_loops(&self) -> Self {
        Self { light: None, masked: None, has_portable: false, takes_spaced: false, ..*self }
    }

    /// The most bytes that its buffers should take.
    #[inline]
    pub fn stack_bytes(&self) -> usize {
        if self.is_nested { MEDIUM_BYTES } else { STACK_BYTES }
    }

    /// Whether the kernel reads the stream at `position`.
    #[inline]
    pub fn reads(&self, position: usize) -> bool {
        position.checked_sub(self.inputs).is_none_or(|output| self.reads_old >> output & 1 == 1)
    }

    /// The same program, which has these facts, for rows of this length.
    #[inline]
    pub fn for_rows_of(&self, facts: &Facts, columns: usize) -> Self {
        Self { broadcasts: self.broadcasts || broadcasts(facts, self.lanes, columns), ..*self }
    }

    /// Whether the loop reads an input in place, if its elements are of this size and so many
    /// elements apart along a row.
    #[inline]
    pub fn reads_in_place(&self, size: usize, distance: isize) -> bool {
        distance == 1 || self.steps_of(size, distance) >= Steps::Columns
    }

    /// The steps of the stream that the loop is given for such an input, in place or as a copy.
    #[inline]
    pub fn steps_of(&self, size: usize, distance: isize) -> Steps {
        match distance {
            0 if self.broadcasts => Steps::Columns,
            0 => Steps::Spread,
            _ if self.takes_spaced && is_spaced(size, distance) => Steps::Spaced,
            _ => Steps::Adjacent,
        }
    }

    /// Whether rows of this length are not whole passes.
    #[inline]
    pub fn is_ragged(&self, columns: usize) -> bool {
        columns & (self.lanes - 1) != 0
    }

    /// Whether the loop can run rows of this length in place.
    #[inline]
    pub fn fits(&self, columns: usize) -> bool {
        columns > self.lanes || !self.is_ragged(columns)
    }

    /// Computes `len` elements.
    ///
    /// # Safety
    /// As [`Kernel::run_loop`] for one row of `len` elements, but no padding is needed. The
    /// streams are adjacent.
    #[inline(never)]
    pub unsafe fn run_flat(&self, streams: &mut [Stream], len: usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            if len < self.lanes {
                tail::run(self, streams, len);
            } else {
                self.run(streams, &Extent::new(1, len, Steps::Adjacent));
            }
        }
    }
}
