//! A fold as formulas, for a back end that compiles its kernels at run time.

use super::fold::{Fold, Reducer};
use super::slots::{DTypes, Sink, Slots, Source};
use crate::engine::capture::Capture;
use crate::engine::node::Evaluator;
use std::any::TypeId;
use std::hash::{Hash, Hasher};
use tensor_ir::formula::{self, Output, Recorder, StepId};
use tensor_ir::{Formula, Machine, Type};

/// A [`Reducer`], without its type.
pub struct Erased {
    /// What tells it from the others.
    pub id: TypeId,
    /// Records its methods.
    pub stages: fn() -> Stages,
    /// The type of each slot of its state.
    pub slots: DTypes,
    /// [`Reducer::IS_INDEXED`].
    pub is_indexed: bool,
}

impl Erased {
    /// That of `R`.
    pub fn of<R: Reducer>() -> Self {
        let (id, slots) = (TypeId::of::<R>(), R::State::dtypes());
        Self { id, stages: Stages::of::<R>, slots, is_indexed: R::IS_INDEXED }
    }
}

impl Hash for Erased {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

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
    fn of<R: Reducer>() -> Self {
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

impl<'n> Capture<'n> {
    /// Records a fold's values, as the outputs with their positions.
    pub fn of_fold<F: Fold>(fold: &'n F) -> Self {
        Self::record(true, |recorder| {
            <F::Reducer as Reducer>::Input::write(fold.values(recorder), &mut Stores(recorder, 0));
        })
    }
}

struct Stores<'m, M>(&'m M, usize);

impl<'n, M: Evaluator<'n>> Sink<M::Reg> for Stores<'_, M> {
    fn put<T: Type>(&mut self, value: M::Reg) {
        self.0.store::<T>(self.1, value);
        self.1 += 1;
    }
}
