#!/usr/bin/env python3
"""Prints exact values of the elementary functions at f64 inputs, for tensor-ir/tests/maths. Needs mpmath.

    scripts/reference-values.py > tensor-ir/tests/maths/reference.txt
    scripts/reference-values.py 200000 > target/reference.txt     # for docs/accuracy.md

A function's name is followed by lines of: its arguments and the nearest f64 to its value, as bits,
then how far the value is above that, in ULPs. A longer run starts with the inputs of a shorter one.
"""
import math
import random
import struct
import sys

from mpmath import mp, mpf

mp.prec = 90


def bits(x):
    return struct.pack(">d", x).hex()


def sample(rng, low, high, near):
    """From anywhere; the range of interest; a scale near 1; or the neighbourhood of a hard point."""
    sign = rng.choice((-1, 1))
    return rng.choice((
        lambda: sign * math.ldexp(1 + rng.random(), rng.randint(-1074, 1023)),
        lambda: rng.uniform(low, high),
        lambda: sign * 2 ** rng.uniform(-3, 3),
        lambda: sign * 2 ** rng.uniform(-60, 60),
        lambda: rng.choice(near) * (1 + sign * 2 ** rng.uniform(-53, -2)),
    ))()


def bounded(x):
    """Every function of an exponential has saturated by here, and mpmath is slow far beyond."""
    return max(-2000, min(x, 2000))


def sigmoid(x):
    return 1 / (1 + mp.exp(-bounded(x)))


def gated(x, gate):
    return x * sigmoid(gate)


def power(x, y):
    # mpmath's own power loses bits for a huge exponent that ends in .5.
    logarithm = y * mp.log(abs(x))
    return mp.exp(logarithm) * (-1 if x < 0 and y % 2 else 1) if abs(logarithm) < 800 else mp.nan


def exponent(rng, x):
    y = rng.uniform(-1075, 1024) / (math.log2(abs(x) or 2) or 1) * rng.choice((1, 1, 0.01))
    return float(round(y)) if x < 0 else y


def whole_exponent(rng, x):
    return float(rng.choice((rng.randint(-9, 9), max(-2**31, min(round(exponent(rng, x)), 2**31 - 1)))))


def similar(rng, x):
    return x * rng.uniform(-3, 3) * rng.choice((1, 1, 2 ** rng.uniform(-60, 60)))


HALF_LN_2, ROOT_2 = math.log(2) / 2, math.sqrt(2)
EXP = (-746, 710, (HALF_LN_2, -HALF_LN_2, 709.78, -708.4, 37))
LOG = (0, 4, (1, ROOT_2, 1 / ROOT_2))
# The last is the f64 that comes nearest to a multiple of π/2.
TRIG = (-100, 100, [k * math.pi / 4 for k in (1, 2, 3, 4, 6, 58, 2**30, 2**40)] + [math.ldexp(6381956970095103, 797)])
UNIT = (-1, 1, (0.5, -0.5, 1, -1))
GATE = (-750, 40, (-1, -36.7, 36.7, -710))
FUNCTIONS = {
    "rsqrt": (lambda x: 1 / mp.sqrt(x), LOG),
    "powf": (power, LOG, exponent),
    "powi": (power, LOG, whole_exponent),
    "hypot": (mp.hypot, LOG, similar),
    "exp": (lambda x: mp.exp(bounded(x)), EXP),
    "exp2": (lambda x: 2 ** mpf(bounded(x)), (-1076, 1024, (0.5, -0.5, 1024, -1022))),
    "exp_m1": (lambda x: mp.expm1(bounded(x)), (-40, 40, EXP[2])),
    "ln": (mp.log, LOG),
    "ln_1p": (mp.log1p, (-1, 3, (-1, -0.29, 0.41, 2.0**53))),
    "log2": (lambda x: mp.log(x, 2), LOG),
    "log10": (mp.log10, LOG),
    "logaddexp": (lambda a, b: max(a, b) + mp.log1p(mp.exp(bounded(-abs(a - b)))), (-40, 40, (-1, 1)), similar),
    "sin": (mp.sin, TRIG),
    "cos": (mp.cos, TRIG),
    "tan": (mp.tan, TRIG),
    "asin": (mp.asin, UNIT),
    "acos": (mp.acos, UNIT),
    "atan": (mp.atan, (-3, 3, (0.5, 1, 2))),
    "atan2": (mp.atan2, (-3, 3, (1, 1e308)), similar),
    "sinh": (lambda x: mp.sinh(bounded(x)), (-711, 711, (1, 1.4, 710.4))),
    "cosh": (lambda x: mp.cosh(bounded(x)), (-711, 711, (1, 1.4, 710.4))),
    "tanh": (lambda x: mp.tanh(bounded(x)), (-20, 20, (HALF_LN_2 / 2, 0.125, 18.4))),
    "asinh": (mp.asinh, (-4, 4, (2.0**-27, 2.0**28))),
    "acosh": (mp.acosh, (1, 4, (1, 2.0**28))),
    "atanh": (mp.atanh, (-1, 1, (1, -1, 2.0**-27))),
    "erf": (lambda x: mp.erf(bounded(x)), (-6, 6, (1.25, 5.9))),
    "erfc": (lambda x: mp.erfc(bounded(x)), (-2, 28, (0.5, -0.5, 26.6))),
    "elu": (lambda x, alpha: x if x > 0 else alpha * mp.expm1(bounded(x)), (-40, 1, EXP[2]), lambda rng, _: rng.uniform(0, 2)),
    "sigmoid": (sigmoid, GATE),
    "softplus": (lambda x: max(x, 0) + mp.log1p(mp.exp(bounded(-abs(x)))), GATE),
    "softsign": (lambda x: x / (1 + abs(x)), (-4, 4, (1, 2.0**53))),
    "gelu": (lambda x: x * mp.ncdf(bounded(x)), (-39, 9, (-1, -37.6))),
    "gelu_tanh": (lambda x: gated(x, mp.sqrt(8 / mp.pi) * (x + mpf("0.044715") * x**3)), (-22, 8, (-1, -21.2))),
    "silu": (lambda x: gated(x, x), GATE),
    "sigmoid_backward": (lambda g, y: g * y * (1 - y), UNIT, lambda rng, _: rng.random()),
    "tanh_backward": (lambda g, y: g * (1 - y * y), UNIT, lambda rng, _: rng.uniform(-1, 1)),
    "softplus_backward": (lambda g, y: -g * mp.expm1(-y), UNIT, lambda rng, _: 2 ** rng.uniform(-60, 6)),
}


def lines(name, function, where, second=None):
    rng = random.Random(name)
    inputs = iter(where[2])
    while True:
        x = float(next(inputs, None) or sample(rng, *where))
        args = [x, second(rng, x)] if second else [x]
        exact = function(*map(mpf, args)) if all(math.isfinite(arg) and arg for arg in args) else mp.nan
        if isinstance(exact, mpf) and math.isfinite(nearest := float(exact)):
            above = float((exact - nearest) / math.ulp(nearest))
            yield f"{' '.join(map(bits, args))} {bits(nearest)} {above:.3f}"


count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
for name, row in FUNCTIONS.items():
    print(name)
    for _, line in zip(range(count), lines(name, *row)):
        print(line)
