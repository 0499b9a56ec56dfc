//! What the macro and the back ends build on. Nothing here is part of the public interface.
//!
//! An expression is a tree of [`node`]s, and everything is done by running that tree on some
//! [`Evaluator`](node::Evaluator): [`job`] collects and checks its operands, a device computes it,
//! and [`trace`] records it. [`plan`] simplifies the operands' layouts for any device.

mod backend;
pub mod capture;
pub(crate) mod copies;
pub(crate) mod edit;
pub mod job;
pub mod layout;
pub mod matrix;
pub mod node;
pub mod nodes;
pub mod owned;
pub mod plan;
pub mod raw;
pub mod scope;
pub mod trace;
pub(crate) mod unfused;
pub(crate) mod widen;

pub use crate::element::kind;
pub use crate::error::or_panic;
pub use backend::{Backend, Contents};
pub use tensor_ir as ir;
