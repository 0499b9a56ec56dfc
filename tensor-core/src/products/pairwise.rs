//! Products that need no kernel of their own: each is an expression, or a reduction of one.

use crate::engine::kind;
use crate::engine::layout::Layout;
use crate::options::non_negative;
use crate::reduce::{self, Reduction};
use crate::{AsView, Device, Error, Expression, Float, Number, Reduce, Result, Scalar};
use crate::{Tensor, View, ViewMut};

fn khatri_rao<T: Number, D: Device>(a: View<T, D>, b: View<T, D>) -> Result<Tensor<T, D>> {
    let refusal = |why: &str| {
        let (a, b) = (a.shape(), b.shape());
        Error::Shape(format!("no Khatri-Rao product of shapes {a:?} and {b:?}: {why}"))
    };
    let (Some(m), Some(n)) = (a.shape().last(), b.shape().last()) else {
        return Err(refusal("each needs at least one axis"));
    };
    let pairs = match (a.try_unsqueeze(-1)? * b.try_unsqueeze(-2)?).try_eval() {
        Err(Error::Broadcast { .. }) => return Err(refusal("the leading axes do not broadcast")),
        pairs => pairs?,
    };
    let shape = [&pairs.shape()[..pairs.rank() - 2], &[m * n]].concat();
    pairs.into_shape(shape)
}

fn outer<T: Number, D: Device>(a: View<T, D>, b: View<T, D>) -> Result<Tensor<T, D>> {
    match (a.shape(), b.shape()) {
        (&[m], &[n]) => khatri_rao(a, b)?.into_shape([m, n]),
        (a, b) => Err(Error::Shape(format!(
            "an outer product needs two vectors, but the shapes are {a:?} and {b:?}"
        ))),
    }
}

/// The parts of a cosine similarity. The tensors have length 1 along the axis.
struct Cosine<'a, T: Float, D: Device> {
    /// Both have the joint shape.
    operands: [View<'a, T, D>; 2],
    /// The norms, or 1 and epsilon where their product is less. Dividing by them first keeps the
    /// products in range.
    divisors: [Tensor<T::Real, D>; 2],
    is_clamped: Tensor<bool, D>,
    value: Tensor<T::Real, D>,
}

impl<'a, T: Float, D: Device> Cosine<'a, T, D> {
    fn new(a: View<'a, T, D>, b: View<'a, T, D>, axis: isize, epsilon: f64) -> Result<Self> {
        non_negative("epsilon", epsilon)?;
        let joint = Layout::broadcast([&a.raw().layout, &b.raw().layout].into_iter(), T::DTYPE)?;
        let operands = [a.try_broadcast_to(joint.shape())?, b.try_broadcast_to(joint.shape())?];
        let (mut left, mut right) = (norms(operands[0], axis)?, norms(operands[1], axis)?);
        let [a, b] = operands.each_ref().map(|operand| operand.cast::<T::Real>());
        let is_clamped = crate::tensor!(left * right < epsilon).try_eval()?;
        // The smaller operand is the one that cannot overflow when divided by epsilon.
        crate::try_tensor! {
            let is_left = left <= right;
            left = if !is_clamped { left } else if is_left { epsilon } else { 1.0 };
            right = if !is_clamped { right } else if is_left { 1.0 } else { epsilon };
        }?;
        let value = (a / &left * (b / &right)).try_sum_keepdims([axis])?;
        Ok(Self { operands, divisors: [left, right], is_clamped, value })
    }

    /// The gradient for one operand, summed down to its own `shape`.
    fn gradient(&self, own: usize, incoming: View<T, D>, shape: &[usize]) -> Result<Tensor<T, D>> {
        let [unit, other] =
            [own, 1 - own].map(|i| self.operands[i].cast::<T::Real>() / &self.divisors[i]);
        let direction = self.is_clamped.condition(other, other - unit * &self.value);
        let gradient = incoming.cast::<T::Real>() * direction / &self.divisors[own];
        let joint = self.operands[own].shape();
        if joint == shape {
            return gradient.cast().try_eval();
        }
        let is_stretched = |&back: &usize| back > shape.len() || shape[shape.len() - back] == 1;
        let axes: Vec<_> =
            (1..=joint.len()).filter(is_stretched).map(|back| -(back as isize)).collect();
        gradient.try_sum_keepdims(axes)?.cast().try_eval()?.into_shape(shape)
    }
}

