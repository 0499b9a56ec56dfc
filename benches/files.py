#!/usr/bin/env python3
"""The rows of files.rs in NumPy and the safetensors package: seconds to load 1 GB."""
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file


def values():
    return np.tile(np.arange(15_625, dtype="f4"), (16_000, 1))


def seconds(load, path):
    start = time.perf_counter()
    _tensor = load(path)
    return time.perf_counter() - start


for name, write, load in [
    ("npy", lambda path: np.save(path, values()), np.load),
    ("npz", lambda path: np.savez(path, x=values()), lambda path: np.load(path)["x"]),
    ("safetensors", lambda path: save_file({"x": values()}, path), load_file),
]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"x.{name}"
        write(path)
        print(f"{name:<14}{min(seconds(load, path) for _ in range(5)):>10.3f}")
