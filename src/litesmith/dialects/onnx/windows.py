"""The base of the ONNX ops that slide a window over a channels-first image."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.dialects.kernels.window import Window
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Dim, Operand, Shape


class Sliding(OnnxOp):
    """An op on `x` of shape [batch, channels, *spatial]. `pads` lists the amounts in front, and then those behind."""

    x = Operand(0)
    auto_pad = Attr("NOTSET", choices=("NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"))
    kernel_shape = Attr[tuple[int, ...]](())
    strides = Attr[tuple[int, ...]](())
    dilations = Attr[tuple[int, ...]](())
    pads = Attr[tuple[int, ...]](())

    @property
    def window_size(self) -> Shape:
        return self.kernel_shape

    @property
    def window(self) -> Window:
        return self.window_of(self.window_size)

    def window_of(self, size: Sequence[Dim]) -> Window:
        """The window, whose "SAME" stands for both of ONNX's kinds. `margins` tells them apart."""
        count = len(size)
        pads = self.pads if self.pads and self.auto_pad != "VALID" else (0,) * 2 * count
        padding = "SAME" if self.auto_pad.startswith("SAME") else tuple(zip(pads[:count], pads[count:], strict=True))
        return Window(tuple(size), self.strides or (1,) * count, self.dilations or (1,) * count, padding)

    def margins(self, window: Window, spatial: Sequence[Dim]) -> tuple[tuple[Dim, Dim], ...]:
        """The padding before and after each spatial axis."""
        pairs = window.pads(spatial)
        return tuple((high, low) for low, high in pairs) if self.auto_pad == "SAME_LOWER" else pairs

    def placed(self, size: Sequence[int], spatial: Sequence[int]) -> Window:
        """The window with its padding spelled out for an image of these sizes."""
        window = self.window_of(size)
        return window._replace(padding=self.margins(window, spatial))  # type: ignore[arg-type]

    def verify(self) -> None:
        if min((*self.kernel_shape, *self.strides, *self.dilations), default=1) < 1 or min(self.pads, default=0) < 0:
            raise self.invalid("requires a positive kernel, strides and dilations, and pads that are not negative")
        count = len(self.window_size)
        if not count or {len(self.strides), len(self.dilations)} - {0, count} or len(self.pads) not in (0, 2 * count):
            raise self.invalid(f"requires a stride, a dilation and two pads for each of the window's {count} axes")
        self.verify_operands()

    def verify_operands(self) -> None:
        if self.x.rank != len(self.window_size) + 2:
            raise self.invalid(f"has a window of {len(self.window_size)} axes, which does not fit {self.x.type}")

    def slid_sizes(self, window: Window, spatial: Sequence[Dim]) -> Shape:
        sizes = window.output(spatial)
        if any(isinstance(size, int) and size < 0 for size in sizes):
            raise self.invalid(f"has a window of {list(window.extents)}, larger than its input {list(spatial)}")
        return sizes


def channels_last(x: Array) -> Array:
    return np.moveaxis(x, 1, -1)


def channels_first(x: Array) -> Array:
    return np.moveaxis(x, -1, 1)
