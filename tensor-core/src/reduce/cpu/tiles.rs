//! Runs the tiles of a [`Tiling`], and merges the states of each pile by a fixed binary tree.
//!
//! Threads take whole piles, or whole subtrees if there are too few piles.

use super::Loops;
use super::kernel::Direction;
use super::states::{States, Work};
use super::tiling::Tiling;
use super::worker::Worker;
use crate::Result;
use crate::cpu::isa::Supported;
use crate::cpu::pool;
use crate::cpu::scratch::with_scratch;
use crate::device::reduce::ReduceJob;
use crate::engine::plan::Plan;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// # Safety
/// The job is valid for the loops.
#[inline(never)]
pub(super) unsafe fn run(loops: &Loops<'_>, isa: Supported, job: &ReduceJob<'_>) -> Result<()> {
    let mut plan = Plan::default();
    job.plan(&mut plan, loops.is_indexed)?;
    let decided = AtomicUsize::new(usize::MAX);
    let tiling @ &Tiling { piles, height, nanoseconds, .. } =
        &Tiling::new(loops, isa, job, &mut plan, &decided);
    let wanted = pool::pieces(nanoseconds);
    if piles >= wanted || height < 2 {
        pool::share_in_turn(piles, nanoseconds, tiling.is_backwards, &|piles| {
            tiling.with_worker(|worker| {
                for pile in pool::in_turn(piles, tiling.is_backwards) {
                    // SAFETY: each pile is run once, and has outputs of its own.
                    unsafe {
                        worker.fold(pile, tiling.lanes_in(pile), 0..height, worker.states);
                        worker.finish(pile, worker.states);
                    }
                }
            })
        });
        return Ok(());
    }

    // An aligned power of two of tiles is a subtree, whatever its size. Small subtrees divide more
    // evenly among threads, and cost little if each gives only one row of states.
    let wanted = if tiling.lanes == loops.lanes { 2 * wanted } else { wanted };
    let subtree = 1 << (height / wanted.div_ceil(piles)).max(1).ilog2();
    let subtrees = height.div_ceil(subtree);
    let capacity = piles * subtrees * tiling.lanes;
    with_scratch(capacity * loops.state_bytes, |scratch| {
        let partial = Shared(States::new(scratch, capacity));
        let of_pile = |pile: usize| partial.at(pile * subtrees * tiling.lanes);
        pool::share_in_turn(piles * subtrees, nanoseconds, tiling.is_backwards, &|units| {
            tiling.with_worker(|worker| {
                for unit in pool::in_turn(units, tiling.is_backwards) {
                    let (pile, index) = (unit / subtrees, unit % subtrees);
                    let (first, lanes) = (index * subtree, tiling.lanes_in(pile));
                    let levels = first..height.min(first + subtree);
                    // SAFETY: each unit is run once, and has states of its own.
                    unsafe {
                        worker.fold(pile, lanes, levels, worker.states);
                        loops.copy_states(lanes, worker.states, of_pile(pile).skip(index * lanes));
                    }
                }
            })
        });
        tiling.with_worker(|worker| {
            for pile in 0..piles {
                let len = tiling.lanes_in(pile);
                let merge = Work::Merge { len, groups: subtrees, is_swapped: false };
                // SAFETY: every subtree has been written, and the threads have finished.
                unsafe {
                    (loops.combine)(isa, &of_pile(pile), &merge);
                    worker.finish(pile, of_pile(pile));
                }
            }
        });
    });
    Ok(())
}

struct Shared(States);

// SAFETY: threads use different parts of the array.
unsafe impl Sync for Shared {}

impl Shared {
    fn at(&self, lane: usize) -> States {
        self.0.skip(lane)
    }
}

impl Tiling<'_> {
    /// Whether these states of a tile are all of one result, which no other tile can then change.
    ///
    /// # Safety
    /// So many are initialised.
    #[inline]
    unsafe fn are_decisive(&self, lanes: usize, mut states: States) -> bool {
        let Some(decisive) = self.loops.decisive else { return false };
        let has_one_result =
            lanes == self.loops.lanes && self.form.direction != Direction::DownColumns;
        // SAFETY: the caller's promise, and each state is a `bool`.
        has_one_result
            && unsafe { std::slice::from_raw_parts(states.next_slot(1), lanes) }
                .contains(&decisive.into())
    }
}

