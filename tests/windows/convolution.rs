//! Convolution and its columns against plain loops.

use crate::naive::{self, Axis, Cell, conv_options, each, integers, poisoned, random};
use crate::strided::{Storage, seeded, storage};
use proptest::prelude::*;
use tensor_core::nn::{self, ConvOptions};
use tensor_core::{Isa, f16, prelude::*, with_isa, with_threads};

/// `sizes` is the images, the groups, and the channels and the filters of each group.
fn assert_matches_loops(sizes: [usize; 4], axes: &[Axis], storages: [Storage; 3]) {
    assert_matches_loops_in::<f32>(sizes, axes, storages);
}

fn assert_matches_loops_in<T: Float>(sizes: [usize; 4], axes: &[Axis], storages: [Storage; 3]) {
    let [images, groups, channels, filters] = sizes;
    let (counts, windows) = naive::windows(axes, false);
    let x_shape = [vec![images, groups * channels], each(axes, |axis| axis.len)].concat();
    let w_shape = [vec![groups * filters, channels], each(axes, |axis| axis.size)].concat();
    let y_shape = [vec![images, groups * filters], counts].concat();
    let (x, w) = (integers::<T>(&x_shape, storages[0], 1), integers(&w_shape, storages[1], 2));
    let grad = integers(&y_shape, storages[2], 3);

    let [xs, ws, gs] =
        [&x, &w, &grad].map(|operand| operand.view().cast::<f64>().eval().into_vec());
    let [mut dxs, mut dws, mut ys] = [&xs, &ws, &gs].map(|values| vec![0.0; values.len()]);
    let plane: usize = x_shape[2..].iter().product();
    for out in 0..ys.len() {
        let (window, map) = (&windows[out % windows.len()], out / windows.len());
        let (image, filter) = (map / y_shape[1], map % y_shape[1]);
        for channel in 0..channels {
            let source = (image * groups + filter / filters) * channels + channel;
            for (tap, cell) in window.iter().enumerate() {
                let Cell::Inside(index) = cell else { continue };
                let (i, j) =
                    (source * plane + index, (filter * channels + channel) * window.len() + tap);
                ys[out] += xs[i] * ws[j];
                dxs[i] += gs[out] * ws[j];
                dws[j] += gs[out] * xs[i];
            }
        }
    }

    let options = conv_options(axes).groups(groups);
    let (mut dx, mut dw) = (poisoned(&x_shape, storages[0]), poisoned(&w_shape, storages[1]));
    let mut y = poisoned(&y_shape, storages[2]);
    nn::conv_into(x.view(), w.view(), options, y.view_mut()).unwrap();
    nn::conv_backward_input_into(grad.view(), w.view(), options, dx.view_mut()).unwrap();
    nn::conv_backward_weight_into(grad.view(), x.view(), options, dw.view_mut()).unwrap();
    let rounded = |sums: Vec<f64>| sums.into_iter().map(T::from_f64).collect::<Vec<_>>();
    assert_eq!([y, dx, dw].map(|result| result.view().to_vec()), [ys, dxs, dws].map(rounded));
}

