"""TensorFlow's legacy quantized tensors: integers that are passed along with their real minimum and maximum."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import SameShape, TypedByAttr
from litesmith.ir import Array, Attr, Operand, dtypes


class Dequantize(SameShape, TypedByAttr, name="tf.Dequantize"):
    low = Operand(1)
    high = Operand(2)
    mode = Attr("MIN_COMBINED", choices=("MIN_COMBINED", "MIN_FIRST", "SCALED"))
    narrow_range = Attr(False)
    axis = Attr(-1)  # Here -1 means one range for the whole tensor.
    dtype_attr, default_dtype = "dtype", dtypes.F32

    def evaluate(self, x: Array, low: Array, high: Array) -> Array:
        if self.axis >= 0:
            low, high = (each.reshape(-1, *[1] * (x.ndim - 1 - self.axis)) for each in (low, high))
        least, greatest = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
        if self.mode == "SCALED":
            return np.asarray(x * np.maximum(high / greatest, low / (least + self.narrow_range) if least else -np.inf))
        step = (high - low) / (greatest - least)
        if self.mode == "MIN_FIRST":  # It moves the range so that zero is exact.
            low = np.where(step == 0, low, np.trunc(low / step + np.copysign(0.5, low)) * step)
        return np.asarray((x.astype(np.float64) - least) * step + low)
