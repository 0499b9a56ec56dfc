use crate::strided::{Storage, Stored, indices, noise, seeded, storage};
use proptest::prelude::*;
use tensor_core::prelude::*;
use tensor_core::{ComputesIn, DType, Isa, bf16, f16, s, with_isa, with_threads};

fn unit_roundoff(dtype: DType) -> f64 {
    0.5f64.powi(match dtype {
        DType::F64 => 53,
        DType::F32 => 24,
        DType::F16 => 11,
        _ => 8,
    })
}

fn wide<T: Float>(x: View<T>) -> Vec<f64> {
    x.to_vec().into_iter().map(T::to_f64).collect()
}

/// Runs `gemm_mixed`, and holds each element to the bound for `k` terms and one final rounding.
fn check_gemm<A: ComputesIn<T::Compute>, B: ComputesIn<T::Compute>, T: Float>(
    shapes: [&[usize]; 3],
    storages: [Storage; 3],
    alpha: f64,
    beta: f64,
) {
    let a = Stored::<A>::new(shapes[0], storages[0], |i| noise(i, 1));
    let b = Stored::<B>::new(shapes[1], storages[1], |i| noise(i, 2));
    let unread = T::from_f64(f64::NAN);
    let mut c =
        Stored::<T>::new(
            shapes[2],
            storages[2],
            |i| if beta == 0.0 { unread } else { noise(i, 3) },
        );
    let old = wide(c.view());
    c.view_mut().gemm_mixed(alpha, a.view(), b.view(), beta).unwrap();

    let (&[.., k], [batch @ .., m, n]) = (shapes[0], shapes[2]) else { unreachable!() };
    let a = wide(a.view().broadcast_to([batch, &[*m, k]].concat()));
    let b = wide(b.view().broadcast_to([batch, &[k, *n]].concat()));
    for (position, got) in wide(c.view()).into_iter().enumerate() {
        let (row, first) = (position / n, position / (m * n) * k * n + position % n);
        let mut exact = if beta == 0.0 { 0.0 } else { beta * old[position] };
        let mut magnitude = exact.abs();
        for depth in 0..k {
            let term = alpha * a[row * k + depth] * b[first + depth * n];
            (exact, magnitude) = (exact + term, magnitude + term.abs());
        }
        let summing = 2.0 * (k + 2) as f64 * unit_roundoff(T::DTYPE.compute()) * magnitude;
        let subnormal = if T::DTYPE == DType::F16 { 0.5f64.powi(25) } else { 0.0 };
        let bound = summing + unit_roundoff(T::DTYPE) * exact.abs() + subnormal;
        let dtypes = [A::DTYPE, B::DTYPE, T::DTYPE];
        assert!(
            (got - exact).abs() <= bound,
            "{dtypes:?} {shapes:?} {storages:?} at {position}: {got}, not {exact}"
        );
    }
}

fn check_matrices<T: Float>([m, n, k]: [usize; 3], storages: [Storage; 3], beta: f64) {
    check_gemm::<T, T, T>([&[m, k], &[k, n], &[m, n]], storages, -1.5, beta);
}

fn length() -> impl Strategy<Value = usize> {
    prop_oneof![2 => Just(1), 3 => 0..10usize, 3 => 10..40usize, 1 => Just(32)]
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn any_shapes_and_strides_match_plain_loops(
        [m, n, k] in [length(), length(), length()],
        batch in prop::collection::vec((1..3usize, 0..4u8), 0..3),
        is_b_shared: bool,
        storages in [storage(), storage(), storage()],
        beta in prop::sample::select(&[0.0, 1.0, -0.5][..]),
        isa in prop::sample::select(Isa::available().collect::<Vec<_>>()),
        dtypes in 0..7usize,
    ) {
        let shape = |stretched: u8, last: [usize; 2]| -> Vec<usize> {
            batch.iter().map(|&(len, which)| if which == stretched { 1 } else { len }).chain(last).collect()
        };
        let b = if is_b_shared { vec![k, n] } else { shape(1, [k, n]) };
        let check = [
            check_gemm::<f32, f32, f32>, check_gemm::<f64, f64, f64>,
            check_gemm::<f16, f16, f16>, check_gemm::<bf16, bf16, bf16>,
            check_gemm::<f32, bf16, f32>, check_gemm::<f16, f32, f32>, check_gemm::<bf16, f32, f16>,
        ][dtypes];
        with_isa(isa, || check([&shape(0, [m, k]), &b, &shape(9, [m, n])], storages, 0.75, beta));
    }
}

