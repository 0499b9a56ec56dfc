//! `grad!`, against derivatives worked out on paper. Each rule has its own tests in `tensor-ir`.

use tensor_core::f16;
use tensor_core::prelude::*;

#[test]
fn the_derivative_is_fused_like_the_rest() {
    let x: Tensor<f32> = (-40..40).map(|i| i as f32 / 4.0).collect();
    let (dy, mut dx) = (Tensor::full([80], 2.0f32), x.zeros_like());
    tensor!(dx = dy * grad!(x * x.sigmoid(), x));
    for (x, got) in x.to_vec().into_iter().map(f64::from).zip(dx.to_vec()) {
        let s = 1.0 / (1.0 + (-x).exp());
        assert!((f64::from(got) - 2.0 * s * (1.0 + x * (1.0 - s))).abs() < 5e-7, "at {x}");
    }
    assert_eq!(tensor!(dy * grad!(x * x.sigmoid(), x)).eval_unfused().to_vec(), dx.to_vec());
}

#[test]
fn it_sees_through_lets_ifs_and_assignments() {
    let (x, mut y, mut slope) = ([-2.0f64, 3.0], [0.0; 2], [0.0; 2]);
    tensor! {
        let square = x * x;
        y = if x > 0.0 { square.sqrt() * square } else { 7.0 };
        slope = grad!(y + square, x);
    }
    assert_eq!((y, slope), ([7.0, 27.0], [-4.0, 33.0]));
}

#[test]
fn it_is_by_the_name_and_not_by_the_value() {
    let x = [3.0f32];
    let by_let =
        tensor! { let u = x; let v = x * 2.0; grad!(u * x * v, u) + grad!(v * (x * 2.0), v) };
    assert_eq!(by_let.eval().item(), 24.0);
}

#[test]
fn the_variable_may_be_a_scalar_or_a_destination() {
    let (mut w, x, p) = ([2.0f32], [3.0f32], 5.0);
    tensor!(w -= grad!((w * x - 1.0).square(), w) + grad!(p * p * x, p));
    assert_eq!(w, [-58.0]);
}

#[test]
fn constants_add_no_nan() {
    let (x, zero) = ([1.0f32], [0.0f32]);
    assert_eq!(grad!(x + zero.sqrt() + x.floor().ln().sqrt(), x).eval().item(), 1.0);
    assert_eq!(grad!(if x > 2.0 { (x - 1.0).sqrt() } else { -x }, x).eval().item(), -1.0);
    assert_eq!(grad!(zero.ln(), x).eval().item(), 0.0);
    assert_eq!(grad!(x * x.iter().sum::<f32>(), x).eval().item(), 1.0);
}

#[test]
fn it_sees_through_apply() {
    fn cube<T: Float, D: Device>(x: Expr<T, D, impl Node>) -> Expr<T, D, impl Node> {
        tensor! { let square = x * x; square * x }
    }
    let (x, mut a) = (Tensor::from([2.0f32]), Tensor::from([10.0f32]));
    let slope = tensor! { let y = x.apply(cube); y + grad!(y.apply(|y| y * 2.0), x) };
    assert_eq!(slope.eval().item(), 32.0);
    a.update(|a| grad!(x.apply(|x| x * x * a), x));
    assert_eq!(a.item(), 40.0);
}

#[test]
fn it_nests() {
    let (x, y) = ([2.0f64], [5.0f64]);
    assert_eq!(grad!(grad!(x * x * x * y * y, x), y).eval().item(), 120.0);
    let third = tensor! { let f = (x - 2.0).tanh(); let g = grad!(f, x); grad!(grad!(g, x), x) };
    assert_eq!(third.eval().item(), -2.0);
}

#[test]
fn it_crosses_float_casts_and_stops_at_integers() {
    let x = [f16::from_f32(3.0)];
    let slope = grad!((x as f64).powi(2) + (x as i32) as f64, x);
    assert_eq!(slope.eval().item(), 6.0);
}

#[test]
fn under_a_given_type_the_variable_may_have_another() {
    let (x, scale, mut slope) = ([3.0f64], [2.0f32], [0.0f32]);
    tensor!(<f32> slope = grad!(x * x * scale as f64, x) as f32);
    assert_eq!(slope, [12.0]);
}
