//! Pooling and resizing against plain loops, and at their edges.

use crate::naive::{self, Axis, Cell, each, integers, poisoned, pool_options, random};
use crate::strided::{Storage, Stored, seeded, storage};
use proptest::prelude::*;
use tensor_core::check::{Tolerance, assert_close};
use tensor_core::nn::{self, PoolOptions, UpsampleOptions};
use tensor_core::{Isa, f16, prelude::*, with_isa, with_threads};

const INFINITY: f32 = f32::INFINITY;

/// `modes` is ceil mode, and whether padding counts.
fn assert_matches_loops(
    leading: [usize; 2],
    axes: &[Axis],
    modes: [bool; 2],
    storages: [Storage; 2],
) {
    let (counts, windows) = naive::windows(axes, modes[0]);
    let options = pool_options(axes).ceil_mode(modes[0]).include_pad(modes[1]);
    let x_shape = [leading.to_vec(), each(axes, |axis| axis.len)].concat();
    let y_shape = [leading.to_vec(), counts].concat();
    let (x, grad) =
        (integers::<f32>(&x_shape, storages[0], 1), integers::<f32>(&y_shape, storages[1], 2));
    let (x, grad) = (x.view(), grad.view());

    let (xs, plane) = (x.to_vec(), x_shape[2..].iter().product::<usize>());
    let (mut maxima, mut places, mut means) = (Vec::new(), Vec::new(), Vec::new());
    let (mut max_dx, mut mean_dx) = (vec![0.0; xs.len()], vec![0.0; xs.len()]);
    for (out, g) in grad.to_vec().into_iter().enumerate() {
        let (window, base) = (&windows[out % windows.len()], out / windows.len() * plane);
        let inside = |cell: &Cell| if let Cell::Inside(i) = cell { Some(base + i) } else { None };
        let cells: Vec<usize> = window.iter().filter_map(inside).collect();
        let Some(best) = cells.iter().copied().reduce(|a, b| if xs[b] > xs[a] { b } else { a })
        else {
            assert!(nn::max_pool(x, options).is_err() && nn::avg_pool(x, options).is_err());
            return assert!(nn::avg_pool_backward(grad, &x_shape, options).is_err());
        };
        let padded = window.iter().filter(|&&cell| cell != Cell::Overhang).count();
        let divisor = if modes[1] { padded } else { cells.len() } as f32;
        maxima.push(xs[best]);
        places.push((best - base) as i64);
        means.push(cells.iter().map(|&i| xs[i]).sum::<f32>() / divisor);
        max_dx[best] += g;
        cells.iter().for_each(|&i| mean_dx[i] += g / divisor);
    }

    let (mut y, mut dx) = (poisoned(&y_shape, storages[1]), poisoned(&x_shape, storages[0]));
    let mut indices = Stored::new(&y_shape, storages[0], |_| -7);
    nn::max_pool_with_indices_into(x, options, y.view_mut(), indices.view_mut()).unwrap();
    assert_eq!((y.view().to_vec(), indices.view().to_vec()), (maxima.clone(), places));
    nn::max_pool_backward_into(grad, indices.view(), dx.view_mut()).unwrap();
    assert_eq!(dx.view().to_vec(), max_dx);
    nn::avg_pool_into(x, options, y.view_mut()).unwrap();
    assert_eq!(y.view().to_vec(), means);
    nn::max_pool_into(x, options, y.view_mut()).unwrap();
    assert_eq!(y.view().to_vec(), maxima);
    nn::avg_pool_backward_into(grad, options, dx.view_mut()).unwrap();
    assert_close(dx.view(), Tensor::from_vec(x_shape, mean_dx).unwrap(), Tolerance::abs(1e-5));
}

proptest! {
    #![proptest_config(seeded(160))]

    #[test]
    fn pooling_matches_plain_loops(
        leading in prop::sample::select(&[[0, 2], [1, 1], [2, 1], [2, 3], [1, 16], [2, 17], [1, 32], [1, 37], [1, 51]][..]),
        axes in naive::axes(),
        modes: [bool; 2],
        storages in [storage(), storage()],
    ) {
        assert_matches_loops(leading, &axes, modes, storages);
    }
}

