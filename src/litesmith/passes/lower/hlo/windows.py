"""Lowers `reduce_window` to a pool, to a cumulative op, or to one slice for each tap of the window."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects import tf
from litesmith.dialects.common import integers_of, pairs_of
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Block, Dim, Op, Outcome, Skip, Value, dims, op_class
from litesmith.passes.lower.hlo.elementwise import applied
from litesmith.passes.lower.hlo.reductions import is_neutral, reduction_of
from litesmith.passes.lower.hlo.rules import RULES
from litesmith.passes.lower.hlo.shapes import padded, padded_dynamically, product, sizes_of

_MAX_TAPS = 256
"""The largest window that is unrolled. Each tap costs a slice and a copy of the region's ops."""


class Sliding(NamedTuple):
    """How a window moves over every axis of a tensor, which is first dilated by `gaps` and padded by `edges`."""

    window: Window
    edges: Sequence[tuple[Dim, Dim]]
    gaps: Sequence[int]

    @staticmethod
    def of(op: hlo.ReduceWindow) -> Sliding:
        return Sliding(op.window, op.edges, op.gaps)

    @property
    def moving_axes(self) -> list[int]:
        axes = zip(self.window.size, self.window.strides, self.edges, self.gaps, strict=True)
        return [axis for axis, steps in enumerate(axes) if steps != (1, 1, (0, 0), 0)]

    @property
    def is_pool(self) -> bool:
        is_dense = not any(self.gaps) and set(self.window.dilations) == {1}
        return is_dense and 1 <= len(self.moving_axes) <= 3

    def is_same_on(self, x: Value) -> bool:
        return tuple(self.edges) == self.window._replace(padding="SAME").pads(x.shape)


@RULES.on(hlo.ReduceWindow)
def lower_reduce_window(op: hlo.ReduceWindow, b: TfBuilder) -> Outcome:
    return _lower_window(b, op.body, op.inputs, op.initial, Sliding.of(op))


