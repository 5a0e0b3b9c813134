"""ONNX's Pad."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.dialects.kernels.window import spread_and_pad
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Dim, Operand, OptionalOperand, Shape, Unknown, dims


class Pad(OnnxOp, name="onnx.Pad"):
    """`pads` lists the amounts in front of each of `axes`, and then those behind. A negative amount crops."""

    x = Operand(0)
    pads = Operand(1, rank=1)
    value = OptionalOperand(2)
    axes = OptionalOperand(3)
    mode = Attr("constant", choices=("constant", "reflect", "edge", "wrap"))

    @property
    def padded_axes(self) -> list[int]:
        if self.axes is not None:
            return self.axes_of(self.axes.ints, self.x.rank)
        return list(range(dims.static(self.pads.shape[0]) // 2 if self.x.type.dims is None else self.x.rank))

    def by_axis(self, pads: Sequence[Dim], axes: Sequence[int]) -> dict[int, tuple[Dim, Dim]]:
        if len(pads) != 2 * len(axes):
            raise self.invalid(f"requires two pads for each of {len(axes)} axes, but found {len(pads)}")
        return dict(zip(axes, zip(pads[: len(axes)], pads[len(axes) :], strict=True), strict=True))

    def verify(self) -> None:
        self.require_integers(self.pads, self.axes)
        if self.value is not None and self.value.dtype is not self.x.dtype:
            raise self.invalid(f"cannot pad {self.x.type} with {self.value.type}")

    def infer_shape(self) -> Shape:
        if self.axes is not None and not self.axes.is_known:
            return dims.unknown_shape(self.x.rank)
        axes = self.padded_axes
        shape = list(dims.unknown_shape(len(axes)) if self.x.type.dims is None else self.x.shape)
        try:
            pads = self.pads.elements
        except Unknown:
            pads = tuple(dims.unknown_value() for _ in range(2 * len(axes)))
        for axis, (low, high) in self.by_axis(pads, axes).items():
            shape[axis] = dims.as_size(low + shape[axis] + high)
        if any(isinstance(size, int) and size < 0 for size in shape):
            raise self.invalid(f"crops more than there is of {self.x.type}")
        return tuple(shape)

    def evaluate(self, x: Array, pads: Array, value: Array | None = None, axes: Array | None = None) -> Array:
        edges = np.zeros((x.ndim, 2), np.int64)
        edges[slice(None) if axes is None else axes] = pads.reshape(2, -1).T
        if (edges.sum(1) + x.shape < 0).any():
            raise ValueError(f"the pads {pads.tolist()} crop more than there is of the shape {x.shape}")
        if self.mode == "constant":
            filler = value.flat[0] if value is not None and value.size else b"" if x.dtype.hasobject else 0
            return spread_and_pad(x, filler, edges.tolist(), (0,) * x.ndim)
        kept = x[tuple(slice(-min(low, 0), min(high, 0) or None) for low, high in edges.tolist())]
        if self.mode == "reflect" and (edges.max(1, initial=0) >= np.maximum(kept.shape, 1)).any():
            raise ValueError(f"the pads {pads.tolist()} are too large to mirror a tensor of shape {kept.shape}")
        padded: Array = np.pad(kept, np.maximum(edges, 0), self.mode)  # type: ignore[call-overload]
        return padded
