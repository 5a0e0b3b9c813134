"""Ops that are linear along an axis, as dense layers and means of images. They hold for finite numbers only."""

from __future__ import annotations

import math

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.common.resizing import Resize
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.quantization import quantized_constant
from litesmith.ir import Array, Dense, Outcome, Quantization, Skip, Value, dims
from litesmith.ir.dtypes import I8
from litesmith.passes.legalize.form import Forms
from litesmith.passes.matching import moves_nothing

FORMS = Forms()

_MOST_WEIGHTS = 1 << 18
_TOO_LARGE = Skip("its matrix would be too large")
_NOT_REAL = Skip("its elements are no real numbers")


def _is_real(x: Value) -> bool:
    return x.dtype.is_float or (x.type.quant is not None and x.type.quant.storage.kind == "int")


def _permuted(b: TflBuilder, x: Value, order: tuple[int, ...]) -> Value:
    if moves_nothing(x.shape, order):
        return b.reshape(x, [x.shape[axis] for axis in order])
    return b.transpose(x, order)


def _multiply(
    b: TflBuilder, x: Value, axis: int, matrix: Array, scale: float = 1.0, result: Quantization | None = None
) -> Value:
    """`scale * matrix @ x` along the axis. For a quantized `x` the matrix holds small integers, and so stays exact."""
    shape = x.type.static_shape
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    rows = b.reshape(_permuted(b, b.reshape(x, [outer, shape[axis], inner]), (0, 2, 1)), [outer * inner, shape[axis]])
    if x.type.quant is None:
        product = b.fully_connected(rows, b.constant(matrix * scale, x.dtype))
    else:
        weights = quantized_constant(b, Dense.of(matrix, I8), Quantization(I8, (float(np.float32(scale)),), (0,)))
        type = rows.type.with_quant(result or x.type.quant).with_shape(None)
        product = b.op(tfl.FullyConnected, rows, weights, None, type=type)
    columns = _permuted(b, b.reshape(product, [outer, inner, len(matrix)]), (0, 2, 1))
    return b.reshape(columns, (*shape[:axis], len(matrix), *shape[axis + 1 :]))


@FORMS.of(tfl.Gather, quantized=True)
def gather_by_product(op: tfl.Gather, b: TflBuilder) -> Outcome:
    places, axis = op.indices.array.ravel(), op.axis % op.params.rank
    size = dims.static(op.params.shape[axis])
    if op.batch_dims or not places.size or places.min() < 0 or places.max() >= size:
        return Skip("it is batched, or an index is out of range")
    if not _is_real(op.params) or size * places.size > _MOST_WEIGHTS:
        return _TOO_LARGE if _is_real(op.params) else _NOT_REAL
    return b.reshape(_multiply(b, op.params, axis, places[:, None] == np.arange(size)), op.result.shape)


@FORMS.of(tfl.Cumsum)
def accumulate_by_product(op: common.Scan, b: TflBuilder) -> Outcome:
    axis = op.axis.scalar_int % op.x.rank
    size = dims.static(op.x.shape[axis])
    if not _is_real(op.x) or size**2 > _MOST_WEIGHTS:
        return _TOO_LARGE if _is_real(op.x) else _NOT_REAL
    earlier = np.tri(size, k=-op.exclusive)
    return _multiply(b, op.x, axis, earlier.T if op.reverse else earlier)


@FORMS.of(tfl.ResizeBilinear)
def interpolate_by_products(op: Resize, b: TflBuilder) -> Outcome:
    x = op.x
    for axis in (1, 2):
        old, new = dims.static(x.shape[axis]), dims.static(op.result.shape[axis])
        if old * new > _MOST_WEIGHTS:
            return _TOO_LARGE
        if old != new:
            matrix = op.evaluate(np.eye(old, dtype=np.float32)[None, :, None], np.array([new, 1]))[0, :, 0]
            x = _multiply(b, x, axis, matrix)
    return x


def _reduced_last(b: TflBuilder, op: common.Reduction) -> Value:
    """The operand as [outer, reduced, inner], transposed only if the reduced axes are not neighbours."""
    x, axes = op.x, sorted(op.reduced_axes)
    count = math.prod(x.type.static_shape[axis] for axis in axes)
    if axes[-1] - axes[0] < len(axes):
        return b.reshape(x, [math.prod(x.type.static_shape[: axes[0]]), count, -1])
    kept = [axis for axis in range(x.rank) if axis not in axes]
    return b.reshape(_permuted(b, x, (*kept, *axes)), [-1, count, 1])


@FORMS.of(tfl.Mean, quantized=True)
def average_along_the_width(op: common.Reduction, b: TflBuilder) -> Outcome:
    if not op.reduced_axes:
        return Skip("it reduces no axis")
    rows = _reduced_last(b, op)
    image = b.reshape(rows, [1, *rows.shape])
    return b.reshape(b.rebuild(op, [image, b.ints([2])], op.attrs | {"keep_dims": True})[0], op.result.shape)


@FORMS.of(tfl.Mean, quantized=True)
def average_by_product(op: common.Reduction, b: TflBuilder) -> Outcome:
    if not op.reduced_axes or not _is_real(op.x):
        return Skip("it reduces no axis, or no real numbers")
    rows = _reduced_last(b, op)
    if (count := dims.static(rows.shape[1])) > _MOST_WEIGHTS // 4:
        return _TOO_LARGE
    return b.reshape(_multiply(b, rows, 1, np.ones((1, count)), 1 / count, op.result.type.quant), op.result.shape)
