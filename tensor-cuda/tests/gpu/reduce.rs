//! Reductions, scans and sorts, against the CPU's.

use crate::harness::{assert_same, calls_during, gpu, gpu_as_if_huge, strict, watched_gpu};
use tensor_core::check::{self, Tolerance};
use tensor_core::prelude::*;
use tensor_core::{f16, reduce, s};
use tensor_cuda::Cuda;

/// Small whole numbers with many ties, whose sums are exact in any order.
fn digits(shape: &[usize]) -> Tensor<f32> {
    let digit = |i: usize| ((i * i / 7 + i * 31) % 97) as f32 - 48.0;
    Tensor::from_vec(shape, (0..shape.iter().product()).map(digit).collect()).unwrap()
}

fn both<T: Element>(x: Tensor<T>, gpu: &Cuda) -> (Tensor<T, Cuda>, Tensor<T>) {
    (x.to_device(gpu).unwrap(), x)
}

#[test]
fn any_axes_match_the_cpu() {
    fn run<D: Device>(
        x: View<f32, D>,
        axes: &[isize],
    ) -> (Tensor<f32, D>, Tensor<i64, D>, Tensor<f32, D>) {
        (reduce::sum(x), reduce::argmax(x), reduce::var(x, 1)).axes(axes)
    }
    let rows: &[(&[usize], &[isize])] = &[
        (&[2], &[0]),
        (&[20_011], &[0]),
        (&[300, 3], &[1]),
        (&[3000, 3], &[0]),
        (&[5, 700], &[1]),
        (&[300, 45], &[0]),
        (&[7, 9, 33], &[0, 2]),
        (&[40, 50], &[0, 1]),
    ];
    for gpu in [gpu(), gpu_as_if_huge()] {
        for (shape, axes) in rows {
            let (on_gpu, x) = both(digits(shape), &gpu);
            for (on_gpu, x) in [(on_gpu.view(), x.view()), (on_gpu.t().flip(0), x.t().flip(0))] {
                let (got, want) = (run(on_gpu, axes), run(x, axes));
                assert_same(got.0, want.0);
                assert_same(got.1, want.1);
                check::assert_close(&got.2, &want.2, Tolerance::rel(4e-6));
            }
        }
    }
}

#[test]
fn dense_rows_are_read_in_packs() {
    type Results<T, D> = (Tensor<T, D>, Tensor<T, D>, Tensor<T, D>);
    fn run<T: Float, D: Device>(x: View<T, D>) -> Results<T, D> {
        let centred = x - x.slice(s![.., ..1]);
        (reduce::sum(centred), reduce::min(x), reduce::var(x, 1)).axes([1])
    }
    fn check<T: Float>(gpu: &Cuda) {
        for shape in [[70, 8], [3, 136], [2, 8200]] {
            let (on_gpu, x) = both(digits(&shape).cast::<T>().eval(), gpu);
            let (got, want) = (run(on_gpu.view()), run(x.view()));
            check::assert_close(&got.0, &want.0, Tolerance::exact());
            check::assert_close(&got.1, &want.1, Tolerance::exact());
            check::assert_close(&got.2, &want.2, Tolerance::ulps(32));
        }
    }
    let (gpu, loaded) = watched_gpu(strict());
    check::<f16>(&gpu);
    assert!(loaded.modules().iter().any(|module| module.contains("ld.global.nc.v4")));
    check::<f64>(&gpu_as_if_huge());
}

#[test]
fn thousands_of_rows_get_a_warp_or_less_each() {
    const ROWS: usize = 4099;
    let gpu = gpu();
    for (len, team) in [(3, 1), (131, 8), (1100, 32)] {
        let (on_gpu, x) = both(digits(&[ROWS, len]), &gpu);
        let (values, mut sums) = (x.to_vec(), Tensor::zeros_on([ROWS], &gpu).unwrap());
        let calls = calls_during(|| reduce::sum(&on_gpu).axes_into([1], sums.view_mut()));
        assert_eq!(
            sums.to_vec(),
            Vec::from_iter(values.chunks(len).map(|row| row.iter().sum::<f32>()))
        );
        let blocks = (ROWS * team).div_ceil(256) as u64;
        assert!(calls.is_none_or(|c| (c.launches, c.blocks) == (1, blocks)), "{calls:?}");
        assert_same(reduce::argmax(&on_gpu).axes([1]), reduce::argmax(&x).axes([1]));
    }
}

