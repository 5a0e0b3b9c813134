"""The ONNX activation functions that are more than one call of NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects.kernels import functions
from litesmith.dialects.onnx.elementwise import Binary, Unary, binary, unary
from litesmith.ir import Array, Attr


def _softplus(x: Array) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


Softplus = unary("Softplus", _softplus)
Softsign = unary("Softsign", lambda x: x / (1 + np.abs(x)))
Mish = unary("Mish", lambda x: x * np.tanh(_softplus(x)))
HardSwish = unary("HardSwish", functions.hard_swish)
PRelu: type[Binary] = binary("PRelu", lambda x, slope: np.where(x < 0, x * slope, x))


class LeakyRelu(Unary, name="onnx.LeakyRelu"):
    alpha = Attr(0.01)

    def evaluate(self, x: Array) -> Array:
        return np.where(x < 0, x * self.alpha, x)


class ThresholdedRelu(Unary, name="onnx.ThresholdedRelu"):
    alpha = Attr(1.0)

    def evaluate(self, x: Array) -> Array:
        return np.where(x > self.alpha, x, 0)


class Elu(Unary, name="onnx.Elu"):
    alpha = Attr(1.0)

    def evaluate(self, x: Array) -> Array:
        return np.where(x < 0, self.alpha * np.expm1(x), x)


class Selu(Unary, name="onnx.Selu"):
    alpha = Attr(1.67326319217681884765625)
    gamma = Attr(1.05070102214813232421875)

    def evaluate(self, x: Array) -> Any:
        return self.gamma * np.where(x < 0, self.alpha * np.expm1(x), x)


class Celu(Unary, name="onnx.Celu"):
    alpha = Attr(1.0)

    def verify(self) -> None:
        if self.alpha == 0:
            raise self.invalid("requires an alpha other than 0")

    def evaluate(self, x: Array) -> Array:
        return np.where(x < 0, self.alpha * np.expm1(x / self.alpha), x)


class Gelu(Unary, name="onnx.Gelu"):
    approximate = Attr("none", choices=("none", "tanh"))

    def evaluate(self, x: Array) -> Array:
        return functions.gelu(functions.widened(x), self.approximate == "tanh")


class Swish(Unary, name="onnx.Swish"):
    alpha = Attr(1.0)

    def evaluate(self, x: Array) -> Any:
        return x * functions.sigmoid(self.alpha * x)


class HardSigmoid(Unary, name="onnx.HardSigmoid"):
    alpha = Attr(0.2)
    beta = Attr(0.5)

    def evaluate(self, x: Array) -> Any:
        return np.clip(self.alpha * x + self.beta, 0, 1)


class Shrink(Unary, name="onnx.Shrink"):
    bias = Attr(0.0)
    lambd = Attr(0.5)

    def evaluate(self, x: Array) -> Array:
        return np.where(x < -self.lambd, x + self.bias, np.where(x > self.lambd, x - self.bias, 0))


class Affine(Unary, name="onnx.Affine"):
    """ONNX has withdrawn this op and the next, but recurrent layers still name them as activations."""

    alpha = Attr(1.0)
    beta = Attr(0.0)

    def evaluate(self, x: Array) -> Any:
        return self.alpha * x + self.beta


class ScaledTanh(Unary, name="onnx.ScaledTanh"):
    alpha = Attr(1.0)
    beta = Attr(1.0)

    def evaluate(self, x: Array) -> Any:
        return self.alpha * np.tanh(self.beta * x)
