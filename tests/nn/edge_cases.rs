use tensor_core::nn::{self, BatchNormOptions, CtcLengths, RunningStatistics};
use tensor_core::prelude::*;
use tensor_core::{Result, s, with_threads};

const INF: f32 = f32::INFINITY;

#[test]
fn softmax_survives_huge_and_infinite_logits() -> Result<()> {
    assert_eq!(nn::log_softmax(Tensor::from([-40.0f32, 95.0]), 0)?.to_vec(), [-135.0, 0.0]);
    assert_eq!(nn::softmax(Tensor::from([-3e38f32, -INF, -3e38]), 0)?.to_vec(), [0.5, 0.0, 0.5]);
    assert!(nn::softmax(Tensor::from([-INF, -INF]), 0)?.iter().all(|p| p.is_nan()));
    assert_eq!(nn::softmax(Tensor::<f32>::zeros([3, 0]), 1)?.shape(), [3, 0]);
    Ok(())
}

#[test]
fn losses_stay_finite_where_they_should() -> Result<()> {
    let (x, one) = (Tensor::from([[0.0f32, -INF, 0.0]; 2]), Tensor::scalar(1.0f32));
    let weights = Tensor::from([[2.0f32, 0.0, 2.0], [0.0; 3]]);
    assert_eq!(nn::cross_entropy(&x, &weights)?.to_vec(), [2f32.ln(), 0.0]);
    assert_eq!(nn::cross_entropy_backward(&one, &x, &weights)?.to_vec(), [0.0; 6]);
    assert_eq!(nn::cross_entropy(&x, Tensor::from([1i64, 0]))?.to_vec(), [INF, 2f32.ln()]);

    let faint = Tensor::from([[1e-39f32, 0.0, 0.0]; 2]);
    assert_eq!(nn::cross_entropy(&x, &faint)?.to_vec(), [2f32.ln(); 2]);
    assert_eq!(nn::cross_entropy_backward(&one, &x, &faint)?.to_vec()[..3], [-0.5, 0.0, 0.5]);

    let (certain, wrong) = (Tensor::from([[0.0f32], [1.0]]), Tensor::from([[1.0f32], [0.0]]));
    let most = -f32::MIN_POSITIVE.ln();
    assert_eq!(
        nn::cross_entropy_of_probs(&certain, Tensor::from([0i64, 0]))?.to_vec(),
        [most, 0.0]
    );
    assert_eq!(nn::binary_cross_entropy(&certain, &wrong)?.to_vec(), [most; 2]);
    assert_eq!(nn::binary_cross_entropy(&certain, &certain)?.to_vec(), [0.0; 2]);
    assert!(
        nn::binary_cross_entropy_backward(&one, &certain, &wrong)?.iter().all(|g| g.is_finite())
    );
    let logits = Tensor::from([[-INF], [1e30]]);
    assert_eq!(nn::binary_cross_entropy_with_logits(&logits, &certain)?.to_vec(), [0.0; 2]);
    assert_eq!(nn::binary_cross_entropy_with_logits(&logits, &wrong)?.to_vec(), [INF, 1e30]);
    assert_eq!(
        nn::self_norm_cross_entropy(Tensor::from([0.0f32, 1.0]), Tensor::scalar(0i64), 1.0)?.item(),
        40.0
    );
    Ok(())
}

#[test]
fn topk_error_ranks_as_topk_does() -> Result<()> {
    let x = Tensor::from([1.0f32, f32::NAN, 1.0, 0.0]);
    let errors = nn::topk_error(x.broadcast_to([4, 4]), Tensor::<i64>::iota(4), 2)?;
    assert_eq!(errors.to_vec(), [0.0, 0.0, 1.0, 1.0]);
    Ok(())
}

