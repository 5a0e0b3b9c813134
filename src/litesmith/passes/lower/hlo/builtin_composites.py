"""Lowers the composites that exporters for LiteRT put around an op that has a builtin operator.

A composite means what its decomposition computes, and these names are a promise about that. A rule takes the promise
only for the attributes, element types and shapes that it knows. Any other composite is inlined.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects import tfl
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Dense, Op, Outcome, Patterns, Skip, Value, dims, dtypes, op_class

BUILTIN_COMPOSITES = Patterns(TflBuilder)

Rule = Callable[[hlo.Composite, TflBuilder], Outcome]

_NONE = "py_None"
_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def _composite(*labels: str, options: Collection[str] = (), operands: Collection[int] = (1,)) -> Callable[[Rule], Rule]:
    """Adds a rule for the composites with these names, which may have these attributes and numbers of operands."""

    def add(lower: Rule) -> Rule:
        def rule(op: hlo.Composite, b: TflBuilder) -> Outcome:
            if op.label not in labels:
                return None
            if not set(op.options) <= set(options) or len(op.operands) not in operands:
                return Skip("it has attributes or operands that the builtin lacks")
            if any(value.dtype is not dtypes.F32 for value in (op.operands[-1], *op.results)):
                return Skip("it does not compute in float32")
            outcome = lower(op, b)
            if outcome is None or isinstance(outcome, Skip):
                return outcome
            values = [outcome] if isinstance(outcome, Value) else outcome
            fits = len(values) == len(op.results) and not any(
                new.type.shape_conflicts(old.type.dims) for new, old in zip(values, op.results, strict=True)
            )
            return values if fits else Skip("the builtin would give other shapes")

        rule.__name__ = lower.__name__
        BUILTIN_COMPOSITES.on(hlo.Composite)(rule)
        return lower

    return add


def _pair(option: Any) -> tuple[int, ...]:
    """An attribute with a number for the height and one for the width, or one for both."""
    numbers = tuple(np.ravel(option.array() if isinstance(option, Dense) else option).astype(int).tolist())
    return numbers * 2 if len(numbers) == 1 else numbers


@_composite("aten.hardswish.default")
def hard_swish(op: hlo.Composite, b: TflBuilder) -> Outcome:
    return b.op(tfl.HardSwish, *op.operands)


@_composite("aten.gelu.default", "tfl.gelu", options=["approximate"])
def gelu(op: hlo.Composite, b: TflBuilder) -> Outcome:
    return b.op(tfl.Gelu, *op.operands, approximate=op.options.get("approximate") in (True, "tanh"))


@_composite("tfl.unpack", options=["axis", "num"])
def unpack(op: hlo.Composite, b: TflBuilder) -> Outcome:
    x, axis = op.operands[0], int(op.options.get("axis", 0))
    return b.unpack(x, axis) if -x.rank <= axis < x.rank else None


@_composite("odml.embedding_lookup", operands=(2, 3))
def embedding_lookup(op: hlo.Composite, b: TflBuilder) -> Outcome:
    """A third operand comes first, and is the dynamic size that JAX passes to every function."""
    *_, indices, table = op.operands
    if indices.rank != 1 or indices.dtype is not dtypes.I32 or table.rank < 2:
        return Skip("its indices are no vector of int32")
    # The kernel fails on an index outside the table, where the decomposition's gather takes the nearest row.
    rows = b.clip(indices, 0, dims.static(table.shape[0]) - 1)
    return b.op(op_class("tfl.embedding_lookup"), rows, table, type=op.result.type)


@_composite("odml.upsample_bilinear2d", options=["size", "align_corners", "is_nchw_op"])
def bilinear_resize(op: hlo.Composite, b: TflBuilder) -> Outcome:
    return _resized(op, b, tfl.ResizeBilinear)


@_composite("tfl.resize_nearest_neighbor", options=["size", "is_nchw_op"])
def nearest_resize(op: hlo.Composite, b: TflBuilder) -> Outcome:
    return _resized(op, b, tfl.ResizeNearest)


def _resized(op: hlo.Composite, b: TflBuilder, kind: type[Op]) -> Outcome:
    x, size, is_aligned = op.operands[0], _pair(op.options.get("size", ())), bool(op.options.get("align_corners"))
    if x.rank != 4 or len(size) != 2 or "is_nchw_op" not in op.options:
        return Skip("it does not give the size and the layout of an image")
    image = b.transpose(x, _TO_CHANNELS_LAST) if op.options["is_nchw_op"] else x
    resized = b.op(kind, image, b.ints(size), align_corners=is_aligned, half_pixel_centers=not is_aligned)
    return b.transpose(resized, _TO_CHANNELS_FIRST) if op.options["is_nchw_op"] else resized


@_composite(
    "aten.avg_pool2d.default",
    options=["kernel_size", "stride", "padding", "ceil_mode", "count_include_pad", "divisor_override"],
)
def average_pool(op: hlo.Composite, b: TflBuilder) -> Outcome:
    """Pools the image padded with zeros, and corrects the windows that PyTorch divides by less than their size."""
    x, options = op.operands[0], op.options
    size, padding = _pair(options.get("kernel_size", ())), _pair(options.get("padding", 0))
    strides = _pair(options.get("stride", ())) or size
    if x.rank != 4 or {len(size), len(strides), len(padding)} != {2} or options.get("divisor_override", _NONE) != _NONE:
        return Skip("it is no plain average over an image")
    image, window = b.transpose(x, _TO_CHANNELS_LAST), Window(size, strides, (1, 1), "VALID")
    counts_padding, pads, counts = bool(options.get("count_include_pad", True)), [], []
    for length, steps, width, stride, pad in zip(x.shape[2:], op.result.shape[2:], size, strides, padding, strict=True):
        length, starts = dims.static(length), np.arange(dims.static(steps)) * stride - pad
        pads.append((pad, max(int(starts[-1]) + width - length, pad)))
        margin = pad * counts_padding
        counts.append(np.minimum(starts + width, length + margin) - np.maximum(starts, -margin))
    if any(padding) and not counts_padding and tuple(pads) == window._replace(padding="SAME").pads(x.shape[2:]):
        pooled = b.op(tfl.AveragePool2D, image, **tfl.AveragePool2D.attrs_for(window._replace(padding="SAME")))
    else:
        pooled = b.op(tfl.AveragePool2D, b.pad(image, [(0, 0), *pads, (0, 0)]), **tfl.AveragePool2D.attrs_for(window))
        factors = size[0] * size[1] / np.outer(*counts)
        pooled = pooled if (factors == 1).all() else b.mul(pooled, factors[None, :, :, None])
    return b.transpose(pooled, _TO_CHANNELS_FIRST)
