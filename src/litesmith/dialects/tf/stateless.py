"""Random numbers that are a function of their seed: the Philox 4x32-10 generator, as TensorFlow uses it on a CPU."""

from __future__ import annotations

from typing import ClassVar, Literal, TypeAlias

import numpy as np

from litesmith.dialects.common import (
    SameShape,
    ScalarResult,
    ShapeFromOperand,
    TypedByAttr,
    named,
    requested_shape,
    shape_of_rank,
)
from litesmith.dialects.common.randomness import Seeded
from litesmith.ir import Array, DType, Op, Operand, Operands, Shape, dtypes

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
SEEDING_KEY = (0x3EC8F720, 0x02461E29)
PHILOX = 1
PHILOX_ALGORITHMS = (PHILOX, 3)  # By name, and as the automatic choice on a CPU.
LEAST_UNIFORM = 1e-7  # Keeps the logarithm of Box and Muller's method finite.
TRUNCATION = 2
RESERVED_WORDS = 256  # For each number of a law that rejects some draws.
FRACTION_BITS = {dtypes.BF16: 7, dtypes.F16: 10, dtypes.F32: 23, dtypes.F64: 52}

Law: TypeAlias = Literal["uniform", "normal", "truncated", "bits", "integers"]


def words_per_number(dtype: DType) -> int:
    return 2 if dtype.bits == 64 else 1


def _philox(counters: Array, key: Array) -> Array:
    """Maps each block of four uint32 counters to four random uint32 words."""
    a, b, c, d = counters.astype(np.uint64).T
    for step in range(ROUNDS):
        first, second = ((int(word) + step * by) % 2**32 for word, by in zip(key, KEY_STEPS, strict=True))
        left, right = a * MULTIPLIERS[0], c * MULTIPLIERS[1]
        a, b, c, d = right >> 32 ^ b ^ first, right % 2**32, left >> 32 ^ d ^ second, left % 2**32
    return np.stack([a, b, c, d], -1).astype(np.uint32)


def _key_and_counter(seed: Array) -> list[Array]:
    mixed = _philox(seed.astype(np.int64).view(np.uint32)[None], np.array(SEEDING_KEY)).view(np.uint64)[0]
    return [mixed[:1], np.array([0, mixed[1]], np.uint64)]


def advanced(counter: Array, steps: Array) -> Array:
    """A 128-bit counter, as its low and its high uint64, after each of these numbers of steps."""
    low = counter[:1] + steps.astype(np.uint64)
    return np.stack([low, counter[1:2] + (low < counter[:1])], -1)


