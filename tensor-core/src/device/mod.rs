//! Where tensors live, and the few things that each such place must implement.
//!
//! Besides the engine's [`Backend`], there is a trait for each family of operations, beside the
//! plain description of its jobs. The family's own module checks the operands and makes those
//! jobs, and its `cpu` folder runs them on the host.
#![allow(unsafe_code)]

pub(crate) mod chain;
pub(crate) mod fold;
pub(crate) mod indexing;
pub(crate) mod products;
pub(crate) mod reduce;
pub(crate) mod regions;
pub(crate) mod slots;
pub(crate) mod sparse;
pub(crate) mod stages;

use crate::Cpu;
use crate::engine::Backend;
use indexing::Indexing;
use products::Products;
use reduce::ReduceBackend;
use regions::Folding;
use sparse::SparseKernels;
use std::fmt::Debug;

/// A place where tensors live and expressions run: [`Cpu`], or `Cuda` from the `tensor-cuda`
/// crate. Code that is generic over `D: Device` runs on both.
///
/// Only this project's crates may implement it.
pub trait Device:
    Backend + Folding + Indexing + Products + ReduceBackend + SparseKernels + Debug
{
}

impl Device for Cpu {}
