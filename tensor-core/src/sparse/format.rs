//! The two formats, as types.

mod sealed {
    pub trait Sealed {}
}

/// Which axis of a [`Sparse`](super::Sparse) matrix is compressed. Sealed.
pub trait Format: sealed::Sealed + Send + Sync + 'static {
    /// The format that the same storage has when it is read as the transpose.
    type Transposed: Format<Transposed = Self>;

    /// Whether the entries are grouped by row.
    #[doc(hidden)]
    const BY_ROWS: bool;
}

/// The format of [`Csr`](super::Csr): entries are grouped by row.
#[derive(Clone, Copy, Debug)]
pub enum ByRows {}

/// The format of [`Csc`](super::Csc): entries are grouped by column.
#[derive(Clone, Copy, Debug)]
pub enum ByColumns {}

impl sealed::Sealed for ByRows {}
impl sealed::Sealed for ByColumns {}

impl Format for ByRows {
    type Transposed = ByColumns;
    const BY_ROWS: bool = true;
}

impl Format for ByColumns {
    type Transposed = ByRows;
    const BY_ROWS: bool = false;
}

/// Turns `[row, column]` into `[line, index]`, and back.
#[inline(always)]
pub(super) fn orient<F: Format, X>([first, second]: [X; 2]) -> [X; 2] {
    if F::BY_ROWS { [first, second] } else { [second, first] }
}
