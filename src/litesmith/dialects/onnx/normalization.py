"""The ONNX normalizations, softmax among them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from litesmith.dialects.common import SameShape, normal_axis
from litesmith.dialects.kernels import functions
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.ir import Array, Attr, DType, Operand, OptionalOperand, Shape, Work, dims, dtypes


class Normalization(SameShape, OnnxOp):
    @property
    def work(self) -> Work:
        return Work("function", self.result)


def _mean(x: Array, axes: Iterable[int]) -> Array:
    return np.asarray(x.mean(tuple(axes), np.float64, keepdims=True), x.dtype)


def _moments(x: Array, axes: Iterable[int]) -> tuple[Array, Array]:
    axes = tuple(axes)
    mean = _mean(x, axes)
    return mean, _mean(np.square(x - mean), axes)


def _per_channel(vector: Array, x: Array) -> Array:
    return widened(vector).reshape(-1, *[1] * (x.ndim - 2)) if vector.ndim == 1 else widened(vector)


class PerChannel(Normalization):
    """A normalization of `x`, whose second axis holds the channels, with a scale and a bias for each."""

    scale = Operand(1)
    bias = Operand(2)
    epsilon = Attr(1e-5)

    def verify(self) -> None:
        channels = self.x.shape[1] if self.x.rank > 1 else 1
        for value in self.operands[1:]:
            if not value.rank or dims.differ(value.shape[0], channels):
                raise self.invalid(f"requires a parameter for each channel of {self.x.type}, but found {value.type}")


class BatchNormalization(PerChannel, name="onnx.BatchNormalization"):
    """With `training_mode` it uses the batch's own statistics, and also returns the updated running ones."""

    mean = Operand(3)
    variance = Operand(4)
    momentum = Attr(0.9)
    training_mode = Attr(False)

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype, self.mean.dtype, self.variance.dtype][: 3 if self.training_mode else 1]

    def infer_shape(self) -> list[Shape | None]:  # type: ignore[override]
        return [value.type.dims for value in (self.x, self.mean, self.variance)][: 3 if self.training_mode else 1]

    def evaluate(self, x: Array, scale: Array, bias: Array, *stored: Array) -> list[Array]:
        x, running = widened(x), []
        mean, variance = (_per_channel(each, x) for each in stored)
        if self.training_mode:
            mean, variance = _moments(x, (0, *range(2, x.ndim)))
            pairs = zip(stored, (mean, variance), strict=True)
            running = [old * self.momentum + new.ravel() * (1 - self.momentum) for old, new in pairs]
        y = x - mean
        y *= _per_channel(scale, x) / np.sqrt(variance + self.epsilon)
        y += _per_channel(bias, x)
        return [y, *running]


class InstanceNormalization(PerChannel, name="onnx.InstanceNormalization"):
    def evaluate(self, x: Array, scale: Array, bias: Array) -> Any:
        x = widened(x)
        mean, variance = _moments(x, range(2, x.ndim))
        return (x - mean) / np.sqrt(variance + self.epsilon) * _per_channel(scale, x) + _per_channel(bias, x)


class GroupNormalization(PerChannel, name="onnx.GroupNormalization"):
    num_groups = Attr[int]()
    ignored_attrs = ("stash_type",)  # Nothing is computed in less than float32.

    def verify(self) -> None:
        if self.num_groups < 1 or self.x.rank < 2 or dims.differ(self.x.shape[1] % self.num_groups, 0):
            raise self.invalid(f"cannot divide the channels of {self.x.type} into {self.num_groups} groups")
        super().verify()

    def evaluate(self, x: Array, scale: Array, bias: Array) -> Any:
        groups = widened(x).reshape(len(x), self.num_groups, -1)
        mean, variance = _moments(groups, [2])
        normal = ((groups - mean) / np.sqrt(variance + self.epsilon)).reshape(x.shape)
        return normal * _per_channel(scale, x) + _per_channel(bias, x)


class OverLastAxes(Normalization):
    """A normalization over the axes from `axis` on. Its parameters broadcast against `x`."""

    scale = Operand(1)
    axis = Attr(-1)
    epsilon = Attr(1e-5)
    stash_type = Attr[DType](dtypes.F32)

    def axes(self, rank: int) -> range:
        return range(normal_axis(self, self.axis, rank), rank)

    def verify(self) -> None:
        self.axes(self.x.rank)
        for value in filter(None, (self.scale, getattr(self, "bias", None))):
            shape = dims.broadcast(self.x.shape, value.shape)
            if shape is None or self.x.type.shape_conflicts(shape):
                raise self.invalid(f"has a parameter {value.type} that does not broadcast to {self.x.type}")


