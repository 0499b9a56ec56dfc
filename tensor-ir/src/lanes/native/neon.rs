//! NEON on AArch64: four lanes. A mask has all or none of each lane's bits set.

use super::prelude::*;
use std::arch::{aarch64::*, asm};

type Vector = uint32x4_t;
type Halves = uint16x4_t;
type Bytes = u32;
type MaskBits = uint32x4_t;

token! {
    /// NEON: four lanes.
    Neon, 4 lanes, is_aarch64_feature_detected("neon"), |a, b|
    widen_int: I64(vmovl_s32(vget_low_s32(a.0)), vmovl_high_s32(a.0));
    narrow_int: I32(vuzp1q_s32(transmute(a.0), transmute(a.1)));
    i32_to_f64: F64::from_int(Self::widen_int(a));
    f64_to_i32: Self::narrow_int(a.to_int());
    unpack_f16: F32(vcvt_f32_f16(transmute(a)));
    pack_f16: transmute(vcvt_f16_f32(a.0));
    unpack_u16: I32(transmute(vmovl_u16(a)));
    pack_u16: vmovn_u32(transmute(a.0));
    unpack_high: I32(transmute(vshll_n_u16::<16>(a)));
    pack_high: vshrn_n_u32::<16>(transmute(a.0));
    unpack_u8: unpack_u16(vget_low_u16(vmovl_u8(transmute(vdup_n_u32(a)))));
    pack_u8: { let halves = transmute(pack_u16(a)); vget_lane_u32::<0>(transmute(vuzp1_u8(halves, halves))) };
    zip_32: [vzip1q_u32(a, b), vzip2q_u32(a, b)];
    zip_64: transmute([vzip1q_u64(transmute(a), transmute(b)), vzip2q_u64(transmute(a), transmute(b))]);
    reverse_32: vrev64q_u32(vextq_u32::<2>(a, a));
    reverse_64: vextq_u32::<2>(a, a);
    evens_32: transmute([*a, *a.add(2), *a.add(4), *a.add(6)]);
    evens_64: transmute([*a, *a.add(2)]);
    // Non-temporal stores are ordered like any others.
    finish_streams: ();
}

// A `Reg` holds a mask at both widths, so reading one back at its own width costs nothing.
mask! { Mask32(1 * uint32x4_t), |a, b|
    and: vandq_u32(a, b);
    or: vorrq_u32(a, b);
    xor: veorq_u32(a, b);
    not: vmvnq_u32(a);
    any: vmaxvq_u32(a.0) != 0;
    from_reg: Self(a.mask);
    into_reg: Reg { low: vzip1q_u32(a.0, a.0), high: vzip2q_u32(a.0, a.0), mask: a.0 };
}

mask! { Mask64(2 * uint64x2_t), |a, b|
    and: vandq_u64(a, b);
    or: vorrq_u64(a, b);
    xor: veorq_u64(a, b);
    not: veorq_u64(a, vdupq_n_u64(!0));
    any: vmaxvq_u32(transmute(vorrq_u64(a.0, a.1))) != 0;
    from_reg: Self(transmute(a.low), transmute(a.high));
    into_reg: {
        let (low, high) = (transmute(a.0), transmute(a.1));
        Reg { low, high, mask: vuzp1q_u32(low, high) }
    };
}

int! { I32(1 * int32x4_t) of i32, Mask32, |a, b, c|
    splat: vdupq_n_s32(a);
    add: vaddq_s32(a, b);
    sub: vsubq_s32(a, b);
    mul: vmulq_s32(a, b);
    and: vandq_s32(a, b);
    or: vorrq_s32(a, b);
    xor: veorq_s32(a, b);
    shift_left: vshlq_s32(a, b);
    shift_right: transmute(vshlq_u32(transmute(a), vnegq_s32(b)));
    shift_right_signed: vshlq_s32(a, vnegq_s32(b));
    lt: vcltq_s32(a, b);
    eq: vceqq_s32(a, b);
    select: vbslq_s32(a, b, c);
    mul_high: {
        let (a, b) = (transmute(a.0), transmute(b.0));
        let low = vmull_u32(vget_low_u32(a), vget_low_u32(b));
        Self(vuzp2q_s32(transmute(low), transmute(vmull_high_u32(a, b))))
    };
    quotient: quotient::of_i32::<Neon>(a, b);
    lacks: vmaxvq_u32(vtstq_s32(a.0, b.0)) == 0;
}

int! { I64(2 * int64x2_t) of i64, Mask64, |a, b, c|
    splat: vdupq_n_s64(a);
    add: vaddq_s64(a, b);
    sub: vsubq_s64(a, b);
    mul: {
        let cross = vpaddlq_u32(vmulq_u32(transmute(a), vrev64q_u32(transmute(b))));
        transmute(vmlal_u32(vshlq_n_u64::<32>(cross), low_words(a), low_words(b)))
    };
    and: vandq_s64(a, b);
    or: vorrq_s64(a, b);
    xor: veorq_s64(a, b);
    shift_left: vshlq_s64(a, b);
    shift_right: transmute(vshlq_u64(transmute(a), vnegq_s64(b)));
    shift_right_signed: vshlq_s64(a, vnegq_s64(b));
    lt: vcltq_s64(a, b);
    eq: vceqq_s64(a, b);
    select: vbslq_s64(a, b, c);
    mul_high: mul_high_by_halves!(mul_low_words, a, b);
    quotient: quotient::of_i64::<F64>(a, b);
    lacks: vmaxvq_u32(transmute(vtstq_s64(vorrq_s64(a.0, a.1), b.0))) == 0;
}

