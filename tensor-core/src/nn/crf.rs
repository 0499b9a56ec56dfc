//! The linear-chain conditional random field, by the forward-backward algorithm in log space.

use super::samples::{Classes, per_sample};
use super::staging::expect_shape;
use crate::expr::rounded;
use crate::reduce::{self, Reduction};
use crate::{
    AsView, Device, Error, Expression, Float, Integer, Reduce, Result, Tensor, View, s, tensor,
};

/// A batch of sequences, after the forward pass.
struct Lattice<R, D: Device> {
    /// `[N, T, C]`.
    emit: Tensor<R, D>,
    /// `[C, C]`.
    trans: Tensor<R, D>,
    /// With ids of shape `[N, T, 1]`.
    labels: Classes<D>,
    /// `[N (T - 1)]`: where each step of the labels is in the flattened `trans`.
    steps: Tensor<i64, D>,
    /// `[N, T, C]`: the log-sum of the scores of the paths that end in each class.
    reached: Tensor<R, D>,
    /// `[N]`: that of all paths.
    total: Tensor<R, D>,
}

/// Checks the arguments, and runs the forward pass unless there is no position to label.
fn forward<T: Float, I: Integer, D: Device>(
    emit: View<T, D>,
    trans: View<T, D>,
    labels: View<I, D>,
) -> Result<Option<Lattice<T::Real, D>>> {
    let (batch, len, classes) = match *emit.shape() {
        [len, classes] => (1, len, classes),
        [batch, len, classes] => (batch, len, classes),
        ref shape => {
            return Err(Error::Shape(format!(
                "the emissions have shape {shape:?}, but must be [T, C] or [N, T, C]"
            )));
        }
    };
    expect_shape("the transition matrix", trans.shape(), &[classes, classes])?;
    let mut labels = Classes::new(labels, emit.shape())?;
    if emit.is_empty() {
        return Ok(None);
    }
    labels.ids = labels.ids.into_shape([batch, len, 1])?;
    let (from, to) = (labels.ids.try_slice(s![.., ..-1])?, labels.ids.try_slice(s![.., 1..])?);
    let steps = (from.cast::<i64>() * classes as i64 + to.cast::<i64>())
        .try_eval()?
        .into_shape([batch * (len - 1)])?;

    let emit = emit.cast::<T::Real>().try_eval()?.into_shape([batch, len, classes])?;
    let (trans, mut reached) = (trans.cast::<T::Real>().try_eval()?, emit.try_eval()?);
    for position in 1..len {
        let (before, after) = reached.view_mut().split_at(1, position)?;
        let arrived =
            (before.try_slice(s![.., -1..])?.try_t()? + &trans).try_logsumexp_axes([1])?;
        after.try_into_slice_mut(s![.., 0])?.try_update(|emission| emission + &arrived)?;
    }
    let total = reduce::logsumexp(reached.try_slice(s![.., -1])?).try_axes([1])?;
    Ok(Some(Lattice { emit, trans, labels, steps, reached, total }))
}

/// For each sequence, the log-sum of the scores of all paths, less the score of `labels`. A path
/// scores `Σ emit[t, l[t]] + trans[l[t - 1], l[t]]`.
///
/// `emit` is `[N, T, C]` and `labels` `[N, T]`, or both lack the first axis. `trans` is `[C, C]`.
pub fn crf_loss<T: Float, I: Integer, D: Device>(
    emit: impl AsView<T, D>,
    trans: impl AsView<T, D>,
    labels: impl AsView<I, D>,
) -> Result<Tensor<T, D>> {
    let emit = emit.as_view();
    let lattice = forward(emit, trans.as_view(), labels.as_view())?;
    let sequences = &emit.shape()[..emit.rank() - 2];
    let Some(Lattice { emit, trans, labels, steps, total, .. }) = lattice else {
        return Tensor::zeros_on(sequences, emit.device());
    };
    let emitted = emit.gather(2, &labels.ids)?.try_sum_axes([1, 2])?;
    let moves = trans.reshape([trans.len()])?.index_select(0, &steps)?;
    let moved = moves.into_shape([total.len(), emit.shape()[1] - 1])?.try_sum_axes([1])?;
    (&total - (&emitted + &moved)).cast::<T>().try_eval()?.into_shape(sequences)
}

/// The gradients of [`crf_loss`], for `emit` and for `trans`: expected counts less observed ones.
pub fn crf_loss_backward<T: Float, I: Integer, D: Device>(
    g: impl AsView<T, D>,
    emit: impl AsView<T, D>,
    trans: impl AsView<T, D>,
    labels: impl AsView<I, D>,
) -> Result<(Tensor<T, D>, Tensor<T, D>)> {
    let (given, trans) = (emit.as_view(), trans.as_view());
    let device = given.device();
    let lattice = forward(given, trans, labels.as_view())?;
    let g = per_sample(g.as_view(), &given.shape()[..given.rank() - 1])?;
    let Some(Lattice { emit, trans, labels: Classes { ids, all }, steps, reached, total }) =
        lattice
    else {
        return Ok((
            Tensor::zeros_on(given.shape(), device)?,
            Tensor::zeros_on(trans.shape(), device)?,
        ));
    };
    let (batch, len) = (emit.shape()[0], emit.shape()[1]);
    let (g, total) = (
        g.cast::<T::Real>().try_eval()?.into_shape([batch, 1, 1])?,
        total.into_shape([batch, 1, 1])?,
    );

    // The log-sum of the scores of the ways to finish from each class.
    let mut finish = Tensor::<T::Real, D>::zeros_on(emit.shape(), device)?;
    for position in (1..len).rev() {
        let (before, after) = finish.view_mut().split_at(1, position)?;
        let onward = emit.try_slice(s![.., position..=position])? + after.try_slice(s![.., ..1])?;
        reduce::logsumexp(onward + &trans)
            .try_axes_into([2], before.try_into_slice_mut(s![.., -1])?)?;
    }
    let demit = tensor!(g * ((reached + finish - total).exp() - (all == ids).cast::<T::Real>()));

    let (from, emitted, rest) = (
        reached.try_slice(s![.., ..-1])?,
        emit.try_slice(s![.., 1..])?,
        finish.try_slice(s![.., 1..])?,
    );
    let through =
        from.try_unsqueeze(3)? + &trans + emitted.try_unsqueeze(2)? + rest.try_unsqueeze(2)?;
    let mut dtrans =
        (g.try_unsqueeze(3)? * (through - total.try_unsqueeze(3)?).exp()).try_sum_axes([0, 1])?;
    let observed =
        g.try_broadcast_to([batch, len - 1, 1])?.try_eval()?.into_shape(steps.shape())?;
    dtrans.reshape_mut([trans.len()])?.index_add(0, &steps, &observed, -1.0)?;
    Ok((demit.cast::<T>().try_eval()?.into_shape(given.shape())?, rounded(dtrans)?))
}
