//! The inner loops of a blocked product: a tile of sums that stays in registers.
//!
//! A few rows of `a` stay in the first-level cache while the panels of `b` stream past them from
//! the second. A panel is a strip of `b`, as wide as a tile.

use super::vector::Vector;
use crate::Float;
use crate::cpu::cache::prefetch;
use crate::products::Matrix;
use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use tensor_ir::lanes::{Simd, Task};

/// The rows of a tile.
pub const TILE_ROWS: usize = 6;
/// The rows of the tile that finishes a block.
const SHORT_ROWS: usize = 4;
const MOST_COLUMNS: usize = 64;

/// The columns of a tile of `C`, on a back end with `lanes` lanes. They fill two registers of
/// AVX2's sixteen, and four where there are thirty-two.
pub const fn tile_columns<C>(lanes: usize) -> usize {
    let registers = match lanes {
        1 => return 1,
        8 => 2,
        _ => 4,
    };
    lanes * registers * 4 / size_of::<C>()
}

/// The columns of the narrowest tile. AVX-512's are so wide that a block may end in half of one.
pub const fn fewest_columns<C>(lanes: usize) -> usize {
    tile_columns::<C>(lanes) / if lanes >= 16 { 2 } else { 1 }
}

/// Evaluates `$body` with `$wide` as the back end whose values are `$columns` wide.
macro_rules! widened {
    ($S:ty, $columns:expr, $isa:ident, |$wide:ident| $body:expr) => {
        if const { $columns == 4 * <$S>::LANES } {
            let $wide = $isa.double().double();
            $body
        } else if const { $columns == 2 * <$S>::LANES } {
            let $wide = $isa.double();
            $body
        } else {
            let $wide = $isa;
            $body
        }
    };
}

/// Some columns of `b`, in panels.
#[derive(Clone, Copy)]
pub struct Panels {
    /// The first panel. Its rows are adjacent elements, and all panels are as wide as their tiles.
    pub first: Matrix,
    /// The elements from one panel to the next.
    pub stride: usize,
}

/// `c = alpha * a b + beta * c`, in the compute type.
///
/// Running it requires that the rows of `a` and `c` are adjacent elements, and that the operands
/// are valid as for a [`Product`](crate::products::Product).
pub struct Block<C> {
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub alpha: C,
    pub beta: C,
    pub a: Matrix,
    pub b: Panels,
    pub c: Matrix,
}

impl<C: Float<Real = C>> Task for Block<C> {
    type Shared = ();
    type Own = ();
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), _: ()) {
        let (width, half) = (tile_columns::<C>(S::LANES), fewest_columns::<C>(S::LANES));
        let end =
            if half < width && self.columns % width <= half { self.columns % width } else { 0 };
        let columns = self.columns - end;
        // SAFETY: the two parts are the block.
        unsafe {
            if columns > 0 {
                let block = Self { columns, ..*self };
                widened!(S, tile_columns::<C>(S::LANES), isa, |wide| block.tiles(wide));
            }
            if const { fewest_columns::<C>(S::LANES) < tile_columns::<C>(S::LANES) } && end > 0 {
                let first = self.b.first.from::<C>(0, columns / width * self.b.stride);
                let (b, c) = (Panels { first, ..self.b }, self.c.from::<C>(0, columns));
                let block = Self { columns: end, b, c, ..*self };
                widened!(S, fewest_columns::<C>(S::LANES), isa, |wide| block.tiles(wide));
            }
        }
    }
}

impl<C: Float<Real = C>> Block<C> {
    #[inline(always)]
    unsafe fn tiles<S: Simd>(&self, isa: S) {
        let mut row = 0;
        while row < self.rows {
            let left = self.rows - row;
            // Two short tiles waste nothing on eight rows.
            let is_short = left <= SHORT_ROWS || (left > TILE_ROWS && left <= 2 * SHORT_ROWS);
            let rows = left.min(if is_short { SHORT_ROWS } else { TILE_ROWS });
            // SAFETY: these rows are within the block.
            unsafe {
                if is_short {
                    self.row_of_tiles::<S, SHORT_ROWS>(isa, row, rows);
                } else {
                    self.row_of_tiles::<S, TILE_ROWS>(isa, row, rows);
                }
            }
            row += rows;
        }
    }

