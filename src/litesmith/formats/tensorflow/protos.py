"""TensorFlow's protobuf messages, as far as we read and write them.

A map is spelled as the list of entries that it is on the wire, which also fixes its order.
"""

from __future__ import annotations

from litesmith.errors import ConversionError
from litesmith.formats.protobuf.schema import Message as Message
from litesmith.formats.protobuf.schema import Schema
from litesmith.formats.tensorflow import data_types

_SCHEMA = """
TensorShapeProto 2=dim:Dim* 3=unknown_rank:bool;
Dim 1=size:int64 2=name:string;
TensorProto 1=dtype:DataType 2=tensor_shape:TensorShapeProto 3=version_number:int32 4=tensor_content:bytes
    5=float_val:float* 6=double_val:double* 7=int_val:int32* 8=string_val:bytes* 9=scomplex_val:float*
    10=int64_val:int64* 11=bool_val:bool* 12=dcomplex_val:double* 13=half_val:int32* 16=uint32_val:uint32*
    17=uint64_val:uint64* 18=float8_val:bytes;
AttrValue 1=list:ListValue? 2=s:bytes? 3=i:int64? 4=f:float? 5=b:bool? 6=type:DataType? 7=shape:TensorShapeProto?
    8=tensor:TensorProto? 9=placeholder:string? 10=func:NameAttrList?;
ListValue 2=s:bytes* 3=i:int64* 4=f:float* 5=b:bool* 6=type:DataType* 7=shape:TensorShapeProto*
    8=tensor:TensorProto* 9=func:NameAttrList*;
NameAttrList 1=name:string 2=attr:AttrEntry*;
AttrEntry 1=key:string 2=value:AttrValue;
StringEntry 1=key:string 2=value:string;

NodeDef 1=name:string 2=op:string 3=input:string* 4=device:string 5=attr:AttrEntry*
    6=experimental_debug_info:NodeOrigins;
ShallowNodeDef 1=name:string 2=op:string 3=input:string* 5=attr:bytes* 6=experimental_debug_info:NodeOrigins;
NodeOrigins 1=original_node_names:string* 2=original_func_names:string*;
GraphDef 1=node:NodeDef* 2=library:FunctionDefLibrary 4=versions:VersionDef 5=debug_info:GraphDebugInfo;
VersionDef 1=producer:int32 2=min_consumer:int32;
FunctionDefLibrary 1=function:FunctionDef*;
FunctionDef 1=signature:OpDef 3=node_def:NodeDef* 4=ret:StringEntry* 5=attr:AttrEntry* 6=control_ret:StringEntry*
    7=arg_attr:ArgAttrEntry*;
ArgAttrEntry 1=key:uint32 2=value:ArgAttrs;
ArgAttrs 1=attr:AttrEntry*;
OpList 1=op:OpDef*;
OpDef 1=name:string 2=input_arg:ArgDef* 3=output_arg:ArgDef* 4=attr:AttrDef* 17=is_stateful:bool
    20=control_output:string*;
ArgDef 1=name:string 3=type:DataType 4=type_attr:string 5=number_attr:string 6=type_list_attr:string 16=is_ref:bool;
AttrDef 1=name:string 2=type:string 3=default_value:AttrValue;

SavedModel 1=saved_model_schema_version:int64 2=meta_graphs:MetaGraphDef*;
MetaGraphDef 1=meta_info_def:MetaInfoDef 2=graph_def:GraphDef 3=saver_def:SaverDef 4=collection_def:CollectionEntry*
    5=signature_def:SignatureEntry* 6=asset_file_def:AssetFileDef*;
MetaInfoDef 2=stripped_op_list:OpList 4=tags:string* 5=tensorflow_version:string;
SaverDef 1=filename_tensor_name:string 2=save_tensor_name:string 3=restore_op_name:string 7=version:SaverVersion;
CollectionEntry 1=key:string 2=value:CollectionDef;
CollectionDef 1=node_list:NodeList? 2=bytes_list:BytesList? 5=any_list:AnyList?;
NodeList 1=value:string*;
BytesList 1=value:bytes*;
AnyList 1=value:Any*;
Any 1=type_url:string 2=value:bytes;
SignatureEntry 1=key:string 2=value:SignatureDef;
SignatureDef 1=inputs:TensorInfoEntry* 2=outputs:TensorInfoEntry* 3=method_name:string;
TensorInfoEntry 1=key:string 2=value:TensorInfo;
TensorInfo 1=name:string 2=dtype:DataType 3=tensor_shape:TensorShapeProto;
AssetFileDef 1=tensor_info:TensorInfo 2=filename:string;
VariableDef 1=variable_name:string 2=initializer_name:string 3=snapshot_name:string 5=is_resource:bool;

SavedObjectGraph 1=nodes:SavedObject* 2=concrete_functions:ConcreteFunctionEntry*;
SavedObject 1=children:ObjectReference* 3=slot_variables:SlotReference*;
ConcreteFunctionEntry 1=key:string 2=value:SavedConcreteFunction;
SavedConcreteFunction 2=bound_inputs:int32*;
TrackableObjectGraph 1=nodes:TrackableObject*;
TrackableObject 1=children:ObjectReference* 2=attributes:SerializedTensor* 3=slot_variables:SlotReference*;
ObjectReference 1=node_id:int32 2=local_name:string;
SlotReference 2=slot_name:string 3=slot_variable_node_id:int32;
SerializedTensor 1=name:string 3=checkpoint_key:string;

BundleHeaderProto 1=num_shards:int32 2=endianness:int32 3=version:VersionDef;
BundleEntryProto 1=dtype:DataType 2=shape:TensorShapeProto 3=shard_id:int32 4=offset:int64 5=size:int64
    6=crc32c:fixed32 7=slices:TensorSliceProto*;
TensorSliceProto 1=extent:Extent*;
Extent 1=start:int64 2=length:int64?;

XlaDotDimensions 1=lhs_contracting:int64* 2=rhs_contracting:int64* 3=lhs_batch:int64* 4=rhs_batch:int64*;
XlaGatherDimensions 1=offset_dims:int64* 2=collapsed_slice_dims:int64* 3=start_index_map:int64* 4=index_vector_dim:int64
    5=operand_batching_dims:int64* 6=start_indices_batching_dims:int64*;
XlaScatterDimensions 1=update_window_dims:int64* 2=inserted_window_dims:int64* 3=scatter_dims_to_operand_dims:int64*
    4=index_vector_dim:int64 5=input_batching_dims:int64* 6=scatter_indices_batching_dims:int64*;
XlaConvolutionDimensions 7=input_batch:int64 8=input_feature:int64 11=input_spatial:int64* 3=kernel_input:int64
    4=kernel_output:int64 6=kernel_spatial:int64* 9=output_batch:int64 10=output_feature:int64 12=output_spatial:int64*;
UniformConvolutionDimensions 1=input_batch:int64 2=input_feature:int64 3=input_spatial:int64* 4=kernel_input:int64
    5=kernel_output:int64 6=kernel_spatial:int64* 7=output_batch:int64 8=output_feature:int64 9=output_spatial:int64*;

QuantizationUnit 2=node_name:string 3=func_name:string;

GraphDebugInfo 1=files:string* 2=traces:NamedTrace* 4=frames_by_id:NumberedFrame* 5=name_to_trace_id:TraceNumber*
    6=traces_by_id:NumberedTrace*;
NamedTrace 1=key:string 2=value:StackTrace;
NumberedTrace 1=key:fixed64 2=value:StackTrace;
NumberedFrame 1=key:fixed64 2=value:FileLineCol;
TraceNumber 1=key:string 2=value:fixed64;
StackTrace 1=file_line_cols:FileLineCol* 2=frame_id:fixed64*;
FileLineCol 1=file_index:int32 2=line:int32 3=col:int32
"""
INIT_SIGNATURE = "__saved_model_init_op"
"""The key, and the one output, of the signature that names a SavedModel's init op."""

MOST_BYTES = 2**31 - 1
"""Protobuf's limit for one message."""

_ENUMS = {
    "DataType": data_types.NUMBERS
    | {f"{name}_REF": number + data_types.REFERENCE for name, number in data_types.NUMBERS.items()},
    "SaverVersion": {"LEGACY": 0, "V1": 1, "V2": 2},
}
_MESSAGES = Schema("tensorflow", _SCHEMA, _ENUMS)
new, parse = _MESSAGES.new, _MESSAGES.parse


def parse_text(kind: str, text: str | bytes) -> Message:
    from google.protobuf import text_format

    try:
        return text_format.Parse(text, new(kind), allow_unknown_field=True)
    except (text_format.ParseError, UnicodeDecodeError, RecursionError) as error:
        raise ConversionError(f"this is no valid {kind} in text form: {error!s:.200}") from None
