//! `tensor!(<T> ...)` and named kernels, on the CPU. The GPU's tests run their PTX.

use tensor_core::f16;
use tensor_core::prelude::*;

tensor! {
    /// Running average of squares.
    pub fn decay<f32>(a: &mut Tensor, b: &Tensor, p1: f32, p2: f32) {
        a = a * p1 + b.constant(p2) * b * b;
    }

    fn mixed<f16>(
        scale: f32,
        y: &mut Tensor,
        mask: &Tensor<bool>,
        unused: f64,
        count: &mut Tensor<i64>,
        x: &Tensor,
        n: i32,
    ) {
        y = if mask && scale > 0.0 { grad!(scale * x.powi(n), x) } else { 0.5 };
        count += mask as i64 + n as i64;
    }
}

try_tensor! {
    fn copy<u8>(to: &mut Tensor, from: &Tensor) { to = from }
}

#[test]
fn a_given_type_changes_no_result() {
    let (mut a, b, p, mut mask) = (Tensor::from([1.0f32, 2.0]), [3.0f32, -4.0], 0.5, [false; 2]);
    tensor! { <f32> a = a * p + b; mask = a > p; }
    assert_eq!((a.to_vec(), mask), (vec![3.5, -3.0], [true, false]));
    assert_eq!(tensor!(<f32> if mask { -a } else { <f32>::MAX }).eval().to_vec(), [-3.5, f32::MAX]);
    assert_eq!(tensor!(<f32>::MAX.minimum(a)).eval().to_vec(), [3.5, -3.0]);
}

#[test]
fn a_let_gives_all_uses_of_an_operand_one_type() {
    let (mut y, x, n) = ([0.0f32], [2.0f32], [3]);
    tensor! { <f32> let n = n; y = x.powi(n) + n as f32; }
    assert_eq!(y, [11.0]);
}

#[test]
fn a_kernel_takes_tensors_and_views() {
    let (mut a, b) = (Tensor::<f32>::ones([2, 2]), Tensor::from([[1.0f32, 2.0], [3.0, 4.0]]));
    decay(&mut a, &b, 0.5, 2.0);
    decay(a.t_mut(), b.view(), 1.0, 1.0);
    #[allow(clippy::needless_borrows_for_generic_args)]
    decay(&mut a.view_mut(), &b.t(), 2.0, 0.0);
    assert_eq!(a.to_vec(), [7.0, 35.0, 45.0, 97.0]);
}

#[test]
fn parameters_may_have_their_own_types() {
    let (mut y, mut count) = (Tensor::<f16>::zeros([2]), Tensor::<i64>::ones([2]));
    let (mask, x) = (Tensor::from([true, false]), Tensor::full([2], f16::from_f32(2.0)));
    mixed(10.0, &mut y, &mask, 0.0, &mut count, &x, 3);
    assert_eq!((y.to_vec(), count.to_vec()), ([120.0, 0.5].map(f16::from_f32).into(), vec![5, 4]));
}

#[test]
fn the_ptx_takes_inputs_then_outputs_then_the_length() {
    const TEXT: &str = mixed::PTX;
    let entry = TEXT.split(".entry contiguous(").nth(1).and_then(|rest| rest.split(')').next());
    let types = entry.unwrap().split(',').flat_map(|parameter| parameter.split_whitespace().nth(1));
    let sizes: Vec<_> = types.map(|written| &written[2..]).collect();
    assert_eq!(sizes, ["32", "64", "64", "64", "32", "64", "64", "64"]);
    assert!(decay::PTX.contains("mul.rn.f32") && !decay::PTX.contains("fma.rn.f32"));
}

#[test]
fn a_fallible_kernel_returns_the_error() {
    let (mut to, from) = (Tensor::<u8>::zeros([2]), Tensor::<u8>::ones([3]));
    let error = copy(&mut to, &from).unwrap_err();
    assert_eq!(error.to_string(), "cannot assign shape [3] to shape [2]");
}
