//! The general product: cuts the result into pieces for threads, and each piece into blocks that
//! fit the caches.
//!
//! An operand is used where it lies if it has the compute type and the strides that
//! [`micro`](super::micro) needs. Otherwise it goes through a buffer, a block at a time, so the
//! extra memory is under 1 MiB for each thread whatever the sizes.

use super::convert::convert;
use super::micro::{Block, Pack, Panels, TILE_ROWS, tile_columns};
#[cfg(target_arch = "x86_64")]
use super::pairs;
use crate::cpu::{isa::Supported, pool, scratch::with_scratch};
use crate::products::{Matrix, Product};
use crate::{ComputesIn, Element, Float};
use std::marker::PhantomData;

/// The most terms that are summed in registers before they are added to the result.
const MOST_DEPTH: usize = 512;
/// The size of a block of `b`: half of a small second-level cache.
const BLOCK_BYTES: usize = 256 << 10;
/// The most columns in a block, however shallow.
const MOST_COLUMNS: usize = 1024;
/// Most of a `b` this small stays in the first-level cache as it is.
const UNPACKED_BYTES: usize = 40 << 10;
/// The rows of `a` that are buffered at a time.
const BUFFERED_ROWS: usize = 8 * TILE_ROWS;
/// The size of the buffer for a piece of `c`.
const STAGED_BYTES: usize = 384 << 10;
/// Pieces are not made narrower or lower than this for the sake of threads.
const LEAST_SIDE: usize = 64;
/// Elements between the rows of a buffer, which keep them out of each other's cache sets.
const PADDING: usize = 16;

/// How a product is cut up. Only `depth` affects the bits, and it depends on `k` alone.
#[derive(Clone, Copy)]
struct Cuts {
    rows: usize,
    columns: usize,
    /// How many of those the panels hold once widened: half, if they were sized for pairs.
    block_columns: usize,
    depth: usize,
    /// The columns of a tile.
    width: usize,
    /// The elements from one packed panel to the next. Half as many words hold a panel of pairs.
    panel_stride: usize,
    buffers_a: bool,
    packs_b: bool,
    stages_c: bool,
}

/// The length, a multiple of `unit`, that cuts `len` into at most `parts` nearly equal parts.
fn part_of(len: usize, parts: usize, unit: usize) -> usize {
    len.div_ceil(parts).next_multiple_of(unit)
}

/// Whether each of `a`, `b` and `c` goes through a buffer.
#[inline]
fn buffered<A, B, C: Float>(isa: Supported, product: &Product) -> [bool; 3] {
    let (Product { n, k, a, b, c, .. }, size) = (product, size_of::<C::Real>());
    let b_suits =
        (*n >= isa.lanes() || isa.has_parts()) && k.saturating_mul(*n) <= UNPACKED_BYTES / size;
    [
        size_of::<A>() != size || a.across != 1,
        size_of::<B>() != size || b.across != 1 || !b_suits,
        size_of::<C>() != size || c.across != 1,
    ]
}

/// Whether each matrix of a product can be one block, with no buffers.
#[inline]
pub fn runs_in_place<A, B, C: Float>(isa: Supported, product: &Product) -> bool {
    product.k <= MOST_DEPTH && buffered::<A, B, C>(isa, product) == [false; 3]
}

