//! Scatters without atomics, in the order of their indices, so that results have the CPU's bits.

use super::{Walk, index_type};
use crate::Cuda;
use tensor_core::engine::raw::RawView;
use tensor_core::indexing::{Picks, Update, without_repeats};
use tensor_core::{DType, Integer, Reduce, Result, View};
use tensor_ir::op::OpCode;
use tensor_ir::ptx::{Arguments, Ty, WARP};

/// Each thread searches a list of up to this many indices, which costs less than a sort.
const MOST_UNSORTED: usize = 64;
/// With so many lists for each multiprocessor, walking each in order costs less than a sort too.
const ENOUGH_LISTS: usize = 4;

/// # Safety
/// As `Indexing::scatter`.
pub unsafe fn run<I: Integer>(
    gpu: &Cuda,
    picks: &Picks,
    axis: usize,
    update: Update,
) -> Result<()> {
    let (shape, dtype) = (picks.values.shape(), picks.values.dtype);
    // SAFETY: the caller vouches for the picks. Sorted indices are the same ones, and their order
    // holds positions of the axis.
    unsafe {
        if shape[axis] <= MOST_UNSORTED {
            return by_threads(gpu, picks, axis, None, update);
        }
        let ids = View::<I, _>::from_raw(without_repeats(&picks.ids, Some(axis))?, gpu);
        let lists = ids.len() / shape[axis];
        // A half type is rounded after its last addition alone.
        let is_exact = update == Update::Replace || dtype == dtype.compute();
        if is_exact && ids.shape() == shape && lists >= ENOUGH_LISTS * gpu.multiprocessors() {
            return by_warps(gpu, picks, axis, update);
        }
        let (sorted, order) = ids.try_sort(axis as isize)?;
        let picks = Picks { ids: sorted.raw().broadcast_to(shape)?, ..*picks };
        by_threads(gpu, &picks, axis, Some(order.raw().broadcast_to(shape)?), update)
    }
}

/// The arguments that both kernels take, for units of work that are arranged in `shape`.
fn arguments(
    picks: &Picks,
    axis: usize,
    shape: &[usize],
    order: Option<RawView>,
    update: Update,
    ty: Ty,
) -> Arguments {
    let mut arguments = Arguments::new();
    arguments.index(ty, shape.iter().product()).shape(ty, shape);
    arguments.index(ty, picks.values.shape()[axis]).param(Ty::I64, picks.step as u64);
    for view in [picks.table, picks.ids, picks.values].iter().chain(&order) {
        arguments.pointer(view.ptr).strides(ty, view.layout.strides());
    }
    if let Update::Add(factor) = update {
        arguments.scalar(picks.values.dtype, factor);
    }
    arguments
}

/// A warp walks each list, 32 positions at a time. Lanes that pick one element all work out its
/// new value, and store the same bits.
///
/// # Safety
/// As `Indexing::scatter`.
unsafe fn by_warps(gpu: &Cuda, picks: &Picks, axis: usize, update: Update) -> Result<()> {
    let (mut shape, ty) = (picks.values.shape().to_vec(), index_type(gpu, picks));
    let (dtype, ids_dtype, rank) = (picks.values.dtype, picks.ids.dtype, shape.len());
    let adds = update != Update::Replace;
    let entry = gpu.kernel("scatter_lists", (dtype, ids_dtype, ty, rank, axis, adds), |k| {
        let (len, shape) = (k.param("len", ty), k.shape(ty, rank));
        let (count, step) = (k.param("count", ty), k.param("step", Ty::I64));
        let table = Walk(k.output("table", dtype), k.strides(ty, rank));
        let ids = Walk::input(k, "ids", ids_dtype, ty, rank);
        let values = Walk::input(k, "values", dtype, ty, rank);
        let factor = adds.then(|| k.scalar("factor", dtype));
        k.for_(k.global_thread(ty) / WARP, len, k.global_threads(ty) / WARP, |list| {
            let position = shape.coordinates(list);
            k.for_(0, count, WARP, |first| {
                let own = first + k.lane().to(ty);
                let exists = own.lt(count);
                let id = exists.select(ids.along(&position, axis, own).when(exists).load(), -1);
                let value = values.along(&position, axis, own).when(exists);
                let target = table.at(&position).at(id.to(Ty::I64) * step).when(id.ge(0));
                let term = factor.map_or_else(
                    || value.load_bits(),
                    |factor| k.op(OpCode::Mul, dtype, &[factor, value.load()]),
                );
                let result =
                    (0..WARP).fold(if adds { target.load() } else { term }, |result, lane| {
                        let term = term.shuffle(lane);
                        let next =
                            if adds { k.op(OpCode::Add, dtype, &[result, term]) } else { term };
                        id.shuffle(lane).eq(id).select(next, result)
                    });
                // Every lane reads before any writes, and the next positions see what was written.
                k.warp_barrier();
                if adds {
                    target.store(result)
                } else {
                    target.store_bits(result)
                }
                k.warp_barrier();
            });
        });
    })?;
    shape[axis] = 1;
    let threads = shape.iter().product::<usize>() * WARP as usize;
    // SAFETY: the caller vouches for the picks, and one warp alone writes each element picked.
    unsafe { entry.launch_spread(threads, &arguments(picks, axis, &shape, None, update, ty)) }
}

/// Of the positions that pick one element, the first does the work of all.
///
/// With an `order`, the indices are sorted along `axis`, and it says where each one came from.
///
/// # Safety
/// As [`Indexing::scatter`], and equal indices are still in their first order.
unsafe fn by_threads(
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
    // SAFETY: the caller vouches for the picks, and one thread alone writes each element picked.
    unsafe { entry.launch_over(len, &arguments(picks, axis, shape, order, update, ty)) }
}
