//! `cumsum`, `sort` and `topk`.

use crate::naive::{self, Case};
use proptest::prelude::*;
use tensor_core::prelude::*;
use tensor_core::{Isa, f16, with_isa, with_threads};

fn check(case: &Case, axis: isize, k: usize) {
    let storage = case.storage();
    let x = case.view(&storage);
    fn lines<T: Element>(tensor: impl AsView<T>, axis: isize) -> Vec<Vec<T>> {
        naive::groups(&tensor.as_view().to_vec(), tensor.as_view().shape(), &[axis])
    }
    let pairs = |(values, indices): (Tensor<f32>, Tensor<i64>)| {
        let both = lines(values, axis).into_iter().zip(lines(indices, axis));
        both.map(|(v, i)| v.into_iter().zip(i).collect()).collect::<Vec<Vec<_>>>()
    };
    let (sorted, top) = (pairs((&x).sort(axis)), pairs((&x).topk(k, axis).unwrap()));
    let sums = lines((&x).cumsum(axis), axis);
    for (i, line) in lines(x, axis).into_iter().enumerate() {
        let want: Vec<_> = (line.iter())
            .scan(0.0, |total, &v| {
                *total += f64::from(v);
                Some(*total as f32)
            })
            .collect();
        assert_eq!(sums[i], want);
        let mut want: Vec<_> = line.into_iter().zip(0..).collect();
        want.sort_by(|a, b| a.0.total_cmp(&b.0));
        assert_eq!(sorted[i], want);
        want.sort_by(|a, b| b.0.total_cmp(&a.0));
        assert_eq!(top[i], want[..k]);
    }
}

proptest! {
    #![proptest_config(naive::config(80))]

    #[test]
    fn any_layout_matches_a_stable_sort_and_a_running_sum(case in naive::cases(), pick: prop::sample::Index) {
        if let Some(&axis) = case.axes.first() {
            let len = case.sides[case.order[axis as usize] as usize].0;
            check(&case, axis, 1 + pick.index(len));
        }
    }
}

#[test]
fn long_lines_match_on_several_threads() {
    with_threads(3, || {
        for k in [1, 32, 33, 200] {
            check(&Case::dense(&[9, 1500], &[]), 1, k);
        }
        check(&Case::dense(&[2, 90, 600], &[]), 1, 40);
    });
}

#[test]
fn the_top_of_a_long_line_of_halves_is_that_of_a_stable_sort() {
    let mut values = Vec::from_iter((0..500).map(|i| (i * 7919 % 251) as f32 - 300.0));
    (values[140], values[333], values[400], values[470]) = (-0.0, 0.0, -f32::NAN, f32::NAN);
    let mut rest = Vec::from_iter((0..500).filter(|&i| values[i] < 0.0));
    rest.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
    let expected = [400, 470, 140, 333, rest[0], rest[1], rest[2]].map(|i| i as i64);
    let x = Tensor::from(values);
    assert_eq!(x.cast::<f16>().eval().topk(7, 0).unwrap().1.to_vec(), expected);
}

#[test]
fn nan_ranks_highest_and_zeros_tie() {
    let values = [f32::NAN, 1.0, 0.0, -0.0, -f32::NAN, f32::INFINITY, -2.0, 0.0];
    fn check<T: Number>(x: Tensor<T>) {
        assert_eq!(x.sort(0).1.to_vec(), [6, 2, 3, 7, 1, 5, 0, 4]);
        assert_eq!(x.topk(6, 0).unwrap().1.to_vec(), [0, 4, 5, 1, 2, 3]);
        assert_eq!(x.topk(1, 0).unwrap().1.to_vec(), [0]);
    }
    check(Tensor::from(values));
    check(Tensor::from(values.map(f64::from)));
    check(Tensor::from(values.map(f16::from_f32)));
    assert!(Tensor::from(values).sort(0).0[[2]].is_sign_negative());
}

#[test]
fn integers_sort_by_value_and_sum_in_64_bits() {
    let x = Tensor::from([i32::MAX, -1, i32::MIN, i32::MAX]);
    assert_eq!(x.sort(0).1.to_vec(), [2, 1, 0, 3]);
    assert_eq!(x.flip(0).cumsum(0).to_vec(), [i32::MAX.into(), -1, -2, i64::from(i32::MAX) - 2]);
    assert_eq!(Tensor::from([i64::MIN, i64::MAX, 0]).topk(2, 0).unwrap().1.to_vec(), [1, 2]);
    assert_eq!(Tensor::from([200u8, 3]).sort(0).0.to_vec(), [3, 200]);
    assert_eq!(Tensor::from([true, false, true]).cumsum(0).to_vec(), [1, 1, 2]);
}

