"""Brings convolutions, windows and pads to the forms that tfl has, while they are still StableHLO or MHLO."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from litesmith.dialects import stablehlo as hlo
from litesmith.ir import (
    Builder,
    Dense,
    Module,
    Op,
    Outcome,
    Patterns,
    Value,
    define_pass,
    dims,
    dtypes,
    op_class,
    rewrite,
)
from litesmith.ir.attributes import DenseArray, Struct
from litesmith.ir.cloning import clone_block
from litesmith.passes.lower.hlo.assertions import drop_shape_assertions
from litesmith.passes.lower.hlo.windows import Sliding

RULES = Patterns()


@define_pass("prepare-hlo")
def prepare_hlo(module: Module) -> None:
    """Gives HLO convolutions and windows tfl's layouts and two spatial axes, and makes ops of their padding."""
    drop_shape_assertions(module)
    rewrite(module, RULES, folding=False)


def _with_dense_arrays(attrs: dict[str, Any]) -> dict[str, Any]:
    """Turns tuples into dense arrays, as the parser does, so that they print correctly in either dialect."""
    return {
        key: DenseArray(value, dtypes.BOOL if key == "window_reversal" else dtypes.I64)
        if type(value) is tuple
        else value
        for key, value in attrs.items()
    }


def _like(
    op: Op, b: Builder, name: str, *operands: Value, shape: Sequence[dims.Dim] | None = None, **attrs: Any
) -> Value:
    """A new op in the dialect of `op`, with the element type of its first operand."""
    return b.create(
        op_class(f"{op.dialect}.{name}"),
        operands,
        _with_dense_arrays(attrs),
        types=[operands[0].type.with_shape(shape)],
    ).result


def _transposed(op: Op, b: Builder, x: Value, order: Sequence[int]) -> Value:
    return x if list(order) == sorted(order) else _like(op, b, "transpose", x, permutation=tuple(order))


def _padded(op: Op, b: Builder, x: Value, value: Value, edges: Sequence[Sequence[int]], gaps: Sequence[int]) -> Value:
    low, high = zip(*edges, strict=True)
    return _like(op, b, "pad", x, value, edge_padding_low=low, edge_padding_high=high, interior_padding=tuple(gaps))


def _convolution(op: hlo.Convolution, b: Builder, x: Value, kernel: Value, /, **changes: Any) -> Value:
    return b.create(
        type(op), [x, kernel], op.attrs | _with_dense_arrays(changes), types=[op.result.type.with_shape(None)]
    ).result


def _numbers(op: Op, **layouts: Sequence[int]) -> Struct:
    """The inverse of `Convolution.layout`."""
    *spatial, inputs, outputs = layouts.pop("kernel")
    fields: dict[str, Any] = {"kernel_input_feature_dimension": inputs, "kernel_output_feature_dimension": outputs}
    fields["kernel_spatial_dimensions"] = tuple(spatial)
    for tensor, (batch, *spatial, feature) in layouts.items():
        fields |= {f"{tensor}_batch_dimension": batch, f"{tensor}_feature_dimension": feature}
        fields[f"{tensor}_spatial_dimensions"] = tuple(spatial)
    return Struct(f"{op.dialect}.conv", fields)


@RULES.on(hlo.Convolution)
def add_second_spatial_axis(op: hlo.Convolution, b: Builder) -> Outcome:
    """Makes a 1-D convolution 2-D, by adding a spatial axis of size 1 after the existing one."""
    if op.spatial_rank != 1 or not (op.lhs.type.is_static and op.rhs.type.is_static) or op.rhs.type.quant:
        return None
    layouts, operands = {}, []
    for tensor, value in (("input", op.lhs), ("kernel", op.rhs), ("output", None)):
        place = int(tensor != "kernel")
        axis = op.layout(tensor)[place]
        layouts[tensor] = [each + (each > axis) for each in op.layout(tensor)]
        layouts[tensor].insert(place + 1, axis + 1)
        if value is not None:
            operands.append(
                _like(op, b, "reshape", value, shape=(*value.shape[: axis + 1], 1, *value.shape[axis + 1 :]))
            )
    steps = {
        key: (*op.attrs[key], 1) for key in ("window_strides", "lhs_dilation", "rhs_dilation") if op.attrs.get(key)
    }
    padding, reversal = Dense.of(np.array([*op.edges, (0, 0)], np.int64)), (bool(op.reversed_axes), False)
    (x, kernel), numbers = operands, _numbers(op, **layouts)
    y = _convolution(op, b, x, kernel, dimension_numbers=numbers, padding=padding, window_reversal=reversal, **steps)
    return _like(op, b, "reshape", y, shape=op.result.shape)


