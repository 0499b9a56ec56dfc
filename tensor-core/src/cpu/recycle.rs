//! Keeps a few freed blocks for the next tensor of the same size.
//!
//! Allocators hand large blocks straight back to the system, and faulting fresh pages in then takes
//! longer than computing them. A request that finds no block first frees as many bytes as it needs,
//! so tensors and large spares together never exceed what tensors alone have reached.

use super::cache::CACHE_LINE;
use super::memory::{Block, let_system_reclaim};
use std::alloc::Layout;
use std::cell::Cell;
use std::sync::{Mutex, MutexGuard, PoisonError};

const CLASSES: usize = 16;
const SMALL_BELOW: usize = 1 << CLASSES;
/// Between the small blocks and these, the allocator is fast beside the job, and keeps their pages.
const SMALLEST: usize = 256 << 10;
const MOST_BLOCKS: usize = 16;
const MOST_BYTES: usize = 1 << 30;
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

/// The oldest first.
fn spares() -> MutexGuard<'static, Vec<Spare>> {
    static SPARES: Mutex<Vec<Spare>> = Mutex::new(Vec::new());
    SPARES.lock().unwrap_or_else(PoisonError::into_inner)
}

thread_local! {
    /// The last small block that this thread freed, for each class of sizes. Even the allocator's
    /// fastest route takes as long as a small job.
    static SMALL: [Cell<Option<Block>>; CLASSES] = const { [const { Cell::new(None) }; CLASSES] };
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

/// A large spare with this layout, if there is one.
pub fn take_large(layout: Layout) -> Option<Block> {
    if layout.size() < SMALLEST {
        return None;
    }
    let mut spares = spares();
    let newest = spares.iter().rposition(|spare| spare.block.layout() == layout)?;
    Some(spares.remove(newest).block)
}

/// Frees the oldest spares, before a new block of `bytes` is allocated.
#[inline]
pub fn make_room(bytes: usize) {
    if bytes >= SMALLEST {
        let (mut spares, mut freed) = (spares(), 0);
        while freed < bytes && !spares.is_empty() {
            freed += spares.remove(0).bytes();
        }
    }
}

/// Keeps `block` if it is of a size worth keeping, and otherwise frees it.
#[inline]
pub fn give(block: Block) {
    match block.layout().size() {
        bytes @ ..SMALL_BELOW => _ = with_small(bytes, |place| place.set(Some(block))),
        _ => give_large(block),
    }
}

#[inline(never)]
fn give_large(block: Block) {
    if (SMALLEST..=MOST_BYTES).contains(&block.layout().size()) {
        keep(&mut spares(), block);
    }
}

/// Frees the large spares, and this thread's small ones.
pub fn release() {
    make_room(usize::MAX);
    _ = SMALL.try_with(|small| small.iter().for_each(|place| place.set(None)));
}

fn keep(spares: &mut Vec<Spare>, block: Block) {
    spares.push(Spare { block, is_offered: false });
    while spares.len() > MOST_BLOCKS || spares.iter().map(Spare::bytes).sum::<usize>() > MOST_BYTES
    {
        spares.remove(0);
    }
    let mut held = 0;
    for spare in spares.iter_mut().rev().filter(|spare| !spare.is_offered) {
        if held + spare.bytes() <= HELD_BYTES {
            held += spare.bytes();
        } else {
            let_system_reclaim(&spare.block);
            spare.is_offered = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_newest_spares_that_fit_are_held_back_from_the_system() {
        let mut spares = Vec::new();
        let mut offered_after = |mebibytes: usize| {
            keep(&mut spares, Block::of_vec(Vec::<u8>::with_capacity(mebibytes << 20)));
            Vec::from_iter(spares.iter().map(|spare| spare.is_offered))
        };
        assert_eq!(offered_after(100), [false]);
        assert_eq!(offered_after(100), [false, false]);
        assert_eq!(offered_after(300), [false, false, true]);
        assert_eq!(offered_after(100), [true, false, true, false]);
        assert_eq!(offered_after(500), [false, true, false, true]);
    }
}
