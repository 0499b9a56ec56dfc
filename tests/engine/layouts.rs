//! Random shapes, strides and offsets, against an indexer that knows nothing of the engine.

use crate::placement::positions;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensor_core::check::{Placement, strategy};
use tensor_core::prelude::*;
use tensor_core::{Isa, f16, for_each_tuning, s, with_isa, with_threads};

fn case() -> impl Strategy<Value = (Placement, Placement, Placement)> {
    use prop::collection::vec;
    let edges = || prop::sample::select(vec![1, 2, 3, 7, 8, 15, 16, 17, 31, 32, 33, 64, 65, 130]);
    let shapes = prop_oneof![
        2 => vec(0..5usize, 0..=4),
        1 => vec(1..4usize, 5..=8),
        4 => vec(edges(), 1..=2),
        2 => (1..6usize, edges(), edges()).prop_map(|(a, b, c)| vec![a, b, c]),
        2 => vec(prop::sample::select(vec![2, 3, 5, 10, 17, 28, 70]), 3..=4)
            .prop_filter("too large", |shape| shape.iter().product::<usize>() < 20_000),
        1 => (500..3000usize, 1..10usize).prop_map(|(a, b)| vec![a, b]),
        1 => (1..4usize, 2000..9000usize).prop_map(|(a, b)| vec![a, b]),
    ];
    strategy::placements(shapes).prop_map(|(a, [b, c])| (a, b, c))
}

