//! Works out the place of each operand of a program, and the calls that a batch goes through.

use super::memory::PREFETCH_FROM;
use super::place::{Home, Place};
use super::{Call, MATRICES_AT, PASS, Plan};
use crate::cpu::Footprint;
use crate::cpu::cache::CACHE_LINE;
use crate::cpu::grid::Grid;
use crate::cpu::stream::{Steps, Stream};
use crate::engine::raw::RawView;
use crate::nn::chain::program::{Loop, MAX_TEMPORARIES, Program};

impl<'p> Plan<'p> {
    /// Fails if some operand's rows are not adjacent elements, evenly spaced.
    #[inline(always)]
    pub(super) fn lay_out(&mut self, program: &'p Program<'_>) -> Option<()> {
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
            let inputs = &program.operands[stage.operands.start..stage.outputs_from()];
            let steps = steps_of(program, cpu_loop, inputs);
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
                let is_repeated = !is_per_line && is_input && is_column;
                let needs_padding = self.columns < lanes && own.home == Home::Memory;
                let place = if is_per_line && own.home == Home::Memory {
                    let padded = self.new_column(size);
                    if is_input {
                        self.calls.push(Call::Spread { from: own, to: padded, width: 1 });
                    } else {
                        write_back = Some(Call::Spread { from: padded, to: own, width: 1 });
                    }
                    padded
                } else if is_repeated && steps == Steps::Columns {
                    Place { stream: Stream { step: 0, ..own.stream }, ..own }
                } else if is_repeated {
                    self.spread(own, lanes)
                } else if needs_padding && is_input {
                    self.padded(own)
                } else if needs_padding {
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
                        steps,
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
        let map @ Loop::Map(..) = stage.cpu_loop.as_ref()? else { return None };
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
}

/// A loop repeats its columns itself only if they are all temporaries.
#[inline(always)]
fn steps_of(program: &Program<'_>, cpu_loop: &Loop<'_>, inputs: &[&RawView]) -> Steps {
    let is_known = |view: &&RawView| {
        program.temporary(view).is_some()
            || view.layout.broadcast_stride(program.whole.rank() - 1, program.whole.rank()) == 1
    };
    if cpu_loop.takes_columns() && inputs.iter().all(is_known) {
        Steps::Columns
    } else {
        Steps::Spread
    }
}
