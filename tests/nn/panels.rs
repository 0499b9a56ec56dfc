//! Fused kernels on short lines, which go side by side.

use crate::fused::{check, noise};
use tensor_core::nn::{self, BatchNormOptions, RunningStatistics};
use tensor_core::prelude::*;
use tensor_core::{Float, Isa, Result, bf16, s, with_isa, with_threads};

/// Shapes whose middle axis is cut in each way: whole small matrices, pieces of a wide one, fewer
/// lines than a pass, ragged ends, and what is left to blocks.
const STACKS: [[usize; 3]; 13] = [
    [1, 5, 3],
    [3, 2, 21],
    [401, 4, 16],
    [130, 10, 7],
    [9, 3, 63],
    [5, 7, 64],
    [7, 21, 65],
    [2, 21, 1100],
    [1, 2, 3001],
    [2, 256, 70],
    [2, 257, 70],
    [3, 70, 20],
    [1, 33, 40],
];

/// A softmax along the middle axis, by plain loops.
fn plain_softmax(x: &Tensor<f64>) -> Vec<f64> {
    let (values, len, inner) = (x.to_vec(), x.shape()[1], x.shape()[2]);
    let softmax = |i: usize| {
        let first = i - i / inner % len * inner;
        values[i].exp() / (0..len).map(|k| values[first + k * inner].exp()).sum::<f64>()
    };
    (0..values.len()).map(softmax).collect()
}

fn check_softmax<T: Float>(shape: [usize; 3], tolerance: f64) -> Result<()> {
    let x = noise(&shape, 0).cast::<T>().eval();
    let p = with_threads(1, || nn::softmax(&x, 1))?;
    let wanted = plain_softmax(&x.cast::<f64>().eval());
    for (i, (got, wanted)) in p.cast::<f64>().eval().iter().zip(wanted).enumerate() {
        assert!((got / wanted - 1.0).abs() <= tolerance, "{shape:?}, {i}: {got}, {wanted}");
    }
    for isa in Isa::available() {
        assert!(with_isa(isa, || with_threads(3, || nn::softmax(&x, 1)))? == p, "{isa} differs");
    }
    Ok(())
}

#[test]
fn softmax_along_a_middle_axis_matches_plain_loops_in_each_type() -> Result<()> {
    for shape in STACKS {
        check_softmax::<f32>(shape, 2e-6)?;
        check_softmax::<f64>(shape, 1e-14)?;
        check_softmax::<bf16>(shape, 0.004)?;
    }
    Ok(())
}

#[test]
fn many_narrow_rows_match_plain_loops_with_the_same_bits_everywhere() -> Result<()> {
    for shape in [
        [33, 2],
        [64, 10],
        [65, 16],
        [96, 16],
        [97, 16],
        [150, 24],
        [97, 31],
        [1500, 27],
        [2100, 3],
    ] {
        check(noise(&shape, 0).view(), noise(&shape, 500).view())?;
    }
    let (wide, row) = (noise(&[70, 40], 0), noise(&[12], 9));
    check(wide.slice(s![..;-1, 28..]), row.broadcast_to([70, 12]))
}

#[test]
fn transposed_stepped_flipped_and_broadcast_lines_match_plain_loops() -> Result<()> {
    for [outer, len, inner] in [[3, 2, 21], [30, 10, 7], [2, 21, 300], [1, 100, 70]] {
        let (x, g) = (noise(&[outer, len, inner], 0), noise(&[outer, len, inner], 500));
        let (x, g) = (x.permute([0, 2, 1]), g.permute([0, 2, 1]));
        check(x, g)?;
        check(x.slice(s![..;-1, ..;-1, ..;-1]), noise(x.shape(), 9).view())?;
        check(x, noise(&[len], 9).broadcast_to(x.shape()))?;
        check(x, noise(&[inner, 1], 9).broadcast_to(x.shape()))?;
    }
    let wide = noise(&[140, 40], 0);
    check(wide.slice(s![..;-2, 28..]), wide.slice(s![..70, ..36;3]))
}

#[test]
fn panels_write_nothing_between_their_lines() -> Result<()> {
    for shape @ [outer, len, inner] in STACKS.into_iter().chain([[100, 10, 1]]) {
        let (x, mut room) = (noise(&shape, 0), Tensor::full([outer, len + 1, 2 * inner], 7.0f32));
        for place in [s![.., 1.., ..inner], s![.., ..len, ..;-2]] {
            room.fill(7.0);
            nn::softmax_into(&x, 1, room.slice_mut(place))?;
            assert!(room.slice(place).allclose(&nn::softmax(&x, 1)?, 1e-6), "{shape:?}");
            assert_eq!(room.equal(7.0).sum() as usize, room.len() - x.len(), "{shape:?}");
        }
    }
    Ok(())
}

#[test]
fn special_values_stay_in_their_own_lines() -> Result<()> {
    let mut x = Tensor::<f32>::zeros([70, 4]);
    (x[[1, 2]], x[[68, 0]]) = (f32::NAN, f32::NEG_INFINITY);
    x.slice_mut(s![3]).fill(f32::NEG_INFINITY);
    for p in [nn::softmax(&x, 1)?, nn::softmax(x.t().eval(), 0)?.t().eval()] {
        for (row, p) in p.to_vec().chunks(4).enumerate() {
            match row {
                1 | 3 => assert!(p.iter().all(|p| p.is_nan())),
                68 => assert_eq!(p, [0.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 3.0]),
                _ => assert_eq!(p, [0.25; 4]),
            }
        }
    }
    Ok(())
}

/// Panels of these are loaded ahead of their copies. The input is a few matrices, repeated.
#[test]
fn tensors_beyond_the_cache_give_the_same_bits() -> Result<()> {
    for [len, inner] in [[10, 1], [4, 16]] {
        let few = noise(&[70, len, inner], 0).cast::<f64>().eval();
        let repeats = 2_700_000 / few.len();
        let x = few.broadcast_to([repeats, 70, len, inner]).cast::<f64>().eval();
        assert!(nn::softmax(&x, 2)?.equal(&nn::softmax(&few, 1)?).all());
    }
    Ok(())
}

#[test]
fn batch_norm_of_a_small_batch_of_vectors_matches_plain_loops() -> Result<()> {
    for shape @ [samples, channels] in [[2, 3], [32, 64], [100, 333], [256, 17]] {
        let (x, gamma, beta) = (noise(&shape, 0), noise(&[channels], 1), noise(&[channels], 2));
        let mut running = RunningStatistics::new(channels, &Cpu)?;
        let options = BatchNormOptions::default().epsilon(0.5);
        let (y, _) = nn::batch_norm(&x, &gamma, &beta, &mut running, options)?;
        for c in 0..channels {
            let column = || (0..samples).map(|n| f64::from(x[[n, c]]));
            let mean = column().sum::<f64>() / samples as f64;
            let variance = column().map(|x| (x - mean).powi(2)).sum::<f64>() / samples as f64;
            for (n, x) in column().enumerate() {
                let normal = (x - mean) / (variance + 0.5).sqrt();
                let wanted = normal * f64::from(gamma[[c]]) + f64::from(beta[[c]]);
                assert!((f64::from(y[[n, c]]) - wanted).abs() < 1e-5, "{shape:?}, [{n}, {c}]");
            }
        }
    }
    Ok(())
}
