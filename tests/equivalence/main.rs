//! For every row of the table, on every instruction set: `tensor!`, the operators and
//! `eval_unfused` give the same bits, and those are what a plain scalar loop gives.
//!
//! A debug build runs the smaller shapes of the grid, and `--release` all of them. Each test prints a
//! digest of its results, which `scripts/check-arm` compares between processors.

#[macro_use]
mod cases;

use cases::{Case, Drawn};
use std::hash::{DefaultHasher, Hasher};
use tensor_core::prelude::*;
use tensor_core::{Isa, with_isa};

/// One way of giving `a` its new value, from `b`, `c` and `d`.
type Form<T> = fn(&mut Tensor<T>, [&Tensor<T>; 3]);

fn assert_equivalent<T: Drawn>(row: &str, case: Case<T>, forms: [(&str, Form<T>); 3]) {
    let mut digest = DefaultHasher::new();
    for sample in case.samples_up_to(if cfg!(debug_assertions) { 2500 } else { usize::MAX }) {
        let [a, b, c, d] = &sample.operands;
        let mut first = None;
        for isa in Isa::available() {
            for (name, form) in forms {
                let (mut result, what) = (a.clone(), format!("{name} on {isa}"));
                with_isa(isa, || form(&mut result, [b, c, d]));
                match &first {
                    Some(first) => sample.assert_same(&what, &result, first),
                    None => sample.assert_matches(&what, first.insert(result)),
                }
            }
        }
        for value in first.expect("some form has run").to_vec() {
            // The bits of a NaN are the processor's own.
            digest.write_u64(value.partial_cmp(&value).map_or(u64::MAX, |_| value.to_word()));
        }
    }
    println!("digest {row} {:016x}", digest.finish());
}

macro_rules! tests {
    ([$a:ident $b:ident $c:ident $d:ident] $(
        $name:ident: $T:ident ($($scalar:ident = $value:expr),*)
            fused { $($fused:tt)* } operators $operators:block expect $expect:tt
    )*) => {$(
        #[test]
        #[allow(unused_variables, unused_braces)]
        fn $name() {
            let unfused: Form<$T> = |result, [$b, $c, $d]| {
                $(let $scalar: $T = $value;)*
                let $a = &*result;
                *result = $operators.eval_unfused();
            };
            let operators: Form<$T> = |result, [$b, $c, $d]| {
                $(let $scalar: $T = $value;)*
                result.update(|$a| $operators);
            };
            let fused: Form<$T> = |$a, [$b, $c, $d]| {
                $(let $scalar: $T = $value;)*
                tensor!($($fused)*);
            };
            let forms = [("eval_unfused", unfused), ("operators", operators), ("tensor!", fused)];
            assert_equivalent(stringify!($name), cases::$name(), forms);
        }
    )*};
}
for_each_case!(tests);
