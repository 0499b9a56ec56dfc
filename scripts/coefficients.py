#!/usr/bin/env python3
"""Derives tensor-ir/src/math/coefficients.rs. Needs mpmath, numpy and rustfmt.

Each polynomial is a weighted minimax fit by Lawson's algorithm. Its coefficients are rounded to
the lane type one at a time, lowest first, and the rest are fitted again, so that they absorb the
rounding. The comment beside each table gives the weighted error that is left, in units of 2^-24
for f32 and 2^-53 for f64.
"""
import subprocess
from pathlib import Path

import numpy as np
from mpmath import mp, mpf
from numpy.polynomial import Chebyshev, Polynomial

mp.prec = 200
SINGLE, DOUBLE = 24, 53
POINTS = 400
items = []


def rounded(value, bits):
    with mp.workprec(bits):
        return +mpf(value)


def lawson(basis, target):
    """The combination of the columns of `basis` with the least greatest distance from `target`."""
    q, r = np.linalg.qr(basis)
    emphasis = np.ones(len(target))
    for _ in range(150):
        weighted = q.T * emphasis
        solution = np.linalg.solve(weighted @ q, weighted @ target)
        emphasis *= np.abs(q @ solution - target) + 1e-300
        emphasis = emphasis / emphasis.max() + 1e-9
    return np.linalg.solve(r, solution)


def fit(function, weight, low, high, terms, bits, fixed=()):
    """Coefficients, lowest first, that minimise |weight * (polynomial - function)|, and that error."""
    low, high = float(low), float(high)
    grid = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(POINTS) + 0.5) / POINTS)
    points = [mpf(x) for x in grid]
    values = [function(x) for x in points]
    weights = np.array([float(abs(weight(x, y))) for x, y in zip(points, values)])
    found = [mpf(c) for c in fixed] + [mpf(0)] * (terms - len(fixed))

    def residual():
        return weights * [float(y - mp.fdot(found, row)) for y, row in zip(values, powers)]

    powers = [[x**k for k in range(terms)] for x in points]
    for k in range(len(fixed), terms):
        shapes = [Chebyshev.basis(j, [low, high]) for j in range(terms - k)]
        basis = np.array([weights * grid**k * shape(grid) for shape in shapes]).T
        # Each pass solves in f64 for a correction, so the first fit takes several.
        for _ in range(3 if k == len(fixed) else 1):
            correction = Chebyshev(lawson(basis, residual()), [low, high]).convert(kind=Polynomial)
            for j, c in enumerate(correction.coef):
                found[k + j] += mpf(c)
        found[k] = rounded(found[k], bits)
    return found, np.abs(residual()).max()


def literals(values, bits):
    texts = [str(np.float32(float(v))) if bits == SINGLE else repr(float(v)) for v in values]
    assert all(rounded(float(text), bits) == v for text, v in zip(texts, values))
    return "&[" + ", ".join(texts) + "]"


def table(name, doc, single, double):
    items.append(f"/// {doc}\npub const {name}: Table = Table {{ "
                 f"single: {literals(single, SINGLE)}, double: {literals(double, DOUBLE)} }};")


def polynomial(name, doc, function, weight, interval, terms, fixed=(), wide=False):
    """`terms`, and `function` and `interval` if they are lists, are for f32 and f64. 0 terms skips a type.

    A `wide` polynomial is evaluated in f64 for a result in f32.
    """
    functions, intervals = (it if isinstance(it, list) else [it] * 2 for it in (function, interval))
    found, errors = [], []
    for bits, count, function, (low, high) in zip((SINGLE, DOUBLE), terms, functions, intervals):
        coefficients, error = fit(function, weight, low, high, count, bits, fixed) if count else ([], 0)
        found.append(coefficients)
        errors += [f"{error * 2.0 ** (SINGLE if wide else bits):.2g}"] if count else []
    print(name, *errors)
    table(name, f"{doc} Error {' and '.join(errors)}.", *found)


def split(name, doc, value, parts, spare=(0, 0)):
    """`value` as a sum. The first part ends in `spare` zero bits, so its small multiples are exact."""
    def pieces(bits, spare):
        found = [rounded(value, bits - spare)]
        while len(found) < parts:
            found.append(rounded(value - sum(found), bits))
        return found
    table(name, doc, pieces(SINGLE, spare[0]), pieces(DOUBLE, spare[1]))


def relative(_, y):
    return 1 / y


def odd_tail(function):
    """P, where function(x) = x + x^3 P(x^2), and the weight that makes its error relative."""
    return (lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z), (lambda z, y: z / (1 + z * y))


