//! A fold as formulas, for a back end that compiles its kernels at run time.

use crate::device::fold::{Fold, Reducer};
use crate::device::slots::{DTypes, Sink, Slots, Source};
use crate::engine::node::Evaluator;
use crate::engine::nodes::node;
use tensor_ir::formula::{self, Output, Recorder, StepId};
use tensor_ir::{Formula, Machine, Type};

/// The methods of a [`Reducer`]. The inputs of each are the slots of its arguments, in order.
///
/// The declared types are those of a closed state, which a run's slots need not have.
#[allow(missing_docs)]
pub struct Stages {
    pub identity: Formula,
    pub begin: Formula,
    pub accumulate: Formula,
    pub close: Formula,
    pub merge: Formula,
    pub finish: Formula,
}

impl Stages {
    /// Records those of `R`.
    pub fn of<R: Reducer>() -> Self {
        let state = arguments::<R::State>;
        let value = arguments::<R::Input>;
        Self {
            identity: record::<R::State>(R::identity),
            begin: record::<R::State>(|m| R::begin(m, value(m))),
            accumulate: record::<R::State>(|m| {
                R::accumulate(m, state(m), value(m), arguments::<i32>(m))
            }),
            close: record::<R::State>(|m| {
                R::close(m, state(m), arguments::<i64>(m), arguments::<i64>(m))
            }),
            merge: record::<R::State>(|m| R::merge(m, state(m), state(m))),
            finish: record::<R::Output>(|m| R::finish(m, state(m), arguments::<R::Output>(m))),
        }
    }

    /// The type of each slot of `R`'s state.
    pub fn slots<R: Reducer>() -> DTypes {
        R::State::dtypes()
    }
}

fn arguments<S: Slots>(mut recorder: &Recorder) -> S::Of<StepId> {
    S::read(&mut recorder)
}

fn record<S: Slots>(stage: impl FnOnce(&Recorder) -> S::Of<StepId>) -> Formula {
    let (recorder, mut outputs) = (Recorder::default(), Vec::new());
    S::write(stage(&recorder), &mut outputs);
    recorder.finish(outputs)
}

impl Source<StepId> for &Recorder {
    fn take<T: Type>(&mut self) -> StepId {
        self.input(T::DTYPE, formula::Source::Scalar)
    }

    fn absent(&mut self) -> StepId {
        self.literal::<f64>(0)
    }
}

impl Sink<StepId> for Vec<Output> {
    fn put<T: Type>(&mut self, value: StepId) {
        self.push(Output { dtype: T::DTYPE, value });
    }
}

/// A node that stores each of a fold's values to the output with its position.
#[derive(Clone, Copy)]
pub struct Values<F>(pub F);

node! {
    [F: Fold] Values<F>, F::FACTS,
    |self, machine, scope| {
        <F::Reducer as Reducer>::Input::write(self.0.values(machine), &mut Stores(machine, 0));
        ().run(machine, scope)
    }
}

struct Stores<'m, M>(&'m M, usize);

impl<'n, M: Evaluator<'n>> Sink<M::Reg> for Stores<'_, M> {
    fn put<T: Type>(&mut self, value: M::Reg) {
        self.0.store::<T>(self.1, value);
        self.1 += 1;
    }
}
