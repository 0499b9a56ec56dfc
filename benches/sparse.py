"""SciPy and PyTorch on the rows of benches/sparse.rs, on one thread, in milliseconds.

python3 benches/sparse.py [WORD..] runs the rows whose names contain one of the words, with
whichever of the two is installed.
"""

import functools
import importlib.util
import sys
import time
import warnings

import numpy as np

ENTRIES_PER_ROW = 10
ROWS = ["triplets"] + [f"{what}-{width}" for width in (1, 16, 128) for what in ("csr", "csc", "sddmm")]
ROWS.remove("sddmm-1")


def unit(counter):
    x = (counter.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return ((x ^ x >> np.uint64(31)) >> np.uint64(11)) / 2.0**53


@functools.lru_cache(1)
def triplets(kind, size):
    i = np.arange(size * ENTRIES_PER_ROW)
    if kind == "banded":
        rows = i // ENTRIES_PER_ROW
        columns = (rows + i % ENTRIES_PER_ROW) % size
    elif kind == "uniform":
        rows, columns = ((unit(2 * i + k) * size).astype(np.int64) for k in (0, 1))
    else:
        draws = (unit(2 * i + k) for k in (0, 1))
        rows, columns = ((u * u * u * size).astype(np.int64) * 7919 % size for u in draws)
    return rows, columns, unit(i).astype(np.float32)


@functools.lru_cache(1)
def parts(kind, size):
    """The offsets, indices and values of the CSR matrix, with 32-bit indices."""
    rows, columns, values = triplets(kind, size)
    cells = np.sort(rows * size + columns)
    cells = cells[np.diff(cells, prepend=-1) != 0]
    offsets = np.searchsorted(cells, np.arange(size + 1) * size)
    return offsets.astype(np.int32), (cells % size).astype(np.int32), values[: len(cells)]


@functools.lru_cache(1)
def dense(size, width):
    return np.random.default_rng(1).random((size, width) if width > 1 else size, np.float32)


def with_scipy(kind, size, what, width):
    from scipy import sparse

    if what == "triplets":
        rows, columns, values = triplets(kind, size)
        positions = rows.astype(np.int32), columns.astype(np.int32)
        return lambda: sparse.csr_array((values, positions), (size, size))
    if what == "sddmm":
        return None
    matrix, b = sparse.csr_array(parts(kind, size)[::-1], (size, size)), dense(size, width)
    matrix = matrix.T if what == "csc" else matrix
    return lambda: matrix @ b


def with_torch(kind, size, what, width):
    import torch

    torch.set_num_threads(1)
    if what == "triplets":
        rows, columns, values = map(torch.from_numpy, triplets(kind, size))
        positions = torch.stack([rows, columns])
        return lambda: torch.sparse_coo_tensor(positions, values, (size, size)).to_sparse_csr()
    matrix = torch.sparse_csr_tensor(*map(torch.from_numpy, parts(kind, size)), (size, size))
    b = torch.from_numpy(dense(size, width))
    if what == "sddmm":
        a = b.clone()
        return lambda: torch.sparse.sampled_addmm(matrix, a, b.T, beta=0.0)
    matrix = matrix.t() if what == "csc" else matrix
    return lambda: matrix @ b


def milliseconds(call):
    start, times = time.perf_counter(), []
    while len(times) < 2 or time.perf_counter() - start < 0.1:
        before = time.perf_counter()
        call()
        times.append(time.perf_counter() - before)
    return min(times) * 1e3


def main():
    warnings.simplefilter("ignore")
    peers = {"scipy": with_scipy, "torch": with_torch}
    peers = {name: prepare for name, prepare in peers.items() if importlib.util.find_spec(name)}
    print(" " * 28 + "".join(f"{name:>10}" for name in peers))
    for millions in (1, 10):
        for kind in ("uniform", "banded", "power"):
            for row in ROWS:
                name = f"{millions}M-{kind}-{row}."
                if not any(word in name for word in sys.argv[1:] or [""]):
                    continue
                what, _, width = row.partition("-")
                size = millions * 1_000_000 // ENTRIES_PER_ROW
                calls = [prepare(kind, size, what, int(width or 0)) for prepare in peers.values()]
                cells = [f"{milliseconds(call):.2f}" if call else "-" for call in calls]
                print(f"{name:<28}" + "".join(f"{cell:>10}" for cell in cells), flush=True)


main()
