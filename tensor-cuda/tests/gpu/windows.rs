//! Convolution, pooling, resizing and segment operations, against PyTorch and the CPU.

#[path = "../../../tests/windows/fixtures.rs"]
mod fixtures;

use crate::harness::{assert_same, calls_during, gpu, gpu_as_if_huge};
use tensor_core::check::{Tolerance, assert_close};
use tensor_core::nn::{self, ConvOptions, PoolOptions, SegmentPooling};
use tensor_core::{bf16, prelude::*};

/// Values in `-1..1` that use all their bits.
fn noise<T: Float>(shape: &[usize]) -> Tensor<T> {
    let values =
        (0..shape.iter().product()).map(|i: usize| T::from_f64((i as f64 * 12.9898).sin()));
    Tensor::from_vec(shape, values.collect()).unwrap()
}

#[test]
fn every_operation_matches_pytorch_and_the_cpu() {
    let gpu = gpu();
    for case in fixtures::cases() {
        let outputs = case.run::<f32, _>(&gpu).unwrap();
        case.assert_matches(&outputs, 1e-6);
        for ((_, on_gpu), (_, on_cpu)) in outputs.iter().zip(case.run::<f32, _>(&Cpu).unwrap()) {
            assert_close(on_gpu, on_cpu, Tolerance::abs(1e-6));
        }
    }
}

/// The CPU has loops of its own, where a GPU gathers and scatters.
#[test]
fn resizing_gives_the_bits_of_the_cpu() {
    let (gpu, mut x) = (gpu(), noise::<f32>(&[1, 3, 5, 6]));
    x.slice_axis_mut(1, 1).assign(-0.0);
    x[[0, 2, 2, 3]] = f32::INFINITY;
    let on_gpu = x.to_device(&gpu).unwrap();
    for (size, align_corners) in [([9, 11], true), ([3, 13], false), ([7, 2], false)] {
        let options = nn::UpsampleOptions::default().align_corners(align_corners);
        let y = nn::upsample_bilinear(&on_gpu, size, options).unwrap();
        assert_same(y, nn::upsample_bilinear(&x, size, options).unwrap());
        let shape = [1, 3, size[0], size[1]];
        let dx = nn::upsample_bilinear_backward(&on_gpu, shape, options).unwrap();
        assert_same(dx, nn::upsample_bilinear_backward(&x, shape, options).unwrap());
    }
}

fn assert_pools_alike<T: Float>() {
    let mut x = noise::<T>(&[2, 9, 11, 5]);
    x[[1, 2, 3, 4]] = T::from_f64(f64::NAN);
    for gpu in [gpu(), gpu_as_if_huge()] {
        let on_gpu = x.to_device(&gpu).unwrap();
        let small = PoolOptions::new(3).stride(2).padding(1).dilation([2, 1]).ceil_mode(true);
        for (order, options) in
            [([0, 3, 1, 2], PoolOptions::new(9).stride(1)), ([1, 0, 2, 3], small)]
        {
            let (x, on_gpu) = (x.flip(1).permute(order), on_gpu.flip(1).permute(order));
            let (y, indices) = nn::max_pool_with_indices(on_gpu, options).unwrap();
            let expected = nn::max_pool_with_indices(x, options).unwrap();
            assert_same(&y, &expected.0);
            assert_same(indices, expected.1);
            assert_same(nn::avg_pool(on_gpu, options).unwrap(), nn::avg_pool(x, options).unwrap());
        }
    }
}

#[test]
fn pooling_has_the_bits_of_the_cpu() {
    assert_pools_alike::<f32>();
    assert_pools_alike::<f64>();
    assert_pools_alike::<bf16>();
}

#[test]
fn a_few_large_windows_are_spread_over_small_blocks() {
    let x = noise::<f32>(&[2, 100, 8, 8]);
    let on_gpu = x.to_device(&gpu()).unwrap();
    let mean = |window: &[f32]| window.iter().sum::<f32>() / 64.0;
    let calls = calls_during(|| {
        let y = nn::avg_pool(&on_gpu, PoolOptions::new(8)).unwrap();
        assert_eq!(y.to_vec(), Vec::from_iter(x.to_vec().chunks(64).map(mean)));
    });
    assert!(calls.is_none_or(|calls| (calls.launches, calls.blocks) == (1, 7)), "{calls:?}");
}

