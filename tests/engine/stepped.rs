//! Operands whose elements are a few apart: alone, or taking turns to fill each row.

use crate::isas::on_every_isa;
use tensor_core::prelude::*;
use tensor_core::{f16, for_each_tuning, s, with_threads};

/// Numbers of points, as rows and columns: from one element to several tiles for each thread.
const SHAPES: [[usize; 2]; 8] =
    [[1, 1], [1, 7], [3, 5], [1, 200], [1, 3001], [40, 70], [900, 5], [3, 30_000]];

fn value(row: usize, column: usize, part: usize) -> i64 {
    ((row * 5 + column * 3 + part * part) % 11) as i64
}

/// Points of `width` parts. A spare column keeps the rows apart.
fn points<T: Number>(
    [rows, columns]: [usize; 2],
    width: usize,
    at: impl Fn(usize, usize, usize) -> i64,
) -> Tensor<T> {
    let places =
        (0..rows).flat_map(|i| (0..=columns).flat_map(move |j| (0..width).map(move |k| (i, j, k))));
    let values = places.map(|(i, j, k)| if j < columns { at(i, j, k) } else { 99 });
    Tensor::from_vec([rows, columns + 1, width], values.collect()).unwrap().cast::<T>().eval()
}

/// Runs `work` on the three first parts of some points, and compares all the parts with `scalar`. That is given
/// the old ones and those of the inputs.
fn agrees<T: Number>(
    width: usize,
    work: impl Fn([ViewMut<T>; 3], &[View<T>]),
    scalar: impl Fn(&mut [i64], &[i64]),
) {
    for shape in SHAPES {
        let expected = points::<T>(shape, width, |i, j, k| {
            let [mut old, inputs] =
                [7, 0].map(|shift| [0, 1, 2, 3, 4].map(|k| value(i, j + shift, k)));
            scalar(&mut old, &inputs);
            old[k]
        });
        let (x, old) = (
            points::<T>(shape, width, value),
            points::<T>(shape, width, |i, j, k| value(i, j + 7, k)),
        );
        let inputs = Vec::from_iter((0..width).map(|k| x.slice(s![.., ..-1, k..=k])));
        on_every_isa(|| {
            for threads in [1, 3] {
                let mut y = old.clone();
                let (first, rest) = y.slice_mut(s![.., ..-1, ..3]).split_at(2, 1).unwrap();
                let (second, third) = rest.split_at(2, 1).unwrap();
                with_threads(threads, || work([first, second, third], &inputs));
                assert!(y == expected, "{shape:?} of {width}, on {threads} threads");
            }
        });
    }
}

#[test]
fn one_part_is_written_and_the_others_are_left() {
    fn check<T: Number>(width: usize) {
        agrees::<T>(width, |[_, mut b, _], x| b.assign(x[2]), |y, x| y[1] = x[2]);
        agrees::<T>(width, |[.., mut c], x| c += x[0] * x[1], |y, x| y[2] += x[0] * x[1]);
    }
    for width in [3, 5] {
        check::<f32>(width);
        check::<f64>(width);
        check::<u8>(width);
    }
}

/// The maximum keeps a formula from the portable loop.
#[test]
fn parts_are_read_and_written_together_in_any_order() {
    fn check<T: Number>(width: usize) {
        agrees::<T>(
            width,
            |[mut a, mut b, mut c], x| {
                let (p, q, r, last) = (x[0], x[1], x[2], x[width - 1]);
                tensor! { c += r.maximum(q); a += last * p; b += q + a; }
            },
            |y, x| {
                y[2] += x[2].max(x[1]);
                y[0] += x[width - 1] * x[0];
                y[1] += x[1] + y[0];
            },
        );
        agrees::<T>(
            width,
            |[mut a, mut b, mut c], x| {
                let (p, q, r) = (x[0], x[1], x[2]);
                tensor! { b = p.maximum(r); a += r; c = q; }
            },
            |y, x| (y[1], y[0], y[2]) = (x[0].max(x[2]), y[0] + x[2], x[1]),
        );
    }
    for width in [3, 4] {
        check::<f32>(width);
        check::<i64>(width);
        check::<u8>(width);
    }
}

/// Each input could start a group, or end one.
#[test]
fn windows_that_overlap_are_not_taken_for_a_group() {
    let x = (&Tensor::<i32>::iota(30_003) % 251).cast::<u8>().eval();
    for step in [2, 3] {
        let [a, b, c, d] = [0, 1, 2, 3].map(|k| x.slice(s![k..k + 30_000; step]));
        let at = |i: usize| (i % 251) as u8;
        let expected = Vec::from_iter(
            (0..30_000).step_by(step).map(|i| at(i).max(at(i + 1)) ^ (at(i + 2) & at(i + 3))),
        );
        on_every_isa(|| assert_eq!((a.maximum(b) ^ (c & d)).eval().to_vec(), expected));
    }
}

