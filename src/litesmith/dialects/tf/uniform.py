"""The uniform quantized ops. A quantized tensor `p` comes with operands for its scales and its zero points, and with
the attributes `p_quantization_axis`, `p_quantization_min_val` and `p_quantization_max_val`.
"""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.common import TypedByAttr, broadcast_shapes
from litesmith.dialects.kernels.general_products import ConvolutionAxes, DotAxes, GeneralConvolution
from litesmith.ir import Array, Attr, DType, Op, Operand, Quantization, Shape, Value, dtypes

_PLAIN = {dtypes.QINT8: dtypes.I8, dtypes.QUINT8: dtypes.U8, dtypes.QINT32: dtypes.I32}


def parameter_attrs(prefix: str, storage: DType, axis: int | None) -> dict[str, int]:
    least, most = storage.limits
    values = {"axis": -1 if axis is None else axis, "min_val": least, "max_val": most}
    return {f"{prefix}quantization_{name}": value for name, value in values.items()}


class UniformOp(TypedByAttr):
    dtype_attr = "Tout"
    is_foldable = False  # Weights have to stay in their narrow type.
    parameters: ClassVar[dict[str, int]]
    """For each prefix, the position of the scales. The zero points follow them."""

    def quantization(self, prefix: str, value: Value) -> Quantization:
        """The type that `value`, an operand or a result, stands for. Raises `Unknown` unless that is constant."""
        scales, zero_points = (v.array.ravel().tolist() for v in self.operands[self.parameters[prefix] :][:2])
        storage, axis = _PLAIN[value.dtype], self._axis(prefix)
        narrowed = None if self._limits(prefix) == storage.limits else self._limits(prefix)
        return Quantization(storage, tuple(scales), tuple(zero_points), axis, narrowed)

    def steps(self, prefix: str, stored: Array, operands: tuple[Array, ...]) -> Array:
        """Returns the stored integers minus their zero point."""
        return np.asarray(stored.astype(np.float64) - self._spread(prefix, operands, 1, stored.ndim))

    def real(self, prefix: str, stored: Array, operands: tuple[Array, ...]) -> Array:
        return np.asarray(self.steps(prefix, stored, operands) * self._spread(prefix, operands, 0, stored.ndim))

    def stored(self, prefix: str, real: Array, operands: tuple[Array, ...]) -> Array:
        """Quantizes real numbers, rounding halves up."""
        scale, zero_point = (self._spread(prefix, operands, part, real.ndim) for part in (0, 1))
        steps = np.floor(real * (1 / scale.astype(real.dtype)) + 0.5).astype(np.float64)
        return np.asarray(np.clip(steps + zero_point, *self._limits(prefix)))

    def _spread(self, prefix: str, operands: tuple[Array, ...], part: int, rank: int) -> Array:
        vector, axis = operands[self.parameters[prefix] + part], self._axis(prefix)
        return vector if axis is None else vector.reshape(-1, *[1] * (rank - 1 - axis))

    def _axis(self, prefix: str) -> int | None:
        axis = self.attrs.get(f"{prefix}quantization_axis", -1)
        return None if axis < 0 else axis

    def _limits(self, prefix: str) -> tuple[int, int]:
        return self.attrs[f"{prefix}quantization_min_val"], self.attrs[f"{prefix}quantization_max_val"]

    def verify(self) -> None:
        for name in (f"{prefix}quantization_{end}_val" for prefix in self.parameters for end in ("min", "max")):
            if name not in self.attrs:
                raise self.invalid(f"requires attribute '{name}'")
        if len(self.operands) != max(self.parameters.values()) + 2:
            raise self.invalid("requires scales and zero points for each quantized tensor")

    def infer_shape(self) -> Shape | None:
        return self.operands[0].type.dims


class UniformQuantize(UniformOp, name="tf.UniformQuantize"):
    parameters: ClassVar = {"": 1}

    def evaluate(self, *operands: Array) -> Array:
        return self.stored("", operands[0], operands)


class UniformDequantize(UniformOp, name="tf.UniformDequantize"):
    parameters: ClassVar = {"": 1}

    def evaluate(self, *operands: Array) -> Array:
        return self.real("", operands[0], operands)


class UniformRequantize(UniformOp, name="tf.UniformRequantize"):
    parameters: ClassVar = {"input_": 1, "output_": 3}

    def evaluate(self, *operands: Array) -> Array:
        return self.stored("output_", self.real("input_", operands[0], operands), operands)


class UniformQuantizedAdd(UniformOp, name="tf.UniformQuantizedAdd"):
    """Each side is rounded to the result's steps before they are added."""

    parameters: ClassVar = {"lhs_": 2, "rhs_": 4, "output_": 6}
    dtype_attr = "T"

    def infer_shape(self) -> Shape:
        return broadcast_shapes(self, [value.shape for value in self.operands[:2]])

    def evaluate(self, *operands: Array) -> Array:
        sides = np.broadcast_arrays(self.real("lhs_", operands[0], operands), self.real("rhs_", operands[1], operands))
        left, right = (self.stored("output_", side, operands) for side in sides)
        return np.asarray(np.clip(left + self.steps("output_", right, operands), *self._limits("output_")))


