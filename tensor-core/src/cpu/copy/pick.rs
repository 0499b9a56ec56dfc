//! Packs narrow rows, or single elements, that are a few bytes apart, by shuffling windows of the source.

use super::matrix::MatrixCopy;
#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::{uint8x16_t as Register, vorrq_u8 as either};
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::{__m128i as Register, _mm_or_si128 as either};

/// The bytes that a shuffle chooses among, and that it gives.
const WINDOW: usize = size_of::<Register>();
/// With more for each store, moving each element by itself is as fast.
const MOST_WINDOWS: usize = 4;
/// A shorter column is copied in the time that it takes to start, and so are so many elements for each
/// window of a source with gaps.
const FEWEST_BYTES: usize = 4 * WINDOW;
const ELEMENTS_FOR_WINDOW: usize = 192;

/// How a copy is cut into groups of rows, each of which is one store.
#[derive(Clone, Copy)]
pub struct Groups {
    rows: usize,
    windows: usize,
    /// The bytes from the first element of a group to its lowest window. The others follow that.
    start: isize,
    /// The last rows of the matrix, which the windows and the store of a group may reach into.
    spare: usize,
}

impl Groups {
    /// None unless a copy of elements of `size` bytes gains from them.
    #[inline(always)]
    pub fn of(size: usize, &MatrixCopy { rows, columns, from, to }: &MatrixCopy) -> Option<Self> {
        let (row_bytes, [down, across]) =
            (columns * size, [from.down, from.across].map(isize::unsigned_abs));
        // A window has more than one element.
        let is_near = (1..=MOST_WINDOWS * WINDOW).contains(&down)
            && (if columns == 1 { down } else { across }) < WINDOW >> size.ilog2()
            && across <= WINDOW;
        let is_packing = (to.down, to.across) == (columns as isize, 1) && row_bytes <= WINDOW;
        let is_gapless = (down, across) == (columns, 1);
        // Other loops take such a row in one store too.
        let is_whole = row_bytes == WINDOW && across <= 1 && !(is_gapless && from.across < 0);
        if !is_packing || !is_near || is_whole || rows * size < FEWEST_BYTES || cfg!(miri) {
            return None;
        }
        let group = usize::from(WINDOW as u8 / row_bytes as u8);
        let windows = (((group - 1) * down + (columns - 1) * across + 1) * size).div_ceil(WINDOW);
        let (reach, last) = ((windows * WINDOW) as isize, from.across * (columns as isize - 1));
        let start = match from.down > 0 {
            true => last.min(0) * size as isize,
            false => (last.max(0) + 1) * size as isize - reach,
        };
        let spare = (reach as u32).div_ceil((down * size) as u32) as usize;
        let repaid = usize::from(is_gapless) + rows * columns / ELEMENTS_FOR_WINDOW;
        let most = MOST_WINDOWS.min(group * columns - 1).min(repaid);
        (windows <= most && spare.max(group) < rows).then(|| Self {
            rows: group,
            windows,
            start,
            spare: spare.max(group),
        })
    }

    /// Copies all but the last few rows, and gives how many.
    ///
    /// # Safety
    /// As [`copy_box`](super::copy_box), for the copy that they are of. The processor has AVX2 or NEON.
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
    #[inline(never)]
    pub unsafe fn copy_most(self, size: usize, matrix: &MatrixCopy) -> usize {
        let (MatrixCopy { columns, from, .. }, shift) = (*matrix, size.ilog2());
        // It is all in 16 bits, and without a division, so that it is a few vector instructions.
        let [down, across, start] =
            [from.down << shift, from.across << shift, self.start].map(|bytes| bytes as i16);
        let (reciprocal, mut offsets) = (i16::from(u8::MAX / columns as u8) + 1, [0; WINDOW]);
        for (byte, offset) in (0i16..).zip(&mut offsets) {
            let row = ((byte >> shift) * reciprocal) >> 8;
            let column = (byte >> shift) - row * columns as i16;
            let at = row * down + column * across + (byte & (size as i16 - 1)) - start;
            *offset = if row < self.rows as i16 { at as u8 } else { u8::MAX };
        }
        // SAFETY: passed on from the caller.
        unsafe {
            match self.windows {
                1 => self.run::<1>(size, matrix, offsets),
                2 => self.run::<2>(size, matrix, offsets),
                3 => self.run::<3>(size, matrix, offsets),
                _ => self.run::<4>(size, matrix, offsets),
            }
        }
    }

    /// For each byte of a store, `offsets` has its place in the windows, or one beyond them.
    #[inline(always)]
    unsafe fn run<const WINDOWS: usize>(
        self,
        size: usize,
        matrix: &MatrixCopy,
        offsets: [u8; WINDOW],
    ) -> usize {
        let mut orders = [offsets; WINDOWS];
        for (window, order) in orders.iter_mut().enumerate() {
            for at in order {
                let within = at.wrapping_sub((window * WINDOW) as u8);
                // A shuffle gives zeros for the second.
                *at = if within < WINDOW as u8 { within } else { 0x80 };
            }
        }
        let MatrixCopy { rows, columns, from, to } = *matrix;
        let (mut source, mut target, mut row) = (from.ptr.wrapping_offset(self.start), to.ptr, 0);
        while row + self.rows + self.spare < rows {
            // With one group in a turn, the loop's own instructions would hold it up.
            for _ in 0..2 {
                // SAFETY: what either side has beyond the group lies before the end of the spare rows.
                unsafe {
                    let mut bytes = shuffled(source, orders[0]);
                    for (window, &order) in orders.iter().enumerate().skip(1) {
                        bytes = either(bytes, shuffled(source.add(window * WINDOW), order));
                    }
                    target.cast::<Register>().write_unaligned(bytes);
                }
                source = source.wrapping_offset((self.rows * size) as isize * from.down);
                (target, row) = (target.wrapping_add(self.rows * columns * size), row + self.rows);
            }
        }
        row
    }
}

/// Some bytes of the window at `from`, in some order. The others may belong to another view, so Rust must
/// not load them. The assembly reads them, but keeps none.
///
/// # Safety
/// The window lies between two elements of one view, and the order names only bytes that are readable.
/// The processor has AVX2 or NEON.
#[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2"))]
#[inline]
unsafe fn shuffled(from: *const u8, order: [u8; WINDOW]) -> Register {
    let bytes;
    // SAFETY: the load cannot fault, and the result depends only on the caller's bytes. A register is as many
    // bytes, of any values.
    unsafe {
        let order = std::mem::transmute::<[u8; WINDOW], Register>(order);
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "vmovdqu {bytes}, [{from}]",
            "vpshufb {bytes}, {bytes}, {order}",
            from = in(reg) from,
            order = in(xmm_reg) order,
            bytes = out(xmm_reg) bytes,
            options(pure, readonly, nostack, preserves_flags),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "ldr {bytes:q}, [{from}]",
            "tbl {bytes:v}.16b, {{{bytes:v}.16b}}, {order:v}.16b",
            from = in(reg) from,
            order = in(vreg) order,
            bytes = out(vreg) bytes,
            options(pure, readonly, nostack, preserves_flags),
        );
    }
    bytes
}
