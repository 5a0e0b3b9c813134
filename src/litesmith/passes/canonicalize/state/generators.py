"""Spells the ops of `tf.random.Generator` as a read and an assignment of its variable, and a stateless op."""

from __future__ import annotations

from litesmith.dialects import tf
from litesmith.dialects.tf import generators, variables
from litesmith.dialects.tf.stateless import PHILOX_ALGORITHMS, RESERVED_WORDS
from litesmith.ir import Skip, op_class
from litesmith.ir.dtypes import I32, I64, U64
from litesmith.passes.expression import Expr, Formulas, Replacement, concat, stack

GENERATORS = Formulas()
NOT_PHILOX = Skip("only the Philox generator is supported; ThreeFry runs only under XLA")


def advanced(counter: Expr, steps: Expr) -> Expr:
    """A 128-bit counter, as its low and its high i64, after each of these numbers of steps below 2**63."""
    low = counter[0] + steps
    return stack([low, counter[1] + ((counter[0] < 0) & (low >= 0)).cast(I64)], -1)


@GENERATORS.rule(generators.UsesGenerator)
def read_and_skip(op: generators.UsesGenerator, resource: Expr, algorithm: Expr, *rest: Expr) -> Replacement:
    if op.algorithm.scalar_int not in PHILOX_ALGORITHMS:
        return NOT_PHILOX
    size, *bounds = rest
    count = size.cast(I64).prod(0) if isinstance(op, generators.StatefulRandom) else size.cast(I64)
    state = resource.op(variables.ReadVariableOp)
    moved = concat([advanced(state, count * RESERVED_WORDS), state[2:]])
    resource.builder.create(variables.AssignVariableOp, [resource.value, moved.value])
    if not isinstance(op, generators.StatefulRandom):
        return [state[: generators.STATE_SIZE]][: len(op.results)]
    key, counter = (part.retyped(tf.Bitcast, U64) for part in (state[2:3], state[:2]))
    return size.retyped(op_class(op.stateless), op.result.dtype, key, counter, algorithm.cast(I32), *bounds)
