//! Folds boxes with one channel in each lane.
//!
//! Channels share their boxes, so lanes stay full whatever the window, stride or padding. Work is
//! cut into tiles of output positions for [`GROUP`] channels. A [`worker`] transposes the part of
//! the input that a tile reads into a buffer, runs [`fold`] on it, and transposes the results back.
//! Where there are few channels, [`bands`] of one channel take the lanes. Where channels are adjacent
//! already, a tile has many groups and no buffers.

mod bands;
mod fold;
mod worker;

use super::{Folding, Regions};
use crate::cpu::{isa::Supported, pool};
use crate::engine::layout::volume;
use crate::engine::raw::RawView;
use crate::{Cpu, Float, Result};
use bands::Bands;
use fold::{Fold, Max, Sum};
use std::marker::PhantomData;
use std::ops::Range;
use worker::Worker;

/// Channels folded together.
const GROUP: usize = 16;
/// The same where so many are adjacent or have small images. They then share the work of walking a box.
const WIDE_GROUP: usize = 2 * GROUP;
/// The most adjacent channels in a tile.
const MOST_ADJACENT: usize = 1 << 10;
/// Roughly, the positions of input or output in a tile, so that its buffers stay in cache.
const TILE_POSITIONS: usize = 2 << 10;

/// A range of positions along each axis.
type Part = [Range<usize>; 3];

// SAFETY: the kernels of each method cover its outputs.
unsafe impl Folding for Cpu {
    unsafe fn sum_regions<In: Float, Out: Float<Real = In::Real>>(
        &self,
        regions: &Regions,
        divisors: Option<&RawView>,
    ) -> Result<()> {
        let fold = Sum::<In, Out> { divisors: divisors.copied(), types: PhantomData };
        // SAFETY: passed on from the caller.
        unsafe { run(&fold, regions, divisors, None) }
    }

    unsafe fn max_regions<T: Float>(
        &self,
        regions: &Regions,
        places: Option<&RawView>,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe {
            match places {
                Some(_) => run(&Max::<T, true>(PhantomData), regions, None, places),
                None => run(&Max::<T, false>(PhantomData), regions, None, None),
            }
        }
    }
}

fn spatial(view: &RawView) -> [usize; 3] {
    [2, 3, 4].map(|axis| view.shape()[axis])
}

fn lens_of(part: &Part) -> [usize; 3] {
    [part[0].len(), part[1].len(), part[2].len()]
}

/// A span of the table, within an axis of `len`.
#[inline]
fn clipped([start, end]: [i64; 2], len: usize) -> Range<usize> {
    let start = start.clamp(0, len as i64);
    start as usize..end.clamp(start, len as i64) as usize
}

/// # Safety
/// The arguments are those of a method of [`Folding`], whose types `fold` has.
unsafe fn run(
    fold: &dyn Fold,
    regions: &Regions,
    divisors: Option<&RawView>,
    places: Option<&RawView>,
) -> Result<()> {
    let pass = Pass { isa: Supported::current()?, fold, regions, places, bands: None };
    let output = spatial(&regions.output);
    // SAFETY: the caller vouches for the arguments, and the passes cover the output once.
    unsafe {
        let Some(bands) = Bands::find(regions, divisors, places.is_some()) else {
            pass.run(output.map(|len| 0..len));
            return Ok(());
        };
        let [before, first, after] = bands.parts(output);
        pass.run(before);
        Pass { bands: Some(bands), ..pass }.run(first);
        pass.run(after);
    }
    Ok(())
}

/// A fold, and what its lanes are.
#[derive(Clone, Copy)]
struct Pass<'a> {
    isa: Supported,
    fold: &'a dyn Fold,
    regions: &'a Regions,
    places: Option<&'a RawView>,
    /// The lanes, unless they are channels.
    bands: Option<Bands>,
}

impl Pass<'_> {
    /// Folds a part of the output's positions, for every entry and channel.
    ///
    /// # Safety
    /// As [`run`]. If there are bands, `part` is within the first, and stands for them all.
    unsafe fn run(self, part: Part) {
        let (Regions { input, output, .. }, lens) = (self.regions, lens_of(&part));
        if lens.contains(&0) {
            return;
        }
        let (entries, channels) = (output.shape()[0], output.shape()[1]);
        let cells_each = volume(spatial(input)).div_ceil(volume(spatial(output))).max(1);
        let are_adjacent = |view: &RawView| view.layout.strides()[1] == 1;
        let in_group = match self.bands {
            Some(_) => 1,
            None if [input, output].into_iter().chain(self.places).all(are_adjacent) => {
                // Threads need groups to share if there are few positions.
                let most =
                    if entries * volume(lens) < GROUP { 2 * WIDE_GROUP } else { MOST_ADJACENT };
                channels.div_ceil(channels.div_ceil(most)).next_multiple_of(GROUP)
            }
            // A small image is still one tile then.
            None if channels > GROUP && volume(lens) <= TILE_POSITIONS / cells_each / 2 => {
                WIDE_GROUP
            }
            None => GROUP,
        };
        let (mut room, mut tile) = (TILE_POSITIONS / cells_each / in_group.div_ceil(GROUP), [1; 3]);
        for axis in (0..3).rev() {
            tile[axis] = lens[axis].min(room).max(1);
            room /= lens[axis];
        }
        let counts = [0, 1, 2].map(|axis| lens[axis].div_ceil(tile[axis]));
        let (tiles, groups) = (volume(counts), channels.div_ceil(in_group));
        // Units follow memory, where it is the channels or else the positions that are adjacent.
        let is_channels_last = are_adjacent(input);

        let outputs = entries * channels * volume(lens) * GROUP.div_ceil(in_group);
        pool::share(
            entries * tiles * groups,
            outputs.saturating_mul(1 + cells_each / 4),
            &|units| {
                let mut worker = Worker::new(self);
                for unit in units {
                    let (entry, unit) = (unit / (tiles * groups), unit % (tiles * groups));
                    let (group, number) = match is_channels_last {
                        true => (unit % groups, unit / groups),
                        false => (unit / tiles, unit % tiles),
                    };
                    let (row, column) = (number / counts[2], number % counts[2]);
                    let index = [row / counts[1], row % counts[1], column];
                    let positions = [0, 1, 2].map(|axis| {
                        let start = part[axis].start + index[axis] * tile[axis];
                        start..part[axis].end.min(start + tile[axis])
                    });
                    let channels = group * in_group..channels.min((group + 1) * in_group);
                    // SAFETY: units are within the output, and no two share an element.
                    unsafe { worker.run(entry, channels, positions) };
                }
            },
        );
    }
}
