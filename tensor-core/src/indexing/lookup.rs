//! The operations that take a tensor of indices, each as one gather or one scatter.

use super::check::{Padding, check_indices};
use super::{Picks, Update};
use crate::engine::layout::{Layout, MAX_RANK};
use crate::engine::raw::RawView;
use crate::{Device, Element, Error, Expression, Integer, Result, Tensor, View, ViewMut};
use smallvec::SmallVec;

pub(super) type Shape = SmallVec<[usize; MAX_RANK]>;

pub(super) fn index_select<T: Element, I: Integer, D: Device>(
    table: View<T, D>,
    axis: isize,
    ids: View<I, D>,
    padding: Padding,
) -> Result<Tensor<T, D>> {
    let axis = table.raw().layout.axis(axis)?;
    let spread = spread_over_slices(table.raw(), axis, ids.raw())?;
    let stride = |axis: usize| table.strides()[axis].unsigned_abs();
    if has_scattered_slices(table, axis)
        && (0..table.rank()).any(|other| stride(other) < stride(table.rank() - 1))
        && ids.len() >= table.shape()[axis].div_ceil(2)
    {
        return read(table.try_eval()?.view(), axis, ids, spread, padding);
    }
    read(table, axis, ids, spread, padding)
}

pub(super) fn gather<T: Element, I: Integer, D: Device>(
    table: View<T, D>,
    axis: isize,
    ids: View<I, D>,
) -> Result<Tensor<T, D>> {
    let axis = table.raw().layout.axis(axis)?;
    let spread = spread_over_elements(table.raw(), axis, ids.raw())?;
    read(table, axis, ids, spread, Padding::Refused)
}

pub(super) fn index_add<T: Element, I: Integer, D: Device>(
    table: ViewMut<T, D>,
    axis: isize,
    ids: View<I, D>,
    values: View<T, D>,
    update: Update,
    padding: Padding,
) -> Result<()> {
    let axis = table.raw().layout.axis(axis)?;
    let values = stretched(values, spread_over_slices(table.raw(), axis, ids.raw())?.shape())?;
    let mut shape = Shape::from(table.shape());
    shape[axis] = ids.len();
    let (mut ids_copy, mut values_copy) = (None, None);
    let ids = reshaped(ids, &[ids.len()], &mut ids_copy)?;
    let values = match has_scattered_slices(values, axis) && table.strides().last() == Some(&1) {
        true => values_copy.insert(values.try_eval()?).reshape(&shape)?,
        false => reshaped(values, &shape, &mut values_copy)?,
    };
    let spread = spread_over_slices(table.raw(), axis, ids.raw())?;
    write(table, axis, ids, spread, values, update, padding)
}

pub(crate) fn scatter<T: Element, I: Integer, D: Device>(
    table: ViewMut<T, D>,
    axis: isize,
    ids: View<I, D>,
    values: View<T, D>,
    update: Update,
    padding: Padding,
) -> Result<()> {
    let axis = table.raw().layout.axis(axis)?;
    let spread = spread_over_elements(table.raw(), axis, ids.raw())?;
    let values = stretched(values, spread.shape())?;
    write(table, axis, ids, spread, values, update, padding)
}

pub(super) fn one_hot<T: Element, I: Integer, D: Device>(
    ids: View<I, D>,
    classes: usize,
    axis: isize,
    padding: Padding,
) -> Result<Tensor<T, D>> {
    let ids = ids.try_unsqueeze(axis)?;
    let mut shape = Shape::from(ids.shape());
    shape[ids.raw().layout.axis(axis)?] = classes;
    let mut hot = Tensor::zeros_on(shape, ids.device())?;
    let one = Tensor::ones_on([], ids.device())?;
    scatter(hot.view_mut(), axis, ids, one.view(), Update::Replace, padding)?;
    Ok(hot)
}

/// Whether adding `values` elements of a half type to `table` zeros is faster in the compute type,
/// with one rounding at the end, than by a scatter of the half type.
#[inline]
pub(crate) fn adds_faster_widened<T: Element, D: Device>(values: usize, table: usize) -> bool {
    (const { D::IS_HOST && !T::DTYPE.is(T::DTYPE.compute()) }) && values >= table / 16
}

