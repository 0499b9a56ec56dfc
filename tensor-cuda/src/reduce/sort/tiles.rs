//! Sorts a tile in each block, by a bitonic network whose comparisons all point the same way.
//!
//! Each thread keeps adjacent entries in its registers. It meets other threads' by shuffles, and those
//! of other warps through shared memory.

use super::THREADS;
use super::entry::{Entry, Runs, SHARE, Variant, choose, input, precedes, read};
use tensor_ir::ptx::{Kernel, Pointer, Ty, Value, Var, WARP};

/// The entries that a block sorts at once, of one line or of several short ones.
pub const TILE: usize = THREADS * SHARE;

type Share<'k> = [Entry<'k>; SHARE];

/// Writes the kernel. A run has `2^levels` threads.
pub fn build(k: &Kernel, variant: Variant) {
    let (ty, element, runs) = (variant.ty, input(k, variant), Runs::declare(k, variant));
    let [total, len] = ["total", "len"].map(|name| k.param(name, ty));
    let (is_descending, levels) = (k.param("is_descending", Ty::Bool), k.param("levels", Ty::U32));
    let tile = variant.entry().map(|dtype| k.shared(dtype, TILE));
    let one = k.constant(Ty::U32, 1);
    let (team, teams) = ((one << levels).to(ty), (one.like(THREADS) >> levels).to(ty));
    let member = k.thread().to(ty) & (team - 1);

    k.for_(k.block().to(ty) * teams, total, k.blocks().to(ty) * teams, |first| {
        let number = first + (k.thread() >> levels).to(ty);
        let (line, run) = runs.count.div_rem(number);
        // They can start in any order, so neighbours read adjacent elements.
        let mut share: Share = std::array::from_fn(|slot| {
            let index = (run * SHARE + slot).mul_add(team, member);
            read(element(line, index), index, number.lt(total) & index.lt(len), is_descending)
        });
        for level in 1..=SHARE.ilog2() {
            order_pairs(&mut share, (1 << level) - 1);
            finish_merge(&mut share, level - 1);
        }
        let held = Held { tile, entries: share.map(|entry| entry.map(|part| k.var(part))) };
        k.for_(0, levels, 1, |level| {
            held.meet((one << (level + 1)) - 1, one << level, true);
            k.for_(0, level, 1, |step| {
                let bit = one << (level - 1 - step);
                held.meet(bit, bit, false);
            });
            let mut share = held.get();
            finish_merge(&mut share, SHARE.ilog2());
            held.set(share);
        });
        let place = member * SHARE;
        k.if_(number.lt(total) & place.lt(runs.pitch.value), || {
            runs.store_share(number.mul_add(runs.pitch.value, place), &held.get());
        });
    });
}

/// Orders each two entries whose slots differ in the bits of `mask`.
fn order_pairs(share: &mut Share<'_>, mask: usize) {
    for low in (0..SHARE).filter(|&slot| slot < slot ^ mask) {
        let (a, b) = (share[low], share[low ^ mask]);
        let swaps = precedes(b, a);
        (share[low], share[low ^ mask]) = (choose(swaps, b, a), choose(swaps, a, b));
    }
}

/// Takes the last so many steps of a merge.
fn finish_merge(share: &mut Share<'_>, steps: u32) {
    (0..steps).rev().for_each(|step| order_pairs(share, 1 << step));
}

/// A thread's entries, and the block's room to exchange them.
struct Held<'k> {
    tile: [Pointer<'k>; 2],
    entries: [[Var<'k>; 2]; SHARE],
}

impl<'k> Held<'k> {
    fn get(&self) -> Share<'k> {
        self.entries.map(|entry| entry.map(Var::get))
    }

    fn set(&self, share: Share<'k>) {
        let parts = self.entries.as_flattened().iter().zip(share.as_flattened());
        parts.for_each(|(variable, &part)| variable.set(part));
    }

    /// Orders its entries with those of the thread whose number differs in the bits of `mask`, of which
    /// `highest` is one. Mirrored, each one's first entry meets the other's last.
    fn meet(&self, mask: Value<'k>, highest: Value<'k>, is_mirrored: bool) {
        let (k, own) = (mask.kernel(), self.get());
        let is_high = (k.thread() & highest).ne(0);
        let keep = |others: Share<'k>| {
            self.set(std::array::from_fn(|slot| {
                let other = others[if is_mirrored { SHARE - 1 - slot } else { slot }];
                choose(precedes(other, own[slot]) ^ is_high, other, own[slot])
            }));
        };
        let at = |thread: Value<'k>, slot: usize| {
            self.tile.map(|array| array.at(thread).at(slot * THREADS))
        };
        k.if_else(
            mask.lt(WARP),
            || keep(own.map(|entry| entry.map(|part| part.shuffle_xor(mask)))),
            || {
                for (slot, entry) in own.iter().enumerate() {
                    at(k.thread(), slot).iter().zip(entry).for_each(|(to, &part)| to.store(part));
                }
                k.barrier();
                keep(std::array::from_fn(|slot| at(k.thread() ^ mask, slot).map(Pointer::load)));
                k.barrier();
            },
        );
    }
}