class LayerNormalization(OverLastAxes, name="onnx.LayerNormalization"):
    """It also returns the mean, and the inverse of the standard deviation."""

    bias = OptionalOperand(2)

    def infer_dtype(self) -> list[DType]:
        return [self.x.dtype, self.stash_type, self.stash_type]

    def infer_shape(self) -> list[Shape | None]:  # type: ignore[override]
        axes = self.axes(self.x.rank)
        reduced = (*self.x.shape[: axes.start], *[1] * len(axes))
        return [self.x.shape, reduced, reduced]

    def evaluate(self, x: Array, scale: Array, bias: Array | None = None) -> list[Array]:
        x = widened(x)
        mean, variance = _moments(x, self.axes(x.ndim))
        inverse = 1 / np.sqrt(variance + self.epsilon)
        y = (x - mean) * inverse * scale
        return [y if bias is None else y + bias, mean, inverse]


class RMSNormalization(OverLastAxes, name="onnx.RMSNormalization"):
    def infer_dtype(self) -> DType:
        return self.scale.dtype

    def evaluate(self, x: Array, scale: Array) -> Any:
        x = widened(x)
        return x / np.sqrt(_mean(x * x, self.axes(x.ndim)) + self.epsilon) * scale


class MeanVarianceNormalization(Normalization, name="onnx.MeanVarianceNormalization"):
    axes = Attr[tuple[int, ...]]((0, 2, 3))
    epsilon = Attr(1e-9)

    def verify(self) -> None:
        self.axes_of(self.axes, self.x.rank)

    def evaluate(self, x: Array) -> Any:
        mean, variance = _moments(widened(x), self.axes)
        return (x - mean) / (np.sqrt(variance) + self.epsilon)


class LRN(Normalization, name="onnx.LRN"):
    size = Attr[int]()
    alpha = Attr(1e-4)
    beta = Attr(0.75)
    bias = Attr(1.0)

    def verify(self) -> None:
        if self.size < 1 or self.x.rank < 2:
            raise self.invalid("requires a positive size, and an operand with a channel axis")

    def evaluate(self, x: Array) -> Any:
        x, channels = widened(x), np.arange(x.shape[1])
        ahead = channels[:, None] - channels
        is_near = (ahead >= -((self.size - 1) // 2)) & (ahead <= self.size // 2)
        sums = np.moveaxis(np.moveaxis(x * x, 1, -1) @ is_near.astype(x.dtype), -1, 1)
        return x / (self.bias + self.alpha / self.size * sums) ** self.beta


class AlongAxis(Normalization):
    """An op that treats each run along `axis` by itself."""

    axis = Attr(-1)

    def of_rows(self, rows: Array) -> Array:
        raise NotImplementedError

    def verify(self) -> None:
        normal_axis(self, self.axis, self.x.rank)

    def evaluate(self, x: Array) -> Array:
        return np.moveaxis(self.of_rows(widened(np.moveaxis(x, self.axis, -1))), -1, self.axis)


class LpNormalization(AlongAxis, name="onnx.LpNormalization"):
    """A run of zeros stays zero."""

    p = Attr(2, choices=(1, 2))

    def of_rows(self, rows: Array) -> Array:
        norms = np.linalg.norm(rows, self.p, -1, keepdims=True)
        return np.where(norms == 0, 0, rows / norms)


class Softmax(AlongAxis, name="onnx.Softmax"):
    def of_rows(self, rows: Array) -> Array:
        return functions.softmax(rows)

    @property
    def work(self) -> Work:
        return Work("softmax", self.result)


class LogSoftmax(AlongAxis, name="onnx.LogSoftmax"):
    def of_rows(self, rows: Array) -> Array:
        return functions.log_softmax(rows)


class Hardmax(AlongAxis, name="onnx.Hardmax"):
    def of_rows(self, rows: Array) -> Array:
        return np.asarray(rows.argmax(-1, keepdims=True) == np.arange(rows.shape[-1]))
