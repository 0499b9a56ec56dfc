//! Exact square roots on AVX-512, from multiply-adds.
//!
//! Intel's divider takes longer, and a formula such as `m / v.sqrt()` needs it for the quotient too.
//! Both functions refine the processor's estimate of `1 / √x`, which is within 2^-14.

use std::arch::x86_64::*;
use std::hint::cold_path;

/// Makes `fixupimm` give its argument for zeros and +∞, where the refinement gives NaN.
const KEEP_ZEROS_AND_INFINITY: i32 = 1 << 8 | 1 << 20;

/// Below these roots, `x - root²` could be subnormal.
const LEAST_SINGLE: f32 = f32::from_bits((127 - 39) << 23);
const LEAST_DOUBLE: f64 = f64::from_bits((1023 - 458) << 52);

#[inline]
#[target_feature(enable = "avx512f")]
pub fn single(x: __m512) -> __m512 {
    let inverse = _mm512_rsqrt14_ps(x);
    let is_tiny =
        _mm512_cmp_ps_mask::<_CMP_LT_OQ>(_mm512_mul_ps(x, inverse), _mm512_set1_ps(LEAST_SINGLE));
    if is_tiny != 0 {
        cold_path();
        return _mm512_sqrt_ps(x);
    }
    _mm512_fixupimm_ps::<0>(refined(x, inverse), x, _mm512_set1_epi32(KEEP_ZEROS_AND_INFINITY))
}

/// It rounds correctly from every estimate that a processor may give, which a test tries.
#[inline]
#[target_feature(enable = "avx512f")]
fn refined(x: __m512, inverse: __m512) -> __m512 {
    let half = _mm512_set1_ps(0.5);
    let (root, slope) = (_mm512_mul_ps(x, inverse), _mm512_mul_ps(inverse, half));
    let error = _mm512_fnmadd_ps(root, slope, half);
    let (root, slope) = (_mm512_fmadd_ps(root, error, root), _mm512_fmadd_ps(slope, error, slope));
    _mm512_fmadd_ps(_mm512_fnmadd_ps(root, root, x), slope, root)
}

/// There are too many `f64`s to try, so each result is checked. The last step is taken with a slope
/// that is too low and one that is too high, and the root lies between the two.
#[inline]
#[target_feature(enable = "avx512f")]
pub fn double(x: __m512d) -> __m512d {
    /// The refined slope is within 2^-27 of `1 / 2√x`.
    const MARGIN: f64 = 1.0 / (1 << 25) as f64;
    let (inverse, half) = (_mm512_rsqrt14_pd(x), _mm512_set1_pd(0.5));
    let (root, slope) = (_mm512_mul_pd(x, inverse), _mm512_mul_pd(inverse, half));
    if _mm512_cmp_pd_mask::<_CMP_LT_OQ>(root, _mm512_set1_pd(LEAST_DOUBLE)) == 0 {
        let error = _mm512_fnmadd_pd(root, slope, half);
        let (root, slope) =
            (_mm512_fmadd_pd(root, error, root), _mm512_fmadd_pd(slope, error, slope));
        let root = _mm512_fmadd_pd(_mm512_fnmadd_pd(root, root, x), slope, root);
        let step = _mm512_mul_pd(_mm512_fnmadd_pd(root, root, x), slope);
        let short = _mm512_fmadd_pd(step, _mm512_set1_pd(1.0 - MARGIN), root);
        let long = _mm512_fmadd_pd(step, _mm512_set1_pd(1.0 + MARGIN), root);
        if _mm512_cmp_pd_mask::<_CMP_NEQ_OQ>(short, long) == 0 {
            let table = _mm512_set1_epi64(KEEP_ZEROS_AND_INFINITY as i64);
            return _mm512_fixupimm_pd::<0>(short, x, table);
        }
    }
    cold_path();
    _mm512_sqrt_pd(x)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::mem::transmute;

    /// Holds a function of 16 lanes to `f32::sqrt`, on the floats from these bits on.
    #[target_feature(enable = "avx512f")]
    fn assert_singles(first: u32, function: impl Fn(__m512) -> __m512) {
        let x: [f32; 16] = std::array::from_fn(|lane| f32::from_bits(first + lane as u32));
        // SAFETY: both are sixteen floats.
        let got =
            unsafe { transmute::<__m512, [f32; 16]>(function(transmute::<[f32; 16], __m512>(x))) };
        let is_right = |k: usize| {
            (got[k].to_bits() == x[k].sqrt().to_bits()) | (got[k].is_nan() & x[k].sqrt().is_nan())
        };
        assert!((0..16).fold(true, |all, k| all & is_right(k)), "{x:?} gave {got:?}");
    }

    /// Each lane is tried alone, since one that needs the divider takes the others with it.
    #[target_feature(enable = "avx512f")]
    fn assert_double(x: f64) {
        let got = _mm512_cvtsd_f64(double(_mm512_set1_pd(x)));
        assert!(got.to_bits() == x.sqrt().to_bits() || got.is_nan() && x.sqrt().is_nan(), "{x:e}");
    }

    #[target_feature(enable = "avx512f")]
    fn try_singles(step: usize) {
        (0..=u32::MAX).step_by(step).for_each(|first| assert_singles(first, |x| single(x)));
        // Scaling by 4 changes nothing but exponents, and 2^-14 is at most 1024 last places.
        for first in (1f32.to_bits()..4f32.to_bits()).step_by(step) {
            for places in -1026..=1026 {
                assert_singles(first, |x| {
                    let exact =
                        _mm512_castps_si512(_mm512_div_ps(_mm512_set1_ps(1.0), _mm512_sqrt_ps(x)));
                    refined(
                        x,
                        _mm512_castsi512_ps(_mm512_add_epi32(exact, _mm512_set1_epi32(places))),
                    )
                });
            }
        }
    }

    #[target_feature(enable = "avx512f")]
    fn try_doubles(count: u64) {
        for exponent in 0..4096u64 {
            for places in -3..=3 {
                assert_double(f64::from_bits((exponent << 52).wrapping_add_signed(places)));
            }
        }
        for k in 0..count {
            assert_double(f64::from_bits(k.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
            // The hardest to round: an odd number of 54 bits whose square is 8k + 1 above a float.
            let (excess, mut odd) = (8 * u128::from(k) + 1, 1u128);
            for bit in 3..55 {
                odd += ((odd * odd).wrapping_sub(excess) >> bit & 1) << (bit - 1);
            }
            let odd = odd.max((1 << 54) - odd);
            assert_double((odd * odd - excess) as f64);
        }
    }

    #[test]
    fn roots_are_exact() {
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the processor has the instructions.
            unsafe { (try_singles(1 << 18), try_doubles(20_000)) };
        }
    }

    #[test]
    #[ignore = "takes a minute, with --release"]
    fn every_f32_root_is_exact_from_any_estimate() {
        if is_x86_feature_detected!("avx512f") {
            // SAFETY: the processor has the instructions.
            unsafe { (try_singles(16), try_doubles(100_000_000)) };
        }
    }
}