#[test]
fn tiles_of_a_large_image_join_up() {
    let row_major = [Storage::RowMajor; 2];
    assert_matches_loops([1, 3], &[Axis::new(75, 3, 2, 1); 2], [true; 2], row_major);
    assert_matches_loops(
        [1, 3],
        &[Axis::new(2, 2, 1, 1), Axis::new(2500, 3, 1, 0)],
        [false; 2],
        row_major,
    );
    // Several blocks of channels in the backward maximum.
    assert_matches_loops([2, 9], &[Axis::new(50, 2, 5, 0); 2], [false; 2], row_major);
    // One window that is too large to buffer.
    assert_matches_loops([1, 3], &[Axis::new(70_000, 70_000, 1, 0)], [false; 2], row_major);
}

#[test]
fn bands_of_a_single_channel_join_up() {
    let dilated = Axis { dilation: 3, ..Axis::new(150, 3, 2, 2) };
    for (leading, axes) in [
        ([1, 1], vec![Axis::new(70, 2, 2, 0); 2]),
        ([1, 2], vec![Axis::new(103, 3, 2, 1), Axis::new(41, 2, 1, 1)]),
        ([2, 1], vec![Axis::new(3, 2, 1, 0), dilated, Axis::new(9, 2, 1, 0)]),
        ([1, 1], vec![Axis::new(3500, 2, 3, 0)]),
        ([1, 1], vec![Axis { dilation: 900, ..Axis::new(2000, 3, 1, 900) }]),
    ] {
        for (modes, storage) in [([false; 2], Storage::RowMajor), ([true; 2], Storage::Flipped)] {
            assert_matches_loops(leading, &axes, modes, [storage, Storage::RowMajor]);
        }
    }
}

#[test]
fn sequences_of_equal_length_are_told_from_the_others() {
    // All but two have two rows, so most of them can share registers.
    let starts: Vec<i64> = (0..=1200).map(|i| 2 * i - i64::from(i == 1100)).collect();
    let (x, starts) = (Tensor::<f32>::iota(2400), View::from(&starts[..]));
    let ends = starts.to_vec().into_iter().skip(1);
    let (maxima, rows) = nn::segment_max(&x, starts).unwrap();
    assert_eq!(rows.to_vec(), ends.clone().map(|end| end - 1).collect::<Vec<_>>());
    assert_eq!(maxima, rows.cast::<f32>().eval());
    let means = starts.iter().zip(ends).map(|(start, end)| (start + end - 1) as f32 / 2.0);
    let found = nn::segment_pool(&x, starts, nn::SegmentPooling::Mean).unwrap();
    assert_eq!(found.to_vec(), means.collect::<Vec<_>>());
}

#[test]
fn one_window_over_everything_spreads_its_gradient() {
    for padding in [0, 1] {
        let axes = [Axis::new(5, 5 + padding, 9, padding), Axis::new(3, 3, 1, 0)];
        assert_matches_loops([2, 3], &axes, [false, true], [Storage::Transposed; 2]);
    }
}

#[test]
fn unpooling_takes_indices_in_any_order() {
    let (planes, len) = (3, 2000);
    let index = |i: usize| (crate::strided::hash(i, 1) % len as u64) as usize;
    let indices = Stored::new(&[1, planes, 11], Storage::RowMajor, |i| index(i) as i64);
    let (y, mut expected) = (random::<f32>(&[1, planes, 11], 2), vec![0.0; planes * len]);
    y.iter().enumerate().for_each(|(i, value)| expected[i / 11 * len + index(i)] += value);
    let mut dx = poisoned(&[1, planes, len], Storage::RowMajor);
    nn::max_pool_backward_into(&y, indices.view(), dx.view_mut()).unwrap();
    assert_eq!(dx.view().to_vec(), expected);
}

