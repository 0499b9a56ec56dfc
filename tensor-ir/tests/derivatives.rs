//! The derivative rule of every row of the op table.

use tensor_ir::derivative::{Dual, DualReg};
use tensor_ir::lanes::Scalar;
use tensor_ir::op::{Op, OpCode, Visitor};
use tensor_ir::{DType, Machine, Type, cast};

/// Computes one element, as bits.
struct Plain;

impl Machine for Plain {
    type Reg = u64;

    fn literal<T: Type>(&self, word: u64) -> u64 {
        word
    }
    fn op<O: Op, T: Type>(&self, args: &[u64]) -> u64 {
        O::apply::<Scalar, T>(args)
    }
    fn select<T: Type>(&self, mask: u64, yes: u64, no: u64) -> u64 {
        cast::select::<Scalar, T>(mask, yes, no)
    }
    fn cast<From: Type, To: Type>(&self, value: u64) -> u64 {
        cast::cast::<Scalar, From, To>(Scalar, value)
    }
}

/// An operation's value, or a derivative of it, at a point.
#[derive(Clone, Copy)]
struct Probe<'a> {
    point: &'a [f64],
    /// The argument of each differentiation: none, one or two.
    by: &'a [usize],
    is_single: bool,
}

impl Probe<'_> {
    fn run<O: Op, T: Type>(self, word: impl Fn(f64) -> u64) -> T {
        let types = O::CODE.signature().args.iter();
        let bits =
            |(&x, fixed): (&f64, &Option<_>)| fixed.map_or(word(x), |_| (x as i32).to_word());
        let words: Vec<_> = self.point.iter().zip(types).map(bits).collect();
        T::from_word(match *self.by {
            [] => Plain.op::<O, T>(&words),
            [by] => Dual(&Plain)
                .slope::<T>(Dual(&Plain).op::<O, T>(&seeded::<_, T>(&Plain, &words, by))),
            [first, second] => {
                let outer = Dual(&Plain);
                let args = seeded::<_, T>(&outer, &seeded::<_, T>(&Plain, &words, second), first);
                outer.slope::<T>(Dual(&outer).slope::<T>(Dual(&outer).op::<O, T>(&args)))
            }
            _ => unreachable!(),
        })
    }
}

fn seeded<M: Machine, T: Type>(machine: &M, args: &[M::Reg], by: usize) -> Vec<DualReg<M::Reg>> {
    let mut duals: Vec<_> = args.iter().copied().map(DualReg::constant).collect();
    duals[by] = Dual(machine).variable::<T>(args[by]);
    duals
}

impl Visitor for Probe<'_> {
    type Output = f64;

    fn visit<O: Op>(self) -> f64 {
        match self.is_single {
            true => self.run::<O, f32>(|x| (x as f32).to_word()).into(),
            false => self.run::<O, f64>(f64::to_word),
        }
    }
}

fn double(code: OpCode, point: &[f64], by: &[usize]) -> f64 {
    code.visit(Probe { point, by, is_single: false })
}

fn single(code: OpCode, point: &[f64], by: &[usize]) -> f64 {
    code.visit(Probe { point, by, is_single: true })
}

fn float_ops() -> impl Iterator<Item = OpCode> {
    OpCode::ALL.iter().copied().filter(|code| {
        code.signature().domain.contains(DType::F64) && code.signature().result.is_none()
    })
}

fn float_args(code: OpCode) -> Vec<usize> {
    let args = code.signature().args;
    (0..args.len()).filter(|&arg| args[arg].is_none()).collect()
}

/// Points away from every kink: no two coordinates are equal in size or multiples of each other.
fn points(code: OpCode) -> Vec<Vec<f64>> {
    let axes = [
        &[-2.71, -0.83, -0.19, 0.37, 0.91, 1.63, 4.27][..],
        &[-3.1, -0.57, 0.29, 2.3],
        &[-1.3, 0.7, 3.3],
    ];
    axes[..code.signature().args.len()].iter().fold(vec![vec![]], |points, axis| {
        points.iter().flat_map(|point| axis.iter().map(|&x| [&point[..], &[x]].concat())).collect()
    })
}

