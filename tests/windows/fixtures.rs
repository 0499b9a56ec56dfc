//! Replays PyTorch's recorded cases, forward and backward, for any type and device.

use std::collections::HashMap;
use tensor_core::check::{self, Tolerance};
use tensor_core::nn::{self, ConvOptions, PoolOptions, SegmentPooling, UpsampleOptions};
use tensor_core::{Result, prelude::*};

pub struct Case {
    pub name: &'static str,
    tensors: HashMap<&'static str, Tensor<f64>>,
}

/// Results on the host, under the names of the recorded ones.
pub type Outputs = Vec<(&'static str, Tensor<f64>)>;

pub fn cases() -> Vec<Case> {
    let parse = |line: &'static str| {
        let fields: Vec<_> = line.split(':').collect();
        let shape: Vec<usize> =
            fields[1].split_whitespace().map(|len| len.parse().unwrap()).collect();
        let values = fields[2].split_whitespace().map(|value| value.parse().unwrap()).collect();
        (fields[0], Tensor::from_vec(shape, values).unwrap())
    };
    let blocks = include_str!("pytorch.txt").split("\n\n").skip(1).map(str::lines);
    blocks
        .map(|mut lines| Case { name: lines.next().unwrap(), tensors: lines.map(parse).collect() })
        .collect()
}

fn widened<T: Element, D: Device>(tensor: Tensor<T, D>) -> Tensor<f64> {
    tensor.to_host().unwrap().cast::<f64>().eval()
}

impl Case {
    fn numbers(&self, key: &str) -> Vec<usize> {
        self.tensors[key].iter().map(|&value| value as usize).collect()
    }

    fn flag(&self, key: &str) -> bool {
        self.tensors[key].item() != 0.0
    }

    fn tensor<T: Element, D: Device>(&self, key: &str, device: &D) -> Tensor<T, D> {
        self.tensors[key].cast::<T>().eval().to_device(device).unwrap()
    }

    fn conv_options(&self) -> ConvOptions {
        let [stride, padding, dilation] =
            ["stride", "padding", "dilation"].map(|key| self.numbers(key));
        ConvOptions::default().stride(&stride[..]).padding(&padding[..]).dilation(&dilation[..])
    }

    fn pool_options(&self) -> PoolOptions {
        let [size, stride, padding, dilation] =
            ["size", "stride", "padding", "dilation"].map(|key| self.numbers(key));
        let options = PoolOptions::new(&size[..]).stride(&stride[..]).padding(&padding[..]);
        options.dilation(&dilation[..]).ceil_mode(self.flag("ceil_mode"))
    }

    pub fn run<T: Float, D: Device>(&self, device: &D) -> Result<Outputs> {
        let (x, grad) = (&self.tensor::<T, D>("x", device), &self.tensor::<T, D>("grad", device));
        let (shape, mut outputs) = (x.shape(), Outputs::new());
        let (y, dx) = match self.name {
            "conv" | "circular_conv" => {
                let w = &self.tensor::<T, D>("w", device);
                let (y, (dx, dw)) = if self.name == "conv" {
                    let options = self.conv_options().groups(self.numbers("groups")[0]);
                    (nn::conv(x, w, options)?, nn::conv_backward(grad, x, w, options)?)
                } else {
                    (nn::circular_conv(x, w)?, nn::circular_conv_backward(grad, x, w)?)
                };
                outputs.push(("dw", widened(dw)));
                (y, dx)
            }
            "im2col" => {
                let (size, options) = (&self.numbers("size")[..], self.conv_options());
                (nn::im2col(x, size, options)?, nn::col2im(grad, shape, size, options)?)
            }
            "max_pool" => {
                let (y, indices) = nn::max_pool_with_indices(x, self.pool_options())?;
                let dx = nn::max_pool_backward(grad, &indices, shape)?;
                outputs.push(("indices", widened(indices)));
                outputs.push(("y", widened(nn::max_pool(x, self.pool_options())?)));
                (y, dx)
            }
            "avg_pool" => {
                let options = self.pool_options().include_pad(self.flag("include_pad"));
                (nn::avg_pool(x, options)?, nn::avg_pool_backward(grad, shape, options)?)
            }
            "max_unpool" => {
                let indices = &self.tensor::<i64, D>("indices", device);
                (nn::max_unpool(x, indices, grad.shape())?, nn::max_unpool_backward(grad, indices)?)
            }
            "roi_pool" => {
                let boxes = self.tensor::<f32, D>("boxes", device);
                let images = &self.tensor::<i64, D>("images", device);
                let size = self.numbers("size").try_into().unwrap();
                let (y, indices) =
                    nn::roi_pool(x, boxes, images, size, self.tensors["scale"].item())?;
                let dx = nn::roi_pool_backward(grad, &indices, images, shape)?;
                outputs.push(("indices", widened(indices)));
                (y, dx)
            }
            "upsample" => {
                let options = UpsampleOptions::default().align_corners(self.flag("align_corners"));
                let y = nn::upsample_bilinear(x, &self.numbers("size")[..], options)?;
                (y, nn::upsample_bilinear_backward(grad, shape, options)?)
            }
            "maxout" => {
                let pieces = self.numbers("pieces")[0];
                let (y, winners) = nn::maxout(x, pieces)?;
                let dx = nn::maxout_backward(grad, &winners, pieces)?;
                outputs.push(("indices", widened(winners)));
                (y, dx)
            }
            "segment_pool" => {
                let starts = &self.tensor::<i64, D>("starts", device);
                let pooling = match self.tensors["power"].item() {
                    0.0 => SegmentPooling::Sum,
                    1.0 => SegmentPooling::Mean,
                    _ => SegmentPooling::SqrtN,
                };
                let dx = nn::segment_pool_backward(grad, starts, shape[0], pooling)?;
                (nn::segment_pool(x, starts, pooling)?, dx)
            }
            "segment_softmax" => {
                let starts = &self.tensor::<i64, D>("starts", device);
                let y = nn::segment_softmax(x, starts)?;
                let dx = nn::segment_softmax_backward(grad, &y, starts)?;
                (y, dx)
            }
            other => panic!("no operation is called {other}"),
        };
        outputs.extend([("y", widened(y)), ("dx", widened(dx))]);
        Ok(outputs)
    }

    /// Requires each output to be within `bound` of PyTorch's, absolutely or relatively.
    pub fn assert_matches(&self, outputs: &Outputs, bound: f64) {
        for (key, actual) in outputs {
            let tolerance = Tolerance::abs(bound).or(Tolerance::rel(bound));
            let report = check::compare_within(actual, &self.tensors[key], tolerance).unwrap();
            let shape = self.tensors["x"].shape();
            assert!(report.mismatches == 0, "{key} of {} on {shape:?}: {report}", self.name);
        }
    }
}
