//! Any shape, strides and axes give the right values, and always the same bits.

use crate::naive::{self, Case, assert_near};
use proptest::prelude::*;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tensor_core::prelude::*;
use tensor_core::{Isa, for_each_tuning, s, with_isa, with_threads};

/// One reducer of each kind: plain, peeking and indexed.
fn results(x: View<f32>, axes: &[isize]) -> (Vec<f32>, Vec<f32>, Vec<i64>) {
    let positions = tensor_core::reduce::argmax(&x).axes(axes);
    ((&x).sum_axes(axes).to_vec(), (&x).var_axes(axes).to_vec(), positions.to_vec())
}

fn check(case: &Case) {
    let storage = case.storage();
    let x = case.view(&storage);
    let got = with_threads(1, || results(x, &case.axes));
    let groups = naive::groups(&x.to_vec(), x.shape(), &case.axes);
    assert_eq!(got.0.len(), groups.len());
    for (i, group) in groups.iter().enumerate() {
        assert_near(got.0[i], naive::sum(group), group.len() as f64, 2.0);
        assert_near(got.1[i], naive::variance(group), naive::variance(group), 20.0);
        assert_eq!(got.2[i], naive::argmax(group), "{case:?}");
    }
    for isa in Isa::available() {
        let again = with_isa(isa, || with_threads(3, || results(x, &case.axes)));
        assert!(again == got, "{isa} differs on {case:?}");
    }
}

proptest! {
    #![proptest_config(naive::config(250))]

    #[test]
    fn any_layout_matches_a_plain_loop(case in naive::cases()) {
        check(&case);
    }
}

/// An optimised build has loops of its own for these. The runs of a row wait in the states of the next ones.
#[test]
fn rows_of_any_number_of_runs_match_a_plain_loop() {
    const RUN: usize = 32 * 32;
    let lengths = (1..=8).flat_map(|runs| [0, 1, 32, 45].map(|more| runs * RUN + more));
    for columns in lengths.chain([32, 33, 63, 64, 100, RUN - 1]) {
        for rows in [1, 2, 9] {
            check(&Case::dense(&[rows, columns], &[1]));
        }
    }
}

/// Each is padded by the next, unless they outnumber their columns and are transposed.
#[test]
fn rows_narrower_than_a_pass_match_a_plain_loop() {
    for shape in [[1, 1], [1, 31], [2, 15], [48, 1], [17, 17], [18, 17]] {
        check(&Case::dense(&shape, &[1]));
        let mut x = Tensor::full(shape, 2.0f32);
        x[[shape[0] - 1, 0]] = f32::NAN;
        let (sums, mut wanted) = (x.sum_axes([1]).to_vec(), vec![2.0 * shape[1] as f32; shape[0]]);
        wanted.pop();
        assert!(sums[..shape[0] - 1] == wanted && sums[shape[0] - 1].is_nan(), "{shape:?}");
        assert_eq!(Tensor::full([shape[1]], 2.0f32).sum(), 2.0 * shape[1] as f32);
    }
}

#[test]
fn a_broadcast_row_leaves_the_order_of_a_sum_as_it_is() {
    for shape @ [rows, columns] in
        [[1, 10], [10, 10], [11, 10], [40, 10], [31, 31], [40, 70], [90, 70]]
    {
        let x = Tensor::from_vec(shape, naive::noise(rows * columns)).unwrap();
        let sum = &x / 3.0 + x.slice(s![0]);
        assert_eq!(sum.sum_axes([1]), sum.eval().sum_axes([1]), "{shape:?}");
    }
}

#[test]
fn many_tiles_match_a_plain_loop_on_any_threads() {
    let rows: &[(&[usize], &[isize])] = &[
        (&[5 * 16384 + 7], &[0]),
        (&[3, 33000], &[1]),
        (&[27000, 3], &[0]),
        (&[27000, 3], &[1]),
        (&[1300, 64], &[1]),
        (&[1300, 70], &[0]),
        (&[21, 4101], &[0]),
        (&[13, 70, 100], &[0, 2]),
    ];
    for (shape, axes) in rows {
        check(&Case::dense(shape, axes));
    }
    check(&Case { sides: vec![(300, 2), (290, 1)], order: vec![1, 0], axes: vec![0, 1] });
    check(&Case { sides: vec![(2, 2); 8], order: (0..8).collect(), axes: vec![] });
}

