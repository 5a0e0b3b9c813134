"""Proves that integers are not negative, which saves the ops that let an index count from the end."""

from __future__ import annotations

from litesmith.dialects import common, tf
from litesmith.dialects.common import searching
from litesmith.ir import Value, dims, dtypes
from litesmith.passes.expression import Expr

_DEEPEST = 12
_NEVER_NEGATIVE = (common.ArgExtreme, common.ShapeOf, searching.Where)
_KEEP_THE_SIGN = (common.Add, common.Mul, common.FloorDiv, common.Div, common.Minimum, common.SelectV2)
_COMBINE_ONE_OPERAND = (common.Sum, common.Cumsum, common.Prod)


def is_nonnegative(value: Value) -> bool:
    """Whether no element of a lowered value is negative. Sums and products of indices are taken not to overflow."""
    return _is_nonnegative(value, _DEEPEST, {})


def _is_nonnegative(value: Value, levels: int, known: dict[Value, bool]) -> bool:
    if value.dtype.kind in ("bool", "uint"):
        return True
    if value.is_known:
        return bool((value.array >= 0).all())
    if value.content is not None and all(map(dims.is_nonnegative, value.elements)):
        return True
    if value not in known:
        known[value] = levels > 0 and any(
            all(_is_nonnegative(each, levels - 1, known) for each in reasons) for reasons in _reasons(value)
        )
    return known[value]


def _reasons(value: Value) -> list[list[Value]]:
    """Lists of values. If no value in one of the lists is negative, neither is this one."""
    op = value.producer
    if op is None or op.dialect != "tf":
        return []
    if isinstance(op, _NEVER_NEGATIVE) or (isinstance(op, searching.TopK) and value is op.results[1]):
        return [[]]
    if isinstance(op, common.Cast):
        may_wrap = op.x.dtype.bits >= value.dtype.bits and (op.x.dtype.kind != "int" or value.dtype.bits < 32)
        return [] if may_wrap else [[op.x]]
    if isinstance(op, common.Maximum):
        return [[op.x], [op.y]]
    if isinstance(op, common.FloorMod):
        return [[op.y]]
    if isinstance(op, tf.Range):
        return [[op.start, op.delta]]
    if isinstance(op, _KEEP_THE_SIGN + _COMBINE_ONE_OPERAND) or op.moves_data:
        return [op.data_operands] if value.dtype.bits >= 32 else []
    return []


def from_the_front(indices: Expr, size: Expr) -> Expr:
    """Indices into an axis of this size as i32, with the negative ones turned into their equivalents."""
    narrow = indices.cast(dtypes.I32)
    return narrow if is_nonnegative(indices.value) else (narrow < 0).choose(narrow + size, narrow)
