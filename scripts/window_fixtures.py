#!/usr/bin/env python3
"""Writes tests/windows/pytorch.txt: inputs, and what PyTorch and torchvision make of them in float64.

Inputs are small multiples of 1/8, which every float type holds exactly and which often tie.
"""

from pathlib import Path

import torch
import torch.nn.functional as F
import torchvision

generator = torch.Generator().manual_seed(1)
lines = [f"# Written by scripts/window_fixtures.py with PyTorch {torch.__version__} and torchvision {torchvision.__version__}."]


def draw(*shape):
    return (torch.randint(-12, 13, shape, generator=generator).double() / 8).requires_grad_()


def case(name, forward, inputs, extra=None, **settings):
    """Records the result of `forward` and its gradient for each input."""
    y = forward(*inputs.values())
    grad = draw(*y.shape)
    gradients = torch.autograd.grad(y, list(inputs.values()), grad)
    tensors = {**settings, **inputs, **(extra or {}), "grad": grad, "y": y}
    tensors.update(("d" + key, gradient) for key, gradient in zip(inputs, gradients))
    lines.append(f"\n{name}")
    for key, tensor in tensors.items():
        tensor = torch.as_tensor(tensor).detach().double()
        values = " ".join(f"{value:.13g}" for value in tensor.flatten().tolist())
        lines.append(f"{key}: {' '.join(map(str, tensor.shape))}: {values}")


def by_rank(name, shape):
    return getattr(F, f"{name}{len(shape) - 2}d")


for shape, filters, size, stride, padding, dilation, groups in [
    ((2, 2, 9), 3, [3], [2], [2], [2], 1),
    ((2, 3, 5, 6), 2, [3, 3], [1, 1], [1, 1], [1, 1], 1),
    ((1, 4, 7, 5), 6, [2, 3], [3, 1], [0, 2], [2, 1], 2),
    ((2, 3, 4, 4), 3, [3, 3], [2, 2], [1, 1], [1, 1], 3),
    ((2, 4, 3, 3), 2, [1, 1], [1, 1], [0, 0], [1, 1], 1),
    ((1, 2, 4, 3, 5), 2, [2, 3, 2], [2, 1, 2], [1, 1, 0], [1, 1, 2], 1),
]:
    settings = dict(stride=stride, padding=padding, dilation=dilation, groups=groups)
    inputs = dict(x=draw(*shape), w=draw(filters, shape[1] // groups, *size))
    case("conv", lambda x, w: by_rank("conv", shape)(x, w, **settings), inputs, **settings)

settings = dict(stride=[2, 1], padding=[1, 2], dilation=[1, 2])
case("im2col", lambda x: F.unfold(x, [2, 3], **settings), dict(x=draw(2, 2, 4, 3)), size=[2, 3], **settings)

for shape, size, stride, padding, dilation, ceil_mode in [
    ((1, 2, 11), [3], [2], [1], [2], True),
    ((2, 2, 7, 6), [3, 3], [2, 2], [1, 1], [1, 1], False),
    ((1, 3, 6, 5), [3, 2], [2, 2], [0, 1], [1, 1], True),
    ((1, 1, 4, 5, 5), [2, 3, 2], [2, 1, 3], [1, 1, 0], [1, 1, 1], True),
]:
    x, window = draw(*shape), dict(stride=stride, padding=padding, ceil_mode=ceil_mode)
    pool = lambda x: by_rank("max_pool", shape)(x, size, dilation=dilation, return_indices=True, **window)
    case("max_pool", lambda x: pool(x)[0], dict(x=x), dict(indices=pool(x)[1]), size=size, dilation=dilation, **window)
    for include_pad in [False, True]:
        average = lambda x: by_rank("avg_pool", shape)(x, size, count_include_pad=include_pad, **window)
        case("avg_pool", average, dict(x=x), size=size, dilation=[1] * len(size), include_pad=include_pad, **window)

indices = F.max_pool2d(draw(2, 2, 4, 5), 2, return_indices=True)[1]
case("max_unpool", lambda x: F.max_unpool2d(x, indices, 2, output_size=(4, 5)), dict(x=draw(2, 2, 2, 2)), dict(indices=indices))

for shape, size in [((1, 2, 3, 4), [7, 6]), ((2, 1, 5, 3), [1, 4]), ((1, 1, 6), [4]), ((1, 1, 2, 1, 3), [3, 2, 5])]:
    for align_corners in [False, True]:
        mode = ["linear", "bilinear", "trilinear"][len(size) - 1]
        resize = lambda x: F.interpolate(x, size, mode=mode, align_corners=align_corners)
        case("upsample", resize, dict(x=draw(*shape)), size=size, align_corners=align_corners)

x = draw(2, 6, 3)
runs = lambda x: x.unflatten(1, (2, 3)).max(2)
case("maxout", lambda x: runs(x).values, dict(x=x), dict(indices=runs(x).indices), pieces=3)

starts = [0, 3, 3, 4, 9]
parts = lambda x: [x[start:end] for start, end in zip(starts, starts[1:])]
for power in [0, 1, 0.5]:
    pooled = lambda x: torch.stack([part.sum(0) / max(len(part), 1) ** power for part in parts(x)])
    case("segment_pool", pooled, dict(x=draw(9, 3)), starts=starts, power=power)
case("segment_softmax", lambda x: torch.cat([part.softmax(0) for part in parts(x)]), dict(x=draw(9, 2)), starts=starts)

circular = lambda x, w: F.conv1d(F.pad(x[None], (2, 2), mode="circular"), w[:, None], groups=3)[0]
case("circular_conv", circular, dict(x=draw(3, 6), w=draw(3, 5)))

# Whole, small, inverted, partly outside, wholly outside, and with halves to round.
boxes = [[0, 0, 16, 12], [4, 2, 4, 4], [10, 8, 2, 2], [-7, 6, 5, 30], [40, 0, 50, 6], [1, 3, 13, 9]]
boxes, images = torch.tensor(boxes).double(), torch.tensor([1, 0, 1, 1, 0, 1])
for size, scale in [([3, 2], 0.5), ([2, 4], 0.3125)]:
    x, rois = draw(2, 3, 7, 9), torch.cat([images[:, None], boxes], 1)
    pool = lambda x: torch.ops.torchvision.roi_pool(x, rois, scale, *size)
    extra = dict(indices=pool(x)[1], boxes=boxes, images=images)
    case("roi_pool", lambda x: pool(x)[0], dict(x=x), extra, size=size, scale=scale)

(Path(__file__).parent.parent / "tests/windows/pytorch.txt").write_text("\n".join(lines) + "\n")
