//! The steps of a chain once they are checked, without their types.

use super::rows::Groups;
use crate::Node;
use crate::cpu::Footprint;
use crate::engine::layout::Layout;
use crate::engine::node::Facts;
use crate::engine::raw::RawView;
use std::cell::OnceCell;
use std::ops::Range;

pub(super) const MAX_TEMPORARIES: usize = 8;

/// What a step says of itself.
pub struct Stage {
    /// Its inputs, and then its outputs, among those of all the steps.
    pub operands: Range<usize>,
    pub outputs: usize,
    /// How many outputs, the last ones, are results of a reduction.
    pub results: usize,
    /// Whether it maps one value for each line.
    pub is_per_line: bool,
    /// How many of its inputs are [columns](super::nodes::Column).
    pub column_loads: usize,
    /// Roughly, the CPU's instructions for each element of the whole.
    pub cost: u32,
    /// If its output is the first row of some [partial sums](super::PartialSums), their groups.
    pub groups: Option<Groups>,
}

impl Stage {
    /// That of a map of the whole by `N`, whose operands end before position `end`.
    #[inline(always)]
    pub fn of<N: Node>(end: usize, outputs: usize) -> Self {
        let Facts { loads, column_loads, cost, .. } = N::FACTS;
        let operands = end - outputs - loads..end;
        Self { operands, outputs, results: 0, is_per_line: false, column_loads, cost, groups: None }
    }

    /// The position of its first output.
    #[inline]
    pub fn outputs_from(&self) -> usize {
        self.operands.end - self.outputs
    }
}

/// # Invariants
/// [`check`](Self::check) asserts the shapes, and in a debug build what is said of temporaries, which
/// no input can change. The steps' borrows give the third.
/// 1. A stage's inputs broadcast to its shape: that of the lines if it is a map of one value for
///    each, and else the whole. A map's output has that shape, and a reduction's results are
///    consecutive temporaries.
/// 2. Each temporary is written by one stage, before any reads it.
/// 3. Other inputs are readable, and other outputs are writable and overlap nothing.
pub(super) struct Program<'s> {
    pub whole: &'s Layout,
    /// The shape of one value for each line.
    pub lines: &'s Layout,
    pub axes: &'s [isize],
    pub operands: &'s [&'s RawView],
    pub stages: &'s [Stage],
    /// The view of each temporary, which is known by its address.
    pub temporaries: &'s [OnceCell<RawView>; MAX_TEMPORARIES],
}

// SAFETY: only the addresses of the cells are used.
unsafe impl Sync for Program<'_> {}

impl Program<'_> {
    /// The number of the temporary that `view` stands for, if any.
    #[inline]
    pub fn temporary(&self, view: &RawView) -> Option<usize> {
        let offset = std::ptr::from_ref(view).addr().wrapping_sub(self.temporaries.as_ptr().addr());
        (offset < size_of_val(self.temporaries)).then(|| offset / size_of::<OnceCell<RawView>>())
    }

    /// Roughly, the CPU's instructions for each element.
    pub fn cost(&self) -> u32 {
        self.stages.iter().map(|stage| stage.cost).sum()
    }

    /// Whether a temporary has a value for each line, rather than for each element.
    #[inline(always)]
    pub fn is_per_line(&self, temporary: &RawView) -> bool {
        temporary.layout.len() < self.whole.len()
    }

    /// The size of its distinct tensors, unless that is plainly small.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        let len = self.whole.len();
        if len < Footprint::CORE_BYTES / 16 {
            return 0;
        }
        let distinct = self.operands.iter().enumerate().filter(|&(k, view)| {
            view.layout.len() == len
                && self.temporary(view).is_none()
                && self.operands[..k].iter().all(|earlier| earlier.ptr != view.ptr)
        });
        len.saturating_mul(distinct.map(|(_, view)| view.dtype.size()).sum())
    }

    /// Panics if a kernel has put its steps together wrongly. The whole shape is not empty.
    pub fn check(&self) {
        for stage in self.stages {
            let shape = if stage.is_per_line { self.lines } else { self.whole };
            for position in stage.operands.clone() {
                let view = self.operands[position];
                if self.temporary(view).is_none() && !std::ptr::eq(&view.layout, shape) {
                    let repeats = position < stage.outputs_from() || stage.groups.is_some();
                    let layout = &view.layout;
                    assert!(
                        layout.same_shape(shape) || repeats && layout.broadcasts_to(shape.shape())
                    );
                }
            }
        }
        if cfg!(debug_assertions) {
            self.check_temporaries();
        }
    }

    /// What no argument of a kernel can change, so that testing it once is enough.
    fn check_temporaries(&self) {
        let mut is_written = [false; MAX_TEMPORARIES];
        for stage in self.stages {
            let shape = if stage.is_per_line { self.lines } else { self.whole };
            for position in stage.operands.clone() {
                let (view, is_input) = (self.operands[position], position < stage.outputs_from());
                assert!(view.layout.broadcasts_to(shape.shape()));
                match self.temporary(view) {
                    Some(k) => assert!(std::mem::replace(&mut is_written[k], true) == is_input),
                    None if is_input => assert!(!view.ptr.is_null(), "it is of another chain"),
                    None => assert!(stage.results == 0),
                }
            }
            if let [a, b] = self.operands[stage.operands.end - stage.results..stage.operands.end] {
                assert!(self.temporary(a).map(|a| a + 1) == self.temporary(b));
            }
        }
    }
}
