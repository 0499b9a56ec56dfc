"""The timer and the inputs of the scripts that run PyTorch, as in the benchmarks' `support`."""

import statistics
import time

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def microseconds(call):
    def batch(calls):
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / calls * 1e6

    batch(1)
    calls = int(min(max(2000 / batch(1), 1), 100))
    return statistics.median(batch(calls) for _ in range(9))


def uniform(dtype, *shape):
    return (torch.rand(shape, device=DEVICE) * 4 - 2).to(DTYPES[dtype])
