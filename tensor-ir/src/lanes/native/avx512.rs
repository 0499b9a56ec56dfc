//! AVX-512: sixteen lanes. A mask is one bit for each lane, in a mask register.

use super::prelude::*;
use super::root;
use super::x86::{DOWN, NEAREST, TO_ZERO, ties, within_128_bits};
use crate::lanes::opaque;
use std::arch::x86_64::*;

type Vector = __m512i;
type Halves = __m256i;
type Bytes = __m128i;
type MaskBits = __mmask16;

token! {
    /// AVX-512 F, BW, DQ and VL: sixteen lanes.
    Avx512, 16 lanes, is_x86_feature_detected("avx512f", "avx512bw", "avx512dq", "avx512vl"), |a, b|
    widen_int: I64(_mm512_cvtepi32_epi64(low(a.0)), _mm512_cvtepi32_epi64(high(a.0)));
    narrow_int: I32(join(_mm512_cvtepi64_epi32(a.0), _mm512_cvtepi64_epi32(a.1)));
    i32_to_f64: F64(_mm512_cvtepi32_pd(low(a.0)), _mm512_cvtepi32_pd(high(a.0)));
    f64_to_i32: I32(join(_mm512_cvttpd_epi32(a.0), _mm512_cvttpd_epi32(a.1)));
    unpack_f16: F32(_mm512_cvtph_ps(a));
    pack_f16: _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a.0);
    unpack_u16: I32(_mm512_cvtepu16_epi32(a));
    pack_u16: _mm512_cvtepi32_epi16(a.0);
    unpack_high: I32(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(a)));
    pack_high: _mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(a.0));
    unpack_u8: I32(_mm512_cvtepu8_epi32(a));
    pack_u8: _mm512_cvtepi32_epi8(a.0);
    zip_32: zip_quarters(_mm512_unpacklo_epi32(a, b), _mm512_unpackhi_epi32(a, b));
    zip_64: zip_quarters(_mm512_unpacklo_epi64(a, b), _mm512_unpackhi_epi64(a, b));
    reverse_32: _mm512_permutexvar_epi32(_mm512_set_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15), a);
    reverse_64: _mm512_permutexvar_epi64(_mm512_set_epi64(0, 1, 2, 3, 4, 5, 6, 7), a);
    evens_32: {
        let evens = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
        _mm512_permutex2var_epi32(_mm512_maskz_loadu_epi32(0x5555, a), evens, _mm512_maskz_loadu_epi32(0x5555, a.add(16)))
    };
    evens_64: {
        let evens = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
        _mm512_permutex2var_epi64(_mm512_maskz_loadu_epi64(0x55, a), evens, _mm512_maskz_loadu_epi64(0x55, a.add(8)))
    };
    finish_streams: _mm_sfence();
    load_masked: [_mm512_maskz_loadu_epi32, _mm256_maskz_loadu_epi16, _mm_maskz_loadu_epi8];
    store_masked: [_mm512_mask_storeu_epi32, _mm256_mask_storeu_epi16, _mm_mask_storeu_epi8];
}

mask! { Mask32(1 * __mmask16), |a, b|
    and: a & b;
    or: a | b;
    xor: a ^ b;
    not: !a;
    any: a.0 != 0;
    from_reg: Self(a.mask);
    into_reg: Reg { mask: a.0, ..FILLER };
}

mask! { Mask64(2 * __mmask8), |a, b|
    and: a & b;
    or: a | b;
    xor: a ^ b;
    not: !a;
    any: a.0 | a.1 != 0;
    from_reg: Self(a.mask as u8, (a.mask >> 8) as u8);
    into_reg: Reg { mask: a.0 as u16 | (a.1 as u16) << 8, ..FILLER };
}

