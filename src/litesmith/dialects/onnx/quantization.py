"""The ONNX ops between real numbers and integers, and its products of integers."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects.common import SameShape, normal_axis
from litesmith.dialects.common.quantization import Dequantizing, Quantizing
from litesmith.dialects.kernels.functions import widened
from litesmith.dialects.kernels.products import matmul
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.dialects.onnx.convolution import Convolution
from litesmith.dialects.onnx.elementwise import LARGEST_FLOAT8
from litesmith.dialects.onnx.products import MatMul
from litesmith.dialects.onnx.windows import channels_first
from litesmith.ir import Array, Attr, DType, Operand, OptionalOperand, Shape, Work, dims, dtypes


class LinearQuantization(SameShape, OnnxOp):
    """An op for which `real = (stored - zero_point) * scale`.

    There is one scale, or one for each index of `axis`, or one for each run of `block_size` along it.
    """

    scale = Operand(1)
    zero_point = OptionalOperand(2)
    axis = Attr(1)
    block_size = Attr(0)
    output_dtype = Attr[DType | None](None)

    @property
    def is_per_tensor(self) -> bool:
        return self.scale.type.size == 1

    def verify(self) -> None:
        zero_point = self.zero_point
        if self.block_size < 0 or (zero_point is not None and dims.differ(zero_point.type.size, self.scale.type.size)):
            raise self.invalid("requires a zero point for each scale, and a block_size that is not negative")
        if self.is_per_tensor:
            return
        wanted, axis = list(self.x.shape), normal_axis(self, self.axis, self.x.rank)
        wanted[axis] = dims.ceil_div(wanted[axis], self.block_size or 1)
        if self.scale.type.shape_conflicts(tuple(wanted) if self.block_size else (wanted[axis],)):
            raise self.invalid(f"has scales {self.scale.type} that do not fit axis {axis} of {self.x.type}")

    def spread(self, parameter: Array, shape: tuple[int, ...]) -> Array:
        """Scales or zero points, shaped to broadcast against a tensor."""
        if parameter.size == 1:
            return parameter.reshape(())
        if self.block_size:
            return parameter.take(np.arange(shape[self.axis]) // self.block_size, self.axis)
        return parameter.reshape(-1, *[1] * (len(shape) - 1 - self.axis % len(shape)))

    @property
    def work(self) -> Work:
        return Work("conversion", self.result)


class QuantizeLinear(LinearQuantization, Quantizing, name="onnx.QuantizeLinear"):
    """Rounds ties to even, and saturates."""

    saturate = Attr(True)
    ignored_attrs = ("precision",)  # Nothing is computed in less than float32.

    def infer_dtype(self) -> DType:
        return (self.output_dtype or dtypes.U8) if self.zero_point is None else self.zero_point.dtype

    def evaluate(self, x: Array, scale: Array, zero_point: Array | None = None) -> Any:
        steps, dtype = widened(x) / self.spread(widened(scale), x.shape), self.result.dtype
        if not dtype.is_integer:
            return steps.clip(-LARGEST_FLOAT8[dtype], LARGEST_FLOAT8[dtype]) if self.saturate else steps
        zero = 0 if zero_point is None else self.spread(zero_point, x.shape).astype(steps.dtype)
        return (np.rint(steps) + zero).clip(*dtype.limits)


class DequantizeLinear(LinearQuantization, Dequantizing, name="onnx.DequantizeLinear"):
    def infer_dtype(self) -> DType:
        return self.output_dtype or self.scale.dtype

    def evaluate(self, x: Array, scale: Array, zero_point: Array | None = None) -> Any:
        exact = np.float32 if x.dtype.itemsize < 4 else np.float64
        steps = x.astype(exact) - (0 if zero_point is None else self.spread(zero_point.astype(exact), x.shape))
        return steps * self.spread(widened(scale), x.shape)


class DynamicQuantizeLinear(Quantizing, OnnxOp, name="onnx.DynamicQuantizeLinear"):
    """Quantizes `x` to uint8 over its own range, widened to hold zero. It also returns the scale and the zero point."""

    result_dtype = (dtypes.U8, dtypes.F32, dtypes.U8)

    def infer_shape(self) -> list[Shape | None]:
        return [self.x.type.dims, (), ()]

    def evaluate(self, x: Array) -> list[Any]:
        low, high = x.min(initial=0), x.max(initial=0)
        scale = (high - low) / 255 if high > low else x.dtype.type(1)
        zero_point = np.rint(-low / scale).clip(0, 255)
        return [(np.rint(x / scale) + zero_point).clip(0, 255), scale, zero_point]

    @property
    def work(self) -> Work:
        return Work("conversion", self.result)


class IntegerProduct(OnnxOp):
    """A product of 8-bit integers, each less its zero point."""

    x_zero_point = OptionalOperand(2)
    weights_zero_point = OptionalOperand(3)

    def infer_dtype(self) -> DType:
        return dtypes.I32


def _centred(x: Array, zero_point: Array | None, trailing_axes: int) -> Array:
    """`x` less a zero point. If that is a vector, it lies along the axis that has this many after it."""
    if zero_point is None:
        return x.astype(np.int32)
    zero = zero_point.reshape(-1, *[1] * trailing_axes) if zero_point.ndim == 1 else zero_point
    return np.asarray(x.astype(np.int32) - (zero.reshape(()) if zero.size == 1 else zero))


class MatMulInteger(IntegerProduct, name="onnx.MatMulInteger"):
    x = Operand(0)
    y = Operand(1)

    def infer_shape(self) -> Shape:
        return MatMul.infer_shape(self)  # type: ignore[arg-type]

    @property
    def work(self) -> Work:
        return Work("product", self.result, self.x.shape[-1])

    def evaluate(
        self, x: Array, y: Array, x_zero_point: Array | None = None, y_zero_point: Array | None = None
    ) -> Array:
        return matmul(_centred(x, x_zero_point, 1), _centred(y, y_zero_point, 0))


class ConvInteger(IntegerProduct, Convolution, name="onnx.ConvInteger"):
    def evaluate(
        self, x: Array, filter: Array, x_zero_point: Array | None = None, filter_zero_point: Array | None = None
    ) -> Array:
        centred = _centred(x, x_zero_point, 0), _centred(filter, filter_zero_point, filter.ndim - 1)
        return channels_first(self.convolved(*centred))
