//! Reductions that round nothing, and so may take long rows in any order.

use crate::isas::on_every_isa;
use crate::naive;
use tensor_core::prelude::*;
use tensor_core::{reduce, s};

/// Around whole pairs of passes, with a short last tile, and so long that a run ends within one call of the loop.
const WIDTHS: [usize; 9] = [1024, 1025, 1040, 1055, 1056, 1057, 1087, 17_500, 300_001];

#[test]
fn each_element_of_a_long_row_counts_once() {
    for width in WIDTHS {
        let values = Vec::from_iter(naive::noise(2 * width).iter().map(|x| (x * 60.0) as i32));
        let x = Tensor::from_vec([2, width], values.clone()).unwrap();
        let (bytes, shifts) = ((&x + 128).cast::<u8>().eval(), Tensor::from([[3], [-5]]));
        let totals = |term: &dyn Fn(usize, i32) -> i64| {
            [0, 1].map(|row| {
                values[row * width..][..width].iter().map(|&x| term(row, x)).sum::<i64>()
            })
        };
        let (sums, of_bytes) = (totals(&|_, x| x.into()), totals(&|_, x| (x + 128).into()));
        let above = totals(&|row, x| (x > [3, -5][row]).into());
        on_every_isa(|| {
            assert_eq!(x.sum_axes([1]).to_vec(), sums, "{width}");
            assert_eq!(bytes.sum(), of_bytes[0] + of_bytes[1], "{width}");
            assert_eq!(x.gt(&shifts).sum_axes([1]).to_vec(), above, "{width}");
        });
    }
}

#[test]
fn the_first_extreme_of_a_long_row_is_found_anywhere() {
    for width in WIDTHS {
        let ends = [1, 2, 16, 17, 32, 33, 63, 64, 65].map(|back| width - back);
        let places = [0, 15, 16, 31, 32, 64, width / 2].into_iter().chain(ends);
        for place in places.step_by(if width > 2000 { 5 } else { 1 }) {
            let mut x = Tensor::from_vec([2, width], naive::noise(2 * width)).unwrap();
            // Each has a later tie, in another lane or in the other run.
            for (row, extreme) in [9.0, f32::NAN].into_iter().enumerate() {
                for at in [place, place + 1, place + 16, place + 32] {
                    x[[row, at.min(width - 1)]] = extreme;
                }
            }
            let (place, last) = (place as i64, (place + 32).min(width - 1));
            on_every_isa(|| {
                assert_eq!(x.argmax_axis(1).to_vec(), [place; 2], "{width}");
                assert_eq!((-x.cast::<f64>()).argmin_axis(1).to_vec(), [place; 2], "{width}");
                assert_eq!(x.slice(s![0, ..;-1]).argmax(), width - 1 - last, "{width}");
                let (least, greatest) = (reduce::min(-&x), reduce::max(&x)).axes([1]);
                assert!(least[[0]] == -9.0 && greatest[[0]] == 9.0, "{width}");
                assert!(least[[1]].is_nan() && greatest[[1]].is_nan(), "{width}");
            });
        }
    }
}
