//! Pooling and softmax within sequences that are stored one after another.
//!
//! Sequence `i` is rows `starts[i]..starts[i + 1]`. Folding it is a span of [`Boxes`] whose
//! channels are the columns, and giving its rows a value is a gather.
#![allow(unsafe_code)]

use super::staging::{Buffer, expect_shape, written};
use crate::engine::layout::Layout;
use crate::expr::rounded;
use crate::indexing::Update;
use crate::indexing::check::Padding;
use crate::indexing::lookup::{adds_faster_widened, reshaped, scatter};
use crate::regions::Boxes;
use crate::{AsView, Device, Error, Expression, Float, Integer, Reduce, Result, Tensor, View};
use crate::{DType, ViewMut, s};

/// What [`segment_pool`] divides the sum of a sequence's `n` rows by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SegmentPooling {
    /// 1.
    Sum,
    /// `n`.
    Mean,
    /// `√n`.
    SqrtN,
}

/// Checked starts.
struct Segments<D: Device> {
    starts: Tensor<i64, D>,
    count: usize,
    rows: usize,
}

impl<D: Device> Segments<D> {
    fn new<I: Integer>(starts: View<I, D>, rows: usize) -> Result<Self> {
        if starts.rank() != 1 || starts.is_empty() {
            return Err(Error::Shape(format!(
                "the starts have shape {:?}, but must be a vector with one more element than there \
                 are sequences",
                starts.shape()
            )));
        }
        let (count, device) = (starts.len() - 1, starts.device());
        let starts = starts.cast::<i64>().try_eval()?;
        let (earlier, later) = (starts.try_slice(s![..count])?, starts.try_slice(s![1..])?);
        let (first, last) = (starts.try_slice(s![0])?, starts.try_slice(s![count])?);
        // Every fault goes into one flag, so that a GPU is waited for once.
        let mut faults = Tensor::<bool, D>::zeros_on([count + 1], device)?;
        faults.try_slice_mut(s![..count])?.try_assign(earlier.gt(later))?;
        let has_wrong_ends = first.not_equal(0i64) | last.not_equal(rows as i64);
        if (&faults | has_wrong_ends).try_any()? {
            return Err(refusal(&starts.try_to_vec()?, rows));
        }
        Ok(Self { starts, count, rows })
    }

    /// The shape with a row for each sequence, where `shape` has all their rows.
    fn pooled(&self, shape: &[usize]) -> Vec<usize> {
        [&[self.count], &shape[1..]].concat()
    }

    fn boxes(&self) -> Result<Boxes<D>> {
        let mut spans = Tensor::<i64, D>::ones_on([1, 2 + self.count, 2], self.starts.device())?;
        spans.try_slice_mut(s![0, ..2, 0])?.try_assign(0i64)?;
        for side in 0..2 {
            let edges = self.starts.try_slice(s![side..side + self.count])?;
            spans.try_slice_mut(s![0, 2.., side])?.try_assign(edges)?;
        }
        Ok(Boxes { spans, steps: [1; 3], images: None })
    }

    /// `[1, 1, sequences]`, unless they are all 1. That of an empty sequence is 1.
    fn divisors<R: Float>(&self, pooling: SegmentPooling) -> Result<Option<Tensor<R, D>>> {
        let lens = self.starts.try_slice(s![1..])? - self.starts.try_slice(s![..self.count])?;
        let lens = lens.maximum(1i64).cast::<R>();
        let divisors = match pooling {
            SegmentPooling::Sum => return Ok(None),
            SegmentPooling::Mean => lens.try_eval(),
            SegmentPooling::SqrtN => lens.sqrt().try_eval(),
        };
        divisors?.into_shape([1, 1, self.count]).map(Some)
    }

    fn sum<T: Float>(
        &self,
        x: View<T, D>,
        divisors: Option<&Tensor<T::Real, D>>,
    ) -> Result<Tensor<T, D>> {
        let (boxes, mut copy) = (self.boxes()?, None);
        let sum = |y: ViewMut<T, D>| boxes.sum(columns(x, &mut copy)?, divisors, columns_mut(y)?);
        // SAFETY: it writes every element and reads none.
        unsafe { written(&self.pooled(x.shape()), x.device(), sum) }
    }

