//! What a device is asked to run: a [`Reducer`], and the expressions that feed it.

use super::slots::{Regs, Slots, for_each_tuple};
use crate::engine::node::{Evaluator, Facts};
use crate::engine::nodes::node;
use crate::engine::scope::Root;
use crate::{Element, Node};
use std::marker::PhantomData;
use tensor_ir::Machine;

/// A way to combine many values, written on whole operations so that every device shares it.
///
/// A device cuts the values into *runs*. It starts each with `begin`, feeds it in order of position
/// to `accumulate`, and ends it with `close`; until then the slots may hold whatever the reducer
/// likes. The states of runs are then merged, in any order and with any number of identities.
pub trait Reducer: 'static {
    /// What it takes for each element.
    type Input: Slots;
    /// What it knows of some elements.
    type State: Slots;
    /// Its results.
    type Output: Slots;

    /// The runs that the CPU interleaves along an axis, on every instruction set: 16 or 32.
    const LANES: usize;
    /// The most values in a run. It bounds the rounding error that grows linearly.
    const RUN: usize = 32;
    /// Roughly, the instructions of `accumulate`.
    const COST: u32;
    /// Whether `begin` uses its value.
    const PEEKS: bool = false;
    /// Whether `close` uses its positions.
    const IS_INDEXED: bool = false;
    /// Its name, if it has no result for no elements.
    const NEEDS_ELEMENTS: Option<&'static str> = None;

    /// The state of no elements.
    fn identity<M: Machine>(m: &M) -> Regs<Self::State, M>;

    /// An empty run, whose first value will be the one given, if it `PEEKS`.
    #[inline(always)]
    fn begin<M: Machine>(m: &M, _: Regs<Self::Input, M>) -> Regs<Self::State, M> {
        Self::identity(m)
    }

    /// Adds a value to a run. `step`, an `i32`, counts the values before it.
    fn accumulate<M: Machine>(
        m: &M,
        run: Regs<Self::State, M>,
        value: Regs<Self::Input, M>,
        step: M::Reg,
    ) -> Regs<Self::State, M>;

    /// The state of a run that has a value. Step `k` was at `i64` position `first + k * stride`.
    #[inline(always)]
    fn close<M: Machine>(
        _: &M,
        run: Regs<Self::State, M>,
        _first: M::Reg,
        _stride: M::Reg,
    ) -> Regs<Self::State, M> {
        run
    }

    /// The state of the elements of both.
    fn merge<M: Machine>(
        m: &M,
        a: Regs<Self::State, M>,
        b: Regs<Self::State, M>,
    ) -> Regs<Self::State, M>;

    /// The results. Each has an `f64` divisor: the number of elements, less any `ddof`.
    fn finish<M: Machine>(
        m: &M,
        state: Regs<Self::State, M>,
        divisors: Regs<Self::Output, M>,
    ) -> Regs<Self::Output, M>;
}

/// A reducer with its inputs. As a node, it makes the same loads as [`values`](Self::values).
pub trait Fold: Node {
    /// How the values are combined.
    type Reducer: Reducer;

    /// Computes the values of one element.
    fn values<'n, M: Evaluator<'n>>(&'n self, m: &M) -> Regs<<Self::Reducer as Reducer>::Input, M>;
}

/// Reducer `R` on one expression.
pub struct Single<R, N>(N, PhantomData<fn() -> R>);

impl<R, N> Single<R, N> {
    #[inline(always)]
    pub(crate) fn new(node: N) -> Self {
        Self(node, PhantomData)
    }
}

impl<R, N: Copy> Copy for Single<R, N> {}

impl<R, N: Copy> Clone for Single<R, N> {
    fn clone(&self) -> Self {
        *self
    }
}

node!([R, N: Node] Single<R, N>, N::FACTS, |self, machine, scope| self.0.run(machine, scope));

impl<T: Element, R: Reducer<Input = T>, N: Node> Fold for Single<R, N> {
    type Reducer = R;

