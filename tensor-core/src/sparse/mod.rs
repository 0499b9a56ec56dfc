//! Sparse matrices that work with dense tensors and expressions, on every device.
//!
//! ```
//! use tensor_core::{prelude::*, sparse::Csr};
//!
//! let mut m = Csr::from_triplets([2, 3], &[1, 0, 1], &[2, 1, 2], &[1.0f32, 4.0, 2.0])?;
//! assert_eq!(m.to_dense(), Tensor::from([[0.0, 4.0, 0.0], [0.0, 0.0, 3.0]]));
//!
//! m.values_mut().update(|x| x * x); // the values are a dense view
//! assert_eq!(m.t().matmul(Tensor::from([1.0, 2.0]))?.to_vec(), [0.0, 16.0, 18.0]);
//! # Ok::<(), tensor_core::Error>(())
//! ```
//!
//! [`Csr`] and [`Csc`] are the two formats of one type, [`Sparse`]: start there. Indices are sorted
//! and unique by construction, and nothing can change them afterwards. Results have the same bits
//! for every thread count.

mod assemble;
mod compressed;
mod convert;
mod cpu;
mod create;
mod display;
mod format;
mod matrix;
mod product;
mod random;
mod reduce;
mod sample;
mod select;
#[cfg(feature = "sprs")]
mod sprs;

pub use crate::device::sparse::SparseElement;
pub use format::{ByColumns, ByRows, Format};
pub use matrix::{Csc, Csr, Sparse};
pub use product::{Factor, matmul, spmm};
pub use sample::sddmm;

/// What back ends build on. Nothing here is part of the public interface.
#[doc(hidden)]
pub mod engine {
    pub use crate::device::sparse::resident::{Lists, LongLists, Numbers, PIECE};
    pub use crate::device::sparse::{Blend, Entries, SparseKernels};
}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/sparse.md")]
struct Manual;