class _Stream:
    """The words that follow from a seed, or from a key, a counter and the algorithm."""

    def __init__(self, *state: Array) -> None:
        if len(state) > 1 and state[2] not in PHILOX_ALGORITHMS:
            raise NotImplementedError("only the Philox generator has a NumPy meaning")
        self._key, self._counter = _key_and_counter(*state) if len(state) == 1 else state[:2]

    def blocks(self, numbers: Array) -> Array:
        return _philox(advanced(self._counter, numbers).view(np.uint32), self._key.view(np.uint32))

    def words(self, count: int) -> Array:
        return self.blocks(np.arange(-(-count // 4))).ravel()[:count]


def _uniform(words: Array, dtype: DType) -> Array:
    """A float64 in [0, 1) from the low bits of each word, or for float64 of each pair, whose first is the higher."""
    bits: Array = words.astype(np.uint64)
    if dtype is dtypes.F64:
        bits = bits[..., ::2] << 32 | bits[..., 1::2]
    return np.asarray(bits % 2 ** FRACTION_BITS[dtype] / 2 ** FRACTION_BITS[dtype])


def _normal(words: Array, dtype: DType) -> Array:
    """Box and Muller's method, on each pair of uniform numbers along the last axis."""
    drawn = _uniform(words, dtype if dtype is dtypes.F64 else dtypes.F32)
    radii, angles = np.sqrt(-2 * np.log(np.maximum(drawn[..., ::2], LEAST_UNIFORM))), 2 * np.pi * drawn[..., 1::2]
    return np.stack([radii * np.sin(angles), radii * np.cos(angles)], -1).reshape(drawn.shape)


def _truncated_normal(stream: _Stream, size: int, dtype: DType) -> Array:
    """Fills each block's worth of numbers from a stretch of the stream of its own, with the first that are in range."""
    width = 4 // words_per_number(dtype)
    starts = np.arange(-(-size // width)) * (width * RESERVED_WORDS // 4)
    drawn, turn = np.zeros((len(starts), width)) + np.inf, 0
    while not (abs(drawn) < TRUNCATION).all():
        drawn, turn = np.concatenate([drawn, _normal(stream.blocks(starts + turn), dtype)], 1), turn + 1
        drawn = np.take_along_axis(drawn, np.argsort(abs(drawn) >= TRUNCATION, kind="stable")[:, :width], 1)
    return drawn


class KeyAndCounter(Op, name="tf.StatelessRandomGetKeyCounter"):
    seed = Operand(0, rank=1)
    result_names: ClassVar[tuple[str, ...]] = ("key", "counter")
    result_dtype: ClassVar[tuple[DType, ...]] = (dtypes.U64, dtypes.U64)

    def infer_shape(self) -> list[Shape | None]:
        shapes: list[Shape | None] = [(1,), (2,), ()]
        return shapes[: len(self.result_names)]

    def evaluate(self, seed: Array) -> list[Array]:
        return [*_key_and_counter(seed), np.array(PHILOX)][: len(self.result_names)]


class KeyCounterAndAlgorithm(KeyAndCounter, name="tf.StatelessRandomGetKeyCounterAlg"):
    result_names = ("key", "counter", "alg")
    result_dtype = (dtypes.U64, dtypes.U64, dtypes.I32)


class Algorithm(ScalarResult, name="tf.StatelessRandomGetAlg"):
    result_dtype = dtypes.I32

    def evaluate(self) -> Array:
        return np.array(PHILOX)


class StatelessRandom(ShapeFromOperand, Seeded):
    """A stateless random op. It takes a seed, or in its second version a key, a counter and the algorithm.

    The law "integers" then takes the least integer and the one past the greatest.
    """

    shape = Operand(0, rank=1)
    state = Operands(1)
    law: ClassVar[Law]

    def evaluate(self, shape: Array, *state: Array) -> Array:
        stream = _Stream(*(state[:-2] if self.law == "integers" else state))
        dtype, size = self.result.dtype, int(shape.prod())
        if self.law == "truncated":
            return _truncated_normal(stream, size, dtype).ravel()[:size].reshape(shape.tolist())
        words = stream.words((size + size % 2) * words_per_number(dtype))
        if dtype.is_float:
            drawn = (_normal if self.law == "normal" else _uniform)(words, dtype)
        else:
            drawn = words.view(f"u{dtype.bits // 8}")
        if self.law == "integers" and size:
            low, high = state[-2:]
            if low >= high:
                raise ValueError(f"no integer is at least {low} and less than {high}")
            drawn = drawn % (high.item() - low.item()) + low.astype(drawn.dtype)
        return np.asarray(drawn[:size].reshape(shape.tolist()))


_LAWS: dict[str, Law] = {
    "RandomUniform": "uniform",
    "RandomNormal": "normal",
    "TruncatedNormal": "truncated",
    "RandomUniformFullInt": "bits",
    "RandomUniformInt": "integers",
}
for _name, _law in _LAWS.items():
    for _version in ("", "V2"):
        named(f"tf.Stateless{_name}{_version}", StatelessRandom, law=_law)


class StatelessMultinomial(TypedByAttr, name="tf.StatelessMultinomial"):
    """Draws classes as TensorFlow does on one thread. On more, its rows after the first depend on their number."""

    logits = Operand(0, rank=2)
    count = Operand(1)
    seed = Operand(2, rank=1)
    dtype_attr, default_dtype = "output_dtype", dtypes.I64

    def infer_shape(self) -> Shape:
        return (shape_of_rank(self.logits, 2)[0], *requested_shape(self.count))

    def evaluate(self, logits: Array, count: Array, seed: Array) -> Array:
        logits = np.where(np.isfinite(logits), logits.astype(np.float64), -np.inf)
        totals = np.nan_to_num(np.exp(logits - logits.max(1, keepdims=True))).cumsum(1)
        shares = _uniform(_Stream(seed).words(2 * len(logits) * count.item()), dtypes.F64)
        shares = shares.reshape(len(logits), count.item())
        drawn = [np.searchsorted(row, share * row[-1], "right") for row, share in zip(totals, shares, strict=True)]
        return np.reshape(drawn, shares.shape)


class StatelessShuffle(SameShape, name="tf.StatelessShuffle"):
    """Fisher and Yates's shuffle of the rows. It takes a key, a counter and the algorithm."""

    state = Operands(1)
    data_slice = slice(1)

    def evaluate(self, x: Array, *state: Array) -> Array:
        if not x.ndim:
            return x
        order = list(range(len(x)))
        for place, word in enumerate(_Stream(*state).words(len(x)).tolist()):
            other = place + word % (len(x) - place)
            order[place], order[other] = order[other], order[place]
        return x[order]
