"""Steps of random PyTorch programs, written as users write them: with views, writes in place and mixed types."""

import numpy as np
import torch
import torch.nn.functional as F

from support.torch_models import Function

FRAMEWORK, LACKS = "torch", ()
SIZES = (1, 10)


def tensor(array):
    return torch.from_numpy(np.array(array))


def trace(case):
    """The case's program. PyTorch may fix a size that was left open, and does so with a size of 0 or 1."""
    module = case.function if isinstance(case.function, torch.nn.Module) else Function(case.function)
    examples, shapes = tuple(map(tensor, case.calls[0])), torch.export.ShapesCollection()
    for example, shape in zip(examples, case.shapes, strict=True):
        shapes[example] = {axis: torch.export.Dim.AUTO for axis, size in enumerate(shape) if size is None}
    return torch.export.export(module, examples, dynamic_shapes=shapes)


def accepts(program, arrays):
    """Whether the program's guards let these inputs pass."""
    try:
        program.module()(*map(tensor, arrays))
    except (AssertionError, IndexError, RuntimeError):
        return False
    return True


def _weights(x, *shape):
    return (torch.arange(int(np.prod(shape))).reshape(shape) * 7 % 17 - 8).to(x.dtype) / 4


def _written(write):
    """A step that calls `write` on a copy for its effect."""

    def step(x):
        write(y := x.clone())
        return y

    return step


def _read_after_write(x):
    y = x.contiguous().clone()
    view = y.transpose(0, -1)[1:]
    y[0] = 1
    y.reshape(-1)[::2] *= 2
    return view + 0


def _squares(x):
    """Two more axes. Their transpose has to be copied whatever the sizes of `x` are, as it was in the trace."""
    return torch.stack([torch.stack([x, x], -1)] * 2, -1).contiguous()


def _indices(x):
    return x.flatten()[:3].long().abs() % x.shape[0]


EXACT = {
    "add": lambda x: x + 3,
    "scale": lambda x: x * 41,
    "subtract from": lambda x: 2 - x,
    "abs": torch.abs,
    "relu": F.relu,
    "clamp": lambda x: x.clamp(0, 6),
    "transpose": lambda x: x.transpose(0, -1),
    "flatten": torch.flatten,
    "merge": lambda x: x.flatten(1),
    "new axis": lambda x: x[:, None],
    "drop first": lambda x: x[1:],
    "last two": lambda x: x[..., -2:],
    "every other": lambda x: x[..., ::2],
    "flip": lambda x: x.flip(-1),
    "add size": lambda x: x + x.shape[0],
    "cat": lambda x: torch.cat([x, x > 0]),
    "stack": lambda x: torch.stack([x, torch.ones_like(x)], -1),
    "chunk": lambda x: x.chunk(2, -1)[-1],
    "repeat": lambda x: x.tile(2),
    "interleave": lambda x: x.repeat_interleave(2, -1),
    "expand": lambda x: x[None].expand(2, *x.shape),
    "pad": lambda x: F.pad(x, (1, 2), value=1),
    "pad by reflection": lambda x: F.pad(x, (1, 0), "reflect"),
    "crop": lambda x: F.pad(x, (-1, 1)),
    "roll": lambda x: x.roll(2, -1),
    "take": lambda x: x[torch.tensor([0, -1, 0])],
    "unfold": lambda x: x.unfold(-1, 2, 1),
    "outer": lambda x: x[:, None] - x[None],
    "amax": lambda x: x.amax(-1),
    "any": lambda x: x.any(0),
    "triangle": torch.tril,
    "diagonal": torch.diagonal,
    "diff": torch.diff,
    "arange": lambda x: x + torch.arange(x.shape[-1]),
    "zero-dimensional": lambda x: x + torch.tensor(2),
    "bits": lambda x: (x ^ (x >> 1)) & 0x5A | (x << 2),
    "to float32": lambda x: x.float(),
    "max pool": lambda x: F.max_pool1d(x, 2, 1, 1),
    "nearest": lambda x: F.interpolate(x, scale_factor=1.7),
    "set row": _written(lambda y: y[0].fill_(1)),
    "add to columns": _written(lambda y: y[..., 1:].add_(2)),
    "negate every other": _written(lambda y: y[::2].neg_()),
    "write through a transpose": _written(lambda y: y.transpose(0, -1)[-1].zero_()),
    "write to a reshaped copy": lambda x: _written(lambda y: y.mT.reshape(-1)[:2].zero_())(_squares(x)),
    "write to a contiguous copy": lambda x: _written(lambda y: y.mT.contiguous().zero_())(_squares(x)),
    "write to a part": _written(lambda y: y.chunk(2)[-1].mul_(2)),
    "add at": _written(lambda y: y.index_add_(0, torch.tensor([0, 0]), torch.ones(2, *y.shape[1:], dtype=y.dtype))),
    "read after a write": _read_after_write,
}

ROUNDING = {
    "divide": lambda x: x / 41,
    "add a fraction": lambda x: x + 0.3,
    "sum": lambda x: x.sum(0),
    "mean": lambda x: x.mean(-1, keepdim=True),
    "variance": lambda x: x.var(-1) + 1,
    "norm": lambda x: x.norm(dim=-1),
    "cumsum": lambda x: x.cumsum(-1),
    "softmax": lambda x: x.tanh().softmax(0),
    "logsumexp": lambda x: x.logsumexp(-1),
    "softplus": F.softplus,
    "gelu": F.gelu,
    "hard swish": F.hardswish,
    "linear": lambda x: F.linear(x, _weights(x, 3, x.shape[-1]), _weights(x, 3)),
    "einsum": lambda x: torch.einsum("...i,...j->...ij", x, x),
    "convolution": lambda x: F.conv1d(x, _weights(x, 2, x.shape[-2], 3), padding=1),
    "resize": lambda x: F.interpolate(x, 5, mode="linear"),
    "adaptive pool": lambda x: F.adaptive_avg_pool1d(x, 4),
    "attention": lambda x: F.scaled_dot_product_attention(x.tanh(), x.tanh(), x, is_causal=True),
    "spectrum": lambda x: torch.fft.rfft(x, 8).abs(),
}

DECIDING = {
    "floor": torch.floor,
    "round": torch.round,
    "trunc": torch.trunc,
    "sign": torch.sign,
    "floor division": lambda x: x // 3,
    "floor division by a tenth": lambda x: x.float() // 0.1,
    "truncated division": lambda x: x.div(3, rounding_mode="trunc"),
    "remainder": lambda x: x % 3,
    "fmod": lambda x: x.fmod(-2),
    "to int32": lambda x: x.clamp(-99, 99).int(),
    "greater": lambda x: x > 0.7,
    "where": lambda x: torch.where(x >= 1, x, 0),
    "masked write": _written(lambda y: y.__setitem__(y > 1, 0)),
    "mask": lambda x: x[x > 0].sum(),
    "argmax": lambda x: x.argmax(-1),
    "min": lambda x: x.min(0).indices,
    "sort": lambda x: x.sort().values,
    "argsort": lambda x: x.argsort(stable=True, descending=True),
    "median": lambda x: x.median(-1).values,
    "top k": lambda x: x.topk(2).values,
    "one hot": lambda x: F.one_hot(x.long().abs() % 3, 3),
    "bucketize": lambda x: torch.bucketize(x, torch.tensor([0, 1, 2])),
    "gather": lambda x: x.gather(-1, x.argsort(stable=True)),
    "take by data": lambda x: x[_indices(x)],
    "fill by data": lambda x: x.index_fill(0, _indices(x), 1),
}
