//! What both x86-64 back ends use: rounding modes, a step of transposing, a hint and non-temporal stores.

use super::Stream;
use std::arch::{asm, x86_64::*};

pub(super) const DOWN: i32 = _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC;
pub(super) const TO_ZERO: i32 = _MM_FROUND_TO_ZERO | _MM_FROUND_NO_EXC;
pub(super) const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC;

/// Transposes the four 32-bit elements in each 128 bits of four registers.
macro_rules! within_128_bits {
    ($runs:expr, $low_32:ident, $high_32:ident, $low_64:ident, $high_64:ident) => {{
        let [a, b, c, d] = $runs;
        let (ab_low, ab_high, cd_low, cd_high) =
            ($low_32(a, b), $high_32(a, b), $low_32(c, d), $high_32(c, d));
        [
            $low_64(ab_low, cd_low),
            $high_64(ab_low, cd_low),
            $low_64(ab_high, cd_high),
            $high_64(ab_high, cd_high),
        ]
    }};
}
pub(super) use within_128_bits;

/// Defines the functions behind [`Real::tie`](crate::lanes::Real::tie), for one width of register.
macro_rules! ties {
    ($feature:literal, $Vector:ty, $class:ident) => {
        /// No instruction, but the optimiser takes each result to depend on both arguments.
        #[inline]
        #[target_feature(enable = $feature)]
        fn tie([mut a, mut b]: [$Vector; 2]) -> [$Vector; 2] {
            // SAFETY: the assembly is empty.
            unsafe {
                std::arch::asm!(
                    "/* {} {} */",
                    inout($class) a,
                    inout($class) b,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            [a, b]
        }

        #[inline]
        #[target_feature(enable = $feature)]
        fn tie_pairs(a: [$Vector; 2], b: [$Vector; 2]) -> ([$Vector; 2], [$Vector; 2]) {
            let (first, second) = (tie([a[0], b[0]]), tie([a[1], b[1]]));
            (tie([first[0], second[0]]), [first[1], second[1]])
        }
    };
}
pub(super) use ties;

macro_rules! streams {
    ($($ty:ty, |$to:ident, $value:ident| $body:expr;)*) => {$(
        impl Stream for $ty {
            #[inline(always)]
            unsafe fn stream(self, $to: *mut Self) {
                let $value = self;
                // SAFETY: the caller vouches for the address, and for a back end with this type.
                unsafe { $body }
            }
        }
    )*};
}

streams! {
    i64, |to, value| _mm_stream_si64(to, value);
    // `_mm_stream_si128` always has the SSE encoding, which stalls Intel cores amid AVX code.
    __m128i, |to, value| {
        asm!("vmovntdq [{}], {}", in(reg) to, in(xmm_reg) value, options(nostack, preserves_flags))
    };
    __m256i, |to, value| _mm256_stream_si256(to, value);
    __m512i, |to, value| _mm512_stream_si512(to, value);
}
