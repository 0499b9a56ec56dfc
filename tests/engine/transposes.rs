//! Transposed inputs and outputs, on each route that they can take.

use crate::layouts::fills_its_frame;
use tensor_core::prelude::*;
use tensor_core::{Isa, f16, for_each_tuning, with_isa, with_threads};

#[test]
fn transposes_cover_the_edges_that_each_size_of_square_leaves() {
    fn check<T: Element>(rows: usize, columns: usize, value: impl Fn(usize) -> T) {
        let x =
            Tensor::from_vec([columns, rows], (0..rows * columns).map(&value).collect()).unwrap();
        let expected =
            Vec::from_iter((0..x.len()).map(|i| value(i % columns * rows + i / columns)));
        for isa in Isa::available() {
            let mut turned = Tensor::zeros([rows, columns]);
            with_isa(isa, || turned.assign(x.t()));
            assert!(turned.into_vec() == expected, "{rows}x{columns} on {isa}");
        }
    }
    for rows in [4, 5, 7, 8, 16, 19, 21, 24, 47] {
        for columns in [2, 3, 4, 6, 9, 16, 24, 32, 45] {
            check(rows, columns, |i| i as i64);
            check(rows, columns, |i| i as f32);
            check(rows, columns, |i| f16::from_f32(i as f32));
            check(rows, columns, |i| (i % 251) as u8);
        }
    }
}

#[test]
fn light_formulas_turn_either_input_in_registers() {
    let check = |shape @ [rows, columns]: [usize; 2]| {
        let x = Tensor::<i32>::iota(rows * columns).into_shape([columns, rows]).unwrap();
        let (y, row) = (x.reshape(shape).unwrap(), Tensor::<i32>::iota(columns));
        let (turned, plain) = (|i, j| (j * rows + i) as i64, |i, j| (i * columns + j) as i64);
        let bytes = y.cast::<u8>().eval();
        fills_its_frame(shape, |o| o.assign(x.t()), turned);
        fills_its_frame(shape, |o| o.assign(x.t() - y), |i, j| turned(i, j) - plain(i, j));
        fills_its_frame(shape, |o| o.assign(&row - x.t()), |i, j| j as i64 - turned(i, j));
        fills_its_frame(shape, |o| o.assign(x.t() + x.t()), |i, j| 2 * turned(i, j));
        fills_its_frame(shape, |o| *o -= x.flip(0).t(), |i, j| 7 - turned(i, columns - 1 - j));
        fills_its_frame(
            shape,
            |o| o.assign(bytes.cast::<i32>() - x.t()),
            |i, j| plain(i, j) % 256 - turned(i, j),
        );
        fills_its_frame(
            shape,
            |o| o.assign(x.t().gt(y)),
            |i, j| i64::from(turned(i, j) > plain(i, j)),
        );
        let (wide, alike) = (x.cast::<i64>().eval(), y.cast::<f64>().eval());
        fills_its_frame(shape, |o| o.assign(wide.t()), turned);
        fills_its_frame(shape, |o| *o -= wide.t() + 1, |i, j| 6 - turned(i, j));
        fills_its_frame(
            shape,
            |o| o.assign(&alike - wide.t().cast::<f64>()),
            |i, j| plain(i, j) - turned(i, j),
        );
        fills_its_frame(
            shape,
            |o| o.assign(wide.t() - bytes.cast::<i64>()),
            |i, j| turned(i, j) - plain(i, j) % 256,
        );
        fills_its_frame(shape, |o| o.assign(wide.t().cast::<i32>()), turned);
        let two_outputs = |o: &mut ViewMut<i32>| {
            let mut other = Tensor::zeros(shape);
            tensor! { other = x.t(); o = other + 1; }
            assert!(other == x.t());
        };
        fills_its_frame(shape, two_outputs, |i, j| turned(i, j) + 1);
    };
    [
        [8, 16],
        [4, 8],
        [7, 32],
        [9, 17],
        [16, 15],
        [16, 16],
        [17, 31],
        [72, 48],
        [67, 45],
        [137, 32],
        [99, 70],
    ]
    .into_iter()
    .for_each(check);
    // Bands that threads share, whose last takes what is left or is whole.
    for_each_tuning(|| [[131, 530], [648, 112], [512, 112]].into_iter().for_each(check));
}

