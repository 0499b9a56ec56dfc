//! Launches the kernel of an elementwise expression.
#![allow(unsafe_code)]

mod program;
mod route;
mod table;

use crate::Cuda;
use program::Program;
use tensor_core::engine::Contents;
use tensor_core::engine::capture::Capture;
use tensor_core::engine::plan::Plan;
use tensor_core::engine::raw::RawView;
use tensor_core::engine::trace::Binding;
use tensor_core::{MAX_RANK, Result};
use tensor_ir::formula::Source;
use tensor_ir::ptx::elementwise::{Strided, THREADS};
use tensor_ir::ptx::{Arguments, Ty};

/// Queues the captured expression, from the macro's `text` if there is one.
///
/// # Safety
/// The capture's tensors and `outputs` uphold the invariants of a `Job` on `gpu`.
pub unsafe fn run(
    gpu: &Cuda,
    capture: &Capture,
    text: Option<&'static str>,
    outputs: &[&RawView],
) -> Result<()> {
    let launch = Launch { gpu, capture, program: Program::new(gpu, capture, text)? };
    let views = capture.tensors().chain(outputs.iter().copied());
    let len = outputs[0].layout.len();
    if views.clone().all(|view| view.layout.is_row_major() && view.layout.len() == len) {
        // SAFETY: each is `len` adjacent elements.
        return unsafe {
            match table::source(gpu, capture, outputs) {
                Some(source) => launch.tabulated(source, outputs[0].ptr, len),
                None => launch.contiguous(views.map(|view| view.ptr), len),
            }
        };
    }
    let mut plan = Plan::default();
    plan.build(outputs[0].shape(), views, outputs[0]);
    // SAFETY: the plan reaches the operands' own elements, and no others.
    unsafe {
        if route::is_contiguous(&plan) {
            launch.contiguous(plan.walks.iter().map(|walk| walk.ptr), len)
        } else {
            launch.strided(&mut plan)
        }
    }
}

struct Launch<'a> {
    gpu: &'a Cuda,
    capture: &'a Capture<'a>,
    program: Program<'a>,
}

impl Launch<'_> {
    /// # Safety
    /// `addresses` are those of the captured tensors and then the outputs, `len` elements each.
    unsafe fn contiguous(
        &self,
        addresses: impl Iterator<Item = *mut u8>,
        len: usize,
    ) -> Result<()> {
        let entry = self.program.entry(self.gpu, None)?;
        let mut arguments = Arguments::new();
        self.operands(&mut arguments, addresses);
        arguments.index(Ty::U64, len);
        // SAFETY: the kernel stays within `len` elements of each address.
        unsafe { entry.launch_over(len.div_ceil(self.program.width().vector), &arguments) }
    }

    /// # Safety
    /// `source` is that of [`table::source`] for the one output, `to`. Both have `len` elements.
    unsafe fn tabulated(&self, source: *mut u8, to: *mut u8, len: usize) -> Result<()> {
        let (patterns, inputs) = (table::patterns(self.gpu)?, self.capture.tensors().count());
        // An update finds the patterns in its output.
        let apart = (inputs > 0).then(|| self.gpu.buffer(2 * table::LEN, Contents::Unspecified));
        let apart = apart.transpose()?;
        let results = apart.as_ref().unwrap_or(&patterns);
        let addresses = std::iter::repeat_n(patterns.ptr(), inputs).chain([results.ptr()]);
        // SAFETY: the buffers have that many elements of the operands' size, and any bits are one.
        unsafe {
            self.contiguous(addresses, table::LEN)?;
            table::look_up(self.gpu, results, source, to, len)
        }
    }

    /// # Safety
    /// `plan` is that of the captured tensors and then the outputs.
    unsafe fn strided(&self, plan: &mut Plan) -> Result<()> {
        let width = self.program.width();
        let pattern = route::arrange(plan, width);
        let wide = self.gpu.index_type_of(plan) == Ty::U64;
        let strided = self.program.nearest(Strided { pattern, rank: plan.shape().len(), wide })?;
        let entry = self.program.entry(self.gpu, Some(strided))?;
        plan.pad_to(strided.rank);

        // Only a formula with dozens of operands leaves outer axes, and takes several launches.
        let (outer, inner) = plan.shape().split_at(plan.shape().len() - strided.rank);
        let axes = outer.len()..plan.shape().len();
        for index in 0..outer.iter().product() {
            let mut arguments = Arguments::new();
            let addresses = plan.walks.iter().map(|walk| {
                walk.ptr.wrapping_offset(offset(index, outer, &walk.strides) * walk.size as isize)
            });
            self.operands(&mut arguments, addresses);
            let strides = self.strides(plan).map(|strides| &strides[axes.clone()]);
            let blocks = self.gpu.blocks(strided.geometry(&mut arguments, width, inner, strides));
            // SAFETY: the kernel follows the plan, which meets the requirements of its pattern.
            unsafe { entry.launch(blocks, THREADS, &arguments)? };
        }
        Ok(())
    }

    /// Appends the inputs and the outputs, given the addresses of those that are tensors.
    fn operands(&self, arguments: &mut Arguments, mut addresses: impl Iterator<Item = *mut u8>) {
        for (input, binding) in self.program.inputs(self.capture) {
            let (address, word) = match binding {
                Binding::Tensor(_) => (addresses.next(), 0),
                Binding::Scalar(word) => (None, word),
            };
            if input.source != Source::Scalar {
                arguments.pointer(address.unwrap_or_default());
            }
            if input.source != Source::Tensor {
                arguments.scalar(input.dtype, word);
            }
        }
        addresses.for_each(|output| _ = arguments.pointer(output));
    }

    /// The strides of everything that has an address. Those of a scalar in a tensor's place are 0.
    fn strides<'p>(&self, plan: &'p Plan) -> impl Iterator<Item = &'p [isize; MAX_RANK]> {
        let mut planned = plan.walks.iter().map(|walk| &walk.strides);
        let mut inputs = self.program.inputs(self.capture);
        std::iter::from_fn(move || match inputs.find(|(input, _)| input.source != Source::Scalar) {
            Some((_, Binding::Scalar(_))) => Some(&[0; MAX_RANK]),
            _ => planned.next(),
        })
    }
}

/// The offset of the element with this row-major index.
fn offset(mut index: usize, shape: &[usize], strides: &[isize]) -> isize {
    let mut offset = 0;
    for (len, stride) in shape.iter().zip(strides).rev() {
        offset += (index % len) as isize * stride;
        index /= len;
    }
    offset
}