#[test]
fn sizes_past_one_block_match_plain_loops() {
    use Storage::*;
    let long_vectors = [[1, 33_000, 2], [1, 1, 33_000], [1, 9, 8200], [4200, 1, 9], [1, 301, 701]];
    for sizes in
        [[7, 18, 600], [2, 300, 512], [110, 17, 5], [3, 1100, 4]].into_iter().chain(long_vectors)
    {
        check_matrices::<f32>(sizes, [RowMajor; 3], 0.0);
        check_matrices::<f64>(sizes, [Transposed, Transposed, Gapped], 0.5);
        check_matrices::<bf16>(sizes, [Gapped, Transposed, RowMajor], 0.5);
        let [m, n, k] = sizes;
        for weights in [RowMajor, Transposed] {
            let storages = [RowMajor, weights, RowMajor];
            check_gemm::<f32, bf16, f32>([&[m, k], &[k, n], &[m, n]], storages, 1.0, 1.0);
        }
    }
    check_matrices::<f16>([120, 1030, 2], [RowMajor; 3], 1.0);
}

#[test]
fn widths_around_every_kind_of_tile_match_plain_loops() {
    use Storage::*;
    let cases = [
        ([RowMajor; 3], 0.0),
        ([RowMajor; 3], 0.5),
        ([RowMajor, Transposed, RowMajor], 0.5),
        ([RowMajor, RowMajor, Gapped], 0.5),
        ([RowMajor, Transposed, Gapped], 0.5),
    ];
    for isa in Isa::available() {
        for n in [2, 3, 7, 8, 9, 15, 16, 17, 23, 32, 33, 48, 50, 64, 65, 79, 80, 81, 96, 97, 127] {
            for (storages, beta) in cases {
                with_isa(isa, || {
                    check_matrices::<f32>([13, n, 31], storages, beta);
                    check_matrices::<f64>([13, n, 11], storages, beta);
                    check_matrices::<f64>([5, n, 70], storages, beta);
                });
            }
        }
    }
}

#[test]
fn a_tall_matrix_times_a_few_columns_matches_plain_loops() {
    use Storage::*;
    for a in [RowMajor, Transposed] {
        for shape in [[130, 2, 130], [67, 4, 300], [550, 5, 1000], [550, 8, 1000]] {
            check_matrices::<f32>(shape, [a, RowMajor, RowMajor], 0.0);
        }
        check_matrices::<f16>([130, 3, 130], [a, Transposed, Gapped], 0.5);
    }
}

#[test]
fn a_vector_and_a_narrow_matrix_match_plain_loops() {
    use Storage::*;
    for (long, short) in [(128, 2), (1500, 3), (2100, 7), (300, 15), (40_000, 2)] {
        check_matrices::<f32>([long, 1, short], [RowMajor; 3], 0.0);
        check_matrices::<f32>([1, short, long], [Gapped, RowMajor, Gapped], 0.5);
    }
    for shape in [[1500, 1, 5], [1, 5, 1500]] {
        check_matrices::<f64>(shape, [RowMajor; 3], 0.5);
        check_matrices::<bf16>(shape, [RowMajor; 3], 0.0);
    }
}

