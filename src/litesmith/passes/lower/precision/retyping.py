"""Retypes a model's floats to float32, and keeps the casts and roundings that affect its results."""

from __future__ import annotations

import warnings
from typing import Any

from litesmith.dialects import common
from litesmith.dialects.common.bits import Bitcast
from litesmith.dialects.common.randomness import Seeded
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Dense, DType, Function, Module, Op, Patterns, Type, Value, dtypes, rewrite
from litesmith.ir.builtin import Constant, UnknownOp
from litesmith.ir.core import replace_uses
from litesmith.ir.dtypes import WIDENED
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.steps import feeds_a_step_exactly

_ROUNDS = (common.Add, common.Sub, common.Mul, common.Div, common.Square, common.Cast)
_SHOWS_ROUNDING = (common.Cast, common.Floor, common.Ceil, common.Round, Bitcast)


def retype_floats(module: Module) -> None:
    for function in module.functions:
        _retype_function(function)
    rewrite(module, CANONICAL)


def _retype_function(function: Function) -> None:
    if not function.is_defined:
        return
    exact: set[Op] = set()
    if any(value.dtype is dtypes.F64 for op in function.walk() for value in op.operands):
        from litesmith.passes.lower.precision.decisions import make_decisions_exact

        exact = make_decisions_exact(function)
        rewrite(function, Patterns(), folding=False)  # Erases the float64 ops that soft float has replaced.
    ops = [op for op in function.walk() if op not in exact]
    if any(_computes_in_float64(op) for op in ops):
        warnings.warn("LiteRT has no float64 arithmetic, so the model computes in float32", stacklevel=2)
    fixed = {op for op in ops if _keeps_its_types(op, function)}
    old_operands = {op: [value.dtype for value in op.operands] for op in fixed}
    rounded = {op.result: op.result.dtype for op in ops if _rounds_on_purpose(op)}
    queries = TfBuilder(function.body)
    deciding = {op.result: op.result.dtype for op in ops if op not in fixed and _rounds_for_a_step(op, queries)}
    for op in ops:
        if op not in fixed:
            _retype(op)
    for value, narrow in deciding.items():
        assert value.producer is not None
        b, users = TfBuilder.after(value.producer), list(value.users)
        replace_uses(value, b.cast(b.cast(value, narrow), value.dtype), users)
    kept = exact | {function.body.terminator}
    for argument in function.arguments:
        _widen_uses(argument, TfBuilder(function.body, function.body.first), kept)
    for op in (op for op in function.walk() if op in exact):
        for result in op.results:
            _widen_uses(result, TfBuilder.after(op), kept)
    for op in (op for op in ops if op in fixed):
        for result in op.results:
            _widen_uses(result, TfBuilder.after(op), kept)
        b = TfBuilder.before(op)
        pairs = zip(op.operands, old_operands[op], strict=True)
        op.set_operands([b.cast(value, old) if old in WIDENED else value for value, old in pairs])
    for value, narrow in rounded.items():
        assert value.producer is not None
        b = TfBuilder.before(value.producer)
        value.producer.set_operand(0, b.cast(value.producer.operands[0], narrow))


def _computes_in_float64(op: Op) -> bool:
    if isinstance(op, common.Cast):  # Only a cast to or from integers can differ from a float32 model's.
        source, result = op.x.dtype, op.result.dtype
        if source is dtypes.F64:
            return result.is_integer
        return result is dtypes.F64 and source.is_integer and source.bits >= 32
    return bool(op.operands) and any(result.dtype is dtypes.F64 for result in op.results)


def _keeps_its_types(op: Op, function: Function) -> bool:
    if op.is_terminator:
        return op.parent is not None and (op.parent is function or op.parent.dialect != "tf")
    return isinstance(op, (UnknownOp, Bitcast, Seeded)) or not (op.dialect == "tf" or isinstance(op, Constant))


def _rounds_on_purpose(op: Op) -> bool:
    """Whether `op` is a cast to half precision whose rounding is observable, and not one that only saves time."""
    if not isinstance(op, common.Cast) or op.dialect != "tf" or op.result.dtype not in (dtypes.F16, dtypes.BF16):
        return False
    seen, pending = {op.result}, [op.result]
    while pending:
        for user in pending.pop().users:
            if isinstance(user, common.ShapeOf):
                continue
            if isinstance(user, _SHOWS_ROUNDING) or (user.results and not user.result.dtype.is_float):
                return True
            if user.moves_data:
                pending += (result for result in user.results if result not in seen)
                seen.update(user.results)
    return False


def _rounds_for_a_step(op: Op, b: TfBuilder) -> bool:
    """Whether `op` rounds to half precision before a discontinuous op, so that its float32 result must round too."""
    return (
        isinstance(op, _ROUNDS) and op.result.dtype in (dtypes.F16, dtypes.BF16) and feeds_a_step_exactly(op.result, b)
    )


def _widen_uses(value: Value, b: TfBuilder, kept: set[Op]) -> None:
    if value.dtype in WIDENED and (users := [user for user in value.users if user not in kept]):
        replace_uses(value, b.cast(value, WIDENED[value.dtype]), users)


def _retype(op: Op) -> None:
    op.attrs = {name: _widened(attr) for name, attr in op.attrs.items()}
    for value in (*op.results, *(argument for region in op.regions for argument in region.arguments)):
        if value.dtype in WIDENED or value.dtype.subtypes:
            value.type, value.content = _widened(value.type), None
            if value.constant is not None:
                value.constant = op.attrs["value"]


def _widened(thing: Any) -> Any:
    if isinstance(thing, DType):
        return thing.holding(*map(_widened, thing.subtypes)) if thing.subtypes else WIDENED.get(thing, thing)
    if isinstance(thing, Type) and not thing.quant:
        return thing.with_dtype(_widened(thing.dtype))
    if isinstance(thing, Dense) and thing.dtype in WIDENED and not thing.is_elided:
        wide = WIDENED[thing.dtype]
        if thing.is_splat:
            return Dense.splat(thing.array().flat[0], wide, thing.shape)
        return Dense.deferred(wide, thing.shape, thing.array, cost=thing.cost + 1)
    return thing
