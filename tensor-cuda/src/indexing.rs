//! Gathers and scatters, and the check of their indices.
//!
//! A scatter uses no atomics. Of the positions that pick one element, the first does the work of
//! all, in their order, so the result has the CPU's bits. A long list of indices is sorted first,
//! to bring equal ones together.
#![allow(unsafe_code)]

use crate::Cuda;
use crate::flag::Flag;
use crate::launch::extent;
use std::ops::Range;
use tensor_core::engine::raw::RawView;
use tensor_core::indexing::{Indexing, Picks, Update, without_repeats};
use tensor_core::{DType, Element, Integer, Reduce, Result, View};
use tensor_ir::op::OpCode;
use tensor_ir::ptx::{Arguments, Kernel, Pointer, Strides, Ty, Value};

/// Each thread searches a list of up to this many indices, which costs less than a sort.
const MOST_UNSORTED: usize = 64;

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
        let (plan, ty, len) = (picks.plan(), index_type(self, picks), picks.values.layout.len());
        let (dtype, ids_dtype, rank) = (picks.values.dtype, picks.ids.dtype, plan.shape().len());
        let entry = self.kernel("gather", (dtype.size(), ids_dtype, ty, rank), |k| {
            let (len, shape, step) =
                (k.param("len", ty), k.shape(ty, rank), k.param("step", Ty::I64));
            let table = Walk::input(k, "table", dtype, ty, rank);
            let (ids, values) =
                (Walk::input(k, "ids", ids_dtype, ty, rank), k.output("values", dtype));
            k.grid_stride(len, |index| {
                let position = shape.coordinates(index);
                let id = ids.at(&position).load().to(Ty::I64);
                values
                    .at(index)
                    .store_bits(table.at(&position).at(id * step).when(id.ge(0)).load_bits());
            });
        })?;
        let mut arguments = Arguments::new();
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
        let shape = picks.values.shape();
        // SAFETY: the caller vouches for the picks. Sorted indices are the same ones, and their
        // order holds positions of the axis.
        unsafe {
            if shape[axis] <= MOST_UNSORTED {
                return scatter(self, picks, axis, None, update);
            }
            let ids = View::<I, _>::from_raw(without_repeats(&picks.ids, Some(axis))?, self);
            let (sorted, order) = ids.try_sort(axis as isize)?;
            let picks = Picks { ids: sorted.raw().broadcast_to(shape)?, ..*picks };
            scatter(self, &picks, axis, Some(order.raw().broadcast_to(shape)?), update)
        }
    }
}

/// With an `order`, the indices are sorted along `axis`, and it says where each one came from.
///
/// # Safety
/// As [`Indexing::scatter`], and equal indices are still in their first order.
unsafe fn scatter(
    gpu: &Cuda,
    picks: &Picks,
    axis: usize,
    order: Option<RawView>,
    update: Update,
) -> Result<()> {
    let (shape, len, ty) =
        (picks.values.shape(), picks.values.layout.len(), index_type(gpu, picks));
    let (dtype, ids_dtype, rank) = (picks.values.dtype, picks.ids.dtype, shape.len());
    let (is_sorted, adds) = (order.is_some(), update != Update::Replace);
    let key = (dtype, ids_dtype, ty, rank, axis, is_sorted, adds);
    let entry = gpu.kernel(if adds { "scatter_add" } else { "scatter" }, key, |k| {
        let (len, shape) = (k.param("len", ty), k.shape(ty, rank));
        let (count, step) = (k.param("count", ty), k.param("step", Ty::I64));
        let table = Walk(k.output("table", dtype), k.strides(ty, rank));
        let ids = Walk::input(k, "ids", ids_dtype, ty, rank);
        let values = Walk::input(k, "values", dtype, ty, rank);
        let order = is_sorted.then(|| Walk::input(k, "order", DType::I64, ty, rank));
        let factor = adds.then(|| k.scalar("factor", dtype));
        k.grid_stride(len, |index| {
            let position = shape.coordinates(index);
            let (own, id) = (position[axis], ids.at(&position).load());
            let is_equal = |other| ids.along(&position, axis, other).load().eq(id);
            let value = |other| {
                let source = order.as_ref().map(|order| order.along(&position, axis, other));
                values.along(&position, axis, source.map_or(other, |source| source.load().to(ty)))
            };

            let is_first = k.var(id.ge(0));
            let earliest = if is_sorted { own.max(1) - 1 } else { own.like(0) };
            k.for_(earliest, own, 1, |other| is_first.set(is_first.get() & !is_equal(other)));
            k.if_(is_first.get(), || {
                let target = table.at(&position).at(id.to(Ty::I64) * step);
                let result = k.var(if adds { target.load() } else { own });
                let next = k.var(own);
                let has_more = || match is_sorted {
                    true => next.get().lt(count) & is_equal(next.get().min(count - 1)),
                    false => next.get().lt(count),
                };
                k.while_(has_more, || {
                    let other = next.get();
                    let take = || match factor {
                        Some(factor) => {
                            let term = k.op(OpCode::Mul, dtype, &[factor, value(other).load()]);
                            result.set(k.op(OpCode::Add, dtype, &[result.get(), term]));
                        }
                        None => result.set(other),
                    };
                    if is_sorted {
                        take()
                    } else {
                        k.if_(is_equal(other), take)
                    }
                    next.set(other + 1);
                });
                match adds {
                    true => target.store(result.get()),
                    false => target.store_bits(value(result.get()).load_bits()),
                }
            });
        });
    })?;
    let mut arguments = Arguments::new();
    arguments
        .index(ty, len)
        .shape(ty, shape)
        .index(ty, shape[axis])
        .param(Ty::I64, picks.step as u64);
    for view in [picks.table, picks.ids, picks.values].iter().chain(&order) {
        arguments.pointer(view.ptr).strides(ty, view.layout.strides());
    }
    if let Update::Add(factor) = update {
        arguments.scalar(dtype, factor);
    }
    // SAFETY: the caller vouches for the picks, and one thread alone writes each element picked.
    unsafe { entry.launch_over(len, &arguments) }
}
