//! Formulas that an optimised build cuts before their long operations, against one operation at a time.

use crate::isas::on_every_isa;
use tensor_core::prelude::*;
use tensor_core::{bf16, f16, s};

/// Lengths on both sides of a pass and of a batch, in one row and in many.
fn for_each_shape(check: impl Fn([usize; 2])) {
    on_every_isa(|| {
        for columns in [1, 31, 64, 65, 100, 256, 257, 320, 321, 383, 600] {
            check([1, columns]);
            check([7, columns]);
        }
    })
}

/// Values in (0, 1), with 3 more columns than `shape`.
fn padded<T: Float>([rows, columns]: [usize; 2], seed: usize) -> Tensor<T> {
    let value = |k: usize| ((k * 7919 + seed * 104_729) % 997 + 1) as f32 / 998.0;
    let values = Vec::from_iter((0..rows * (columns + 3)).map(value));
    Tensor::from_vec([rows, columns + 3], values).unwrap().cast::<T>().eval()
}

/// Compares an expression of three operands, whose rows have gaps, with its unfused result.
macro_rules! assert_unfused {
    ($T:ty, |$a:ident, $b:ident, $c:ident| $formula:expr) => {
        for_each_shape(|shape| {
            let wholes = [1, 2, 3].map(|seed| padded::<$T>(shape, seed));
            let [$a, $b, $c] = wholes.each_ref().map(|whole| whole.slice(s![.., 3..]));
            let formula = $formula;
            assert_eq!(formula.eval(), formula.eval_unfused(), "{shape:?}");
        })
    };
}

#[test]
fn dependent_functions_agree() {
    assert_unfused!(f32, |a, b, c| (((a * b + c).square() + a).exp() * b).tanh().exp());
    assert_unfused!(f32, |a, b, c| ((((a * b).exp() + c).ln() * a).sin().tanh() + b).sigmoid() * c);
    assert_unfused!(f64, |a, b, c| a * b * ((a * a * b + c) * 0.5).tanh().exp());
}

#[test]
fn values_of_every_type_pass_from_stage_to_stage() {
    assert_unfused!(f32, |a, b, c| a.gt(b).condition(b * c, (a.exp() - c).ln()));
    assert_unfused!(f32, |a, b, c| ((a * 9.0).cast::<i32>() - 4).cast::<f32>() + b.exp().ln() * c);
    assert_unfused!(f32, |a, b, c| (a * 300.0).cast::<u8>() + (b.exp().exp() * c).cast::<u8>());
    assert_unfused!(f32, |a, b, c| (a * 1e12).cast::<i64>() + (b.exp().exp() * c).cast::<i64>());
    assert_unfused!(f32, |a, b, c| (a.exp() + b).powi((c * 9.0).cast::<i32>() - 4));
    assert_unfused!(f16, |a, b, c| a * b + ((a + c).exp() * b).cast::<f16>().tanh());
    assert_unfused!(bf16, |a, b, c| a * b + ((a + c).exp() * b).ln());
}

/// Only the values of the first steps keep their places.
#[test]
fn values_that_several_stages_use_agree() {
    assert_unfused!(f32, |a, b, c| tensor! {
        let t = (a - b).clamp(-0.5, 0.5);
        let u = t * c;
        (t.exp() + u * t).ln() * u - t * t
    });
    assert_unfused!(f32, |a, b, c| tensor! {
        let t = (((((((a + b) * c + a) * b + c) * a + b) * c + a) * b + c) * a + b) * 0.25;
        let u = t * c;
        let v = u - t;
        (v.exp() + u * t).ln() * u - v * t
    });
}

#[test]
fn updates_read_each_old_element_once() {
    for_each_shape(|shape| {
        let [mut whole_x, mut whole_y, whole_c] = [1, 2, 3].map(|seed| padded::<f32>(shape, seed));
        let (mut wanted_x, mut wanted_y) = (whole_x.clone(), whole_y.clone());
        let [old_x, old_y, c] = [&whole_x, &whole_y, &whole_c].map(|t| t.slice(s![.., 3..]).eval());
        let new_x = (&old_x * 0.5 + &c).eval_unfused();
        let new_y = (&old_x + (new_x.exp() + &old_y).ln() * &new_x).eval_unfused();
        wanted_x.slice_mut(s![.., 3..]).assign(&new_x);
        wanted_y.slice_mut(s![.., 3..]).assign(&new_y);

        let (mut x, mut y) = (whole_x.slice_mut(s![.., 3..]), whole_y.slice_mut(s![.., 3..]));
        tensor! {
            let before = x;
            x = x * 0.5 + c;
            y = before + (x.exp() + y).ln() * x;
        }
        assert_eq!((whole_x, whole_y), (wanted_x, wanted_y), "{shape:?}");
    });
}

#[test]
fn a_formula_that_would_hand_over_too_much_agrees() {
    macro_rules! nested {
        ($inner:expr, $a:ident;) => { $inner };
        ($inner:expr, $a:ident; $k:literal $($rest:literal)*) => {
            $a * $k + nested!($inner, $a; $($rest)*)
        };
    }
    assert_unfused!(f32, |a, b, c| nested!((b.exp() + c).ln(), a; 1.0 2.0 3.0 4.0 5.0));
    assert_unfused!(f32, |a, b, c| {
        nested!((b.exp() + c).ln(), a; 1.0 2.0 3.0 4.0 5.0 6.0 7.0 8.0 9.0 10.0 11.0 12.0)
    });
}

#[test]
fn nested_arguments_and_derivatives_agree() {
    assert_unfused!(f32, |a, b, c| {
        (a + b).apply(move |x| x.exp().apply(move |y| (y + x).ln() * x + y * c))
    });
    for_each_shape(|shape| {
        let (a, b) = (padded::<f32>(shape, 1), padded::<f32>(shape, 2));
        let slope = grad!(((a * b).exp() + a).ln(), a);
        assert_eq!(slope.eval(), slope.eval_unfused(), "{shape:?}");
    });
}

#[test]
#[cfg_attr(debug_assertions, ignore = "only an optimised build has stages")]
fn stages_store_past_the_cache() {
    let whole = padded::<f32>([2000, 3000], 1);
    let x = whole.slice(s![.., 3..]);
    let formula = (x.exp() + x).ln();
    let expected = formula.eval_unfused();
    on_every_isa(|| assert!(formula.eval() == expected));
}
