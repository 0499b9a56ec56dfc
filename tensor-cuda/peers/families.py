"""Sets the rows of the `families` benchmark beside eager PyTorch's, without TF32.

    families | python3 families.py

Like ours, a gradient is handed only the forward call's inputs and what that call returned.
"""

import functools
import sys
import warnings

import torch
import torch.nn.functional as F
from timing import DEVICE, microseconds, uniform

# Read to the end first, so that the two benchmarks never share the GPU.
ROWS = [line.split("\t") for line in sys.stdin.read().splitlines()]
aten = torch.ops.aten
warnings.filterwarnings("ignore", "Sparse")
torch.backends.cudnn.allow_tf32 = False
torch.backends.cudnn.benchmark = True


def matrices(dtype, samples, features):
    x, g = uniform(dtype, samples, features), uniform(dtype, samples, features)
    gamma, each = uniform(dtype, features), uniform(dtype, samples)
    classes = torch.randint(features, (samples,), device=DEVICE)
    _, mean, scale = aten.native_layer_norm(x, [features], gamma, gamma, 1e-5)
    logits = x.clone().requires_grad_()
    loss = functools.partial(F.cross_entropy, target=classes, reduction="none")
    return {
        "sum": x.sum,
        "sq_dist": lambda: F.mse_loss(x, g, reduction="sum"),
        "row_sums": lambda: x.sum(1),
        "column_sums": lambda: x.sum(0),
        "row_max": lambda: x.amax(1),
        "row_argmax": lambda: x.argmax(1),
        "row_var": lambda: x.var(1, correction=0),
        "row_logsumexp": lambda: x.logsumexp(1),
        "row_cumsum": lambda: x.cumsum(1),
        "row_sort": lambda: x.sort(dim=1, stable=True),
        "row_top5": lambda: x.topk(5, 1),
        "softmax": lambda: x.softmax(1),
        "softmax_backward": lambda: aten._softmax_backward_data(g, x, 1, x.dtype),
        "cross_entropy": lambda: loss(x),
        "cross_entropy_backward": lambda: torch.autograd.grad(loss(logits), logits, each),
        "layer_norm": lambda: F.layer_norm(x, [features], gamma, gamma),
        "layer_norm_backward": lambda: aten.native_layer_norm_backward(
            g, x, [features], mean, scale, gamma, gamma, [True] * 3
        ),
        "rms_norm": lambda: F.rms_norm(x, [features], gamma, 1e-5),
        "uniform": lambda: torch.rand_like(x),
        "normal": lambda: torch.randn_like(x),
    }


def images(dtype, *shape):
    x, gamma = uniform(dtype, *shape), uniform(dtype, shape[1])
    running = torch.zeros_like(gamma), torch.ones_like(gamma)
    g, mean, scale = aten.native_batch_norm(x, gamma, gamma, *running, True, 0.1, 1e-5)
    window = [3, 3], [2, 2], [1, 1]
    pooled, indices = F.max_pool2d(x, *window, return_indices=True)
    return {
        "batch_norm": lambda: F.batch_norm(x, *running, gamma, gamma, training=True),
        "batch_norm_backward": lambda: aten.native_batch_norm_backward(
            g, x, gamma, *running, mean, scale, True, 1e-5, [True] * 3
        ),
        "max_pool": lambda: F.max_pool2d(x, *window, return_indices=True),
        "max_pool_backward": lambda: aten.max_pool2d_with_indices_backward(
            pooled, x, *window, [1, 1], False, indices
        ),
        "avg_pool": lambda: F.avg_pool2d(x, *window),
        "avg_pool_backward": lambda: aten.avg_pool2d_backward(pooled, x, *window, False, True, None),
    }


def convolution(dtype, count, channels, side, filters, window, stride, groups):
    x = uniform(dtype, count, channels, side, side)
    w = uniform(dtype, filters, channels // groups, window, window)
    options = [stride] * 2, [window // 2] * 2, [1, 1], False, [0, 0], groups
    g = aten.convolution(x, w, None, *options)
    return {
        "conv": lambda: aten.convolution(x, w, None, *options),
        "conv_backward": lambda: aten.convolution_backward(g, x, w, None, *options, [True, True, False]),
    }


def product(dtype, m, k, n):
    a, b = uniform(dtype, m, k), uniform(dtype, k, n)
    return dict.fromkeys(["matmul", "own_matmul"], lambda: a @ b)


def indexing(dtype, entries, width, picks):
    table, values = uniform(dtype, entries, width), uniform(dtype, picks, width)
    ids = torch.randint(entries, (picks,), device=DEVICE)
    return {
        "index_select": lambda: table.index_select(0, ids),
        "index_add": lambda: table.index_add_(0, ids, values),
    }


def sparse(dtype, side, entries, width):
    places, dense = torch.randint(side, (2, entries), device=DEVICE), uniform(dtype, side, width)
    matrix = torch.sparse_coo_tensor(places, uniform(dtype, entries), (side, side)).to_sparse_csr()
    return {"sparse_matmul": lambda: matrix @ dense.squeeze(1)}


def family(name, sizes):
    by_name = {"sparse_matmul": sparse, "index_select": indexing, "index_add": indexing}
    return by_name.get(name) or {2: matrices, 3: product, 4: images, 7: convolution}[len(sizes)]


@functools.lru_cache(maxsize=1)
def calls(make, dtype, sizes):
    return make(dtype, *sizes)


print(f"{'kernel':24}{'':6}{'sizes':24}{'us':>9}{'PyTorch':>9}{'ratio':>7}")
for name, dtype, label, ours in ROWS:
    sizes = tuple(map(int, label.split("x")))
    theirs = microseconds(calls(family(name, sizes), dtype, sizes)[name])
    print(f"{name:24}{dtype:6}{label:24}{float(ours):9.1f}{theirs:9.1f}{theirs / float(ours):7.2f}")
