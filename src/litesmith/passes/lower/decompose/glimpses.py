"""Cuts a window out of each image, by gathering its rows and then its columns."""

from __future__ import annotations

from litesmith.dialects.tf import glimpses, randomness
from litesmith.ir.dtypes import I32
from litesmith.passes.expression import Expr, stack
from litesmith.passes.lower.decompose import RULES

_FAR_OUTSIDE = 1 << 30


@RULES.rule(glimpses.ExtractGlimpse)
def extract_glimpse(op: glimpses.ExtractGlimpse, images: Expr, size: Expr, offsets: Expr) -> Expr:
    corners: Expr = op.corners(offsets, stack(images.dims(1, 3)).cast(offsets.dtype), size.cast(offsets.dtype))
    corners = corners.clip(-_FAR_OUTSIDE, _FAR_OUTSIDE).cast(I32)
    windows, is_inside = images, []
    for axis in (1, 2):
        places = corners[:, axis - 1 : axis] + size.count(size[axis - 1])
        inside = places.clip(0, images.dim(axis) - 1)
        windows = windows.gather(inside, axis, batch_dims=1)
        is_inside.append(inside.equals(places).expand(3 - axis).expand(3))
    return (is_inside[0] & is_inside[1]).choose(windows, _noise(op.filling, images, stack(windows.dims())))


def _noise(filling: str, images: Expr, shape: Expr) -> Expr:
    if filling == "zero":
        return images.constant(0)
    axes = (1, 2, 3) if filling == "uniform" else (1, 2)
    low, high = images.min(axes, keep_dims=True), images.max(axes, keep_dims=True)
    if filling == "uniform":
        return low + (high - low) * shape.op(randomness.RandomUniform)
    mean = images.mean(axes, keep_dims=True)
    deviation = ((images - mean) * (images - mean)).mean(axes, keep_dims=True).sqrt()
    return (mean + deviation * shape.op(randomness.RandomStandardNormal)).clip(low, high)
