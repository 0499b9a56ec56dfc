//! Runs a chain on the CPU where its lines are rows of adjacent elements.
//!
//! Every operand's place is worked out once, which leaves a short list of [`Call`]s. A batch of
//! rows then goes through all of them while it is in cache. The costliest reduction prefetches the
//! next batch, so that memory and arithmetic overlap.

use super::bypass::{is_even, map_past_cache};
use super::program::{Loop, MAX_TEMPORARIES, Program};
use super::spread::spread;
use crate::Result;
use crate::cpu::cache::CACHE_LINE;
use crate::cpu::grid::Grid;
use crate::cpu::isa::Supported;
use crate::cpu::kernel::Kernel;
use crate::cpu::pool;
use crate::cpu::scratch::with_scratch;
use crate::cpu::stream::{Extent, MAX_LANES, Steps, Stream};
use crate::cpu::{Footprint, Tuning};
use crate::reduce::cpu::{Ahead, Loops, Results, States};
use smallvec::SmallVec;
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
/// Fewer elements than this are likely to be in the second-level cache already.
const PREFETCH_FROM: usize = 32 << 10;
/// A map asks for the lines of all its operands, which pays only from this many bytes.
const MAPS_PREFETCH_FROM: usize = 4 << 20;
/// Shorter rows bypass the cache only if they are [even](is_even), or their ends would dominate.
const SHORTEST_UNEVEN_ROW: usize = 1024;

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

/// Where the first row of an operand is.
#[derive(Clone, Copy, PartialEq)]
struct Place {
    stream: Stream,
    home: Home,
}

/// A whole word, because copying a place with padding in it stalls the processor.
#[derive(Clone, Copy, PartialEq)]
#[repr(usize)]
enum Home {
    Memory,
    /// The address is an offset in the scratch, and each batch has the same place.
    Scratch,
}

impl Place {
    /// `width` elements of `size` bytes for each row, at an offset in the scratch.
    fn scratch(offset: usize, size: usize, width: usize) -> Self {
        let ptr = std::ptr::without_provenance_mut(offset);
        let stream = Stream { ptr, step: size, row_stride: (width * size) as isize };
        Self { stream, home: Home::Scratch }
    }

    /// The stream of the batch that starts at `row`.
    #[inline(always)]
    fn at(&self, row: usize, scratch: *mut u8) -> Stream {
        let Stream { ptr, row_stride, .. } = self.stream;
        let ptr = match self.home {
            Home::Scratch => scratch.wrapping_add(ptr.addr()),
            Home::Memory => ptr.wrapping_offset((row as isize).wrapping_mul(row_stride)),
        };
        Stream { ptr, ..self.stream }
    }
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

impl<'p> Plan<'p> {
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

