"""The tables of a .tflite file, schema version 3. Operators' options are in `builtins`."""

from __future__ import annotations

from litesmith.formats.tflite.flatbuffer import (
    BOOL,
    BYTES,
    FLOATS,
    INT,
    INTS,
    LONGS,
    STRING,
    TAG,
    UINT,
    ULONG,
    UNION,
    Table,
    enum,
    scalar,
    table,
    tables,
    vector,
)

IDENTIFIER = b"TFL3"
VERSION = 3
BUFFER_ALIGNMENT = 16
ABSENT = -1
"""The tensor index of an optional input that is left out."""

TENSOR_TYPE = enum(
    "f32", "f16", "i32", "ui8", "i64", "!tf_type.string", "i1", "i16", "complex<f32>", "i8", "f64", "complex<f64>",
    "ui64", "!tf_type.resource", "!tf_type.variant", "ui32", "ui16", "i4", "bf16", "i2", "ui4", "f8E4M3FN", "f8E5M2",
)  # fmt: skip
"""Element types by their numbers, spelt as MLIR spells them."""

STORED_AS = {
    "!tf_type.qint8": "i8",
    "!tf_type.quint8": "ui8",
    "!tf_type.qint16": "i16",
    "!tf_type.quint16": "ui16",
    "!tf_type.qint32": "i32",
}
"""TensorFlow's quantized types carry no scale, so a file holds them as plain integers."""

BLOCKWISE_TAG = 2
BLOCKWISE = Table(scales=INT, zero_points=INT, block_size=INT)
QUANTIZATION = Table(
    min=FLOATS, max=FLOATS, scale=FLOATS, zero_point=LONGS, details_type=TAG, details=UNION, quantized_dimension=INT
)

SPARSE_INDICES = {tag: Table(values=vector(code)) for tag, code in enumerate("iHB", 1)}
SPARSE_DIMENSION = Table(
    format=enum("DENSE", "SPARSE_CSR"),
    dense_size=INT,
    array_segments_type=TAG,
    array_segments=UNION,
    array_indices_type=TAG,
    array_indices=UNION,
)
SPARSITY = Table(traversal_order=INTS, block_map=INTS, dim_metadata=tables(SPARSE_DIMENSION))

VARIANT_SUBTYPE = Table(shape=INTS, type=TENSOR_TYPE, has_rank=BOOL)
TENSOR = Table(
    shape=INTS,
    type=TENSOR_TYPE,
    buffer=UINT,
    name=STRING,
    quantization=table(QUANTIZATION),
    is_variable=BOOL,
    sparsity=table(SPARSITY),
    shape_signature=INTS,
    has_rank=BOOL,
    variant_tensors=tables(VARIANT_SUBTYPE),
    external_buffer=UINT,
)

LAST_BYTE_CODE = 127
"""The oldest runtimes read an operator's code from a byte, which holds this for every later operator."""

OPERATOR_CODE = Table(deprecated_builtin_code=scalar("b"), custom_code=STRING, version=scalar("i", 1), builtin_code=INT)
OPERATOR = Table(
    opcode_index=UINT,
    inputs=INTS,
    outputs=INTS,
    builtin_options_type=TAG,
    builtin_options=UNION,
    custom_options=BYTES,
    custom_options_format=scalar("b"),
    mutating_variable_inputs=vector("?"),
    intermediates=INTS,
    large_custom_options_offset=ULONG,
    large_custom_options_size=ULONG,
    builtin_options_2_type=TAG,
    builtin_options_2=UNION,
)
SUBGRAPH = Table(tensors=tables(TENSOR), inputs=INTS, outputs=INTS, operators=tables(OPERATOR), name=STRING)

BUFFER = Table(data=BYTES, offset=ULONG, size=ULONG)
METADATA = Table(name=STRING, buffer=UINT)
TENSOR_MAP = Table(name=STRING, tensor_index=UINT)
SIGNATURE = Table(
    inputs=tables(TENSOR_MAP),
    outputs=tables(TENSOR_MAP),
    signature_key=STRING,
    deprecated_tag=STRING,
    subgraph_index=UINT,
)
EXTERNAL_GROUP = Table(name=STRING)
EXTERNAL_BUFFER = Table(id=UINT, group=UINT, offset=ULONG, length=ULONG, packing=STRING)
MODEL = Table(
    version=UINT,
    operator_codes=tables(OPERATOR_CODE),
    subgraphs=tables(SUBGRAPH),
    description=STRING,
    buffers=tables(BUFFER),
    metadata_buffer=INTS,
    metadata=tables(METADATA),
    signature_defs=tables(SIGNATURE),
    external_buffer_groups=tables(EXTERNAL_GROUP),
    external_buffers=tables(EXTERNAL_BUFFER),
)

# The attributes of a module that carry what a file holds besides its graphs.
DESCRIPTION_ATTR = "tfl.description"
SPARSE_ATTR = "tfl.sparse"  # Present if the file had sparse weights.
OFFLINE_PLAN_ATTR = "tfl.offline_plan"  # Present if the file is to hold a memory plan, which is made as it is written.
OFFLINE_PLAN = "OfflineMemoryAllocation"  # The name of that metadata.
METADATA_ATTR = "tfl.metadata"  # Name -> bytes.
APPENDED_FILES_ATTR = "tfl.appended_files"  # Name -> bytes: labels and vocabularies, in a zip after the model.