/// Runs `engine` on placed views, and compares the whole of the destination's base with `scalar`.
fn agrees<T: Element, U: Element>(
    (a, b, c): &(Placement, Placement, Placement),
    (t, u): (impl Fn(usize) -> T, impl Fn(usize) -> U),
    engine: impl Fn(&mut ViewMut<T>, View<T>, View<U>),
    scalar: impl Fn(T, T, U) -> T,
) {
    let (b_base, c_base) = (b.base(|i| t(i * 7 + 3)), c.base(u));
    let (b_values, c_values) = (b_base.as_slice().unwrap(), c_base.as_slice().unwrap());
    let mut expected = a.base(&t).into_vec();
    let triples =
        positions(a, &a.shape).into_iter().zip(positions(b, &a.shape)).zip(positions(c, &a.shape));
    for ((i, j), k) in triples {
        expected[i] = scalar(expected[i], b_values[j], c_values[k]);
    }
    for (isa, threads) in Isa::available().zip([3, 1, 2]).chain([(Isa::current(), 4)]) {
        let mut a_base = a.base(&t);
        with_isa(isa, || {
            with_threads(threads, || {
                engine(&mut a.view_mut(&mut a_base), b.view(&b_base), c.view(&c_base))
            })
        });
        assert!(a_base.into_vec() == expected, "{isa}, {threads} threads");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn updates_match_a_naive_indexer(case in case()) {
        let values = (|i| (i % 1013) as f32, |i| (i % 509) as f32 * 0.5);
        agrees(&case, values, |a, b, c| a.update(|a| a * 0.5 + b * c - b), |a, b, c| a * 0.5 + b * c - b);
    }

    #[test]
    fn long_formulas_match_a_naive_indexer(case in case()) {
        let values = (|i| (i % 1013) as f32, |i| (i % 509) as f32 + 1.0);
        let scalar = |_, b: f32, c: f32| (b.sqrt() / c + c.sqrt()).sqrt() / 3.0;
        agrees(&case, values, |a, b, c| a.assign((b.sqrt() / c + c.sqrt()).sqrt() / 3.0), scalar);
    }

    #[test]
    fn wide_values_and_masks_match_a_naive_indexer(case in case()) {
        let values = (|i| i as f64, |i| i % 3 == 0 || i % 7 == 0);
        agrees(&case, values, |a, b, c| a.update(|a| c.condition(b, -a)), |a, b, c| if c { b } else { -a });
    }

    #[test]
    fn formulas_of_bytes_match_a_naive_indexer(case in case()) {
        let values = (|i| (i % 251) as u8, |i| i % 3 == 0 || i % 7 == 0);
        let scalar = |a: u8, b: u8, c: bool| if c { a.wrapping_mul(b) } else { b.max(200) >> (a & 7) };
        agrees(&case, values, |a, b, c| a.update(|a| c.condition(a * b, b.maximum(200) >> a)), scalar);
        let scalar = |a: u8, b: u8, c: bool| ((i32::from(a) * i32::from(b) - if c { 999 } else { 0 }).abs() / 255) as u8;
        let engine = |a: &mut ViewMut<u8>, b: View<u8>, c: View<bool>| {
            tensor!(*a = ((*a as i32 * b as i32 - if c { 999 } else { 0 }).abs() / 255) as u8);
        };
        agrees(&case, values, engine, scalar);
        agrees(&case, values, |a, b, c| a.assign(b - c.cast::<u8>()), |_, b, c| b.wrapping_sub(c.into()));
    }

    #[test]
    fn small_elements_match_a_naive_indexer(case in case()) {
        let values = (|i| (i % 251) as u8, |i| f16::from_f32((i % 241) as f32));
        let scalar = |_, b: u8, c: f16| b.wrapping_add(c.to_f32() as u8);
        agrees(&case, values, |a, b, c| a.assign(b + c.cast::<u8>()), scalar);
    }

    #[test]
    fn copies_of_every_size_match_a_naive_indexer(case in case()) {
        agrees(&case, (|i| (i % 251) as u8, |_| false), |a, b, _| a.assign(b), |_, b, _| b);
        agrees(&case, (|i| f16::from_f32((i % 2039) as f32), |_| false), |a, b, _| tensor!(*a = b), |_, b, _| b);
        agrees(&case, (|i| i as f32, |_| false), |a, b, _| a.assign(b.cast::<f32>()), |_, b, _| b);
        agrees(&case, (|i| i as i64, |_| false), |a, b, _| a.assign(b), |_, b, _| b);
    }

    /// Each has one input and next to no cost, as a copy does.
    #[test]
    fn the_lightest_formulas_are_not_taken_for_copies(case in case()) {
        agrees(&case, (|i| i as f32, |_| false), |a, b, _| a.assign(b.constant(2.0)), |_, _, _| 2.0);
        agrees(&case, (|i| i as f32, |_| false), |a, b, _| a.assign(-b), |_, b, _| -b);
        agrees(&case, (|i| i as f32, |i| i as i32), |a, _, c| a.assign(c.cast::<f32>()), |_, _, c| c as f32);
    }

    #[test]
    fn views_read_in_row_major_order((view, _, _) in case()) {
        let base = view.base(|i| i as i32);
        let expected: Vec<_> = positions(&view, &view.shape).into_iter().map(|i| i as i32).collect();
        let view = view.view(&base);
        prop_assert_eq!(&view.to_vec(), &expected);
        prop_assert_eq!(&view.iter().copied().collect::<Vec<_>>(), &expected);
        if let Ok(repeated) = view.try_broadcast_to([&[2, 2], view.shape()].concat()) {
            prop_assert!(repeated.iter().eq(&expected.repeat(4)));
        }
        // A fold takes over from `next` anywhere, also at the end of a row.
        for taken in [0, 1, view.shape().last().copied().unwrap_or(1)] {
            let (mut rest, mut seen) = (view.iter(), Vec::new());
            (0..taken).for_each(|_| seen.extend(rest.next().copied()));
            prop_assert_eq!(rest.len(), expected.len() - seen.len());
            rest.for_each(|&value| seen.push(value));
            prop_assert_eq!(&seen, &expected);
        }
        prop_assert_eq!(&view.eval().into_vec(), &expected);
        prop_assert_eq!(&(view + 0).eval_unfused().into_vec(), &expected);
        if let Some(slice) = view.as_slice() {
            prop_assert_eq!(slice, &expected);
        }
    }

    #[test]
    fn reshaping_keeps_the_order_or_is_refused((view, _, _) in case(), cut in 0..8usize, factor in 1..5usize) {
        let base = view.base(|i| i as i32);
        let view = view.view(&base);
        let (front, back) = view.shape().split_at(cut.min(view.rank()));
        let (front, back): (usize, usize) = (front.iter().product(), back.iter().product());
        let factor = if back % factor == 0 { factor } else { 1 };
        match view.reshape([front, 1, factor, back / factor]) {
            Ok(reshaped) => prop_assert_eq!(reshaped.to_vec(), view.to_vec()),
            Err(_) => prop_assert!(!view.is_contiguous()),
        }
        prop_assert_eq!(view.reshape(view.shape()).unwrap().to_vec(), view.to_vec());
    }
}

/// Runs `engine` on the inside of a frame of -1, and compares all of that with `scalar`, which is
/// given the row and the column. The old elements are 7.
pub fn fills_its_frame<T: Element>(
    [rows, columns]: [usize; 2],
    engine: impl Fn(&mut ViewMut<T>),
    scalar: impl Fn(usize, usize) -> i64,
) {
    let is_inside = |i: usize, j: usize| (1..=rows).contains(&i) && (1..=columns).contains(&j);
    let framed = |inside: &dyn Fn(usize, usize) -> i64| {
        let at = |(i, j)| if is_inside(i, j) { inside(i - 1, j - 1) } else { -1 };
        let places = (0..rows + 2).flat_map(|i| (0..columns + 2).map(move |j| (i, j)));
        Tensor::from_vec([rows + 2, columns + 2], places.map(at).collect())
            .unwrap()
            .cast::<T>()
            .eval()
    };
    let (before, expected) = (framed(&|_, _| 7), framed(&scalar));
    for (isa, threads) in Isa::available().zip([1, 3, 1]).chain([(Isa::current(), 3)]) {
        let mut y = before.clone();
        with_isa(isa, || with_threads(threads, || engine(&mut y.slice_mut(s![1..-1, 1..-1]))));
        assert!(y == expected, "{rows}x{columns} on {isa}, {threads} threads");
    }
}

#[test]
fn short_formulas_read_columns_and_stepped_and_flipped_rows_in_place() {
    fn check<T: Number>(shape @ [rows, columns]: [usize; 2]) {
        let numbers =
            Tensor::<i64>::iota(rows * columns * 2).into_shape([rows, 2 * columns]).unwrap();
        let (x, at) = (numbers.cast::<T>().eval(), |i, j| (2 * i * columns + j) as i64);
        let (even, odd, column) =
            (x.slice(s![.., ..;2]), x.slice(s![.., 1..;2]), x.slice(s![.., 1..2]));
        let flipped = x.slice(s![.., ..columns]).flip(1);
        fills_its_frame(shape, |o| o.assign(odd + even), |i, j| at(i, 2 * j + 1) + at(i, 2 * j));
        fills_its_frame(
            shape,
            |o| o.assign(flipped - column),
            |i, j| at(i, columns - 1 - j) - at(i, 1),
        );
        fills_its_frame(
            shape,
            |o| *o -= odd - flipped,
            |i, j| 7 - at(i, 2 * j + 1) + at(i, columns - 1 - j),
        );
        fills_its_frame(
            shape,
            |o| o.assign(column + x.slice(s![.., ..columns]) + column),
            |i, j| 2 * at(i, 1) + at(i, j),
        );
        fills_its_frame(
            shape,
            |o| o.assign(odd - column - flipped),
            |i, j| at(i, 2 * j + 1) - at(i, 1) - at(i, columns - 1 - j),
        );
        let (left, other) = (x.slice(s![.., ..columns]), x.slice(s![.., ..1]));
        fills_its_frame(
            shape,
            |o| o.update(|o| (left - column) * o + other),
            |i, j| (j as i64 - 1) * 7 + at(i, 0),
        );
        // A column of bytes is spread over one pass, beside an input that is read in place.
        let is_first = Tensor::<i32>::iota(rows).unsqueeze(1).equal(0).eval();
        fills_its_frame(
            shape,
            |o| o.assign(is_first.cast::<T>() + odd),
            |i, j| i64::from(i == 0) + at(i, 2 * j + 1),
        );
        fills_its_frame(
            shape,
            |o| o.assign(is_first.cast::<T>() + left + column),
            |i, j| i64::from(i == 0) + at(i, j) + at(i, 1),
        );
        fills_its_frame(
            shape,
            |o| *o += left - column + other + left + is_first.cast::<T>() - column,
            |i, j| 7 + 2 * (j as i64 - 1) + at(i, 0) + i64::from(i == 0),
        );
        fills_its_frame(
            shape,
            |o| o.assign(left - column + other + left - other + column),
            |i, j| 2 * at(i, j),
        );
        let (low, high) = (T::from_index(2), T::from_index(40));
        fills_its_frame(
            shape,
            |o| {
                o.assign(
                    (left - column).clamp(low, high).maximum(other).clamp(low, high).minimum(left)
                        + column,
                )
            },
            |i, j| (j as i64 - 1).clamp(2, 40).max(at(i, 0)).clamp(2, 40).min(at(i, j)) + at(i, 1),
        );
        let sums = (0..rows * columns).map(|k| 4 * k as i64 + 1);
        assert!((odd + even).eval().cast::<i64>().eval().iter().copied().eq(sums));
    }
    for shape in
        [[1, 32], [3, 15], [5, 33], [4, 64], [3, 80], [9, 100], [2, 144], [5, 520], [70, 1100]]
    {
        check::<f32>(shape);
        check::<i64>(shape);
    }
}

#[test]
fn short_rows_of_every_width_are_copied_flipped_and_spread() {
    fn check<T: Number>(shape @ [rows, columns]: [usize; 2]) {
        let numbers = (&Tensor::<i32>::iota(rows * columns) % 101).cast::<T>().eval();
        let x = numbers.reshape(shape).unwrap();
        let at = |i: usize, j: usize| ((i * columns + j) % 101) as i64;
        fills_its_frame(shape, |y| y.assign(x.flip(0)), |i, j| at(rows - 1 - i, j));
        fills_its_frame(shape, |y| y.assign(x.flip(1)), |i, j| at(i, columns - 1 - j));
        fills_its_frame(shape, |y| y.assign(x.slice(s![.., ..1])), |i, _| at(i, 0));
    }
    for columns in 2..=33 {
        check::<u8>([5, columns]);
        check::<f16>([5, columns]);
        check::<f32>([5, columns]);
        check::<i64>([5, columns]);
    }
}

/// The matrices of one tile are run in turn. The last two sizes go backwards in every other call.
#[test]
fn stacks_of_small_matrices_compute_each_element_once() {
    for shape @ [count, rows, columns] in [[9, 4, 32], [70, 5, 20], [3, 300, 64], [700, 3, 64]] {
        let x = Tensor::<i32>::iota(count * rows * columns);
        let x = x.reshape(shape).unwrap();
        let expected = (0..x.len()).map(|k| {
            let (start, row) = (k - k % (rows * columns) + k % columns, k / columns % rows);
            (2 * start + (rows - 1 - row) * columns) as i32
        });
        for threads in [1, 1, 3] {
            let (mut y, sum) = (Tensor::<i32>::zeros(shape), x.flip(1) + x.slice(s![.., ..1]));
            let fresh = with_threads(threads, || {
                y += sum;
                sum.eval()
            });
            assert!(y == fresh && y.iter().copied().eq(expected.clone()), "{shape:?}");
        }
    }
}

/// The columns are spread once for a stack, or for a part of its rows. Others differ between stacks.
#[test]
fn the_matrices_of_a_stack_share_their_columns() {
    for shape @ [stacks, depth, rows, columns] in
        [[2, 9, 4, 64], [2, 3, 150, 64], [1, 5, 70, 196], [3, 40, 2, 128]]
    {
        let x = Tensor::<i32>::iota(shape.iter().product()).into_shape(shape).unwrap();
        let own = Tensor::<i32>::iota(stacks * rows).into_shape([stacks, 1, rows, 1]).unwrap();
        let [a, b, c] = [1, 2, 3].map(|k| (Tensor::<i32>::iota(rows).unsqueeze(1) * k).eval());
        let expected = (0..x.len()).map(|k| {
            let (stack, row) = (k / (depth * rows * columns), k / columns % rows);
            (k + 7 * (stack * rows + row) + 4 * row) as i32
        });
        for threads in [1, 1, 3] {
            let (mut y, sum) = (Tensor::<i32>::zeros(shape), &x + &own * 7 - &a + &b + &c);
            let fresh = with_threads(threads, || {
                y += sum;
                sum.eval()
            });
            assert!(y == fresh && y.iter().copied().eq(expected.clone()), "{shape:?}");
        }
    }
}

#[test]
fn permutations_of_short_axes_match_a_plain_loop() {
    fn check<T: Number>(shape: &[usize], order: &[isize]) {
        let x = (&Tensor::<i32>::iota(shape.iter().product()) % 251).cast::<T>().eval();
        let x = x.into_shape(shape).unwrap();
        for view in [x.permute(order), x.permute(order).flip(1)] {
            let plain = Tensor::from_vec(view.shape(), view.iter().copied().collect()).unwrap();
            let mut copy = Tensor::zeros(view.shape());
            copy.assign(view);
            assert!(copy.as_slice() == plain.as_slice(), "{shape:?} as {order:?}");
            // The two permuted operands are adjacent along different axes.
            let other = plain.t().eval();
            copy.update(|old| old.minimum(view.maximum(other.t())));
            assert!(copy.as_slice() == plain.as_slice(), "{shape:?} as {order:?}");
        }
    }
    let cases: [(&[usize], &[isize]); 4] = [
        (&[9, 3, 2, 4, 37], &[1, 4, 0, 3, 2]),
        (&[70, 17, 5, 3], &[3, 0, 2, 1]),
        (&[3, 2, 41, 6, 11], &[4, 2, 3, 1, 0]),
        (&[301, 4, 4], &[0, 2, 1]),
    ];
    for (shape, order) in cases {
        check::<u8>(shape, order);
        check::<tensor_core::bf16>(shape, order);
        check::<f32>(shape, order);
        check::<i64>(shape, order);
    }
}

/// Two tiles in a row have as many elements, and the same start in the broadcast operand.
#[test]
fn a_broadcast_copy_is_not_reused_for_a_tile_of_another_shape() {
    let (numbers, few) = (Tensor::<i32>::iota(4 * 2 * 10 * 72), Tensor::<i32>::iota(8));
    let x = numbers.reshape([4, 2, 10, 72]).unwrap().permute([2, 3, 1, 0]);
    let mut y = Tensor::zeros(x.shape());
    with_threads(1, || y.assign(x * 8 + few.reshape([2, 4]).unwrap()));
    let expected =
        (0..y.len() as i32).map(|k| (k % 4 * 1440 + k / 4 % 2 * 720 + k / 8) * 8 + k % 8);
    assert!(y.iter().copied().eq(expected));
}

/// The smaller are gathered whole, and the others packed in tiles.
#[test]
fn narrow_rows_are_repeated_down_a_dense_destination() {
    for [rows, columns] in [[8, 3], [9, 3], [64, 10], [204, 10], [205, 10], [1400, 3]] {
        let (numbers, column) = (Tensor::<i32>::iota(2 * columns), Tensor::<i32>::iota(rows));
        let row = numbers.slice(s![..;-2]);
        let mut y = (row * 10_000 + column.unsqueeze(1)).eval();
        y += row;
        let expected = |k: usize| 10_001 * (2 * (columns - k % columns) - 1) + k / columns;
        assert!(y.iter().copied().eq((0..y.len()).map(|k| expected(k) as i32)), "{rows}x{columns}");
    }
}

#[test]
fn each_narrow_row_of_a_stack_is_repeated_a_few_times() {
    fn check<T: Number>() {
        for (repeats, width) in [2, 9, 128, 129]
            .into_iter()
            .flat_map(|k| (2..18).chain([31, 32, 63, 64]).map(move |width| (k, width)))
        {
            let bytes = Tensor::<i32>::iota(6 * 5 * width).into_shape([6, 5, 1, width]).unwrap();
            let stack = (&bytes % 100).cast::<T>().eval();
            let rows = stack.slice(s![..;-2, 1..]);
            let mut copy = Tensor::zeros([3, 4, repeats, width]);
            copy.assign(rows);
            let wanted = rows.to_vec();
            let wanted = Vec::from_iter(wanted.chunks(width).flat_map(|row| row.repeat(repeats)));
            assert!(copy.to_vec() == wanted, "{repeats} {width}");
            assert!((&copy).equal(rows).eval().all(), "{repeats} {width}");
        }
    }
    check::<u8>();
    check::<f16>();
    check::<f32>();
    check::<i64>();
}

#[test]
fn stepped_and_flipped_rows_in_the_shared_cache_compute_each_element_once() {
    for [rows, columns] in [[1, 70_003], [9, 8_192], [301, 250]] {
        let x = Tensor::<i32>::iota(rows * columns * 2).into_shape([rows, columns * 2]).unwrap();
        let (odd, right) = (x.slice(s![.., 1..;2]), x.slice(s![.., columns as isize..]));
        let expected = |k: usize| {
            let (first, j) = (k / columns * 2 * columns, k % columns);
            (2 * (first + 2 * j + 1) + (first + 2 * columns - 1 - j)) as i32
        };
        for_each_tuning(|| {
            for threads in [1, 3] {
                let mut y = Tensor::zeros([rows, columns]);
                with_threads(threads, || {
                    y.assign(odd + right.flip(1));
                    y += odd;
                });
                assert!(y.iter().copied().eq((0..y.len()).map(expected)), "{rows}x{columns}");
            }
        });
    }
}

#[test]
fn consecutive_jobs_compute_each_element_once_in_either_direction() {
    for_each_tuning(|| {
        let shapes = [
            [1, 2731],
            [1, 3584],
            [1, 4095],
            [1, 4096],
            [1, 4133],
            [1, 8191],
            [1, 8257],
            [3, 2801],
            [67, 64],
            [131, 65],
            [1, 70_001],
            [517, 701],
        ];
        for [rows, columns] in shapes {
            let row = Tensor::<i32>::iota(columns);
            let (mut counts, mut doubled) =
                (Tensor::zeros([rows, columns]), Tensor::zeros([rows, columns]));
            // Three jobs a round, so that each meets both directions.
            for round in 1..=2 {
                counts += &row;
                counts += 1;
                doubled.assign(&counts * 2 + &row);
                let expected = (0..rows * columns)
                    .map(|i| (i % columns) as i32)
                    .map(|j| round * (j + 1) * 2 + j);
                assert!(doubled.iter().copied().eq(expected), "{rows}x{columns}, round {round}");
            }
        }
    });
}

/// One long row that is partly in memory, and wide rows that repeat one, with all kinds of last turn.
#[test]
fn parts_that_take_turns_in_the_cache_compute_each_element_once() {
    for_each_tuning(|| {
        for (rows, columns) in [(1, 1_048_576 + 3), (19, 2_048), (22, 2_051), (17, 2_111)] {
            let x = Tensor::<i64>::iota(rows * columns).into_shape([rows, columns]).unwrap();
            let (row, mut y) = (Tensor::<i64>::iota(columns), Tensor::zeros([rows, columns]));
            with_threads(1, || {
                y.assign(&x * &row + &row);
                y += &x;
            });
            let expected = |i: i64| (i + 1) * (i % columns as i64) + i;
            assert!(y.iter().copied().eq((0..y.len() as i64).map(expected)), "{rows}x{columns}");
        }
    });
}

#[test]
fn jobs_larger_than_the_cache_compute_each_element_once() {
    for_each_tuning(|| {
        // Parts of one row and of many, each with something left over, and tiles of a transpose.
        for (rows, columns) in [(1, 3_000_064 + 37), (1_303, 2_096)] {
            let x = Tensor::<i64>::iota(rows * columns).into_shape([rows, columns]).unwrap();
            let (row, column) = (Tensor::<i64>::iota(columns), x.slice(s![.., ..1]));
            let mut y = Tensor::zeros([rows, columns]);
            y.assign(&x + &row);
            y += x.view();
            y += column * &x;
            let expected = |i: i64| 2 * i + i % columns as i64 + (i - i % columns as i64) * i;
            assert!(y.iter().copied().eq((0..y.len() as i64).map(expected)), "{rows}x{columns}");

            let mut turned = Tensor::zeros([columns, rows]);
            turned.assign(x.t() + 1);
            let expected = |i: usize| (i % rows * columns + i / rows + 1) as i64;
            assert!(turned.iter().copied().eq((0..x.len()).map(expected)), "{rows}x{columns}");
        }
    });
}

#[test]
fn small_jobs_write_outputs_of_any_layout() {
    let x = Tensor::<i32>::iota(60).into_shape([3, 4, 5]).unwrap();
    let orders = [[0, 1, 2], [2, 1, 0], [1, 2, 0], [0, 2, 1]];
    for (first, second) in orders.into_iter().flat_map(|first| orders.map(|second| (first, second)))
    {
        for (isa, matrices) in Isa::available().flat_map(|isa| [(isa, 3), (isa, 1)]) {
            let x = x.slice(s![..matrices]);
            // A packed tensor whose axes lie in some order, and the permutation that undoes that.
            let packed = |order: [isize; 3]| {
                let back =
                    [0, 1, 2].map(|axis| order.iter().position(|&k| k == axis).unwrap() as isize);
                (x.permute(order).eval(), back)
            };
            let ((mut a, a_back), (b, b_back)) = (packed(first), packed(second));
            let mut spaced = Tensor::full([matrices, 4, 10], -1i64);
            let (mut a, b) = (a.permute_mut(a_back), b.permute(b_back));
            let mut c = spaced.slice_mut(s![.., .., 1..;2]);
            with_isa(isa, || {
                a += b * 2;
                tensor! { a = a + b; c = c - a as i64; }
            });
            assert!(a.iter().copied().eq((0..20 * matrices as i32).map(|k| 4 * k)));
            let expected = (0..20 * matrices as i64).flat_map(|k| [-1, -1 - 4 * k]);
            assert!(spaced.iter().copied().eq(expected), "{first:?} and {second:?} on {isa}");
        }
    }
}

#[test]
fn flipped_jobs_larger_than_the_cache_keep_their_rows_apart() {
    let shape @ [_, rows, columns] = [3, 18_001, 48];
    let x = Tensor::<i64>::iota(shape.iter().product()).into_shape(shape).unwrap();
    let (column, mut y) = (x.slice(s![.., .., ..1]), Tensor::zeros(shape));
    for_each_tuning(|| {
        with_threads(3, || y.assign(x.flip(1) + x.flip(2) * 2 - column));
        let expected = (0..x.len()).map(|k| {
            let (matrix, i, j) = (k / (rows * columns), k / columns % rows, k % columns);
            let at = |i: usize, j: usize| ((matrix * rows + i) * columns + j) as i64;
            at(rows - 1 - i, j) + 2 * at(i, columns - 1 - j) - at(i, 0)
        });
        assert!(y.iter().copied().eq(expected));
    });
}
