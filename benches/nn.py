"""The rows of nn.rs in eager PyTorch. Usage: nn.py [WORD..]"""

import torch
import torch.nn.functional as F

from support.timing import THREADS, is_selected, nanoseconds


def row(kernel, shape, call):
    if is_selected(name := f"{kernel} {shape}"):
        times = []
        for count in (1, THREADS):
            torch.set_num_threads(count)
            times.append(nanoseconds(call) / 1e3)
        print(f"{name:36}" + "".join(f"{time:12.1f} us" for time in times), flush=True)


with torch.no_grad():
    for shape in [[64, 64], [512, 768], [330, 3210], [512, 32_000]]:
        x, w = torch.rand(shape), torch.rand(shape)
        gamma, ids = torch.ones(shape[1]), torch.arange(shape[0]) % shape[1]
        row("softmax", shape, lambda: x.softmax(-1))
        row("cross_entropy", shape, lambda: F.cross_entropy(x, ids, reduction="none"))
        row("layer_norm", shape, lambda: F.layer_norm(x, shape[1:], gamma, gamma))
        _, mean, scale = torch.native_layer_norm(x, shape[1:], gamma, gamma, 1e-5)
        backward = torch.ops.aten.native_layer_norm_backward
        row("layer_norm_backward", shape, lambda: backward(w, x, shape[1:], mean, scale, gamma, gamma, [True] * 3))
        w.grad = x
        row("adam", shape, torch.optim.Adam([w], fused=True).step)
    for shape in [[4096, 10], [4096, 4, 16], [8, 21, 4096], [4, 21, 262_144]]:
        x, g = torch.rand(shape), torch.rand(shape)
        row("softmax", shape, lambda: x.softmax(1))
        row("softmax_backward", shape, lambda: torch._softmax_backward_data(g, x, 1, x.dtype))
    for shape in [[32, 64, 56, 56], [32, 256, 14, 14]]:
        x, (gamma, mean, variance) = torch.rand(shape), torch.ones(3, shape[1])
        row("batch_norm", shape, lambda: F.batch_norm(x, mean, variance, gamma, gamma, training=True))
