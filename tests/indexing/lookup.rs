use crate::strided::{Storage, Stored, hash, indices, noise, seeded, storage};
use proptest::prelude::*;
use tensor_core::prelude::*;
use tensor_core::{Isa, bf16, f16, with_isa, with_threads};

fn shape_and_axis() -> impl Strategy<Value = (Vec<usize>, usize)> {
    (prop::collection::vec(0..5usize, 1..4), any::<prop::sample::Index>()).prop_map(
        |(mut shape, axis)| {
            let axis = axis.index(shape.len());
            shape[axis] += 1;
            (shape, axis)
        },
    )
}

fn check_slices(shape: &[usize], axis: usize, ids_shape: &[usize], storages: [Storage; 3]) {
    let mut table = Stored::<f32>::new(shape, storages[0], |i| noise(i, 1));
    let id = |i| (hash(i, 2) % (shape[axis] as u64 + 1)) as i64 - 1;
    let ids = Stored::new(ids_shape, storages[1], id);
    let picked = [&shape[..axis], ids_shape, &shape[axis + 1..]].concat();
    let values = Stored::<f32>::new(&picked, storages[2], |i| noise(i, 3));
    let (ids, values, end) = (ids.view(), values.view(), axis + ids_shape.len());

    let (mut read, mut added) = (Tensor::zeros(&picked), table.view().eval());
    for index in indices(&picked) {
        if let Ok(id) = usize::try_from(ids[&index[axis..end]]) {
            let place = [&index[..axis], &[id], &index[end..]].concat();
            read[&index] = table.view()[&place];
            added[&place] += 0.3 * values[&index];
        }
    }
    assert_eq!(table.view().index_select_padded(axis as isize, ids).unwrap(), read);
    table.view_mut().index_add_padded(axis as isize, ids, values, 0.3).unwrap();
    assert_eq!(table.view(), added);
}

fn check_elements(shape: &[usize], axis: usize, len: usize, shared: u8, storages: [Storage; 3]) {
    let mut table = Stored::<f32>::new(shape, storages[0], |i| noise(i, 1));
    let mut picked = shape.to_vec();
    picked[axis] = len;
    let own = |(i, &len): (usize, &usize)| if i != axis && shared >> i & 1 == 1 { 1 } else { len };
    let ids_shape: Vec<_> = picked.iter().enumerate().map(own).collect();
    let ids = Stored::new(&ids_shape, storages[1], |i| (hash(i, 2) % shape[axis] as u64) as i32);
    let values = Stored::<f32>::new(&picked, storages[2], |i| noise(i, 3));
    let (ids, values) = (ids.view(), values.view());

    let (mut read, mut added) = (Tensor::zeros(&picked), table.view().eval());
    let mut written = added.clone();
    for index in indices(&picked) {
        let mut place = index.clone();
        place[axis] = ids.broadcast_to(&picked)[&index] as usize;
        read[&index] = table.view()[&place];
        added[&place] += values[&index];
        written[&place] = values[&index];
    }
    let axis = axis as isize - shape.len() as isize;
    assert_eq!(table.view().gather(axis, ids).unwrap(), read);
    table.view_mut().scatter_add(axis, ids, values).unwrap();
    assert_eq!(table.view(), added);
    table.view_mut().scatter(axis, ids, values).unwrap();
    assert_eq!(table.view(), written);
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn slices_are_read_and_added_as_by_plain_loops(
        (shape, axis) in shape_and_axis(),
        ids_shape in prop::collection::vec(0..5usize, 0..3),
        storages in [storage(), storage(), storage()],
    ) {
        check_slices(&shape, axis, &ids_shape, storages);
    }

    #[test]
    fn elements_are_read_written_and_added_as_by_plain_loops(
        (shape, axis) in shape_and_axis(),
        len in 0..7usize,
        shared: u8,
        storages in [storage(), storage(), storage()],
    ) {
        check_elements(&shape, axis, len, shared, storages);
    }

    #[test]
    fn half_sums_are_those_of_f32_rounded_once(
        (shape, axis) in shape_and_axis(),
        is_shared: bool,
        storage in storage(),
    ) {
        let mut table = Stored::<bf16>::new(&shape, storage, |i| noise(i, 1));
        let (mut picked, mut list) = (shape.clone(), vec![1; shape.len()]);
        (picked[axis], list[axis]) = (20, 20);
        let id = |i| (hash(i, 2) % shape[axis] as u64) as i32;
        let ids = Stored::new(if is_shared { &list } else { &picked }, storage, id);
        let values = Stored::<bf16>::new(&picked, Storage::RowMajor, |i| noise(i, 3));
        let mut wide = table.view().cast::<f32>().eval();
        wide.scatter_add(axis as isize, ids.view(), values.view().cast::<f32>().eval()).unwrap();
        table.view_mut().scatter_add(axis as isize, ids.view(), values.view()).unwrap();
        prop_assert_eq!(table.view(), wide.cast::<bf16>().eval());
    }
}

