//! The inner loops of a [`streamed`](super::streamed) product: several columns or rows of the
//! matrix go side by side, and each part of them meets all the rows of `a` at once.

use super::micro::MOST_LANES;
use crate::cpu::cache::{prefetch, prefetch_elements};
use crate::cpu::vector::{Vector, halve_to, plus_product_of, read};
use crate::products::Matrix;
use crate::{Element, Float};
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use tensor_ir::lanes::{Simd, Task};

/// The most rows of `a`. With more, packing pays.
pub const MOST_ROWS: usize = 16;
/// Where `a` has several rows, those whose dot products are computed together.
pub const DOT_ROWS: usize = 4;
/// The columns or rows of `b` that are read side by side, where there are registers for them. They
/// may all fall in one set of a cache of eight ways.
const STREAMS: usize = 6;

/// Which way the matrix lies in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Each column is adjacent elements, and each result a dot product.
    Columns,
    /// Each row is, and a row of the result is a weighted sum of them.
    Rows,
}

/// Adds `a` times `b`, which holds `T`s, to `sums`. One row reads `b` with [`Vector::load_two`].
///
/// Running it requires all three to be valid, and the rows of `a` and `sums` to be adjacent elements
/// of the compute type.
pub struct Terms<T> {
    pub a: Matrix,
    pub b: Matrix,
    pub sums: Matrix,
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    /// See [`Tuning::product_bytes_ahead`](crate::cpu::Tuning::product_bytes_ahead).
    pub bytes_ahead: usize,
    pub element: PhantomData<T>,
}

impl<T: Float> Task for Terms<T> {
    type Shared = ();
    type Own = Form;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), form: Form) {
        // SAFETY: passed on from the caller.
        unsafe {
            match (form, self.rows) {
                (Form::Columns, 1) => self.by_columns::<S, 1, STREAMS>(isa),
                (Form::Columns, _) if const { Self::IS_WIDE && S::LANES < MOST_LANES } => {
                    self.by_columns::<S, DOT_ROWS, 1>(isa);
                }
                (Form::Columns, _) => self.by_columns::<S, DOT_ROWS, 3>(isa),
                (Form::Rows, 1) => self.by_rows::<S, 1>(isa),
                (Form::Rows, _) => self.by_rows::<S, MOST_ROWS>(isa),
            }
        }
    }
}

/// The columns or rows that go together are far apart, so that each of the streams runs on through
/// memory from one call to the next. All these require what running does.
#[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
impl<T: Float> Terms<T> {
    /// A vector of `f64` takes two registers. Only AVX-512 has enough for its usual tile of dot products.
    const IS_WIDE: bool = size_of::<T>() == 8;
    /// The fewest bytes that a stream prefetches ahead by. Half types take more instructions for each
    /// line, so fewer of their loads are in flight.
    const LEAD: usize = if size_of::<T>() == 2 { 512 } else { 256 };

    #[inline(always)]
    unsafe fn by_columns<S: Simd, const ROWS: usize, const COLUMNS: usize>(&self, isa: S) {
        let apart = self.columns.div_ceil(COLUMNS);
        for first in 0..apart {
            for group in 0..if ROWS == 1 { 1 } else { self.rows.div_ceil(ROWS) } {
                // SAFETY: it starts within the rows and the columns.
                unsafe { self.dots::<S, ROWS, COLUMNS>(isa, group * ROWS, first, apart) };
            }
        }
    }

    /// `a` has at most `ROWS` rows.
    #[inline(always)]
    unsafe fn by_rows<S: Simd, const ROWS: usize>(&self, isa: S) {
        let apart = self.depth / STREAMS;
        // SAFETY: each row is within the depth.
        unsafe {
            for first in 0..apart {
                self.add_rows::<S, ROWS, STREAMS>(isa, first, apart);
            }
            for term in apart * STREAMS..self.depth {
                self.add_rows::<S, ROWS, 1>(isa, term, 0);
            }
        }
    }

    /// How far beyond `position` a stream asks for memory, if it reads runs of `len` elements that
    /// start `stride` apart. That is `bytes`, or a run.
    #[inline(always)]
    fn ahead(position: usize, len: usize, stride: isize, bytes: usize) -> isize {
        let ahead = (bytes / size_of::<T>()).min(len);
        if position + ahead < len {
            ahead as isize
        } else {
            stride.wrapping_sub((len - ahead) as isize)
        }
    }

    /// [`Vector::load_two`], which also asks for as many elements `ahead`.
    #[inline(always)]
    unsafe fn fetch<S: Simd>(isa: S, from: *const T, ahead: isize) -> [Vector<S, T::Real>; 2] {
        prefetch_elements(from.wrapping_offset(ahead), 2 * S::LANES);
        // SAFETY: passed on from the caller.
        unsafe { Vector::load_two(isa, from) }
    }

