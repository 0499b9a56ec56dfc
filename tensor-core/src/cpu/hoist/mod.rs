//! Takes costly operations out of the loop, where broadcasting would have it repeat them.
//!
//! In `x * (variance + 1e-5).rsqrt()` the root has one value for each row, but only the layouts tell. So
//! the loop can load the result of such an operation from a stream of its own, in place of computing it.
//! [`record`](mod@record) lists the steps that may lead there, and the [`plan`] chooses among them. For one
//! [`block`] of the job at a time, [`apply`] computes them and the loop runs [`rewired`]. The operations are the
//! same, and so are the bits. A [`map`] does that unless it is too much of a [`detour`].

mod apply;
mod block;
mod detour;
mod map;
mod plan;
mod record;
mod rewired;
mod sweep;

pub use block::{Block, Views};
pub(super) use map::run;
pub use plan::{Plan, members};
pub use record::{Outline, Recording};
pub use rewired::Rewired;
pub use sweep::{has_only_own_loop, has_own_loop, sweep};

use super::repertoire::LONG_FROM;
use crate::Node;
use crate::engine::node::Facts;
use record::{MOST_STEPS, record};
use std::mem::MaybeUninit;
use tensor_ir::Type;
use tensor_ir::op::Op;

/// The most loads and stores of a formula, and the most operands of a block.
const MOST_OPERANDS: usize = 24;

/// Whether an operation takes much longer than a load.
pub const fn is_costly<O: Op, T: Type>() -> bool {
    has_costly(&Facts::of_op::<O, T>())
}

const fn has_costly(facts: &Facts) -> bool {
    facts.long_ops > 0 || facts.divider_cost > 0
}

/// Whether a formula may have something to hoist, and a loop that can load it, as that for bytes cannot.
#[inline]
pub const fn suits(facts: &Facts) -> bool {
    has_costly(facts)
        && (facts.cost >= LONG_FROM || sweep::has_little_to_hoist(facts))
        && !(facts.calls_host || facts.is_bytewise)
        && facts.loads + facts.stores <= MOST_OPERANDS
}

/// What a node has to hoist. It folds to a constant.
#[inline(always)]
pub fn outline<N: Node>(node: &N) -> Outline {
    if const { suits(&N::FACTS) } {
        record(node, &mut [MaybeUninit::uninit(); MOST_STEPS])
    } else {
        Outline::default()
    }
}

/// Whether a job of a node that [`suits`] could gain.
#[inline(always)]
pub fn may_pay<N: Node>(node: &N, len: usize, are_dense: bool) -> bool {
    let outline @ Outline { candidates, has_uniform, .. } = outline(node);
    candidates != 0 && (has_uniform || !are_dense) && len >= plan::least_len(&outline)
}

/// Lends `work` the steps of a node that [`suits`].
#[inline(always)]
pub fn with_steps<N: Node, R>(node: &N, work: impl FnOnce(Recording<'_>) -> R) -> R {
    let mut steps = [MaybeUninit::uninit(); MOST_STEPS];
    let outline = &record(node, &mut steps);
    // SAFETY: it wrote that many.
    work(Recording { steps: unsafe { steps[..outline.len].assume_init_ref() }, outline })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::layout::Layout;
    use crate::engine::nodes::{Call, Leaf, Store};
    use crate::engine::raw::RawView;
    use crate::{Cpu, DType};
    use std::marker::PhantomData;
    use tensor_ir::op::{Exp, Mul, Recip, Sqrt};

    /// For `exp(a) * (1 / sqrt(b))` of these shapes: the costly operations that are skipped, the inputs that are
    /// kept, and the shape of a block.
    fn planned(shapes: [[usize; 2]; 2]) -> Option<(u32, u64, [usize; 2])> {
        let whole = [0, 1].map(|axis| shapes[0][axis].max(shapes[1][axis]));
        let [a, b] = &shapes.map(|shape| RawView {
            layout: Layout::row_major(&shape, DType::F32).unwrap(),
            ..RawView::pending(DType::F32)
        });
        let [first, second] = [a, b].map(|view| Leaf::<f32, _>(view, &Cpu, PhantomData));
        let (power, root) =
            (Call::<Exp, f32, _>::new(first, (), ()), Call::<Sqrt, f32, _>::new(second, (), ()));
        let product =
            Call::<Mul, f32, _, _>::new(power, Call::<Recip, f32, _>::new(root, (), ()), ());
        let node = &Store::<f32, _, 0>(product, PhantomData);
        with_steps(node, |recording| {
            let plan = &mut Plan::new(recording);
            plan.build(&[a, b], &whole, map::ROOM).then(|| {
                let kernel = Rewired::new(node, plan, [2, 1]);
                (kernel.skipped, kernel.kept_inputs, [plan.block[0], plan.block[1]])
            })
        })
    }

    /// The values are right either way, so only this shows that a job has lost the route.
    #[test]
    fn what_repeats_often_enough_leaves_the_loop() {
        let [whole, row, column] = [[100, 300], [1, 300], [100, 1]];
        assert_eq!(planned([whole, column]), Some((0b110, 0b01, whole)));
        assert_eq!(planned([row, whole]), Some((0b001, 0b10, whole)));
        assert_eq!(planned([row, column]), Some((0b111, 0b00, whole)));
        assert_eq!(planned([whole, whole]), None);
        assert_eq!(planned([[20_000, 1], [20_000, 8]]), Some((0b001, 0b10, [5056, 8])));
        assert_eq!(planned([[20_000, 1], [20_000, 2]]), None);
    }
}
