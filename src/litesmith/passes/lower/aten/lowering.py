"""The lowering of each aten op. Most have an equivalent in another dialect, and only change their name."""

from __future__ import annotations

import functools
import math

import numpy as np

from litesmith.dialects import aten, tf
from litesmith.dialects.tf import TfBuilder, scattering
from litesmith.ir import Module, Op, Outcome, Patterns, Skip, dims, rewrite
from litesmith.ir.builtin import REFUSAL
from litesmith.passes.expression import Expr, Formulas, Replacement, concat
from litesmith.passes.lower.onnx.signs import from_the_front

RENAMING = Patterns(TfBuilder)
RULES = Formulas(TfBuilder, takes_complex=True)


def lower(module: Module, explain: bool) -> None:
    rules = RENAMING + RULES
    if any(op.name == "aten.choose_qparams" for op in module.walk()):
        from litesmith.passes.lower.aten import quantization

        rewrite(module, quantization.HYBRID)
        rules += quantization.RULES
    skipped = rewrite(module, rules).skipped
    if explain:
        for op, reason in skipped.items():
            op.attrs[REFUSAL] = reason


@RENAMING.on(Op)
def rename(op: Op, b: TfBuilder) -> Outcome:
    if (kind := aten.EQUIVALENTS.get(type(op))) is None:
        return None
    return b.create(kind, op.operands, op.attrs, types=[result.type for result in op.results]).results


@RULES.formula(aten.Trunc)
def truncate(x: Expr) -> Expr:
    return (x < 0).choose(x.ceil(), x.floor())


@RULES.formula(aten.Silu)
def silu(x: Expr) -> Expr:
    return x * x.op(tf.Sigmoid)


@RULES.formula(aten.Hardsigmoid)
def hard_sigmoid(x: Expr) -> Expr:
    return (x + 3).op(tf.Relu6) * (1 / 6)


@RULES.formula(aten.Hardswish)
def hard_swish(x: Expr) -> Expr:
    return x * hard_sigmoid(x)


@RULES.rule(aten.Gelu)
def gelu(op: aten.Gelu, x: Expr) -> Expr:
    if op.approximate == "tanh":
        return x * 0.5 * (((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).tanh() + 1)
    return x * 0.5 * ((x * math.sqrt(0.5)).op(tf.Erf) + 1)


@RULES.formula(aten.Linear)
def linear(x: Expr, weight: Expr, bias: Expr | None = None) -> Expr:
    product = x.wrap(x.builder.matmul(x.value, weight.value, adj_y=True))
    return product if bias is None else product + bias


def _offsets(x: Expr, first: int, indices: tuple[Expr, ...]) -> Expr:
    """Indices into the axes of `x` from `first` on, as one index into those axes, merged."""
    stop = first + len(indices)
    terms = [from_the_front(index, x.dim(axis)) for axis, index in enumerate(indices, first)]
    scaled = [term * x.size(axis + 1, stop) for axis, term in enumerate(terms[:-1], first)]
    return functools.reduce(Expr.__add__, [*scaled, terms[-1]])


def _out_of_range(x: Expr, first: int, indices: tuple[Expr, ...]) -> Skip | None:
    for size, index in zip(x.value.shape[first:], indices, strict=False):
        if isinstance(size, int) and index.value.is_known:
            outside = (index.value.array < -size) | (index.value.array >= size)
            if outside.any():
                return Skip(f"its index {index.value.array[outside].flat[0]} lies outside an axis of size {size}")
    return None


@RULES.rule(aten.Index)
def index(op: aten.Index, x: Expr, *indices: Expr) -> Replacement:
    if refusal := _out_of_range(x, op.dim, indices):
        return refusal
    stop, offsets = op.dim + len(indices), _offsets(x, op.dim, indices)
    count = dims.product(x.value.shape[op.dim : stop])
    is_whole = offsets.value.is_known and offsets.value.type.size == count
    if is_whole and np.array_equal(offsets.value.array.ravel(), np.arange(dims.static(count))):
        return x.reshape(*x.dims(0, op.dim), *offsets.dims(), *x.dims(stop))
    merged = x if len(indices) == 1 else x.reshape(*x.dims(0, op.dim), x.size(op.dim, stop), *x.dims(stop))
    return merged.gather(offsets, op.dim)


@RULES.rule(aten.IndexPut)
def index_put(op: aten.IndexPut, x: Expr, values: Expr, *indices: Expr) -> Replacement:
    if refusal := _out_of_range(x, 0, indices):
        return refusal
    offsets, row = _offsets(x, 0, indices), x.dims(len(indices))
    kind = scattering.TensorScatterAdd if op.accumulate else scattering.TensorScatterUpdate
    rows, count = x.reshape(x.size(0, len(indices)), *row), offsets.size()
    return rows.op(kind, offsets.reshape(count, 1), values.reshape(count, *row)).reshape(*x.dims())


@RULES.rule(aten.SliceScatter)
def slice_scatter(op: aten.SliceScatter, x: Expr, part: Expr, start: Expr) -> Expr:
    if not (start.value.is_known and isinstance(op.part.shape[op.dim], int)):
        corner = start * [int(axis == op.dim % x.rank) for axis in range(x.rank)]
        return x.op(scattering.XlaDynamicUpdateSlice, part, corner)
    pieces = [x.along(op.dim, slice(start)), part, x.along(op.dim, slice(start + part.dim(op.dim), None))]
    return concat([piece for piece in pieces if piece.value.shape[op.dim] != 0] or [x], op.dim)
