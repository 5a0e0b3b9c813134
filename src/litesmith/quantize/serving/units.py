"""Units: calls of the composite functions that layers were lifted into, and the casts on their operands."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from litesmith.dialects.other.quant import DequantizeCast, QuantizeCast
from litesmith.ir import Builder, Function, Module, Op, Quantization, Type, Value, dtypes, op_class
from litesmith.ir.attributes import UNIT, SymbolRef
from litesmith.quantize.serving.layers import KINDS, Layer, layer_at
from litesmith.quantize.serving.options import Scheme

COMPOSITE = "tf_quant.composite_function"
TRAIT = "_tfl_quant_trait"
QUANTIZABLE = "fully_quantizable"
ENTRY_FUNCTION = "_entry_function"
METHOD = "_quantization_method"
REASON = "litesmith.left_in_float"
"""The attribute of a call that says why it is not quantized."""

VOLATILE = "volatile"
"""Marks a cast that calibration added, and the model did not ask for. It goes if no integer op takes it."""

BIAS_INDEX = 2
PLAIN_CALL = {"config": "", "config_proto": "", "executor_type": ""}


class Unit(NamedTuple):
    call: Op
    function: Function
    layer: Layer

    @property
    def name(self) -> str:
        return self.call.location.name or self.function.sym_name

    @property
    def is_quantizable(self) -> bool:
        return self.call.attrs.get(TRAIT) == QUANTIZABLE and "no_quantization" not in self.call.attrs.get(METHOD, "")

    @property
    def scheme(self) -> Scheme | None:
        """The scheme that the call's own attribute asks for, as StableHLO calls may."""
        method = self.call.attrs.get(METHOD, "")
        return "weight_only" if "weight_only_ptq" in method else "ptq" if "static_range_ptq" in method else None

    @property
    def weights(self) -> Value:
        return self.call.operands[self.layer.weight_index]

    @property
    def bias(self) -> Value | None:
        return self.layer.bias and self.call.operands[BIAS_INDEX]

    def leave_in_float(self, reason: str) -> None:
        self.call.attrs.pop(TRAIT, None)
        self.call.attrs.setdefault(REASON, reason)
        self.layer.product.attrs.pop("attr_map", None)


def callee_attr(call: Op) -> str:
    return ENTRY_FUNCTION if ENTRY_FUNCTION in call.attrs else "f"


def is_composite(function: Function) -> bool:
    is_marked = COMPOSITE in function.attrs or f"tf.{COMPOSITE}" in function.attrs
    return is_marked or function.sym_name.startswith("composite_")


def outer_ops(module: Module) -> Iterator[Op]:
    """The ops that are in no composite function."""
    return (op for function in module.functions if not is_composite(function) for op in function.walk())


def units_of(module: Module) -> list[Unit]:
    """The calls of composite functions that hold exactly one layer on their arguments."""
    composites = {function.sym_name: function for function in module.functions if is_composite(function)}
    units = []
    for call in outer_ops(module):
        name = call.attrs.get(callee_attr(call))
        function = composites.get(name) if isinstance(name, SymbolRef) else None
        if function and len(call.operands) == len(function.arguments) and (layer := _layer_of(function)):
            units.append(Unit(call, function, layer))
    return units


def quantizable_units(module: Module) -> list[Unit]:
    return [unit for unit in units_of(module) if unit.is_quantizable]


def rounded(b: Builder, x: Value, quant: Quantization, *, volatile: bool = False) -> Value:
    stored = _cast(b, "qcast", x, x.type.with_quant(quant), {VOLATILE: UNIT} if volatile else {})
    return real_form(b, stored)


def real_form(b: Builder, stored: Value) -> Value:
    return _cast(b, "dcast", stored, stored.type.with_dtype(dtypes.F32), {})


def retyped(b: Builder, x: Value, type: Type) -> Value:
    """The same integers, with a quantized type or without."""
    return _cast(b, "scast", x, type, {})


def _cast(b: Builder, name: str, x: Value, type: Type, attrs: dict[str, object]) -> Value:
    return b.create(op_class(f"quantfork.{name}"), [x], attrs, types=[type]).result


def quantized_source(value: Value) -> Value | None:
    """The quantized tensor that `value` is the real form of."""
    cast = value.made_by(DequantizeCast)
    return cast.x if cast and cast.x.type.quant else None


def constant_behind(value: Value) -> Value | None:
    """The float constant that `value` is, or is the quantized and dequantized form of."""
    source = quantized_source(value)
    cast = source and source.made_by(QuantizeCast)
    value = cast.x if cast else value
    return value if value.constant is not None and not value.constant.is_elided else None


def _layer_of(function: Function) -> Layer | None:
    product = next((op for op in function.body if op.name in KINDS), None)
    layer = layer_at(product, lambda value: value.producer is None) if product else None
    if layer is None or function.body.results != [layer.result]:
        return None
    # The weights of a depthwise convolution may be reshaped on their way in.
    given = [
        op.operands[0] if (op := value.producer) and op.name == "tf.Reshape" else value for value in layer.arguments
    ]
    return layer if given == function.arguments else None
