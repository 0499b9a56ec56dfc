//! Sorts lines, or selects their highest elements.
//!
//! The first launch makes sorted runs of [entries](entry), further ones merge pairs of those until one
//! is left, and the last gathers the values. Every run keeps only the entries that can be wanted.

mod entry;
mod merge;
mod select;
mod tiles;

use super::THREADS;
use crate::Cuda;
use crate::allocator::Buffer;
use crate::launch::extent;
use entry::{SHARE, Variant, input};
use tensor_core::engine::Contents;
use tensor_core::reduce::backend::SortJob;
use tensor_core::{DType, Result};
use tensor_ir::ptx::{Arguments, Kernel, Ty, WARP};
use tiles::TILE;

/// So many warps fill a GPU.
const ENOUGH_WARPS: usize = 8192;

/// Sorted runs: `count` for each line, each made from `span` elements and `pitch` entries apart. That
/// is a multiple of [`SHARE`].
struct Runs {
    count: usize,
    span: usize,
    pitch: usize,
    arrays: [Buffer; 2],
}

impl Runs {
    fn new(gpu: &Cuda, job: &SortJob, variant: Variant, span: usize) -> Result<Self> {
        let count = job.line().0.div_ceil(span);
        let pitch = span.min(job.kept.len).next_multiple_of(SHARE);
        let entries = job.kept.count() * count * pitch;
        let [ranks, indices] = variant
            .entry()
            .map(|dtype| gpu.buffer(entries.saturating_mul(dtype.size()), Contents::Unspecified));
        Ok(Self { count, span, pitch, arrays: [ranks?, indices?] })
    }

    fn push(&self, arguments: &mut Arguments, ty: Ty) {
        arguments.pointer(self.arrays[0].ptr()).pointer(self.arrays[1].ptr());
        arguments.divisor(ty, self.count).divisor(ty, self.pitch);
    }
}

/// # Safety
/// The job is valid on `gpu`.
pub unsafe fn run(gpu: &Cuda, job: &SortJob) -> Result<()> {
    let ((len, stride), lines, kept) = (job.line(), job.kept.count(), job.kept);
    let (mut shape, mut strides): (Vec<_>, Vec<_>) = job.other_axes().unzip();
    if shape.is_empty() {
        (shape, strides) = (vec![1], vec![0]);
    }
    // Padding can double the entries, and a merged span can be twice a line.
    let longest = extent(job.input).max(lines.saturating_mul(SHARE));
    let ty = gpu.index_type(longest.saturating_mul(2).saturating_add(TILE));
    let variant = Variant { dtype: job.input.dtype, ty, rank: shape.len() };
    let with_input = || {
        let mut arguments = Arguments::new();
        arguments
            .pointer(job.input.ptr)
            .shape(ty, &shape)
            .strides(ty, &strides)
            .strides(ty, &[stride]);
        arguments
    };

    let selects = kept.len <= WARP as usize && len > 8 * kept.len.max(SHARE);
    let span = match selects {
        true => len.div_ceil(ENOUGH_WARPS.div_ceil(lines)).max(TILE / 2),
        false => len.clamp(SHARE, TILE).next_power_of_two(),
    };
    let (mut runs, mut arguments) = (Runs::new(gpu, job, variant, span)?, with_input());
    runs.push(&mut arguments, ty);
    arguments.index(ty, lines * runs.count).index(ty, len);
    arguments.param(Ty::Bool, job.is_descending.into());
    let (entry, threads) = if selects {
        arguments.index(ty, span).index(Ty::U32, kept.len);
        (gpu.kernel("select", variant, |k| select::build(k, variant))?, WARP as usize)
    } else {
        arguments.index(Ty::U32, (span / SHARE).ilog2() as usize);
        (gpu.kernel("sort_tiles", variant, |k| tiles::build(k, variant))?, span / SHARE)
    };
    let blocks = gpu.blocks((lines * runs.count).div_ceil(THREADS / threads));
    // SAFETY: it reads the lines, and writes the runs.
    unsafe { entry.launch(blocks, THREADS as u32, &arguments)? };

    while runs.count > 1 {
        let merged = Runs::new(gpu, job, variant, 2 * runs.span)?;
        let (shares, mut arguments) =
            (lines * merged.count * merged.pitch / SHARE, Arguments::new());
        runs.push(&mut arguments, ty);
        merged.push(&mut arguments, ty);
        arguments.index(ty, shares).index(ty, len).index(ty, runs.span);
        let entry =
            gpu.kernel("merge_runs", (variant.entry(), ty), |k| merge::build(k, variant))?;
        // SAFETY: it reads the entries that the runs have, and writes within the merged ones.
        unsafe { entry.launch_over(shares, &arguments)? };
        runs = merged;
    }

    let mut arguments = with_input();
    arguments.pointer(runs.arrays[1].ptr()).index(ty, runs.pitch);
    arguments.pointer(job.values).pointer(job.indices.cast());
    arguments.index(ty, lines * kept.len).divisor(ty, kept.len).divisor(ty, kept.inner);
    let entry = gpu.kernel("gather_sorted", variant, |k| gather_sorted(k, variant))?;
    // SAFETY: each line has one run, of as many entries as are kept, whose indices are in the line.
    unsafe { entry.launch_over(lines * kept.len, &arguments) }
}

fn gather_sorted(k: &Kernel, variant: Variant) {
    let (ty, element) = (variant.ty, input(k, variant));
    let (sorted, pitch) = (k.input("sorted", variant.entry()[1]), k.param("pitch", ty));
    let (values, indices) = (k.output("values", variant.dtype), k.output("indices", DType::I64));
    let (total, kept, inner) =
        (k.param("total", ty), k.divisor("kept", ty), k.divisor("inner", ty));
    k.grid_stride(total, |at| {
        let (row, column) = inner.div_rem(at);
        let (outer, place) = kept.div_rem(row);
        let line = outer.mul_add(inner.value, column);
        let index = sorted.at(line.mul_add(pitch, place)).load();
        values.at(at).store_bits(element(line, index).load_bits());
        indices.at(at).store(index.to(Ty::I64));
    });
}