int! { I32(1 * __m512i) of i32, Mask32, |a, b, c|
    splat: _mm512_set1_epi32(a);
    add: _mm512_add_epi32(a, b);
    sub: _mm512_sub_epi32(a, b);
    mul: _mm512_mullo_epi32(a, b);
    and: _mm512_and_epi32(a, b);
    or: _mm512_or_epi32(a, b);
    xor: _mm512_xor_epi32(a, b);
    shift_left: _mm512_sllv_epi32(a, b);
    shift_right: _mm512_srlv_epi32(a, b);
    shift_right_signed: _mm512_srav_epi32(a, b);
    lt: _mm512_cmplt_epi32_mask(a, b);
    eq: _mm512_cmpeq_epi32_mask(a, b);
    select: _mm512_mask_blend_epi32(a, c, b);
    mul_high: {
        let odd = _mm512_mul_epu32(high_words(a.0), high_words(b.0));
        Self(_mm512_mask_blend_epi32(0xaaaa, high_words(_mm512_mul_epu32(a.0, b.0)), odd))
    };
    quotient: quotient::of_i32::<Avx512>(a, b);
}

int! { I64(2 * __m512i) of i64, Mask64, |a, b, c|
    splat: _mm512_set1_epi64(a);
    add: _mm512_add_epi64(a, b);
    sub: _mm512_sub_epi64(a, b);
    mul: _mm512_mullo_epi64(a, b);
    and: _mm512_and_epi64(a, b);
    or: _mm512_or_epi64(a, b);
    xor: _mm512_xor_epi64(a, b);
    shift_left: _mm512_sllv_epi64(a, b);
    shift_right: _mm512_srlv_epi64(a, b);
    shift_right_signed: _mm512_srav_epi64(a, b);
    lt: _mm512_cmplt_epi64_mask(a, b);
    eq: _mm512_cmpeq_epi64_mask(a, b);
    select: _mm512_mask_blend_epi64(a, c, b);
    mul_high: mul_high_by_halves!(_mm512_mul_epu32, a, b);
    quotient: quotient::of_i64::<F64>(a, b);
}

real! { F32(1 * __m512) of f32, I32, Mask32, |a, b, c|
    splat: _mm512_set1_ps(a);
    add: _mm512_add_ps(a, b);
    sub: _mm512_sub_ps(a, b);
    mul: _mm512_mul_ps(a, b);
    div: _mm512_div_ps(a, b);
    mul_add: _mm512_fmadd_ps(a, b, c);
    sqrt: _mm512_sqrt_ps(a);
    neg: _mm512_xor_ps(a, _mm512_set1_ps(-0.0));
    abs: _mm512_andnot_ps(_mm512_set1_ps(-0.0), a);
    floor: _mm512_roundscale_ps::<DOWN>(a);
    trunc: _mm512_roundscale_ps::<TO_ZERO>(a);
    round_ties_even: _mm512_roundscale_ps::<NEAREST>(a);
    lesser: _mm512_min_ps(a, b);
    greater: _mm512_max_ps(a, b);
    lt: _mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b);
    le: _mm512_cmp_ps_mask::<_CMP_LE_OQ>(a, b);
    eq: _mm512_cmp_ps_mask::<_CMP_EQ_OQ>(a, b);
    select: _mm512_mask_blend_ps(a, c, b);
    to_int: _mm512_cvttps_epi32(a);
    from_int: _mm512_cvtepi32_ps(a);
    widen: F64(_mm512_cvtps_pd(_mm512_castps512_ps256(a.0)), _mm512_cvtps_pd(_mm512_extractf32x8_ps::<1>(a.0)));
    narrow: Self(transmute(join(transmute(_mm512_cvtpd_ps(a.0)), transmute(_mm512_cvtpd_ps(a.1)))));
    sqrt_without_divider: root::single(a);
    scaled: _mm512_scalef_ps(a, b);
    tie: { let [a, b] = tie([transmute(a.0), transmute(b.0)]); (Self(transmute(a)), Self(transmute(b))) };
}

