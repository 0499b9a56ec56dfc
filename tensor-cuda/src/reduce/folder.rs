//! How one thread folds its share of some values: in runs, whose states it merges.

use tensor_core::reduce::backend::Stages;
use tensor_ir::Formula;
use tensor_ir::ptx::{Kernel, Ty, Value, Var};

/// The most values that a thread accumulates one after another.
pub const RUN: usize = 32;
/// A thread merges at most [`RUN`] runs, so that error grows slowly.
pub const MOST_SHARE: usize = RUN * RUN;

pub type Values<'k> = Vec<Value<'k>>;
/// Given the number of a value, gives it and the rest of its pack.
pub type Read<'k, 'r> = dyn Fn(Value<'k>) -> Vec<Values<'k>> + 'r;
/// Values, each with whether it exists.
pub type Batch<'k> = Vec<(Value<'k>, Values<'k>)>;

/// Whether a formula leaves enough registers to have several loads in flight.
pub fn is_short(formula: &Formula) -> bool {
    formula.steps.len() <= 16
}

pub struct Folder<'k, 's> {
    pub k: &'k Kernel,
    pub stages: &'s Stages,
    /// The expression, unless the values are states.
    pub source: Option<&'k Formula>,
    /// The threads in a team, which is how far apart one thread's packs are.
    pub team: Value<'k>,
    /// The values in a pack.
    pub lanes: usize,
}

impl<'k> Folder<'k, '_> {
    pub fn apply(&self, stage: &Formula, arguments: &[&[Value<'k>]]) -> Values<'k> {
        self.k.formula(stage, &arguments.concat(), &[])
    }

    pub fn variables(&self, values: Values<'k>) -> Vec<Var<'k>> {
        values.into_iter().map(|value| self.k.var(value)).collect()
    }

    /// One thread's state for its values from `first` and below `end`.
    pub fn fold(&self, first: Value<'k>, end: Value<'k>, read: &Read<'k, '_>) -> Vec<Var<'k>> {
        let Self { k, stages, source, team, lanes } = *self;
        // Several loads in flight hide their latency, unless the formula needs the registers.
        let packs = if source.is_some_and(is_short) { (4 / lanes).max(2) } else { 1 };
        let total = self.variables(self.apply(&stages.identity, &[]));
        k.for_(first, end, team * RUN, |start| {
            let zeros = |formula: &Formula| -> Values<'k> {
                formula.outputs.iter().map(|output| k.literal(output.dtype, 0)).collect()
            };
            let run = self.variables(match source {
                Some(formula) => self.apply(&stages.begin, &[&zeros(formula)]),
                None => self.apply(&stages.identity, &[]),
            });
            let step = k.var(k.constant(Ty::I32, 0));
            k.for_(start, (start + team * RUN).min(end), team * (packs * lanes), |index| {
                let mut batch = Vec::new();
                for ahead in 0..packs {
                    let at = index + team * (ahead * lanes);
                    let exists = at.lt(end) | (ahead == 0);
                    batch.extend(
                        read(exists.select(at, index)).into_iter().map(|values| (exists, values)),
                    );
                }
                let (mut state, first_step) = (get(&run), step.get());
                if source.is_some() {
                    let begun = self.apply(&stages.begin, &[&batch[0].1]);
                    state = select(first_step.eq(0), &begun, &state);
                }
                set(&run, self.extend(state, first_step, &batch));
                step.set(first_step + batch.len());
            });
            let closed = if source.is_some() { self.close(&get(&run), start) } else { get(&run) };
            set(&total, self.apply(&stages.merge, &[&get(&total), &closed]));
        });
        total
    }

    /// As [`fold`](Self::fold), for at most one run of an expression's values that are at hand.
    pub fn fold_batch(&self, first: Value<'k>, batch: &Batch<'k>) -> Values<'k> {
        let (has_any, leading) = &batch[0];
        let begun = self.apply(&self.stages.begin, &[leading]);
        let run = self.extend(begun, self.k.constant(Ty::I32, 0), batch);
        select(*has_any, &self.close(&run, first), &self.apply(&self.stages.identity, &[]))
    }

    /// Adds a batch to a run that has `steps` values.
    fn extend(&self, mut run: Values<'k>, steps: Value<'k>, batch: &Batch<'k>) -> Values<'k> {
        for (ahead, (exists, values)) in batch.iter().enumerate() {
            let next = match self.source {
                Some(_) => self.apply(&self.stages.accumulate, &[&run, values, &[steps + ahead]]),
                None => self.apply(&self.stages.merge, &[&run, values]),
            };
            run = select(*exists, &next, &run);
        }
        run
    }

    fn close(&self, run: &[Value<'k>], first: Value<'k>) -> Values<'k> {
        self.apply(&self.stages.close, &[run, &[first.to(Ty::I64), self.team.to(Ty::I64)]])
    }
}

pub fn get<'k>(variables: &[Var<'k>]) -> Values<'k> {
    variables.iter().map(|variable| variable.get()).collect()
}

pub fn set<'k>(variables: &[Var<'k>], values: Values<'k>) {
    variables.iter().zip(values).for_each(|(variable, value)| variable.set(value));
}

fn select<'k>(mask: Value<'k>, yes: &[Value<'k>], no: &[Value<'k>]) -> Values<'k> {
    yes.iter().zip(no).map(|(&yes, &no)| mask.select(yes, no)).collect()
}
