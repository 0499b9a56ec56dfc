//! The inner loops of a blocked product: a tile of sums that stays in registers.
//!
//! A few rows of `a` stay in the first-level cache while the panels of `b` stream past them from
//! the second. A panel is a strip of `b`, as wide as a tile.

use crate::Float;
use crate::cpu::cache::{prefetch, prefetch_elements};
use crate::cpu::copy::copy_short;
use crate::cpu::vector::Vector;
use crate::products::Matrix;
use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use tensor_ir::lanes::{Simd, Task};

/// The rows of a tile.
pub const TILE_ROWS: usize = 6;
/// The rows of the tile that finishes a block.
const SHORT_ROWS: usize = 4;
/// The most lanes in a vector.
pub const MOST_LANES: usize = 16;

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

/// Some columns of `b`, in panels.
#[derive(Clone, Copy)]
pub struct Panels {
    /// The first panel. Its rows are adjacent elements.
    pub first: Matrix,
    /// The elements from one panel to the next.
    pub stride: usize,
    /// Whether a last panel that is narrower than a vector is padded to one. If not, it follows
    /// enough readable columns to fill one. A back end that has parts needs neither.
    pub is_padded: bool,
}

impl Panels {
    /// Those of a matrix of `C` as it lies, whose columns are adjacent, and fill a vector if they must.
    #[inline(always)]
    pub fn in_place<C>(first: Matrix, lanes: usize) -> Self {
        Self { first, stride: tile_columns::<C>(lanes), is_padded: false }
    }

    /// One of them, whose elements are `C`s.
    #[inline(always)]
    pub fn panel<C>(&self, index: usize) -> Matrix {
        self.first.from::<C>(0, index * self.stride)
    }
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
        // SAFETY: passed on from the caller.
        unsafe { self.compute::<S, OneTerm>(isa) }
    }
}

/// What a tile does with an element of each factor.
pub trait Step {
    /// Adds what the second and the third make to the first.
    fn add<S: Simd, C: Float<Real = C>>(isa: S, operands: [Vector<S, C>; 3]) -> Vector<S, C>;
}

struct OneTerm;

impl Step for OneTerm {
    #[inline(always)]
    fn add<S: Simd, C: Float<Real = C>>(_: S, [sum, a, b]: [Vector<S, C>; 3]) -> Vector<S, C> {
        sum.plus_product(a, b)
    }
}

impl<C: Float<Real = C>> Block<C> {
    /// At most `most` of its rows, from `row` on. The elements of `a` are `A`s.
    #[inline(always)]
    pub fn rows_from<A>(&self, row: usize, most: usize) -> Self {
        let (a, c) = (self.a.from::<A>(row, 0), self.c.from::<C>(row, 0));
        Self { rows: most.min(self.rows - row), a, c, ..*self }
    }

    /// # Safety
    /// As running it.
    #[inline(always)]
    pub unsafe fn compute<S: Simd, M: Step>(&self, isa: S) {
        let width = tile_columns::<C>(S::LANES);
        let (whole, end) = (self.columns / width, self.columns % width);
        // Only the tiles that this back end can have are compiled.
        macro_rules! by_vectors {
            ($($vectors:literal)*) => {$(
                if const { $vectors * S::LANES == tile_columns::<C>(S::LANES) } && whole > 0 {
                    self.tiles::<S, M, $vectors>(isa, whole, width);
                }
                if const { $vectors * S::LANES <= tile_columns::<C>(S::LANES) && S::LANES > 1 }
                    && end.div_ceil(S::LANES) == $vectors
                {
                    let first = self.b.panel::<C>(whole);
                    let (b, c) = (Panels { first, ..self.b }, self.c.from::<C>(0, whole * width));
                    Self { b, c, ..*self }.tiles::<S, M, $vectors>(isa, 1, end);
                }
            )*};
        }
        // SAFETY: the whole tiles and the end are the block.
        unsafe {
            by_vectors!(4 3 2 1);
        }
    }

