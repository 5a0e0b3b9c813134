"""Reshapes around an op whose rank is too low, or whose operands differ in rank. GPUs work on images of four axes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.common import scattering, searching
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.quantization import Dequantize, dequantize
from litesmith.ir import Dense, Op, Outcome, Skip, Value
from litesmith.passes.legalize.form import Forms
from litesmith.targets import operands
from litesmith.targets.gpu_features import RANK, is_constant

FORMS = Forms()

_HAS_FOUR = Skip("it has four axes or more")


def reshape_weights(b: TflBuilder, weights: Value, shape: Sequence[int]) -> Value:
    """Adds axes of size 1. Behind a dequantize the stored constant is reshaped, so that no run has to do it."""
    widening = weights.made_by(Dequantize)
    stored = None if widening is None else _reshaped_constant(b, widening.operands[0], tuple(shape))
    if stored is not None:
        return weights if stored.shape == weights.shape else dequantize(b, stored)
    return _reshaped_constant(b, weights, tuple(shape)) or b.reshape(weights, shape)


def _reshaped_constant(b: TflBuilder, stored: Value, shape: tuple[int, ...]) -> Value | None:
    data, quant = stored.constant, stored.type.quant
    if data is None or stored.producer is None or (quant and quant.block_size):
        return None
    type = stored.type.with_shape(shape)
    if quant and quant.axis is not None:
        long_axes = [axis for axis, size in enumerate(shape) if size != 1] or [0]
        place = sum(size != 1 for size in stored.shape[: quant.axis])
        axis = long_axes[place] if stored.shape[quant.axis] != 1 else shape.index(1)
        type = type.with_quant(quant._replace(axis=axis))
    reshaped = Dense.deferred(data.dtype, shape, data.array)
    return b.create(stored.producer.__class__, (), {"value": reshaped}, types=[type]).result


def with_rank(b: TflBuilder, x: Value, rank: int = RANK) -> Value:
    """`x` with leading axes of size 1."""
    return x if x.rank == rank else reshape_weights(b, x, (1,) * (rank - x.rank) + x.type.static_shape)


def _restored(b: TflBuilder, op: Op, results: Sequence[Value]) -> list[Value]:
    return [b.reshape(new, old.type.static_shape) for new, old in zip(results, op.results, strict=True)]


def _broadcasting(b: TflBuilder, op: Op, rank: int) -> list[Value]:
    """The op on operands of this rank. A single constant number stays as it is."""
    aligned = [x if is_constant(x) and x.rank == 0 else with_rank(b, x, rank) for x in op.operands]
    return _restored(b, op, b.rebuild(op, aligned))


@FORMS.of(common.Binary, tfl.SelectV2, quantized=True)
def align_ranks(op: Op, b: TflBuilder) -> Outcome:
    if all(x.rank == op.result.rank for x in op.operands):
        return Skip("its operands have one rank")
    return _broadcasting(b, op, op.result.rank)


@FORMS.of(common.Binary, tfl.SelectV2, tfl.BatchMatMul, tfl.Softmax, quantized=True)
def broadcast_in_four_axes(op: Op, b: TflBuilder) -> Outcome:
    return _HAS_FOUR if operands.highest_rank(op) >= RANK else _broadcasting(b, op, RANK)


@FORMS.of(tfl.Slice, quantized=True)
def slice_in_four_axes(op: Op, b: TflBuilder) -> Outcome:
    x, begin, size = op.operands
    if (added := RANK - x.rank) <= 0:
        return _HAS_FOUR
    return _restored(b, op, [b.slice(with_rank(b, x), [0] * added + list(begin.ints), [1] * added + list(size.ints))])


@FORMS.of(tfl.Concat, quantized=True)
def concatenation_in_four_axes(op: tfl.Concat, b: TflBuilder) -> Outcome:
    rank = op.result.rank
    if rank >= RANK:
        return _HAS_FOUR
    attrs = op.attrs | {"axis": op.attrs["axis"] % rank + RANK - rank}
    return _restored(b, op, b.rebuild(op, [with_rank(b, x) for x in op.operands], attrs))


@FORMS.of(tfl.Pad, tfl.MirrorPad, quantized=True)
def pad_in_four_axes(op: common.Padding, b: TflBuilder) -> Outcome:
    if op.x.rank >= RANK:
        return _HAS_FOUR
    paddings = np.pad(op.paddings.array, [(RANK - op.x.rank, 0), (0, 0)])
    return _restored(b, op, b.rebuild(op, [with_rank(b, op.x), b.ints(paddings)]))


@FORMS.of(tfl.Cumsum, quantized=True)
def accumulate_in_four_axes(op: common.Scan, b: TflBuilder) -> Outcome:
    """It also counts the axis from the front."""
    if op.x.rank > RANK:
        return Skip("it has more than four axes")
    axis = op.axis.scalar_int % op.x.rank + RANK - op.x.rank
    return _restored(b, op, b.rebuild(op, [with_rank(b, op.x), b.ints(axis)]))


@FORMS.of(tfl.TopK, quantized=True)
def rank_in_four_axes(op: searching.TopK, b: TflBuilder) -> Outcome:
    return _HAS_FOUR if op.x.rank >= RANK else _restored(b, op, b.rebuild(op, [with_rank(b, op.x), op.k]))


@FORMS.of(tfl.DynamicUpdateSlice, quantized=True)
def update_in_four_axes(op: scattering.DynamicUpdateSlice, b: TflBuilder) -> Outcome:
    if op.x.rank >= RANK:
        return _HAS_FOUR
    start = b.concat([[0] * (RANK - op.x.rank), op.start], 0)
    return _restored(b, op, b.rebuild(op, [with_rank(b, op.x), with_rank(b, op.update), start]))


@FORMS.of(Dequantize, quantized=True)
def dequantize_in_four_axes(op: Dequantize, b: TflBuilder) -> Outcome:
    """The new axes follow the first, which makes a matrix the filter of a 1x1 convolution."""
    (stored,), shape = op.operands, op.result.type.static_shape
    if stored.constant is None or stored.type.quant is None or len(shape) >= RANK:
        return Skip("it is no constant of integers with fewer than four axes")
    return _restored(b, op, [reshape_weights(b, op.result, (*shape[:1], *[1] * (RANK - len(shape)), *shape[1:]))])


@FORMS.of(tfl.FullyConnected, quantized=True)
def multiply_a_matrix(op: tfl.FullyConnected, b: TflBuilder) -> Outcome:
    """Makes the rows with a reshape, where the kernel would make them by itself."""
    rows = b.reshape(op.x, [op.x.type.size // op.filter.shape[1], op.filter.shape[1]])
    if rows is op.x:
        return Skip("its input is a matrix of rows")
    return _restored(b, op, [b.copy_of(op, x=rows, keep_num_dims=False)])


@FORMS.of(tfl.Mean, quantized=True)
def reshape_after_reducing(op: common.Reduction, b: TflBuilder) -> Outcome:
    return Skip("it keeps its axes") if op.keep_dims else _restored(b, op, [b.copy_of(op, keep_dims=True)])
