//! Integer division, which vectors do by way of floats, against Rust's.

use crate::isas::on_every_isa;
use tensor_core::prelude::*;
use tensor_core::s;

macro_rules! check {
    ($T:ty, $pairs:expr) => {{
        let (a, b): (Vec<$T>, Vec<$T>) = $pairs.unzip();
        let (x, y) = (Tensor::from(a.clone()), Tensor::from(b.clone()));
        on_every_isa(|| {
            let (quotients, rests) = ((&x / &y).eval().to_vec(), (&x % &y).eval().to_vec());
            for (k, (&a, &b)) in a.iter().zip(&b).enumerate() {
                let want = if b == 0 { (0, 0) } else { (a.wrapping_div(b), a.wrapping_rem(b)) };
                assert_eq!((quotients[k], rests[k]), want, "{a} by {b}");
            }
        });
    }};
}

/// Multiples of divisors of every size, and their neighbours, up to the ends of the type.
fn near_multiples(bits: u32, rounds: usize) -> impl Iterator<Item = (i64, i64)> {
    let mut state = 1u64;
    let mut random = move |bits: u32| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state ^ state >> 31) as i64 >> (64 - bits)
    };
    let highest = i64::MAX >> (64 - bits);
    (1..=bits).cycle().take(bits as usize * rounds).flat_map(move |size| {
        let power = 1i64 << (size - 1);
        let divisors = [random(size), power, power.wrapping_sub(1), power.wrapping_neg()];
        let targets = [random(bits), random(size.max(bits - size)), highest, !highest];
        divisors.into_iter().flat_map(move |b| {
            let multiples = targets.map(|a| a - a.checked_rem(b).unwrap_or(0));
            multiples.into_iter().flat_map(move |a| [-1, 0, 1].map(|k| (a.wrapping_add(k), b)))
        })
    })
}

fn check_wide(rounds: usize) {
    check!(i64, near_multiples(64, rounds));
    // A register whose dividends are all within 51 bits takes a shortcut.
    for bits in [12, 51, 52] {
        check!(i64, near_multiples(bits, rounds));
    }
    check!(i64, near_multiples(64, rounds).map(|(a, b)| (a >> 13, b)));
    check!(i32, near_multiples(32, rounds).map(|(a, b)| (a as i32, b as i32)));
}

#[test]
fn quotients_next_to_a_whole_number_are_exact() {
    check_wide(8);
}

/// A register whose divisors are all powers of two, or 0, shifts. The least integer has one bit too.
#[test]
fn powers_of_two_round_toward_zero() {
    let pairs = |bits: u32| {
        let (highest, dividends) = (i64::MAX >> (64 - bits), near_multiples(bits, 1).step_by(47));
        let dividends = Vec::from_iter(dividends.map(|pair| pair.0).chain([highest, !highest, -1]));
        let divisors = (0..bits - 1).map(|k| 1 << k).chain([0, !highest, 1]);
        divisors.flat_map(move |b| dividends.clone().into_iter().map(move |a| (a, b)))
    };
    check!(i64, pairs(64));
    check!(i32, pairs(32).map(|(a, b)| (a as i32, b as i32)));
}

#[test]
#[ignore = "a long sweep"]
fn many_more_quotients_are_exact() {
    check_wide(20_000);
}

#[test]
fn every_pair_of_bytes_divides_exactly() {
    check!(u8, (0..=255).flat_map(|a| (0..=255).map(move |b| (a, b))));
}

#[test]
fn bytes_divide_exactly_by_literals() {
    let (x, wide) = (Tensor::from(Vec::from_iter(0..=255u8)), 0..=255i32);
    on_every_isa(|| {
        assert!(
            tensor!(x / 3 + x % 10).eval().iter().copied().eq((0..=255).map(|x| x / 3 + x % 10))
        );
        assert!(tensor!(x / 0 + x % 0).eval().iter().all(|&x| x == 0));
        let signed = tensor!(((x as i32 - 99) * 300 / 7 % -11) as u8).eval();
        assert!(signed.iter().copied().eq(wide.clone().map(|x| ((x - 99) * 300 / 7 % -11) as u8)));
    });
}

/// Quotients of a column would leave the loop of any other type.
#[test]
fn a_long_formula_of_bytes_divides_a_column() {
    let x =
        (&Tensor::<i32>::iota(90_000) % 251).cast::<u8>().eval().into_shape([300, 300]).unwrap();
    let column = x.slice(s![.., ..1]).eval();
    let scalar = |k: usize| {
        let (x, c) = (k % 251, k / 300 * 300 % 251);
        (x % 7 + x % 9 + c / 3 / 2 / 5 + c / 11) as u8
    };
    on_every_isa(|| {
        let sum = tensor!(x % 7 + x % 9 + column / 3 / 2 / 5 + column / 11);
        assert!(sum.eval().iter().copied().eq((0..x.len()).map(scalar)));
        assert_eq!(Some(sum.max()), (0..x.len()).map(scalar).max());
    });
}
