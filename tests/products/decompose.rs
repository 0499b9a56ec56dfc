use crate::strided::{Storage, Stored, noise};
use tensor_core::check::{Tolerance, assert_close};
use tensor_core::prelude::*;
use tensor_core::{s, with_threads};

fn assert_identity(product: Tensor<f64>) {
    let eye = Tensor::eye(*product.shape().last().unwrap());
    assert_close(&product, eye.broadcast_to(product.shape()), Tolerance::abs(1e-10));
}

#[test]
fn a_matrix_times_its_inverse_is_the_identity() {
    for shape in [&[1, 1][..], &[3, 3], &[2, 3, 5, 5], &[40, 40], &[0, 0], &[0, 2, 2]] {
        let a = Stored::<f64>::new(shape, Storage::Transposed, |i| noise(i, 1));
        assert_identity(a.view().matmul(a.view().inv().unwrap()).unwrap());
    }
}

#[test]
fn threads_share_a_batch_of_any_small_size_and_name_its_first_singular_matrix() {
    for (count, n) in (1..=18).map(|n| (6000 / (n * n), n)) {
        let noisy = Stored::<f64>::new(&[count, n, n], Storage::RowMajor, |i| noise(i, 3));
        // The large elements are off the diagonal, so that rows must be swapped.
        let mut a = (noisy.view() + Tensor::<f64>::eye(n).flip(0) * (n + 1) as f64).eval();
        let inverse = with_threads(3, || a.inv()).unwrap();
        assert_eq!(inverse, with_threads(1, || a.inv()).unwrap());
        assert_identity(a.matmul(inverse).unwrap());
        a.slice_mut(s![count / 2..;3, .., n - 1]).assign(0.0);
        let error = with_threads(3, || a.inv()).unwrap_err().to_string();
        assert!(error.contains(&format!("matrix [{}] of", count / 2)), "{error}");
    }
    let a = Stored::<f64>::new(&[50, 3, 4], Storage::RowMajor, |i| noise(i, 4));
    let (u, sigma, vt) = with_threads(3, || a.view().svd()).unwrap();
    let rebuilt = (&u * sigma.unsqueeze(-2)).eval().matmul(&vt).unwrap();
    assert_close(&rebuilt, a.view(), Tolerance::abs(1e-12));
}

#[test]
fn inversion_pivots_and_takes_any_scale() {
    let swap = Tensor::from([[0.0f32, 2.0], [4.0, 0.0]]);
    assert_eq!(swap.inv().unwrap(), Tensor::from([[0.0, 0.25], [0.5, 0.0]]));
    let (small, large) = (2f64.powi(-600), 2f64.powi(600));
    let uneven = Tensor::from([[small, 0.0], [0.0, large]]);
    assert_eq!(uneven.inv().unwrap(), Tensor::from([[large, 0.0], [0.0, small]]));
}

#[test]
fn a_matrix_whose_elimination_overflows_has_an_inverse() {
    let (huge, tiny) = (2f64.powi(1023), f64::MIN_POSITIVE / 4.0);
    let inverse = Tensor::from([[huge, huge], [huge, -huge]]).inv().unwrap();
    assert_eq!(inverse.to_vec(), [tiny, tiny, tiny, -tiny]);
}

#[test]
fn what_cannot_be_inverted_is_named() {
    let cases = [
        (
            Tensor::from([[1.0f32, 2.0], [2.0, 4.0]]),
            "the matrix of shape [2, 2] is singular: column 1",
        ),
        (Tensor::iota(9).into_shape([3, 3]).unwrap(), "is singular: column 2"),
        (
            Tensor::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0], [7.0, 8.0, 9.0]]),
            "is singular: column 2",
        ),
        (Tensor::zeros([3, 3]), "is singular: column 0"),
        (Tensor::from([[[1.0]], [[0.0]]]), "matrix [1] of shape [2, 1, 1] is singular"),
        (Tensor::from([[1.0, f32::NAN], [0.0, 1.0]]), "element [0, 1] is NaN"),
        (Tensor::ones([2, 3]), "cannot invert shape [2, 3]: it is not square"),
        (Tensor::ones([2]), "cannot invert shape [2]: it needs two axes"),
    ];
    for (matrix, message) in cases {
        let error = matrix.inv().unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}

#[test]
fn svd_gives_orthonormal_factors_that_rebuild_the_matrix() {
    for shape in [&[1, 1][..], &[5, 3], &[3, 5], &[2, 4, 4], &[30, 20], &[0, 3]] {
        for scale in [1.0, 1e300, 1e-300, 0.0] {
            let a = Stored::<f64>::new(shape, Storage::Flipped, |i| scale * noise::<f64>(i, 2));
            let (u, sigma, vt) = a.view().svd().unwrap();
            assert_identity(u.t().matmul(&u).unwrap());
            assert_identity(vt.matmul(vt.t()).unwrap());
            let rebuilt = (&u * sigma.unsqueeze(-2)).eval().matmul(&vt).unwrap();
            assert_close(&rebuilt, a.view(), Tolerance::abs(1e-12 * scale));
            let rank = *sigma.shape().last().unwrap();
            for values in sigma.to_vec().chunks(rank.max(1)) {
                assert!(values.is_sorted_by(|a, b| a >= b) && values[rank - 1] >= 0.0);
            }
        }
    }
}

#[test]
fn singular_values_are_the_known_ones_and_infinity_is_refused() {
    let (_, sigma, _) = Tensor::from([[3.0f32, 0.0], [4.0, 5.0]]).svd().unwrap();
    assert_eq!(sigma.to_vec(), [45f32.sqrt(), 5f32.sqrt()]);
    let error = Tensor::from([[f32::INFINITY]]).svd().unwrap_err();
    assert_eq!(error.to_string(), "cannot decompose shape [1, 1]: element [0, 0] is inf");
}