/// Checks the derivative of `lower`, by each argument, against a five-point difference of it.
fn check_against_differences(code: OpCode, lower: &[usize]) {
    const STEP: f64 = 1e-4;
    let mut checked = 0;
    for point in points(code).into_iter().filter(|point| double(code, point, &[]).is_finite()) {
        for by in float_args(code) {
            let at = |steps: f64| {
                let mut moved = point.clone();
                moved[by] += steps * STEP;
                double(code, &moved, lower)
            };
            let expected = (8.0 * (at(1.0) - at(-1.0)) - (at(2.0) - at(-2.0))) / (12.0 * STEP);
            let got = double(code, &point, &[lower, &[by]].concat());
            let is_close = (got - expected).abs() <= 1e-8 * (1.0 + expected.abs());
            assert!(is_close, "{code:?} at {point:?} by {lower:?}, {by}: {got}, not {expected}");
            checked += 1;
        }
    }
    assert!(checked >= 2, "{code:?} was hardly checked");
}

#[test]
fn first_derivatives_match_finite_differences() {
    float_ops().for_each(|code| check_against_differences(code, &[]));
}

#[test]
fn second_derivatives_match_finite_differences() {
    for code in float_ops() {
        float_args(code).into_iter().for_each(|first| check_against_differences(code, &[first]));
    }
}

#[test]
fn slopes_are_accurate_in_the_tails() {
    use OpCode::*;
    let root_pi = std::f64::consts::PI.sqrt();
    let rows = [
        (Sigmoid, -90.0, (-90f64).exp()),
        (Sigmoid, 80.0, (-80f64).exp()),
        (Tanh, 30.0, 4.0 * (-60f64).exp()),
        (Softplus, -80.0, (-80f64).exp()),
        (ExpM1, -50.0, (-50f64).exp()),
        (Silu, -60.0, -59.0 * (-60f64).exp()),
        (Erf, 9.0, 2.0 / root_pi * (-81f64).exp()),
        (Asinh, 1e30, 1e-30),
        (Acosh, 1e30, 1e-30),
        (Atanh, 1.0 - 0.5f64.powi(24), 0.5f64.powi(-23)),
    ];
    for (code, x, expected) in rows {
        let got = single(code, &[x], &[0]);
        assert!((got / expected - 1.0).abs() < 2e-6, "{code:?} at {x}: {got}, not {expected}");
    }
}

#[test]
fn saturating_functions_have_their_limits_at_infinity() {
    use OpCode::*;
    let flat = [Sigmoid, Tanh, Erf, Erfc, Atan, Softsign, Asinh].map(|code| (code, 0.0));
    let ramps = [Softplus, Silu, Gelu, GeluTanh, Relu].map(|code| (code, 1.0));
    for (code, above) in flat.into_iter().chain(ramps) {
        for far in [f32::MAX.into(), f64::INFINITY] {
            let slopes = [single(code, &[-far], &[0]), single(code, &[far], &[0])];
            assert!(
                slopes[0].abs() < 1e-37 && (slopes[1] - above).abs() < 1e-37,
                "{code:?}: {slopes:?}"
            );
        }
    }
}

/// Far out, `hypot(x, 3)` is `|x|`.
#[test]
fn hypot_has_its_limits_at_infinity() {
    for run in [single, double] {
        for far in [f32::MAX.into(), f64::INFINITY].into_iter().flat_map(|far| [far, -far]) {
            for (point, by) in [([far, 3.0], 0), ([3.0, far], 1)] {
                assert_eq!(run(OpCode::Hypot, &point, &[by]), far.signum(), "at {point:?}");
                assert!(run(OpCode::Hypot, &point, &[1 - by]).abs() < 1e-37, "at {point:?}");
            }
        }
    }
}

