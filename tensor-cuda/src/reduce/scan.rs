//! Running sums. Long lines are cut into chunks: one launch totals those, the totals are
//! scanned in turn, and another launch scans each chunk from the total before it.

use crate::Cuda;
use tensor_core::engine::Contents;
use tensor_core::reduce::backend::{Lines, ScanJob};
use tensor_core::{DType, Result};
use tensor_ir::ptx::{Arguments, Kernel, Ty, WARP};

/// The elements of a chunk that each of its threads takes.
const STEPS: usize = 64;
/// Those that it loads at once, since one at a time would leave memory idle.
const IN_FLIGHT: usize = 8;

/// What the instructions depend on.
#[derive(Clone, Copy, Hash)]
struct Variant {
    dtype: DType,
    ty: Ty,
    /// The threads that share a chunk: one, or a warp.
    lanes: usize,
    /// Whether it writes only the total of each chunk.
    totals_only: bool,
}

/// # Safety
/// As `ReduceBackend::scan`.
pub unsafe fn run(gpu: &Cuda, job @ &ScanJob { dtype, lines, .. }: &ScanJob) -> Result<()> {
    // Neighbouring threads should read neighbouring elements, along a line or across lines.
    let lanes = if lines.inner < 8 && lines.len >= 16 { WARP as usize } else { 1 };
    let chunks = lines.len.div_ceil(lanes * STEPS);
    let units = lines.count() * chunks;
    let ty = gpu.index_type((lines.count() * lines.len).max(units * lanes));
    let totals =
        gpu.buffer(if chunks > 1 { units * dtype.size() } else { 0 }, Contents::Unspecified)?;
    let mut arguments = Arguments::new();
    arguments.pointer(job.terms.cast_mut()).pointer(job.sums).pointer(totals.ptr());
    arguments.index(ty, units).index(ty, lines.len);
    arguments.divisor(ty, chunks).divisor(ty, lines.inner);
    let launch = |totals_only: bool| {
        let variant = Variant { dtype, ty, lanes, totals_only };
        let entry = gpu.kernel("scan", variant, |k| build(k, variant))?;
        // SAFETY: the kernel stays within the lines, and uses the totals only if there are several.
        unsafe { entry.launch_over(units * lanes, &arguments) }
    };
    if chunks > 1 {
        launch(true)?;
        let (sums, lines) = (totals.ptr(), Lines { len: chunks, ..lines });
        // SAFETY: the buffer is ours, and has that shape.
        unsafe { run(gpu, &ScanJob { terms: sums, sums, dtype, lines })? };
    }
    launch(false)
}

fn build(k: &Kernel, Variant { dtype, ty, lanes, totals_only }: Variant) {
    // The terms may be the sums, so they are not read as constants.
    let [terms, sums, totals] = ["terms", "sums", "totals"].map(|name| k.output(name, dtype));
    let (units, len) = (k.param("units", ty), k.param("len", ty));
    let (chunks, inner) = (k.divisor("chunks", ty), k.divisor("inner", ty));
    let (lane, shift) = (k.thread() & (lanes - 1), lanes.ilog2());
    k.for_(k.global_thread(ty) >> shift, units, k.global_threads(ty) >> shift, |unit| {
        let (row, column) = inner.div_rem(unit);
        let (outer, chunk) = chunks.div_rem(row);
        let line = (outer * len).mul_add(inner.value, column);
        let carry = k.var(match totals_only {
            true => k.literal(dtype, 0),
            false => totals.at(unit - inner.value).when(chunk.gt(0)).load(),
        });
        let start = chunk * (lanes * STEPS);
        k.for_(start, (start + lanes * STEPS).min(len), lanes * IN_FLIGHT, |first| {
            let loaded: [_; IN_FLIGHT] = std::array::from_fn(|ahead| {
                let index = first + lane.to(ty) + ahead * lanes;
                let (offset, exists) = (index.mul_add(inner.value, line), index.lt(len));
                (sums.at(offset).when(exists), terms.at(offset).when(exists).load())
            });
            for (to, mut sum) in loaded {
                for distance in (0..shift).map(|level| 1u32 << level) {
                    sum = lane.ge(distance).select(sum + sum.shuffle_up(distance), sum);
                }
                let sum = carry.get() + sum;
                if !totals_only {
                    to.store(sum);
                }
                carry.set(if lanes == 1 { sum } else { sum.shuffle(lanes - 1) });
            }
        });
        if totals_only {
            totals.at(unit).when(lane.eq(0)).store(carry.get());
        }
    });
}