    /// Fails if some operand's rows are not adjacent elements, evenly spaced.
    #[inline(always)]
    fn lay_out(&mut self, program: &'p Program<'_>) -> Option<()> {
        let (isa, batch, whole) = (self.isa, self.batch, program.whole);
        if self.columns < PASS {
            let loops = program.stages.iter().filter(|stage| !program.is_per_line(stage));
            let passes = loops.filter_map(|stage| Some(stage.cpu_loop?.lanes(isa)));
            self.width = passes.fold(self.columns, usize::max);
        }
        let lendable = self.lendable(program);
        let (mut state_bytes, mut lent) = (0, lendable);
        let last = whole.rank() - 1;
        let mut temporaries = [None; MAX_TEMPORARIES];
        for stage in program.stages {
            let cpu_loop = stage.cpu_loop.as_ref()?;
            let lanes = cpu_loop.lanes(isa);
            let (is_per_line, mut write_back) = (program.is_per_line(stage), None);
            let mut steps = Steps::Adjacent;
            for position in stage.operands.clone() {
                let view = program.operands[position];
                let (size, is_input) = (view.dtype.size(), position < stage.outputs_from());
                let (own, is_column) = match program.temporary(view) {
                    Some(k) => {
                        let is_column = view.shape()[last] == 1;
                        let own = *temporaries[k].get_or_insert_with(|| match is_column {
                            true => self.new_column(size),
                            false => lent
                                .take_if(|place| place.stream.step == size)
                                .unwrap_or_else(|| {
                                    self.new_matrix(
                                        size,
                                        self.width.next_multiple_of(CACHE_LINE / size),
                                    )
                                }),
                        });
                        (own, is_column)
                    }
                    None => {
                        let [down, across @ (0 | 1)] = view.layout.as_rows_of(whole)? else {
                            return None;
                        };
                        let stream = Grid { ptr: view.ptr, size, down, across: 1 }.in_place();
                        (Place { stream, home: Home::Memory }, across == 0)
                    }
                };
                let place = if is_per_line && own.home == Home::Memory {
                    let padded = self.new_column(size);
                    if is_input {
                        self.calls.push(Call::Spread { from: own, to: padded, width: 1 });
                    } else {
                        write_back = Some(Call::Spread { from: padded, to: own, width: 1 });
                    }
                    padded
                } else if !is_per_line
                    && is_input
                    && is_column
                    && cpu_loop.broadcasts(size, self.columns)
                {
                    steps = Steps::Spaced;
                    Place { stream: Stream { step: 0, ..own.stream }, ..own }
                } else if !is_per_line && is_input && is_column {
                    steps = steps.max(Steps::Spread);
                    self.spread(own, lanes)
                } else if self.columns < lanes && own.home == Home::Memory && is_input {
                    self.padded(own)
                } else if self.columns < lanes && own.home == Home::Memory {
                    let padded = self.new_matrix(size, self.width);
                    write_back = Some(Call::Copy { from: padded, to: own });
                    padded
                } else {
                    own
                };
                self.places.push(place);
            }

            let operands = stage.operands.clone();
            let call = match *cpu_loop {
                Loop::Reduce(ref loops) => {
                    let (capacity, bytes) = loops.room_for_rows([batch, self.columns]);
                    state_bytes = state_bytes.max(bytes);
                    Call::Reduce {
                        loops,
                        results: operands.end - stage.results,
                        operands,
                        capacity,
                    }
                }
                Loop::Map(kernel, _) if is_per_line => Call::MapColumn { kernel, operands },
                Loop::Map(kernel, _) => Call::Map { kernel, operands, lanes, steps },
            };
            self.calls.push(call);
            if let Some(call) = write_back {
                self.calls.push(call);
            }
        }
        self.states_at = self.scratch_bytes;
        self.streams_at = self.states_at + state_bytes;
        self.scratch_bytes = self.streams_at + self.places.len() * size_of::<Stream>();
        if whole.len() >= PREFETCH_FROM {
            self.plan_memory(program, whole.len(), lent != lendable);
        }
        Some(())
    }

    /// The last output, if a temporary can be kept there until that is written, which leaves more of
    /// the cache. The last loop then works in place, so none of its passes may overlap.
    fn lendable(&self, program: &Program<'_>) -> Option<Place> {
        let (stage, view) = (program.stages.last()?, program.operands.last()?);
        let map @ Loop::Map(..) = stage.cpu_loop? else { return None };
        let size = view.dtype.size();
        let grid = Grid { ptr: view.ptr, size, down: self.columns as isize, across: 1 };
        let fits = view.layout.is_row_major()
            && view.layout.len() == program.whole.len()
            && program.temporary(view).is_none()
            && self.columns == self.width
            && self.columns & (map.lanes(self.isa) - 1) == 0
            && Footprint::of(view.layout.len().saturating_mul(2 * size)) != Footprint::Memory;
        fits.then(|| Place { stream: grid.in_place(), home: Home::Memory })
    }

    fn new_column(&mut self, size: usize) -> Place {
        let place = Place::scratch(self.column_bytes, size, 1);
        self.column_bytes += PASS * size;
        assert!(self.column_bytes <= MATRICES_AT, "a chain has few columns");
        place
    }

    fn new_matrix(&mut self, size: usize, width: usize) -> Place {
        let place = Place::scratch(self.scratch_bytes, size, width);
        self.scratch_bytes += (self.batch * width * size).next_multiple_of(CACHE_LINE);
        place
    }