#[test]
fn many_short_slices_and_a_few_long_ones_are_read_on_several_threads() {
    let row_major = [Storage::RowMajor; 3];
    with_threads(3, || {
        check_slices(&[50, 3], 0, &[9000], row_major);
        check_slices(
            &[2, 9, 5],
            1,
            &[3, 40],
            [Storage::RowMajor, Storage::Transposed, Storage::Gapped],
        );
        check_slices(&[3, 700], 0, &[5], row_major);
    });
}

/// Whole cache lines are stored past the cache, unless the table's bytes are not aligned as words.
#[test]
fn slices_of_a_result_larger_than_the_cache_are_all_read() {
    for (width, first) in [(576, 4), (4_160, 0), (576, 1)] {
        let bytes = (0..97 * (width + 8)).map(|i| (hash(i, 1) % 251) as u8).collect();
        let storage = Tensor::from_vec([97, width + 8], bytes).unwrap();
        let table = storage.slice(tensor_core::s![.., first..first + width]);
        let ids: Tensor<i32> =
            (0..(41 << 20) / width).map(|i| (hash(i, 2) % 98) as i32 - 1).collect();
        let picked = with_threads(3, || table.index_select_padded(0, &ids)).unwrap();
        let rows = [vec![0; width], table.to_vec()].concat();
        for (row, &id) in picked.as_slice().unwrap().chunks(width).zip(ids.iter()) {
            assert!(row == &rows[(id + 1) as usize * width..][..width], "row {id} of {width}");
        }
    }
}

/// Short lanes go side by side in blocks, and few lanes one by one. Threads start inside rows.
#[test]
fn narrow_picks_are_read_written_and_added_on_several_threads() {
    for (shape, axis, len) in [
        (&[7001, 3][..], 1, 3),
        (&[3, 1500, 9], 2, 7),
        (&[200, 40], 1, 15),
        (&[30, 50, 3], 1, 300),
        (&[50, 7], 0, 4100),
    ] {
        for storage in [Storage::RowMajor, Storage::Gapped] {
            with_threads(3, || check_elements(shape, axis, len, 0, [storage; 3]));
        }
    }
}

#[test]
fn threads_that_share_out_the_rows_of_a_table_add_as_plain_loops_do() {
    let row_major = [Storage::RowMajor; 3];
    with_threads(3, || {
        check_slices(&[900, 47], 0, &[5000], row_major);
        check_slices(
            &[2, 300, 80],
            1,
            &[2000],
            [Storage::RowMajor, Storage::Flipped, Storage::RowMajor],
        );
        check_slices(&[9, 8300], 0, &[30], row_major);
    });
}

#[test]
fn threads_keep_the_order_of_duplicates() {
    let values = Stored::<f32>::new(&[1500, 300], Storage::RowMajor, |i| noise(i, 1));
    let rows = Stored::new(&[1500], Storage::RowMajor, |i| (hash(i, 2) % 7) as i64);
    let columns = Stored::new(&[1500, 300], Storage::RowMajor, |i| (hash(i, 3) % 7) as i32);
    let results = || {
        let (mut by_rows, mut by_columns) = (Tensor::zeros([7, 300]), Tensor::zeros([1500, 7]));
        by_rows.index_add(0, rows.view(), values.view(), 1.0).unwrap();
        by_columns.scatter_add(1, columns.view(), values.view()).unwrap();
        [
            by_rows.index_select(0, rows.view()).unwrap(),
            by_columns.gather(1, columns.view()).unwrap(),
        ]
    };
    assert!(with_threads(3, results) == with_threads(1, results));
}

#[test]
fn duplicates_all_add_and_the_last_overwrites() {
    let (ids, values) = (Tensor::from([0u8, 0, 4]), Tensor::from([1.0f32, 3.0, 5.0]));
    let mut x = Tensor::zeros([5]);
    x.scatter_add(0, &ids, &values).unwrap();
    assert_eq!(x.to_vec(), [4.0, 0.0, 0.0, 0.0, 5.0]);
    x.scatter(0, &ids, &values).unwrap();
    assert_eq!(x.to_vec(), [3.0, 0.0, 0.0, 0.0, 5.0]);
}

#[test]
fn integer_sums_wrap() {
    let mut counts = Tensor::from([i32::MAX, 0]);
    counts.index_add(0, Tensor::from([0, 1, 1]), Tensor::scalar(1), 2).unwrap();
    assert_eq!(counts.to_vec(), [i32::MIN + 1, 4]);
}

#[test]
fn every_element_size_is_gathered() {
    let ids = Tensor::from([1u8, 0]);
    assert_eq!(Tensor::from([true, false]).gather(0, &ids).unwrap().to_vec(), [false, true]);
    assert_eq!(Tensor::from([i64::MIN, 5]).gather(0, &ids).unwrap().to_vec(), [5, i64::MIN]);
    let halves = Tensor::from([bf16::MAX, bf16::ONE]);
    assert_eq!(halves.gather(0, &ids).unwrap().to_vec(), [bf16::ONE, bf16::MAX]);
}

