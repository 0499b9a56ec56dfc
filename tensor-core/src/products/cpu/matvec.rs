//! A row times a matrix, which is read once, where it lies and in its own type.

use super::convert::convert;
use super::vector::{Vector, finish, is_dealt, plus_product_of, read};
use crate::cpu::cache::{CACHE_LINE, prefetch};
use crate::cpu::{isa::Supported, pool, scratch::with_scratch};
use crate::products::{Matrix, Product};
use crate::{ComputesIn, Element, Float};
use std::marker::PhantomData;
use std::ops::Range;
use tensor_ir::lanes::{Simd, Task};

/// The most results, and the most terms of each, that one call of a loop takes.
const MOST: usize = 4096;
/// Pieces are whole cache lines of any type.
pub const UNIT: usize = 32;
/// The columns or rows that are read side by side. They may all fall in one set of a cache
/// of eight ways.
const STREAMS: usize = 6;

/// Which way the matrix lies in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Each column is adjacent elements, and each result a dot product.
    Columns,
    /// Each row is, and the result is a weighted sum of them.
    Rows,
}

impl Form {
    /// The form of `b`, if this module can compute `product`.
    pub fn of(&Product { m, n, k, b, .. }: &Product) -> Option<Self> {
        match (m, b.down == 1, b.across == 1) {
            (1, true, _) if k > 1 => Some(Self::Columns),
            (1, _, is_by_rows) if is_by_rows || n == 1 => Some(Self::Rows),
            _ => None,
        }
    }

    /// How many pieces work of this size should have. Cutting rows shortens the runs of adjacent
    /// memory, so they are cut no more than they must be.
    pub fn pieces(self, nanoseconds: usize) -> usize {
        match self {
            Self::Columns => pool::pieces(nanoseconds),
            Self::Rows => pool::pieces(nanoseconds).min(pool::threads()),
        }
    }
}

/// How far beyond `position` a stream asks for memory, if it reads runs of `len` elements that
/// start `stride` apart.
#[inline(always)]
pub fn ahead<T>(position: usize, len: usize, stride: isize) -> isize {
    let ahead = (256 / size_of::<T>()).min(len);
    if position + ahead < len {
        ahead as isize
    } else {
        stride.wrapping_sub((len - ahead) as isize)
    }
}

/// # Safety
/// `product` upholds its invariants for these types, and has this form.
pub unsafe fn run<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float>(
    isa: Supported,
    product: &Product,
    form: Form,
) {
    let Product { n, k, .. } = *product;
    let (count, slabs) = (product.count(), slabs::<B>(product, form));
    let nanoseconds = super::estimate(product, 16 / size_of::<B>());
    let wanted = form.pieces(nanoseconds);
    let parts = n.div_ceil(MOST).next_multiple_of(wanted.div_ceil(count * slabs));
    let width = n.div_ceil(parts).next_multiple_of(UNIT);
    let across = n.div_ceil(width);
    let columns_of = |piece: usize| piece % across * width..n.min((piece % across + 1) * width);
    let (alpha, beta) = (C::Real::from_f64(product.alpha), C::Real::from_f64(product.beta));
    let size = size_of::<C::Real>();

    if slabs == 1 {
        return pool::share(count * across, nanoseconds, &|pieces| {
            with_scratch(width * size, |scratch| {
                let sums = Matrix::rows(scratch, width);
                for piece in pieces {
                    let ([a, b, c], columns) =
                        (product.matrices::<A, B, C>(piece / across), columns_of(piece));
                    let (b, c) = (b.from::<B>(0, columns.start), c.from::<C>(0, columns.start));
                    // SAFETY: the pieces lie within the product and share no element of `c`.
                    unsafe {
                        sum::<A, B, C::Real>(isa, form, [a, b, sums], 0..k, columns.len());
                        isa.enter(&Finish::<C> { sums, slabs, c, alpha, beta }, &(), columns.len());
                    }
                }
            });
        });
    }
    with_scratch(slabs * across * width * size, |scratch| {
        let (sums, depth) = (Matrix::rows(scratch, across * width), k.div_ceil(slabs));
        pool::share(slabs * across, nanoseconds, &|pieces| {
            for piece in pieces {
                let (slab, columns) = (piece / across, columns_of(piece));
                let (b, sums) = (
                    product.b.from::<B>(0, columns.start),
                    sums.from::<C::Real>(slab, columns.start),
                );
                let terms = slab * depth..k.min((slab + 1) * depth);
                // SAFETY: the pieces lie within the product and share no element of the scratch.
                unsafe {
                    sum::<A, B, C::Real>(isa, form, [product.a, b, sums], terms, columns.len())
                };
            }
        });
        // SAFETY: every slab has written its sums.
        unsafe { isa.enter(&Finish::<C> { sums, slabs, c: product.c, alpha, beta }, &(), n) };
    });
}

