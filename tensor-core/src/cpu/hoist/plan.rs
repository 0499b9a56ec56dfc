//! Chooses the operations that leave the loop of a job, and the blocks in which their values fit.

use super::detour::MARGIN;
use super::record::{MOST_STEPS, Outline, Recording, Source, Step};
use crate::MAX_RANK;
use crate::cpu::pool;
use crate::engine::raw::RawView;

/// Each array of values is padded to a multiple of so many, which is whole registers and cache lines.
pub const PADDING: usize = 64;
/// Roughly, the nanoseconds that it takes to start a block, and then each of its steps.
const BLOCK_NANOSECONDS: usize = 480;
const STEP_NANOSECONDS: usize = 35;
/// Roughly, the instructions that it takes to bring a value to a loop, and to bring it there and back.
const LOAD_COST: u32 = 2;
const TRIP_COST: u32 = 5;

/// The members of a set of bits, from the lowest.
pub fn members(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let member = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        member
    })
}

/// About the fewest elements of a job that repay its [`Plan`].
#[inline]
pub fn least_len(outline: &Outline) -> usize {
    let nanoseconds = BLOCK_NANOSECONDS + STEP_NANOSECONDS * outline.len;
    let margin = if outline.long == 0 { MARGIN } else { 0 };
    pool::elements_in(nanoseconds, outline.cost.saturating_sub(LOAD_COST + margin))
}

/// What becomes of each step. A *slot* is an array in the room.
pub struct Plan<'a> {
    pub steps: &'a [Step],
    /// For each step, a bit for each axis along which it varies.
    axes: [u8; MOST_STEPS],
    /// For each step, itself and all that it depends on.
    needs: [u64; MOST_STEPS],
    /// The steps whose values the loop is given.
    pub given: u64,
    /// The steps that the loop still computes or loads, if it is not given them.
    pub kept: u64,
    /// The shape of a whole block.
    pub block: [usize; MAX_RANK],
    pub slot_bytes: usize,
    /// The bytes of all the slots.
    pub bytes: usize,
    /// Roughly, the instructions that the loop saves for each element.
    pub saved: u32,
    /// Roughly, the nanoseconds that a block takes before its loop.
    delay: usize,
}

impl<'a> Plan<'a> {
    /// One that hoists nothing yet.
    #[inline(always)]
    pub fn new(Recording { steps, outline }: Recording<'a>) -> Self {
        Self {
            steps,
            axes: [0; _],
            needs: [0; _],
            given: 0,
            kept: outline.wanted,
            block: [1; _],
            slot_bytes: 0,
            bytes: 0,
            saved: 0,
            delay: 0,
        }
    }

    /// Says whether it pays, for inputs that broadcast to a shape that is not empty, and so many bytes of `room`.
    /// It fills `self`, which is too large to return cheaply.
    pub fn build(&mut self, inputs: &[&RawView], shape: &[usize], room: usize) -> bool {
        self.block = std::array::from_fn(|axis| shape.get(axis).copied().unwrap_or(1));
        self.trace(inputs, shape);
        self.choose(shape.iter().product());
        if self.given == 0 || self.cut(room).is_none() {
            return false;
        }
        let nanoseconds = |given: usize| {
            let add =
                |(steps, cost), id: usize| (steps + 1, cost + self.steps[id].cost_with(TRIP_COST));
            let (steps, cost) = members(self.needs[given]).fold((0, 0), add);
            STEP_NANOSECONDS * steps + pool::estimate(self.len(given), cost)
        };
        self.delay = BLOCK_NANOSECONDS + members(self.given).map(nanoseconds).sum::<usize>();
        self.pays(0, 1)
    }

    fn trace(&mut self, inputs: &[&RawView], shape: &[usize]) {
        for (id, step) in self.steps.iter().enumerate() {
            self.needs[id] = 1 << id;
            match step.source {
                Source::Input(position) => {
                    let layout = &inputs[usize::from(position)].layout;
                    for (axis, &len) in shape.iter().enumerate() {
                        let varies = len > 1 && layout.broadcast_stride(axis, shape.len()) != 0;
                        self.axes[id] |= u8::from(varies) << axis;
                    }
                }
                Source::Constant(_) => {}
                Source::Applied(_, args) => {
                    for arg in args.map(usize::from) {
                        self.axes[id] |= self.axes[arg];
                        self.needs[id] |= self.needs[arg];
                    }
                }
            }
        }
    }