    fn max<T: Float>(&self, x: View<T, D>, rows: Option<ViewMut<i64, D>>) -> Result<Tensor<T, D>> {
        let (boxes, rows, mut copy) = (self.boxes()?, rows.map(columns_mut).transpose()?, None);
        let max = |y: ViewMut<T, D>| boxes.max(columns(x, &mut copy)?, columns_mut(y)?, rows);
        // SAFETY: it writes every element and reads none.
        unsafe { written(&self.pooled(x.shape()), x.device(), max) }
    }

    /// The sequence of each row: how many have ended by then.
    fn owners(&self) -> Result<Tensor<i64, D>> {
        let device = self.starts.device();
        let mut ends = Tensor::<i64, D>::zeros_on([self.rows + 1], device)?;
        ends.index_add(0, self.starts.try_slice(s![1..])?, Tensor::ones_on([], device)?, 1)?;
        ends.try_slice(s![..self.rows])?.try_cumsum(0)
    }
}

#[cold]
fn refusal(starts: &[i64], rows: usize) -> Error {
    let (first, last) = (starts[0], starts[starts.len() - 1]);
    Error::Argument(match starts.windows(2).position(|pair| pair[0] > pair[1]) {
        Some(i) => format!(
            "the starts are out of order: start {i} is {}, but start {} is {}",
            starts[i],
            i + 1,
            starts[i + 1]
        ),
        None => {
            format!("the starts run from {first} to {last}, but must run from 0 to the {rows} rows")
        }
    })
}

fn rows_of(shape: &[usize]) -> Result<usize> {
    let scalar = || Error::Shape("sequences need an axis of rows, but the shape is []".into());
    shape.first().copied().ok_or_else(scalar)
}

/// The shape of rows as `[1, 1, 1, rows, columns]`.
fn matrix(shape: &[usize]) -> [usize; 5] {
    [1, 1, 1, shape[0], shape[1..].iter().product()]
}

const COLUMNS_AS_CHANNELS: [isize; 5] = [0, 4, 1, 2, 3];

fn columns<'a, T: Float, D: Device>(
    x: View<'a, T, D>,
    copy: &'a mut Option<Tensor<T, D>>,
) -> Result<View<'a, T, D>> {
    reshaped(x, &matrix(x.shape()), copy)?.try_permute(COLUMNS_AS_CHANNELS)
}

fn columns_mut<T: crate::Element, D: Device>(y: ViewMut<T, D>) -> Result<ViewMut<T, D>> {
    let shape = matrix(y.shape());
    y.into_reshape_mut(shape)?.try_into_permute_mut(COLUMNS_AS_CHANNELS)
}

/// The sum of the rows of each sequence of `x`, divided as `pooling` says. An empty one gives 0.
///
/// Sequence `i` is rows `starts[i]..starts[i + 1]`, and the starts rise from 0 to the number of rows.
///
/// ```
/// use tensor_core::{nn, prelude::*};
///
/// let x = Tensor::from([1.0f32, 3.0, 8.0]);
/// let means = nn::segment_pool(&x, Tensor::from([0, 2, 2, 3]), nn::SegmentPooling::Mean)?;
/// assert_eq!(means.to_vec(), [2.0, 0.0, 8.0]);
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[doc(alias = "segment_sum", alias = "segment_mean", alias = "sequence_pool")]
pub fn segment_pool<T: Float, I: Integer, D: Device>(
    x: impl AsView<T, D>,
    starts: impl AsView<I, D>,
    pooling: SegmentPooling,
) -> Result<Tensor<T, D>> {
    let x = x.as_view();
    let segments = Segments::new(starts.as_view(), rows_of(x.shape())?)?;
    segments.sum(x, segments.divisors(pooling)?.as_ref())
}

