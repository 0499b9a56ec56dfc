//! Convolution, pooling, resizing and segment operations on the CPU.

#[path = "../support/allocator.rs"]
mod allocator;
#[allow(dead_code)]
#[path = "../support/strided.rs"]
mod strided;

mod fixtures;
mod naive;

mod convolution;
mod eight_axes;
mod gradients;
mod pooling;
mod pytorch;
mod refusals;
mod segments;
mod workspace;
