//! Computes the hoisted values of one block of a job, on the stack, and then runs the block.

use super::MOST_OPERANDS;
use super::apply::Arrays;
use super::plan::{Plan, ROOM, members};
use super::record::Source;
use super::rewired::Rewired;
use crate::MAX_RANK;
use crate::cpu::copy::{Strided, copy_box, dense_strides};
use crate::cpu::driver::run_laid_out;
use crate::cpu::flat::Program;
use crate::cpu::isa::Supported;
use crate::cpu::scratch::Line;
use crate::cpu::{Footprint, pool};
use crate::engine::job::Job;
use crate::engine::node::Facts;
use crate::engine::raw::RawView;
use smallvec::SmallVec;
use std::mem::MaybeUninit;

/// A box of a job.
pub struct Block<'a> {
    plan: &'a Plan<'a>,
    job: &'a Job<'a>,
    rank: usize,
    origin: [usize; MAX_RANK],
    shape: [usize; MAX_RANK],
}

impl<'a> Block<'a> {
    /// The one with this row-major number.
    pub fn new(plan: &'a Plan<'a>, job: &'a Job<'a>, mut number: usize) -> Self {
        let (whole, mut origin, mut shape) = (job.outputs[0].shape(), [0; MAX_RANK], plan.block);
        for (axis, &len) in whole.iter().enumerate().rev() {
            if shape[axis] < len {
                let count = len.div_ceil(shape[axis]);
                (origin[axis], number) = (number % count * shape[axis], number / count);
                shape[axis] = shape[axis].min(len - origin[axis]);
            }
        }
        Self { plan, job, rank: whole.len(), origin, shape }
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

    /// # Safety
    /// The program is that of the kernel, which is of this plan and this valid job. Nothing else is running
    /// the block.
    #[inline(never)]
    pub unsafe fn run(&self, program: &Program<'_>, facts: &Facts, kernel: &Rewired<'_>) {
        let Self { plan, job, rank, .. } = *self;
        let mut room = MaybeUninit::<[Line; ROOM / size_of::<Line>()]>::uninit();
        let room = room.as_mut_ptr().cast::<u8>();
        let mut views = SmallVec::<[RawView; MOST_OPERANDS]>::new();
        let push = |views: &mut SmallVec<[RawView; _]>,
                    dtype,
                    shape: &[usize],
                    (ptr, strides): (_, [isize; _])| {
            views.push(RawView { ptr, ..RawView::pending(dtype) });
            let (view, axes) =
                (views.last_mut().expect("it was just pushed"), shape.iter().copied());
            let axes = axes.zip(strides).take(rank);
            view.layout.set_axes(axes, dtype).expect("it is no larger than the job");
        };
        plan.schedule(|[given, id], slot, slots| {
            let (shape, at) = (plan.shape_of(given, &self.shape), |slot| slot * plan.slot_bytes);
            let to = room.wrapping_add(at(slot));
            // SAFETY: the plan cut the block so that its slots fit the room, and has filled the arguments'.
            unsafe {
                self.compute(program.isa, id, &shape, to, |arg| room.add(at(slots[arg].into())))
            };
            if id == given {
                push(&mut views, plan.steps[id].dtype, &shape, (to, dense_strides(&shape)));
            }
        });
        let kept = members(kernel.kept_inputs).map(|position| job.inputs[position]);
        for view in kept.chain(job.outputs.iter().copied()) {
            push(&mut views, view.dtype, &self.shape, self.place_of(view));
        }
        let views = SmallVec::<[_; MOST_OPERANDS]>::from_iter(&views);
        let (inputs, outputs) = views.split_at(program.inputs);
        let len = outputs[0].layout.len();
        let is_small =
            len < pool::shared_from(program.cost) && program.bytes < Footprint::CORE_BYTES;
        // SAFETY: those are the block's parts of the operands, and the values that the kernel is given.
        unsafe { run_laid_out(program, facts, &Job { inputs, outputs, ..*job }, is_small) }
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
        let padded = len.next_multiple_of(isa.lanes());
        // SAFETY: the caller's promise. Zeros are elements of every type.
        unsafe {
            match step.source {
                Source::Input(position) => {
                    let (ptr, strides) = self.place_of(self.job.inputs[usize::from(position)]);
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

/// # Safety
/// `to` has aligned room for so many.
unsafe fn fill<E: Copy>(to: *mut u8, len: usize, element: E) {
    // SAFETY: the caller's promise.
    unsafe { std::slice::from_raw_parts_mut(to.cast(), len) }.fill(MaybeUninit::new(element));
}
