//! The NVIDIA GPU device for [`tensor_core`]. Each expression becomes one kernel that gives the
//! CPU's bits, and at run time only NVIDIA's driver is needed.
//!
//! ```no_run
//! use tensor_core::prelude::*;
//! use tensor_cuda::Cuda;
//!
//! let gpu = Cuda::new(0)?; // an error, not a crash, where there is none
//! let mut a = Tensor::from([1.0f32, 2.0]).to_device(&gpu)?;
//! let b = Tensor::from([4.0f32, 9.0]).to_device(&gpu)?;
//!
//! a.update(|a| a * 0.5 + b.sqrt()); // one kernel, queued
//! assert_eq!(a.to_host()?.to_vec(), [2.5, 4.0]);
//! # Ok::<(), tensor_core::Error>(())
//! ```
//!
//! To build on a machine with no CUDA toolkit, set `CUDA_LIBRARY_PATH` to any folder that has a
//! `lib64`, such as `/usr`. Nothing is read from it.

mod allocator;
mod backend;
mod blend;
mod device;
mod driver;
mod elementwise;
mod flag;
mod indexing;
mod launch;
mod memo;
mod products;
mod reduce;
mod regions;
mod settings;
mod sparse;
#[doc(hidden)]
pub mod testing;

#[cfg(doctest)]
#[doc = include_str!("../../docs/gpu.md")]
struct Manual;

pub use device::{Cuda, MemoryUse};
pub use products::MatmulMode;