    /// Goes back from what the loop wants, as far as the last costly steps that repeat.
    fn choose(&mut self, len: usize) {
        for (id, step) in self.steps.iter().enumerate().rev() {
            match step.source {
                _ if self.kept >> id & 1 == 0 => {}
                _ if step.number.is_some() && self.len(id) < len => {
                    (self.given, self.kept) = (self.given | 1 << id, self.kept ^ 1 << id);
                }
                Source::Applied(_, [a, b, c]) => self.kept |= 1 << a | 1 << b | 1 << c,
                _ => {}
            }
            if step.number.is_some() && self.kept >> id & 1 == 0 {
                self.saved += step.cost_with(0);
            }
        }
    }

    /// The given steps, and all that they depend on.
    fn computed(&self) -> u64 {
        members(self.given).fold(0, |all, id| all | self.needs[id])
    }

    /// Halves the block until its values fit the room, along the outermost axis of the most numerous.
    fn cut(&mut self, room: usize) -> Option<()> {
        let mut slots = 0;
        self.schedule(|_, slot, _| slots = slots.max(slot + 1));
        let size = members(self.computed()).map(|id| self.steps[id].dtype.size()).max()?;
        let most = room / slots / size / PADDING * PADDING;
        loop {
            let largest = members(self.given).max_by_key(|&id| self.len(id))?;
            if self.len(largest) <= most {
                self.slot_bytes = self.len(largest).next_multiple_of(PADDING) * size;
                self.bytes = slots * self.slot_bytes;
                return Some(());
            }
            let axis = members(self.axes[largest].into()).find(|&axis| self.block[axis] > 1)?;
            let half = self.block[axis].div_ceil(2);
            // Whole passes leave a row no ragged end.
            self.block[axis] =
                if half > 2 * PADDING { half.next_multiple_of(PADDING) } else { half };
        }
    }

    /// Whether a whole block takes less time so, if its loop takes so many `more` instructions for each element
    /// and is shared by so many `threads`.
    pub fn pays(&self, more: u32, threads: usize) -> bool {
        let saved = self.saved.saturating_sub(LOAD_COST + more);
        pool::estimate(self.block.iter().product(), saved) > self.delay * threads
    }

    /// Leaves the loop the inputs that no value depends on, which only give a job its shape and its order.
    pub fn keep_unread_inputs(&mut self) {
        let read = self.computed();
        for (id, step) in self.steps.iter().enumerate() {
            self.kept |= u64::from(matches!(step.source, Source::Input(_))) << id & !read;
        }
    }

    /// Whether each given value has the strides of all its inputs, other than those of one element.
    pub fn keeps_strides(&self, inputs: &[&RawView]) -> bool {
        members(self.given).all(|given| {
            members(self.needs[given]).all(|id| match self.steps[id].source {
                Source::Input(position) if self.axes[id] != 0 => {
                    self.axes[id] == self.axes[given]
                        && inputs[usize::from(position)].layout.is_row_major()
                }
                _ => true,
            })
        })
    }

    /// The shape of the values that a step has in a block of this shape.
    pub fn shape_of(&self, id: usize, block: &[usize; MAX_RANK]) -> [usize; MAX_RANK] {
        std::array::from_fn(|axis| if self.axes[id] >> axis & 1 == 1 { block[axis] } else { 1 })
    }

    fn len(&self, id: usize) -> usize {
        members(self.axes[id].into()).map(|axis| self.block[axis]).product()
    }

    /// Visits the steps that each given one needs, in order and ending with itself. `visit` has that
    /// given step and the one to compute, the slot for its values, and the slot of each earlier step.
    pub fn schedule(&self, mut visit: impl FnMut([usize; 2], usize, &[u8; MOST_STEPS])) {
        let (mut slots, mut taken) = ([0; MOST_STEPS], 0u64);
        for given in members(self.given) {
            let needs = self.needs[given];
            let args = |id: usize| match self.steps[id].source {
                Source::Applied(_, [a, b, c]) => 1u64 << a | 1 << b | 1 << c,
                _ => 0,
            };
            for id in members(needs) {
                let later = members(needs >> id >> 1).fold(0, |all, k| all | args(id + 1 + k));
                let slots_of = |steps: u64| members(steps).fold(0, |all, k| all | 1 << slots[k]);
                let (spent, size) = (args(id) & !later, self.steps[id].dtype.size());
                // Larger elements would overwrite those that are still to be read.
                let same = members(spent).find(|&arg| self.steps[arg].dtype.size() == size);
                let slot = same.map_or(taken.trailing_ones() as usize, |arg| slots[arg].into());
                taken = taken & !slots_of(spent) | 1 << slot;
                visit([given, id], slot, &slots);
                slots[id] = slot as u8;
            }
        }
    }
}
