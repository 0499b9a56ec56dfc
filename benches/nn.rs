//! Softmax, cross-entropy, normalisation and Adam. `nn.py` times the same rows in PyTorch.

mod support;

use std::hint::black_box;
use support::{is_selected, nanoseconds, uniform};
use tensor_core::nn::{self, BatchNormOptions, RunningStatistics};
use tensor_core::optim::{self, Adam};
use tensor_core::prelude::*;
use tensor_core::{Result, with_threads};

fn row<R>(kernel: &str, shape: &[usize], mut call: impl FnMut() -> Result<R>) {
    let name = format!("{kernel} {shape:?}");
    if is_selected(&name) {
        let [one, all] = [1, 0].map(|threads| {
            with_threads(threads, || nanoseconds(|| drop(black_box(call().unwrap()))))
        });
        println!("{name:36}{:12.1} us{:12.1} us", one / 1e3, all / 1e3);
    }
}

fn main() -> Result<()> {
    println!("{:36}{:>15}{:>15}", "", "one thread", "all threads");
    for shape @ [rows, columns] in [[64, 64], [512, 768], [330, 3210], [512, 32_000]] {
        let [x, mut w, mut m, mut v] =
            [1, 2, 3, 4].map(|seed| uniform::<f32>(&shape, 0.05, 0.95, seed));
        let (gamma, ids) =
            (Tensor::<f32>::ones([columns]), (&Tensor::<i64>::iota(rows) % columns as i64).eval());
        row("softmax", &shape, || nn::softmax(&x, -1));
        row("cross_entropy", &shape, || nn::cross_entropy(&x, &ids));
        row("layer_norm", &shape, || nn::layer_norm(&x, &gamma, &gamma, 1e-5));
        row("layer_norm_backward", &shape, || nn::layer_norm_backward(&m, &x, &gamma, 1e-5));
        row("adam", &shape, || optim::adam(&mut w, &x, &mut m, &mut v, 100, Adam::default()));
    }
    for shape in [&[4096, 10][..], &[4096, 4, 16], &[8, 21, 4096], &[4, 21, 262_144]] {
        let [x, g] = [1, 2].map(|seed| uniform::<f32>(shape, 0.05, 0.95, seed));
        row("softmax", shape, || nn::softmax(&x, 1));
        row("softmax_backward", shape, || nn::softmax_backward(&g, &x, 1));
    }
    for shape in [[32, 64, 56, 56], [32, 256, 14, 14]] {
        let (x, gamma) = (uniform::<f32>(&shape, 0.05, 0.95, 1), Tensor::<f32>::ones([shape[1]]));
        let mut running = RunningStatistics::new(shape[1], &Cpu)?;
        row("batch_norm", &shape, || {
            nn::batch_norm(&x, &gamma, &gamma, &mut running, BatchNormOptions::default())
        });
    }
    Ok(())
}
