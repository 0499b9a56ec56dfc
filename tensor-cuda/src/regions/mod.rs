//! Launches of the folds behind pooling and segment operations.
#![allow(unsafe_code)]

mod kernel;

use crate::Cuda;
use crate::launch::extent;
use kernel::{Fold, Variant, build};
use tensor_core::engine::raw::RawView;
use tensor_core::regions::{Folding, Regions};
use tensor_core::{Float, Result};
use tensor_ir::ptx::Arguments;

// SAFETY: the kernels of each method cover its outputs.
unsafe impl Folding for Cuda {
    unsafe fn sum_regions<In: Float, Out: Float<Real = In::Real>>(
        &self,
        regions: &Regions,
        divisors: Option<&RawView>,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { launch(self, regions, Fold::Sum { has_divisors: divisors.is_some() }, divisors) }
    }

    unsafe fn max_regions<T: Float>(
        &self,
        regions: &Regions,
        places: Option<&RawView>,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { launch(self, regions, Fold::Max { has_places: places.is_some() }, places) }
    }
}

/// # Safety
/// These are the arguments of the method of [`Folding`] for `fold`; `extra` is its last.
unsafe fn launch(gpu: &Cuda, regions: &Regions, fold: Fold, extra: Option<&RawView>) -> Result<()> {
    let Regions { input, output, spans, steps, images } = regions;
    let views = [input, output, spans].into_iter().chain(extra);
    // An empty input has no extent, but its other lengths are still arguments.
    let ty =
        gpu.index_type(views.map(extent).chain(input.shape().iter().copied()).fold(0, usize::max));
    let is_channels_last = input.layout.strides()[1] == 1;
    let has_images = images.is_some();
    let variant = Variant {
        fold,
        input: input.dtype,
        output: output.dtype,
        has_images,
        is_channels_last,
        ty,
    };
    let entry = gpu.kernel("fold_regions", variant, |k| build(k, variant))?;

    let mut shape = output.shape().to_vec();
    if is_channels_last {
        shape[1..].rotate_left(1);
    }
    let mut arguments = Arguments::new();
    arguments.pointer(output.ptr).shape(ty, &shape).strides(ty, output.layout.strides());
    arguments.pointer(input.ptr).strides(ty, input.layout.strides()).index(ty, input.shape()[0]);
    for &len in input.shape()[2..].iter().chain(steps) {
        arguments.index(ty, len);
    }
    arguments.pointer(spans.ptr).index(ty, spans.layout.strides()[0] as usize);
    for &len in &output.shape()[2..] {
        arguments.index(ty, len);
    }
    for table in images.iter().chain(extra) {
        arguments.pointer(table.ptr);
    }
    if let (Fold::Max { .. }, Some(places)) = (fold, extra) {
        arguments.strides(ty, places.layout.strides());
    }
    arguments.index(ty, output.layout.len());
    // SAFETY: the kernel clips spans and images to the input, and writes each output once.
    unsafe { entry.launch_spread(output.layout.len(), &arguments) }
}
