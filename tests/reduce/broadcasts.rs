//! Broadcast operands: small matrices skip their plan, and costly operations on them leave the loop.

use crate::isas::on_every_isa;
use crate::naive::{self, assert_near};
use tensor_core::prelude::*;
use tensor_core::{Isa, f16, reduce, s, with_isa, with_threads};

/// Values in [1, 2].
fn positive<T: Float>(shape: &[usize]) -> Tensor<T> {
    let noise = Tensor::from_vec(shape, naive::noise(shape.iter().product())).unwrap();
    ((&noise * 7.0).sin() * 0.5 + 1.5).cast::<T>().eval()
}

/// Rows with gaps between them always take tiles.
#[test]
fn small_matrices_match_a_plain_loop_and_the_order_of_tiles() {
    for shape @ [rows, columns] in
        [[2, 32], [33, 16], [9, 47], [128, 64], [129, 33], [700, 40], [3, 512], [5, 1100]]
    {
        let wide = positive::<f32>(&[rows, columns + 3]);
        let (gapped, row, column) =
            (wide.slice(s![.., 3..]), wide.slice(s![1, 3..]), wide.slice(s![.., 1..2]));
        let (dense, one) = (gapped.eval(), positive::<f32>(&[1]));
        let formula = |x| (x - row) * column.flip(0) + &one * gapped.flip(0);
        let values = formula(gapped).eval_unfused().to_vec();
        for axis in [0, 1] {
            let results = |x| {
                let (sums, x) = (formula(x).sum_axes([axis]), formula(x));
                (sums, (reduce::var(x, 0), reduce::argmax(x)).axes([axis]))
            };
            let wanted @ (sums, (_, positions)) = &results(gapped);
            for (i, group) in naive::groups(&values, &shape, &[axis]).iter().enumerate() {
                assert_near(sums[[i]], naive::sum(group), 4.0 * group.len() as f64, 2.0);
                assert_eq!(positions[[i]], naive::argmax(group));
            }
            on_every_isa(|| assert!(results(dense.view()) == *wanted, "{shape:?} {axis}"));
        }
    }
}

/// Tiles take their lines from the first axis, and follow each other along the second.
#[test]
fn dot_products_of_a_few_heads_match_a_plain_loop() {
    for shape @ [points, heads, len] in [[300, 5, 40], [4500, 4, 32], [1100, 3, 8], [700, 20, 3]] {
        let (x, weights) = (positive::<f32>(&shape), positive::<f32>(&[heads, len]));
        let dots = with_threads(3, || (&x * &weights).sum_axes([2]));
        for (point, head) in (0..points).flat_map(|point| (0..heads).map(move |head| (point, head)))
        {
            let terms = (0..len).map(|k| f64::from(x[[point, head, k]] * weights[[head, k]]));
            assert_near(dots[[point, head]], terms.sum(), 4.0 * len as f64, 2.0);
        }
    }
}

/// The operand keeps axes apart that would be one, so tiles pack them.
#[test]
fn short_last_axes_match_a_plain_loop_beside_any_broadcast() {
    for shape in [[530, 8, 3], [40, 48, 3], [520, 5, 8], [35, 20, 20]] {
        let x = positive::<f32>(&shape);
        for (kept, reduced) in (1..7).flat_map(|kept| (1..8).map(move |reduced| (kept, reduced))) {
            let weights =
                positive::<f32>(&[0, 1, 2].map(|k| if kept >> k & 1 == 1 { shape[k] } else { 1 }));
            let (product, axes) =
                (&x * &weights, Vec::from_iter((0..3).filter(|k| reduced >> k & 1 == 1)));
            let (sums, positions) =
                (product.sum_axes(&axes).to_vec(), reduce::argmax(product).axes(&axes).to_vec());
            for (i, group) in
                naive::groups(&product.eval().to_vec(), &shape, &axes).iter().enumerate()
            {
                assert_near(sums[i], naive::sum(group), 4.0 * group.len() as f64, 2.0);
                assert_eq!(positions[i], naive::argmax(group), "{shape:?} {kept} {axes:?}");
            }
        }
    }
}

