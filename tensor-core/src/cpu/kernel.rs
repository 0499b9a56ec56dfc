//! The fused loop, which is compiled for each expression and instruction set.

use super::fused::Fused;
use super::isa::Supported;
use super::pass::{Columns, Kind, Pass, Plain, Single, Spaced};
use super::stream::{Extent, Steps, Stream, for_each_pass};
use super::{Tuning, bytewise, hoist, stages};
use crate::Node;
use crate::engine::node::Facts;
use crate::engine::scope::Root;
use tensor_ir::lanes::{Scalar, Simd, Task, opaque};

/// The cost from which a formula is long.
pub const LONG_FROM: u32 = 24;
/// The most streams of a formula that gets more than the plainest loop.
const FEW_STREAMS: usize = 6;

/// Whether a formula's loop can ask for lines ahead of itself. The lines of many streams would push
/// each other out of one set of the first-level cache.
const fn prefetches(facts: &Facts) -> bool {
    facts.loads + facts.stores <= FEW_STREAMS && !cfg!(debug_assertions)
}

/// Whether a formula's loop takes [`Steps::Spaced`]. Only a short one gains enough from that, and
/// from a second loop for adjacent inputs in the cache, to be worth compiling them.
#[inline]
pub const fn takes_spaced(facts: &Facts) -> bool {
    facts.cost < LONG_FROM && facts.loads + facts.stores <= FEW_STREAMS && !bytewise::suits(facts)
}

/// Whether a formula's plainest loop, of `lanes` lanes, takes [`Steps::Spread`] too. That costs an instruction or two
/// for each load, but with so many several may be columns, and each of those would cost branches.
#[inline]
const fn has_plain_spread(facts: &Facts, lanes: usize) -> bool {
    facts.loads >= 3
        && !(widens_columns(facts, lanes) && (facts.is_wide || facts.word_loads == facts.loads))
}

/// Whether a formula's loop, of `lanes` lanes, should itself repeat a value that is constant along each row, of
/// so many columns. If not, the value is first spread over a pass.
#[inline]
pub const fn broadcasts(facts: &Facts, lanes: usize, columns: usize) -> bool {
    takes_spaced(facts)
        && !(has_plain_spread(facts, lanes) && columns >= if facts.loads > 3 { 128 } else { 512 })
}

/// Whether a formula has a loop for spaced inputs that takes two passes of `lanes` lanes at once. On
/// AVX2, the branches of two loads take longer than the arithmetic of one pass. Smaller elements may
/// have been spread over only one.
const fn widens(facts: &Facts, lanes: usize) -> bool {
    facts.loads == 2 && facts.word_loads == 2 && !facts.is_wide && !facts.calls_host && lanes == 16
}

const fn widens_columns(facts: &Facts, lanes: usize) -> bool {
    facts.loads > 0
        && !widens(facts, lanes)
        && !facts.calls_host
        && lanes == if facts.is_wide { 8 } else { 16 }
}

/// Whether rows that fit passes of `lanes` lanes also fit, and gain from, twice that: they have no
/// overlap, or are long and had one anyway.
#[inline(always)]
const fn suits_double_passes(columns: usize, lanes: usize) -> bool {
    columns.is_multiple_of(2 * lanes)
        || columns > if columns.is_multiple_of(lanes) { 8 * lanes } else { 3 * lanes }
}

/// Whether the divider is what would hold up a formula.
const fn waits_for_divider(facts: &Facts) -> bool {
    facts.divider_cost > 0 && facts.divider_cost >= facts.cost / 3
}

