//! All 64 casts, against Rust's `as` and, for the half types, against exact rounding.

use crate::exact;
use crate::harness::{Column, Kernel, assert_gives, in_register};
use crate::samples::columns;
use std::marker::PhantomData;
use tensor_ir::half::{bf16, f16};
use tensor_ir::lanes::Simd;
use tensor_ir::{DType, Kind, Type, cast, with_type};

struct Cast<From, To>(PhantomData<(From, To)>);

impl<From: Type, To: Type> Kernel for Cast<From, To> {
    #[inline(always)]
    fn apply<S: Simd>(isa: S, args: &[S::Reg]) -> S::Reg {
        cast::cast::<S, From, To>(isa, args[0])
    }
}

/// The register that a cast should give. `f64` and `i64` hold every value of their kind exactly.
fn expected(from: DType, to: DType, word: u64) -> u64 {
    macro_rules! convert {
        ($x:expr, $round:path) => {{
            let x = $x;
            match to {
                DType::F32 => (x as f32).to_word(),
                DType::F64 => (x as f64).to_word(),
                DType::I32 => (x as i32).to_word(),
                DType::I64 => (x as i64).to_word(),
                DType::U8 => (x as u8).to_word(),
                DType::Bool => (x as f64 != 0.0).to_word(),
                _ => (exact::value(to, $round(to, x)) as f32).to_word(),
            }
        }};
    }
    match from {
        _ if from.kind() == Kind::Float => convert!(exact::value(from, word), exact::round_float),
        DType::I32 => convert!(i64::from(word as i32), exact::round_int),
        _ => convert!(word as i64, exact::round_int),
    }
}

fn check<From: Type, To: Type>(input: &[Column]) {
    let (from, to) = (input[0].dtype, To::DTYPE);
    let expected = input[0].map(in_register(to), |word| expected(from, to, word));
    assert_gives::<Cast<From, To>>(&format!("a cast to {to}"), input, &expected);
}

fn gives<From: Type, To: Type, Shown: Type>(input: &[From], expected: &[Shown]) {
    assert_gives::<Cast<From, To>>(
        &format!("a cast to {}", To::DTYPE),
        &[Column::of(input)],
        &Column::of(expected),
    );
}

#[test]
fn every_cast_is_exact() {
    for &from in DType::ALL {
        let input = columns(&[from], 10_000);
        for &to in DType::ALL {
            with_type!(from, From => with_type!(to, To => check::<From, To>(&input)));
        }
    }
}

/// A register whose integers all fit 32 bits takes a shortcut.
#[test]
fn long_integers_around_32_bits_round_once() {
    for middle in [0, 1 << 24, 1 << 31, -1 << 31, 1 << 32] {
        let near = Vec::from_iter((-200..200).map(|offset: i64| middle + offset));
        check::<i64, f32>(&[Column::of(&near)]);
    }
}

#[test]
fn a_cast_from_a_half_type_to_itself_rounds_the_register() {
    let input = columns(&[DType::F32], 10_000);
    check::<f16, f16>(&input);
    check::<bf16, bf16>(&input);
}

#[test]
fn floats_saturate_and_nan_becomes_zero() {
    gives::<f32, u8, u8>(&[-1.0, 300.0, f32::NAN], &[0, 255, 0]);
    let extremes = [f32::NAN, f32::INFINITY, f32::NEG_INFINITY];
    gives::<f32, i32, i32>(&extremes, &[0, i32::MAX, i32::MIN]);
    gives::<f32, i64, i64>(&extremes, &[0, i64::MAX, i64::MIN]);
    gives::<f64, i32, i32>(&[2147483647.5, -2147483648.5, f64::NAN], &[i32::MAX, i32::MIN, 0]);
}

#[test]
fn ties_go_to_the_even_half() {
    gives::<f32, f16, f32>(&[2049.0, 2051.0], &[2048.0, 2052.0]);
    gives::<f32, bf16, f32>(&[257.0, 259.0], &[256.0, 260.0]);
}

#[test]
fn a_value_next_to_a_tie_is_rounded_once() {
    gives::<f64, f16, f16>(&[2047.5 - 2f64.powi(-26)], &[f16::from_bits(0x67ff)]);
    gives::<f64, f16, f32>(&[65520f64.next_down(), 65520.0], &[65504.0, f32::INFINITY]);
    let tiny = 2f64.powi(-25);
    gives::<f64, f16, f16>(&[tiny, tiny.next_up()], &[0, 1].map(f16::from_bits));
    gives::<f64, bf16, f32>(&[257f64.next_up(), 259f64.next_down()], &[258.0, 258.0]);
    gives::<i32, bf16, f32>(&[(257 << 22) + 1, (259 << 22) - 1], &[(258 << 22) as f32; 2]);
    gives::<i64, bf16, f32>(&[(257 << 54) + 1, (259 << 54) - 1], &[(258i64 << 54) as f32; 2]);
    gives::<i64, f32, f32>(&[(1 << 62) + (1 << 38) + 1], &[2f32.powi(62).next_up()]);
}

#[test]
fn doubles_next_to_a_tie_are_rounded_once_at_every_size() {
    let mut values = Vec::new();
    for exponent in -160..130 {
        // Subnormal halves have their ties at every precision.
        for (precision, halves) in
            (0..=11).flat_map(|precision| [(precision, 1.0), (precision, 3.0), (precision, -1.0)])
        {
            let tie = 2f64.powi(exponent) * (1.0 + halves * 0.5f64.powi(precision));
            values.extend([tie.next_down(), tie, tie.next_up(), -tie.next_up()]);
        }
    }
    values.push(f64::from_bits(0x7ff0_0000_0000_0001));
    check::<f64, bf16>(&[Column::of(&values)]);
    check::<f64, f16>(&[Column::of(&values)]);
}

#[test]
fn integers_next_to_a_tie_are_rounded_once_at_every_size() {
    let mut words = Vec::new();
    for precision in [8, 11, 24, 53] {
        for top in precision..63 {
            for (halves, offset) in [(1, -1), (1, 0), (1, 1), (3, -1), (3, 0), (3, 1)] {
                let x: i64 = (1 << top) + (halves << (top - precision)) + offset;
                words.extend([x, -x]);
            }
        }
    }
    let input = [Column::of(&words)];
    check::<i64, bf16>(&input);
    check::<i64, f16>(&input);
    check::<i64, f32>(&input);
    check::<i64, f64>(&input);
    let narrow: Vec<i32> = words.iter().filter_map(|&word| word.try_into().ok()).collect();
    check::<i32, bf16>(&[Column::of(&narrow)]);
    check::<i32, f16>(&[Column::of(&narrow)]);
}
