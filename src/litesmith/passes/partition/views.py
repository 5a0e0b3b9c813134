"""Makes each subgraph's views: its forms for the other devices, and for float arithmetic. Then it costs them."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import tfl
from litesmith.dialects.tfl.quantization import Dequantize, Quantize
from litesmith.ir import Builder, Dense, Function, Module, Op, Patterns, Value, define_pass, dtypes, rewrite
from litesmith.ir.cloning import clone
from litesmith.passes.partition.cost_models import cost_model
from litesmith.passes.partition.costs import CostModel
from litesmith.passes.partition.marks import COST, CPU, FLOAT, INTERFACE, QUANTIZED, View, converts, runs


@define_pass("tfl-get-alternative-subgraph")
def add_views(
    module: Module, *, device_specs: tuple[str, ...] = (), costs: CostModel | str = "", keep_rounding: bool = False
) -> None:
    """Clones each subgraph for each other device that can run it, and a quantized one for float arithmetic too.

    With `keep_rounding` a float view still rounds and clamps each inner tensor, so it computes what the model does.
    """
    model = cost_model(costs)
    devices = model.resolve(device_specs)
    names = {function.sym_name for function in module.functions}
    for function in module.functions:
        own = View.of(function)
        if own is None or not function.regions:
            continue
        if INTERFACE not in function.attrs:
            raise function.invalid(f"has a device but no '{INTERFACE}': run -tfl-raise-target-subgraphs first")
        types = (own.inference_type, FLOAT) if own.inference_type in QUANTIZED else (own.inference_type,)
        for view in (View(device, type) for device in devices for type in types):
            name = f"{function.attrs[INTERFACE]}_{view}"
            if view == own or name in names:
                continue
            copy = clone(function)
            copy.attrs |= {"sym_name": name, "sym_visibility": "private"}
            module.body.insert(copy)
            is_valid = view.inference_type == own.inference_type or _compute_in_float(copy, keep_rounding)
            if is_valid:
                _adapt(copy, view, model)
            if not is_valid or not (view.device == CPU or _runs_on(copy, view.device, model)):
                copy.erase()
        _adapt(function, own, model)


@define_pass("tfl-compute-cost")
def compute_costs(module: Module, *, costs: CostModel | str = "") -> None:
    """Gives each function that has a device the sum of its ops' costs there, as `tac.cost`."""
    model = cost_model(costs)
    for function in module.functions:
        if view := View.of(function):
            function.attrs[COST] = float(np.float32(model.ops_cost(view.device, function.walk())))


@define_pass("tfl-get-op-cost")
def annotate_op_costs(module: Module, *, costs: CostModel | str = "") -> None:
    """Gives each op that has a device its cost there, as `tac.cost`."""
    model = cost_model(costs)
    for function in module.functions:
        for op in function.walk():
            if runs(op) and (view := View.of(op)):
                op.attrs[COST] = float(np.float32(model.op_cost(view.device, op)))


def _runs_on(function: Function, device: str, model: CostModel) -> bool:
    return all(model.supports(device, op) for op in function.walk() if runs(op))


def _adapt(function: Function, view: View, model: CostModel) -> None:
    model.adapt(function, view.device)
    view.mark(function)
    for op in function.walk():
        # The CPU may hold a loop whose ops are placed by themselves.
        if runs(op) and (op.block is function.body or view.device != CPU):
            view.mark(op)


def _compute_in_float(function: Function, keep_rounding: bool) -> bool:
    """Dequantizes what the ops read and quantizes what they give. Returns whether all of them can work so."""
    ops = [op for op in function.body if runs(op) and not converts(op)]
    if not all(map(_has_float_form, ops)):
        return False
    reals: dict[Value, Value] = {}
    for op in ops:
        builder = tfl.TflBuilder.before(op)
        for value in op.operands:
            if value.type.quant and value not in reals:
                reals[value] = _dequantize(builder, value)
        op.set_operands([reals.get(value, value) for value in op.operands])
        op.attrs.pop("quantized_bias_type", None)
        for real in (result for result in op.results if result.type.quant):
            type, real.type = real.type, real.type.with_dtype(dtypes.F32)
            stored = Builder.after(op).create(Quantize, [real], types=[type])
            real.replace_with(stored.result, except_in=stored)
            stored.result.name = real.name
            if not keep_rounding:
                reals[stored.result] = real
    rewrite(function, Patterns(), folding=False)  # Clears away what is no longer used.
    return True


def _has_float_form(op: Op) -> bool:
    """No kernel dequantizes a bias, so it has to be a constant. A cast reads the stored integers themselves."""
    if op.regions or op.name in ("tfl.cast", "tfl.custom") or any(value.dtype.is_handle for value in op.operands):
        return False
    return all(value.is_known or not (value.type.quant and value.dtype.bits > 16) for value in op.operands)


def _dequantize(builder: Builder, value: Value) -> Value:
    assert value.type.quant is not None
    if value.dtype.bits > 16:
        return builder.constant(Dense.of(value.type.quant.dequantize(value.array), dtypes.F32))
    return builder.create(Dequantize, [value], types=[value.type.with_dtype(dtypes.F32)]).result
