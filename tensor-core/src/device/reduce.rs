//! What a device implements for reductions, scans and sorts.

use super::chain::ChainJob;
use super::fold::Fold;
use crate::engine::layout::Layout;
use crate::engine::plan::Plan;
use crate::engine::raw::RawView;
use crate::{DType, Element, MAX_RANK, Result};

/// The reductions of a back end. They may change in any release.
///
/// # Safety
/// Each method writes every element of its outputs, or gives an error.
#[doc(hidden)]
pub unsafe trait ReduceBackend {
    /// Runs `fold`.
    ///
    /// # Safety
    /// `job` was collected from `fold`, and upholds its invariants on this device.
    unsafe fn reduce<F: Fold>(&self, fold: &F, job: &ReduceJob<'_>) -> Result<()>;

    /// Runs all the steps as one kernel, which need not write the temporaries. False, with nothing
    /// done, if they are better run one by one.
    ///
    /// # Safety
    /// `job` upholds its invariants on this device.
    unsafe fn fuse(&self, _job: &ChainJob<'_>) -> Result<bool> {
        Ok(false)
    }

    /// Writes the running sums of each line.
    ///
    /// # Safety
    /// `job` upholds its invariants on this device.
    unsafe fn scan(&self, job: &ScanJob) -> Result<()>;

    /// Writes the first elements of each line, in the job's order.
    ///
    /// # Safety
    /// `job` upholds its invariants on this device, and its elements are numbers of type `T`.
    unsafe fn sort<T: Element>(&self, job: &SortJob<'_>) -> Result<()>;
}

/// The operands of one reduction.
///
/// # Invariants
/// 1. Inputs are readable, and broadcast to `shape`.
/// 2. There is an output for each result, of its type or of that type's compute type. They are
///    writable, are not empty, and share no element with each other or with an input.
/// 3. Outputs have `shape`, but with length 1 on the reduced axes; or rank 0, if all are reduced.
pub struct ReduceJob<'a> {
    /// The tensors that the fold loads, in that order.
    pub inputs: &'a [&'a RawView],
    /// The shape of the values.
    pub shape: &'a [usize],
    /// How many values there are for each result. It may be 0.
    pub count: usize,
    /// The destinations.
    pub outputs: &'a [RawView],
    /// For each output, what [`Reducer::finish`](super::fold::Reducer::finish) is given.
    pub divisors: &'a [f64],
}

impl ReduceJob<'_> {
    /// How many values there are in all.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.count * self.outputs[0].layout.len()
    }

    /// Plans the inputs, then the outputs, then a walk whose offsets are the row-major positions
    /// among the reduced axes, or 0 unless `is_indexed`.
    ///
    /// No axis is reversed. The reduced ones are those along which the outputs have stride 0, and
    /// if `count` is 0 their lengths mean nothing.
    pub fn plan(&self, plan: &mut Plan, is_indexed: bool) -> Result<()> {
        let rank = self.shape.len();
        let (mut shape, mut reduced) = ([1; MAX_RANK], [1; MAX_RANK]);
        for (axis, &len) in self.shape.iter().enumerate() {
            shape[axis] = len.max(1);
            if self.outputs[0].layout.broadcast_stride(axis, rank) == 0 {
                reduced[axis] = shape[axis];
            }
        }
        let imaginary = |layout| RawView { ptr: std::ptr::null_mut(), layout, dtype: DType::U8 };
        let positions = imaginary(match is_indexed {
            true => Layout::row_major(&reduced[..rank], DType::U8)?,
            false => Layout::scalar(),
        });
        // An axis goes inside only if no input takes long steps along it.
        let longest_step = |axis: usize| {
            let steps = self.inputs.iter().map(|input| input.layout.broadcast_stride(axis, rank));
            steps.map(isize::abs).max().filter(|&step| step > 0).unwrap_or(isize::MAX)
        };
        let order = (0..rank).map(|axis| (shape[axis], longest_step(axis)));
        let leader = imaginary(Layout::from_axes(order, DType::U8)?);
        let operands = self.inputs.iter().copied().chain(self.outputs).chain([&positions]);
        plan.build(&shape[..rank], operands, &leader);
        Ok(())
    }
}

/// A row-major array as three axes, of which the middle one is worked along. None is empty.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Lines {
    pub outer: usize,
    pub len: usize,
    pub inner: usize,
}

impl Lines {
    pub(crate) fn of(shape: &[usize], axis: usize) -> Self {
        let (outer, inner) = (shape[..axis].iter().product(), shape[axis + 1..].iter().product());
        Self { outer, len: shape[axis], inner }
    }

    /// How many there are.
    #[inline]
    pub fn count(self) -> usize {
        self.outer * self.inner
    }
}

/// The operands of a `cumsum`.
///
/// # Invariants
/// The terms are readable and the sums writable. They are the same array, or apart.
#[derive(Clone, Copy)]
pub struct ScanJob {
    /// The elements.
    pub terms: *const u8,
    /// Where their running sums go.
    pub sums: *mut u8,
    /// That of both: `f32`, `f64` or `i64`.
    pub dtype: DType,
    /// The shape of both.
    pub lines: Lines,
}

// SAFETY: it is only a description; using the addresses takes `unsafe` code of its own.
unsafe impl Sync for ScanJob {}

/// The operands of a sort or a `topk`.
///
/// Elements are ordered by value, with NaN highest and both zeros equal, and then by index.
///
/// # Invariants
/// The input is readable. The outputs are writable, row-major, apart from it and not empty.
pub struct SortJob<'a> {
    /// The elements.
    pub input: &'a RawView,
    /// The axis of the lines.
    pub axis: usize,
    /// The shape of the outputs, whose lines are no longer than the input's.
    pub kept: Lines,
    /// Whether the highest values come first. If not, whole lines are kept.
    pub is_descending: bool,
    /// Where the first elements of each line go.
    pub values: *mut u8,
    /// Where their indices go.
    pub indices: *mut i64,
}

// SAFETY: it is only a description; using the addresses takes `unsafe` code of its own.
unsafe impl Sync for SortJob<'_> {}

impl SortJob<'_> {
    /// The length and stride of the input's lines.
    #[inline]
    pub fn line(&self) -> (usize, isize) {
        (self.input.shape()[self.axis], self.input.layout.strides()[self.axis])
    }

    /// The lengths and strides of its other axes, which number the lines in row-major order.
    #[inline]
    pub fn other_axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        let axes = self.input.layout.axes().enumerate();
        axes.filter(|&(axis, (len, _))| axis != self.axis && len > 1).map(|(_, other)| other)
    }
}