/// The gradient of [`segment_pool`] for an input with this many `rows`.
pub fn segment_pool_backward<T: Float, I: Integer, D: Device>(
    grad: impl AsView<T, D>,
    starts: impl AsView<I, D>,
    rows: usize,
    pooling: SegmentPooling,
) -> Result<Tensor<T, D>> {
    let (grad, segments) = (grad.as_view(), Segments::new(starts.as_view(), rows)?);
    rows_of(grad.shape())?;
    expect_shape("the gradient", grad.shape(), &segments.pooled(grad.shape()))?;
    let Some(divisors) = segments.divisors::<T::Real>(pooling)? else {
        return grad.index_select(0, segments.owners()?);
    };
    let divisors = divisors.reshape(segments.pooled(&vec![1; grad.rank()]))?;
    let shares = (grad.cast::<T::Real>() / divisors).cast::<T>().try_eval()?;
    shares.index_select(0, segments.owners()?)
}

/// The maximum of each column in each sequence of `x`, and its row of `x`: that of the first NaN, or
/// else of the first maximum. An empty sequence gives 0 and -1.
///
/// `starts` is as for [`segment_pool`].
pub fn segment_max<T: Float, I: Integer, D: Device>(
    x: impl AsView<T, D>,
    starts: impl AsView<I, D>,
) -> Result<(Tensor<T, D>, Tensor<i64, D>)> {
    let x = x.as_view();
    let segments = Segments::new(starts.as_view(), rows_of(x.shape())?)?;
    let layout = Layout::row_major(&segments.pooled(x.shape()), DType::I64)?;
    // SAFETY: `max` writes every winner and reads none.
    let mut winners = unsafe { Tensor::uninit(layout, x.device())? };
    Ok((segments.max(x, Some(winners.view_mut()))?, winners))
}

/// The gradient of [`segment_max`] for an input with this many `rows`: `grad` at each winner.
pub fn segment_max_backward<T: Float, D: Device>(
    grad: impl AsView<T, D>,
    winners: impl AsView<i64, D>,
    rows: usize,
) -> Result<Tensor<T, D>> {
    let (grad, winners) = (grad.as_view(), winners.as_view());
    rows_of(grad.shape())?;
    expect_shape("the tensor of winners", winners.shape(), grad.shape())?;
    if adds_faster_widened::<T, D>(grad.shape()[0], rows) {
        return rounded(segment_max_backward(grad.cast::<T::Real>().try_eval()?, winners, rows)?);
    }
    let mut dx = Tensor::zeros_on([&[rows], &grad.shape()[1..]].concat(), grad.device())?;
    let add = Update::Add(T::ONE.word_as::<T>());
    scatter(dx.view_mut(), 0, winners, grad, add, Padding::Allowed)?;
    Ok(dx)
}

/// The softmax of each column within each sequence of `x`. `starts` is as for [`segment_pool`].
///
/// The maximum is subtracted first. Entries of `-inf` get 0, and a sequence of nothing else NaN.
#[doc(alias = "sequence_softmax")]
pub fn segment_softmax<T: Float, I: Integer, D: Device>(
    x: impl AsView<T, D>,
    starts: impl AsView<I, D>,
) -> Result<Tensor<T, D>> {
    let (x, mut widened) = (x.as_view(), Buffer::default());
    let segments = Segments::new(starts.as_view(), rows_of(x.shape())?)?;
    let (x, owners) = (widened.stage(x, x.shape())?, segments.owners()?);
    let mut y = segments.max(x, None)?.index_select(0, &owners)?;
    y.try_update(|max| (x - max).exp())?;
    let sums = segments.sum(y.view(), None)?.index_select(0, &owners)?;
    y.try_update(|y| y / &sums)?;
    rounded(y)
}

/// The gradient of [`segment_softmax`], from its result `y`.
pub fn segment_softmax_backward<T: Float, I: Integer, D: Device>(
    grad: impl AsView<T, D>,
    y: impl AsView<T, D>,
    starts: impl AsView<I, D>,
) -> Result<Tensor<T, D>> {
    let (grad, y) = (grad.as_view(), y.as_view());
    expect_shape("the gradient", grad.shape(), y.shape())?;
    let segments = Segments::new(starts.as_view(), rows_of(y.shape())?)?;
    let (grad, y) = (grad.cast::<T::Real>(), y.cast::<T::Real>());
    let sums = segments.sum((grad * y).try_eval()?.view(), None)?;
    let mut dx = sums.index_select(0, segments.owners()?)?;
    dx.try_update(|sum| y * (grad - sum))?;
    rounded(dx)
}
