//! Inputs of the kinds that have gone wrong in other libraries, on every instruction set.

use crate::bits;
use crate::isas::on_every_isa;
use tensor_core::prelude::*;
use tensor_core::{bf16, f16, for_each_tuning, s};

#[test]
fn overlapping_updates_go_through_a_copy() {
    let mut a = Tensor::from([[0.0f32, 1.0], [2.0, 3.0]]);
    a += &a.t().eval();
    assert_eq!(a.to_vec(), [0.0, 3.0, 3.0, 6.0]);

    let mut a = Tensor::<f32>::ones([20_000]);
    let earlier = a.slice(s![..19_999]).eval();
    a.slice_mut(s![1..]).update(|a| a + &earlier);
    assert!(a[[0]] == 1.0 && a.iter().skip(1).all(|&x| x == 2.0));
}

#[test]
fn nan_propagates_through_ordering_ops() {
    let x = Tensor::from([f32::NAN]);
    on_every_isa(|| {
        let one = Tensor::from([1.0f32]);
        let results = [
            x.relu().eval(),
            x.maximum(0.0).eval(),
            one.maximum(f32::NAN).eval(),
            x.minimum(1.0).eval(),
            one.minimum(f32::NAN).eval(),
            x.clamp(0.0, 1.0).eval(),
            x.sign().eval(),
        ];
        assert!(results.iter().all(|result| result.item().is_nan()), "{results:?}");
    });
}

#[test]
fn minus_zero_is_below_plus_zero() {
    let a = Tensor::from([0.0f32, -0.0].repeat(17));
    on_every_isa(|| {
        assert_eq!(bits(a.maximum(a.flip(0)).eval().to_vec()), [0; 34]);
        assert_eq!(bits(a.minimum(a.flip(0)).eval().to_vec()), [0x8000_0000; 34]);
        for result in [a.relu().eval(), a.relu().eval_unfused(), a.clamp(0.0, 1.0).eval()] {
            assert_eq!(bits(result.to_vec()), [0; 34]);
        }
    });
}

#[test]
fn clamp_with_crossed_bounds_gives_the_upper() {
    assert_eq!(Tensor::from([-5.0f32, 1.5, 5.0]).clamp(2.0, 1.0).eval().to_vec(), [1.0; 3]);
}

#[test]
fn nothing_is_contracted_into_an_fma() {
    let (a, b) = (Tensor::full([40], 2_396_747.0f32), Tensor::full([40], 7.0f32));
    on_every_isa(|| assert_eq!((&a * &b - &a * &b).eval().to_vec(), [0.0; 40]));
}

#[test]
fn empty_shapes_work() {
    let mut a = Tensor::<f32>::zeros([0]);
    assert_eq!((&a * &a).eval().shape(), [0]);
    assert_eq!((&a * &Tensor::ones([3, 1])).eval_unfused().shape(), [3, 0]);
    a += 1.0;
    assert_eq!(Tensor::<f32>::zeros([0, 10]).t().flip(1).slice(s![3]).to_vec(), [0f32; 0]);
}

#[test]
fn a_view_of_rank_0_is_a_destination() {
    let mut a = Tensor::<f32>::iota(9).into_shape([3, 3]).unwrap();
    a.slice_mut(s![1]).into_slice_mut(s![0]).assign(-2.0);
    assert_eq!(a, Tensor::from([[0.0, 1.0, 2.0], [-2.0, 4.0, 5.0], [6.0, 7.0, 8.0]]));
}

#[test]
fn integers_wrap_and_never_trap() {
    let x = Tensor::from([i32::MIN, 300_000, -7]);
    on_every_isa(|| {
        assert_eq!(x.abs().eval().to_vec(), [i32::MIN, 300_000, 7]);
        assert_eq!(x.square().eval().to_vec(), [0, -194_313_216, 49]);
        let divisors = Tensor::from([-1, 0, 2]);
        assert_eq!((&x / &divisors).eval().to_vec(), [i32::MIN, 0, -3]);
        assert_eq!((&x % &divisors).eval().to_vec(), [0, 0, -1]);
    });
}

