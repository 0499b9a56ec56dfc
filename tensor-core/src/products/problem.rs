//! From the shapes of a product's operands to the few numbers that a device needs.

use super::{BatchAxis, Matrix, Product};
use crate::engine::layout::{Layout, MAX_RANK};
use crate::engine::raw::RawView;
use crate::{DType, Error, Result};
use smallvec::SmallVec;

/// Two operands whose inner lengths agree.
#[derive(Clone, Copy)]
pub(super) struct Factors<'a> {
    a: &'a RawView,
    b: &'a RawView,
    k: usize,
    /// None for a vector.
    m: Option<usize>,
    n: Option<usize>,
}

impl<'a> Factors<'a> {
    #[inline(always)]
    pub fn new(a: &'a RawView, b: &'a RawView) -> Result<Self> {
        let (m, k) = match *a.shape() {
            [] => return Err(refusal(a, b, "each needs at least one axis")),
            [k] => (None, k),
            [.., m, k] => (Some(m), k),
        };
        let (depth, n) = match *b.shape() {
            [] => return Err(refusal(a, b, "each needs at least one axis")),
            [k] => (k, None),
            [.., k, n] => (k, Some(n)),
        };
        if k != depth {
            return Err(refusal(a, b, &format!("the inner lengths {k} and {depth} differ")));
        }
        Ok(Self { a, b, k, m, n })
    }

    /// The row-major layout of the product, as elements of `dtype`.
    #[inline]
    pub fn result_layout(&self, dtype: DType) -> Result<Layout> {
        let (mut shape, mut rank) = ([0; MAX_RANK], 0);
        let mut push = |len: usize| (shape[rank], rank) = (len, rank + 1);
        for back in (0..batch_rank(self.a).max(batch_rank(self.b))).rev() {
            push(match (batch_axis(self.a, back).0, batch_axis(self.b, back).0) {
                (1, len) | (len, 1) => len,
                (left, right) if left == right => left,
                (left, right) => {
                    let why = format!("the batch lengths {left} and {right} do not broadcast");
                    return Err(refusal(self.a, self.b, &why));
                }
            });
        }
        self.m.into_iter().chain(self.n).for_each(push);
        Layout::row_major(&shape[..rank], dtype)
    }

    /// Lends `run` the product into `c`, unless that is empty. Returning it would stall the processor.
    #[inline(always)]
    pub fn with_product(
        &self,
        alpha: f64,
        beta: f64,
        c: &RawView,
        run: impl FnOnce(&Product) -> Result<()>,
    ) -> Result<()> {
        let mut axes = c.layout.axes().rev();
        let mut stride_of = |len: Option<usize>| match len {
            Some(len) => axes.next().filter(|axis| axis.0 == len).map(|axis| axis.1),
            None => Some(1),
        };
        let (Some(across), Some(down)) = (stride_of(self.n), stride_of(self.m)) else {
            return Err(self.misfit(c));
        };
        if axes.len() < batch_rank(self.a).max(batch_rank(self.b)) {
            return Err(self.misfit(c));
        }
        let is_void = alpha == 0.0 || self.k == 0;
        let mut product = Product {
            m: self.m.unwrap_or(1),
            n: self.n.unwrap_or(1),
            k: if is_void { 0 } else { self.k },
            alpha: if is_void { 0.0 } else { alpha },
            beta,
            a: matrix(self.a),
            b: if self.n.is_some() { matrix(self.b) } else { matrix(self.b).t() },
            c: Matrix { ptr: c.ptr, down, across },
            batch: SmallVec::new(),
        };
        for (back, (len, stride)) in axes.enumerate() {
            let (a, b) = (batch_axis(self.a, back), batch_axis(self.b, back));
            if (a.0 != 1 && a.0 != len) || (b.0 != 1 && b.0 != len) {
                return Err(self.misfit(c));
            }
            if len > 1 {
                product.repeat(BatchAxis { len, strides: [a.1, b.1, stride] });
            }
        }
        if c.layout.is_empty() { Ok(()) } else { run(&product) }
    }

    #[cold]
    fn misfit(self, c: &RawView) -> Error {
        match self.result_layout(c.dtype) {
            Ok(result) => Error::Shape(format!(
                "the product of shapes {:?} and {:?} has shape {:?}, but the destination has {:?}",
                self.a.shape(),
                self.b.shape(),
                result.shape(),
                c.shape()
            )),
            Err(error) => error,
        }
    }
}

#[cold]
fn refusal(a: &RawView, b: &RawView, why: &str) -> Error {
    Error::Shape(format!("cannot multiply shapes {:?} and {:?}: {why}", a.shape(), b.shape()))
}

#[inline]
fn batch_rank(factor: &RawView) -> usize {
    factor.layout.rank().saturating_sub(2)
}

/// The length and broadcast stride of the batch axis that is `back` places before the last.
#[inline]
fn batch_axis(factor: &RawView, back: usize) -> (usize, isize) {
    axis_from_end(factor, back + 2).filter(|axis| axis.0 != 1).unwrap_or((1, 0))
}

/// The last two axes. A vector is a row.
#[inline]
fn matrix(factor: &RawView) -> Matrix {
    let stride = |back: usize| axis_from_end(factor, back).map_or(1, |axis| axis.1);
    Matrix { ptr: factor.ptr, down: stride(1), across: stride(0) }
}

#[inline]
fn axis_from_end(view: &RawView, back: usize) -> Option<(usize, isize)> {
    let axis = view.layout.rank().checked_sub(back + 1)?;
    Some((view.shape()[axis], view.layout.strides()[axis]))
}
