"""Pools with a fixed window, and adaptive ones, which have a fixed result."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from litesmith.dialects import aten
from litesmith.importers.pytorch.operators.indexing import scatter
from litesmith.importers.pytorch.operators.layers import batched, per_axis
from litesmith.importers.pytorch.registry import define
from litesmith.importers.pytorch.tensor import Int, Tensor, Unsupported, minimum, product

Setting = int | Sequence[int]


def _window(count: int, kernel_size: Setting, stride: Setting, padding: Setting, ceil_mode: bool) -> dict[str, Any]:
    return {
        "kernel_shape": per_axis(kernel_size, count),
        "strides": per_axis(stride or kernel_size, count),
        "pads": per_axis(padding, count) * 2,
        "ceil_mode": bool(ceil_mode),
    }


def _max_pool(x: Tensor, count: int, window: dict[str, Any]) -> Tensor:
    return batched(x, count, lambda x: x.apply(aten.MaxPool, **window))


def _max_places(x: Tensor, count: int, window: dict[str, Any]) -> Tensor:
    """Where each maximum lies in its own channel."""
    return batched(x, count, lambda x: x.results(aten.MaxPool, num_outputs=2, **window)[1] % x.numel(2))


def _define_pools(count: int) -> None:
    def max_pool_with_indices(
        x: Tensor,
        kernel_size: Setting,
        stride: Setting = (),
        padding: Setting = 0,
        dilation: Setting = 1,
        ceil_mode: bool = False,
    ) -> tuple[Tensor, Tensor]:
        window = _window(count, kernel_size, stride, padding, ceil_mode) | {"dilations": per_axis(dilation, count)}
        return _max_pool(x, count, window), _max_places(x, count, window)

    def max_pool(
        x: Tensor,
        kernel_size: Setting,
        stride: Setting = (),
        padding: Setting = 0,
        dilation: Setting = 1,
        ceil_mode: bool = False,
    ) -> Tensor:
        return max_pool_with_indices(x, kernel_size, stride, padding, dilation, ceil_mode)[0]

    def avg_pool(
        x: Tensor,
        kernel_size: Setting,
        stride: Setting = (),
        padding: Setting = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        window = _window(count, kernel_size, stride, padding, ceil_mode)
        if divisor_override is None:
            return batched(x, count, lambda x: x.apply(aten.AvgPool, count_include_pad=count_include_pad, **window))
        if ceil_mode:
            raise Unsupported("it has both a divisor and ceil_mode")
        return avg_pool(x, kernel_size, stride, padding) * (math.prod(window["kernel_shape"]) / divisor_override)

    def max_unpool(
        x: Tensor, indices: Tensor, output_size: Sequence[Int], stride: Any = (), padding: Any = ()
    ) -> Tensor:
        zeros = x.b.filled([*x.sizes(0, -count), product(output_size)], 0, x.dtype)
        return scatter(zeros, -1, indices.flatten(-count), x.flatten(-count)).unflatten(-1, output_size)

    define([f"max_pool{count}d"], max_pool)
    define([f"max_pool{count}d_with_indices"], max_pool_with_indices)
    define([f"avg_pool{count}d"], avg_pool)
    define([f"adaptive_avg_pool{count}d"], lambda x, output_size: _adaptive(x, count, output_size, is_max=False))
    define([f"adaptive_max_pool{count}d"], lambda x, output_size: (_adaptive(x, count, output_size, is_max=True), None))
    if count > 1:
        define([f"_adaptive_avg_pool{count}d"], lambda x, output_size: _adaptive(x, count, output_size, is_max=False))
        define([f"max_unpool{count}d"], max_unpool)


for _count in (1, 2, 3):
    _define_pools(_count)


def _adaptive(x: Tensor, count: int, output_size: Sequence[Int], *, is_max: bool) -> Tensor:
    wanted, axes = list(output_size) * (count if len(output_size) == 1 else 1), range(-count, 0)
    if all(size == 1 for size in wanted):
        return (x.amax if is_max else x.mean)(axes, True)
    pairs = list(zip(x.sizes(-count), wanted, strict=True))
    steps = [old // new for old, new in pairs if isinstance(old, int) and isinstance(new, int) and old % new == 0]
    if len(steps) == count:
        window, kind = _window(count, steps, steps, 0, False), aten.MaxPool if is_max else aten.AvgPool
        return x if set(steps) == {1} else batched(x, count, lambda x: x.apply(kind, **window))
    for axis, (old, new) in zip(axes, pairs, strict=True):
        # Each window is read as the same number of taps. Those beyond its end repeat its last element.
        places = x.b.count(new).unsqueeze(1)
        starts, ends = places * old // new, ((places + 1) * old + (new - 1)) // new
        taps = starts + x.b.count((old + (new - 1)) // new + 1)
        windows = x.index_select(axis, minimum(taps, ends - 1))
        if is_max:
            x = windows.amax([axis])
        else:
            weights = ((taps < ends) / (ends - starts)).to(x.dtype)
            x = (windows * weights.reshape([*weights.sizes(), *[1] * (-axis - 1)])).sum([axis])
    return x