#[test]
fn regions_and_segments_have_the_bits_of_the_cpu() {
    fn run<D: Device>(device: &D) -> tensor_core::Result<[Tensor<f32, D>; 4]> {
        let x = noise::<f32>(&[2, 3, 6, 7]).to_device(device)?;
        let boxes = Tensor::from([[0.0f32, 0.0, 6.0, 5.0], [-3.0, 2.0, 2.5, 20.0], [9.0; 4]]);
        let images = Tensor::from([1i64, 1, 0]).to_device(device)?;
        let (y, indices) = nn::roi_pool(&x, boxes.to_device(device)?, &images, [2, 3], 1.0)?;
        let dx = nn::roi_pool_backward(&y, &indices, &images, x.shape())?;
        let starts = Tensor::from([0i64, 0, 70, 84]).to_device(device)?;
        let (maxima, winners) = nn::segment_max(x.reshape([84, 3])?, &starts)?;
        Ok([y, dx, nn::segment_max_backward(&maxima, &winners, 84)?, maxima])
    }
    for (on_gpu, on_cpu) in run(&gpu()).unwrap().into_iter().zip(run(&Cpu).unwrap()) {
        assert_same(on_gpu, on_cpu);
    }
}

#[test]
fn columns_take_two_launches_unless_most_of_what_they_span_is_skipped() {
    let x = noise::<f32>(&[2, 3, 9, 12]);
    let (on_gpu, padded) = (x.to_device(&gpu()).unwrap(), ConvOptions::default().padding(2));
    for (options, launches) in [
        (ConvOptions::default(), 1),
        (padded, 2),
        (padded.stride([1, 2]).dilation([2, 1]), 2),
        (padded.stride(4), 10),
    ] {
        let calls = calls_during(|| {
            let columns = nn::im2col(on_gpu.flip(2), 3, options).unwrap();
            assert_same(columns, nn::im2col(x.flip(2), 3, options).unwrap());
        });
        assert!(calls.is_none_or(|calls| calls.launches == launches), "{calls:?}");
    }
}

#[test]
fn a_pointwise_convolution_is_one_product_without_a_copy() {
    let gpu = gpu();
    gpu.set_matmul_mode(tensor_cuda::MatmulMode::OwnKernels);
    let [x, w, g] = [[3, 40, 8, 9], [6, 40, 1, 1], [3, 6, 8, 9]].map(|shape| noise::<f32>(&shape));
    let [gx, gw, gg] = [&x, &w, &g].map(|tensor| tensor.to_device(&gpu).unwrap());
    let (options, near) = (ConvOptions::default(), Tolerance::abs(1e-5));
    let calls = calls_during(|| {
        assert_close(
            nn::conv(&gx, &gw, options).unwrap(),
            nn::conv(&x, &w, options).unwrap(),
            near,
        );
        let dx = nn::conv_backward_input(&gg, &gw, x.shape(), options).unwrap();
        assert_close(dx, nn::conv_backward_input(&g, &w, x.shape(), options).unwrap(), near);
    });
    assert!(calls.is_none_or(|calls| calls.launches == 2), "{calls:?}");
}

#[test]
fn nothing_but_flags_goes_back_to_the_host() {
    let gpu = gpu();
    let [x, w] =
        [&[2, 4, 8, 8], &[4, 4, 3, 3]].map(|shape| noise::<f32>(shape).to_device(&gpu).unwrap());
    let starts = Tensor::<i64, _>::iota_on(65, &gpu).unwrap();
    let calls = calls_during(|| {
        let y = nn::conv(&x, &w, ConvOptions::default().padding(1)).unwrap();
        nn::conv_backward(&y, &x, &w, ConvOptions::default().padding(1)).unwrap();
        nn::avg_pool(&x, PoolOptions::new(2)).unwrap();
    });
    assert!(calls.is_none_or(|calls| calls.bytes_to_host == 0), "{calls:?}");
    let calls = calls_during(|| {
        let (y, indices) = nn::max_pool_with_indices(&x, PoolOptions::new(2)).unwrap();
        nn::max_pool_backward(&y, &indices, x.shape()).unwrap();
        nn::segment_softmax(x.reshape([64, 8]).unwrap(), &starts).unwrap();
    });
    assert!(calls.is_none_or(|calls| calls.bytes_to_host <= 64), "{calls:?}");
}

