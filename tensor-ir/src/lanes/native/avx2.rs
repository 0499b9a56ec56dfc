//! AVX2 with FMA and F16C: eight lanes. A mask has all or none of each lane's bits set.

use super::prelude::*;
use super::x86::{DOWN, NEAREST, TO_ZERO, ties, within_128_bits};
use crate::lanes::WIDE_TURNED;
use std::arch::x86_64::*;

type Vector = __m256i;
type Halves = __m128i;
type Bytes = i64;
type MaskBits = ();

/// Shuffles that take the low or the high half of each 64-bit lane of two registers. They work
/// within 128 bits, so they leave the lanes in the order 0 1 4 5 2 3 6 7.
const LOW_HALVES: i32 = 0b10_00_10_00;
const HIGH_HALVES: i32 = 0b11_01_11_01;
/// Turns that order into the plain one, and back.
const SWAP_MIDDLE: i32 = 0b11_01_10_00;
/// A blend that takes the high half of each 64-bit lane from its second argument.
const ODD_WORDS: i32 = 0b1010_1010;
/// A byte shuffle that gathers the low half of each 32-bit lane. Unlike a saturating pack, the
/// optimiser can cancel it against an earlier unpack.
const LOW_TWO_BYTES: i64 = i64::from_le_bytes([0, 1, 4, 5, 8, 9, 12, 13]);
const HIGH_TWO_BYTES: i64 = i64::from_le_bytes([2, 3, 6, 7, 10, 11, 14, 15]);
/// A byte shuffle that puts each of eight 16-bit values above 16 zeros: half the work of widening
/// and shifting.
#[rustfmt::skip]
const TO_HIGH_HALVES: [u32; 8] = [
    0x0100_8080, 0x0302_8080, 0x0504_8080, 0x0706_8080, 0x0908_8080, 0x0b0a_8080, 0x0d0c_8080, 0x0f0e_8080,
];

token! {
    /// AVX2 with FMA and F16C: eight lanes.
    Avx2, 8 lanes, is_x86_feature_detected("avx2", "fma", "f16c"), |a, b|
    widen_int: I64(_mm256_cvtepi32_epi64(low(a.0)), _mm256_cvtepi32_epi64(high(a.0)));
    narrow_int: I32(swap_middle(transmute(_mm256_shuffle_ps::<LOW_HALVES>(transmute(a.0), transmute(a.1)))));
    i32_to_f64: F64(_mm256_cvtepi32_pd(low(a.0)), _mm256_cvtepi32_pd(high(a.0)));
    f64_to_i32: I32(_mm256_setr_m128i(_mm256_cvttpd_epi32(a.0), _mm256_cvttpd_epi32(a.1)));
    unpack_f16: F32(_mm256_cvtph_ps(a));
    pack_f16: _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a.0);
    unpack_u16: I32(_mm256_cvtepu16_epi32(a));
    pack_u16: low(swap_middle(_mm256_shuffle_epi8(a.0, _mm256_set1_epi64x(LOW_TWO_BYTES))));
    unpack_high: I32(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(a), transmute(TO_HIGH_HALVES)));
    pack_high: low(swap_middle(_mm256_shuffle_epi8(a.0, _mm256_set1_epi64x(HIGH_TWO_BYTES))));
    unpack_u8: I32(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(a)));
    pack_u8: {
        let halves = _mm_packus_epi32(low(a.0), high(a.0));
        _mm_cvtsi128_si64(_mm_packus_epi16(halves, halves))
    };
    zip_32: zip_halves(_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b));
    zip_64: zip_halves(_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    reverse_32: _mm256_permutevar8x32_epi32(a, _mm256_set_epi32(0, 1, 2, 3, 4, 5, 6, 7));
    reverse_64: _mm256_permute4x64_epi64::<0b00_01_10_11>(a);
    evens_32: swap_middle(evens(a));
    evens_64: swap_middle(evens(a));
    finish_streams: _mm_sfence();
    two_to_bf16: two_to_bf16;
    two_to_bytes: two_to_bytes;
    turned_wide: Avx2::turned_wide;
    permuted: permuted;
    exchanged: exchanged;
    settle: settle;
}