/// Whether the CPU would take the slices of `view` along `axis` a scattered element at a time, which
/// is several times slower than copying it all.
fn has_scattered_slices<T: Element, D: Device>(view: View<T, D>, axis: usize) -> bool {
    const SMALL: usize = 4 << 10;
    let is_far = |stride: &isize| stride.unsigned_abs() > 1;
    D::IS_HOST
        && view.len() >= SMALL
        && axis + 1 < view.rank()
        && view.strides().last().is_some_and(is_far)
        && view.raw().layout.axes().all(|(len, stride)| stride != 0 || len == 1)
        && view.shape().last() >= Some(&8)
}

/// `ids` with the table's other axes around it, so that each index picks a whole slice.
fn spread_over_slices(table: &RawView, axis: usize, ids: &RawView) -> Result<RawView> {
    let repeated = |&len: &usize| (len, 0);
    let (before, after) = (&table.shape()[..axis], &table.shape()[axis + 1..]);
    let axes = before.iter().map(repeated).chain(ids.layout.axes());
    ids.restrided(0, axes.chain(after.iter().map(repeated)))
}

/// `ids` broadcast to the table's other axes, so that each index picks one element.
fn spread_over_elements(table: &RawView, axis: usize, ids: &RawView) -> Result<RawView> {
    let mut shape = Shape::from(table.shape());
    shape[axis] = ids.shape().get(axis).copied().unwrap_or(1);
    if ids.layout.rank() != shape.len() || !ids.layout.broadcasts_to(&shape) {
        return Err(Error::Shape(format!(
            "indices of shape {:?} do not fit axis {axis} of shape {:?}: they need the same rank, \
             and on each other axis the same length or 1",
            ids.shape(),
            table.shape()
        )));
    }
    ids.broadcast_to(shape)
}

fn stretched<'a, T: Element, D: Device>(
    values: View<'a, T, D>,
    shape: &[usize],
) -> Result<View<'a, T, D>> {
    values.try_broadcast_to(shape).map_err(|_| {
        let own = values.shape();
        Error::Shape(format!("the indices pick shape {shape:?}, but the values have shape {own:?}"))
    })
}

/// `view` under another shape of the same size, through `copy` if its strides need one.
pub(crate) fn reshaped<'a, T: Element, D: Device>(
    view: View<'a, T, D>,
    shape: &[usize],
    copy: &'a mut Option<Tensor<T, D>>,
) -> Result<View<'a, T, D>> {
    view.reshape(shape).or_else(|_| copy.insert(view.try_eval()?).reshape(shape))
}

/// `ids` are spread over the shape of `values`, in which some axes replace the table's `axis`.
fn picks(table: &RawView, axis: usize, ids: RawView, values: &RawView) -> Result<Picks> {
    let replacing = &ids.shape()[axis..axis + ids.layout.rank() + 1 - table.layout.rank()];
    let axes = table.layout.axes();
    let around = axes.clone().take(axis).chain(replacing.iter().map(|&len| (len, 0)));
    Ok(Picks {
        table: table.restrided(0, around.chain(axes.skip(axis + 1)))?,
        step: table.layout.strides()[axis],
        ids,
        values: *values,
    })
}

fn read<T: Element, I: Integer, D: Device>(
    table: View<T, D>,
    axis: usize,
    ids: View<I, D>,
    spread: RawView,
    padding: Padding,
) -> Result<Tensor<T, D>> {
    let device = table.device();
    device.check_same(ids.device())?;
    let layout = Layout::row_major(spread.shape(), T::DTYPE)?;
    check_indices(ids, table.shape(), axis, padding)?;
    // SAFETY: the indices are in range and stay borrowed, and the gather writes every value.
    unsafe {
        let values = Tensor::uninit(layout, device)?;
        if !values.is_empty() {
            device.gather(&picks(table.raw(), axis, spread, values.raw())?)?;
        }
        Ok(values)
    }
}

fn write<T: Element, I: Integer, D: Device>(
    table: ViewMut<T, D>,
    axis: usize,
    ids: View<I, D>,
    spread: RawView,
    values: View<T, D>,
    update: Update,
    padding: Padding,
) -> Result<()> {
    let device = table.device();
    device.check_same(ids.device())?;
    device.check_same(values.device())?;
    check_indices(ids, table.shape(), axis, padding)?;
    if values.is_empty() || table.is_empty() {
        return Ok(());
    }
    let picks = picks(table.raw(), axis, spread, values.raw())?;
    // SAFETY: the indices are in range and stay borrowed, and the table is borrowed exclusively.
    unsafe { device.scatter::<T, I>(&picks, axis, update) }
}
