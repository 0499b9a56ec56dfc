//! Resizing by linear interpolation, one axis after another.
//!
//! Along an axis each output blends two inputs, which is two gathers, and the adjoint is two
//! scatters. Their tables depend on the lengths alone. The [`cpu`] does the same in one pass.

mod cpu;
mod samples;

use super::staging::Buffer;
use super::window::check_images;
use super::window_options::PerAxis;
use crate::engine::layout::Layout;
use crate::expr::rounded;
use crate::options::setters;
use crate::{AsView, Device, Error, Expression, Float, Result, Tensor, View};
use cpu::Sums;
use samples::{Sample, samples};

/// Where the samples of a resized image lie: `UpsampleOptions::default().align_corners(true)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct UpsampleOptions {
    align_corners: bool,
}

setters! { UpsampleOptions:
    /// Whether the centres of the corner pixels of both images coincide. By default it is their
    /// outer edges that do.
    align_corners: bool;
}

/// The samples of one axis, on a device.
struct Blend<R, D: Device> {
    /// `[2, outputs]`, with -1 for an absent one.
    neighbours: Tensor<i64, D>,
    /// `[2, outputs]`, and then length 1 for each later axis.
    weights: Tensor<R, D>,
}

impl<R: Float, D: Device> Blend<R, D> {
    fn new(samples: &[Sample<R>], later_axes: usize, device: &D) -> Result<Self> {
        let output = samples.len();
        let mut neighbours = Tensor::<i64>::try_zeros([2, output])?;
        let mut weights = Tensor::<R>::try_zeros([2, output])?;
        for (i, sample) in samples.iter().enumerate() {
            for side in 0..2 {
                let term = sample.term(side).map(|(position, weight)| (position as i64, weight));
                (neighbours[[side, i]], weights[[side, i]]) = term.unwrap_or((-1, R::ZERO));
            }
        }
        let weights = weights.into_shape(&[2, output, 1, 1][..2 + later_axes])?;
        Ok(Self {
            neighbours: neighbours.into_device(device)?,
            weights: weights.into_device(device)?,
        })
    }

    fn side(&self, side: usize) -> Result<(View<'_, i64, D>, View<'_, R, D>)> {
        Ok((self.neighbours.try_slice_axis(0, side)?, self.weights.try_slice_axis(0, side)?))
    }
}

fn check_sizes(input: &[usize], output: &[usize]) -> Result<()> {
    if input.len() == output.len() && input[..2] == output[..2] && !input[2..].contains(&0) {
        return Ok(());
    }
    Err(Error::Shape(format!(
        "cannot resize shape {input:?} to {output:?}: the batch, the channels and the rank must \
         agree, and the input needs a cell on each spatial axis"
    )))
}

/// Resizes `x`, which is `[batch, channels, spatial..]`, to the spatial lengths `size`.
///
/// Each output blends its neighbours in the input: four for two spatial axes, and two or eight for
/// one or three. Output `i` lies at `(i + ½) in / out - ½`, or with aligned corners at
/// `i (in - 1) / (out - 1)`, and the edges clamp.
///
/// ```
/// use tensor_core::{nn, prelude::*};
///
/// let x = Tensor::from([[[[0.0f32, 4.0]]]]);
/// let y = nn::upsample_bilinear(&x, [1, 4], nn::UpsampleOptions::default())?;
/// assert_eq!(y.to_vec(), [0.0, 1.0, 3.0, 4.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[doc(alias = "interpolate", alias = "resize")]
pub fn upsample_bilinear<T: Float, D: Device>(
    x: impl AsView<T, D>,
    size: impl Into<PerAxis>,
    options: UpsampleOptions,
) -> Result<Tensor<T, D>> {
    let (x, size) = (x.as_view(), size.into());
    check_images(x.shape())?;
    let shape = [&x.shape()[..2], size.on("size", x.shape())?].concat();
    check_sizes(x.shape(), &shape)?;
    // The last axis gathers single elements, so it goes first, while there are fewest.
    in_compute_type(x, &shape, (2..x.rank()).rev(), |x, resized, axis| {
        let samples = samples([x.shape()[axis], resized[axis]], options)?;
        // A row-major copy of an input that shrinks a lot would take longer than the gathers.
        if const { D::IS_HOST } && (x.is_contiguous() || x.shape()[axis] / 4 <= resized[axis]) {
            let sums = Sums::forward(&samples, x.shape()[axis])?;
            return sums.along(&x.host_elements()?, resized, axis, x.device());
        }
        let blend = Blend::new(&samples, x.rank() - 1 - axis, x.device())?;
        let ((left, left_weight), (right, right_weight)) = (blend.side(0)?, blend.side(1)?);
        let (mut y, right) =
            (x.index_select(axis as isize, left)?, x.index_select_padded(axis as isize, right)?);
        y.try_update(|left| left * left_weight + &right * right_weight)?;
        Ok(y)
    })
}

/// The gradient of [`upsample_bilinear`] for an input of `shape`.
pub fn upsample_bilinear_backward<T: Float, D: Device>(
    grad: impl AsView<T, D>,
    shape: impl AsRef<[usize]>,
    options: UpsampleOptions,
) -> Result<Tensor<T, D>> {
    let (grad, shape) = (grad.as_view(), shape.as_ref());
    check_images(shape)?;
    check_sizes(shape, grad.shape())?;
    in_compute_type(grad, shape, 2..shape.len(), |grad, resized, axis| {
        let samples = samples([resized[axis], grad.shape()[axis]], options)?;
        if const { D::IS_HOST } {
            let sums = Sums::backward(&samples, resized[axis])?;
            return sums.along(&grad.host_elements()?, resized, axis, grad.device());
        }
        let mut dx = Tensor::zeros_on(resized, grad.device())?;
        let blend = Blend::new(&samples, grad.rank() - 1 - axis, grad.device())?;
        for side in 0..2 {
            let (neighbours, weights) = blend.side(side)?;
            dx.index_add_padded(axis as isize, neighbours, (grad * weights).try_eval()?, 1.0)?;
        }
        Ok(dx)
    })
}

/// Takes `from` to `shape` by one `resize` for each of `axes` that differs, and rounds a half type
/// once. Each is given its new shape.
fn in_compute_type<T: Float, D: Device>(
    from: View<T, D>,
    shape: &[usize],
    axes: impl Iterator<Item = usize>,
    resize: impl Fn(View<T::Real, D>, &[usize], usize) -> Result<Tensor<T::Real, D>>,
) -> Result<Tensor<T, D>> {
    if from.is_empty() || shape.contains(&0) {
        return Tensor::zeros_on(shape, from.device());
    }
    let resize = |from: View<T::Real, D>, axis: usize| {
        let mut resized = from.shape().to_vec();
        resized[axis] = shape[axis];
        // A shape that is too large is named before its table is made.
        Layout::row_major(&resized, T::DTYPE.compute())?;
        resize(from, &resized, axis)
    };
    let mut axes = axes.filter(|&axis| from.shape()[axis] != shape[axis]);
    let Some(axis) = axes.next() else { return from.try_eval() };
    let first = resize(Buffer::default().stage(from, from.shape())?, axis)?;
    rounded(axes.try_fold(first, |sofar, axis| resize(sofar.view(), axis))?)
}