    /// A buffer that has each value of a column in at least `lanes` lanes.
    #[inline(always)]
    fn spread(&mut self, column: Place, lanes: usize) -> Place {
        let earlier = self.calls.iter().find_map(|call| match *call {
            Call::Spread { from, to, width } if width >= lanes && from == column => Some(to),
            _ => None,
        });
        let mut buffer = earlier.unwrap_or_else(|| {
            let to = self.new_matrix(column.stream.step, lanes);
            self.calls.push(Call::Spread { from: column, to, width: lanes });
            to
        });
        buffer.stream.step = 0;
        buffer
    }

    /// A buffer that has the rows of an input, and zeros after each.
    fn padded(&mut self, input: Place) -> Place {
        let earlier = self.calls.iter().find_map(|call| match *call {
            Call::Copy { from, to } if from == input => Some(to),
            _ => None,
        });
        earlier.unwrap_or_else(|| {
            let to = self.new_matrix(input.stream.step, self.width);
            self.calls.push(Call::Copy { from: input, to });
            to
        })
    }

    /// Decides what to prefetch, and whether to store past the cache, for operands of `len` elements.
    fn plan_memory(&mut self, program: &Program<'_>, len: usize, is_in_place: bool) {
        let (mut inputs, mut outputs) = (Vec::new(), Vec::new());
        for stage in program.stages {
            for position in stage.operands.clone() {
                let place = self.places[position];
                let list = if position < stage.outputs_from() { &mut inputs } else { &mut outputs };
                if place.home == Home::Memory
                    && place.stream.row_stride != 0
                    && !list.contains(&place)
                {
                    list.push(place);
                }
            }
        }
        let bytes: usize = inputs.iter().chain(&outputs).map(|place| place.stream.step).sum();
        let is_matrix = |place: &&Place| {
            place.stream.row_stride.unsigned_abs() >= self.columns * place.stream.step.max(1)
        };
        self.bypass_cache = Footprint::of(bytes.saturating_mul(len)) == Footprint::Memory
            && !is_in_place
            && self.columns >= PASS
            && (self.columns >= SHORTEST_UNEVEN_ROW
                || outputs.iter().filter(is_matrix).all(|place| is_even(place.stream)));

        // The next batch of the inputs, and then this batch of the outputs.
        let next =
            |place: Place| Place { stream: place.at(self.batch, std::ptr::null_mut()), ..place };
        let outputs = outputs.into_iter().filter(|_| !self.bypass_cache);
        let is_dense =
            |place: &Place| place.stream.row_stride == (self.columns * place.stream.step) as isize;
        let mut wanted = inputs.into_iter().map(next).chain(outputs).filter(is_dense);
        let costs = self.calls.iter().enumerate().filter_map(|(number, call)| match call {
            Call::Reduce { loops, .. } if Ahead::suits(loops.cost) => Some((loops.cost, number)),
            _ => None,
        });
        if let (Some((_, call)), Some(first)) = (costs.max(), wanted.next()) {
            self.ahead = Some((call, [first, wanted.next().unwrap_or(first)]));
        } else if Tuning::current().has_distant_caches
            && bytes.saturating_mul(len) >= MAPS_PREFETCH_FROM
        {
            self.lookahead = Some([self.batch as u16, 0]);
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
                        Call::Reduce { loops, ref operands, results, capacity } => {
                            let ahead = match &self.ahead {
                                Some((call, [a, b])) if *call == number => Ahead {
                                    starts: [a.at(first, scratch).ptr, b.at(first, scratch).ptr],
                                    size: a.stream.step,
                                },
                                _ => Ahead::NOTHING,
                            };
                            let array = States::new(streams[results].ptr, PASS);
                            let results = Results { array, divisors, is_unrounded: false };
                            let states = States::new(scratch.add(self.states_at), capacity);
                            let streams = &streams[operands.clone()];
                            loops.reduce_rows(
                                isa,
                                streams,
                                [rows, columns],
                                ahead,
                                states,
                                results,
                            );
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
                                map_past_cache(isa, kernel, lanes, streams, extent);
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