#[test]
fn a_few_rows_times_a_large_matrix_match_plain_loops() {
    use Storage::*;
    for isa in Isa::available() {
        for b in [RowMajor, Transposed] {
            with_isa(isa, || {
                check_matrices::<f32>([5, 67, 1301], [RowMajor, b, RowMajor], 0.0);
                check_matrices::<f64>([3, 131, 135], [Transposed, b, Gapped], 0.5);
                let shapes: [&[usize]; 3] = [&[2, 2, 129], &[2, 129, 130], &[2, 2, 130]];
                check_gemm::<f16, bf16, f32>(shapes, [Flipped, b, RowMajor], 2.0, 1.0);
            });
        }
    }
}

#[test]
fn deep_products_with_small_results_match_plain_loops() {
    use Storage::*;
    check_matrices::<f32>([20, 19, 5003], [Transposed, RowMajor, RowMajor], 0.0);
    check_matrices::<f64>([9, 70, 2049], [RowMajor, RowMajor, Gapped], 0.5);
    check_matrices::<bf16>([33, 17, 2100], [RowMajor, Transposed, Transposed], 0.5);
    // Every term counts once, which a bound for so many could not show.
    let x = (Tensor::<i32>::iota(9001).unsqueeze(1) % 7).cast::<f32>().eval();
    let x = x.broadcast_to([9001, 24]);
    let squares: i32 = (0..9001).map(|i| (i % 7) * (i % 7)).sum();
    assert!(x.t().matmul(x).unwrap().iter().all(|&sum| sum == squares as f32));
}

#[test]
fn dot_products_match_plain_loops_at_every_length() {
    use Storage::*;
    for isa in Isa::available() {
        for k in [16, 17, 31, 32, 63, 64, 65, 127, 300] {
            let shapes: [&[usize]; 3] = [&[3, 1, k], &[3, k, 1], &[3, 1, 1]];
            with_isa(isa, || {
                check_gemm::<f32, f32, f32>(shapes, [RowMajor; 3], 2.0, 0.0);
                check_gemm::<f64, f64, f64>(shapes, [RowMajor, RowMajor, Gapped], 2.0, 0.5);
                check_gemm::<f16, bf16, f32>(shapes, [RowMajor; 3], 2.0, 0.5);
            });
        }
    }
    let x = (&Tensor::<i32>::iota(300_001) % 5).cast::<f32>().eval();
    assert_eq!(x.matmul(&x).unwrap().item(), 60_000.0 * (1.0 + 4.0 + 9.0 + 16.0));
}

#[test]
fn one_matrix_times_a_batch_of_columns_matches_plain_loops() {
    use Storage::*;
    for storages in [[RowMajor; 3], [Transposed, Gapped, Flipped]] {
        for [m, k] in [[1, 40], [3, 3], [21, 40], [150, 140]] {
            check_gemm::<f32, f32, f32>(
                [&[m, k], &[2, 9, k, 1], &[2, 9, m, 1]],
                storages,
                2.0,
                0.5,
            );
        }
    }
}

#[test]
fn bits_do_not_depend_on_the_thread_count() {
    let shapes: [(&[usize], &[usize]); 11] = [
        (&[300_001], &[300_001]),
        (&[20, 9001], &[9001, 23]),
        (&[30_000, 5], &[5]),
        (&[30_000], &[30_000, 5]),
        (&[400, 70], &[70, 131]),
        (&[5, 700], &[700, 700]),
        (&[444, 56], &[56]),
        (&[700], &[700, 1500]),
        (&[1500, 700], &[700]),
        (&[70, 520], &[520, 135]),
        (&[5, 20, 40], &[5, 40, 130]),
    ];
    for (a, b) in shapes {
        let [a, b] =
            [a, b].map(|shape| Stored::<f32>::new(shape, Storage::RowMajor, |i| noise(i, 4)));
        // A square matrix serves in both of its forms.
        let is_square = matches!(b.view().shape(), [k, n] if k == n);
        let product = || {
            let mut c = a.view().matmul(b.view()).unwrap();
            c.gemm(0.3, a.view(), if is_square { b.view().t() } else { b.view() }, 0.7).unwrap();
            c
        };
        let alone = with_threads(1, product);
        for threads in [2, 6] {
            assert!(with_threads(threads, product) == alone, "{:?} on {threads}", a.view().shape());
        }
    }
}

