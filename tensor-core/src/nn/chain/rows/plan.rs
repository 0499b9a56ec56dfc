//! Where each operand of a program is, from one batch to the next.

use super::Groups;
use super::policy::Policy;
use super::turn::{Kernel, MOST_LAG, PREFETCHED, Sizes};
use crate::cpu::cache::CACHE_LINE;
use crate::cpu::grid::Grid;
use crate::cpu::isa::Supported;
use crate::cpu::stream::Stream;
use crate::nn::chain::program::{MAX_TEMPORARIES, Program};
use crate::reduce::cpu::REGISTER_LANES;
use smallvec::SmallVec;

/// The batches whose values for each row are kept at once.
pub const RING: usize = MOST_LAG.next_power_of_two();

/// Enough for a plan to allocate nothing.
pub type Places = SmallVec<[Place; 32]>;

/// Where an operand of a step is.
#[derive(Clone, Copy)]
pub struct Place {
    /// Its first row. In the scratch, the address is an offset.
    pub stream: Stream,
    pub home: Home,
    /// The reductions before its step.
    pub lag: u32,
}

/// What a [`Place`] is in. Copying a place with padding would stall the processor.
#[derive(Clone, Copy, PartialEq)]
#[repr(u32)]
pub enum Home {
    /// Rows of a tensor, which a step reads.
    Input,
    /// Rows of a tensor, which a step writes.
    Output,
    /// A tensor with one element for each row.
    Column,
    /// [Partial sums](super::super::PartialSums), of which the stream is the first row.
    Sums,
    /// A value for each row of the last [`RING`] batches, in the scratch.
    Ring,
    /// One batch in the scratch, whose reader makes way for its writer pass by pass. With two, the
    /// lines to be written would have left the first-level cache.
    Kept,
    /// One row in the scratch, for an input that is a single element [repeated](Plan::repeated).
    Row,
}

impl Place {
    /// Whether it is rows of a tensor.
    #[inline]
    pub fn is_matrix(&self) -> bool {
        matches!(self.home, Home::Input | Home::Output)
    }
}

/// How batches go through a program.
pub struct Plan<'p> {
    pub isa: Supported,
    pub kernel: &'p dyn Kernel,
    pub policy: Policy,
    pub columns: usize,
    /// Those of any partial sums.
    pub groups: Option<Groups>,
    /// The elements in a pass.
    pub lanes: usize,
    /// The size of one state of each reduction, together.
    pub state_bytes: usize,
    /// One for each operand, and then the [`PREFETCHED`].
    pub places: Places,
    /// Each input that has one element, and the offset of the row that is filled with it.
    pub repeated: SmallVec<[(Stream, usize); 2]>,
    /// The lag of the last step, and that of the last that goes along rows.
    pub lags: [usize; 2],
    /// The rows of a batch in a [`Home::Ring`], which are whole registers.
    pub ring_rows: usize,
    /// How much of the scratch the places take.
    pub temporary_bytes: usize,
    /// The position of the result, if it is stored past the cache.
    pub bypassing: Option<usize>,
}

// SAFETY: the addresses are only used by `run`, whose callers keep their rows apart.
unsafe impl Sync for Plan<'_> {}

impl<'p> Plan<'p> {
    #[inline(always)]
    pub fn new(
        isa: Supported,
        kernel: &'p dyn Kernel,
        sizes: Sizes,
        policy: Policy,
        columns: usize,
        groups: Option<Groups>,
    ) -> Self {
        Self {
            isa,
            kernel,
            policy,
            columns,
            groups,
            lanes: sizes.lanes,
            state_bytes: sizes.state_bytes,
            places: SmallVec::new(),
            repeated: SmallVec::new(),
            lags: [0; 2],
            ring_rows: policy.batch.next_multiple_of(REGISTER_LANES),
            temporary_bytes: 0,
            bypassing: None,
        }
    }

    /// Fails if some operand's rows are not adjacent elements, evenly spaced.
    #[inline(always)]
    pub fn lay_out(&mut self, program: &Program<'_>) -> Option<()> {
        let whole = program.whole;
        // The offset of each temporary, and the lag of the step that writes it.
        let (mut temporaries, mut lag) = ([(usize::MAX, 0); MAX_TEMPORARIES], 0);
        for stage in program.stages {
            let mut per_row = 0;
            for position in stage.operands.clone() {
                let view = program.operands[position];
                let (size, is_input) = (view.dtype.size(), position < stage.outputs_from());
                let (stream, home) = if let Some(k) = program.temporary(view) {
                    let (home, width, rows) = match program.is_per_line(view) {
                        true => (Home::Ring, 1, RING * self.ring_rows),
                        false => (Home::Kept, self.padded_width(), self.policy.batch),
                    };
                    if !is_input {
                        temporaries[k] = (self.reserve(rows * width * size), lag);
                    }
                    let (offset, written_at) = temporaries[k];
                    assert!(offset != usize::MAX, "a temporary is written before it is read");
                    assert!(home == Home::Ring || lag == written_at + u32::from(is_input));
                    let ptr = std::ptr::without_provenance_mut(offset);
                    (Stream { ptr, step: size, row_stride: (width * size) as isize }, home)
                } else {
                    let [down, across] = view.layout.as_rows_of(whole)?;
                    let mut stream = Grid { ptr: view.ptr, size, down, across: 1 }.in_place();
                    let home = match across {
                        0 if down == 0 && view.shape().last() == Some(&self.columns) => {
                            let offset = self.reserve(self.padded_width() * size);
                            self.repeated.push((stream, offset));
                            stream.ptr = std::ptr::without_provenance_mut(offset);
                            Home::Row
                        }
                        0 => Home::Column,
                        1 if is_input => Home::Input,
                        1 if stage.groups.is_some() => Home::Sums,
                        1 => Home::Output,
                        _ => return None,
                    };
                    (stream, home)
                };
                per_row += usize::from(matches!(home, Home::Column | Home::Ring));
                self.places.push(Place { stream, home, lag });
            }
            if stage.is_per_line {
                // A temporary is computed in whole registers, for which only others have room.
                let is_ring = |place: &Place| place.home == Home::Ring;
                let own = &self.places[stage.operands.clone()];
                assert!(!own.last().is_some_and(is_ring) || own.iter().all(is_ring));
            } else if per_row == stage.column_loads + stage.results {
                self.lags[1] = lag as usize;
            } else {
                // Some matrix repeats a column.
                return None;
            }
            self.lags[0] = lag as usize;
            lag += u32::from(stage.results > 0);
        }
        let mut prefetched = [self.places[0]; PREFETCHED];
        if self.policy.is_far {
            self.bypassing = self.policy.bypassing(&self.places, self.isa, self.lanes);
            self.policy.choose_prefetched(
                &self.places,
                self.columns,
                self.bypassing,
                &mut prefetched,
            );
        }
        for place in prefetched {
            self.places.push(place);
        }
        Some(())
    }

    /// The offset of so many more bytes of the scratch.
    fn reserve(&mut self, bytes: usize) -> usize {
        let offset = self.temporary_bytes;
        self.temporary_bytes += bytes.next_multiple_of(CACHE_LINE);
        offset
    }

    /// The elements in a row of the scratch.
    pub fn padded_width(&self) -> usize {
        self.columns.max(self.lanes).next_multiple_of(REGISTER_LANES)
    }
}
