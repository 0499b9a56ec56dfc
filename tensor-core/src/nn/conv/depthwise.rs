//! Convolution on the CPU where each of many channels has one filter of its own.
//!
//! A lane is a channel here, so none is spent on the edges of an image, and every load is aligned.
//! The result and both gradients are each one [sum over a padded copy](super::taps) of a few images.

use super::blocks::{Block, Blocks, Workspace};
use super::panel::{Offsets, Panels};
use super::shapes::Convolution;
use super::taps;
use crate::cpu::isa::Supported;
use crate::engine::layout::volume;
use crate::nn::staging::Buffer;
use crate::{Cpu, Float, Result, Slice, View, ViewMut, s};

/// The most bytes in a padded copy, and about the fewest that are worth starting a block for.
const MOST_BYTES: usize = 1 << 20;
const FEWEST_BYTES: usize = 192 << 10;
/// The input's gradient multiplies zeros for all but one in so many of its terms.
const MOST_SPACING: usize = 4;
const CHANNELS_LAST: [isize; 6] = [0, 2, 3, 4, 5, 1];

/// Along one axis of a padded copy.
#[derive(Clone, Copy)]
struct Axis {
    len: usize,
    /// The place of the first element of the image, and from each to the next.
    first: usize,
    spacing: usize,
    /// How many windows there are, and from each to the next.
    windows: (usize, usize),
    /// The same for the cells of a window.
    cells: (usize, usize),
}

/// A convolution that suits this route.
pub(super) struct Depthwise<'a> {
    conv: &'a Convolution,
    /// They have a column for each channel of a block.
    panels: Panels,
    axes: [Axis; 3],
    /// The most images in a copy.
    batch: usize,
    /// Where in a copy each window starts, and where each cell is from there.
    windows: Offsets,
    cells: Offsets,
}

impl<'a> Depthwise<'a> {
    /// For [`forward`](Self::forward) and [`backward_weight`](Self::backward_weight).
    pub fn over_input<R>(conv: &'a Convolution) -> Result<Option<Self>> {
        let axes = conv.windows.axes.map(|slide| Axis {
            len: (slide.input + 2 * slide.padding).max(slide.extent(slide.output)),
            first: slide.padding,
            spacing: 1,
            windows: (slide.output, slide.stride),
            cells: (slide.size, slide.dilation),
        });
        Self::new::<R>(conv, axes)
    }

    /// For [`backward_input`](Self::backward_input), which slides the flipped weight over a gradient
    /// that has zeros between its elements.
    pub fn over_output<R>(conv: &'a Convolution) -> Result<Option<Self>> {
        let slides = conv.windows.axes;
        if conv.spacing() > MOST_SPACING
            || slides.iter().any(|slide| slide.padding >= slide.extent(1))
        {
            return Ok(None);
        }
        let axes = slides.map(|slide| Axis {
            len: slide.input + slide.extent(1) - 1,
            first: slide.extent(1) - 1 - slide.padding,
            spacing: slide.stride,
            windows: (slide.input, 1),
            cells: (slide.size, slide.dilation),
        });
        Self::new::<R>(conv, axes)
    }

    fn new<R>(conv: &'a Convolution, axes: [Axis; 3]) -> Result<Option<Self>> {
        let isa = Supported::current()?;
        let ([d, h, w], lanes) = (axes.map(|axis| axis.len), isa.lanes());
        let bytes = volume([d, h, w, lanes, size_of::<R>()]);
        let suits = lanes > 1
            && conv.in_each_group() == [1, 1]
            && conv.windows.cells() >= conv.spacing().max(2)
            && conv.groups >= lanes - lanes / 4
            && bytes <= MOST_BYTES
            && !is_better_planar(conv, lanes);
        Ok(suits.then(|| {
            let room = FEWEST_BYTES.div_ceil(bytes);
            let batch = room.min(conv.windows.images);
            // An odd number of registers keeps positions out of each other's sets of the cache.
            let width = lanes * (((room / batch - 1) | 1).min(conv.groups.div_ceil(lanes)));
            let strides = [h * w, w, 1];
            let along = |pick: fn(Axis) -> (usize, usize)| {
                [0, 1, 2].map(|k| (pick(axes[k]).0, pick(axes[k]).1 * strides[k] * width))
            };
            let [depths, rows, columns] = along(|axis| axis.windows);
            let windows = Offsets::new(0, &[(batch, d * h * w * width), depths, rows, columns]);
            let cells = Offsets::new(0, &along(|axis| axis.cells));
            Self { conv, panels: Panels { isa, width }, axes, batch, windows, cells }
        }))
    }

    pub fn forward<T: Float>(
        &self,
        x: View<T>,
        weight: View<T::Real>,
        y: ViewMut<T>,
    ) -> Result<()> {
        self.slide(x, weight.try_squeeze(1)?, y)
    }

    /// `weight` is finite, since it multiplies zeros where there is no window.
    pub fn backward_input<T: Float>(
        &self,
        grad: View<T>,
        weight: View<T::Real>,
        dx: ViewMut<T>,
    ) -> Result<()> {
        self.slide(grad, weight.try_squeeze(1)?.try_flip(1)?, dx)
    }

