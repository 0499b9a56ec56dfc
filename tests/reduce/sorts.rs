//! Each way of sorting, on keys that leave it ties to settle.

use crate::naive;
use std::cmp::Ordering;
use tensor_core::prelude::*;
use tensor_core::{Isa, bf16, s, with_isa, with_threads};

fn random(i: usize) -> u64 {
    let mixed = (i as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9).rotate_left(23)
}

/// The bits of elements, by their position.
const PATTERNS: [fn(usize) -> u64; 7] = [
    random,
    // Few values, far apart.
    |i| random(random(i) as usize % 5),
    // Clusters that differ only in their last bits.
    |i| random(random(i) as usize % 3) ^ (random(i) >> 58),
    // Clusters within clusters, and an outlier now and then.
    |i| random(i) >> [0, 34, 34, 58, 58, 58, 58][i % 7],
    |i| i as u64 / 3,
    |i| 9000 - i as u64,
    |i| 9000 - i as u64 / 3,
];

/// NaN is highest, and the zeros are equal.
fn order<T: PartialOrd>(a: &T, b: &T) -> Ordering {
    let is_nan = |x: &T| x.partial_cmp(x).is_none();
    a.partial_cmp(b).unwrap_or(is_nan(a).cmp(&is_nan(b)))
}

fn check<T: Number>(from_bits: fn(u64) -> T, to_bits: fn(T) -> u64) {
    let shapes: [(&[usize], isize); 9] = [
        (&[5, 1], 1),
        (&[37, 3], 1),
        (&[3, 21, 7], 1),
        (&[17, 64], 1),
        (&[130, 5], 0),
        (&[6, 700], 1),
        (&[2, 40], 1),
        (&[3, 500], 1),
        (&[2100], 0),
    ];
    let mut isas = Vec::from_iter(Isa::available()).into_iter().cycle();
    for (shape, axis) in shapes {
        let len = shape[axis as usize];
        for (pattern, threads) in PATTERNS.into_iter().zip([1, 3].into_iter().cycle()) {
            let values = Vec::from_iter((0..shape.iter().product()).map(pattern).map(from_bits));
            let lines = naive::groups(&values, shape, &[axis]);
            let (x, isa) = (Tensor::from_vec(shape, values).unwrap(), isas.next().unwrap());
            for top in [None, Some(len.div_ceil(2)), Some(len.div_ceil(3)), Some(len.div_ceil(20))]
            {
                let run = || top.map_or_else(|| x.sort(axis), |k| x.topk(k, axis).unwrap());
                let (values, indices) = with_isa(isa, || with_threads(threads, run));
                let values = naive::groups(&values.to_vec(), values.shape(), &[axis]);
                let indices = naive::groups(&indices.to_vec(), indices.shape(), &[axis]);
                for (number, line) in lines.iter().enumerate() {
                    let mut want = Vec::from_iter(line.iter().zip(0..));
                    want.sort_by(
                        |a, b| if top.is_some() { order(b.0, a.0) } else { order(a.0, b.0) },
                    );
                    let want = want[..top.unwrap_or(len)].iter().map(|&(&x, i)| (to_bits(x), i));
                    let got =
                        values[number].iter().map(|&x| to_bits(x)).zip(indices[number].clone());
                    assert!(got.eq(want), "line {number} of {shape:?}, top {top:?}, on {isa}");
                }
            }
        }
    }
}

#[test]
fn floats_match_a_stable_sort() {
    check(|bits| f32::from_bits(bits as u32), |x| x.to_bits().into());
    check(f64::from_bits, f64::to_bits);
    check(|bits| bf16::from_bits(bits as u16), |x| x.to_bits().into());
}

#[test]
fn integers_match_a_stable_sort() {
    check(|bits| bits as i64, |x| x as u64);
    check(|bits| bits as i32, |x| x as u64);
    check(|bits| bits as u8, u64::from);
}

#[test]
fn long_lines_that_threads_share_match_a_stable_sort() {
    // Mostly one value, a period, and two ascending halves.
    let more: [fn(usize) -> u64; 3] =
        [|i| (i / 50_000 == 1).into(), |i| i as u64 % 31, |i| i as u64 % 100_000];
    for (number, pattern) in PATTERNS[..1].iter().chain(&more).enumerate() {
        let (len, lines, threads) = if number == 2 { (131_075, 2, 4) } else { (196_613, 1, 3) };
        let values = Vec::from_iter((0..len * lines).map(|i| pattern(i) as i64));
        let x = Tensor::from_vec([len, lines], values.clone()).unwrap();
        let (sorted, top) = with_threads(threads, || (x.sort(0), x.topk(len / 5 * 3, 0).unwrap()));
        for line in 0..lines {
            let column = |x: &Tensor<i64>| x.slice(s![.., line]).to_vec();
            let mut want = Vec::from_iter(values[line..].iter().step_by(lines).copied().zip(0..));
            want.sort();
            assert!(
                column(&sorted.0).into_iter().zip(column(&sorted.1)).eq(want.clone()),
                "{number}"
            );
            want.sort_by_key(|&(value, _)| std::cmp::Reverse(value));
            want.truncate(len / 5 * 3);
            assert!(column(&top.0).into_iter().zip(column(&top.1)).eq(want), "{number}");
        }
    }
}

#[test]
fn every_short_length_sorts() {
    for len in 1..=70 {
        let values = Vec::from_iter((0..20 * len).map(|i| random(i) as i32));
        let sorted = Tensor::from_vec([20, len], values.clone()).unwrap().sort(1).0.to_vec();
        let mut want = values;
        want.chunks_mut(len).for_each(<[i32]>::sort);
        assert_eq!(sorted, want, "{len}");
    }
}
