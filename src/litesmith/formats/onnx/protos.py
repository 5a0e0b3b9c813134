"""ONNX's protobuf messages, as far as we read them. The `onnx` package takes longer to import than most conversions."""

from __future__ import annotations

from litesmith.formats.protobuf import wire
from litesmith.formats.protobuf.schema import Message as Message
from litesmith.formats.protobuf.schema import Schema

# A tensor's `mapped` is ours: where in the file `read_model` has left its data.
_MESSAGES = Schema(
    "onnx",
    """
    Model 1=ir_version:int64 7=graph:Graph 8=opset_import:Opset* 25=functions:Function*;
    Opset 1=domain:string 2=version:int64;
    Function 1=name:string 4=input:string* 5=output:string* 6=attribute:string* 7=node:Node* 9=opset_import:Opset*
        10=domain:string 11=attribute_proto:Attribute* 13=overload:string;
    Graph 1=node:Node* 5=initializer:Tensor* 11=input:ValueInfo* 12=output:ValueInfo* 13=value_info:ValueInfo*
        15=sparse_initializer:SparseTensor*;
    Node 1=input:string* 2=output:string* 3=name:string 4=op_type:string 5=attribute:Attribute* 6=doc_string:bytes
        7=domain:string 8=overload:string 9=metadata_props:Entry*;
    Attribute 1=name:string 2=f:float 3=i:int64 4=s:bytes 5=t:Tensor 6=g:Graph 7=floats:float* 8=ints:int64*
        9=strings:bytes* 14=tp:Type 20=type:int32 21=ref_attr_name:string 22=sparse_tensor:SparseTensor;
    Entry 1=key:bytes 2=value:bytes;
    ValueInfo 1=name:string 2=type:Type;
    Type 1=tensor_type:TensorType? 4=sequence_type:Container? 5=map_type:MapType? 9=optional_type:Container?;
    TensorType 1=elem_type:int32 2=shape:Shape;
    Container 1=elem_type:Type;
    MapType 1=key_type:int32 2=value_type:Type;
    Shape 1=dim:Dim*;
    Dim 1=dim_value:int64? 2=dim_param:string?;
    Tensor 1=dims:int64* 2=data_type:int32 4=float_data:float* 5=int32_data:int32* 6=string_data:bytes*
        7=int64_data:int64* 8=name:string 9=raw_data:bytes 10=double_data:double* 11=uint64_data:uint64*
        13=external_data:Entry* 14=data_location:int32 2047=mapped:uint64*;
    SparseTensor 1=values:Tensor 2=indices:Tensor 3=dims:int64*
    """,
)
new, parse = _MESSAGES.new, _MESSAGES.parse

# The fields through which a message may hold tensors.
_PATHS_TO_TENSORS = {
    "Model": {7: "Graph", 25: "Function"},
    "Function": {7: "Node"},
    "Graph": {1: "Node", 5: "Tensor"},
    "Node": {5: "Attribute"},
    "Attribute": {5: "Tensor", 6: "Graph"},
}
_RAW_FIELDS = (4, 9, 10)  # Packed floats and doubles have the same bytes as `raw_data`.
_LARGE = 1 << 14
_DEEPEST = 100  # Protobuf's own limit on nesting.


def read_model(data: wire.Bytes) -> Message:
    """Parses a model, but leaves the data of its large tensors where it is."""
    return parse("Model", _without_weights(data, "Model", 0, len(data), _DEEPEST))


def _without_weights(data: wire.Bytes, kind: str, start: int, stop: int, levels: int) -> bytes:
    if not levels:
        raise wire.damaged()
    fields = wire.fields(data, start, stop)
    if kind == "Tensor":
        return _tensor_without_data(data, fields, start, stop)
    parts, copied, previous = [], start, start
    for number, payload, end in fields:
        if end - payload > _LARGE and (inner := _PATHS_TO_TENSORS[kind].get(number)):
            message = _without_weights(data, inner, payload, end, levels - 1)
            parts += [data[copied:previous], wire.varint(number << 3 | 2), wire.varint(len(message)), message]
            copied = end
        previous = end
    return b"".join([*parts, data[copied:stop]])


def _tensor_without_data(data: wire.Bytes, fields: list[tuple[int, int, int]], start: int, stop: int) -> bytes:
    places = [index for index, (number, _, _) in enumerate(fields) if number in _RAW_FIELDS]
    if len(places) != 1:
        return data[start:stop]
    _, payload, end = fields[places[0]]
    previous = fields[places[0] - 1][2] if places[0] else start
    mapped: bytes = new("Tensor", mapped=[payload, end - payload]).SerializeToString()
    return data[start:previous] + data[end:stop] + mapped
