//! Copies so few bytes that a call would take longer.

/// The most bytes that [`copy_short`] takes.
pub const SHORT_BYTES: usize = 256;

/// # Safety
/// As [`std::ptr::copy_nonoverlapping`], for at most [`SHORT_BYTES`].
#[inline(always)]
pub unsafe fn copy_short(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: every piece is within the bytes.
    unsafe {
        match bytes {
            129.. => copy_ends::<128>(from, to, bytes),
            64.. => copy_ends::<64>(from, to, bytes),
            32.. => copy_ends::<32>(from, to, bytes),
            16.. => copy_ends::<16>(from, to, bytes),
            8.. => copy_ends::<8>(from, to, bytes),
            4.. => copy_ends::<4>(from, to, bytes),
            2.. => copy_ends::<2>(from, to, bytes),
            1 => to.write(from.read()),
            0 => {}
        }
    }
}

/// # Safety
/// As [`copy_short`], for from one to two pieces.
#[inline(always)]
unsafe fn copy_ends<const PIECE: usize>(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: both pieces are within the bytes.
    unsafe {
        from.add(bytes - PIECE).copy_to_nonoverlapping(to.add(bytes - PIECE), PIECE);
        from.copy_to_nonoverlapping(to, PIECE);
    }
}
