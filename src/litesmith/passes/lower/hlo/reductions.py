"""Reductions and sorting."""

from __future__ import annotations

import math
from collections.abc import Sequence

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Block, Op, Outcome, Skip, Value, dims, dtypes, op_class
from litesmith.passes.lower.hlo.elementwise import applied, order_key
from litesmith.passes.lower.hlo.rules import RULES
from litesmith.passes.lower.hlo.shapes import size_of

_ON_NUMBERS = {"add": tf.Sum, "multiply": tf.Prod, "maximum": tf.Max, "minimum": tf.Min}
_ON_BOOLEANS = {
    **dict.fromkeys(("and", "minimum", "multiply"), tf.AllOf),
    **dict.fromkeys(("or", "maximum", "add"), tf.AnyOf),
}


def reduction_of(body: Block) -> type[Op] | None:
    """The tf reduction that combines elements as this region does."""
    op = hlo.sole_op(body)
    return None if op is None else (_ON_BOOLEANS if op.result.dtype is dtypes.BOOL else _ON_NUMBERS).get(op.source_name)


def is_neutral(value: Value, kind: type[Op] | None) -> bool:
    """Whether starting from `value` changes no result of the reduction."""
    if not value.is_known:
        return False
    number = value.array.item()
    if kind in (tf.Max, tf.Min):
        dtype = value.dtype
        limits = (-math.inf, math.inf) if dtype.is_float else (0, 1) if dtype is dtypes.BOOL else dtype.limits
        return bool(number == limits[kind is tf.Min])
    return kind is not None and number == (kind in (tf.Prod, tf.AllOf))


@RULES.on(hlo.Reduce)
def lower_reduce(op: hlo.Reduce, b: TfBuilder) -> Outcome:
    inputs = [b.cast(x, result.dtype) for x, result in zip(op.inputs, op.results, strict=True)]
    if (kind := reduction_of(op.body)) is None:
        return applied(b, op.body, [*op.initial, *_reduced_in_pairs(b, op.body, inputs, op.axes)])
    total = b.op(kind, inputs[0], b.ints(op.axes), keep_dims=False) if op.axes else inputs[0]
    return total if is_neutral(op.initial[0], kind) else applied(b, op.body, [op.initial[0], total])


def _reduced_in_pairs(b: TfBuilder, body: Block, rows: list[Value], axes: Sequence[int]) -> list[Value]:
    """Reduces with any elementwise region, as a tree: each round combines neighbours and halves the axis."""
    for axis in sorted(axes, reverse=True):
        while (length := dims.static(rows[0].shape[axis])) > 1:
            even = length - length % 2
            merged = applied(b, body, [b.along(row, axis, slice(start, even, 2)) for start in (0, 1) for row in rows])
            odd = [[b.along(row, axis, slice(even, None))] if length % 2 else [] for row in rows]
            rows = [b.concat([new, *rest], axis) for new, rest in zip(merged, odd, strict=True)]
    return [b.squeeze(row, axes) for row in rows]


def top_k(b: TfBuilder, x: Value, k: int | Value) -> list[Value]:
    return b.results(op_class("tf.TopKV2"), x, b.ints(k), sorted=True)


@RULES.on(hlo.Sort)
def lower_sort(op: hlo.Sort, b: TfBuilder) -> Outcome:
    """Lowers a sort to a top-k of the whole axis, which is stable."""
    region = op.regions[0]
    compare = region.results[0].made_by(hlo.Compare)
    pair = [_without_canonical_form(value) for value in compare.operands] if compare else []
    places = [region.arguments.index(value) for value in pair if value in region.arguments]
    if compare is None or compare.direction not in ("LT", "GT") or len(places) != 2 or places[0] ^ places[1] != 1:
        return Skip("it does not order by `<` or `>` on one operand")
    rows = [b.move_axis(value, op.axis, -1) for value in op.values]
    key = rows[places[0] // 2]
    if key.dtype.is_float and compare.compare_type == "TOTALORDER":
        key = order_key(b, key, canonical=pair != compare.operands)
    key = b.cast(key, dtypes.I32) if key.dtype.bits < 32 and not key.dtype.is_float else key
    if (compare.direction == "LT") == (places[0] < places[1]):
        key = b.neg(key) if key.dtype.is_float else b.sub(sum(key.dtype.limits), key)  # Negating could overflow.
    _, order = top_k(b, key, size_of(b, key, key.rank - 1))
    return [b.move_axis(b.gather(row, order, row.rank - 1, row.rank - 1), -1, op.axis) for row in rows]


def _without_canonical_form(key: Value) -> Value:
    """`key` before JAX's canonicalization for sorting, which maps -0 to 0 and every NaN to one NaN."""
    while (select := key.made_by(hlo.Select)) and (test := select.condition.made_by(hlo.Compare)):
        inner = _without_canonical_form(select.y)
        is_zero = test.direction == "EQ" and test.y.uniform == 0 and select.x.uniform == 0
        is_nan = test.direction == "NE" and test.x is test.y
        if not (is_zero or is_nan) or _without_canonical_form(test.x) is not inner:
            break
        key = inner
    return key


@RULES.on(hlo.TopK)
def lower_top_k(op: hlo.TopK, b: TfBuilder) -> Outcome:
    return top_k(b, op.x, op.k)
