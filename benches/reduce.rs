//! Reductions, scans and sorts of `f32`. `benches/reduce.py` runs these rows beside the peers.
//!
//! Each line is a row's name, its shape and the nanoseconds for one call.

mod support;

use std::hint::black_box;
use tensor_core::prelude::*;
use tensor_core::s;

type Matrix = Tensor<f32>;
type Row = (&'static str, &'static [[usize; 2]], fn(&Matrix, &Matrix));

const SQUARES: &[[usize; 2]] = &[[64, 64], [512, 512], [4096, 4096]];
const ALL: &[[usize; 2]] = &[[64, 64], [512, 512], [4096, 4096], [4096, 64], [100_000, 3]];
const ROWS: &[[usize; 2]] = &[[4096, 64], [512, 512]];

const TABLE: &[Row] = &[
    ("sq_dist", SQUARES, |a, b| _ = black_box((a - b).square().sum())),
    ("log_loss", &[[512, 512]], |a, b| _ = black_box(((a * b).exp() + 1.0).ln().sum())),
    ("row_sums", ALL, |a, _| _ = black_box(a.sum_axes([1]))),
    ("column_sums", ALL, |a, _| _ = black_box(a.sum_axes([0]))),
    ("middle_sums", &[[4096, 24], [4096, 64], [65_536, 64]], |a, _| {
        _ = black_box(a.reshape([a.shape()[0] / 8, 8, a.shape()[1]]).unwrap().sum_axes([1]))
    }),
    ("weighted_sums", &[[64, 64], [512, 512]], |a, b| {
        _ = black_box((a * b.slice(s![0]).exp()).sum_axes([1]))
    }),
    ("distances", &[[4096, 64]], |a, b| {
        let points = a.reshape([a.shape()[0], 1, a.shape()[1]]).unwrap();
        _ = black_box((points - b.slice(s![..8])).square().sum_axes([2]))
    }),
    ("row_max", ROWS, |a, _| _ = black_box(a.max_axes([1]))),
    ("row_argmax", ROWS, |a, _| _ = black_box(a.argmax_axis(1))),
    ("row_var", ROWS, |a, _| _ = black_box(a.var_axes([1]))),
    ("row_logsumexp", ROWS, |a, _| _ = black_box(a.logsumexp_axes([1]))),
    ("row_cumsum", &[[4096, 64], [512, 512], [1, 1_000_000]], |a, _| _ = black_box(a.cumsum(1))),
    ("row_top5", &[[4096, 64], [64, 50_000]], |a, _| _ = black_box(a.topk(5, 1))),
    ("row_top100", &[[64, 50_000]], |a, _| _ = black_box(a.topk(100, 1))),
    ("row_sort", &[[4096, 64], [512, 512], [1, 1_000_000]], |a, _| _ = black_box(a.sort(1))),
];

fn main() {
    for (name, shapes, call) in TABLE.iter().filter(|row| support::is_selected(row.0)) {
        for shape @ [rows, columns] in *shapes {
            let [a, b] = [1, 2].map(|seed| support::uniform(shape, -1.0, 1.0, seed));
            let time = support::nanoseconds(|| call(black_box(&a), black_box(&b)));
            println!("{name} {rows}x{columns} {time:.0}");
        }
    }
}
