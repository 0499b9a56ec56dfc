//! Products on the CPU: [`tiny`] for a few elements, [`dots`] for one, [`streamed`] where a matrix is
//! read only once, and [`blocked`] for the rest. A deep product is first cut into [`slabs`].
//!
//! The route and the places where a sum is cut depend on the operands and the instruction set alone, and
//! an element gets the same arithmetic wherever its tile ends, so threads never change a bit.

mod blocked;
mod convert;
mod dots;
mod micro;
#[cfg(target_arch = "x86_64")]
mod pairs;
mod slabs;
mod streamed;
mod terms;
mod tiny;

use super::{Product, Products};
use crate::cpu::isa::Supported;
use crate::{ComputesIn, Cpu, Float, Result};

// SAFETY: the kernels of each method cover its outputs.
unsafe impl Products for Cpu {
    unsafe fn multiply<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float>(
        &self,
        product: &Product,
    ) -> Result<()> {
        let isa = Supported::current()?;
        let is_column_major = product.c.across != 1 && product.c.down == 1;
        let runs_in_place = || blocked::runs_in_place::<A, B, C>(isa, product);
        // SAFETY: the caller vouches for the product, and its transpose has the same elements. One
        // with no terms is tiny.
        unsafe {
            if tiny::suits(product, runs_in_place) && !dots::suits(product) {
                tiny::run::<A, B, C>(isa, product);
            } else if product.m > 1 && (product.n == 1 || is_column_major || is_narrow(product)) {
                let mut product = product.clone();
                product.transpose();
                by_rows::<B, A, C>(isa, &product);
            } else {
                by_rows::<A, B, C>(isa, product);
            }
        }
        Ok(())
    }
}

/// Whether `b` has so few columns that `a` is better streamed past them.
#[inline]
fn is_narrow(product: &Product) -> bool {
    let &Product { m, n, k, a, .. } = product;
    // Each result is then stored on its own, which only a long sum repays.
    const LEAST_TERMS: usize = 128;
    let most_columns = if a.across == 1 { 5 } else { 8 };
    n <= most_columns && n < m && k >= LEAST_TERMS && streamed::form_of([n, m, k], a.t()).is_some()
}

/// # Safety
/// `product` upholds its invariants for these types, and its `k` is not 0.
unsafe fn by_rows<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float>(
    isa: Supported,
    product: &Product,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        match slabs::count(product) {
            1 => in_one_slab::<A, B, C>(isa, product),
            count => slabs::run::<A, B, C>(isa, product, count),
        }
    }
}

/// # Safety
/// As [`by_rows`].
unsafe fn in_one_slab<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float>(
    isa: Supported,
    product: &Product,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        match streamed::form_of([product.m, product.n, product.k], product.b) {
            _ if dots::suits(product) => dots::run::<A, B, C>(isa, product),
            Some(form) if !blocked::beats_streaming::<A, B>(isa, product) => {
                streamed::run::<A, B, C>(isa, product, form)
            }
            _ => blocked::run::<A, B, C>(isa, product),
        }
    }
}

/// Roughly, the nanoseconds that one core takes, if it does `rate` multiplications in each.
#[inline]
fn estimate(product: &Product, rate: usize) -> usize {
    (product.count() * product.m * product.n).saturating_mul(product.k.max(1)) / rate
}
