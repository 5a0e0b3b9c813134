"""Rewrites the tf ops that wrap one XLA op as that op of StableHLO, whose lowerings then apply."""

from __future__ import annotations

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.xla_products import XlaConvV2, XlaDotV2, XlaGather
from litesmith.ir import Outcome, Patterns

XLA_OPS = Patterns(TfBuilder)


@XLA_OPS.on(XlaDotV2)
def unwrap_dot(op: XlaDotV2, b: TfBuilder) -> Outcome:
    return b.create(hlo.DotGeneral, op.operands, hlo.dot_attrs(op.axes), types=[op.result.type]).results


@XLA_OPS.on(XlaConvV2)
def unwrap_convolution(op: XlaConvV2, b: TfBuilder) -> Outcome:
    attrs = hlo.convolution_attrs(op.geometry([value.array for value in op.operands[2:]]), op.lhs.shape, op.rhs.shape)
    return b.create(hlo.Convolution, [op.lhs, op.rhs], attrs, types=[op.result.type]).results


@XLA_OPS.on(XlaGather)
def unwrap_gather(op: XlaGather, b: TfBuilder) -> Outcome:
    attrs = {"dimension_numbers": op.numbers, "slice_sizes": op.slice_sizes.ints}
    return b.create(hlo.Gather, [op.x, op.indices], attrs).results
