//! Tensors whose lazy expressions fuse into one SIMD, multi-threaded loop or one GPU kernel.
//!
//! ```
//! use tensor_core::prelude::*;
//!
//! let mut a = Tensor::from([[1.0f32, 2.0], [3.0, 4.0]]);
//! let b = Tensor::from([2.0f32, -2.0]);
//!
//! a.update(|a| a * 0.5 + b.gt(0.0).condition(&b * &b, 0.0)); // one loop, no temporaries
//! assert_eq!(a.to_vec(), [4.5, 1.0, 5.5, 2.0]);
//! ```
//!
//! Start with [`Tensor`] and [`Expression`].

pub mod check;
mod cpu;
mod device;
mod element;
#[doc(hidden)]
pub mod engine;
mod error;
mod expr;
#[doc(hidden)]
pub mod indexing;
#[cfg(feature = "io")]
pub mod io;
#[doc(hidden)]
pub mod macros;
pub mod nn;
pub mod optim;
mod options;
#[doc(hidden)]
pub mod products;
pub mod random;
pub mod reduce;
#[doc(hidden)]
pub mod regions;
#[cfg(feature = "serde")]
mod serialization;
mod slice;
pub mod sparse;
mod tensor;

#[doc(hidden)]
pub use cpu::for_each_tuning;
pub use cpu::{Cpu, Isa, threads, with_isa, with_threads};
pub use device::Device;
pub use element::{Bitwise, ComputesIn, Element, Float, Integer, Number, Scalar, ScalarOf};
pub use engine::node::Node;
pub use error::{Error, Result};
pub use expr::{Expr, Expression, Operand};
#[doc(no_inline)]
pub use half::{self, bf16, f16};
pub use reduce::Reduce;
pub use slice::{NewAxis, Slice};
pub use tensor::{AsView, AsViewMut, Iter, Tensor, View, ViewMut};
pub use tensor_ir::DType;

/// The most axes that a tensor can have.
pub const MAX_RANK: usize = 8;

#[cfg(doctest)]
#[doc = include_str!("../../docs/from-numpy.md")]
#[doc = include_str!("../../docs/recipes.md")]
struct Recipes;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/guide.md")]
#[doc = include_str!("../../docs/indexing.md")]
#[doc = include_str!("../../docs/nn.md")]
#[doc = include_str!("../../docs/products.md")]
#[doc = include_str!("../../docs/random.md")]
#[doc = include_str!("../../docs/reductions.md")]
#[cfg_attr(feature = "ndarray", doc = include_str!("../../docs/files.md"))]
#[cfg_attr(feature = "proptest", doc = include_str!("../../docs/testing.md"))]
struct Manual;

/// The types, traits and macros that most programs need.
pub mod prelude {
    pub use crate::{AsView, AsViewMut, Cpu, Device, Tensor, View, ViewMut};
    pub use crate::{Bitwise, Element, Float, Integer, Number};
    pub use crate::{Expr, Expression, Node, Operand};
    pub use crate::{Reduce, reduce::Reduction};
    pub use crate::{grad, tensor, try_tensor};
}
