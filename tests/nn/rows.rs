//! Fused kernels on rows that are batched.

use crate::fused::{check, kernels, noise};
use tensor_core::prelude::*;
use tensor_core::random::Rng;
use tensor_core::{Result, bf16, nn, s};

#[test]
fn ragged_rows_and_batches_match_plain_loops_with_the_same_bits_everywhere() -> Result<()> {
    for shape in [&[64][..], &[37, 65], &[2, 3, 127], &[5, 63], &[11, 3001], &[70, 128], &[5, 80]] {
        check(noise(shape, 0).view(), noise(shape, 500).view())?;
    }
    Ok(())
}

#[test]
fn rows_narrower_than_a_pass_match_plain_loops_with_the_same_bits_everywhere() -> Result<()> {
    for shape in [[1, 3], [7, 10], [32, 16], [3, 17], [31, 31], [130, 32], [70, 48]] {
        check(noise(&shape, 0).view(), noise(&shape, 500).view())?;
    }
    let (wide, row) = (noise(&[30, 40], 0), noise(&[12], 9));
    check(wide.slice(s![..;-1, 28..]), row.broadcast_to([30, 12]))
}

#[test]
fn narrow_rows_write_nothing_between_them() -> Result<()> {
    for columns in [2, 10, 16, 33] {
        let (x, mut wide) = (noise(&[5, columns], 0), Tensor::full([5, 100], 7.0f32));
        nn::softmax_into(&x, 1, wide.slice_mut(s![.., ..columns]))?;
        assert_eq!(wide.slice(s![.., ..columns]), nn::softmax(&x, 1)?);
        assert!(wide.slice(s![.., columns..]).iter().all(|&value| value == 7.0));
    }
    Ok(())
}

/// A lone row goes through the steps one by one. Among many, its steps share loops with other rows'.
#[test]
fn a_row_has_the_same_bits_alone_and_among_others() -> Result<()> {
    for shape in [[131, 32], [97, 64], [101, 100], [23, 700], [9, 1024], [7, 2049], [6, 7200]] {
        let (x, g, ids) = (noise(&shape, 0), noise(&shape, 500), Tensor::full([shape[0]], 31i64));
        let run = |rows: std::ops::Range<usize>| {
            let (x, g, ids) =
                (x.slice(s![rows.clone()]), g.slice(s![rows.clone()]), ids.slice(s![rows]));
            Ok::<_, tensor_core::Error>([
                nn::softmax(x, -1)?,
                nn::log_softmax(x, -1)?,
                nn::log_softmax_backward(g, x, -1)?,
                nn::cross_entropy(x, ids)?,
                nn::cross_entropy(x, g.abs().eval())?,
                nn::cross_entropy_backward(g.slice(s![.., 0]), x, ids)?,
                nn::cross_entropy_backward(g.slice(s![.., 0]), x, g.abs().eval())?,
            ])
        };
        let together = run(0..shape[0])?;
        for row in 0..shape[0] {
            for (kernel, (all, alone)) in together.iter().zip(run(row..row + 1)?).enumerate() {
                assert!(
                    all.slice(s![row..row + 1]) == alone,
                    "kernel {kernel}, {shape:?}, row {row}"
                );
            }
        }
    }
    Ok(())
}

/// The tuning sets the rows in a batch, and whether light steps share a loop at this size.
#[test]
fn batches_have_the_same_bits_with_any_tuning() -> Result<()> {
    let (x, g) = (noise(&[530, 1001], 0), noise(&[530, 1001], 500));
    let mut results = Vec::new();
    tensor_core::for_each_tuning(|| results.push(kernels(x.view(), g.view()).unwrap()));
    assert!(results.iter().all(|result| *result == results[0]));
    check(x.view(), g.view())
}

/// A large result starts elsewhere in its allocation, by where the input is in a page.
#[test]
fn a_large_softmax_is_whole_wherever_its_input_starts() -> Result<()> {
    let (shape, all) = ([1024, 1024], noise(&[1025 * 1024], 0));
    for first in [0, 511, 512, 1023] {
        let x = all.slice(s![first..first + 1024 * 1024]).reshape(shape)?;
        let mut expected = Tensor::zeros(shape);
        nn::softmax_into(x, 1, &mut expected)?;
        assert!(nn::softmax(x, 1)?.into_vec() == expected.into_vec(), "from {first}");
    }
    Ok(())
}

#[test]
fn padded_flipped_broadcast_and_transposed_rows_match_plain_loops() -> Result<()> {
    let (wide, row, columns) = (noise(&[3, 4, 90], 0), noise(&[70], 9), noise(&[70, 4], 7));
    check(wide.slice(s![1, ..;-1, 5..75]), row.broadcast_to([4, 70]))?;
    check(wide.slice(s![.., ..3, ..70]), row.broadcast_to([3, 3, 70]))?;
    check(wide.slice(s![0, .., ..70]), columns.t())?;
    for shape in [[70, 20], [9, 1100]] {
        check(noise(&shape, 0).view(), noise(&[1], 3).broadcast_to(shape))?;
        check(noise(&shape, 0).view(), noise(&[shape[0], 1], 3).broadcast_to(shape))?;
    }
    // Two blocks of transposed rows, and a ragged third.
    check(noise(&[130, 530], 0).t(), noise(&[530, 130], 500).view())
}

