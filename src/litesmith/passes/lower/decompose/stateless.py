"""The Philox generator in builtin ops, so that a seed gives the same numbers as in TensorFlow."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects.tf import Bitcast, BitwiseXor, RightShift
from litesmith.dialects.tf import stateless as tf
from litesmith.dialects.tf.searching import UpperBound
from litesmith.ir import DType, Unknown
from litesmith.ir.dtypes import F32, F64, I32, I64, U32, U64
from litesmith.passes.canonicalize.state.generators import NOT_PHILOX, advanced
from litesmith.passes.expression import Expr, stack
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.functions import is_finite
from litesmith.passes.lower.decompose.loops import repeat
from litesmith.passes.lower.decompose.scattering import segments
from litesmith.passes.lower.decompose.searching import top_k

_CANDIDATES = 16
"""Normal numbers drawn for each block of truncated ones. Too few of them are in range once in 4e14 blocks."""

_WEIGHT_BITS = 38
"""Probabilities are summed in fixed point, since a sum in float32 would move the bounds between many classes."""


def _philox(counters: Expr, key: Expr) -> Expr:
    """From i64 counters [n, 2] and an i64 key [2] to i32 words [n, 2, 2]. Each round works on both halves at once."""
    words = counters.retyped(Bitcast, I32)
    even, odd = words[..., 0], words[..., 1]
    for round_key in (key + np.arange(tf.ROUNDS)[:, None] * tf.KEY_STEPS).cast(I32).unpack():
        products = (_unsigned(even) * tf.MULTIPLIERS).gather([1, 0], 1)
        halves = products.retyped(Bitcast, I32)
        even, odd = halves[..., 1].op(BitwiseXor, odd).op(BitwiseXor, round_key), halves[..., 0]
    return stack([even, odd], -1)


def _unsigned(words: Expr) -> Expr:
    """i32 words as i64 from 0 to 2**32."""
    return words.retyped(Bitcast, U32).cast(I64)


def _key_and_counter(seed: Expr) -> tuple[Expr, Expr]:
    mixed = _philox(seed.cast(I64).reshape(1, 2), seed.constant(tf.SEEDING_KEY, I64)).retyped(Bitcast, I64)[0]
    return mixed[:1], mixed * (0, 1)


@RULES.rule(tf.KeyAndCounter)
def key_and_counter(op: tf.KeyAndCounter, seed: Expr) -> list[Expr]:
    results = [*(each.retyped(Bitcast, U64) for each in _key_and_counter(seed)), seed.constant(tf.PHILOX, I32)]
    return results[: len(op.results)]


class _Stream:
    """The i32 words that follow from a seed, or from a key, a counter and the algorithm."""

    def __init__(self, *state: Expr) -> None:
        if len(state) > 1 and state[2].value.scalar_int not in tf.PHILOX_ALGORITHMS:
            raise Unknown(NOT_PHILOX.reason)
        key, counter = _key_and_counter(*state) if len(state) == 1 else state[:2]
        self._key = key.retyped(Bitcast, I32).reshape(2).cast(I64)
        self._counter = counter.retyped(Bitcast, I64) if counter.dtype is U64 else counter

    def blocks(self, numbers: Expr) -> Expr:
        """The four words of each of these blocks, all in one vector."""
        return _philox(advanced(self._counter, numbers.cast(I64)), self._key).reshape(-1)

    def words(self, count: Expr) -> Expr:
        """At least `count` words: whole blocks, and one even for none, as several kernels fail on an empty tensor."""
        return self.blocks(count.count(_groups(count, 4)))


def _groups(count: Expr, width: int) -> Expr:
    return ((count + (width - 1)) // width).at_least(1)


def _top_bits(words: Expr) -> Expr:
    """The highest 32 of the 52 bits that each pair of words gives to a float64, as i64."""
    high, low = words.reshape(-1, 2).unpack(1)
    return (high % 2**20).cast(I64) * 2**12 + (low.op(RightShift, low.constant(20)) % 2**12).cast(I64)


def _uniform(words: Expr, dtype: DType) -> Expr:
    """Numbers in [0, 1) as float32, with the bits that `dtype` takes from the words."""
    if dtype is F64:
        high, low = words.reshape(-1, 2).unpack(1)
        return (((high % 2**20).cast(I64) * 2**32 + _unsigned(low)).cast(F32) * 2**-52).at_most(1 - 2**-24)
    steps = 1 << tf.FRACTION_BITS[dtype]
    return (words % steps).cast(F32) * (1 / steps)


def _normal(words: Expr, dtype: DType) -> Expr:
    first, second = _uniform(words, F64 if dtype is F64 else F32).reshape(-1, 2).unpack(1)
    radii, angles = (first.at_least(tf.LEAST_UNIFORM).log() * -2).sqrt(), second * (2 * math.pi)
    return stack([radii * angles.sin(), radii * angles.cos()], -1).reshape(-1)


def _truncated_normal(stream: _Stream, size: Expr, dtype: DType) -> Expr:
    width = 4 // tf.words_per_number(dtype)
    starts = size.count(_groups(size, width)).cast(I64) * (width * tf.RESERVED_WORDS // 4)
    words = stream.blocks((starts.expand(1) + np.arange(_CANDIDATES // width)).reshape(-1))
    candidates = _normal(words, dtype).reshape(-1, _CANDIDATES)
    _, accepted = top_k((abs(candidates) < tf.TRUNCATION).cast(I32), width)
    return candidates.gather(accepted, 1, batch_dims=1).clip(-tf.TRUNCATION, tf.TRUNCATION).reshape(-1)


def in_range(bits: Expr, low: Expr, high: Expr) -> Expr:
    """Integers from `low` to below `high`: the remainders of unsigned `bits` of the same width."""
    if low.dtype.bits < 64:
        span = high.cast(I64) - low.cast(I64)
        return (bits.cast(I64) % span.at_least(1) + low.cast(I64)).cast(low.dtype)
    return (bits % (high - low).retyped(Bitcast, U64)).retyped(Bitcast, I64) + low


@RULES.rule(tf.StatelessRandom)
def draw(op: tf.StatelessRandom, shape: Expr, *state: Expr) -> Expr:
    stream = _Stream(*(state[:-2] if op.law == "integers" else state))
    shape, dtype = shape.cast(I32), op.result.dtype
    size, width = shape.prod(0), tf.words_per_number(dtype)
    if op.law == "truncated":
        drawn = _truncated_normal(stream, size, dtype)
    elif dtype.is_float:
        drawn = (_normal if op.law == "normal" else _uniform)(stream.words(size * width), dtype)
    else:
        words = stream.words(size * width)
        bits = words.reshape(-1, 2).retyped(Bitcast, U64) if width == 2 else words.retyped(Bitcast, U32)
        drawn = in_range(bits, *state[-2:]) if op.law == "integers" else bits.retyped(Bitcast, dtype)
    return drawn[:size].reshape(*(shape[axis] for axis in range(op.result.rank))).cast(dtype)


@RULES.rule(tf.StatelessMultinomial)
def multinomial(op: tf.StatelessMultinomial, logits: Expr, count: Expr, seed: Expr) -> Expr:
    """Finds where a uniform share of a row's total weight falls among the running sums."""
    is_possible, rows = is_finite(logits), logits.dim(0)
    logits = is_possible.choose(logits, np.finfo(np.float32).min)
    weights = is_possible.choose((logits - logits.max(1, keep_dims=True)).exp() * 2.0**_WEIGHT_BITS, 0).cast(I64)
    sums = weights.cumsum(1)
    shares = _top_bits(_Stream(seed).words(rows * count * 2))[: rows * count].reshape(rows, count)
    total = _unsigned(sums[:, -1:].retyped(Bitcast, I32))
    carried = _unsigned((shares * total[..., 0]).retyped(Bitcast, I32)[..., 1])
    return sums.op(UpperBound, shares * total[..., 1] + carried).cast(op.result.dtype)


