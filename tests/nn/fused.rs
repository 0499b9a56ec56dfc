//! The kernels that fuse reductions with their consumers, beside plain loops.

use tensor_core::prelude::*;
use tensor_core::{Isa, Result, nn, with_isa, with_threads};

pub fn noise(shape: &[usize], seed: usize) -> Tensor<f32> {
    let value = |i: usize| ((i + seed) * 7919 % 1009) as f32 / 200.0 - 2.5;
    (0..shape.iter().product()).map(value).collect::<Tensor<_>>().into_shape(shape).unwrap()
}

/// Every fused kernel's results, for scores `x` and gradients `g`.
pub fn kernels(x: View<f32>, g: View<f32>) -> Result<Vec<Vec<f32>>> {
    let (&columns, samples) = x.shape().split_last().unwrap();
    let count = x.len() / columns;
    let ids = (0..count).map(|row| (row * 5 % columns) as i64).collect::<Tensor<_>>();
    let (ids, slopes) = (ids.into_shape(samples)?, noise(samples, 3));
    let (gamma, beta, weights) = (noise(&[columns], 1), noise(&[columns], 2), g.abs().eval());
    let results = [
        nn::softmax(x, -1)?,
        nn::log_softmax(x, -1)?,
        nn::softmax_backward(g, x, -1)?,
        nn::log_softmax_backward(g, x, -1)?,
        nn::cross_entropy(x, &ids)?,
        nn::cross_entropy(x, &weights)?,
        nn::cross_entropy_backward(&slopes, x, &ids)?,
        nn::cross_entropy_backward(&slopes, x, &weights)?,
        nn::layer_norm(x, &gamma, &beta, 0.5)?,
        nn::rms_norm(x, &gamma, 0.5)?,
        nn::layer_norm_backward(g, x, &gamma, 0.5)?.x,
        nn::rms_norm_backward(g, x, &gamma, 0.5)?.0,
        nn::layer_norm_backward(g, x, &gamma, 0.5)?.gamma,
        nn::rms_norm_backward(g, x, &gamma, 0.5)?.1,
        nn::layer_norm_backward(g, x, &gamma, 0.5)?.beta,
    ];
    Ok(results.iter().map(Tensor::to_vec).collect())
}

/// The same, by plain loops in `f64`.
fn formulas(x: View<f32>, g: View<f32>) -> Vec<Vec<f64>> {
    let wide = |view: View<f32>| view.iter().map(|&x| f64::from(x)).collect::<Vec<_>>();
    let n = x.shape()[x.rank() - 1];
    let [gamma, beta] = [1, 2].map(|seed| wide(noise(&[n], seed).view()));
    let slopes = wide(noise(&[x.len() / n], 3).view());
    let (mut results, mut parameter_slopes) = (vec![Vec::new(); 12], vec![vec![0.0; n]; 3]);
    for (row, (x, g)) in wide(x).chunks(n).zip(wide(g).chunks(n)).enumerate() {
        let sum = |term: &dyn Fn(usize) -> f64| (0..n).map(term).sum::<f64>();
        let mean = |term: &dyn Fn(usize) -> f64| sum(term) / n as f64;
        let (ln_z, id, slope) = (sum(&|i| x[i].exp()).ln(), row * 5 % n, slopes[row]);
        let (weight, g_total, dot) = (sum(&|i| g[i].abs()), sum(&|i| g[i]), sum(&|i| g[i] * x[i]));
        let center = mean(&|i| x[i]);
        let [layer, rms] = [center, 0.0].map(|c| (mean(&|i| (x[i] - c).powi(2)) + 0.5).powf(-0.5));
        let shift = mean(&|i| g[i] * gamma[i]);
        let layer_tilt = mean(&|i| g[i] * gamma[i] * (x[i] - center) * layer);
        let rms_tilt = mean(&|i| g[i] * gamma[i] * x[i] * rms);
        results[4].push(ln_z - x[id]);
        results[5].push(sum(&|i| g[i].abs() / weight * (ln_z - x[i])));
        for i in 0..n {
            let (p, normal) = ((x[i] - ln_z).exp(), (x[i] - center) * layer);
            results[0].push(p);
            results[1].push(x[i] - ln_z);
            results[2].push(x[i] * (g[i] - dot));
            results[3].push(g[i] - x[i].exp() * g_total);
            results[6].push(slope * (p - f64::from(i == id)));
            results[7].push(slope * (p - g[i].abs() / weight));
            results[8].push(normal * gamma[i] + beta[i]);
            results[9].push(x[i] * rms * gamma[i]);
            results[10].push((g[i] * gamma[i] - shift - normal * layer_tilt) * layer);
            results[11].push((g[i] * gamma[i] - x[i] * rms * rms_tilt) * rms);
            parameter_slopes[0][i] += g[i] * normal;
            parameter_slopes[1][i] += g[i] * x[i] * rms;
            parameter_slopes[2][i] += g[i];
        }
    }
    results.extend(parameter_slopes);
    results
}

/// Compares the two, and the bits of each instruction set on several threads.
pub fn check(x: View<f32>, g: View<f32>) -> Result<()> {
    let got = with_threads(1, || kernels(x, g))?;
    for (kernel, (got, wanted)) in got.iter().zip(formulas(x, g)).enumerate() {
        assert_eq!(got.len(), wanted.len());
        let largest = wanted.iter().fold(0.0, |most, value| value.abs().max(most));
        for (i, (&got, wanted)) in got.iter().zip(wanted).enumerate() {
            let (error, shape) = ((f64::from(got) - wanted).abs(), x.shape());
            assert!(error <= 1e-5 * largest, "kernel {kernel} on {shape:?}, {i}: {got}, {wanted}");
        }
    }
    for isa in Isa::available() {
        assert!(with_isa(isa, || with_threads(3, || kernels(x, g)))? == got, "{isa} differs");
    }
    Ok(())
}