    /// Computes the first `count` tiles of each row. Each has `width` columns, which take `VECTORS`
    /// vectors.
    #[inline(always)]
    unsafe fn tiles<S: Simd, M: Step, const VECTORS: usize>(
        &self,
        isa: S,
        count: usize,
        width: usize,
    ) {
        let mut row = 0;
        while row < self.rows {
            let left = self.rows - row;
            // Two short tiles waste nothing on eight rows.
            let is_short = left <= SHORT_ROWS || (left > TILE_ROWS && left <= 2 * SHORT_ROWS);
            let rows = left.min(if is_short { SHORT_ROWS } else { TILE_ROWS });
            // SAFETY: these rows are within the block.
            unsafe {
                if is_short {
                    self.row_of_tiles::<S, M, SHORT_ROWS, VECTORS>(isa, row, [rows, width], count);
                } else {
                    self.row_of_tiles::<S, M, TILE_ROWS, VECTORS>(isa, row, [rows, width], count);
                }
            }
            row += rows;
        }
    }

    /// Computes `ROWS` whole rows, repeating the last of `rows`, and stores those that exist. The last
    /// vector of a tile ends at its last column, and so may overlap the one before.
    ///
    /// Meanwhile it asks for the next rows of `a`, which may be far out of the cache, at an even
    /// pace: in a burst they would hold up the panels.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
    unsafe fn row_of_tiles<S: Simd, M: Step, const ROWS: usize, const VECTORS: usize>(
        &self,
        isa: S,
        row: usize,
        [rows, width]: [usize; 2],
        tiles: usize,
    ) {
        let mut a = [std::ptr::null::<C>(); ROWS];
        for i in 0..ROWS {
            a[i] = self.a.at(row + i.min(rows - 1), 0);
        }
        let mut columns = [0; VECTORS];
        for j in 1..VECTORS {
            columns[j] = if j + 1 == VECTORS { width - S::LANES } else { j * S::LANES };
        }
        let is_narrow = const { VECTORS == 1 && !S::HAS_PARTS } && width < S::LANES;
        let skipped = if is_narrow && !self.b.is_padded { S::LANES - width } else { 0 };
        let (mut c, mut first) =
            (self.c.from::<C>(row, 0), self.b.first.ptr.cast::<C>().wrapping_sub(skipped));
        let size = size_of::<C>();
        let (mut next, mut asked) =
            (a[0].wrapping_offset(self.a.down.wrapping_mul(ROWS as isize)), 0);
        let pace = (4 * ROWS * size).div_ceil(tiles);
        for tile in 0..tiles {
            for i in 0..ROWS {
                let down = c.down.wrapping_mul(i as isize);
                prefetch(c.ptr.cast::<C>().wrapping_offset(down).wrapping_add(width - 1));
            }
            let mut sums = [[Vector::splat(isa, C::ZERO); VECTORS]; ROWS];
            let (mut depth, mut panel) = (0, first);
            macro_rules! step {
                ($($ahead:literal)*) => {$(
                    let (mut right, mut j) = ([Self::load::<S, VECTORS>(isa, panel, width); VECTORS], 1);
                    while j < VECTORS {
                        right[j] = Vector::load(isa, panel.add(columns[j]));
                        j += 1;
                    }
                    let mut i = 0;
                    while i < ROWS {
                        let (left, mut j) = (Vector::splat(isa, *a[i].add(depth + $ahead)), 0);
                        while j < VECTORS {
                            sums[i][j] = M::add(isa, [sums[i][j], left, right[j]]);
                            j += 1;
                        }
                        i += 1;
                    }
                    panel = panel.wrapping_offset(self.b.first.down);
                )*};
            }
            // SAFETY: `depth` stays within the rows of `a` and the panel. Each vector is within the
            // tile, unless that is narrow, when the panels say what else is readable.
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

                if is_narrow {
                    const { assert!(S::LANES <= MOST_LANES) };
                    let mut edge = MaybeUninit::<[[C; MOST_LANES]; ROWS]>::uninit();
                    let edge = Matrix::rows(edge.as_mut_ptr(), MOST_LANES);
                    Self { beta: C::ZERO, ..*self }.store(
                        isa,
                        sums,
                        edge,
                        [ROWS, S::LANES],
                        columns,
                    );
                    merge_edge(edge.from::<C>(0, skipped), c, [rows, width], self.beta);
                } else {
                    self.store(isa, sums, c, [rows, width], columns);
                }
            }
            (c, first) = (c.from::<C>(0, width), first.wrapping_add(self.b.stride));
        }
    }

    /// One vector of a row of a tile, which has `width` columns.
    #[inline(always)]
    unsafe fn load<S: Simd, const VECTORS: usize>(
        isa: S,
        from: *const C,
        width: usize,
    ) -> Vector<S, C> {
        // SAFETY: the caller vouches for the row, and for a whole vector unless there are parts.
        unsafe {
            if const { VECTORS == 1 && S::HAS_PARTS } {
                Vector::load_part(isa, from, width)
            } else {
                Vector::load(isa, from)
            }
        }
    }

    /// Scales the first `rows` of a tile, and adds them to `c` at these columns.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
    unsafe fn store<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &self,
        isa: S,
        sums: [[Vector<S, C>; VECTORS]; ROWS],
        c: Matrix,
        [rows, width]: [usize; 2],
        columns: [usize; VECTORS],
    ) {
        let (alpha, beta) = (Vector::splat(isa, self.alpha), Vector::splat(isa, self.beta));
        for i in 0..ROWS {
            if i < rows {
                let (mut values, to) = (sums[i], c.at::<C>(i, 0));
                // SAFETY: the caller vouches for these vectors of `c`. They may overlap, so all of a
                // row are read before any is written.
                unsafe {
                    for j in 0..VECTORS {
                        values[j] = alpha.times(values[j]);
                    }
                    if self.beta != C::ZERO {
                        for j in 0..VECTORS {
                            let old = Self::load::<S, VECTORS>(isa, to.add(columns[j]), width);
                            values[j] = beta.times(old).plus(values[j]);
                        }
                    }
                    if const { VECTORS == 1 && S::HAS_PARTS } {
                        values[0].store_part(isa, to, width);
                    } else {
                        for j in 0..VECTORS {
                            values[j].store(isa, to.add(columns[j]));
                        }
                    }
                }
            }
        }
    }
}