/// How many parts of `k` are summed apart and then added, so that threads can share a narrow
/// matrix without cutting its rows. It affects the bits, so it depends on the shape alone.
fn slabs<T>(product: &Product, form: Form) -> usize {
    const LEAST_BYTES: usize = 128 << 10;
    const LEAST_DEPTH: usize = 64;
    let Product { n, k, .. } = *product;
    if !product.batch.is_empty() || n > if form == Form::Rows { MOST } else { UNIT } {
        return 1;
    }
    let possible = (n * k * size_of::<T>() / LEAST_BYTES).min(k / LEAST_DEPTH);
    1 << possible.clamp(1, 8).ilog2()
}

/// Sets `columns` of `sums` to the sum of some `terms` of the row `a` times `b`.
///
/// # Safety
/// All three are valid over those, and `sums` is adjacent elements of the compute type.
unsafe fn sum<A: ComputesIn<C>, B: ComputesIn<C>, C: Float>(
    isa: Supported,
    form: Form,
    [a, b, sums]: [Matrix; 3],
    terms: Range<usize>,
    columns: usize,
) {
    let deals_row = is_dealt::<B>() && form == Form::Columns;
    let buffers_row = size_of::<A>() != size_of::<C>() || a.across != 1 || deals_row;
    let buffer_len = if buffers_row { terms.len().min(MOST) } else { 0 };
    // SAFETY: each step stays within `terms`, and fills the buffer before it is read.
    with_scratch(buffer_len * size_of::<C>(), |scratch| unsafe {
        let (buffer, sums) = (Matrix::rows(scratch, MOST), sums.at::<C>(0, 0));
        sums.write_bytes(0, columns);
        for start in terms.clone().step_by(MOST) {
            let (depth, mut a) = (MOST.min(terms.end - start), a.from::<A>(0, start));
            if buffers_row {
                convert::<A, C>(isa, [1, depth], a, buffer);
                a = buffer;
            }
            if deals_row {
                isa.enter(&Reorder { first: a.at::<C>(0, 0), len: depth }, &(), form);
            }
            let (row, b) = (a.ptr.cast(), b.from::<B>(start, 0));
            isa.enter(
                &Terms::<B> { row, b, sums, depth, columns, element: PhantomData },
                &(),
                form,
            );
        }
        if is_dealt::<B>() && form == Form::Rows {
            isa.enter(&Reorder { first: sums, len: columns }, &(), form);
        }
    });
}

/// Makes up for the order in which [`Vector::load_two`] deals a matrix out: puts the row in that
/// order before dot products, or the sums of rows back in theirs. Running it requires `len` valid
/// elements.
struct Reorder<C> {
    first: *mut C,
    len: usize,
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

/// Adds `row` times `b` to `sums`. Running it requires all three to be valid.
struct Terms<T: Float> {
    row: *const T::Real,
    b: Matrix,
    sums: *mut T::Real,
    depth: usize,
    columns: usize,
    element: PhantomData<T>,
}

impl<T: Float> Task for Terms<T> {
    type Shared = ();
    type Own = Form;
    type Output = ();

    /// The columns or rows that go together are far apart, so that each of the streams runs on
    /// through memory from one call to the next.
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), form: Form) {
        // SAFETY: each call stays within `depth` and `columns`.
        unsafe {
            if form == Form::Columns {
                let apart = self.columns.div_ceil(STREAMS);
                for first in 0..apart {
                    self.dots(isa, first, apart);
                }
            } else {
                let apart = self.depth / STREAMS;
                for first in 0..apart {
                    self.add_rows::<S, STREAMS>(isa, first, apart);
                }
                for row in apart * STREAMS..self.depth {
                    self.add_rows::<S, 1>(isa, row, 0);
                }
            }
        }
    }
}

#[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
impl<T: Float> Terms<T> {
    /// [`Vector::load_two`], which also asks for as many elements `ahead`.
    #[inline(always)]
    unsafe fn fetch<S: Simd>(isa: S, from: *const T, ahead: isize) -> [Vector<S, T::Real>; 2] {
        for line in 0..(2 * S::LANES * size_of::<T>()).div_ceil(CACHE_LINE) {
            prefetch(from.wrapping_offset(ahead).wrapping_byte_add(line * CACHE_LINE));
        }
        // SAFETY: passed on from the caller.
        unsafe { Vector::load_two(isa, from) }
    }

