//! Convolution on the CPU with no columns, where there are enough filters or channels to fill the
//! lanes of a [`panel`](super::panel).
//!
//! | Result | A panel's rows | Its columns | Read through offsets |
//! | --- | --- | --- | --- |
//! | the output | cells of the weight | filters | the padded input |
//! | the weight's gradient | windows of the gradient | filters | the padded input |
//! | the input's gradient | filters of one cell of the weight | channels | the gradient |
//!
//! Threads decide only how a *result* is cut, so they change no sum.

use super::blocks::{Block, Blocks, POSITION_AXES, Work, Workspace, most_elements, room};
use super::panel::{Offsets, Panels, Scattered};
use super::shapes::Convolution;
use crate::cpu::{isa::Supported, pool};
use crate::engine::layout::volume;
use crate::nn::columns::Patch;
use crate::nn::staging::Buffer;
use crate::nn::window::{Slide, overlap};
use crate::{Cpu, Element, Float, Result, View, ViewMut, s};
use std::ops::Range;

/// The rows of a panel that take half of the first-level cache.
const MOST_TERMS: usize = 256;
/// With fewer windows in a block, packing the weight takes longer than using it.
const FEWEST_WINDOWS: usize = 16;
/// Windows that do not overlap, as in a patch embedding, have columns no larger than the input. From so
/// many filters, a product with those is faster.
const MANY_FILTERS: usize = 384;
/// The filters, and the terms of each, whose gradient one thread sums at a time.
const WEIGHT_PART: [usize; 2] = [256, 1024];
/// Elements in a cache line, or in two.
const LINE: usize = 16;

const CHANNELS_LAST: [isize; 6] = [0, 1, 3, 4, 5, 2];

/// A convolution that suits this route.
pub(super) struct Direct<'a> {
    conv: &'a Convolution,
    panels: Panels,
    /// Of the output or of the input, each within one group.
    blocks: Blocks<6>,
}

impl<'a> Direct<'a> {
    /// For [`forward`](Self::forward) and [`backward_weight`](Self::backward_weight).
    pub fn by_filters<R>(conv: &'a Convolution) -> Result<Option<Self>> {
        let ([channels, filters], axes) = (conv.in_each_group(), conv.windows.axes);
        if filters >= MANY_FILTERS && !conv.windows.can_overlap() {
            return Ok(None);
        }
        let each = channels.saturating_mul(conv.spacing()).saturating_add(filters);
        let room = room::<R, Cpu>(each.saturating_mul(2));
        Ok(Self::new::<R>(conv, conv.grouped_output(), room)?.filter(|direct| {
            let [images, _, _, patch @ ..] = direct.blocks.largest;
            let padded = volume([0, 1, 2].map(|axis| axes[axis].extent(patch[axis])));
            // A part of the weight's gradient has at least one whole window for each of its filters.
            let sums = volume([conv.windows.cells(), filters.min(WEIGHT_PART[0])]);
            images * volume(patch) >= FEWEST_WINDOWS
                && padded / conv.windows.cells() <= volume(patch)
                && volume([images, channels, padded]).max(sums) <= most_elements::<R>()
        }))
    }

    /// For [`backward_input`](Self::backward_input).
    pub fn by_channels<R>(conv: &'a Convolution) -> Result<Option<Self>> {
        let ([_, filters], axes, cells) =
            (conv.in_each_group(), conv.windows.axes, conv.windows.cells());
        // Each window has its gradient, two offsets for each cell, and its share of the sums.
        let own = filters + 2 * LINE + 4 * cells;
        let each = volume([2 * LINE, conv.spacing()]).saturating_add(own);
        let room = room::<R, Cpu>(each.saturating_mul(2)).saturating_mul(conv.spacing());
        Ok(Self::new::<R>(conv, conv.grouped_input(), room)?.filter(|direct| {
            let [images, _, _, patch @ ..] = direct.blocks.largest;
            let windows = volume([0, 1, 2].map(|axis| axes[axis].most_windows_over(patch[axis])));
            let largest = volume([images, windows, own]).max(volume([
                cells,
                filters.min(MOST_TERMS / 2),
                direct.panels.width,
            ]));
            images * volume(patch) / conv.spacing() >= FEWEST_WINDOWS
                && filters >= LINE
                && largest <= most_elements::<R>()
        }))
    }

