"""Random stacks of `torch.nn` layers, on images and on sequences."""

import contextlib

import numpy as np
import torch
from torch import nn

from support.graph_cases.case import Case, pick

_ACTIVATIONS = (nn.ReLU, nn.ReLU6, nn.SiLU, nn.Hardswish, nn.Hardsigmoid, nn.LeakyReLU, nn.ELU, nn.Mish, nn.Dropout)


class Residual(nn.Sequential):
    def forward(self, x):
        y = super().forward(x.clone())
        y += x
        return y


class OverTime(nn.Sequential):
    """Applies a layer for [batch, steps, features] to [batch, channels, *positions]."""

    def forward(self, x):
        steps = x.flatten(2).mT
        y = self[0](steps, steps, steps) if isinstance(self[0], nn.MultiheadAttention) else self[0](steps)
        return (y[0] if isinstance(y, tuple) else y).mT.unflatten(2, x.shape[2:])


def _layer(random, channels, rank):
    def choose(*choices):
        return pick(random, choices)

    def of_rank(name):
        return getattr(nn, f"{name}{rank}d")

    def flag():
        return choose(False, True)

    def each_axis(*choices):
        return tuple(choose(*choices) for _ in range(rank))

    groups = choose(1, 1, channels, 2 - channels % 2)
    window = each_axis(1, 2, 3), each_axis(1, 1, 2), each_axis(0, 1)
    recurrent = {"num_layers": choose(1, 2), "bias": flag(), "bidirectional": flag(), "batch_first": flag()}
    smooth = ("linear", "bilinear", "trilinear")[rank - 1]
    return choose(
        lambda: of_rank("Conv")(channels, groups * choose(1, 2, 3), *window, choose(1, 1, 2), groups, flag()),
        lambda: of_rank("Conv")(channels, 4, window[0], 1, choose("same", 1), 1, 1, True, choose("zeros", "reflect")),
        lambda: of_rank("Conv")(channels, 2, 3, padding=1, padding_mode=choose("circular", "replicate")),
        lambda: of_rank("ConvTranspose")(channels, groups * choose(1, 2), *window, choose(0, 1), groups, flag()),
        lambda: of_rank("MaxPool")(*window, ceil_mode=flag()),
        lambda: of_rank("AvgPool")(*window, ceil_mode=flag(), count_include_pad=flag()),
        lambda: of_rank(choose("AdaptiveAvgPool", "AdaptiveMaxPool"))(each_axis(1, 2, 3, 5)),
        lambda: of_rank("BatchNorm")(channels, affine=flag()),
        lambda: of_rank("InstanceNorm")(channels, 0.1, affine=flag(), track_running_stats=flag()),
        lambda: nn.GroupNorm(groups, channels, 0.1, flag()),
        lambda: choose(*_ACTIVATIONS)(inplace=flag()),
        lambda: choose(nn.GELU(choose("none", "tanh")), nn.PReLU(channels), nn.Softmax(1), nn.GLU(1), nn.Tanh()),
        lambda: nn.Upsample(scale_factor=choose(2, 1.5, 0.6), mode=choose("nearest", "nearest-exact", smooth)),
        lambda: nn.Upsample(each_axis(1, 4, 7), mode=choose(smooth, "bicubic"), align_corners=flag()),
        lambda: choose(nn.PixelShuffle, nn.PixelUnshuffle, nn.ChannelShuffle)(2),
        lambda: Residual(of_rank("Conv")(channels, channels, 3, padding=1), nn.ReLU(inplace=True)),
        lambda: OverTime(choose(nn.LSTM, nn.GRU, nn.RNN)(channels, 3, **recurrent)),
        lambda: OverTime(choose(nn.Linear(channels, 4), nn.LayerNorm(channels, 0.1), nn.RMSNorm(channels, 0.1))),
        lambda: OverTime(nn.MultiheadAttention(channels, groups, batch_first=flag())),
        lambda: OverTime(nn.TransformerEncoderLayer(channels, 1, 8, 0.1, "gelu", 0.1, True, flag())),
    )()


class Network(nn.Sequential):
    def forward(self, x):
        return [super().forward(x.clone())]


def network(random):
    rank = pick(random, [1, 2, 2, 2, 3])
    shape = [2, pick(random, [1, 3, 4]), *(pick(random, [4, 5, 8]) for _ in range(rank))]
    open_axes = {axis for axis in (0, *range(2, rank + 2)) if random.random() < 0.4}
    others = [[size + more * (axis in open_axes) for axis, size in enumerate(shape)] for more in (3, -1) if open_axes]
    calls = [[random.standard_normal(each, np.float32)] for each in (shape, *others)]
    torch.manual_seed(int(random.integers(1 << 31)))
    layers, x, length = [], torch.from_numpy(calls[0][0].copy()), random.integers(1, 6)
    while len(layers) < length:
        with contextlib.suppress(AssertionError, NotImplementedError, RuntimeError, ValueError):  # It does not fit.
            layer = _layer(random, x.shape[1], rank).eval().requires_grad_(False)
            for name, tensor in layer.state_dict().items():
                if tensor.ndim == 1:
                    tensor.uniform_(0.5 if name.endswith("var") else -1, 1)
            y = layer(x.clone())
            if 0 < y.numel() <= 20_000 and y.isfinite().all():
                layers, x = [*layers, layer], y
    model, shapes = Network(*layers).eval(), [tuple(None if i in open_axes else n for i, n in enumerate(shape))]
    description = " | ".join(" ".join(str(layer).split()) for layer in layers)
    return Case(description, "torch", model, shapes, calls, 1e-4)
