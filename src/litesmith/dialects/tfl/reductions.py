"""The tfl ops that combine elements along axes: reductions, scans, searches, norms and transforms."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import (
    named,
    searching,
    sequences,
    spectra,
)
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tfl.activation import Fusable
from litesmith.ir import Array, Attr, Op, Operand, Shape, dims

Prod = named("tfl.reduce_prod", common.Prod)
Max = named("tfl.reduce_max", common.Max)
Min = named("tfl.reduce_min", common.Min)
AllOf = named("tfl.reduce_all", common.AllOf)
AnyOf = named("tfl.reduce_any", common.AnyOf)
Sum = named("tfl.sum", common.Sum)
Mean = named("tfl.mean", common.Mean)
ArgMax = named("tfl.arg_max", common.ArgMax)
ArgMin = named("tfl.arg_min", common.ArgMin)
Cumsum = named("tfl.cumsum", common.Cumsum)
Softmax = named("tfl.softmax", common.Softmax)
LogSoftmax = named("tfl.log_softmax", common.LogSoftmax)
BatchMatMul = named("tfl.batch_matmul", common.BatchMatMul, asymmetric_quantize_inputs=Attr(False))

TopK = named("tfl.topk_v2", searching.TopK)
Where = named("tfl.where", searching.Where)
Unique = named("tfl.unique", searching.Unique)
Bucketize = named("tfl.bucketize", searching.Bucketize)
Rfft2D = named("tfl.rfft2d", spectra.Rfft, axes=2)
LocalResponseNormalization = named(
    "tfl.local_response_normalization", sequences.LocalResponseNormalization, radius=Attr(spelling="i32")
)


class L2Normalization(Fusable, common.AlongLastAxis, name="tfl.l2_normalization"):
    def evaluate(self, x: Array) -> Array:
        return self.activate(x / np.maximum(np.sqrt((x * x).sum(-1, keepdims=True)), 1e-6))


class ReduceWindow(Op, name="tfl.reduce_window"):
    x = Operand(0)
    initial = Operand(1)
    window_shape = Operand(2, rank=1)
    strides = Operand(3, rank=1)
    dilations = Operand(4, rank=1)
    reduce_function = Attr[str](choices=("ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY"))

    def infer_shape(self) -> Shape:
        return Window(self.window_shape.ints, self.strides.ints, self.dilations.ints, "VALID").output(self.x.shape)

    def evaluate(self, x: Array, initial: Array, size: Array, strides: Array, dilations: Array) -> Array:
        ufuncs = {"MUL": "multiply", "ALL": "logical_and", "ANY": "logical_or"}
        combine = getattr(np, ufuncs.get(self.reduce_function, self.reduce_function.lower()))
        window = Window(tuple(size.tolist()), tuple(strides.tolist()), tuple(dilations.tolist()), "VALID")
        total = np.full(list(map(dims.static, window.output(x.shape))), initial)
        for _, part in window.taps(total.shape):
            total = combine(total, x[part[1:]])
        return total
