"""Calls, branches and loops."""

from __future__ import annotations

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.tf import control as tf
from litesmith.ir import Call, CallOp, Op, Outcome, Skip
from litesmith.passes.canonicalize.control.regions import take_regions
from litesmith.passes.to_hlo.builder import RULES, HloLowering

_REGION_OPS: dict[type[Op], type[Op]] = {tf.WhileRegion: hlo.While, tf.IfRegion: hlo.If, tf.CaseRegion: hlo.Case}


@RULES.on(tf.PartitionedCall, tf.StatefulPartitionedCall, tf.LegacyCall)
def lower_call(op: CallOp, b: HloLowering) -> Outcome:
    function = op.function
    if function is None or not function.is_defined:
        return Skip("its function is only declared")
    given, wanted = (*op.operands, *op.results), (*function.arguments, *function.body.results)
    if [value.type.sizes for value in given] != [value.type.sizes for value in wanted]:
        return Skip("its shapes are not exactly those of its function")
    return b.create(Call, op.operands, {"callee": op.callee}, types=[result.type for result in op.results]).results


@RULES.on(*_REGION_OPS)
def lower_control_flow(op: Op, b: HloLowering) -> Outcome:
    """The selector of a branch, and the condition of a loop, have to be scalars."""
    operands = op.operands if isinstance(op, tf.WhileRegion) else [b.reshape(op.operands[0], ())]
    if isinstance(op, tf.WhileRegion):
        ending = op.condition.terminator
        ending.set_operands([b.at(op.condition, ending).reshape(ending.operands[0], ())])
    regions, types = take_regions(op, hlo.Return), [result.type for result in op.results]
    return b.create(_REGION_OPS[type(op)], operands, types=types, regions=regions).results
