"""The ONNX ops that read a shape, change it, or make a tensor of one."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import Rearranges, ReturnsOperand, ScalarResult, broadcast_shapes, requested_shape
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, Dense, DType, Operand, OptionalOperand, Shape, Work, dims, dtypes


class Identity(ReturnsOperand, Rearranges, OnnxOp, name="onnx.Identity"):
    pass


class ShapeOf(OnnxOp, name="onnx.Shape"):
    x = Operand(0)
    start = Attr(0)
    end = Attr[int | None](None)
    result_dtype = dtypes.I64

    def infer_shape(self) -> Shape:
        return dims.unknown_shape(1) if self.x.type.dims is None else (len(self.x.shape[self.start : self.end]),)

    def infer_content(self) -> Array:
        return np.array(self.x.shape[self.start : self.end], object)

    def evaluate(self, x: Array) -> Array:
        return np.array(x.shape[self.start : self.end], np.int64)


class SizeOf(ScalarResult, OnnxOp, name="onnx.Size"):
    x = Operand(0)
    result_dtype = dtypes.I64

    def infer_content(self) -> Array:
        return np.array(self.x.type.size, object)

    def evaluate(self, x: Array) -> int:
        return x.size


class Reshaping(Rearranges, OnnxOp):
    """An op that keeps the elements and their order."""

    x = Operand(0)

    @property
    def work(self) -> Work:
        return Work("copy")


class Reshape(Reshaping, name="onnx.Reshape"):
    """Unless `allowzero` is set, a size of 0 stands for the operand's size on that axis."""

    shape = Operand(1)
    allowzero = Attr(False)

    def infer_shape(self) -> Shape:
        wanted = requested_shape(self.shape)
        if 0 in wanted and not self.allowzero:
            own = dims.unknown_shape(len(wanted)) if self.x.type.dims is None else self.x.shape
            if 0 in wanted[len(own) :]:
                raise self.invalid(f"cannot copy a size of {self.x.type} for each 0 in {list(wanted)}")
            wanted = tuple(own[axis] if size == 0 else size for axis, size in enumerate(wanted))
        return common.reshaped(self, self.x, wanted)

    def evaluate(self, x: Array, shape: Array) -> Array:
        sizes = shape.ravel().tolist()
        return x.reshape(sizes if self.allowzero else [size or x.shape[axis] for axis, size in enumerate(sizes)])


class Flatten(Reshaping, name="onnx.Flatten"):
    axis = Attr(1)

    def infer_shape(self) -> Shape:
        if self.x.type.dims is None:
            return dims.unknown_shape(2)
        if abs(self.axis) > self.x.rank:
            raise self.invalid(f"cannot flatten {self.x.type} at axis {self.axis}")
        return dims.product(self.x.shape[: self.axis]), dims.product(self.x.shape[self.axis :])

    def evaluate(self, x: Array) -> Array:
        return x.reshape(math.prod(x.shape[: self.axis]), math.prod(x.shape[self.axis :]))


class Squeeze(Reshaping, name="onnx.Squeeze"):
    """Without axes, or with an empty list of them, it drops every axis of size 1."""

    axes = OptionalOperand(1)

    @property
    def dropped_axes(self) -> list[int]:
        if self.axes is None or self.axes.type.size == 0:
            return [axis for axis, size in enumerate(self.x.type.static_shape) if size == 1]
        return sorted({common.normal_axis(self, axis, self.x.rank) for axis in self.axes.ints})

    def infer_shape(self) -> Shape:
        axes = self.dropped_axes
        if any(dims.differ(self.x.shape[axis], 1) for axis in axes):
            raise self.invalid(f"cannot squeeze axes {axes} of {self.x.type}")
        return tuple(size for axis, size in enumerate(self.x.shape) if axis not in axes)

    def evaluate(self, x: Array, axes: Array | None = None) -> Array:
        return x.squeeze(None if axes is None else tuple({axis % x.ndim for axis in axes.ravel().tolist()}) or None)


