"""The bodies by which ONNX's specification defines some of its ops. They serve for an op that the dialect lacks.

They come from the `onnx` package. That takes long to import, and so is loaded only for such an op.
"""

from __future__ import annotations

import importlib.util
from typing import Any

from litesmith.dialects.onnx import ELEMENT_TYPES
from litesmith.formats.onnx import protos
from litesmith.formats.onnx.protos import Message
from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.ir import Type

DOMAINS = ("", "ai.onnx.preview")
_NUMBERS = {dtype: number for number, dtype in ELEMENT_TYPES.items()}


def schema_function(node: Node, proto: Message, domain: str) -> Message | None:
    """The function that defines this node's op, or None if there is none."""
    if importlib.util.find_spec("onnx") is None:
        raise Unsupported("litesmith has no definition of it; ONNX may have one, for `pip install 'litesmith[onnx]'`")
    import onnx

    if not onnx.defs.has(proto.op_type, node.opset, domain):
        return None
    schema = onnx.defs.get_schema(proto.op_type, node.opset, domain)
    if unknown := [name for name in node.attrs if name not in schema.attributes]:
        raise Unsupported(f"litesmith does not know its attribute '{unknown[0]}'")
    if versions := [each for each in schema.context_dependent_function_opset_versions if each <= node.opset]:
        types = [b"" if value is None else _type(value.type).SerializeToString() for value in node.operands]
        try:
            body = schema.get_context_dependent_function_with_opset_version(max(versions), _call(node, proto), types)
        except (RuntimeError, onnx.shape_inference.InferenceError) as error:
            raise Unsupported(f"ONNX cannot expand it: {error}") from None
    elif versions := [each for each in schema.function_opset_versions if each <= node.opset]:
        body = schema.get_function_with_opset_version(max(versions))
    else:
        return None
    function = protos.parse("Function", body)
    for default in (each.default_value for each in schema.attributes.values() if each.default_value.type):
        function.attribute_proto.append(protos.parse("Attribute", default.SerializeToString()))
    return function if function.node else None


def _call(node: Node, proto: Message) -> Any:
    """The serialized node, with what it refers to in an enclosing function filled in."""
    import onnx

    call = onnx.NodeProto.FromString(proto.SerializeToString())
    attributes = [
        onnx.helper.make_attribute(each.name, node.attrs[each.name]) if each.ref_attr_name else each
        for each in call.attribute
        if each.name in node.attrs
    ]
    inputs = [f"input_{index}" if value else "" for index, value in enumerate(node.operands)]
    return onnx.NodeProto(
        op_type=call.op_type, input=inputs, output=call.output, attribute=attributes
    ).SerializeToString()


def _type(type: Type) -> Message:
    if type.dtype.subtypes:
        return protos.new("Type", sequence_type={"elem_type": _type(type.dtype.subtypes[0])})
    tensor: dict[str, Any] = {"elem_type": _NUMBERS.get(type.dtype, 0)}
    if type.sizes is not None:
        tensor["shape"] = {"dim": [{} if size < 0 else {"dim_value": size} for size in type.sizes]}
    return protos.new("Type", tensor_type=tensor)
