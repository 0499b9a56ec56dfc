//! Convolution on the CPU where a group has too few filters to fill a register, as in
//! image filters, and in the depthwise layers that do not suit [their own route](super::depthwise).
//!
//! The input is copied to padded [`planes`](super::planes), one for each *phase*: each remainder of
//! its positions by the stride. A result is then a weighted sum of [shifted runs](super::shifts) of
//! those. The input's gradient is such a sum too, for each of its own phases.
//!
//! Threads decide only how the output or the input is cut, so they change no sum.

use super::blocks::{Block, Blocks, POSITION_AXES, Workspace, most_elements, room};
use super::panel::Panels;
use super::planes::Frame;
use super::shapes::Convolution;
use super::shifts::{Terms, partial_sums};
use crate::cpu::{isa::Supported, pool, vector::sum_by_halves};
use crate::engine::layout::volume;
use crate::nn::staging::Buffer;
use crate::nn::window::indices;
use crate::{Cpu, Float, Result, Slice, View, ViewMut, s};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// With more filters in a group, a matrix product is faster.
const MOST_FILTERS: usize = 20;
/// The same for the weight's gradient, whose filters share no loads.
const MOST_FILTERS_FOR_WEIGHT: usize = 6;
/// Each phase is a strided copy.
const MOST_PHASES: usize = 9;
/// Each term has an entry in a table.
const MOST_TERMS: usize = 1 << 16;
/// Smaller blocks are mostly padding.
const FEWEST_POSITIONS: usize = 256;
/// The groups of the weight's gradient are cut into about so many parts, for threads to share.
const WEIGHT_PARTS: usize = 16;
/// Each part copies the gradient again, which needs enough channels to pay.
const CHANNELS_IN_PART: usize = 32;

/// A convolution that suits this route.
pub(super) struct Planar<'a> {
    conv: &'a Convolution,
    panels: Panels,
    /// Of the output or of the input, each with whole groups.
    blocks: Blocks<6>,
    /// The most positions in a block, counting those of each group.
    room: usize,
}

impl<'a> Planar<'a> {
    /// For [`forward`](Self::forward).
    pub fn for_output<R>(conv: &'a Convolution) -> Result<Option<Self>> {
        let sources = conv.in_each_group()[0].saturating_mul(conv.spacing());
        Self::new::<R>(conv, conv.grouped_output(), sources, [1; 3])
    }

    /// For [`backward_weight`](Self::backward_weight).
    pub fn for_weight<R>(conv: &'a Convolution) -> Result<Option<Self>> {
        Ok(Self::for_output::<R>(conv)?
            .filter(|_| conv.in_each_group()[1] <= MOST_FILTERS_FOR_WEIGHT))
    }

    /// For [`backward_input`](Self::backward_input).
    pub fn for_input<R>(conv: &'a Convolution) -> Result<Option<Self>> {
        Self::new::<R>(conv, conv.grouped_input(), conv.in_each_group()[1], conv.strides())
    }

    /// A group's results, of this `shape`, read so many planes, and are computed `steps` apart.
    fn new<R>(
        conv: &'a Convolution,
        shape: [usize; 6],
        sources: usize,
        steps: [usize; 3],
    ) -> Result<Option<Self>> {
        let Some(panels) = Panels::new::<R>(Supported::current()?) else { return Ok(None) };
        // Far less than the other routes take, since the planes are read once for each cell.
        let room = room::<R, Cpu>(sources.saturating_add(shape[2]).saturating_mul(8));
        let blocks = Blocks::whole(shape).within(&[0, 1, 3, 4, 5], room);
        let [images, groups, results, patch @ ..] = blocks.largest;
        let patch = [0, 1, 2].map(|axis| patch[axis].div_ceil(steps[axis]));
        let frame = Frame::new(patch, conv.reach());
        let (pitch, cells) = (frame.results::<R>().pitch, conv.windows.cells());
        let each = frame.sources().pitch.max(pitch);
        let largest = volume([images, groups, sources.saturating_add(results), each]);
        // A product with one filter is so slow that more idle lanes still beat it.
        let most_waste = if results == 1 { 8 } else { 3 };
        let suits = conv.in_each_group()[1] <= MOST_FILTERS
            && conv.spacing() <= MOST_PHASES
            && cells > 1
            && volume([sources, cells]) <= MOST_TERMS
            && each / most_waste <= volume(patch)
            && largest.max(volume([results, cells, partial_sums::<R>()])) <= most_elements::<R>();
        Ok(suits.then_some(Self { conv, panels, blocks, room }))
    }

