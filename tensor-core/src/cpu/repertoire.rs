//! Which [loops](super::kernel) are compiled for a formula, and how wide their passes are.

use super::bytewise;
use crate::engine::node::Facts;

/// The cost from which a formula is long.
pub const LONG_FROM: u32 = 24;
/// The chain from which plain arithmetic may be [deep](is_deep).
const DEEP_FROM: u32 = 10;
/// The most streams of a formula that has a loop for columns.
pub const MOST_STREAMS: usize = 12;
/// The most streams of a formula that prefetches, or has loops for spaced inputs.
pub const FEW_STREAMS: usize = 6;

/// Whether a formula needs many registers of each value in a pass. Only independent chains side by side keep
/// the processor busy during a long dependency chain. A formula with many terms or many streams has enough of
/// its own, and more would only spill.
#[inline]
pub const fn is_deep(facts: &Facts) -> bool {
    let is_one_chain = if waits_for_divider(facts) {
        steps(facts) >= LONG_FROM
    } else {
        facts.chain >= DEEP_FROM
            && 2 * facts.chain > steps(facts)
            && facts.loads + facts.stores <= 4
    };
    facts.cost >= LONG_FROM && !facts.calls_host && (facts.long_ops > 0 || is_one_chain)
}

/// Whether a formula takes little more time than its loop's own instructions.
#[inline]
pub const fn is_short(facts: &Facts) -> bool {
    !is_deep(facts) && steps(facts) < LONG_FROM
}

/// Roughly, a formula's instructions for each register.
#[inline]
pub const fn steps(facts: &Facts) -> u32 {
    facts.cost >> facts.is_wide as u32
}

/// Whether a formula is small enough to compile several loops for.
#[inline]
pub const fn is_modest(facts: &Facts) -> bool {
    let most = match (is_deep(facts), facts.divider_cost) {
        (false, _) => 3 * LONG_FROM,
        (true, 0) => 2 * LONG_FROM,
        (true, _) => 0,
    };
    facts.cost < LONG_FROM || (facts.long_ops == 0 && !facts.calls_host && steps(facts) <= most)
}

/// Whether a formula's loop can ask for lines ahead of itself. The lines of many streams would push
/// each other out of one set of the first-level cache.
pub const fn prefetches(facts: &Facts) -> bool {
    facts.loads + facts.stores <= FEW_STREAMS && !cfg!(debug_assertions)
}

/// Whether a formula's loop takes [spaced](super::stream::Steps::Spaced) inputs. Only a short one gains enough
/// from that, and from a second loop for adjacent inputs in the cache, to be worth compiling them.
#[inline]
pub const fn takes_spaced(facts: &Facts) -> bool {
    !is_deep(facts)
        && is_modest(facts)
        && facts.loads + facts.stores <= FEW_STREAMS
        && !bytewise::suits(facts)
}

/// Whether a formula's plainest loop, of `lanes` lanes, takes [spread](super::stream::Steps::Spread) inputs too.
/// That costs an instruction or two for each load, but with so many several may be columns, and each of those would
/// cost branches.
#[inline]
pub const fn has_plain_spread(facts: &Facts, lanes: usize) -> bool {
    facts.loads >= 3 && !has_column_loop(facts, lanes)
}

/// Whether a formula's loop, of `lanes` lanes, should itself repeat a value that is constant along each row, of
/// so many columns. If not, the value is first spread over a pass.
#[inline]
pub const fn broadcasts(facts: &Facts, lanes: usize, columns: usize) -> bool {
    let plain_from = if facts.loads > 3 { 128 } else { 512 };
    has_column_loop(facts, lanes)
        || (takes_spaced(facts) && !(has_plain_spread(facts, lanes) && columns >= plain_from))
}

/// Whether a formula has a loop for spaced inputs that takes two passes of `lanes` lanes at once. On
/// AVX2, the branches of two loads take longer than the arithmetic of one pass.
pub const fn widens(facts: &Facts, lanes: usize) -> bool {
    facts.cost < LONG_FROM
        && facts.loads == 2
        && facts.word_loads == 2
        && !facts.is_wide
        && !facts.calls_host
        && lanes == 16
}

/// Whether it instead has such a loop for [columns](super::stream::Steps::Columns) alone, which takes half the
/// branches and much less code.
pub const fn widens_columns(facts: &Facts, lanes: usize) -> bool {
    is_short(facts) && pass_bytes(facts, lanes) == 64 && has_column_loop(facts, lanes)
}

const fn pass_bytes(facts: &Facts, lanes: usize) -> usize {
    lanes * if facts.is_wide { 8 } else { 4 }
}

/// Whether a formula, in passes of `lanes` lanes, has a loop for columns beside one with constant steps. Spreading
/// columns would take as long as plain arithmetic does, and the steps of many streams would not fit the registers.
pub const fn has_column_loop(facts: &Facts, lanes: usize) -> bool {
    let suits_passes = match pass_bytes(facts, lanes) {
        64 => !is_deep(facts),
        128 => is_deep(facts) || facts.loads + facts.stores > FEW_STREAMS,
        _ => false,
    };
    suits_passes
        && is_modest(facts)
        && facts.loads > 0
        && facts.loads + facts.stores <= MOST_STREAMS
        && !(widens(facts, lanes) || bytewise::suits(facts) || facts.calls_host)
}

/// Whether rows that fit passes of `lanes` lanes also fit, and gain from, twice that: they have no
/// overlap, or had one anyway and are long, or are so long that one hardly counts.
#[inline(always)]
pub const fn suits_double_passes(columns: usize, lanes: usize) -> bool {
    columns.is_multiple_of(2 * lanes)
        || columns > if columns.is_multiple_of(lanes) { 8 * lanes } else { 3 * lanes }
}

/// Whether the divider is what would hold up a formula.
pub const fn waits_for_divider(facts: &Facts) -> bool {
    facts.divider_cost > 0 && facts.divider_cost >= facts.cost / 3
}

/// Registers of each value in one pass of the loop, on a back end with `lanes` lanes. Unless the formula
/// [`is_deep`], they are just enough to fill a cache line and to hide the loop's own instructions.
#[inline]
pub const fn interleaving(facts: &Facts, lanes: usize) -> usize {
    match (is_deep(facts), facts.is_wide) {
        _ if lanes == 1 => 1,
        (true, false) => 4,
        (true, true) => 2,
        (false, true) if lanes >= 8 => 1,
        (false, _) => 2,
    }
}

/// Elements in one pass of the loop, on a back end with `lanes` lanes.
#[inline]
pub const fn pass_len(facts: &Facts, lanes: usize) -> usize {
    if lanes > 1 && bytewise::suits(facts) {
        bytewise::LANES
    } else {
        lanes * interleaving(facts, lanes)
    }
}

/// Whether an element takes about as long as a jump, so that the portable loop should take two between jumps.
pub const fn is_brief(facts: &Facts) -> bool {
    facts.is_elementary
        && facts.loads + facts.stores <= 3
        && facts.cost <= 6 << facts.is_wide as u32
}