/// Rows that follow each other pad each other, up to the last few. Others are copied.
#[test]
fn narrow_rows_are_reduced_down_their_columns() {
    for shape in [[32, 6], [1025, 6], [1030, 7], [2048, 8], [513, 15], [700, 31]] {
        check(&Case::dense(&shape, &[0]));
        check(&Case {
            sides: vec![(shape[0], -2), (shape[1], 1)],
            order: vec![0, 1],
            axes: vec![0],
        });
        let x = Tensor::from_vec(shape, naive::noise(shape[0] * shape[1])).unwrap();
        let (centred, weighted) = (&x - x.slice(s![0]), &x * x.slice(s![.., ..1]));
        assert_eq!(centred.sum_axes([0]), centred.eval().sum_axes([0]), "{shape:?}");
        assert_eq!(weighted.sum_axes([0]), weighted.eval().sum_axes([0]), "{shape:?}");
    }
    check(&Case::dense(&[3, 1100, 10], &[1]));
    check(&Case {
        sides: vec![(3, -1), (600, 1), (10, 1)],
        order: vec![0, 1, 2],
        axes: vec![0, 1],
    });
}

/// Some end with a part of a group, alone in its tile or not, which may be narrower than a pass.
#[test]
fn narrow_rows_abreast_match_a_plain_loop() {
    for shape @ [rows, columns] in [
        [257, 3],
        [4096 + 5, 3],
        [4096 + 32 + 15, 3],
        [2048 + 1, 2],
        [131, 4],
        [521, 31],
        [999, 24],
    ] {
        check(&Case::dense(&shape, &[0]));
        check(&Case { sides: vec![(rows, 2), (columns, -1)], order: vec![0, 1], axes: vec![0] });
        let x = Tensor::from_vec(shape, naive::noise(rows * columns)).unwrap();
        let third = (&x - x.slice(s![0])) / 3.0 * x.slice(s![.., ..1]);
        assert_eq!(third.sum_axes([0]), third.eval().sum_axes([0]), "{shape:?}");
        check_other_reducers(&shape, &[0]);
    }
    check(&Case::dense(&[3, 600, 3], &[1]));
    check(&Case { sides: vec![(3, 2), (600, 1), (5, 1)], order: vec![0, 1, 2], axes: vec![0, 1] });
}

#[test]
fn short_last_axes_that_are_reduced_with_the_first_match_a_plain_loop() {
    let narrow = [[300, 2, 2], [261, 5, 3], [70, 2, 8]];
    let wide = [
        [9, 20, 3],
        [40, 3, 11],
        [17, 16, 49],
        [8, 2049, 2],
        [33, 42, 100],
        [300, 9, 16],
        [16, 5, 196],
        [17, 3, 64],
    ];
    for shape @ [rows, kept, len] in narrow.into_iter().chain(wide) {
        check(&Case::dense(&shape, &[0, 2]));
        let x = Tensor::from_vec(shape, naive::noise(rows * kept * len)).unwrap();
        let third = (&x - x.slice(s![..1, .., ..1])) / 3.0;
        assert_eq!(third.sum_axes([0, 2]), third.eval().sum_axes([0, 2]), "{shape:?}");
        check_other_reducers(&shape, &[0, 2]);
    }
    check(&Case::dense(&[3, 20, 7, 6], &[1, 3]));
    check(&Case::dense(&[2, 3, 20, 7, 6], &[0, 2, 4]));
}

/// Bytes, 64-bit states and a closure, on whole numbers.
fn check_other_reducers(shape: &[usize], axes: &[isize]) {
    let values =
        Vec::from_iter((0..shape.iter().product()).map(|k: usize| (k * k % 9973 / 40) as f32));
    let groups = naive::groups(&values, shape, axes);
    let x = Tensor::from_vec(shape, values).unwrap().cast::<u8>().eval();
    let greatest = groups.iter().map(|group| group[naive::argmax(group) as usize] as u8);
    assert!(x.max_axes(axes).iter().copied().eq(greatest), "{shape:?}");

    let calls = AtomicUsize::new(0);
    let sums = x.map(|x| (calls.fetch_add(1, Relaxed), x).1).sum_axes(axes);
    assert!(
        sums.iter().copied().eq(groups.iter().map(|group| naive::sum(group) as i64)),
        "{shape:?}"
    );
    assert_eq!(calls.into_inner(), x.len(), "{shape:?}");
}

