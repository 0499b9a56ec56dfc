//! Chooses how threads are laid over the operands of a plan.

use crate::launch::is_aligned;
use tensor_core::engine::plan::{Plan, Walk};
use tensor_ir::ptx::elementwise::{Pattern, TILE, Width};

/// A tile with fewer rows or columns would leave most of its threads idle.
const LEAST_SIDE: usize = TILE / 4;

/// Whether every operand is one dense run.
pub fn is_contiguous(plan: &Plan) -> bool {
    plan.shape().len() == 1 && plan.walks.iter().all(|walk| walk.strides[0] == 1)
}

/// The fastest pattern whose requirements the plan meets, once its axes are moved to suit.
pub fn arrange(plan: &mut Plan, width: Width) -> Pattern {
    let last = plan.shape().len() - 1;
    let is_whole = plan.shape()[last].is_multiple_of(width.vector);
    let has_vectors = |walk| is_broadcast(walk, last) || is_aligned(walk, last, width.vector);
    if Pattern::Rows.suits(width) && is_whole && plan.walks.iter().all(has_vectors) {
        return Pattern::Rows;
    }
    match plan.walks.iter().find_map(|walk| denser_axis(walk, last)) {
        Some(_) if plan.shape()[last] < LEAST_SIDE => Pattern::Elements,
        Some(axis) if plan.shape()[axis] < LEAST_SIDE => {
            // A warp then covers a few short runs of each operand.
            plan.move_axis(axis, last);
            Pattern::Elements
        }
        Some(axis) if Pattern::Tiles.suits(width) => {
            plan.move_axis(axis, last - 1);
            Pattern::Tiles
        }
        _ => Pattern::Elements,
    }
}

fn is_broadcast(walk: &Walk, last: usize) -> bool {
    walk.strides[last] == 0
}

/// The axis along which its elements are closest, if that is not the last.
fn denser_axis(walk: &Walk, last: usize) -> Option<usize> {
    let step = |axis: usize| walk.strides[axis].unsigned_abs();
    (0..last).filter(|&axis| (1..step(last)).contains(&step(axis))).min_by_key(|&axis| step(axis))
}
