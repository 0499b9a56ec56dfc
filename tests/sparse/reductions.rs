use crate::model::{Model, for_models, matrix, refusal, scrambled};
use tensor_core::sparse::{ByColumns, ByRows, Csc, Csr, Format};
use tensor_core::{Tensor, random::Rng, tensor};

fn check_reductions<F: Format>(model: &Model, seed: usize) {
    let (m, cells, [rows, columns]) = (model.build::<f64, F>(), model.cells(), model.shape);
    let by_row: Vec<f64> = cells.iter().map(|row| row.iter().flatten().sum()).collect();
    let by_column: Vec<f64> =
        (0..columns).map(|j| cells.iter().flat_map(|row| row[j]).sum()).collect();
    assert_eq!(m.sum_axes([-1]).unwrap().to_vec(), by_row);
    assert_eq!(m.sum_axes([0]).unwrap().to_vec(), by_column);
    assert_eq!(m.sum_axes([1, 0]).unwrap(), Tensor::scalar(by_row.iter().sum()));
    assert_eq!(m.sum_axes([]).unwrap(), model.dense::<f64>());

    let k = seed % (columns.min(4) + 1);
    let (values, ids) = m.topk(k).unwrap();
    assert_eq!([values.shape(), ids.shape()], [[rows, k]; 2]);
    for (i, row) in cells.iter().enumerate() {
        let mut best: Vec<_> = row.iter().zip(0..).filter_map(|(&x, j)| Some((x?, j))).collect();
        best.sort_by(|a, b| b.0.partial_cmp(&a.0).unwrap());
        best.resize(k, (0.0, -1));
        assert_eq!((0..k).map(|j| (values[[i, j]], ids[[i, j]])).collect::<Vec<_>>(), best);
    }
}

#[test]
fn sums_and_top_entries_match_plain_loops() {
    for_models(100, |model, seed| {
        check_reductions::<ByRows>(model, seed);
        check_reductions::<ByColumns>(model, seed);
    });
}

#[test]
fn long_rows_match_plain_loops() {
    let dense =
        matrix::<f32>(
            [90, 90],
            |i, j| if j < i { scrambled(i + 90 * j, 9) as f64 + 1.0 } else { 0.0 },
        );
    let m = Csr::from_dense(&dense).unwrap();
    let sums = m.sum_axes([1]).unwrap();
    for k in [1, 5, 40] {
        let ids = m.topk(k).unwrap().1;
        for i in 0..90 {
            let mut best = Vec::from_iter(0..i as i64);
            best.sort_by_key(|&j| -dense[[i, j as usize]] as i32);
            best.resize(k, -1);
            assert_eq!(ids.slice_axis(0, i).to_vec(), best);
            assert_eq!(sums[[i]], (0..i).map(|j| dense[[i, j]]).sum::<f32>());
        }
    }
}

#[test]
fn small_terms_survive_beside_a_large_one() {
    let mut single = Csr::from_dense(Tensor::<f32>::ones([1, 1001])).unwrap();
    let mut double = Csr::from_dense(Tensor::<f64>::ones([1, 1001])).unwrap();
    (single.values_mut()[[0]], double.values_mut()[[0]]) = (2f32.powi(24), 2f64.powi(53));
    assert_eq!(single.sum_axes([1]).unwrap().item(), 2f32.powi(24) + 1000.0);
    assert_eq!(single.to_csc().unwrap().sum_axes([1]).unwrap().item(), 2f32.powi(24) + 1000.0);
    assert_eq!(double.sum_axes([1]).unwrap().item(), 2f64.powi(53) + 1000.0);
    assert_eq!(double.to_csc().unwrap().sum_axes([1]).unwrap().item(), 2f64.powi(53) + 1000.0);
    let alternating = Tensor::from([1e308, -1e308]).tile([1, 20]).unwrap();
    assert_eq!(Csr::from_dense(alternating).unwrap().sum_axes([1]).unwrap().item(), 0.0);
    double.values_mut()[[5]] = f64::INFINITY;
    assert_eq!(double.sum_axes([1]).unwrap().item(), f64::INFINITY);
}

#[test]
fn nan_ranks_highest_and_bad_arguments_are_refused() {
    let m =
        Csr::from_dense(Tensor::from([[-1.0, f32::NAN, 0.0, f32::INFINITY, f32::NAN]])).unwrap();
    assert_eq!(m.topk(5).unwrap().1.to_vec(), [1, 4, 3, 0, -1]);
    assert_eq!(refusal(m.topk(6)), "cannot take the top 6 of each row of [1, 5]");
    assert_eq!(refusal(m.sum_axes([2])), "axis 2 is out of range for shape [1, 5]");
    assert_eq!(refusal(m.sum_axes([1, -1])), "[1, -1] names axis 1 twice");
}

#[test]
fn the_macro_works_on_the_values() {
    let mut m = Csr::from_triplets([2, 2], &[0, 1], &[1, 0], &[4.0f32, 9.0]).unwrap();
    let other = m.clone();
    let mut values = m.values_mut();
    tensor!(values = values.sqrt() + other.values());
    tensor!(m.values_mut() *= 2.0);
    assert_eq!(m.to_dense().to_vec(), [0.0, 12.0, 24.0, 0.0]);
}

#[test]
fn random_matrices_have_exactly_the_entries_asked_for() {
    for (shape, nnz) in [([0, 5], 0), ([6, 7], 21), ([6, 7], 40), ([6, 7], 42), ([9, 1 << 31], 50)]
    {
        let m = Csr::<f32>::random(shape, nnz, &mut Rng::new(1)).unwrap();
        assert_eq!((m.shape(), m.nnz()), (&shape[..], nnz));
        assert!(m.values().iter().all(|x| (0.0..1.0).contains(x)));
    }
    let mut rng = Rng::new(7);
    assert_eq!(
        refusal(Csr::<f32>::random([2, 3], 7, &mut rng)),
        "shape [2, 3] has no room for 7 entries"
    );
    let by_columns = Csc::<f64>::random([8, 9], 20, &mut rng).unwrap();
    assert_eq!(by_columns.to_csr().unwrap(), Csr::random([8, 9], 20, &mut Rng::new(7)).unwrap());
    assert_ne!(by_columns, Csc::random([8, 9], 20, &mut rng).unwrap());
}

#[test]
fn random_positions_are_equally_likely() {
    let mut rng = Rng::new(3);
    for nnz in [4, 8] {
        let mut counts = Tensor::<f32>::zeros([3, 4]);
        for _ in 0..900 {
            let m = Csr::<f32>::random([3, 4], nnz, &mut rng).unwrap();
            m.to_pattern().unwrap().add_to_dense(&mut counts, 1.0).unwrap();
        }
        // The standard deviation of a count is 14.
        assert!(counts.iter().all(|count| (count - 75.0 * nnz as f32).abs() < 60.0), "{counts}");
    }
}
