//! Folds one tile after another, through buffers where its lanes are not adjacent in memory.

use super::bands::Bands;
use super::fold::{Grid, Tile};
use super::{GROUP, Part, Pass, clipped, lens_of, spatial};
use crate::cpu::copy::{Strided, copy_box};
use crate::cpu::isa::Supported;
use crate::cpu::scratch::Line;
use crate::engine::layout::volume;
use crate::engine::raw::RawView;
use crate::regions::Regions;
use std::ops::Range;

/// Fewer channels than this are folded one at a time, where they lie.
const FEWEST_IN_GROUP: usize = 3;
/// The most input positions that are buffered.
const MOST_BUFFERED: usize = 64 << 10;

/// What a thread keeps from one tile to the next.
#[derive(Default)]
struct Scratch {
    spans: [Vec<(usize, usize)>; 3],
    /// The table and the positions that the spans came from, and a box of the input that holds them.
    source: Option<(*mut [i64; 2], Part)>,
    read: Part,
    /// For the input, the output and the places. Spare lanes are folded too, so all are initialised.
    buffers: [Vec<Line>; 3],
}

pub struct Worker<'a> {
    pass: Pass<'a>,
    scratch: Scratch,
}

impl<'a> Worker<'a> {
    pub(super) fn new(pass: Pass<'a>) -> Self {
        Self { pass, scratch: Scratch::default() }
    }

    /// # Safety
    /// This part of the output exists, and nothing else is writing it.
    pub unsafe fn run(&mut self, entry: usize, channels: Range<usize>, positions: Part) {
        let Pass { isa, fold, regions, places, bands } = self.pass;
        // SAFETY: the tables have this entry and these positions.
        let (image, read) = unsafe { (self.image(entry), self.read_spans(entry, &positions)) };
        let [input_buffer, output_buffer, places_buffer] = &mut self.scratch.buffers;
        let (lens, count) = (spatial(&regions.input), bands.map_or(channels.len(), |_| GROUP));
        let lanes_of = |view: &RawView, image: usize, shift: fn(&Bands) -> usize| {
            let grid = Grid::of(view, image, channels.start);
            let stride = |bands: Bands| grid.strides[bands.axis] * shift(&bands) as isize;
            Grid { channel: bands.map_or(grid.channel, stride), ..grid }
        };
        let output_of = |view: &RawView| lanes_of(view, entry, |bands| bands.outputs);
        let output = output_of(&regions.output);
        let band_cells = bands
            .map_or(0, |bands| bands.inputs * lens[bands.axis + 1..].iter().product::<usize>());
        let mut tile = Tile {
            spans: &self.scratch.spans,
            first: positions.clone().map(|range| range.start),
            steps: regions.steps,
            input_lens: lens,
            output_lens: spatial(&regions.output),
            channels: count,
            input: lanes_of(&regions.input, image, |bands| bands.inputs),
            output,
            places: places.map_or(output, output_of),
            first_places: std::array::from_fn(|lane| (lane * band_cells) as i64),
        };

        let is_ready = |grid: &Grid| grid.channel == 1 && count >= GROUP;
        let is_too_large = volume(lens) > i32::MAX as usize
            || (!is_ready(&tile.input) && volume(lens_of(&read)) > MOST_BUFFERED);
        if count < FEWEST_IN_GROUP || is_too_large {
            // SAFETY: the spans are clipped to the input, and the caller vouches for the output.
            return unsafe { fold.by_channels(&tile) };
        }

        let direct = (tile.input, tile.output, tile.places);
        // SAFETY: as above; and each buffer has a whole group for every position that is used.
        unsafe {
            if !is_ready(&direct.0) {
                tile.input = buffered(input_buffer, direct.0.size, count, &read);
                copy(isa, direct.0, tile.input, count, &read);
            }
            if !is_ready(&direct.1) {
                tile.output = buffered(output_buffer, direct.1.size, count, &positions);
            }
            if places.is_some() && !is_ready(&direct.2) {
                tile.places = buffered(places_buffer, direct.2.size, count, &positions);
            }
            fold.by_lanes(isa, &tile);
            if !is_ready(&direct.1) {
                copy(isa, tile.output, direct.1, count, &positions);
            }
            if places.is_some() && !is_ready(&direct.2) {
                copy(isa, tile.places, direct.2, count, &positions);
            }
        }
    }