#[test]
fn empty_batches_and_sequences_work() -> Result<()> {
    let (none, no_ids, one) =
        (Tensor::<f32>::zeros([0, 3]), Tensor::<i64>::zeros([0]), Tensor::scalar(1.0f32));
    assert_eq!(nn::cross_entropy(&none, &no_ids)?.shape(), [0]);
    assert_eq!(nn::cross_entropy_backward(&one, &none, &no_ids)?.shape(), [0, 3]);
    let ones = Tensor::<f32>::ones([3]);
    assert_eq!(nn::layer_norm(&none, &ones, &ones, 1e-5)?.shape(), [0, 3]);
    assert_eq!(nn::layer_norm_backward(&none, &none, &ones, 1e-5)?.gamma.to_vec(), [0.0; 3]);
    let trans = Tensor::<f32>::ones([3, 3]);
    assert_eq!(nn::crf_loss(&none, &trans, &no_ids)?.item(), 0.0);
    let (single, label) = (Tensor::<f32>::zeros([1, 3]), Tensor::from([2i64]));
    assert_eq!(nn::crf_loss(&single, &trans, &label)?.item(), 3f32.ln());
    assert_eq!(nn::crf_loss_backward(&one, &single, &trans, &label)?.1.to_vec(), [0.0; 9]);

    // No frames spell no labels; two equal labels need a blank between them.
    let (logp, labels) = (Tensor::full([2, 2, 2], 0.5f32.ln()), Tensor::from([[1i64, 1]; 2]));
    let lengths = CtcLengths::new(&[0, 2], &[0, 2]);
    assert_eq!(nn::ctc_loss(&logp, &labels, lengths, 0)?.to_vec(), [0.0, INF]);
    assert_eq!(nn::ctc_loss_backward(&one, &logp, &labels, lengths, 0)?.to_vec(), [0.0; 8]);
    let blanks =
        nn::ctc_loss(&logp, labels.slice(s![.., ..0]), CtcLengths::new(&[1, 2], &[0, 0]), 0)?;
    assert_eq!(blanks.to_vec(), [2f32.ln(), 4f32.ln()]);
    Ok(())
}

#[test]
fn variance_does_not_cancel() -> Result<()> {
    let (x, ones) = (Tensor::from([1e6f32 - 1.0, 1e6 + 1.0]), Tensor::ones([2]));
    assert_eq!(nn::layer_norm(&x, &ones, ones.zeros_like(), 0.0)?.to_vec(), [-1.0, 1.0]);
    Ok(())
}

/// Large enough to be cut into blocks, along one axis or two, with a ragged last block.
#[test]
fn blocks_and_threads_change_nothing() -> Result<()> {
    let shape = [2, 131, 300];
    let value = |i: usize| (i * 7919 % 1009) as f64 / 200.0;
    let x: Tensor<f64> = (0..2 * 131 * 300).map(value).collect::<Tensor<_>>().into_shape(shape)?;
    for (axis, stride) in [(0, 131 * 300), (1, 300), (2, 1)] {
        let p = with_threads(3, || nn::softmax(&x, axis as isize))?;
        assert_eq!(p, with_threads(1, || nn::softmax(&x, axis as isize))?);
        for (i, p) in p.iter().enumerate().step_by(37) {
            let first = i - i / stride % shape[axis] * stride;
            let total: f64 = (0..shape[axis]).map(|k| value(first + k * stride).exp()).sum();
            assert!((p - value(i).exp() / total).abs() < 1e-14, "axis {axis}, element {i}");
        }
    }

    let ids: Tensor<i64> = Tensor::from_iter(0..262).into_shape([2, 131])?;
    let losses = with_threads(3, || nn::cross_entropy(&x, &ids))?;
    for (row, loss) in losses.iter().enumerate() {
        let total: f64 = (0..300).map(|k| value(row * 300 + k).exp()).sum();
        assert!((loss - (total.ln() - value(row * 301))).abs() < 1e-13, "row {row}");
    }

    let (gamma, mut running) = (Tensor::<f64>::iota(131), RunningStatistics::new(131, &Cpu)?);
    let options = BatchNormOptions::default().epsilon(0.0);
    let (y, _) = with_threads(3, || nn::batch_norm(&x, &gamma, &gamma, &mut running, options))?;
    for channel in 0..131 {
        let values = y.slice(s![.., channel]).to_vec();
        let mean = values.iter().sum::<f64>() / 600.0;
        let std = (values.iter().map(|y| (y - mean).powi(2)).sum::<f64>() / 600.0).sqrt();
        assert!(
            (mean - channel as f64).abs() + (std - channel as f64).abs() < 1e-9,
            "channel {channel}"
        );
    }
    Ok(())
}

/// The product of a gradient and a deviation overflows here, unless that is normalised first.
#[test]
fn batch_norm_has_gradients_for_huge_inputs() {
    let x = Tensor::from([[1e10f32], [-1e10], [1e10], [-1e10]]);
    let (g, one) = (Tensor::from([[4e30f32], [0.0], [0.0], [0.0]]), Tensor::ones([1]));
    let mut running = RunningStatistics::new(1, &Cpu).unwrap();
    let (_, saved) = nn::batch_norm(&x, &one, &one, &mut running, Default::default()).unwrap();
    let gradients = nn::batch_norm_backward(&g, &x, &one, &saved).unwrap();
    assert!(gradients.gamma.allclose(4e30, 1e25));
    assert!(gradients.x.allclose(&Tensor::from([[2e20f32], [0.0], [-2e20], [0.0]]), 1e15));
}
