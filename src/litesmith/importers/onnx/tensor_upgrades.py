"""The older forms of the ops on tensors, most of which had attributes where there are operands now."""

from __future__ import annotations

import numpy as np

from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.importers.onnx.upgrades import upgrade
from litesmith.ir import Dense, Value, dtypes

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
