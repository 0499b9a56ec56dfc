//! The checked geometry of sliding windows, for convolution and pooling.

use super::window_options::PerAxis;
use crate::engine::layout::volume;
use crate::{Error, Result, Slice};
use std::ops::Range;

/// Refuses a shape that is not that of images.
pub(super) fn check_images(shape: &[usize]) -> Result<()> {
    if (3..=5).contains(&shape.len()) {
        return Ok(());
    }
    Err(Error::Shape(format!(
        "images are [batch, channels] and one to three spatial axes, but the shape is {shape:?}"
    )))
}

/// How windows slide along one axis. No position in it, doubled, overflows an `isize`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slide {
    pub input: usize,
    pub output: usize,
    pub size: usize,
    pub stride: usize,
    pub padding: usize,
    pub dilation: usize,
}

impl Slide {
    const UNIT: Self = Self { input: 1, output: 1, size: 1, stride: 1, padding: 0, dilation: 1 };

    /// The position in the input of one cell of one window. Padding before the input is negative.
    pub fn position(&self, window: usize, cell: usize) -> isize {
        (window * self.stride + cell * self.dilation) as isize - self.padding as isize
    }

    /// Those of `windows` in which `cell` is inside the input.
    pub fn windows_with(&self, cell: usize, windows: &Range<usize>) -> Range<usize> {
        within(self.position(0, cell), self.stride, self.input, windows)
    }

    /// The cells of `window` that are inside the input.
    pub fn cells_of(&self, window: usize) -> Range<usize> {
        within(self.position(window, 0), self.dilation, self.input, &(0..self.size))
    }

    /// The windows from the first to the last that has a cell inside the input.
    pub fn windows_inside(&self) -> Range<usize> {
        let all = 0..self.output;
        self.windows_with(self.size - 1, &all).start..self.windows_with(0, &all).end
    }

    /// The same windows over only `part` of the input.
    pub fn cropped(&self, part: &Range<usize>) -> Self {
        Self { input: part.len(), padding: self.padding + part.start, ..*self }
    }

    /// Only some of its windows, and the part of the input that they slide over. Each reaches over some
    /// of that, and the padding after it may then differ from that before.
    pub fn band(&self, windows: &Range<usize>) -> (Self, Range<usize>) {
        let first = self.position(windows.start, 0);
        let end = (first + self.extent(windows.len()) as isize) as usize;
        let (part, padding) =
            (first.max(0) as usize..end.min(self.input), (-first).max(0) as usize);
        (Self { input: part.len(), output: windows.len(), padding, ..*self }, part)
    }

    /// The positions from the first cell of this many adjacent windows to their last.
    pub fn extent(&self, windows: usize) -> usize {
        (windows - 1) * self.stride + (self.size - 1) * self.dilation + 1
    }

    /// The most windows that can reach over some of `len` adjacent positions.
    pub fn most_windows_over(&self, len: usize) -> usize {
        (len + self.extent(1) - 1).div_ceil(self.stride).min(self.output)
    }

    /// How many cells of `window` are inside the padded input.
    pub fn padded_cells_of(&self, window: usize) -> usize {
        let padded = self.input + 2 * self.padding;
        within((window * self.stride) as isize, self.dilation, padded, &(0..self.size)).len()
    }
}

/// Along one axis, where a copy of `places` elements takes element `first + i * step` of `len` to
/// place `i`: the elements that exist, and their places.
pub(super) fn overlap(first: isize, step: usize, len: usize, places: usize) -> [Slice; 2] {
    let places = within(first, step, len, &(0..places));
    let source = |place: usize| (first + (place * step) as isize) as usize;
    let sources =
        places.clone().next_back().map_or(0..0, |last| source(places.start)..source(last) + 1);
    [Slice::from(sources).step_by(step), Slice::from(places)]
}

/// Every index of a box, in row-major order.
pub(super) fn indices([depth, height, width]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..depth * height * width).map(move |k| [k / width / height, k / width % height, k % width])
}

