//! What a device implements for pooling: sums and maxima over boxes of an image.

use crate::engine::Backend;
use crate::engine::raw::RawView;
use crate::{Float, Result};

/// The most cells that are summed in the compute type. More are summed in `f64`.
pub const SHORT_SUM: usize = 64;

/// Boxes of an input, one for each element of an output.
///
/// # Invariants
/// 1. The views have the shapes given here. The output is not empty, and only this call reaches it.
/// 2. The input has at least one image, and as many as the output if there is no `images`.
#[derive(Clone, Copy, Debug)]
pub struct Regions {
    /// `[images, channels, depth, height, width]`.
    pub input: RawView,
    /// `[entries, channels, d, h, w]`.
    pub output: RawView,
    /// `[entries, d + h + w, 2]`, of `i64`: the start and the end of the span of each output
    /// position, for one axis after another. Each entry's part is row-major. Any values will do,
    /// because the device clips them to the input.
    pub spans: RawView,
    /// The distance between the cells of a span, for each axis: from 1 to the axis's length, or 1.
    pub steps: [usize; 3],
    /// `[entries]`, of `i64` and row-major: the image that each entry reads, clipped like a span.
    pub images: Option<RawView>,
}

/// What a device implements for pooling. It may change in any release.
///
/// # Safety
/// Each method writes every element of an output that may be uninitialised, or gives an error.
#[doc(hidden)]
pub unsafe trait Folding: Backend {
    /// Sets each output to the sum of its box, over the divisor of its position if there are any.
    ///
    /// A box of more than [`SHORT_SUM`] cells, skipped ones included, is summed and divided in
    /// `f64`.
    ///
    /// # Safety
    /// `regions` upholds its invariants on this device, for an input of `In` and an output of `Out`.
    /// `divisors` is `[d, h, w]`, row-major, of the compute type.
    unsafe fn sum_regions<In: Float, Out: Float<Real = In::Real>>(
        &self,
        regions: &Regions,
        divisors: Option<&RawView>,
    ) -> Result<()>;

    /// Sets each output to the first NaN of its box, else the first maximum, and its place to that
    /// cell's row-major index in the channel. An empty box gives 0 and -1.
    ///
    /// # Safety
    /// `regions` upholds its invariants on this device, for `T`. `places` is a second output, of
    /// `i64`.
    unsafe fn max_regions<T: Float>(
        &self,
        regions: &Regions,
        places: Option<&RawView>,
    ) -> Result<()>;
}