#[test]
fn softmax_of_long_rows_keeps_its_special_values() -> Result<()> {
    let mut x = Tensor::full([4, 100], f32::NEG_INFINITY);
    (x[[0, 3]], x[[0, 99]], x[[2, 0]], x[[2, 70]]) = (-1e30, -1e30, 1.0, f32::NAN);
    (x[[3, 0]], x[[3, 1]]) = (0.0, -100.0);
    let p = nn::softmax(&x, 1)?;
    let halves = (0..100).map(|i| if i == 3 || i == 99 { 0.5 } else { 0.0 });
    assert!(p.slice(s![0]).iter().copied().eq(halves));
    assert!(p.slice(s![1..3]).iter().all(|p| p.is_nan()));
    assert!(nn::log_softmax(&x, 1)?.slice(s![1..3]).iter().all(|p| p.is_nan()));
    assert_eq!((p[[3, 0]], p[[3, 1]], p[[3, 2]]), (1.0, (-100f64).exp() as f32, 0.0));
    let p = nn::softmax(x.cast::<f64>().eval(), 1)?;
    assert!(p[[3, 2]] == 0.0 && (p[[3, 1]] / (-100f64).exp() - 1.0).abs() < 1e-14);
    Ok(())
}

/// Holds the softmax of each row to `(units + d / 40) ε`, down to `d` = 80. With a peak of 0 the
/// subtraction is exact, which leaves the errors of the exponential and the sum.
fn assert_softmax_within(x: &Tensor<f32>, units: f64) -> Result<()> {
    let columns = x.shape()[x.rank() - 1];
    let (x, p) = (x.to_vec(), nn::softmax(x, -1)?.to_vec());
    for (x, p) in x.chunks(columns).zip(p.chunks(columns)) {
        let total: f64 = x.iter().map(|&x| f64::from(x).exp()).sum();
        for (&x, &p) in x.iter().zip(p).filter(|(x, _)| **x >= -80.0) {
            let error = (f64::from(p) * total / f64::from(x).exp() - 1.0).abs();
            let bound = (units - f64::from(x) / 40.0) * f64::from(f32::EPSILON);
            assert!(error <= bound, "{x}: {error}");
        }
    }
    Ok(())
}

#[test]
fn softmax_of_an_even_ramp_is_within_three_roundings() -> Result<()> {
    assert_softmax_within(&(&Tensor::<f32>::iota(50_000) * -0.0017).eval(), 3.0)
}

#[test]
fn softmax_is_within_its_documented_bound() -> Result<()> {
    for (rows, columns, depth) in [(1, 50_000, 80.0), (20_000, 10, 10.0), (100, 1000, 5.0)] {
        let mut x = Rng::new(7).uniform::<f32>([rows, columns], -depth, 0.0)?;
        x.slice_mut(s![.., 0]).fill(0.0);
        assert_softmax_within(&x, 5.0)?;
    }
    Ok(())
}

#[test]
fn a_half_type_is_rounded_once() -> Result<()> {
    let x = noise(&[9, 100], 0).cast::<bf16>().eval();
    let wide = nn::softmax(x.cast::<f32>().eval(), 1)?;
    assert_eq!(nn::softmax(&x, 1)?, wide.cast::<bf16>().eval());
    Ok(())
}

/// Rows that start alike in a cache line, and rows that do not, with as many aligned passes as whole
/// ones or with fewer. The input is seven rows, repeated.
#[test]
fn a_result_that_is_stored_past_the_cache_is_the_same_at_any_alignment() -> Result<()> {
    const LEN: usize = 2_700_000;
    let mut storage = Tensor::<f64>::zeros([LEN + 8 * 4112]);
    for (pitch, start, columns) in [(4112, 3, 4100), (4101, 0, 4101), (616, 1, 608), (616, 7, 601)]
    {
        let (few, repeats) = (noise(&[7, columns], 0).cast::<f64>().eval(), LEN / pitch / 7 + 1);
        let x = few.broadcast_to([repeats, 7, columns]).cast::<f64>().eval();
        let gamma = Tensor::ones([columns]);
        let rows = storage.slice_mut(s![..repeats * 7 * pitch]);
        let mut rows = rows.into_reshape_mut([repeats, 7, pitch])?;
        rows.fill(-1.0);
        let mut y = rows.slice_mut(s![.., .., start..start + columns]);
        nn::rms_norm_into(&x, &gamma, 0.0, &mut y)?;
        assert!(y.equal(&nn::rms_norm(&few, &gamma, 0.0)?).all());
        nn::softmax_into(&x, -1, &mut y)?;
        assert!(y.equal(&nn::softmax(&few, -1)?).all());
        assert_eq!(rows.equal(-1.0).sum() as usize, repeats * 7 * (pitch - columns));
    }
    Ok(())
}

/// The gradient is linear in `g` and inverse in the scale of `x`, so powers of two change no digit.
#[test]
fn the_gradient_of_layer_norm_never_forms_the_product_of_g_and_x() {
    let (x, g) =
        (Tensor::from([[1.0f32, -1.0, 3.0, 0.0]]), Tensor::from([[1.0f32, 0.0, 2.0, -1.0]]));
    let slope = |g: Tensor<f32>, x: Tensor<f32>| {
        nn::layer_norm_backward(&g, &x, &Tensor::ones([4]), 0.0).unwrap().x
    };
    let plain = slope(g.clone(), x.clone());
    for (of_g, of_x) in [(2f32.powi(75), 2f32.powi(58)), (2f32.powi(-100), 2f32.powi(-50))] {
        assert_eq!(slope((&g * of_g).eval(), (&x * of_x).eval()), (&plain * (of_g / of_x)).eval());
    }
}
