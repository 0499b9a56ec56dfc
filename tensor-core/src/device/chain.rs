//! Reductions and maps over the same lines, for a device that compiles them into one kernel.

use super::stages::Erased;
use crate::engine::capture::Capture;
use crate::engine::raw::RawView;

/// A map, or a reduction of each line.
pub struct ChainStep<'a> {
    /// What it stores, or the values that it reduces.
    pub values: Capture<'a>,
    /// How it combines them, unless it is a map.
    pub reducer: Option<Erased>,
    /// Its destinations.
    pub outputs: &'a [&'a RawView],
}

/// Steps that hand values on through *temporaries*, which hold one for each line.
///
/// # Invariants
/// 1. `shape` is not empty. Inputs are readable, and broadcast to the shape of their step's output,
///    or for a reduction to `shape`.
/// 2. A map has one output, with `shape` or that of `lines`. A reduction writes temporaries.
/// 3. Each temporary is written by one step, before any reads it. Other outputs are writable, and
///    overlap nothing.
pub struct ChainJob<'a> {
    /// The shape of all the elements.
    pub shape: &'a [usize],
    /// One of the temporaries, which have length 1 along the lines.
    pub lines: &'a RawView,
    /// The steps, in order.
    pub steps: &'a [ChainStep<'a>],
    /// Each use of a tensor by a step. Uses of one argument have one address.
    pub operands: &'a [&'a RawView],
    /// The number of the temporary that an operand stands for, if any.
    pub temporary: &'a dyn Fn(&RawView) -> Option<usize>,
}