real! { F64(2 * __m512d) of f64, I64, Mask64, |a, b, c|
    splat: _mm512_set1_pd(a);
    add: _mm512_add_pd(a, b);
    sub: _mm512_sub_pd(a, b);
    mul: _mm512_mul_pd(a, b);
    div: _mm512_div_pd(a, b);
    mul_add: _mm512_fmadd_pd(a, b, c);
    sqrt: _mm512_sqrt_pd(a);
    neg: _mm512_xor_pd(a, _mm512_set1_pd(-0.0));
    abs: _mm512_andnot_pd(_mm512_set1_pd(-0.0), a);
    floor: _mm512_roundscale_pd::<DOWN>(a);
    trunc: _mm512_roundscale_pd::<TO_ZERO>(a);
    round_ties_even: _mm512_roundscale_pd::<NEAREST>(a);
    lesser: _mm512_min_pd(a, b);
    greater: _mm512_max_pd(a, b);
    lt: _mm512_cmp_pd_mask::<_CMP_LT_OQ>(a, b);
    le: _mm512_cmp_pd_mask::<_CMP_LE_OQ>(a, b);
    eq: _mm512_cmp_pd_mask::<_CMP_EQ_OQ>(a, b);
    select: _mm512_mask_blend_pd(a, c, b);
    to_int: _mm512_cvttpd_epi64(a);
    from_int: _mm512_cvtepi64_pd(a);
    widen: a;
    narrow: a;
    sqrt_without_divider: root::double(a);
    scaled: _mm512_scalef_pd(a, b);
    tie: { let ([a, b], [c, d]) = tie_pairs([a.0, a.1], [b.0, b.1]); (Self(a, b), Self(c, d)) };
}

ties!("avx512f", __m512d, zmm_reg);

/// For each vector of a value, the lanes of its first `len` elements. Those of 64 bits take two.
#[inline(always)]
fn first_lanes<T>(len: usize) -> [MaskBits; 2] {
    let lanes = (1u64 << (len * size_of::<T>().div_ceil(4))) - 1;
    [lanes as MaskBits, (lanes >> MaskBits::BITS) as MaskBits]
}

/// # Safety
/// As [`Simd::load_turned`].
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn turned(from: *const i32, stride: isize) -> [Vector; Avx512::TURNED_ROWS] {
    let four_on = |from: *const i32| from.wrapping_offset(4 * stride).map_addr(opaque);
    let four = |from: *const i32| {
        // SAFETY: the caller vouches for these four runs.
        let run = |k: isize| unsafe { _mm512_loadu_epi32(from.offset(k * stride)) };
        within_128_bits!(
            [run(0), run(1), run(2), run(3)],
            _mm512_unpacklo_epi32,
            _mm512_unpackhi_epi32,
            _mm512_unpacklo_epi64,
            _mm512_unpackhi_epi64
        )
    };
    let middle = four_on(four_on(from));
    let (a, b, c, d) = (four(from), four(four_on(from)), four(middle), four(four_on(middle)));
    let deal = |a, b| (_mm512_shuffle_i32x4::<0x88>(a, b), _mm512_shuffle_i32x4::<0xdd>(a, b));
    let (mut rows, mut k) = ([a[0]; Avx512::TURNED_ROWS], 0);
    while k < 4 {
        let (first, second) = (deal(a[k], b[k]), deal(c[k], d[k]));
        (rows[k], rows[k + 8]) = deal(first.0, second.0);
        (rows[k + 4], rows[k + 12]) = deal(first.1, second.1);
        k += 1;
    }
    rows
}

inlined! {
    fn low(a: Vector) -> __m256i { proven!(_mm512_castsi512_si256(a)) }
    fn high(a: Vector) -> __m256i { proven!(_mm512_extracti64x4_epi64::<1>(a)) }
    fn join(low: __m256i, high: __m256i) -> Vector {
        proven!(_mm512_inserti64x4::<1>(_mm512_castsi256_si512(low), high))
    }
    fn zip_quarters(a: Vector, b: Vector) -> [Vector; 2] {
        proven!([
            _mm512_permutex2var_epi64(a, _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11), b),
            _mm512_permutex2var_epi64(a, _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15), b),
        ])
    }
    fn high_words(a: Vector) -> Vector { proven!(_mm512_srli_epi64::<32>(a)) }
}