/// Each matrix is padded by the next. A broadcast operand sends the same sum through tiles.
#[test]
fn stacks_of_small_matrices_match_a_plain_loop_and_the_order_of_tiles() {
    let narrow = [[8, 16, 8], [70, 13, 10], [9, 300, 17], [30, 7, 31]];
    let wide = [[1, 4, 32], [1, 30, 100], [17, 4, 33], [11, 161, 63], [5, 2, 511], [3, 32, 512]];
    for shape @ [outer, len, inner] in narrow.into_iter().chain(wide) {
        check(&Case::dense(&shape, &[1]));
        let x = Tensor::from_vec(shape, naive::noise(outer * len * inner)).unwrap();
        let (third, ones) = (&x / 3.0, Tensor::ones([inner]));
        assert_eq!(third.sum_axes([1]), (third * &ones).sum_axes([1]), "{shape:?}");
        let wide = x.cast::<f64>() / 3.0;
        assert_eq!(wide.sum_axes([1]), (wide * ones.cast::<f64>()).sum_axes([1]), "{shape:?}");

        let calls = AtomicUsize::new(0);
        x.map(|_| calls.fetch_add(1, Relaxed) as i64).max_axes([1]);
        assert_eq!(calls.into_inner(), x.len(), "{shape:?}");
    }
    check(&Case::dense(&[3, 4, 5, 6, 2, 9], &[2, 3]));
    check(&Case::dense(&[200, 3, 40], &[0, 2]));
    check(&Case::dense(&[20, 9, 2, 40], &[1, 3]));
}

#[test]
fn a_lone_small_matrix_has_the_order_of_tiles() {
    for rows in (2..40).chain([63, 64, 65, 130, 511, 512]) {
        for columns in 2..34 {
            let x = Tensor::from_vec([rows, columns], naive::noise(rows * columns)).unwrap();
            let (third, ones) = (&x / 3.0, Tensor::ones([columns]));
            let (tiled, shape) = (third * &ones, x.shape());
            assert_eq!(third.sum_axes([0]), tiled.sum_axes([0]), "{shape:?}");
            assert_eq!(third.var_axes([0]), tiled.var_axes([0]), "{shape:?}");
        }
    }
    for shape in [[2, 2], [4, 3], [16, 16], [40, 7], [9, 31]] {
        check(&Case::dense(&shape, &[0]));
    }
}

/// Their columns run through two axes. Some end with a tile that is narrower than a pass.
#[test]
fn packed_tiles_match_a_plain_loop_on_any_threads() {
    for shape in [[43, 70, 3], [130, 33, 28], [11, 3, 3], [1030, 2, 2], [70, 4, 100]] {
        check(&Case::dense(&shape, &[1]));
    }
    for (lens, axes) in [
        (vec![820, 5], vec![0, 1]),
        (vec![300, 159], vec![0, 1]),
        (vec![40, 9, 9], vec![1, 2]),
        (vec![3, 420, 10], vec![1, 2]),
        (vec![40, 9, 9], vec![0, 1, 2]),
        (vec![9, 5, 6, 7], vec![0, 2]),
    ] {
        // Alternate directions keep the axes from merging.
        let sides = lens.iter().zip([-1, 1, -1, 1]).map(|(&len, step)| (len, step)).collect();
        check(&Case { sides, order: (0..lens.len() as isize).collect(), axes });
    }
}

/// One thread joins a long row's tiles, and goes backwards in every other call. Several cut it finer.
#[test]
fn long_rows_have_the_same_bits_in_either_direction_and_on_any_threads() {
    for_each_tuning(|| {
        for [rows, columns] in [[1, 19 * 16384 - 5], [1, 16 * 16384 + 3], [2, 9 * 16384]] {
            let storage = Tensor::from_vec([rows, columns + 1], naive::noise(rows * (columns + 1)));
            let storage = storage.unwrap();
            let x = storage.slice(tensor_core::s![.., ..columns]);
            let run = |threads| {
                let moments = || tensor_core::reduce::mean_var(&x, 0).whole();
                with_threads(threads, || ([(); 2].map(|()| x.sum()), [(); 2].map(|()| moments())))
            };
            let (sums, moments) = run(1);
            assert_near(sums[0], naive::sum(&x.to_vec()), x.len() as f64, 2.0);
            assert!(sums[0] == sums[1] && moments[0] == moments[1], "{rows} x {columns}");
            assert!(run(3) == (sums, moments), "{rows} x {columns}");
        }
    });
}

/// Some processors prefetch these, and then fold one run at a time.
#[test]
fn sums_larger_than_the_cache_have_the_same_bits_with_any_tuning() {
    let (rows, columns) = (2_750, 4_001);
    let values = naive::noise(rows * columns);
    let (whole, last) = (naive::sum(&values), naive::sum(&values[values.len() - columns..]));
    let x = Tensor::from_vec([rows, columns], values).unwrap();
    let mut results = Vec::new();
    for_each_tuning(|| results.push((x.sum(), x.sum_axes([1]).to_vec())));
    let (gapped, in_cache) = (x.slice(s![.., 1..]), s![-9..]);
    let variances = gapped.var_axes([1]);
    assert!(variances.slice(in_cache) == gapped.slice(in_cache).var_axes([1]));
    assert_near(results[0].0, whole, x.len() as f64, 2.0);
    assert_near(results[0].1[rows - 1], last, columns as f64, 2.0);
    assert!(results.iter().all(|result| *result == results[0]));

    let stack = x.reshape([columns, 55, 50]).unwrap();
    let (middles, bottoms) = (stack.sum_axes([1]), stack.sum_axes([0, 1]));
    assert!(middles.slice(in_cache) == stack.slice(in_cache).sum_axes([1]));
    assert_near(
        bottoms[[49]],
        naive::sum(&stack.slice(s![.., .., 49]).to_vec()),
        55.0 * 4001.0,
        2.0,
    );
}

