"""Predicates and matchers that many rewrites share, and the reasons for the near misses that they detect."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, TypeVar

from litesmith.dialects import common
from litesmith.ir import Effect, Op, Shape, Skip, Value
from litesmith.ir.builtin import trusts_declared_shapes

OpT = TypeVar("OpT", bound=Op)

QUANTIZED = Skip("it is quantized")
NOT_PLAIN = Skip("it is quantized, or has a fused activation")
BROADCASTS_OPERAND = Skip("one operand broadcasts the other to a larger shape")
MISDECLARED = Skip("its shapes do not fit together")


def is_plain(op: Op) -> bool:
    """Whether `op` has no fused activation and no quantized operand or result."""
    return bool(op.attrs.get("fused_activation_function", "NONE") == "NONE") and not is_quantized(op)


def is_quantized(op: Op) -> bool:
    for value in op.operands + op.results:  # noqa: SIM110 - most rules ask this, and a generator takes twice as long
        if value.type.quant:
            return True
    return False


def plain(value: Value, kind: type[OpT]) -> OpT | None:
    """The producer of `value`, if it is an op of that kind and `is_plain`."""
    op = value.made_by(kind)
    return op if op is not None and is_plain(op) else None


def absorbable(value: Value, kind: type[OpT]) -> OpT | None:
    """The producer of `value`, if it is a plain op of that kind and `value` has only one user."""
    return plain(value, kind) if len(value.users) == 1 else None


def is_weight(value: Value, depth: int = 6) -> bool:
    """Whether `value` is a constant, or is computed only from constants by ops that do not fold, like FakeQuant."""
    op = value.producer
    if op is None or value.constant is not None:
        return op is not None
    is_pure = op.own_effect is Effect.NONE and not op.regions
    return depth > 0 and is_pure and all(is_weight(operand, depth - 1) for operand in op.operands)


def is_real_constant(value: Value) -> bool:
    """Whether `value` is a float constant whose elements are available."""
    return value.constant is not None and value.dtype.is_float and not value.constant.is_elided


def is_misdeclared(op: Op) -> bool:
    """Whether MLIR text gives the op's one result another shape than the op computes."""
    if not trusts_declared_shapes(op):
        return False
    shape = op.infer_shape()
    return isinstance(shape, tuple) and op.result.type.shape_conflicts(shape)


def splat_value(value: Value) -> Any:
    """The number in every element of a splat constant or a fill, whose shape may be dynamic; else None."""
    fill = value.made_by(common.Fill)
    return (fill.value if fill else value).uniform


def attrs_in_common(op: Op, kind: type[Op]) -> dict[str, Any]:
    """The attributes of `op` that `kind` declares too."""
    return {attr.name: op.attrs[attr.name] for attr in kind.declared_attrs.values() if attr.name in op.attrs}


def keeps_shape(op: Op, operand: Value) -> bool:
    """Whether the other operands of an elementwise op provably do not broadcast `operand` to a larger shape."""
    if all(other is operand or other.type.dims == () for other in op.operands):
        return True
    return operand.type.dims is not None and operand.type.dims == op.result.type.dims


def why_not_replace(op: Op, operand: Value) -> Skip | None:
    """Why an elementwise op cannot become a function of `operand` alone; None if it can."""
    return NOT_PLAIN if not is_plain(op) else None if keeps_shape(op, operand) else BROADCASTS_OPERAND


def with_constant(op: common.Binary) -> Iterator[tuple[Value, Value]]:
    """The operands as (other, constant), in each order that the op allows."""
    for x, constant in op.allowed_orders():
        if constant.constant is not None and constant.is_known:
            yield x, constant


def is_close(number: object, wanted: float) -> bool:
    """Whether `number` equals `wanted` to within a few float32 roundings."""
    return isinstance(number, (int, float)) and math.isclose(number, wanted, rel_tol=1e-6)


def varies_only_on(value: Value, axis: int, rank: int) -> bool:
    """Whether `value`, broadcast to `rank` axes, has size 1 on every axis but `axis`."""
    offset = rank - value.rank
    return offset >= 0 and all(size == 1 or offset + own == axis % rank for own, size in enumerate(value.shape))


def inserted_axes(short: Shape, long: Shape) -> list[int]:
    """The positions at which inserting an axis of size 1 into `short` gives `long`."""
    return [axis for axis, size in enumerate(long) if size == 1 and long[:axis] + long[axis + 1 :] == short]


def inverse(permutation: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def moves_nothing(shape: Shape, permutation: tuple[int, ...]) -> bool:
    """Whether a transpose keeps the elements in order, because it moves only axes of size 1."""
    moved = [axis for axis in permutation if shape[axis] != 1]
    return moved == sorted(moved)
