//! Runs a kernel over adjacent elements, of any number.

use super::isa::Supported;
use super::kernel::{Kernel, broadcasts};
use super::scratch::with_scratch;
use super::stream::{Extent, Steps, Stream, is_spaced};
use super::turned::TurnedKernel;
use crate::engine::node::Facts;

/// A kernel, and what the driver knows of it.
#[derive(Clone, Copy)]
pub struct Program<'a> {
    pub kernel: &'a dyn Kernel,
    /// Its loop for a transposed input, if it has one.
    pub turned: Option<&'a dyn TurnedKernel>,
    pub isa: Supported,
    /// Elements in one pass of its loop: a power of two.
    pub lanes: usize,
    /// Its streams are this many inputs, and then its outputs.
    pub inputs: usize,
    /// Bit `k` is set if it reads output `k`.
    pub reads_old: u64,
    /// Whether computing an element twice is harmless, so that a ragged end can be a whole pass
    /// that overlaps its neighbour.
    pub can_repeat: bool,
    /// Whether its loop takes [`Steps::Spaced`].
    pub takes_spaced: bool,
    /// Whether its loop [`broadcasts`], once [the rows are known](Self::for_rows_of).
    pub broadcasts: bool,
    /// Whether to go from the last elements to the first.
    pub is_backwards: bool,
}

impl Program<'_> {
    /// Whether the kernel reads the stream at `position`.
    #[inline]
    pub fn reads(&self, position: usize) -> bool {
        position.checked_sub(self.inputs).is_none_or(|output| self.reads_old >> output & 1 == 1)
    }

    /// The same program, which has these facts, for rows of this length.
    #[inline]
    pub fn for_rows_of(&self, facts: &Facts, columns: usize) -> Self {
        Self { broadcasts: broadcasts(facts, columns), ..*self }
    }

    /// Whether the loop reads an input in place, if its elements are of this size and so many
    /// elements apart along a row.
    #[inline]
    pub fn reads_in_place(&self, size: usize, distance: isize) -> bool {
        distance == 1 || self.steps_of(size, distance) == Steps::Spaced
    }

    /// The steps of the stream that the loop is given for such an input, in place or as a copy.
    #[inline]
    pub fn steps_of(&self, size: usize, distance: isize) -> Steps {
        let is_taken = if distance == 0 { self.broadcasts } else { self.takes_spaced };
        match distance {
            _ if is_taken && is_spaced(size, distance) => Steps::Spaced,
            0 => Steps::Spread,
            _ => Steps::Adjacent,
        }
    }

    /// Whether the loop can run rows of this length in place.
    #[inline]
    pub fn fits(&self, columns: usize) -> bool {
        columns & (self.lanes - 1) == 0 || (self.can_repeat && columns > self.lanes)
    }

    /// Computes `len` elements, and leaves `streams` changed.
    ///
    /// # Safety
    /// As [`Kernel::run_loop`] for one row of `len` elements, but no padding is needed. The
    /// streams are adjacent.
    #[inline]
    pub unsafe fn run_flat(&self, streams: &mut [Stream], len: usize) {
        let whole = if self.fits(len) { len } else { len & !(self.lanes - 1) };
        // SAFETY: the two parts are the elements.
        unsafe {
            if whole < len {
                self.run_tail(streams, whole, len - whole);
            }
            if whole > 0 {
                self.run(streams, &Extent::new(1, whole, Steps::Adjacent));
            }
        }
    }

    /// Runs the same loop on padded copies of the last elements, so that there is no second,
    /// scalar version of each kernel to compile or to disagree.
    ///
    /// # Safety
    /// Each stream has `len` elements from `start`, and `len` is less than one pass.
    #[inline(never)]
    unsafe fn run_tail(&self, streams: &[Stream], start: usize, len: usize) {
        /// The bytes of one pass: 64 lanes of 32 bits, or 32 of 64.
        const SLOT: usize = 256;
        with_scratch(streams.len() * (SLOT + size_of::<Stream>()), |scratch| {
            // SAFETY: each stream gets a slot of its own, which holds a whole pass. The copies are
            // of its `len` elements, and the zeros behind them are valid elements of any type.
            // The table of padded streams comes after the slots.
            unsafe {
                let padded = scratch.add(streams.len() * SLOT).cast::<Stream>();
                for (position, &Stream { ptr, step, .. }) in streams.iter().enumerate() {
                    assert!(self.lanes * step <= SLOT);
                    let slot = scratch.add(position * SLOT);
                    if self.reads(position) {
                        slot.write_bytes(0, 64);
                        if self.lanes * step > 64 {
                            slot.add(64).write_bytes(0, SLOT - 64);
                        }
                        ptr.add(start * step).copy_to_nonoverlapping(slot, len * step);
                    }
                    padded.add(position).write(Stream::flat(slot, step));
                }
                let padded = std::slice::from_raw_parts(padded, streams.len());
                self.kernel.run_loop(self.isa, padded, &Extent::new(1, len, Steps::Adjacent));
                for (home, slot) in streams[self.inputs..].iter().zip(&padded[self.inputs..]) {
                    slot.ptr
                        .copy_to_nonoverlapping(home.ptr.add(start * home.step), len * home.step);
                }
            }
        });
    }
}
