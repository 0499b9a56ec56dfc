//! Keeps a few freed blocks for the next tensor, or the next job's scratch, of the same size.
//!
//! Allocators hand large blocks straight back to the system, and any few smaller ones that are freed
//! together. Faulting fresh pages in then takes longer than computing them. A tensor that finds no block in its
//! pool first frees as many bytes as it needs, so spares hardly raise the most that a program uses at once.

use super::cache::CACHE_LINE;
use super::memory::{Block, let_system_reclaim};
use std::alloc::Layout;
use std::cell::{Cell, RefCell};
use std::sync::{Mutex, PoisonError};

const CLASSES: usize = 16;
const SMALL_BELOW: usize = 1 << CLASSES;
/// The smallest block of a thread's own pool, and of the one that all share.
const MIDDLING_FROM: usize = 2 << 10;
const LARGE_FROM: usize = 256 << 10;
const MOST_BLOCKS: usize = 64;
/// The most bytes in each of those.
const MOST_MIDDLING: usize = 16 << 20;
const MOST_LARGE: usize = 1 << 30;
/// The system may take the pages of all spares but the newest that fit in so many bytes. Telling it so
/// makes the next use of a block up to half as slow again, even if it takes none.
const HELD_BYTES: usize = 256 << 20;

struct Spare {
    block: Block,
    is_offered: bool,
}

impl Spare {
    fn bytes(&self) -> usize {
        self.block.layout().size()
    }
}

/// Spare blocks, with the oldest first.
struct Pool {
    spares: Vec<Spare>,
    bytes: usize,
    most_bytes: usize,
}

impl Pool {
    const fn new(most_bytes: usize) -> Self {
        Self { spares: Vec::new(), bytes: 0, most_bytes }
    }

    fn remove(&mut self, position: usize) -> Block {
        self.bytes -= self.spares[position].bytes();
        self.spares.remove(position).block
    }

    /// Frees the oldest, until it has at most so many bytes.
    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes {
            self.remove(0);
        }
    }

    fn keep(&mut self, block: Block) {
        let Some(room) = self.most_bytes.checked_sub(block.layout().size()) else { return };
        self.shrink_to(room);
        if self.spares.len() == MOST_BLOCKS {
            self.remove(0);
        }
        self.bytes += block.layout().size();
        self.spares.push(Spare { block, is_offered: false });
        if self.bytes > HELD_BYTES {
            self.offer_older();
        }
    }

    fn offer_older(&mut self) {
        let mut held = 0;
        for spare in self.spares.iter_mut().rev().filter(|spare| !spare.is_offered) {
            if held + spare.bytes() <= HELD_BYTES {
                held += spare.bytes();
            } else {
                let_system_reclaim(&spare.block);
                spare.is_offered = true;
            }
        }
    }
}

static LARGE: Mutex<Pool> = Mutex::new(Pool::new(MOST_LARGE));

thread_local! {
    /// Threads that shared these would take longer over the lock than over their jobs.
    static MIDDLING: RefCell<Pool> = const { RefCell::new(Pool::new(MOST_MIDDLING)) };
    /// The last small block that this thread freed, for each class of sizes. Even the allocator's
    /// fastest route takes as long as a small job.
    static SMALL: [Cell<Option<Block>>; CLASSES] = const { [const { Cell::new(None) }; CLASSES] };
}

/// Calls `work` on the pool for blocks of this size, unless there is none or the thread is ending.
#[inline(always)]
fn with_pool<R>(bytes: usize, work: impl FnOnce(&mut Pool) -> R) -> Option<R> {
    match bytes {
        ..MIDDLING_FROM => None,
        MIDDLING_FROM..LARGE_FROM => MIDDLING.try_with(|pool| work(&mut pool.borrow_mut())).ok(),
        _ => Some(work(&mut LARGE.lock().unwrap_or_else(PoisonError::into_inner))),
    }
}

/// Calls `work` on the place for a small block of this size, unless the thread is ending.
#[inline(always)]
fn with_small<R>(bytes: usize, work: impl FnOnce(&Cell<Option<Block>>) -> R) -> Option<R> {
    // The logarithm is slow beside the smallest jobs, and would leave the first places empty.
    let class =
        if bytes < 10 * CACHE_LINE { bytes / CACHE_LINE } else { bytes.ilog2() as usize % CLASSES };
    SMALL.try_with(|small| work(&small[class])).ok()
}

/// This thread's small spare with this layout, if it has one.
#[inline(always)]
pub fn take_small(layout: Layout) -> Option<Block> {
    let take = |place: &Cell<Option<Block>>| match place.take() {
        Some(block) if block.layout() == layout => Some(block),
        other => {
            std::mem::forget(place.replace(other));
            None
        }
    };
    with_small(layout.size(), take)?
}

/// A spare with this layout from its pool, if there is one.
pub fn take_pooled(layout: Layout) -> Option<Block> {
    with_pool(layout.size(), |pool| {
        let newest = pool.spares.iter().rposition(|spare| spare.block.layout() == layout)?;
        Some(pool.remove(newest))
    })?
}

/// Frees the oldest spares of its pool, before a new block of `bytes` is allocated.
#[inline]
pub fn make_room(bytes: usize) {
    with_pool(bytes, |pool| pool.shrink_to(pool.bytes.saturating_sub(bytes)));
}

/// Keeps `block` if it is of a size worth keeping, and otherwise frees it.
#[inline]
pub fn give(block: Block) {
    let ousted = match block.layout().size() {
        bytes @ ..SMALL_BELOW => with_small(bytes, |place| place.replace(Some(block))).flatten(),
        _ => Some(block),
    };
    if let Some(block) = ousted {
        give_to_pool(block);
    }
}

/// As [`give`], for a block that [`take_pooled`] should find.
#[inline(never)]
pub fn give_to_pool(block: Block) {
    with_pool(block.layout().size(), |pool| pool.keep(block));
}

/// Frees the large spares, and this thread's others.
pub fn release() {
    for bytes in [MIDDLING_FROM, LARGE_FROM] {
        with_pool(bytes, |pool| pool.shrink_to(0));
    }
    _ = SMALL.try_with(|small| small.iter().for_each(|place| place.set(None)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_spares_that_fit_are_held_back_from_the_system() {
        let mut pool = Pool::new(MOST_LARGE);
        let mut offered_after = |mebibytes: usize| {
            pool.keep(Block::of_vec(Vec::<u8>::with_capacity(mebibytes << 20)));
            Vec::from_iter(pool.spares.iter().map(|spare| spare.is_offered))
        };
        assert_eq!(offered_after(100), [false]);
        assert_eq!(offered_after(100), [false, false]);
        assert_eq!(offered_after(300), [false, false, true]);
        assert_eq!(offered_after(100), [true, false, true, false]);
        assert_eq!(offered_after(500), [false, true, false, true]);
    }

    #[test]
    fn a_pool_keeps_the_newest_blocks_within_both_its_limits() {
        let mut pool = Pool::new(1000);
        let mut after = |sizes: &[usize]| {
            sizes.iter().for_each(|&size| pool.keep(Block::of_vec(Vec::<u8>::with_capacity(size))));
            (pool.spares.len(), pool.bytes)
        };
        assert_eq!(after(&[10; 70]), (64, 640));
        assert_eq!(after(&[1001]), (64, 640));
        assert_eq!(after(&[975]), (3, 995));
    }
}