#[test]
fn a_group_of_the_highest_rank_has_no_axis_to_spare() {
    let x = Tensor::<i32>::iota(3usize.pow(7) * 16).into_shape([3, 3, 3, 3, 3, 3, 3, 16]).unwrap();
    let [a, b] = [0, 1].map(|k| x.slice(s![..2, ..2, ..2, ..2, ..2, ..2, .., k..-2; 2]).flip(6));
    let expected = Vec::from_iter(a.iter().zip(b.iter()).map(|(&a, &b)| 3 * a + b.max(9)));
    on_every_isa(|| assert_eq!((a * 3 + b.maximum(9)).eval().to_vec(), expected));
}

#[test]
fn a_flipped_output_may_follow_a_stepped_one() {
    let x = Tensor::<i32>::iota(100_000);
    let (mut stepped, mut flipped) = (Tensor::<i32>::zeros([x.len(), 3]), x.zeros_like());
    with_threads(1, || {
        let (mut a, mut b) = (stepped.slice_mut(s![.., 1]), flipped.flip_mut(0));
        tensor! { a += x; b = x; }
    });
    assert!(stepped.slice(s![.., 1]) == x && flipped.flip(0) == x);
}

/// Copies between the first parts of points and their planes, in a stack whose layers have gaps between them.
fn planes_agree<T: Element>(value: impl Fn(usize) -> T) {
    for (parts, planes) in (2..=4).flat_map(|parts| (1..=parts).map(move |planes| (parts, planes)))
    {
        for [layers, len] in [[1, 15], [1, 16], [1, 64], [1, 65], [1, 700], [3, 31], [5, 130]] {
            let filled = |shape: [usize; 3], at: &dyn Fn([usize; 3]) -> usize| {
                let [_, rows, columns] = shape;
                let index = |k: usize| [k / columns / rows, k / columns % rows, k % columns];
                let values = (0..layers * rows * columns).map(|k| value(at(index(k))));
                Tensor::from_vec(shape, values.collect()).unwrap()
            };
            let number = |layer, point, part| match point < len && part < planes {
                true => 1 + (layer * 31 + point * 5 + part) % 250,
                false => 0,
            };
            let woven = filled([layers, len + 1, parts], &|[i, j, k]| number(i, j, k));
            let planar = filled([layers, parts, len + 1], &|[i, k, j]| number(i, j, k));
            let (of_points, of_planes) = (s![.., ..len, ..planes], s![.., ..planes, ..len]);
            on_every_isa(|| {
                let [mut points, mut rows] =
                    [&woven, &planar].map(|x| Tensor::full(x.shape(), value(0)));
                points.slice_mut(of_points).assign(planar.slice(of_planes).permute([0, 2, 1]));
                rows.slice_mut(of_planes).assign(woven.slice(of_points).permute([0, 2, 1]));
                assert!(points == woven && rows == planar, "{planes} of {parts}, {layers}x{len}");
            });
        }
    }
}

#[test]
fn points_and_planes_of_every_size_are_copied_to_each_other() {
    planes_agree(|k| k as u8);
    planes_agree(|k| f16::from_f32(k as f32));
    planes_agree(|k| k as i32 * 0x0001_0203);
    planes_agree(|k| k as i64 * 0x0001_0203_0405_0607);
}

/// The largest is beyond the caches. Operands of two sizes share each block, with one that is adjacent.
#[test]
fn one_long_row_of_points_is_updated_in_blocks() {
    let far = if cfg!(debug_assertions) { 9001 } else { 2_000_001 };
    for len in [512, 513, 1000, 4099, far] {
        let numbers = |parts: usize| (&Tensor::<i32>::iota(len * parts) % 97).eval();
        let (pixels, weights) = (numbers(4).cast::<u8>().eval(), numbers(1));
        let old = numbers(3).into_shape([len, 3]).unwrap();
        let expected = Vec::from_iter((0..len).flat_map(|i| {
            let at = |parts: usize, k: usize| ((i * parts + k) % 97) as i32;
            [at(3, 0), at(3, 1) + at(4, 2) * at(1, 0), at(3, 2) + at(4, 0).max(at(4, 1))]
        }));
        let [r, g, b] = [0, 1, 2].map(|k| pixels.slice(s![k..; 4]).reshape([len, 1]).unwrap());
        let weights = weights.reshape([len, 1]).unwrap();
        for_each_tuning(|| {
            on_every_isa(|| {
                let mut points = old.clone();
                let (mut y, mut z) = points.slice_mut(s![.., 1..]).split_at(1, 1).unwrap();
                tensor! { y += b as i32 * weights; z += r.maximum(g) as i32; }
                assert!(points.as_slice().unwrap() == expected, "{len} points");
            });
        });
    }
}
