//! What each reduction gives, on every instruction set and for the awkward values.

use crate::isas::on_every_isa;
use crate::naive::{self, assert_near};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tensor_core::prelude::*;
use tensor_core::{bf16, f16, s};

const INF: f32 = f32::INFINITY;

#[test]
fn float_reductions_match_their_formulas() {
    on_every_isa(|| {
        for len in [2, 31, 100, 2100] {
            let values = naive::noise(len);
            let (x, n) = (Tensor::from(values.clone()), len as f64);
            let total = |f: fn(f64) -> f64| values.iter().map(|&v| f(v.into())).sum::<f64>();
            let variance = naive::variance(&values);
            let rows = [
                (x.mean() + 4.0, total(|v| v) / n + 4.0),
                (x.var(), variance),
                (x.std(), variance.sqrt()),
                (x.var_ddof(1), variance * n / (n - 1.0)),
                (x.std_ddof(1), (variance * n / (n - 1.0)).sqrt()),
                (x.norm_l1(), total(f64::abs)),
                (x.norm_l2(), total(|v| v * v).sqrt()),
                (x.dot(&x), total(|v| v * v)),
                (x.logsumexp() + 4.0, total(f64::exp).ln() + 4.0),
            ];
            rows.into_iter().for_each(|(got, want)| assert_near(got, want, want, 4.0));
            assert_eq!(x.max(), values.iter().copied().fold(-INF, f32::max));
            assert_eq!(x.min(), values.iter().copied().fold(INF, f32::min));
            assert_eq!(x.norm_max(), x.max().max(-x.min()));
            assert_eq!(Some(x.argmin()), values.iter().position(|&v| v == x.min()));
        }
        assert_eq!(Tensor::from([1.5f32, -2.0, 4.0]).prod(), -12.0);
    });
}

#[test]
fn nan_propagates_from_any_position_and_the_first_is_found() {
    on_every_isa(|| {
        for at in [0, 1, 17, 63, 68] {
            let mut x = Tensor::from(naive::noise(70));
            (x[[5]], x[[at]], x[[69]]) = (INF, f32::NAN, f32::NAN);
            assert_eq!((x.argmax(), x.argmin()), (at, at));
            x[[69]] = -INF;
            let all = [x.max(), x.min(), x.norm_max(), x.norm_l2(), x.logsumexp(), x.var()];
            assert!(all.iter().all(|v| v.is_nan()), "{all:?}");
        }
    });
}

#[test]
fn negative_zero_is_below_positive_zero() {
    on_every_isa(|| {
        for pair in [[0.0f32, -0.0], [-0.0, 0.0]] {
            let x = Tensor::from(pair.repeat(17));
            assert_eq!([x.max(), x.min(), x.norm_max()].map(f32::to_bits), [0, 1 << 31, 0]);
        }
    });
}

#[test]
fn logsumexp_survives_infinities_and_large_values() {
    let x = Tensor::from([[-INF, -INF], [INF, INF], [-INF, 3.0], [1e30, 1e30], [-40.0, 95.0]]);
    on_every_isa(|| assert_eq!(x.logsumexp_axes([1]).to_vec(), [-INF, INF, 3.0, 1e30, 95.0]));
    assert_eq!(x.argmax_axis(1).to_vec(), [0, 0, 1, 0, 1]);
}

