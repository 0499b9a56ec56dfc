//! From a file's entries to a matrix.

use super::entries::{Entries, mirrored};
use super::header::{Field, Header, Symmetry};
use super::lines::Lines;
use super::numbers::sum;
use crate::io::fault::{self, within};
use crate::io::info::{Info, Stored};
use crate::sparse::{Format, Sparse, SparseElement};
use crate::{DType, Number, Result, Tensor, View};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// Reads a Matrix Market file as a [`Csr`](crate::sparse::Csr), a [`Csc`](crate::sparse::Csc) or a
/// dense [`Tensor`].
///
/// The file may be a coordinate list or an array; real, integer or a pattern; and general,
/// symmetric or skew-symmetric. Repeated positions are summed, except in a pattern. Anything
/// ambiguous or out of range is an error that names its line.
///
/// ```no_run
/// use tensor_core::{io, sparse::Csr};
///
/// let m: Csr<f64> = io::read_matrix_market("bcsstk01.mtx")?;
/// io::write_matrix_market("transposed.mtx", m.t())?;
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[doc(alias = "mmread")]
pub fn read_matrix_market<M: FromMatrixMarket>(path: impl AsRef<Path>) -> Result<M> {
    fault::at(path.as_ref(), || M::read(&mut File::open(path.as_ref())?))
}

/// The shape of a Matrix Market file, from its header alone. The type is `f64` for real entries,
/// `i64` for integers and `bool` for a pattern.
#[doc(alias = "mminfo")]
pub fn matrix_market_info(path: impl AsRef<Path>) -> Result<Info> {
    fault::at(path.as_ref(), || {
        let header = Header::read(&mut Lines::new(&mut File::open(path.as_ref())?))?;
        let dtype = match header.field {
            Field::Real => DType::F64,
            Field::Integer => DType::I64,
            Field::Pattern => DType::Bool,
        };
        Ok(Info { shape: header.shape.to_vec(), stored: Stored::Element(dtype) })
    })
}

/// What [`read_matrix_market`] can give: a sparse matrix or a tensor of numbers. Sealed.
pub trait FromMatrixMarket: sealed::Read {}

impl<M: sealed::Read> FromMatrixMarket for M {}

mod sealed {
    pub trait Read: Sized {
        fn read(text: &mut dyn std::io::Read) -> std::io::Result<Self>;
    }
}

impl<T: Number> sealed::Read for Tensor<T> {
    fn read(text: &mut dyn Read) -> io::Result<Self> {
        dense(Entries::read(&mut Lines::new(text))?)
    }
}

impl<T: SparseElement, F: Format> sealed::Read for Sparse<T, F> {
    fn read(text: &mut dyn Read) -> io::Result<Self> {
        let entries = Entries::<T>::read(&mut Lines::new(text))?;
        let Entries { header, rows, columns, values } = &entries;
        Ok(match header.field {
            _ if header.is_array => Self::from_dense(dense(entries)?)?,
            Field::Pattern => Self::from_positions(header.shape, rows, columns)?,
            _ => Self::from_triplets(header.shape, rows, columns, values)?,
        })
    }
}

fn dense<T: Number>(
    Entries { header, rows, columns, values }: Entries<T>,
) -> io::Result<Tensor<T>> {
    let Header { is_array, field, symmetry, shape: [height, width], .. } = header;
    let fault_at = |[row, column]: [usize; 2], cause| {
        within(format_args!("at row {}, column {}", row + 1, column + 1), cause)
    };
    let mut matrix = Tensor::try_zeros([height, width])?;
    if !is_array {
        for ((row, column), value) in rows.into_iter().zip(columns).zip(values) {
            let element = &mut matrix[[row, column]];
            let is_first = *element == T::ZERO || field == Field::Pattern;
            *element = if is_first {
                value
            } else {
                sum(*element, value).map_err(|cause| fault_at([row, column], cause))?
            };
        }
    } else if symmetry == Symmetry::General {
        matrix.try_assign(View::from_slice([width, height], &values)?.t())?;
    } else {
        let skipped = usize::from(symmetry == Symmetry::Skew);
        let lower =
            (0..width).flat_map(|column| (column + skipped..height).map(move |row| (row, column)));
        for ((row, column), value) in lower.zip(values) {
            matrix[[column, row]] =
                mirrored(symmetry, value).map_err(|cause| fault_at([column, row], cause))?;
            matrix[[row, column]] = value;
        }
    }
    Ok(matrix)
}
