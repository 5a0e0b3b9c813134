"""The ops of `tf.random.Generator`, whose variable holds a Philox counter in two int64 and the key in a third."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.common import ShapeFromOperand, named
from litesmith.dialects.common.randomness import Seeded
from litesmith.dialects.common.state import Cell, Write
from litesmith.dialects.tf.stateless import PHILOX_ALGORITHMS, RESERVED_WORDS, advanced
from litesmith.ir import Array, Effect, Op, Operand, Operands, Shape, dtypes, op_class

STATE_SIZE = 3


def _read_and_skip(resource: Array, algorithm: Array, count: Array) -> Array:
    if algorithm not in PHILOX_ALGORITHMS:
        raise NotImplementedError("only the Philox generator has a NumPy meaning")
    cell: Cell = resource.item()
    old = cell.read()
    counter = advanced(old.view(np.uint64), count.astype(np.uint64).reshape(1) * RESERVED_WORDS)
    cell.value = np.concatenate([counter[0].view(np.int64), old[2:]])
    return old[:STATE_SIZE]


class UsesGenerator(Op):
    """An op that moves a generator past some numbers."""

    resource = Operand(0)
    algorithm = Operand(1)
    own_effect = Effect.WRITES


class RngReadAndSkip(UsesGenerator, name="tf.RngReadAndSkip"):
    """Gives a generator's state, from which a stateless op draws `count` numbers."""

    count = Operand(2)
    result_dtype = dtypes.I64

    def infer_shape(self) -> Shape:
        return (STATE_SIZE,)

    def evaluate(self, resource: Array, algorithm: Array, count: Array) -> Array:
        return _read_and_skip(resource, algorithm, count)


class RngSkip(UsesGenerator, Write, name="tf.RngSkip"):
    count = Operand(2)

    def evaluate(self, resource: Array, algorithm: Array, count: Array) -> list[Array]:
        _read_and_skip(resource, algorithm, count)
        return []


class StatefulRandom(UsesGenerator, ShapeFromOperand, Seeded):
    """The older form of a draw, which is `RngReadAndSkip` and the op named `stateless` in one."""

    shape = Operand(2, rank=1)
    bounds = Operands(3)
    stateless: ClassVar[str]

    def evaluate(self, resource: Array, algorithm: Array, shape: Array, *bounds: Array) -> Array:
        state = _read_and_skip(resource, algorithm, np.asarray(shape.prod())).view(np.uint64)
        draw = op_class(self.stateless)(types=[self.result.type])
        return np.asarray(draw.evaluate(shape, state[2:], state[:2], algorithm, *bounds))


for _name, _stateless in {
    "Uniform": "RandomUniform",
    "StandardNormalV2": "RandomNormal",
    "TruncatedNormal": "TruncatedNormal",
    "UniformFullInt": "RandomUniformFullInt",
    "UniformInt": "RandomUniformInt",
}.items():
    named(f"tf.Stateful{_name}", StatefulRandom, stateless=f"tf.Stateless{_stateless}V2")
