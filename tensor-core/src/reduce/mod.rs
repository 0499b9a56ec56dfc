//! Reductions that share one pass, or that write to existing storage.
//!
//! Most code needs only the methods of [`Reduce`]. The functions here give the same reductions as
//! values that have not run yet. [`Reduction`] runs one, or a tuple of them in a single pass:
//!
//! ```
//! use tensor_core::{prelude::*, reduce};
//!
//! let x = Tensor::from([[1.0f32, 2.0], [3.0, 6.0]]);
//! assert_eq!((reduce::min(&x), reduce::max(&x)).whole(), (1.0, 6.0));
//!
//! let (mut sums, mut squares) = (Tensor::zeros([2]), Tensor::zeros([2]));
//! (reduce::sum(&x), reduce::sum(&x * &x)).axes_into([0], (&mut sums, &mut squares));
//! assert_eq!((sums.to_vec(), squares.to_vec()), (vec![4.0, 8.0], vec![10.0, 40.0]));
//! ```
//!
//! The order in which values are combined depends only on the reduction, the shape, the axes and
//! the strides. So results have the same bits for every instruction set and thread count, and on a
//! GPU from run to run. Sums are pairwise along every axis.
#![allow(unsafe_code)]

pub(crate) mod cpu;
pub(crate) mod fold;
mod job;
mod lazy;
mod lines;
mod methods;
pub(crate) mod reducers;

pub use lazy::{Destinations, Pending, Reduction, Results};
pub use lazy::{all, any, argmax, argmin, count_nonzero, logsumexp, max, mean, mean_var, min};
pub use lazy::{norm_l1, norm_l2, norm_max, prod, std, sum, var};
pub use methods::Reduce;

/// What back ends build on. Nothing here is part of the public interface.
#[doc(hidden)]
pub mod backend {
    pub use crate::device::chain::{ChainJob, ChainStep};
    pub use crate::device::fold::{Fold, Reducer};
    pub use crate::device::reduce::{Lines, ReduceBackend, ReduceJob, ScanJob, SortJob};
    pub use crate::device::stages::{Erased, Stages};
}
