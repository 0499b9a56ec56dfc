//! Gives each element its place in the stream, and runs a distribution as an elementwise job.
//!
//! One block makes several values, so a job has that many outputs. Elements come in groups with one
//! run of [`LANES`] for each output, which keeps every store contiguous on every device. The
//! counter of a block is its lane, its group, and the two halves of the generator's position.
#![allow(unsafe_code)]

use super::value::{Value, Word};
use super::{Rng, philox};
use crate::engine::job::{Job, Operands, PerOperand};
use crate::engine::layout::Layout;
use crate::engine::node::{Evaluator, Facts};
use crate::engine::nodes::node;
use crate::engine::raw::RawView;
use crate::{Device, Element, Error, Result, Tensor, View, ViewMut};
use smallvec::SmallVec;
use std::marker::PhantomData;

/// Blocks in a group. Changing it changes the values that a seed gives.
const LANES: usize = 256;

/// Turns random bits into elements of type `T`.
pub trait Distribution<T>: Copy + Send + Sync {
    /// How many it makes of one block: 2 or 4.
    const VALUES: usize;
    /// Roughly, the instructions for each.
    const COST: u32;

    /// Stores to each output below `VALUES`, and loads nothing.
    fn store<'n, M: Evaluator<'n>>(&self, machine: &M, words: [Word<'_, M>; 4]);
}

/// The node that computes one block and stores its values.
struct Draw<'a, T, D, X> {
    lane: View<'a, i32, D>,
    group: View<'a, i32, D>,
    keys: philox::Keys,
    position: u64,
    distribution: X,
    element: PhantomData<T>,
}

impl<T, D, X: Copy> Copy for Draw<'_, T, D, X> {}

impl<T, D, X: Copy> Clone for Draw<'_, T, D, X> {
    fn clone(&self) -> Self {
        *self
    }
}

node! {
    [T: Element, D: Device, X: Distribution<T>] Draw<'_, T, D, X>,
    // Its products are wide, which also keeps the blocks of one pass few enough to stay in registers.
    Facts { loads: 2, cost: philox::COST, chain: philox::COST, ..Facts::of::<i64>(0) }
        .and(Facts::of::<T>(X::VALUES as u32 * X::COST)),
    |self, machine, scope| {
        let lane = Value::new(machine, self.lane.run(machine, scope));
        let group = Value::new(machine, self.group.run(machine, scope));
        let low = Value::scalar(machine, self.position as i32);
        let high = Value::scalar(machine, (self.position >> 32) as i32);
        self.distribution.store(machine, self.keys.block(machine, [lane, group, low, high]));
        lane.into_reg()
    }
}

/// A new tensor of the values at `rng`'s position.
pub fn create<T: Element, D: Device>(
    rng: &Rng,
    distribution: impl Distribution<T>,
    shape: &[usize],
    device: &D,
) -> Result<Tensor<T, D>> {
    // SAFETY: `write` gives every element its value and reads none.
    let mut tensor = unsafe { Tensor::uninit(Layout::row_major(shape, T::DTYPE)?, device)? };
    write(rng, distribution, tensor.view_mut())?;
    Ok(tensor)
}

/// Writes the values that [`create`] would give, in row-major order whatever the strides.
pub fn fill<T: Element, D: Device>(
    rng: &Rng,
    distribution: impl Distribution<T>,
    mut to: ViewMut<'_, T, D>,
) -> Result<()> {
    if to.is_contiguous() {
        return write(rng, distribution, to);
    }
    let values = create(rng, distribution, to.shape(), to.device())?;
    to.try_assign(&values)
}

/// `to` is contiguous.
fn write<T: Element, D: Device, X: Distribution<T>>(
    rng: &Rng,
    distribution: X,
    to: ViewMut<'_, T, D>,
) -> Result<()> {
    let (len, device, group_len) = (to.len(), to.device(), X::VALUES * LANES);
    let (groups, rest) = (len / group_len, len % group_len);
    if u32::try_from(groups).is_err() {
        let limit = (group_len as u64) << 32;
        return Err(Error::Shape(format!("one call draws fewer than {limit} values, not {len}")));
    }
    let indices = Tensor::<i32, D>::iota_on(len.min(LANES).max(groups + 1), device)?;

    // Fills a box of groups by outputs by lanes.
    let run = |first_group: usize, to: ViewMut<'_, T, D>| {
        let (groups, lanes) = (to.shape()[0], to.shape()[2]);
        let node = Draw {
            lane: indices.try_slice_axis(0, ..lanes)?,
            group: indices
                .try_slice_axis(0, first_group..first_group + groups)?
                .try_unsqueeze(1)?,
            keys: philox::Keys::new(rng.seed),
            position: rng.position,
            distribution,
            element: PhantomData::<T>,
        };
        let parts = (0..X::VALUES).map(|output| to.raw().slice_axis(1, output));
        let parts = parts.collect::<Result<SmallVec<[RawView; 4]>>>()?;
        let outputs: SmallVec<[&RawView; 4]> = parts.iter().collect();
        let mut inputs = PerOperand::new();
        Operands::collect(&node, &mut inputs, Some(device), &outputs)?;
        // SAFETY: the outputs are disjoint parts of `to`, which we hold exclusively, with shape
        // `[groups, lanes]`, neither 0. The inputs broadcast to that, and types and devices were
        // just checked.
        unsafe { device.map(&node, &Job { inputs: &inputs, outputs: &outputs, reads_old: 0 }) }
    };

    // The last group is computed apart and first, so that its allocation cannot fail after a write.
    let (whole, mut tail) = to.into_reshape_mut([len])?.split_at(0, len - rest)?;
    if rest > 0 {
        let layout = Layout::row_major(&[1, X::VALUES, rest.min(LANES)], T::DTYPE)?;
        // SAFETY: `run` writes every element.
        let mut last = unsafe { Tensor::<T, D>::uninit(layout, device)? };
        run(groups, last.view_mut())?;
        tail.try_assign(last.reshape([layout.len()])?.try_slice_axis(0, ..rest)?)?;
    }
    if groups > 0 {
        run(0, whole.into_reshape_mut([groups, X::VALUES, LANES])?)?;
    }
    Ok(())
}
