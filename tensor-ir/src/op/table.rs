//! The table of elementwise operations.

/// Hands the table to `$callback!`. A row reads
///
/// ```text
/// /// The documentation of the method.
/// Marker name "operator"? (arguments) -> result? for Domain, cost instructions {
///     float: body, int: body, bool: body, slopes: |t, y| [one for each argument],
/// }
/// ```
///
/// Arguments and the result have the element type unless they name another. The bodies are
/// written on the primitives of [`lanes`](crate::lanes), and `T` is the element type in them.
/// A slope is what an argument whose tangent is `t` adds to the tangent of the result `y`, written
/// on [`Term`](crate::op::Term)s; arguments past the end of the list add nothing.
/// Operations under `internal` have no public spelling.
#[macro_export]
macro_rules! for_each_op {
    ($callback:ident) => { $callback! {
        operators {
            Add add "+" (a, b) for Number, cost 1 {
                float: a + b, int: a + b, slopes: |t, _| [t, t],
            }
            Sub sub "-" (a, b) for Number, cost 1 {
                float: a - b, int: a - b, slopes: |t, _| [t, -t],
            }
            Mul mul "*" (a, b) for Number, cost 1 {
                float: a * b, int: a * b, slopes: |t, _| [t * b, a * t],
            }
            Div div "/" (a, b) for Number, cost 6 {
                float: a / b, int: math::int::divide::<T, _>(a, b),
                slopes: |t, y| [t / b, -(t * (y / b))],
            }
            Rem rem "%" (a, b) for Number, cost 20 {
                float: math::remainder(a, b), int: math::int::remainder::<T, _>(a, b),
                slopes: |t, y| [t, t * ((y - a) / b).round_ties_even()],
            }
            BitAnd bitand "&" (a, b) for Bitwise, cost 1 { int: a & b, bool: a & b, }
            BitOr bitor "|" (a, b) for Bitwise, cost 1 { int: a | b, bool: a | b, }
            BitXor bitxor "^" (a, b) for Bitwise, cost 1 { int: a ^ b, bool: a ^ b, }
            Shl shl "<<" (a, b) for Integer, cost 2 {
                int: a.shift_left(math::int::shift_count::<T, _>(b)),
            }
            Shr shr ">>" (a, b) for Integer, cost 2 {
                int: a.shift_right_signed(math::int::shift_count::<T, _>(b)),
            }
            Neg neg "-" (a) for Number, cost 1 {
                float: -a, int: a.splat(0) - a, slopes: |t, _| [-t],
            }
            Not not "!" (a) for Bitwise, cost 1 { int: a ^ a.splat(-1), bool: !a, }
        }

        methods {
            /// Where `self > other`. False for NaN.
            #[doc(alias = "greater")]
            Gt gt ">" (x, other) -> bool for Number, cost 1 { float: other.lt(x), int: other.lt(x), }

            /// Where `self >= other`. False for NaN.
            #[doc(alias = "greater_equal")]
            Ge ge ">=" (x, other) -> bool for Number, cost 1 { float: other.le(x), int: !x.lt(other), }

            /// Where `self < other`. False for NaN.
            #[doc(alias = "less")]
            Lt lt "<" (x, other) -> bool for Number, cost 1 { float: x.lt(other), int: x.lt(other), }

            /// Where `self <= other`. False for NaN.
            #[doc(alias = "less_equal")]
            Le le "<=" (x, other) -> bool for Number, cost 1 { float: x.le(other), int: !other.lt(x), }

            /// Where `self == other`. False for NaN; -0 equals +0.
            #[doc(alias = "eq")]
            Equal equal "==" (x, other) -> bool for Element, cost 1 {
                float: x.eq(other), int: x.eq(other), bool: !(x ^ other),
            }

            /// Where `self != other`. True for NaN.
            #[doc(alias = "ne")]
            NotEqual not_equal "!=" (x, other) -> bool for Element, cost 1 {
                float: !x.eq(other), int: !x.eq(other), bool: x ^ other,
            }

            /// The magnitude. The most negative integer wraps to itself.
            Abs abs (x) for Number, cost 1 {
                float: x.abs(), int: math::int::abs(x), slopes: |t, _| [t * x.sign()],
            }

            /// -1, 0 or 1. Both zeros give +0, and NaN stays NaN.
            #[doc(alias = "signum")]
            Sign sign (x) for Number, cost 5 {
                float: math::sign(x), int: math::int::sign(x), slopes: |_, _| [],
            }

            /// `x * x`.
            Square square (x) for Number, cost 1 {
                float: x * x, int: x * x, slopes: |t, _| [t * (x + x)],
            }

            /// `1 / x`, correctly rounded.
            #[doc(alias = "reciprocal")]
            Recip recip (x) for Float, cost 6 {
                float: x.splat(1.0) / x, slopes: |t, y| [-(t * y * y)],
            }

            /// The square root, correctly rounded.
            Sqrt sqrt (x) for Float, cost 8 {
                float: x.sqrt(), slopes: |t, y| [slopes::steep(t, (y + y).abs())],
            }

            /// `x * factor + addend` with one rounding. Nothing else is ever contracted.
            #[doc(alias = "fma")]
            MulAdd mul_add (x, factor, addend) for Float, cost 1 {
                float: x.mul_add(factor, addend), slopes: |t, _| [t * factor, x * t, t],
            }

            /// The greater of each pair. NaN propagates, and -0 is below +0.
            Maximum maximum (x, other) for Number, cost 4 {
                float: math::maximum(x, other), int: math::int::maximum(x, other),
                slopes: |t, _| [slopes::of_greater(t, x, other), slopes::of_greater(t, other, x)],
            }

            /// The lesser of each pair. NaN propagates, and -0 is below +0.
            Minimum minimum (x, other) for Number, cost 3 {
                float: math::minimum(x, other), int: math::int::minimum(x, other),
                slopes: |t, _| [slopes::of_greater(t, other, x), slopes::of_greater(t, x, other)],
            }

            /// `x.maximum(low).minimum(high)`: NaN propagates, and `low > high` gives `high`.
            #[doc(alias = "clip")]
            Clamp clamp (x, low, high) for Number, cost 7 {
                float: math::clamp(x, low, high),
                int: math::int::minimum(math::int::maximum(x, low), high),
                slopes: |t, _| [
                    t.only(x.ge(low) & x.le(high)),
                    t.only(x.lt(low) & low.le(high)),
                    t.only(x.maximum(low).gt(high)),
                ],
            }

            /// `1 / sqrt(x)`. ±0 gives ±∞, ∞ gives 0, and a negative number NaN.
            ///
            /// # Accuracy
            /// Measured: 1.50 ULP at worst over every `f32`, and 1.47 over a sample of `f64`.
            Rsqrt rsqrt (x) for Float, cost 14 {
                float: x.splat(1.0) / x.sqrt(), slopes: |t, y| [t * (y * -0.5 / x)],
            }

            /// `x` to a power, with the special values of C99's `pow`: `x^0` and `1^y` are 1 even
            /// for NaN, and a finite negative `x` gives NaN unless the exponent is whole. A scalar exponent
            /// of -1, 0.5, 1, 2 or 3 is several times faster than others.
            ///
            /// # Accuracy
            /// Measured: 0.54 ULP at worst in `f32` and 0.74 in `f64`, over samples. A cube that is
            /// nearly subnormal can be off by 1.
            #[doc(alias("pow", "power"))]
            Powf powf (x, exponent) for Float, cost 75 {
                float: math::powf(x, exponent),
                slopes: |t, y| [
                    slopes::powf(t, x, exponent),
                    (t * (y * x.ln())).only(x.not_equal(0.0) & y.not_equal(0.0)),
                ],
            }

            /// `x` to a whole power. `x^0` is 1 even for NaN. It is fastest for 2 and 3, and several
            /// times slower for exponents beyond ±31 (±7 in `f64`).
            ///
            /// # Accuracy
            /// Measured: 0.50 ULP at worst in `f32` and 4.16 in `f64`, over samples. Cubes are
            /// those of `powf`.
            Powi powi (x, n: i32) for Float, cost 30 {
                float: math::powi::<L, _>(x, n), slopes: |t, _| [t * slopes::powi(x, n)],
            }

            /// `sqrt(x² + other²)`, with no overflow or underflow on the way. An infinity gives ∞
            /// even beside NaN.
            ///
            /// # Accuracy
            /// Measured: 1.00 ULP at worst in `f32` and 0.92 in `f64`, over samples.
            Hypot hypot (x, other) for Float, cost 28 {
                float: math::hypot(x, other),
                slopes: |t, y| [slopes::hypot(t, x, y), slopes::hypot(t, other, y)],
            }

            /// `e^x`. -∞ gives 0, and results underflow gradually.
            ///
            /// # Accuracy
            /// Measured: 0.90 ULP at worst over every `f32`, and 0.86 over a sample of `f64`.
            Exp exp (x) for Float, cost 18 { float: math::exp(x), slopes: |t, y| [t * y], }

            /// `2^x`, exact for whole `x`. -∞ gives 0.
            ///
            /// # Accuracy
            /// Measured: 0.88 ULP at worst over every `f32`, and 0.81 over a sample of `f64`.
            Exp2 exp2 (x) for Float, cost 17 {
                float: math::exp2(x), slopes: |t, y| [t * (y * LN_2)],
            }

            /// `e^x - 1`, accurate near 0. Keeps the sign of zero; -∞ gives -1.
            ///
            /// # Accuracy
            /// Measured: 0.58 ULP at worst over every `f32`, and 0.56 over a sample of `f64`.
            #[doc(alias = "expm1")]
            ExpM1 exp_m1 (x) for Float, cost 40 {
                float: math::exp_m1(x), slopes: |t, _| [t * x.exp()],
            }

            /// The natural logarithm. ±0 gives -∞, and a negative number NaN.
            ///
            /// # Accuracy
            /// Measured: 0.96 ULP at worst over every `f32`, and 0.75 over a sample of `f64`.
            #[doc(alias = "log")]
            Ln ln (x) for Float, cost 20 { float: math::ln(x), slopes: |t, _| [t / x], }

            /// `ln(1 + x)`, accurate near 0. Keeps the sign of zero; -1 gives -∞, and less NaN.
            ///
            /// # Accuracy
            /// Measured: 0.93 ULP at worst over every `f32`, and 0.61 over a sample of `f64`.
            #[doc(alias = "log1p")]
            Ln1p ln_1p (x) for Float, cost 24 {
                float: math::ln_1p(x), slopes: |t, _| [t / (1.0 + x)],
            }

            /// The logarithm to base 2, exact for powers of 2. ±0 gives -∞, and a negative number NaN.
            ///
            /// # Accuracy
            /// Measured: 0.75 ULP at worst over every `f32`, and 0.67 over a sample of `f64`.
            Log2 log2 (x) for Float, cost 34 {
                float: math::log2(x), slopes: |t, _| [t * LOG2_E / x],
            }

            /// The logarithm to base 10. ±0 gives -∞, and a negative number NaN.
            ///
            /// # Accuracy
            /// Measured: 0.70 ULP at worst over every `f32`, and 0.65 over a sample of `f64`.
            Log10 log10 (x) for Float, cost 36 {
                float: math::log10(x), slopes: |t, _| [t * LOG10_E / x],
            }

            /// `ln(e^x + e^other)`, without overflow. Two -∞ give -∞.
            ///
            /// # Accuracy
            /// Measured: 1.16 ULP at worst in `f32` and 1.04 in `f64`, over samples.
            /// It cancels near 0, so results between -1 and 1 are measured in ULPs of 1.
            Logaddexp logaddexp (x, other) for Float, cost 35 {
                float: math::logaddexp(x, other),
                slopes: |t, _| [t * slopes::logaddexp(x, other), t * slopes::logaddexp(other, x)],
            }

            /// The sine, of radians. Keeps the sign of zero; ±∞ gives NaN. It is several times
            /// slower beyond 2^17 (2^40 in `f64`).
            ///
            /// # Accuracy
            /// Measured: 1.56 ULP at worst over every `f32`, and 1.35 over a sample of `f64`.
            Sin sin (x) for Float, cost 24 { float: math::sin(x), slopes: |t, _| [t * x.cos()], }

            /// The cosine, of radians. ±∞ gives NaN. It is several times slower beyond 2^17
            /// (2^40 in `f64`).
            ///
            /// # Accuracy
            /// Measured: 1.55 ULP at worst over every `f32`, and 1.38 over a sample of `f64`.
            Cos cos (x) for Float, cost 23 { float: math::cos(x), slopes: |t, _| [-(t * x.sin())], }

            /// The tangent, of radians. Keeps the sign of zero; ±∞ gives NaN. It is several times
            /// slower beyond 2^17 (2^40 in `f64`).
            ///
            /// # Accuracy
            /// Measured: 1.08 ULP at worst over every `f32`, and 0.95 over a sample of `f64`.
            Tan tan (x) for Float, cost 48 {
                float: math::tan(x), slopes: |t, y| [t * y.mul_add(y, 1.0)],
            }

            /// The inverse sine, in `[-π/2, π/2]`. Keeps the sign of zero; NaN outside `[-1, 1]`.
            ///
            /// # Accuracy
            /// Measured: 1.66 ULP at worst over every `f32`, and 1.63 over a sample of `f64`.
            #[doc(alias = "arcsin")]
            Asin asin (x) for Float, cost 26 {
                float: math::asin(x), slopes: |t, _| [slopes::steep(t, (-x).mul_add(x, 1.0).sqrt())],
            }

            /// The inverse cosine, in `[0, π]`. NaN outside `[-1, 1]`.
            ///
            /// # Accuracy
            /// Measured: 1.39 ULP at worst over every `f32`, and 1.35 over a sample of `f64`.
            #[doc(alias = "arccos")]
            Acos acos (x) for Float, cost 24 {
                float: math::acos(x), slopes: |t, _| [slopes::steep(-t, (-x).mul_add(x, 1.0).sqrt())],
            }

            /// The inverse tangent. Keeps the sign of zero; ±∞ gives ±π/2.
            ///
            /// # Accuracy
            /// Measured: 1.37 ULP at worst over every `f32`, and 1.20 over a sample of `f64`.
            #[doc(alias = "arctan")]
            Atan atan (x) for Float, cost 24 {
                float: math::atan(x), slopes: |t, _| [t / x.mul_add(x, 1.0)],
            }

            /// The angle of the point `(x, self)`, in `[-π, π]`, with the sign of `self`. Zeros and
            /// infinities follow C99: `atan2(0, -0)` is π.
            ///
            /// # Accuracy
            /// Measured: 1.73 ULP at worst in `f32` and 1.50 in `f64`, over samples.
            #[doc(alias = "arctan2")]
            Atan2 atan2 (y, x) for Float, cost 34 {
                float: math::atan2(y, x),
                slopes: |t, _| [t * slopes::atan2(x, y), -(t * slopes::atan2(y, x))],
            }

            /// The hyperbolic sine. Keeps the sign of zero and infinities.
            ///
            /// # Accuracy
            /// Measured: 1.62 ULP at worst over every `f32`, and 1.60 over a sample of `f64`.
            Sinh sinh (x) for Float, cost 36 {
                float: math::sinh(x), slopes: |t, _| [t * x.cosh()],
            }

            /// The hyperbolic cosine. ±∞ gives ∞.
            ///
            /// # Accuracy
            /// Measured: 1.35 ULP at worst over every `f32`, and 1.19 over a sample of `f64`.
            Cosh cosh (x) for Float, cost 26 {
                float: math::cosh(x), slopes: |t, _| [t * x.sinh()],
            }

            /// The hyperbolic tangent. Keeps the sign of zero; ±∞ gives ±1, which it never passes.
            ///
            /// # Accuracy
            /// Measured: 2.54 ULP at worst over every `f32`, and 2.42 over a sample of `f64`.
            Tanh tanh (x) for Float, cost 20 {
                float: math::tanh(x), slopes: |t, _| [t * (4.0 * slopes::sigmoid(x + x))],
            }

            /// The inverse hyperbolic sine. Keeps the sign of zero and infinities.
            ///
            /// # Accuracy
            /// Measured: 0.67 ULP at worst over every `f32`, and 0.59 over a sample of `f64`.
            #[doc(alias = "arcsinh")]
            Asinh asinh (x) for Float, cost 85 {
                float: math::asinh(x), slopes: |t, _| [t / x.hypot(1.0)],
            }

            /// The inverse hyperbolic cosine. NaN below 1.
            ///
            /// # Accuracy
            /// Measured: 0.64 ULP at worst over every `f32`, and 0.55 over a sample of `f64`.
            #[doc(alias = "arccosh")]
            Acosh acosh (x) for Float, cost 82 {
                float: math::acosh(x),
                slopes: |t, _| [slopes::steep(t, (x - 1.0).sqrt() * (x + 1.0).sqrt())],
            }

            /// The inverse hyperbolic tangent. Keeps the sign of zero; ±1 gives ±∞, and beyond NaN.
            ///
            /// # Accuracy
            /// Measured: 0.66 ULP at worst over every `f32`, and 0.60 over a sample of `f64`.
            #[doc(alias = "arctanh")]
            Atanh atanh (x) for Float, cost 68 {
                float: math::atanh(x), slopes: |t, _| [t / (-x).mul_add(x, 1.0)],
            }

            /// The error function. Keeps the sign of zero; ±∞ gives ±1, which it never passes.
            ///
            /// # Accuracy
            /// Measured: 1.68 ULP at worst over every `f32`, and 1.26 over a sample of `f64`.
            Erf erf (x) for Float, cost 28 {
                float: math::erf(x), slopes: |t, _| [t * slopes::erf(x)],
            }

            /// `1 - erf(x)`, accurate in the tail. ∞ gives 0, and -∞ gives 2.
            ///
            /// # Accuracy
            /// Measured: 1.24 ULP at worst over every `f32`, and 1.09 over a sample of `f64`.
            Erfc erfc (x) for Float, cost 78 {
                float: math::erfc(x), slopes: |t, _| [-(t * slopes::erf(x))],
            }

            /// The magnitude of `self` with the sign of `sign`. A NaN `sign` counts as positive.
            Copysign copysign (x, sign) for Float, cost 5 {
                float: math::copysign(x, sign), slopes: |t, y| [t * (x.sign() * y.sign())],
            }

            /// Rounds down.
            Floor floor (x) for Float, cost 1 { float: x.floor(), slopes: |_, _| [], }

            /// Rounds up. Numbers between -1 and 0 give -0.
            Ceil ceil (x) for Float, cost 3 { float: -(-x).floor(), slopes: |_, _| [], }

            /// Rounds to the nearest integer, halves away from 0, as Rust does. The `round` of NumPy
            /// and PyTorch is `round_ties_even`.
            Round round (x) for Float, cost 4 { float: math::round(x), slopes: |_, _| [], }

            /// Rounds to the nearest integer, halves to the even one.
            #[doc(alias = "rint")]
            RoundTiesEven round_ties_even (x) for Float, cost 1 {
                float: x.round_ties_even(), slopes: |_, _| [],
            }

            /// Rounds toward 0.
            #[doc(alias = "fix")]
            Trunc trunc (x) for Float, cost 1 { float: x.trunc(), slopes: |_, _| [], }

            /// Where it is NaN.
            #[doc(alias = "isnan")]
            IsNan is_nan (x) -> bool for Float, cost 1 { float: !x.eq(x), }

            /// Where it is ∞ or -∞.
            #[doc(alias = "isinf")]
            IsInfinite is_infinite (x) -> bool for Float, cost 2 {
                float: x.abs().eq(x.splat(f64::INFINITY)),
            }

            /// Where it is neither infinite nor NaN.
            #[doc(alias = "isfinite")]
            IsFinite is_finite (x) -> bool for Float, cost 2 {
                float: x.abs().lt(x.splat(f64::INFINITY)),
            }

            /// Moves toward 0 by `threshold`, stopping at +0. NaN stays NaN.
            Softshrink softshrink (x, threshold) for Float, cost 7 {
                float: math::softshrink(x, threshold),
                slopes: |t, _| [
                    t.only(x.abs().gt(threshold)),
                    (t * -x.sign()).only(x.abs().gt(threshold)),
                ],
            }

            /// +0 where `|x| < threshold`, else `x`. Unlike PyTorch's, it keeps an `x` that is exactly
            /// at the threshold. NaN stays NaN.
            Hardshrink hardshrink (x, threshold) for Float, cost 3 {
                float: math::hardshrink(x, threshold),
                slopes: |t, _| [t.only(x.abs().ge(threshold))],
            }

            /// `x.maximum(0)`: NaN stays NaN, and -0 gives +0.
            Relu relu (x) for Number, cost 2 {
                float: math::relu(x), int: math::int::maximum(x, x.splat(0)),
                slopes: |t, _| [t.only(x.gt(0.0))],
            }

            /// `x` where it is positive, else `slope * x`.
            LeakyRelu leaky_relu (x, slope) for Float, cost 3 {
                float: math::if_positive(x, x, slope * x),
                slopes: |t, _| [t.where_else(x.gt(0.0), slope * t), (t * x).only(!x.gt(0.0))],
            }

            /// `x` where it is positive, else `alpha * (e^x - 1)`.
            ///
            /// # Accuracy
            /// Measured: 1.83 ULP at worst in `f32` and 2.24 in `f64`, over samples.
            Elu elu (x, alpha) for Float, cost 22 {
                float: math::elu(x, alpha),
                slopes: |t, _| [
                    t.where_else(x.gt(0.0), t * (alpha * x.exp())),
                    (t * x.exp_m1()).only(!x.gt(0.0)),
                ],
            }

            /// `1 / (1 + e^-x)`, accurate in both tails. -∞ gives 0 and ∞ gives 1.
            ///
            /// # Accuracy
            /// Measured: 2.27 ULP at worst over every `f32`, and 2.28 over a sample of `f64`.
            #[doc(alias("expit", "logistic"))]
            Sigmoid sigmoid (x) for Float, cost 21 {
                float: math::sigmoid(x), slopes: |t, _| [t * slopes::sigmoid(x)],
            }

            /// `ln(1 + e^x)`, accurate in both tails. -∞ gives 0.
            ///
            /// # Accuracy
            /// Measured: 1.99 ULP at worst over every `f32`, and 1.48 over a sample of `f64`.
            Softplus softplus (x) for Float, cost 33 {
                float: math::softplus(x), slopes: |t, _| [t * x.sigmoid()],
            }

            /// `x / (1 + |x|)`. Keeps the sign of zero; ±∞ gives ±1.
            ///
            /// # Accuracy
            /// Measured: 1.50 ULP at worst over every `f32`, and 1.46 over a sample of `f64`.
            Softsign softsign (x) for Float, cost 11 {
                float: math::softsign(x), slopes: |t, _| [t * (1.0 + x.abs()).recip().square()],
            }

            /// `x Φ(x)`, where Φ is the normal distribution function. -∞ gives -0.
            ///
            /// # Accuracy
            /// Measured: 4.82 ULP at worst over every `f32`, and 3.21 over a sample of `f64`.
            Gelu gelu (x) for Float, cost 44 {
                float: math::gelu(x), slopes: |t, _| [t * slopes::gelu(x)],
            }

            /// `x (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2`, PyTorch's `gelu` with
            /// `approximate="tanh"`, computed without cancellation. -∞ gives -0.
            ///
            /// # Accuracy
            /// Measured: 2.70 ULP at worst over every `f32`, and 2.36 over a sample of `f64`.
            /// Below -0.6 the error grows with twice the argument of `tanh`: 17 times at -5.
            GeluTanh gelu_tanh (x) for Float, cost 28 {
                float: math::gelu_tanh(x), slopes: |t, _| [t * slopes::gelu_tanh(x)],
            }

            /// `x * sigmoid(x)`. -∞ gives -0.
            ///
            /// # Accuracy
            /// Measured: 3.16 ULP at worst over every `f32`, and 2.38 over a sample of `f64`.
            #[doc(alias = "swish")]
            Silu silu (x) for Float, cost 25 {
                float: math::silu(x), slopes: |t, _| [t * slopes::silu(x)],
            }

            /// The gradient `self` taken back through `relu` of `x`: `self` where `x > 0`, else 0.
            #[doc(alias = "threshold_backward")]
            ReluBackward relu_backward (g, x) for Float, cost 2 {
                float: math::if_positive(x, g, g.splat(0.0)),
                slopes: |t, _| [t.relu_backward(x)],
            }

            /// The gradient `self` taken back through a `sigmoid` that gave `y`: `self * y * (1 - y)`.
            ///
            /// # Accuracy
            /// Measured: 1.48 ULP at worst in `f32` and 1.37 in `f64`, over samples.
            SigmoidBackward sigmoid_backward (g, y) for Float, cost 3 {
                float: g * (-y).mul_add(y, y),
                slopes: |t, _| [t.sigmoid_backward(y), t * g * y.mul_add(-2.0, 1.0)],
            }

            /// The gradient `self` taken back through a `tanh` that gave `y`: `self * (1 - y²)`.
            ///
            /// # Accuracy
            /// Measured: 1.48 ULP at worst in `f32` and 1.36 in `f64`, over samples.
            TanhBackward tanh_backward (g, y) for Float, cost 2 {
                float: g * (-y).mul_add(y, y.splat(1.0)),
                slopes: |t, _| [t.tanh_backward(y), t * g * (y * -2.0)],
            }

            /// The gradient `self` taken back through a `softplus` that gave `y`: `self * (1 - e^-y)`.
            ///
            /// # Accuracy
            /// Measured: 1.45 ULP at worst in `f32` and 1.39 in `f64`, over samples.
            SoftplusBackward softplus_backward (g, y) for Float, cost 43 {
                float: g * -math::exp_m1(-y),
                slopes: |t, _| [t.softplus_backward(y), t * g * (-y).exp()],
            }
        }

        internal {
            /// The high half of the product, both read as unsigned.
            MulHigh mul_high (a, b) for Integer, cost 4 { int: a.mul_high(b), }

            /// A cheaper `maximum`, not a comparison. It gives `b` for a NaN or for two zeros.
            Greater greater (a, b) for Float, cost 1 {
                float: a.greater(b), slopes: |t, _| [slopes::of_greater(t, a, b), slopes::of_greater(t, b, a)],
            }

            /// A cheaper `minimum`, likewise.
            Lesser lesser (a, b) for Float, cost 1 {
                float: a.lesser(b), slopes: |t, _| [slopes::of_greater(t, b, a), slopes::of_greater(t, a, b)],
            }

            /// `e^x` divided by the [`lowering`](crate::math::lowering), for `x <= 0` only.
            RaisedExp raised_exp (x) for Float, cost 13 { float: math::raised_exp(x), slopes: |t, y| [t * y], }
        }
    } };
}