/// The `i` among `candidates` for which `first + i * step` is in `0..len`.
fn within(first: isize, step: usize, len: usize, candidates: &Range<usize>) -> Range<usize> {
    let steps_to = |limit: isize| {
        let distance = (limit - first).max(0) as usize;
        // Tables of windows would spend most of their time dividing by 1.
        let steps = if step > 1 { distance.div_ceil(step) } else { distance };
        steps.clamp(candidates.start, candidates.end)
    };
    steps_to(0)..steps_to(len as isize)
}

/// Windows over a batch of images, with axes of length 1 added in front to make three.
#[derive(Clone, Copy, Debug)]
pub(super) struct Windows {
    pub images: usize,
    pub channels: usize,
    pub axes: [Slide; 3],
    /// The spatial axes that the images really have.
    pub rank: usize,
}

impl Windows {
    /// Whether a window reaches past the start of the next, along some axis.
    pub fn can_overlap(&self) -> bool {
        self.axes.iter().any(|slide| slide.extent(1) > slide.stride)
    }

    /// The range of all the windows along each axis.
    pub fn all(&self) -> [Range<usize>; 3] {
        self.outputs().map(|len| 0..len)
    }

    /// `settings` are the size, the stride, the padding and the dilation.
    pub fn new(shape: &[usize], settings: [PerAxis; 4], ceil_mode: bool) -> Result<Self> {
        check_images(shape)?;
        let [size, stride, padding, dilation] = &settings;
        let (size, stride) =
            (size.positive_on("window", shape)?, stride.positive_on("stride", shape)?);
        let (padding, dilation) =
            (padding.on("padding", shape)?, dilation.positive_on("dilation", shape)?);

        let (rank, mut axes) = (shape.len() - 2, [Slide::UNIT; 3]);
        for (axis, slide) in axes[3 - rank..].iter_mut().enumerate() {
            let (input, pad) = (shape[2 + axis], padding[axis]);
            let padded = input.saturating_add(pad.saturating_mul(2));
            if padded > isize::MAX as usize / 4 {
                return Err(Error::Argument(format!(
                    "shape {shape:?} with padding {padding:?} overflows the address space"
                )));
            }
            let reach = (size[axis] - 1).saturating_mul(dilation[axis]).saturating_add(1);
            let Some(slack) = padded.checked_sub(reach) else {
                return Err(Error::Shape(format!(
                    "a window of {size:?} with dilation {dilation:?} is larger than shape \
                     {shape:?} with padding {padding:?}, along axis {}",
                    2 + axis
                )));
            };
            // Steps longer than the padded input are never taken, and could overflow.
            let (stride, dilation) = (stride[axis].min(padded), dilation[axis].min(padded));
            let last = if ceil_mode { slack.div_ceil(stride) } else { slack / stride };
            let is_dropped = ceil_mode && last * stride >= input + pad;
            let output = last + usize::from(!is_dropped);
            *slide = Slide { input, output, size: size[axis], stride, padding: pad, dilation };
        }
        Ok(Self { images: shape[0], channels: shape[1], axes, rank })
    }

    /// The length of each of the three axes.
    pub fn inputs(&self) -> [usize; 3] {
        self.axes.map(|slide| slide.input)
    }

    /// The number of windows along each of the three axes.
    pub fn outputs(&self) -> [usize; 3] {
        self.axes.map(|slide| slide.output)
    }

    /// The cells of a window along each of the three axes.
    pub fn sizes(&self) -> [usize; 3] {
        self.axes.map(|slide| slide.size)
    }

    /// The shape of a result with one value for each window and each of `channels`.
    pub fn output_shape(&self, channels: usize) -> Vec<usize> {
        [&[self.images, channels], &self.outputs()[3 - self.rank..]].concat()
    }

    /// The cells in a window.
    pub fn cells(&self) -> usize {
        volume(self.sizes())
    }

    /// The windows in an image.
    pub fn positions(&self) -> usize {
        volume(self.outputs())
    }
}