#[test]
fn threads_share_a_large_plane_and_keep_the_order_of_its_values() {
    let (count, len) = (9001, 100_003);
    let scattered = |i: usize| (crate::strided::hash(i, 1) % 500) as usize * 200;
    let rising = |i: usize| (i % count / 3 * 33 + i % 2 * 900).min(len - 1);
    for index in [&scattered as &dyn Fn(usize) -> usize, &rising] {
        let mut indices: Vec<_> = (0..2 * count).map(|i| index(i) as i64).collect();
        let (y, mut sums) = (random::<f32>(&[1, 2, count], 2), vec![0.0; 2 * len]);
        let mut lasts = sums.clone();
        for (i, &value) in y.iter().enumerate() {
            sums[i / count * len + index(i)] += value;
            lasts[i / count * len + index(i)] = value;
        }
        with_threads(3, || {
            let good = Tensor::from_vec(y.shape(), indices.clone()).unwrap();
            let mut dx = poisoned(&[1, 2, len], Storage::RowMajor);
            nn::max_pool_backward_into(&y, &good, dx.view_mut()).unwrap();
            assert!(dx.view().to_vec() == sums);
            assert!(nn::max_unpool(&y, &good, [1, 2, len]).unwrap().to_vec() == lasts);
            for (at, bad) in [(2 * count - 1, len as i64), (5, -1)] {
                indices[at] = bad;
                let indices = Tensor::from_vec(y.shape(), indices.clone()).unwrap();
                let error = nn::max_unpool(&y, &indices, [1, 2, len]).unwrap_err().to_string();
                assert!(error.contains(&format!("index {bad} ")), "{error}");
            }
        });
    }
}

#[test]
fn bits_depend_on_neither_instruction_set_nor_threads_nor_layout() {
    let channels_last = random::<f32>(&[2, 12, 13, 35], 1);
    let x = channels_last.permute([0, 3, 1, 2]);
    for options in [PoolOptions::new(3).stride(2).padding(1), PoolOptions::new(9).stride(1)] {
        let run = |x: View<f32>| {
            (nn::avg_pool(x, options).unwrap(), nn::max_pool_with_indices(x, options).unwrap())
        };
        let expected = with_threads(1, || run(x.eval().view()));
        for isa in Isa::available() {
            assert!(with_threads(3, || with_isa(isa, || run(x))) == expected, "{isa}");
        }
    }
}

/// Such channels go many at a time, with no buffers.
#[test]
fn channels_that_are_last_on_both_sides_give_the_same_bits() {
    let (options, as_image) = (PoolOptions::new(3).stride(2).padding(1), [0, 3, 1, 2]);
    for (side, channels) in [(9, 17), (9, 32), (9, 47), (3, 130), (3, 201), (9, 1030)] {
        let x = random::<f32>(&[1, side, side, channels], 1);
        let (x, shape) = (x.permute(as_image), [1, side / 2 + 1, side / 2 + 1, channels]);
        let means = nn::avg_pool(x.eval(), options).unwrap();
        let (maxima, places) = nn::max_pool_with_indices(x.eval(), options).unwrap();
        for isa in Isa::available() {
            let (mut y, mut at) = (Tensor::full(shape, f32::NAN), Tensor::full(shape, -7));
            let (mut y, mut at) = (y.permute_mut(as_image), at.permute_mut(as_image));
            with_isa(isa, || nn::avg_pool_into(x, options, &mut y)).unwrap();
            assert!(y == means, "{channels} channels, {isa}");
            with_isa(isa, || nn::max_pool_with_indices_into(x, options, &mut y, &mut at)).unwrap();
            assert!(y == maxima && at == places, "{channels} channels, {isa}");
        }
    }
}

#[test]
fn padding_never_wins_and_no_window_starts_in_it() {
    let x = Tensor::from([[[-1.0f32, -2.0, -3.0, -4.0, -5.0]]]);
    let options = PoolOptions::new(2).padding(1).ceil_mode(true);
    assert_eq!(nn::max_pool(&x, options).unwrap().to_vec(), [-1.0, -2.0, -4.0]);
}

#[test]
fn an_overhang_is_not_in_the_divisor() {
    let x = Tensor::<f32>::iota(7).into_shape([1, 1, 7]).unwrap();
    let options = PoolOptions::new(2).stride(3).ceil_mode(true).include_pad(true);
    assert_eq!(nn::avg_pool(&x, options).unwrap().to_vec(), [0.5, 3.5, 6.0]);
}

