//! A few rows times a large matrix, as when a model takes a few tokens at once.
//!
//! Packing the matrix would take longer than the arithmetic. So it is read once, where it lies and
//! in its own type, and each part of it meets all the rows while it is in the first-level cache.

use super::convert::convert;
use super::matvec::{Finish, Form, UNIT};
use super::vector::{Vector, plus_product_of, read};
use crate::cpu::cache::prefetch;
use crate::cpu::{isa::Supported, pool, scratch::with_scratch};
use crate::products::{Matrix, Product};
use crate::{ComputesIn, Element, Float};
use std::marker::PhantomData;
use tensor_ir::lanes::{Simd, Task};

/// With more rows, packing pays.
const MOST_ROWS: usize = 16;
/// The elements that the buffers for the rows and for their sums hold, each, unless that would
/// leave a row fewer than 1024.
const BUFFER: usize = 6 << 10;
/// Elements between the rows of a buffer, which keep them out of each other's cache sets.
const PADDING: usize = 16;

/// The form of `b`, if this module is the quickest for `product`.
pub fn form_of(&Product { m, n, k, b, .. }: &Product) -> Option<Form> {
    // The smaller the matrix, the nearer the cache that it is packed from.
    let most_rows = match n * k {
        ..0x4000 => 0,
        0x4000..0x8_0000 => MOST_ROWS / 2,
        _ => MOST_ROWS,
    };
    match (b.down, b.across) {
        _ if m > most_rows => None,
        // Each dot product ends with a sum across lanes, which only long columns repay.
        (1, _) => (k >= 32 * m.max(DOT_ROWS)).then_some(Form::Columns),
        (_, 1) => (n >= 2 * UNIT).then_some(Form::Rows),
        _ => None,
    }
}

/// # Safety
/// `product` upholds its invariants for these types, and has this form.
pub unsafe fn run<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float>(
    isa: Supported,
    product: &Product,
    form: Form,
) {
    let Product { m, n, k, .. } = *product;
    let nanoseconds = super::estimate(product, (8 * m).min(32));
    let longest = (BUFFER / m).max(1024);
    let wanted = form.pieces(nanoseconds).div_ceil(product.count());
    let width = n.div_ceil(n.div_ceil(longest).next_multiple_of(wanted)).next_multiple_of(UNIT);
    // Only this cut affects the bits.
    let depth = k.div_ceil(k.div_ceil(longest)).next_multiple_of(UNIT);
    let (across, sums_len) = (n.div_ceil(width), m * (width + PADDING));
    let (alpha, beta) = (C::Real::from_f64(product.alpha), C::Real::from_f64(product.beta));
    pool::share(product.count() * across, nanoseconds, &|pieces| {
        with_scratch((sums_len + m * (depth + PADDING)) * size_of::<C::Real>(), |scratch| {
            let scratch = scratch.cast::<C::Real>();
            let sums = Matrix::rows(scratch, width + PADDING);
            let left = Matrix::rows(scratch.wrapping_add(sums_len), depth + PADDING);
            for piece in pieces {
                let [a, b, c] = product.matrices::<A, B, C>(piece / across);
                let column = piece % across * width;
                let columns = width.min(n - column);
                // SAFETY: the pieces lie within the product and share no element of `c`, and each
                // buffer is filled before it is read.
                unsafe {
                    scratch.write_bytes(0, sums_len);
                    for start in (0..k).step_by(depth) {
                        let (depth, b) = (depth.min(k - start), b.from::<B>(start, column));
                        convert::<A, C::Real>(isa, [m, depth], a.from::<A>(0, start), left);
                        let element = PhantomData::<B>;
                        let terms = Terms { a: left, b, sums, rows: m, columns, depth, element };
                        isa.enter(&terms, &(), form);
                    }
                    for row in 0..m {
                        let (sums, c) = (sums.from::<C::Real>(row, 0), c.from::<C>(row, column));
                        isa.enter(&Finish::<C> { sums, slabs: 1, c, alpha, beta }, &(), columns);
                    }
                }
            }
        });
    });
}

/// Adds `a` times `b`, which holds `T`s, to `sums`. Running it requires all three to be valid, and
/// the rows of `a` and `sums` to be adjacent elements of the compute type.
struct Terms<T> {
    a: Matrix,
    b: Matrix,
    sums: Matrix,
    rows: usize,
    columns: usize,
    depth: usize,
    element: PhantomData<T>,
}

/// The rows of `a` whose dot products are computed together.
const DOT_ROWS: usize = 4;
/// The most columns of `b` whose dot products are.
const DOT_COLUMNS: usize = 3;
/// The rows of `b` that stay in registers while they are added to each row of sums.
const HELD_ROWS: usize = 6;

impl<T: Float> Task for Terms<T> {
    type Shared = ();
    type Own = Form;
    type Output = ();

