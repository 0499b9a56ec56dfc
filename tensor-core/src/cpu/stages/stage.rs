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
use tensor_ir::op::{Op, OpCode};
use tensor_ir::{DType, Machine, Type};

/// Where a value is. It is plain numbers, because each branch on it would cost time to compile.
#[derive(Clone, Copy)]
struct Home {
    /// The one stage that has it, or [`INPUT`] or [`UNIFORM`], which all have.
    stage: u32,
    /// The cost of the chain that it ends there.
    chain: u32,
    /// Which step made it.
    step: u32,
}

/// No store changes an input before its last use, so each stage loads its own.
const INPUT: Home = Home { stage: u32::MAX - 1, chain: 0, step: 0 };
/// The same for every element.
const UNIFORM: Home = Home { stage: u32::MAX, chain: 0, step: 0 };

/// A register, which means nothing outside its home.
#[derive(Clone, Copy)]
pub struct Placed<R>(R, Home);

/// What a walk has passed.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    /// The stage that it has reached.
    pub reached: u32,
    /// The bytes of the room that it has assigned.
    pub handed: usize,
    /// The steps that it has taken.
    steps: u32,
    /// For each of the first steps, a byte: the lines of the room up to the end of its value, or 0 if
    /// that was not handed over. Walks that need more lines only measure.
    ends: u128,
}

/// Evaluates one stage of a pass. Unless it `RUNS`, it only measures, and no operation is compiled.
pub struct Stage<S, const RUNS: bool> {
    pass: Pass<S>,
    stage: u32,
    last: u32,
    room: *mut u8,
    pub progress: Cell<Progress>,
}

impl<S: Simd, const RUNS: bool> Stage<S, RUNS> {
    /// Stage `last` takes whatever is left.
    ///
    /// # Safety
    /// As [`Pass::new`]. If it `RUNS`, `room` holds the bytes that a whole walk assigns, and is as the
    /// earlier stages of this pass left it.
    #[inline(always)]
    pub unsafe fn new(pass: Pass<S>, stage: u32, last: u32, room: *mut u8) -> Self {
        Self { pass, stage, last, room, progress: Cell::default() }
    }

    #[inline(always)]
    fn is_reached(&self) -> bool {
        self.progress.get().reached == self.stage
    }

    /// The home of what a step of this cost makes from values with these. It may start a stage.
    #[inline(always)]
    fn advance(&self, homes: [Home; 3], cost: u32, is_long: bool) -> Home {
        let mut progress = self.progress.get();
        let home = progress.advance(homes, cost, is_long && progress.reached < self.last);
        self.progress.set(progress);
        home
    }

    /// Brings a `T` to the stage that was reached. Its own stage stores it, and that one loads it.
    #[inline(always)]
    fn fetch<T: Type>(&self, value: &mut S::Reg, home: Home) {
        let mut progress = self.progress.get();
        let (reached, crosses) = (progress.reached, home.stage < progress.reached);
        let lines = const { (S::LANES * size_of::<T::Register>()).div_ceil(size_of::<Line>()) };
        let handed = progress.place(home.step, usize::from(crosses) * lines);
        self.progress.set(progress);
        if const { RUNS } {
            let place = self.room.wrapping_add(handed).cast::<T::Register>();
            // SAFETY: each walk of a node assigns the same places, which the room has (`Stage::new`).
            unsafe {
                if crosses & (home.stage == self.stage) {
                    self.pass.put(place, *value);
                } else if crosses & (reached == self.stage) {
                    *value = self.pass.get(place);
                }
            }
        }
    }
}

impl Progress {
    #[inline]
    fn advance(&mut self, homes: [Home; 3], cost: u32, may_cut: bool) -> Home {
        let chain_of = |home: Home| u32::from(home.stage == self.reached) * home.chain;
        let chain = chain_of(homes[0]).max(chain_of(homes[1])).max(chain_of(homes[2]));
        let cuts = may_cut & (chain >= LONG_WAIT);
        self.reached += u32::from(cuts);
        self.steps += 1;
        let is_uniform = homes[0].stage & homes[1].stage & homes[2].stage == UNIFORM.stage;
        if is_uniform {
            UNIFORM
        } else {
            Home { stage: self.reached, chain: u32::from(!cuts) * chain + cost, step: self.steps }
        }
    }

    /// The offset in the room of the value of a step, which takes so many lines. One that is used again
    /// mostly keeps its place.
    #[inline]
    fn place(&mut self, step: u32, lines: usize) -> usize {
        let mut end = usize::from(self.ends.unbounded_shr(8 * step) as u8);
        if end == 0 {
            self.handed += lines * size_of::<Line>();
            end = self.handed / size_of::<Line>();
            self.ends |= u128::from(end as u8 * u8::from(lines > 0)).unbounded_shl(8 * step);
        }
        end.saturating_sub(lines) * size_of::<Line>()
    }
}