    /// `weight` has a row for each channel.
    fn slide<T: Float>(&self, from: View<T>, weight: View<T::Real>, to: ViewMut<T>) -> Result<()> {
        let Self { panels: panels @ Panels { width, .. }, .. } = *self;
        let work =
            |[images, channels, ..]: Block<6>, to: ViewMut<T>, space: &mut Workspace<T::Real>| {
                let [padded_room, panel_room, weight_room] = space;
                let (from, count) =
                    (from.try_slice(s![images, channels.clone()])?, to.len() / channels.len());
                let padded = self.padded(from, padded_room, panel_room)?;
                let factors = weight_room.elements(self.cells.len() * width)?;
                panels.pack(weight.try_slice_axis(0, channels.clone())?.try_t()?, factors)?;
                let sums = panel_room.elements(count * width)?;
                let tables = [(&self.windows, count), (&self.cells, self.cells.len())];
                taps::sum(panels, channels.len(), padded, tables, factors, sums);
                panels.unpack(sums, to.try_into_permute_mut(CHANNELS_LAST)?)
            };
        let shape = to.shape().try_into().expect("it is grouped");
        Blocks::whole(shape).cut(0, self.batch, 1).cut(1, width, width).run(
            self.nanoseconds(),
            to,
            &work,
        )
    }

    pub fn backward_weight<T: Float, U: Float<Real = T::Real>>(
        &self,
        grad: View<T>,
        x: View<T>,
        dw: ViewMut<U>,
    ) -> Result<()> {
        let Self { conv, panels: panels @ Panels { width, .. }, batch, .. } = *self;
        let work = |[channels, ..]: Block<6>, dw: ViewMut<U>, space: &mut Workspace<T::Real>| {
            let [padded_room, panel_room, sums_room] = space;
            let len = self.cells.len() * width;
            let (totals, sums) = sums_room.zeros(2 * len)?.split_at_mut(len);
            for first in (0..conv.windows.images).step_by(batch) {
                let part = s![first..conv.windows.images.min(first + batch), channels.clone()];
                let padded = self.padded(x.try_slice(part)?, padded_room, panel_room)?;
                let grad = grad.try_slice(part)?;
                let count = grad.len() / channels.len();
                let factors = panel_room.elements(count * width)?;
                panels.pack(grad.try_permute(CHANNELS_LAST)?, factors)?;
                let tables = [(&self.cells, self.cells.len()), (&self.windows, count)];
                taps::sum(panels, channels.len(), padded, tables, factors, sums);
                totals.iter_mut().zip(&*sums).for_each(|(total, &sum)| *total = *total + sum);
            }
            panels.unpack(totals, dw.try_into_permute_mut([1, 2, 3, 4, 5, 0])?)
        };
        Blocks::whole(conv.grouped_weight()).cut(0, width, width).run(self.nanoseconds(), dw, &work)
    }

    /// Copies some images to their places in `room`, which starts as zeros and holds nothing else.
    fn padded<'b, T: Float>(
        &self,
        images: View<T>,
        room: &'b mut Buffer<T::Real, Cpu>,
        spare: &mut Buffer<T::Real, Cpu>,
    ) -> Result<&'b [T::Real]> {
        let (images, width) = (images.try_permute(CHANNELS_LAST)?, self.panels.width);
        let [d, h, w] = self.axes.map(|axis| axis.len);
        let elements = room.elements(self.batch * d * h * w * width)?;
        let whole =
            ViewMut::from(&mut *elements).into_reshape_mut([self.batch, 1, d, h, w, width])?;
        let [d, h, w] = [0, 1, 2].map(|k| {
            let Axis { first, spacing, .. } = self.axes[k];
            Slice::from(first..=first + (images.shape()[2 + k] - 1) * spacing).step_by(spacing)
        });
        let places = whole.try_into_slice_mut(s![..images.shape()[0], .., d, h, w])?;
        // Whole images transpose faster than their rows do.
        let panel = spare.elements(places.len())?;
        self.panels.pack(images, panel)?;
        self.panels.copy(View::from(&*panel).reshape(places.shape())?, places)?;
        Ok(elements)
    }

    /// The copies take as long as the sums.
    fn nanoseconds(&self) -> usize {
        self.conv.nanoseconds().saturating_mul(2)
    }
}

/// That route wastes few lanes on one long row. With little to sum in large images, it also gains where
/// channels push each other out of the cache or leave lanes idle, and has more blocks for threads.
fn is_better_planar(conv: &Convolution, lanes: usize) -> bool {
    let ([d, h, w], positions) = (conv.windows.inputs(), conv.windows.positions());
    let is_light = conv.spacing() == 1 && conv.windows.cells() <= 9 && positions >= 1 << 10;
    let are_few = conv.windows.images * conv.groups < 4 * lanes;
    let leaves_idle = conv.groups.next_multiple_of(lanes) - conv.groups > conv.groups / 3;
    (d * h == 1 && w >= 24)
        || (is_light && (positions.is_multiple_of(512) || are_few || leaves_idle))
}
