"""Moves each layer into a composite function of its own, and marks the calls that may be quantized."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from litesmith.dialects.tf.control import PartitionedCall
from litesmith.ir import Block, Builder, Function, Module, Op, Return, Value, define_pass, dtypes, op_class
from litesmith.ir.attributes import UNIT, ShapeAttr, SymbolRef
from litesmith.ir.cloning import clone
from litesmith.ir.names import NumberedNames
from litesmith.quantize.serving import units
from litesmith.quantize.serving.layers import Layer, layer_at
from litesmith.quantize.serving.options import LEAST_WEIGHTS, OpSet, Scheme, compiled
from litesmith.quantize.serving.units import Unit, constant_behind

CALL_MODULE_VERSION = 9
_DEPTHWISE_IN_XLA = "the op set xla keeps depthwise convolutions in float"


class Exclusions(NamedTuple):
    """The layers that the user leaves out: by regular expressions on their names or their functions', and by op."""

    names: tuple[str, ...] = ()
    ops: tuple[str, ...] = ()
    least_weights: int = 0

    def reason_for(self, unit: Unit) -> str | None:
        enclosing = unit.call.enclosing(Function)
        names = [at.name for at in unit.call.location.origins()] + [enclosing.sym_name if enclosing else ""]
        weights = constant_behind(unit.weights)
        if unit.layer.kind.op_type in self.ops:
            return f"{unit.layer.kind.op_type} was left out"
        if any(compiled(pattern).search(name) for pattern in self.names for name in names):
            return "left out by name"
        if weights and weights.type.size < self.least_weights:
            return f"fewer than {self.least_weights} weights"
        return None


@define_pass("quant-lift-quantizable-spots-as-functions", "tf-quant-lift-quantizable-spots-as-functions")
def lift_layers(
    module: Module,
    *,
    target_opset: OpSet = "TF",
    enable_two_input_tensors: bool = False,
    skip_layers: tuple[str, ...] = (),
    skip_ops: tuple[str, ...] = (),
    min_num_elements_for_weights: int = 0,
) -> None:
    """Lifts each product, with its bias and activation, into a composite function."""
    exclusions = Exclusions(skip_layers, skip_ops, min_num_elements_for_weights)
    for unit in _lift_all(module, "tf", lambda layer: not layer.is_gather or _has_weights(layer), bare=False):
        if (
            reason := _why_not(unit)
            or exclusions.reason_for(unit)
            or (target_opset == "XLA" and _why_not_for_xla(unit, enable_two_input_tensors))
        ):
            unit.leave_in_float(reason)


@define_pass("quant-lift-quantizable-spots-as-functions-drq", "tf-quant-lift-quantizable-spots-as-functions-drq")
def lift_products(
    module: Module,
    *,
    quantization_method: Scheme = "drq",
    target_opset: OpSet = "TF",
    all_products: bool = False,
    min_num_elements_for_weights: int = 0,
    skip_layers: tuple[str, ...] = (),
    skip_ops: tuple[str, ...] = (),
) -> None:
    """Lifts each product with constant weights by itself, for dynamic-range or weight-only quantization."""
    exclusions = Exclusions(skip_layers, skip_ops, min_num_elements_for_weights)
    for unit in _lift_all(module, "tf", _has_weights, bare=True):
        if reason := (
            _why_not(unit)
            or exclusions.reason_for(unit)
            or (quantization_method == "drq" and _why_not_dynamic(unit.layer, target_opset, all_products))
        ):
            unit.leave_in_float(reason)


@define_pass(
    "stablehlo-lift-quantizable-spots-as-functions",
    "tf-stablehlo-lift-quantizable-spots-as-functions",
)
def lift_stablehlo_layers(
    module: Module,
    *,
    quantization_method: Scheme | None = None,
    skip_layers: tuple[str, ...] = (),
    skip_ops: tuple[str, ...] = (),
    min_num_elements_for_weights: int = 0,
) -> None:
    """Lifts each convolution and dot_general, with its bias and activation, behind an XlaCallModule."""
    exclusions = Exclusions(skip_layers, skip_ops, min_num_elements_for_weights)
    is_weight_only = quantization_method == "weight_only"
    for unit in _lift_all(module, "stablehlo", lambda layer: True, bare=is_weight_only):
        if reason := _why_not(unit) or exclusions.reason_for(unit):
            unit.call.attrs |= {units.METHOD: "no_quantization { }", units.REASON: reason}
        elif quantization_method:
            unit.call.attrs[units.METHOD] = "weight_only_ptq { }" if is_weight_only else "static_range_ptq { }"
    if not is_weight_only:
        _lift_sums(module)


def _has_weights(layer: Layer) -> bool:
    return constant_behind(layer.product.operands[layer.weight_index]) is not None


def _why_not(unit: Unit) -> str | None:
    dtype = unit.call.result.dtype
    return None if dtype is dtypes.F32 else f"it computes in {dtype.numpy_name}"


def _why_not_dynamic(layer: Layer, op_set: OpSet, takes_all_products: bool) -> str | None:
    if layer.kind.name in ("conv3d", "batch_matmul") and not takes_all_products:
        return f"dynamic range takes {layer.kind.op_type} only with all-products=true"
    return _DEPTHWISE_IN_XLA if op_set == "XLA" and layer.is_depthwise else None


