//! Large formulas build, and run within a test thread's stack in an unoptimised build.

use tensor_core::prelude::*;

/// `tensor!` of the three parts, with the middle one 40 times.
macro_rules! repeated {
    ($start:tt [$($m:tt)*] $end:tt) => {
        repeated!(@ $start [$($m)* $($m)* $($m)* $($m)* $($m)*] $end)
    };
    (@ [$($start:tt)*] [$($m:tt)*] [$($end:tt)*]) => {
        tensor!($($start)* $($m)* $($m)* $($m)* $($m)* $($m)* $($m)* $($m)* $($m)* $($end)*)
    };
}

#[test]
fn forty_chained_lets_build() {
    let (x, mut y) = ([0.5f32], [0.0f32]);
    let expected = (0..40).fold(0.5f64, |t, _| (t * t + 0.5).tanh());
    repeated!([let t = x;] [let t = (t * t + x).tanh();] [y = t;]);
    assert!((f64::from(y[0]) - expected).abs() < 1e-6);
}

#[test]
fn two_hundred_operators_build() {
    let (x, p, mut y) = ([3.0f32], 0.5, [0.0f32]);
    repeated!([y = x] [+ x * p - 1.0 + x / 1.5] []);
    assert_eq!(y, [3.0 + 40.0 * 2.5]);
}

#[test]
fn thirty_two_lazy_values_may_each_use_the_last() {
    macro_rules! chained {
        ($e:ident;) => { $e.eval() };
        ($e:ident; $_step:tt $($rest:tt)*) => {{
            let e = tensor!((($e * 0.5 + 1.0) * 2.0 - 1.0) * 1.0 + 1.0);
            chained!(e; $($rest)*)
        }};
    }
    let x = Tensor::from([3.0f32]);
    let last = chained!(x; a a a a a a a a a a a a a a a a a a a a a a a a a a a a a a a a);
    assert_eq!(last.item(), 3.0 + 32.0 * 2.0);
}
