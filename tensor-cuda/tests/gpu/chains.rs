//! Softmax, cross-entropy and the normalisations, whose steps share one kernel.

use crate::harness::{assert_same, calls_during, gpu, gpu_as_if_huge};
use tensor_core::check::{self, Tolerance};
use tensor_core::nn::{self, BatchNormOptions, RunningStatistics};
use tensor_core::prelude::*;
use tensor_core::random::Rng;
use tensor_core::{bf16, s};
use tensor_cuda::Cuda;

fn random<T: Float>(shape: &[usize], seed: u64) -> Tensor<T> {
    Rng::new(seed).uniform::<f32>(shape, -2.0, 2.0).unwrap().cast::<T>().eval()
}

/// Requires results on the GPU to be near those of the CPU in `f64`.
#[track_caller]
fn assert_near<T: Float>(got: &[Tensor<T, Cuda>], want: &[Tensor<f64>], tolerance: f64) {
    for (got, want) in got.iter().zip(want) {
        let scale = want.norm_max();
        let got = got.to_host().unwrap().cast::<f64>().eval();
        check::assert_close(&got, want, Tolerance::abs(tolerance * scale));
    }
}

fn layers<T: Float, D: Device>(x: &Tensor<T, D>, g: &Tensor<T, D>) -> Vec<Tensor<T, D>> {
    let (gamma, each) = (g.slice(s![0, ..]), g.slice(s![.., 0]));
    let classes = (&Tensor::<i64, _>::iota_on(x.shape()[0], x.device()).unwrap() * 7
        % x.shape()[1] as i64)
        .eval();
    vec![
        nn::softmax(x, -1).unwrap(),
        nn::layer_norm(x, gamma, x.slice(s![0, ..]), 1e-2).unwrap(),
        nn::layer_norm_backward(g, x, gamma, 1e-2).unwrap().x,
        nn::cross_entropy(x, &classes).unwrap(),
        nn::cross_entropy_backward(each, x, &classes).unwrap(),
    ]
}

fn check_layers<T: Float>(gpu: &Cuda, shape: [usize; 2], tolerance: f64) {
    let [x, g] = [1, 2].map(|seed| random::<T>(&shape, seed));
    let want = layers(&x.cast::<f64>().eval(), &g.cast::<f64>().eval());
    assert_near(&layers(&x.to_device(gpu).unwrap(), &g.to_device(gpu).unwrap()), &want, tolerance);
}

#[test]
fn lines_of_any_length_match_the_cpu() {
    let gpu = gpu();
    // Teams within a warp and across warps, whole and ragged packs, and lines too long to hold.
    for shape in
        [[3, 1], [300, 2], [70, 10], [37, 131], [5, 768], [3, 2052], [2, 9000], [2, 17_001]]
    {
        check_layers::<f32>(&gpu, shape, 2e-6);
    }
}

#[test]
fn other_types_match_the_cpu_with_wide_indices_and_few_blocks() {
    let gpu = gpu_as_if_huge();
    for shape in [[200, 36], [17, 1032], [4, 17_000]] {
        check_layers::<bf16>(&gpu, shape, 4e-3);
        check_layers::<f64>(&gpu, shape, 1e-14);
    }
}

#[test]
fn a_chain_is_one_launch_unless_its_lines_are_few_and_long() {
    let gpu = gpu();
    for (shape, axis, is_fused) in
        [([40, 300], 1, true), ([20, 300], 0, true), ([1, 70_000], 1, false), ([100, 30], 0, false)]
    {
        let x = random::<f32>(&shape, 1);
        let (on_gpu, mut y) = (x.to_device(&gpu).unwrap(), Tensor::zeros_on(shape, &gpu).unwrap());
        let calls = calls_during(|| nn::log_softmax_into(&on_gpu, axis, &mut y).unwrap());
        assert!(calls.is_none_or(|calls| (calls.launches == 1) == is_fused), "{calls:?}");
        assert_near(&[y], &[nn::log_softmax(&x.cast::<f64>().eval(), axis).unwrap()], 1e-6);
    }
}

#[test]
fn lines_may_have_several_axes() {
    fn run<T: Float, D: Device>(x: &Tensor<T, D>) -> [Tensor<T, D>; 2] {
        let (gamma, device) = (x.slice(s![0, .., 0, 0]), x.device());
        let mut running = RunningStatistics::new(gamma.len(), device).unwrap();
        let (y, _) =
            nn::batch_norm(x, gamma, gamma, &mut running, BatchNormOptions::default()).unwrap();
        [y, running.variance.cast::<T>().eval()]
    }
    let gpu = gpu();
    for shape in [[5, 3, 6, 6], [4, 2, 7, 7], [9, 2, 50, 40], [9, 2, 100, 80]] {
        let x = random::<f32>(&shape, 1);
        assert_near(&run(&x.to_device(&gpu).unwrap()), &run(&x.cast::<f64>().eval()), 1e-6);
    }
}

#[test]
fn neither_alignment_nor_the_destination_s_neighbours_matter() {
    let gpu = gpu();
    let x = random::<f32>(&[9, 200], 1).to_device(&gpu).unwrap();
    let [mut shifted, mut y] =
        [(); 2].map(|()| Tensor::<f32, _>::full_on([10, 203], 7.0, &gpu).unwrap());
    shifted.slice_mut(s![..9, 1..201]).assign(&x);
    nn::softmax_into(shifted.slice(s![..9, 1..201]), -1, y.slice_mut(s![..9, 1..201])).unwrap();
    let mut want = Tensor::full([10, 203], 7.0);
    want.slice_mut(s![..9, 1..201]).assign(&nn::softmax(&x, -1).unwrap().to_host().unwrap());
    assert_same(y, want);
}

#[test]
fn a_tensor_given_twice_has_the_bits_of_two_copies() {
    let gpu = gpu();
    let y = random::<f64>(&[8, 1000], 1).to_device(&gpu).unwrap();
    let of_copies = nn::softmax_backward(&y.eval(), &y, -1).unwrap().to_host().unwrap();
    assert_same(nn::softmax_backward(&y, &y, -1).unwrap(), of_copies);
}

#[test]
fn a_batch_s_mean_survives_infinities_and_outliers() {
    let gpu = gpu();
    let x = Tensor::from([[f32::INFINITY, 1e8], [1.0, -1e8], [2.0, 0.5], [3.0, 0.5]]);
    let (x, ones) = (x.to_device(&gpu).unwrap(), Tensor::ones_on([2], &gpu).unwrap());
    let mut running = RunningStatistics::new(2, &gpu).unwrap();
    let (_, saved) =
        nn::batch_norm(&x, &ones, &ones, &mut running, BatchNormOptions::default()).unwrap();
    assert_same(saved.mean, Tensor::from([f32::INFINITY, 0.25]));
}
