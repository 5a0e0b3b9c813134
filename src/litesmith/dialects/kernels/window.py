"""The geometry of a window that slides over spatial axes, as in convolutions and pools."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from litesmith.ir import Array, Dim, Shape, dims

Pads: TypeAlias = tuple[tuple[int, int], ...]


class Window(NamedTuple):
    """Each field has one entry for each spatial axis. `padding` is "SAME", "VALID" or explicit pairs."""

    size: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: str | Pads

    @property
    def extents(self) -> Shape:
        return tuple((size - 1) * dilation + 1 for size, dilation in zip(self.size, self.dilations, strict=True))

    def output(self, spatial: Sequence[Dim]) -> Shape:
        """The result's spatial sizes. One is negative if the window is much larger than the input."""
        if self.padding == "SAME":
            return tuple(map(dims.ceil_div, spatial, self.strides))
        axes = zip(spatial, self.pads(spatial), self.extents, self.strides, strict=True)
        return tuple(_steps(n + low + high - extent + stride, stride) for n, (low, high), extent, stride in axes)

    def pads(self, spatial: Sequence[Dim]) -> tuple[tuple[Dim, Dim], ...]:
        if not isinstance(self.padding, str):
            return self.padding
        if self.padding == "VALID":
            return ((0, 0),) * len(spatial)
        totals = (
            0 if extent == 1 else dims.maximum((dims.ceil_div(n, stride) - 1) * stride + extent - n, 0)
            for n, extent, stride in zip(spatial, self.extents, self.strides, strict=True)
        )
        return tuple((total // 2, total - total // 2) for total in totals)

    def static_pads(self, spatial: Sequence[Dim]) -> Pads:
        return tuple((dims.static(low), dims.static(high)) for low, high in self.pads(spatial))

    def pad(self, x: Array, value: object = 0) -> Array:
        """Pads a channels-last array."""
        pads = self.static_pads(x.shape[1:-1])
        return pad_with(x, ((0, 0), *pads, (0, 0)), value) if any(map(any, pads)) else x

    def taps(self, output: Sequence[Dim]) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        """Yields each tap of the window, with the slice of the padded, channels-last input that it reads."""
        for tap in itertools.product(*(range(dims.static(size)) for size in self.size)):
            axes = zip(tap, self.dilations, self.strides, map(dims.static, output), strict=True)
            yield tap, (slice(None), *(slice(t * d, t * d + max((n - 1) * s + 1, 0), s) for t, d, s, n in axes))


def _steps(span: Dim, stride: int) -> Dim:
    """Divides towards zero, as TensorFlow does, so that a slightly oversized window gives an empty result."""
    return -(-span // stride) if isinstance(span, int) and span < 0 else span // stride


def pad_with(x: Array, pads: Sequence[Sequence[int]], value: object) -> Array:
    if any(amount < 0 for pair in pads for amount in pair):
        raise ValueError("paddings must not be negative")
    padded = np.full([low + n + high for n, (low, high) in zip(x.shape, pads, strict=True)], value, x.dtype)
    padded[tuple(slice(low, low + n) for n, (low, _) in zip(x.shape, pads, strict=True))] = x
    return padded


def spread_and_pad(x: Array, value: object, edges: Sequence[Sequence[int]], interior: Sequence[int]) -> Array:
    """Returns `x` with interior and edge padding, as XLA's pad does. A negative edge crops."""
    if not any(map(any, edges)) and not any(interior):
        return x
    spread = [size + max(size - 1, 0) * gap for size, gap in zip(x.shape, interior, strict=True)]
    starts, ends = ([max(edge[side], 0) for edge in edges] for side in (0, 1))
    grown = np.full(np.add(np.add(starts, spread), ends), value, x.dtype)
    grown[tuple(slice(at, at + n, gap + 1) for at, n, gap in zip(starts, spread, interior, strict=True))] = x
    return grown[tuple(slice(max(-low, 0), high if high < 0 else None) for low, high in edges)]
