//! Blocks of two `bf16` factors, by AVX-512's instruction for two terms at a time.
//!
//! It gives the value of two multiply-adds, but flushes subnormals. So packing finds each factor's
//! [`Least`] magnitude, and blocks in which that could matter are left to be widened.

use super::convert::copy;
use super::micro::{Block, Panels, Step, tile_columns};
use crate::cpu::cache::prefetch;
use crate::cpu::isa::Supported;
use crate::cpu::vector::Vector;
use crate::cpu::{Isa, processor};
use crate::products::{Matrix, Product};
use crate::{DType, Float};
use std::arch::x86_64::*;
use std::mem::MaybeUninit;
use std::sync::LazyLock;
use tensor_ir::lanes::{Avx512, Simd};

/// The terms in a register.
const TERMS: usize = 32;
/// The most rows that are packed together: those of a panel.
const PART: usize = tile_columns::<f32>(Avx512::LANES);
/// The words in a part that is packed and then transposed.
const PART_WORDS: usize = 4 << 10;

/// Whether the processor has the instruction, and is AMD's, where it costs what one multiply-add does.
/// A few rows then leave the streamed route, which changes their bits, as a [`Tuning`](crate::cpu::Tuning) must not.
static IS_FAST: LazyLock<bool> = LazyLock::new(|| {
    is_x86_feature_detected!("avx512bf16")
        && processor::vendor_and_family().is_some_and(|(vendor, _)| vendor == *b"Auth")
});

/// Whether these are the types that it takes.
pub const fn are_factors<A: Float, B: Float>() -> bool {
    A::DTYPE.is(DType::BF16) && B::DTYPE.is(DType::BF16)
}

/// Whether a product of these factors can be taken in pairs, and gains from that.
#[inline]
pub fn suits<A: Float, B: Float>(isa: Supported, product: &Product) -> bool {
    let has_runs = |matrix: Matrix| matrix.across == 1 || matrix.down == 1;
    are_factors::<A, B>()
        && isa.isa() == Isa::Avx512
        && *IS_FAST
        && has_runs(product.a)
        && has_runs(product.b)
}

/// Runs the first rows of a block, and says how many it could. The block's `a` is as it lies, and goes
/// through `buffer` so many rows at once. Its panels are filled from `b`, at half their stride.
///
/// # Safety
/// As running the block, for a product that [`suits`]. The buffer and the panels have room for that.
#[inline]
pub unsafe fn run<C: Float<Real = C>>(
    isa: Supported,
    whole: &Block<C>,
    b: Matrix,
    buffer: Matrix,
    rows_at_once: usize,
) -> usize {
    let (terms, panels) = (whole.depth, Panels { stride: whole.b.stride / 2, ..whole.b });
    let in_panels = |column| panels.panel::<u32>(column / PART).t().from::<u32>(column % PART, 0);
    // SAFETY: the caller's promise.
    unsafe {
        let least_of_b = pack(isa, [whole.columns, terms], b.t(), in_panels);
        for row in (0..whole.rows).step_by(rows_at_once) {
            let block = whole.rows_from::<u16>(row, rows_at_once);
            let least = pack(isa, [block.rows, terms], block.a, |row| buffer.from::<u32>(row, 0));
            if !least.is_safe_with(least_of_b) {
                return row;
            }
            multiply(&Block { a: buffer, b: panels, depth: terms.div_ceil(2), ..block });
        }
    }
    whole.rows
}

/// The bits of the least magnitude that is not zero, less one. Zero wraps to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Least(u16);

impl Least {
    /// That of no elements.
    const NONE: Self = Self(u16::MAX);

    /// Whether nothing subnormal can arise from the products of two such factors. Each product is a
    /// multiple of the product of their last places, and so is each sum.
    #[inline]
    fn is_safe_with(self, other: Self) -> bool {
        const FRACTION: u16 = 7;
        const BIAS: u16 = 127;
        let [a, b] = [self, other].map(|Self(bits)| bits.saturating_add(1) >> FRACTION);
        a.min(b) > 0 && a + b > BIAS + 2 * FRACTION
    }
}

/// Packs each row of `from` into 32-bit words of two terms, with the earlier in the high half, which is
/// multiplied first. A last odd term is paired with zero.
///
/// # Safety
/// The product [`suits`], and `from` is readable over the shape. `to` gives the words from a row on,
/// which are writable up to the next multiple of [`PART`] rows. In each matrix, the rows or the columns
/// are adjacent elements.
#[inline]
unsafe fn pack(
    isa: Supported,
    shape @ [lines, terms]: [usize; 2],
    from: Matrix,
    to: impl Fn(usize) -> Matrix,
) -> Least {
    // SAFETY: each step covers a part of the caller's block, or of the buffer that it has filled.
    unsafe {
        if from.across == 1 && to(0).across == 1 {
            return along(shape, from, to);
        } else if from.down == 1 && to(0).down == 1 {
            return across(shape, from, to);
        }
        let mut buffer = MaybeUninit::<[__m512i; PART_WORDS / Avx512::LANES]>::uninit();
        // Long runs of the source matter most.
        let height = if from.across == 1 { Avx512::LANES } else { PART };
        let (width, mut least) = (PART_WORDS / height, Least::NONE);
        for line in (0..lines).step_by(height) {
            for term in (0..terms).step_by(2 * width) {
                let part = [height.min(lines - line), (2 * width).min(terms - term)];
                let (from, mut between) =
                    (from.from::<u16>(line, term), Matrix::rows(buffer.as_mut_ptr(), width));
                least = least.min(if from.across == 1 {
                    along(part, from, |line| between.from::<u32>(line, 0))
                } else {
                    between = Matrix::rows(between.ptr, height).t();
                    across(part, from, |line| between.from::<u32>(line, 0))
                });
                let words = [part[0], part[1].div_ceil(2)];
                copy::<u32>(isa, words, between, to(line).from::<u32>(0, term / 2));
            }
        }
        least
    }
}

