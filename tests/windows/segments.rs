//! Operations within sequences against plain loops, and at their edges.

use crate::naive::integers;
use crate::strided::{seeded, storage};
use proptest::prelude::*;
use tensor_core::check::{Tolerance, assert_close};
use tensor_core::nn::{self, SegmentPooling};
use tensor_core::prelude::*;

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn segments_match_plain_loops(
        lens in prop::collection::vec(prop::sample::select(&[0, 0, 1, 2, 5, 70][..]), 0..5),
        columns in prop::sample::select(&[0, 1, 3, 16, 21, 37, 67][..]),
        storage in storage(),
    ) {
        let starts: Vec<usize> = (0..=lens.len()).map(|i| lens[..i].iter().sum()).collect();
        let rows = starts[lens.len()];
        let x = integers::<f32>(&[rows, columns], storage, 1);
        let (x, table) = (x.view(), starts.iter().map(|&start| start as i64).collect::<Tensor<_>>());
        let means = nn::segment_pool(x, &table, SegmentPooling::Mean)?;
        let (maxima, winners) = nn::segment_max(x, &table)?;
        let softmax = nn::segment_softmax(x, &table)?;
        let spread = nn::segment_pool_backward(&maxima, &table, rows, SegmentPooling::Sum)?;
        let picked = nn::segment_max_backward(&means, &winners, rows)?;
        prop_assert_eq!(means.shape(), [lens.len(), columns]);

        for at in crate::strided::indices(means.shape()) {
            let (own, value) = (starts[at[0]]..starts[at[0] + 1], |row: usize| x[[row, at[1]]]);
            let sum: f32 = own.clone().map(value).sum();
            prop_assert_eq!(means[&at], sum / own.len().max(1) as f32);
            let best = own.clone().reduce(|a, b| if value(b) > value(a) { b } else { a });
            prop_assert_eq!((maxima[&at], winners[&at]), best.map_or((0.0, -1), |row| (value(row), row as i64)));
            let total: f64 = own.clone().map(|row| f64::from(value(row)).exp()).sum();
            for row in own {
                let expected = (f64::from(value(row)).exp() / total) as f32;
                prop_assert!(Tolerance::rel(1e-6).accepts(softmax[[row, at[1]]], expected));
                prop_assert_eq!(spread[[row, at[1]]], maxima[&at]);
                prop_assert_eq!(picked[[row, at[1]]], if best == Some(row) { means[&at] } else { 0.0 });
            }
        }
    }
}

#[test]
fn softmax_survives_huge_and_infinite_logits() {
    let (low, nan) = (f32::NEG_INFINITY, f32::NAN);
    let x = Tensor::from([1e38, 1e38, low, -1e38, low, low]);
    let y = nn::segment_softmax(&x, Tensor::from([0i64, 2, 4, 6])).unwrap();
    assert_close(y, Tensor::from([0.5, 0.5, 0.0, 1.0, nan, nan]), Tolerance::exact());
}

#[test]
fn a_long_sequence_loses_no_small_terms() {
    let mut x = Tensor::<f32>::ones([1001]);
    x[[0]] = 16_777_216.0;
    let sum = nn::segment_pool(&x, Tensor::from([0i64, 1001]), SegmentPooling::Sum).unwrap();
    assert_eq!(sum.item(), 16_778_216.0);
}