#[inline]
fn takes_pairs<A: Float, B: Float>(_isa: Supported, _product: &Product) -> bool {
    #[cfg(target_arch = "x86_64")]
    return pairs::suits::<A, B>(_isa, _product);
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether a product of a few rows is faster here all the same, since it is taken in pairs.
#[inline]
pub fn beats_streaming<A: Float, B: Float>(isa: Supported, product: &Product) -> bool {
    product.m >= 2 * TILE_ROWS && takes_pairs::<A, B>(isa, product)
}

impl Cuts {
    fn new<A: Float, B: Float, C: Float>(
        isa: Supported,
        product: &Product,
        nanoseconds: usize,
    ) -> Self {
        let Product { m, n, k, .. } = *product;
        let (size, width) = (size_of::<C::Real>(), tile_columns::<C::Real>(isa.lanes()));
        let [buffers_a, packs_b, stages_c] = buffered::<A, B, C>(isa, product);

        let depth = part_of(k, k.div_ceil(MOST_DEPTH), 1);
        // The terms that share an element of a panel.
        let together = 1 + usize::from(takes_pairs::<A, B>(isa, product));
        let mut across = n.div_ceil((BLOCK_BYTES / size * together / depth).min(MOST_COLUMNS));
        let staged_rows = STAGED_BYTES / size / part_of(n, across, width);
        let mut down = if stages_c { m.div_ceil(staged_rows) } else { 1 };

        // Narrower pieces repeat no packing, so they come before lower ones.
        let threads = pool::participants(nanoseconds);
        let wanted = threads.div_ceil(product.count());
        if wanted > 1 {
            // Where `a` stays in the cache, more pieces cost nothing and even out uneven threads.
            if !buffers_a && m.saturating_mul(k) <= BLOCK_BYTES / size {
                across = across.max((4 * wanted).min(n / (2 * width)));
            }
            across = across.max(across.next_multiple_of(wanted).min(n / LEAST_SIDE));
            if across * down % wanted != 0 && across * down < 4 * wanted {
                down = down.max(down.next_multiple_of(wanted).min(m / (LEAST_SIDE / 2)));
            }
        }
        let columns = part_of(n, across, width);
        Self {
            rows: part_of(m, down, TILE_ROWS),
            columns,
            block_columns: part_of(columns, together, width),
            depth,
            width,
            panel_stride: depth.next_multiple_of(together) * width + PADDING * together,
            buffers_a,
            packs_b,
            stages_c,
        }
    }

    /// The elements in the buffers for `a`, `b` and `c`, each a whole number of cache lines.
    fn buffer_lens(&self) -> [usize; 3] {
        [
            usize::from(self.buffers_a) * BUFFERED_ROWS.min(self.rows) * (self.depth + PADDING),
            usize::from(self.packs_b) * self.block_columns / self.width * self.panel_stride,
            usize::from(self.stages_c) * self.rows * self.columns,
        ]
        .map(|len| len.next_multiple_of(PADDING))
    }
}

/// # Safety
/// `product` upholds its invariants for these types, and its `k` is not 0.
pub unsafe fn run<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float>(
    isa: Supported,
    product: &Product,
) {
    // Idle lanes take as long as the others, and storing a sum as long as a few terms.
    let each_row =
        product.n.next_multiple_of(isa.lanes()).saturating_mul(product.k.saturating_add(4));
    let rate = 16 * isa.lanes() / size_of::<C::Real>();
    let nanoseconds = (product.count() * product.m).saturating_mul(each_row) / rate;
    if nanoseconds < pool::SHARE_FROM_NANOSECONDS && runs_in_place::<A, B, C>(isa, product) {
        // SAFETY: passed on from the caller.
        return unsafe { run_whole::<C::Real>(isa, product) };
    }
    let cuts = Cuts::new::<A, B, C>(isa, product, nanoseconds);
    let (down, across) = (product.m.div_ceil(cuts.rows), product.n.div_ceil(cuts.columns));
    let [a_len, b_len, c_len] = cuts.buffer_lens();
    pool::share(product.count() * down * across, nanoseconds, &|pieces| {
        with_scratch((a_len + b_len + c_len) * size_of::<C::Real>(), |scratch| {
            let buffer = |start: usize| scratch.cast::<C::Real>().wrapping_add(start);
            let buffers = [
                Matrix::rows(buffer(0), cuts.depth + PADDING),
                Matrix::rows(buffer(a_len), cuts.width),
                Matrix::rows(buffer(a_len + b_len), cuts.columns),
            ];
            for piece in pieces {
                let (row, column) =
                    (piece / across % down * cuts.rows, piece % across * cuts.columns);
                let [a, b, c] = product.matrices::<A, B, C>(piece / across / down);
                let piece = Piece::<A, B, C> {
                    isa,
                    product,
                    cuts: &cuts,
                    buffers,
                    rows: cuts.rows.min(product.m - row),
                    columns: cuts.columns.min(product.n - column),
                    types: PhantomData,
                };
                // SAFETY: the pieces lie within the product and share no element of `c`.
                unsafe {
                    piece.compute(
                        a.from::<A>(row, 0),
                        b.from::<B>(0, column),
                        c.from::<C>(row, column),
                    );
                }
            }
        });
    });
}

/// Runs a small product as one block for each matrix. Cutting it up would take as long.
///
/// # Safety
/// As [`run`], and it [`runs_in_place`].
#[inline(always)]
unsafe fn run_whole<C: Float<Real = C>>(isa: Supported, product: &Product) {
    let Product { m: rows, n: columns, k: depth, .. } = *product;
    let (alpha, beta) = (C::from_f64(product.alpha), C::from_f64(product.beta));
    for number in 0..product.count() {
        let [a, first, c] = product.matrices::<C, C, C>(number);
        let b = Panels::in_place::<C>(first, isa.lanes());
        // SAFETY: the caller's promise.
        unsafe { isa.enter(&Block { rows, columns, depth, alpha, beta, a, b, c }, &(), ()) };
    }
}

/// A rectangle of the result, with the buffers that `cuts` asks for.
struct Piece<'a, A, B, C> {
    isa: Supported,
    product: &'a Product,
    cuts: &'a Cuts,
    buffers: [Matrix; 3],
    rows: usize,
    columns: usize,
    types: PhantomData<(A, B, C)>,
}

