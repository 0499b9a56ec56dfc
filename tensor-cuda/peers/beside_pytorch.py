"""Sets the rows of the `bandwidth` benchmark beside PyTorch's, and judges the targets.

    bandwidth | python3 beside_pytorch.py

The exit status is 1 if a target is missed.
"""

import sys

import torch
import torch.nn.functional as F
from timing import microseconds, uniform

# Read to the end first, so that the two benchmarks never share the GPU.
ROWS = [line.split("\t") for line in sys.stdin.read().splitlines()]
P = 0.5
# Two runs of one kernel differ by about this much.
NOISE = 1.02


def adam(w, g, m, v):
    m.mul_(0.9).add_(g, alpha=1 - 0.9)
    v.mul_(0.999).addcmul_(g, g, value=1 - 0.999)
    w.addcdiv_(m, v.sqrt().add_(1e-8), value=-1e-3)


def axpy(a, b, c, d):
    torch.add(b, a, alpha=P, out=a)


# Each does the work of the row with its name. Where that is faster, it returns a new tensor.
STRIDED = {
    "bias_relu": lambda a, b, c, d: (b + c[0]).relu_(),
    "add_transposed": lambda a, b, c, d: b + c.t(),
    "add_shifted": lambda a, b, c, d: b[:, 1:] + c[:, :-1],
}
FORMULAS = STRIDED | {
    "copy": lambda a, b, c, d: a.copy_(b),
    "scale": lambda a, b, c, d: b * P,
    "axpy": axpy,
    "axpy_typed_macro": axpy,
    "axpy_bf16": axpy,
    "gelu": lambda a, b, c, d: F.gelu(b),
    "gelu_bf16": lambda a, b, c, d: F.gelu(b),
    "swiglu": lambda a, b, c, d: F.silu(b).mul_(c),
    "adam": adam,
}


def rows(kind):
    return [(row[1], *map(float, row[2:])) for row in ROWS if row[0] == kind]


[(gpu, side)] = rows("device")
copy_rate = next(rate for name, _, rate in rows("kernel") if name == "copy")
misses = []
print(f"{gpu}, {side:.0f} x {side:.0f} elements, PyTorch {torch.__version__}\n")
print(f"{'kernel':18}{'us':>10}{'GB/s':>8}{'of copy':>9}{'eager, us':>11}{'compiled, us':>14}")
for name, ours, rate in rows("kernel"):
    operands = [uniform("bf16" if name.endswith("bf16") else "f32", int(side), int(side)) for _ in range(4)]
    operands[3].square_()
    torch.compiler.reset()
    formulas = FORMULAS[name], torch.compile(FORMULAS[name], dynamic=False)
    eager, compiled = (microseconds(lambda: formula(*operands)) for formula in formulas)
    print(f"{name:18}{ours:10.1f}{rate:8.0f}{rate / copy_rate:9.0%}{eager:11.1f}{compiled:14.1f}")
    if name not in STRIDED and rate < 0.9 * copy_rate:
        misses.append(f"{name} has under 90% of the copy's bandwidth")
    if name != "copy" and ours > NOISE * compiled:
        misses.append(f"{name} is slower than torch.compile")

print(f"\n{'launch':18}{'cached, us':>12}{'first, ms':>12}")
for name, cached, first in rows("launch"):
    print(f"{name:18}{cached:12.2f}{first:12.1f}")
    if cached >= 5:
        misses.append(f"a cached launch of {name} takes 5 us or more")
    if first >= 100:
        misses.append(f"the first launch of {name} takes 100 ms or more")

print("", *(f"MISSED: {miss}" for miss in misses), sep="\n")
sys.exit(1 if misses else 0)
