//! The timer and the inputs of the GPU's benchmarks.

use std::time::{Duration, Instant};
use tensor_core::Result;
use tensor_core::prelude::*;
use tensor_core::random::Rng;
use tensor_cuda::Cuda;

/// The first GPU, or nothing after saying that there is none.
pub fn first_gpu() -> Result<Option<Cuda>> {
    if Cuda::count()? == 0 {
        eprintln!("there is no GPU, so nothing was measured");
        return Ok(None);
    }
    Cuda::new(0).map(Some)
}

pub fn median(mut samples: Vec<Duration>) -> f64 {
    samples.sort();
    samples[samples.len() / 2].as_secs_f64()
}

/// The median seconds of `call`, queued in batches of about 2 ms. `timing.py` does the same.
pub fn seconds<R>(gpu: &Cuda, mut call: impl FnMut() -> Result<R>) -> Result<f64> {
    let mut batch = |calls: u32| {
        let start = Instant::now();
        (0..calls).try_for_each(|_| call().map(drop))?;
        gpu.synchronize().map(|()| start.elapsed() / calls)
    };
    batch(1)?;
    let calls = (2e-3 / batch(1)?.as_secs_f64()).clamp(1.0, 100.0) as u32;
    Ok(median((0..9).map(|_| batch(calls)).collect::<Result<_>>()?))
}

/// Random values in `-2..2`.
pub fn uniform<T: Float>(gpu: &Cuda, shape: &[usize], seed: u64) -> Result<Tensor<T, Cuda>> {
    Rng::new(seed).uniform_on::<f32, _>(shape, -2.0, 2.0, gpu)?.cast::<T>().try_eval()
}
