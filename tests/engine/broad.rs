//! Plain arithmetic of many terms, which has the loops of short formulas, against a plain loop.

use crate::isas::on_every_isa;
use tensor_core::prelude::*;
use tensor_core::s;

fn noise<T: Float>(shape: [usize; 2], seed: usize) -> Tensor<T> {
    let values = (0..shape[0] * shape[1]).map(|k| (k * (2 * seed + 7) + seed) % 101 + 50);
    Tensor::from_vec(shape, values.map(|k| T::from_f64(k as f64 / 97.0)).collect()).unwrap()
}

/// Updates `a` by a formula of it, of a matrix `b`, and of a `c` in each layout.
macro_rules! agrees {
    ($type:ty, |$a:ident, $b:ident, $c:ident| $($formula:tt)*) => {
        for shape @ [rows, columns] in [[3, 4], [50, 10], [9, 16], [21, 47], [5, 64], [3, 1003]] {
            let (old, other) = (noise::<$type>(shape, 1), noise::<$type>(shape, 2));
            let (wide, turned) = (noise([rows, 2 * columns], 3), noise([columns, rows], 4));
            let views = [
                old.view(),
                wide.slice(s![.., ..1]),
                wide.slice(s![..1, ..columns]),
                wide.slice(s![.., 1..=columns]),
                wide.slice(s![.., ..;2]),
                other.flip(1),
                turned.t(),
            ];
            for (layout, $c) in views.into_iter().enumerate() {
                let wanted = Vec::from_iter((0..rows * columns).map(|k| {
                    let (i, j) = (k / columns, k % columns);
                    let ($a, $b) = (old[[i, j]], other[[i, j]]);
                    let $c: $type = $c[[i % $c.shape()[0], j % $c.shape()[1]]];
                    $($formula)*
                }));
                on_every_isa(|| {
                    let (mut $a, $b) = (old.clone(), &other);
                    tensor!($a = $($formula)*);
                    assert!($a.to_vec() == wanted, "{shape:?} in layout {layout}");
                });
            }
        }
    };
}

#[test]
fn many_terms_agree_in_every_layout() {
    agrees!(f32, |a, b, c| (a * b + c * a) * (a - b) + (a * c - b * b) * (c + b)
        - (b + c) * (a * a - c * c)
        + (a * a + b * c) * (a + c));
    agrees!(f64, |a, b, c| (a * b + c) * (a - b) + (a * c - b) * 0.5 + c * c * 1.5);
}

#[test]
fn divisions_agree_whether_or_not_they_are_hoisted() {
    agrees!(f64, |a, b, c| (a - c) * (1.0 / (c + 1.0).sqrt()) * b + 0.5);
    agrees!(f32, |a, b, c| (a * b + c) / (c * c + 1.0).sqrt() + a * 0.5);
}
