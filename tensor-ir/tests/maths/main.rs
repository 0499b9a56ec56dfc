//! The accuracy and special values of the elementary functions. `rows.rs` has one row for each.

mod kernel;
mod measure;
mod rows;
mod samples;
mod sweep;

use kernel::Float;
use measure::{Reference, Worst, against_oracle, run, same};
use rows::{Kernel, Row, minimum, rows};
use samples::{input, special_inputs};
use std::hash::{DefaultHasher, Hasher};
use tensor_ir::Type;
use tensor_ir::lanes::Scalar;
use tensor_ir::op::{self, Op, OpCode};

const TABLE: &str = include_str!("../../src/op/table.rs");
const REFERENCE: &str = include_str!("reference.txt");

fn inputs<T: Float>(row: &Row, count: u64) -> Vec<(T, T)> {
    special_inputs(row).into_iter().chain((0..count).map(|index| input(row, index))).collect()
}

/// The worst errors in `f32` and `f64` that the function's documentation states.
fn stated(row: &Row) -> [f64; 2] {
    if row.limit == 0.0 {
        return [0.0; 2];
    }
    let before = &TABLE[..TABLE.find(&format!(" {:?} {} (", row.code, row.name())).unwrap()];
    let doc = before.rsplit_once("}\n\n").unwrap().1;
    let (_, figures) =
        doc.split_once("Measured: ").unwrap_or_else(|| panic!("{} states no error", row.name()));
    let mut numbers = figures.split_whitespace().filter_map(|word| word.parse().ok());
    [numbers.next().unwrap(), numbers.next().unwrap()]
}

