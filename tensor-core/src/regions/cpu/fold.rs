//! The loops over the boxes of a tile, for any number of lanes.

use super::{GROUP, WIDE_GROUP};
use crate::Float;
use crate::cpu::isa::Supported;
use crate::engine::raw::RawView;
use crate::regions::SHORT_SUM;
use std::marker::PhantomData;
use tensor_ir::Type;
use tensor_ir::cast::{cast, select};
use tensor_ir::lanes::{Scalar, Simd, Task};
use tensor_ir::op::{self, Op};

/// Where some channels of an image are. `ptr` is where position zero of the first would be, which
/// a buffer may not hold.
#[derive(Clone, Copy)]
pub struct Grid {
    pub ptr: *mut u8,
    /// Bytes in an element.
    pub size: usize,
    /// The stride between channels.
    pub channel: isize,
    pub strides: [isize; 3],
}

impl Grid {
    /// The channels of one image of `view`, from `channel` on.
    pub fn of(view: &RawView, image: usize, channel: usize) -> Self {
        let strides = view.layout.strides();
        Self {
            ptr: view.address(image as isize * strides[0] + channel as isize * strides[1]),
            size: view.dtype.size(),
            channel: strides[1],
            strides: [strides[2], strides[3], strides[4]],
        }
    }

    #[inline(always)]
    pub fn offset(&self, [d, h, w]: [usize; 3]) -> isize {
        d as isize * self.strides[0] + h as isize * self.strides[1] + w as isize * self.strides[2]
    }

    #[inline(always)]
    fn at<T>(&self, channel: usize, position: [usize; 3]) -> *mut T {
        self.ptr
            .cast::<T>()
            .wrapping_offset(channel as isize * self.channel + self.offset(position))
    }
}

/// A box of output positions, for some channels.
pub struct Tile<'a> {
    /// For each axis, the start and the end of each position's span, within the input.
    pub spans: &'a [Vec<(usize, usize)>; 3],
    /// The first output position.
    pub first: [usize; 3],
    pub steps: [usize; 3],
    pub input_lens: [usize; 3],
    pub output_lens: [usize; 3],
    pub channels: usize,
    pub input: Grid,
    pub output: Grid,
    /// Unused unless the fold has places.
    pub places: Grid,
    /// For each lane, the place of the cell at position zero of its grid. Only bands differ in that.
    pub first_places: [i64; WIDE_GROUP],
}

/// The spans of one output position.
type Spans = [(usize, usize); 3];

/// Runs `$body` for each cell of a box. Plain loops, because closures do not inherit target features.
macro_rules! each_cell {
    ($tile:ident, $spans:ident, |$cell:ident| $body:block) => {
        let mut $cell = [$spans[0].0, 0, 0];
        while $cell[0] < $spans[0].1 {
            $cell[1] = $spans[1].0;
            while $cell[1] < $spans[1].1 {
                $cell[2] = $spans[2].0;
                while $cell[2] < $spans[2].1 {
                    $body
                    $cell[2] += $tile.steps[2];
                }
                $cell[1] += $tile.steps[1];
            }
            $cell[0] += $tile.steps[0];
        }
    };
}

#[inline(always)]
fn cells(spans: Spans) -> usize {
    (spans[0].1 - spans[0].0) * (spans[1].1 - spans[1].0) * (spans[2].1 - spans[2].0)
}

#[inline(always)]
fn row_major_index([d, h, w]: [usize; 3], lens: [usize; 3]) -> usize {
    (d * lens[1] + h) * lens[2] + w
}

/// What is done with one box.
trait BoxFold: Sync {
    /// Folds `S::LANES` adjacent channels, and stores the results at `position`.
    ///
    /// # Safety
    /// The tile's grids have those channels, over `spans` and at `position`.
    unsafe fn reduce<S: Simd>(
        &self,
        isa: S,
        tile: &Tile,
        channel: usize,
        spans: Spans,
        position: [usize; 3],
    );
}

/// A [`BoxFold`] with its types erased.
pub trait Fold: Sync {
    /// # Safety
    /// The tile's grids have its channels, over its spans and positions.
    unsafe fn by_channels(&self, tile: &Tile);

    /// # Safety
    /// They have at least a whole group of adjacent channels, and a channel's indices fit an `i32`.
    unsafe fn by_lanes(&self, isa: Supported, tile: &Tile);
}

impl<R: BoxFold> Fold for R {
    unsafe fn by_channels(&self, tile: &Tile) {
        for channel in 0..tile.channels {
            // SAFETY: passed on from the caller.
            unsafe { sweep(self, Scalar, tile, [channel; 2]) }
        }
    }

    unsafe fn by_lanes(&self, isa: Supported, tile: &Tile) {
        // SAFETY: passed on from the caller.
        unsafe { isa.enter(&InLanes(self, PhantomData), tile, ()) }
    }
}

struct InLanes<'r, 't, R>(&'r R, PhantomData<Tile<'t>>);

impl<'t, R: BoxFold> Task for InLanes<'_, 't, R> {
    type Shared = Tile<'t>;
    type Own = ();
    type Output = ();

    /// # Safety
    /// As [`Fold::by_lanes`].
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, tile: &Tile, _: ()) {
        // SAFETY: each sweep has no more lanes than the grids have channels.
        unsafe {
            if const { S::LANES == 1 } {
                self.0.by_channels(tile);
            } else if const { S::LANES < GROUP } {
                sweep_groups(self.0, isa.double(), tile);
            } else {
                sweep_groups(self.0, isa, tile);
            }
        }
    }
}