#[test]
fn stacks_of_transposed_matrices_match_a_plain_loop() {
    for shape @ [_, depth, rows, columns] in
        [[1, 3, 8, 8], [3, 2, 16, 24], [2, 5, 19, 33], [7, 9, 40, 48]]
    {
        let len = shape.iter().product();
        let x = Tensor::<i32>::iota(len).into_shape([shape[0], depth, columns, rows]).unwrap();
        let (turned, row) = (x.flip(1).permute([0, 1, 3, 2]), Tensor::<i32>::iota(columns));
        let expected = Vec::from_iter((0..len).map(|k| {
            let (matrix, i, j) = (k / (rows * columns), k / columns % rows, k % columns);
            let flipped = matrix / depth * depth + depth - 1 - matrix % depth;
            (2 * ((flipped * columns + j) * rows + i)) as i32 - j as i32
        }));
        for_each_tuning(|| {
            for (isa, threads) in Isa::available().zip([1, 3, 1]).chain([(Isa::current(), 3)]) {
                let mut y = Tensor::zeros(shape);
                with_isa(isa, || {
                    with_threads(threads, || {
                        y.assign(&row - turned);
                        y.update(|y| turned - y);
                    })
                });
                assert!(y.to_vec() == expected, "{shape:?} on {isa}");
                let (wide, mut z) = (x.cast::<i64>().eval(), y.cast::<i64>().eval());
                with_isa(isa, || with_threads(threads, || z -= wide.flip(1).permute([0, 1, 3, 2])));
                assert!(z.cast::<i32>().eval() == (&y - turned).eval(), "{shape:?} on {isa}");
            }
        });
    }
}

/// Runs two assignments and two updates from a transposed input. Each of a pair goes its own way.
fn check_consecutive_jobs(shape @ [rows, columns]: [usize; 2], isa: Isa, threads: usize) {
    let x = Tensor::<i32>::iota(rows * columns).into_shape([columns, rows]).unwrap();
    let [mut first, mut second] = [(); 2].map(|()| Tensor::zeros(shape));
    with_isa(isa, || {
        with_threads(threads, || {
            first.assign(x.t() + 1);
            second.assign(x.t() + 2);
            first += x.t();
            second += x.t();
        })
    });
    for (offset, y) in [(1, first), (2, second)] {
        let expected = (0..y.len()).map(|k| 2 * (k % columns * rows + k / columns) as i32 + offset);
        assert!(y.iter().copied().eq(expected), "{shape:?} on {isa}, {threads} threads");
    }
}

#[test]
fn consecutive_turned_jobs_compute_each_element_once_in_either_direction() {
    for shape in [[96, 80], [91, 83], [400, 208], [403, 211]] {
        for_each_tuning(|| {
            for (isa, threads) in Isa::available().zip([1, 3, 1]).chain([(Isa::current(), 3)]) {
                check_consecutive_jobs(shape, isa, threads);
            }
        });
    }
}

#[test]
fn transposes_in_the_shared_cache_compute_each_element_once() {
    // Rows that leave less than a pass after the last block, more, and nothing.
    for [rows, columns] in [[133, 1027], [700, 610], [520, 300], [129, 1024], [1500, 96]] {
        let x = Tensor::<i32>::iota(rows * columns).into_shape([columns, rows]).unwrap();
        let (row, column) = (Tensor::<i32>::iota(columns), Tensor::<i32>::iota(rows));
        let turned = |k: usize| (k % columns * rows + k / columns) as i32;
        for_each_tuning(|| {
            for threads in [1, 3] {
                let mut y = Tensor::zeros([rows, columns]);
                with_threads(threads, || {
                    y.assign(x.t() * 2 + &row);
                    y += x.t();
                });
                let expected = (0..x.len()).map(|k| 3 * turned(k) + (k % columns) as i32);
                assert!(y.iter().copied().eq(expected), "{rows}x{columns}");
                with_threads(threads, || y.assign(x.flip(1).t() - column.unsqueeze(1)));
                let expected =
                    (0..x.len()).map(|k| turned(k) + (rows - 1) as i32 - 3 * (k / columns) as i32);
                assert!(y.iter().copied().eq(expected), "{rows}x{columns}, flipped");
            }
        });
    }
}

#[test]
fn wide_matrices_compute_each_block_of_columns_once() {
    // The last is large enough to be prefetched.
    for shape in [[24, 5640], [27, 3001], [136, 2568], [131, 1601], [40, 64_008]] {
        check_consecutive_jobs(shape, Isa::current(), 1);
        check_consecutive_jobs(shape, Isa::current(), 3);
    }
}

#[test]
fn a_transposed_output_takes_inputs_of_either_order_and_broadcasts() {
    for shape @ [rows, columns] in
        [[3, 2], [1, 9], [9, 1], [16, 24], [33, 17], [70, 41], [400, 333]]
    {
        let x = Tensor::<i32>::iota(rows * columns).into_shape(shape).unwrap();
        let (alike, row) = (x.t().eval(), Tensor::<i32>::iota(columns));
        let column = Tensor::<i32>::iota(rows).into_shape([rows, 1]).unwrap();
        // The frame's rows are the job's columns.
        let (turned, at) = ([columns, rows], |j: usize, i: usize| (i * columns + j) as i64);
        fills_its_frame(turned, |o| o.t_mut().assign(&x), at);
        fills_its_frame(turned, |o| o.t_mut().assign(alike.t() * 3 - &x), |j, i| 2 * at(j, i));
        let update = |o: &mut ViewMut<i32>| o.t_mut().update(|o| o + &row * 1000 - &column);
        fills_its_frame(turned, update, |j, i| 7 + 1000 * j as i64 - i as i64);
    }
}