#[test]
fn norm_l2_survives_squares_out_of_range() {
    for scale in [2f32.powi(100), 2f32.powi(-120)] {
        assert_eq!(Tensor::from([3.0 * scale, -4.0 * scale]).norm_l2(), 5.0 * scale);
    }
    for exponent in [-1000, -452, 0, 448, 1000] {
        let scale = 2f64.powi(exponent);
        assert_eq!(Tensor::from([3.0 * scale, -5.0 * scale, 0.0]).norm_l2(), 34f64.sqrt() * scale);
    }
    // Every scale from the least subnormal up, in a line that is long enough to merge runs.
    for exponent in -1074..1018 {
        let scale = 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
        assert_eq!(Tensor::full([1600], scale).norm_l2(), 40.0 * scale, "2^{exponent}");
    }
    assert_eq!(Tensor::from([1e-300, 1.0, -1e300]).norm_l2(), 1e300);
    assert_eq!(Tensor::from([1e-300, -2.0]).norm_l2(), 2.0);
    assert_eq!(Tensor::from([0.0f64, -0.0]).norm_l2().to_bits(), 0);
    assert!(Tensor::from([f64::INFINITY, f64::NAN]).norm_l2().is_nan());
    assert_eq!(Tensor::from([f64::INFINITY, 1.0]).norm_l2(), f64::INFINITY);
}

#[test]
fn integers_are_summed_and_multiplied_in_64_bits() {
    on_every_isa(|| {
        let x = Tensor::full([2, 35], i32::MAX);
        assert_eq!(x.sum_axes([1]).to_vec(), [35 * i64::from(i32::MAX); 2]);
        assert_eq!(x.prod_axes([0])[[34]], i64::from(i32::MAX).pow(2));
        assert_eq!(x.vecdot(&x, 0)[[0]], 2 * i64::from(i32::MAX).pow(2));
        assert_eq!(Tensor::from([i32::MIN; 3]).max(), i32::MIN);
        assert_eq!(Tensor::from([i64::MAX, 1]).sum(), i64::MIN);
        let bytes = Tensor::<u8>::iota(300);
        assert_eq!((bytes.sum(), bytes.max(), bytes.argmax()), (255 * 128 + 43 * 22, 255, 255));
    });
}

#[test]
fn masks_are_tested_and_counted() {
    on_every_isa(|| {
        let mut mask = Tensor::full([3, 45], false);
        assert!(!mask.any());
        mask[[2, 44]] = true;
        mask.slice_mut(s![0, ..]).fill(true);
        assert_eq!(mask.any_axes([1]).to_vec(), [true, false, true]);
        assert_eq!(mask.all_axes([1]).to_vec(), [true, false, false]);
        assert_eq!((mask.sum(), mask.count_nonzero()), (46, 46));
    });
    assert_eq!(Tensor::from([0.0, -0.0, f32::NAN, 2.0]).count_nonzero(), 2);
}

#[test]
fn half_types_accumulate_in_f32_and_round_once() {
    let x = Tensor::full([2, 4099], f16::ONE);
    assert_eq!(x.sum(), 8198f32);
    assert_eq!(x.sum_axes([1]).to_vec(), [f16::from_f32(4100.0); 2]);
    assert_eq!(Tensor::from([bf16::ONE, bf16::ZERO, bf16::ZERO]).mean(), 1f32 / 3.0);
}

#[test]
fn allclose_is_absolute_and_refuses_nan() {
    let close = |a: f32, b: f32| Tensor::from([1.0, a]).allclose(&Tensor::from([1.0, b]), 0.25);
    assert!(close(2.0, 2.25) && close(INF, INF));
    assert!(!close(2.0, 2.26) && !close(f32::NAN, 1.0) && !close(f32::NAN, f32::NAN));
}

#[test]
fn empty_input_gives_the_identity() {
    let x = Tensor::<f32>::zeros([0, 10]);
    assert_eq!((x.sum(), x.prod(), x.norm_max(), x.logsumexp()), (0.0, 1.0, 0.0, -INF));
    assert!(x.mean().is_nan() && x.var().is_nan());
    assert_eq!(x.sum_axes([1]).shape(), [0]);
    assert_eq!(x.max_axes([1]).shape(), [0]);
    assert_eq!(x.sum_axes([0]).to_vec(), [0.0; 10]);
    let mask = Tensor::full([0], true);
    assert!(mask.all() && !mask.any());
}

