"""Ops that draw random numbers. They evaluate to the right distribution, but not to a runtime's sequence."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common.base import ShapeFromOperand, TypedByAttr, requested_shape, shape_of_rank
from litesmith.ir import Array, Attr, Effect, Operand, Shape, dtypes


class Random(TypedByAttr):
    own_effect = Effect.READS
    dtype_attr, default_dtype = "dtype", dtypes.F32
    seed = Attr(0)
    seed2 = Attr(0)

    @property
    def generator(self) -> np.random.Generator:
        return np.random.default_rng()


class Seeded(TypedByAttr):
    """An op whose numbers follow from a seed. They are other numbers in another element type, so it keeps its own."""

    dtype_attr, default_dtype = "dtype", dtypes.F32


class RandomFill(ShapeFromOperand, Random):
    shape = Operand(0, rank=1)


class RandomUniform(RandomFill):
    def evaluate(self, shape: Array) -> Array:
        return np.asarray(self.generator.random(shape.tolist(), np.float32))


class RandomNormal(RandomFill):
    def evaluate(self, shape: Array) -> Array:
        return np.asarray(self.generator.standard_normal(shape.tolist()))


class Multinomial(Random):
    logits = Operand(0, rank=2)
    count = Operand(1)
    dtype_attr, default_dtype = "output_dtype", dtypes.I64

    def infer_shape(self) -> Shape:
        return (shape_of_rank(self.logits, 2)[0], *requested_shape(self.count))

    def evaluate(self, logits: Array, count: Array) -> Array:
        noise = self.generator.gumbel(size=(len(logits), count.item(), logits.shape[1]))
        return np.asarray((logits[:, None] + noise).argmax(-1))