    /// The dot products of the rows from `row` on with the columns `first + j * apart`. Those past
    /// the end repeat the last, and are not stored.
    #[inline(always)]
    unsafe fn dots<S: Simd, const ROWS: usize, const COLUMNS: usize>(
        &self,
        isa: S,
        row: usize,
        first: usize,
        apart: usize,
    ) {
        let mut rows = [std::ptr::null::<T::Real>(); ROWS];
        for i in 0..ROWS {
            rows[i] = self.a.at((row + i).min(self.rows - 1), 0);
        }
        let mut columns = [std::ptr::null::<T>(); COLUMNS];
        for j in 0..COLUMNS {
            columns[j] = self.b.at(0, (first + j * apart).min(self.columns - 1));
        }
        let zero = Vector::splat(isa, T::Real::ZERO);
        let (mut sums, mut depth) = ([[zero; COLUMNS]; ROWS], 0);
        // SAFETY: every index is below `self.depth`, `self.rows` or `self.columns`.
        unsafe {
            if const { ROWS == 1 } {
                while depth + 2 * S::LANES <= self.depth {
                    let ahead = Self::ahead(depth, self.depth, self.b.across, Self::LEAD);
                    let left = Vector::load_two(isa, rows[0].add(depth));
                    for j in 0..COLUMNS {
                        let right = Self::fetch(isa, columns[j].add(depth), ahead);
                        let sum = sums[0][j].plus_product(left[0], right[0]);
                        sums[0][j] = sum.plus_product(left[1], right[1]);
                    }
                    depth += 2 * S::LANES;
                }
            }
            while depth + S::LANES <= self.depth {
                let mut right = [zero; COLUMNS];
                for j in 0..COLUMNS {
                    if const { ROWS > 1 } {
                        prefetch(columns[j].add(depth).wrapping_offset(self.b.across));
                    }
                    right[j] = Vector::load(isa, columns[j].add(depth));
                }
                for i in 0..ROWS {
                    let left = Vector::load(isa, rows[i].add(depth));
                    for j in 0..COLUMNS {
                        sums[i][j] = sums[i][j].plus_product(left, right[j]);
                    }
                }
                depth += S::LANES;
            }
            // Lane `i` of each column is a sum for row `i % ROWS`.
            let mut lanes = MaybeUninit::<[[T::Real; MOST_LANES]; COLUMNS]>::uninit();
            let lanes = lanes.as_mut_ptr().cast::<[T::Real; MOST_LANES]>();
            for j in 0..COLUMNS {
                let to = lanes.add(j).cast::<T::Real>();
                if const { ROWS == DOT_ROWS && S::LANES >= DOT_ROWS } {
                    let even = sums[0][j].halved_with(sums[2][j]);
                    even.halved_with(sums[1][j].halved_with(sums[3][j])).store(isa, to);
                } else {
                    for i in 0..ROWS {
                        *to.add(i) = sums[i][j].total(isa);
                    }
                }
            }
            for j in 0..COLUMNS {
                let (column, totals) = (first + j * apart, lanes.add(j).cast::<T::Real>());
                if column >= self.columns {
                    break;
                }
                if const { ROWS == DOT_ROWS && S::LANES >= DOT_ROWS } {
                    halve_to(std::slice::from_raw_parts_mut(totals, S::LANES), ROWS);
                }
                for i in 0..if ROWS == 1 { 1 } else { ROWS.min(self.rows - row) } {
                    let mut sum = *totals.add(i);
                    for depth in depth..self.depth {
                        let (left, right) = (*rows[i].add(depth), read(columns[j].add(depth)));
                        sum = plus_product_of::<S, _>(sum, left, right);
                    }
                    let to = self.sums.at::<T::Real>(row + i, 0).add(column);
                    *to = *to + sum;
                }
            }
        }
    }

