//! Neural-network kernels, forward and backward, for every float type and device.
//!
//! Images are `[N, C, spatial..]`. A `_backward` function takes the gradient of the result and
//! gives those of the inputs. An `_into` function writes to existing storage, after all its checks.

mod batch_norm;
mod blocks;
mod chain;
mod circular;
mod columns;
mod conv;
mod crf;
mod ctc;
mod entropy;
mod layer_norm;
mod losses;
mod maxout;
mod nce;
mod pool;
mod prelu;
mod roi;
mod samples;
mod segment;
mod softmax;
mod sparse_losses;
pub(crate) mod staging;
mod unpool;
mod upsample;
mod window;
mod window_options;

pub use batch_norm::{BatchNormOptions, RunningStatistics, SavedStatistics};
pub use batch_norm::{batch_norm, batch_norm_backward, batch_norm_inference, batch_norm_into};
pub use circular::{circular_conv, circular_conv_backward};
pub use columns::{col2im, im2col};
pub use conv::{conv, conv_backward, conv_backward_input, conv_backward_weight};
pub use conv::{conv_backward_input_into, conv_backward_weight_into, conv_into};
pub use crf::{crf_loss, crf_loss_backward};
pub use ctc::{CtcLengths, ctc_loss, ctc_loss_backward};
pub use entropy::*;
pub use layer_norm::*;
pub use losses::*;
pub use maxout::{maxout, maxout_backward};
pub use nce::{NceGradients, nce_loss, nce_loss_backward, nce_unnormalized_loss};
pub use pool::{avg_pool, avg_pool_backward, avg_pool_backward_into, avg_pool_into};
pub use pool::{max_pool, max_pool_into, max_pool_with_indices, max_pool_with_indices_into};
pub use prelu::{prelu, prelu_backward};
pub use roi::{roi_pool, roi_pool_backward};
pub use segment::{SegmentPooling, segment_max, segment_pool, segment_softmax};
pub use segment::{segment_max_backward, segment_pool_backward, segment_softmax_backward};
pub use softmax::{log_softmax, log_softmax_backward, log_softmax_into};
pub use softmax::{softmax, softmax_backward, softmax_into};
pub use sparse_losses::*;
pub use unpool::{max_pool_backward, max_pool_backward_into, max_unpool, max_unpool_backward};
pub use upsample::{UpsampleOptions, upsample_bilinear, upsample_bilinear_backward};
pub use window_options::{ConvOptions, PerAxis, PoolOptions};

#[cfg(doctest)]
#[doc = include_str!("../../../docs/convolution.md")]
struct ConvolutionManual;