#[test]
fn the_first_nan_wins_and_infinities_keep_their_index() {
    let nan = f32::NAN;
    let row = Tensor::from([1.0, nan, nan, -INFINITY, -INFINITY, -INFINITY, INFINITY, 0.0, nan]);
    for channels in [1, 16, 32] {
        let x = row.broadcast_to([1, channels, 9]);
        let (y, indices) = nn::max_pool_with_indices(x, PoolOptions::new(3)).unwrap();
        let expected = Tensor::from([nan, -INFINITY, nan]);
        assert_close(&y, expected.broadcast_to(y.shape()), Tolerance::exact());
        assert_eq!(indices.to_vec(), [1, 3, 8].repeat(channels));
    }
}

#[test]
fn an_average_of_halves_does_not_overflow() {
    let x = Tensor::full([1, 1, 4], f16::MAX);
    assert_eq!(nn::avg_pool(&x, PoolOptions::new(4)).unwrap().item(), f16::MAX);
}

#[test]
fn unpooling_writes_a_repeated_index_once() {
    let (y, indices) = (Tensor::from([[[5.0f32, 7.0]]]), Tensor::from([[[1i64, 1]]]));
    assert_eq!(nn::max_unpool(&y, &indices, [1, 1, 3]).unwrap().to_vec(), [0.0, 7.0, 0.0]);
}

#[test]
fn regions_of_interest_match_plain_loops() {
    let (channels, height, width, size) = (5, 7, 9, [3, 2]);
    let x = integers::<f32>(&[2, channels, height, width], Storage::Transposed, 1);
    // Whole, small, inverted, partly outside, wholly outside, and with halves to round.
    let boxes = [
        [0.0f32, 0.0, 16.0, 12.0],
        [4.0, 2.0, 4.0, 4.0],
        [10.0, 8.0, 2.0, 2.0],
        [-7.0, 6.0, 5.0, 30.0],
        [40.0, 0.0, 50.0, 6.0],
        [1.0, 3.0, 13.0, 9.0],
    ];
    let (x, images) = (x.view(), [1, 0, 1, 1, 0, 1]);
    let (y, indices) =
        nn::roi_pool(x, Tensor::from(boxes), Tensor::from(images), size, 0.5).unwrap();
    let (grad, mut dx) = (integers::<f32>(y.shape(), Storage::Gapped, 2), x.zeros_like());
    for index in crate::strided::indices(y.shape()) {
        let (corners, image) =
            (boxes[index[0]].map(|at| (at * 0.5).round()), images[index[0]] as usize);
        let bin = |first: f32, last: f32, axis: usize, len: usize| {
            let edge =
                |bin: usize| first + bin as f32 * (last - first + 1.0).max(1.0) / size[axis] as f32;
            edge(index[2 + axis]).floor() as usize
                ..len.min(edge(index[2 + axis] + 1).ceil() as usize)
        };
        let (rows, columns) =
            (bin(corners[1], corners[3], 0, height), bin(corners[0], corners[2], 1, width));
        let cells = rows.flat_map(|row| columns.clone().map(move |column| (row, column)));
        let cells = cells.map(|(row, column)| [image, index[1], row, column]);
        let best = cells.reduce(|a, b| if x[b] > x[a] { b } else { a });
        let expected = best.map_or((0.0, -1), |at| (x[at], (at[2] * width + at[3]) as i64));
        assert_eq!((y[&index], indices[&index]), expected, "{index:?}");
        best.into_iter().for_each(|at| dx[at] += grad.view()[&index]);
    }
    assert!(indices.iter().any(|&index| index == -1));
    assert_eq!(
        nn::roi_pool_backward(grad.view(), &indices, Tensor::from(images), x.shape()).unwrap(),
        dx
    );
}

