//! The two kinds of [`Fold`]: one reducer on one expression, and a tuple of folds.

use crate::device::fold::{Fold, Reducer};
use crate::device::slots::{Regs, for_each_tuple};
use crate::engine::node::{Evaluator, Facts};
use crate::engine::nodes::node;
use crate::engine::scope::Root;
use crate::{Element, Node};
use std::marker::PhantomData;
use tensor_ir::Machine;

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
