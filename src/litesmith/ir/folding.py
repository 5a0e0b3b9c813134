"""Constant folding. Large results are deferred, so weights are computed once, as they are written."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from litesmith.ir import dims
from litesmith.ir.attributes import attribute_key
from litesmith.ir.core import Effect, Op
from litesmith.ir.dense import SMALL, Dense
from litesmith.ir.dtypes import Array
from litesmith.ir.inference import EVALUATION_ERRORS, results_of
from litesmith.ir.types import Type

MOST_DEFERRED_STEPS = 24
"""The deepest deferred expression. Reading a deeper one would recurse far, and recompute its shared parts."""

MOST_GROWTH = 4
ALWAYS_FOLDED_SIZE = 1 << 18
"""Above this many elements a result is folded only if it is at most `MOST_GROWTH` times its operands' size."""


def fold(op: Op) -> list[Dense] | None:
    """Returns the results of `op` as constants, or None if it cannot be folded."""
    if not op.results or op.results[0].constant is not None or not op.is_foldable:
        return None
    if op.results[0].content is not None and all(result.is_known for result in op.results):
        return [Dense.of(result.array, result.dtype) for result in op.results]
    if 0 in (op.results[0].type.dims or ()) and op.effect is Effect.NONE:
        empty = [dense for result in op.results if (dense := _empty_constant(result.type)) is not None]
        if len(empty) == len(op.results):
            return empty
    operands = []
    for value in op.operands:
        constant = value.constant or _empty_constant(value.type)
        if constant is None or constant.is_elided or value.type.quant:
            return None
        operands.append(constant)
    if op.regions or op.effect is not Effect.NONE or any(r.type.quant or r.dtype.is_handle for r in op.results):
        return None
    try:
        return _fold_constants(op, operands)
    except EVALUATION_ERRORS:
        return None


def _empty_constant(type: Type) -> Dense | None:
    """Returns the constant of this type if the type has no elements, or None. Many kernels fail on empty tensors."""
    if not (0 in (type.dims or ()) and type.is_static and type.dtype.bits) or type.quant:
        return None
    return Dense.of(np.zeros(type.static_shape, type.dtype.numpy), type.dtype)


def _fold_constants(op: Op, operands: list[Dense]) -> list[Dense] | None:
    if all(result.type.is_static for result in op.results):
        size = sum(dims.static(result.type.size) for result in op.results)
        if size > SMALL and all(operand.size <= SMALL or operand.is_splat for operand in operands):
            operands = list(map(_as_splat, operands))  # So that a broadcast mask of ones is known to be one.
        if len(op.results) == 1 and (splat := _fold_splat(op, operands)):
            return [splat]
        if size > max(ALWAYS_FOLDED_SIZE, MOST_GROWTH * sum(operand.size for operand in operands)):
            return None
        cost = 1 + sum(operand.cost for operand in operands)
        cannot_fail = op.is_elementwise or (
            op.moves_data
            and all(v.constant and v.constant.size <= SMALL for v in op.operands if v not in op.data_operands)
        )
        if size > SMALL and cost <= MOST_DEFERRED_STEPS and cannot_fail:
            return [_deferred(op, operands, index, cost) for index in range(len(op.results))]
    arrays = _compute(op, operands)
    if any(result.type.shape_conflicts(array.shape) for result, array in zip(op.results, arrays, strict=True)):
        return None
    return [Dense.of(array, result.dtype) for result, array in zip(op.results, arrays, strict=True)]


def _compute(op: Op, operands: list[Dense]) -> list[Array]:
    with np.errstate(all="ignore"):
        return results_of(op, op.evaluate(*(operand.array() for operand in operands)))


def _deferred(op: Op, operands: list[Dense], index: int, cost: int) -> Dense:
    type = op.results[index].type

    def recipe() -> Hashable:
        return op.name, index, type, attribute_key(op.attrs), *(operand.key() for operand in operands)

    return Dense.deferred(
        type.dtype,
        type.static_shape,
        lambda: _compute(op, operands)[index],
        cost=cost,
        recipe=recipe,
        operands=operands,
    )


def _as_splat(small: Dense) -> Dense:
    """The constant as a splat if all its elements have the same bits, and else as it is."""
    if small.is_splat or small.dtype.numpy.hasobject or small.uniform() is None:
        return small
    array = small.array()
    is_splat = array.tobytes() == array.flat[0].tobytes() * array.size  # 0.0 equals -0.0.
    return Dense.splat(array.flat[0], small.dtype, small.shape) if is_splat else small


def _fold_splat(op: Op, operands: list[Dense]) -> Dense | None:
    with np.errstate(all="ignore"):
        if op.is_elementwise and all(operand.is_splat for operand in operands):
            value = op.evaluate(*(np.asarray(o.array().flat[0], o.dtype.numpy) for o in operands))
        else:
            value = op.evaluate_splat(*operands)
        if value is None:
            return None
        return Dense.splat(results_of(op, value)[0], op.result.dtype, op.result.type.static_shape)
