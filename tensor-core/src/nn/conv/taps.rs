//! The inner loop of [depthwise](super::depthwise) convolution, in which a lane is a channel.
#![allow(unsafe_code)]
#![allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]

use super::panel::{Offsets, Panels};
use crate::Float;
use crate::cpu::vector::Vector;
use tensor_ir::lanes::{Simd, Task};

/// Sets row `i` of the panel `sums` to the sum, over `k`, of row `k` of the panel `factors` times the
/// row at `outer[i] + inner[k]` of `elements`. It takes so many of the first offsets of each table, and
/// the registers that hold the first `columns`.
pub fn sum<R: Float<Real = R>>(
    Panels { isa, width }: Panels,
    columns: usize,
    elements: &[R],
    tables: [(&Offsets, usize); 2],
    factors: &[R],
    sums: &mut [R],
) {
    let [(outer, last), (inner, furthest)] = tables.map(|(table, count)| table.first(count));
    assert!(last.saturating_add(furthest).saturating_add(width) <= elements.len());
    assert!(inner.len() <= factors.len() / width && outer.len() <= sums.len() / width);
    assert!(columns.next_multiple_of(isa.lanes()) <= width && !outer.is_empty());
    for column in (0..columns).step_by(isa.lanes()) {
        let (elements, factors) = (&elements[column..], &factors[column..]);
        let taps = Taps { elements, outer, inner, factors, width };
        // SAFETY: those are the task's requirements.
        unsafe { isa.enter(&taps, &(), sums[column..].as_mut_ptr()) }
    }
}

/// One register of each row. Running it requires what [`sum`] asserts, for the sums whose address it is given.
struct Taps<'a, R> {
    elements: &'a [R],
    outer: &'a [usize],
    inner: &'a [usize],
    factors: &'a [R],
    width: usize,
}

impl<R: Float<Real = R>> Task for Taps<'_, R> {
    type Shared = ();
    type Own = *mut R;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), sums: *mut R) {
        // So many sums hide the latency of each, and are the cells of the commonest window.
        const MOST: usize = 9;
        let (tile, last) = (if size_of::<R>() == 4 { MOST } else { 5 }, self.outer.len() - 1);
        let mut first = 0;
        // SAFETY: every register was checked to be within its slice. The last tile repeats its last sum.
        unsafe {
            while S::LANES > 1 && first <= last {
                let mut starts = [self.elements.as_ptr(); MOST];
                for i in 0..tile {
                    starts[i] = starts[i].add(*self.outer.get_unchecked(last.min(first + i)));
                }
                let (mut totals, mut factors) =
                    ([Vector::splat(isa, R::ZERO); MOST], self.factors.as_ptr());
                for &offset in self.inner {
                    let factor = Vector::load(isa, factors);
                    for i in 0..tile {
                        totals[i] = totals[i]
                            .plus_product(factor, Vector::load(isa, starts[i].add(offset)));
                    }
                    factors = factors.wrapping_add(self.width);
                }
                for i in 0..tile {
                    totals[i].store(isa, sums.add(last.min(first + i) * self.width));
                }
                first += tile;
            }
        }
    }
}
