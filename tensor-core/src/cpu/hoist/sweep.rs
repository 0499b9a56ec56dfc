//! A loop of its own for a job whose long operations are all hoisted. It reads columns in place.

use crate::Node;
use crate::cpu::kernel::passes;
use crate::cpu::pass::Spared;
use crate::cpu::repertoire::{LONG_FROM, is_deep, is_modest, is_short};
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::engine::node::Facts;
use tensor_ir::lanes::Simd;

/// Whether a formula has it.
#[inline]
pub const fn has_own_loop(facts: &Facts) -> bool {
    has_only_own_loop(facts) || (super::suits(facts) && facts.long_ops > 0 && facts.loads > 1)
}

/// Whether it takes every job that hoists, which spares a formula's other loops their tests.
#[inline]
pub const fn has_only_own_loop(facts: &Facts) -> bool {
    super::suits(facts) && has_little_to_hoist(facts)
}

/// Whether a formula has one long operation, or else only divisions and is not very long.
pub(super) const fn has_little_to_hoist(facts: &Facts) -> bool {
    match facts.long_ops {
        0 => facts.cost < 2 * LONG_FROM || is_modest(facts),
        1 => facts.divider_cost == 0,
        _ => false,
    }
}

/// The registers of each value in one of its passes. A broad formula would spill as many as the others have.
const fn interleaving(facts: &Facts) -> usize {
    (if is_deep(facts) || is_short(facts) { 4 } else { 2 }) >> facts.is_wide as u32
}

/// Elements in one of its passes, on a back end with `lanes` lanes.
pub fn own_pass_len(facts: &Facts, lanes: usize) -> usize {
    interleaving(facts) * lanes
}

/// Runs that loop.
///
/// # Safety
/// As [`Kernel::run_loop`](crate::cpu::kernel::Kernel::run_loop), and every long operation is hoisted.
#[inline(always)]
pub unsafe fn sweep<N: Node, S: Simd>(node: &N, isa: S, streams: &[Stream], extent: Extent) {
    let extent = Extent { lookahead: None, steps: Steps::Columns, ..extent };
    // SAFETY: passed on from the caller.
    unsafe {
        if const { interleaving(&N::FACTS) == 1 } {
            passes::<_, _, Spared>(node, isa, streams, extent);
        } else if const { interleaving(&N::FACTS) == 2 } {
            passes::<_, _, Spared>(node, isa.double(), streams, extent);
        } else {
            passes::<_, _, Spared>(node, isa.double().double(), streams, extent);
        }
    }
}
