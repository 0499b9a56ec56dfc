use crate::model::{Model, for_models, matrix, refusal, scrambled};
use tensor_core::s;
use tensor_core::sparse::{ByColumns, ByRows, Csr, Format};

fn check_selections<F: Format>(model: &Model, seed: usize) {
    let (m, dense) = (model.build::<f32, F>(), model.dense::<f32>());
    let [rows, columns] = model.shape;
    let end = scrambled(seed, rows + 1);
    let (start, count) = (scrambled(seed + 1, end + 1), scrambled(seed + 2, columns + 1));
    let slice = m.slice_rows(start..end).unwrap();
    assert_eq!(slice.to_dense(), dense.slice(s![start..end, ..]));
    assert_eq!(slice.nnz(), model.cells()[start..end].iter().flatten().flatten().count());
    assert_eq!(slice.is_pattern(), model.is_pattern);
    assert_eq!(m.truncate_cols(count).unwrap().to_dense(), dense.slice(s![.., ..count]));
    assert_eq!(m.slice_cols(count..).unwrap().to_dense(), dense.slice(s![.., count..]));

    let ids: Vec<_> = (0..rows * 3 / 2).map(|i| scrambled(seed + i, rows)).collect();
    let expected = matrix::<f32>([ids.len(), columns], |i, j| dense[[ids[i], j]].into());
    assert_eq!(m.select_rows(&ids).unwrap().to_dense(), expected);
    assert_eq!(m.t().select_cols(&ids).unwrap().to_dense(), expected.t());
    assert_eq!(m.select_rows(&ids).unwrap().is_pattern(), model.is_pattern);
}

#[test]
fn selecting_columns_takes_no_memory_for_the_others() {
    // Four bytes for each column would be 16 GiB.
    let last = u32::MAX as usize - 1;
    let m = Csr::from_triplets([2, last + 1], &[0, 0, 1], &[5, last, 7], &[1.0f32, 2.0, 3.0]);
    let selected = m.unwrap().select_cols(&[last, 6, 5, last, 7]).unwrap();
    assert_eq!(selected.to_string(), "[[0:2, 2:1, 3:2],\n [4:3]]");
}

#[test]
fn slices_and_selections_match_the_dense_ones() {
    for_models(100, |model, seed| {
        check_selections::<ByRows>(model, seed);
        check_selections::<ByColumns>(model, seed);
    });
}

/// Row `i` has `i` entries, on both sides of the length up to which rows are taken whole.
#[test]
fn rows_of_every_length_are_cut_at_any_column() {
    let dense =
        matrix::<f32>([40, 80], |i, j| if j % 2 == 1 && j / 2 < i { (i + j) as f64 } else { 0.0 });
    let m = Csr::from_dense(&dense).unwrap();
    for (start, end) in (0..=80).flat_map(|cut| [(0, cut), (cut, 80), (cut / 2, cut)]) {
        let slice = m.slice_cols(start..end).unwrap();
        assert!(slice == Csr::from_dense(dense.slice(s![.., start..end])).unwrap());
        assert!(slice == m.select_cols(&Vec::from_iter(start..end)).unwrap());
    }
}

#[test]
fn selections_out_of_range_are_refused() {
    let m = Csr::<f32>::zeros([2, 3]).unwrap();
    assert_eq!(
        refusal(m.slice_rows(1..=2)),
        "range 1..3 is out of bounds for axis 0 of shape [2, 3]"
    );
    assert!(refusal(m.slice_rows(..=usize::MAX)).contains("out of bounds"));
    assert!(refusal(m.truncate_cols(4)).contains("0..4 is out of bounds for axis 1"));
    assert_eq!(
        refusal(m.select_rows(&[0, 2])),
        "index 2 is out of range for axis 0 of shape [2, 3]"
    );
}