@RULES.on(hlo.CustomCall)
def lower_dynamic_reduce_window(op: hlo.CustomCall, b: TfBuilder) -> Outcome:
    if op.target != "stablehlo.dynamic_reduce_window":
        return None
    *data, size, strides, spacing, dilations, edges = op.operands
    inputs, initial = data[: len(data) // 2], data[len(data) // 2 :]
    window = Window(integers_of(size), strides.ints, dilations.ints, "VALID")
    sliding = Sliding(window, pairs_of(edges), [n - 1 for n in spacing.ints])
    if size.is_known and not edges.is_known and not any(sliding.gaps):
        inputs = [padded_dynamically(b, x, first, b.ints(edges)) for x, first in zip(inputs, initial, strict=True)]
        sliding = sliding._replace(edges=[(0, 0)] * len(window.size))
    return _lower_window(b, op.reducer, inputs, initial, sliding)


@RULES.on(hlo.SelectAndScatter)
def lower_max_pool_gradient(op: hlo.SelectAndScatter, b: TfBuilder) -> Outcome:
    """Lowers the op that adds each value to the first maximum of its window, on two axes at most."""
    select, x = op.regions[0], op.x
    compare = select.results[0].made_by(hlo.Compare)
    picks_maximum = compare is not None and compare.direction == "GE" and list(compare.operands) == select.arguments
    if not picks_maximum or reduction_of(op.regions[1]) is not tf.Sum or not is_neutral(op.initial, tf.Sum):
        return Skip("it is not the gradient of a max pool")
    moving = Sliding(op.window, op.edges, [0] * x.rank).moving_axes
    if len(moving) > 2 or x.rank < 2 or not x.dtype.is_float:
        return Skip("it is not the gradient of a max pool over floats on two axes")
    spatial = sorted([*moving, *hlo.other_axes(x.rank, moving)][:2])
    order = [*hlo.other_axes(x.rank, spatial), *spatial]
    grown = b.transpose(padded(b, x, b.constant(-np.inf, x.dtype), op.edges), order)
    images, dy = (b.reshape(each, [-1, *sizes_of(b, each)[-2:], 1]) for each in (grown, b.transpose(op.source, order)))
    ksize, strides = ((1, *dims.permute(each, spatial), 1) for each in op.window[:2])
    attrs: dict[str, Any] = {"ksize": ksize, "strides": strides, "padding": "VALID"}
    dx = b.op(op_class("tf.MaxPoolGrad"), images, b.op(tf.MaxPool, images, **attrs), dy, **attrs)
    dx = b.transpose(b.reshape(dx, sizes_of(b, grown)), np.argsort(order).tolist())
    return padded(b, dx, None, [(-low, -high) for low, high in op.edges])


def _lower_window(b: TfBuilder, body: Block, inputs: list[Value], initial: list[Value], sliding: Sliding) -> Outcome:
    kind, x = reduction_of(body), inputs[0]
    if is_neutral(initial[0], kind):
        if (running := _cumulative(b, body, x, initial[0], sliding)) is not None:
            return running
        if sliding.is_pool and x.dtype.is_float and kind in (tf.Max, tf.Min, tf.Sum):
            return _pool_of(b, kind, x, initial[0], sliding)
    window = sliding.window
    if dims.static(dims.product(window.size)) > _MAX_TAPS:
        return Skip(f"it is no pool or running total, and its window has more than {_MAX_TAPS} places")
    grown = [padded(b, x, first, sliding.edges, sliding.gaps) for x, first in zip(inputs, initial, strict=True)]
    totals = None if is_neutral(initial[0], kind) else initial
    for tap in np.ndindex(*map(dims.static, window.size)):
        axes = zip(tap, window.size, window.dilations, window.strides, strict=True)
        spans = [slice(at * step, (at + 1 - size) * step or None, stride) for at, size, step, stride in axes]
        parts = [b.index(x, *spans) for x in grown]
        totals = parts if totals is None else applied(b, body, [*totals, *parts])
    return totals


def _cumulative(b: TfBuilder, body: Block, x: Value, neutral: Value, sliding: Sliding) -> Value | None:
    """Lowers a cumulative reduction: a window as long as its axis, padded to cover one more element each step."""
    if len(sliding.moving_axes) != 1 or not sliding.is_pool:
        return None
    (axis,), kind = sliding.moving_axes, reduction_of(body)
    length, edge = x.shape[axis], sliding.edges[axis]
    is_reversed = edge == (0, length - 1)
    if (sliding.window.size[axis], sliding.window.strides[axis]) != (length, 1) or not (
        is_reversed or edge == (length - 1, 0)
    ):
        return None
    if kind in (tf.Sum, tf.Prod):
        return b.op(op_class("tf.Cumsum" if kind is tf.Sum else "tf.Cumprod"), x, b.ints(axis), reverse=is_reversed)
    for power in range((dims.static(length) - 1).bit_length()):  # The reach doubles with each step.
        shift = -(1 << power) if is_reversed else 1 << power
        shifted = padded(b, x, neutral, [(shift, -shift) if each == axis else (0, 0) for each in range(x.rank)])
        (x,) = applied(b, body, [shifted, x])
    return x


def _pool_of(b: TfBuilder, kind: type[Op] | None, x: Value, neutral: Value, sliding: Sliding) -> Value:
    is_same = kind is not tf.Sum and any(map(any, sliding.edges)) and sliding.is_same_on(x)
    x, padding = (x, "SAME") if is_same else (padded(b, x, neutral, sliding.edges), "VALID")
    if kind is tf.Sum:
        return b.mul(pooled(b, "AvgPool", x, sliding, padding), dims.static(dims.product(sliding.window.size)))
    if kind is tf.Max:
        return pooled(b, "MaxPool", x, sliding, padding)
    return b.neg(pooled(b, "MaxPool", b.neg(x), sliding, padding))


def pooled(b: TfBuilder, name: str, x: Value, sliding: Sliding, padding: str) -> Value:
    """Builds a tf pool over the moving axes, in any layout. The other axes become the batch and the channels."""
    spatial = sliding.moving_axes
    if x.rank == 4 and len(spatial) == 1 and spatial[0]:
        spatial = [2, 3] if spatial == [3] else [1, 2]
    others = hlo.other_axes(x.rank, spatial)
    batch, channels = (others, []) if others == [0] else (others[:-1], others[-1:])
    order, added = [*batch, *spatial, *channels], [1] * (len(spatial) == 1)
    x = b.transpose(x, order)
    sizes = sizes_of(b, x)
    outer, inner = sizes[: len(batch)], sizes[len(batch) + len(spatial) :]
    is_image = len(batch) == len(channels) == 1 and not added
    if not is_image:
        x = b.reshape(x, [product(b, outer), *sizes[len(batch) :][: len(spatial)], *added, product(b, inner)])
    ksize, strides = ((1, *dims.permute(each, spatial), *added, 1) for each in sliding.window[:2])
    y = b.op(
        op_class(f"tf.{name}3D" if x.rank == 5 else f"tf.{name}"), x, ksize=ksize, strides=strides, padding=padding
    )
    if not is_image:
        y = b.reshape(y, [*outer, *sizes_of(b, y)[1 : 1 + len(spatial)], *inner])
    return b.transpose(y, np.argsort(order).tolist())