def _why_not_for_xla(unit: Unit, allows_two_inputs: bool) -> str | None:
    layer, x, weights = unit.layer, unit.call.operands[0], constant_behind(unit.weights)
    if layer.is_depthwise:
        return _DEPTHWISE_IN_XLA
    if layer.is_convolution and not (x.type.dims and isinstance(x.shape[-1], int)):
        return "its input channels are not known"
    if layer.kind.name == "batch_matmul" and None in (x.type.dims, unit.weights.type.dims):
        return "the rank of an operand is not known"
    if layer.is_gather and weights and weights.type.size < LEAST_WEIGHTS:
        return f"fewer than {LEAST_WEIGHTS} weights"
    if weights is None and not (allows_two_inputs and layer.kind.name in ("matmul", "batch_matmul", "einsum")):
        return "its weights are not constant"
    return None


def _lift_all(module: Module, dialect: str, wanted: Callable[[Layer], bool], *, bare: bool) -> list[Unit]:
    namer, lifted = _namer(module), []
    for op in _candidates(module):
        if op.dialect == dialect:
            layer = layer_at(op, lambda value: constant_behind(value) is not None, bare=bare)
            if layer and wanted(layer):
                lifted.append(_lift(layer, namer(layer.name)))
    return lifted


def _lift_sums(module: Module) -> None:
    """Lifts each sum that is no layer's bias, as upstream does. These are not units, and stay in float."""
    namer = _namer(module)
    for op in _candidates(module):
        if op.name == "stablehlo.add" and isinstance(op.parent, Function) and op.result.dtype.is_float:
            _outline([op], op.operands, namer("add"))


def _candidates(module: Module) -> Iterator[Op]:
    """Functions are taken by name and ops from the last, which numbers the composites as upstream does."""
    for function in sorted(module.functions, key=lambda function: function.sym_name):
        if not units.is_composite(function):
            yield from reversed(list(function.walk()))


def _namer(module: Module) -> Callable[[str], str]:
    names = NumberedNames({function.sym_name for function in module.functions}, first=1)
    return lambda kind: names.take(f"composite_{kind}_fn")


def _lift(layer: Layer, name: str) -> Unit:
    call, function = _outline(layer.ops, layer.arguments, name)
    product = next(op for op in function.body if op.name == layer.product.name)
    if layer.kind.carried:
        defaults = {attr.name: attr.default for attr in product.declared_attrs.values()} | {"use_cudnn_on_gpu": True}
        product.attrs |= {key: product.attrs.get(key, defaults.get(key)) for key in layer.kind.carried}
        product.attrs["attr_map"] = ",".join(f"{index}:{key}" for index, key in enumerate(layer.kind.carried))
    inner = layer_at(product, lambda value: value.producer is None)
    assert inner is not None
    return Unit(call, function, inner)


def _outline(ops: Sequence[Op], arguments: Sequence[Value], name: str) -> tuple[Op, Function]:
    """Moves a chain of ops into a composite function. The first op's operands lead the `arguments`."""
    body, caller = Block(value.type for value in arguments), ops[0].enclosing(Function)
    mapping = dict(zip(arguments, body.arguments, strict=True))
    for op in ops:
        _copy_into(body, op, mapping)
    first = mapping[ops[0].result].producer
    assert first is not None and caller is not None and caller.block is not None
    first.set_operands(body.arguments[: len(first.operands)])  # The same value may be both operands.
    body.insert(Return([mapping[ops[-1].result]]))
    function = Function.create(name, body, private=True)
    function.attrs[units.COMPOSITE] = UNIT
    caller.block.insert(function, caller.next)
    call = _call(ops, arguments, SymbolRef(name))
    for op in reversed(ops):
        _erase_with_helpers(op)
    return call, function


def _copy_into(body: Block, op: Op, mapping: dict[Value, Value]) -> None:
    """Copies ops into a function, with the StableHLO broadcasts and activation constants that they use."""
    for operand in op.operands:
        if operand not in mapping and operand.producer is not None:
            _copy_into(body, operand.producer, mapping)
    body.insert(copy := clone(op, mapping))
    copy.result.name = ""


def _erase_with_helpers(op: Op) -> None:
    operands = op.operands
    op.erase()
    for helper in (value.producer for value in operands):
        if helper is not None and helper.block is not None and helper.is_dead:
            _erase_with_helpers(helper)


def _call(ops: Sequence[Op], arguments: Sequence[Value], name: SymbolRef) -> Op:
    attrs: dict[str, Any] = {units.TRAIT: units.QUANTIZABLE}
    result = ops[-1].result
    kind: type[Op]
    if ops[0].dialect == "tf":
        kind, attrs = PartitionedCall, attrs | units.PLAIN_CALL | {"f": name}
    else:
        kind = op_class("tf.XlaCallModule")
        attrs |= {"module": "", "version": CALL_MODULE_VERSION, "Sout": (ShapeAttr(result.type.sizes),)}
        attrs |= {units.ENTRY_FUNCTION: name, "_original_entry_function": str(name)}
    location = ops[0].location.fused_with(*(op.location for op in ops[1:]))
    call = kind(arguments, attrs, [result.type], (), location)
    Builder.after(ops[-1]).insert(call)
    call.result.name = result.name
    result.replace_with(call.result)
    return call