#[test]
fn no_regions_give_nothing_and_a_zero_gradient() {
    let (x, images) = (Tensor::<f32>::ones([1, 2, 3, 3]), Tensor::<i32>::zeros([0]));
    let (y, indices) =
        nn::roi_pool(&x, Tensor::<f32>::zeros([0, 4]), &images, [2, 2], 1.0).unwrap();
    assert_eq!(y.shape(), [0, 2, 2, 2]);
    assert_eq!(nn::roi_pool_backward(&y, &indices, &images, x.shape()).unwrap(), x.zeros_like());
}

#[test]
fn gradients_of_maxima_in_a_half_type_are_rounded_once() {
    // Added one at a time, the ones would be lost beside 2048.
    let grad = Tensor::from([2048.0f32, 1.0, 1.0, 3.0]).cast::<f16>().eval();
    let indices = Tensor::from([1i64, 1, 1, 2]);
    let expected = [0.0, 2050.0, 3.0].map(f16::from_f32);
    let [planes, pooled] = [[50, 300, 3], [50, 300, 4]];
    let dx = nn::max_pool_backward(grad.broadcast_to(pooled), indices.broadcast_to(pooled), planes);
    assert!(dx.unwrap() == Tensor::from(expected).broadcast_to(planes));
    assert_eq!(nn::segment_max_backward(&grad, &indices, 3).unwrap().to_vec(), expected);
}

#[test]
fn resizing_to_the_same_size_changes_nothing() {
    let x = Tensor::from([[[[1.0f32, INFINITY, 3.0], [-INFINITY, 5.0, 6.0]]]]);
    for align_corners in [false, true] {
        let options = UpsampleOptions::default().align_corners(align_corners);
        assert_eq!(nn::upsample_bilinear(x.t(), [3, 2], options).unwrap(), x.t());
    }
}

#[test]
fn resizing_is_a_product_with_a_matrix_on_each_side() {
    let matrix = |inputs: usize, outputs: usize| {
        let weight = |k: usize| {
            let place = ((k / inputs) as f64 + 0.5) * inputs as f64 / outputs as f64 - 0.5;
            (1.0 - (place.clamp(0.0, inputs as f64 - 1.0) - (k % inputs) as f64).abs()).max(0.0)
        };
        Tensor::from_vec([outputs, inputs], (0..outputs * inputs).map(weight).collect()).unwrap()
    };
    for (channels, width) in [(1, 1), (5, 2), (6, 3), (3, 4), (2, 7), (9, 13), (1, 32), (70, 45)] {
        let (down, across) = (matrix(11, 30), matrix(9, width));
        let (x, grad) =
            (random::<f64>(&[channels, 1, 9, 11], 1), random(&[channels, 1, 30, width], 2));
        let y = down.matmul(x.t()).unwrap().matmul(across.t()).unwrap();
        let dx = down.t().matmul(&grad).unwrap().matmul(&across).unwrap();
        for isa in Isa::available() {
            let (options, tolerance) = (UpsampleOptions::default(), Tolerance::abs(1e-12));
            let both = || {
                let y = nn::upsample_bilinear(x.t(), [30, width], options).unwrap();
                (y, nn::upsample_bilinear_backward(&grad, dx.shape(), options).unwrap())
            };
            let got = with_threads(3, || with_isa(isa, both));
            assert_close(got.0, &y, tolerance);
            assert_close(got.1, &dx, tolerance);
        }
    }
}

#[test]
fn shrinking_a_view_reads_only_its_samples() {
    let x = Tensor::from([[[1.0f32], [2.0]]]);
    let y = nn::upsample_bilinear(x.broadcast_to([1, 2, 1 << 50]), 2, UpsampleOptions::default());
    assert_eq!(y.unwrap().to_vec(), [1.0, 1.0, 2.0, 2.0]);
}

#[test]
fn maxout_takes_strided_input_and_propagates_nan() {
    let x = Tensor::from([[1.0f32, 4.0], [f32::NAN, 4.0], [2.0, -1.0], [3.0, -2.0]]);
    let (y, winners) = nn::maxout(x.t(), 2).unwrap();
    assert_close(y, Tensor::from([[f32::NAN, 3.0], [4.0, -1.0]]), Tolerance::exact());
    assert_eq!(winners.to_vec(), [1, 1, 0, 0]);
}
