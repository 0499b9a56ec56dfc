//! Causes of failure. Inside `io` they are `std::io::Error`s, which get their path on the way out.

use crate::{Error, Result};
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;

/// Runs `work`, and names `path` in its error.
pub fn at<R>(path: &Path, work: impl FnOnce() -> io::Result<R>) -> Result<R> {
    work().map_err(|cause| Error::File { path: path.into(), cause: ended_early(cause) })
}

/// As [`at`], and names a tensor of the file too.
pub fn in_tensor<R>(path: &Path, name: &str, work: impl FnOnce() -> io::Result<R>) -> Result<R> {
    at(path, || work().map_err(|cause| within(format_args!("tensor {name:?}"), ended_early(cause))))
}

/// `cause`, after the `place` in the file that it is about.
pub fn within(place: impl Display, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{place}: {cause}"))
}

/// The file was long enough when it was opened, or a compressed member claimed to be.
fn ended_early(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => malformed("the file is truncated: its data ends early"),
        _ => error,
    }
}

/// The file breaks its format.
pub fn malformed(cause: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

/// The file is sound, but the request does not fit it.
pub fn refused(cause: impl Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause.to_string())
}

/// Refuses a part of a file that is not as long as its header says.
pub fn check_length(part: &str, declared: u64, found: u64) -> io::Result<()> {
    if found == declared {
        return Ok(());
    }
    let problem = if found < declared { "is truncated" } else { "is too long" };
    Err(malformed(format!(
        "the file {problem}: its {part} should be {declared} bytes, but {found} are there"
    )))
}

/// Refuses a part of a file that would reach past the `room` that is left for it.
pub fn check_room(part: &str, declared: u64, room: u64) -> io::Result<()> {
    check_length(part, declared, room.min(declared))
}

/// A name that is not among `names`.
pub fn missing<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> io::Error {
    const SHOWN: usize = 8;
    let rest = match names.len().saturating_sub(SHOWN) {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    refused(format!(
        "it is not in the file, which has {:?}{rest}",
        Vec::from_iter(names.take(SHOWN))
    ))
}

/// The start of some text from a file, quoted and escaped for a message.
pub fn excerpt(text: &[u8]) -> String {
    const SHOWN: usize = 40;
    let more = if text.len() > SHOWN { "..." } else { "" };
    format!("`{}{more}`", String::from_utf8_lossy(&text[..text.len().min(SHOWN)]).escape_debug())
}

/// Lets `?` pass the library's errors on from a function that returns `std::io::Result`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::File { cause, .. } => cause.kind(),
            Error::OutOfMemory { .. } => ErrorKind::OutOfMemory,
            Error::Device(_) => ErrorKind::Other,
            _ => ErrorKind::InvalidInput,
        };
        Self::new(kind, error)
    }
}
