//! What a device implements for sparse matrices. Everything else is written once, on top of it.

pub(crate) mod groups;
pub(crate) mod hints;
pub(crate) mod resident;
pub(crate) mod structure;

use crate::engine::Backend;
use crate::engine::raw::RawView;
use crate::{Float, Result};
use resident::Resident;
use structure::Structure;

/// What a sparse matrix can hold: `f32` or `f64`. Sealed.
#[diagnostic::on_unimplemented(
    message = "a sparse matrix cannot hold `{Self}`",
    note = "its element types are f32 and f64"
)]
pub trait SparseElement: Float<Real = Self> {}

impl SparseElement for f32 {}
impl SparseElement for f64 {}

/// The coefficients of `destination = alpha * result + beta * destination`.
///
/// With `beta = 0` the destination is never read, and need not be initialised.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Blend<T> {
    pub alpha: T,
    pub beta: T,
}

impl<T: SparseElement> Blend<T> {
    /// Replaces the destination.
    pub const REPLACE: Self = Self { alpha: T::ONE, beta: T::ZERO };
}

/// The entries of a matrix of `[lines, width]` on a device.
pub struct Entries<'a, D: Backend> {
    pub(crate) structure: &'a Structure,
    pub(crate) resident: &'a Resident<D>,
    pub(crate) is_pattern: bool,
    /// A value for each entry. Their stride is 1, or 0 if they are all one element.
    pub values: RawView,
}

/// The sparse kernels of a device. They may change in any release.
///
/// For all of them, the operands are readable on this device, hold `T`s and have the shapes stated.
/// Only the call reaches what it writes, and the matrix has at least one entry.
///
/// # Safety
/// Each method writes every element of an output that may be uninitialised, or gives an error.
#[doc(hidden)]
pub unsafe trait SparseKernels: Backend {
    /// Blends the product of `a`, or of its transpose, and `b` into `c`.
    ///
    /// # Safety
    /// The shapes are `[m, k]`, `[k, n]` and `[m, n]`, and `n` is at least 1. The dense matrices
    /// have adjacent columns.
    unsafe fn sparse_product<T: SparseElement>(
        &self,
        a: &Entries<Self>,
        is_transposed: bool,
        b: &RawView,
        blend: Blend<T>,
        c: &RawView,
    ) -> Result<()>;

    /// Blends into each value the dot product of row `line` of the first factor and row `index` of
    /// the second or, with only one factor, its element `[line, index]`.
    ///
    /// # Safety
    /// The shapes are `[lines, k]` and `[width, k]`, with adjacent columns, or `[lines, width]`.
    /// `matrix` is no pattern.
    unsafe fn sparse_sample<T: SparseElement>(
        &self,
        matrix: &Entries<Self>,
        factors: (&RawView, Option<&RawView>),
        blend: Blend<T>,
    ) -> Result<()>;

    /// Blends each value into the element `[line, index]` of `dense`, and leaves the others.
    ///
    /// # Safety
    /// Its shape is `[lines, width]`.
    unsafe fn sparse_place<T: SparseElement>(
        &self,
        matrix: &Entries<Self>,
        blend: Blend<T>,
        dense: &RawView,
    ) -> Result<()>;

    /// Writes the sum of each row of `a`, or of its transpose.
    ///
    /// # Safety
    /// `sums` is initialised and row-major, with an element for each.
    unsafe fn sparse_row_sums<T: SparseElement>(
        &self,
        a: &Entries<Self>,
        is_transposed: bool,
        sums: &RawView,
    ) -> Result<()>;
}
