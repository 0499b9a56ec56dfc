//! A long formula of one `bf16` tensor is computed for each of the 65,536 inputs that there are,
//! and then looked up. Its own kernel makes the table, so the bits are the same.

use crate::Cuda;
use crate::allocator::Buffer;
use tensor_core::engine::Contents;
use tensor_core::engine::capture::Capture;
use tensor_core::engine::raw::RawView;
use tensor_core::{DType, Result};
use tensor_ir::formula::Step;
use tensor_ir::ptx::{Arguments, Kernel, Ty, VECTOR_BYTES, Value};

/// The entries of a table.
pub const LEN: usize = 1 << 16;
/// A cheaper formula keeps up with the memory.
const LEAST_COST: usize = 40;
const LANES: usize = VECTOR_BYTES / 2;

/// The address of the elements that the result depends on, if a table pays. The operands are dense.
pub fn source(gpu: &Cuda, capture: &Capture, outputs: &[&RawView]) -> Option<*mut u8> {
    let &[output] = outputs else { return None };
    let is_large = output.layout.len() >= gpu.shared.settings.tables_from;
    if !is_large || capture.formula.cost() < LEAST_COST {
        return None;
    }
    let source = match (capture.tensors().next(), capture.formula.steps.contains(&Step::Old(0))) {
        (Some(input), false) => input,
        (None, true) => output,
        _ => return None,
    };
    let is_packed =
        |view: &RawView| view.dtype.size() == 2 && view.ptr.addr().is_multiple_of(VECTOR_BYTES);
    let is_one_tensor = capture.tensors().all(|view| view == source);
    // A warp's `f16`s would be scattered over many more lines of the table.
    let suits = source.dtype == DType::BF16 && is_packed(source) && is_packed(output);
    (is_one_tensor && suits).then_some(source.ptr)
}

/// Every pattern of 16 bits, in order.
pub fn patterns(gpu: &Cuda) -> Result<Buffer> {
    let buffer = gpu.buffer(2 * LEN, Contents::Unspecified)?;
    let entry = gpu.kernel("patterns", (), |k| {
        let to = k.output("to", DType::BF16);
        k.grid_stride(k.constant(Ty::U32, LEN), |index| to.at(index).store_bits(index));
    })?;
    // SAFETY: the buffer has that many elements.
    unsafe { entry.launch_over(LEN, Arguments::new().pointer(buffer.ptr()))? };
    Ok(buffer)
}

/// # Safety
/// `from` and `to` are `len` aligned elements of two bytes, and are the same ones or apart. The table has
/// [`LEN`].
pub unsafe fn look_up(
    gpu: &Cuda,
    table: &Buffer,
    from: *mut u8,
    to: *mut u8,
    len: usize,
) -> Result<()> {
    let mut arguments = Arguments::new();
    arguments.pointer(table.ptr()).pointer(from).pointer(to).index(Ty::U64, len);
    let entry = gpu.kernel("look_up", (), build)?;
    // SAFETY: the caller's promise, and any 16 bits are an index of the table.
    unsafe { entry.launch_over(len.div_ceil(LANES), &arguments) }
}

fn build<'k>(k: &'k Kernel) {
    let table = k.input("table", DType::BF16);
    let [from, to] = ["from", "to"].map(|name| k.output(name, DType::BF16));
    let len = k.param("len", Ty::U64);
    let (find, vectors) = (|bits: Value<'k>| table.at(bits).load_bits(), len >> LANES.ilog2());
    k.grid_stride(vectors, |vector| {
        let [from, to] = [from, to].map(|first| first.at(vector * LANES).cast(DType::I32));
        let pairs = from.load_vector(LANES / 2).into_iter().map(|pair| pair.reinterpret(Ty::U32));
        let found = pairs.map(|pair| find(pair & 0xffffu32) | (find(pair >> 16) << 16));
        to.store_vector(&Vec::from_iter(found.map(|pair| pair.reinterpret(Ty::I32))));
    });
    let rest = vectors * LANES + k.global_thread(Ty::U64);
    k.if_(rest.lt(len), || to.at(rest).store_bits(find(from.at(rest).load_bits())));
}