// `lesser` and `greater` select, since `fmin` and `fmax` treat NaN and zeros otherwise.
real! { F32(1 * float32x4_t) of f32, I32, Mask32, |a, b, c|
    splat: vdupq_n_f32(a);
    add: vaddq_f32(a, b);
    sub: vsubq_f32(a, b);
    mul: vmulq_f32(a, b);
    div: vdivq_f32(a, b);
    mul_add: vfmaq_f32(c, a, b);
    sqrt: vsqrtq_f32(a);
    neg: vnegq_f32(a);
    abs: vabsq_f32(a);
    floor: vrndmq_f32(a);
    trunc: vrndq_f32(a);
    round_ties_even: vrndnq_f32(a);
    lesser: vbslq_f32(vcltq_f32(a, b), a, b);
    greater: vbslq_f32(vcgtq_f32(a, b), a, b);
    lt: vcltq_f32(a, b);
    le: vcleq_f32(a, b);
    eq: vceqq_f32(a, b);
    select: vbslq_f32(a, b, c);
    to_int: vcvtq_s32_f32(a);
    from_int: vcvtq_f32_s32(a);
    widen: F64(vcvt_f64_f32(vget_low_f32(a.0)), vcvt_high_f64_f32(a.0));
    narrow: Self(vcvt_high_f32_f64(vcvt_f32_f64(a.0), a.1));
}

real! { F64(2 * float64x2_t) of f64, I64, Mask64, |a, b, c|
    splat: vdupq_n_f64(a);
    add: vaddq_f64(a, b);
    sub: vsubq_f64(a, b);
    mul: vmulq_f64(a, b);
    div: vdivq_f64(a, b);
    mul_add: vfmaq_f64(c, a, b);
    sqrt: vsqrtq_f64(a);
    neg: vnegq_f64(a);
    abs: vabsq_f64(a);
    floor: vrndmq_f64(a);
    trunc: vrndq_f64(a);
    round_ties_even: vrndnq_f64(a);
    lesser: vbslq_f64(vcltq_f64(a, b), a, b);
    greater: vbslq_f64(vcgtq_f64(a, b), a, b);
    lt: vcltq_f64(a, b);
    le: vcleq_f64(a, b);
    eq: vceqq_f64(a, b);
    select: vbslq_f64(a, b, c);
    to_int: vcvtq_s64_f64(a);
    from_int: vcvtq_f64_s64(a);
    widen: a;
    narrow: a;
}

/// # Safety
/// As [`Simd::load_turned`].
#[inline(always)]
unsafe fn turned(from: *const i32, stride: isize) -> [Vector; Neon::TURNED_ROWS] {
    // SAFETY: the caller vouches for both halves of the four runs.
    let four = |from: *const i32| unsafe {
        let run = |k: isize| vld1q_u32(from.offset(k * stride).cast());
        let (even, odd) = (vzipq_u32(run(0), run(2)), vzipq_u32(run(1), run(3)));
        let (top, bottom) = (vzipq_u32(even.0, odd.0), vzipq_u32(even.1, odd.1));
        [top.0, top.1, bottom.0, bottom.1]
    };
    let ([a, b, c, d], [e, f, g, h]) = (four(from), four(from.wrapping_add(4)));
    [a, b, c, d, e, f, g, h]
}

inlined! {
    fn low_words(a: int64x2_t) -> uint32x2_t { proven!(vmovn_u64(transmute(a))) }
    fn mul_low_words(a: int64x2_t, b: int64x2_t) -> int64x2_t {
        proven!(transmute(vmull_u32(low_words(a), low_words(b))))
    }
}

// The only non-temporal store writes a pair of registers, so each value is split in two.
impl Stream for Vector {
    #[inline(always)]
    unsafe fn stream(self, to: *mut Self) {
        // SAFETY: it writes 16 bytes, for which the caller vouches.
        unsafe {
            let high = vget_high_u32(self);
            asm!("stnp {:d}, {:d}, [{}]", in(vreg) self, in(vreg) high, in(reg) to, options(nostack, preserves_flags));
        }
    }
}

impl Stream for Halves {
    #[inline(always)]
    unsafe fn stream(self, to: *mut Self) {
        // SAFETY: it writes 8 bytes, for which the caller vouches.
        unsafe {
            let high = vext_u16::<2>(self, self);
            asm!("stnp {:s}, {:s}, [{}]", in(vreg) self, in(vreg) high, in(reg) to, options(nostack, preserves_flags));
        }
    }
}

/// Four bytes are less than any pair, so they go through the cache.
impl Stream for Bytes {
    #[inline(always)]
    unsafe fn stream(self, to: *mut Self) {
        // SAFETY: the caller vouches for the address and its alignment.
        unsafe { to.write(self) }
    }
}