    /// Computes `ROWS` whole rows, repeating the last of `rows`, and stores those that exist.
    ///
    /// Meanwhile it asks for the next rows of `a`, which may be far out of the cache, at an even
    /// pace: in a burst they would hold up the panels.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
    unsafe fn row_of_tiles<S: Simd, const ROWS: usize>(&self, isa: S, row: usize, rows: usize) {
        const { assert!(S::LANES <= MOST_COLUMNS) };
        let mut a = [std::ptr::null::<C>(); ROWS];
        for i in 0..ROWS {
            a[i] = self.a.at(row + i.min(rows - 1), 0);
        }
        let (mut c, mut first) = (self.c.at::<C>(row, 0), self.b.first.ptr.cast::<C>());
        let (tiles, size) = (self.columns.div_ceil(S::LANES), size_of::<C>());
        let (mut next, mut asked) =
            (a[0].wrapping_offset(self.a.down.wrapping_mul(ROWS as isize)), 0);
        let pace = (4 * ROWS * size).div_ceil(tiles);
        for tile in 0..tiles {
            for i in 0..ROWS {
                let down = self.c.down.wrapping_mul(i as isize);
                prefetch(c.wrapping_offset(down).wrapping_add(S::LANES - 1));
            }
            let mut sums = [Vector::splat(isa, C::ZERO); ROWS];
            let (mut depth, mut panel) = (0, first);
            macro_rules! step {
                ($($ahead:literal)*) => {$(

                    let right = Vector::load(isa, panel);
                    let mut i = 0;
                    while i < ROWS {
                        let left = Vector::splat(isa, *a[i].add(depth + $ahead));
                        sums[i] = sums[i].plus_product(left, right);
                        i += 1;
                    }
                    panel = panel.wrapping_offset(self.b.first.down);
                )*};
            }
            // SAFETY: `depth` stays within the rows of `a` and the panel. A whole tile is within
            // `c`, and any other goes through `edge`, of which only the part within `c` is copied.
            unsafe {
                if tiles >= ROWS {
                    // One row for each tile takes the fewest instructions.
                    let wanted = if tile < ROWS { next } else { a[0] };
                    next = next.wrapping_offset(self.a.down);
                    while depth + 4 <= self.depth {
                        prefetch(wanted.wrapping_add(depth));
                        step!(0 1 2 3);
                        depth += 4;
                    }
                }
                while depth + 4 <= self.depth {
                    prefetch(next.wrapping_byte_add(asked));
                    let is_last = asked + pace >= self.depth * size;
                    next = select_unpredictable(is_last, next.wrapping_offset(self.a.down), next);
                    asked = select_unpredictable(is_last, 0, asked + pace);
                    step!(0 1 2 3);
                    depth += 4;
                }
                while depth < self.depth {
                    step!(0);
                    depth += 1;
                }

                let columns = S::LANES.min(self.columns - tile * S::LANES);
                let is_whole = rows == ROWS && columns == S::LANES;
                let mut edge = MaybeUninit::<[[C; MOST_COLUMNS]; ROWS]>::uninit();
                let result = Matrix { ptr: c.cast(), down: self.c.down, across: 1 };
                let to = if is_whole { result } else { Matrix::rows(edge.as_mut_ptr(), S::LANES) };
                let alpha = Vector::splat(isa, self.alpha);
                if is_whole && self.beta != C::ZERO {
                    let beta = Vector::splat(isa, self.beta);
                    for i in 0..ROWS {
                        let old = beta.times(Vector::load(isa, to.at::<C>(i, 0)));
                        old.plus(alpha.times(sums[i])).store(isa, to.at::<C>(i, 0));
                    }
                } else {
                    for i in 0..ROWS {
                        alpha.times(sums[i]).store(isa, to.at::<C>(i, 0));
                    }
                }
                if !is_whole {
                    merge_edge(to, result, [rows, columns], self.beta);
                }
            }
            (c, first) = (c.wrapping_add(S::LANES), first.wrapping_add(self.b.stride));
        }
    }
}

/// Sets `c` to `edge + beta * c`, with the roundings of a whole tile.
///
/// # Safety
/// Both are valid over `shape`, and their rows are adjacent elements.
#[inline(never)]
unsafe fn merge_edge<C: Float<Real = C>>(edge: Matrix, c: Matrix, shape: [usize; 2], beta: C) {
    for row in 0..shape[0] {
        let (from, to) = (edge.at::<C>(row, 0), c.at::<C>(row, 0));
        // SAFETY: the row is within the shape.
        unsafe {
            if beta == C::ZERO {
                to.copy_from_nonoverlapping(from, shape[1]);
            } else {
                (0..shape[1]).for_each(|i| *to.add(i) = beta * *to.add(i) + *from.add(i));
            }
        }
    }
}

/// Copies whole panels from a matrix of `T` whose rows are adjacent elements.
///
/// Running it with `[depth, panels]` requires that many to be readable, and writable in `to`.
pub struct Pack<T> {
    pub from: Matrix,
    pub to: Panels,
    pub element: PhantomData<T>,
}

impl<T: Float> Task for Pack<T> {
    type Shared = ();
    type Own = [usize; 2];
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), shape: [usize; 2]) {
        // SAFETY: passed on from the caller.
        unsafe {
            widened!(S, tile_columns::<T::Real>(S::LANES), isa, |wide| self.copy(wide, shape))
        }
    }
}

impl<T: Float> Pack<T> {
    #[inline(always)]
    unsafe fn copy<S: Simd>(&self, isa: S, [depth, panels]: [usize; 2]) {
        const ROWS_AHEAD: isize = 4;
        for row in 0..depth {
            let (from, to) = (self.from.at::<T>(row, 0), self.to.first.at::<T::Real>(row, 0));
            for panel in 0..panels {
                // SAFETY: this is one row of one panel, on either side.
                unsafe {
                    let from = from.add(panel * S::LANES);
                    prefetch(from.wrapping_offset(self.from.down.wrapping_mul(ROWS_AHEAD)));
                    Vector::load(isa, from).store(isa, to.add(panel * self.to.stride));
                }
            }
        }
    }
}
