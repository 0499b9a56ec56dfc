//! The primitives, op table, maths and PTX emitter behind `tensor-core`.
//!
//! This crate is internal: its interface may change in any release. Use `tensor-core`.
//!
//! Read it from the bottom up. [`lanes`] declares the few dozen primitives that a back end
//! supplies. [`math`], [`cast`] and the table in [`op`] define every operation once, on those
//! primitives, which is why all back ends give the same bits. A [`Machine`] runs whole operations,
//! and a [`Formula`] is a recording of such a run.
#![cfg_attr(not(feature = "cpu"), allow(unused, reason = "the back ends share helpers"))]

pub mod cast;
pub mod derivative;
mod dtype;
pub mod formula;
#[cfg(not(feature = "cpu"))]
pub mod half;
pub mod lanes;
mod machine;
pub mod math;
pub mod op;
pub mod ptx;

pub use dtype::{DType, Kind, Type};
pub use formula::Formula;
#[cfg(feature = "cpu")]
#[doc(hidden)]
pub use half;
pub use machine::Machine;