impl Worker<'_> {
    /// Merges some tiles of a pile into the start of `to`, by a tree whose left branches are powers
    /// of two. `to` has room for the pile's `len` states at each level of that tree, and of the loop's.
    unsafe fn fold(&mut self, pile: usize, len: usize, levels: Range<usize>, to: States) {
        let tiling @ &Tiling { loops, isa, is_backwards, .. } = self.tiling;
        // No further tile can change a result that is decided.
        let needed = if tiling.decided.load(Relaxed) == pile { 0 } else { levels.len() };
        // SAFETY: each branch has one level fewer, and the second starts after the first's states.
        unsafe {
            match needed {
                0 => (loops.combine)(isa, &to, &Work::Clear(len)),
                count if count == 1 || tiling.can_join(&levels) => {
                    let mut tile = tiling.locate(pile, levels.start);
                    tile.columns *= count;
                    self.sweep(&tile, to);
                    if tiling.are_decisive(len, to) {
                        tiling.decided.store(pile, Relaxed);
                    }
                }
                count => {
                    let middle = levels.start + (1 << (count - 1).ilog2());
                    let (left, right) = (levels.start..middle, middle..levels.end);
                    let (first, second) = if is_backwards { (right, left) } else { (left, right) };
                    self.fold(pile, len, first, to);
                    self.fold(pile, len, second, to.skip(len));
                    let merge = Work::Merge { len, groups: 2, is_swapped: is_backwards };
                    (loops.combine)(isa, &to, &merge);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::kernel::{Kernel, Sweep};
    use super::*;
    use crate::cpu::for_each_tuning;
    use crate::cpu::stream::Stream;
    use crate::engine::nodes::Leaf;
    use crate::engine::raw::RawView;
    use crate::reduce::fold::Single;
    use crate::reduce::reducers::Truth;
    use crate::{Cpu, DType, Expr, Expression, Operand, with_threads};
    use std::marker::PhantomData;

    /// A loop, and the elements that it has been given.
    struct Counted<'a>(&'a dyn Kernel, AtomicUsize);

    impl Kernel for Counted<'_> {
        unsafe fn sweep(&self, isa: Supported, streams: &[Stream], sweep: &Sweep) {
            self.1.fetch_add(sweep.rows * sweep.columns, Relaxed);
            // SAFETY: passed on from the caller.
            unsafe { self.0.sweep(isa, streams, sweep) }
        }
    }

    /// The results would be the same if it read everything.
    #[test]
    fn any_reads_little_of_long_rows_that_start_with_true() {
        let shape @ [rows, columns] = [32, 1 << 20];
        let (mut values, mut results) = (vec![0i32; rows * columns], vec![false; rows]);
        values.iter_mut().step_by(columns).for_each(|first| *first = 1);
        let input = RawView::dense(values.as_mut_ptr().cast(), values.len(), &shape, DType::I32);
        let output = RawView::dense(results.as_mut_ptr().cast(), rows, &[rows, 1], DType::Bool);
        let (input, outputs) = (input.unwrap(), [output.unwrap()]);
        let leaf = Expr::<i32, Cpu, _>::from_node(Leaf::<i32, _>(&input, &Cpu, PhantomData));
        let fold = Single::<Truth<false>, _>::new(leaf.gt(0).into_node());
        let job = ReduceJob {
            inputs: &[&input],
            shape: &shape,
            count: columns,
            outputs: &outputs,
            divisors: &[1.0],
        };
        for_each_tuning(|| {
            let counted = Counted(&fold, AtomicUsize::new(0));
            let loops = Loops { kernel: &counted, ..Loops::of(&fold) };
            // SAFETY: each view is a whole vector.
            with_threads(1, || unsafe { run(&loops, Supported::current()?, &job) }).unwrap();
            assert!(counted.1.into_inner() <= rows * columns / 16);
        });
        assert_eq!(results, [true; 32]);
    }
}
