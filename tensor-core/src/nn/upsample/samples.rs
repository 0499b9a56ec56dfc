//! Where the outputs of a resized axis lie among its inputs.

use super::UpsampleOptions;
use crate::cpu::buffer::collected;
use crate::{Float, Result};

/// The two neighbours of one output.
pub struct Sample<R> {
    left: usize,
    /// The second is absent where its weight is 0, so that an infinity stays one.
    has_right: bool,
    weights: [R; 2],
}

impl<R: Float> Sample<R> {
    /// The position and the weight of the neighbour on the left (0) or on the right (1).
    #[inline]
    pub fn term(&self, side: usize) -> Option<(usize, R)> {
        (side == 0 || self.has_right).then(|| (self.left + side, self.weights[side]))
    }
}

/// One for each output. There is an input.
pub fn samples<R: Float>(
    [input, output]: [usize; 2],
    options: UpsampleOptions,
) -> Result<Vec<Sample<R>>> {
    let (input, len) = (input as i128, output as i128);
    let sample = |i: usize| {
        // Exact fractions, so that no rounding picks the wrong neighbours.
        let (above, below) = match options.align_corners {
            true => (i as i128 * (input - 1), (len - 1).max(1)),
            false => ((2 * i as i128 + 1) * input - len, 2 * len),
        };
        let above = above.clamp(0, (input - 1) * below);
        let (left, rest, below) = ((above / below) as usize, (above % below) as i64, below as i64);
        let weights = [below - rest, rest].map(|part| R::from_f64(part as f64 / below as f64));
        Sample { left, has_right: rest != 0, weights }
    };
    collected(output, (0..output).map(sample))
}
