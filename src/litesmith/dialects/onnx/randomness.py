"""The ONNX ops that draw random numbers. ONNX fixes their distributions, but not their sequences."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import SameShape, named, randomness, shape_of_rank
from litesmith.dialects.onnx.base import OnnxOp
from litesmith.formats.limits import check_shape
from litesmith.ir import Array, Attr, DType, Operand, Shape, dtypes


class Random(randomness.Random, OnnxOp):
    """Without a `dtype` the result has its operand's element type, or else float32."""

    dtype = Attr[DType | None](None)
    seed = Attr[float | None](None)  # type: ignore[assignment]

    def infer_dtype(self) -> DType:
        return self.dtype or (self.operands[0].dtype if self.operands else dtypes.F32)

    def draw(self, shape: tuple[int, ...]) -> Array:
        raise NotImplementedError


class Uniform(Random):
    low = Attr(0.0)
    high = Attr(1.0)

    def draw(self, shape: tuple[int, ...]) -> Array:
        return np.asarray(self.low + (self.high - self.low) * self.generator.random(shape, np.float32))


class Normal(Random):
    mean = Attr(0.0)
    scale = Attr(1.0)

    def draw(self, shape: tuple[int, ...]) -> Array:
        return np.asarray(self.mean + self.scale * self.generator.standard_normal(shape))


class OfShape(Random):
    shape = Attr[tuple[int, ...]]()

    def infer_shape(self) -> Shape:
        check_shape(self.shape, "a random tensor")
        return self.shape

    def evaluate(self) -> Array:
        return self.draw(self.shape)


class Like(SameShape, Random):
    def evaluate(self, x: Array) -> Array:
        return self.draw(x.shape)


RandomUniform = named("onnx.RandomUniform", Uniform, OfShape)
RandomNormal = named("onnx.RandomNormal", Normal, OfShape)
RandomUniformLike = named("onnx.RandomUniformLike", Uniform, Like)
RandomNormalLike = named("onnx.RandomNormalLike", Normal, Like)


class Bernoulli(SameShape, Random, name="onnx.Bernoulli"):
    def evaluate(self, x: Array) -> Array:
        return np.asarray(self.generator.random(x.shape) < x)


class Multinomial(Random, name="onnx.Multinomial"):
    logits = Operand(0, rank=2)
    sample_size = Attr(1)

    def infer_dtype(self) -> DType:
        return self.dtype or dtypes.I32

    def infer_shape(self) -> Shape:
        check_shape([self.sample_size], "a random tensor")
        return shape_of_rank(self.logits, 2)[0], self.sample_size

    def evaluate(self, logits: Array) -> Array:
        return randomness.Multinomial().evaluate(logits, np.array(self.sample_size))
