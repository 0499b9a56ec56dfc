//! The steps of a chain once they are checked, without their types.

use crate::cpu::isa::Supported;
use crate::cpu::kernel::{Kernel, pass_len, takes_columns};
use crate::engine::layout::Layout;
use crate::engine::node::Facts;
use crate::engine::raw::RawView;
use crate::reduce::cpu::Loops;
use std::cell::OnceCell;
use std::ops::Range;

pub(super) const MAX_TEMPORARIES: usize = 8;

/// A step as a loop of the CPU.
#[derive(Clone, Copy)]
pub enum Loop<'s> {
    Map(&'s dyn Kernel, &'static Facts),
    Reduce(Loops<'s>),
}

impl Loop<'_> {
    /// Elements in one pass.
    #[inline]
    pub(super) fn lanes(&self, isa: Supported) -> usize {
        match self {
            Self::Map(_, facts) => pass_len(facts, isa.lanes()),
            Self::Reduce(loops) => loops.lanes,
        }
    }

    /// Whether it [`takes_columns`].
    #[inline]
    pub(super) fn takes_columns(&self) -> bool {
        match self {
            Self::Map(_, facts) => takes_columns(facts),
            Self::Reduce(loops) => loops.takes_columns,
        }
    }
}

/// What a step says of itself.
pub struct Stage<'s> {
    /// Its inputs, and then its outputs, among those of all the steps.
    pub operands: Range<usize>,
    pub outputs: usize,
    /// How many outputs, the last ones, are results of a reduction.
    pub results: usize,
    /// On the CPU, its loop.
    pub cpu_loop: Option<Loop<'s>>,
}

impl Stage<'_> {
    pub const EMPTY: Self = Self { operands: 0..0, outputs: 0, results: 0, cpu_loop: None };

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
    pub stages: &'s [Stage<'s>],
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

    /// Whether the stage maps one value for each line.
    #[inline]
    pub fn is_per_line(&self, stage: &Stage<'_>) -> bool {
        stage.results == 0 && self.operands[stage.outputs_from()].layout.len() == self.lines.len()
    }

    /// Roughly, the CPU's instructions for each element.
    pub fn cost(&self) -> u32 {
        let cost = |stage: &Stage<'_>| match stage.cpu_loop {
            Some(Loop::Map(_, facts)) if !self.is_per_line(stage) => facts.cost,
            Some(Loop::Reduce(loops)) => loops.cost,
            _ => 0,
        };
        self.stages.iter().map(cost).sum()
    }

    /// Panics if a kernel has put its steps together wrongly. The whole shape is not empty.
    pub fn check(&self) {
        for stage in self.stages {
            let shape = if self.is_per_line(stage) { self.lines } else { self.whole };
            for position in stage.operands.clone() {
                let view = self.operands[position];
                if self.temporary(view).is_none() && !std::ptr::eq(&view.layout, shape) {
                    let is_input = position < stage.outputs_from();
                    let layout = &view.layout;
                    assert!(
                        layout.same_shape(shape) || is_input && layout.broadcasts_to(shape.shape())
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
            let shape = if self.is_per_line(stage) { self.lines } else { self.whole };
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
