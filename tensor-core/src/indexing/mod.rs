//! Indexing by tensors, and joining, tiling and rolling.
//!
//! A device supplies the gather and the scatter of [`Indexing`]; `lookup` builds every indexing operation
//! on them, and `arrange` needs only views. Indices are checked before the first write, and
//! duplicates take effect in the order of the index tensor on every device.
#![allow(unsafe_code)]

mod arrange;
pub(crate) mod check;
mod cpu;
pub(crate) mod lookup;
mod methods;

pub use crate::device::indexing::{Indexing, Picks, Update};

use crate::Result;
use crate::engine::raw::RawView;

/// `view` with length 1 along each broadcast axis, other than `kept`.
pub fn without_repeats(view: &RawView, kept: Option<usize>) -> Result<RawView> {
    let axes = view.layout.axes().enumerate().map(|(axis, (len, stride))| {
        (if stride == 0 && Some(axis) != kept { len.min(1) } else { len }, stride)
    });
    view.restrided(0, axes)
}
