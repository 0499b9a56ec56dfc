//! One row or a few times a matrix, as when a model takes a few tokens at once.
//!
//! Packing the matrix would take longer than the arithmetic. So it is read once, where it lies and
//! in its own type, by the loops of [`terms`](super::terms).

use super::convert::convert;
use super::slabs::Finish;
use super::terms::{DOT_ROWS, Form, MOST_ROWS, Reorder, Terms};
use crate::cpu::cache::CACHE_LINE;
use crate::cpu::vector::is_dealt;
use crate::cpu::{Tuning, isa::Supported, pool, scratch::with_scratch};
use crate::products::{Matrix, Product};
use crate::{ComputesIn, Float};
use std::marker::PhantomData;
use std::ops::Range;

/// Pieces are whole cache lines of any type.
const UNIT: usize = 32;
/// For one row, the most terms and the most sums that one call of a loop takes. Long runs of the
/// matrix stream best, and this many stay in the second-level cache.
const LONGEST: usize = 32 << 10;
/// For several rows, the same of all of them together, which stay in the first-level cache.
const BUFFER: usize = 6 << 10;
/// The fewest that this leaves each row, in the two forms.
const SHORTEST: [usize; 2] = [512, 1024];
/// Each piece buffers `a` again, so pieces are not made narrower than this just to even out threads.
const LEAST_WIDTH: usize = 256;
/// Elements between the rows of a buffer, which keep them out of each other's cache sets.
const PADDING: usize = 16;

/// A matrix whose runs of adjacent elements are shorter than a cache line of its compute type is
/// transposed `TURNED` elements at a time, if it has at least `MANY_RUNS` of them.
const MANY_RUNS: usize = 128;
const TURNED: usize = 4 << 10;

/// The form of `b`, if this module is the quickest for a product of these lengths.
pub fn form_of([m, n, k]: [usize; 3], b: Matrix) -> Option<Form> {
    // The smaller the matrix, the nearer the cache that it is packed from.
    let most_rows = match n * k {
        ..0x4000 => 1,
        0x4000..0x8_0000 => MOST_ROWS / 2,
        _ => MOST_ROWS,
    };
    match (m, b.down, b.across) {
        _ if m > most_rows => None,
        (1, 1, _) if k > 1 => Some(Form::Columns),
        (1, _, across) => (across == 1 || n == 1).then_some(Form::Rows),
        // Each dot product ends with a sum across lanes, which only long columns repay.
        (_, 1, _) => (k >= 32 * m.max(DOT_ROWS)).then_some(Form::Columns),
        (_, _, across) => (across == 1 && n >= 2 * UNIT).then_some(Form::Rows),
    }
}

/// How a product is cut up. `slabs` and `depth` affect the bits, so they ignore the threads.
#[derive(Clone, Copy)]
struct Cuts {
    /// That of `b` as the loops get it.
    form: Form,
    /// The shape of the buffer for a transposed part of `b`, if it needs one.
    turned: Option<[usize; 2]>,
    /// The parts of `k` that are summed apart and then added, so that threads can share one row
    /// times a narrow matrix without cutting the rows of that.
    slabs: usize,
    /// The terms that one call of a loop takes.
    depth: usize,
    /// The columns of a piece.
    width: usize,
    buffers_a: bool,
    /// Whether the loops read `b` in the order that [`Reorder`] makes up for.
    is_dealt: bool,
}

impl Cuts {
    fn new<A, B: Float>(product: &Product, form: Form, nanoseconds: usize) -> Self {
        const LEAST_SLAB_BYTES: usize = 128 << 10;
        const LEAST_SLAB_DEPTH: usize = 64;
        let Product { m, n, k, a, .. } = *product;
        let (pieces, threads) = (pool::pieces(nanoseconds), pool::participants(nanoseconds));
        let (run, runs, other) = match form {
            Form::Columns => (k, n, Form::Rows),
            Form::Rows => (n, k, Form::Columns),
        };
        let turns =
            m == 1 && (2..CACHE_LINE / size_of::<B::Real>()).contains(&run) && runs >= MANY_RUNS;
        let (form, longest) = match m {
            1 if turns => (other, TURNED / run),
            1 => (form, LONGEST),
            _ if form == Form::Columns => (form, (BUFFER / m).max(SHORTEST[0])),
            _ => (form, (BUFFER / m).max(SHORTEST[1])),
        };
        // Cutting rows shortens the runs of adjacent memory, so they are cut no more than they
        // must be.
        let (narrow, most_pieces) = match form {
            Form::Columns => (UNIT, (n / LEAST_WIDTH).max(1).next_multiple_of(threads)),
            Form::Rows => (BUFFER, threads),
        };
        let possible = (n * k * size_of::<B>() / LEAST_SLAB_BYTES).min(k / LEAST_SLAB_DEPTH);
        let has_slabs = m == 1 && n <= narrow && product.batch.is_empty();
        let slabs = if has_slabs { 1 << possible.clamp(1, 8).ilog2() } else { 1 };
        let wanted = pieces.min(most_pieces).div_ceil(product.count() * slabs);
        let (terms, is_dealt) = (k.div_ceil(slabs), m == 1 && is_dealt::<B>());
        let depth = terms.div_ceil(terms.div_ceil(longest)).next_multiple_of(UNIT);
        let width = n.div_ceil(n.div_ceil(longest).next_multiple_of(wanted)).next_multiple_of(UNIT);
        Self {
            form,
            turned: turns
                .then_some([run, PADDING + if form == Form::Rows { width } else { depth }]),
            slabs,
            depth,
            width,
            buffers_a: m > 1
                || size_of::<A>() != size_of::<B::Real>()
                || a.across != 1
                || (is_dealt && form == Form::Columns),
            is_dealt,
        }
    }

