"""What the lowerings of image ops share. Each works channels last between two transposes, which cancel later."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from litesmith.dialects.kernels.window import Window
from litesmith.dialects.onnx.windows import Sliding
from litesmith.ir import Dim, Unknown, dims
from litesmith.passes.expression import Count, Expr

Margins: TypeAlias = Sequence[tuple[Dim, Dim]]
Amounts: TypeAlias = Sequence[tuple[Count, Count]]


def channels_last(x: Expr, axes: int) -> Expr:
    """Moves the channels of an image with this many spatial axes to the end."""
    return x.transpose(0, *range(2, axes + 2), 1)


def channels_first(x: Expr, axes: int) -> Expr:
    return x.transpose(0, axes + 1, *range(1, axes + 1))


def to_planes(x: Expr, axes: int) -> Expr:
    """`x` channels last, with a height of 1 if it has one spatial axis, since no kernel takes fewer than two."""
    return channels_last(x, axes).expand(1) if axes == 1 else channels_last(x, axes)


def from_planes(x: Expr, axes: int) -> Expr:
    return channels_first(x.wrap(x.builder.squeeze(x.value, 1)) if axes == 1 else x, axes)


def planar(window: Window) -> Window:
    """The window for `to_planes` of its image."""
    if len(window.size) > 1:
        return window
    padding = window.padding if isinstance(window.padding, str) else ((0, 0), *window.padding)
    return Window((1, *window.size), (1, *window.strides), (1, *window.dilations), padding)


def named_padding(window: Window, margins: Margins, spatial: Sequence[Dim]) -> Window | None:
    """The window with VALID or SAME padding, if one of those provably visits the same places as these margins."""
    sizes = window._replace(padding=margins).output(spatial)  # type: ignore[arg-type]
    for name in ("VALID", "SAME"):
        named = window._replace(padding=name)
        axes = zip(named.pads(spatial), window.extents, strict=True)
        fronts = [0 if extent == 2 else low for (low, _), extent in axes]
        if named.output(spatial) == sizes and fronts == [low for low, _ in margins]:
            return named
    return None


def size_from(x: Expr, size: Dim) -> Expr:
    """A size that follows from the shape of `x`."""
    return x.wrap(x.builder.size(size, x.value))


def margins_of(op: Sliding, window: Window, spatial: Sequence[Dim]) -> Margins:
    """The op's margins. Raises `Unknown` if SAME padding may come out negative, and so shift the first window."""
    if window.padding == "SAME":
        for size, stride, extent in zip(spatial, window.strides, window.extents, strict=True):
            if ((size - 1) % stride + 1 if isinstance(size, int) else stride) > dims.static(extent) + 1:
                raise Unknown("runtimes disagree on SAME padding if the stride far exceeds the window; give pads")
    return op.margins(window, spatial)


def amounts_of(op: Sliding, window: Window, margins: Margins, image: Expr) -> Amounts:
    """The margins as numbers. Those of SAME padding are computed at run time where they depend on a dynamic size."""
    amounts: list[tuple[Count, Count]] = []
    for axis, ((low, high), extent, stride) in enumerate(zip(margins, window.extents, window.strides, strict=True), 1):
        if isinstance(low, int) and isinstance(high, int):
            amounts.append((low, high))
            continue
        total = (dims.static(extent) - 1 - (image.dim(axis) - 1) % stride).at_least(0)
        less, more = total // 2, total - total // 2
        amounts.append((more, less) if op.auto_pad == "SAME_LOWER" else (less, more))
    return amounts


def padded(image: Expr, amounts: Amounts, value: float | None = None) -> Expr:
    """Pads the spatial axes of a channels-last image."""
    return image.pad(dict(enumerate(amounts, 1)), value)
