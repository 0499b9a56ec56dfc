use crate::model::{Model, for_models, refusal, scrambled};
use std::collections::BTreeMap;
use tensor_core::prelude::*;
use tensor_core::sparse::{ByColumns, ByRows, Csc, Csr, Format, Sparse};
use tensor_core::with_threads;

fn check_forms<F: Format>(model: &Model) {
    let (m, dense) = (model.build::<f64, F>(), model.dense::<f64>());
    assert_eq!(m.shape(), model.shape);
    assert_eq!(m.nnz(), model.cells().iter().flatten().flatten().count());
    assert_eq!(m.is_pattern(), model.is_pattern);
    assert_eq!(m.to_dense(), dense);
    assert_eq!(m.t().to_dense(), dense.t());
    assert_eq!(m.to_csr().unwrap(), model.build());
    assert_eq!(m.to_csc().unwrap(), model.build());
    assert_eq!(m.to_csc().unwrap().is_pattern(), model.is_pattern);
    assert_eq!(m.iter().size_hint().1, Some(m.nnz()));
    assert!(m.iter().all(|(row, column, value)| model.cells()[row][column] == Some(value)));
    for (i, &element) in dense.iter().enumerate() {
        assert_eq!(m.get([i / model.shape[1], i % model.shape[1]]).unwrap(), element);
    }
    let (rows, columns, values) = m.to_triplets().unwrap();
    assert_eq!(Sparse::from_triplets(m.shape(), &rows, &columns, &values).unwrap(), m);
    assert_eq!(Sparse::from_parts(m.shape(), m.offsets(), m.indices(), &values).unwrap(), m);

    let found = Sparse::<f64, F>::from_dense(dense.flip(1)).unwrap();
    assert_eq!(found.to_dense(), dense.flip(1));
    assert_eq!(found.nnz(), dense.iter().filter(|&&x| x != 0.0).count());
    assert_eq!(Sparse::<f64, F>::from_dense(dense.t()).unwrap().to_dense(), dense.t());
}

#[test]
fn from_dense_finds_an_entry_in_any_column() {
    let dense = Tensor::<f32>::eye(70);
    assert!(Csr::from_dense(&dense).unwrap().indices().iter().copied().eq(0..70));
    assert!(Csr::from_dense(dense.flip(1)).unwrap().indices().iter().copied().eq((0..70).rev()));
    // Several blocks of strided rows.
    let large = Tensor::<f32>::eye(300);
    assert!(Csr::from_dense(large.t()).unwrap().indices().iter().copied().eq(0..300));
}

#[test]
fn every_form_holds_the_same_matrix() {
    for_models(100, |model, _| {
        check_forms::<ByRows>(model);
        check_forms::<ByColumns>(model);
    });
}

#[test]
fn many_triplets_are_sorted_and_summed_in_order_on_any_thread_count() {
    let (shape, count) = ([700, 90], 40_000);
    let rows: Vec<_> = (0..count).map(|i| scrambled(i, shape[0])).collect();
    let columns: Vec<_> = (0..count).map(|i| scrambled(i + count, shape[1])).collect();
    let values: Vec<_> = (0..count).map(|i| 1.0 / (1 + scrambled(i, 999)) as f32).collect();
    let mut sums = BTreeMap::new();
    (0..count).for_each(|i| *sums.entry((rows[i], columns[i])).or_insert(0.0) += values[i]);
    for threads in [1, 3] {
        let m = with_threads(threads, || Csr::from_triplets(shape, &rows, &columns, &values));
        assert!(m.unwrap().iter().eq(sums.iter().map(|(at, &sum)| (at.0, at.1, sum))));
    }
}

#[test]
fn unsorted_and_repeated_parts_are_put_right() {
    let values = [10.0f32, 20.0, 30.0, 40.0, 50.0];
    let m = Csr::from_parts([2, 4], &[0, 3, 5], &[3, 1, 2, 0, 1], &values).unwrap();
    assert_eq!(m.indices(), [1, 2, 3, 0, 1]);
    assert_eq!(m.to_dense(), Tensor::from([[0.0, 20.0, 30.0, 10.0], [40.0, 50.0, 0.0, 0.0]]));

    let m = Csc::from_parts([2, 2], &[0, 2, 5], &[1, 1, 0, 1, 0], &values).unwrap();
    assert_eq!(m.to_dense(), Tensor::from([[0.0, 80.0], [30.0, 40.0]]));
    let pattern = Csc::<f32>::pattern_from_parts([2, 2], &[0, 2, 5], &[1, 1, 0, 1, 0]).unwrap();
    assert_eq!(pattern, m.to_pattern().unwrap());
    assert_eq!(pattern.values().to_vec(), [1.0; 3]);
}

/// Indices may fall between rows, even empty ones, and that must hide no fall within a row.
#[test]
fn disorder_is_found_wherever_rows_start() {
    for (seed, cuts) in (0..81usize).flat_map(|seed| (0..125usize).map(move |cuts| (seed, cuts))) {
        let indices = [1, 3, 9, 27].map(|digit| seed / digit % 3);
        let mut offsets = [0, cuts % 5, cuts / 5 % 5, cuts / 25, 4];
        offsets.sort_unstable();
        let m = Csr::<f32>::pattern_from_parts([4, 3], &offsets, &indices).unwrap();
        let row =
            |i: usize| (0..3).filter(move |j| indices[offsets[i]..offsets[i + 1]].contains(j));
        assert!(m.iter().eq((0..4).flat_map(|i| row(i).map(move |j| (i, j, 1.0)))));
    }
}

