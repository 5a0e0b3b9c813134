"""The ops that TensorFlow's graph optimizer makes by fusing others."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.common import shape_of_rank
from litesmith.dialects.kernels import convolution, functions
from litesmith.dialects.kernels.products import matmul
from litesmith.ir import Array, Attr, Op, Operand, Operands, OptionalOperand, Shape, dims
from litesmith.ir.dtypes import I8

_ARGUMENT_COUNTS = {"BiasAdd": 1, "Add": 1, "FusedBatchNorm": 4}
_ACTIVATIONS: dict[str, Callable[[Array], Any]] = {
    "Identity": lambda x: x,
    "Relu": lambda x: np.maximum(x, 0),
    "Relu6": lambda x: np.clip(x, 0, 6),
    "Elu": functions.elu,
    "Tanh": np.tanh,
    "Sigmoid": functions.sigmoid,
    "GeluExact": lambda x: functions.gelu(x, approximate=False),
    "GeluApproximate": lambda x: functions.gelu(x, approximate=True),
}


class FusedContraction(Op):
    """A product of `x` and `filter`, then each of `fused_ops` in turn. Those take their operands from `arguments`."""

    x = Operand(0)
    filter = Operand(1)
    arguments = Operands(2)
    fused_ops = Attr[tuple[str, ...]](())
    epsilon = Attr(1e-4)
    leakyrelu_alpha = Attr(0.2)

    def steps(self, arguments: Sequence[Any]) -> list[tuple[str, Sequence[Any]]]:
        """Each fused op with its share of the arguments."""
        steps, taken = [], 0
        for name in self.fused_ops:
            count = _ARGUMENT_COUNTS.get(name, 0)
            steps.append((name, arguments[taken : taken + count]))
            taken += count
        return steps

    def verify_steps(self) -> None:
        for name in self.fused_ops:
            if name not in (*_ARGUMENT_COUNTS, *_ACTIVATIONS, "LeakyRelu"):
                raise self.invalid(f"has the unknown fused op '{name}'")
        wanted = sum(_ARGUMENT_COUNTS.get(name, 0) for name in self.fused_ops)
        if len(self.arguments) < wanted:
            raise self.invalid(
                f"requires {wanted} arguments for {list(self.fused_ops)}, but found {len(self.arguments)}"
            )

    def finish(self, y: Array, arguments: Sequence[Array], channel_axis: int) -> Array:
        shape = [-1 if axis == channel_axis % y.ndim else 1 for axis in range(y.ndim)]
        for name, operands in self.steps(arguments):
            if name == "FusedBatchNorm":
                scale, offset, mean, variance = (vector.reshape(shape) for vector in operands)
                y = (y - mean) * (scale / np.sqrt(variance + self.epsilon)) + offset
            elif operands:
                y = y + (operands[0].reshape(shape) if name == "BiasAdd" else operands[0])
            else:
                y = np.where(y < 0, y * self.leakyrelu_alpha, y) if name == "LeakyRelu" else _ACTIVATIONS[name](y)
        return y


class FusedMatMul(FusedContraction, name="tf._FusedMatMul"):
    transpose_a = Attr(False)
    transpose_b = Attr(False)

    def verify(self) -> None:
        self.verify_steps()

    def infer_shape(self) -> Shape:
        return shape_of_rank(self.x, 2)[self.transpose_a], shape_of_rank(self.filter, 2)[not self.transpose_b]

    def evaluate(self, x: Array, filter: Array, *arguments: Array) -> Array:
        product = matmul(x.T if self.transpose_a else x, filter.T if self.transpose_b else filter)
        return self.finish(product, arguments, -1)


class FusedConv2D(FusedContraction, tf.Filtering, name="tf._FusedConv2D"):
    """On int8 the arguments are a float bias, an int8 side input that may be empty, and the scales of the two.

    That form is `activation(conv * conv_scale + bias + side * side_scale)`, clamped and rounded half to even.
    """

    filter_format = Attr("HWIO", choices=("HWIO", "OIHW"))

    @property
    def is_int8(self) -> bool:
        return self.x.dtype is I8

    @property
    def to_hwio(self) -> tuple[int, ...]:
        return (2, 3, 1, 0) if self.filter_format == "OIHW" else (0, 1, 2, 3)

    def verify(self) -> None:
        self.verify_steps()
        if self.is_int8 and (len(self.arguments) != 4 or self.fused_ops not in (("BiasAdd",), ("BiasAdd", "Relu"))):
            raise self.invalid("requires on int8 a bias, a side input and two scales, and no activation but Relu")
        super().verify()

    def infer_shape(self) -> Shape:
        *size, _, outputs = dims.permute(shape_of_rank(self.filter, 4), self.to_hwio)
        return self.slid_shape(shape_of_rank(self.x, 4), self.window_of(size, self.dilations), outputs)

    def evaluate(self, x: Array, filter: Array, *arguments: Array) -> Array:
        is_int8 = x.dtype == np.int8
        if is_int8:  # Doubles hold these sums exactly.
            x, filter = x.astype(np.float64), filter.astype(np.float64)
        y = convolution.convolve(self.to_channels_last(x), *self.kernel_of(filter.transpose(self.to_hwio)))
        y = self.from_channels_last(y)
        if not is_int8:
            return self.finish(y, arguments, self.channel_axis)
        bias, side, conv_scale, side_scale = arguments
        y = y.astype(np.float32) * conv_scale + (bias.reshape(-1, 1, 1) if self.channels_first else bias)
        y = y + side.astype(np.float32) * side_scale if side.size else y
        return np.asarray(np.rint(np.clip(y, 0 if "Relu" in self.fused_ops else -128, 127)))


class FusedBatchNormEx(tf.FusedBatchNormV3, name="tf._FusedBatchNormEx"):
    """A batch norm, plus a side input, through an activation."""

    side = OptionalOperand(5)
    activation_mode = Attr("Identity", choices=("Identity", "Relu"))

    def evaluate(self, *operands: Array) -> list[Array]:
        y, *statistics = super().evaluate(*operands[:5])
        return [_ACTIVATIONS[self.activation_mode](sum(operands[5:], y)), *statistics]