@RULES.on(hlo.Convolution)
def use_tfl_layout(op: hlo.Convolution, b: Builder) -> Outcome:
    """Channels go last. A kernel becomes OHWI; IHWO if it is depthwise, and DHWIO in three dimensions."""
    rank = op.spatial_rank
    if rank not in (2, 3) or any(value.type.quant for value in (op.rhs, op.result)):
        return None
    is_depthwise = op.feature_group_count > 1 and op.rhs.shape[op.layout("kernel")[-2]] == 1
    plain = list(range(rank + 2))
    wanted = plain if rank == 3 else [1, 2, 0, 3] if is_depthwise else [1, 2, 3, 0]
    if (op.layout("input"), op.layout("kernel"), op.layout("output")) == (plain, wanted, plain):
        return None
    x = _transposed(op, b, op.lhs, op.layout("input"))
    kernel = _transposed(op, b, op.rhs, [op.layout("kernel")[wanted.index(axis)] for axis in plain])
    y = _convolution(op, b, x, kernel, dimension_numbers=_numbers(op, input=plain, kernel=wanted, output=plain))
    return _transposed(op, b, y, [op.layout("output").index(axis) for axis in plain])


@RULES.on(hlo.Convolution)
def make_padding_explicit(op: hlo.Convolution, b: Builder) -> Outcome:
    """Moves padding other than SAME into a pad op. A transposed convolution keeps its padding."""
    if not any(map(any, op.edges)) or max(op.per_axis(op.lhs_dilation)) > 1 or op.lhs.type.quant:
        return None
    window = op.window(dims.permute(op.rhs.shape, op.layout("kernel"))[:-2])._replace(padding="SAME")
    if tuple(op.edges) == window.pads(dims.permute(op.lhs.shape, op.layout("input"))[1:-1]):
        return None
    edges = dict(zip(op.layout("input")[1:-1], op.edges, strict=True))
    axes = range(op.lhs.rank)
    x = _padded(op, b, op.lhs, b.constant(0, op.lhs.dtype), [edges.get(a, (0, 0)) for a in axes], [0] * len(axes))
    return _convolution(op, b, x, op.rhs, padding=Dense.of(np.zeros((op.spatial_rank, 2), np.int64)))


@RULES.on(hlo.Pad)
def slice_for_negative_padding(op: hlo.Pad, b: Builder) -> Outcome:
    if min((*op.low, *op.high), default=0) >= 0 or any(op.interior):
        return None
    starts = tuple(max(-low, 0) for low in op.low)
    limits = tuple(size + min(high, 0) for size, high in zip(op.x.type.static_shape, op.high, strict=True))
    if any(start > limit for start, limit in zip(starts, limits, strict=True)):
        return None
    x = _like(op, b, "slice", op.x, start_indices=starts, limit_indices=limits, strides=(1,) * op.x.rank)
    edges = [(max(low, 0), max(high, 0)) for low, high in zip(op.low, op.high, strict=True)]
    return _padded(op, b, x, op.value, edges, op.interior) if any(map(any, edges)) else x


@RULES.on(hlo.ReduceWindow)
def pool_channels_last(op: hlo.ReduceWindow, b: Builder) -> Outcome:
    if len(op.inputs) != 1 or len(op.size) != 4 or Sliding.of(op).moving_axes != [2, 3]:
        return None
    order = (0, 2, 3, 1)
    keys = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
    attrs: dict[str, Any] = {key: dims.permute(op.attrs[key], order) for key in keys if op.attrs.get(key)}
    attrs["padding"] = Dense.of(np.array([op.edges[axis] for axis in order], np.int64))
    operands = [_transposed(op, b, op.inputs[0], order), *op.initial]
    return _transposed(
        op,
        b,
        b.create(type(op), operands, _with_dense_arrays(attrs), regions=[clone_block(op.body)]).result,
        (0, 3, 1, 2),
    )
