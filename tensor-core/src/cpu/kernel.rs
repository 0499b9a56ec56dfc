//! The fused loop, which is compiled for each expression and instruction set.

use super::fused::Fused;
use super::isa::Supported;
use super::pass::{Columns, Kind, Pass, Plain, Single, Spaced};
use super::repertoire::{FEW_STREAMS, LONG_FROM, MOST_STREAMS, interleaving, is_brief, prefetches};
use super::repertoire::{has_column_loop, has_plain_spread, suits_double_passes, takes_spaced};
use super::repertoire::{waits_for_divider, widens, widens_columns};
use super::stream::{Extent, Steps, Stream, for_each_pass};
use super::{Tuning, bytewise, hoist, stages};
use crate::Node;
use crate::engine::scope::Root;
use tensor_ir::lanes::{Scalar, Simd, Task, opaque};

/// The loop of some node, with the node's type erased.
pub trait Kernel: Sync {
    /// # Safety
    /// There is a stream for each load of the node and then for each output, and each is valid,
    /// for its type and its use, over `extent`. If that bypasses the cache, the caller then calls
    /// [`Supported::finish_streams`]. Each output's step is right, although only the portable loop reads it.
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

/// The loop without SIMD, whose inputs and outputs may have any steps. As a case of the other, it would have
/// the compiler walk through all the rest.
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
                hoist::sweep(node, isa, streams, Extent { hoisted, ..extent });
            } else if const { bytewise::suits(&N::FACTS) } {
                bytewise::sweep(node, streams, extent);
            } else if const { stages::suits(&N::FACTS) && N::FACTS.is_wide } {
                stages::sweep(node, two, streams, spread);
            } else if const { stages::suits(&N::FACTS) } {
                stages::sweep(node, two.double(), streams, spread);
            } else if const { interleaving(&N::FACTS, S::LANES) == 4 } {
                sweep_plain(node, two.double(), streams, Extent { lookahead, ..extent });
            } else if const { interleaving(&N::FACTS, S::LANES) == 2 } {
                sweep_short(node, two, two.double(), streams, extent, lookahead);
            } else {
                sweep_short(node, isa, two, streams, extent, lookahead);
            }
        }
    }
}

/// The loops of a formula whose passes are one or two registers. `wide` has twice the lanes of `isa`.
///
/// # Safety
/// As [`Kernel::run_loop`].
#[inline(always)]
unsafe fn sweep_short<N: Node, S: Simd, W: Simd>(
    node: &N,
    isa: S,
    wide: W,
    streams: &[Stream],
    extent: Extent,
    lookahead: Option<[u16; 2]>,
) {
    // SAFETY: passed on from the caller.
    unsafe {
        // Many loads lose more by the branches of short passes than they gain by prefetching.
        if const { widens_columns(&N::FACTS, S::LANES) && !cfg!(debug_assertions) }
            && extent.steps == Steps::Columns
            && !extent.bypass_cache
            && (extent.lookahead.is_none() || const { N::FACTS.loads > 3 })
            && suits_double_passes(extent.columns, S::LANES)
        {
            let near =
                Extent { steps: Steps::Columns, bypass_cache: false, lookahead: None, ..extent };
            short_passes::<_, _, Columns>(node, wide, streams, near);
        } else if const { takes_spaced(&N::FACTS) } {
            sweep_spaced(node, isa, wide, streams, extent, lookahead);
        } else {
            sweep_plain(node, isa, streams, Extent { lookahead, ..extent });
        }
    }
}

/// The loops of a formula that has none for spaced inputs.
///
/// # Safety
/// As [`Kernel::run_loop`].
#[inline(always)]
unsafe fn sweep_plain<N: Node, S: Simd>(node: &N, isa: S, streams: &[Stream], extent: Extent) {
    // SAFETY: passed on from the caller. A formula with a loop for columns hoists only into a loop of its own.
    unsafe {
        if const { !has_column_loop(&N::FACTS, S::LANES) } {
            passes::<_, _, Plain>(node, isa, streams, Extent { steps: Steps::Spread, ..extent });
        } else if extent.steps == Steps::Adjacent && has_own_lanes::<N, S>(extent.columns) {
            short_passes::<_, _, Plain>(
                node,
                isa,
                streams,
                Extent { steps: Steps::Adjacent, ..extent },
            );
        } else {
            short_passes::<_, _, Columns>(
                node,
                isa,
                streams,
                Extent { steps: Steps::Columns, ..extent },
            );
        }
    }
}

/// Whether no pass of such rows shares lanes with another.
#[inline(always)]
fn has_own_lanes<N: Node, S: Simd>(columns: usize) -> bool {
    (const { N::FACTS.can_repeat() }) || columns.is_multiple_of(S::LANES)
}

/// As [`sweep_short`], for a formula that [`takes_spaced`].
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
            && has_own_lanes::<N, S>(extent.columns)
        {
            // With fewer instructions for each pass, more loads from memory are under way.
            let extent = Extent { lookahead: None, steps: plain, ..extent };
            short_passes::<_, _, Plain>(node, isa, streams, extent);
        } else if extent.bypass_cache || extent.lookahead.is_some() {
            short_passes::<_, _, Spaced>(node, isa, streams, Extent { lookahead, steps, ..extent });
        } else if const { widens(&N::FACTS, S::LANES) }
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

/// As `run_passes!`, for streams whose positions are all in a list. Addresses that move on row by row cost a short
/// row less than a product for each.
macro_rules! run_rows {
    ($node:ident, $isa:ident, $streams:ident, $extent:ident, $can_repeat:expr, [$($k:literal)*]) => {
        let last = if const { N::FACTS.stores == 1 } { N::FACTS.loads } else { $streams.len() - 1 };
        // SAFETY: there is a stream for each load and for each output.
        let first = |k: usize| unsafe { *$streams.get_unchecked(k.min(last)) };
        let (mut cursors, mut rows) = ([$(first($k)),*], $extent.rows);
        loop {
            run_passes!($node, $isa, &cursors, Extent { rows: 1, ..$extent }, $can_repeat);
            rows -= 1;
            if rows == 0 {
                break;
            }
            let next = |k: usize| Stream { ptr: cursors[k].at(1, 0), ..cursors[k] };
            cursors = [$(next($k)),*];
        }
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

/// As [`passes`], for a formula of at most [`MOST_STREAMS`]. The plain loop would be slowed by a test for
/// shared lanes, so it gets no rows that have them.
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
    const { assert!(FEW_STREAMS == 6 && MOST_STREAMS == 12) };
    let can_repeat = const { !(K::IS_SPACED || K::HAS_COLUMNS) || N::FACTS.can_repeat() };
    if const { N::FACTS.loads + N::FACTS.stores <= FEW_STREAMS } {
        run_rows!(node, isa, streams, extent, can_repeat, [0 1 2 3 4 5]);
    } else {
        run_rows!(node, isa, streams, extent, can_repeat, [0 1 2 3 4 5 6 7 8 9 10 11]);
    }
}
