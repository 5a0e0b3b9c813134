"""Keeps the NaNs and infinities that a model tests for, and the whole square roots that it rounds.

LiteRT's extremes and pools skip a NaN. XNNPACK's exp and log make a number of one, its rsqrt makes a NaN of zero, and
its sqrt may be one digit short. The extra ops go only where the model would show the difference.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from litesmith.dialects import common, tfl
from litesmith.dialects.common.control import Loop
from litesmith.ir import Module, Op, Value, dtypes
from litesmith.ir.core import replace_uses
from litesmith.passes.expression import Expr

_KEEP_NAN = (common.Add, common.Sub, common.Mul, common.Neg, common.Abs, common.Reshaping, common.BroadcastTo)


def keep_special_values(module: Module) -> None:
    ops = [op for op in module.walk() if op.dialect == "tfl"]
    tests = [(op, tested) for op in ops if (tested := _tested(op)) is not None and not _hands_nan_on(op, tested)]
    upstream = _sources(module, [tested for _, tested in tests]) if tests else set()
    for op in ops:
        if not op.results or op.result.dtype is not dtypes.F32:
            continue
        if op.result in upstream or (isinstance(op, tfl.Sqrt) and any(map(_rounds, op.result.users))):
            users, b = list(op.result.users), tfl.TflBuilder.after(op)
            mended = _mended(op, Expr(b, op.result), *(Expr(b, value) for value in op.operands))
            if mended is not None:
                mended.value.name, op.result.name = op.result.name, ""
                replace_uses(op.result, mended.value, users)
                if op.is_dead:
                    op.erase()


def _rounds(op: Op) -> bool:
    return isinstance(op, (tfl.Floor, tfl.Ceil)) or (isinstance(op, tfl.Cast) and op.result.dtype.is_integer)


def _tested(op: Op) -> Value | None:
    """`x`, if the op compares it with itself or with infinity."""
    if not isinstance(op, common.Binary) or op.result_dtype is not dtypes.BOOL or not op.x.dtype.is_float:
        return None
    return op.x if op.x is op.y or op.y.uniform in (math.inf, -math.inf) else None


def _hands_nan_on(test: Op, tested: Value) -> bool:
    """Whether the test is one of a library's, whose result is a NaN if its operand is, whichever way the test goes."""
    select = test.result.only_user
    if not isinstance(select, (common.Select, common.SelectV2)):
        return False
    if isinstance(test, common.NotEqual):  # As in logaddexp: where(isnan(a - b), a + b, ...)
        return _terms(tested) <= _terms(select.x)
    # As in logsumexp: x - where(isfinite(max(x)), max(x), 0)
    tops = [value.made_by(common.Max) for value in _terms(tested)]
    shifts = [select.result, *(user.result for user in select.result.users if isinstance(user, common.Reshaping))]
    shifted = {user.x for shift in shifts for user in shift.users if isinstance(user, common.Sub)}
    return all(top is not None and top.x in shifted for top in tops)


def _terms(value: Value, depth: int = 3) -> set[Value]:
    """The computed operands through which a NaN always reaches this value."""
    if not depth or not isinstance(value.producer, _KEEP_NAN):
        return {value} if value.constant is None else set()
    return {term for operand in value.producer.data_operands for term in _terms(operand, depth - 1)}


def _sources(module: Module, values: Iterable[Value]) -> set[Value]:
    """These floats, and all the floats that they are computed from."""
    loops = {x: op for op in module.walk() if isinstance(op, Loop) for region in op.regions for x in region.arguments}
    found, pending, entered = set(), list(values), set()
    while pending:
        if (value := pending.pop()).dtype.is_float and value not in found:
            found.add(value)
            if (op := value.producer or loops.get(value)) is not None and op not in entered:
                entered.add(op)
                pending += _inputs(op)
    return found


def _inputs(op: Op) -> Iterator[Value]:
    yield from op.operands
    for region in op.regions:
        yield from region.results


def _mended(op: Op, y: Expr, *operands: Expr) -> Expr | None:
    """The result `y` with TensorFlow's special values, or None if it has them. It adds no NaN constant."""
    if isinstance(op, (tfl.Maximum, tfl.Minimum, tfl.Exp)):
        for x in (x for x in operands if x.value.constant is None):
            y = y + x.differs(x).choose(x, 0)
        return y
    if isinstance(op, tfl.Log):
        return y + (operands[0] < math.inf).choose(0, operands[0])
    if isinstance(op, tfl.Rsqrt):
        return 1 / operands[0].sqrt()
    if isinstance(op, tfl.Sqrt) and any(_rounds(user) for user in op.result.users):
        whole = y.round()
        return (whole * whole).equals(operands[0]).choose(whole, y)
    if isinstance(op, (tfl.UnsortedSegmentMax, tfl.UnsortedSegmentMin)):
        x, *rest = operands
        return y + x.differs(x).choose(x, 0).op(tfl.UnsortedSegmentSum, *rest)
    if isinstance(op, (common.Max, common.Min, tfl.Pool)):
        x, *rest = operands
        kind = tfl.MaxPool2D if isinstance(op, tfl.Pool) else common.op_in_dialect(common.Max, "tfl")
        attrs = {name: value for name, value in op.attrs.items() if name != "fused_activation_function"}
        return y + (-x.differs(x).cast(x.dtype).op(kind, *rest, **attrs).at_least(0)).sqrt()  # NaN or 0.
    return None
