//! Formulas reduced down the columns of wide matrices.

use crate::isas::on_every_isa;
use crate::naive::{self, assert_near};
use tensor_core::prelude::*;
use tensor_core::{Isa, bf16, for_each_tuning, reduce, s, with_isa, with_threads};

/// Beyond a core's own caches: one run of rows and several, in whole passes and with a ragged end.
const LARGE: [[usize; 2]; 4] = [[17, 9001], [32, 5024], [97, 1601], [359, 415]];

fn matrices<const N: usize>([rows, columns]: [usize; 2]) -> [Tensor<f32>; N] {
    let (len, values) = (rows * columns, naive::noise(N * rows * columns));
    std::array::from_fn(|k| {
        Tensor::from_vec([rows, columns], values[k * len..][..len].to_vec()).unwrap()
    })
}

/// Checks sums against those of `terms` in `f64`, and that they have the same bits everywhere.
fn sums_agree(sums: impl Fn() -> Tensor<f32>, terms: Tensor<f32>) {
    let portable = with_isa(Isa::Portable, &sums);
    for (i, group) in naive::groups(&terms.to_vec(), terms.shape(), &[0]).iter().enumerate() {
        let scale = group.iter().map(|x| f64::from(x.abs())).sum();
        assert_near(portable[[i]], naive::sum(group), scale, 4.0);
    }
    on_every_isa(|| {
        for threads in [1, 3] {
            assert!(with_threads(threads, &sums) == portable, "{:?}", terms.shape());
        }
    });
}

#[test]
fn products_are_summed() {
    for shape in LARGE {
        let [a, b] = matrices(shape);
        sums_agree(|| (&a * &b).sum_axes([0]), (&a * &b).eval());
    }
}

#[test]
fn one_input_has_the_same_sums_with_any_tuning() {
    for shape in [[65, 256], [130, 257], [97, 287], [9, 4101]] {
        let [x] = matrices(shape);
        let groups = naive::groups(&x.to_vec(), &shape, &[0]);
        let positive = |group: &Vec<f32>| group.iter().filter(|&&x| x > 0.0).count() as i64;
        let counts = Vec::from_iter(groups.iter().map(positive));
        for_each_tuning(|| {
            sums_agree(|| x.sum_axes([0]), x.clone());
            // A run of counts is narrower than their total.
            assert!((reduce::sum(&x), reduce::sum(x.gt(0.0))).axes([0]).1.to_vec() == counts);
        });
    }
}

#[test]
fn a_broad_formula_is_summed_at_any_size() {
    for shape in [[1, 32], [2, 33], [31, 63], [33, 64], [64, 31], [225, 100], LARGE[3]] {
        let [a, b, c] = matrices(shape);
        let (row, column) = (c.slice(s![0]), c.slice(s![.., ..1]));
        let formula = tensor!(
            (a * b + row * column) * (a - b) + (a * row - b * column) * (row + column)
                - (b + column) * (a * a - row * row)
                + (a - 0.5) * (b - 1.5)
        );
        sums_agree(|| formula.sum_axes([0]), formula.eval());
    }
}

#[test]
fn other_types_and_several_reducers_are_exact() {
    for shape in [LARGE[2], LARGE[3]] {
        let [a, b] = matrices(shape).map(|x| (&x * 3.0).cast::<i64>().eval());
        let groups = naive::groups(&(&a * &b).eval().to_vec(), &shape, &[0]);
        let sums = Vec::from_iter(groups.iter().map(|group| group.iter().sum::<i64>()));
        let least = Vec::from_iter(groups.iter().map(|group| *group.iter().min().unwrap()));
        let [c, d] = [&a, &b].map(|x| x.cast::<bf16>().eval());
        on_every_isa(|| {
            let both = (reduce::sum(&a * &b), reduce::min(&a * &b)).axes([0]);
            assert!(both.0.to_vec() == sums && both.1.to_vec() == least, "{shape:?}");
            assert!((&c * &d).min_axes([0]).cast::<i64>().eval().to_vec() == least, "{shape:?}");
        });
    }
}

#[test]
fn each_matrix_of_a_stack_has_its_own_states() {
    let [a, b] = matrices([3 * 70, 803]).map(|x| x.into_shape([3, 70, 803]).unwrap());
    let sums = (&a * &b).sum_axes([1]);
    for k in 0..3 {
        let (a, b) = (a.slice(s![k]), b.slice(s![k]));
        let terms = (a * b).eval();
        for (i, group) in naive::groups(&terms.to_vec(), &[70, 803], &[0]).iter().enumerate() {
            assert_near(sums[[k, i]], naive::sum(group), 70.0, 4.0);
        }
    }
}
