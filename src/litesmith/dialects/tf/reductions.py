"""The tf reductions and scans."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common
from litesmith.dialects.common import (
    Reduction,
    ScalarResult,
    Scan,
    named,
)
from litesmith.ir import Array, Operand

Sum = named("tf.Sum", common.Sum)
Prod = named("tf.Prod", common.Prod)
Mean = named("tf.Mean", common.Mean)
Max = named("tf.Max", common.Max)
Min = named("tf.Min", common.Min)
ArgMax = named("tf.ArgMax", common.ArgMax)
ArgMin = named("tf.ArgMin", common.ArgMin)
Cumsum = named("tf.Cumsum", common.Cumsum)
Softmax = named("tf.Softmax", common.Softmax)
LogSoftmax = named("tf.LogSoftmax", common.LogSoftmax)
AllOf = named("tf.All", common.AllOf)
AnyOf = named("tf.Any", common.AnyOf)

Cumprod = named("tf.Cumprod", Scan, combine=np.multiply)
CumulativeLogsumexp = named("tf.CumulativeLogsumexp", Scan, combine=np.logaddexp)


class EuclideanNorm(Reduction, name="tf.EuclideanNorm"):
    always_changes_elements = True  # It takes the absolute value.

    def reduce(self, x: Array, axes: tuple[int, ...]) -> Array:
        return np.asarray(np.sqrt(np.square(np.abs(x)).sum(axes, np.float64, keepdims=self.keep_dims)))


class L2Loss(ScalarResult, name="tf.L2Loss"):
    x = Operand(0)

    def evaluate(self, x: Array) -> Array:
        return np.asarray(np.square(x).sum(dtype=np.float64) / 2)
