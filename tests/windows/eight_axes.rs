//! The functions that split an axis in two still take the most axes that a tensor can have.

use crate::naive::integers;
use crate::strided::Storage;
use tensor_core::{Result, nn, prelude::*};

type Outputs = Result<Vec<Tensor<f32>>>;

const SHAPE: [usize; 8] = [2, 4, 1, 2, 1, 1, 2, 3];

/// Requires the same elements from `run` as for the same operands in the three axes `merged`.
fn assert_matches_three_axes(merged: [usize; 3], run: fn(View<f32>, View<f32>) -> Outputs) {
    for storage in [Storage::RowMajor, Storage::Gapped, Storage::Transposed] {
        let (a, b) = (integers::<f32>(&SHAPE, storage, 1), integers::<f32>(&SHAPE, storage, 2));
        let [flat_a, flat_b] = [&a, &b].map(|x| x.view().eval().into_shape(merged).unwrap());
        let expected = run(flat_a.view(), flat_b.view()).unwrap();
        for (found, expected) in run(a.view(), b.view()).unwrap().iter().zip(expected) {
            assert_eq!(found.to_vec(), expected.to_vec());
            assert_eq!(found.rank(), if expected.rank() == 3 { 8 } else { expected.rank() });
        }
    }
}

#[test]
fn prelu_takes_eight_axes() {
    assert_matches_three_axes([2, 16, 3], |x, g| {
        let w = Tensor::from([0.5, 2.0, -1.0]);
        let (dx, dw) = nn::prelu_backward(g, x, &w)?;
        Ok(vec![nn::prelu(x, &w)?, dx, dw])
    });
}

#[test]
fn maxout_takes_eight_axes() {
    assert_matches_three_axes([2, 4, 12], |x, _| {
        let (y, winners) = nn::maxout(x, 2)?;
        Ok(vec![nn::maxout_backward(&y, &winners, 2)?, winners.cast::<f32>().eval(), y])
    });
}

#[test]
fn circular_conv_takes_eight_axes() {
    assert_matches_three_axes([2, 16, 3], |x, w| {
        let y = nn::circular_conv(x, w)?;
        let (dx, dw) = nn::circular_conv_backward(&y, x, w)?;
        Ok(vec![y, dx, dw])
    });
}