#[inline]
#[target_feature(enable = "avx2")]
fn settle(_value: Vector) {
    // SAFETY: the assembly is empty.
    #[cfg(not(miri))]
    unsafe {
        std::arch::asm!("/* {} */", in(ymm_reg) _value, options(nomem, nostack, preserves_flags))
    };
}

/// As [`round_to_bf16`], but in 16-bit lanes, which take both values at once.
#[inline]
#[target_feature(enable = "avx2")]
fn two_to_bf16(first: __m256, second: __m256) -> __m256i {
    let mut order = _mm256_set_epi64x(HIGH_TWO_BYTES, LOW_TWO_BYTES, HIGH_TWO_BYTES, LOW_TWO_BYTES);
    // Knowing the order, the optimiser would take eight shuffles for these four.
    // SAFETY: the assembly is empty.
    #[cfg(not(miri))]
    unsafe {
        std::arch::asm!("/* {} */", inout(ymm_reg) order, options(pure, nomem, nostack, preserves_flags))
    };
    let sorted = |x| _mm256_shuffle_epi8(_mm256_castps_si256(x), order);
    let (a, b) = (sorted(first), sorted(second));
    let (low, high) = (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b));
    // It rounds up from 0x8000, which a tie falls short of if its high half is even.
    let low = _mm256_subs_epu16(low, _mm256_andnot_si256(high, _mm256_set1_epi16(1)));
    let mut rounded = _mm256_add_epi16(high, _mm256_srli_epi16::<15>(low));
    if _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_UNORD_Q>(first, second)) != 0 {
        std::hint::cold_path();
        let is_nan = |x| _mm256_castps_si256(_mm256_cmp_ps::<_CMP_UNORD_Q>(x, x));
        let are_nan = _mm256_packs_epi32(is_nan(first), is_nan(second));
        rounded = _mm256_blendv_epi8(rounded, _mm256_set1_epi16(0x7fc0), are_nan);
    }
    swap_middle(rounded)
}

/// Packs two values of bytes, or two masks to 0 or 1 whatever their registers hold.
#[inline]
#[target_feature(enable = "avx2")]
fn two_to_bytes(first: Vector, second: Vector, are_masks: bool) -> Halves {
    let halves = _mm256_packs_epi32(first, second);
    let bytes = match are_masks {
        true => _mm_and_si128(_mm_packs_epi16(low(halves), high(halves)), _mm_set1_epi8(1)),
        false => _mm_packus_epi16(low(halves), high(halves)),
    };
    _mm_shuffle_epi32::<SWAP_MIDDLE>(bytes)
}

// In a `Reg`, `low` is a mask in the plain order and `high` is the same in the shuffled order. A
// 64-bit mask that is read back at its own width then crosses no 128-bit boundary, and as a blend
// reads only sign bits, the optimiser removes the shuffles altogether.
mask! { Mask32(1 * __m256), |a, b|
    and: _mm256_and_ps(a, b);
    or: _mm256_or_ps(a, b);
    xor: _mm256_xor_ps(a, b);
    not: _mm256_xor_ps(a, transmute(_mm256_set1_epi32(-1)));
    any: _mm256_movemask_ps(a.0) != 0;
    from_reg: Self(transmute(a.low));
    into_reg: Reg { low: transmute(a.0), high: swap_middle(transmute(a.0)), ..FILLER };
}

mask! { Mask64(2 * __m256d), |a, b|
    and: _mm256_and_pd(a, b);
    or: _mm256_or_pd(a, b);
    xor: _mm256_xor_pd(a, b);
    not: _mm256_xor_pd(a, transmute(_mm256_set1_epi32(-1)));
    any: _mm256_movemask_pd(_mm256_or_pd(a.0, a.1)) != 0;
    from_reg: {
        let shuffled = transmute(a.high);
        Self(transmute(_mm256_unpacklo_ps(shuffled, shuffled)), transmute(_mm256_unpackhi_ps(shuffled, shuffled)))
    };
    into_reg: {
        let shuffled = transmute(_mm256_shuffle_ps::<HIGH_HALVES>(transmute(a.0), transmute(a.1)));
        Reg { low: swap_middle(shuffled), high: shuffled, ..FILLER }
    };
}

