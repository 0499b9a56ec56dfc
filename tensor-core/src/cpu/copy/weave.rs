//! Copies between points of two to four parts, such as pixels, and a plane for each of their first few parts.
//!
//! A vector of each plane is a permutation of the bytes of as many vectors of points as a point has parts. The masks
//! of AVX-512 leave the other parts untouched, as they must be: those may belong to another view.

use super::{Axis, POINTS_AHEAD};
use crate::cpu::Isa;
use crate::cpu::cache::prefetch;
use crate::cpu::isa::Supported;
use std::arch::x86_64::*;
use tensor_ir::lanes::opaque;

const VECTOR: usize = size_of::<__m512i>();
/// The bytes of so many vectors can be numbered in a byte.
const MOST_PARTS: usize = 4;
const FEWEST_POINTS: usize = 16;

/// Where the bytes of some vectors come from, among those of the other side.
#[derive(Clone, Copy)]
struct Sources {
    of_points: [[u8; VECTOR]; MOST_PARTS],
    of_first_plane: [u8; VECTOR],
}

impl Sources {
    const fn new(parts: usize, size: usize) -> Self {
        let mut sources =
            Self { of_points: [[0; VECTOR]; MOST_PARTS], of_first_plane: [0; VECTOR] };
        let mut byte = 0;
        while byte < parts * VECTOR {
            let element = byte / size;
            let place = element % parts * VECTOR + element / parts * size + byte % size;
            sources.of_points[byte / VECTOR][byte % VECTOR] = place as u8;
            if place < VECTOR {
                sources.of_first_plane[place] = byte as u8;
            }
            byte += 1;
        }
        sources
    }

    /// By the logarithm of the size of an element.
    const fn for_each_size(parts: usize) -> [Self; 4] {
        [Self::new(parts, 1), Self::new(parts, 2), Self::new(parts, 4), Self::new(parts, 8)]
    }
}

#[inline(always)]
pub fn is_usable(isa: Supported) -> bool {
    isa.isa() == Isa::Avx512 && is_x86_feature_detected!("avx512vbmi")
}

/// A stack of such copies. The stride of `points` is 1 on the side of the planes, and that of `planes` on the other.
pub struct Weave {
    stack: Axis,
    planes: Axis,
    points: Axis,
}

impl Weave {
    /// That of a box, if it is one and the processor can do it.
    #[inline(always)]
    pub fn of(isa: Supported, [stack, rows, columns]: [Axis; 3]) -> Option<Self> {
        if rows.len.max(columns.len) < FEWEST_POINTS || !is_usable(isa) {
            return None;
        }
        let is_planar = |axis: Axis| axis.len <= MOST_PARTS;
        let weave = match stack.len {
            _ if is_planar(columns) => Self { stack, planes: columns, points: rows },
            1 if !is_planar(rows) || (rows.from != 1 && rows.to != 1) => {
                Self { stack: rows, planes: Axis::SINGLE, points: columns }
            }
            _ => Self { stack, planes: rows, points: columns },
        };
        weave.is_valid().then_some(weave)
    }

    #[inline(always)]
    fn is_valid(&self) -> bool {
        let Self { planes, points, .. } = *self;
        let (parts, turn) = match (points.from, points.to) {
            (parts, 1) => (parts, planes.from),
            (1, parts) => (parts, planes.to),
            _ => return false,
        };
        (2..=MOST_PARTS as isize).contains(&parts)
            && (planes.len == 1 || (turn == 1 && (2..=parts as usize).contains(&planes.len)))
            && points.len >= FEWEST_POINTS
    }

    /// # Safety
    /// As [`copy_box`](super::copy_box), for the box that it is [of](Self::of).
    #[target_feature(enable = "avx512bw,avx512vbmi")]
    #[inline(never)]
    pub unsafe fn copy(&self, size: usize, from: *mut u8, to: *mut u8) {
        // SAFETY: passed on from the caller, and these are its strides.
        unsafe {
            match (self.points.from, self.points.to) {
                (2, _) => self.run::<2, true>(size, from, to),
                (3, _) => self.run::<3, true>(size, from, to),
                (4, _) => self.run::<4, true>(size, from, to),
                (_, 2) => self.run::<2, false>(size, from, to),
                (_, 3) => self.run::<3, false>(size, from, to),
                _ => self.run::<4, false>(size, from, to),
            }
        }
    }

