"""Finds the floats that feed a step function, such as floor, a comparison or argmax.

A rewrite must not change how those are rounded: floor(x / 41 * 41) is not floor(x).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TypeAlias

from litesmith.dialects import common, tf
from litesmith.dialects.common.control import Loop
from litesmith.ir import Builder, Op, Value, dtypes

_Memo: TypeAlias = "dict[Value | Op, bool]"

_STEPS = (common.Floor, common.Ceil, common.Round, common.Sign, common.FloorDiv, common.FloorMod)
_CORRECTLY_ROUNDED = (
    common.Add, common.Sub, common.Mul, common.Div, common.Neg, common.Abs, common.Square, common.Maximum,
    common.Minimum, common.Relu, common.Relu6, common.Max, common.Min, common.Select, common.SelectV2, common.Cast,
    tf.ClipByValue,
)  # fmt: skip


def feeds_a_step(value: Value, b: Builder) -> bool:
    """Whether a float reaches a rounding, a comparison or a choice of an index, by any path.

    The answers stay in the builder's `memo`, so all queries in one run of the driver take linear time.
    """
    return _reaches(
        value, lambda op: _is_step(op) or _casts_to_16_bits(op), lambda op: True, b.memo.setdefault(feeds_a_step, {})
    )


def feeds_a_step_exactly(value: Value, b: Builder) -> bool:
    """Whether a float reaches a rounding or a comparison through ops that every runtime rounds alike.

    This is for rewrites that a model cannot do without, such as folding a batch norm. After a layer or an exponential
    the last digit differs between runtimes anyway, and a ranking does not change when all its scores are scaled.
    """
    return _reaches(
        value,
        lambda op: op.is_elementwise and _is_step(op),
        lambda op: op.moves_data or isinstance(op, _CORRECTLY_ROUNDED),
        b.memo.setdefault(feeds_a_step_exactly, {}),
    )


def _casts_to_16_bits(op: Op) -> bool:
    return isinstance(op, common.Cast) and op.result.dtype in (dtypes.F16, dtypes.BF16)


def _is_step(op: Op) -> bool:
    if op.regions or op.is_terminator or isinstance(op, (common.ShapeOf, common.Rank, tf.SizeOf)):
        return False
    # An op with no result stores the value, and anything may read it.
    return isinstance(op, _STEPS) or not op.results or any(r.dtype.kind not in ("float", "complex") for r in op.results)


def _reaches(start: Value, is_step: Callable[[Op], bool], passes_on: Callable[[Op], bool], memo: _Memo) -> bool:
    def loop_has_step(loop: Op) -> bool:
        if loop not in memo:
            memo[loop] = any(is_step(op) and any(x.dtype.is_float for x in op.operands) for op in loop.walk())
        return memo[loop]

    def following(value: Value) -> Iterator[Value | None]:
        """The floats that are computed from a value, with None for a step. No path has a cycle."""
        for user in value.users:
            op = (user.parent or user) if user.is_terminator else user
            if loop_has_step(op) if isinstance(op, Loop) else is_step(op):
                yield None
            elif op.regions or passes_on(op):
                yield from (result for result in op.results if result.dtype.kind in ("float", "complex"))

    if not start.dtype.is_float:
        return False
    path = [] if start in memo else [(start, following(start))]
    while path:
        for value in path[-1][1]:
            if value is None or memo.get(value):
                memo.update((each, True) for each, _ in path)
                return True
            if value not in memo:
                path.append((value, following(value)))
                break
        else:
            memo[path.pop()[0]] = False
    return memo[start]