    #[inline(always)]
    fn values<'n, M: Evaluator<'n>>(&'n self, m: &M) -> M::Reg {
        self.0.run(m, &Root)
    }
}

/// A tuple of folds that share one pass.
#[derive(Clone, Copy)]
pub struct Joint<F>(pub(super) F);

const fn least(values: &[usize]) -> usize {
    match values {
        [first, rest @ ..] if *first < least(rest) => *first,
        [_, rest @ ..] => least(rest),
        [] => usize::MAX,
    }
}

const fn first_name(names: &[Option<&'static str>]) -> Option<&'static str> {
    match names {
        [None, rest @ ..] => first_name(rest),
        [name, ..] => *name,
        [] => None,
    }
}

macro_rules! joint {
    ($($R:ident $i:tt),*) => {
        node! {
            [$($R: Fold),*] Joint<($($R,)*)>, Facts::NONE $(.and($R::FACTS))*,
            |self, machine, scope| [$(self.0.$i.run(machine, scope)),*][0]
        }

        impl<$($R: Fold),*> Fold for Joint<($($R,)*)> {
            type Reducer = ($($R::Reducer,)*);

            #[inline(always)]
            fn values<'n, M: Evaluator<'n>>(
                &'n self,
                m: &M,
            ) -> Regs<<Self::Reducer as Reducer>::Input, M> {
                ($(self.0.$i.values(m),)*)
            }
        }

        impl<$($R: Reducer),*> Reducer for ($($R,)*) {
            type Input = ($($R::Input,)*);
            type State = ($($R::State,)*);
            type Output = ($($R::Output,)*);

            // Several states of 32 lanes would not fit in registers.
            const LANES: usize = 16;
            const RUN: usize = least(&[$($R::RUN),*]);
            const COST: u32 = 0 $(+ $R::COST)*;
            const PEEKS: bool = false $(|| $R::PEEKS)*;
            const IS_INDEXED: bool = false $(|| $R::IS_INDEXED)*;
            const NEEDS_ELEMENTS: Option<&'static str> = first_name(&[$($R::NEEDS_ELEMENTS),*]);

            stages! {
                identity(m) { ($($R::identity(m),)*) }
                begin(m, value) { ($($R::begin(m, value.$i),)*) }
                accumulate(m, run, value, step) { ($($R::accumulate(m, run.$i, value.$i, step),)*) }
                close(m, run, first, stride) { ($($R::close(m, run.$i, first, stride),)*) }
                merge(m, a, b) { ($($R::merge(m, a.$i, b.$i),)*) }
                finish(m, state, divisors) { ($($R::finish(m, state.$i, divisors.$i),)*) }
            }
        }
    };
}

/// Writes methods of [`Reducer`] from their names, the patterns of their arguments and their bodies.
macro_rules! stages {
    ($($name:ident $args:tt $body:block)*) => { $(stages!(@ $name $args $body);)* };
    (@ identity ($m:pat) $body:block) => { stages!(= identity $m, [] State $body); };
    (@ begin ($m:pat, $x:pat) $body:block) => {
        stages!(= begin $m, [$x: Regs<Self::Input, M>] State $body);
    };
    (@ accumulate ($m:pat, $run:pat, $x:pat, $step:pat) $body:block) => {
        stages!(= accumulate $m,
            [$run: Regs<Self::State, M>, $x: Regs<Self::Input, M>, $step: M::Reg] State $body);
    };
    (@ close ($m:pat, $run:pat, $first:pat, $stride:pat) $body:block) => {
        stages!(= close $m,
            [$run: Regs<Self::State, M>, $first: M::Reg, $stride: M::Reg] State $body);
    };
    (@ merge ($m:pat, $a:pat, $b:pat) $body:block) => {
        stages!(= merge $m, [$a: Regs<Self::State, M>, $b: Regs<Self::State, M>] State $body);
    };
    (@ finish ($m:pat, $state:pat, $divisors:pat) $body:block) => {
        stages!(= finish $m,
            [$state: Regs<Self::State, M>, $divisors: Regs<Self::Output, M>] Output $body);
    };
    (= $name:ident $m:pat, [$($args:tt)*] $Result:ident $body:block) => {
        #[inline(always)]
        fn $name<M: Machine>($m: &M, $($args)*) -> Regs<Self::$Result, M> $body
    };
}
pub(super) use stages;

for_each_tuple!(joint);