    /// Sets `rows` by `columns` of `sums` to the sum of some `terms` of `a` times `b`.
    ///
    /// # Safety
    /// All three are valid over those, and so is `buffer` over `depth` if `a` needs it. The rows of
    /// `sums` and `buffer` are adjacent elements of `C`. `spare` has room for any [`turned`](Self::turned) part.
    unsafe fn sum<A: ComputesIn<C>, B: ComputesIn<C>, C: Float>(
        &self,
        isa: Supported,
        [a, b, sums, buffer]: [Matrix; 4],
        spare: *mut u8,
        [rows, columns]: [usize; 2],
        terms: Range<usize>,
    ) {
        let reorders = |form: Form| const { is_dealt::<B>() } && self.is_dealt && self.form == form;
        // SAFETY: each step stays within `terms`, and fills the buffer before it is read.
        unsafe {
            (0..rows).for_each(|row| sums.at::<C>(row, 0).write_bytes(0, columns));
            for start in terms.clone().step_by(self.depth) {
                let depth = self.depth.min(terms.end - start);
                let (mut a, mut b) = (a.from::<A>(0, start), b.from::<B>(start, 0));
                if let Some([_, pitch]) = self.turned {
                    let runs = Matrix::rows(spare, pitch);
                    let copy = if self.form == Form::Rows { runs } else { runs.t() };
                    convert::<B, B>(isa, [depth, columns], b, copy);
                    b = copy;
                }
                if self.buffers_a {
                    convert::<A, C>(isa, [rows, depth], a, buffer);
                    a = buffer;
                }
                if reorders(Form::Columns) {
                    isa.enter(&Reorder { first: a.at::<C>(0, 0), len: depth }, &(), self.form);
                }
                let bytes_ahead = Tuning::current().product_bytes_ahead;
                let terms = Terms::<B> {
                    a,
                    b,
                    sums,
                    rows,
                    columns,
                    depth,
                    bytes_ahead,
                    element: PhantomData,
                };
                isa.enter(&terms, &(), self.form);
            }
            if reorders(Form::Rows) {
                isa.enter(&Reorder { first: sums.at::<C>(0, 0), len: columns }, &(), self.form);
            }
        }
    }
}

/// # Safety
/// `product` upholds its invariants for these types, its `k` is not 0, and it has this form.
pub unsafe fn run<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float>(
    isa: Supported,
    product: &Product,
    form: Form,
) {
    let Product { m, n, k, .. } = *product;
    let rate = if m == 1 { 16 / size_of::<B>() } else { (8 * m).min(32) };
    let nanoseconds = super::estimate(product, rate);
    let cuts = Cuts::new::<A, B>(product, form, nanoseconds);
    let Cuts { slabs, depth, width, .. } = cuts;
    let (across, slab_depth, size) = (n.div_ceil(width), k.div_ceil(slabs), size_of::<C::Real>());
    let (alpha, beta) = (C::Real::from_f64(product.alpha), C::Real::from_f64(product.beta));
    // SAFETY: it is called for a row of `c` that no other thread has, when its sums are complete.
    let finish = |sums: Matrix, c: Matrix, columns: usize| unsafe {
        isa.enter(&Finish::<C> { sums, slabs, c, alpha, beta }, &(), columns);
    };

    // Slabs leave their sums in a shared buffer. Without them, each thread has its own.
    let (shared_len, own_len) =
        if slabs > 1 { (slabs * across * width, 0) } else { (0, m * (width + PADDING)) };
    let a_len = if cuts.buffers_a { m * (depth + PADDING) } else { 0 };
    let spare_bytes = cuts.turned.map_or(0, |[runs, pitch]| runs * pitch * size_of::<B>());
    with_scratch(shared_len * size, |shared| {
        let shared = Matrix::rows(shared, across * width);
        pool::share(product.count() * slabs * across, nanoseconds, &|pieces| {
            with_scratch((own_len + a_len) * size + spare_bytes, |scratch| {
                let spare = scratch.wrapping_add((own_len + a_len) * size);
                let own = Matrix::rows(scratch, width + PADDING);
                let buffer = Matrix::rows(scratch.wrapping_add(own_len * size), depth + PADDING);
                for piece in pieces {
                    let (slab, column) = (piece / across % slabs, piece % across * width);
                    let [a, b, c] = product.matrices::<A, B, C>(piece / across / slabs);
                    let sums = if slabs > 1 { shared.from::<C::Real>(slab, column) } else { own };
                    let (b, columns) = (b.from::<B>(0, column), width.min(n - column));
                    let terms = slab * slab_depth..k.min((slab + 1) * slab_depth);
                    // SAFETY: the pieces lie within the product, and share no element of the sums.
                    unsafe {
                        cuts.sum::<A, B, C::Real>(
                            isa,
                            [a, b, sums, buffer],
                            spare,
                            [m, columns],
                            terms,
                        );
                    }
                    if slabs == 1 {
                        for row in 0..m {
                            finish(own.from::<C::Real>(row, 0), c.from::<C>(row, column), columns);
                        }
                    }
                }
            });
        });
        if slabs > 1 {
            finish(shared, product.c, n);
        }
    });
}