/// Asserts, for every row that `measure` takes, that its worst error is within its bound.
fn assert_within(measure: impl Fn(&Row) -> Option<(Worst, f64)>) {
    let describe = |row: &Row| {
        let (Worst { ulps, at }, bound) = measure(row)?;
        (ulps > bound)
            .then(|| format!("{} of {at:?} is off by {ulps} ULP, not {bound}", row.name()))
    };
    let failures: Vec<_> = rows().iter().filter_map(describe).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn stated_errors_are_within_the_limits() {
    for row in rows() {
        assert!(stated(&row).iter().all(|&ulps| ulps <= row.limit), "{}", row.name());
    }
}

#[test]
fn every_stated_error_has_a_row() {
    let inexact = rows().iter().filter(|row| row.limit > 0.0).count();
    assert_eq!(TABLE.matches("Measured: ").count(), inexact);
}

#[test]
fn every_method_of_floats_has_a_row() {
    // These are one primitive each.
    let mut covered = vec![OpCode::Recip, OpCode::Sqrt, OpCode::MulAdd];
    covered.extend(rows().iter().map(|row| row.code));
    for code in OpCode::ALL.iter().filter(|code| !covered.contains(code)) {
        let op::Signature { name, is_method, domain, .. } = code.signature();
        assert!(!is_method || !matches!(domain, op::Domain::Float), "{name} has no row");
    }
}

#[test]
fn f32_errors_are_as_stated() {
    assert_within(|row| {
        Some((against_oracle(row, &row.single, &inputs(row, 20_000)), stated(row)[0] + 0.001))
    });
}

#[test]
fn f64_errors_are_as_stated() {
    let reference = Reference::parse(REFERENCE);
    assert_within(|row| (row.limit > 0.0).then(|| (reference.worst(row), stated(row)[1])));
}

/// The oracle has errors of its own here, but it reaches far more inputs than the exact values do.
#[test]
fn f64_is_near_other_libraries() {
    assert_within(|row| {
        let mut inputs = inputs::<f64>(row, 10_000);
        // There the oracle magnifies the rounding of its own argument.
        inputs.retain(|&(x, _)| row.code != OpCode::Gelu || !(-40.0..-1.0).contains(&x));
        let bound = if row.limit == 0.0 { 0.0 } else { row.limit + 2.0 };
        Some((against_oracle(row, &row.double, &inputs), bound))
    });
}

#[test]
fn special_values_follow_c99() {
    fn check<T: Float>(row: &Row, kernels: &[Kernel<T>]) {
        let is_special = |value: f64| !value.is_finite() || value == 0.0 || value.abs() == 1.0;
        let inputs = special_inputs::<T>(row);
        for (&(x, y), got) in inputs.iter().zip(run(&kernels[0], &inputs)) {
            let (x, y) = (x.into(), y.into());
            let exact = row.exact(x, y);
            if is_special(x) && is_special(y) && (is_special(exact) || x.is_infinite()) {
                assert!(
                    same(got, T::nearest(exact)),
                    "{} of {x}, {y}: {}, not {exact}",
                    row.name(),
                    got.into()
                );
            }
        }
    }
    for row in rows() {
        check(&row, &row.single);
        check(&row, &row.double);
    }
}

/// It prints a digest of those bits, which `scripts/check-arm` compares between processors.
#[test]
fn every_back_end_gives_the_portable_bits() {
    fn check<T: Float>(row: &Row, kernels: &[Kernel<T>]) {
        let inputs = inputs::<T>(row, 4000);
        let portable = run(&kernels[0], &inputs);
        let mut digest = DefaultHasher::new();
        for &value in &portable {
            digest.write_u64(if value.into().is_nan() { u64::MAX } else { value.to_word() });
        }
        println!("digest {}_{} {:016x}", row.name(), T::DTYPE, digest.finish());
        for kernel in &kernels[1..] {
            for ((got, &wanted), &(x, y)) in
                run(kernel, &inputs).into_iter().zip(&portable).zip(&inputs)
            {
                assert!(
                    same(got, wanted),
                    "{} of {:?} in {}",
                    row.name(),
                    (x.into(), y.into()),
                    T::DTYPE
                );
            }
        }
    }
    for row in rows() {
        check(&row, &row.single);
        check(&row, &row.double);
    }
}

/// A vector takes a shortcut only if all its lanes allow that, which mixed inputs never do.
#[test]
fn shortcuts_give_the_portable_bits() {
    fn check<T: Float>(row: &Row, kernels: &[Kernel<T>], digits: i32) {
        // Around the ends of the shortcut of `exp`, and where its count of `ln 2`s passes through zero.
        let half_range = f64::from(if digits == 24 { 64 } else { 512 });
        let (ln_2, zero) = (std::f64::consts::LN_2, -libm::ldexp(1.0, digits - 1) - half_range);
        let counts =
            [-half_range, half_range, zero].map(|n| (-16..16).map(move |k| n + f64::from(k) / 4.0));
        let powers = (-150..130).map(|n| libm::ldexp(1.0, n));
        let edges = counts.into_iter().flatten().map(|n| n * ln_2).chain(powers);
        let ties = (-160..130).map(|n| f64::from(n) + 0.5);
        let mut inputs = inputs::<T>(row, 300);
        inputs.extend(edges.chain(ties).map(|x| (T::nearest(x), T::nearest(0.0))));

        let portable = run(&kernels[0], &inputs);
        let filled = Vec::from_iter(inputs.iter().flat_map(|&input| [input; kernel::CHUNK]));
        for kernel in &kernels[1..] {
            let results = run(kernel, &filled).into_iter().step_by(kernel::CHUNK);
            for ((got, &wanted), &(x, _)) in results.zip(&portable).zip(&inputs) {
                assert!(same(got, wanted), "{} of {:e} in {}", row.name(), x.into(), T::DTYPE);
            }
        }
    }
    let parts = ["exp", "sinh", "cosh", "softplus", "gelu", "ln", "log"];
    for row in rows().iter().filter(|row| parts.iter().any(|part| row.name().contains(part))) {
        check(row, &row.single, 24);
        check(row, &row.double, 53);
    }
}

fn apply<O: Op, T: Type>(args: &[T]) -> T {
    T::from_word(O::apply::<Scalar, T>(&args.iter().map(|arg| arg.to_word()).collect::<Vec<_>>()))
}

#[test]
fn known_hard_cases_are_right() {
    assert!(apply::<op::Relu, f32>(&[f32::NAN]).is_nan());
    assert_eq!(apply::<op::Relu, f32>(&[-0.0]).to_bits(), 0);
    assert_eq!(apply::<op::Exp, f32>(&[-103.0]).to_bits(), 1);
    assert_eq!([20.0, 100.0].map(|x| apply::<op::Softplus, f32>(&[x])), [20.0, 100.0]);
    assert_eq!(apply::<op::Ln, f32>(&[f32::from_bits(1)]), -103.27893);
    assert_eq!(apply::<op::Ln, f64>(&[f64::from_bits(1)]), -744.4400719213812);
    assert_eq!(apply::<op::Erf, f32>(&[3.9004288]), 0.99999994);
    // Beside these, `1 + x` rounds to an end of the interval that the polynomial takes.
    for x in [-0.24999999f32, 0.49999997] {
        let error = f64::from(apply::<op::Ln1p, f32>(&[x])) - f64::from(x).ln_1p();
        assert!(error.abs() < measure::ulp::<f32>(0.3), "{x}");
    }
}

#[test]
fn clamp_is_maximum_then_minimum() {
    fn check<T: Float>() {
        let values = samples::special::<T>();
        for (&x, &low) in values.iter().flat_map(|x| values.iter().map(move |low| (x, low))) {
            for &high in &values {
                let wanted = minimum(-minimum(-x.into(), -low.into()), high.into());
                let got = apply::<op::Clamp, T>(&[x, low, high]);
                assert!(
                    same(got, T::nearest(wanted)),
                    "{:?}",
                    [x, low, high].map(T::into) as [f64; 3]
                );
            }
        }
    }
    check::<f32>();
    check::<f64>();
}

/// Such a lane is tried among its like, among the other simple exponents, and among any.
#[test]
fn simple_powers_are_correctly_rounded() {
    fn check<T: Float>(row: &Row, kernels: &[Kernel<T>], simple: &[f64]) {
        // With at most 42 bits, a cube is a whole number that fits.
        let exact = |x: f64, y: f64| match (y, libm::frexp(x)) {
            (3.0, (fraction, exponent)) if x.is_normal() => {
                let cube = (libm::ldexp(fraction, 42) as i128).pow(3);
                libm::ldexp(cube as f64, 3 * (exponent - 42))
            }
            (2.0, _) => x * x,
            (-1.0, _) => 1.0 / x,
            (0.5, _) if x.is_normal() => x.sqrt(),
            _ => x.powf(y),
        };
        let shortened = |(x, _): (T, T)| f64::from_bits(x.into().to_bits() >> 11 << 11);
        let least = measure::ulp::<T>(0.0);
        let bases = Vec::from_iter(inputs::<T>(row, 4000).into_iter().map(shortened));
        for exponents in simple.chunks(1).chain([simple, &[simple, &[5.0]].concat()]) {
            let pairs = || bases.iter().copied().zip(exponents.iter().copied().cycle());
            let inputs = Vec::from_iter(pairs().map(|(x, y)| (T::nearest(x), T::nearest(y))));
            for results in kernels.iter().map(|kernel| run(kernel, &inputs)) {
                for ((x, y), got) in pairs().zip(results).filter(|((_, y), _)| *y != 5.0) {
                    let wanted = exact(x, y);
                    // The correction of a cube underflows here.
                    let is_near = y == 3.0
                        && (least..least * 1e14).contains(&wanted.abs())
                        && (got.into() - wanted).abs() <= measure::ulp::<T>(wanted);
                    assert!(same(got, T::nearest(wanted)) || is_near, "{x:e} to the {y}");
                }
            }
        }
    }
    for row in rows() {
        let simple: &[f64] = match row.code {
            OpCode::Powf => &[-1.0, 0.5, 1.0, 2.0, 3.0],
            OpCode::Powi => &[2.0, 3.0],
            _ => continue,
        };
        check(&row, &row.single, simple);
        check(&row, &row.double, simple);
    }
}

#[test]
fn results_that_are_floats_come_out_exactly() {
    fn check<T: Float>() {
        let call = |function: fn(&[T]) -> T, args: &[f64]| {
            function(&args.iter().map(|&arg| T::nearest(arg)).collect::<Vec<_>>()).into()
        };
        for n in -149..128 {
            let power = libm::ldexp(1.0, n);
            assert_eq!(call(apply::<op::Exp2, T>, &[n.into()]), power);
            assert_eq!(call(apply::<op::Log2, T>, &[power]), f64::from(n));
            assert_eq!(call(apply::<op::Powf, T>, &[2.0, n.into()]), power);
        }
        for n in 0..=10 {
            assert_eq!(call(apply::<op::Log10, T>, &[10u64.pow(n) as f64]), f64::from(n));
        }
        for (base, n) in (-25..=25).flat_map(|base: i32| (0..=5).map(move |n| (base, n))) {
            assert_eq!(
                call(apply::<op::Powf, T>, &[base.into(), n.into()]),
                f64::from(base.pow(n))
            );
        }
        assert_eq!(call(apply::<op::Hypot, T>, &[3.0, -4.0]), 5.0);
        let eighths = |count: f64| T::nearest(count * std::f64::consts::FRAC_PI_4).into();
        let arcs = [-1.0, -0.0, 0.0, 1.0].map(|x| call(apply::<op::Acos, T>, &[x]));
        assert_eq!(arcs, [4.0, 2.0, 2.0, 0.0].map(eighths));
        assert_eq!(call(apply::<op::Asin, T>, &[1.0]), eighths(2.0));
        assert_eq!(call(apply::<op::Atan, T>, &[1.0]), eighths(1.0));
        assert_eq!(call(apply::<op::Atan2, T>, &[3.0, -3.0]), eighths(3.0));
        assert_eq!(call(apply::<op::Sigmoid, T>, &[0.0]), 0.5);
        assert_eq!(call(apply::<op::Sin, T>, &[std::f64::consts::FRAC_PI_2]), 1.0);
    }
    check::<f32>();
    check::<f64>();
}

#[test]
fn bounded_functions_never_pass_one() {
    fn check<T: Float>(row: &Row, kernels: &[Kernel<T>]) {
        let peaks = (-4000..4000).map(|k| std::f64::consts::FRAC_PI_2 + f64::from(k) * 1.2e-7);
        let plateaus = (0..8000).map(|k| 3.0 + f64::from(k) * 0.005);
        let inputs: Vec<_> =
            peaks.chain(plateaus).map(|x| (T::nearest(x), T::nearest(0.0))).collect();
        assert!(run(&kernels[0], &inputs).iter().all(|&y| y.into().abs() <= 1.0), "{}", row.name());
    }
    let bounded = ["sin", "cos", "tanh", "erf", "sigmoid", "softsign"];
    for row in rows().iter().filter(|row| bounded.contains(&row.name())) {
        check(row, &row.single);
        check(row, &row.double);
    }
}

#[test]
fn integer_remainder_and_relu_match_rust() {
    macro_rules! check {
        ($($ty:ty)*) => {$(
            let values = [<$ty>::MIN, <$ty>::MAX, !0, !6, 0, 1, 2, 7, 100];
            for a in values {
                assert_eq!(apply::<op::Relu, $ty>(&[a]), if a > 0 { a } else { 0 });
                for b in values {
                    assert_eq!(apply::<op::Rem, $ty>(&[a, b]), a.checked_rem(b).unwrap_or(0), "{a} % {b}");
                }
            }
        )*};
    }
    check!(i32 i64 u8);
}
