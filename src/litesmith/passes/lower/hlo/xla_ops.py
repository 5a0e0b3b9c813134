"""Rewrites the tf ops that wrap one XLA op as that op of StableHLO, whose lowerings then apply."""

from __future__ import annotations

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.xla_products import XlaConvV2, XlaDotV2, XlaGather, XlaScatter
from litesmith.ir import Block, Op, Outcome, Patterns, Skip, Type
from litesmith.passes.canonicalize.control.regions import without_identity

XLA_OPS = Patterns(TfBuilder)

_COMBINERS: dict[type[Op], type[Op]] = {
    tf.Add: hlo.Add, tf.AddV2: hlo.Add, tf.Sub: hlo.Subtract, tf.Mul: hlo.Multiply, tf.Maximum: hlo.Maximum,
    tf.Minimum: hlo.Minimum,
}  # fmt: skip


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


@XLA_OPS.on(XlaScatter)
def unwrap_scatter(op: XlaScatter, b: TfBuilder) -> Outcome:
    region = _as_region(op.combiner, Type(op.x.dtype, ()), b)
    if region is None:
        return Skip("its function does not choose, add, subtract, multiply or take the extreme of its two arguments")
    return b.create(hlo.Scatter, op.operands, op.hlo_attrs, regions=[region]).results


def _as_region(body: Block, scalar: Type, b: TfBuilder) -> Block | None:
    """A function that returns an argument, or one op of its arguments, as a region of StableHLO ops."""
    region = Block([scalar, scalar])
    inside, arguments = b.at(region), dict(zip(body.arguments, region.arguments, strict=True))
    result = without_identity(body.results[0])
    if (op := result.producer) is None:
        combined = arguments[result]
    elif type(op) in _COMBINERS and all(without_identity(value) in arguments for value in op.operands):
        combined = inside.create(_COMBINERS[type(op)], [arguments[without_identity(x)] for x in op.operands]).result
    else:
        return None
    inside.create(hlo.Return, [combined])
    return region
