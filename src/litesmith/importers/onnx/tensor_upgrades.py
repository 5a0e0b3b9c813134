"""The older forms of the ops on tensors, most of which had attributes where there are operands now."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects import onnx
from litesmith.dialects.onnx.randomness import RandomUniformLike
from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.importers.onnx.upgrades import upgrade
from litesmith.ir import Dense, Value, dtypes
from litesmith.ir.types import NONE

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod SumSquare"
_CONSTANT_TYPES = {"value_float": dtypes.F32, "value_int": dtypes.I64, "value_string": dtypes.STRING}


@upgrade("Constant")
def constant(node: Node) -> list[Value]:
    match list(node.attrs.items()):
        case [("value" | "sparse_value", Dense() as value)]:
            return [node.b.constant(value)]
        case [(name, value)] if dtype := _CONSTANT_TYPES.get(name.removesuffix("s")):
            if dtype is dtypes.STRING:
                value = np.char.encode(np.array(value, str), "utf-8", "surrogateescape").astype(object)
            return [node.b.constant(value, dtype)]
    raise Unsupported("it does not have exactly one value")


@upgrade("BatchNormalization", "Dropout", "GRU", "LSTM", "PRelu", "RNN", "Upsample", before=7)
def refuse_what_opset_7_redefined(node: Node) -> None:
    raise Unsupported(f"it meant something else in opset {node.opset}; export the model with opset 7 or later")


@upgrade("Squeeze", "Unsqueeze", "ReduceSum", before=13)
@upgrade(*(f"Reduce{name}" for name in _REDUCTIONS.split()), before=18)
def axes_as_operand(node: Node) -> None:
    node.move_to_operand("axes", 1)


@upgrade("Split", before=13)
def split_as_operand(node: Node) -> None:
    node.move_to_operand("split", 1)


@upgrade("TopK", before=10)
def k_as_operand(node: Node) -> None:
    node.move_to_operand("k", 1)


@upgrade("Slice", before=10)
def bounds_as_operands(node: Node) -> None:
    for index, name in enumerate(("starts", "ends", "axes"), 1):
        node.move_to_operand(name, index)


@upgrade("Clip", before=11)
def limits_as_operands(node: Node) -> None:
    for index, name in enumerate(("min", "max"), 1):
        node.move_to_operand(name, index, node.required(0).dtype)


@upgrade("Scatter")
def scatter_by_its_new_name(node: Node) -> None:
    node.op_type = "ScatterElements"


@upgrade("CastLike")
def cast_to_the_known_type(node: Node) -> None:
    node.op_type, node.attrs["to"] = "Cast", node.required(1).dtype
    del node.operands[1]


@upgrade("Dropout")
def dropout(node: Node) -> list[Value]:
    """An identity and a mask of ones, unless the node may be in training mode."""
    b, x, ratio, is_training = node.b, node.required(0), node.operand(1), node.operand(2)
    node.attrs.pop("ratio", None)
    seed: dict[str, Any] = {"seed": float(node.attrs.pop("seed"))} if "seed" in node.attrs else {}
    node.require_no_attrs()
    if is_training is None or is_training.uniform is False or (ratio is not None and ratio.uniform == 0):
        outputs = [b.create(onnx.Identity, [x]).result]
        if any(node.outputs[1:]):
            kept = Dense.of([1], dtypes.BOOL if node.opset >= 10 else x.dtype)
            outputs.append(b.op(onnx.ConstantOfShape, b.op(onnx.ShapeOf, x), value=kept))
        return outputs
    zero, one, half = (b.constant(number, x.dtype) for number in (0, 1, 0.5))
    ratio = b.op(onnx.Where, is_training, b.op(onnx.Cast, ratio, to=x.dtype) if ratio else half, zero)
    mask = b.op(onnx.GreaterOrEqual, b.op(RandomUniformLike, x, **seed), ratio)
    return [b.op(onnx.Where, mask, b.op(onnx.Div, x, b.op(onnx.Sub, one, ratio)), zero), mask]


@upgrade("Optional", "OptionalGetElement")
def optional_as_its_element(node: Node) -> list[Value]:
    """An optional is what it holds, or an absent value. So which of the two it is has to be known at compile time."""
    node.attrs.pop("type", None)
    node.require_no_attrs()
    element = node.operand(0)
    return [node.b.none() if element is None else element]


@upgrade("OptionalHasElement")
def optional_has_element(node: Node) -> list[Value]:
    node.require_no_attrs()
    element = node.operand(0)
    return [node.b.constant(element is not None and element.type != NONE)]
