"""The Philox generator in builtin ops, so that a seed gives exactly the same numbers as in TensorFlow."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects.tf import elementwise
from litesmith.dialects.tf import stateless as tf
from litesmith.ir import Skip
from litesmith.ir.dtypes import F32, I32, I64, U32, U64
from litesmith.passes.expression import Expr, stack
from litesmith.passes.lower.decompose import RULES


def _philox(counters: Expr, key: Expr) -> Expr:
    """From i64 counters [n, 2] and an i64 key [2] to i32 words [n, 2, 2]. Each round works on both halves at once."""
    words = counters.retyped(elementwise.Bitcast, I32)
    even, odd = words[..., 0], words[..., 1]
    for round_key in (key + np.arange(tf.ROUNDS)[:, None] * tf.KEY_STEPS).cast(I32).unpack():
        products = (even.retyped(elementwise.Bitcast, U32).cast(I64) * tf.MULTIPLIERS).gather([1, 0], 1)
        halves = products.retyped(elementwise.Bitcast, I32)
        even, odd = halves[..., 1].op(elementwise.BitwiseXor, odd).op(elementwise.BitwiseXor, round_key), halves[..., 0]
    return stack([even, odd], -1)


@RULES.formula(tf.KeyAndCounter)
def key_and_counter(seed: Expr) -> list[Expr]:
    mixed = _philox(seed.cast(I64).expand(0), seed.constant(tf.SEEDING_KEY, I64)).retyped(elementwise.Bitcast, I64)[0]
    return [each.retyped(elementwise.Bitcast, U64) for each in (mixed[:1], mixed * (0, 1))]


@RULES.rule(tf.StatelessRandom)
def draw(op: tf.StatelessRandom, shape: Expr, *state: Expr) -> Expr | Skip:
    if op.result.dtype is not F32 or (len(state) > 1 and state[2].value.scalar_int not in tf.PHILOX_ALGORITHMS):
        return Skip("only float32 numbers from the Philox generator are lowered")
    key, counter = key_and_counter(*state) if len(state) == 1 else state[:2]
    shape = shape.cast(I32)
    size = shape.prod(0)
    counters = counter.retyped(elementwise.Bitcast, I64)[:2] + shape.count((size + 3) // 4).cast(I64).expand(1) * (1, 0)
    drawn = (_philox(counters, key.retyped(elementwise.Bitcast, I32).reshape(2).cast(I64)) % 2**23).cast(F32) * 2**-23
    if op.is_normal:
        radii, angles = (drawn[..., 0].at_least(tf.LEAST_UNIFORM).log() * -2).sqrt(), drawn[..., 1] * (2 * math.pi)
        drawn = stack([radii * angles.sin(), radii * angles.cos()], -1)
    return drawn.reshape(-1)[:size].reshape(*shape.unpack())
