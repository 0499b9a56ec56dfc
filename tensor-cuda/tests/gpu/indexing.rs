//! Indexing against the CPU's, bit for bit.

use crate::harness::{
    assert_same, calls_during, gpu, gpu_as_if_huge, is_real, strict, watched_gpu,
};
use crate::strided::Storage::{self, *};
use crate::strided::{Stored, hash, noise};
use tensor_core::prelude::*;
use tensor_core::{bf16, s};
use tensor_cuda::Cuda;

/// Each operation along `axis`, with `ids` for the elements and one line of `padded` for the slices.
fn results<T: Number, I: Integer, D: Device>(
    table: &Stored<T, D>,
    mut changed: Stored<T, D>,
    axis: isize,
    [ids, padded]: [View<I, D>; 2],
    values: View<T, D>,
) -> Vec<Tensor<T, D>> {
    let table = table.view();
    let mut results =
        vec![table.gather(axis, ids).unwrap(), table.index_select_padded(axis, padded).unwrap()];
    changed.view_mut().scatter_add(axis, ids, values).unwrap();
    changed.view_mut().index_add_padded(axis, padded, values, T::ONE + T::ONE + T::ONE).unwrap();
    results.push(changed.view().eval());
    changed.view_mut().scatter(axis, ids, values).unwrap();
    results.push(changed.view().eval());
    results
}

fn check<T: Number, I: Integer>(
    gpu: &Cuda,
    (shape, axis, len): (&[usize], usize, usize),
    storage: Storage,
    value: impl Fn(usize) -> T + Copy,
    id: impl Fn(i64) -> I,
) {
    let mut picked = shape.to_vec();
    picked[axis] = len;
    let table = Stored::new(shape, storage, value);
    let values = Stored::new(&picked, storage, |i| value(i + 1000));
    let ids = Stored::new(&picked, storage, |i| id((hash(i, 1) % shape[axis] as u64) as i64));
    let padded =
        Stored::new(&[len], storage, |i| id((hash(i, 2) % (shape[axis] as u64 + 1)) as i64 - 1));
    let axis = axis as isize;
    let on_cpu =
        results(&table, table.to_device(&Cpu), axis, [ids.view(), padded.view()], values.view());
    let (ids, padded, values) = (ids.to_device(gpu), padded.to_device(gpu), values.to_device(gpu));
    let on_gpu = results(
        &table.to_device(gpu),
        table.to_device(gpu),
        axis,
        [ids.view(), padded.view()],
        values.view(),
    );
    on_gpu.iter().zip(&on_cpu).for_each(|(on_gpu, on_cpu)| assert_same(on_gpu, on_cpu));
}

#[test]
fn short_and_long_lists_give_the_bits_of_the_cpu_on_any_strides() {
    let gpu = gpu();
    for (len, storage) in
        [(9, RowMajor), (0, RowMajor), (20, Flipped), (150, Transposed), (70, Gapped)]
    {
        for axis in 0..2 {
            check(&gpu, (&[5, 7], axis, len), storage, |i| noise::<f32>(i, 3), |id| id);
        }
    }
}

#[test]
fn every_kind_of_element_and_index_works_with_wide_offsets() {
    let gpu = gpu_as_if_huge();
    check(&gpu, (&[3, 4, 5], 1, 60), Flipped, |i| noise::<bf16>(i, 3), |id| id as i32);
    check(&gpu, (&[6], 0, 900), RowMajor, |i| noise::<f64>(i, 3), |id| id as i32);
    check(&gpu, (&[200], 0, 50), Gapped, |i| hash(i, 3) as u8, |id| id.max(0) as u8);
    check(&gpu, (&[4], 0, 9), RowMajor, |i| (hash(i, 3) << 11) as i64, |id| id as i32);
}

#[test]
fn aligned_rows_are_gathered_in_vectors() {
    fn check<T: Number>(value: impl Fn(usize) -> T) {
        let (gpu, loaded) = watched_gpu(strict());
        let table = Tensor::from_vec([5, 48], (0..240).map(value).collect()).unwrap();
        let (on_gpu, ids) = (table.to_device(&gpu).unwrap(), Tensor::from([4, -1, 0, 4]));
        for columns in [1..33, 0..31, 16..48] {
            let (part, is_aligned) = (s![..;-1, columns.clone()], columns.start == 16);
            let got = on_gpu.slice(part).index_select_padded(0, ids.to_device(&gpu).unwrap());
            assert_same(got.unwrap(), table.slice(part).index_select_padded(0, &ids).unwrap());
            assert_eq!(
                loaded.modules().iter().any(|text| text.contains("ld.global.nc.v2")),
                is_aligned
            );
        }
    }
    check(|i| i as u8);
    check(|i| noise::<bf16>(i, 3));
    check(|i| noise::<f64>(i, 3));
}