    /// `weight` is row-major.
    pub fn forward<T: Float>(&self, x: View<T>, weight: &[T::Real], y: ViewMut<T>) -> Result<()> {
        let Self { conv, panels, .. } = *self;
        let [channels, filters] = conv.in_each_group();
        let work = |block: Block<6>, y: ViewMut<T>, space: &mut Workspace<T::Real>| {
            let [sources_room, results_room, _] = space;
            let [images, groups, _, patch @ ..] = block;
            let frame = Frame::new(patch.clone().map(|range| range.len()), conv.reach());
            let x = x.try_slice(s![images, groups.clone()])?;
            let (sources, terms) = self.phases_of(x, &patch, frame, sources_room)?;
            let planes = frame.results::<T::Real>();
            let results =
                results_room.elements(y.shape()[0] * groups.len() * filters * planes.pitch)?;
            for (number, sums) in results.chunks_exact_mut(filters * planes.pitch).enumerate() {
                let sources = &sources[number * channels * frame.sources().pitch..];
                let weight =
                    &weight[(groups.start + number % groups.len()) * filters * conv.depth()..];
                terms.weigh(panels.isa, sources, (weight, conv.depth()), (sums, planes.pitch));
            }
            planes.drain(panels, results, y)
        };
        self.spread_blocks().run(self.nanoseconds(), y, &work)
    }

    /// `weight` is row-major and finite: windows that do not exist multiply it by zero.
    pub fn backward_input<T: Float>(
        &self,
        grad: View<T>,
        weight: &[T::Real],
        dx: ViewMut<T>,
    ) -> Result<()> {
        let Self { conv, panels, .. } = *self;
        let ([channels, filters], cells) = (conv.in_each_group(), conv.windows.cells());
        let strides = conv.strides();
        let work = |block: Block<6>, mut dx: ViewMut<T>, space: &mut Workspace<T::Real>| {
            let [sources_room, results_room, _] = space;
            let [images, groups, _, patch @ ..] = block;
            let slides = [0, 1, 2].map(|axis| conv.windows.axes[axis].cropped(&patch[axis]));
            let longest = slides.map(|slide| slide.input.div_ceil(slide.stride));
            let (frame, count) = (Frame::new(longest, conv.reach()), images.len() * groups.len());
            let (pitch, planes) = (frame.sources().pitch, frame.results::<T::Real>());
            // The first window that can reach the patch, which may be before the first that exists.
            let firsts = slides
                .map(|slide| -slide.position(0, slide.size - 1).div_euclid(slide.stride as isize));
            let sources = sources_room.zeros(count * filters * pitch + planes.pitch)?;
            let grad = grad.try_slice(s![images, groups.clone()])?;
            frame.sources().fill(panels, grad, (firsts, [1; 3]), sources)?;

            let results = results_room.elements(count * channels * planes.pitch)?;
            for phase in indices(slides.map(|slide| slide.stride.min(slide.input))) {
                let mut terms = Terms::default();
                for (number, cell) in indices(conv.windows.sizes()).enumerate() {
                    let shift = |axis: usize| {
                        let distance = phase[axis] as isize - slides[axis].position(0, cell[axis]);
                        let stride = strides[axis] as isize;
                        (distance % stride == 0)
                            .then(|| (distance / stride - firsts[axis]) as usize)
                    };
                    if let [Some(d), Some(h), Some(w)] = [0, 1, 2].map(shift) {
                        let shift = frame.offset([d, h, w]);
                        terms.extend(
                            (0..filters).map(|k| [k * pitch + shift, k * conv.depth() + number]),
                        );
                    }
                }
                for (number, sums) in results.chunks_exact_mut(channels * planes.pitch).enumerate()
                {
                    let sources = &sources[number * filters * pitch..];
                    let weight =
                        &weight[(groups.start + number % groups.len()) * filters * conv.depth()..];
                    terms.weigh(panels.isa, sources, (weight, cells), (sums, planes.pitch));
                }
                let [d, h, w] =
                    [0, 1, 2].map(|axis| Slice::from(phase[axis]..).step_by(strides[axis]));
                planes.drain(panels, results, dx.try_slice_mut(s![.., .., .., d, h, w])?)?;
            }
            Ok(())
        };
        self.spread_blocks().run(self.nanoseconds(), dx, &work)
    }

