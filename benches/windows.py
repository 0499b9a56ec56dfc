"""The rows of windows.rs in PyTorch. Usage: windows.py [WORD..]"""

import torch
import torch.nn.functional as F

from support.timing import THREADS, is_selected, nanoseconds

aten = torch.ops.aten

LAYERS = [
    (3, 224, 64, 7, 2),
    (64, 56, 64, 3, 1),
    (64, 56, 128, 3, 2),
    (64, 56, 128, 1, 2),
    (128, 28, 128, 3, 1),
    (128, 28, 256, 3, 2),
    (128, 28, 256, 1, 2),
    (256, 14, 256, 3, 1),
    (256, 14, 512, 3, 2),
    (256, 14, 512, 1, 2),
    (512, 7, 512, 3, 1),
]
DEPTHWISE = [
    (8, 32, 112, 3, 1),
    (8, 144, 56, 3, 2),
    (8, 384, 14, 3, 1),
    (8, 96, 56, 7, 1),
    (8, 768, 7, 7, 1),
    (1, 1, 1024, 5, 1),
]
POOLS = [
    (8, 64, 112, 3, 2, 1),
    (8, 128, 56, 2, 2, 0),
    (8, 192, 28, 3, 1, 1),
    (8, 512, 7, 7, 1, 0),
    (1, 1, 1024, 2, 2, 0),
]


def row(name, call):
    if is_selected(name):
        cells = []
        for count in (1, THREADS):
            torch.set_num_threads(count)
            cells.append(f"{nanoseconds(call) / 1e3:12.1f} us")
        print(f"{name:44}" + "".join(cells), flush=True)


def uniform(*shape):
    return torch.rand(shape) * 2 - 1


for images in (8, 1):
    for channels, side, filters, window, stride in LAYERS:
        x, w = uniform(images, channels, side, side), uniform(filters, channels, window, window)
        steps = [stride] * 2, [window // 2] * 2, [1, 1]
        grad = uniform(*F.conv2d(x, w, None, *steps).shape)
        label = f"{images}x{channels}x{side} to {filters} k{window} s{stride}"
        row(f"conv forward {label}", lambda: F.conv2d(x, w, None, *steps))
        if images > 1:
            rest = False, [0, 0], 1, [True, True, False]
            row(f"conv backward {label}", lambda: aten.convolution_backward(grad, x, w, None, *steps, *rest))

for images, channels, side, window, stride in DEPTHWISE:
    x, w = uniform(images, channels, side, side), uniform(channels, 1, window, window)
    steps = [stride] * 2, [window // 2] * 2, [1, 1]
    grad, rest = F.conv2d(x, w, None, *steps, channels), (False, [0, 0], channels, [True, True, False])
    label = f"{images}x{channels}x{side} k{window} s{stride}"
    row(f"depthwise forward {label}", lambda: F.conv2d(x, w, None, *steps, channels))
    row(f"depthwise backward {label}", lambda: aten.convolution_backward(grad, x, w, None, *steps, *rest))

for images, channels, side, window, stride, padding in POOLS:
    x, windows = uniform(images, channels, side, side), ([window] * 2, [stride] * 2, [padding] * 2)
    grad, indices = F.max_pool2d(x, *windows, return_indices=True)
    for kind, call in {
        "max": lambda: F.max_pool2d(x, *windows),
        "max, indices": lambda: F.max_pool2d(x, *windows, return_indices=True),
        "max, gradient": lambda: aten.max_pool2d_with_indices_backward(grad, x, *windows, [1, 1], False, indices),
        "average": lambda: F.avg_pool2d(x, *windows, count_include_pad=False),
        "average, gradient": lambda: aten.avg_pool2d_backward(grad, x, *windows, False, False, None),
    }.items():
        row(f"pool {kind} {images}x{channels}x{side} k{window} s{stride}", call)
