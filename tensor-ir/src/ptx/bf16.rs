//! `bf16` elements, which are the high half of an `f32`.
//!
//! Rounding one takes five instructions, so the kernel remembers which values are rounded already.

use super::code::Key;
use super::tracer::Traced;
use super::{Kernel, Ty, Value};
use crate::lanes::round_to_bf16;

fn high_half_of(value: Value<'_>) -> Key {
    ("high half", None, [value.term].into_iter().collect())
}

impl Kernel {
    /// The element in the high half of a `U32`.
    pub(super) fn bf16_of_high_half<'k>(&'k self, word: Value<'k>) -> Value<'k> {
        self.bf16_of(word & 0xffff_0000u32, word)
    }

    /// The element in the low half of a `U32`.
    pub(super) fn bf16_of_low_half<'k>(&'k self, word: Value<'k>) -> Value<'k> {
        self.bf16_of(word << 16, word << 16)
    }

    /// A `U32` whose high half is the element nearest to `value`.
    pub(super) fn bf16_in_high_half<'k>(&'k self, value: Value<'k>) -> Value<'k> {
        self.once(high_half_of(value), || {
            round_to_bf16::<&Self>(Traced::new(value)).value.reinterpret(Ty::U32)
        })
    }

    /// A `U32` with the elements nearest to two values, the first in its low half.
    pub(super) fn bf16_pair<'k>(&'k self, values: [Value<'k>; 2]) -> Value<'k> {
        let halves = values.map(|value| self.in_register(self.bf16_in_high_half(value)));
        self.pure("prmt.b32 $0, $1, $2, 0x7632;", Ty::U32, &halves)
    }

    fn bf16_of<'k>(&'k self, bits: Value<'k>, word: Value<'k>) -> Value<'k> {
        let value = bits.reinterpret(Ty::F32);
        self.once(high_half_of(value), || word);
        value
    }
}
