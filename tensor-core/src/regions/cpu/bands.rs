//! Fills the lanes where there are few channels, with bands of one channel.
//!
//! Away from the edges, the spans of sliding windows repeat. Bands of the output whose spans differ
//! only by a shift can then be folded together, as if each were a channel.

use super::{GROUP, Part, clipped, spatial};
use crate::engine::layout::volume;
use crate::engine::raw::RawView;
use crate::regions::Regions;
use std::ops::Range;
use std::slice::from_raw_parts;

/// The longest repeat that is looked for, in output positions: the stride, in a backward function.
const LONGEST_PERIOD: usize = 8;
/// A smaller output is not worth three passes.
const FEWEST_POSITIONS: usize = 1 << 10;

/// [`GROUP`] adjacent bands of the output along one axis. Each has the clipped spans and the
/// divisors of the one before, but for the shift.
#[derive(Clone, Copy)]
pub struct Bands {
    pub axis: usize,
    first: usize,
    /// The output positions from one band to the next.
    pub outputs: usize,
    /// The same in the input.
    pub inputs: usize,
}

impl Bands {
    /// Bands that cover most of the output, if there are any and they are needed.
    ///
    /// # Safety
    /// The arguments are those of a method of [`Folding`](crate::regions::Folding).
    pub unsafe fn find(
        regions: &Regions,
        divisors: Option<&RawView>,
        has_places: bool,
    ) -> Option<Self> {
        let (input, output) = (spatial(&regions.input), spatial(&regions.output));
        let is_one_table = regions.spans.shape()[0] == 1 || regions.spans.layout.strides()[0] == 0;
        if regions.output.shape()[1] >= GROUP / 2
            || volume(output) < FEWEST_POSITIONS
            || !is_one_table
        {
            return None;
        }
        // SAFETY: the table has a span for each position of each axis.
        let mut table = unsafe { from_raw_parts(regions.spans.ptr.cast(), output.iter().sum()) };
        let tables: [&[[i64; 2]]; 3] = output.map(|len| table.split_off(..len).unwrap_or_default());
        let span = |axis: usize, position: usize| clipped(tables[axis][position], input[axis]);
        // The place of an empty box does not move with its band.
        let has_empty = |axis: usize| (0..output[axis]).any(|at| span(axis, at).is_empty());
        if has_places && (0..3).any(has_empty) {
            return None;
        }
        let bands = (0..3).find_map(|axis| {
            let spans = |position| span(axis, position);
            (1..=LONGEST_PERIOD).find_map(|period| Self::along(axis, output[axis], period, spans))
        })?;
        // SAFETY: the divisors are row-major, with the shape of the output's positions.
        divisors.is_none_or(|divisors| unsafe { bands.repeats(divisors) }).then_some(bands)
    }

    /// The bands around the middle of `len` positions, if their spans repeat after `period`.
    fn along(
        axis: usize,
        len: usize,
        period: usize,
        span: impl Fn(usize) -> Range<usize>,
    ) -> Option<Self> {
        let (middle, last) = (len / 2, len.checked_sub(period)?);
        let sample = (middle..last.min(middle + period)).find(|&at| !span(at).is_empty())?;
        let shift = span(sample + period).start.checked_sub(span(sample).start)?;
        let breaks = |&position: &usize| match (span(position), span(position + period)) {
            (span, next) if span.is_empty() => !next.is_empty(),
            (span, next) => next != (span.start + shift..span.end + shift),
        };
        let first = (0..middle).rfind(breaks).map_or(0, |position| position + 1);
        let end = (middle..last).find(breaks).unwrap_or(last) + period;
        let periods = (end - first) / period / GROUP;
        let bands = Self { axis, first, outputs: periods * period, inputs: periods * shift };
        (bands.outputs * GROUP > len / 2).then_some(bands)
    }

    /// Whether every band has the same elements of `table`.
    ///
    /// # Safety
    /// It is row-major, with the shape of the output's positions.
    unsafe fn repeats(&self, table: &RawView) -> bool {
        let (shape, size) = (table.shape(), table.dtype.size());
        // SAFETY: these are its elements.
        let bytes = unsafe { from_raw_parts(table.ptr, table.layout.len() * size) };
        let step = shape[self.axis + 1..].iter().product::<usize>() * size;
        let (band, others) = (self.outputs * step, (GROUP - 1) * self.outputs * step);
        bytes.chunks(shape[self.axis] * step).all(|whole| {
            let bands = &whole[self.first * step..];
            bands[..others] == bands[band..band + others]
        })
    }

    /// Among the positions of `output`: those before the bands, the first band, and those after.
    pub fn parts(&self, output: [usize; 3]) -> [Part; 3] {
        let Self { axis, first, outputs, .. } = *self;
        [0..first, first..first + outputs, first + GROUP * outputs..output[axis]].map(|range| {
            let mut part = output.map(|len| 0..len);
            part[axis] = range;
            part
        })
    }
}
