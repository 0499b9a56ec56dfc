//! Elementwise kernels beside the driver's own copy, and the host's time for a launch.
//!
//! It prints tab-separated rows, which `scripts/gpu` sets beside PyTorch's. `BENCH_SIDE` is the
//! side of the square tensors: 8192 by default, far more than any GPU's cache.

mod support;

use std::time::Instant;
use support::{first_gpu, median, seconds, uniform};
use tensor_core::prelude::*;
use tensor_core::{Result, bf16, s};
use tensor_cuda::{Cuda, testing};

struct Bench {
    gpu: Cuda,
    side: usize,
}

impl Bench {
    fn tensor<T: Float>(&self, seed: u64) -> Result<Tensor<T, Cuda>> {
        uniform(&self.gpu, &[self.side; 2], seed)
    }

    /// Times `launch`, which reads and writes `bytes` in all for each element of a square.
    fn row(&self, name: &str, bytes: usize, mut launch: impl FnMut()) -> Result<()> {
        let seconds = seconds(&self.gpu, || {
            launch();
            Ok(())
        })?;
        let rate = (bytes * self.side * self.side) as f64 / seconds;
        println!("kernel\t{name}\t{:.2}\t{:.3}", seconds * 1e6, rate / 1e9);
        Ok(())
    }

    /// Times the first call of `launch` to its end, and later ones until they are queued.
    fn launches(&self, name: &str, mut launch: impl FnMut()) -> Result<()> {
        // Few enough that the driver's queue never fills.
        const BATCH: u32 = 200;
        let start = Instant::now();
        launch();
        self.gpu.synchronize()?;
        let first = start.elapsed().as_secs_f64();
        let mut batch = || {
            let start = Instant::now();
            (0..BATCH).for_each(|_| launch());
            let queued = start.elapsed() / BATCH;
            self.gpu.synchronize().map(|()| queued)
        };
        let cached = median((0..51).map(|_| batch()).collect::<Result<_>>()?);
        println!("launch\t{name}\t{:.2}\t{:.1}", cached * 1e6, first * 1e3);
        Ok(())
    }

    fn host_time(&self) -> Result<()> {
        let small = || Tensor::<f32, _>::ones_on([8, 8], &self.gpu);
        let (mut a, mut m, mut v, b, p) = (small()?, small()?, small()?, small()?, 0.5);
        self.launches("operators", || a.update(|a| a * p + &b))?;
        self.launches("typed_macro", || tensor!(<f32> a = a * p - b))?;
        self.launches("eval", || _ = (&a * p + b.gelu()).eval())?;
        self.launches("broadcast", || a += b.slice(s![0, ..]))?;
        self.launches("adam", || adam(&mut a, &mut m, &mut v, &b))
    }

    fn kernels(&self) -> Result<()> {
        let (mut a, b, c, p) = (self.tensor::<f32>(1)?, self.tensor(2)?, self.tensor(3)?, 0.5);
        let (mut m, mut v, row) = (b.try_eval()?, b.square().try_eval()?, c.slice(s![0, ..]));
        self.row("copy", 8, || testing::driver_copy(&b, &mut a).expect("the copy is queued"))?;
        self.row("scale", 8, || a.assign(&b * p))?;
        self.row("axpy", 12, || a.update(|a| a * p + &b))?;
        self.row("axpy_typed_macro", 12, || tensor!(<f32> a = a * p + b))?;
        self.row("gelu", 8, || a.assign(b.gelu()))?;
        self.row("swiglu", 12, || a.assign(b.silu() * &c))?;
        self.row("adam", 28, || adam(&mut a, &mut m, &mut v, &b))?;
        self.row("bias_relu", 8, || a.assign((&b + row).relu()))?;
        self.row("add_transposed", 12, || a.assign(&b + c.t()))?;
        self.row("add_shifted", 12, || {
            a.slice_mut(s![.., 1..]).assign(b.slice(s![.., 1..]) + c.slice(s![.., ..-1]));
        })?;
        let (mut a, b) = (self.tensor::<bf16>(4)?, self.tensor::<bf16>(5)?);
        self.row("axpy_bf16", 6, || a.update(|a| a * p + &b))?;
        self.row("gelu_bf16", 4, || a.assign(b.gelu()))
    }
}

type Weights = Tensor<f32, Cuda>;

fn adam(w: &mut Weights, m: &mut Weights, v: &mut Weights, g: &Weights) {
    let (beta1, beta2, rate) = (0.9, 0.999, 1e-3);
    tensor! {
        m = beta1 * m + (1.0 - beta1) * g;
        v = beta2 * v + (1.0 - beta2) * g * g;
        w -= rate * m / (v.sqrt() + 1e-8);
    }
}

fn main() -> Result<()> {
    let Some(gpu) = first_gpu()? else { return Ok(()) };
    let side = std::env::var("BENCH_SIDE").map_or(8192, |text| text.parse().expect("a number"));
    let bench = Bench { gpu, side };
    println!("device\t{}\t{side}", bench.gpu.name());
    println!("#\tlaunch\tcached, us\tfirst, ms");
    bench.host_time()?;
    println!("#\tkernel\tus\tGB/s");
    bench.kernels()
}
