"""Recognises a nearest-neighbour resize in the two gathers that JAX spells it with."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tfl
from litesmith.dialects.kernels.resize import nearest_pixels
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Array, Op, Outcome, Patterns, Skip, dims, dtypes
from litesmith.passes.matching import is_quantized

UPSAMPLING = Patterns(TflBuilder)


def _picks(op: Op) -> tuple[int, Array] | None:
    """The axis and the constant places, if `op` gathers along one axis and keeps the rank."""
    if not isinstance(op, (tfl.Gather, tfl.GatherNd)) or not op.indices.is_known:
        return None
    if isinstance(op, tfl.Gather):
        return (op.axis % op.params.rank, op.indices.array) if op.indices.rank == 1 and not op.batch_dims else None
    return (0, op.indices.array[:, 0]) if op.indices.shape[1:] == (1,) else None


@UPSAMPLING.on(tfl.Gather, tfl.GatherNd, tfl.Transpose)
def recognise_nearest_resize(op: Op, b: TflBuilder) -> Outcome:
    """Gathers of an image's rows and of its columns, with any transposes around them -> resize_nearest_neighbor"""
    if op.result.dtype is not dtypes.F32 or op.result.rank != 4:
        return None
    x, sources, picked = op.result, [0, 1, 2, 3], dict[int, Array]()  # Axis i of the result is axis sources[i] of x.
    while len(picked) < 2:
        step = x.producer
        if step is None or is_quantized(step) or (step is not op and not x.has_one_use):
            return None
        if isinstance(step, common.Transpose):
            sources = [step.permutation[axis] for axis in sources]
        elif (found := _picks(step)) and sources.index(found[0]) not in picked:
            picked[sources.index(found[0])] = found[1]
        else:
            return None
        x = step.operands[0]
    sizes = {axis: (dims.static(x.shape[sources[axis]]), len(places)) for axis, places in picked.items()}
    if set(picked) != {1, 2} or not all(0 < old < new for old, new in sizes.values()):
        return Skip("the gathers do not lengthen the height and the width")
    for centered in (False, True):
        if all(np.array_equal(nearest_pixels(*sizes[axis], False, centered), picked[axis]) for axis in picked):
            size = b.ints([sizes[1][1], sizes[2][1]])
            image = b.transpose(x, sources)
            return b.op(tfl.ResizeNearest, image, size, align_corners=False, half_pixel_centers=centered)
    return Skip("the gathers take other pixels than the nearest")
