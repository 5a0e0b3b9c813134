"""DepthToSpace and SpaceToDepth. The kernels have the mode DCR, so CRD also reorders the channels."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.onnx import blocks as onnx
from litesmith.ir import dims
from litesmith.passes.expression import Expr
from litesmith.passes.lower.onnx.images import channels_first, channels_last
from litesmith.passes.lower.onnx.rules import RULES


def _regrouped(image: Expr, rows: int) -> Expr:
    """Transposes the channels as a matrix with this many rows. A gather can fold into the layer before it."""
    return image.gather(np.arange(dims.static(image.value.shape[3])).reshape(rows, -1).T.ravel(), 3)


@RULES.rule(onnx.DepthToSpace)
def lower_depth_to_space(op: onnx.DepthToSpace, x: Expr) -> Expr:
    image = channels_last(x, 2)
    if op.mode == "CRD" and op.result.shape[1] != 1:
        image = _regrouped(image, dims.static(op.result.shape[1]))
    return channels_first(image.op(tf.DepthToSpace, block_size=op.blocksize), 2)


@RULES.rule(onnx.SpaceToDepth)
def lower_space_to_depth(op: onnx.SpaceToDepth, x: Expr) -> Expr:
    image = channels_last(x, 2).op(tf.SpaceToDepth, block_size=op.blocksize)
    return channels_first(_regrouped(image, op.blocksize**2) if op.mode == "CRD" else image, 2)
