//! Reductions, layers, products, indexing and sparse products, as tab-separated rows that
//! `scripts/gpu` sets beside PyTorch's. Like PyTorch's, each call allocates its result.
//!
//! With arguments, it runs the rows whose names contain one of them.

mod support;

use support::{first_gpu, seconds, uniform};
use tensor_core::nn::{self, BatchNormOptions, ConvOptions, PoolOptions, RunningStatistics};
use tensor_core::prelude::*;
use tensor_core::random::Rng;
use tensor_core::sparse::Csr;
use tensor_core::{Result, bf16};
use tensor_cuda::{Cuda, MatmulMode};

/// Times the rows that have one element type and one list of sizes.
struct Rows<'g> {
    gpu: &'g Cuda,
    label: String,
}

impl<'g> Rows<'g> {
    fn of<T: Element>(gpu: &'g Cuda, sizes: &[usize]) -> Self {
        let sizes: Vec<_> = sizes.iter().map(usize::to_string).collect();
        Self { gpu, label: format!("{}\t{}", T::DTYPE, sizes.join("x")) }
    }

    fn time<R>(&self, name: &str, call: impl FnMut() -> Result<R>) -> Result<()> {
        let mut words = std::env::args().skip(1).filter(|word| !word.starts_with('-')).peekable();
        if words.peek().is_none() || words.any(|word| name.contains(&word)) {
            println!("{name}\t{}\t{:.2}", self.label, seconds(self.gpu, call)? * 1e6);
        }
        Ok(())
    }
}

fn reductions<T: Float>(gpu: &Cuda, shape: &[usize]) -> Result<()> {
    let (rows, x, y) =
        (Rows::of::<T>(gpu, shape), uniform::<T>(gpu, shape, 1)?, uniform::<T>(gpu, shape, 2)?);
    rows.time("sum", || x.try_sum_axes([0, 1]))?;
    rows.time("sq_dist", || (&x - &y).square().try_sum_axes([0, 1]))?;
    rows.time("row_sums", || x.try_sum_axes([1]))?;
    rows.time("column_sums", || x.try_sum_axes([0]))?;
    rows.time("row_max", || x.try_max_axes([1]))?;
    rows.time("row_argmax", || x.try_argmax_axis(1))?;
    rows.time("row_var", || x.try_var_axes([1]))?;
    rows.time("row_logsumexp", || x.try_logsumexp_axes([1]))
}

fn orders(gpu: &Cuda, shape: &[usize]) -> Result<()> {
    let (rows, x) = (Rows::of::<f32>(gpu, shape), uniform::<f32>(gpu, shape, 1)?);
    rows.time("row_cumsum", || x.try_cumsum(1))?;
    rows.time("row_sort", || x.try_sort(1))?;
    rows.time("row_top5", || x.topk(5, 1))
}

fn layers<T: Float>(gpu: &Cuda, shape @ &[samples, features]: &[usize; 2]) -> Result<()> {
    let (rows, x, g) =
        (Rows::of::<T>(gpu, shape), uniform::<T>(gpu, shape, 1)?, uniform::<T>(gpu, shape, 2)?);
    let (gamma, each) = (uniform::<T>(gpu, &[features], 3)?, uniform::<T>(gpu, &[samples], 4)?);
    let classes = Rng::new(5).integers_on::<i64, _>([samples], 0, features as i64, gpu)?;
    rows.time("softmax", || nn::softmax(&x, -1))?;
    rows.time("softmax_backward", || nn::softmax_backward(&g, &x, -1))?;
    rows.time("cross_entropy", || nn::cross_entropy(&x, &classes))?;
    rows.time("cross_entropy_backward", || nn::cross_entropy_backward(&each, &x, &classes))?;
    rows.time("layer_norm", || nn::layer_norm(&x, &gamma, &gamma, 1e-5))?;
    rows.time("layer_norm_backward", || nn::layer_norm_backward(&g, &x, &gamma, 1e-5))?;
    rows.time("rms_norm", || nn::rms_norm(&x, &gamma, 1e-5))
}

fn images(gpu: &Cuda, shape: &[usize]) -> Result<()> {
    let (rows, x) = (Rows::of::<f32>(gpu, shape), uniform::<f32>(gpu, shape, 1)?);
    let (gamma, mut running) =
        (uniform(gpu, &shape[1..2], 2)?, RunningStatistics::new(shape[1], gpu)?);
    let mut normalise =
        || nn::batch_norm(&x, &gamma, &gamma, &mut running, BatchNormOptions::default());
    let (g, saved) = normalise()?;
    rows.time("batch_norm", normalise)?;
    rows.time("batch_norm_backward", || nn::batch_norm_backward(&g, &x, &gamma, &saved))?;
    let window = PoolOptions::new(3).stride(2).padding(1);
    let (g, indices) = nn::max_pool_with_indices(&x, window)?;
    rows.time("max_pool", || nn::max_pool_with_indices(&x, window))?;
    rows.time("max_pool_backward", || nn::max_pool_backward(&g, &indices, shape))?;
    rows.time("avg_pool", || nn::avg_pool(&x, window))?;
    rows.time("avg_pool_backward", || nn::avg_pool_backward(&g, shape, window))
}

