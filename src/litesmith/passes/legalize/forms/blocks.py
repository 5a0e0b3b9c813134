"""Shuffles between space and batch over any number of axes, as reshapes around a transpose."""

from __future__ import annotations

import itertools
import math

from litesmith.passes.expression import Expr


def space_to_batch(x: Expr, block: Expr, paddings: Expr) -> Expr:
    sizes = block.value.ints
    x = x.pad({axis: (paddings[axis - 1, 0], paddings[axis - 1, 1]) for axis in range(1, len(sizes) + 1)})
    counts, rest = [x.dim(axis) // size for axis, size in enumerate(sizes, 1)], x.dims(len(sizes) + 1)
    blocks = x.reshape(
        x.dim(0), *itertools.chain(*zip(counts, map(x.dim(0).constant, sizes), strict=True)), x.size(len(sizes) + 1)
    )
    inner = 2 * len(sizes) + 1
    moved = blocks.transpose(*range(2, inner, 2), 0, *range(1, inner + 1, 2))
    return moved.reshape(moved.size(0, len(sizes) + 1), *counts, *rest)


def batch_to_space(x: Expr, block: Expr, crops: Expr) -> Expr:
    sizes, n = block.value.ints, len(block.value.ints)
    batch, counts, rest = x.dim(0) // math.prod(sizes), x.dims(1, n + 1), x.dims(n + 1)
    blocks = x.reshape(*sizes, batch, *counts, x.size(n + 1))
    moved = blocks.transpose(n, *itertools.chain(*((n + 1 + i, i) for i in range(n))), 2 * n + 1)
    lengths = [count * size for count, size in zip(counts, sizes, strict=True)]
    cuts = (slice(crops[i, 0], length - crops[i, 1]) for i, length in enumerate(lengths))
    return moved.reshape(batch, *lengths, *rest)[(slice(None), *cuts)]
