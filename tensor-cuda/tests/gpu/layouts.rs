//! Random shapes, strides and offsets, against an indexer that knows nothing of the kernels.

use crate::harness::{assert_same, gpu, gpu_as_if_huge, is_large, strict, watched_gpu};
use crate::placement::positions;
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};
use tensor_core::check::{Placement, strategy};
use tensor_core::prelude::*;
use tensor_core::{f16, s};
use tensor_cuda::Cuda;

/// Gives the element at each position of a base.
type Fill<T> = fn(usize) -> T;

pub type Views<'a, T, U> = (ViewMut<'a, U, Cuda>, View<'a, T, Cuda>, View<'a, T, Cuda>);

fn case() -> impl Strategy<Value = (Placement, Placement, Placement)> {
    use prop::collection::vec;
    let edges = || prop::sample::select(vec![1, 3, 4, 8, 16, 31, 32, 33, 48, 64, 70]);
    let shapes = prop_oneof![
        1 => vec(0..5usize, 0..=4),
        1 => vec(1..4usize, 5..=8),
        4 => vec(edges(), 1..=2),
        3 => (1..4usize, edges(), edges()).prop_map(|(a, b, c)| vec![a, b, c]),
        1 => (edges(), 1..4usize, 1..3usize, edges()).prop_map(|(a, b, c, d)| vec![a, b, c, d]),
    ];
    strategy::placements(shapes).prop_map(|(a, [b, c])| (a, b, c))
}

/// Runs `kernel` on placed views, and compares the whole of the destination's base with `scalar`.
pub fn assert_follows_layouts<T: Element, U: Element>(
    gpu: &Cuda,
    (input, output): (Fill<T>, Fill<U>),
    kernel: fn(Views<T, U>),
    scalar: fn(U, T, T) -> U,
) {
    let cases = if is_large() { 2000 } else { 100 };
    let rng_seed = RngSeed::Fixed(3);
    let config =
        ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() };
    let outcome = TestRunner::new(config).run(&case(), |(a, b, c)| {
        let (old, left, right) = (a.base(output), b.base(input), c.base(|i| input(3 * i + 1)));
        let mut result = old.to_device(gpu).unwrap();
        let operands = [&left, &right].map(|base| base.to_device(gpu).unwrap());
        kernel((a.view_mut(&mut result), b.view(&operands[0]), c.view(&operands[1])));

        let (mut expected, left, right) = (old.to_vec(), left.to_vec(), right.to_vec());
        let [to, from_left, from_right] = [&a, &b, &c].map(|placed| positions(placed, &a.shape));
        for (at, &to) in to.iter().enumerate() {
            expected[to] = scalar(expected[to], left[from_left[at]], right[from_right[at]]);
        }
        prop_assert_eq!(result.to_vec(), expected);
        Ok(())
    });
    outcome.unwrap();
}

fn floats(gpu: &Cuda) {
    assert_follows_layouts::<f32, f32>(
        gpu,
        (|i| i as f32, |i| 0.25 - i as f32),
        |(mut a, b, c)| a.update(|a| a * 0.5 + b - c * 3.0),
        |a, b, c| a * 0.5 + b - c * 3.0,
    );
}

#[test]
fn f32_follows_any_layout() {
    floats(&gpu());
}

#[test]
fn wide_indices_and_small_grids_follow_any_layout() {
    floats(&gpu_as_if_huge());
}

#[test]
fn bytes_follow_any_layout() {
    assert_follows_layouts::<u8, u8>(
        &gpu(),
        (|i| (i % 251) as u8, |i| (i % 241) as u8),
        |(mut a, b, c)| a.update(|a| (a - b) ^ c),
        |a, b, c| a.wrapping_sub(b) ^ c,
    );
}

#[test]
fn masks_from_halves_follow_any_layout() {
    assert_follows_layouts::<f16, bool>(
        &gpu(),
        (|i| f16::from_f32((i * 37 % 101) as f32), |i| i % 3 == 0),
        |(mut a, b, c)| a.update(|a| a ^ b.lt(c)),
        |a, b, c| a ^ (b < c),
    );
}