/// [`pack`], where the rows of both sides are adjacent elements.
#[target_feature(enable = "avx512bw")]
#[inline]
unsafe fn along([lines, terms]: [usize; 2], from: Matrix, to: impl Fn(usize) -> Matrix) -> Least {
    const LINES_AHEAD: isize = 4;
    let mut least = _mm512_set1_epi16(-1);
    for line in 0..lines {
        for term in (0..terms).step_by(TERMS) {
            let (len, from) = (TERMS.min(terms - term), from.from::<i16>(line, term));
            prefetch(from.at::<i16>(0, 0).wrapping_offset(from.down.wrapping_mul(LINES_AHEAD)));
            // SAFETY: the masks have only elements of this row.
            unsafe {
                let pairs = _mm512_maskz_loadu_epi16(first(len), from.at(0, 0));
                least = lowered(least, pairs);
                let (words, pairs) = (first(len.div_ceil(2)) as u16, _mm512_rol_epi32::<16>(pairs));
                _mm512_mask_storeu_epi32(to(line).at(0, term / 2), words, pairs);
            }
        }
    }
    least_of(least)
}

/// [`pack`], where the columns of both sides are adjacent elements.
#[target_feature(enable = "avx512bw,avx512vl")]
#[inline]
unsafe fn across([lines, terms]: [usize; 2], from: Matrix, to: impl Fn(usize) -> Matrix) -> Least {
    const TERMS_AHEAD: isize = 8;
    let mut least = _mm512_set1_epi16(-1);
    for term in (0..terms).step_by(2) {
        for line in (0..lines).step_by(Avx512::LANES) {
            let mask = first(Avx512::LANES.min(lines - line)) as u16;
            // SAFETY: the masks have only elements of these columns.
            unsafe {
                let load = |mask, at: *const i16| {
                    prefetch(at.wrapping_offset(from.across.wrapping_mul(TERMS_AHEAD)));
                    _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(mask, at))
                };
                let earlier = from.at::<i16>(line, term);
                let later = earlier.wrapping_offset(from.across);
                let pairs = _mm512_or_si512(
                    _mm512_slli_epi32::<16>(load(mask, earlier)),
                    load(if term + 1 < terms { mask } else { 0 }, later),
                );
                least = lowered(least, pairs);
                _mm512_mask_storeu_epi32(to(line).at(0, term / 2), mask, pairs);
            }
        }
    }
    least_of(least)
}

/// The mask of from 1 to 32 lanes.
#[inline(always)]
fn first(len: usize) -> u32 {
    u32::MAX >> (TERMS - len)
}

/// The [`Least`] in each half of a word, with more terms.
#[target_feature(enable = "avx512bw")]
#[inline]
fn lowered(least: __m512i, terms: __m512i) -> __m512i {
    let magnitudes = _mm512_and_si512(terms, _mm512_set1_epi16(i16::MAX));
    _mm512_min_epu16(least, _mm512_sub_epi16(magnitudes, _mm512_set1_epi16(1)))
}

#[target_feature(enable = "avx512bw")]
#[inline]
fn least_of(halves: __m512i) -> Least {
    let highs = _mm512_min_epu16(halves, _mm512_slli_epi32::<16>(halves));
    Least((_mm512_reduce_min_epu32(highs) >> 16) as u16)
}

/// Runs a block whose factors are [packed](pack), and whose depth counts their words.
///
/// # Safety
/// As running the block, for a product that [`suits`].
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512bf16")]
#[inline]
unsafe fn multiply<C: Float<Real = C>>(block: &Block<C>) {
    // SAFETY: the caller's promise.
    unsafe { block.compute::<_, TwoTerms>(Avx512::new_unchecked()) }
}

/// Used only by [`multiply`], which has its instruction.
struct TwoTerms;

impl Step for TwoTerms {
    #[inline(always)]
    fn add<S: Simd, C: Float<Real = C>>(isa: S, [sum, a, b]: [Vector<S, C>; 3]) -> Vector<S, C> {
        assert!(S::LANES * size_of::<C>() == size_of::<__m512>());
        let mut room = MaybeUninit::<[__m512; 3]>::uninit();
        let words = room.as_mut_ptr().cast::<__m512>();
        // SAFETY: see the type. Each vector fills one of the three, which stay in registers.
        unsafe {
            sum.store::<C>(isa, words.cast());
            a.store::<C>(isa, words.add(1).cast());
            b.store::<C>(isa, words.add(2).cast());
            *words = _mm512_dpbf16_ps(*words, *words.add(1).cast(), *words.add(2).cast());
            Vector::load::<C>(isa, words.cast())
        }
    }
}
