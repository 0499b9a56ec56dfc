//! The back ends that use a processor's vector instructions.
//!
//! Each is a few tables of intrinsics, which the macros of `values` and `token` turn into types. A
//! 32-bit value is one register and a 64-bit value is two, so that both have the same lanes.
//!
//! Intrinsics are sound to call because of one rule: the fields of tokens, registers and values
//! are private, and outside this module each is made only from another. So holding any of them proves
//! that `detect` succeeded, or that the caller of `new_unchecked` vouched for the processor.
#![allow(unsafe_code)]

#[macro_use]
mod token;
#[macro_use]
mod values;

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
#[cfg(target_arch = "aarch64")]
mod neon;
mod quotient;
#[cfg(target_arch = "x86_64")]
mod root;
#[cfg(target_arch = "x86_64")]
mod x86;

#[cfg(target_arch = "aarch64")]
pub use neon::Neon;
#[cfg(target_arch = "x86_64")]
pub use {avx2::Avx2, avx512::Avx512};

/// What the expansions of the macros refer to.
mod prelude {
    pub(super) use super::{Stream, quotient};
    pub(super) use crate::lanes::bf16::round_to_bf16;
    pub(super) use crate::lanes::{
        Case, Int, Lanes, MOST_TURNED, Mask, Pair, Real, Simd, Task, Value,
    };
    pub(super) use crate::lanes::{inlined, literal_operators, operators};
    pub(super) use crate::{DType, Type};
    pub(super) use std::mem::transmute;
    pub(super) use std::ops::{Neg, Not};
}

/// Makes the calling function align its frame for a `V`. The compiler does not do that just to spill
/// registers, and a spill that straddles two pages slows a long formula by half.
#[inline(always)]
fn align_frame<V>() {
    if const { align_of::<V>() > 16 } {
        let slot = std::mem::MaybeUninit::<V>::uninit();
        // SAFETY: the assembly is empty.
        #[cfg(not(miri))]
        unsafe {
            std::arch::asm!("/* {} */", in(reg) &slot, options(readonly, nostack, preserves_flags));
        }
    }
}

/// Packed elements that one instruction can write.
trait Stream: Copy {
    /// Writes past the cache.
    ///
    /// # Safety
    /// The processor has a back end that packs into this type, and `to` is writable and aligned to
    /// its size.
    unsafe fn stream(self, to: *mut Self);

    /// Writes past the cache if `STREAM`, else through it.
    ///
    /// # Safety
    /// `to` is writable; if `STREAM`, as for `stream`.
    #[inline(always)]
    unsafe fn write<const STREAM: bool>(self, to: *mut Self) {
        // SAFETY: the caller vouches for the arm that runs.
        unsafe { if STREAM { self.stream(to) } else { to.write_unaligned(self) } }
    }
}
