"""Recognises groups of StableHLO ops that stand for one tf op, before the lowering handles them one by one."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects import tf
from litesmith.dialects.kernels import functions
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Array, Block, Outcome, Patterns, Skip, Unknown, Value, dims, dtypes
from litesmith.passes.lower.hlo.control import take_known_branch
from litesmith.passes.lower.hlo.reductions import is_neutral, reduction_of
from litesmith.passes.lower.hlo.shapes import padded
from litesmith.passes.lower.hlo.windows import Sliding, pooled

COMPOSITES = Patterns(TfBuilder)
RULES = Patterns(TfBuilder)
RULES.on(hlo.If, hlo.Case)(take_known_branch)

_ORDERING_OPS = (hlo.Compare, hlo.Select, hlo.And, hlo.Or, hlo.Not, hlo.Maximum, hlo.Minimum, hlo.Return)
_FORMULA_OPS = (
    hlo.Abs, hlo.Add, hlo.Compare, hlo.Divide, hlo.Exponential, hlo.Multiply, hlo.Negate, hlo.Select, hlo.Subtract,
)  # fmt: skip
_DEEPEST_FORMULA = 40


@COMPOSITES.on(hlo.Composite)
def raise_chlo_composite(op: hlo.Composite, b: TfBuilder) -> Outcome:
    """Restores a CHLO op that portable StableHLO serialized as a composite of the same name."""
    if op.label == "chlo.top_k" and op.options.get("largest", True):
        return b.create(hlo.TopK, op.operands, {"k": op.options["k"]}).results
    kind = hlo.CHLO_FUNCTIONS.get(op.label.removeprefix("chlo.")) if op.label.startswith("chlo.") else None
    return None if kind is None else b.create(kind, op.operands).results


def splat_of(value: Value) -> Any:
    """The number that fills a constant, or a broadcast of one; else None."""
    while isinstance(value.producer, (hlo.AxisBroadcast, hlo.Broadcast)):
        value = value.producer.x
    return value.array.item() if value.is_known and value.type.size == 1 else value.uniform


@RULES.on(hlo.Reduce)
def find_argmax(op: hlo.Reduce, b: TfBuilder) -> Outcome:
    """Recognises argmax and argmin: a reduction of values and their indices that keeps the first extreme."""
    if len(op.inputs) != 2 or len(op.axes) != 1 or not _counts_along(op.inputs[1], op.axes[0]):
        return None
    (x, _), (axis,), (first_value, first_place) = op.inputs, op.axes, op.initial
    for kind, find in ((tf.Max, b.argmax), (tf.Min, b.argmin)):
        if _keeps_first_extreme(op.body, kind is tf.Max):
            if not is_neutral(first_value, kind) or first_place.scalar_int < 0:
                return Skip("it does not start from the far end of the type")
            numbers = b.cast(x, dtypes.I32) if x.dtype is dtypes.BOOL else x
            extreme = b.op(kind, numbers, b.ints([axis]), keep_dims=False)
            return [b.cast(extreme, x.dtype), b.cast(find(numbers, axis), first_place.dtype)]
    return None


def _counts_along(value: Value, axis: int) -> bool:
    op = value.producer
    if isinstance(op, hlo.AxisBroadcast) and axis in op.axes:
        inner = op.axes.index(axis)
        return op.x.shape[inner] == value.shape[axis] and _counts_along(op.x, inner)
    if isinstance(op, hlo.IotaBase):
        return op.axis == axis
    return value.is_known and bool(np.all(np.moveaxis(value.array, axis, -1) == np.arange(value.array.shape[axis])))


def _keeps_first_extreme(body: Block, largest: bool) -> bool:
    """Whether the region keeps the first extreme. If it only compares and selects, eight cases prove that."""
    if body.captured() or not all(isinstance(op, _ORDERING_OPS) for op in body):
        return False
    cases = np.array(list(itertools.product((0, 1), repeat=3)))
    values, places = cases[:, :2], np.stack([2 + cases[:, 2], 3 - cases[:, 2]], 1)
    winner = np.where(values[:, 0] == values[:, 1], places.argmin(1), (values if largest else -values).argmax(1))
    columns = (values[:, 0], places[:, 0], values[:, 1], places[:, 1])
    got = hlo.apply_region(body, [c.astype(a.dtype.numpy) for c, a in zip(columns, body.arguments, strict=True)])
    return all(np.array_equal(g, table[np.arange(8), winner]) for g, table in zip(got, (values, places), strict=True))


@RULES.on(hlo.Divide)
def find_mean(op: hlo.Binary, b: TfBuilder) -> Outcome:
    """Recognises a mean: a sum divided by its count. A broadcast between the two may restore the summed axes."""
    spread = op.x.made_by(hlo.AxisBroadcast)
    total = (op.x if spread is None else spread.x).made_by(hlo.Reduce)
    if total is None or not _is_float_sum(total) or not total.axes or total.inputs[0].dtype is not op.result.dtype:
        return None
    shape = total.inputs[0].shape
    if splat_of(op.y) != dims.product(shape[axis] for axis in total.axes):
        return Skip("the divisor is not the number of terms")
    kept = tuple(1 if axis in total.axes else size for axis, size in enumerate(shape))
    if spread is not None and (op.x.shape != kept or list(spread.axes) != hlo.other_axes(len(shape), total.axes)):
        return Skip("the sum is broadcast")
    return b.mean(total.inputs[0], total.axes, spread is not None)


@RULES.on(hlo.Select)
def find_erfc(op: hlo.Select, b: TfBuilder) -> Outcome:
    """Recognises erfc, as in exact GELU, which portable StableHLO expands to a piecewise polynomial of 60 ops.

    It matches no one version's formula. It accepts any such function of one tensor that agrees with erfc to float32's
    precision on a fine grid.
    """
    test = op.condition.made_by(hlo.Compare)
    size = test.x.made_by(hlo.Abs) if test is not None and splat_of(test.y) == 1 else None
    if size is None or op.result.dtype is not dtypes.F32:
        return None
    grid = np.linspace(-12, 12, 4801, dtype=np.float32)
    with np.errstate(all="ignore"):
        values = _formula(op.result, {size.x: grid}, _DEEPEST_FORMULA)
    is_erfc = np.allclose(values, functions.erfc(grid.astype(np.float64)), rtol=2e-5, atol=1e-36)
    return b.op(tf.Erfc, size.x) if is_erfc else Skip("it is another function than erfc")


def _formula(value: Value, known: dict[Value, Array], depth: int) -> Array:
    """Evaluates `value` from the `known` arrays. Only `<` may select a piece, so no isolated point can differ."""
    op = value.producer
    if value not in known:
        if (number := splat_of(value)) is not None:
            return np.asarray(number, value.dtype.numpy)
        if not depth or not isinstance(op, _FORMULA_OPS) or (isinstance(op, hlo.Compare) and op.direction != "LT"):
            raise Unknown("it is no formula of one tensor")
        known[value] = op.evaluate(*(_formula(operand, known, depth - 1) for operand in op.operands))
    return known[value]


@RULES.on(hlo.Divide)
def find_average_pool(op: hlo.Binary, b: TfBuilder) -> Outcome:
    """Recognises an average pool: a window sum divided by the window's size, or by the same sum over ones."""
    total = op.x.made_only_for_this_by(hlo.ReduceWindow)
    if total is None or not _is_float_sum(total) or not (sliding := Sliding.of(total)).is_pool:
        return None
    x, count = total.inputs[0], op.y
    if splat_of(count) == dims.product(sliding.window.size):
        return pooled(b, "AvgPool", padded(b, x, None, sliding.edges), sliding, "VALID")
    while (spread := count.made_by(hlo.AxisBroadcast)) and list(spread.axes) == list(range(x.rank)):
        count = spread.x
    ones = count.made_by(hlo.ReduceWindow)
    if ones is None or not _is_float_sum(ones) or splat_of(ones.inputs[0]) != 1 or Sliding.of(ones) != sliding:
        return None
    if any(ones.inputs[0].shape[axis] != x.shape[axis] for axis in sliding.moving_axes):
        return Skip("the ones have another size than the input")
    if not any(map(any, sliding.edges)):
        return pooled(b, "AvgPool", x, sliding, "VALID")
    return pooled(b, "AvgPool", x, sliding, "SAME") if sliding.is_same_on(x) else Skip("the padding is not SAME")


def _is_float_sum(op: hlo.Reducing) -> bool:
    return reduction_of(op.body) is tf.Sum and is_neutral(op.initial[0], tf.Sum) and op.result.dtype.is_float
