//! Computes the hoisted values of one block of a job.

use super::MOST_OPERANDS;
use super::apply::Arrays;
use super::plan::Plan;
use super::record::Source;
use crate::cpu::copy::{Strided, copy_box, dense_strides};
use crate::cpu::isa::Supported;
use crate::engine::raw::RawView;
use crate::{DType, MAX_RANK};
use smallvec::SmallVec;
use std::mem::MaybeUninit;

/// Some operands of a block.
pub type Views = SmallVec<[RawView; MOST_OPERANDS]>;

/// A box of a job.
pub struct Block<'a> {
    plan: &'a Plan<'a>,
    /// Those of the job.
    inputs: &'a [&'a RawView],
    rank: usize,
    origin: [usize; MAX_RANK],
    shape: [usize; MAX_RANK],
}

impl<'a> Block<'a> {
    /// The one with this row-major number, of a job of the `whole` shape.
    #[inline]
    pub fn new(
        plan: &'a Plan<'a>,
        inputs: &'a [&'a RawView],
        whole: &[usize],
        mut number: usize,
    ) -> Self {
        let (mut origin, mut shape) = ([0; MAX_RANK], plan.block);
        for (axis, &len) in whole.iter().enumerate().rev() {
            if shape[axis] < len {
                let count = len.div_ceil(shape[axis]);
                (origin[axis], number) = (number % count * shape[axis], number / count);
                shape[axis] = shape[axis].min(len - origin[axis]);
            }
        }
        Self { plan, inputs, rank: whole.len(), origin, shape }
    }

    /// The address of an operand's first element in it, and the operand's strides.
    fn place_of(&self, view: &RawView) -> (*mut u8, [isize; MAX_RANK]) {
        let (mut offset, mut strides) = (0, [0; MAX_RANK]);
        for (axis, stride) in strides[..self.rank].iter_mut().enumerate() {
            *stride = view.layout.broadcast_stride(axis, self.rank);
            offset += self.origin[axis] as isize * *stride;
        }
        (view.address(offset), strides)
    }

    /// Pushes an operand's part of it.
    pub fn push_part(&self, views: &mut Views, view: &RawView) {
        let (ptr, strides) = self.place_of(view);
        push(views, ptr, view.dtype, &self.shape[..self.rank], &strides);
    }

    /// Computes the values that the loop is given, and pushes them.
    ///
    /// # Safety
    /// The inputs are readable, and are those of the plan. `room` has its [bytes](Plan::bytes), aligned
    /// to a cache line. The back end has SIMD.
    pub unsafe fn push_values(&self, views: &mut Views, isa: Supported, room: *mut u8) {
        let Self { plan, rank, .. } = *self;
        let at = |slot: usize| room.wrapping_add(slot * plan.slot_bytes);
        plan.schedule(|[given, id], slot, slots| {
            let shape = plan.shape_of(given, &self.shape);
            // SAFETY: the plan cut the block so that its slots fit the room, and has filled the arguments'.
            unsafe { self.compute(isa, id, &shape, at(slot), |arg| at(slots[arg].into())) };
            if id == given {
                let shape = &shape[..rank];
                push(views, at(slot), plan.steps[id].dtype, shape, &dense_strides(shape));
            }
        });
    }

    /// Writes the values of a step, row-major in a shape that has all its axes, and pads them.
    ///
    /// # Safety
    /// `to` has room for them, and is as an [`Arrays::result`]. Each argument's are at its `slot`.
    unsafe fn compute(
        &self,
        isa: Supported,
        id: usize,
        shape: &[usize; MAX_RANK],
        to: *mut u8,
        slot: impl Fn(usize) -> *mut u8,
    ) {
        let (step, rank) = (&self.plan.steps[id], self.rank.max(2));
        let (len, size) = (shape.iter().product::<usize>(), step.dtype.size());
        let padded = len.next_multiple_of(2 * isa.lanes());
        // SAFETY: the caller's promise. Zeros are elements of every type.
        unsafe {
            match step.source {
                Source::Input(position) => {
                    let (ptr, strides) = self.place_of(self.inputs[usize::from(position)]);
                    let from = Strided { ptr, strides: &strides };
                    copy_box(
                        isa,
                        size,
                        &shape[..rank],
                        from,
                        Strided { ptr: to, strides: &dense_strides(shape) },
                    );
                    to.add(len * size).write_bytes(0, (padded - len) * size);
                }
                Source::Constant(word) => match size {
                    1 => to.write_bytes(word as u8, padded),
                    4 => fill(to, padded, word as u32),
                    _ => fill(to, padded, word),
                },
                Source::Applied(apply, args) => {
                    let args = args.map(|arg| slot(arg.into()).cast_const());
                    apply(isa, &Arrays { args, result: to, len: padded });
                }
            }
        }
    }
}

/// In place, because moving a new view stalls the processor.
fn push(views: &mut Views, ptr: *mut u8, dtype: DType, shape: &[usize], strides: &[isize]) {
    views.push(RawView { ptr, ..RawView::pending(dtype) });
    let view = views.last_mut().expect("it was just pushed");
    let axes = shape.iter().copied().zip(strides.iter().copied());
    view.layout.set_axes(axes, dtype).expect("it is no larger than the job");
}

/// # Safety
/// `to` has aligned room for so many.
unsafe fn fill<E: Copy>(to: *mut u8, len: usize, element: E) {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(to.cast(), len) }.fill(MaybeUninit::new(element));
}
