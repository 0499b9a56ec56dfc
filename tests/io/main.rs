//! Files, ndarray and serde. `peers.py` wrote the fixtures, with NumPy, SciPy and safetensors.

#[path = "../support/allocator.rs"]
mod allocator;

mod fuzz;
mod matrix_market;
mod ndarray;
mod npy;
mod npz;
mod python;
mod safetensors;
mod serde;
mod support;
mod writing;