    /// # Safety
    /// The output has this entry.
    unsafe fn image(&self, entry: usize) -> usize {
        let Some(images) = &self.pass.regions.images else { return entry };
        // SAFETY: the table has an element for each entry.
        let image = unsafe { *images.ptr.cast::<i64>().add(entry) };
        image.clamp(0, self.pass.regions.input.shape()[0] as i64 - 1) as usize
    }

    /// Copies the spans of these positions, clipped, and gives a box of the input that holds them.
    ///
    /// # Safety
    /// The output has this entry and these positions.
    unsafe fn read_spans(&mut self, entry: usize, positions: &Part) -> Part {
        let Regions { input, output, spans, .. } = self.pass.regions;
        let mut table =
            spans.address(entry as isize * spans.layout.strides()[0]).cast::<[i64; 2]>();
        // A small image is one tile, so the next channels have the same spans.
        let source = Some((table, positions.clone()));
        if std::mem::replace(&mut self.scratch.source, source) == self.scratch.source {
            return self.scratch.read.clone();
        }
        self.scratch.read = [0, 1, 2].map(|axis| {
            let (len, own) = (input.shape()[2 + axis], &mut self.scratch.spans[axis]);
            let (mut least, mut most) = (len, 0);
            own.clear();
            own.extend(positions[axis].clone().map(|position| {
                // SAFETY: the table has a span for each position.
                let Range { start, end } = clipped(unsafe { *table.add(position) }, len);
                if start < end {
                    (least, most) = (least.min(start), most.max(end));
                }
                (start, end)
            }));
            table = table.wrapping_add(output.shape()[2 + axis]);
            // Whole rows are copied as one long run, but a band has no room to grow.
            let read = least..most.max(least);
            let is_banded = self.pass.bands.is_some_and(|bands| bands.axis == axis);
            if read.len() > len - len / 4 && !is_banded { 0..len } else { read }
        });
        self.scratch.read.clone()
    }
}

/// Room for so many channels, in whole groups, at each position of `part`.
fn buffered(buffer: &mut Vec<Line>, size: usize, channels: usize, part: &Part) -> Grid {
    let ([_, height, width], lanes) = (lens_of(part), channels.next_multiple_of(GROUP));
    let lines = (volume(lens_of(part)) * lanes * size).div_ceil(size_of::<Line>());
    buffer.resize(buffer.len().max(lines), Line([0; _]));
    let strides = [height * width * lanes, width * lanes, lanes].map(|stride| stride as isize);
    let grid = Grid { ptr: buffer.as_mut_ptr().cast(), size, channel: 1, strides };
    let shift = grid.offset(part.clone().map(|range| range.start)).wrapping_mul(size as isize);
    Grid { ptr: grid.ptr.wrapping_offset(shift.wrapping_neg()), ..grid }
}

/// # Safety
/// Both grids have `part` of this many channels, and they do not overlap.
unsafe fn copy(isa: Supported, from: Grid, to: Grid, channels: usize, part: &Part) {
    let lens = lens_of(part);
    if lens.contains(&0) {
        return;
    }
    let (mut from_strides, mut to_strides) = ([from.channel; 4], [to.channel; 4]);
    from_strides[..3].copy_from_slice(&from.strides);
    to_strides[..3].copy_from_slice(&to.strides);
    let start = |grid: Grid| {
        let offset = grid.offset(part.clone().map(|range| range.start));
        grid.ptr.wrapping_offset(offset.wrapping_mul(grid.size as isize))
    };
    let shape = [lens[0], lens[1], lens[2], channels];
    let source = Strided { ptr: start(from), strides: &from_strides };
    // SAFETY: these are the elements of `part`.
    unsafe {
        copy_box(isa, from.size, &shape, source, Strided { ptr: start(to), strides: &to_strides })
    };
}
