//! Scans and sorts, which work on each line along one axis: their checks, for every device.

use super::cpu::top;
use super::job::joint_layout;
use crate::device::reduce::{Lines, ReduceBackend, ScanJob, SortJob};
use crate::engine::Backend;
use crate::engine::copies::source_of;
use crate::engine::job::{Job, Operands, PerOperand};
use crate::engine::layout::Layout;
use crate::engine::nodes::Store;
use crate::engine::raw::RawView;
use crate::{DType, Device, Element, Error, Expression, MAX_RANK, Node, Result, Tensor};
use std::any::Any;
use std::marker::PhantomData;
use tensor_ir::Type;

fn shape_and_device<N: Node, D: Device>(node: &N) -> Result<(Layout, &D)> {
    let mut inputs = PerOperand::new();
    let device = Operands::<D>::collect(node, &mut inputs, None, &[])?.device;
    Ok((joint_layout(&inputs)?, device))
}

type Totals<E> = Tensor<<<E as Expression>::Elem as Element>::Total, <E as Expression>::Device>;

pub(super) fn cumsum<E: Expression>(x: E, axis: isize) -> Result<Totals<E>> {
    let node = x.into_node();
    let (layout, device) = shape_and_device::<_, E::Device>(&node)?;
    let axis = layout.axis(axis)?;
    let dtype = <E::Elem as Element>::Sum::DTYPE;
    let stored = source_of(&node).filter(|view| {
        view.dtype == dtype && view.layout.is_row_major() && view.layout.same_shape(&layout)
    });
    let mut sums = match stored {
        // SAFETY: the scan fills it, unless it is empty.
        Some(_) => unsafe { Tensor::uninit(Layout::row_major(layout.shape(), dtype)?, device)? },
        None => x.cast::<<E::Elem as Element>::Sum>().try_eval()?,
    };
    if !sums.is_empty() {
        let (to, lines) = (sums.as_mut_ptr().cast(), Lines::of(sums.shape(), axis));
        let job = ScanJob { terms: stored.map_or(to, |view| view.ptr), sums: to, dtype, lines };
        // SAFETY: the sums are ours, and the terms are those or borrowed. Both are row-major.
        unsafe { device.scan(&job)? };
    }
    if const { matches!(E::Elem::DTYPE, DType::F16 | DType::BF16) } {
        return sums.cast().try_eval();
    }
    let same_type = (&mut Some(sums) as &mut dyn Any).downcast_mut().and_then(Option::take);
    Ok(same_type.expect("only a half type is summed in a type other than that of its totals"))
}

/// Values, and their indices.
pub(super) type Ranked<E> = (
    Tensor<<E as Expression>::Elem, <E as Expression>::Device>,
    Tensor<i64, <E as Expression>::Device>,
);

/// The `top` highest elements of each line, or else the whole line in ascending order.
pub(super) fn rank<E: Expression>(x: E, axis: isize, top: Option<usize>) -> Result<Ranked<E>> {
    let node = x.into_node();
    let (layout, device) = shape_and_device::<_, E::Device>(&node)?;
    let (axis, whole) = (layout.axis(axis)?, layout.shape());
    let mut shape = [0; MAX_RANK];
    let shape = &mut shape[..whole.len()];
    shape.copy_from_slice(whole);
    shape[axis] = top.unwrap_or(whole[axis]);
    if shape[axis] > whole[axis] {
        return Err(Error::Argument(format!(
            "cannot take the top {} along axis {axis} of shape {whole:?}",
            shape[axis]
        )));
    }
    // SAFETY: they are returned only if they are empty, or after the sort has filled them.
    let (mut values, mut indices): Ranked<E> = unsafe {
        let values = Tensor::uninit(Layout::row_major(shape, E::Elem::DTYPE)?, device)?;
        (values, Tensor::uninit(Layout::row_major(shape, DType::I64)?, device)?)
    };
    if values.is_empty() {
        return Ok((values, indices));
    }
    let stored = source_of(&node);
    if const { <E::Device as Backend>::IS_HOST }
        && stored.is_none_or(|stored| top::crossing(stored, &layout, axis, shape[axis]).is_some())
        && top::pays(&layout, axis, shape[axis])
    {
        let (store, mut inputs) = (Store::<E::Elem, _, 0>(node, PhantomData), PerOperand::new());
        Operands::<E::Device>::collect(&node, &mut inputs, None, &[])?;
        // SAFETY: the CPU takes its operands from the job, and these are matching parts of the
        // node's inputs and of a buffer. The outputs are new.
        unsafe {
            let compute = |inputs: &[&RawView], to: &RawView| {
                device.map(&store, &Job { inputs, outputs: &[to], reads_old: 0 })
            };
            top::run::<E::Elem>(&compute, &inputs, &layout, axis, [values.raw(), indices.raw()])?;
        }
        return Ok((values, indices));
    }
    let computed;
    let input = match stored {
        Some(stored) => stored,
        None => {
            computed = x.try_eval()?;
            computed.raw()
        }
    };
    let job = SortJob {
        input,
        axis,
        kept: Lines::of(shape, axis),
        is_descending: top.is_some(),
        values: values.as_mut_ptr().cast(),
        indices: indices.as_mut_ptr(),
    };
    // SAFETY: the input is borrowed and holds the element type, and the outputs are new.
    unsafe { device.sort::<E::Elem>(&job)? };
    Ok((values, indices))
}
