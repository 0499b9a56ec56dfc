//! The evaluator that runs one stage of a pass.
//!
//! Every stage walks the whole node. The bookkeeping is the same for each pass, so the optimiser folds
//! it away, and leaves a stage only its own operations, loads and stores.

use crate::cpu::pass::Pass;
use crate::cpu::scratch::Line;
use crate::engine::node::{Evaluator, LONG_WAIT, is_long};
use crate::engine::raw::RawView;
use std::any::Any;
use std::cell::Cell;
use tensor_ir::lanes::Simd;
use tensor_ir::op::Op;
use tensor_ir::{Machine, Type};

/// The stages that have a value.
#[derive(Clone, Copy, PartialEq)]
enum Home {
    /// All, because it is the same for every element.
    Uniform,
    /// All, because no store changes an input.
    Input,
    /// One, in which it ends a chain of this cost.
    Stage(usize, u32),
}

/// A register, which means nothing outside its home.
#[derive(Clone, Copy)]
pub struct Placed<R>(R, Home);

/// Evaluates one stage of a pass. Unless it `RUNS`, it only measures, and no operation is compiled.
pub struct Stage<S, const RUNS: bool> {
    pass: Pass<S>,
    stage: usize,
    last: usize,
    room: *mut u8,
    /// The stage that the walk has reached.
    reached: Cell<usize>,
    /// The bytes of the room that it has assigned.
    handed: Cell<usize>,
}

impl<S: Simd, const RUNS: bool> Stage<S, RUNS> {
    /// Stage `last` takes whatever is left.
    ///
    /// # Safety
    /// As [`Pass::new`]. If `stage` is at most `last`, `room` holds the bytes that a walk
    /// [measures](Self::measures), and is as the earlier stages of this pass left it.
    #[inline(always)]
    pub unsafe fn new(pass: Pass<S>, stage: usize, last: usize, room: *mut u8) -> Self {
        Self { pass, stage, last, room, reached: Cell::new(0), handed: Cell::new(0) }
    }

    /// After a walk, the last stage that it reached, and the bytes that the stages hand over.
    #[inline(always)]
    pub fn measures(&self) -> (usize, usize) {
        (self.reached.get(), self.handed.get())
    }

    #[inline(always)]
    fn is_reached(&self) -> bool {
        self.reached.get() == self.stage
    }

    /// The cost of the chain that a value ends in the stage that was reached.
    #[inline(always)]
    fn chain(&self, Placed(_, home): Placed<S::Reg>) -> u32 {
        match home {
            Home::Stage(stage, cost) if stage == self.reached.get() => cost,
            _ => 0,
        }
    }

    #[inline(always)]
    fn here(&self, value: S::Reg, chain: u32) -> Placed<S::Reg> {
        Placed(value, Home::Stage(self.reached.get(), chain))
    }

    /// Brings a `T` to the stage that was reached. Its own stage stores it, and that one loads it.
    #[inline(always)]
    fn fetch<T: Type>(&self, Placed(value, home): Placed<S::Reg>) -> S::Reg {
        let Home::Stage(stage, _) = home else { return value };
        if stage == self.reached.get() {
            return value;
        }
        let place = self.room.wrapping_add(self.handed.get()).cast::<T::Register>();
        let bytes = S::LANES * size_of::<T::Register>();
        self.handed.set(self.handed.get() + bytes.next_multiple_of(size_of::<Line>()));
        // SAFETY: each walk of a node assigns the same places, which the room has (`Stage::new`).
        unsafe {
            if stage == self.stage {
                self.pass.put(place, value);
            }
            if self.is_reached() { self.pass.get(place) } else { value }
        }
    }

    /// Fetches argument `K` of an operation on `T`s, if it takes so many.
    #[inline(always)]
    fn argument<O: Op, T: Type, const K: usize>(&self, value: Placed<S::Reg>) -> S::Reg {
        if const { K >= O::CODE.signature().args.len() } {
            value.0
        } else if const { K < O::CODE.signature().args.len() && O::CODE.signature().args[K].is_some() }
        {
            self.fetch::<i32>(value)
        } else {
            self.fetch::<T>(value)
        }
    }
}

