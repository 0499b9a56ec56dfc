//! `bf16` has no instructions of its own, so casts and vector stores round it with these.

use super::{Int, Lanes, Real};

/// The bits of the nearest `bf16`, ties to even, in the low half of each lane.
#[inline(always)]
pub fn to_bf16_bits<L: Lanes>(x: L::F32) -> L::I32 {
    let bits = round_to_bf16::<L>(x);
    bits.shift_right(bits.splat(16))
}

/// As [`to_bf16_bits`], in the high half. The low half means nothing.
#[inline(always)]
pub(crate) fn round_to_bf16<L: Lanes>(x: L::F32) -> L::I32 {
    let bits = x.to_bits();
    let rounded = bits + bits.splat(0x7fff) + (bits.shift_right(bits.splat(16)) & bits.splat(1));
    Int::select(x.eq(x), rounded, bits.splat(0x7fc0_0000))
}

/// The `bf16` whose bits are the low half of each lane.
#[inline(always)]
pub fn from_bf16_bits<L: Lanes>(bits: L::I32) -> L::F32 {
    Real::from_bits(bits.shift_left(bits.splat(16)))
}
