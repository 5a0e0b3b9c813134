"""Ops that rank elements or look for them."""

from __future__ import annotations

from litesmith.dialects import onnx, tf
from litesmith.dialects.tf import scattering, searching
from litesmith.ir import dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.onnx.rules import RULES


def _turned(x: Expr) -> Expr:
    """An order-reversing map that is its own inverse. Negation would overflow on the least integer."""
    if not x.dtype.is_integer:
        return -x
    return (-1 if x.dtype.kind == "int" else x.dtype.limits[1]) - x


@RULES.rule(onnx.TopK)
def lower_top_k(op: onnx.TopK, x: Expr, k: Expr) -> list[Expr]:
    keys = (x if op.largest else _turned(x)).move_axis(op.axis, -1)
    values, indices = (each.move_axis(-1, op.axis) for each in keys.results(searching.TopKV2, k.reshape().saturated()))
    return [values if op.largest else _turned(values), indices.cast(dtypes.I64)]


def _places_of(x: Expr) -> Expr:
    return (x if x.dtype is dtypes.BOOL else x.differs(0)).op(searching.Where)


@RULES.formula(onnx.NonZero)
def lower_non_zero(x: Expr) -> Expr:
    return _places_of(x if x.rank else x.reshape(1)).transpose(1, 0)


@RULES.rule(onnx.Compress)
def lower_compress(op: onnx.Compress, x: Expr, condition: Expr) -> Expr:
    return (x.reshape(-1) if op.axis is None else x).gather(_places_of(condition).reshape(-1), op.axis or 0)


@RULES.rule(onnx.Unique)
def lower_unique(op: onnx.Unique, x: Expr) -> list[Expr]:
    x, axis = (x.reshape(-1), 0) if op.axis is None else (x, op.axis)
    keys = x if x.rank == 1 else _ranks_of_rows(x.move_axis(axis, 0))
    distinct, places = keys.cast(dtypes.I32 if x.dtype is dtypes.BOOL else keys.dtype).results(searching.Unique)
    count = distinct.dim(0)
    if op.is_sorted:
        places = _turned(distinct).results(searching.TopKV2, count)[1].op(tf.InvertPermutation).gather(places)
    firsts = places.count(places.dim(0)).op(scattering.UnsortedSegmentMin, places, count)
    counts = places.full(1).op(scattering.UnsortedSegmentSum, places, count)
    return [x.gather(firsts, axis), *(each.cast(dtypes.I64) for each in (firsts, places, counts))]


def _ranks_of_rows(x: Expr) -> Expr:
    """For each row, how many come before it in lexicographic order. It compares every pair of rows."""
    rows = x.reshape(x.dim(0), x.size(1))
    own, other = rows.expand(1), rows.expand(0)
    first_difference = own.differs(other).cast(dtypes.I32).argmax(2)
    return (other < own).cast(dtypes.I32).gather(first_difference, 2, batch_dims=2).sum(1)