/// Registers of each value in one pass of the loop, on a back end with `lanes` lanes.
///
/// A long formula is a long dependency chain, and only independent chains side by side keep the
/// processor busy. A short one needs just enough to fill a cache line and to hide the loop's own
/// instructions.
#[inline]
const fn interleaving(facts: &Facts, lanes: usize) -> usize {
    match (facts.cost >= LONG_FROM && !facts.calls_host, facts.is_wide) {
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

/// The loop of some node, with the node's type erased.
pub trait Kernel: Sync {
    /// # Safety
    /// There is a stream for each load of the node and then for each output, and each is valid,
    /// for its type and its use, over `extent`. If that bypasses the cache, the caller then calls
    /// [`Supported::finish_streams`].
    unsafe fn run_loop(&self, isa: Supported, streams: &[Stream], extent: &Extent);
}

impl<N: Node> Kernel for N {
    #[inline(never)]
    unsafe fn run_loop(&self, isa: Supported, streams: &[Stream], extent: &Extent) {
        let spares_divider =
            const { waits_for_divider(&N::FACTS) } && Tuning::current().has_slow_divider;
        // SAFETY: the caller's promise is what the tasks require.
        unsafe {
            if isa.lanes() == 1 {
                Scalar.enter(Fused::<Portable, _>::of(self), streams, extent)
            } else {
                isa.enter_simd(Fused::<Map, _>::of(self), streams, (extent, spares_divider))
            }
        }
    }
}

/// The loop without SIMD. As a case of the other, it would have the compiler walk through all the rest.
enum Portable {}

impl<N: Node> Task for Fused<Portable, N> {
    type Shared = [Stream];
    type Own = *const Extent;
    type Output = ();

    /// # Safety
    /// As [`Kernel::run_loop`].
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, streams: &[Stream], extent: *const Extent) {
        // SAFETY: passed on from the caller.
        let Extent { rows, columns, .. } = unsafe { *extent };
        let (extent, mut row) = (Extent::new(rows, columns, Steps::Spaced), 0);
        while row < rows {
            let (mut column, mut left) = (0, columns);
            'row: loop {
                let mut turn = 0;
                while turn < const { 1 + is_brief(&N::FACTS) as usize } {
                    let (at, loads) = ([row, column, 0], N::FACTS.loads);
                    // SAFETY: the caller vouches for this element of every stream.
                    self.node.run(
                        &unsafe { Pass::<S, Single>::sharing(isa, streams, loads, at, extent) },
                        &Root,
                    );
                    // More unrolling would only make it larger.
                    (column, left, turn) = (column + 1, opaque(left) - 1, turn + 1);
                    if left == 0 {
                        break 'row;
                    }
                }
            }
            row += 1;
        }
    }
}

/// Whether an element takes about as long as a jump, so that the portable loop should take two between jumps.
const fn is_brief(facts: &Facts) -> bool {
    facts.is_elementary
        && facts.loads + facts.stores <= 3
        && facts.cost <= 6 << facts.is_wide as u32
}

enum Map {}

impl<N: Node> Task for Fused<Map, N> {
    type Shared = [Stream];
    /// The extent, and whether to spare the divider. The first is by address, because copying what
    /// was just written field by field stalls the processor.
    type Own = (*const Extent, bool);
    type Output = ();

    const ALIGNS_FRAME: bool = N::FACTS.cost >= LONG_FROM;

    /// # Safety
    /// As [`Kernel::run_loop`].
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, streams: &[Stream], (extent, spares): Self::Own) {
        let (node, two) = (&self.node, isa.double());
        let spares_divider = const { waits_for_divider(&N::FACTS) } && spares;
        // SAFETY: passed on from the caller.
        unsafe {
            let outline = hoist::outline(node);
            let hoisted = (*extent).hoisted & outline.candidates;
            let kept = if const { hoist::has_only_own_loop(&N::FACTS) } { 0 } else { hoisted };
            let extent = Extent { spares_divider, hoisted: kept, ..*extent };
            // Always asking for a line costs less than a test for each stream in each pass.
            let lookahead =
                const { prefetches(&N::FACTS) }.then_some(extent.lookahead.unwrap_or([0; 2]));
            let spread = Extent { steps: Steps::Spread, ..extent };
            if const { hoist::has_own_loop(&N::FACTS) } && outline.is_spared_by(hoisted) {
                hoist::sweep(node, two, streams, Extent { hoisted, ..extent });
            } else if const { bytewise::suits(&N::FACTS) } {
                bytewise::sweep(node, streams, extent);
            } else if const { stages::suits(&N::FACTS) && N::FACTS.is_wide } {
                stages::sweep(node, two, streams, spread);
            } else if const { stages::suits(&N::FACTS) } {
                stages::sweep(node, two.double(), streams, spread);
            } else if const { takes_spaced(&N::FACTS) && interleaving(&N::FACTS, S::LANES) == 2 } {
                sweep_spaced(node, two, two.double(), streams, extent, lookahead);
            } else if const { takes_spaced(&N::FACTS) } {
                sweep_spaced(node, isa, two, streams, extent, lookahead);
            } else if const { interleaving(&N::FACTS, S::LANES) == 4 } {
                passes::<_, _, Plain>(node, two.double(), streams, Extent { lookahead, ..spread });
            } else if const { interleaving(&N::FACTS, S::LANES) == 2 } {
                passes::<_, _, Plain>(node, two, streams, Extent { lookahead, ..spread });
            } else {
                passes::<_, _, Plain>(node, isa, streams, Extent { lookahead, ..spread });
            }
        }
    }
}