#[test]
fn many_long_lists_are_walked_without_a_sort() {
    for gpu in [gpu(), gpu_as_if_huge()] {
        // Enough lists for any GPU.
        let lists = if is_real() { 1100 } else { 9 };
        check(&gpu, (&[lists, 40], 1, 75), RowMajor, |i| noise::<f32>(i, 3), |id| id);
        check(&gpu, (&[7, lists], 0, 96), Flipped, |i| noise::<f64>(i, 3), |id| id as i32);
        check(&gpu, (&[lists, 200], 1, 70), Gapped, |i| hash(i, 3) as u8, |id| id.max(0) as u8);
        check(&gpu, (&[lists, 5], 1, 70), RowMajor, |i| noise::<bf16>(i, 3), |id| id);

        let mut table = Tensor::<f32, _>::zeros_on([lists, 3], &gpu).unwrap();
        let ids = Tensor::<i64, _>::ones_on([lists, 100], &gpu).unwrap();
        let ones = ids.cast::<f32>().eval();
        let calls = calls_during(|| table.scatter_add(1, &ids, &ones).unwrap());
        assert!(calls.is_none_or(|calls| calls.launches == 2), "{calls:?}");
        assert_eq!(table.to_vec(), [0.0, 100.0, 0.0].repeat(lists));
    }
}

#[test]
fn the_first_bad_index_is_named_and_nothing_is_written() {
    let gpu = gpu();
    let mut table = Tensor::full([3, 40], 7.0f32).to_device(&gpu).unwrap();
    let one = Tensor::scalar(1.0).to_device(&gpu).unwrap();
    for bad in [3, -1, i64::MIN, 1 << 32] {
        let mut ids = Tensor::zeros([40, 30]);
        (ids[[30, 2]], ids[[1, 20]]) = (bad, 99);
        let ids = ids.to_device(&gpu).unwrap();
        let message = format!("index {bad} is out of range for axis 0 of shape [3, 40]");
        assert_eq!(table.gather(0, ids.t()).unwrap_err().to_string(), message);
        assert_eq!(table.scatter(0, ids.t(), &one).unwrap_err().to_string(), message);
        let list = ids.slice(s![.., 2]);
        assert_eq!(table.index_add(0, list, &one, 1.0).unwrap_err().to_string(), message);
    }
    assert_same(&table, Tensor::full([3, 40], 7.0));
}

#[test]
fn a_lookup_reads_back_only_its_flag() {
    let gpu = gpu();
    let table = Tensor::<f32>::iota(10).to_device(&gpu).unwrap();
    let ids = Tensor::full([500], 4i64).to_device(&gpu).unwrap();
    let calls = calls_during(|| _ = table.index_select(0, &ids).unwrap());
    assert!(calls.is_none_or(|calls| (calls.launches, calls.bytes_to_host) == (2, 8)));
}

#[test]
fn one_hot_and_arrangements_match_the_cpu() {
    fn results<D: Device>(device: &D) -> Vec<Tensor<f32, D>> {
        let ids = Tensor::from([[2, -1, 0], [1, 1, 3]]).to_device(device).unwrap();
        let x = Tensor::iota_on(6, device).unwrap().into_shape([2, 3]).unwrap();
        let tiled = x.t().tile([2, 2, 3]).unwrap();
        let results = [
            Tensor::one_hot_padded(&ids, 4, 1),
            Tensor::<bool, D>::one_hot_padded(&ids, 4, 1).unwrap().cast().try_eval(),
            Tensor::concat(1, &[x.view(), x.flip(0)]),
            Tensor::stack(1, &[x.view(), x.flip(0)]),
            x.roll(-1, 1),
            tiled.tile_backward([3, 2]),
            Ok(tiled),
        ];
        results.map(Result::unwrap).into()
    }
    results(&gpu())
        .iter()
        .zip(&results(&Cpu))
        .for_each(|(on_gpu, on_cpu)| assert_same(on_gpu, on_cpu));
}