def erf_ratio(z):
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1


def scaled_erfc(x):
    return mp.erfc(x) * mp.exp(x * x)


LN2, ROOT2 = mp.ln(2), mp.sqrt(2)
split("LN_2", "ln 2; the first part times an exponent is exact.", LN2, 2, (8, 11))
split("LOG10_2", "log10 2; the first part times an exponent is exact.", mp.log10(2), 2, (8, 11))
split("LOG2_E", "log2 e.", 1 / LN2, 2)
split("LOG10_E", "log10 e.", 1 / mp.ln(10), 2)
split("TWO_THIRDS", "2/3.", mpf(2) / 3, 2)
split("HALF_PI", "π/2.", mp.pi / 2, 3)

# Intervals are a little wider than in theory, because range reduction rounds.
R = LN2 / 2 * 1.0002
polynomial("EXP", "e^r, for |r| ≤ ln 2 / 2.", mp.exp, relative, (-R, R), (7, 12), fixed=(1, 1))
polynomial("EXP_SLOPE", "(e^r - 1) / r, for |r| ≤ ln 2 / 2.",
           lambda r: mp.expm1(r) / r, lambda r, _: r / mp.exp(r), (-R, R), (5, 11))
polynomial("EXP_TAIL", "(e^r - 1 - r - r²/2) / r³, for |r| ≤ ln 2 / 2.",
           lambda r: (mp.expm1(r) - r - r * r / 2) / r**3, lambda r, _: r**3 / mp.expm1(r), (-R, R), (5, 10))
polynomial("EXP2", "2^r, for |r| ≤ 1/2.", lambda r: 2**r, relative, (-0.5, 0.5), (7, 12), fixed=(1,))
polynomial("EXP2_WIDE", "2^r, for |r| ≤ 1/2, in `f64` for an `f32` result.",
           lambda r: 2**r, relative, (-0.5, 0.5), (0, 7), fixed=(1,), wide=True)
polynomial("TANH", "(tanh r - r) / r³, in r², for |r| ≤ ln 2 / 4.", *odd_tail(mp.tanh), (0, R * R / 4), (2, 6))
polynomial("SIGMOID", "(r coth(r/2) - 2) / r², in r², for |r| ≤ ln 2 / 2.",
           lambda z: (mp.sqrt(z) * mp.coth(mp.sqrt(z) / 2) - 2) / z, lambda z, _: z / 2, (0, R * R), (2, 5))
polynomial("SINH", "(sinh x - x) / x³, in x², for |x| ≤ 1.", *odd_tail(mp.sinh), (0, 1), (4, 7))

F = (1 / ROOT2 - 1.00001, ROOT2 - 0.99999)
S2 = (0, ((ROOT2 - 1) / (ROOT2 + 1)) ** 2 * 1.0001)
LN_TAIL = (lambda f: (mp.log1p(f) - f) / f**2), (lambda f, _: f * f / mp.log1p(f))
polynomial("LN", "(ln(1 + f) - f) / f², for 1 + f between √½ and √2.",
           *LN_TAIL, F, (9, 0), fixed=(-0.5,))
polynomial("LN_1P", "(ln(1 + f) - f) / f², for 1 + f between 3/4 and 3/2.",
           *LN_TAIL, (-0.25, 0.501), (9, 0), fixed=(-0.5,))
polynomial("ATANH", "(2 atanh s - 2s) / s³, in s², for |s| ≤ 3 - 2√2.",
           lambda z: 2 * odd_tail(mp.atanh)[0](z), lambda z, _: z / 2, S2, (3, 7))
polynomial("LN_UNIT", "(ln(1 + f) - f) / f², for f between 0 and 1.",
           *LN_TAIL, (0, 1), (9, 0), fixed=(-0.5,))
polynomial("ATANH_THIRD", "(2 atanh s - 2s) / s³, in s², for |s| ≤ 1/3.",
           lambda z: 2 * odd_tail(mp.atanh)[0](z), lambda z, _: z / 2, (0, 1 / 9), (0, 10))
polynomial("ATANH_TAIL", "(2 atanh s - 2s - 2s³/3) / s⁵, in s², for |s| ≤ 3 - 2√2.",
           lambda z: (2 * odd_tail(mp.atanh)[0](z) - mpf(2) / 3) / z, lambda z, _: z * z / 2, S2, (0, 8))
