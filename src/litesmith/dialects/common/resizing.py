"""Ops that resize NHWC images."""

from __future__ import annotations

from typing import ClassVar

from litesmith.dialects.common.base import requested_shape_of_rank, shape_of_rank
from litesmith.dialects.kernels import resize
from litesmith.ir import Array, Attr, Op, Operand, Shape


class Resize(Op):
    x = Operand(0, rank=4)
    size = Operand(1, rank=1)
    align_corners = Attr(False)
    half_pixel_centers = Attr(False)
    always_changes_elements: ClassVar[bool] = False  # Even at the same size.

    def infer_shape(self) -> Shape:
        batch, _, _, channels = shape_of_rank(self.x, 4)
        return (batch, *requested_shape_of_rank(self.size, 2), channels)


class ResizeBilinear(Resize):
    def evaluate(self, x: Array, size: Array) -> Array:
        return resize.resize_bilinear(x, size, self.align_corners, self.half_pixel_centers)


class ResizeNearest(Resize):
    moves_data = True

    def evaluate(self, x: Array, size: Array) -> Array:
        return resize.resize_nearest(x, size, self.align_corners, self.half_pixel_centers)