#[test]
fn vectors_lose_their_axis_as_in_numpy() {
    let (matrix, vector) =
        (Tensor::from([[1.0f32, 2.0], [3.0, 4.0]]), Tensor::from([10.0f32, 1.0]));
    assert_eq!(matrix.matmul(&vector).unwrap(), Tensor::from([12.0, 34.0]));
    assert_eq!(vector.matmul(&matrix).unwrap(), Tensor::from([13.0, 24.0]));
    assert_eq!(vector.matmul(&vector).unwrap(), Tensor::scalar(101.0));

    let batch = Tensor::<f32>::iota(12).into_shape([3, 2, 2]).unwrap();
    let (right, left) = (batch.matmul(&vector).unwrap(), vector.matmul(&batch).unwrap());
    assert_eq!((right.shape(), left.shape()), (&[3, 2][..], &[3, 2][..]));
    for index in indices(&[3, 2]) {
        let [i, j] = index[..] else { unreachable!() };
        assert_eq!(right[[i, j]], 10.0 * batch[[i, j, 0]] + batch[[i, j, 1]]);
        assert_eq!(left[[i, j]], 10.0 * batch[[i, 0, j]] + batch[[i, 1, j]]);
    }
}

#[test]
fn half_types_are_rounded_once() {
    // A running sum in bf16 would stop at 256, and one rounded after each block would drift.
    for (m, n) in [(1, 9), (9, 1), (3, 3)] {
        let a = Tensor::full([m, 2056], bf16::ONE);
        let b = Tensor::full([2056, n], bf16::from_f32(1.0078125));
        let exact = bf16::from_f32(2056.0 * 1.0078125);
        assert_eq!(a.matmul(&b).unwrap(), Tensor::full([m, n], exact));
    }
}

/// The bits of a product of `bf16`s on 1 and 3 threads, against those of the same values as `f32`.
fn check_against_widened(a: View<bf16>, b: View<bf16>) {
    let bits = |x: Tensor<f32>| x.iter().map(|x| x.to_bits()).collect::<Vec<_>>();
    let expected = bits(a.cast::<f32>().eval().matmul(b.cast::<f32>().eval()).unwrap());
    for threads in [1, 3] {
        let got = with_threads(threads, || a.matmul_mixed(b).unwrap());
        assert!(bits(got) == expected, "{:?} by {:?} on {threads}", a.shape(), b.shape());
    }
}

#[test]
fn blocks_of_bf16_give_the_bits_of_f32() {
    use Storage::*;
    for [m, n, k] in [[17, 9, 33], [50, 65, 1], [20, 330, 515], [67, 131, 130]] {
        for storages in [[RowMajor; 2], [Transposed; 2], [RowMajor, Transposed], [Flipped, Gapped]]
        {
            let a = Stored::<bf16>::new(&[m, k], storages[0], |i| noise(i, 1));
            let b = Stored::<bf16>::new(&[k, n], storages[1], |i| noise(i, 2));
            check_against_widened(a.view(), b.view());
        }
    }
}

