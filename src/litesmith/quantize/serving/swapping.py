"""Points each unit whose operands have quantized types at a quantized function."""

from __future__ import annotations

import sys
from collections import Counter
from typing import Literal, NamedTuple, TypeAlias

from litesmith.dialects.other.quant import DequantizeCast, QuantizeCast
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import CallOp, Module, Op, Patterns, define_pass, dtypes, rewrite
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.quantize.parameters import quant_of
from litesmith.quantize.serving import annotate, units
from litesmith.quantize.serving.emitter import Emitter, Plan, StorageEmitter
from litesmith.quantize.serving.integer_bodies import IntegerEmitter
from litesmith.quantize.serving.lifting import lift_products
from litesmith.quantize.serving.options import OpSet, Scheme
from litesmith.quantize.serving.uniform_bodies import UniformEmitter
from litesmith.quantize.serving.units import VOLATILE, Unit, quantized_source

FloatResults: TypeAlias = Literal["never", "clamped", "free"]
"""Whether a unit whose result no other unit takes gives floats, and whether its range still bounds them.

`free` drops only a calibrated range. One that the model was trained with still rounds the result.
"""


class UnitResult(NamedTuple):
    """What became of a unit. `scheme` is None if it stays in float."""

    name: str
    op_type: str
    scheme: Scheme | None
    reason: str = ""


def emitter_for(module: Module, op_set: OpSet) -> Emitter:
    if op_set == "STABLEHLO":
        from litesmith.quantize.serving.stablehlo_bodies import StableHloEmitter

        return StableHloEmitter(module)
    if op_set == "UNIFORM_QUANTIZED":
        return UniformEmitter(module)
    return IntegerEmitter(module)


@define_pass("quant-insert-quantized-functions", "tf-quant-insert-quantized-functions")
def insert_edge_functions(module: Module, *, quantization_method: Scheme = "ptq", target_opset: OpSet = "TF") -> None:
    """Adds the op set's quantize_i8 and dequantize_i8. A layer's function is built when its call is quantized."""
    emitter = emitter_for(module, target_opset)
    if quantization_method == "ptq" and isinstance(emitter, StorageEmitter):
        emitter.edge_function("quantize_i8")
        emitter.edge_function("dequantize_i8")


@define_pass("quant-quantize", "tf-quant-quantize")
def swap_bodies(module: Module, *, quantization_method: Scheme = "ptq", target_opset: OpSet = "TF") -> None:
    """Calls a quantized function in the place of each unit whose operands have quantized types."""
    swap(emitter_for(module, target_opset), quantization_method, "clamped" if target_opset == "XLA" else "never")


@define_pass("quant-post-quantize", "tf-quant-post-quantize")
def post_quantize(module: Module, *, target_opset: OpSet = "TF") -> None:
    """Removes the pairs of casts that no unit took, and spells the others in the op set's ops."""
    finish(emitter_for(module, target_opset))


@define_pass("quant-quantize-composite-functions", "tf-quant-quantize-composite-functions")
def quantize_composite_functions(
    module: Module,
    *,
    quantization_method: Scheme = "ptq",
    target_opset: OpSet = "TF",
    enable_per_channel_quantization: bool = False,
    per_channel_dense: bool = False,
) -> None:
    """Chooses types and swaps each unit's function for a quantized one. It prints how many were, to standard error."""
    chosen = annotate.granularity(enable_per_channel_quantization, per_channel_dense)
    swapped = quantize_units(
        module, quantization_method, target_opset, chosen, "clamped" if target_opset == "XLA" else "never"
    )
    done = Counter(each.op_type for each in swapped if each.scheme)
    for op_type, total in Counter(each.op_type for each in swapped).items():
        print(f"quantized {done[op_type]} of {total} {op_type}", file=sys.stderr)


@define_pass("quant-quantize-weights", "tf-quant-quantize-weights")
def quantize_weights(
    module: Module, *, min_num_elements_for_weights: int = 1024, enable_per_channel_quantization: bool = False
) -> None:
    """Stores the large constant weights of products and gathers as int8, in a graph that has not been lifted."""
    lift_products(module, quantization_method="weight_only", min_num_elements_for_weights=min_num_elements_for_weights)
    quantize_units(module, "weight_only", "TF", annotate.granularity(enable_per_channel_quantization, True), "never")


