//! Inverses and singular value decompositions, by faer.
//!
//! Every element type is computed in `f64` and rounded once, so faer is compiled once, here.

use crate::engine::layout::unravel;
use crate::{Error, Expression, Float, Result, Tensor, View, ViewMut};
use faer::linalg::solvers::DenseSolveCore;
use faer::{MatMut, MatRef};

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

    /// Empty matrices are left out.
    fn iter(&self) -> impl Iterator<Item = MatRef<'a, f64>> {
        let matrices = self.elements.chunks((self.rows * self.columns).max(1));
        matrices.map(|elements| MatRef::from_row_major_slice(elements, self.rows, self.columns))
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

/// The matrix at this position of a batch of them.
fn slot(batch: &mut Tensor<f64>, position: usize, rows: usize, columns: usize) -> MatMut<'_, f64> {
    let elements = batch.as_slice_mut().expect("a tensor is row-major");
    let elements = &mut elements[position * rows * columns..][..rows * columns];
    MatMut::from_row_major_slice_mut(elements, rows, columns)
}

fn inv(tensor: &Tensor<f64>) -> Result<Tensor<f64>> {
    let matrices = Matrices::new(tensor, "invert")?;
    let (n, shape) = (matrices.rows, matrices.shape);
    if n != matrices.columns {
        return Err(Error::Shape(format!("cannot invert shape {shape:?}: it is not square")));
    }
    let mut inverses = matrices.zeros(&[n, n])?;
    for (position, matrix) in matrices.iter().enumerate() {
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
        slot(&mut inverses, position, n, n).copy_from(lu.inverse() * faer::Scale(scale));
    }
    Ok(inverses)
}

fn svd(tensor: &Tensor<f64>) -> Result<Svd<f64>> {
    let matrices = Matrices::new(tensor, "decompose")?;
    let (m, n) = (matrices.rows, matrices.columns);
    let rank = m.min(n);
    let (mut u, mut vt) = (matrices.zeros(&[m, rank])?, matrices.zeros(&[rank, n])?);
    let mut sigma = matrices.zeros(&[rank])?;
    for (position, matrix) in matrices.iter().enumerate() {
        // Scaling by a power of two is exact, and keeps the squares in range.
        let scale = matrix.norm_max().max(f64::MIN_POSITIVE).log2().floor().min(1022.0).exp2();
        let parts = (matrix * faer::Scale(scale.recip())).thin_svd().map_err(|_| {
            let matrix = matrices.name(position);
            Error::Argument(format!("the decomposition of {matrix} did not converge"))
        })?;
        slot(&mut u, position, m, rank).copy_from(parts.U());
        slot(&mut vt, position, rank, n).copy_from(parts.V().transpose());
        let mut values = slot(&mut sigma, position, 1, rank);
        (0..rank).for_each(|i| values[(0, i)] = parts.S()[i] * scale);
    }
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