#[test]
fn axes_are_dropped_or_kept() {
    let x = Tensor::<f32>::ones([2, 3, 4]);
    assert_eq!(x.sum_axes([0, -1]), Tensor::from([8.0; 3]));
    assert_eq!(x.sum_keepdims([1]).shape(), [2, 1, 4]);
    assert_eq!(x.argmax_keepdims(-1).shape(), [2, 3, 1]);
    assert_eq!(x.sum_axes([0, 1, 2]), Tensor::scalar(24.0));
    assert_eq!(Tensor::scalar(7f32).sum(), 7.0);
}

#[test]
fn a_closure_sees_each_element_once() {
    on_every_isa(|| {
        for (shape, axis) in [([3, 45], 0), ([3, 45], 1), ([3, 5], 1)] {
            let (x, calls) = (Tensor::<f32>::ones(shape), AtomicUsize::new(0));
            let sums = x.map(|v| (calls.fetch_add(1, Relaxed), v).1).sum_axes([axis]);
            assert_eq!((calls.into_inner(), sums.sum()), (x.len(), x.len() as f32));
        }
    });
}

#[test]
fn the_macro_hoists_reductions() {
    let mut x = Tensor::from([[0.0f32, 2.0], [2.0, 0.0]]);
    tensor!(x = (x - x.mean()) / x.std() + 3.0);
    assert_eq!(x.to_vec(), [2.0, 4.0, 4.0, 2.0]);
    tensor!(x /= (x * x).sum_keepdims([1]) - 16.0);
    assert_eq!(x.to_vec(), [0.5, 1.0, 1.0, 0.5]);

    fn centre<T: Float, D: Device>(x: &mut Tensor<T, D>) {
        tensor!(x = x - x.mean_keepdims([-1]) + x.max());
    }
    centre(&mut x);
    assert_eq!(x.to_vec(), [0.75, 1.25, 1.25, 0.75]);
}

#[test]
fn one_byte_decides_an_extreme_or_a_truth_wherever_it_is_in_a_long_row() {
    let (columns, plain) = (1100, Tensor::full([3, 1], 100u8));
    crate::isas::on_every_isa(|| {
        for at in (0..columns).step_by(13).chain([511, 512, 1087, 1088, columns - 1]) {
            let mut x = Tensor::full([3, columns], 100u8);
            (x[[0, at]], x[[2, at]]) = (200, 7);
            assert_eq!((x.max(), x.min()), (200, 7));
            assert_eq!(x.max_axes([1]).to_vec(), [200, 100, 100]);
            assert_eq!(x.gt(150).any_axes([1]).to_vec(), [true, false, false]);
            assert_eq!(x.ge(&plain).all_axes([1]).to_vec(), [true, true, false]);
            assert_eq!(x.ge(100).eval().all_axes([1]).to_vec(), [true, true, false]);
        }
    });
}

/// An optimised build computes such values a tile at a time, and then folds those.
#[test]
fn very_long_formulas_reduce_as_their_stored_values_do() {
    fn check<T: Float>(shape: [usize; 2]) {
        let values = (0..shape[0] * shape[1]).map(|k| (k * 7919 % 997) as f32 / 400.0);
        let x = Tensor::from_vec(shape, values.collect()).unwrap().cast::<T>().eval();
        let x = &x;
        let formula = ((x * x - x).exp() + x).ln().tanh();
        let stored = formula.eval_unfused();
        assert_eq!(formula.sum(), stored.sum(), "{shape:?}");
        for axis in [0, 1] {
            assert_eq!(formula.sum_axes([axis]), stored.sum_axes([axis]), "{shape:?}");
            assert_eq!(formula.argmax_axis(axis), stored.argmax_axis(axis), "{shape:?}");
        }
    }
    on_every_isa(|| {
        for shape in [[1, 511], [1, 512], [19, 33], [9, 100], [20, 2000]] {
            check::<f32>(shape);
            check::<f64>(shape);
        }
        check::<f32>([1, 140_001]);
    });
}
