//! Matrices whose rows are not whole passes, against a plain loop.

use crate::isas::on_every_isa;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tensor_core::prelude::*;
use tensor_core::{Isa, f16, for_each_tuning, s, with_isa, with_threads};

/// Lends `work` a matrix that starts `offset` elements into its memory, and checks all of that.
fn writes<T: Element>(
    [rows, columns]: [usize; 2],
    offset: usize,
    old: T,
    work: impl FnOnce(&mut ViewMut<T>),
    expected: impl Fn(usize, usize) -> T,
) {
    let len = rows * columns;
    let mut memory = Tensor::full([offset + len + 70], old);
    work(&mut memory.slice_mut(s![offset..offset + len]).reshape_mut([rows, columns]).unwrap());
    for (k, &found) in memory.as_slice().unwrap().iter().enumerate() {
        let at = k.wrapping_sub(offset);
        let wanted = if at < len { expected(at / columns, at % columns) } else { old };
        assert!(found == wanted, "{rows}x{columns} from {offset}: element {k}");
    }
}

/// Calls a generic check with a maker of elements of each size, on every instruction set.
macro_rules! for_every_size {
    ($check:ident) => {
        on_every_isa(|| {
            $check(|k| k as u8);
            $check(|k| f16::from_f32(k as f32));
            $check(|k| k as i32 * 0x0001_0203);
            $check(|k| k as i64 * 0x0001_0203_0405_0607);
        })
    };
}

fn copies_agree<T: Element>(value: impl Fn(usize) -> T) {
    for columns in 2..=82 / size_of::<T>() + 1 {
        for rows in [64 / size_of::<T>(), 64 / size_of::<T>() + 1, 97, 211] {
            let (shape, old) = ([rows, columns], value(0));
            let at = |i: usize, j: usize| value(1 + (i * columns + j) % 250);
            let x = Tensor::from_vec(shape, Vec::from_iter((0..rows * columns).map(|k| at(0, k))))
                .unwrap();
            let column = x.reshape([rows * columns, 1]).unwrap().slice(s![..rows]);
            writes(shape, 1, old, |y| y.assign(column), |i, _| at(0, i));
            let (bottom, right) = (rows - 1, columns - 1);
            if columns * size_of::<T>() <= 17 {
                writes(shape, 1, old, |y| y.assign(x.flip(0)), |i, j| at(bottom - i, j));
                writes(shape, 0, old, |y| y.assign(x.flip(1)), |i, j| at(i, right - j));
            }
        }
    }
}

#[test]
fn columns_and_flips_fill_narrow_rows_of_every_size() {
    for_every_size!(copies_agree);
}

fn steps_agree<T: Element>(value: impl Fn(usize) -> T) {
    for step in 2..=24 / size_of::<T>() + 1 {
        for [rows, columns] in [[1, 8], [3, 9], [2, 32], [1, 67]] {
            let (shape, old) = ([rows, columns * step + 1], value(0));
            let at = |i: usize, j: usize| value(1 + (i * shape[1] + j) % 250);
            let x = Vec::from_iter((0..rows * shape[1]).map(|k| at(0, k)));
            let x = Tensor::from_vec(shape, x).unwrap();
            let (stepped, left) = (s![.., 1..;step as isize], x.slice(s![.., ..columns]));
            let gathered = |i, j| at(i, 1 + j * step);
            writes([rows, columns], 1, old, |y| y.assign(x.slice(stepped)), gathered);
            let scattered = |i, j: usize| if j % step == 1 { at(i, j / step) } else { old };
            writes(shape, 1, old, |y| y.slice_mut(stepped).assign(left), scattered);
        }
    }
}

#[test]
fn stepped_rows_of_every_size_are_copied_without_their_gaps() {
    for_every_size!(steps_agree);
}

fn channels_agree<T: Element>(value: impl Fn(usize) -> T) {
    for (pitch, rows) in [(2, 65), (3, 700), (4, 601), (5, 300), (9, 601)] {
        let at = |i: usize, j: usize| value(1 + (i * pitch + j) % 250);
        let x = Vec::from_iter((0..rows * pitch).map(|k| at(0, k)));
        let (x, old, last) = (Tensor::from_vec([rows, pitch], x).unwrap(), value(0), pitch - 1);
        let (tail, evens) = (x.slice(s![.., 1..]), x.slice(s![.., ..;2]));
        for (view, row, column) in [
            (x.slice(s![.., last..]), 1, [last, 0]),
            (x.slice(s![.., ..1]).flip(0), -1, [0, 0]),
            (x.slice(s![.., last..]).broadcast_to([rows, 3]), 1, [last, 0]),
            (tail, 1, [1, 1]),
            (tail.flip(0).flip(1), -1, [last, usize::MAX]),
            (evens.flip(0), -1, [0, 2]),
        ] {
            let picked = |i: usize, j: usize| {
                at(
                    if row > 0 { i } else { rows - 1 - i },
                    column[0].wrapping_add(j.wrapping_mul(column[1])),
                )
            };
            writes(view.dims().unwrap(), 1, old, |y| y.assign(view), picked);
        }
    }
}

