use crate::strided::{Storage, Stored, indices, noise, seeded, storage};
use proptest::prelude::*;
use tensor_core::{prelude::*, s};

fn check_tile(shape: &[usize], repeats: &[usize], storage: Storage) {
    let x = Stored::<f32>::new(shape, storage, |i| noise(i, 1));
    let tiled = x.view().tile(repeats).unwrap();
    let rank = shape.len().max(repeats.len());
    let padded = |values: &[usize]| [&vec![1; rank - values.len()], values].concat();
    let lens: Vec<_> = padded(shape).iter().zip(padded(repeats)).map(|(len, n)| len * n).collect();
    assert_eq!(tiled.shape(), lens);
    let gradient = Stored::new(&lens, storage, |i| (i * i % 101) as f32);
    let mut sums = Tensor::zeros(shape);
    for index in indices(&lens) {
        let place: Vec<_> =
            index[rank - shape.len()..].iter().zip(shape).map(|(i, len)| i % len).collect();
        assert_eq!(tiled[&index], x.view()[&place]);
        sums[&place] += gradient.view()[&index];
    }
    assert_eq!(gradient.view().tile_backward(shape).unwrap(), sums);
}

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn tile_repeats_the_whole_and_its_backward_sums_the_copies(
        shape in prop::collection::vec(0..4usize, 0..4),
        repeats in prop::collection::vec(0..4usize, 0..4),
        storage in storage(),
    ) {
        check_tile(&shape, &repeats, storage);
    }

    #[test]
    fn roll_moves_elements_on_and_around(
        shape in prop::collection::vec(0..5usize, 2),
        axis in 0..2usize,
        shift in prop_oneof![-9..9isize, Just(isize::MIN)],
        storage in storage(),
    ) {
        let x = Stored::<f32>::new(&shape, storage, |i| noise(i, 1));
        let rolled = x.view().roll(shift, axis as isize).unwrap();
        prop_assert_eq!(rolled.shape(), &shape);
        for index in indices(&shape) {
            let mut place = index.clone();
            place[axis] = (index[axis] as i128 + shift as i128).rem_euclid(shape[axis] as i128) as usize;
            prop_assert_eq!(rolled[&place], x.view()[&index]);
        }
    }
}

#[test]
fn tile_works_where_its_halves_exceed_the_rank_limit() {
    check_tile(&[2; 5], &[2; 5], Storage::Flipped);
}

#[test]
fn concat_and_stack_join_in_order() {
    let a = Tensor::from([[1.0f32, 2.0], [3.0, 4.0]]);
    let (row, none) = (Tensor::from([[5.0, 6.0]]), Tensor::zeros([0, 2]));
    let rows = Tensor::concat(0, &[a.t(), none.view(), row.view()]).unwrap();
    assert_eq!(rows, Tensor::from([[1.0, 3.0], [2.0, 4.0], [5.0, 6.0]]));
    let columns = Tensor::concat(-1, &[row.t(), a.view()]).unwrap();
    assert_eq!(columns, Tensor::from([[5.0, 1.0, 2.0], [6.0, 3.0, 4.0]]));
    let pairs = Tensor::stack(-1, &[a.view(), a.flip(0)]).unwrap();
    assert_eq!(pairs, Tensor::from([[[1.0, 3.0], [2.0, 4.0]], [[3.0, 1.0], [4.0, 2.0]]]));
    let scalars = Tensor::stack(0, &[Tensor::scalar(1.0f32), Tensor::scalar(2.0)]).unwrap();
    assert_eq!(scalars, Tensor::from([1.0, 2.0]));
}

#[test]
fn many_narrow_rows_join_side_by_side() {
    let (rows, widths) = (11_003, [3, 0, 1, 4]);
    for storage in [Storage::RowMajor, Storage::Flipped, Storage::Gapped] {
        let stored =
            widths.map(|width| Stored::<f32>::new(&[rows, width], storage, |i| noise(i, 1)));
        let parts = stored.each_ref().map(|part| part.view());
        let joined = tensor_core::with_threads(3, || Tensor::concat(1, &parts)).unwrap();
        let cells = |row| {
            parts.iter().flat_map(move |part| (0..part.shape()[1]).map(move |k| part[[row, k]]))
        };
        assert!(
            joined.shape() == [rows, 8] && joined.iter().copied().eq((0..rows).flat_map(cells))
        );
    }
    let planes = Tensor::<i32>::iota(3 * 150 * 160).into_shape([3, 150, 160]).unwrap();
    let pixels = Tensor::stack(2, &[0, 1, 2].map(|plane| planes.slice(s![plane]))).unwrap();
    assert!(pixels == planes.permute([1, 2, 0]));
}
