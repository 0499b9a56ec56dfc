//! Records a program whose types are known as the [`Formula`] that its node computes.
//!
//! The inputs are [`Program::loads`], which is the order in which the node presents its operands.

use crate::program::{Kind, Program};
use std::cell::RefCell;
use std::collections::HashMap;
use tensor_ir::derivative::{Dual, DualReg};
use tensor_ir::formula::{Output, Recorder, Source, Step, StepId};
use tensor_ir::op::{Op, Visitor};
use tensor_ir::{DType, Formula, Machine, with_type};

/// `source` tells where the operand with an index comes from.
pub fn record(program: &Program, dtypes: &[DType], source: impl Fn(usize) -> Source) -> Formula {
    let (tape, loads) = (Tape::default(), program.loads());
    let mut entries: Vec<EntryId> = Vec::new();
    for (id, value) in program.values.iter().enumerate() {
        let dtype = dtypes[id];
        let mut args = [0; 3];
        args.iter_mut().zip(value.kind.args()).for_each(|(arg, &value)| *arg = entries[value]);
        entries.push(match value.kind {
            Kind::Read(operand) => {
                tape.step(Step::Input(program.load_of(&loads, id, operand).expect("it is loaded")))
            }
            Kind::Old(output) => tape.step(Step::Old(output)),
            Kind::Literal(literal) => {
                tape.step(Step::Literal(dtype, literal.word(dtype).expect("it is in range")))
            }
            Kind::Call(code, ref values) => {
                tape.step(Step::Op { code, dtype: dtypes[values[0]], args })
            }
            Kind::Select(_) => {
                tape.step(Step::Select { dtype, mask: args[0], yes: args[1], no: args[2] })
            }
            Kind::Cast(from) => {
                tape.step(Step::Cast { from: dtypes[from], to: dtype, value: args[0] })
            }
            Kind::Named(_) => tape.push(Entry::Copy(args[0])),
            Kind::Grad(ref grad) => {
                let seeds = grad.seeds.iter().map(|&seed| (entries[seed], dtypes[seed]));
                tape.differentiate(entries[grad.of], dtype, seeds)
            }
            Kind::Map(..) | Kind::Apply(..) => unreachable!("functions are refused with the types"),
        });
    }

    let recorder = Recorder::default();
    for &(read, operand) in &loads {
        recorder.input(dtypes[read], source(operand));
    }
    let results = program.results();
    let mut steps = HashMap::new();
    for (id, entry) in tape.needed_by(results.iter().map(|&result| entries[result])) {
        let step = match entry {
            Entry::Copy(original) => steps[&original],
            Entry::Step(step) => recorder.step(renumbered(step, |arg| steps[&arg])),
        };
        steps.insert(id, step);
    }
    let output = |&result: &usize| Output { dtype: dtypes[result], value: steps[&entries[result]] };
    recorder.finish(results.iter().map(output).collect())
}

fn renumbered(mut step: Step, new: impl Fn(EntryId) -> StepId) -> Step {
    let args = match &mut step {
        Step::Input(_) | Step::Old(_) | Step::Literal(..) => vec![],
        Step::Op { code, args, .. } => args.iter_mut().take(code.signature().args.len()).collect(),
        Step::Select { mask, yes, no, .. } => vec![mask, yes, no],
        Step::Cast { value, .. } | Step::Host { value, .. } => vec![value],
    };
    args.into_iter().for_each(|arg| *arg = new(*arg));
    step
}

type EntryId = usize;

#[derive(Clone, Copy)]
enum Entry {
    /// A step whose arguments are entries.
    Step(Step),
    Copy(EntryId),
}

impl Entry {
    fn args(self) -> Vec<EntryId> {
        match self {
            Self::Step(step) => step.args().collect(),
            Self::Copy(original) => vec![original],
        }
    }
}

/// A recording in which equal steps stay apart: a derivative is by one name, not by all that
/// happen to have its value.
#[derive(Default)]
struct Tape(RefCell<Vec<Entry>>);

impl Tape {
    fn push(&self, entry: Entry) -> EntryId {
        let mut entries = self.0.borrow_mut();
        entries.push(entry);
        entries.len() - 1
    }

    fn step(&self, step: Step) -> EntryId {
        self.push(Entry::Step(step))
    }

    /// `results` and all that they read, in order.
    fn needed_by(&self, results: impl IntoIterator<Item = EntryId>) -> Vec<(EntryId, Entry)> {
        let entries = self.0.borrow();
        let mut is_needed = vec![false; entries.len()];
        results.into_iter().for_each(|result| is_needed[result] = true);
        for (id, entry) in entries.iter().enumerate().rev() {
            if is_needed[id] {
                entry.args().into_iter().for_each(|arg| is_needed[arg] = true);
            }
        }
        entries.iter().copied().enumerate().filter(|&(id, _)| is_needed[id]).collect()
    }

    /// Runs what lies between `seeds` and `of` again on dual numbers, as the node does.
    fn differentiate(
        &self,
        of: EntryId,
        dtype: DType,
        seeds: impl Iterator<Item = (EntryId, DType)>,
    ) -> EntryId {
        let dual = Dual(self);
        let seed = |(seed, dtype)| (seed, with_type!(dtype, T => dual.variable::<T>(seed)));
        let mut duals: HashMap<EntryId, DualReg<EntryId>> = seeds.map(seed).collect();
        for (id, entry) in self.needed_by([of]) {
            if duals.contains_key(&id) || !entry.args().iter().any(|arg| duals.contains_key(arg)) {
                continue;
            }
            let lift = |arg| duals.get(&arg).copied().unwrap_or(DualReg::constant(arg));
            let args: Vec<_> = entry.args().into_iter().map(lift).collect();
            let result = match entry {
                Entry::Copy(_) => args[0],
                Entry::Step(Step::Op { code, dtype, .. }) => {
                    code.visit(Replay(&dual, dtype, &args))
                }
                Entry::Step(Step::Select { dtype, .. }) => {
                    with_type!(dtype, T => dual.select::<T>(args[0], args[1], args[2]))
                }
                Entry::Step(Step::Cast { from, to, .. }) => {
                    with_type!(from, From => with_type!(to, To => dual.cast::<From, To>(args[0])))
                }
                Entry::Step(_) => unreachable!("no other step here has arguments"),
            };
            duals.insert(id, result);
        }
        let result = duals.get(&of).copied().unwrap_or(DualReg::constant(of));
        with_type!(dtype, T => dual.slope::<T>(result))
    }
}

/// An operation on dual numbers of a type.
struct Replay<'a>(&'a Dual<'a, Tape>, DType, &'a [DualReg<EntryId>]);

impl Visitor for Replay<'_> {
    type Output = DualReg<EntryId>;

    fn visit<O: Op>(self) -> Self::Output {
        let Self(dual, dtype, args) = self;
        // Only the two compute types have rules, and building the others would slow every user's
        // first build.
        match dtype.compute() {
            DType::F32 => dual.op::<O, f32>(args),
            DType::F64 => dual.op::<O, f64>(args),
            _ => {
                let values: Vec<_> = args.iter().map(|arg| arg.value).collect();
                DualReg::constant(dual.0.step(Step::op(O::CODE, dtype, &values)))
            }
        }
    }
}

tensor_ir::machine_of_steps!(Tape);
