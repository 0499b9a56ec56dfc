"""Times PyTorch and NumPy on the rows of benches/reduce.rs, and prints a table of all three.

    cargo bench --bench reduce > ours && python3 benches/reduce.py < ours

Run both under `taskset` to choose the number of cores. In a pipe, loading PyTorch would slow ours.
"""

import os
import statistics
import sys
import time

import numpy as np
import torch

SECONDS = float(os.environ.get("BENCH_SECONDS", 0.1))

# For each row, PyTorch's call and NumPy's.
PEERS = {
    "sq_dist": (lambda a, b: (a - b).square().sum(), lambda a, b: np.square(a - b).sum()),
    "log_loss": (lambda a, b: ((a * b).exp() + 1).log().sum(), lambda a, b: np.log(np.exp(a * b) + 1).sum()),
    "row_sums": (lambda a, b: a.sum(1),) * 2,
    "column_sums": (lambda a, b: a.sum(0),) * 2,
    "middle_sums": (lambda a, b: a.reshape(-1, 8, a.shape[1]).sum(1),) * 2,
    "weighted_sums": (lambda a, b: (a * b[0].exp()).sum(1), lambda a, b: (a * np.exp(b[0])).sum(1)),
    "distances": (lambda a, b: (a[:, None] - b[:8]).square().sum(2), lambda a, b: np.square(a[:, None] - b[:8]).sum(2)),
    "row_max": (lambda a, b: a.amax(1), lambda a, b: a.max(1)),
    "row_argmax": (lambda a, b: a.argmax(1),) * 2,
    "row_var": (lambda a, b: a.var(1, correction=0), lambda a, b: a.var(1)),
    "row_logsumexp": (lambda a, b: a.logsumexp(1), None),
    "row_cumsum": (lambda a, b: a.cumsum(1),) * 2,
    "row_top5": (lambda a, b: a.topk(5, 1), None),
    "row_top100": (lambda a, b: a.topk(100, 1), None),
    "row_sort": (lambda a, b: a.sort(dim=1, stable=True), lambda a, b: a.argsort(1)),
}


def microseconds(call, operands):
    def batch(calls):
        start = time.perf_counter()
        for _ in range(calls):
            call(*operands)
        return time.perf_counter() - start

    calls = 1
    while batch(calls) < 2e-4:
        calls *= 2
    samples = []
    while len(samples) < 5 or sum(samples) < SECONDS:
        samples.append(batch(calls))
    return statistics.median(samples) / calls * 1e6


def main():
    rows = [line.split() for line in sys.stdin.readlines()]
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    print("| Row | Shape | Ours, µs | PyTorch | NumPy |\n| --- | --- | ---: | ---: | ---: |")
    for name, shape, ours in rows:
        tensors = [torch.rand([int(side) for side in shape.split("x")]) * 2 - 1 for _ in "ab"]
        arrays = [tensor.numpy() for tensor in tensors]
        times = [float(ours) / 1e3]
        times += [call and microseconds(call, x) for call, x in zip(PEERS[name], [tensors, arrays])]
        cells = ["" if t is None else f"{t:.2f}" if t < 10 else f"{t:.0f}" for t in times]
        print(f"| `{name}` | {shape} | {' | '.join(cells)} |")


main()