#[test]
fn wide_results_from_narrow_operands_follow_any_layout() {
    assert_follows_layouts::<i32, i64>(
        &gpu(),
        (|i| i as i32 - 99, |i| i as i64),
        |(mut a, b, c)| a.assign((b.cast::<i64>() << 33) - c.cast::<i64>()),
        |_, b, c| (i64::from(b) << 33) - i64::from(c),
    );
}

#[test]
fn tiles_turn_operands_of_every_width_together() {
    fn formula<D: Device>(device: &D) -> Tensor<f64, D> {
        let x = Tensor::<f64>::iota(2 * 45 * 70).into_shape([2, 45, 70]).unwrap();
        let mask = (&x % 3.0).equal(0.0).eval().to_device(device).unwrap();
        let halves = x.cast::<f16>().eval().to_device(device).unwrap();
        let x = x.to_device(device).unwrap();
        let plain = x.reshape([2, 70, 45]).unwrap();
        mask.t().condition(x.t().flip(1) - plain, halves.t().cast::<f64>()).eval()
    }
    let (gpu, loaded) = watched_gpu(strict());
    assert_same(formula(&gpu), formula(&Cpu));
    assert_eq!(loaded.entries(), ["tiles"]);
}

#[test]
fn tiles_turn_a_second_destination_both_ways() {
    let (gpu, loaded) = watched_gpu(strict());
    let numbered = |shape: [usize; 2]| Tensor::<f32, _>::iota_on(45 * 70, &gpu)?.into_shape(shape);
    let (mut a, mut b) = (numbered([45, 70]).unwrap(), numbered([70, 45]).unwrap());
    let mut turned = b.t_mut();
    tensor! {
        a += turned;
        turned -= 2.0 * a;
    }
    assert_eq!(loaded.entries(), ["tiles"]);
    let (a, b) = (a.to_host().unwrap(), b.to_host().unwrap());
    for (i, j) in (0..45).flat_map(|i| (0..70).map(move |j| (i, j))) {
        let (old_a, old_b) = ((70 * i + j) as f32, (45 * j + i) as f32);
        assert_eq!((a[[i, j]], b[[j, i]]), (old_a + old_b, -2.0 * old_a - old_b));
    }
}

#[test]
fn a_dense_run_may_start_anywhere() {
    let gpu = gpu();
    let x = Tensor::<f32>::iota(40);
    let y = x.to_device(&gpu).unwrap();
    for (start, len) in (0..5).flat_map(|start| (0..10).map(move |len| (start, len))) {
        let (mut on_gpu, mut on_cpu) = (y.clone(), x.clone());
        on_gpu.slice_mut(s![4..4 + len]).assign(-y.slice(s![start..start + len]));
        on_cpu.slice_mut(s![4..4 + len]).assign(-x.slice(s![start..start + len]));
        assert_same(on_gpu, on_cpu);
    }
}

#[test]
#[ignore = "needs a real GPU with 9 GiB"]
fn more_than_four_billion_elements_work() {
    let gpu = gpu();
    let (rows, columns) = (65_544, 65_536);
    let row = Tensor::<u8>::iota(columns).to_device(&gpu).unwrap();
    let mut a = Tensor::<u8, _>::zeros_on([rows, columns], &gpu).unwrap();
    a += &row;
    a += 3;
    a.slice_mut(s![.., ..;2]).update(|a| a ^ 0x80);
    let expected = |column: usize| (column as u8).wrapping_add(3) ^ [0x80, 0][column % 2];
    let turned = a.t().eval();
    for at in [0, 32_768, rows - 1] {
        let expected: Vec<_> = (0..columns).map(expected).collect();
        assert_eq!(a.slice(s![at, ..]).to_vec(), expected);
        assert_eq!(turned.slice(s![.., at]).to_vec(), expected);
    }
}
