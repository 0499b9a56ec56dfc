//! The kernels that compute a [`Formula`] for every element.
//!
//! # The entry `contiguous`
//!
//! It is the one that other hosts may launch. Its parameters are, in order:
//!
//! 1. For each input: the address of a tensor, or the value of a scalar, or for
//!    [`Source::Either`] an address and then a value, which counts if the address is null.
//! 2. For each output, its address.
//! 3. The number of elements, as a `u64`.
//!
//! A scalar is a `float` for `f32` and the half types, a `double` for `f64`, an `int64_t` for
//! `i64`, and an `int32_t` for the rest. Tensors are dense, and outputs overlap nothing. Any
//! grid along x works, with up to 256 threads in a block.
//!
//! # The other entries
//!
//! Each is a [`Strided`], and may change in any release.

mod contiguous;
mod frame;
mod interface;
mod strided;

pub use contiguous::contiguous;
pub use interface::{Interface, extract};
pub use strided::{Pattern, Strided, TILE};

use super::memory::VECTOR_BYTES;
use super::{HEADER, Kernel};
use crate::Formula;
use crate::formula::Source;

/// The name of the entry for dense operands.
pub const CONTIGUOUS: &str = "contiguous";

/// The threads in a block. A tiled entry needs exactly these.
pub const THREADS: u32 = 256;

/// A whole module that computes `formula` on operands of any layout and size.
///
/// # Panics
/// If the formula calls a closure.
#[inline]
pub fn elementwise(formula: &Formula) -> String {
    let interface = Interface::of(formula);
    let mut module = format!("{interface}\n{HEADER}");
    let kernel = Kernel::new(CONTIGUOUS);
    contiguous(&kernel, formula);
    kernel.append_to(&mut module);
    for entry in interface.entries() {
        let kernel = Kernel::new(entry.name());
        entry.build(&kernel, formula);
        kernel.append_to(&mut module);
    }
    module
}

/// How many elements a thread computes at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Width {
    /// The elements in one vector access: 128 bits of the widest operand, if `most` allows.
    pub vector: usize,
    /// The most that fit in registers, and in a kernel that compiles quickly. A power of two.
    pub most: usize,
}

impl Width {
    /// That of `formula`. Every recording of one expression has its own, so ask the one compiled.
    pub fn of(formula: &Formula) -> Self {
        const REGISTERS: usize = 96;
        const INSTRUCTIONS: usize = 1024;

        let inputs = formula.inputs.iter().filter(|input| input.source != Source::Scalar);
        let outputs = formula.outputs.iter().map(|output| output.dtype);
        let (mut widest, mut registers) = (1, 0);
        for dtype in inputs.map(|input| input.dtype).chain(outputs) {
            widest = widest.max(dtype.size());
            registers += dtype.size().div_ceil(4);
        }
        let most = (REGISTERS / registers.max(1)).min(INSTRUCTIONS / formula.cost().max(1));
        let most = 1 << most.clamp(1, VECTOR_BYTES).ilog2();
        Self { vector: most.min(VECTOR_BYTES / widest), most }
    }
}