/// # Safety
/// As [`Fold::by_lanes`].
#[inline(always)]
unsafe fn sweep_groups<S: Simd>(fold: &impl BoxFold, isa: S, tile: &Tile) {
    assert!(S::LANES <= GROUP);
    // SAFETY: each sweep has no more lanes than the grids have channels.
    unsafe {
        if tile.channels >= WIDE_GROUP {
            return sweep(fold, isa.double(), tile, [0, tile.channels - 2 * S::LANES]);
        }
        for group in 0..tile.channels.div_ceil(S::LANES) {
            let first = tile.channels.saturating_sub(S::LANES).min(group * S::LANES);
            sweep(fold, isa, tile, [first; 2]);
        }
    }
}

/// Folds each box for the registers of channels that start from `first` to `last`, which may overlap the
/// one before it.
///
/// # Safety
/// The grids have those channels, and those of a register are adjacent.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
unsafe fn sweep<S: Simd>(fold: &impl BoxFold, isa: S, tile: &Tile, [first, last]: [usize; 2]) {
    let (depths, rows, columns) = (&tile.spans[0][..], &tile.spans[1][..], &tile.spans[2][..]);
    for d in 0..depths.len() {
        for h in 0..rows.len() {
            for w in 0..columns.len() {
                let position = [tile.first[0] + d, tile.first[1] + h, tile.first[2] + w];
                let (spans, mut channel) = ([depths[d], rows[h], columns[w]], first);
                loop {
                    // SAFETY: passed on from the caller.
                    unsafe { fold.reduce(isa, tile, channel, spans, position) };
                    if channel == last {
                        break;
                    }
                    channel = last.min(channel + S::LANES);
                }
            }
        }
    }
}

/// See [`Folding::sum_regions`](crate::regions::Folding::sum_regions).
pub struct Sum<In, Out> {
    pub divisors: Option<RawView>,
    pub types: PhantomData<(In, Out)>,
}

impl<In: Float, Out: Float> BoxFold for Sum<In, Out> {
    #[inline(always)]
    unsafe fn reduce<S: Simd>(
        &self,
        isa: S,
        tile: &Tile,
        channel: usize,
        spans: Spans,
        position: [usize; 3],
    ) {
        macro_rules! sum_in {
            ($Total:ty) => {{
                let mut total = isa.constant::<$Total>(0);
                each_cell!(tile, spans, |cell| {
                    let value =
                        cast::<S, In, $Total>(isa, isa.load::<In>(tile.input.at(channel, cell)));
                    total = op::Add::apply::<S, $Total>(&[total, value]);
                });
                if let Some(divisors) = &self.divisors {
                    let index = row_major_index(position, tile.output_lens);
                    let word = (*divisors.ptr.cast::<In::Real>().add(index)).word_as::<$Total>();
                    total = op::Div::apply::<S, $Total>(&[total, isa.constant::<$Total>(word)]);
                }
                isa.store::<Out>(
                    tile.output.at(channel, position),
                    cast::<S, $Total, Out>(isa, total),
                );
            }};
        }
        use crate::Scalar as _;
        // SAFETY: the caller vouches for the grids, and there is a divisor for each position.
        unsafe { if cells(spans) <= SHORT_SUM { sum_in!(In::Real) } else { sum_in!(f64) } }
    }
}

/// See [`Folding::max_regions`](crate::regions::Folding::max_regions).
pub struct Max<T, const HAS_PLACES: bool>(pub PhantomData<T>);

impl<T: Float, const HAS_PLACES: bool> BoxFold for Max<T, HAS_PLACES> {
    #[inline(always)]
    unsafe fn reduce<S: Simd>(
        &self,
        isa: S,
        tile: &Tile,
        channel: usize,
        spans: Spans,
        position: [usize; 3],
    ) {
        macro_rules! max_with {
            ($Place:ty) => {{
                let first = row_major_index([spans[0].0, spans[1].0, spans[2].0], tile.input_lens);
                let (start, first) = match cells(spans) {
                    0 => (0.0, -1),
                    _ => (f64::NEG_INFINITY, first as $Place),
                };
                let mut best = isa.constant::<T>(crate::Scalar::word_as::<T>(start));
                let mut place = isa.constant::<$Place>(first.to_word());
                each_cell!(tile, spans, |cell| {
                    let value = isa.load::<T>(tile.input.at(channel, cell));
                    if HAS_PLACES {
                        let stays = op::BitOr::apply::<S, bool>(&[
                            op::Le::apply::<S, T>(&[value, best]),
                            op::IsNan::apply::<S, T>(&[best]),
                        ]);
                        let here = row_major_index(cell, tile.input_lens) as $Place;
                        place = select::<S, $Place>(
                            stays,
                            place,
                            isa.constant::<$Place>(here.to_word()),
                        );
                    }
                    // The next cell need not wait for a comparison with `best`.
                    let greater = op::Greater::apply::<S, T>(&[value, best]);
                    best = select::<S, T>(op::IsNan::apply::<S, T>(&[value]), value, greater);
                });
                isa.store::<T>(tile.output.at(channel, position), best);
                if HAS_PLACES {
                    // Beyond one group they are all 0, so any lanes will do.
                    let lane = channel & (WIDE_GROUP - S::LANES);
                    let first = isa.load::<i64>(tile.first_places.as_ptr().add(lane));
                    let place =
                        op::Add::apply::<S, i64>(&[first, cast::<S, $Place, i64>(isa, place)]);
                    isa.store::<i64>(tile.places.at(channel, position), place);
                }
            }};
        }
        // SAFETY: the caller vouches for the grids.
        unsafe { if const { S::LANES == 1 } { max_with!(i64) } else { max_with!(i32) } }
    }
}