#[test]
fn half_types_are_rounded_after_summing() {
    assert_eq!(Tensor::full([3000], f16::ONE).cumsum(0)[[2999]], f16::from_f32(3000.0));
}

#[test]
fn expressions_are_ranked_by_their_values() {
    let x = Tensor::from([1.0f32, 3.0, 2.0]);
    assert_eq!((-&x).topk(2, 0).unwrap().0.to_vec(), [-1.0, -2.0]);
    assert_eq!(x.constant(5.0).sort(0).0.to_vec(), [5.0; 3]);
}

/// Lines of several pieces, groups of short lines with a ragged last one, a middle axis, and lines
/// that are taken side by side.
#[test]
fn topk_of_a_large_expression_matches_a_stable_sort() {
    for (shape, axis, k) in [
        (&[70_001][..], 0, 40),
        (&[1100, 70], 1, 3),
        (&[3, 900, 2, 40], 1, 5),
        (&[1100, 70], 0, 3),
        (&[2, 600, 131], 1, 1),
    ] {
        let value = |i: usize| (i * 7919 % 10_007) as f32;
        let x = (0..shape.iter().product()).map(value).collect::<Tensor<_>>();
        let (x, row) = (x.into_shape(shape).unwrap(), Tensor::<f32>::iota(shape[shape.len() - 1]));
        let formula = x.flip(0) - &row % 2.0;
        let stored = formula.eval();
        let (values, indices) = with_threads(3, || formula.topk(k, axis)).unwrap();
        assert!(stored.topk(k, axis).unwrap() == (values.clone(), indices.clone()), "{shape:?}");
        let lines = naive::groups(&stored.to_vec(), shape, &[axis]);
        let got_values = naive::groups(&values.to_vec(), values.shape(), &[axis]);
        let got_indices = naive::groups(&indices.to_vec(), indices.shape(), &[axis]);
        for (i, line) in lines.into_iter().enumerate() {
            let mut want: Vec<(f32, i64)> = line.into_iter().zip(0..).collect();
            want.sort_by(|a, b| b.0.total_cmp(&a.0));
            let got: Vec<_> = got_values[i].iter().copied().zip(got_indices[i].clone()).collect();
            assert_eq!(got, want[..k], "line {i} of {shape:?}");
        }
    }
}

#[test]
fn empty_lines_and_bad_arguments() {
    let (x, empty) = (Tensor::<f32>::zeros([2, 3]), Tensor::<f32>::zeros([2, 0]));
    assert_eq!(x.topk(0, 1).unwrap().0.shape(), [2, 0]);
    assert_eq!((empty.sort(0).1.shape(), empty.cumsum(1).shape()), (&[2, 0][..], &[2, 0][..]));
    assert_eq!(
        x.topk(4, -1).unwrap_err().to_string(),
        "cannot take the top 4 along axis 1 of shape [2, 3]"
    );
    assert_eq!(x.try_cumsum(2).unwrap_err().to_string(), "axis 2 is out of range for shape [2, 3]");
}

#[test]
fn running_sums_have_the_bits_of_a_plain_loop_on_any_instruction_set_and_threads() {
    let narrow = (2..=9).map(|columns| [19, columns]);
    for shape @ [rows, columns] in narrow.chain([[16, 16], [35, 53], [100, 700], [15, 4500]]) {
        let values = crate::naive::noise(rows * columns);
        let x = Tensor::from_vec(shape, values.clone()).unwrap();
        for (axis, step) in [(0, columns), (1, 1)] {
            let mut totals = Vec::from_iter(values.iter().map(|&value| f64::from(value)));
            for k in (step..totals.len()).filter(|k| axis == 0 || k % columns != 0) {
                totals[k] += totals[k - step];
            }
            let expected = Vec::from_iter(totals.into_iter().map(|total| total as f32));
            for (isa, threads) in Isa::available().flat_map(|isa| [(isa, 1), (isa, 3)]) {
                let sums = with_isa(isa, || with_threads(threads, || x.cumsum(axis)));
                assert!(sums.to_vec() == expected, "{shape:?} along {axis} on {isa}");
                let in_place = with_isa(isa, || with_threads(threads, || (&x * 1.0).cumsum(axis)));
                assert!(in_place == sums, "{shape:?} along {axis} on {isa}");
            }
        }
    }
}

#[test]
fn running_sums_fit_a_small_stack() {
    let work = || [0, 1].map(|axis| Tensor::<f32>::ones([64, 64]).cumsum(axis)[[63, 63]]);
    let thread = std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap();
    assert_eq!(thread.join().unwrap(), [64.0; 2]);
}