#[test]
fn some_channels_of_many_pixels_are_packed() {
    for_every_size!(channels_agree);
}

#[test]
fn outputs_that_take_turns_in_a_row_are_written_together_or_apart() {
    on_every_isa(|| {
        let x = Tensor::<i32>::iota(5000).into_shape([5000, 1]).unwrap();
        for (width, is_swapped) in [(2, false), (2, true), (3, false), (3, true), (4, false)] {
            let work = |all: &mut ViewMut<i32>| {
                let (mut a, rest) = all.view_mut().split_at(1, 1).unwrap();
                let (mut b, rest) = rest.split_at(1, 1).unwrap();
                if is_swapped {
                    tensor! { b += 2 * x; a += x; }
                } else if width > 2 {
                    let mut c = rest.into_slice_mut(s![.., ..1]);
                    tensor! { a += x; b += 2 * x; c += 3 * x; }
                } else {
                    tensor! { a += x; b += 2 * x; }
                }
            };
            let written = if is_swapped { 2 } else { width.min(3) };
            let expected = |i: usize, j: usize| 7 + (usize::from(j < written) * (j + 1) * i) as i32;
            writes([5000, width], 3, 7, work, expected);
        }
    })
}

fn sums_agree(shape @ [rows, columns]: [usize; 2], offset: usize) {
    let x = Tensor::<i64>::iota(rows * columns).into_shape(shape).unwrap();
    let (row, column) = (Tensor::<i32>::iota(columns), Tensor::<i32>::iota(rows));
    let (wide_row, column) = (row.cast::<i64>().eval(), column.unsqueeze(1));
    let number = |i: usize, j: usize| (i * columns + j) as i64;
    let twice = &wide_row * &wide_row;
    writes(shape, offset, -1, |y| y.assign(&x + twice), |i, j| number(i, j) + (j * j) as i64);
    let update = |y: &mut ViewMut<i32>| y.update(|y| y + column * 7 - row.flip(0));
    writes(shape, offset, 5, update, |i, j| (5 + 7 * i + j + 1) as i32 - columns as i32);
    let scaled = |y: &mut ViewMut<i64>| y.assign(&x * column.cast::<i64>());
    writes(shape, offset, -1, scaled, |i, j| number(i, j) * i as i64);
}

#[test]
fn repeated_rows_and_columns_meet_their_elements_wherever_the_destination_starts() {
    let shapes =
        [[1500, 3], [700, 10], [5, 37], [300, 47], [9, 131], [70, 250], [11, 1001], [50, 3210]];
    on_every_isa(|| {
        for (offset, shape) in shapes.into_iter().enumerate() {
            with_threads(1, || sums_agree(shape, 0));
            with_threads(3, || sums_agree(shape, 1 + 2 * offset));
        }
    });
}

/// Operands that are the same for a row, a column or a matrix, in stacks of two outer axes.
fn stacks_agree(shape @ [_, depth, rows, columns]: [usize; 4], offset: usize) {
    let numbered =
        |shape: [usize; 4]| Tensor::<i64>::iota(shape.iter().product()).into_shape(shape).unwrap();
    let (x, flat) = (numbered(shape), [shape[0] * depth * rows, columns]);
    let (row, column) = (numbered([shape[0], 1, 1, columns]), numbered([1, depth, rows, 1]));
    let matrix = numbered([1, depth, rows, columns]);
    let number = |i: usize, j: usize| (i * columns + j) as i64;
    let work = |y: &mut ViewMut<i64>| {
        let mut y = y.reshape_mut(shape).unwrap();
        y.assign(&x + &row * 1000);
        y += &matrix - &row;
    };
    let expected =
        |i, j| number(i, j) + 999 * number(i / (depth * rows), j) + number(i % (depth * rows), j);
    writes(flat, offset, -1, work, expected);
    let work = |y: &mut ViewMut<i64>| y.reshape_mut(shape).unwrap().assign(&row * &column);
    writes(flat, offset, -1, work, |i, j| {
        number(i / (depth * rows), j) * (i % (depth * rows)) as i64
    });
}