#[test]
fn bad_input_on_the_gpu_is_refused_before_any_write() {
    let (gpu, other) = (gpu(), gpu());
    let mut dx = Tensor::<f32, _>::ones_on([1, 1, 4], &gpu).unwrap();
    let starts = Tensor::from([0i64, 2, 1]).to_device(&gpu).unwrap();
    let error = nn::segment_pool(&dx, &starts, SegmentPooling::Sum).unwrap_err();
    assert!(error.to_string().contains("start 1 is 2, but start 2 is 1"), "{error}");

    let grad = Tensor::<f32, _>::ones_on([1, 1, 1], &gpu).unwrap();
    let indices = Tensor::from([[[4i64]]]).to_device(&gpu).unwrap();
    assert!(nn::max_pool_backward_into(&grad, &indices, &mut dx).is_err());
    let weight = Tensor::<f32, _>::ones_on([1, 1, 4], &other).unwrap();
    assert!(nn::conv_backward_input_into(&grad, &weight, ConvOptions::default(), &mut dx).is_err());
    assert_eq!(dx.to_vec(), [1.0; 4]);
}

fn depthwise<T: Float, D: Device>(
    [x, w, g]: [&Tensor<T>; 3],
    options: ConvOptions,
    device: &D,
) -> [Tensor<f64>; 3] {
    let [x, w, g] = [x, w, g].map(|tensor| tensor.to_device(device).unwrap());
    let (dx, dw) = nn::conv_backward(&g, x.flip(-1), &w, options).unwrap();
    let y = nn::conv(x.flip(-1), &w, options).unwrap();
    [y, dx, dw].map(|result| result.to_host().unwrap().cast::<f64>().eval())
}

#[test]
fn depthwise_convolution_matches_the_cpu() {
    let (gpu, plain) = (gpu(), ConvOptions::default().groups(3));
    for (shape, window, options) in [
        (&[2, 3, 9, 8][..], &[3, 1, 3, 3][..], plain.padding(1)),
        (&[2, 3, 10, 9], &[3, 1, 2, 3], plain.stride([3, 2]).dilation([1, 2]).padding([0, 6])),
        (&[1, 3, 11], &[3, 1, 4], plain.stride(5)),
        (&[1, 3, 8, 9], &[3, 1, 4, 4], plain.stride(4)),
        (&[2, 3, 4, 3, 5], &[3, 1, 2, 1, 3], plain.padding(2)),
    ] {
        let output = options.output_shape(shape, window).unwrap();
        let [x, w, g] = [shape, window, &output].map(noise::<bf16>);
        let [x64, w64, g64] = [&x, &w, &g].map(|tensor| tensor.cast::<f64>().eval());
        let want = depthwise([&x64, &w64, &g64], options, &Cpu);
        let halves = depthwise([&x, &w, &g], options, &gpu);
        for (k, got) in depthwise([&x64, &w64, &g64], options, &gpu).iter().enumerate() {
            assert_close(got, &want[k], Tolerance::abs(1e-13));
            assert_close(&halves[k], &want[k], Tolerance::abs(4e-3 * want[k].norm_max()));
        }
    }
}

#[test]
fn an_infinite_weight_reaches_only_the_cells_that_it_multiplies() {
    let gpu = gpu();
    let w = Tensor::from([[[f32::INFINITY, 2.0]]]).to_device(&gpu).unwrap();
    let g = Tensor::from([[[1.0f32, -3.0]]]).to_device(&gpu).unwrap();
    let dx = nn::conv_backward_input(&g, &w, [1, 1, 6], ConvOptions::default().stride(3)).unwrap();
    assert_eq!(dx.to_vec(), [f32::INFINITY, 2.0, 0.0, f32::NEG_INFINITY, -6.0, 0.0]);
}

#[test]
#[ignore = "needs a GPU"]
fn a_depthwise_batch_may_overflow_the_workspace() {
    let options = ConvOptions::default().groups(8).padding(1);
    let (x, w) = (noise::<f64>(&[5, 8, 800, 800]), noise::<f64>(&[8, 1, 3, 3]));
    let want = depthwise([&x, &w, &x], options, &Cpu);
    for (got, want) in depthwise([&x, &w, &x], options, &gpu()).iter().zip(&want) {
        assert_close(got, want, Tolerance::abs(1e-12 * want.norm_max()));
    }
}
