"""Ops that search, scatter or reduce, in terms of comparisons over fixed sizes."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.common import scattering, searching
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import DType, Op, Outcome, Skip, Value, dims
from litesmith.ir.dtypes import F32, I32
from litesmith.passes.legalize.form import Forms

FORMS = Forms()

_MOST_K = 64
"""The largest k for which TOPK_V2 is spelled out, at eight ops for each."""

_MOST_COMPARED = 1 << 20
"""The largest tensor that may pair every update with every place that it could go to, in elements."""


@FORMS.of(tfl.OneHot)
def compare_with_every_class(op: common.OneHot, b: TflBuilder) -> Outcome:
    axis, shape = op.axis % op.result.rank, op.indices.shape
    classes = np.arange(op.depth.scalar_int).reshape(-1, *[1] * (len(shape) - axis))
    return b.where(
        b.equal(b.reshape(op.indices, (*shape[:axis], 1, *shape[axis:])), classes), op.on_value, op.off_value
    )


@FORMS.of(tfl.AnyOf, tfl.AllOf)
def reduce_by_de_morgan(op: common.Reduction, b: TflBuilder) -> Outcome:
    dual = b.all if isinstance(op, tfl.AnyOf) else b.any
    return b.logical_not(dual(b.logical_not(op.x), op.axes, op.keep_dims))


@FORMS.of(tfl.Prod, tfl.Sum, tfl.Max, tfl.Min)
def combine_halves(op: common.Reduction, b: TflBuilder) -> Outcome:
    x = op.x
    if not dims.static(x.type.size) or x.dtype.bits < 32:
        return Skip("it is empty, or its type is narrower than 32 bits")
    combine = {"reduce_prod": b.mul, "sum": b.add, "reduce_max": b.maximum, "reduce_min": b.minimum}[op.source_name]
    for axis in op.axes.ints:
        while (size := dims.static(x.shape[axis])) > 1:
            half = size // 2
            first, second, *odd = b.split(x, [half, half, 1] if size % 2 else 2, axis % x.rank)
            x = b.concat([combine(first, second), *odd], axis)
    return b.reshape(x, op.result.shape)


@FORMS.of(tfl.ArgMax, tfl.ArgMin)
def find_the_extreme(op: common.ArgExtreme, b: TflBuilder) -> Outcome:
    """Of the places that hold the extreme, takes the farthest from the end. Integers count them, for exactness."""
    x, axis = op.x, op.axis.scalar_int % op.x.rank
    last = dims.static(x.shape[axis]) - 1
    found = b.equal(x, (b.max if isinstance(op, tfl.ArgMax) else b.min)(x, axis, True))
    distances = np.arange(last, -1, -1).reshape([-1 if own == axis else 1 for own in range(x.rank)])
    return b.cast(b.sub(last, b.max(b.mul(b.cast(found, I32), distances), axis)), op.result.dtype)


@FORMS.of(tfl.TopK)
def take_the_greatest_in_turn(op: searching.TopK, b: TflBuilder) -> Outcome:
    """Takes the maximum k times. Masking what is taken keeps ties and infinities in the order of their indices."""
    x, count = op.x, op.k.scalar_int
    if not x.dtype.is_float or not 0 < count <= _MOST_K:
        return Skip("it is not on floats, or k is 0 or too large")
    last, places = x.rank - 1, np.arange(dims.static(x.shape[-1]))
    values, indices = [], []
    free: Value | None = None
    for _ in range(count):
        values.append(b.max(x if free is None else b.where(free, x, -math.inf), last, True))
        found = b.greater_equal(x, values[-1])
        found = found if free is None else b.logical_and(found, free)
        indices.append(b.reshape(b.argmax(b.cast(found, F32), last), values[-1].shape))
        others = b.not_equal(indices[-1], places)
        free = others if free is None else b.logical_and(free, others)
    return [b.concat(values, last), b.cast(b.concat(indices, last), op.results[1].dtype)]


@FORMS.of(tfl.UnsortedSegmentSum, tfl.SegmentSum, tfl.UnsortedSegmentMax, tfl.UnsortedSegmentMin)
def reduce_each_segment(op: Op, b: TflBuilder) -> Outcome:
    data, ids = op.operands[:2]
    return _reduced_by_place(b, op, data, ids, op.result.type.static_shape[0])


@FORMS.of(tfl.ScatterNd)
def sum_at_each_place(op: scattering.ScatterNd, b: TflBuilder) -> Outcome:
    depth = dims.static(op.indices.shape[-1])
    indexed = op.result.type.static_shape[:depth]
    steps = [math.prod(indexed[axis + 1 :]) for axis in range(depth)]
    columns = b.split(b.mul(b.cast(op.indices, I32), steps), depth, op.indices.rank - 1)
    return _reduced_by_place(
        b, op, op.updates, b.op(tfl.AddN, *columns) if depth > 1 else columns[0], math.prod(indexed)
    )


def _reduced_by_place(b: TflBuilder, op: Op, data: Value, places: Value, count: int) -> Outcome:
    updates = dims.static(places.type.size)
    if not 0 < count * dims.static(data.type.size) <= _MOST_COMPARED:
        return Skip("it would compare no pairs, or too many")
    belongs = b.equal(b.reshape(places, [1, updates, 1]), np.arange(count).reshape(-1, 1, 1))
    rows = b.reshape(data, [1, updates, data.type.size // updates])
    low, high = _extremes(data.dtype)
    reduce, neutral = {"max": (b.max, low), "min": (b.min, high)}.get(op.name.rpartition("_")[2], (b.sum, 0))
    return b.reshape(reduce(b.where(belongs, rows, neutral), 1), op.result.shape)


def _extremes(dtype: DType) -> tuple[float, float]:
    """The results of an empty segment's maximum and minimum."""
    return dtype.limits if dtype.is_integer else (-(most := float(np.finfo(dtype.numpy).max)), most)


@FORMS.of(tfl.Bucketize)
def count_passed_boundaries(op: searching.Bucketize, b: TflBuilder) -> Outcome:
    if op.x.dtype is not F32 or not op.boundaries:
        return Skip("it is not on float32, or has no boundaries")
    passed = b.greater_equal(b.reshape(op.x, [op.x.type.size, 1]), op.boundaries)
    return b.reshape(b.cast(b.sum(b.cast(passed, F32), 1), I32), op.result.shape)
