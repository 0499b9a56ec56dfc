//! From a fold to work for a device: makes every check, and plans the layouts.

use super::cpu::dense;
use crate::device::fold::{Fold, Reducer};
use crate::device::reduce::ReduceJob;
use crate::device::slots::Slots;
use crate::engine::Contents;
use crate::engine::job::{Operands, PerOperand};
use crate::engine::layout::Layout;
use crate::engine::owned::Owned;
use crate::engine::raw::RawView;
use crate::{DType, Device, Error, Result};
use smallvec::SmallVec;

/// One `T` for each result of a reduction.
pub type PerOutput<T> = SmallVec<[T; 4]>;

/// Reduces every axis, and gives `read` a word for each result, in the compute type.
#[inline(always)]
pub(super) fn whole<D: Device, F: Fold, R>(
    fold: &F,
    ddofs: &[usize],
    read: impl FnOnce(&[u64]) -> R,
) -> Result<R> {
    let mut inputs = PerOperand::new();
    let device = Operands::<D>::collect(fold, &mut inputs, None, &[])?.device;
    let mut broadcast = None;
    let layout = whole_layout(&inputs, &mut broadcast)?;
    let (shape, count) = (layout.shape(), layout.len());
    if let (0, Some(name)) = (count, F::Reducer::NEEDS_ELEMENTS) {
        return Err(Error::Shape(format!("shape {shape:?} has no elements to take the {name} of")));
    }
    let (mut words, mut divisors) = (PerOutput::new(), PerOutput::new());
    push_divisors::<F>(&mut divisors, count, ddofs);
    for _ in 0..<F::Reducer as Reducer>::Output::COUNT {
        words.push(0u64);
    }
    // SAFETY: the inputs are the fold's, and broadcast to the shape.
    unsafe {
        let is_done = if const { D::IS_HOST } {
            dense::whole(fold, &inputs, count, &divisors, &mut words)?
        } else {
            false
        };
        if !is_done {
            whole_as_job(device, fold, &inputs, layout, &divisors, &mut words)?;
        }
    }
    Ok(read(&words))
}

/// # Safety
/// The inputs are those of the fold, are on the device, and broadcast to the shape of `layout`.
#[inline(never)]
unsafe fn whole_as_job<D: Device, F: Fold>(
    device: &D,
    fold: &F,
    inputs: &[&RawView],
    layout: &Layout,
    divisors: &[f64],
    words: &mut [u64],
) -> Result<()> {
    let on_device = match D::IS_HOST {
        true => None,
        false => Some(device.allocate(DType::I64, words.len(), Contents::Zeros)?),
    };
    let host = words.as_mut_ptr().cast::<u8>();
    let base = on_device.as_ref().map_or(host, |memory| memory.1);
    let mut outputs = PerOutput::new();
    for (position, dtype) in <F::Reducer as Reducer>::Output::dtypes().iter().enumerate() {
        let ptr = base.wrapping_add(8 * position);
        outputs.push(RawView { ptr, layout: Layout::scalar(), dtype: dtype.compute() });
    }
    let (shape, count) = (layout.shape(), layout.len());
    // SAFETY: the caller's promise, and each output is a word of its own.
    unsafe {
        device.reduce(fold, &ReduceJob { inputs, shape, count, outputs: &outputs, divisors })?;
        if !D::IS_HOST {
            device.download(base, host, 8 * outputs.len())?;
        }
    }
    Ok(())
}

/// Where the results of a reduction along axes go.
pub(super) enum Target<'a, D: Device> {
    /// New tensors, pushed onto the list.
    Fresh { keepdims: bool, results: &'a mut PerOutput<Owned<D>> },
    /// Views of the results' types, each borrowed exclusively, and their devices.
    Existing(&'a [(RawView, &'a D)]),
}

/// Reduces some axes.
#[inline]
pub(super) fn along<D: Device, F: Fold>(
    fold: &F,
    ddofs: &[usize],
    axes: &[isize],
    target: Target<'_, D>,
) -> Result<()> {
    let mut inputs = PerOperand::new();
    let device = Operands::<D>::collect(fold, &mut inputs, None, &[])?.device;
    let mut broadcast = None;
    let whole = whole_layout(&inputs, &mut broadcast)?;
    let split = Split::new(whole, axes, F::Reducer::NEEDS_ELEMENTS)?;
    let mut outputs = PerOutput::new();
    split.outputs(&<F::Reducer as Reducer>::Output::dtypes(), device, target, &mut outputs)?;
    if outputs[0].layout.is_empty() {
        return Ok(());
    }
    let (shape, count) = (split.whole.shape(), split.count);
    let mut divisors = PerOutput::new();
    push_divisors::<F>(&mut divisors, count, ddofs);
    let job = ReduceJob { inputs: &inputs, shape, count, outputs: &outputs, divisors: &divisors };
    // SAFETY: shapes and devices were just checked. Inputs are borrowed shared, and outputs are new
    // or borrowed exclusively.
    unsafe { device.reduce(fold, &job) }
}