#[test]
fn each_matrix_of_a_stack_has_its_own_rows_and_columns() {
    let shapes = [[3, 2, 701, 3], [2, 3, 230, 10], [4, 1, 49, 101], [2, 2, 215, 77]];
    on_every_isa(|| {
        for (offset, shape) in shapes.into_iter().enumerate() {
            with_threads(1, || stacks_agree(shape, 0));
            with_threads(3, || stacks_agree(shape, 1 + 2 * offset));
        }
    });
    stacks_agree([67, 8, 77, 77], 1);
}

#[test]
fn ragged_rows_larger_than_the_cache_are_written_whole() {
    let mut cases = [([900_001, 3], 1), ([2_700, 1_001], 0), ([840, 3_210], 5)].into_iter().cycle();
    for_each_tuning(|| {
        let (shape, offset) = cases.next().unwrap();
        sums_agree(shape, offset);
    });
}

#[test]
fn long_rows_with_gaps_larger_than_the_cache_are_written_whole() {
    // Rows that start at any place in a cache line, and all at the same one.
    let mut pitches = [2_109, 2_112, 2_120].into_iter().cycle();
    for_each_tuning(|| {
        let ([rows, columns], pitch) = ([1_300, 2_101], pitches.next().unwrap());
        let x = Tensor::<i64>::iota(rows * columns).into_shape([rows, columns]).unwrap();
        let work = |y: &mut ViewMut<i64>| {
            let mut y = y.slice_mut(s![.., ..columns]);
            y.assign(&x * 2);
            y += &x;
        };
        let expected = |i, j| if j < columns { 3 * (i * columns + j) as i64 } else { -1 };
        writes([rows, pitch], 3, -1, work, expected);
    });
}

#[test]
fn outputs_of_different_sizes_and_alignments_share_a_loop() {
    let shape @ [rows, columns] = [400_003, 10];
    let x = Tensor::<i64>::iota(rows * columns).into_shape(shape).unwrap();
    let row = Tensor::<i64>::iota(columns);
    for offset in [0, 3] {
        let both = |first: &mut ViewMut<i64>| {
            let work =
                |low: &mut ViewMut<u8>| tensor! { *first = x - row; *low = (x + row) as u8; };
            writes(shape, offset, 9, work, |i, j| (i * columns + 2 * j) as u8);
        };
        writes(shape, 0, -1, both, |i, _| (i * columns) as i64);
    }
}

#[test]
fn a_closure_sees_each_element_of_ragged_rows_once() {
    let (row, calls) = (Tensor::<i32>::iota(10), AtomicUsize::new(0));
    let counted = |value: i32| {
        calls.fetch_add(1, Relaxed);
        value + 1
    };
    writes([1001, 10], 3, -1, |y| y.assign(row.map(counted)), |_, j| j as i32 + 1);
    assert_eq!(calls.into_inner(), 10_010);
}

/// Rows with gaps between them, so that each has a ragged end of its own.
fn ends_agree([rows, columns]: [usize; 2]) {
    let (shape, inside) = ([rows, columns + 3], s![.., 1..-2]);
    let x = Tensor::<i32>::iota(rows * columns).into_shape([rows, columns]).unwrap();
    let at = |i: usize, j: usize| (1..=columns).contains(&j).then(|| i * columns + j - 1);

    let update = |y: &mut ViewMut<u8>| {
        let (mut y, bytes) = (y.slice_mut(inside), x.cast::<u8>().eval());
        y += &bytes;
    };
    writes(shape, 1, 5, update, |i, j| at(i, j).map_or(5, |k| (k + 5) as u8));

    let update = |y: &mut ViewMut<f16>| {
        y.slice_mut(inside).update(|y| (y + (&x % 100).cast::<f16>()).square().sqrt())
    };
    let expected = |i, j| f16::from_f32(at(i, j).map_or(0, |k| k % 100) as f32 + 5.0);
    writes(shape, 1, f16::from_f32(5.0), update, expected);

    // The second output is not read, but depends on one that is.
    let both = |first: &mut ViewMut<i64>| {
        let work = |second: &mut ViewMut<bool>| {
            let (mut first, mut second) = (first.slice_mut(inside), second.slice_mut(inside));
            tensor! { second = first == 5; first = first * 2 + x as i64; }
        };
        writes(shape, 3, false, work, |i, j| at(i, j).is_some());
    };
    writes(shape, 0, 5, both, |i, j| at(i, j).map_or(5, |k| k as i64 + 10));

    let calls = AtomicUsize::new(0);
    let counted = |value: i32| {
        calls.fetch_add(1, Relaxed);
        value + 1
    };
    let work = |y: &mut ViewMut<i32>| y.slice_mut(inside).assign(x.map(counted));
    writes(shape, 2, -1, work, |i, j| at(i, j).map_or(-1, |k| k as i32 + 1));
    assert!(x.map(counted).eval() == (&x + 1).eval());
    assert_eq!(calls.into_inner(), 2 * x.len());
}

