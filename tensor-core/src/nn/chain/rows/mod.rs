//! Runs a chain on the CPU where its lines are rows of adjacent elements.
//!
//! Every operand's place is worked out once, which leaves a short list of [`Call`]s. A batch of
//! rows then goes through all of them while it is in cache. The costliest reduction prefetches the
//! next batch, so that memory and arithmetic overlap.

mod calls;
mod memory;
mod place;
mod spread;

use super::program::{MAX_TEMPORARIES, Program};
use crate::Result;
use crate::cpu::aligned::Cutter;
use crate::cpu::isa::Supported;
use crate::cpu::kernel::Kernel;
use crate::cpu::scratch::with_scratch;
use crate::cpu::stream::{Extent, MAX_LANES, Steps, Stream};
use crate::cpu::{Tuning, pool};
use crate::reduce::cpu::{Ahead, Loops, Results, States};
use place::Place;
use smallvec::SmallVec;
use spread::spread;
use std::ops::Range;

/// The length of a column in the scratch: a pass of any loop.
const PASS: usize = MAX_LANES;
/// Shorter rows would be mostly padding, which pays only for so few that planning blocks takes longer.
const SHORTEST_ROW: usize = 24;
const FEW_ROWS: usize = 96;
/// A longer row does not stay in cache, and is worth sharing among threads.
const LONGEST_ROW: usize = 256 << 10;

/// The most rows in a batch, each of which also has states and buffers.
const BATCH_ROWS: usize = PASS;

/// Most plans have no more operands or calls than this, and so allocate nothing.
const FEW: usize = 16;

/// Runs the program if its layouts allow, and says whether they did.
///
/// # Safety
/// The program is valid on the CPU, and its shape is not empty.
pub(super) unsafe fn run(program: &Program<'_>) -> Result<bool> {
    let Program { whole, axes, .. } = *program;
    let (&columns, outer) = whole.shape().split_last().expect("a chain has an axis");
    let rows = outer.iter().product();
    let shortest = if rows <= FEW_ROWS { 2 } else { SHORTEST_ROW };
    if !matches!(*axes, [axis] if axis as usize == outer.len())
        || !(shortest..=LONGEST_ROW).contains(&columns)
    {
        return Ok(false);
    }
    let batch = (Tuning::current().chain_batch / columns).clamp(1, BATCH_ROWS).min(rows);
    let plan = &mut Plan::new(Supported::current()?, batch, columns);
    if plan.lay_out(program).is_none() {
        return Ok(false);
    }
    pool::share(rows.div_ceil(batch), pool::estimate(whole.len(), program.cost()), &|batches| {
        // SAFETY: the plan is that of a valid program, and each batch is run once.
        with_scratch(plan.scratch_bytes, |scratch| unsafe {
            plan.run(batches.start * batch..rows.min(batches.end * batch), scratch)
        })
    });
    Ok(true)
}

/// One call for each batch. Ranges and numbers are positions among the operands.
enum Call<'p> {
    /// Repeats each row's value `width` times: for a loop whose passes all read the same lanes, or
    /// just once, to or from a buffer that is padded.
    Spread {
        from: Place,
        to: Place,
        width: usize,
    },
    /// Copies rows that are narrower than a pass, to or from a buffer that is padded.
    Copy {
        from: Place,
        to: Place,
    },
    Reduce {
        loops: &'p Loops<'p>,
        operands: Range<usize>,
        results: usize,
        capacity: usize,
        steps: Steps,
    },
    /// A map over one value for each row.
    MapColumn {
        kernel: &'p dyn Kernel,
        operands: Range<usize>,
    },
    Map {
        kernel: &'p dyn Kernel,
        operands: Range<usize>,
        lanes: usize,
        steps: Steps,
    },
}

/// How a batch goes through a program.
struct Plan<'p> {
    isa: Supported,
    batch: usize,
    columns: usize,
    /// The elements in a row of a buffer: the columns, or the widest pass if that is more.
    width: usize,
    /// Where the loops find each of the program's operands.
    places: SmallVec<[Place; FEW]>,
    calls: SmallVec<[Call<'p>; FEW]>,
    /// The scratch starts with columns, each padded to a pass, and has matrices from `MATRICES_AT`.
    column_bytes: usize,
    /// Where every reduction has its states.
    states_at: usize,
    /// Where the streams of a batch are.
    streams_at: usize,
    scratch_bytes: usize,
    /// The call that prefetches, and what.
    ahead: Option<(usize, [Place; 2])>,
    /// What the maps prefetch, if no reduction does.
    lookahead: Option<[u16; 2]>,
    bypass_cache: bool,
}

