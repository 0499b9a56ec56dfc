//! Convolution and pooling, on one thread and on all of them. `windows.py` prints the same rows
//! for PyTorch. Like PyTorch's, each call allocates its result.

mod support;

use std::hint::black_box;
use support::{is_selected, nanoseconds, uniform};
use tensor_core::nn::{self, ConvOptions, PoolOptions};
use tensor_core::{Result, threads, with_threads};

/// The convolutions of ResNet-18: channels, side, filters, window and stride.
const LAYERS: [[usize; 5]; 11] = [
    [3, 224, 64, 7, 2],
    [64, 56, 64, 3, 1],
    [64, 56, 128, 3, 2],
    [64, 56, 128, 1, 2],
    [128, 28, 128, 3, 1],
    [128, 28, 256, 3, 2],
    [128, 28, 256, 1, 2],
    [256, 14, 256, 3, 1],
    [256, 14, 512, 3, 2],
    [256, 14, 512, 1, 2],
    [512, 7, 512, 3, 1],
];

/// Images, channels, side, window and stride.
const DEPTHWISE: [[usize; 5]; 6] = [
    [8, 32, 112, 3, 1],
    [8, 144, 56, 3, 2],
    [8, 384, 14, 3, 1],
    [8, 96, 56, 7, 1],
    [8, 768, 7, 7, 1],
    [1, 1, 1024, 5, 1],
];

/// Images, channels, side, window, stride and padding.
const POOLS: [[usize; 6]; 5] = [
    [8, 64, 112, 3, 2, 1],
    [8, 128, 56, 2, 2, 0],
    [8, 192, 28, 3, 1, 1],
    [8, 512, 7, 7, 1, 0],
    [1, 1, 1024, 2, 2, 0],
];

fn row<R>(name: &str, call: impl Fn() -> Result<R>) {
    if is_selected(name) {
        print!("{name:44}");
        for count in [1, threads()] {
            let time = with_threads(count, || nanoseconds(|| drop(black_box(call().unwrap()))));
            print!("{:12.1} us", time / 1e3);
        }
        println!();
    }
}

fn main() {
    for images in [8, 1] {
        for [channels, side, filters, window, stride] in LAYERS {
            let x = uniform::<f32>(&[images, channels, side, side], -1.0, 1.0, 1);
            let w = uniform::<f32>(&[filters, channels, window, window], -1.0, 1.0, 2);
            let options = ConvOptions::default().stride(stride).padding(window / 2);
            let grad = uniform(&options.output_shape(x.shape(), w.shape()).unwrap(), -1.0, 1.0, 3);
            let label = format!("{images}x{channels}x{side} to {filters} k{window} s{stride}");
            row(&format!("conv forward {label}"), || nn::conv(&x, &w, options));
            if images > 1 {
                row(&format!("conv backward {label}"), || {
                    nn::conv_backward(&grad, &x, &w, options)
                });
            }
        }
    }
    for [images, channels, side, window, stride] in DEPTHWISE {
        let x = uniform::<f32>(&[images, channels, side, side], -1.0, 1.0, 1);
        let w = uniform::<f32>(&[channels, 1, window, window], -1.0, 1.0, 2);
        let options = ConvOptions::default().stride(stride).padding(window / 2).groups(channels);
        let grad = nn::conv(&x, &w, options).unwrap();
        let label = format!("{images}x{channels}x{side} k{window} s{stride}");
        row(&format!("depthwise forward {label}"), || nn::conv(&x, &w, options));
        row(&format!("depthwise backward {label}"), || nn::conv_backward(&grad, &x, &w, options));
    }
    for [images, channels, side, window, stride, padding] in POOLS {
        let x = uniform::<f32>(&[images, channels, side, side], -1.0, 1.0, 1);
        let options = PoolOptions::new(window).stride(stride).padding(padding);
        let (grad, indices) = nn::max_pool_with_indices(&x, options).unwrap();
        let name = |kind| format!("pool {kind} {images}x{channels}x{side} k{window} s{stride}");
        row(&name("max"), || nn::max_pool(&x, options));
        row(&name("max, indices"), || nn::max_pool_with_indices(&x, options));
        row(&name("max, gradient"), || nn::max_pool_backward(&grad, &indices, x.shape()));
        row(&name("average"), || nn::avg_pool(&x, options));
        row(&name("average, gradient"), || nn::avg_pool_backward(&grad, x.shape(), options));
    }
}