#[test]
fn the_overlap_at_the_end_of_a_row_is_updated_once() {
    on_every_isa(|| {
        for columns in [9, 17, 31, 33, 63, 65, 100, 129, 255, 513, 2115] {
            [[1, columns], [5, columns]].into_iter().for_each(ends_agree);
        }
        with_threads(3, || [[400, 199], [3, 30_001]].into_iter().for_each(ends_agree));
    });
}

/// The window of a wider matrix, whose other elements must stay.
fn narrow_windows_agree<T: Element>(value: impl Fn(usize) -> T) {
    for (rows, columns) in [1, 3, 5, 40].into_iter().flat_map(|r| (1..=17).map(move |c| (r, c))) {
        let (pitch, old) = (columns + 2, value(0));
        let values = Vec::from_iter((1..=rows * pitch).map(|k| value(1 + k % 250)));
        let x = Tensor::from_vec([rows, pitch], values.clone()).unwrap();
        let truths = Vec::from_iter((0..rows * pitch).map(|k| k % 3 == 0));
        let mask = Tensor::from_vec([rows, pitch], truths.clone()).unwrap();
        let (window, column) = (x.slice(s![.., 2..]), x.slice(s![.., ..1]));
        for mask_columns in [1, columns] {
            let chosen = mask.slice(s![.., ..mask_columns]).condition(column, window);
            let expected = |i: usize, j: usize| match j.checked_sub(1).filter(|&j| j < columns) {
                Some(j) if truths[i * pitch + j % mask_columns] => values[i * pitch],
                Some(j) => values[i * pitch + 2 + j],
                None => old,
            };
            let write = |y: &mut ViewMut<T>| y.slice_mut(s![.., 1..=columns]).assign(chosen);
            writes([rows, pitch], 1, old, write, expected);
        }
    }
}

#[test]
fn rows_of_one_register_leave_their_gaps() {
    for_every_size!(narrow_windows_agree);
}

#[test]
fn a_few_elements_of_a_long_formula_are_updated_once() {
    on_every_isa(|| {
        for len in 1..70 {
            let x = Tensor::from_vec([len], Vec::from_iter((0..len).map(|k| k as f32))).unwrap();
            let update =
                |y: &mut ViewMut<f32>| tensor!(y = (y + x).sqrt() / 3.0 / (x + 1.0).sqrt());
            let expected = |_, j: usize| (2.0 + j as f32).sqrt() / 3.0 / (j as f32 + 1.0).sqrt();
            writes([1, len], 3, 2.0, update, expected);
        }
    });
}

#[test]
fn threads_share_rows_of_one_register() {
    let x = Tensor::<i32>::iota(300_000).into_shape([30_000, 10]).unwrap();
    let column = Tensor::<i32>::iota(30_000).into_shape([30_000, 1]).unwrap();
    let write = |y: &mut ViewMut<i32>| with_threads(3, || y.assign(x.flip(0) - &column));
    writes([30_000, 10], 1, 7, write, |i, j| ((29_999 - i) * 10 + j) as i32 - i as i32);
}

#[test]
fn light_formulas_spread_a_column_over_rows_of_every_narrow_width() {
    fn check<T: Number>(shape @ [rows, columns]: [usize; 2]) {
        let x = Tensor::<T>::iota(rows * columns).into_shape(shape).unwrap();
        let column = Tensor::<T>::iota(rows).into_shape([rows, 1]).unwrap();
        let is = |y: &Tensor<T>, formula: fn(i64, i64) -> i64| {
            let expected = (0..x.len()).map(|k| formula(k as i64, (k / columns) as i64));
            assert!(y.cast::<i64>().eval().iter().copied().eq(expected), "{shape:?}");
        };
        for (isa, threads) in Isa::available().zip([1, 3, 1]) {
            let [mut y, mut z] = [(); 2].map(|()| Tensor::zeros(shape));
            with_isa(isa, || {
                with_threads(threads, || {
                    y.assign(&column - &x);
                    is(&y, |k, row| row - k);
                    y.assign(&x - &column);
                    y -= &column;
                    is(&y, |k, row| k - 2 * row);
                    tensor! { y = column; z = z - column; }
                    is(&y, |_, row| row);
                    is(&z, |_, row| -row);
                    is(&x.gt(&column).eval().cast::<T>().eval(), |k, row| (k > row).into());
                    y.assign(&column);
                    is(&y, |_, row| row);
                })
            });
        }
    }
    for columns in (2..=18).chain([31, 33, 63, 64]) {
        check::<f32>([2100 / columns + 64, columns]);
        check::<i64>([2100 / columns + 64, columns]);
    }
    check::<i32>([40_003, 7]);
}
