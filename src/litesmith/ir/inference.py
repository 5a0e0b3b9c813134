"""Infers result types, and the elements of small tensors such as shapes. Inference only ever refines a type."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.errors import ConversionError
from litesmith.ir import dims
from litesmith.ir.builtin import trusts_declared_shapes
from litesmith.ir.core import CONTENT_LIMIT, Block, Effect, Op, Value
from litesmith.ir.dims import Dim, Shape, Sym, Unknown
from litesmith.ir.dtypes import Array
from litesmith.ir.types import OpaqueType, Type

EVALUATION_ERRORS = (Unknown, ArithmeticError, LookupError, NotImplementedError, TypeError, ValueError)
"""What `evaluate` may raise for invalid operands. The op is then left unfolded, and fails at run time."""


def infer(op: Op) -> bool:
    """Gives `op` its results, or refines those that it has. Returns whether anything changed."""
    if op.is_terminator or (op.results and op.results[0].constant is not None):
        return False
    changed = bool(op.regions) and op.infer_regions()
    started = dims.now()
    try:
        inferred = op.infer_shape()
    except Unknown:
        inferred = None
    except ConversionError:
        if not trusts_declared_shapes(op):
            raise
        inferred = None
    if op.results:
        for result, shape in zip(op.results, per_result(inferred, len(op.results)), strict=False):
            if shape is not None and shape != result.type.dims:
                changed |= _refine(op, result, shape, started)
    else:
        dtype = op.infer_dtype()
        dtypes = dtype if isinstance(dtype, list) else [dtype]
        quant = op.data_operands[0].type.quant if op.moves_data and op.data_operands else None
        shapes = per_result(inferred, len(dtypes))
        op.results = [Value(Type(dtype, shape, quant), op) for dtype, shape in zip(dtypes, shapes, strict=True)]
    if op.results and _is_small(op.results[0].type):
        changed |= _infer_contents(op, started)
    return changed


def infer_block(block: Block) -> bool:
    changed = False
    for op in block.walk():
        changed |= infer(op)
    return changed


def results_of(op: Op, evaluated: Any) -> list[Array]:
    """Converts the return value of `evaluate` to one array of the declared element type for each result."""
    arrays = evaluated if isinstance(evaluated, (list, tuple)) else [evaluated]
    return [np.asarray(array).astype(r.dtype.numpy, copy=False) for r, array in zip(op.results, arrays, strict=True)]


def per_result(inferred: Shape | list[Shape | None] | None, count: int) -> list[Shape | None]:
    return inferred if isinstance(inferred, list) else [inferred] * count


def _refine(op: Op, result: Value, shape: Shape, started: int) -> bool:
    old = result.type
    if isinstance(old, OpaqueType):
        return False
    if old.shape_conflicts(shape):
        if trusts_declared_shapes(op):
            return False
        raise op.invalid(
            f"inferred type(s) '{old.with_shape(shape)}' are incompatible with return type(s) of operation '{old}'"
        )
    if old.dims is not None:
        shape = tuple(_refined_dim(was, now, started) for was, now in zip(old.dims, shape, strict=True))
    result.type = old.with_shape(shape)
    return shape != old.dims


def _refined_dim(was: Dim, now: Dim, started: int) -> Dim:
    """Picks the old or the new dimension. A symbol from this inference is ignored, or no fixed point is reached."""
    return was if isinstance(was, int) or dims.born(now) > started else now


def _is_small(type: Type) -> bool:
    return type.is_static and type.quant is None and type.dtype.bits > 0 and type.size <= CONTENT_LIMIT


def _infer_contents(op: Op, started: int) -> bool:
    if op.results[0].is_known:
        return False
    try:
        contents = _contents(op)
    except EVALUATION_ERRORS:
        return False
    changed = False
    for result, content in zip(op.results, contents, strict=False):
        if content.shape != result.type.dims:
            continue
        if content.dtype.hasobject:
            elements = content.ravel().tolist()
            if result.content is not None:
                elements = [_refined_dim(was, now, started) for was, now in zip(result.elements, elements, strict=True)]
                if tuple(elements) == result.elements:
                    continue
            is_symbolic = any(isinstance(element, Sym) for element in elements)
            content = np.array(elements, object if is_symbolic else result.dtype.numpy).reshape(content.shape)
        result.content = content
        changed = True
    return changed


def _contents(op: Op) -> list[Array]:
    if (own := op.infer_content()) is not None:
        return [own]
    if op.regions or not op.is_foldable or op.own_effect is not Effect.NONE:
        return []
    if all(value.is_known and _is_small(value.type) for value in op.operands):
        with np.errstate(all="ignore"):
            return results_of(op, op.evaluate(*(value.array for value in op.operands)))
    if not (op.takes_symbols and _holds_sizes(op.result)):
        return []
    data = op.data_operands
    if not any(value.content is not None or value.is_known for value in data):
        return []
    evaluated = op.evaluate(
        *(_symbols(value, op.moves_data) if value in data else value.array for value in op.operands)
    )
    return [np.asarray(array, object) for array in (evaluated if isinstance(evaluated, list) else [evaluated])]


def _holds_sizes(value: Value) -> bool:
    return value.dtype.kind == "int" and value.dtype.bits >= 32 and _is_small(value.type)


def _symbols(value: Value, may_invent: bool) -> Array:
    """Returns the elements as an object array. With `may_invent`, unknown elements become fresh symbols."""
    if not _holds_sizes(value):
        raise Unknown("the tensor holds no sizes")
    shape = value.type.static_shape
    if may_invent and value.content is None and not value.is_known:
        return np.array([dims.unknown_value() for _ in range(dims.static(value.type.size))], object).reshape(shape)
    return np.array(value.elements, object).reshape(shape)
