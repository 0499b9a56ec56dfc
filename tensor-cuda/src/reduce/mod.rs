//! Reductions, scans and sorts. None uses an atomic, and each splits its work by the shape alone,
//! so results are the same bits from run to run.
#![allow(unsafe_code)]

mod axes;
mod chain;
mod chain_kernel;
mod fold;
mod fold_kernel;
mod folder;
mod packing;
mod scan;
mod sort;

use crate::Cuda;
use tensor_core::engine::capture::Capture;
use tensor_core::reduce::backend::{
    ChainJob, Erased, Fold, ReduceBackend, ReduceJob, ScanJob, SortJob,
};
use tensor_core::{Element, Result};

/// The threads in a block.
const THREADS: usize = 256;
/// Fewer neighbours would not read whole sectors of memory.
const SMALL_TEAM: usize = 8;
/// With this many threads a GPU's memory is busy. It is fixed so that bits do not depend on the model.
const ENOUGH_THREADS: usize = 1 << 17;

// SAFETY: the last kernel of each method writes every element of the outputs.
unsafe impl ReduceBackend for Cuda {
    unsafe fn reduce<F: Fold>(&self, fold: &F, job: &ReduceJob<'_>) -> Result<()> {
        // SAFETY: the capture and the reducer are those of the fold, whose job this is.
        unsafe { fold::run(self, &Capture::of_fold(fold), &Erased::of::<F::Reducer>(), job) }
    }

    unsafe fn fuse(&self, job: &ChainJob<'_>) -> Result<bool> {
        // SAFETY: passed on from the caller.
        unsafe { chain::run(self, job) }
    }

    unsafe fn scan(&self, job: &ScanJob) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { scan::run(self, job) }
    }

    unsafe fn sort<T: Element>(&self, job: &SortJob<'_>) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { sort::run(self, job) }
    }
}