    /// None if over a third of the lanes would be idle, or if a window is one cell: a plain product.
    fn new<R>(conv: &'a Convolution, shape: [usize; 6], room: usize) -> Result<Option<Self>> {
        let fills =
            |panels: &Panels| shape[2].next_multiple_of(panels.width) - shape[2] <= shape[2] / 2;
        let panels = Panels::new::<R>(Supported::current()?).filter(fills);
        let blocks = Blocks::whole(shape).within(&POSITION_AXES, room).cut(1, 1, 1);
        Ok(panels.filter(|_| conv.windows.cells() > 1).map(|panels| Self { conv, panels, blocks }))
    }

    fn threads(&self) -> usize {
        pool::participants(self.conv.nanoseconds())
    }

    /// Calls `work` for each block of the output or the input, once there are enough for the threads.
    fn share<T: Float>(
        &self,
        to: ViewMut<T>,
        work: Work<6, T, Cpu, Workspace<T::Real>>,
    ) -> Result<()> {
        let threads = self.threads();
        let blocks = self.blocks.spread(2, self.panels.width, threads);
        let blocks = blocks.spread_positions(4 * FEWEST_WINDOWS, threads);
        blocks.share(threads, self.conv.nanoseconds(), to, work)
    }

    /// `weight` is a matrix for each group.
    pub fn forward<T: Float>(
        &self,
        x: View<T>,
        weight: View<T::Real>,
        y: ViewMut<T>,
    ) -> Result<()> {
        let Self { conv, panels, .. } = *self;
        let width = panels.width;
        let work = |block: Block<6>, y: ViewMut<T>, space: &mut Workspace<T::Real>| {
            let [left_room, panel_room, sums_room] = space;
            let [images, group, filters, patch @ ..] = block;
            let weight = weight.try_slice(s![group.start, filters.clone(), ..])?.try_t()?;
            let x = self.padded(x.try_slice(s![images, group.start])?, &patch, left_room)?;
            let (targets, len) = (Offsets::new(0, &[(x.rows.len(), width)]), x.rows.len() * width);
            let sums = sums_room.zeros(filters.len().div_ceil(width) * len)?;
            let panel = panel_room.elements(MOST_TERMS * width)?;
            let left = Scattered { elements: x.elements, rows: &x.rows, columns: &x.columns };
            for terms in even_parts(conv.depth(), MOST_TERMS) {
                for (lanes, sums) in parts(filters.len(), width).zip(sums.chunks_mut(len)) {
                    panels.pack(weight.try_slice(s![terms.clone(), lanes])?, panel)?;
                    panels.multiply(left, terms.clone(), panel, sums, &targets);
                }
            }
            self.unpack_all(sums, y.try_into_permute_mut(CHANNELS_LAST)?)
        };
        self.share(y, &work)
    }

