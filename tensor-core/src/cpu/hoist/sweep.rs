//! A loop of its own for a job with hoisted operations, which spares a formula's other loops their tests.
//! It has the passes and the steps of a long formula's loop.

use crate::Node;
use crate::cpu::kernel::{LONG_FROM, passes};
use crate::cpu::pass::{Plain, Spared};
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::engine::node::Facts;
use tensor_ir::lanes::Simd;

/// Whether a formula has it. With a long operation in it, it would take too long to compile.
#[inline]
pub const fn has_own_loop(facts: &Facts) -> bool {
    let only_divides = facts.divider_cost > 0 && facts.long_ops == 0 && facts.cost < LONG_FROM;
    (only_divides || has_one_costly(facts)) && !facts.calls_host
}

/// Whether a formula's only costly operation is a long one, which this loop then never computes.
#[inline]
pub const fn has_one_costly(facts: &Facts) -> bool {
    facts.long_ops == 1 && facts.divider_cost == 0
}

/// `isa` has two registers.
///
/// # Safety
/// As [`Kernel::run_loop`](crate::cpu::kernel::Kernel::run_loop), and some operation is hoisted.
#[inline(always)]
pub unsafe fn sweep<N: Node, S: Simd>(node: &N, isa: S, streams: &[Stream], extent: Extent) {
    let extent = Extent { lookahead: None, steps: Steps::Spread, ..extent };
    // SAFETY: passed on from the caller.
    unsafe {
        if const { has_one_costly(&N::FACTS) && N::FACTS.is_wide } {
            passes::<_, _, Spared>(node, isa, streams, extent);
        } else if const { has_one_costly(&N::FACTS) } {
            passes::<_, _, Spared>(node, isa.double(), streams, extent);
        } else if const { N::FACTS.is_wide } {
            passes::<_, _, Plain>(node, isa, streams, extent);
        } else {
            passes::<_, _, Plain>(node, isa.double(), streams, extent);
        }
    }
}
