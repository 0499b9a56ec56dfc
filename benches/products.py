"""The rows of products.rs in PyTorch. Usage: products.py [WORD..]"""

import torch

from support.timing import THREADS, is_selected, nanoseconds


def row(name, amount, unit, call):
    cells = []
    for count in (1, THREADS):
        torch.set_num_threads(count)
        taken = nanoseconds(call)
        cells.append(f"{taken / 1e3:12.3f} us {amount / taken:7.1f} {unit:8}")
    print(f"{name:44}" + "".join(cells), flush=True)


def product(dtype, batch, m, n, k, forms):
    kind = "matvec" if m == 1 and not batch else "gemm"
    count = batch[0] if batch else 1
    name = f"{kind} {dtype} {forms} {count} of {m}x{n}x{k}"
    if not is_selected(name):
        return
    dtype = {"f32": torch.float32, "f64": torch.float64, "bf16": torch.bfloat16}[dtype]

    def stored(rows, columns, form):
        if form == "t":
            return stored(columns, rows, "n").mT
        return torch.rand(*batch, rows, columns).to(dtype)

    a, b, c = stored(m, k, forms[0]), stored(k, n, forms[1]), stored(m, n, "n")
    amount, unit = (b.nbytes, "GB/s") if kind == "matvec" else (2 * count * m * n * k, "GFLOP/s")
    row(name, amount, unit, lambda: torch.matmul(a, b, out=c))


def indexing(shape, axis, count):
    label = f" {count} of {shape[0]}x{shape[1]} axis {axis}"
    if is_selected("index_select" + label) or is_selected("index_add" + label):
        table, ids = torch.rand(shape), torch.randint(shape[axis], (count,))
        values = table.index_select(axis, ids)
        row("index_select" + label, values.nbytes, "GB/s", lambda: table.index_select(axis, ids))
        row("index_add" + label, values.nbytes, "GB/s", lambda: table.index_add_(axis, ids, values))


for side in (4, 16, 64, 256, 1024):
    product("f32", [], side, side, side, "nn")
for forms in ("nt", "tn"):
    for side in (256, 1024):
        product("f32", [], side, side, side, forms)
for dtype in ("f64", "bf16"):
    product(dtype, [], 1024, 1024, 1024, "nn")
for forms in ("nn", "nt"):
    product("f32", [], 4, 16_384, 768, forms)
product("f32", [], 64, 3136, 576, "nn")
product("f32", [], 512, 49, 4608, "nn")
product("f32", [12], 128, 128, 64, "nt")
product("f32", [10_000], 4, 4, 4, "nn")
for forms in ("nn", "nt"):
    for dtype in ("f32", "bf16"):
        product(dtype, [], 1, 3072, 768, forms)
    for n, k in ((768, 65_536), (65_536, 768)):
        product("f32", [], 1, n, k, forms)
indexing((50_000, 768), 0, 1024)
indexing((100_000, 16), 0, 100_000)
indexing((1024, 1024), 1, 512)