/// The shape of the values, and of two operands that it repeats.
const SHAPES: [[&[usize]; 3]; 6] = [
    [&[96, 256], &[96, 1], &[256]],
    [&[1700, 11], &[11], &[1700, 1]],
    [&[3, 17, 301], &[17, 1], &[3, 1, 301]],
    [&[6, 20, 9, 15], &[20, 9, 15], &[20, 1, 1]],
    [&[20_001], &[1], &[]],
    [&[9, 7001], &[7001], &[9, 1]],
];

/// The portable loop hoists nothing, so it has the order that the others must keep.
macro_rules! assert_as_unhoisted {
    ($T:ty, |$x:ident, $a:ident, $b:ident, $axes:ident| $reduction:expr) => {
        for shapes in SHAPES {
            let [x, a, b] = shapes.map(positive::<$T>);
            let reversed = Vec::from_iter((0..a.rank() as isize).rev());
            let turned = a.permute(&reversed).eval();
            let all = Vec::from_iter(0..x.rank() as isize);
            for $a in [a.view(), turned.permute(&reversed)] {
                for $axes in [&all[..], &all[..1], &all[1..], &[-1]] {
                    let ($x, $b) = (x.view(), b.view());
                    let wanted = with_isa(Isa::Portable, || $reduction);
                    for isa in Isa::available().skip(1) {
                        let got = with_isa(isa, || with_threads(2, || $reduction));
                        assert!(got == wanted, "{isa} {shapes:?} {:?}", $axes);
                    }
                }
            }
        }
    };
}

#[test]
fn a_log_likelihood_matches_a_plain_loop() {
    let ([rows, columns], x) = ([300, 70], positive::<f64>(&[300, 70]));
    let (mean, deviation) = (x.slice(s![0]), x.slice(s![1]));
    let sums = (((&x - mean) / deviation).square() * -0.5 - deviation.ln()).sum_axes([1]);
    for row in 0..rows {
        let term = |k| -0.5 * ((x[[row, k]] - x[[0, k]]) / x[[1, k]]).powi(2) - x[[1, k]].ln();
        assert!((sums[[row]] - (0..columns).map(term).sum::<f64>()).abs() < 1e-12);
    }
}

#[test]
fn hoisting_changes_no_sum() {
    assert_as_unhoisted!(f32, |x, a, b, axes| (x * a.exp() + b).sum_axes(axes));
    assert_as_unhoisted!(f32, |x, a, b, axes| (x * (a + b).ln()).sum_axes(axes));
    assert_as_unhoisted!(f16, |x, a, b, axes| (x * a.sqrt() - b.recip()).mean_axes(axes));
    assert_as_unhoisted!(f64, |x, a, b, axes| ((x * a.sin()).exp() + b.ln()).ln().sum_axes(axes));
}

/// Their strides count for the order, though nothing reads them.
#[test]
fn hoisting_keeps_the_inputs_that_only_give_a_shape() {
    assert_as_unhoisted!(f32, |x, a, b, axes| (x.constant(0.3) * a.exp() * b).sum_axes(axes));
    let [x, a, b] = [&[300, 200][..], &[200], &[200, 300]].map(positive::<f32>);
    let sums = || (&x * a.exp() + b.t().constant(1.0)).sum_axes([1]);
    assert!(sums() == with_isa(Isa::Portable, sums));
}

#[test]
fn hoisting_changes_no_other_reduction() {
    assert_as_unhoisted!(f32, |x, a, b, axes| (x / b - a.ln()).logsumexp_axes(axes));
    assert_as_unhoisted!(f32, |x, a, b, axes| {
        (reduce::var(x * a.rsqrt(), 0), reduce::argmax(x - b.tanh()), reduce::sum(a.exp()))
            .axes(axes)
    });
}
