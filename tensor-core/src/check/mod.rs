//! Differential testing: two ways of computing the same thing, and a report of where they part.
//!
//! | To check | Assert with | Or get the [`Report`] from |
//! | --- | --- | --- |
//! | two tensors | [`assert_close`] | [`compare`], [`compare_within`] |
//! | an expression, fused against unfused | [`assert_fused_eq`] | [`compare_fused`] |
//! | that on every instruction set, thread count and device | [`assert_same_everywhere`] | [`Checker`] |
//! | a `tensor!` block, likewise | [`assert_block!`] | [`compare_block!`] |
//! | a hand-written kernel against an expression | [`assert_kernel`] | [`Grid`] |
//!
//! Assertions panic at the caller's line, with the report as the message.
//! [`eval_unfused`](crate::Expression::eval_unfused) and [`eval_f64`](crate::Expression::eval_f64)
//! give references to compare with, and an [`Expr`](crate::Expr) prints as its formula. With the
//! `proptest` feature, the `strategy` module draws tensors and layouts.
//!
//! ```
//! use tensor_core::check::{self, Tolerance};
//! use tensor_core::prelude::*;
//!
//! let x = Tensor::from([0.5f32, 3.0, f32::NAN]);
//! let formula = (&x * 0.1 + 1.0).sqrt();
//! assert_eq!(formula.to_string(), "(x0 * 0.1 + 1.0).sqrt()");
//! check::assert_fused_eq(formula);
//!
//! let ideal = formula.eval_f64().cast::<f32>().eval();
//! check::assert_close(formula.eval(), &ideal, Tolerance::ulps(1));
//! ```

// The large functions here that are not generic are `#[inline]`. That leaves them to be compiled by
// the tests that call them, and not in the first build of every user.

mod arguments;
mod block;
mod buffer;
mod cases;
mod compare;
mod faults;
mod fused;
mod grid;
mod placement;
mod print;
mod reference;
mod report;
mod staged;
#[cfg(feature = "proptest")]
pub mod strategy;
mod tolerance;
mod value;

pub use arguments::Placeholder;
pub use block::{assert_block, compare_block};
pub use compare::{assert_close, compare, compare_within};
pub use fused::{Checker, assert_fused_eq, assert_same_everywhere, compare_fused};
pub use grid::{Grid, assert_kernel};
pub use placement::{Placement, Spacing};
pub use report::{Divergence, Mismatch, Report};
pub use tolerance::Tolerance;
pub use value::Value;