#[test]
fn an_argument_held_where_the_slope_is_infinite_gives_0() {
    use tensor_ir::op::{Acos, Acosh, Asin, Powf, Sqrt};
    fn slope<O: Op>(x: f64, rest: &[f64]) -> f64 {
        let mut args = vec![DualReg { value: x.to_word(), tangent: Some(0f64.to_word()) }];
        args.extend(rest.iter().map(|arg| DualReg::constant(arg.to_word())));
        f64::from_word(Dual(&Plain).slope::<f64>(Dual(&Plain).op::<O, f64>(&args)))
    }
    let roots = [slope::<Sqrt>(0.0, &[]), slope::<Powf>(0.0, &[0.3])];
    let angles = [slope::<Asin>(-1.0, &[]), slope::<Acos>(1.0, &[]), slope::<Acosh>(1.0, &[])];
    assert_eq!((roots, angles), ([0.0; 2], [0.0; 3]));
}

#[test]
fn kinks_have_the_documented_slopes() {
    use OpCode::*;
    let rows: &[(OpCode, &[f64], &[f64])] = &[
        (Abs, &[0.0], &[0.0]),
        (Relu, &[0.0], &[0.0]),
        (LeakyRelu, &[0.0, 0.25], &[0.25, 0.0]),
        (Elu, &[0.0, 2.0], &[2.0, 0.0]),
        (Maximum, &[1.0, 1.0], &[0.5, 0.5]),
        (Minimum, &[1.0, 1.0], &[0.5, 0.5]),
        (Clamp, &[1.0, 1.0, 2.0], &[1.0, 0.0, 0.0]),
        (Clamp, &[2.0, 1.0, 2.0], &[1.0, 0.0, 0.0]),
        (Softshrink, &[1.0, 1.0], &[0.0, 0.0]),
        (Hardshrink, &[1.0, 1.0], &[1.0, 0.0]),
        (Copysign, &[0.0, -1.0], &[0.0, 0.0]),
        (Hypot, &[0.0, 0.0], &[0.0, 0.0]),
        (Atan2, &[0.0, 0.0], &[0.0, 0.0]),
        (Powf, &[0.0, 0.0], &[0.0, 0.0]),
        (Powf, &[0.0, 2.0], &[0.0, 0.0]),
        (Powi, &[0.0, 0.0], &[0.0]),
        (Sqrt, &[-0.0], &[f64::INFINITY]),
        (Floor, &[1.0], &[0.0]),
        (Rem, &[4.0, 2.0], &[1.0, -2.0]),
        (Logaddexp, &[f64::NEG_INFINITY; 2], &[0.5, 0.5]),
    ];
    for &(code, point, expected) in rows {
        let slopes: Vec<_> = (0..expected.len()).map(|by| double(code, point, &[by])).collect();
        assert_eq!(slopes, expected, "{code:?} at {point:?}");
    }
}

/// `--nocapture` prints each operation's worst error.
#[test]
fn f32_slopes_are_within_the_documented_bound_of_f64s() {
    let mut failures = Vec::new();
    // No formula can name `RaisedExp`, which is defined only up to 0, so it has no such bound.
    let is_bounded = |code: &OpCode| code.signature().args.len() == 1 && *code != OpCode::RaisedExp;
    for code in float_ops().filter(is_bounded) {
        let is_gated = matches!(code, OpCode::Silu | OpCode::Gelu | OpCode::GeluTanh);
        let mut worst = 0f64;
        for x in (0..u32::MAX).step_by(200_003).map(|bits| f64::from(f32::from_bits(bits))) {
            let expected = double(code, &[x], &[0]);
            let is_in_range = (1e-35..1e35).contains(&expected.abs());
            let is_defined = (single(code, &[x], &[]) as f32).is_finite();
            if !is_in_range || !is_defined || (code == OpCode::GeluTanh && x < -2.0) {
                continue;
            }
            // These slopes cross 0 near -1, where their two terms cancel.
            let size = if is_gated && (-2.0..0.0).contains(&x) { 0.25 } else { expected.abs() };
            let ulp = size.log2().floor().exp2() * f64::from(f32::EPSILON);
            let error = (single(code, &[x], &[0]) - expected).abs() / ulp;
            worst = if error.is_nan() { f64::INFINITY } else { worst.max(error) };
        }
        println!("{code:?}: {worst:.1} ULP");
        failures.extend((worst > 4.0).then_some((code, worst)));
    }
    assert_eq!(failures, []);
}
