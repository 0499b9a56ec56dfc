//! Products so small that setting up anything else would take longer than a plain loop.

use crate::cpu::vector::{finish, plus_product_of, read};
use crate::cpu::{isa::Supported, pool};
use crate::products::{Matrix, Product};
use crate::{ComputesIn, Element, Float};
use std::marker::PhantomData;
use std::ops::Range;
use tensor_ir::lanes::{Simd, Task};

const MOST_MULTIPLICATIONS: usize = 128;
/// Fewer columns than this fill no vector, and other routes may first copy them.
const NARROW: usize = 8;
const MOST_IF_NARROW: usize = 1024;
/// Each sum here is one chain, which holds up longer ones.
const MOST_TERMS_IF_NARROW: usize = 64;

/// `runs_in_place` says whether the [`blocked`](super::blocked) route would copy nothing.
#[inline(always)]
pub fn suits(&Product { m, n, k, .. }: &Product, runs_in_place: impl FnOnce() -> bool) -> bool {
    let multiplications = (m * n).saturating_mul(k);
    let is_narrow = m > 1 && (2..NARROW).contains(&n) && k <= MOST_TERMS_IF_NARROW;
    multiplications <= MOST_MULTIPLICATIONS
        || (is_narrow && multiplications <= MOST_IF_NARROW && !runs_in_place())
}

/// # Safety
/// `product` upholds its invariants for these types.
pub unsafe fn run<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float>(
    isa: Supported,
    product: &Product,
) {
    // SAFETY: the caller vouches for the product, and no two threads get the same matrix.
    let work = |positions| unsafe { isa.enter(&Loop::<A, B, C>(PhantomData), product, positions) };
    match product.count() {
        1 => work(0..1),
        count => pool::share(count, super::estimate(product, 2), &work),
    }
}

/// Computes some positions of the batch.
struct Loop<A, B, C>(PhantomData<(A, B, C)>);

impl<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float> Task for Loop<A, B, C> {
    type Shared = Product;
    type Own = Range<usize>;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S, product: &Product, positions: Range<usize>) {
        for position in positions {
            let [a, b, c] = product.matrices::<A, B, C>(position);
            // SAFETY: passed on from the caller. The strides are the same in both arms, but
            // constants vectorise.
            unsafe {
                if b.across == 1 && c.across == 1 {
                    multiply::<S, A, B, C>(
                        product,
                        a,
                        Matrix { across: 1, ..b },
                        Matrix { across: 1, ..c },
                    );
                } else {
                    multiply::<S, A, B, C>(product, a, b, c);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn multiply<S: Simd, A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float>(
    product: &Product,
    a: Matrix,
    b: Matrix,
    c: Matrix,
) {
    let mut column = 0;
    // SAFETY: the columns exist.
    unsafe {
        while column + 4 <= product.n {
            columns::<S, A, B, C, 4>(product, a, b.from::<B>(0, column), c.from::<C>(0, column));
            column += 4;
        }
        for column in column..product.n {
            columns::<S, A, B, C, 1>(product, a, b.from::<B>(0, column), c.from::<C>(0, column));
        }
    }
}

/// Computes the first `COUNT` columns of `c`.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
unsafe fn columns<
    S: Simd,
    A: ComputesIn<C::Real>,
    B: ComputesIn<C::Real>,
    C: Float,
    const COUNT: usize,
>(
    product: &Product,
    a: Matrix,
    b: Matrix,
    c: Matrix,
) {
    let (alpha, beta) = (C::Real::from_f64(product.alpha), C::Real::from_f64(product.beta));
    for row in 0..product.m {
        let mut sums = [C::Real::ZERO; COUNT];
        // SAFETY: every index is within its matrix.
        unsafe {
            for depth in 0..product.k {
                let left = read(a.at::<A>(row, depth));
                for i in 0..COUNT {
                    sums[i] = plus_product_of::<S, _>(sums[i], left, read(b.at::<B>(depth, i)));
                }
            }
            for i in 0..COUNT {
                finish(c.at::<C>(row, i), alpha, sums[i], beta);
            }
        }
    }
}
