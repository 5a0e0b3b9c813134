"""The ops between real numbers and the integers that stand for them."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.other.quant import Cast
from litesmith.ir import (
    Array,
    Builder,
    ConstantOp,
    Dense,
    DType,
    Effect,
    Op,
    Operand,
    Quantization,
    Shape,
    Value,
    Work,
    dtypes,
)
from litesmith.ir.attributes import UNIT

DECLARED_QUANTIZATION = "litesmith.declared_quantization"
"""A module's attribute while its quantize and dequantize ops stand for integer ops of the source, and not for
simulated ones. It is "dynamic" if layers with integer weights may also round their inputs as they run, else "static".
"""


class Quantize(Cast, name="tfl.quantize"):
    """Quantizes floats, or requantizes another quantized type."""

    @property
    def is_volatile(self) -> bool:
        """Whether a pass inserted it, so that it may be removed without changing the model's meaning."""
        return "volatile" in self.attrs

    @property
    def work(self) -> Work:
        """Requantizing is a fixed-point multiplication."""
        return Work("arithmetic" if self.x.type.quant else "conversion", self.result)

    def verify(self) -> None:
        if self.results and self.result.type.quant is None and self.result.dtype.is_float:
            raise self.invalid(f"requires a quantized result, but found {self.result.type}")


class Dequantize(Cast, name="tfl.dequantize"):
    """Converts a quantized type or float16 to float32."""


class QuantizedConstant(ConstantOp, name="tfl.pseudo_qconst"):
    """A quantized constant, whose data are the stored integers."""


class NumericVerify(Op, name="tfl.NumericVerify"):
    """The difference between a quantized op's result and that of the same op in float."""

    x = Operand(0)
    reference = Operand(1)
    is_foldable = False
    own_effect = Effect.WRITES  # The debugger reads its result, so it is kept though no op uses it.

    def infer_dtype(self) -> DType:
        return self.reference.dtype

    def infer_shape(self) -> Shape | None:
        return self.reference.type.dims

    def evaluate(self, x: Array, reference: Array) -> Array:
        return np.asarray(x - reference)


def quantize(builder: Builder, x: Value, quant: Quantization, *, volatile: bool = False) -> Value:
    type = x.type.with_quant(quant)
    return builder.create(Quantize, [x], {"volatile": UNIT} if volatile else {}, types=[type]).result


def dequantize(builder: Builder, x: Value) -> Value:
    real = x.type.quant.expressed if x.type.quant else dtypes.F32
    return builder.create(Dequantize, [x], types=[x.type.with_dtype(real)]).result


def quantized_constant(builder: Builder, stored: Dense, quant: Quantization) -> Value:
    type = stored.type.with_quant(quant)
    op = QuantizedConstant((), {"value": stored}, [type], (), builder.location)
    builder.insert(op)
    return op.result