class UniformQuantizedClipByValue(UniformOp, name="tf.UniformQuantizedClipByValue"):
    parameters: ClassVar = {"": 3}
    dtype_attr = "T"

    def evaluate(self, *operands: Array) -> Array:
        x, axis = operands[0], self._axis("")
        low, high = (end if axis is None else end.reshape(-1, *[1] * (x.ndim - 1 - axis)) for end in operands[1:3])
        return np.asarray(np.clip(x, low, high))


class QuantizedContraction(Op):
    """The shape rule and the evaluation of a dot or a convolution of the first two operands."""

    lhs = Operand(0)
    rhs = Operand(1)

    @property
    def geometry(self) -> DotAxes | GeneralConvolution:
        raise NotImplementedError

    @property
    def batch_axis(self) -> int:
        return 0

    def infer_shape(self) -> Shape:
        return self.geometry.shape(self.lhs.shape, self.rhs.shape)


class Dot(QuantizedContraction):
    lhs = Operand(0, rank=2)
    rhs = Operand(1, rank=2)

    @property
    def geometry(self) -> DotAxes:
        return DotAxes((1,), (0,))


class Convolution(QuantizedContraction):
    window_strides = Attr[tuple[int, ...]](())
    padding = Attr[str](choices=("SAME", "VALID", "EXPLICIT"))
    explicit_padding = Attr[tuple[int, ...]](())
    lhs_dilation = Attr[tuple[int, ...]](())
    rhs_dilation = Attr[tuple[int, ...]](())
    batch_group_count = Attr(1, choices=(1,), what="batch group")
    feature_group_count = Attr(1)
    dimension_numbers = Attr[str | bytes]("")

    @property
    def geometry(self) -> GeneralConvolution:
        from litesmith.dialects.nodedef.axes import decode_axes  # Needs protobuf, which is slow to import.

        if self.dimension_numbers:
            axes = decode_axes(ConvolutionAxes, "UniformConvolutionDimensions", self.dimension_numbers)
        else:  # NCHW by OIHW.
            spatial = tuple(range(2, len(self.window_strides) + 2 if self.window_strides else self.rhs.rank))
            axes = ConvolutionAxes(0, 1, spatial, 1, 0, spatial, 0, 1, spatial)
        ones = (1,) * len(axes.input_spatial)
        pads = tuple(zip(self.explicit_padding[::2], self.explicit_padding[1::2], strict=False))
        padding = pads if self.padding == "EXPLICIT" else self.padding
        return GeneralConvolution(
            axes, self.window_strides or ones, padding, self.lhs_dilation or ones, self.rhs_dilation or ones
        )

    @property
    def batch_axis(self) -> int:
        return self.geometry.axes.input_batch


class QuantizedProduct(QuantizedContraction, UniformOp):
    lhs_scales = Operand(2)
    lhs_zero_points = Operand(3)
    rhs_scales = Operand(4)
    rhs_zero_points = Operand(5)
    output_scales = Operand(6)
    output_zero_points = Operand(7)
    parameters: ClassVar = {"lhs_": 2, "rhs_": 4, "output_": 6}

    def evaluate(self, *operands: Array) -> Array:
        product = self.geometry.multiply(
            self.real("lhs_", operands[0], operands), self.real("rhs_", operands[1], operands)
        )
        return self.stored("output_", product, operands)


class HybridProduct(QuantizedContraction, UniformOp):
    """A product of floats and quantized weights. As in TensorFlow, each batch item is first quantized to 8 bits."""

    rhs_scales = Operand(2)
    rhs_zero_points = Operand(3)
    parameters: ClassVar = {"rhs_": 2}

    def evaluate(self, *operands: Array) -> Array:
        x = operands[0].astype(np.float64)
        others = tuple(axis for axis in range(x.ndim) if axis != self.batch_axis)
        low, high = x.min(others, keepdims=True, initial=0), x.max(others, keepdims=True, initial=0)
        scale = np.where(high > low, (high - low) / 255, 1)
        zero = np.rint(-low / scale)
        rounded = np.clip(np.floor(x / scale + 0.5), -zero, 255 - zero) * scale
        return self.geometry.multiply(rounded, self.real("rhs_", operands[1], operands))


class UniformQuantizedDot(Dot, QuantizedProduct, name="tf.UniformQuantizedDot"):
    pass


class UniformQuantizedDotHybrid(Dot, HybridProduct, name="tf.UniformQuantizedDotHybrid"):
    pass


class UniformQuantizedConvolution(Convolution, QuantizedProduct, name="tf.UniformQuantizedConvolution"):
    pass


class UniformQuantizedConvolutionHybrid(Convolution, HybridProduct, name="tf.UniformQuantizedConvolutionHybrid"):
    pass