#[test]
fn very_many_columns_get_a_thread_each() {
    const COLUMNS: usize = (1 << 17) + 3;
    let (on_gpu, x) = both(digits(&[9, COLUMNS]), &gpu());
    let calls = calls_during(|| assert_same(on_gpu.sum_axes([0]), x.sum_axes([0])));
    let blocks = COLUMNS.div_ceil(256) as u64;
    assert!(calls.is_none_or(|c| (c.launches, c.blocks) == (1, blocks)), "{calls:?}");
}

#[test]
fn a_sum_does_not_depend_on_alignment() {
    let gpu = gpu();
    let values = (&digits(&[9000]) * 0.37 + 0.1).exp().eval().to_device(&gpu).unwrap();
    let mut shifted = Tensor::<f32, _>::zeros_on([9001], &gpu).unwrap();
    shifted.slice_mut(s![1..]).assign(&values);
    assert_eq!(shifted.slice(s![1..]).sum(), values.sum());
}

#[test]
fn every_reducer_matches_the_cpu() {
    fn run<T: Float, D: Device>(x: &Tensor<T, D>) -> [Tensor<T, D>; 8] {
        let first = (reduce::mean(x), reduce::max(x), reduce::min(x), reduce::std(x, 0)).axes([1]);
        let (l1, l2, most) = (reduce::norm_l1(x), reduce::norm_l2(x), reduce::norm_max(x));
        let second = (l1, l2, most, reduce::logsumexp(x)).axes([1]);
        [first.0, first.1, first.2, first.3, second.0, second.1, second.2, second.3]
    }
    fn check<T: Float>(x: Tensor<T>, gpu: &Cuda) {
        let (on_gpu, x) = both(x, gpu);
        for (got, want) in run(&on_gpu).iter().zip(&run(&x)) {
            check::assert_close(got, want, Tolerance::ulps(8));
        }
    }
    let mut x = digits(&[5, 70]);
    (x[[1, 69]], x[[2, 3]]) = (f32::NAN, f32::INFINITY);
    x.slice_mut(s![3, ..]).fill(f32::NEG_INFINITY);
    let gpu = gpu();
    check(x.cast::<f64>().eval(), &gpu);
    check(x.cast::<f16>().eval(), &gpu);
    check(x, &gpu);
}

#[test]
fn states_larger_than_shared_memory_are_merged_in_turns() {
    // Seven variances of `f64` have 224 bytes of state for each of a block's 256 threads.
    let gpu = gpu();
    let x = Tensor::<f64, _>::iota_on(1000, &gpu).unwrap();
    let var = |scale: f64| reduce::var(&x * scale, 0);
    let (low, high) = ((var(1.0), var(2.0), var(3.0), var(4.0)), (var(5.0), var(6.0), var(7.0)));
    let ((a, b, c, d), (e, f, g)) = (low, high).whole();
    for (scale, got) in (1..).zip([a, b, c, d, e, f, g]) {
        // The variance of 0..n is (n^2 - 1) / 12.
        let want = f64::from(scale * scale) * 999_999.0 / 12.0;
        assert!(Tolerance::ulps(8).accepts(got, want), "{got}, expected {want}");
    }
}

#[test]
fn whole_reductions_give_host_scalars_of_every_type() {
    let gpu = gpu();
    let (bytes, _) = both(Tensor::<u8>::iota(9000), &gpu);
    let sum = (0..9000).map(|i| i % 256).sum();
    let small = bytes.lt(3);
    assert_eq!(
        (reduce::sum(&bytes), reduce::max(&bytes), reduce::argmin(&bytes)).whole(),
        (sum, 255, 0)
    );
    assert_eq!(
        (reduce::any(small), reduce::all(small), reduce::sum(small)).whole(),
        (true, false, 108)
    );
    assert_eq!(both(Tensor::from([i32::MAX, -3]), &gpu).0.prod(), -3 * i64::from(i32::MAX));
    assert_eq!(both(Tensor::full([4099], f16::ONE), &gpu).0.sum(), 4099f32);

    let empty = Tensor::<f32, _>::zeros_on([0, 3], &gpu).unwrap();
    assert_eq!((empty.sum(), empty.sum_axes([0]).to_vec()), (0.0, vec![0.0; 3]));
    assert!(empty.try_max().is_err());
}