    /// # Safety
    /// As [`copy`](Self::copy), for points of so many parts, which are the source if it `SEPARATES` them.
    #[target_feature(enable = "avx512bw,avx512vbmi")]
    #[inline]
    unsafe fn run<const PARTS: usize, const SEPARATES: bool>(
        &self,
        size: usize,
        from: *mut u8,
        to: *mut u8,
    ) {
        let Self { stack, planes, points } = *self;
        let sources = &const { &Sources::for_each_size(PARTS) }[size.trailing_zeros() as usize];
        // SAFETY: both types are plain bytes.
        let vector =
            |bytes: [u8; VECTOR]| unsafe { std::mem::transmute::<[u8; VECTOR], __m512i>(bytes) };
        let splat = |byte: usize| _mm512_set1_epi8(byte as i8);
        let places: [__m512i; PARTS] = std::array::from_fn(|k| vector(sources.of_points[k]));
        let orders: [__m512i; PARTS] = match SEPARATES {
            true => std::array::from_fn(|k| {
                _mm512_add_epi8(vector(sources.of_first_plane), splat(k * size))
            }),
            false => places,
        };
        // Those of the points and of each plane, for so many bytes of a plane.
        let masks = |bytes: usize| {
            let of_points = places.map(|places| {
                let in_planes = _mm512_cmple_epu8_mask(places, splat(planes.len * VECTOR - 1));
                _mm512_mask_cmplt_epu8_mask(
                    in_planes,
                    _mm512_and_si512(places, splat(VECTOR - 1)),
                    splat(bytes),
                )
            });
            (of_points, u64::MAX >> (VECTOR - bytes))
        };
        let last = (points.len * size - 1) / VECTOR * VECTOR;
        let (whole, end) = (masks(VECTOR), masks(points.len * size - last));
        let apart = if SEPARATES { planes.to } else { planes.from } * size as isize;
        for position in 0..stack.len as isize {
            let from = from.wrapping_offset(position * stack.from * size as isize).cast::<i8>();
            let to = to.wrapping_offset(position * stack.to * size as isize).cast::<i8>();
            let (woven, planar) = if SEPARATES { (from, to) } else { (to, from) };
            let copy_at = |byte: usize, (of_points, of_plane): ([u64; PARTS], u64)| {
                let woven = |k: usize| woven.wrapping_add(byte * PARTS + k * VECTOR);
                let plane =
                    |k: usize| planar.wrapping_offset(k as isize * apart).wrapping_add(byte);
                // SAFETY: the masks have only elements of the box.
                unsafe {
                    let mut vectors = [_mm512_setzero_si512(); PARTS];
                    for k in 0..PARTS {
                        prefetch(woven(k).wrapping_add(POINTS_AHEAD));
                        if SEPARATES {
                            vectors[k] = _mm512_maskz_loadu_epi8(of_points[k], woven(k));
                        } else if k == 0 || k < opaque(planes.len) {
                            vectors[k] = _mm512_maskz_loadu_epi8(of_plane, plane(k));
                        }
                    }
                    for (k, &mask) in of_points.iter().enumerate() {
                        if !SEPARATES {
                            _mm512_mask_storeu_epi8(woven(k), mask, permute(vectors, &orders, k));
                        } else if k == 0 || k < opaque(planes.len) {
                            _mm512_mask_storeu_epi8(
                                plane(k),
                                of_plane,
                                permute(vectors, &orders, k),
                            );
                        }
                    }
                }
            };
            let (mut byte, mut stop, mut masks) = (0, last, whole);
            loop {
                while byte < stop {
                    copy_at(byte, masks);
                    // Unrolling, or a loop for each number of planes, would only make it larger.
                    byte = opaque(byte + VECTOR);
                }
                if byte > last {
                    break;
                }
                (stop, masks) = (opaque(last + 1), end);
            }
        }
    }
}

/// The bytes of two to four vectors whose numbers are in order `k`.
#[target_feature(enable = "avx512bw,avx512vbmi")]
#[inline]
fn permute<const N: usize>(vectors: [__m512i; N], orders: &[__m512i; N], k: usize) -> __m512i {
    let low = _mm512_permutex2var_epi8(vectors[0], orders[k], vectors[1]);
    // Of four vectors, every order takes the same bytes from the last two. More masks would spill.
    let is_high = _mm512_movepi8_mask(orders[if N == 4 { 0 } else { k }]);
    match vectors[2..] {
        [third] => _mm512_mask_permutexvar_epi8(low, is_high, orders[k], third),
        [third, fourth] => {
            _mm512_mask_blend_epi8(is_high, low, _mm512_permutex2var_epi8(third, orders[k], fourth))
        }
        _ => low,
    }
}