/// Sets `c` to `edge + beta * c`, with the roundings of a whole tile.
///
/// # Safety
/// Both are valid over `shape`, which is narrower than a vector, and their rows are adjacent elements.
#[inline(never)]
unsafe fn merge_edge<C: Float<Real = C>>(edge: Matrix, c: Matrix, shape: [usize; 2], beta: C) {
    for row in 0..shape[0] {
        let (from, to) = (edge.at::<C>(row, 0), c.at::<C>(row, 0));
        // SAFETY: the row is within the shape.
        unsafe {
            if beta == C::ZERO {
                copy_short(from.cast(), to.cast(), shape[1] * size_of::<C>());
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
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), [depth, panels]: [usize; 2]) {
        const ROWS_AHEAD: isize = 4;
        let width = tile_columns::<T::Real>(S::LANES);
        for row in 0..depth {
            let (from, to) = (self.from.at::<T>(row, 0), self.to.first.at::<T::Real>(row, 0));
            for panel in 0..panels {
                // SAFETY: this is one row of one panel, on either side.
                unsafe {
                    let (from, to) = (from.add(panel * width), to.add(panel * self.to.stride));
                    let later = from.wrapping_offset(self.from.down.wrapping_mul(ROWS_AHEAD));
                    prefetch_elements(later, width);
                    let mut column = 0;
                    while column < width {
                        Vector::load(isa, from.add(column)).store(isa, to.add(column));
                        column += S::LANES;
                    }
                }
            }
        }
    }
}
