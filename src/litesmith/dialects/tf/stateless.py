"""Random numbers that are a function of their seed: the Philox 4x32-10 generator, as TensorFlow uses it."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.common import ShapeFromOperand, TypedByAttr, named
from litesmith.ir import Array, Op, Operand, Operands, Shape, dtypes

ROUNDS = 10
MULTIPLIERS = (0xD2511F53, 0xCD9E8D57)
KEY_STEPS = (0x9E3779B9, 0xBB67AE85)
SEEDING_KEY = (0x3EC8F720, 0x02461E29)
PHILOX_ALGORITHMS = (1, 3)  # By name, and as the automatic choice on a CPU.
LEAST_UNIFORM = 1e-7  # Keeps the logarithm of Box and Muller's method finite.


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


class KeyAndCounter(Op, name="tf.StatelessRandomGetKeyCounter"):
    seed = Operand(0, rank=1)
    result_names = ("key", "counter")
    result_dtype = (dtypes.U64, dtypes.U64)

    def infer_shape(self) -> list[Shape | None]:
        return [(1,), (2,)]

    def evaluate(self, seed: Array) -> list[Array]:
        return _key_and_counter(seed)


class StatelessRandom(ShapeFromOperand, TypedByAttr):
    """A stateless random op. It takes a seed, or in its second version a key, a counter and the algorithm."""

    shape = Operand(0, rank=1)
    state = Operands(1)
    dtype_attr, default_dtype = "dtype", dtypes.F32
    is_normal: ClassVar[bool]

    def evaluate(self, shape: Array, *state: Array) -> Array:
        if self.result.dtype is not dtypes.F32 or (len(state) > 1 and state[2] not in PHILOX_ALGORITHMS):
            raise NotImplementedError("only float32 numbers from Philox have a NumPy meaning")
        (key, counter), size = _key_and_counter(*state) if len(state) == 1 else state[:2], int(shape.prod())
        counters = counter[:2] + np.arange(-(-size // 4), dtype=np.uint64)[:, None] * np.array([1, 0], np.uint64)
        drawn = _philox(counters.view(np.uint32), key.view(np.uint32)) % 2**23 / 2**23
        if self.is_normal:
            radii, angles = np.sqrt(-2 * np.log(np.maximum(drawn[:, ::2], LEAST_UNIFORM))), 2 * np.pi * drawn[:, 1::2]
            drawn = np.stack([radii * np.sin(angles), radii * np.cos(angles)], -1)
        return np.asarray(drawn.ravel()[:size].reshape(shape.tolist()))


for _version in ("", "V2"):
    named(f"tf.StatelessRandomUniform{_version}", StatelessRandom, is_normal=False)
    named(f"tf.StatelessRandomNormal{_version}", StatelessRandom, is_normal=True)