    pub fn backward_weight<T: Float, U: Float<Real = T::Real>>(
        &self,
        grad: View<T>,
        x: View<T>,
        dw: ViewMut<U>,
    ) -> Result<()> {
        let Self { conv, panels, blocks } = *self;
        let width = panels.width;
        let windows = blocks.along(POSITION_AXES);
        let work = |part: Block<6>, dw: ViewMut<U>, space: &mut Workspace<T::Real>| {
            let [left_room, panel_room, sums_room] = space;
            let [group, filters, channels, ..] = part;
            let terms = channels.len() * conv.windows.cells();
            let (targets, len) = (Offsets::new(0, &[(terms, width)]), terms * width);
            let sums = sums_room.zeros(filters.len().div_ceil(width) * len)?;
            for [images, d, h, w] in windows.iter() {
                let x = x.try_slice(s![images.clone(), group.start, channels.clone()])?;
                let x = self.padded(x, &[d.clone(), h.clone(), w.clone()], left_room)?;
                let grad = grad.try_slice(s![images, group.clone(), filters.clone(), d, h, w])?;
                let grad = grad.try_permute(CHANNELS_LAST)?;
                let panel = panel_room.elements(x.rows.len() * width)?;
                let left = Scattered { elements: x.elements, rows: &x.columns, columns: &x.rows };
                for (lanes, sums) in parts(filters.len(), width).zip(sums.chunks_mut(len)) {
                    panels.pack(grad.try_slice_axis(-1, lanes)?, panel)?;
                    for some in even_parts(x.rows.len(), MOST_TERMS) {
                        let panel = &panel[some.start * width..];
                        panels.multiply(left, some, panel, sums, &targets);
                    }
                }
            }
            self.unpack_all(sums, dw.try_into_permute_mut([0, 2, 3, 4, 5, 1])?)
        };
        // Each part packs its filters of the gradient again, which needs enough terms to pay.
        let (threads, [most_filters, most_terms]) = (self.threads(), WEIGHT_PART);
        let fewest_channels = (MOST_TERMS / 2).div_ceil(conv.windows.cells());
        let parts = Blocks::whole(conv.grouped_weight()).cut(0, 1, 1).cut(1, most_filters, width);
        let parts = parts.cut(2, most_terms / conv.windows.cells(), 1);
        let parts = parts.spread(2, fewest_channels.next_power_of_two(), threads);
        parts.spread(1, width, threads).share(threads, conv.nanoseconds(), dw, &work)
    }

    /// `weight` is a matrix for each group.
    pub fn backward_input<T: Float>(
        &self,
        grad: View<T>,
        weight: View<T::Real>,
        dx: ViewMut<T>,
    ) -> Result<()> {
        let Self { conv, panels, .. } = *self;
        let ([channels, filters], cells, width) =
            (conv.in_each_group(), conv.windows.cells(), panels.width);
        let weight = weight.reshape([conv.groups, filters, channels, cells])?;
        let (columns, pitch) = (Offsets::new(0, &[(filters, 1)]), odd_lines(filters));
        let work = |block: Block<6>, dx: ViewMut<T>, space: &mut Workspace<T::Real>| {
            let [left_room, panel_room, sums_room] = space;
            let [images, group, channels, patch @ ..] = block;
            let slides = [0, 1, 2].map(|axis| conv.windows.axes[axis].cropped(&patch[axis]));
            let [d, h, w] = slides.map(|slide| slide.windows_inside());
            let taps: Vec<_> =
                (0..cells).map(|cell| tap(&slides, cell, images.len(), [pitch, width])).collect();
            let grad = grad.try_slice(s![images, group.clone(), .., d, h, w])?;
            let grad = grad.try_permute(CHANNELS_LAST)?;
            let shape = [&grad.shape()[..5], &[pitch]].concat();
            let elements = left_room.elements(shape.iter().product())?;
            let staged = ViewMut::from(&mut *elements).into_reshape_mut(shape)?;
            panels.copy(grad, staged.try_into_slice_axis_mut(-1, ..filters)?)?;

            let weight = weight.try_slice(s![group.start, .., channels.clone()])?;
            let weight = weight.try_permute([2, 0, 1])?;
            let mut dx = dx.try_into_permute_mut(CHANNELS_LAST)?;
            for lanes in parts(channels.len(), width) {
                let sums = sums_room.zeros(dx.len() / channels.len() * width)?;
                // Half the usual terms, so that their part of the gradient stays for every tap.
                for terms in even_parts(filters, MOST_TERMS / 2) {
                    let all = panel_room.elements(cells * terms.len() * width)?;
                    panels.pack(weight.try_slice(s![.., terms.clone(), lanes.clone()])?, all)?;
                    for ([rows, targets], panel) in taps.iter().zip(all.chunks(terms.len() * width))
                    {
                        let left = Scattered { elements, rows, columns: &columns };
                        panels.multiply(left, terms.clone(), panel, sums, targets);
                    }
                }
                panels.unpack(sums, dx.try_slice_axis_mut(-1, lanes)?)?;
            }
            Ok(())
        };
        self.share(dx, &work)
    }