// SAFETY: the addresses are only used by `run`, whose callers keep their rows apart.
unsafe impl Sync for Plan<'_> {}

const MATRICES_AT: usize = 2 * MAX_TEMPORARIES * PASS * 8;

impl Plan<'_> {
    #[inline(always)]
    fn new(isa: Supported, batch: usize, columns: usize) -> Self {
        Self {
            isa,
            batch,
            columns,
            width: columns,
            places: SmallVec::new(),
            calls: SmallVec::new(),
            column_bytes: 0,
            states_at: 0,
            streams_at: 0,
            scratch_bytes: MATRICES_AT,
            ahead: None,
            lookahead: None,
            bypass_cache: false,
        }
    }

    /// # Safety
    /// The program is valid, and nothing else runs these rows. `scratch` has `scratch_bytes`, and is
    /// aligned to a cache line.
    unsafe fn run(&self, rows: Range<usize>, scratch: *mut u8) {
        let Self { isa, batch, columns, lookahead, .. } = *self;
        let table = scratch.wrapping_add(self.streams_at).cast::<Stream>();
        let divisors = &[columns as f64; 2];
        // SAFETY: each stream covers the batch in place, or is in the scratch, which was sized for
        // it. Zeros are valid padding for any type, and an earlier call wrote what a later one reads.
        unsafe {
            scratch.write_bytes(0, self.column_bytes);
            if columns < self.width {
                scratch.add(MATRICES_AT).write_bytes(0, self.states_at - MATRICES_AT);
            }
            for first in rows.clone().step_by(batch) {
                let rows = batch.min(rows.end - first);
                for (position, place) in self.places.iter().enumerate() {
                    table.add(position).write(place.at(first, scratch));
                }
                let streams = std::slice::from_raw_parts_mut(table, self.places.len());
                for (number, call) in self.calls.iter().enumerate() {
                    match *call {
                        Call::Spread { ref from, ref to, width } => {
                            spread(
                                isa,
                                from.at(first, scratch),
                                to.at(first, scratch),
                                rows,
                                width,
                            );
                        }
                        Call::Copy { ref from, ref to } => {
                            let (from, to) = (from.at(first, scratch), to.at(first, scratch));
                            for row in 0..rows {
                                from.at(row, 0)
                                    .copy_to_nonoverlapping(to.at(row, 0), columns * from.step);
                            }
                        }
                        Call::Reduce { loops, ref operands, results, capacity, steps } => {
                            let ahead = match &self.ahead {
                                Some((call, [a, b])) if *call == number => Ahead {
                                    starts: [a.at(first, scratch).ptr, b.at(first, scratch).ptr],
                                    size: a.stream.step,
                                    ..Ahead::NOTHING
                                },
                                _ => Ahead::NOTHING,
                            };
                            let array = States::new(streams[results].ptr, PASS);
                            let results = Results { array, divisors, is_unrounded: false };
                            let states = States::new(scratch.add(self.states_at), capacity);
                            let streams = &streams[operands.clone()];
                            let extent = Extent::new(rows, columns, steps);
                            loops.reduce_rows(isa, streams, extent, ahead, states, results);
                        }
                        Call::MapColumn { kernel, ref operands } => {
                            kernel.run_loop(
                                isa,
                                &streams[operands.clone()],
                                &Extent::new(1, rows, Steps::Adjacent),
                            );
                        }
                        Call::Map { kernel, ref operands, lanes, steps } => {
                            let streams = &mut streams[operands.clone()];
                            let extent = Extent { lookahead, ..Extent::new(rows, columns, steps) };
                            if self.bypass_cache {
                                let extent = Extent { bypass_cache: true, ..extent };
                                let cutter =
                                    Cutter { inputs: streams.len() - 1, lanes, overlaps: true };
                                cutter.cut(streams, extent, &|streams, part| {
                                    kernel.run_loop(isa, streams, part)
                                });
                            } else {
                                kernel.run_loop(isa, streams, &extent);
                            }
                        }
                    }
                }
            }
        }
        if self.bypass_cache {
            isa.finish_streams();
        }
    }
}
