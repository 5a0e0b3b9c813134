"""What about an op chooses its kernel and its version, and how targets spell their types."""

from __future__ import annotations

from typing import Literal, TypeAlias, get_args

from litesmith.dialects.tfl.base import UpdatesState
from litesmith.formats.tflite.schema import STORED_AS
from litesmith.ir import DType, Op, Type, Value, dtypes
from litesmith.ir.types import NONE

PLAIN_TYPES = {
    "f16": dtypes.F16, "bf16": dtypes.BF16, "f32": dtypes.F32, "f64": dtypes.F64,
    "i2": dtypes.I2, "i4": dtypes.I4, "i8": dtypes.I8, "i16": dtypes.I16, "i32": dtypes.I32, "i64": dtypes.I64,
    "u4": dtypes.U4, "u8": dtypes.U8, "u16": dtypes.U16, "u32": dtypes.U32, "u64": dtypes.U64,
    "bool": dtypes.BOOL, "c64": dtypes.C64, "c128": dtypes.C128, "string": dtypes.STRING,
}  # fmt: skip
QUANTIZED_TYPES = {f"q{name}": PLAIN_TYPES[name] for name in ("i2", "i4", "u4", "i8", "u8", "i16", "i32")}
_NAMES = {dtype.name: name for name, dtype in PLAIN_TYPES.items()}
_NAMES |= {name: _NAMES[stored] for name, stored in STORED_AS.items()}

Arithmetic: TypeAlias = Literal["float", "dynamic", "int8", "int16x8"]
ARITHMETICS: tuple[Arithmetic, ...] = get_args(Arithmetic)

RESULT = -1

_DATA = {
    "assign_variable": 1, "conv_3d_transpose": 2, "embedding_lookup": 1, "fill": 1, "hashtable_find": 1,
    "hashtable_import": 1, "one_hot": 2, "random_standard_normal": RESULT, "random_uniform": RESULT,
    "read_variable": RESULT, "scatter_nd": 1, "select": 1, "select_v2": 1, "sparse_to_dense": 2, "split": 1,
    "transpose_conv": 2,
}  # fmt: skip
"""The operand that holds the data, where that is not the first."""

_SECOND = {
    **dict.fromkeys(("conv_2d", "depthwise_conv_2d", "transpose_conv", "fully_connected", "batch_matmul"), 1),
    **dict.fromkeys(("svdf", "rnn", "unidirectional_sequence_rnn", "bidirectional_sequence_rnn"), 1),
    **dict.fromkeys(("lstm", "unidirectional_sequence_lstm", "bidirectional_sequence_lstm"), 2),
    **dict.fromkeys(("cast", "quantize", "dequantize", "embedding_lookup", "arg_max", "arg_min"), RESULT),
    **dict.fromkeys(("hashtable_find", "hashtable_import"), 2),
}
"""The weights or the result, for ops whose kernels go by a pair of types."""

_INDICES = {
    **dict.fromkeys(("gather", "gather_nd", "pad", "padv2", "mirror_pad", "reshape", "expand_dims", "tile"), 1),
    **dict.fromkeys(("broadcast_to", "slice", "strided_slice", "transpose", "reverse_v2", "reverse_sequence"), 1),
    **dict.fromkeys(("sum", "mean", "reduce_prod", "reduce_max", "reduce_min", "reduce_all", "reduce_any"), 1),
    **dict.fromkeys(("arg_max", "arg_min", "cumsum", "split_v", "topk_v2", "segment_sum"), 1),
    **dict.fromkeys((f"unsorted_segment_{kind}" for kind in ("sum", "prod", "max", "min")), 1),
    **dict.fromkeys(("space_to_batch_nd", "batch_to_space_nd", "resize_bilinear", "resize_nearest_neighbor"), 1),
    **dict.fromkeys(("fill", "one_hot", "scatter_nd", "sparse_to_dense", "split", "embedding_lookup"), 0),
    **dict.fromkeys(("transpose_conv", "conv_3d_transpose", "random_standard_normal", "random_uniform"), 0),
    "dynamic_update_slice": 2,
    "shape": RESULT,
}
"""The first tensor of indices, axes or sizes."""

_WITH_MORE_INDICES = ("slice", "strided_slice", "split_v", "space_to_batch_nd", "batch_to_space_nd")


def type_name(type: Type | DType) -> str:
    """`f32`, `u8`, `bool`; with a `q` before it if it is quantized."""
    if isinstance(type, Type):
        return f"q{type_name(type.dtype)}" if type.quant else type_name(type.dtype)
    return _NAMES.get(type.name) or type.name.removeprefix("!tf_type.")


def arithmetic_of(op: Op) -> Arithmetic:
    """What an op computes in. "dynamic" multiplies integer weights by floats, which it rounds as it runs."""
    # An op with no result stores what it is given, such as a variable's first value.
    tensors = [value for value in (*op.operands, *op.results) if value.constant is None or not op.results]
    if isinstance(op, UpdatesState):  # An int8 LSTM has a 16-bit cell.
        tensors = [op.operands[0], *op.results]
    if widths := {value.dtype.bits for value in tensors if value.type.quant}:
        return "int16x8" if 16 in widths else "int8"
    has_weights = _SECOND.get(op.source_name, RESULT) != RESULT
    return "dynamic" if has_weights and any(value.type.quant for value in op.operands) else "float"


def data_type(op: Op) -> Type | None:
    return _type_at(op, _DATA.get(op.source_name, 0))


def second_type(op: Op) -> Type | None:
    return _type_at(op, _SECOND.get(op.source_name))


def index_type(op: Op) -> Type | None:
    return _type_at(op, _INDICES.get(op.source_name))


def has_constant_indices(op: Op) -> bool:
    position = _INDICES.get(op.source_name, RESULT)
    stop = None if op.source_name in _WITH_MORE_INDICES else position + 1
    return position == RESULT or all(value.constant is not None for value in op.operands[position:stop])


def highest_rank(op: Op) -> int:
    """Of the operands and results whose ranks are known."""
    return max((len(value.type.dims or ()) for value in (*op.operands, *op.results)), default=0)


def broadcasts(op: Op) -> bool:
    """Whether the operands may differ in shape."""
    return any(value.type.dims != op.operands[0].type.dims for value in op.operands[1:])


def has_operand(op: Op, position: int) -> bool:
    return _type_at(op, position) is not None


def is_grouped(convolution: Op) -> bool:
    x, weights = (value.type.sizes for value in convolution.operands[:2])
    return x is not None and weights is not None and x[-1] not in (-1, weights[-1])


def is_per_channel(value: Value) -> bool:
    return value.type.quant is not None and len(value.type.quant.scales) > 1


def sets_option(op: Op, option: str) -> bool:
    return op.attrs.get(option) not in (None, 0, "NONE", "DEFAULT")


def _type_at(op: Op, position: int | None) -> Type | None:
    if position is None or not (op.results if position == RESULT else op.operands[position:]):
        return None
    type = (op.result if position == RESULT else op.operands[position]).type
    return None if type == NONE else type
