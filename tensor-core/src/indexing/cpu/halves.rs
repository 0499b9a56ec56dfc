//! The part of a scatter that adds to a half type. Each sum stays in `f32` until it is complete.

use crate::cpu::buffer::reserved;
use crate::cpu::isa::Supported;
use crate::cpu::vector::{Vector, read};
use crate::{Float, Result};
use std::mem::MaybeUninit;
use tensor_ir::lanes::{Scalar, Simd, Task};

/// From so many lanes with the same indices, sorting those once is quicker than a table of sums.
const MANY_LANES: usize = 4;
/// Sorting is also quicker with fewer picks than this.
const MANY_PICKS: usize = 4;
/// The most lanes whose sums are kept at a time.
const BLOCK: usize = 1 << 10;

/// An index, and its position in a lane.
type Pick = (isize, isize);

/// One thread's room for the picks of a lane, or for four sums in place of each.
#[derive(Default)]
pub struct Room(Vec<Pick>);

impl Room {
    /// For lanes of `len` positions.
    pub fn new(len: usize) -> Result<Self> {
        reserved(len).map(Self)
    }
}

/// Neighbouring lanes that have the same indices. Strides are in elements.
#[derive(Clone, Copy)]
pub struct Halves<H> {
    pub table: *mut H,
    pub values: *const H,
    pub width: usize,
    /// From one index to the next in the table, and from one position to the next in the values.
    pub along: [isize; 2],
    /// From one lane to the next, in each.
    pub across: [isize; 2],
    pub factor: f32,
}

impl<H: Float<Real = f32>> Halves<H> {
    /// Adds each value to the element that its index picks.
    ///
    /// # Safety
    /// The lanes have a position for each of `ids`, an index other than -1 is in range, and `room`
    /// was made for that many.
    #[inline]
    pub unsafe fn add(
        &self,
        isa: Supported,
        ids: impl ExactSizeIterator<Item = isize> + Clone,
        Room(room): &mut Room,
    ) {
        let ids_len = ids.len();
        let picks = ids.zip(0..).filter(|&(id, _)| id >= 0);
        room.clear();
        // SAFETY: passed on from the caller. A pick is aligned for a sum, and the sums that the
        // indices reach are within the room.
        unsafe {
            if self.width < MANY_LANES && ids_len >= MANY_PICKS {
                let widest = |(least, most): (isize, isize), (id, _)| (least.min(id), most.max(id));
                let (least, most) = picks.clone().fold((isize::MAX, 0), widest);
                if most.abs_diff(least) < size_of_val(room.spare_capacity_mut()) / size_of::<f32>()
                {
                    let sums = room.as_mut_ptr().cast::<f32>().wrapping_offset(-least);
                    return (0..self.width as isize)
                        .for_each(|lane| self.add_lane(lane, picks.clone(), sums));
                }
            }
            picks.for_each(|pick| room.push(pick));
            room.sort_unstable();
            match isa.filled_by(self.width).filter(|_| self.across == [1, 1]) {
                Some(isa) => isa.enter(&Sorted(*self), &room[..], ()),
                None => self.add_sorted(room),
            }
        }
    }

    /// # Safety
    /// As [`add`](Self::add), for sorted picks.
    #[inline]
    unsafe fn add_sorted(&self, picks: &[Pick]) {
        let Self { table, values, width, along: [step, stride], across, factor } = *self;
        for equal in picks.chunk_by(|a, b| a.0 == b.0) {
            for lane in 0..width as isize {
                // SAFETY: the caller's promise.
                unsafe {
                    let to = table.offset(equal[0].0 * step + lane * across[0]);
                    let value = |at: isize| read(values.offset(at * stride + lane * across[1]));
                    let sum = equal.iter().fold(read(to), |sum, &(_, at)| sum + factor * value(at));
                    Scalar.store(to, sum.to_bits().into());
                }
            }
        }
    }

    /// # Safety
    /// As [`add`](Self::add) for one lane, and `sums` has room at each index.
    unsafe fn add_lane(
        &self,
        lane: isize,
        picks: impl Iterator<Item = Pick> + Clone,
        sums: *mut f32,
    ) {
        let Self { along: [step, stride], across, factor, .. } = *self;
        let (table, values) = (
            self.table.wrapping_offset(lane * across[0]),
            self.values.wrapping_offset(lane * across[1]),
        );
        let sum = |id: isize| sums.wrapping_offset(id);
        // SAFETY: the caller's promise. Each sum is written before it is read.
        unsafe {
            picks.clone().for_each(|(id, _)| *sum(id) = read(table.offset(id * step)));
            picks
                .clone()
                .for_each(|(id, at)| *sum(id) += factor * read(values.offset(at * stride)));
            picks.for_each(|(id, _)| {
                Scalar.store(table.offset(id * step), (*sum(id)).to_bits().into())
            });
        }
    }
}

/// [`Halves::add_sorted`] in vectors. Running it also requires adjacent lanes, which fill one.
struct Sorted<H>(Halves<H>);

impl<H: Float<Real = f32>> Task for Sorted<H> {
    type Shared = [Pick];
    type Own = ();
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, picks: &[Pick], _: ()) {
        let Halves { table, values, width, along: [step, stride], factor, .. } = self.0;
        let mut sums = [MaybeUninit::<f32>::uninit(); BLOCK];
        let (sums, factor) = (sums.as_mut_ptr().cast::<f32>(), Vector::splat(isa, factor));
        for equal in picks.chunk_by(|a, b| a.0 == b.0) {
            let mut first = 0;
            while first < width {
                // A ragged end overlaps the vector before it, so those two are in one block.
                let len = if width - first <= BLOCK { width - first } else { BLOCK / 2 };
                macro_rules! each_vector {
                    (|$sum:ident, $lane:ident| $body:expr) => {
                        for number in 0..len.div_ceil(S::LANES) {
                            let $sum = sums.add(number * S::LANES);
                            let $lane = (first + (number * S::LANES).min(len - S::LANES)) as isize;
                            $body;
                        }
                    };
                }
                // SAFETY: these lanes exist, and each vector has sums of its own in the array.
                unsafe {
                    let to = |lane: isize| table.offset(equal[0].0 * step + lane);
                    each_vector!(|sum, lane| Vector::load(isa, to(lane)).store(isa, sum));
                    for &(_, at) in equal {
                        let from = |lane: isize| values.offset(at * stride + lane);
                        each_vector!(|sum, lane| {
                            let term = factor.times(Vector::load(isa, from(lane)));
                            Vector::load(isa, sum).plus(term).store(isa, sum)
                        });
                    }
                    each_vector!(|sum, lane| Vector::load(isa, sum).store(isa, to(lane)));
                }
                first += len;
            }
        }
    }
}
