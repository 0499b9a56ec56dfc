//! Inverses and singular value decompositions, by faer. Small inverses go by [`elimination`].
//!
//! Every element type is computed in `f64` and rounded once, so faer is compiled once, here.

use super::elimination;
use crate::cpu::pool::share_pieces;
use crate::engine::layout::unravel;
use crate::{Error, Expression, Float, Result, Tensor, View, ViewMut};
use faer::linalg::solvers::DenseSolveCore;
use faer::{MatMut, MatRef};
use std::iter::repeat_with;

/// `u`, `sigma` and `vt`.
type Svd<T> = (Tensor<T>, Tensor<T>, Tensor<T>);

/// The matrices in the last two axes of a row-major tensor.
struct Matrices<'a> {
    shape: &'a [usize],
    batch: &'a [usize],
    rows: usize,
    columns: usize,
    elements: &'a [f64],
}

impl<'a> Matrices<'a> {
    fn new(tensor: &'a Tensor<f64>, action: &str) -> Result<Self> {
        let shape = tensor.shape();
        let [ref batch @ .., rows, columns] = *shape else {
            return Err(Error::Shape(format!(
                "cannot {action} shape {shape:?}: it needs two axes"
            )));
        };
        let elements = tensor.as_slice().expect("a tensor is row-major");
        if let Some(position) = elements.iter().position(|x| !x.is_finite()) {
            let (index, value) = (unravel(position, shape), elements[position]);
            return Err(Error::Argument(format!(
                "cannot {action} shape {shape:?}: element {index:?} is {value}"
            )));
        }
        Ok(Self { shape, batch, rows, columns, elements })
    }

    /// Gives `work` the position and the elements of each matrix, and its own part of each result. Empty
    /// matrices are left out. The error is that of the first that has one.
    fn for_each<const N: usize>(
        &self,
        results: [&mut Tensor<f64>; N],
        nanoseconds_each: usize,
        work: impl Fn(usize, &[f64], [&mut [f64]; N]) -> Result<()> + Sync,
    ) -> Result<()> {
        const PIECE_NANOSECONDS: usize = 10_000;
        if self.elements.is_empty() {
            return Ok(());
        }
        let area = self.rows * self.columns;
        let (count, in_piece) =
            (self.elements.len() / area, PIECE_NANOSECONDS.div_ceil(nanoseconds_each));
        let mut results = results.map(|result| {
            let len = result.len() / count;
            result.as_slice_mut().expect("a tensor is row-major").chunks_mut(len * in_piece)
        });
        let next_parts = || results.each_mut().map(|parts| parts.next().unwrap_or_default());
        let pieces = self.elements.chunks(area * in_piece).zip(repeat_with(next_parts)).enumerate();
        let run = |(number, (matrices, parts)): (usize, (&[f64], [&mut [f64]; N]))| {
            let count = matrices.len() / area;
            let mut parts = parts.map(|part| part.chunks_mut(part.len() / count));
            for (position, matrix) in (number * in_piece..).zip(matrices.chunks(area)) {
                let own = parts.each_mut().map(|part| part.next().unwrap_or_default());
                work(position, matrix, own)?;
            }
            Ok(())
        };
        share_pieces(pieces, nanoseconds_each.saturating_mul(count), run).into_iter().collect()
    }

    fn zeros(&self, last: &[usize]) -> Result<Tensor<f64>> {
        Tensor::try_zeros([self.batch, last].concat())
    }

    fn name(&self, position: usize) -> String {
        match self.batch {
            [] => format!("the matrix of shape {:?}", self.shape),
            batch => format!("matrix {:?} of shape {:?}", unravel(position, batch), self.shape),
        }
    }
}

