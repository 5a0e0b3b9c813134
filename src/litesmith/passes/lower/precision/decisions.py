"""Emulates the float64 arithmetic that decides a size, an index, a rounding or a comparison, or refuses the model.

Other float64 arithmetic runs in float32. Before a discontinuous op, that error could change a result by a whole unit.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.common import searching
from litesmith.dialects.common.bits import Bitcast
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.searching import ListDiff, SearchSorted, UniqueAlongAxis
from litesmith.errors import ConversionError, Problem
from litesmith.ir import Builder, DType, Function, Op, Value
from litesmith.ir.dtypes import F32, F64, I64
from litesmith.passes.expression import Expr
from litesmith.passes.lower.precision import soft_float as soft
from litesmith.passes.steps import feeds_a_step_exactly

_ARITHMETIC: dict[type[Op], Callable[..., Expr]] = {
    common.Add: soft.add,
    common.Sub: soft.subtract,
    common.Mul: soft.multiply,
    common.Div: soft.divide,
    common.Neg: soft.negate,
    common.Abs: soft.magnitude,
    common.Maximum: soft.maximum,
    common.Minimum: soft.minimum,
    common.Floor: soft.floor,
    common.Ceil: soft.ceil,
    common.Round: soft.round_to_even,
    common.Sign: soft.sign,
    common.FloorDiv: lambda x, y: soft.floor(soft.divide(x, y)),
    common.Square: lambda x: soft.multiply(x, x),
    common.Relu: lambda x: soft.maximum(x, x.constant(0)),
    common.ZerosLike: lambda x: x.full(0),
    tf.OnesLike: lambda x: x.full(soft.ONE),
    tf.Reciprocal: lambda x: soft.divide(x.constant(soft.ONE), x),
    tf.ClipByValue: lambda x, low, high: soft.maximum(soft.minimum(x, high), low),
    tf.IsNan: soft.is_nan,
    tf.IsInf: lambda x: soft.magnitude(x).equals(soft.INFINITY),
    tf.IsFinite: lambda x: soft.magnitude(x) < soft.INFINITY,
}
_ROUNDINGS = (common.Floor, common.Ceil, common.Round, common.Sign, common.FloorDiv, common.Range)
_COMPARISONS = (common.Equal, common.NotEqual, common.Less, common.LessEqual, common.Greater, common.GreaterEqual)
_SELECTS = (common.Select, common.SelectV2)
_BY_ORDER = (
    *_COMPARISONS, common.Max, common.Min, common.ArgExtreme, searching.TopK, searching.Unique, searching.Where,
    SearchSorted, ListDiff, UniqueAlongAxis,
)  # fmt: skip
_NATIVE = (common.Cast, Bitcast, searching.Bucketize)  # LiteRT's kernels take float64.


def make_decisions_exact(function: Function) -> set[Op]:
    """Rewrites the deciding ops in soft float, and returns the new ops, which must keep their float64 types."""
    ops = list(function.walk())
    obstacles = _obstacles(function, ops)
    queries = Builder(function.body)
    wanted, problems = set(), []
    for op in reversed(ops):
        operands = [value for value in op.operands if value.dtype is F64]
        obstacle = obstacles.get(op)
        if operands and _decides(op) and obstacle is not None and not _only_picks_floats(op):
            problems.append(_problem(op, obstacle))
        elif (operands and obstacle is None and (_decides(op) or _narrows_for_a_step(op, queries))) or (
            isinstance(op, common.Cast)
            and op.x.dtype.is_integer
            and op.result in function.body.results
            and op.result.dtype is F64
        ):
            wanted.add(op)
        if op in wanted:
            wanted.update(value.producer for value in operands if value.producer is not None)
    if problems:
        raise ConversionError(problems[::-1])

    made: list[Op] = []
    bits: dict[Value, Value] = {}
    for op in (op for op in ops if op in wanted):
        b = TfBuilder.before(op)
        for argument in (value for value in op.operands if value.dtype is F64 and value not in bits):
            start = b.at(function.body, function.body.first)
            bits[argument] = soft.bits_of(Expr(start, argument)).value
        for old, new in zip(op.results, _on_bits(op, [Expr(b, bits.get(x, x)) for x in op.operands], b), strict=True):
            is_float = old.dtype is F64
            if is_float:
                bits[old] = new.value
            if not is_float or _decides(op) or any(user.is_terminator for user in old.users):
                exact = soft.number_of(new).value if is_float else new.value
                exact.name = exact.name or old.name
                old.replace_with(exact)
                bits.update({exact: new.value} if is_float else {})
        made += b.made
    return set(made)


def _decides(op: Op) -> bool:
    if op.dialect != "tf" or op.regions or isinstance(op, (common.ShapeOf, common.Rank, tf.SizeOf)):
        return False
    return isinstance(op, _ROUNDINGS) or any(r.dtype.is_integer or r.dtype.kind == "bool" for r in op.results)


def _narrows_for_a_step(op: Op, b: Builder) -> bool:
    return isinstance(op, common.Cast) and op.result.dtype is F32 and feeds_a_step_exactly(op.result, b)


def _only_picks_floats(op: Op) -> bool:
    """Whether a comparison only selects among the pieces of a float function, as in `where(x > 0, x, a * x)`."""
    return op.is_elementwise and all(
        isinstance(user, _SELECTS) and user.result.dtype is F64 for user in op.result.users
    )


def _obstacles(function: Function, ops: list[Op]) -> dict[Op, Op]:
    """Maps each float64 op that cannot be computed exactly to the earliest op that is the cause."""
    obstacles: dict[Op, Op] = {}
    for op in ops:
        operands = [value for value in op.operands if value.dtype is F64]
        if not operands and not any(result.dtype is F64 for result in op.results):
            continue
        for value in operands:
            if value.producer in obstacles:
                obstacles.setdefault(op, obstacles[value.producer])
            elif value.producer is None and value not in function.arguments:
                obstacles.setdefault(op, op.parent or op)  # A loop carries it.
        if not _has_exact_form(op):
            obstacles.setdefault(op, op)
    return obstacles


def _has_exact_form(op: Op) -> bool:
    if op.results and op.result.constant is not None:
        return True
    if op.dialect != "tf" or op.effect or any(value.dtype.kind == "complex" for value in (*op.operands, *op.results)):
        return False
    return op.moves_data or isinstance(op, (*_ARITHMETIC, *_BY_ORDER, *_SELECTS, *_NATIVE))


def _problem(op: Op, obstacle: Op) -> Problem:
    name, cause = (each.location.source_op or each.source_name for each in (op, obstacle))
    what = "float64 numbers" if obstacle is op else f"the float64 result of {cause}"
    return Problem(
        f"{name} decides on {what}, which LiteRT can compute only in float32, and so may decide otherwise",
        op.location,
        "cast to float32 before it, if that is precise enough; or cut the graph there with --output",
    )


def _on_bits(op: Op, operands: list[Expr], b: TfBuilder) -> list[Expr]:
    """Builds the results of `op`. Each float64, in `operands` and in the results, is represented by its int64 bits."""
    if op.result.constant is not None:
        return [Expr(b, b.constant(op.result.array.view(np.int64)))]
    for kind, formula in _ARITHMETIC.items():
        if isinstance(op, kind):
            return [formula(*operands)]
    pairs = [(x, value.dtype is F64) for x, value in zip(operands, op.operands, strict=True)]
    if isinstance(op, _NATIVE):
        (result,) = _rebuilt(op, [soft.number_of(x) if is_bits else x for x, is_bits in pairs], F64)
        return [soft.bits_of(result) if op.result.dtype is F64 else result]
    if not isinstance(op, _BY_ORDER):
        return _rebuilt(op, operands, I64)
    results = _rebuilt(op, [soft.order_key(x) if is_bits else x for x, is_bits in pairs], I64)
    if isinstance(op, _COMPARISONS):
        is_unordered = soft.is_nan(operands[0]) | soft.is_nan(operands[1])
        return [results[0] | is_unordered if isinstance(op, common.NotEqual) else results[0] & ~is_unordered]
    if isinstance(op, common.Reduction):
        has_nan = soft.is_nan(operands[0]).op(tf.AnyOf, operands[1], keep_dims=op.keep_dims)
        return [has_nan.choose(soft.NAN, soft.order_key(results[0].clip(-soft.INFINITY, soft.INFINITY)))]
    return [soft.order_key(new) if old.dtype is F64 else new for new, old in zip(results, op.results, strict=True)]


def _rebuilt(op: Op, operands: list[Expr], in_place_of_float64: DType) -> list[Expr]:
    types = [r.type.with_dtype(in_place_of_float64) if r.dtype is F64 else r.type for r in op.results]
    return operands[0].results(type(op), *operands[1:], types=types, **op.attrs)
