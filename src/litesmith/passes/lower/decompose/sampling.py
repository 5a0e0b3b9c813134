"""Stateful random ops, from the builtin for uniform numbers. They have TensorFlow's laws, but not its sequences."""

from __future__ import annotations

import math

from litesmith.dialects.common.randomness import Random
from litesmith.dialects.tf import Bitcast, randomness
from litesmith.ir.dtypes import F32, I32, U16, U32, U64
from litesmith.passes.expression import Expr, concat, stack
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.searching import top_k
from litesmith.passes.lower.decompose.special import erfinv
from litesmith.passes.lower.decompose.stateless import in_range

_PIECE = 1 << 16
"""The most integers that one float32 number chooses among evenly."""


def _uniform(op: Random, shape: Expr) -> Expr:
    return shape.op(randomness.RandomUniform, seed=op.seed, seed2=op.seed2)


@RULES.rule(randomness.RandomUniformInt)
def random_integers(op: randomness.RandomUniformInt, shape: Expr, low: Expr, high: Expr) -> Expr:
    span = high - low
    if span.value.is_known and 0 < span.value.scalar_int <= _PIECE:
        return (_uniform(op, shape) * span.cast(F32)).cast(low.dtype).at_most(span - 1) + low
    pieces = _uniform(op, concat([shape.cast(I32), shape.constant([low.dtype.bits // 16], I32)])) * _PIECE
    return in_range(pieces.cast(I32).cast(U16).retyped(Bitcast, U64 if low.dtype.bits == 64 else U32), low, high)


@RULES.rule(randomness.TruncatedNormal)
def truncated_normal(op: randomness.TruncatedNormal, shape: Expr) -> Expr:
    return (erfinv((_uniform(op, shape) * 2 - 1) * math.erf(math.sqrt(2))) * math.sqrt(2)).cast(op.result.dtype)


@RULES.rule(randomness.RandomShuffle)
def shuffle(op: randomness.RandomShuffle, x: Expr) -> Expr:
    """Sorts the rows by random keys."""
    return x.gather(top_k(_uniform(op, stack([x.dim(0)])), x.dim(0))[1]) if x.rank else x
