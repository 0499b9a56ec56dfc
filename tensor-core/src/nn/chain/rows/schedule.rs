//! Takes batches of rows through the steps, turn by turn.

use super::Groups;
use super::plan::{Home, Place, Plan, RING};
use super::turn::{MOST_LAG, Turn, most_levels};
use crate::cpu::cache::to_line;
use crate::cpu::copy::{Strided, copy_box};
use crate::cpu::scratch::with_scratch;
use crate::cpu::stream::Stream;
use std::ops::Range;
use std::slice::{from_raw_parts, from_raw_parts_mut};

/// How a stream moves on from batch to batch.
#[derive(Clone, Copy)]
struct Track {
    first: *mut u8,
    stride: usize,
    /// Keeps the bits of a batch's number that count.
    mask: usize,
    /// Drops those within a group.
    shift: u32,
    lag: u32,
}

impl Plan<'_> {
    /// Takes some rows through all the steps.
    ///
    /// # Safety
    /// The program is valid, and nothing else runs these rows or their groups, of which they begin one.
    /// The places are the plan's or copies of their matrices, and their rows are padded to a pass.
    pub unsafe fn run(&self, places: &[Place], rows: Range<usize>) {
        let bytes = self.tables_at() + places.len() * (size_of::<Stream>() + size_of::<Track>());
        // SAFETY: passed on from the caller, with that scratch.
        with_scratch(bytes, |scratch| unsafe { self.run_in(scratch, places, rows) });
        if self.bypassing.is_some() {
            self.isa.finish_streams();
        }
    }

    /// [`Turn::capacity`].
    fn capacity(&self) -> usize {
        self.policy.batch * self.lanes * most_levels(self.columns, self.lanes)
    }

    /// The scratch has the temporaries, then the states, and from here a stream and a track for each place.
    fn tables_at(&self) -> usize {
        self.temporary_bytes + self.capacity() * self.state_bytes
    }

    /// # Safety
    /// As [`run`](Self::run), which sizes and aligns the scratch.
    unsafe fn run_in(&self, scratch: *mut u8, places: &[Place], rows: Range<usize>) {
        let Self { isa, kernel, policy, columns, lags: [last_lag, shared_lag], .. } = *self;
        // With fewer, no turn would have a batch for every step.
        let overlaps = policy.overlaps && rows.len() > shared_lag * policy.batch;
        for &(Stream { ptr, step, .. }, offset) in &self.repeated {
            let from = Strided { ptr, strides: &[0] };
            let to = Strided { ptr: scratch.wrapping_add(offset), strides: &[1] };
            // SAFETY: the input has that element, and the plan reserved the row.
            unsafe { copy_box(isa, step, &[self.padded_width()], from, to) };
        }
        // SAFETY: the scratch has room for both tables, which are filled here.
        let (streams, tracks) = unsafe {
            let streams = scratch.add(self.tables_at()).cast::<Stream>();
            let tracks = streams.add(places.len()).cast::<Track>();
            for (position, place) in places.iter().enumerate() {
                let track = self.track(place, scratch, rows.start, overlaps);
                streams.add(position).write(Stream { ptr: track.first, ..place.stream });
                tracks.add(position).write(track);
            }
            (from_raw_parts_mut(streams, places.len()), from_raw_parts(tracks, places.len()))
        };
        let mut turn = Turn {
            rows_by_lag: [0; MOST_LAG + 1],
            columns,
            is_shared: false,
            lead: 0,
            states: scratch.wrapping_add(self.temporary_bytes),
            level: policy.batch * self.lanes,
            capacity: self.capacity(),
            is_far: policy.is_far,
            bypass_cache: self.bypassing.is_some(),
        };
        let end = rows.len() + if overlaps { last_lag * policy.batch } else { 0 };
        let mut number = 0usize;
        loop {
            let next = rows.len().saturating_sub(number * policy.batch).min(policy.batch);
            // SAFETY: each stream covers its step's batch, in place or in the scratch. An earlier turn
            // wrote what a later one reads.
            unsafe {
                if overlaps {
                    let [a, b, c, d, _] = turn.rows_by_lag;
                    turn.rows_by_lag = [next, a, b, c, d];
                    // Only the last batch can be short, so the steps between have as many rows.
                    turn.is_shared = next > 0 && next == turn.rows_by_lag[shared_lag];
                    let result = self.bypassing.filter(|_| turn.is_shared).map(|k| streams[k]);
                    turn.lead = result.map_or(0, |result| to_line(result.ptr, result.step));
                    kernel.run_turn(isa, streams, &turn);
                } else {
                    for lag in 0..last_lag + 1 {
                        turn.rows_by_lag[lag] = next;
                        kernel.run_turn(isa, streams, &turn);
                        turn.rows_by_lag[lag] = 0;
                    }
                }
            }
            number += 1;
            if number * policy.batch >= end {
                return;
            }
            for (stream, track) in streams.iter_mut().zip(tracks) {
                let own = (number.wrapping_sub(track.lag as usize) & track.mask) >> track.shift;
                stream.ptr = track.first.wrapping_add(own.wrapping_mul(track.stride));
            }
        }
    }

    #[inline(always)]
    fn track(&self, place: &Place, scratch: *mut u8, first_row: usize, overlaps: bool) -> Track {
        let Place { stream, home, lag } = *place;
        let in_scratch = scratch.wrapping_add(stream.ptr.addr());
        let (batch, row_bytes) = (self.policy.batch, stream.row_stride as usize);
        let lag = if overlaps { lag } else { 0 };
        let first = stream.at(first_row, 0);
        let plain =
            Track { first, stride: batch.wrapping_mul(row_bytes), mask: usize::MAX, shift: 0, lag };
        match (home, self.groups) {
            (Home::Ring, _) => Track {
                first: in_scratch,
                stride: self.ring_rows * row_bytes,
                mask: RING - 1,
                ..plain
            },
            (Home::Kept | Home::Row, _) => Track { first: in_scratch, mask: 0, ..plain },
            (Home::Sums, Some(Groups { rows, pitch, .. })) => Track {
                first: stream.at(0, first_row / rows * pitch),
                stride: pitch * stream.step,
                shift: rows.ilog2() - batch.ilog2(),
                ..plain
            },
            _ => plain,
        }
    }
}
