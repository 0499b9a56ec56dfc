//! A formula over several placeholders, and the node that gives each of them a tensor.

use crate::engine::node::Facts;
use crate::engine::nodes::{Argument, node};
use crate::engine::scope::{Scope, Token};
use crate::{Cpu, Element, Expr, Node, View};

/// Stands for one element of an input in a formula. Like the argument of `update`, it cannot be
/// evaluated or reduced.
pub type Placeholder<T> = Expr<T, Cpu, Argument>;

/// Runs `body` with each token standing for the view beside it. The views are loaded first and in
/// order, so they print as `x0`, `x1`, ...
#[derive(Clone, Copy)]
pub(super) struct Bind<'a, T, N, const K: usize> {
    pub tokens: [Token; K],
    pub views: [View<'a, T>; K],
    pub body: N,
}

node! {
    [T: Element, N: Node, const K: usize] Bind<'_, T, N, K>,
    Facts { loads: K, ..Facts::of::<T>(0) }.and(Facts { is_open: false, ..N::FACTS }),
    |self, machine, parent| {
        let values = self.views.each_ref().map(|view| view.run(machine, parent));
        self.body.run(machine, &Arguments { tokens: self.tokens, values, parent })
    }
}

struct Arguments<'p, R, P, const K: usize> {
    tokens: [Token; K],
    values: [R; K],
    parent: &'p P,
}

impl<R: Copy, P: Scope<R>, const K: usize> Scope<R> for Arguments<'_, R, P, K> {
    fn binds(&self, token: Token) -> bool {
        self.tokens.contains(&token) || self.parent.binds(token)
    }

    fn argument(&self, token: Token) -> Option<R> {
        match self.tokens.iter().position(|&own| own == token) {
            Some(position) => Some(self.values[position]),
            None => self.parent.argument(token),
        }
    }

    fn get<const SLOT: usize>(&self) -> R {
        self.parent.get::<SLOT>()
    }

    fn set<const SLOT: usize>(&self, value: R) {
        self.parent.set::<SLOT>(value);
    }
}
