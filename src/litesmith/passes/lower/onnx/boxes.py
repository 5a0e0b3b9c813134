"""Non-maximum suppression."""

from __future__ import annotations

import math

from litesmith.dialects.onnx import boxes as onnx
from litesmith.dialects.tf.boxes import NonMaxSuppressionV4
from litesmith.dialects.tf.scattering import XlaDynamicUpdateSlice
from litesmith.dialects.tf.searching import Where
from litesmith.ir.dtypes import I32, I64
from litesmith.passes.expression import Expr, concat, stack
from litesmith.passes.lower.decompose.loops import Inside, repeat
from litesmith.passes.lower.onnx.rules import RULES


@RULES.rule(onnx.NonMaxSuppression)
def lower_non_max_suppression(op: onnx.NonMaxSuppression, boxes: Expr, scores: Expr, *limits: Expr | None) -> Expr:
    """Each class of each image fills one row of a table with its kept boxes, and the rest of the row with -1."""
    defaults = (scores.constant(0, I64), scores.constant(0), scores.constant(-math.inf))
    given = zip([*limits, None, None, None], defaults, strict=False)
    most, overlap, least = (default if limit is None else limit.reshape() for limit, default in given)
    batch, classes, count = scores.dims()
    most = most.clip(0, count.cast(most.dtype)).cast(I32)
    if op.center_point_box:
        boxes = concat([boxes[..., :2] - boxes[..., 2:] * 0.5, boxes[..., :2] + boxes[..., 2:] * 0.5], 2)
    rows, slots = scores.reshape(batch * classes, count), most.at_least(1)
    places = scores.count(slots)

    def kept(corners: Expr, ranked: Expr) -> Expr:
        indices, found = corners.results(
            NonMaxSuppressionV4, ranked, slots, overlap, least, pad_to_max_output_size=True
        )
        return (found.at_most(most) > places).choose(indices, -1).expand(0)

    def step(inside: Inside, row: Expr, table: Expr) -> list[Expr]:
        found = kept(inside(boxes).gather(row // classes), inside(rows).gather(row))
        return [row + 1, table.op(XlaDynamicUpdateSlice, found, row * (1, 0))]

    if rows.value.shape[0] == 1:
        table = kept(boxes[0], rows[0])
    else:
        _, table = repeat(
            [most.constant(0), most.full(-1, [rows.dim(0), slots])], lambda row, _: row < rows.dim(0), step
        )
    filled = (table.reshape(-1) >= 0).op(Where).reshape(-1).cast(I32)
    row = filled // slots
    return stack([row // classes, row % classes, table.reshape(-1).gather(filled)], 1).cast(I64)