polynomial("LOG2_WIDE", "2 atanh s / (s ln 2), in s², for |s| ≤ 3 - 2√2, in `f64` for an `f32` result.",
           lambda z: 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) / LN2, relative, S2, (0, 5), wide=True)

QUARTER = (0, (mp.pi / 4 * 1.008) ** 2)
polynomial("SIN", "(sin r - r) / r³, in r², for |r| ≤ π/4.", *odd_tail(mp.sin), QUARTER, (3, 6))
polynomial("COS", "cos r, in r², for |r| ≤ π/4.",
           lambda z: mp.cos(mp.sqrt(z)), relative, QUARTER, (5, 8), fixed=(1, -0.5))
polynomial("TAN", "(tan r - r) / r³, in r², for |r| ≤ π/4.", *odd_tail(mp.tan), QUARTER, (7, 15))
polynomial("ASIN", "(asin x - x) / x³, in x², for |x| ≤ 1/2.", *odd_tail(mp.asin), (0, 0.25), (5, 12))
polynomial("ACOS", "acos x / √(1 - x) - 3/2, for x between 0 and 1.",
           lambda x: mp.acos(x) / mp.sqrt(1 - x) - 1.5, lambda _, y: 1 / (1.5 + y), (0, 1), (9, 19))
polynomial("ATAN", "(atan x - x) / x³, in x², for |x| ≤ 1.", *odd_tail(mp.atan), (0, 1), (8, 19))

# In f64 the two ranges of erf meet at 5/4, which takes the fewest terms. The polynomial of the
# first is then centred, or its sums would round too coarsely.
polynomial("ERF_NEAR", "erf x / x - 1, in x² for |x| ≤ 1, and in x² - 3/4 for |x| ≤ 5/4.",
           [erf_ratio, lambda w: erf_ratio(w + 0.75)], lambda _, y: 1 / (1 + y), [(0, 1), (-0.75, 0.8125)], (7, 13))
# The floor on the weight keeps erfc roughly right where it decides only the last bit of erf.
polynomial("ERF_FAR", "1 - erfc(a + t)^(1/8), for a = 1 and 5/4, up to where erf rounds to 1.",
           [lambda t, a=a: 1 - mp.root(mp.erfc(a + t), 8) for a in (1, 1.25)],
           lambda t, y: 8 * (1 - y) ** 7 * (1 + 30 * (t / 3) ** 8), [(0, 3), (0, 4.75)], (7, 17))
polynomial("ERFC_NEAR", "erf x / x - 1, in x², for |x| ≤ 1/2.", erf_ratio, lambda _, y: 1 / (1 + y), (0, 0.25), (5, 9))
polynomial("ERFC", "(2x + 1) e^(x²) erfc x - 1, in (x - 3) / (x + 3), from 1/2 to where erfc underflows.",
           lambda q: (lambda x: (2 * x + 1) * scaled_erfc(x) - 1)(3 * (1 + q) / (1 - q)), lambda *_: 1,
           [(-2.5 / 3.5, 7.5 / 13.5), (-2.5 / 3.5, 24.5 / 30.5)], (10, 23))
polynomial("GELU", "(x + 4) Φ(-x) e^(x²/2), in x / (x + 4) - 1/2, from 0 to where x Φ(-x) underflows.",
           lambda v: (lambda x: (x + 4) * scaled_erfc(x / ROOT2) / 2)(4 * (0.5 + v) / (0.5 - v)), relative,
           [(-0.5, 15 / 19 - 0.5), (-0.5, 39 / 43 - 0.5)], (10, 23))

WORDS = 20
with mp.workprec(64 * WORDS + 64):
    digits = int(mp.floor(2 / mp.pi * mpf(2) ** (64 * (WORDS - 1))))
words = ", ".join(f"{digits >> 64 * k & (2**64 - 1):#018x}" for k in reversed(range(WORDS)))
items.append(f"/// 2/π in base 2^64, from its units digit on.\npub const TWO_OVER_PI: [u64; {WORDS}] = [{words}];")

HEADER = """//! Constants and minimax polynomials. Written by `scripts/coefficients.py`: edit that instead.
//!
//! Coefficients run from the lowest power up. Errors are those of the fit, weighted by their effect
//! on the result, in units of 2^-24 for `f32` and 2^-53 for `f64`.
#![allow(clippy::approx_constant)]

use super::float::Table;
"""
path = Path(__file__).resolve().parent.parent / "tensor-ir/src/math/coefficients.rs"
path.write_text(HEADER + "\n" + "\n\n".join(items) + "\n")
subprocess.run(["rustfmt", "--edition", "2024", path], check=True)
