//! `tensor!` on the GPU: its compile-time PTX, named kernels, and their interface for other hosts.
#![allow(unsafe_code)]

use crate::harness::{
    Calls, assert_same, calls_during, gpu, gpu_as_if_huge, ptxas, strict, watched_gpu,
};
use crate::layouts::assert_follows_layouts;
use tensor_core::prelude::*;
use tensor_core::{DType, Error, bf16, s};
use tensor_cuda::testing;
use tensor_ir::ptx::elementwise::{CONTIGUOUS, extract};
use tensor_ir::ptx::{Arguments, Ty};

tensor! {
    /// Running average of squares.
    fn decay<f32>(a: &mut Tensor, b: &Tensor, p1: f32, p2: f32) {
        a = a * p1 + b.constant(p2) * b * b;
    }
}

fn ramp<D: Device>(shape: &[usize], device: &D) -> Tensor<f32, D> {
    Tensor::iota_on(shape.iter().product(), device).unwrap().into_shape(shape).unwrap()
}

#[test]
fn a_named_kernel_launches_its_own_text_one_entry_at_a_time() {
    let (gpu, loaded) = watched_gpu(strict());
    let (mut a, b) = (ramp(&[40, 40], &gpu), ramp(&[40, 40], &gpu));
    let (mut host_a, host_b) = (a.to_host().unwrap(), b.to_host().unwrap());
    decay(&mut a, &b, 0.9, 0.1);
    decay(&mut a, b.t(), 0.5, 0.25);
    decay(&mut host_a, &host_b, 0.9, 0.1);
    decay(&mut host_a, host_b.t(), 0.5, 0.25);
    assert_same(a, host_a);
    assert_eq!(
        loaded.modules(),
        [CONTIGUOUS, "tiles"].map(|name| extract(decay::PTX, name).unwrap())
    );
}

#[test]
fn whole_modules_assemble() {
    let (x, n) = (Tensor::<bf16>::zeros([1]), Tensor::<i64>::zeros([1]));
    let mixed = x.gelu().gt(0.5).condition(&n % 7, n.cast::<f64>().sin().cast::<i64>());
    ptxas::assert_assembles(&[decay::PTX.to_owned(), mixed.ptx(), x.is_nan().ptx()]);
}

/// What CuPy or a C host would do, with nothing but the documented parameters.
#[test]
fn the_contiguous_entry_takes_any_grid_and_alignment() {
    let gpu = gpu();
    for (grid, start) in [([1, 1], 0), ([7, 33], 0), ([40, 256], 1)] {
        let (mut a, b) = (ramp(&[1003], &gpu), ramp(&[1003], &gpu));
        let mut arguments = Arguments::new();
        arguments.pointer(b.slice(s![start..]).as_ptr().cast());
        arguments
            .scalar(DType::F32, 0.5f32.to_bits().into())
            .scalar(DType::F32, 2f32.to_bits().into());
        arguments.pointer(a.as_mut_ptr().cast()).index(Ty::U64, 1001);
        let module = extract(decay::PTX, CONTIGUOUS).unwrap();
        // SAFETY: both have 1001 elements from there.
        unsafe { testing::launch(&gpu, &module, CONTIGUOUS, grid, &arguments) }.unwrap();

        let expected = (0..1003).map(|i| match (i as f32, (i + start) as f32) {
            (a, b) if i < 1001 => a * 0.5 + 2.0 * b * b,
            (a, _) => a,
        });
        assert_eq!(a.to_vec(), expected.collect::<Vec<_>>());
    }
}

#[test]
fn the_ptx_of_an_expression_takes_its_operands_in_order() {
    let gpu = gpu();
    let [x, y] = [[1, 2, 3], [10, 20, 30]].map(|row| Tensor::from(row).to_device(&gpu).unwrap());
    let module = extract(&(&x * 0 - &y + &x).ptx(), CONTIGUOUS).unwrap();
    let (mut result, mut arguments) = (x.zeros_like(), Arguments::new());
    arguments.pointer(x.as_ptr().cast()).scalar(DType::I32, 100).pointer(y.as_ptr().cast());
    arguments.pointer(result.as_mut_ptr().cast()).index(Ty::U64, 3);
    // SAFETY: all three have three elements.
    unsafe { testing::launch(&gpu, &module, CONTIGUOUS, [1, 32], &arguments) }.unwrap();
    assert_eq!(result.to_vec(), [91, 182, 273]);
}

/// Shared values are computed first, and later stores last, whatever the order of their operands.
#[test]
fn the_macros_ptx_takes_operands_that_are_used_out_of_turn() {
    let gpu = gpu();
    let [a, b, c, d] = [2, 3, 5, 7].map(|x| Tensor::from([x]).to_device(&gpu).unwrap());
    let (mut x, mut y, p) = (a.zeros_like(), a.zeros_like(), 11);
    tensor!(<i32> let first = a - b; let shared = c * p; x = first + shared * shared - d;);
    assert_eq!(x.item(), 2 - 3 + 55 * 55 - 7);
    tensor!(<i32> let first = a - b; x = c * p - first * d;);
    assert_eq!(x.item(), 55 + 7);
    tensor!(<i32> let last = a * p; x = b - c; y = last - d;);
    assert_eq!([x.item(), y.item()], [3 - 5, 22 - 7]);
    tensor!(<i32> x = if a > b { c } else { d * p } - b;);
    assert_eq!(x.item(), 77 - 3);
}