#[test]
fn one_hot_puts_its_axis_anywhere() {
    let ids = Tensor::from([[2, -1, 0], [1, 1, 3]]);
    for axis in 0..3 {
        let hot = Tensor::<f32>::one_hot_padded(&ids, 4, axis as isize).unwrap();
        assert_eq!(hot.shape()[axis], 4);
        for index in indices(hot.shape()) {
            let mut place = index.clone();
            let class = place.remove(axis) as i32;
            assert_eq!(hot[&index], f32::from(ids[&place] == class));
        }
    }
}

#[test]
fn padding_reads_zeros_even_from_an_empty_table() {
    let (mut empty, ids) = (Tensor::<f32>::zeros([0, 2]), Tensor::from([-1, -1]));
    assert_eq!(empty.index_select_padded(0, &ids).unwrap(), Tensor::zeros([2, 2]));
    empty.index_add_padded(0, &ids, Tensor::ones([2, 2]), 1.0).unwrap();
}

#[test]
#[ignore = "needs 4 GiB"]
fn indices_reach_past_2_to_the_32() {
    let mut table = Tensor::<u8>::zeros([(1 << 32) + 8]);
    let ids = Tensor::from([(1i64 << 32) + 5, 5]);
    table.scatter(0, &ids, Tensor::from([7, 9])).unwrap();
    assert_eq!((table[[(1 << 32) + 5]], table[[5]]), (7, 9));
    assert_eq!(table.index_select(0, &ids).unwrap().to_vec(), [7, 9]);
}

fn check_half_sums<H: Float>(rows: usize, width: usize, picks: usize, axis: usize) {
    let shape = |len| if axis == 0 { [len, width] } else { [width, len] };
    let at = |row, column| if axis == 0 { [row, column] } else { [column, row] };
    let [start, values] = [(rows, 1), (picks, 2)].map(|(len, seed)| {
        let elements = (0..len * width).map(|i| noise::<f32>(i, seed)).collect();
        Tensor::from_vec(shape(len), elements).unwrap().cast::<H>().eval()
    });
    let id = |k| (hash(k, 3) % 5) as usize * (rows / 5);
    let ids = Tensor::from(Vec::from_iter((0..picks).map(|k| id(k) as i64)));
    let mut sums = start.cast::<f32>().eval();
    for (k, column) in (0..picks).flat_map(|k| (0..width).map(move |column| (k, column))) {
        sums[at(id(k), column)] += 0.3 * values[at(k, column)].to_f64() as f32;
    }
    for (isa, threads) in Isa::available().zip([1, 3, 1]) {
        let mut table = start.clone();
        let add = || table.index_add(axis as isize, &ids, &values, 0.3).unwrap();
        with_isa(isa, || with_threads(threads, add));
        assert!(table == sums.cast::<H>().eval(), "{rows} by {width} along {axis}, {isa:?}");
    }
}

#[test]
fn halves_are_added_in_order_at_every_width() {
    for width in [1, 3, 4, 7, 8, 9, 16, 23, 1024, 1025, 1543, 9000] {
        for (rows, axis) in [(5, 0), (5, 1), (if width < 100 { 900 } else { 10 }, 0), (60, 1)] {
            // The emulator rounds ties to `f16` wrongly.
            if std::env::var_os("UNDER_BOCHS").is_none() {
                check_half_sums::<f16>(rows, width, 12, axis);
            }
            check_half_sums::<bf16>(rows, width, 12, axis);
        }
    }
}

#[test]
fn large_transposed_tables_and_values_match_plain_loops() {
    use Storage::*;
    check_slices(&[90, 70], 0, &[100], [Transposed, RowMajor, Transposed]);
    check_slices(&[90, 70], 0, &[10, 9], [RowMajor, RowMajor, Transposed]);
    check_slices(&[3, 40, 50], 1, &[33], [RowMajor, Flipped, Transposed]);
}

/// They go down each column of a block of rows.
#[test]
fn a_few_columns_of_many_narrow_rows_are_selected() {
    for storage in [Storage::RowMajor, Storage::Flipped, Storage::Transposed] {
        for (rows, columns, count) in [(64, 2, 2), (1500, 3, 12), (700, 16, 5)] {
            check_slices(&[rows, columns], 1, &[count], [storage; 3]);
            check_elements(&[rows, columns], 1, count, 1, [storage; 3]);
        }
    }
    let pixels = Stored::<u8>::new(&[200, 150, 3], Storage::RowMajor, |i| hash(i, 1) as u8);
    for isa in Isa::available() {
        let select = || pixels.view().index_select(2, Tensor::from([2u8, 1, 0])).unwrap();
        assert!(with_threads(3, || with_isa(isa, select)).iter().eq(pixels.view().flip(2).iter()));
    }
}
