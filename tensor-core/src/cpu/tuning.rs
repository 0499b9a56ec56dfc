//! The choices that were measured to go one way on some processors and the other way on others.
//!
//! None changes a result, and each is valid on any processor at any moment.

use super::processor::vendor_and_family;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The least [`Tuning::first_level_bytes`].
pub const SMALLEST_FIRST_LEVEL: usize = 32 << 10;

/// What suits one family of processors.
#[derive(Clone, Copy)]
pub struct Tuning {
    /// Whether lines take long to reach a core, so that even the simplest loop gains from asking
    /// early. Elsewhere such requests only cost time. Such cores also gain from narrower stores in
    /// light loops.
    pub has_distant_caches: bool,
    /// So many bytes do not stay in the first-level cache, beside the stack.
    pub first_level_bytes: usize,
    /// How far apart within a page consecutive large tensors start: a multiple of a cache line. At the same
    /// place, a load never waits for an unrelated store whose low address bits match, but the streams
    /// compete for the same sets of each cache.
    pub bytes_between_starts: usize,
    /// Whether a job in the shared cache [turns](super::order::can_turn) on several threads too.
    pub threads_turn: bool,
    /// Whether multiply-adds give a square root sooner than the divider does.
    pub has_slow_divider: bool,
    /// A job of so many mebibytes is taken to be in memory, and stores past the cache.
    pub shared_mebibytes: usize,
    /// The most streams of a job in memory whose distant parts take turns. With more, the parts
    /// would have more than the prefetchers follow.
    pub streams_in_turns: usize,
    /// Whether reductions take such turns too, and maps that store to the cache.
    pub takes_turns_widely: bool,
    /// How many elements ahead a short formula prefetches from memory, and a long one. Further
    /// ahead slows a loop that keeps the memory busy as it is.
    pub elements_ahead: [u16; 2],
    /// Whether plain arithmetic on dense operands in memory is faster without that.
    pub follows_dense_streams: bool,
    /// How many rows ahead a transposing job prefetches from the shared cache, and from memory.
    pub rows_ahead: [u16; 2],
    /// The most bytes in the rows that a plain sum from memory prefetches, if it has one input and if
    /// several. The work between rows holds up the hardware's own fetches.
    pub fetched_row_bytes: [usize; 2],
    /// Whether on AVX-512 even one wide input may be reduced down its columns faster one whole row after the other.
    pub goes_across_rows: bool,
    /// How far ahead a few rows times a row-major matrix prefetch that.
    pub product_bytes_ahead: usize,
    /// Whether strided operands in the shared cache go faster in small blocks than in large tiles.
    /// That takes prefetchers that follow dozens of streams, and start again quickly.
    pub copies_in_blocks: bool,
    /// From how many mebibytes for each thread a job [is far](super::cache::is_far), if not sooner.
    pub far_mebibytes: usize,
    /// From how many mebibytes, in short rows and in long ones, the loop that turns a transposed input
    /// in registers prefetches.
    pub bands_far_mebibytes: [usize; 2],
    /// From how many mebibytes a light chain prefetches, and a heavy one, if it is not in memory sooner.
    pub chain_far_mebibytes: [usize; 2],
    /// Whether a light chain from one matrix of long rows in memory to another is faster on AVX2 than on AVX-512.
    pub narrows_far_chains: bool,
    /// How many elements ahead chains prefetch. Two matrices have half each.
    pub chain_ahead: [usize; 2],
}

/// Measured on Zen 3, and used for every processor that has no row of its own.
const COMMON: Tuning = Tuning {
    has_distant_caches: false,
    first_level_bytes: SMALLEST_FIRST_LEVEL,
    bytes_between_starts: 1 << 10,
    threads_turn: false,
    has_slow_divider: false,
    shared_mebibytes: 40,
    streams_in_turns: 3,
    takes_turns_widely: true,
    elements_ahead: [96, 256],
    follows_dense_streams: false,
    rows_ahead: [6, 2],
    fetched_row_bytes: [1 << 10; 2],
    goes_across_rows: false,
    product_bytes_ahead: 256,
    copies_in_blocks: false,
    far_mebibytes: 40,
    bands_far_mebibytes: [19, 19],
    chain_far_mebibytes: [20, 1],
    narrows_far_chains: false,
    chain_ahead: [512, 1 << 10],
};

/// Measured on Ice Lake.
const INTEL: Tuning = Tuning {
    has_distant_caches: true,
    first_level_bytes: 40 << 10,
    bytes_between_starts: 0,
    threads_turn: true,
    // That emulator gives wrong estimates to refine.
    has_slow_divider: option_env!("UNDER_BOCHS").is_none(),
    streams_in_turns: 4,
    takes_turns_widely: false,
    rows_ahead: [3, 2],
    fetched_row_bytes: [usize::MAX; 2],
    far_mebibytes: 4,
    chain_far_mebibytes: [2, 2],
    chain_ahead: [2 << 10, 4 << 10],
    ..COMMON
};

/// Its prefetchers fill the memory bus from a few long streams, and turns slow it by a third.
const ZEN_5: Tuning = Tuning {
    first_level_bytes: 40 << 10,
    bytes_between_starts: 0,
    threads_turn: true,
    shared_mebibytes: 22,
    streams_in_turns: 0,
    takes_turns_widely: false,
    elements_ahead: [1024, 768],
    follows_dense_streams: true,
    rows_ahead: [6, 4],
    fetched_row_bytes: [usize::MAX, 16 << 10],
    goes_across_rows: true,
    product_bytes_ahead: 1024,
    copies_in_blocks: true,
    bands_far_mebibytes: [16, usize::MAX],
    chain_far_mebibytes: [22, 22],
    narrows_far_chains: true,
    chain_ahead: [2 << 10, 4 << 10],
    ..COMMON
};

static ALL: [Tuning; 3] = [COMMON, INTEL, ZEN_5];
/// An index into [`ALL`], or past its end until the first use.
static CURRENT: AtomicUsize = AtomicUsize::new(usize::MAX);

impl Tuning {
    /// That of this processor.
    #[inline]
    pub fn current() -> &'static Self {
        ALL.get(CURRENT.load(Relaxed)).unwrap_or_else(Self::detect)
    }

    #[cold]
    fn detect() -> &'static Self {
        let row = own_row();
        // A test may have chosen another meanwhile.
        _ = CURRENT.compare_exchange(usize::MAX, row, Relaxed, Relaxed);
        &ALL[row]
    }
}

fn own_row() -> usize {
    match vendor_and_family() {
        Some(([b'G', b'e', b'n', b'u'], _)) => 1,
        Some(([b'A', b'u', b't', b'h'], 0x1a..)) => 2,
        _ => 0,
    }
}

/// For tests: runs `work` once with each tuning, which holds for the whole process meanwhile.
pub fn for_each_tuning(mut work: impl FnMut()) {
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    for row in 0..ALL.len() {
        CURRENT.store(row, Relaxed);
        work();
    }
    CURRENT.store(own_row(), Relaxed);
}