#[test]
fn products_of_bf16_keep_subnormal_terms_and_sums() {
    let scaled = |x: f64, power: i32| bf16::from_f64(x * 2f64.powi(power));
    let (above_one, above_that) = (1.0 + 1.0 / 128.0, 1.0 + 2.0 / 128.0);
    for (of_a, of_b) in [(-56, -56), (-56, -57), (-100, -13), (-60, -70), (-126, 20), (20, -126)] {
        for (row, column, term) in [(0, 0, 0), (49, 199, 1), (99, 64, 32)] {
            // These two terms cancel but for the product of their last places.
            let (mut a, mut b) = (Tensor::zeros([100, 35]), Tensor::zeros([35, 200]));
            (a[[row, term]], a[[row, term + 1]]) =
                (scaled(above_one, of_a), scaled(-above_that, of_a));
            (b[[term, column]], b[[term + 1, column]]) =
                (scaled(above_one, of_b), scaled(1.0, of_b));
            let mut expected = Tensor::<f32>::zeros([100, 200]);
            expected[[row, column]] = 2f64.powi(of_a + of_b - 14) as f32;
            assert!(expected[[row, column]] > 0.0);
            assert!(a.matmul_mixed(&b).unwrap() == expected, "{of_a} {of_b}");
            assert!(b.t().matmul_mixed(a.t()).unwrap() == expected.t(), "{of_a} {of_b}");
        }
    }
    let (mut a, b) = (Tensor::<bf16>::ones([60, 40]), Tensor::full([40, 150], scaled(1.0, 100)));
    a.slice_mut(s![50, ..]).fill(scaled(1.0, -130));
    let expected = |row| 40.0 * 2f32.powi(if row == 50 { -30 } else { 100 });
    let got = a.matmul_mixed(&b).unwrap();
    assert!(indices(&[60, 150]).into_iter().all(|index| got[&index] == expected(index[0])));
}

#[test]
fn a_mixed_product_rounds_nothing_to_a_half_type() {
    // Neither half type holds 2049, nor its sum.
    for (m, n, k) in [(1, 1, 3), (1, 40, 101), (40, 1, 101), (7, 40, 101)] {
        let (x, exact) = (Tensor::full([m, k], 2049.0f32), Tensor::full([m, n], 2049.0 * k as f32));
        assert_eq!(x.matmul_mixed(Tensor::<bf16>::ones([k, n])).unwrap(), exact);
        assert_eq!(Tensor::<f16>::ones([n, k]).matmul_mixed(x.t()).unwrap(), exact.t());
    }
    let ones = Tensor::<bf16>::ones([2049]);
    assert_eq!(ones.matmul_mixed(&ones).unwrap(), Tensor::scalar(2049.0f32));
}

#[test]
fn a_zero_alpha_reads_no_factor_and_no_terms_sum_to_zero() {
    let nan = Tensor::full([20, 20], f32::NAN);
    let mut c = Tensor::full([20, 20], 3.0f32);
    c.gemm(0.0, &nan, &nan, 2.0).unwrap();
    assert_eq!(c, Tensor::full([20, 20], 6.0));
    c.gemm(f32::INFINITY, nan.slice(s![.., ..0]), nan.slice(s![..0, ..]), 0.0).unwrap();
    assert_eq!(c, Tensor::zeros([20, 20]));
}

#[test]
fn a_product_writes_only_its_destination() {
    for n in [3, 9, 19, 45, 67] {
        let mut whole = Tensor::full([12, 72], -1.0f32);
        let (a, b) = (Tensor::ones([9, 50]), Tensor::ones([50, n]));
        whole.slice_mut(s![1..10, 2..2 + n]).gemm(1.0, &a, &b, 0.0).unwrap();
        for index in indices(&[12, 72]) {
            let is_inside = (1..10).contains(&index[0]) && (2..2 + n).contains(&index[1]);
            assert_eq!(whole[&index], if is_inside { 50.0 } else { -1.0 });
        }
    }
}

#[test]
fn broadcast_factors_are_read_in_place() {
    let (row, one) = (Tensor::<f32>::iota(40), Tensor::scalar(1.0f32));
    let product = row.broadcast_to([7, 40]).matmul(one.broadcast_to([40, 16])).unwrap();
    assert_eq!(product, Tensor::full([7, 16], 780.0));
    assert_eq!(row.matmul(row.broadcast_to([40, 40])).unwrap(), (&row * 780.0).eval());
}