/// Whether an argument of an operation is an `i32`, rather than of its element type.
const fn is_i32(code: OpCode, argument: usize) -> bool {
    match code.signature().args.split_at_checked(argument) {
        Some((_, [Some(DType::I32), ..])) => true,
        Some((_, [Some(_), ..])) => panic!("a stage cannot hand over an argument of this type"),
        _ => false,
    }
}

// Other stages compute on whatever their registers hold, and the optimiser drops that. A long operation
// has a branch for rare inputs, which it would keep.
impl<S: Simd, const RUNS: bool> Machine for Stage<S, RUNS> {
    type Reg = Placed<S::Reg>;

    #[inline(always)]
    fn literal<T: Type>(&self, word: u64) -> Self::Reg {
        Placed(self.pass.literal::<T>(word), UNIFORM)
    }

    #[inline(always)]
    fn op<O: Op, T: Type>(&self, args: &[Self::Reg]) -> Self::Reg {
        let homes = [args[0].1, args[1 % args.len()].1, args[2 % args.len()].1];
        let home =
            self.advance(homes, const { O::CODE.signature().cost }, const { is_long::<O, T>() });
        macro_rules! apply {
            ($($k:literal)*) => {{
                let mut values = [$(args[$k].0),*];
                $(if const { is_i32(O::CODE, $k) } {
                    self.fetch::<i32>(&mut values[$k], homes[$k]);
                } else {
                    self.fetch::<T>(&mut values[$k], homes[$k]);
                })*
                if const { RUNS }
                    && (const { !is_long::<O, T>() } || home.stage == self.stage || home.stage == UNIFORM.stage)
                {
                    Placed(self.pass.op::<O, T>(&values), home)
                } else {
                    self.pass.next_op::<O, T>();
                    Placed(values[0], home)
                }
            }};
        }
        if const { O::CODE.signature().args.len() == 1 } {
            apply!(0)
        } else if const { O::CODE.signature().args.len() == 2 } {
            apply!(0 1)
        } else {
            apply!(0 1 2)
        }
    }

    #[inline(always)]
    fn select<T: Type>(
        &self,
        mut mask: Self::Reg,
        mut yes: Self::Reg,
        mut no: Self::Reg,
    ) -> Self::Reg {
        let home = self.advance([mask.1, yes.1, no.1], 1, false);
        self.fetch::<bool>(&mut mask.0, mask.1);
        self.fetch::<T>(&mut yes.0, yes.1);
        self.fetch::<T>(&mut no.0, no.1);
        Placed(self.pass.select::<T>(mask.0, yes.0, no.0), home)
    }

    #[inline(always)]
    fn cast<From: Type, To: Type>(&self, Placed(mut value, home): Self::Reg) -> Self::Reg {
        self.fetch::<From>(&mut value, home);
        Placed(self.pass.cast::<From, To>(value), self.advance([home; 3], 0, false))
    }
}

impl<'n, S: Simd, const RUNS: bool> Evaluator<'n> for Stage<S, RUNS> {
    #[inline(always)]
    fn load<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> Self::Reg {
        Placed(self.pass.load::<T>(view, device), INPUT)
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> Self::Reg {
        Placed(self.pass.scalar::<T>(word), UNIFORM)
    }

    /// Every stage tells its pass, so that the one which stores knows that the output was read.
    #[inline(always)]
    fn old<T: Type>(&self, output: usize) -> Self::Reg {
        Placed(self.pass.old::<T>(output), self.advance([INPUT; 3], 0, false))
    }

    #[inline(always)]
    fn store<T: Type>(&self, output: usize, Placed(mut value, home): Self::Reg) {
        self.fetch::<T>(&mut value, home);
        if const { RUNS } && self.is_reached() {
            self.pass.store::<T>(output, value);
        }
    }

    #[inline(always)]
    fn store_half<From: Type, T: Type>(
        &self,
        output: usize,
        Placed(mut value, home): Self::Reg,
    ) -> Self::Reg {
        self.fetch::<From>(&mut value, home);
        if const { RUNS } && self.is_reached() {
            value = self.pass.store_half::<From, T>(output, value);
        }
        Placed(value, self.advance([INPUT; 3], 0, false))
    }

    fn host<A: Type, B: Type, F: Fn(A) -> B>(&self, _: &'n F, _: Self::Reg) -> Self::Reg {
        unreachable!("a formula with a closure has no stages")
    }
}
