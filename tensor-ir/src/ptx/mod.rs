//! The PTX emitter: a builder for GPU kernels, and the [`mod@elementwise`] kernels built with it.
//!
//! A [`Kernel`] is written as Rust that runs once and leaves instructions behind. Equal
//! computations are emitted once, constants become immediates and unused results are dropped.
//! Nothing is contracted, flushed or approximated, so results have the CPU's bits.
//!
//! ```
//! use tensor_ir::DType;
//! use tensor_ir::op::OpCode;
//! use tensor_ir::ptx::{Kernel, Ty};
//!
//! // One warp sums the exponentials of each row.
//! let k = &Kernel::new("sum_exp");
//! let (x, sums) = (k.input("x", DType::F16), k.output("sums", DType::F32));
//! let columns = k.param("columns", Ty::U32);
//!
//! let row = x.at(k.block() * columns);
//! let sum = k.var(k.constant(Ty::F32, 0.0));
//! k.for_(k.thread(), columns, 32, |column| {
//!     sum.set(sum.get() + k.op(OpCode::Exp, DType::F32, &[row.at(column).load()]));
//! });
//! let total = [16, 8, 4, 2, 1].iter().fold(sum.get(), |sum, &lane| sum + sum.shuffle_xor(lane));
//! sums.at(k.block()).when(k.thread().eq(0)).store(total);
//!
//! assert!(k.finish().contains("shfl.sync.bfly"));
//! ```
//!
//! | To | Use |
//! | --- | --- |
//! | Declare parameters, branch, loop, wait | [`Kernel`], [`Var`] |
//! | Compute with machine types | [`Value`] and its operators, [`Ty`] |
//! | Compute as tensors do | [`Kernel::op`], [`Kernel::cast`], [`Kernel::formula`] |
//! | Reach global and shared memory | [`Pointer`] |
//! | Take a formula's operands as parameters | [`Kernel::operands`] |
//! | Turn a linear index into offsets | [`Divisor`], [`Shape`], [`Strides`] |
//! | Give the parameters their values | [`Arguments`], which has a method for each kind |
//!
//! Element types and index widths are chosen at run time, so types are checked while the kernel
//! is built: mixing two, or using a value outside the branch or loop that made it, panics.

mod arguments;
mod bf16;
mod code;
pub mod elementwise;
mod fold;
mod index;
mod kernel;
mod memory;
mod operations;
mod table;
mod tracer;
mod ty;
mod value;
mod warp;

pub use arguments::Arguments;
pub use elementwise::elementwise;
pub use index::{Divisor, Shape, Strides};
pub use kernel::{Kernel, Var};
pub use memory::{Pointer, VECTOR_BYTES};
pub use operations::Operand;
pub use ty::Ty;
pub use value::{IntoValue, Value};

/// The first lines of every module. Drivers since CUDA 9 compile it for every GPU since Maxwell.
pub const HEADER: &str = ".version 6.0\n.target sm_50\n.address_size 64\n";

/// The most bytes of parameters that a kernel can have.
pub const MAX_PARAMETER_BYTES: usize = 4096;

/// The threads in a warp.
pub const WARP: u32 = 32;
