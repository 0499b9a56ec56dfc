//! What a device is asked to reduce: a [`Reducer`], and the expressions that feed it.

use super::slots::{Regs, Slots};
use crate::Node;
use crate::engine::node::Evaluator;
use tensor_ir::Machine;

/// A way to combine many values, written on whole operations so that every device shares it.
///
/// A device cuts the values into *runs*. It starts each with `begin`, feeds it in order of position
/// to `accumulate`, and ends it with `close`; until then the slots may hold whatever the reducer
/// likes. The states of runs are then merged, in any order and with any number of identities.
pub trait Reducer: 'static {
    /// What it takes for each element.
    type Input: Slots;
    /// What it knows of some elements.
    type State: Slots;
    /// Its results.
    type Output: Slots;

    /// The runs that the CPU interleaves along an axis, on every instruction set: 16 or 32.
    const LANES: usize;
    /// The most values in a run on the CPU: at least 32, which is what a GPU always takes. It bounds
    /// the rounding error that grows linearly. If it is more, nothing is rounded, and so any values may make a run.
    const RUN: usize = 32;
    /// Roughly, the instructions of `accumulate`.
    const COST: u32;
    /// Whether `begin` uses its value.
    const PEEKS: bool = false;
    /// Whether `close` uses its positions.
    const IS_INDEXED: bool = false;
    /// Its name, if it has no result for no elements.
    const NEEDS_ELEMENTS: Option<&'static str> = None;
    /// If its state is one `bool`, the value that no further element can change.
    const DECISIVE: Option<bool> = None;

    /// The state of no elements.
    fn identity<M: Machine>(m: &M) -> Regs<Self::State, M>;

    /// An empty run, whose first value will be the one given, if it `PEEKS`.
    #[inline(always)]
    fn begin<M: Machine>(m: &M, _: Regs<Self::Input, M>) -> Regs<Self::State, M> {
        Self::identity(m)
    }

    /// Adds a value to a run. `step`, an `i32`, counts the values before it.
    fn accumulate<M: Machine>(
        m: &M,
        run: Regs<Self::State, M>,
        value: Regs<Self::Input, M>,
        step: M::Reg,
    ) -> Regs<Self::State, M>;

    /// The state of a run that has a value. Step `k` was at `i64` position `first + k * stride`.
    #[inline(always)]
    fn close<M: Machine>(
        _: &M,
        run: Regs<Self::State, M>,
        _first: M::Reg,
        _stride: M::Reg,
    ) -> Regs<Self::State, M> {
        run
    }

    /// The state of the elements of both.
    fn merge<M: Machine>(
        m: &M,
        a: Regs<Self::State, M>,
        b: Regs<Self::State, M>,
    ) -> Regs<Self::State, M>;

    /// The results. Each has an `f64` divisor: the number of elements, less any `ddof`.
    fn finish<M: Machine>(
        m: &M,
        state: Regs<Self::State, M>,
        divisors: Regs<Self::Output, M>,
    ) -> Regs<Self::Output, M>;
}

/// A reducer with its inputs. As a node, it makes the same loads as [`values`](Self::values).
pub trait Fold: Node {
    /// How the values are combined.
    type Reducer: Reducer;

    /// Computes the values of one element.
    fn values<'n, M: Evaluator<'n>>(&'n self, m: &M) -> Regs<<Self::Reducer as Reducer>::Input, M>;
}
