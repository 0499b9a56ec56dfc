//! Fuses reductions with the expressions that use their results.
//!
//! A [`Chain`] works on the *lines* of a shape: the sets of elements that differ only along some
//! axes. It runs a list of [`steps`](mod@steps), which hand values on through temporaries:
//!
//! ```text
//! let chain = Chain::new(&x, &axes);
//! let [total] = chain.per_line()?;
//! chain.run(steps![reduced([total], reduce::sum(x)), assigned(y, x / total)])
//! ```
//!
//! A GPU runs them as one kernel, or as one each if the lines are few and long. The CPU takes a few
//! lines through all the steps while they are in cache: by [`rows`] if their elements are adjacent,
//! in [`panels`] if they are short, and otherwise in blocks. The shape and the strides alone choose
//! among those, so instruction sets and threads change no bits.
#![allow(unsafe_code)]

mod erased;
mod nodes;
mod panels;
mod partial;
mod program;
mod rows;
mod steps;

pub(super) use partial::PartialSums;
pub(super) use steps::{assigned, computed, recorded, reduced, steps, summed};

use super::blocks::block_shape;
use crate::engine::Contents;
use crate::engine::job::PerOperand;
use crate::engine::layout::Layout;
use crate::engine::nodes::Leaf;
use crate::engine::owned::Owned;
use crate::engine::raw::RawView;
use crate::{Device, Element, Expr, Float, Node, Result, View};
use nodes::{Column, Kept, PerLine};
use program::{MAX_TEMPORARIES, Program};
use std::cell::{OnceCell, RefCell};
use std::marker::PhantomData;
use steps::{Described, PerStep, Steps};

/// The lines that some steps work on, and their temporaries, which hold `R`s.
pub(super) struct Chain<'a, R, D: Device> {
    /// That of the main input.
    whole: &'a Layout,
    /// The shape of one value for each line, with length 1 along `axes`. It has no strides.
    lines: Layout,
    axes: &'a [isize],
    device: &'a D,
    /// On the CPU they have no address, because they never exist whole.
    temporaries: [OnceCell<RawView>; MAX_TEMPORARIES],
    /// Where they are on a GPU.
    memory: RefCell<Vec<D::Memory>>,
    element: PhantomData<R>,
}

impl<'a, R: Float<Real = R>, D: Device> Chain<'a, R, D> {
    /// The lines of `x` along `axes`, which are distinct and count from the start.
    #[inline(always)]
    pub fn new<T: Float<Real = R>>(x: &'a View<'_, T, D>, axes: &'a [isize]) -> Self {
        let whole = &x.raw().layout;
        let mut lines = Layout::scalar();
        let line = |(axis, &len)| (if axes.contains(&(axis as isize)) { 1 } else { len }, 0);
        let lens = whole.shape().iter().enumerate().map(line);
        lines.set_axes(lens, T::DTYPE).expect("it is no larger than x");
        Self {
            whole,
            lines,
            axes,
            device: x.device(),
            // A constant would be copied whole.
            temporaries: std::array::from_fn(|_| OnceCell::new()),
            memory: RefCell::default(),
            element: PhantomData,
        }
    }

    /// The shape of one value for each line, which broadcasts against the whole.
    pub fn line_shape(&self) -> &[usize] {
        self.lines.shape()
    }

    /// New temporaries, for [`reduced`] and [`computed`] to write.
    pub fn per_line<const N: usize>(&self) -> Result<[PerLine<'_, R, D>; N]> {
        let mut made = [None; N];
        for temporary in &mut made {
            *temporary = Some(if const { D::IS_HOST } {
                self.temporary(&self.lines, std::ptr::null_mut())
            } else {
                let layout = Layout::row_major(self.line_shape(), R::DTYPE)?;
                let owned = Owned::allocate(layout, R::DTYPE, self.device, Contents::Unspecified)?;
                self.memory.borrow_mut().push(owned.memory);
                self.temporary(&layout, owned.raw.ptr)
            });
        }
        Ok(made.map(|temporary| Expr::from_node(Column(temporary.expect("each was made")))))
    }

    /// An input that has the [shape of the lines](Self::line_shape).
    pub fn column<'v, T: Element>(&self, view: &'v View<'_, T, D>) -> PerLine<'v, T, D> {
        assert!(view.shape() == self.line_shape());
        Expr::from_node(Column(Leaf(view.raw(), view.device(), PhantomData)))
    }

    /// Whether the fewest lines that the CPU takes at a time are small enough to [`keep`](Self::keep).
    pub fn has_room_to_keep(&self) -> bool {
        const MOST_KEPT: usize = 1 << 20;
        self.whole.len() <= MOST_KEPT
            || block_shape(self.whole, self.axes).iter().product::<usize>() <= MOST_KEPT
    }

    /// `value`, which is costly, for [`summed`] to compute and later steps to use again.
    pub fn keep<N: Node>(&self, value: Expr<R, D, N>) -> Expr<R, D, Kept<'_, R, D, N>> {
        Expr::from_node(Kept(self.temporary(self.whole, std::ptr::null_mut()), *value.node()))
    }

    #[inline(always)]
    fn temporary(&self, layout: &Layout, ptr: *mut u8) -> Leaf<'_, R, D> {
        let free = self.temporaries.iter().find(|cell| cell.get().is_none());
        let free = free.expect("a chain has few temporaries");
        let view = free.get_or_init(|| {
            let mut view = RawView { ptr, ..RawView::pending(R::DTYPE) };
            view.layout.copy_over_scalar(layout);
            view
        });
        Leaf(view, self.device, PhantomData)
    }

    /// Runs the steps in order, after checking their devices. The caller has checked their shapes.
    /// If the whole shape is empty it writes nothing.
    pub fn run(&self, steps: impl Steps<D>) -> Result<()> {
        if self.try_rows(&steps)? { Ok(()) } else { self.run_without_rows(steps) }
    }

    /// As [`run`](Self::run) if the CPU can take the lines as rows, and says whether it did.
    pub fn try_rows(&self, steps: &impl Described<D>) -> Result<bool> {
        if const { D::IS_HOST } {
            let Some(shape) = rows::shape_of::<R>(self.whole, self.axes) else { return Ok(false) };
            // SAFETY: the program is that of the steps, and is checked.
            self.with_program(steps, |program| unsafe {
                rows::run::<R>(program, shape, &steps.in_rows())
            })
        } else {
            Ok(false)
        }
    }

    /// As [`run`](Self::run), for lines that are not rows, which saves compiling the loops for those.
    pub fn run_without_rows(&self, steps: impl Steps<D>) -> Result<()> {
        let mut all = PerStep::new();
        steps.erase(&mut all);
        // SAFETY: as above.
        self.with_program(&steps, |program| unsafe { erased::run(program, &all, self.device) })
    }

    /// Gives `work` the checked program of some steps, unless the whole shape is empty.
    #[inline(always)]
    fn with_program<T: Default>(
        &self,
        steps: &impl Described<D>,
        work: impl FnOnce(&Program<'_>) -> Result<T>,
    ) -> Result<T> {
        let Self { whole, ref lines, axes, device, ref temporaries, .. } = *self;
        let (mut operands, mut stages) = (PerOperand::new(), PerStep::new());
        steps.describe(device, &mut operands, &mut stages)?;
        if whole.is_empty() {
            return Ok(T::default());
        }
        let program =
            &Program { whole, lines, axes, operands: &operands, stages: &stages, temporaries };
        program.check();
        work(program)
    }
}