fn convolution(gpu: &Cuda, sizes: [usize; 7]) -> Result<()> {
    let [images, channels, side, filters, window, stride, groups] = sizes;
    let x = uniform::<f32>(gpu, &[images, channels, side, side], 1)?;
    let w = uniform::<f32>(gpu, &[filters, channels / groups, window, window], 2)?;
    let options = ConvOptions::default().stride(stride).padding(window / 2).groups(groups);
    let (rows, g) = (Rows::of::<f32>(gpu, &sizes), nn::conv(&x, &w, options)?);
    rows.time("conv", || nn::conv(&x, &w, options))?;
    rows.time("conv_backward", || nn::conv_backward(&g, &x, &w, options))
}

fn product<T: Float>(gpu: &Cuda, sizes @ [m, k, n]: [usize; 3]) -> Result<()> {
    let (a, b) = (uniform::<T>(gpu, &[m, k], 1)?, uniform::<T>(gpu, &[k, n], 2)?);
    for (name, mode) in [("own_matmul", MatmulMode::OwnKernels), ("matmul", MatmulMode::Precise)] {
        gpu.set_matmul_mode(mode);
        Rows::of::<T>(gpu, &sizes).time(name, || a.matmul(&b))?;
    }
    Ok(())
}

fn indexing(gpu: &Cuda, sizes @ [entries, width, picks]: [usize; 3]) -> Result<()> {
    let (rows, mut table) =
        (Rows::of::<f32>(gpu, &sizes), uniform::<f32>(gpu, &[entries, width], 1)?);
    let ids = Rng::new(2).integers_on::<i64, _>([picks], 0, entries as i64, gpu)?;
    let values = table.index_select(0, &ids)?;
    rows.time("index_select", || table.index_select(0, &ids))?;
    rows.time("index_add", || table.index_add(0, &ids, &values, 1.0))
}

fn sparse(gpu: &Cuda, sizes @ [side, entries, width]: [usize; 3]) -> Result<()> {
    let places = |seed| -> Result<Vec<usize>> {
        let places = Rng::new(seed).integers::<i64>([entries], 0, side as i64)?;
        Ok(places.to_vec().into_iter().map(|place| place as usize).collect())
    };
    let matrix = Csr::from_triplets([side; 2], &places(1)?, &places(2)?, &vec![1.0f32; entries])?;
    let (matrix, dense) = (matrix.to_device(gpu)?, uniform::<f32>(gpu, &[side, width], 3)?);
    Rows::of::<f32>(gpu, &sizes).time("sparse_matmul", || matrix.matmul(&dense))
}

fn random(gpu: &Cuda, shape: &[usize]) -> Result<()> {
    let (rows, mut rng) = (Rows::of::<f32>(gpu, shape), Rng::new(1));
    rows.time("uniform", || rng.uniform_on::<f32, _>(shape, 0.0, 1.0, gpu))?;
    rows.time("normal", || rng.normal_on::<f32, _>(shape, 0.0, 1.0, gpu))
}

fn main() -> Result<()> {
    let Some(gpu) = &first_gpu()? else { return Ok(()) };
    for shape in [[8192, 8192], [1 << 20, 64], [1024, 1000]] {
        reductions::<f32>(gpu, &shape)?;
    }
    reductions::<bf16>(gpu, &[8192, 8192])?;
    for shape in [[16_384, 1024], [256, 50_000], [1, 1 << 24]] {
        orders(gpu, &shape)?;
    }
    for shape in [[32_768, 1024], [1 << 18, 128], [2048, 32_000], [512, 768]] {
        layers::<f32>(gpu, &shape)?;
    }
    layers::<bf16>(gpu, &[16_384, 4096])?;
    images(gpu, &[64, 64, 112, 112])?;
    images(gpu, &[64, 256, 14, 14])?;
    convolution(gpu, [32, 3, 224, 64, 7, 2, 1])?;
    convolution(gpu, [32, 64, 56, 64, 3, 1, 1])?;
    convolution(gpu, [32, 256, 14, 256, 3, 1, 1])?;
    convolution(gpu, [32, 256, 56, 64, 1, 1, 1])?;
    convolution(gpu, [32, 144, 56, 144, 3, 1, 144])?;
    for sizes in [[4096; 3], [512; 3], [1, 8192, 8192], [8192, 8192, 1]] {
        product::<f32>(gpu, sizes)?;
    }
    product::<bf16>(gpu, [4096; 3])?;
    indexing(gpu, [50_000, 1024, 32_768])?;
    indexing(gpu, [1000, 64, 1 << 18])?;
    for width in [1, 64] {
        sparse(gpu, [1 << 20, 10 << 20, width])?;
    }
    random(gpu, &[8192, 8192])
}
