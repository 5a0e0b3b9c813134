"""Lowers the fused steps of optimizers to reads, arithmetic and assignments."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects import tf
from litesmith.dialects.common.searching import Unique
from litesmith.dialects.tf import optimizers, scattering, searching
from litesmith.dialects.tf.variables import AssignVariableOp, ReadVariableOp
from litesmith.passes.expression import Expr, Formulas
from litesmith.passes.lower.decompose.loops import Inside, repeat

OPTIMIZERS = Formulas()


class _ExprMath:
    sqrt, exp, sign = staticmethod(Expr.sqrt), staticmethod(Expr.exp), staticmethod(Expr.sign)
    maximum, where = staticmethod(Expr.at_least), staticmethod(Expr.choose)


_MATH = _ExprMath()


def _assign(handle: Expr, value: Expr) -> None:
    handle.builder.create(AssignVariableOp, [handle.value, value.value])


@OPTIMIZERS.rule(optimizers.Apply)
def apply_step(op: optimizers.Apply, *operands: Expr) -> list[Expr]:
    handles, gradient, indices, scalars = op.split(operands)
    values = [handle.op(ReadVariableOp) for handle in handles]
    scalars = [scalar.cast(gradient.dtype) for scalar in scalars]
    if indices is None:
        stepped = op.stepped(_MATH, values, gradient, scalars)
    else:
        if _are_distinct(indices):
            rows = op.stepped(_MATH, [value.gather(indices) for value in values], gradient, scalars)
        else:
            indices, rows = _step_repeated_rows(op, values, gradient, indices, scalars)
        stepped = [
            value.op(scattering.TensorScatterUpdate, indices.expand(1), new)
            for value, new in zip(values, rows, strict=True)
        ]
    for handle, value in zip(handles, stepped, strict=True):
        _assign(handle, value)
    return []


def _are_distinct(indices: Expr) -> bool:
    """Whether no index can occur twice. Keras's optimizers see to that with Unique."""
    if indices.value.is_known:
        return len(set(indices.value.ints)) == len(indices.value.ints)
    unique = indices.value.made_by(Unique)
    return unique is not None and unique.results[0] is indices.value


def _step_repeated_rows(
    op: optimizers.Apply, values: Sequence[Expr], gradient: Expr, indices: Expr, scalars: Sequence[Expr]
) -> tuple[Expr, Sequence[Expr]]:
    """Returns the indices in sorted order, and the rows as they are after the step of each.

    A repeated index starts from the result of its predecessor. After n turns of the loop, the first n occurrences of
    each index are right, so the loop runs as often as the commonest index occurs.
    """
    indices, order = indices.saturated().results(searching.TopKV2, indices.dim(0))  # The sort is stable.
    gradient, places = gradient.gather(order), indices.count(indices.dim(0))
    previous = (places - 1).at_least(0)
    firsts = places.op(scattering.UnsortedSegmentMin, indices, values[0].dim(0)).gather(indices)
    is_first = firsts.equals(places).reshape(-1, *[1] * (gradient.rank - 1))
    turns = (places - firsts).pad({0: (0, 1)}).max(0) + 1
    starts = [value.gather(indices) for value in values]

    def turn(inside: Inside, done: Expr, *rows: Expr) -> list[Expr]:
        pairs = zip(starts, rows, strict=True)
        before = [inside(is_first).choose(start, row.gather(previous)) for start, row in pairs]
        return [done + 1, *op.stepped(_MATH, before, inside(gradient), list(map(inside, scalars)))]

    return indices, repeat([turns.constant(0), *starts], lambda done, *_: done < turns, turn)[1:]


@OPTIMIZERS.rule(optimizers.ScaleRows)
def scale_rows(op: optimizers.ScaleRows, handle: Expr, indices: Expr, updates: Expr) -> list[Expr]:
    old = handle.op(ReadVariableOp)
    updates = updates.broadcast_to(*indices.dims(), *old.dims(1))
    factors = updates.op(scattering.UnsortedSegmentProd, indices, old.dim(0))
    _assign(handle, old.op(tf.Div if op.divides else tf.Mul, factors))
    return []
