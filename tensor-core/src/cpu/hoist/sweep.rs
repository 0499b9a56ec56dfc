//! A loop of its own for a job whose long operations are all hoisted. It has the passes of a long formula's
//! loop, and reads columns in place.

use crate::Node;
use crate::cpu::kernel::passes;
use crate::cpu::pass::Spared;
use crate::cpu::repertoire::LONG_FROM;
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

/// Whether a formula has one long operation, or else only divisions and little more.
pub(super) const fn has_little_to_hoist(facts: &Facts) -> bool {
    match facts.long_ops {
        0 => facts.cost < 2 * LONG_FROM,
        1 => facts.divider_cost == 0,
        _ => false,
    }
}

/// `isa` has two registers.
///
/// # Safety
/// As [`Kernel::run_loop`](crate::cpu::kernel::Kernel::run_loop), and every long operation is hoisted.
#[inline(always)]
pub unsafe fn sweep<N: Node, S: Simd>(node: &N, isa: S, streams: &[Stream], extent: Extent) {
    let extent = Extent { lookahead: None, steps: Steps::Columns, ..extent };
    // SAFETY: passed on from the caller.
    unsafe {
        if const { N::FACTS.is_wide } {
            passes::<_, _, Spared>(node, isa, streams, extent);
        } else {
            passes::<_, _, Spared>(node, isa.double(), streams, extent);
        }
    }
}