    /// The dot products of the columns `first + i * apart`. Those past the end are not stored.
    #[inline(always)]
    unsafe fn dots<S: Simd>(&self, isa: S, first: usize, apart: usize) {
        let mut columns = [std::ptr::null::<T>(); STREAMS];
        for i in 0..STREAMS {
            columns[i] = self.b.at(0, (first + i * apart).min(self.columns - 1));
        }
        let mut sums = [Vector::splat(isa, T::Real::ZERO); STREAMS];
        let mut totals = [T::Real::ZERO; STREAMS];
        let mut depth = 0;
        // SAFETY: every index is below `self.depth` or `self.columns`.
        unsafe {
            while depth + 2 * S::LANES <= self.depth {
                let ahead = ahead::<T>(depth, self.depth, self.b.across);
                let left = Vector::load_two(isa, self.row.add(depth));
                for i in 0..STREAMS {
                    let right = Self::fetch(isa, columns[i].add(depth), ahead);
                    sums[i] =
                        sums[i].plus_product(left[0], right[0]).plus_product(left[1], right[1]);
                }
                depth += 2 * S::LANES;
            }
            if depth + S::LANES <= self.depth {
                let left = Vector::load(isa, self.row.add(depth));
                for i in 0..STREAMS {
                    sums[i] = sums[i].plus_product(left, Vector::load(isa, columns[i].add(depth)));
                }
                depth += S::LANES;
            }
            for i in 0..STREAMS {
                totals[i] = sums[i].total(isa);
            }
            for i in 0..STREAMS {
                let column = first + i * apart;
                if column >= self.columns {
                    break;
                }
                let mut sum = totals[i];
                for depth in depth..self.depth {
                    let (left, right) = (*self.row.add(depth), read(columns[i].add(depth)));
                    sum = plus_product_of::<S, _>(sum, left, right);
                }
                *self.sums.add(column) = *self.sums.add(column) + sum;
            }
        }
    }

    /// Adds the `COUNT` rows `first + i * apart` to the sums, one after the other.
    #[inline(always)]
    unsafe fn add_rows<S: Simd, const COUNT: usize>(&self, isa: S, first: usize, apart: usize) {
        let mut rows = [std::ptr::null::<T>(); COUNT];
        let mut weights = [T::Real::ZERO; COUNT];
        // SAFETY: the rows exist.
        unsafe {
            for i in 0..COUNT {
                rows[i] = self.b.at(first + i * apart, 0);
                weights[i] = *self.row.add(first + i * apart);
            }
            // Each sum is one long chain, so several go side by side.
            let (wide, lanes, mut column) = (isa.double(), S::Double::LANES, 0);
            while column + 2 * lanes <= self.columns {
                let ahead = ahead::<T>(column, self.columns, self.b.down);
                let mut sums = Vector::load_two(wide, self.sums.add(column));
                for i in 0..COUNT {
                    let left = Vector::splat(wide, weights[i]);
                    let right = Self::fetch(wide, rows[i].add(column), ahead);
                    sums = [
                        sums[0].plus_product(left, right[0]),
                        sums[1].plus_product(left, right[1]),
                    ];
                }
                sums[0].store(wide, self.sums.add(column));
                sums[1].store(wide, self.sums.add(column + lanes));
                column += 2 * lanes;
            }
            while column + S::LANES <= self.columns {
                let mut sum = Vector::load(isa, self.sums.add(column));
                for i in 0..COUNT {
                    let right = Vector::load(isa, rows[i].add(column));
                    sum = sum.plus_product(Vector::splat(isa, weights[i]), right);
                }
                sum.store(isa, self.sums.add(column));
                column += S::LANES;
            }
            for column in column..self.columns {
                let mut sum = *self.sums.add(column);
                for i in 0..COUNT {
                    sum = plus_product_of::<S, _>(sum, weights[i], read(rows[i].add(column)));
                }
                *self.sums.add(column) = sum;
            }
        }
    }
}

/// Sets some elements of the row `c` to `alpha * sum + beta * c`, where `sum` is the total of the
/// rows of `sums`. Running it requires them to be valid.
pub struct Finish<T: Float> {
    pub sums: Matrix,
    pub slabs: usize,
    pub c: Matrix,
    pub alpha: T::Real,
    pub beta: T::Real,
}

impl<T: Float> Task for Finish<T> {
    type Shared = ();
    type Own = usize;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), columns: usize) {
        let Self { sums, slabs, c, alpha, beta } = *self;
        let mut column = 0;
        // SAFETY: every index is below `columns` or `slabs`.
        unsafe {
            while c.across == 1 && column + S::LANES <= columns {
                let mut sum = Vector::load(isa, sums.at::<T::Real>(0, column));
                for slab in 1..slabs {
                    sum = sum.plus(Vector::load(isa, sums.at::<T::Real>(slab, column)));
                }
                let (to, mut value) = (c.at::<T>(0, column), Vector::splat(isa, alpha).times(sum));
                if beta != T::Real::ZERO {
                    value = value.plus(Vector::splat(isa, beta).times(Vector::load(isa, to)));
                }
                value.store(isa, to);
                column += S::LANES;
            }
            for column in column..columns {
                let mut sum = *sums.at::<T::Real>(0, column);
                for slab in 1..slabs {
                    sum = sum + *sums.at::<T::Real>(slab, column);
                }
                finish(c.at::<T>(0, column), alpha, sum, beta);
            }
        }
    }
}
