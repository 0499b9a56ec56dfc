//! Reductions, scans and sorts. None uses an atomic, and each splits its work by the shape alone,
//! so results are the same bits from run to run.
#![allow(unsafe_code)]

mod fold;
mod fold_kernel;
mod scan;
mod sort;

use crate::Cuda;
use crate::capture::Capture;
use std::any::TypeId;
use tensor_core::reduce::backend::{Fold, ReduceBackend, ReduceJob, Reducer};
use tensor_core::reduce::backend::{ScanJob, SortJob, Stages, Values};
use tensor_core::{Element, Result};

/// The threads in a block.
const THREADS: usize = 256;

// SAFETY: the last kernel of each method writes every element of the outputs.
unsafe impl ReduceBackend for Cuda {
    unsafe fn reduce<F: Fold>(&self, fold: &F, job: &ReduceJob<'_>) -> Result<()> {
        let reducer = fold::Erased {
            id: TypeId::of::<F::Reducer>(),
            stages: Stages::of::<F::Reducer>,
            slots: &Stages::slots::<F::Reducer>(),
            is_indexed: F::Reducer::IS_INDEXED,
        };
        // SAFETY: the capture and the reducer are those of the fold, whose job this is.
        unsafe { fold::run(self, &Capture::of(&Values(*fold)), &reducer, job) }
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
