//! Gathers and scatters, and the check of their indices.
#![allow(unsafe_code)]

mod scatter;

use crate::Cuda;
use crate::flag::Flag;
use crate::launch::{extent, is_aligned};
use std::ops::Range;
use tensor_core::engine::plan::Plan;
use tensor_core::engine::raw::RawView;
use tensor_core::indexing::{Indexing, Picks, Update};
use tensor_core::{DType, Element, Integer, Result, View};
use tensor_ir::ptx::{Arguments, Kernel, Pointer, Strides, Ty, VECTOR_BYTES, Value};

/// An operand of a kernel, with its strides.
struct Walk<'k>(Pointer<'k>, Strides<'k>);

impl<'k> Walk<'k> {
    fn input(k: &'k Kernel, name: &str, dtype: DType, ty: Ty, rank: usize) -> Self {
        Self(k.input(name, dtype), k.strides(ty, rank))
    }

    fn at(&self, position: &[Value<'k>]) -> Pointer<'k> {
        self.0.at(self.1.offset(position))
    }

    /// The element at `position`, but at `index` along `axis`.
    fn along(&self, position: &[Value<'k>], axis: usize, index: Value<'k>) -> Pointer<'k> {
        let mut position = position.to_vec();
        position[axis] = index;
        self.at(&position)
    }
}

/// The type for every index and offset of `picks`. Those along the indexed axis have 64 bits.
fn index_type(gpu: &Cuda, picks: &Picks) -> Ty {
    gpu.index_type([picks.table, picks.ids, picks.values].iter().map(extent).fold(0, usize::max))
}

/// The elements that a thread gathers: a whole vector, if each index picks rows of aligned ones.
fn lanes_of_slices(plan: &Plan, step: isize) -> usize {
    let [table, ids, values] = &plan.walks[..] else { unreachable!("picks have three views") };
    let (last, lanes) = (plan.shape().len() - 1, VECTOR_BYTES / values.size);
    let has_vectors = ids.strides[last] == 0
        && plan.shape()[last].is_multiple_of(lanes)
        && step.unsigned_abs().is_multiple_of(lanes)
        && [table, values].iter().all(|walk| is_aligned(walk, last, lanes));
    if has_vectors { lanes } else { 1 }
}

// SAFETY: the kernels of each method cover its outputs.
unsafe impl Indexing for Cuda {
    unsafe fn first_outside<I: Integer>(
        &self,
        ids: &RawView,
        allowed: Range<i64>,
    ) -> Result<Option<i64>> {
        // SAFETY: passed on from the caller.
        let ids = unsafe { View::<I, Self>::from_raw(*ids, self) };
        let ids = ids.reshape([ids.len()]).unwrap_or(ids);
        let (shape, strides, rank) = (ids.shape(), ids.strides(), ids.rank());
        let ty = self.index_type(extent(ids.raw()));
        let entry = self.kernel("check_indices", (I::DTYPE, ty, rank), |k| {
            let (len, shape) = (k.param("len", ty), k.shape(ty, rank));
            let (ids, flag) =
                (Walk::input(k, "ids", I::DTYPE, ty, rank), k.output("flag", DType::I64));
            let (start, end) = (k.param("start", Ty::I64), k.param("end", Ty::I64));
            k.grid_stride(len, |index| {
                let id = ids.at(&shape.coordinates(index)).load().to(Ty::I64);
                Flag::raise(flag, id.lt(start) | id.ge(end), index);
            });
        })?;
        let (flag, mut arguments) = (Flag::new(self)?, Arguments::new());
        arguments.index(ty, ids.len()).shape(ty, shape).pointer(ids.raw().ptr).strides(ty, strides);
        arguments.pointer(flag.ptr());
        arguments.param(Ty::I64, allowed.start as u64).param(Ty::I64, allowed.end as u64);
        // SAFETY: it reads the view, and writes only the flag.
        unsafe { entry.launch_over(ids.len(), &arguments)? };
        let Some(mut position) = flag.read()? else { return Ok(None) };
        let mut culprit = ids;
        for &len in shape.iter().rev() {
            (culprit, position) = (culprit.try_slice_axis(-1, position % len)?, position / len);
        }
        Ok(Some(culprit.try_item()?.word_as::<i64>() as i64))
    }

    unsafe fn gather(&self, picks: &Picks) -> Result<()> {
        let (plan, ty) = (picks.plan(), index_type(self, picks));
        let (dtype, ids_dtype, rank) = (picks.values.dtype, picks.ids.dtype, plan.shape().len());
        let lanes = lanes_of_slices(&plan, picks.step);
        let entry = self.kernel("gather", (dtype.size(), lanes, ids_dtype, ty, rank), |k| {
            let (len, shape, step) =
                (k.param("len", ty), k.shape(ty, rank), k.param("step", Ty::I64));
            let table = Walk::input(k, "table", dtype, ty, rank);
            let (ids, values) =
                (Walk::input(k, "ids", ids_dtype, ty, rank), k.output("values", dtype));
            k.grid_stride(len, |index| {
                let position = shape.coordinates(index * lanes);
                let id = ids.at(&position).load().to(Ty::I64);
                let (from, to) =
                    (table.at(&position).at(id * step).when(id.ge(0)), values.at(index * lanes));
                match lanes {
                    1 => to.store_bits(from.load_bits()),
                    _ => to.cast(DType::I64).store_vector(&from.cast(DType::I64).load_vector(2)),
                }
            });
        })?;
        let (len, mut arguments) = (picks.values.layout.len() / lanes, Arguments::new());
        arguments.index(ty, len).shape(ty, plan.shape()).param(Ty::I64, picks.step as u64);
        for walk in &plan.walks[..2] {
            arguments.pointer(walk.ptr).strides(ty, &walk.strides[..rank]);
        }
        // SAFETY: the caller vouches for the picks, and the values are row-major.
        unsafe { entry.launch_over(len, arguments.pointer(picks.values.ptr)) }
    }

    unsafe fn scatter<T: Element, I: Integer>(
        &self,
        picks: &Picks,
        axis: usize,
        update: Update,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { scatter::run::<I>(self, picks, axis, update) }
    }
}