int! { I32(1 * __m256i) of i32, Mask32, |a, b, c|
    splat: _mm256_set1_epi32(a);
    add: _mm256_add_epi32(a, b);
    sub: _mm256_sub_epi32(a, b);
    mul: _mm256_mullo_epi32(a, b);
    and: _mm256_and_si256(a, b);
    or: _mm256_or_si256(a, b);
    xor: _mm256_xor_si256(a, b);
    shift_left: _mm256_sllv_epi32(a, b);
    shift_right: _mm256_srlv_epi32(a, b);
    shift_right_signed: _mm256_srav_epi32(a, b);
    lt: transmute(_mm256_cmpgt_epi32(b, a));
    eq: transmute(_mm256_cmpeq_epi32(a, b));
    select: transmute(_mm256_blendv_ps(transmute(c), transmute(b), a));
    mul_high: {
        let odd = _mm256_mul_epu32(high_words(a.0), high_words(b.0));
        Self(_mm256_blend_epi32::<ODD_WORDS>(high_words(_mm256_mul_epu32(a.0, b.0)), odd))
    };
    quotient: quotient::of_i32::<Avx2>(a, b);
    lacks: _mm256_testz_si256(a.0, b.0) != 0;
}

int! { I64(2 * __m256i) of i64, Mask64, |a, b, c|
    splat: _mm256_set1_epi64x(a);
    add: _mm256_add_epi64(a, b);
    sub: _mm256_sub_epi64(a, b);
    mul: {
        let cross = _mm256_add_epi64(_mm256_mul_epu32(high_words(a), b), _mm256_mul_epu32(a, high_words(b)));
        _mm256_add_epi64(_mm256_mul_epu32(a, b), _mm256_slli_epi64::<32>(cross))
    };
    and: _mm256_and_si256(a, b);
    or: _mm256_or_si256(a, b);
    xor: _mm256_xor_si256(a, b);
    shift_left: _mm256_sllv_epi64(a, b);
    shift_right: _mm256_srlv_epi64(a, b);
    shift_right_signed: {
        let sign = _mm256_srlv_epi64(_mm256_set1_epi64x(i64::MIN), b);
        _mm256_sub_epi64(_mm256_xor_si256(_mm256_srlv_epi64(a, b), sign), sign)
    };
    lt: transmute(_mm256_cmpgt_epi64(b, a));
    eq: transmute(_mm256_cmpeq_epi64(a, b));
    select: transmute(_mm256_blendv_pd(transmute(c), transmute(b), a));
    mul_high: mul_high_by_halves!(_mm256_mul_epu32, a, b);
    quotient: quotient::of_i64::<F64>(a, b);
    lacks: _mm256_testz_si256(_mm256_or_si256(a.0, a.1), b.0) != 0;
}

real! { F32(1 * __m256) of f32, I32, Mask32, |a, b, c|
    splat: _mm256_set1_ps(a);
    add: _mm256_add_ps(a, b);
    sub: _mm256_sub_ps(a, b);
    mul: _mm256_mul_ps(a, b);
    div: _mm256_div_ps(a, b);
    mul_add: _mm256_fmadd_ps(a, b, c);
    sqrt: _mm256_sqrt_ps(a);
    neg: _mm256_xor_ps(a, _mm256_set1_ps(-0.0));
    abs: _mm256_andnot_ps(_mm256_set1_ps(-0.0), a);
    floor: _mm256_round_ps::<DOWN>(a);
    trunc: _mm256_round_ps::<TO_ZERO>(a);
    round_ties_even: _mm256_round_ps::<NEAREST>(a);
    lesser: _mm256_min_ps(a, b);
    greater: _mm256_max_ps(a, b);
    lt: _mm256_cmp_ps::<_CMP_LT_OQ>(a, b);
    le: _mm256_cmp_ps::<_CMP_LE_OQ>(a, b);
    eq: _mm256_cmp_ps::<_CMP_EQ_OQ>(a, b);
    // The shift costs nothing, and tells the optimiser that a choice of zero is a single `and`.
    select: transmute(_mm256_blendv_epi8(transmute(c), transmute(b), _mm256_srai_epi32::<31>(transmute(a))));
    to_int: _mm256_cvttps_epi32(a);
    from_int: _mm256_cvtepi32_ps(a);
    widen: F64(_mm256_cvtps_pd(_mm256_castps256_ps128(a.0)), _mm256_cvtps_pd(_mm256_extractf128_ps::<1>(a.0)));
    narrow: Self(_mm256_setr_m128(_mm256_cvtpd_ps(a.0), _mm256_cvtpd_ps(a.1)));
    tie: { let [a, b] = tie([transmute(a.0), transmute(b.0)]); (Self(transmute(a)), Self(transmute(b))) };
}

