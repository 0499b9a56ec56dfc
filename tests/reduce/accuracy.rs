//! Error does not grow with length, along any axis.

use crate::naive::{self, assert_near};
use tensor_core::prelude::*;

#[test]
fn a_million_tenths_sum_to_within_4_ulps_along_any_axis() {
    let want = f64::from(0.1f32) * 1e6;
    for (shape, axis) in [([1_000_000, 2], 0), ([2, 1_000_000], 1)] {
        let sums = Tensor::full(shape, 0.1f32).sum_axes([axis]);
        sums.iter().for_each(|&sum| assert_near(sum, want, want, 4.0));
    }
    let (want, wide) = (want / 20.0, Tensor::full([50_000, 32], 0.1f32));
    wide.sum_axes([0]).iter().for_each(|&sum| assert_near(sum, want, want, 4.0));
}

#[test]
fn ones_sum_exactly_past_2_to_the_24() {
    let one = Tensor::<f32>::ones([1]);
    assert_eq!((&one.broadcast_to([1 << 25])).sum(), 33_554_432.0);
    let row = Tensor::<f32>::ones([2]);
    let tall = &row.broadcast_to([20_000_000, 2]);
    assert_eq!(tall.sum_axes([0]).to_vec(), [2e7; 2]);
    assert_eq!(tall.mean_axes([0]).to_vec(), [1.0; 2]);
}

#[test]
fn variance_of_short_rows_is_within_a_few_ulps() {
    for columns in [16, 17, 20, 32, 47, 48, 64, 100] {
        let values = naive::noise(500 * columns);
        let variances = Tensor::from_vec([500, columns], values.clone()).unwrap().var_axes([1]);
        for (&got, row) in variances.iter().zip(values.chunks(columns)) {
            assert_near(got, naive::variance(row), naive::variance(row), 4.0);
        }
    }
}

#[test]
fn variance_does_not_cancel() {
    let mut values: Vec<_> = naive::noise(30_000).iter().map(|v| v + 1e6).collect();
    // The worst case is an outlier that starts a run, and holds nearly all of the variance.
    for (first, ulps) in [(1e6, 4.0), (1.01e6, 64.0), (0.0, 64.0)] {
        values[0] = first;
        let want = naive::variance(&values);
        assert_near(Tensor::from(values.clone()).var(), want, want, ulps);
    }
    assert_eq!(Tensor::full([100], 3e38f32).var(), 0.0);
}

#[test]
#[ignore = "needs 4 GiB, and an optimised build"]
fn more_than_2_to_the_32_elements_are_reduced() {
    let len = (1 << 32) + 77;
    let mut x = Tensor::full([len], 1u8);
    x[[len - 3]] = 2;
    assert_eq!((x.sum(), x.argmax()), (len as i64 + 1, len - 3));
}
