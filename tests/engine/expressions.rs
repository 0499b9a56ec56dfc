use crate::bits;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tensor_core::prelude::*;
use tensor_core::{bf16, f16};

#[test]
fn the_headline_expression_needs_no_annotation() {
    let (p1, p2) = (0.9, 0.1);
    let (mut a, b) = (Tensor::from([1.0f32, 2.0]), Tensor::from([3.0f32, -4.0]));
    a.update(|a| a * p1 + b.constant(p2) * &b * &b);
    assert_eq!(a.to_vec(), [1.0 * 0.9 + 0.1 * 3.0 * 3.0, 2.0 * 0.9 + 0.1 * 4.0 * 4.0f32]);
}

#[test]
fn scalars_stand_on_either_side() {
    let x = Tensor::from([1.0f64, 4.0]);
    assert_eq!((2.0 / &x - 1.0).abs().eval().to_vec(), [1.0, 0.5]);
    assert_eq!((10 - &Tensor::from([3i64]) % 2).eval().item(), 9);
    assert_eq!((3.0 * &Tensor::from([f16::ONE]) + f16::ONE).eval().item(), f16::from_f32(4.0));
}

#[test]
fn compound_assignment_reads_the_destination() {
    let (mut a, b) = (Tensor::from([8.0f32, 6.0]), Tensor::from([1.0f32, 2.0]));
    a += &b * 2.0;
    a -= 1.0;
    a *= &b;
    a /= b.view();
    assert_eq!(a.to_vec(), [9.0, 9.0]);
    let mut flags = Tensor::from([0b0110u8]);
    flags <<= 6;
    flags |= 1;
    assert_eq!(flags.item(), 0b1000_0001);
}

#[test]
fn masks_combine_and_choose() {
    let (b, c) =
        (Tensor::from([-1.0f32, 5.0, 30.0, 30.0]), Tensor::from([-1.0f32, 5.0, 30.0, 0.0]));
    let mask = b.gt(0.0) & b.lt(24.0) | !b.equal(&c);
    assert_eq!(mask.eval().to_vec(), [false, true, false, true]);
    assert_eq!(mask.cast::<i32>().eval().to_vec(), [0, 1, 0, 1]);
    let mut a = b.zeros_like();
    a.assign(b.gt(0.0).condition(&b, 0.0));
    assert_eq!(a.to_vec(), [0.0, 5.0, 30.0, 30.0]);
}

#[test]
fn the_arm_not_chosen_never_shows() {
    let x = Tensor::from([0.0f32, 4.0]);
    assert_eq!(x.equal(0.0).condition(0.0, x.recip() * &x).eval().to_vec(), [0.0, 1.0]);
}

#[test]
fn operands_broadcast_by_numpys_rules() {
    let (column, row) = (Tensor::from([[10], [20]]), Tensor::from([1, 2, 3]));
    let scalar = Tensor::scalar(100);
    let sum = &column + &row + &scalar;
    assert_eq!(sum.eval(), Tensor::from([[111, 112, 113], [121, 122, 123]]));
    assert_eq!(sum.eval_unfused(), sum.eval());
    assert_eq!(column.constant(7).eval_unfused(), Tensor::from([[7], [7]]));
}

fn activation<T: Float, D: Device>(x: Expr<T, D, impl Node>) -> Expr<T, D, impl Node> {
    x * x.abs() + x.constant(0.5)
}

#[test]
fn generic_functions_take_any_float() {
    assert_eq!(Tensor::from([-2.0f64]).apply(activation).eval().item(), -3.5);
    assert_eq!(activation(Tensor::from([bf16::ONE]).expr()).eval().item(), bf16::from_f32(1.5));
}

#[test]
fn apply_computes_its_argument_once_and_map_sees_only_real_elements() {
    let calls = AtomicUsize::new(0);
    let x = Tensor::from_vec([37], (1..=37).collect()).unwrap();
    let counted = x.map(|x: i32| {
        calls.fetch_add(1, Relaxed);
        f64::from(3700 / x)
    });
    let expected: Vec<f64> = (1..=37).map(|x| f64::from(3700 / x).powi(2)).collect();
    assert_eq!(counted.apply(|x| x * x).eval().to_vec(), expected);
    assert_eq!(calls.load(Relaxed), 37);
    assert_eq!(counted.square().eval_unfused().to_vec(), expected);
}

#[test]
fn nested_closures_keep_their_own_arguments() {
    let (mut a, x, y) = (Tensor::from([100]), Tensor::from([10]), Tensor::from([1]));
    a.update(|a| x.apply(|x| y.apply(|y| a - x * 2 - y * 3)));
    assert_eq!(a.item(), 77);
}

#[test]
fn half_types_round_once_at_the_store_or_at_a_cast() {
    let x = Tensor::from([f16::from_f32(2048.0)]);
    let twice = &x + 1.0 + 1.0;
    assert_eq!([twice.eval().item(), twice.eval_unfused().item()], [f16::from_f32(2050.0); 2]);
    let rounded = (&x + 1.0).cast::<f16>() + 1.0;
    assert_eq!([rounded.eval().item(), rounded.eval_unfused().item()], [f16::from_f32(2048.0); 2]);
}

#[test]
fn subnormals_are_never_flushed() {
    let x = Tensor::full([19], f32::MIN_POSITIVE);
    assert_eq!(bits((&x * 0.25 + &x * 0.125).eval().to_vec()), [0x0030_0000; 19]);
}

#[test]
fn a_chain_of_100_operators_compiles() {
    macro_rules! chain {
        ($sum:expr, $x:expr;) => { $sum };
        ($sum:expr, $x:expr; $_:tt $($rest:tt)*) => {
            chain!($sum + $x + $x + $x + $x + $x + $x + $x + $x + $x + $x, $x; $($rest)*)
        };
    }
    let x = Tensor::from([[1, 2], [3, 4]]);
    let t = x.t();
    assert_eq!(chain!(&x, &t; 0 1 2 3 4 5 6 7 8 9).eval().to_vec(), [101, 302, 203, 404]);
}

#[test]
fn a_formula_of_many_functions_fits_a_small_stack() {
    let run = || {
        let x = Tensor::from([0.5f32]);
        let once = x.exp().ln().sin().asin().tanh().atanh().powf(2.0).sqrt();
        (once + once + once + once).eval().item()
    };
    let sum = std::thread::Builder::new().stack_size(1 << 20).spawn(run).unwrap().join().unwrap();
    assert!((sum - 2.0).abs() < 1e-5);
}

#[test]
fn the_largest_buffers_fit_the_documented_stack() {
    let x = Tensor::<i32>::iota(1 << 18).into_shape([512, 512]).unwrap();
    let run = move || {
        let mut y = Tensor::zeros([512, 512]);
        // Only an optimised build has stages, which have a buffer of their own.
        if !cfg!(debug_assertions) {
            y.assign(((x.t() * x.flip(1)).cast::<f32>().exp() + 1.0).ln().cast::<i32>());
        }
        y.assign(x.t() + x.flip(1));
        y
    };
    // Unoptimised frames take some more.
    let kibibytes = if cfg!(debug_assertions) { 192 } else { 128 };
    let thread = std::thread::Builder::new().stack_size(kibibytes << 10);
    let y = thread.spawn(run).unwrap().join().unwrap();
    assert_eq!(y[[3, 5]], (5 * 512 + 3) + (3 * 512 + 506));
}
