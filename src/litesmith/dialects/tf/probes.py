"""The ops that measure a model: for calibration, and for the quantization debugger."""

from __future__ import annotations

import math

import numpy as np

from litesmith.ir import Array, Attr, Effect, Op, Operand, Shape, dtypes


class CustomAggregator(Op, name="tf.CustomAggregator"):
    """Passes `x` on, with its extremes and its histogram. `min` and `max` are the range that calibration chose."""

    x = Operand(0)
    id = Attr[str]()
    calibration_method = Attr(0, spelling="i32")
    num_bins = Attr(0, spelling="i32")
    min_percentile = Attr(0.0)
    max_percentile = Attr(0.0)
    min = Attr[float | None](None)
    max = Attr[float | None](None)
    is_foldable = False
    result_dtype = (dtypes.F32, dtypes.F32, dtypes.F32, dtypes.I64)

    def infer_shape(self) -> list[Shape | None]:
        return [self.x.type.dims, (), (), (self.num_bins,)]

    def evaluate(self, x: Array) -> list[Array]:
        low, high = (x.min(), x.max()) if x.size else (np.float32(0), np.float32(0))
        indices = np.zeros(x.size if self.num_bins else 0, np.intp)
        if self.num_bins and 0 < high - low < np.inf:
            width = 2.0 ** math.ceil(math.log2((high - low) / self.num_bins))
            indices = (np.floor(x.ravel() / width) - np.floor(low / width)).clip(0, self.num_bins - 1).astype(np.intp)
        return [x, np.asarray(low), np.asarray(high), np.bincount(indices, minlength=self.num_bins)]


class DumpTensor(Op, name="tf.DumpTensor"):
    """Appends `x` to a file in TensorFlow. The interpreter writes nothing, since a model must not name files."""

    x = Operand(0)
    log_dir_path = Attr[str]()
    file_name = Attr[str]()
    enabled = Attr(True)
    func_name = Attr("")
    node_name = Attr("")
    own_effect = Effect.WRITES
    result_dtype = ()

    def evaluate(self, x: Array) -> list[Array]:
        return []
