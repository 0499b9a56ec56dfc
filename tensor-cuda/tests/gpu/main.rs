//! Every test of the GPU back end, with a module for each family of kernels.
//!
//! They run the real path through cust, on a stand-in driver that interprets PTX or on a GPU, and
//! ptxas assembles every kernel that they load. See [`harness`].

mod harness;

// Inputs that the CPU's tests use too.
#[macro_use]
#[path = "../../../tests/equivalence/cases.rs"]
mod cases;
#[allow(dead_code)]
#[path = "../../../tensor-ir/tests/lanes/exact.rs"]
mod exact;
#[allow(dead_code)]
#[path = "../../../tests/engine/placement.rs"]
mod placement;
#[path = "../../../tensor-ir/tests/lanes/samples.rs"]
mod samples;
#[allow(dead_code)]
#[path = "../../../tests/support/strided.rs"]
mod strided;

mod builder;
mod chains;
mod checking;
mod cublas;
mod derivatives;
mod devices;
mod equivalence;
mod errors;
mod files;
mod indexing;
mod launches;
mod layouts;
mod macros;
mod memory;
mod nn;
mod operations;
mod products;
mod random;
mod reduce;
mod sparse;
mod tables;
mod training;
mod trees;
mod windows;