impl<S: Simd, const RUNS: bool> Machine for Stage<S, RUNS> {
    type Reg = Placed<S::Reg>;

    #[inline(always)]
    fn literal<T: Type>(&self, word: u64) -> Self::Reg {
        Placed(self.pass.literal::<T>(word), Home::Uniform)
    }

    #[inline(always)]
    fn op<O: Op, T: Type>(&self, args: &[Self::Reg]) -> Self::Reg {
        // Arguments that it does not take stand for its first.
        let (a, b, c) = (args[0], args[1 % args.len()], args[2 % args.len()]);
        let is_uniform = a.1 == Home::Uniform && b.1 == Home::Uniform && c.1 == Home::Uniform;
        let mut chain = self.chain(a).max(self.chain(b)).max(self.chain(c));
        if const { is_long(O::CODE) } && chain >= LONG_WAIT && self.reached.get() < self.last {
            self.reached.set(self.reached.get() + 1);
            chain = 0;
        }
        let values =
            [self.argument::<O, T, 0>(a), self.argument::<O, T, 1>(b), self.argument::<O, T, 2>(c)];
        let value = if const { RUNS } && (is_uniform || self.is_reached()) {
            self.pass.op::<O, T>(&values[..args.len()])
        } else {
            a.0
        };
        let cost = const { O::CODE.signature().cost };
        if is_uniform { Placed(value, Home::Uniform) } else { self.here(value, chain + cost) }
    }

    #[inline(always)]
    fn select<T: Type>(&self, mask: Self::Reg, yes: Self::Reg, no: Self::Reg) -> Self::Reg {
        let chain = self.chain(mask).max(self.chain(yes)).max(self.chain(no));
        let (mask, yes, no) = (self.fetch::<bool>(mask), self.fetch::<T>(yes), self.fetch::<T>(no));
        self.here(
            if self.is_reached() { self.pass.select::<T>(mask, yes, no) } else { no },
            chain + 1,
        )
    }

    #[inline(always)]
    fn cast<From: Type, To: Type>(&self, value: Self::Reg) -> Self::Reg {
        let cast = self.pass.cast::<From, To>(self.fetch::<From>(value));
        if value.1 == Home::Uniform {
            Placed(cast, Home::Uniform)
        } else {
            self.here(cast, self.chain(value))
        }
    }
}

impl<'n, S: Simd, const RUNS: bool> Evaluator<'n> for Stage<S, RUNS> {
    #[inline(always)]
    fn load<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> Self::Reg {
        Placed(self.pass.load::<T>(view, device), Home::Input)
    }

    #[inline(always)]
    fn load_column<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> Self::Reg {
        Placed(self.pass.load_column::<T>(view, device), Home::Input)
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> Self::Reg {
        Placed(self.pass.scalar::<T>(word), Home::Uniform)
    }

    /// Every stage tells its pass, so that the one which stores knows that the output was read.
    #[inline(always)]
    fn old<T: Type>(&self, output: usize) -> Self::Reg {
        self.here(self.pass.old::<T>(output), 0)
    }

    #[inline(always)]
    fn store<T: Type>(&self, output: usize, value: Self::Reg) {
        let value = self.fetch::<T>(value);
        if self.is_reached() {
            self.pass.store::<T>(output, value);
        }
    }

    #[inline(always)]
    fn store_half<From: Type, T: Type>(&self, output: usize, value: Self::Reg) -> Self::Reg {
        let value = self.fetch::<From>(value);
        self.here(
            if self.is_reached() { self.pass.store_half::<From, T>(output, value) } else { value },
            0,
        )
    }

    fn host<A: Type, B: Type, F: Fn(A) -> B>(&self, _: &'n F, _: Self::Reg) -> Self::Reg {
        unreachable!("a formula with a closure has no stages")
    }
}