/// The loops of a formula that [`takes_spaced`]. If it [`widens`], `wide` has twice the lanes of `isa`.
///
/// # Safety
/// As [`Kernel::run_loop`].
#[inline(always)]
unsafe fn sweep_spaced<N: Node, S: Simd, W: Simd>(
    node: &N,
    isa: S,
    wide: W,
    streams: &[Stream],
    extent: Extent,
    lookahead: Option<[u16; 2]>,
) {
    let steps = Steps::Spaced;
    let plain = if const { has_plain_spread(&N::FACTS, S::LANES) } {
        Steps::Spread
    } else {
        Steps::Adjacent
    };
    let near = Extent { bypass_cache: false, lookahead: None, steps, ..extent };
    // With `bypass_cache` and `lookahead` merged into one flag, the plain loop spills its steps.
    // SAFETY: passed on from the caller.
    unsafe {
        if cfg!(debug_assertions) {
            passes::<_, _, Spaced>(node, isa, streams, Extent { lookahead, steps, ..extent });
        } else if extent.lookahead.is_none()
            && extent.steps <= plain
            && (const { N::FACTS.can_repeat() } || extent.columns.is_multiple_of(S::LANES))
        {
            // With fewer instructions for each pass, more loads from memory are under way.
            let extent = Extent { lookahead: None, steps: plain, ..extent };
            short_passes::<_, _, Plain>(node, isa, streams, extent);
        } else if extent.bypass_cache || extent.lookahead.is_some() {
            short_passes::<_, _, Spaced>(node, isa, streams, Extent { lookahead, steps, ..extent });
        } else if const { widens_columns(&N::FACTS, S::LANES) && W::LANES == 2 * S::LANES }
            && extent.steps == Steps::Columns
            && suits_double_passes(extent.columns, S::LANES)
        {
            short_passes::<_, _, Columns>(
                node,
                wide,
                streams,
                Extent { steps: Steps::Columns, ..near },
            );
        } else if const { widens(&N::FACTS, S::LANES) && W::LANES == 2 * S::LANES }
            && suits_double_passes(extent.columns, S::LANES)
        {
            short_passes::<_, _, Spaced>(node, wide, streams, near);
        } else {
            short_passes::<_, _, Spaced>(node, isa, streams, near);
        }
    }
}

/// Runs a node for each pass of an extent, in a function whose parameters these are.
macro_rules! run_passes {
    ($node:ident, $isa:ident, $streams:expr, $extent:expr, $can_repeat:expr) => {
        let extent = $extent;
        for_each_pass!(extent, S::LANES, $can_repeat, |row, column, shared| {
            let (at, loads) = ([row, column, shared], N::FACTS.loads);
            // SAFETY: the caller vouches for these lanes of every stream, and for the rest of the row.
            $node.run(&unsafe { Pass::<S, K>::sharing($isa, $streams, loads, at, extent) }, &Root);
        });
    };
}

/// # Safety
/// As [`Kernel::run_loop`], for streams that suit a pass of this kind.
#[inline(always)]
pub(super) unsafe fn passes<N: Node, S: Simd, K: Kind>(
    node: &N,
    isa: S,
    streams: &[Stream],
    extent: Extent,
) {
    run_passes!(node, isa, streams, extent, const { N::FACTS.can_repeat() });
}

/// As [`passes`], for a formula that [`takes_spaced`]. The plain loop would be slowed by a test for shared
/// lanes, so it gets no rows that have them.
///
/// # Safety
/// As that, and nothing is hoisted.
#[inline(always)]
unsafe fn short_passes<N: Node, S: Simd, K: Kind>(
    node: &N,
    isa: S,
    streams: &[Stream],
    extent: Extent,
) {
    let can_repeat = const { !(K::IS_SPACED || K::HAS_COLUMNS) || N::FACTS.can_repeat() };
    if const { N::FACTS.stores == 1 } {
        // Addresses that move on row by row cost a short row less than a product for each.
        // SAFETY: there is a stream for each load and for the output.
        let first = |k: usize| unsafe { *streams.get_unchecked(k.min(N::FACTS.loads)) };
        let mut cursors: [_; FEW_STREAMS] =
            [first(0), first(1), first(2), first(3), first(4), first(5)];
        let mut rows = extent.rows;
        loop {
            run_passes!(node, isa, &cursors, Extent { rows: 1, ..extent }, can_repeat);
            rows -= 1;
            if rows == 0 {
                break;
            }
            let next = |k: usize| Stream { ptr: cursors[k].at(1, 0), ..cursors[k] };
            cursors = [next(0), next(1), next(2), next(3), next(4), next(5)];
        }
    } else {
        run_passes!(node, isa, streams, extent, can_repeat);
    }
}