def quantize_units(
    module: Module,
    scheme: Scheme,
    op_set: OpSet,
    chosen: annotate.Granularity,
    floats: FloatResults,
    *,
    symmetric: bool = True,
) -> list[UnitResult]:
    annotate.flatten_depthwise_weights(module)
    annotate.annotate_activations(module, op_set)
    for unit in units.quantizable_units(module):
        annotate.annotate_unit(unit, chosen, unit.scheme or scheme, symmetric=symmetric)
    emitter = emitter_for(module, op_set)
    swapped = swap(emitter, scheme, floats)
    finish(emitter)
    return swapped


def swap(emitter: Emitter, scheme: Scheme, floats: FloatResults) -> list[UnitResult]:
    _erase_dead_ops(emitter.module)
    found = units.units_of(emitter.module)
    plans: dict[Op, Plan] = {}
    for unit in (unit for unit in found if unit.is_quantizable):
        plan = _plan(unit, "weight_only" if unit.layer.is_gather else unit.scheme or scheme)
        if reason := emitter.why_not(plan) if plan else "an operand has no quantized type":
            unit.leave_in_float(reason)
        elif plan:
            plans[unit.call] = plan
    plans = {call: _with_output(plan, plans, floats) for call, plan in plans.items()}
    swapped = [
        UnitResult(unit.name, unit.layer.kind.op_type, plans[unit.call].scheme)
        if unit.call in plans
        else UnitResult(unit.name, unit.layer.kind.op_type, None, unit.call.attrs.get(units.REASON, "not marked"))
        for unit in found
    ]
    for plan in reversed(plans.values()):  # So a unit's input is still there when its turn comes.
        _replace_call(plan, emitter)
    return swapped


def finish(emitter: Emitter) -> None:
    module = emitter.module
    for op in module.walk():
        cast = op.x.made_by(QuantizeCast) if isinstance(op, DequantizeCast) else None
        if cast is not None and VOLATILE in cast.attrs:
            replace_op(op, [cast.x])
        elif cast is not None and cast.x.constant is not None:
            quant = quant_of(cast.result)
            replace_op(op, [TfBuilder.before(op).constant(quant.dequantize(quant.quantize(cast.x.array)))])
    _erase_dead_ops(module)
    emitter.lower_casts()
    erase_unused_composites(module)


def erase_unused_composites(module: Module) -> None:
    called = {op.callee for op in module.walk() if isinstance(op, CallOp)}
    for function in filter(units.is_composite, module.functions):
        if function.sym_name not in called and function.sym_visibility != "public":
            function.erase()


def _plan(unit: Unit, scheme: Scheme) -> Plan | None:
    x, weights = unit.call.operands[0], quantized_source(unit.weights)
    if scheme != "ptq":
        is_bare = unit.layer.ops == (unit.layer.product,) or unit.layer.product.dialect == "stablehlo"
        return Plan(unit, scheme, x, weights) if weights and is_bare and units.constant_behind(unit.weights) else None
    stored, bias = quantized_source(x), unit.bias and quantized_source(unit.bias)
    return Plan(unit, scheme, stored, weights, bias) if stored and weights and (bias or not unit.bias) else None


def _with_output(plan: Plan, plans: dict[Op, Plan], floats: FloatResults) -> Plan:
    cast = plan.unit.call.result.only_user
    if plan.scheme != "ptq" or not isinstance(cast, QuantizeCast):
        return plan
    quant = quant_of(cast.result)
    if not quant.is_per_tensor or quant.storage is not dtypes.I8 or quant.narrowed:
        return plan
    is_only_real = all(
        isinstance(user, DequantizeCast) and not any(taker in plans for taker in user.result.users)
        for user in cast.result.users
    )
    if is_only_real and floats == "free" and VOLATILE in cast.attrs:
        return plan
    return plan._replace(output=quant, gives_floats=is_only_real and floats == "clamped")


def _replace_call(plan: Plan, emitter: Emitter) -> None:
    call = plan.unit.call
    result, name = emitter.call(plan), call.result.name
    if plan.output is None:
        replace_op(call, [result])
        return
    (cast,) = call.result.users
    for user in list(cast.result.users):
        if isinstance(user, DequantizeCast):
            user.result.name = name
            if plan.gives_floats:
                replace_op(user, [result])
    replace_op(cast, [result])
    call.erase()


def _erase_dead_ops(module: Module) -> None:
    rewrite(module, Patterns(), folding=False)
