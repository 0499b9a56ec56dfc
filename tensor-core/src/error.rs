//! The library's one error type.

use crate::{DType, MAX_RANK};

/// The result of a call that can be refused.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call was refused. Checks come before the first write, so destinations are as they were.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// Two operands have shapes that do not broadcast together.
    #[error("cannot broadcast shapes {left:?} and {right:?} together")]
    #[non_exhaustive]
    Broadcast { left: Vec<usize>, right: Vec<usize> },

    /// An operand does not broadcast to the shape of the destination.
    #[error("cannot assign shape {from:?} to shape {to:?}")]
    #[non_exhaustive]
    Assign { from: Vec<usize>, to: Vec<usize> },

    /// Shapes or lengths do not fit the operation.
    #[error("{0}")]
    Shape(String),

    /// A shape has more than [`MAX_RANK`] axes.
    #[error("rank {rank} is more than the limit of {MAX_RANK}")]
    #[non_exhaustive]
    Rank { rank: usize },

    /// An axis does not exist.
    #[error("axis {axis} is out of range for shape {shape:?}")]
    #[non_exhaustive]
    Axis { axis: isize, shape: Vec<usize> },

    /// An index is outside its axis.
    #[error("index {index} is out of range for axis {axis} of shape {shape:?}")]
    #[non_exhaustive]
    Index { index: i128, axis: usize, shape: Vec<usize> },

    /// An argument has a value that the operation does not accept.
    #[error("{0}")]
    Argument(String),

    /// A matrix has no inverse.
    #[error("{matrix} is singular: column {column} depends on those before it, or is zero")]
    #[non_exhaustive]
    Singular { matrix: String, column: usize },

    /// The size of a shape does not fit in the address space.
    #[error("the size of shape {shape:?} of {dtype} overflows the address space")]
    #[non_exhaustive]
    Overflow { shape: Vec<usize>, dtype: DType },

    /// Memory could not be had.
    #[error("cannot allocate {bytes} bytes on {device}: free some tensors, or use smaller ones")]
    #[non_exhaustive]
    OutOfMemory { bytes: usize, device: String },

    /// The argument of one `update` or `apply` was used outside it.
    #[error("the argument of an `update` or `apply` closure was used outside that call")]
    #[non_exhaustive]
    EscapedArgument,

    /// A device is missing or failed, or operands are on different devices.
    #[error("{0}")]
    Device(String),

    /// A file could not be read or written. The kind of `cause` is `InvalidData` if the file breaks
    /// its format, `InvalidInput` if the request does not fit the file, and else the system's.
    #[error("{}: {cause}", path.display())]
    #[non_exhaustive]
    File { path: std::path::PathBuf, cause: std::io::Error },
}

/// Constructors for back ends in other crates.
#[doc(hidden)]
impl Error {
    pub fn device(message: impl Into<String>) -> Self {
        Self::Device(message.into())
    }

    pub fn out_of_memory(bytes: usize, device: impl Into<String>) -> Self {
        Self::OutOfMemory { bytes, device: device.into() }
    }
}

/// Turns the result of a `try_` method into that of its panicking twin.
#[track_caller]
#[inline]
pub fn or_panic<T>(result: Result<T>) -> T {
    #[cold]
    #[track_caller]
    fn fail(error: Error) -> ! {
        panic!("{error}")
    }
    match result {
        Ok(value) => value,
        Err(error) => fail(error),
    }
}