#[test]
fn the_macros_ptx_follows_any_layout() {
    for gpu in [gpu(), gpu_as_if_huge()] {
        assert_follows_layouts::<f32, f32>(
            &gpu,
            (|i| i as f32, |i| 0.25 - i as f32),
            |(mut a, b, c)| {
                let rate = 0.5;
                tensor!(<f32> a = a * rate + b - c * 3.0);
            },
            |a, b, c| a * 0.5 + b - c * 3.0,
        );
    }
}

#[test]
fn several_outputs_share_one_launch() {
    macro_rules! adam {
        ($device:expr, $($ty:tt)*) => {{
            let [mut w, mut m, mut turned, grad] = [(); 4].map(|()| ramp(&[36, 36], $device));
            let (mut v, (beta1, beta2, rate)) = (turned.t_mut(), (0.9, 0.999, 0.01));
            let calls = calls_during(|| {
                tensor! { $($ty)*
                    let g = grad + 0.1 * w;
                    m = beta1 * m + (1.0 - beta1) * g;
                    v = beta2 * v + (1.0 - beta2) * g * g;
                    w -= rate * m / (v.sqrt() + 1e-8);
                }
            });
            (calls, [w, m, turned])
        }};
    }
    let (gpu, (_, expected)) = (gpu(), adam!(&Cpu,));
    for (calls, results) in [adam!(&gpu,), adam!(&gpu, <f32>)] {
        assert!(calls.is_none_or(|calls| calls
            == Calls { launches: 1, blocks: calls.blocks, module_loads: 1, ..Calls::default() }));
        results.iter().zip(&expected).for_each(|(result, expected)| assert_same(result, expected));
    }
}

#[test]
fn later_statements_see_the_rounded_half() {
    let gpu = gpu();
    let ones = Tensor::<bf16, _>::ones_on([9], &gpu).unwrap();
    let (mut sum, mut excess, small) = (ones.zeros_like(), ones.clone(), 0.001);
    tensor!(<bf16> sum = ones + small; excess = sum - ones;);
    assert_eq!(excess.to_vec(), [bf16::ZERO; 9]);
}

#[test]
fn literals_that_differ_get_kernels_that_differ() {
    let gpu = gpu();
    let mut a = Tensor::from([1.0f32]).to_device(&gpu).unwrap();
    tensor!(a *= 2.0);
    tensor!(a *= 3.0);
    assert_eq!(a.item(), 6.0);
    tensor!(a = a.copysign(0.0));
    tensor!(a = a.copysign(-0.0));
    assert_eq!(a.item(), -6.0);
}

#[test]
fn the_macros_ptx_takes_one_tensor_under_two_names() {
    let gpu = gpu();
    let (mut a, b) = (ramp(&[5], &gpu), ramp(&[5], &gpu));
    let same = &b;
    tensor!(<f32> a = b * same - a);
    assert_eq!(a.to_vec(), [0.0, 0.0, 2.0, 6.0, 12.0]);
}

/// Adds up the sixteen terms of each group.
macro_rules! add_up {
    ($sum:ident, $terms:ident, $($group:literal)*) => {
        try_tensor!($sum = 0 $(+ (
            $terms[$group][0] + $terms[$group][1] + $terms[$group][2] + $terms[$group][3]
            + $terms[$group][4] + $terms[$group][5] + $terms[$group][6] + $terms[$group][7]
            + $terms[$group][8] + $terms[$group][9] + $terms[$group][10] + $terms[$group][11]
            + $terms[$group][12] + $terms[$group][13] + $terms[$group][14] + $terms[$group][15]
        ))*)
    };
}

#[test]
fn strides_that_overflow_the_parameters_take_several_launches() -> Result<(), Error> {
    let gpu = gpu_as_if_huge();
    let shape = [2; 8];
    let host = Tensor::<i32>::iota(64 * 256).into_shape([64, 256])?;
    let all = host.to_device(&gpu)?;
    let term =
        |at: usize| all.slice(s![at, ..]).reshape(shape).unwrap().permute([7, 6, 5, 4, 3, 2, 1, 0]);
    let terms: [[_; 16]; 4] = std::array::from_fn(|i| std::array::from_fn(|j| term(16 * i + j)));
    let mut sum = Tensor::<i32, _>::zeros_on(shape, &gpu)?;
    let calls = calls_during(|| add_up!(sum, terms, 0 1 2 3).unwrap());
    assert!(calls.is_none_or(|calls| calls.launches == 4), "{calls:?}");

    let expected =
        (0..=255u8).map(|at| (0..64).map(|row| 256 * row + i32::from(at.reverse_bits())).sum());
    assert_eq!(sum.to_vec(), expected.collect::<Vec<i32>>());
    Ok(())
}