#[test]
fn rows_may_be_empty_or_unordered() {
    let rows = [vec![(2, 1.0f64), (0, 2.0), (2, 4.0)], vec![], vec![(1, 3.0)], vec![]];
    let dense = Tensor::from([[2.0, 0.0, 5.0], [0.0; 3], [0.0, 3.0, 0.0], [0.0; 3]]);
    assert_eq!(Csr::from_rows(3, rows.clone()).unwrap().to_dense(), dense);
    assert_eq!(Csc::from_rows(3, rows).unwrap().to_dense(), dense);
}

#[test]
fn from_dense_keeps_nan_and_tiny_values() {
    let dense = Tensor::from([[f32::NAN, 1e-45, -0.0], [-0.5, 0.5, -0.75]]);
    assert_eq!(Csr::from_dense(&dense).unwrap().indices(), [0, 1, 0, 1, 2]);
    assert_eq!(Csr::from_dense_above(&dense, 0.5).unwrap().indices(), [0, 2]);
    assert_eq!(refusal(Csr::from_dense_above(&dense, -1.0)), "the tolerance is -1, not 0 or more");
}

#[test]
fn a_clone_has_values_of_its_own_and_a_pattern_gains_ones() {
    let pattern = Csr::<f32>::from_positions([2, 2], &[0, 1], &[1, 0]).unwrap();
    let mut first = pattern.clone();
    first.values_mut().update(|x| x * 3.0);
    let mut second = first.clone();
    second.t_mut().values_mut()[[0]] = 7.0;
    assert_eq!([pattern.is_pattern(), first.is_pattern()], [true, false]);
    let values = [&pattern, &first, &second].map(|m| m.values().to_vec());
    assert_eq!(values, [[1.0, 1.0], [3.0, 3.0], [7.0, 3.0]]);
}

#[test]
fn bad_input_is_refused_by_position() {
    let parts = |offsets: &[i64], indices: &[i64]| {
        refusal(Csr::from_parts([3, 4], offsets, indices, &vec![1.0f32; indices.len()]))
    };
    let triplets = |shape: &[usize], rows: &[usize], columns: &[usize]| {
        refusal(Csc::from_triplets(shape, rows, columns, &[1.0f32, 2.0]))
    };
    let m = Csr::<f32>::zeros([2, 3]).unwrap();
    let cases = [
        (parts(&[0, 2, 1, 2], &[0, 1]), "offset 2 is 1, less than the 2 before it"),
        (parts(&[1, 1, 2, 2], &[0, 1]), "offset 0 is 1, but the first must be 0"),
        (parts(&[0, 9, 2, 2], &[0, 1]), "offset 1 is 9, out of range for 2 indices"),
        (parts(&[0, -1, 2, 2], &[0, 1]), "offset 1 is -1, out of range for 2 indices"),
        (
            parts(&[0, 1, 1, 1], &[0, 1]),
            "offset 3 is 1, but the last must be the number of indices, 2",
        ),
        (parts(&[], &[]), "needs 4 offsets, but 0 were given"),
        (parts(&[0, 1, 2, 2], &[0, 4]), "entry 1 has column 4, out of range for shape [3, 4]"),
        (parts(&[0, 1, 2, 2], &[1 << 32, 0]), "entry 0 has column 4294967296"),
        (refusal(Csr::from_parts([1, 1], &[0, 1], &[0], &[1.0, 2.0])), "1 indices but 2 values"),
        (triplets(&[2, 2], &[0, 2], &[0, 0]), "entry 1 has row 2, out of range for shape [2, 2]"),
        (triplets(&[2, 2], &[0, 1], &[1 << 32, 0]), "entry 0 has column 4294967296"),
        (triplets(&[2, 2], &[0, 1], &[0]), "2 rows, 1 columns and 2 values"),
        (triplets(&[1 << 32, 2], &[0, 1], &[0, 1]), "4294967295 rows, not 4294967296"),
        (triplets(&[2, usize::MAX], &[0, 1], &[0, 1]), "4294967295 columns, not"),
        (triplets(&[2, 2, 2], &[0, 1], &[0, 1]), "two axes, not shape [2, 2, 2]"),
        (refusal(Csr::<f32>::from_positions([2, 2], &[0], &[])), "1 rows and 0 columns"),
        (refusal(m.with_values(Tensor::zeros([1]))), "needs values of shape [0], not [1]"),
        (refusal(m.get([1, 3])), "index 3 is out of range for axis 1 of shape [2, 3]"),
    ];
    for (message, expected) in cases {
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

#[test]
fn the_uncompressed_axis_costs_nothing() {
    let last = u32::MAX as usize - 1;
    let m = Csr::from_triplets([2, last + 1], &[1, 1], &[last, 5], &[1.0f32, 2.0]).unwrap();
    assert_eq!(m.to_string(), "[[],\n [5:2, 4294967294:1]]");
    assert_eq!(m.slice_cols(last..).unwrap().to_dense().to_vec(), [0.0, 1.0]);
    assert_eq!(m.t().get([last, 1]).unwrap(), 1.0);
}

#[test]
fn printing_shows_rows_and_elides_large_matrices() {
    let m = Csc::from_triplets([2, 3], &[0, 0], &[2, 0], &[0.25f32, 1.5]).unwrap();
    assert_eq!(format!("{m:.2}"), "[[0:1.50, 2:0.25],\n []]");
    assert!(format!("{m:?}").ends_with("shape=[2, 3], nnz=2, format=csc, dtype=f32, device=Cpu"));

    let wide = Csc::from_dense(Tensor::<f32>::ones([1, 2000])).unwrap();
    assert_eq!(wide.to_string(), "[[0:1, 1:1, 2:1, ..., 1997:1, 1998:1, 1999:1]]");
    assert_eq!(wide.t().to_string().lines().count(), 7);
    assert_eq!(format!("{wide:#}").matches(':').count(), 2000);
}
