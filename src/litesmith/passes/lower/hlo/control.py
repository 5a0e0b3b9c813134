"""Control flow, tuples and custom calls."""

from __future__ import annotations

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf import control as tf_control
from litesmith.ir import Op, Outcome, Skip, op_class
from litesmith.ir.cloning import inline_block
from litesmith.passes.canonicalize.control.regions import take_regions
from litesmith.passes.lower.hlo.reductions import top_k
from litesmith.passes.lower.hlo.rules import RULES

_REGION_OPS: dict[str, type[Op]] = {
    "while": tf_control.WhileRegion,
    "if": tf_control.IfRegion,
    "case": tf_control.CaseRegion,
}


@RULES.on(hlo.If, hlo.Case)
def take_known_branch(op: hlo.If | hlo.Case, b: TfBuilder) -> Outcome:
    """Inlines the taken region of a branch on a constant. JAX's multi-platform exports have many such branches."""
    if not op.selector.is_known:
        return None
    return inline_block(b, op.regions[op.pick(op.selector.array)], ())


@RULES.on(hlo.While, hlo.If, hlo.Case)
def lower_control_flow(op: Op, b: TfBuilder) -> Outcome:
    regions, types = take_regions(op, tf_control.Yield), [result.type for result in op.results]
    return b.create(_REGION_OPS[op.source_name], op.operands, types=types, regions=regions).results


@RULES.on(hlo.OptimizationBarrier)
def drop_barrier(op: hlo.OptimizationBarrier, b: TfBuilder) -> Outcome:
    return op.values


@RULES.on(hlo.GetTupleElement)
def forward_tuple_element(op: hlo.GetTupleElement, b: TfBuilder) -> Outcome:
    made = op.tuple.made_by(hlo.Tuple)
    return Skip("its tuple is an argument, or comes out of another op") if made is None else made.values[op.index]


@RULES.on(hlo.CustomCall)
def lower_custom_call(op: hlo.CustomCall, b: TfBuilder) -> Outcome:
    match op.target:
        case "mhlo.erf" | "mhlo.tan":
            return b.op(op_class(f"tf.{op.target.removeprefix('mhlo.').title()}"), *op.values)
        case "mhlo.topk":
            return top_k(b, op.values[0], op.options["k"])
        case "stablehlo.dynamic_top_k":
            return top_k(b, *op.values)
        case "stablehlo.dynamic_reduce_window":
            return None
    return op.values if op.target in hlo.PLACEMENT_HINTS else Skip(f"only XLA knows what @{op.target} computes")
