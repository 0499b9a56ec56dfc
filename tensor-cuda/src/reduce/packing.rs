//! Along dense rows a thread takes a *pack* of adjacent values at a time, in one access if it can.

use super::axes::Axes;
use super::folder::Values;
use tensor_core::engine::plan::Walk;
use tensor_ir::ptx::{Pointer, VECTOR_BYTES, Value};

const MOST_LANES: usize = 8;

#[derive(Clone, Copy, Hash)]
pub struct Packing {
    /// The values in a pack: a power of two that divides the length of a row. It decides the order
    /// of the sum, so it never depends on an address.
    pub lanes: usize,
    /// A bit for each tensor that is dense along the rows. The others are broadcast along them.
    dense: u32,
    /// Whether every pack of those tensors is aligned for one access.
    is_aligned: bool,
}

impl Packing {
    /// One at a time, with any strides.
    pub const SINGLE: Self = Self { lanes: 1, dense: 0, is_aligned: false };

    /// The widest packs along the last of `axes`: 128 bits of the widest tensor that is dense there.
    /// A row that all results share is in the cache, and may take several accesses.
    pub fn along(tensors: &[Walk], axes: &Axes, kept: &Axes) -> Self {
        let last = axes.rank() - 1;
        let step = |walk: &Walk| axes.strides(walk)[last];
        let mut dense = tensors.iter().filter(|walk| step(walk) != 0);
        let Some(widest) = dense.clone().max_by_key(|walk| (kept.moves(walk), walk.size)) else {
            return Self::SINGLE;
        };
        let divisor = 1 << axes.shape()[last].trailing_zeros().min(MOST_LANES.ilog2());
        let lanes = (VECTOR_BYTES / widest.size).min(divisor);
        if lanes == 1 || tensors.len() > 32 || dense.clone().any(|walk| step(walk) != 1) {
            return Self::SINGLE;
        }
        let is_aligned = dense.all(|walk| {
            let mut outer =
                kept.strides(walk).into_iter().chain(axes.strides(walk).into_iter().take(last));
            walk.ptr.addr().is_multiple_of(VECTOR_BYTES.min(lanes * walk.size))
                && outer.all(|stride| stride.unsigned_abs().is_multiple_of(lanes))
        });
        let dense = tensors.iter().rev().fold(0, |bits, walk| bits << 1 | step(walk) as u32);
        Self { lanes, dense, is_aligned }
    }

    /// The elements from `first` on, of the tensor with this position.
    pub fn load<'k>(self, tensor: usize, first: Pointer<'k>) -> Values<'k> {
        match self.dense.unbounded_shr(tensor as u32) & 1 {
            0 => vec![first.load(); self.lanes],
            _ if self.is_aligned => first.load_vector(self.lanes),
            _ => (0..self.lanes).map(|lane| first.at(lane).load()).collect(),
        }
    }

    /// Writes a pack of one of the tensors, which is not broadcast.
    pub fn store<'k>(self, first: Pointer<'k>, values: &[Value<'k>]) {
        if self.is_aligned {
            return first.store_vector(values);
        }
        values.iter().enumerate().for_each(|(lane, &value)| first.at(lane).store(value));
    }
}