    /// As for one row, the columns or rows that go together are far apart.
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), form: Form) {
        // SAFETY: each call starts within `rows`, `columns` and `depth`.
        unsafe {
            if form == Form::Columns {
                let apart = self.columns.div_ceil(Self::COLUMNS);
                for first in 0..apart {
                    for group in 0..self.rows.div_ceil(DOT_ROWS) {
                        self.dots(isa, group * DOT_ROWS, first, apart);
                    }
                }
            } else {
                let apart = self.depth / HELD_ROWS;
                for first in 0..apart {
                    self.add_rows::<S, HELD_ROWS>(isa, first, apart);
                }
                for term in apart * HELD_ROWS..self.depth {
                    self.add_rows::<S, 1>(isa, term, 0);
                }
            }
        }
    }
}

#[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
impl<T: Float> Terms<T> {
    /// A vector of `f64` takes two registers.
    const IS_WIDE: bool = size_of::<T>() == 8;
    const COLUMNS: usize = if Self::IS_WIDE { 1 } else { DOT_COLUMNS };

    /// The dot products of the rows from `row` on with the columns `first + j * apart`. Those past
    /// the end repeat the last, and are not stored.
    #[inline(always)]
    unsafe fn dots<S: Simd>(&self, isa: S, row: usize, first: usize, apart: usize) {
        let mut rows = [std::ptr::null::<T::Real>(); DOT_ROWS];
        for i in 0..DOT_ROWS {
            rows[i] = self.a.at((row + i).min(self.rows - 1), 0);
        }
        let mut columns = [std::ptr::null::<T>(); DOT_COLUMNS];
        for j in 0..Self::COLUMNS {
            columns[j] = self.b.at(0, (first + j * apart).min(self.columns - 1));
        }
        let zero = Vector::splat(isa, T::Real::ZERO);
        let (mut sums, mut depth) = ([[zero; DOT_COLUMNS]; DOT_ROWS], 0);
        // SAFETY: every index is below `self.depth`, `self.rows` or `self.columns`.
        unsafe {
            while depth + S::LANES <= self.depth {
                let mut right = [zero; DOT_COLUMNS];
                for j in 0..Self::COLUMNS {
                    prefetch(columns[j].add(depth).wrapping_offset(self.b.across));
                    right[j] = Vector::load(isa, columns[j].add(depth));
                }
                for i in 0..DOT_ROWS {
                    let left = Vector::load(isa, rows[i].add(depth));
                    for j in 0..Self::COLUMNS {
                        sums[i][j] = sums[i][j].plus_product(left, right[j]);
                    }
                }
                depth += S::LANES;
            }
            let mut totals = [[T::Real::ZERO; DOT_COLUMNS]; DOT_ROWS];
            for i in 0..DOT_ROWS {
                for j in 0..Self::COLUMNS {
                    totals[i][j] = sums[i][j].total(isa);
                }
            }
            for i in 0..DOT_ROWS.min(self.rows - row) {
                for j in 0..Self::COLUMNS.min((self.columns - first).div_ceil(apart)) {
                    let mut sum = totals[i][j];
                    for depth in depth..self.depth {
                        let (left, right) = (*rows[i].add(depth), read(columns[j].add(depth)));
                        sum = plus_product_of::<S, _>(sum, left, right);
                    }
                    let to = self.sums.at::<T::Real>(row + i, first + j * apart);
                    *to = *to + sum;
                }
            }
        }
    }

    /// Adds the `COUNT` rows `first + i * apart` of `b` to every row of sums, one after the other.
    #[inline(always)]
    unsafe fn add_rows<S: Simd, const COUNT: usize>(&self, isa: S, first: usize, apart: usize) {
        let mut weights = [[T::Real::ZERO; COUNT]; MOST_ROWS];
        let mut rows = [std::ptr::null::<T>(); COUNT];
        // SAFETY: the rows exist.
        unsafe {
            for i in 0..COUNT {
                rows[i] = self.b.at(first + i * apart, 0);
                for row in 0..self.rows {
                    weights[row][i] = *self.a.at(row, first + i * apart);
                }
            }
            let weights = &weights[..self.rows];
            let whole = if Self::IS_WIDE {
                self.add_lanes(isa, &rows, weights)
            } else {
                self.add_lanes(isa.double(), &rows, weights)
            };
            for column in whole..self.columns {
                for row in 0..self.rows {
                    let sum = self.sums.at::<T::Real>(row, column);
                    for i in 0..COUNT {
                        let right = read(rows[i].add(column));
                        *sum = plus_product_of::<S, _>(*sum, weights[row][i], right);
                    }
                }
            }
        }
    }

    /// Adds the whole vectors of `rows`, and says where they end.
    #[inline(always)]
    unsafe fn add_lanes<S: Simd, const COUNT: usize>(
        &self,
        isa: S,
        rows: &[*const T; COUNT],
        weights: &[[T::Real; COUNT]],
    ) -> usize {
        let mut column = 0;
        while column + S::LANES <= self.columns {
            let mut right = [Vector::splat(isa, T::Real::ZERO); COUNT];
            let ahead = super::matvec::ahead::<T>(column, self.columns, self.b.down);
            // SAFETY: these columns exist.
            unsafe {
                for i in 0..COUNT {
                    prefetch(rows[i].add(column).wrapping_offset(ahead));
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