    /// Adds the `COUNT` rows `first + i * apart` of `b` to every row of sums, one after the other.
    #[inline(always)]
    unsafe fn add_rows<S: Simd, const ROWS: usize, const COUNT: usize>(
        &self,
        isa: S,
        first: usize,
        apart: usize,
    ) {
        let mut weights = [[T::Real::ZERO; COUNT]; ROWS];
        let weights = &mut weights[..if ROWS == 1 { 1 } else { self.rows }];
        let mut rows = [std::ptr::null::<T>(); COUNT];
        // SAFETY: the rows exist.
        unsafe {
            for i in 0..COUNT {
                rows[i] = self.b.at(first + i * apart, 0);
                for row in 0..weights.len() {
                    weights[row][i] = *self.a.at::<T::Real>(row, 0).add(first + i * apart);
                }
            }
            // Each sum is one long chain, so several go side by side.
            let whole = if const { ROWS == 1 } {
                let column = self.add_to_one(isa.double(), &rows, &weights[0]);
                self.add_to_each(isa, column, &rows, weights)
            } else if const { Self::IS_WIDE } {
                self.add_to_each(isa, 0, &rows, weights)
            } else {
                self.add_to_each(isa.double(), 0, &rows, weights)
            };
            for column in whole..self.columns {
                for row in 0..weights.len() {
                    let to = self.sums.at::<T::Real>(row, 0).add(column);
                    let mut sum = *to;
                    for i in 0..COUNT {
                        let right = read(rows[i].add(column));
                        sum = plus_product_of::<S, _>(sum, weights[row][i], right);
                    }
                    *to = sum;
                }
            }
        }
    }

    /// Adds whole pairs of vectors of `rows` to the only row of sums, and says where they end.
    #[inline(always)]
    unsafe fn add_to_one<S: Simd, const COUNT: usize>(
        &self,
        isa: S,
        rows: &[*const T; COUNT],
        weights: &[T::Real; COUNT],
    ) -> usize {
        let mut column = 0;
        while column + 2 * S::LANES <= self.columns {
            let ahead = Self::ahead(column, self.columns, self.b.down, Self::LEAD);
            // SAFETY: these columns exist.
            unsafe {
                let to = self.sums.ptr.cast::<T::Real>().add(column);
                let [mut first, mut second] = Vector::load_two(isa, to);
                for i in 0..COUNT {
                    let left = Vector::splat(isa, weights[i]);
                    let right = Self::fetch(isa, rows[i].add(column), ahead);
                    first = first.plus_product(left, right[0]);
                    second = second.plus_product(left, right[1]);
                }
                first.store(isa, to);
                second.store(isa, to.add(S::LANES));
            }
            column += 2 * S::LANES;
        }
        column
    }

    /// Adds the whole vectors of `rows`, from `column` on, and says where they end.
    #[inline(always)]
    unsafe fn add_to_each<S: Simd, const COUNT: usize>(
        &self,
        isa: S,
        mut column: usize,
        rows: &[*const T; COUNT],
        weights: &[[T::Real; COUNT]],
    ) -> usize {
        while column + S::LANES <= self.columns {
            let mut right = [Vector::splat(isa, T::Real::ZERO); COUNT];
            let ahead =
                Self::ahead(column, self.columns, self.b.down, self.bytes_ahead.max(Self::LEAD));
            // SAFETY: these columns exist.
            unsafe {
                for i in 0..COUNT {
                    prefetch_elements(rows[i].add(column).wrapping_offset(ahead), S::LANES);
                    right[i] = Vector::load(isa, rows[i].add(column));
                }
                let mut to = self.sums.ptr.cast::<T::Real>().add(column);
                for row in 0..weights.len() {
                    let mut sum = Vector::load(isa, to);
                    for i in 0..COUNT {
                        sum = sum.plus_product(Vector::splat(isa, weights[row][i]), right[i]);
                    }
                    sum.store(isa, to);
                    to = to.wrapping_offset(self.sums.down);
                }
            }
            column += S::LANES;
        }
        column
    }
}

/// Makes up for the order in which [`Vector::load_two`] deals a matrix out: puts the row in that
/// order before dot products, or the sums of rows back in theirs. Running it requires `len` valid
/// elements.
pub struct Reorder<C> {
    pub first: *mut C,
    pub len: usize,
}

impl<C: Float> Task for Reorder<C> {
    type Shared = ();
    type Own = Form;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S, _: &(), form: Form) {
        // SAFETY: passed on from the caller.
        let elements = unsafe { std::slice::from_raw_parts_mut(self.first, self.len) };
        let mut old = [C::ZERO; 128];
        if form == Form::Columns {
            for block in elements.chunks_exact_mut(2 * S::LANES) {
                old[..2 * S::LANES].copy_from_slice(block);
                for i in 0..S::LANES {
                    (block[i], block[S::LANES + i]) = (old[2 * i], old[2 * i + 1]);
                }
            }
        } else {
            let lanes = S::Double::LANES;
            for block in elements.chunks_exact_mut(2 * lanes) {
                old[..2 * lanes].copy_from_slice(block);
                for i in 0..lanes {
                    (block[2 * i], block[2 * i + 1]) = (old[i], old[lanes + i]);
                }
            }
        }
    }
}