impl<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float> Piece<'_, A, B, C> {
    /// # Safety
    /// The operands are valid over this piece and all of `k`, as for a [`Product`].
    unsafe fn compute(&self, a: Matrix, b: Matrix, c: Matrix) {
        let Self { isa, product, cuts, rows, columns, buffers: [.., c_buffer], .. } = *self;
        let (alpha, mut beta) = (C::Real::from_f64(product.alpha), C::Real::from_f64(product.beta));
        let sums = if cuts.stages_c { c_buffer } else { c };
        // SAFETY: each block lies within the piece, and each buffer is filled before it is read.
        unsafe {
            if cuts.stages_c && beta != C::Real::ZERO {
                convert::<C, C::Real>(isa, [rows, columns], c, sums);
            }
            for start in (0..product.k).step_by(cuts.depth) {
                let depth = cuts.depth.min(product.k - start);
                let (a, b) = (a.from::<A>(0, start), b.from::<B>(start, 0));
                let whole =
                    Block { rows, columns, depth, alpha, beta, a, b: self.panels(b), c: sums };
                let rest = whole.rows_from::<A>(self.run_pairs(&whole, b), rows);
                let mut left = 0;
                while rest.rows > 0 && left < columns {
                    let (columns, c) =
                        (cuts.block_columns.min(columns - left), rest.c.from::<C::Real>(0, left));
                    self.multiply(&Block { columns, c, ..rest }, b.from::<B>(0, left));
                    left += columns;
                }
                beta = C::Real::ONE;
            }
            if cuts.stages_c {
                convert::<C::Real, C>(isa, [rows, columns], sums, c);
            }
        }
    }

    /// Runs as many of the first rows of a block as can be taken in pairs, and counts them.
    ///
    /// # Safety
    /// The block is this piece over some terms, with these elements of `b`.
    #[inline(always)]
    unsafe fn run_pairs(&self, _whole: &Block<C::Real>, _b: Matrix) -> usize {
        #[cfg(target_arch = "x86_64")]
        if const { pairs::are_factors::<A, B>() } && pairs::suits::<A, B>(self.isa, self.product) {
            // SAFETY: the caller's promise, and `cuts` sized the buffers for pairs.
            return unsafe { pairs::run(self.isa, _whole, _b, self.buffers[0], BUFFERED_ROWS) };
        }
        0
    }

    /// Runs a block whose `a` is as it lies, and whose panels are yet to be filled from `b`.
    ///
    /// # Safety
    /// The block is part of this piece, with these elements of `b`, and fits the panels.
    #[inline(always)]
    unsafe fn multiply(&self, whole: &Block<C::Real>, b: Matrix) {
        let Self { isa, cuts, buffers: [a_buffer, ..], .. } = *self;
        let rows_at_once = if cuts.buffers_a { BUFFERED_ROWS } else { whole.rows };
        // SAFETY: the caller's promise, and each buffer is filled before it is read.
        unsafe {
            if cuts.packs_b {
                self.pack([whole.depth, whole.columns], b, whole.b);
            }
            for row in (0..whole.rows).step_by(rows_at_once) {
                let mut block = whole.rows_from::<A>(row, rows_at_once);
                if cuts.buffers_a {
                    convert::<A, C::Real>(isa, [block.rows, block.depth], block.a, a_buffer);
                    block.a = a_buffer;
                }
                isa.enter(&block, &(), ());
            }
        }
    }

    /// Where the panels of some rows of `b` are, once they are packed if they need to be.
    fn panels(&self, b: Matrix) -> Panels {
        match self.cuts.packs_b {
            true => {
                Panels { first: self.buffers[1], stride: self.cuts.panel_stride, is_padded: true }
            }
            false => Panels::in_place::<C::Real>(b, self.isa.lanes()),
        }
    }

    /// # Safety
    /// `b` is readable over the shape, which fits the panels.
    unsafe fn pack(&self, [depth, columns]: [usize; 2], b: Matrix, to: Panels) {
        let Self { isa, cuts, .. } = *self;
        let whole = if b.across == 1 { columns / cuts.width } else { 0 };
        // SAFETY: the caller's promise.
        unsafe {
            if whole > 0 {
                isa.enter(&Pack::<B> { from: b, to, element: PhantomData }, &(), [depth, whole]);
            }
            for index in whole..columns.div_ceil(cuts.width) {
                let (panel, column) = (to.panel::<C::Real>(index), index * cuts.width);
                let width = cuts.width.min(columns - column);
                if width < isa.lanes() && !isa.has_parts() {
                    panel.at::<C::Real>(0, 0).write_bytes(0, depth * cuts.width);
                }
                convert::<B, C::Real>(isa, [depth, width], b.from::<B>(0, column), panel);
            }
        }
    }
}