fn inv(tensor: &Tensor<f64>) -> Result<Tensor<f64>> {
    let matrices = Matrices::new(tensor, "invert")?;
    let (n, shape) = (matrices.rows, matrices.shape);
    if n != matrices.columns {
        return Err(Error::Shape(format!("cannot invert shape {shape:?}: it is not square")));
    }
    let mut inverses = matrices.zeros(&[n, n])?;
    let nanoseconds = n.saturating_pow(3) / 4 + 30;
    matrices.for_each([&mut inverses], nanoseconds, |position, matrix, [inverse]| {
        if elimination::invert(n, matrix, inverse) {
            return Ok(());
        }
        let matrix = MatRef::from_row_major_slice(matrix, n, n);
        let (mut lu, mut scale) = (matrix.partial_piv_lu(), 1.0);
        // Scaling down at once would lose the smallest elements of a matrix that needs none.
        if !lu.U().is_all_finite() {
            scale = 0.5f64.powi(64);
            lu = (matrix * faer::Scale(scale)).partial_piv_lu();
        }
        let (l, u) = (lu.L(), lu.U());
        for i in 0..n {
            // A pivot within the rounding error of the terms that made it could as well be zero.
            let error: f64 = (0..=i).map(|j| f64::EPSILON * (l[(i, j)] * u[(j, i)]).abs()).sum();
            if u[(i, i)].abs() <= n as f64 * error {
                return Err(Error::Singular { matrix: matrices.name(position), column: i });
            }
        }
        MatMut::from_row_major_slice_mut(inverse, n, n)
            .copy_from(lu.inverse() * faer::Scale(scale));
        Ok(())
    })?;
    Ok(inverses)
}

fn svd(tensor: &Tensor<f64>) -> Result<Svd<f64>> {
    let matrices = Matrices::new(tensor, "decompose")?;
    let (m, n) = (matrices.rows, matrices.columns);
    let rank = m.min(n);
    let (mut u, mut vt) = (matrices.zeros(&[m, rank])?, matrices.zeros(&[rank, n])?);
    let mut sigma = matrices.zeros(&[rank])?;
    let nanoseconds = m.saturating_mul(n).saturating_mul(rank + 100) + 1000;
    let results = [&mut u, &mut sigma, &mut vt];
    matrices.for_each(results, nanoseconds, |position, matrix, [u, sigma, vt]| {
        let matrix = MatRef::from_row_major_slice(matrix, m, n);
        // Scaling by a power of two is exact, and keeps the squares in range.
        let scale = matrix.norm_max().max(f64::MIN_POSITIVE).log2().floor().min(1022.0).exp2();
        let parts = (matrix * faer::Scale(scale.recip())).thin_svd().map_err(|_| {
            let matrix = matrices.name(position);
            Error::Argument(format!("the decomposition of {matrix} did not converge"))
        })?;
        MatMut::from_row_major_slice_mut(u, m, rank).copy_from(parts.U());
        MatMut::from_row_major_slice_mut(vt, rank, n).copy_from(parts.V().transpose());
        (0..rank).for_each(|i| sigma[i] = parts.S()[i] * scale);
        Ok(())
    })?;
    Ok((u, sigma, vt))
}

macro_rules! methods {
    ($($ty:ty),*) => {$(
        impl<T: Float> $ty {
            /// The inverse of each matrix in the last two axes, by LU with partial pivoting. It
            /// needs the `linalg` feature.
            ///
            /// A matrix that is not square, holds a NaN or an infinity, or is singular is an error.
            /// Singular means that a pivot vanishes, to within the rounding of `f64`.
            #[doc(alias = "inverse")]
            pub fn inv(&self) -> Result<Tensor<T>> {
                inv(&self.cast().try_eval()?)?.cast().try_eval()
            }

            /// The thin singular value decomposition `(u, sigma, vt)` of each matrix in the last two
            /// axes. It needs the `linalg` feature.
            ///
            /// For `[m, n]` and `r = min(m, n)` the shapes are `[m, r]`, `[r]` and `[r, n]`, and
            /// the matrix is `(u * sigma).matmul(vt)`. `sigma` descends and is not negative. A NaN
            /// or an infinity is an error.
            pub fn svd(&self) -> Result<(Tensor<T>, Tensor<T>, Tensor<T>)> {
                let (u, sigma, vt) = svd(&self.cast().try_eval()?)?;
                Ok((u.cast().try_eval()?, sigma.cast().try_eval()?, vt.cast().try_eval()?))
            }
        }
    )*};
}
methods!(Tensor<T>, View<'_, T>, ViewMut<'_, T>);