/// The norm of each line along `axis`, which keeps length 1. Lines that repeat are summed once.
fn norms<T: Float, D: Device>(x: View<T, D>, axis: isize) -> Result<Tensor<T::Real, D>> {
    let (position, mut shape, mut distinct) = (x.raw().layout.axis(axis)?, x.shape().to_vec(), x);
    for (other, (len, stride)) in x.raw().layout.axes().enumerate() {
        if other != position && stride == 0 && len > 1 {
            distinct = distinct.try_slice_axis(other as isize, ..1)?;
        }
    }
    shape[position] = 1;
    let norms = reduce::norm_l2(distinct.cast::<T::Real>()).try_keepdims([axis])?;
    if norms.shape() == shape { Ok(norms) } else { norms.try_broadcast_to(shape)?.try_eval() }
}

fn cosine_backward<T: Float, D: Device>(
    [a, b, gradient]: [View<T, D>; 3],
    axis: isize,
    epsilon: f64,
) -> Result<(Tensor<T, D>, Tensor<T, D>)> {
    let cosine = Cosine::new(a, b, axis, epsilon)?;
    let result = cosine.value.try_squeeze(axis)?;
    let gradient = gradient.try_broadcast_to(result.shape())?.try_unsqueeze(axis)?;
    Ok((cosine.gradient(0, gradient, a.shape())?, cosine.gradient(1, gradient, b.shape())?))
}

macro_rules! methods {
    ($($ty:ty),*) => {$(
        impl<T: Number, D: Device> $ty {
            /// The outer product of two vectors: `out[i, j] = self[i] * other[j]`.
            pub fn outer(&self, other: impl AsView<T, D>) -> Result<Tensor<T, D>> {
                outer(self.view(), other.as_view())
            }

            /// The [`outer`](Self::outer) product of each pair of rows, flattened: `[.., m]` and
            /// `[.., n]` give `[.., m * n]`. The leading axes broadcast, and there may be up to six.
            pub fn khatri_rao(&self, other: impl AsView<T, D>) -> Result<Tensor<T, D>> {
                khatri_rao(self.view(), other.as_view())
            }
        }

        impl<T: Float, D: Device> $ty {
            /// `a · b / max(‖a‖ ‖b‖, epsilon)` along `axis` of the broadcast shape, which the result
            /// lacks. It survives squares and products that would overflow.
            pub fn cosine_similarity(
                &self,
                other: impl AsView<T, D>,
                axis: isize,
                epsilon: impl Scalar<Kind = kind::Float>,
            ) -> Result<Tensor<T, D>> {
                let epsilon = super::coefficient::<T>(epsilon);
                let cosine = Cosine::new(self.view(), other.as_view(), axis, epsilon)?;
                cosine.value.try_squeeze(axis)?.cast().try_eval()
            }

            /// The gradients for `self` and for `other`, in their own shapes, given the `gradient` for
            /// the result of [`cosine_similarity`](Self::cosine_similarity).
            pub fn cosine_similarity_backward(
                &self,
                other: impl AsView<T, D>,
                axis: isize,
                epsilon: impl Scalar<Kind = kind::Float>,
                gradient: impl AsView<T, D>,
            ) -> Result<(Tensor<T, D>, Tensor<T, D>)> {
                let views = [self.view(), other.as_view(), gradient.as_view()];
                cosine_backward(views, axis, super::coefficient::<T>(epsilon))
            }
        }
    )*};
}
methods!(Tensor<T, D>, View<'_, T, D>, ViewMut<'_, T, D>);