    /// Says whether all of `dw` is finite. If not, an input that is not may have reached cells that
    /// never meet it, through windows that do not exist.
    pub fn backward_weight<T: Float, U: Float<Real = T::Real>>(
        &self,
        grad: View<T>,
        x: View<T>,
        dw: ViewMut<U>,
    ) -> Result<bool> {
        let Self { conv, panels, .. } = *self;
        let ([_, filters], cells) = (conv.in_each_group(), conv.windows.cells());
        let (width, is_finite) = (partial_sums::<T::Real>(), AtomicBool::new(true));
        let [_, most_groups, _, patch @ ..] = self.blocks.largest;
        let fitting = most_elements::<T::Real>() / (filters * cells * width);
        let parts = Blocks::whole(conv.grouped_weight()).cut(2, fitting.min(CHANNELS_IN_PART), 1);
        let most_groups = most_groups.min(fitting / parts.largest[2]);
        let parts = parts.cut(0, most_groups.min(conv.groups / WEIGHT_PARTS), 1);
        let most_images = self.room / (parts.largest[0] * volume(patch));
        let windows = self.blocks.along(POSITION_AXES).cut(0, most_images, 1);

        let work = |part: Block<6>, dw: ViewMut<U>, space: &mut Workspace<T::Real>| {
            let [sources_room, results_room, sums_room] = space;
            let [groups, _, channels, ..] = part;
            let sums = sums_room.zeros(dw.len() * width)?;
            for [images, patch @ ..] in windows.iter() {
                let frame = Frame::new(patch.clone().map(|range| range.len()), conv.reach());
                let x = x.try_slice(s![images.clone(), groups.clone(), channels.clone()])?;
                let (sources, terms) = self.phases_of(x, &patch, frame, sources_room)?;
                let (planes, [d, h, w]) = (frame.results::<T::Real>(), patch);
                let staged =
                    results_room.zeros(images.len() * groups.len() * filters * planes.pitch)?;
                let grad = grad.try_slice(s![images, groups.clone(), .., d, h, w])?;
                planes.fill(panels, grad, ([0; 3], [1; 3]), staged)?;
                for (number, grad) in staged.chunks_exact(planes.pitch).enumerate() {
                    let sources =
                        &sources[number / filters * channels.len() * frame.sources().pitch..];
                    let (filter, len) = (number % (groups.len() * filters), terms.len() * width);
                    terms.correlate(panels.isa, sources, grad, &mut sums[filter * len..][..len]);
                }
            }
            let totals = results_room.elements(dw.len())?;
            for (total, partial) in totals.iter_mut().zip(sums.chunks_exact_mut(width)) {
                *total = sum_by_halves(partial);
            }
            is_finite.fetch_and(are_finite(totals), Relaxed);
            panels.copy(View::from(&*totals).reshape(dw.shape())?, dw)
        };
        parts.run(self.nanoseconds(), dw, &work)?;
        Ok(is_finite.into_inner())
    }

    /// Copies what the windows of `patch` read of `x`, and lists the terms of the first group's sums,
    /// in the order of a filter's weights.
    fn phases_of<'b, T: Float>(
        &self,
        x: View<T>,
        patch: &[Range<usize>; 3],
        frame: Frame,
        buffer: &'b mut Buffer<T::Real, Cpu>,
    ) -> Result<(&'b [T::Real], Terms)> {
        let (slides, strides, planes) =
            (self.conv.windows.axes, self.conv.strides(), frame.sources());
        let len = x.shape()[..3].iter().product::<usize>() * planes.pitch;
        let (mut phases, mut starts) = (Vec::new(), Vec::new());
        for cell in indices(self.conv.windows.sizes()) {
            let ahead = [0, 1, 2].map(|axis| cell[axis] * slides[axis].dilation);
            let phase = [0, 1, 2].map(|axis| ahead[axis] % strides[axis]);
            let number = phases.iter().position(|&other| other == phase).unwrap_or(phases.len());
            phases.extend((number == phases.len()).then_some(phase));
            starts.push(
                number * len + frame.offset([0, 1, 2].map(|axis| ahead[axis] / strides[axis])),
            );
        }
        // The last run goes on past its plane.
        let elements = buffer.zeros(phases.len() * len + frame.results::<T::Real>().pitch)?;
        for (phase, elements) in phases.iter().zip(elements.chunks_mut(len)) {
            let first =
                |axis: usize| slides[axis].position(patch[axis].start, 0) + phase[axis] as isize;
            planes.fill(self.panels, x, ([0, 1, 2].map(first), strides), elements)?;
        }
        let mut terms = Terms::default();
        for channel in 0..x.shape()[2] {
            let runs = starts.iter().map(|start| start + channel * planes.pitch);
            terms.extend(runs.zip(terms.len()..).map(<[usize; 2]>::from));
        }
        Ok((elements, terms))
    }

    fn spread_blocks(&self) -> Blocks<6> {
        self.blocks.spread_positions(FEWEST_POSITIONS, pool::participants(self.nanoseconds()))
    }

    /// Each multiplication has a load of its own, and the copies take about as long again.
    fn nanoseconds(&self) -> usize {
        self.conv.nanoseconds().saturating_mul(4)
    }
}

pub(super) fn are_finite<R: Float>(values: &[R]) -> bool {
    values.iter().fold(true, |all, value| all & value.to_f64().is_finite())
}