/// Pushes what [`Reducer::finish`] is given for each result of `count` values.
#[inline(always)]
fn push_divisors<F: Fold>(divisors: &mut PerOutput<f64>, count: usize, ddofs: &[usize]) {
    for &ddof in &ddofs[..<F::Reducer as Reducer>::Output::COUNT] {
        divisors.push(count.saturating_sub(ddof) as f64);
    }
}

pub(super) fn joint_layout(inputs: &[&RawView]) -> Result<Layout> {
    Layout::broadcast(inputs.iter().map(|input| &input.layout), DType::U8)
}

/// A layout with the shape to which the inputs broadcast: the first one's, or else `broadcast`.
#[inline(always)]
fn whole_layout<'a>(
    inputs: &[&'a RawView],
    broadcast: &'a mut Option<Layout>,
) -> Result<&'a Layout> {
    let mut are_alike = true;
    for other in inputs.iter().skip(1) {
        are_alike &= other.layout.same_shape(&inputs[0].layout);
    }
    match inputs.first() {
        Some(first) if are_alike => Ok(&first.layout),
        _ => Ok(broadcast.insert(joint_layout(inputs)?)),
    }
}

/// A shape, and which of its axes are reduced.
struct Split<'a> {
    /// Only its shape matters.
    whole: &'a Layout,
    /// A bit for each axis.
    reduced: usize,
    count: usize,
}

impl<'a> Split<'a> {
    fn new(whole: &'a Layout, axes: &[isize], needs_elements: Option<&str>) -> Result<Self> {
        let (shape, mut reduced, mut count) = (whole.shape(), 0, 1);
        for &axis in axes {
            let axis = whole.axis(axis)?;
            if reduced >> axis & 1 == 1 {
                return Err(Error::Argument(format!(
                    "{axes:?} names axis {axis} of shape {shape:?} more than once"
                )));
            }
            (reduced, count) = (reduced | 1 << axis, count * shape[axis]);
        }
        match needs_elements {
            Some(name) if count == 0 => Err(Error::Shape(format!(
                "axes {axes:?} of shape {shape:?} have no elements to take the {name} of"
            ))),
            _ => Ok(Self { whole, reduced, count }),
        }
    }

    /// The length of each axis, and whether it is reduced.
    #[inline]
    fn axes(&self) -> impl Iterator<Item = (usize, bool)> {
        self.whole
            .shape()
            .iter()
            .enumerate()
            .map(|(axis, &len)| (len, self.reduced >> axis & 1 == 1))
    }

    #[inline]
    fn result_shape(&self, keepdims: bool) -> impl Iterator<Item = usize> {
        self.axes()
            .filter_map(move |(len, gone)| if gone { keepdims.then_some(1) } else { Some(len) })
    }

    /// Allocates or checks the destinations, and pushes them with their reduced axes kept.
    fn outputs<D: Device>(
        &self,
        dtypes: &[DType],
        device: &D,
        target: Target<'_, D>,
        outputs: &mut PerOutput<RawView>,
    ) -> Result<()> {
        match target {
            Target::Fresh { keepdims, results } => {
                for &dtype in dtypes {
                    // Layouts are made in place, because moving a new one stalls the processor.
                    outputs.push(RawView::pending(dtype));
                    let kept = outputs.last_mut().expect("it was just pushed");
                    kept.layout.set_row_major(self.result_shape(true), dtype)?;
                    let (memory, ptr) =
                        device.allocate(dtype, kept.layout.len(), Contents::Unspecified)?;
                    kept.ptr = ptr;
                    results.push(Owned {
                        raw: RawView { ptr, ..RawView::pending(dtype) },
                        memory,
                        device: device.clone(),
                    });
                    let result = results.last_mut().expect("it was just pushed");
                    result.raw.layout.set_row_major(self.result_shape(keepdims), dtype)?;
                }
            }
            Target::Existing(views) => {
                assert!(views.iter().map(|(view, _)| &view.dtype).eq(dtypes));
                for (view, home) in views {
                    device.check_same(home)?;
                    let has_shape =
                        |keepdims| view.shape().iter().copied().eq(self.result_shape(keepdims));
                    if !has_shape(false) && !has_shape(true) {
                        let [dropped, kept] = [false, true]
                            .map(|keepdims| Vec::from_iter(self.result_shape(keepdims)));
                        return Err(Error::Shape(format!(
                            "this reduction of shape {:?} gives shape {dropped:?} or {kept:?}, but \
                             its destination has shape {:?}",
                            self.whole.shape(),
                            view.shape()
                        )));
                    }
                    outputs.push(self.with_kept_axes(view)?);
                }
            }
        }
        Ok(())
    }

    fn with_kept_axes(&self, view: &RawView) -> Result<RawView> {
        if view.layout.rank() == self.whole.rank() {
            return Ok(*view);
        }
        let mut own = view.layout.axes();
        view.restrided(
            0,
            self.axes().filter_map(|(_, gone)| if gone { Some((1, 0)) } else { own.next() }),
        )
    }
}
