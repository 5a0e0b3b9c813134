"""TensorFlowOpLayer, which TensorFlow 1.14 to 2.3 made of an op between layers. It holds the op's NodeDef as JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from google.protobuf import json_format

from litesmith.dialects.nodedef.decoding import argument_dtypes, decode_attr
from litesmith.errors import ConversionError
from litesmith.formats.tensorflow import protos
from litesmith.formats.tensorflow.op_signatures import signature_of
from litesmith.importers.keras.config import leaves
from litesmith.importers.keras.registry import UNSUPPORTED_HINT
from litesmith.importers.keras.tensor import Tensor, as_value, builder
from litesmith.importers.tensorflow.graph import Graph, Node
from litesmith.importers.tensorflow.op_creation import make_op
from litesmith.ir.inference import infer
from litesmith.ir.verifier import verify_op

if TYPE_CHECKING:
    from litesmith.importers.keras.layer import Layer


def raw_op(layer: Layer, inputs: Any) -> Tensor | list[Tensor]:
    described = layer.config["node_def"]
    if not isinstance(described, dict) or (signature := signature_of(described["op"])) is None:
        raise ConversionError("this TensorFlowOpLayer holds an op that litesmith cannot read", hint=UNSUPPORTED_HINT)
    try:
        attrs = {
            key: decode_attr(json_format.ParseDict(value, protos.new("AttrValue"), ignore_unknown_fields=True))
            for key, value in described.get("attr", {}).items()
            if not key.startswith("_")
        }
    except json_format.ParseError as error:
        raise ValueError(error) from error
    arguments = leaves(inputs)
    for index, constant in sorted(layer.config.get("constants", {}).items(), key=lambda item: int(item[0])):
        arguments.insert(int(index), constant)
    # JSON does not record the constants' types, so they come from the op's signature.
    types = [dtype for argument in signature.inputs for dtype in argument_dtypes(signature, argument, attrs)]
    operands = [as_value(argument, dtype) for argument, dtype in zip(arguments, types, strict=True)]
    node = Node(layer.path, described["op"], attrs=attrs)
    op = make_op(node, signature, operands, Graph("", {}), builder().location)
    builder().insert(op)
    verify_op(op)
    infer(op)
    return Tensor(op.result) if len(op.results) == 1 else [Tensor(result) for result in op.results]