@RULES.formula(tf.StatelessShuffle)
def shuffle(x: Expr, *state: Expr) -> Expr:
    """Fisher and Yates's shuffle, with all its swaps at once.

    Step i swaps place i with its pick. It so takes the row that the last earlier step with the same pick put there, or
    else the row that was there from the start. What a step puts away is found by following the steps back that picked
    its place, with strides that double.
    """
    if not x.rank:
        return x
    count = x.dim(0).at_least(1)
    steps = x.count(count)
    picks = steps + (_unsigned(_Stream(*state).words(count)[:count]) % (count - steps).cast(I64)).cast(I32)
    suppliers = segments("max", picks.equals(steps).choose(-1, steps), picks, count)
    put_away = _roots((suppliers < 0).choose(steps, suppliers))
    sorted_picks, order = top_k(picks, count)
    is_repeat = sorted_picks.equals(sorted_picks.pad({0: (1, 0)}, -1)[:-1])
    taken = is_repeat.choose(put_away.gather(order.pad({0: (1, 0)})[:-1]), sorted_picks)
    return x.gather(segments("sum", taken, order, count)[: x.dim(0)])


def _roots(parents: Expr) -> Expr:
    """The root of each node of a forest, in which a root is its own parent."""
    count = parents.dim(0)
    if not count.value.is_known:
        return repeat(
            [count.constant(1), parents], lambda span, _: span < count, lambda _, n, up: [n * 2, up.gather(up)]
        )[1]
    for _ in range((count.value.scalar_int - 1).bit_length()):
        parents = parents.gather(parents)
    return parents