fn assert_columns_match_loops(axes: &[Axis], storage: Storage) {
    let shape = [vec![2, 2], each(axes, |axis| axis.len)].concat();
    let (size, options) = (each(axes, |axis| axis.size), conv_options(axes));
    let (x, (_, windows)) = (integers::<f32>(&shape, storage, 1), naive::windows(axes, false));
    let (xs, cells) = (x.view().to_vec(), windows[0].len());
    let columns = integers::<f32>(&[2, 2 * cells, windows.len()], storage, 2);

    let (mut unfolded, mut folded) = (Vec::new(), vec![0.0; xs.len()]);
    for (i, value) in columns.view().to_vec().into_iter().enumerate() {
        let (row, window) = (i / windows.len(), &windows[i % windows.len()]);
        unfolded.push(0.0);
        if let Cell::Inside(index) = window[row % cells] {
            let source = row / cells * (xs.len() / 4) + index;
            unfolded[i] = xs[source];
            folded[source] += value;
        }
    }
    assert_eq!(nn::im2col(x.view(), &size[..], options).unwrap().to_vec(), unfolded);
    assert_eq!(nn::col2im(columns.view(), &shape, &size[..], options).unwrap().to_vec(), folded);
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn convolution_matches_plain_loops(
        sizes in [0..4usize, 1..3usize, 0..3usize, 0..4usize],
        axes in naive::axes(),
        storages in [storage(), storage(), storage()],
    ) {
        assert_matches_loops(sizes, &axes, storages);
    }

    #[test]
    fn columns_hold_each_window_and_fold_back(axes in naive::axes(), storage in storage()) {
        assert_columns_match_loops(&axes, storage);
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn enough_channels_and_filters_to_fill_registers_match_plain_loops(
        sizes in prop::sample::select(&[[9, 1, 16, 16], [5, 2, 13, 27], [18, 1, 25, 16]][..]),
        axes in naive::axes().prop_filter("it is quick", |axes| {
            axes.iter().map(|axis| (axis.len + axis.padding) * axis.size).product::<usize>() < 200
        }),
        storages in [storage(), storage(), storage()],
    ) {
        assert_matches_loops(sizes, &axes, storages);
    }
}

/// One to three axes, with enough windows for the lanes to be positions.
fn long_axes() -> impl Strategy<Value = Vec<Axis>> {
    let axis = |lens: std::ops::Range<usize>| {
        (lens, 1..5usize, 1..4usize, 0..5usize, 1..3usize).prop_map(
            |(len, size, stride, padding, dilation)| Axis { len, size, stride, padding, dilation },
        )
    };
    use prop::collection::vec;
    prop_oneof![vec(axis(60..200), 1), vec(axis(12..26), 2), vec(axis(7..10), 3)]
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn few_filters_on_larger_images_match_plain_loops(
        sizes in [1..3usize, 1..3usize, 1..4usize, 1..5usize],
        axes in long_axes(),
        storages in [storage(), storage(), storage()],
    ) {
        assert_matches_loops(sizes, &axes, storages);
    }
}

proptest! {
    #![proptest_config(seeded(40))]

    #[test]
    fn a_filter_for_each_of_many_channels_matches_plain_loops(
        (images, channels) in (1..3usize, 12..36usize),
        axes in naive::axes(),
        storages in [storage(), storage(), storage()],
    ) {
        assert_matches_loops([images, channels, 1, 1], &axes, storages);
    }
}

#[test]
fn every_count_of_few_filters_matches_plain_loops() {
    for filters in 1..=17 {
        assert_matches_loops([1, 1, 2, filters], &[Axis::new(70, 3, 1, 1)], [Storage::RowMajor; 3]);
    }
}

/// A row-major result is unfolded, an image at a time, and any other is direct.
#[test]
fn first_layers_with_many_filters_match_plain_loops() {
    let axes = [Axis::new(23, 2, 1, 1), Axis::new(47, 3, 2, 1)];
    for storage in [Storage::RowMajor, Storage::Transposed] {
        with_threads(3, || assert_matches_loops([3, 1, 1, 33], &axes, [storage; 3]));
    }
    assert_matches_loops_in::<f16>(
        [1, 2, 1, 32],
        &[Axis::new(520, 3, 1, 0)],
        [Storage::RowMajor; 3],
    );
}

#[test]
fn depthwise_blocks_of_images_and_of_channels_join_up() {
    let wide = Axis { dilation: 9, ..Axis::new(3, 2, 1, 8) };
    // The padding fills a block with few elements.
    assert_matches_loops([11, 19, 1, 1], &[wide; 2], [Storage::RowMajor; 3]);
    assert_matches_loops_in::<f64>([1, 100, 1, 1], &[wide; 2], [Storage::RowMajor; 3]);
    assert_matches_loops_in::<f16>(
        [2, 17, 1, 1],
        &[Axis::new(7, 3, 2, 1); 2],
        [Storage::Gapped; 3],
    );
}

#[test]
fn depthwise_layers_match_plain_loops_in_every_type_and_instruction_set() {
    let axes = [Axis::new(13, 3, 1, 1), Axis::new(20, 4, 3, 2)];
    let storages = [Storage::Flipped, Storage::Transposed, Storage::Gapped];
    for isa in Isa::available() {
        with_isa(isa, || {
            assert_matches_loops([2, 35, 1, 1], &axes, storages);
            assert_matches_loops_in::<f64>([2, 2, 5, 4], &axes, storages);
            assert_matches_loops_in::<f16>([1, 3, 1, 2], &axes, storages);
        });
    }
    // Several blocks of groups, and several parts of the channels.
    assert_matches_loops([2, 40, 1, 1], &[Axis::new(24, 3, 1, 1); 2], [Storage::RowMajor; 3]);
    assert_matches_loops([3, 1, 70, 2], &[Axis::new(12, 2, 1, 0); 2], [Storage::RowMajor; 3]);
}

#[test]
fn windows_that_lie_apart_and_planes_in_blocks_match_plain_loops() {
    let dilated = Axis { dilation: 2, ..Axis::new(17, 3, 6, 0) };
    let once = Axis::new(5, 4, 1 << 40, 0);
    for axes in [
        &[Axis::new(9, 2, 3, 0), Axis::new(13, 4, 4, 0)][..],
        &[Axis::new(4, 1, 2, 0), once, dilated],
        &[Axis::new(8, 4, 4, 1), once],
        &[Axis::new(50, 3, 1, 1); 2],
    ] {
        for storage in [Storage::RowMajor, Storage::Flipped, Storage::Transposed] {
            assert_columns_match_loops(axes, storage);
            assert_matches_loops([2, 1, 2, 3], axes, [storage; 3]);
        }
    }
}

#[test]
fn a_small_weight_sums_its_gradient_over_slabs_of_images() {
    // Each weight is the sum of `x` over a shifted box, times that of the images' gradients.
    let (images, side) = (5, 70);
    let slopes = Tensor::<f32>::iota(images).into_shape([images, 1, 1, 1]).unwrap();
    let x = (&Tensor::<i32>::iota(side + 2) % 5 - 2).cast::<f32>().eval();
    let shifted = [0, 1, 2].map(|first| x.to_vec()[first..][..side - 1].iter().sum::<f32>());
    for (channels, filters) in [(4, 16), (32, 2)] {
        let grad = slopes.broadcast_to([images, filters, side, side - 1]);
        let x = x.slice_axis(0, ..side + 1).broadcast_to([images, channels, side + 2, side + 1]);
        let (shape, options) = ([filters, channels, 3, 3], ConvOptions::default());
        let expected = Tensor::from(shifted.map(|sum| sum * (10 * side) as f32));
        let dw = with_threads(3, || nn::conv_backward_weight(grad, x, shape, options)).unwrap();
        assert!(dw == expected.broadcast_to(shape), "{shape:?}");
        let [grad, x] = [grad, x].map(|operand| operand.cast::<f16>().eval());
        let dw = nn::conv_backward_weight(grad, x, shape, options).unwrap();
        assert!(dw == expected.broadcast_to(shape).cast::<f16>().eval(), "{shape:?}");
    }
}

/// One on each route. The first band has padding before it, and the last only after.
#[test]
fn the_gradient_of_a_weight_is_summed_over_bands_of_one_image() {
    let (plain, spaced) = (Axis::new(67, 3, 1, 1), Axis { dilation: 2, ..Axis::new(131, 3, 2, 3) });
    let rows: [([usize; 4], &[Axis]); 8] = [
        ([1, 1, 11, 32], &[spaced, plain]),
        ([1, 1, 80, 4], &[plain, spaced]),
        ([1, 64, 1, 1], &[Axis::new(69, 7, 1, 3), Axis::new(61, 7, 1, 3)]),
        ([1, 1, 60, 50], &[Axis::new(67, 1, 1, 0); 2]),
        ([1, 1, 33, 32], &[Axis::new(8_201, 3, 1, 2)]),
        ([2, 1, 11, 32], &[Axis::new(17, 3, 1, 1), Axis::new(16, 1, 1, 0), Axis::new(17, 3, 1, 1)]),
        // These have no bands: some would be all padding, or have no row.
        ([1, 1, 33, 32], &[Axis::new(201, 3, 1, 4_100)]),
        ([1, 1, 33, 32], &[Axis::new(1, 1, 1, 0), Axis::new(8_201, 3, 1, 1)]),
    ];
    for (sizes, axes) in rows {
        assert_matches_loops(sizes, axes, [Storage::RowMajor; 3]);
    }
}

#[test]
fn an_infinite_input_reaches_only_the_weights_that_meet_it() {
    let mut x = Tensor::<f32>::ones([1, 1, 9, 9]);
    x[[0, 0, 8, 8]] = f32::INFINITY;
    let grad = Tensor::ones([1, 1, 8, 8]);
    let dw = nn::conv_backward_weight(grad, x, [1, 1, 2, 2], ConvOptions::default());
    assert_eq!(dw.unwrap().to_vec(), [64.0, 64.0, 64.0, f32::INFINITY]);
}

#[test]
fn full_registers_match_plain_loops_in_every_type_and_instruction_set() {
    let axes = [Axis::new(5, 3, 2, 1), Axis::new(4, 2, 1, 1)];
    let storages = [Storage::Flipped, Storage::Transposed, Storage::RowMajor];
    for isa in Isa::available() {
        with_isa(isa, || assert_matches_loops([2, 1, 29, 29], &axes, storages));
    }
    assert_matches_loops_in::<f64>([2, 2, 7, 19], &axes, storages);
    assert_matches_loops_in::<f16>([2, 1, 29, 29], &axes, storages);
}

#[test]
fn parts_of_many_windows_terms_and_filters_join_up() {
    let row_major = [Storage::RowMajor; 3];
    // Strides make blocks small, so that an image has several. Some cells are in no window.
    assert_matches_loops([1, 1, 16, 16], &[Axis::new(9000, 3, 16, 1)], row_major);
    assert_matches_loops([1, 1, 32, 16], &[Axis::new(3800, 4, 4, 3)], row_major);
    assert_matches_loops(
        [1, 1, 12, 16],
        &[Axis::new(5, 2, 2, 1), Axis::new(1700, 3, 3, 0)],
        row_major,
    );
    assert_matches_loops([1, 1, 130, 16], &[Axis::new(5, 3, 1, 1); 2], row_major);
    assert_matches_loops([1, 1, 16, 270], &[Axis::new(18, 2, 1, 0)], row_major);
}

#[test]
fn an_infinite_weight_reaches_only_the_input_cells_that_meet_it() {
    for channels in [1, 32] {
        let mut w = Tensor::<f32>::ones([16, channels, 3]);
        w[[0, 0, 0]] = f32::INFINITY;
        let grad = Tensor::ones([1, 16, 18]);
        let dx = nn::conv_backward_input(grad, w, [1, channels, 20], ConvOptions::default());
        assert_eq!(dx.unwrap().to_vec()[17..20], [f32::INFINITY, 32.0, 16.0]);
    }
}

#[test]
fn an_infinite_depthwise_weight_reaches_only_the_input_cells_that_meet_it() {
    let mut w = Tensor::<f32>::ones([16, 1, 3]);
    w[[0, 0, 0]] = f32::INFINITY;
    let options = ConvOptions::default().groups(16);
    let dx = nn::conv_backward_input(Tensor::ones([1, 16, 18]), w, [1, 16, 20], options);
    assert_eq!(dx.unwrap().to_vec()[17..21], [f32::INFINITY, 2.0, 1.0, 1.0]);
}

#[test]
fn blocks_of_images_of_rows_and_of_part_of_a_row_join_up() {
    // Each has more than a megabyte of columns, which the portable code unfolds.
    let row_major = [Storage::RowMajor; 3];
    for isa in [Isa::Portable, Isa::current()] {
        with_isa(isa, || {
            assert_matches_loops([7, 1, 8, 1], &[Axis::new(24, 3, 1, 1); 2], row_major);
            assert_matches_loops([1, 2, 4, 1], &[Axis::new(131, 3, 2, 1); 2], row_major);
            assert_matches_loops([1, 1, 2, 1], &[Axis::new(5000, 31, 1, 20)], row_major);
        });
    }
    assert_matches_loops([1, 1, 1, 1], &[Axis::new(40_000, 3, 2, 1)], row_major);
}

/// Large images are multiplied one at a time, where they lie, and small ones together.
#[test]
fn windows_of_one_cell_match_plain_loops() {
    for side in [7, 8, 23] {
        let axes = [Axis::new(side, 1, 1, 0); 2];
        assert_matches_loops([3, 2, 19, 21], &axes, [Storage::RowMajor; 3]);
        assert_matches_loops_in::<tensor_core::f16>([3, 1, 33, 3], &axes, [Storage::RowMajor; 3]);
    }
    assert_matches_loops([2, 1, 3, 2], &[Axis::new(60_000, 1, 1, 0)], [Storage::RowMajor; 3]);
}

#[test]
fn bits_do_not_depend_on_the_threads() {
    let layers = [[4, 8, 44, 2, 1], [2, 70, 20, 9, 1], [1, 64, 9, 48, 1], [4, 40, 28, 40, 40]];
    for [images, channels, side, filters, groups] in layers {
        let x = random::<f32>(&[images, channels, side, side], 1);
        let w = random(&[filters, channels / groups, 3, 3], 2);
        let options = ConvOptions::default().padding(1).groups(groups);
        let run = || {
            let y = nn::conv(&x, &w, options).unwrap();
            (nn::conv_backward(&y, &x, &w, options).unwrap(), y)
        };
        let single = with_threads(1, run);
        assert!([2, 5].into_iter().all(|threads| with_threads(threads, run) == single));
    }
}

/// Threads cut such an image into bands, whose edges fall anywhere within a stride.
#[test]
fn one_image_with_few_filters_has_the_same_bits_on_any_threads() {
    for [channels, side, filters, stride] in
        [[32, 19, 32, 1], [32, 29, 24, 2], [8, 37, 8, 1], [6, 75, 5, 3]]
    {
        let (x, w) =
            (random::<f32>(&[1, channels, side, side], 1), random(&[filters, channels, 3, 3], 2));
        let options = ConvOptions::default().padding(1).stride(stride);
        let run = || {
            let y = nn::conv(&x, &w, options).unwrap();
            (nn::conv_backward_input(&y, &w, x.shape(), options).unwrap(), y)
        };
        let single = with_threads(1, run);
        assert!([2, 5].into_iter().all(|threads| with_threads(threads, run) == single), "{side}");
    }
}

#[test]
fn half_types_are_summed_in_f32() {
    // An f16 sum of ones stops at 2048.
    let (row, one) = (Tensor::<f16>::ones([1, 1, 3000]), Tensor::<f16>::ones([1, 1, 1]));
    let options = ConvOptions::default();
    assert_eq!(nn::conv(&row, &row, options).unwrap().item().to_f32(), 3000.0);
    let dw = nn::conv_backward_weight(&row, &row, one.shape(), options).unwrap();
    assert_eq!(dw.item().to_f32(), 3000.0);
    let dx = nn::conv_backward_input(&row, &row, one.shape(), options.padding(2999)).unwrap();
    assert_eq!(dx.item().to_f32(), 3000.0);
}

#[test]
fn steps_that_are_never_taken_may_be_huge() {
    let (x, w) = (Tensor::from([[[2.0f32, 5.0]]]), Tensor::from([[[3.0f32]]]));
    let options = ConvOptions::default().stride(usize::MAX).dilation(usize::MAX);
    assert_eq!(nn::conv(&x, &w, options).unwrap().to_vec(), [6.0]);
}

#[test]
fn an_image_of_nothing_but_padding_gives_zeros() {
    let (x, w) = (Tensor::<f32>::zeros([1, 1, 0]), Tensor::ones([1, 1, 2]));
    assert_eq!(nn::conv(&x, &w, ConvOptions::default().padding(2)).unwrap().to_vec(), [0.0; 3]);
}

#[test]
fn circular_filters_may_be_longer_than_their_rows() {
    for (len, taps) in [(0, 3), (1, 1), (1, 5), (2, 9), (5, 3), (19, 7)] {
        let x = integers::<f32>(&[2, len], Storage::Transposed, 1);
        let w = integers::<f32>(&[2, taps], Storage::Flipped, 2);
        let (x, w) = (x.view(), w.view());
        let expected = (0..2 * len).map(|i| {
            let source = |j: usize| (i % len + j + len * taps - taps / 2) % len;
            (0..taps).map(|j| x[[i / len, source(j)]] * w[[i / len, j]]).sum::<f32>()
        });
        assert_eq!(nn::circular_conv(x, w).unwrap().to_vec(), expected.collect::<Vec<_>>());
    }
}