/// On some processors, the quarters of a long row take turns, and so do rows far apart.
#[test]
fn parts_that_take_turns_change_no_result() {
    let (rows, columns) = (5_511, 1_000);
    let mut values: Vec<f64> = naive::noise(rows * columns).into_iter().map(f64::from).collect();
    let peak = |row: usize| row * 37 % 990;
    (0..rows).for_each(|row| values[row * columns + peak(row)] = 9.0);
    values[3_000_000 + peak(3_000)] = 10.0;
    values[4_000_000 + peak(4_000)] = 10.0;
    let x = Tensor::from_vec([rows, columns], values).unwrap();
    let (gapped, long) = (x.slice(s![.., ..990]), x.reshape([50, 110_220]).unwrap());
    let mut results = Vec::new();
    for_each_tuning(|| {
        assert_eq!(x.argmax(), 3_000_000 + peak(3_000));
        assert!(gapped.argmax_axis(1).iter().copied().eq((0..rows).map(|row| peak(row) as i64)));
        let lines = (x.var_axes([1]), gapped.sum_axes([1]), long.sum_axes([1]));
        results.push((x.sum(), x.var(), lines));
    });
    assert!(results.iter().all(|result| *result == results[0]));
    let (whole, _, (_, short_sums, long_sums)) = &results[0];
    assert!((whole - x.iter().sum::<f64>()).abs() < 1e-4);
    for (view, sums) in [(gapped, short_sums), (long.view(), long_sums)] {
        for (row, sum) in view.to_vec().chunks(view.shape()[1]).zip(sums.iter()) {
            assert!((sum - row.iter().sum::<f64>()).abs() < 1e-6);
        }
    }
}

#[test]
fn short_rows_larger_than_the_cache_have_the_positions_of_a_plain_loop() {
    let mut widths = [10, 48, 130].into_iter().cycle();
    for_each_tuning(|| {
        let columns = widths.next().unwrap();
        let rows = 5_300_000 / columns;
        let peak = |k: usize| i64::from(k % columns == k / columns * 7 % columns);
        let x = Tensor::from_vec([rows, columns], (0..rows * columns).map(peak).collect()).unwrap();
        assert!(x.argmax_axis(1).iter().copied().eq((0..rows).map(|i| (i * 7 % columns) as i64)));
    });
}

#[test]
fn broadcast_and_transposed_operands_are_fused() {
    for [rows, columns] in [[70, 45], [3, 200], [200, 3], [1, 1]] {
        let whole = |len| (0..len).map(|i| (i * 7 % 23) as f32).collect::<Vec<_>>();
        let a = Tensor::from_vec([rows, 1], whole(rows)).unwrap();
        let b = Tensor::from_vec([columns], whole(columns)).unwrap();
        let c = Tensor::from_vec([columns, rows], whole(rows * columns)).unwrap();
        let formula = (&a - &b) * c.t() + c.t();
        let values = formula.eval().to_vec();
        assert_eq!(f64::from(formula.sum()), naive::sum(&values));
        for axis in [0, 1] {
            let groups = naive::groups(&values, &[rows, columns], &[axis]);
            let want: Vec<_> = groups.iter().map(|group| naive::sum(group) as f32).collect();
            assert_eq!(formula.sum_axes([axis]).to_vec(), want);
        }
    }
}

/// The few points are the same in every tile but the last, which is narrower.
#[test]
fn distances_from_many_points_to_a_few_match_a_plain_loop() {
    for [many, few, len] in [[1003, 5, 2], [700, 16, 3], [40, 31, 3], [900, 40, 3], [900, 3, 3]] {
        let whole = |len, seed| (0..len).map(|i| (i * seed % 23) as f32).collect::<Vec<_>>();
        let x = Tensor::from_vec([many, 1, len], whole(many * len, 7)).unwrap();
        let c = Tensor::from_vec([few, len], whole(few * len, 5)).unwrap();
        let formula = (&x - &c).square();
        let groups = naive::groups(&formula.eval().to_vec(), &[many, few, len], &[2]);
        let sums = Vec::from_iter(groups.iter().map(|group| naive::sum(group) as f32));
        assert_eq!(formula.sum_axes([2]).to_vec(), sums);
        let positions = Vec::from_iter(groups.iter().map(|group| naive::argmax(group)));
        assert_eq!(formula.argmax_axis(2).to_vec(), positions);
    }
}
