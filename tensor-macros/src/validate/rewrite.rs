//! Makes hoisted expressions valid Rust, once they have been checked.

use crate::methods::{self, Fused};
use crate::parse::Call;
use crate::place::{Place, bare};
use crate::program::{Kind, Location, Program};
use proc_macro2::Span;
use quote::quote_spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, Stmt, UnOp};

pub fn hoisted(program: &mut Program, call: &Call) {
    for operand in &mut program.operands {
        Receivers(call).visit_expr_mut(&mut operand.expr);
        // Braces have done their work. Without them the value is borrowed, not moved.
        if let Expr::Block(braces) = &operand.expr
            && braces.label.is_none()
            && let [Stmt::Expr(only, None)] = &braces.block.stmts[..]
        {
            operand.expr = only.clone();
        }
    }
    let operands = program.operands.iter_mut().map(|operand| &mut operand.expr);
    let destinations = program.destinations.iter_mut().map(|destination| &mut destination.expr);
    let functions = program.values.iter_mut().filter_map(|value| match &mut value.kind {
        Kind::Map(_, function) | Kind::Apply(_, function) => Some(&mut **function),
        _ => None,
    });
    operands.chain(destinations).chain(functions).for_each(|expr| Fragments.visit_expr_mut(expr));
}

/// Treats the receivers of method calls. Braces and closures stay as written.
struct Receivers<'a>(&'a Call);

impl Receivers<'_> {
    fn make_lazy(&self, expr: &mut Expr) {
        let span = Span::mixed_site().located_at(Location::of(&expr).start);
        let krate = self.0.path(span);
        *expr = Expr::Verbatim(quote_spanned!(span=> (#krate::tensor!(#expr))));
    }

    /// That of a reduction is macro syntax. A plain place may be of the user's own type, though.
    fn reduce(&mut self, receiver: &mut Expr) {
        if methods::is_formula(receiver) {
            self.make_lazy(receiver);
        } else if is_plain_place(receiver) {
            let span = Span::mixed_site().located_at(Location::of(&receiver).start);
            let krate = self.0.path(span);
            *receiver = Expr::Verbatim(
                quote_spanned!(span=> #krate::macros::Probe::new(&#receiver).receiver()),
            );
        } else {
            self.visit_expr_mut(receiver);
        }
    }

    /// That of an unknown method is ordinary Rust, where arithmetic on an owned tensor fails. This
    /// makes it fail at the method instead, with the reason.
    fn guard(&self, receiver: &mut Expr, method: Span) {
        let operands = match receiver {
            Expr::Paren(inner) => return self.guard(&mut inner.expr, method),
            Expr::MethodCall(call) if Fused::of(call).is_some() => {
                return self.guard(&mut call.receiver, method);
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => vec![&mut *unary.expr],
            // Comparisons borrow their operands, which the guard would move.
            Expr::Binary(binary) if methods::binary(&binary.op).0.signature().result.is_none() => {
                vec![&mut *binary.left, &mut *binary.right]
            }
            _ => return,
        };
        let span = Span::mixed_site().located_at(method);
        let krate = self.0.path(span);
        for operand in operands {
            if is_plain_place(operand) && !matches!(bare(operand), Expr::Reference(_)) {
                let guard =
                    quote_spanned!(span=> #krate::macros::Guard::of(&#operand).pass()(#operand));
                *operand = Expr::Verbatim(guard);
            } else {
                self.guard(operand, method);
            }
        }
    }
}

fn is_plain_place(expr: &Expr) -> bool {
    Place::of(expr).is_some_and(|place| !place.is_view())
}

impl VisitMut for Receivers<'_> {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        match expr {
            Expr::Block(_) | Expr::Closure(_) => {}
            Expr::MethodCall(call) if methods::is_reduction(call) => {
                self.reduce(&mut call.receiver);
                let is_pair = methods::reduces_a_pair(call);
                for (position, arg) in call.args.iter_mut().enumerate() {
                    // A borrow or a number is an operand as it stands.
                    let is_syntax = match bare(arg) {
                        Expr::Unary(negated) => !matches!(*negated.expr, Expr::Lit(_)),
                        other => {
                            !matches!(other, Expr::Reference(_) | Expr::Lit(_) | Expr::Block(_))
                        }
                    };
                    if is_pair && position == 0 && is_syntax {
                        self.make_lazy(arg);
                    } else {
                        self.visit_expr_mut(arg);
                    }
                }
            }
            Expr::MethodCall(call) if Fused::of(call).is_none() => {
                visit_mut::visit_expr_method_call_mut(self, call);
                self.guard(&mut call.receiver, call.method.span());
            }
            _ => visit_mut::visit_expr_mut(self, expr),
        }
    }
}

/// Puts parentheses around `$e:expr` fragments, whose invisible groups the compiler would ignore.
struct Fragments;

impl VisitMut for Fragments {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        if let Expr::Group(group) = expr {
            let inner = &group.expr;
            *expr = Expr::Verbatim(quote_spanned!(Span::mixed_site()=> (#inner)));
        }
    }
}