real! { F64(2 * __m256d) of f64, I64, Mask64, |a, b, c|
    splat: _mm256_set1_pd(a);
    add: _mm256_add_pd(a, b);
    sub: _mm256_sub_pd(a, b);
    mul: _mm256_mul_pd(a, b);
    div: _mm256_div_pd(a, b);
    mul_add: _mm256_fmadd_pd(a, b, c);
    sqrt: _mm256_sqrt_pd(a);
    neg: _mm256_xor_pd(a, _mm256_set1_pd(-0.0));
    abs: _mm256_andnot_pd(_mm256_set1_pd(-0.0), a);
    floor: _mm256_round_pd::<DOWN>(a);
    trunc: _mm256_round_pd::<TO_ZERO>(a);
    round_ties_even: _mm256_round_pd::<NEAREST>(a);
    lesser: _mm256_min_pd(a, b);
    greater: _mm256_max_pd(a, b);
    lt: _mm256_cmp_pd::<_CMP_LT_OQ>(a, b);
    le: _mm256_cmp_pd::<_CMP_LE_OQ>(a, b);
    eq: _mm256_cmp_pd::<_CMP_EQ_OQ>(a, b);
    select: _mm256_blendv_pd(c, b, a);
    to_int: {
        // Put the significand at the top and shift it down. A count past 63 gives 0.
        let bits = transmute(a);
        let significand = _mm256_or_si256(_mm256_slli_epi64::<11>(bits), _mm256_set1_epi64x(i64::MIN));
        let exponent = _mm256_and_si256(_mm256_srli_epi64::<52>(bits), _mm256_set1_epi64x(0x7ff));
        let magnitude = _mm256_srlv_epi64(significand, _mm256_sub_epi64(_mm256_set1_epi64x(1023 + 63), exponent));
        let negative = _mm256_cmpgt_epi64(_mm256_setzero_si256(), bits);
        _mm256_sub_epi64(_mm256_xor_si256(magnitude, negative), negative)
    };
    from_int: {
        // The halves become the significands of 2^52 + low and 2^84 + 2^63 + high * 2^32. Taking
        // off the offsets is exact, so only the last sum rounds.
        let low = _mm256_blend_epi32::<ODD_WORDS>(a, _mm256_set1_epi64x(0x4330_0000_0000_0000));
        let high = _mm256_xor_si256(high_words(a), _mm256_set1_epi64x(0x4530_0000_8000_0000));
        let offsets = _mm256_set1_pd(f64::from_bits(0x4530_0000_8010_0000));
        _mm256_add_pd(_mm256_sub_pd(transmute(high), offsets), transmute(low))
    };
    widen: a;
    narrow: a;
    tie: { let ([a, b], [c, d]) = tie_pairs([a.0, a.1], [b.0, b.1]); (Self(a, b), Self(c, d)) };
}

ties!("avx", __m256d, ymm_reg);