class Unsqueeze(Reshaping, name="onnx.Unsqueeze"):
    axes = Operand(1)

    @property
    def new_axes(self) -> list[int]:
        return sorted(self.axes_of(self.axes.ints, self.x.rank + len(self.axes.ints)))

    def infer_shape(self) -> Shape:
        shape = list(self.x.shape)
        for axis in self.new_axes:
            shape.insert(axis, 1)
        return tuple(shape)

    def evaluate(self, x: Array, axes: Array) -> Array:
        return np.expand_dims(x, axes.ravel().tolist())


class Transpose(Rearranges, OnnxOp, name="onnx.Transpose"):
    x = Operand(0)
    perm = Attr[tuple[int, ...] | None](None)

    @property
    def permutation(self) -> list[int]:
        return list(reversed(range(self.x.rank))) if self.perm is None else self.axes_of(self.perm, len(self.perm))

    def infer_shape(self) -> Shape:
        permutation = self.permutation
        if self.x.type.dims is not None and len(permutation) != self.x.rank:
            raise self.invalid(f"requires a permutation of the axes of {self.x.type}, but found {permutation}")
        return dims.permute(common.shape_of_rank(self.x, len(permutation)), permutation)

    def evaluate(self, x: Array) -> Array:
        return x.transpose(self.perm)


class Expand(Rearranges, OnnxOp, name="onnx.Expand"):
    """Broadcasts both ways: where `shape` has a 1, the operand keeps its size."""

    x = Operand(0)
    shape = Operand(1)

    def infer_shape(self) -> Shape:
        wanted = requested_shape(self.shape)
        if any(isinstance(size, int) and size < 0 for size in wanted):
            raise self.invalid(f"requires sizes that are not negative, but found {list(wanted)}")
        return broadcast_shapes(self, [self.x.shape, wanted])

    def evaluate(self, x: Array, shape: Array) -> Array:
        return np.broadcast_to(x, np.broadcast_shapes(x.shape, shape.ravel().tolist()))


class Tile(Rearranges, OnnxOp, name="onnx.Tile"):
    x = Operand(0)
    repeats = Operand(1, rank=1)

    def infer_shape(self) -> Shape:
        repeats = requested_shape(self.repeats)
        if len(repeats) != self.x.rank or any(isinstance(count, int) and count < 0 for count in repeats):
            raise self.invalid(f"requires a count for each axis of {self.x.type}, but found {list(repeats)}")
        return tuple(size * count for size, count in zip(self.x.shape, repeats, strict=True))

    def evaluate(self, x: Array, repeats: Array) -> Array:
        return np.tile(x, repeats.tolist())


class ConstantOfShape(OnnxOp, name="onnx.ConstantOfShape"):
    shape = Operand(0)
    value = Attr[Dense](Dense.of([0], dtypes.F32))

    def verify(self) -> None:
        if self.value.size != 1:
            raise self.invalid(f"requires a value of one element, but found {self.value.type}")

    def infer_dtype(self) -> DType:
        return self.value.dtype

    def infer_shape(self) -> Shape:
        shape = requested_shape(self.shape)
        if any(isinstance(size, int) and size < 0 for size in shape):
            raise self.invalid(f"requires sizes that are not negative, but found {list(shape)}")
        return shape

    def evaluate(self, shape: Array) -> Array:
        return np.broadcast_to(self.value.array().reshape(()), shape.ravel().tolist())

    def evaluate_splat(self, *operands: Dense) -> Any:
        return self.value.array().flat[0]


class Range(common.Range, OnnxOp, name="onnx.Range"):
    ignored_attrs = ("stash_type",)  # It asks for no more than float32, in which LiteRT computes every float.


class EyeLike(OnnxOp, name="onnx.EyeLike"):
    x = Operand(0, rank=2)
    k = Attr(0)
    dtype = Attr[DType | None](None)

    def infer_dtype(self) -> DType:
        return self.dtype or self.x.dtype

    def infer_shape(self) -> Shape:
        return common.shape_of_rank(self.x, 2)

    def evaluate(self, x: Array) -> Array:
        return np.eye(x.shape[0], x.shape[1], self.k, bool)