#[test]
fn an_expression_is_fused_into_one_launch() {
    let gpu = gpu();
    let ((gx, x), (gb, b)) = (both(digits(&[6, 50]), &gpu), both(digits(&[50]), &gpu));
    let mut table = Tensor::<f32, _>::zeros_on([6, 2], &gpu).unwrap();
    let sums = reduce::sum((&gx - &gb) * &gx * 0.5);
    if let Some(calls) = calls_during(|| sums.axes_into([1], table.slice_mut(s![.., 1]))) {
        assert_eq!((calls.launches, calls.allocations, calls.bytes_to_host), (1, 0, 0));
    }
    assert_same(table.slice(s![.., 1]), ((&x - &b) * &x * 0.5).sum_axes([1]));
    assert_eq!(table.slice(s![.., 0]).to_vec(), [0.0; 6]);
}

#[test]
fn inexact_sums_are_accurate_and_do_not_depend_on_the_grid() {
    let sum_on = |gpu: Cuda| Tensor::full_on([200_000], 0.1f32, &gpu).unwrap().sum();
    let (sum, want) = (sum_on(gpu()), f64::from(0.1f32) * 2e5);
    assert_eq!(sum, sum_on(gpu_as_if_huge()));
    assert!((f64::from(sum) / want - 1.0).abs() < 4.0 * f64::from(f32::EPSILON), "{sum}");
}

#[test]
fn cumsum_matches_the_cpu() {
    for gpu in [gpu(), gpu_as_if_huge()] {
        for (shape, axis) in
            [(&[5000][..], 0), (&[7, 40], 1), (&[2, 4200, 8], 1), (&[2100, 3], 0), (&[9, 3], 1)]
        {
            let (on_gpu, x) = both(digits(shape), &gpu);
            assert_same(on_gpu.cumsum(axis), x.cumsum(axis));
        }
        let (on_gpu, x) = both(digits(&[2100]), &gpu);
        assert_same(on_gpu.gt(0.0).cumsum(0), x.gt(0.0).cumsum(0));
    }
}

#[test]
fn sort_and_topk_match_the_cpu() {
    fn check<T: Number>(x: Tensor<T>, axis: isize, ks: &[usize], gpu: &Cuda) {
        let (on_gpu, x) = both(x, gpu);
        let (on_gpu, x) = (on_gpu.flip(0), x.flip(0));
        let tops = ks.iter().map(|&k| (on_gpu.topk(k, axis).unwrap(), x.topk(k, axis).unwrap()));
        for (got, want) in tops.chain([(on_gpu.sort(axis), x.sort(axis))]) {
            assert_same(got.0, want.0);
            assert_same(got.1, want.1);
        }
    }
    let awkward = Tensor::from([f32::NAN, 1.0, 0.0, -0.0, -f32::NAN, f32::INFINITY, -2.0]);
    for gpu in [gpu(), gpu_as_if_huge()] {
        check(digits(&[2, 2500]), 1, &[5, 1500], &gpu);
        check(digits(&[9000, 1]), 0, &[1, 32, 33], &gpu);
        check(Tensor::<i64>::iota(3 * 1030).reshape([3, 1030]).unwrap().eval(), 1, &[9], &gpu);
        check(Tensor::full([4100], i32::MIN), 0, &[7], &gpu);
        check(digits(&[19, 100]), 1, &[8], &gpu);
        check(digits(&[30, 11, 7]), 1, &[1, 11], &gpu);
        check(digits(&[1]), 0, &[1], &gpu);
        check(awkward.cast::<f64>().eval(), 0, &[3], &gpu);
        check(awkward.cast::<f16>().eval(), 0, &[3], &gpu);
        check(Tensor::from([i32::MAX, i32::MIN, i32::MAX, 0, i32::MIN]), 0, &[5], &gpu);
    }
}