/// Every other element of 32 or 64 bits, with the middle quarters of the register swapped.
///
/// The elements between may belong to another view, so Rust must not load them, and masked loads
/// take the first Zen processors six times as long. The assembly reads them, but keeps none.
///
/// # Safety
/// As [`Simd::load_spaced`].
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn evens<E>(from: *const E) -> Vector {
    let value;
    // SAFETY: both loads lie between the first and the last of the caller's elements, so they cannot
    // fault, and the result depends on no others.
    unsafe {
        if cfg!(miri) {
            let word = |k: usize| {
                from.add(k * 4 / size_of::<E>() * 2).cast::<i32>().add(k % (size_of::<E>() / 4))
            };
            value = transmute::<[i32; 8], Vector>([0, 1, 4, 5, 2, 3, 6, 7].map(|k| *word(k)));
        } else {
            std::arch::asm!(
                "vmovups {value}, [{from}]",
                "vshufps {value}, {value}, [{from} + {second}], {order}",
                from = in(reg) from,
                value = out(ymm_reg) value,
                second = const 32 - size_of::<E>(),
                order = const if size_of::<E>() == 4 { 0b11_01_10_00 } else { 0b11_10_01_00 },
                options(pure, readonly, nostack, preserves_flags),
            );
        }
    }
    value
}

/// Loading halves does the work of the shuffles that would cross a register's middle.
///
/// # Safety
/// As [`Simd::load_turned`].
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn turned(from: *const i32, stride: isize) -> [Vector; Avx2::TURNED_ROWS] {
    let four = |from: *const i32| {
        // SAFETY: the caller vouches for both halves of the eight runs.
        let two = |k: isize| unsafe {
            _mm256_loadu2_m128i(
                from.offset((k + 4) * stride).cast(),
                from.offset(k * stride).cast(),
            )
        };
        within_128_bits!(
            [two(0), two(1), two(2), two(3)],
            _mm256_unpacklo_epi32,
            _mm256_unpackhi_epi32,
            _mm256_unpacklo_epi64,
            _mm256_unpackhi_epi64
        )
    };
    let ([a, b, c, d], [e, f, g, h]) = (four(from), four(from.wrapping_add(4)));
    [a, b, c, d, e, f, g, h]
}

impl Avx2 {
    /// Turns a square of 64-bit elements. Loading halves does the work of the shuffles that would cross a
    /// register's middle.
    ///
    /// # Safety
    /// As [`Simd::load_turned_wide`], for four runs, on a processor with AVX2.
    #[inline]
    #[target_feature(enable = "avx2")]
    pub unsafe fn turned_wide(from: *const i64, stride: isize) -> [__m256i; WIDE_TURNED] {
        let two_rows = |from: *const i64| {
            // SAFETY: the caller vouches for both halves of the four runs.
            let two = |k: isize| unsafe {
                _mm256_loadu2_m128i(
                    from.offset((k + 2) * stride).cast(),
                    from.offset(k * stride).cast(),
                )
            };
            [_mm256_unpacklo_epi64(two(0), two(1)), _mm256_unpackhi_epi64(two(0), two(1))]
        };
        let ([a, b], [c, d]) = (two_rows(from), two_rows(from.wrapping_add(2)));
        [a, b, c, d]
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn permuted([low, high]: [Vector; 2], order: Vector) -> Vector {
    let float = |words| _mm256_castsi256_ps(words);
    let half = _mm256_blendv_ps(float(low), float(high), float(order));
    _mm256_permutevar8x32_epi32(_mm256_castps_si256(half), order)
}

inlined! {
    fn low(a: Vector) -> __m128i { proven!(_mm256_castsi256_si128(a)) }
    fn high(a: Vector) -> __m128i { proven!(_mm256_extracti128_si256::<1>(a)) }
    fn high_words(a: Vector) -> Vector { proven!(_mm256_srli_epi64::<32>(a)) }
    fn zip_halves(a: Vector, b: Vector) -> [Vector; 2] {
        proven!([_mm256_permute2x128_si256::<0x20>(a, b), _mm256_permute2x128_si256::<0x31>(a, b)])
    }
    // Swaps the odd blocks of so many bytes in `a` with the even ones in `b`. That takes half the shuffles of a zip.
    fn exchanged(a: Vector, b: Vector, bytes: usize) -> [Vector; 2] {
        match bytes {
            16 => zip_halves(a, b),
            8 => proven!([_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)]),
            _ => proven!([
                _mm256_blend_epi32::<0xaa>(a, _mm256_slli_epi64::<32>(b)),
                _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<32>(a), b),
            ]),
        }
    }
    fn swap_middle(a: Vector) -> Vector { proven!(_mm256_permute4x64_epi64::<SWAP_MIDDLE>(a)) }
}