#[test]
fn casts_to_integers_saturate() {
    on_every_isa(|| {
        assert_eq!(Tensor::from([-1.0, 300.0, f32::NAN]).cast::<u8>().eval().to_vec(), [0, 255, 0]);
        let special = Tensor::from([f32::NAN, f32::INFINITY, f32::NEG_INFINITY]);
        assert_eq!(special.cast::<i32>().eval().to_vec(), [0, i32::MAX, i32::MIN]);
    });
}

#[test]
fn square_roots_are_exact_by_any_means() {
    // Every exponent, so some registers hold values that need the divider and some do not.
    let singles =
        Vec::from_iter((0..=f32::INFINITY.to_bits()).step_by(1 << 17).map(f32::from_bits));
    let doubles =
        Vec::from_iter((0..=f64::INFINITY.to_bits()).step_by(1 << 49).map(f64::from_bits));
    let (x, y) = (Tensor::from(singles.clone()), Tensor::from(doubles.clone()));
    for_each_tuning(|| {
        assert!(x.sqrt().eval().iter().copied().eq(singles.iter().map(|x| x.sqrt())));
        assert!(y.sqrt().eval().iter().copied().eq(doubles.iter().map(|y| y.sqrt())));
    });
}

/// Large enough to store past the cache, with rows that start at every alignment.
#[test]
fn huge_unaligned_destinations_are_written_whole() {
    for_each_tuning(|| {
        let (rows, columns) = (1300, 4099);
        let (row, column) = (Tensor::<i64>::iota(columns), Tensor::<i64>::iota(rows));
        let mut a = Tensor::from_vec([rows, columns + 2], vec![-1; rows * (columns + 2)]).unwrap();
        a.slice_mut(s![.., 1..-1]).assign(column.unsqueeze(1) * 10_000 + &row);
        for (i, line) in a.as_slice().unwrap().chunks(columns + 2).enumerate() {
            let first = i as i64 * 10_000;
            assert_eq!([line[0], line[columns + 1]], [-1, -1]);
            assert!(line[1..=columns].iter().copied().eq(first..first + columns as i64), "row {i}");
        }
    });
}

#[test]
#[ignore = "needs 4 GiB and an optimised build"]
fn more_than_2_to_the_32_elements_work() {
    let len = (1 << 32) + 77;
    let mut a = Tensor::<u8>::zeros([len]);
    a[[len - 2]] = 5;
    a += 1;
    assert_eq!(a.slice(s![-3..]).to_vec(), [1, 6, 1]);
    assert_eq!(a.iter().filter(|&&x| x == 1).count(), len - 1);
}

/// A stored cast leaves its rounding to the store, and one that is used again does not.
#[test]
fn a_cast_to_a_half_type_rounds_once_whether_or_not_it_is_stored() {
    // Each is just past a tie that rounding to `f32` first would land on.
    let wide = Tensor::full([70], 257f64.next_up());
    let finer = Tensor::full([70], 2049f64.next_up());
    let whole = Tensor::full([70], (257i32 << 22) + 1);
    let long = Tensor::full([70], (257i64 << 54) + 1);
    on_every_isa(|| {
        assert_eq!(wide.cast::<bf16>().eval().to_vec(), [bf16::from_f32(258.0); 70]);
        assert_eq!(finer.cast::<f16>().eval().to_vec(), [f16::from_f32(2050.0); 70]);
        assert_eq!(whole.cast::<bf16>().eval()[[69]].to_f32(), (258 << 22) as f32);
        assert_eq!(long.cast::<bf16>().eval()[[69]].to_f32(), (258i64 << 54) as f32);
        let (mut half, mut again) = (Tensor::<bf16>::zeros([70]), Tensor::<f32>::zeros([70]));
        tensor! {
            half = wide as bf16;
            again = half as f32;
        }
        assert_eq!((half[[69]].to_f32(), again[[69]]), (258.0, 258.0));
    });
}

#[test]
fn a_copy_of_halves_keeps_the_bits_of_a_nan() {
    on_every_isa(|| {
        for len in 1..70 {
            let copy = Tensor::from_vec([len], vec![f16::from_bits(0x7c01); len]).unwrap().clone();
            assert!(copy.to_vec().iter().all(|x| x.to_bits() == 0x7c01), "{len}");
        }
        let stack = Tensor::from_vec([20, 5, 80], vec![f16::from_bits(0x7c01); 8000]).unwrap();
        assert!(stack.slice(s![.., ..4, ..64]).eval().iter().all(|x| x.to_bits() == 0x7c01));
    });
}
