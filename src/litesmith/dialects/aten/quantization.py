"""The ops between real numbers and integers that PT2E quantization puts around each layer."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.aten.base import shared
from litesmith.dialects.onnx import quantization
from litesmith.ir import Array, Attr, Op, Operand, Shape, dtypes

Quantize = shared("quantize", quantization.QuantizeLinear)
Dequantize = shared("dequantize", quantization.DequantizeLinear)


class ChooseQparams(Op, name="aten.choose_qparams"):
    """The scale and the zero point that spread the range of `x`, widened to hold zero, over these integers."""

    x = Operand(0)
    quant_min = Attr[int]()
    quant_max = Attr[int]()
    eps = Attr[float]()
    result_dtype = (dtypes.F32, dtypes.I32)

    def infer_shape(self) -> Shape:
        return (1,)

    def evaluate(self, x: Array) -> list[Array]:
        low, high = x.min(initial=0).reshape(1), x.max(initial=0).reshape(1)
        scale = np.maximum((high - low) / (self.quant_max - self.quant_min), self.eps)
        return [scale, (self.quant_min - np.rint(low / scale)).clip(self.quant_min, self.quant_max)]
