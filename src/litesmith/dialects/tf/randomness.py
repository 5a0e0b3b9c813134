"""The stateful tf ops that draw random numbers."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import (
    SameShape,
    named,
    randomness,
)
from litesmith.ir import Array, DType, Operand

RandomUniform = named("tf.RandomUniform", randomness.RandomUniform)
RandomStandardNormal = named("tf.RandomStandardNormal", randomness.RandomNormal)
Multinomial = named("tf.Multinomial", randomness.Multinomial)


class RandomUniformInt(randomness.RandomFill, name="tf.RandomUniformInt"):
    low = Operand(1)
    high = Operand(2)

    def infer_dtype(self) -> DType:
        return self.low.dtype

    def evaluate(self, shape: Array, low: Array, high: Array) -> Array:
        return self.generator.integers(low, high, shape.tolist())


class TruncatedNormal(randomness.RandomFill, name="tf.TruncatedNormal"):
    def evaluate(self, shape: Array) -> Array:
        drawn = np.asarray(self.generator.standard_normal(shape.tolist()))
        while (outside := np.abs(drawn) > 2).any():
            drawn[outside] = self.generator.standard_normal(outside.sum())
        return drawn


class RandomShuffle(SameShape, randomness.Random, name="tf.RandomShuffle"):
    def infer_dtype(self) -> DType:
        return self.x.dtype

    def evaluate(self, x: Array) -> Array:
        return self.generator.permutation(x) if x.ndim else x
