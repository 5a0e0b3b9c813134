"""The ONNX ops that move blocks of an image between its spatial axes and its channels."""

from __future__ import annotations

from litesmith.dialects.common import shape_of_rank
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Operand, Shape, dims


class DepthShuffle(OnnxOp):
    """The deep side's channels are [row, column, channel] in the mode DCR, and [channel, row, column] in CRD."""

    x = Operand(0, rank=4)
    blocksize = Attr[int]()
    mode = Attr("DCR", choices=("DCR", "CRD"))
    moves_data = True

    def require_multiples(self, power: int, *axes: int) -> None:
        if self.blocksize < 1 or any(dims.differ(self.x.shape[axis] % self.blocksize**power, 0) for axis in axes):
            raise self.invalid(f"cannot take blocks of {self.blocksize} from {self.x.type}")


class DepthToSpace(DepthShuffle, name="onnx.DepthToSpace"):
    def verify(self) -> None:
        self.require_multiples(2, 1)

    def infer_shape(self) -> Shape:
        (n, c, h, w), b = shape_of_rank(self.x, 4), self.blocksize
        return n, c // (b * b), h * b, w * b

    def evaluate(self, x: Array) -> Array:
        (n, deep, h, w), b = x.shape, self.blocksize
        c = deep // (b * b)
        if self.mode == "DCR":
            return x.reshape(n, b, b, c, h, w).transpose(0, 3, 4, 1, 5, 2).reshape(n, c, h * b, w * b)
        return x.reshape(n, c, b, b, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(n, c, h * b, w * b)


class SpaceToDepth(DepthShuffle, name="onnx.SpaceToDepth"):
    def verify(self) -> None:
        self.require_multiples(1, 2, 3)

    def infer_shape(self) -> Shape:
        (n, c, h, w), b = shape_of_rank(self.x, 4), self.blocksize
        return n, c * b * b, h // b, w // b

    def evaluate(self, x: Array) -> Array:
        (n, c, h, w), b = x.shape, self.blocksize
        order = (0, 3, 5, 1, 2, 4) if self.mode == "DCR" else (0, 1, 3, 5, 2, 4)
        return x.reshape(n, c, h // b, b, w // b, b).transpose(order).reshape(n, c * b * b, h // b, w // b)