    /// Copies what the windows of `patch` read of `x`, which is `[images, channels, spatial..]`.
    fn padded<'b, T: Float>(
        &self,
        x: View<T>,
        patch: &Patch,
        buffer: &'b mut Buffer<T::Real, Cpu>,
    ) -> Result<Padded<'b, T::Real>> {
        let (slides, images, channels) = (self.conv.windows.axes, x.shape()[0], x.shape()[1]);
        let lens @ [d, h, w] = [0, 1, 2].map(|axis| slides[axis].extent(patch[axis].len()));
        let (len, strides) = (images * volume(lens), [h * w, w, 1]);
        let pitch = odd_lines(len);
        let (mut inside, mut place) = (s![.., .., .., .., ..], s![.., .., .., .., ..]);
        let (mut windows, mut cells) = (vec![(images, volume(lens))], vec![(channels, pitch)]);
        for (axis, slide) in slides.iter().enumerate() {
            let first = slide.position(patch[axis].start, 0);
            [inside[2 + axis], place[2 + axis]] = overlap(first, 1, slide.input, lens[axis]);
            windows.push((patch[axis].len(), slide.stride.saturating_mul(strides[axis])));
            cells.push((slide.size, slide.dilation.saturating_mul(strides[axis])));
        }
        let (x, elements) = (x.try_slice(inside)?, buffer.elements(channels * pitch)?);
        if x.len() < channels * len {
            elements.fill(T::Real::ZERO);
        }
        let planes = ViewMut::from(&mut *elements).into_reshape_mut([channels, pitch])?;
        let planes = planes.try_into_slice_axis_mut(1, ..len)?;
        let planes = planes.into_reshape_mut([channels, images, d, h, w])?;
        self.panels.copy(x.try_swap_axes(0, 1)?, planes.try_into_slice_mut(place)?)?;
        Ok(Padded { elements, rows: Offsets::new(0, &windows), columns: Offsets::new(0, &cells) })
    }

    /// Copies one panel after another to `to`, whose last axis holds the columns of them all.
    fn unpack_all<T: Float>(&self, sums: &[T::Real], mut to: ViewMut<T>) -> Result<()> {
        let (columns, width) = (to.shape()[to.rank() - 1], self.panels.width);
        let mut panels = parts(columns, width).zip(sums.chunks(to.len() / columns * width));
        panels.try_for_each(|(lanes, sums)| {
            self.panels.unpack(sums, to.try_slice_axis_mut(-1, lanes)?)
        })
    }
}

/// A part of the input, as a [`Scattered`] matrix with a row for each window and a column for each
/// channel and cell.
struct Padded<'a, R> {
    elements: &'a [R],
    rows: Offsets,
    columns: Offsets,
}

/// For each window whose cell `number` is inside the slides' input: its offset among those that
/// have any cell there, and the offset of that cell. `pitches` are the sizes of one of each.
fn tap(slides: &[Slide; 3], number: usize, images: usize, pitches: [usize; 2]) -> [Offsets; 2] {
    let (mut firsts, mut axes, mut strides) = ([0; 2], [[(images, 0); 4]; 2], pitches);
    let mut rest = number;
    for (axis, slide) in slides.iter().enumerate().rev() {
        let (cell, all) = (rest % slide.size, slide.windows_inside());
        let windows = slide.windows_with(cell, &all);
        if windows.is_empty() {
            return Default::default();
        }
        firsts[0] += (windows.start - all.start) * strides[0];
        firsts[1] += slide.position(windows.start, cell) as usize * strides[1];
        axes[0][1 + axis] = (windows.len(), strides[0]);
        axes[1][1 + axis] = (windows.len(), slide.stride.saturating_mul(strides[1]));
        (rest, strides) = (rest / slide.size, [strides[0] * all.len(), strides[1] * slide.input]);
    }
    (axes[0][0].1, axes[1][0].1) = (strides[0], strides[1]);
    [0, 1].map(|side| Offsets::new(firsts[side], &axes[side]))
}

/// Room for `len` elements in an odd number of lines, so that such runs use every set of a cache.
fn odd_lines(len: usize) -> usize {
    (len.div_ceil(LINE) | 1) * LINE
}

/// Cuts `0..len` after every `step`.
fn parts(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// Cuts `0..len` into nearly equal parts of at most `most`, which suit transposing by squares.
fn even_parts(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    Blocks::whole([len]).cut(0, most, 8).iter().map(|[part]| part)
}
