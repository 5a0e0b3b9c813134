"""Operators' versions: which features raise them, and the first runtime that has each.

The numbers are those of LiteRT's `converter/tools/versioning/op_version.cc` and `runtime_version.cc`. Upstream stops
at the first feature that matches, and so understates an op with two. Here every feature counts.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from litesmith.ir import DType, Op
from litesmith.ir.dtypes import (
    BF16,
    BOOL,
    C64,
    F8E4M3,
    F8E5M2,
    F16,
    F32,
    F64,
    I2,
    I4,
    I8,
    I16,
    I32,
    I64,
    STRING,
    U4,
    U8,
    U16,
    U32,
)
from litesmith.targets.operands import broadcasts, has_operand, is_grouped, is_per_channel, sets_option

Release: TypeAlias = tuple[int, ...]
Feature: TypeAlias = Callable[[Op], bool]


class OpVersion(NamedTuple):
    number: int
    runtime: Release  # The first that can run the op.


def version_of(op: Op) -> OpVersion:
    """The lowest version that tells a runtime all that `op` needs. A custom op is version 1 and needs no runtime."""
    first, later = _HISTORY.get(op.name, ("0", ()))
    number, runtime = 1, release(first)
    for version, since, feature in later:
        if feature(op):
            number, runtime = max(number, version), max(runtime, release(since))
    return OpVersion(number, runtime)


@functools.cache
def release(text: str) -> Release:
    """`2.14` is (2, 14, 0)."""
    return (*map(int, text.split(".")), 0, 0)[:3]


def _takes(*dtypes: DType, at: int = 0) -> Feature:
    return lambda op: at < len(op.operands) and op.operands[at].dtype in dtypes


def _gives(*dtypes: DType, at: int = 0) -> Feature:
    return lambda op: op.results[at].dtype in dtypes


def _touches(*dtypes: DType) -> Feature:
    return lambda op: any(value.dtype in dtypes for value in (*op.operands, *op.results))


def _sets(*attrs: str) -> Feature:
    return lambda op: any(sets_option(op, attr) for attr in attrs)


def _rank_above(rank: int) -> Feature:
    return lambda op: any(len(value.type.dims or ()) > rank for value in op.operands)


def _all(*features: Feature) -> Feature:
    return lambda op: all(feature(op) for feature in features)


def _hybrid(weights: int = 1) -> Feature:
    return _all(_takes(F32), _takes(I8, I4, I2, at=weights))


def _weights_per_channel(op: Op) -> bool:
    return is_per_channel(op.operands[1])


def _has_sparse_weights(op: Op) -> bool:
    return op.operands[1].producer is not None and op.operands[1].producer.name == "tfl.pseudo_sparse"


def _quantized(op: Op) -> bool:
    return op.operands[0].type.quant is not None


def _plain_i16(op: Op) -> bool:
    return op.operands[0].dtype is I16 and not _quantized(op)


def _dilated(op: Op) -> bool:
    return (op.attrs.get("dilation_h_factor", 1), op.attrs.get("dilation_w_factor", 1)) != (1, 1)


def _broadcasts_above_rank_4(op: Op) -> bool:
    return broadcasts(op) and _rank_above(4)(op)


def _magnifies(op: Op) -> bool:
    a, b, result = (value.type.quant for value in (*op.operands, op.result))
    return a is not None and b is not None and result is not None and a.scales[0] * b.scales[0] >= result.scales[0]


def _has_input(index: int) -> Feature:
    return lambda op: has_operand(op, index)


_I8, _I16, _F16, _BOOL, _STRING, _U32 = map(_takes, (I8, I16, F16, BOOL, STRING, U32))
_F8 = _touches(F8E4M3, F8E5M2)
_Q16 = _all(_I16, _quantized)
_ASYMMETRIC = _all(_hybrid(), _sets("asymmetric_quantize_inputs"))
_ASYMMETRIC_LSTM = _all(_hybrid(2), _sets("asymmetric_quantize_inputs"))
_Q16_WITH_I32_BIAS = _all(_I16, _takes(I32, at=2))
_HISTORY: dict[str, tuple[str, tuple[tuple[int, str, Feature], ...]]] = {}


def _since(runtime: str, names: str, *later: tuple[int, str, Feature]) -> None:
    _HISTORY.update({f"tfl.{name}": (runtime, later) for name in names.split()})


# fmt: off
_since("1.5", "embedding_lookup_sparse hashtable_lookup l2_pool_2d local_response_normalization lsh_projection "
       "relu_n1_to_1 reshape skip_gram")
_since("1.8", "prelu")
_since("1.9", "floor neg")
_since("1.10", "expand_dims pow shape")
_since("1.11", "logical_and logical_not logical_or one_hot reduce_any")
_since("1.12", "square zeros_like")
_since("1.14", "add_n ceil elu matrix_diag matrix_set_diag rank reverse_sequence round unique")
_since("1.15", "hard_swish if while")
_since("2.1", "non_max_suppression_v4 non_max_suppression_v5 scatter_nd")
_since("2.2", "densify segment_sum")
_since("2.4", "cumsum")
_since("2.5", "call_once complex_abs conv_3d hashtable hashtable_find hashtable_import hashtable_size imag real rfft2d")
_since("2.6", "assign_variable broadcast_args conv_3d_transpose read_variable reduce_all var_handle")
_since("2.8", "bucketize multinomial random_standard_normal random_uniform")
_since("2.10", "atan2 relu_0_to_1 unsorted_segment_max unsorted_segment_prod unsorted_segment_sum")
_since("2.11", "unsorted_segment_min")
_since("2.13", "bitcast bitwise_xor right_shift")
_since("2.15", "dilate reduce_window stablehlo_rng_bit_generator stablehlo_scatter")
_since("2.16", "stablehlo_add stablehlo_gather stablehlo_maximum stablehlo_minimum stablehlo_multiply stablehlo_pad "
       "stablehlo_reduce_window")
_since("2.17", "stablehlo_and stablehlo_case stablehlo_cbrt stablehlo_composite stablehlo_shift_left")

_since("1.5", "conv_2d", (2, "1.14", _hybrid()), (3, "1.14", _I8), (4, "2.3", _I16),
       (5, "2.4", _all(_hybrid(), _weights_per_channel)), (6, "2.9", is_grouped), (7, "2.11", _takes(I4, at=1)),
       (8, "2.15", _Q16_WITH_I32_BIAS))
_since("1.5", "depthwise_conv_2d", (2, "1.12", _dilated), (3, "1.14", _I8), (4, "2.2", _hybrid()), (5, "2.3", _I16),
       (6, "2.3", _all(_hybrid(), _weights_per_channel)), (7, "2.11", _takes(I4, at=1)))
_since("1.5", "fully_connected", (2, "1.10", _sets("weights_format")), (3, "1.14", _hybrid()), (4, "1.14", _I8),
       (5, "2.0", _sets("keep_num_dims")), (6, "2.1", lambda op: len(op.operands) == 2), (7, "2.3", _I16),
       (8, "2.3", _has_sparse_weights), (9, "2.3", _ASYMMETRIC), (10, "2.11", _takes(I4, at=1)),
       (11, "2.15", _Q16_WITH_I32_BIAS),
       (12, "2.17", _all(_hybrid(), _weights_per_channel)), (13, "2.18", _all(_I16, _takes(I4, at=1))),
       (14, "2.21", _takes(I2, at=1)))
_since("1.9", "transpose_conv", (2, "2.2", _takes(I8, at=1)), (3, "2.3", _has_input(3)), (3, "2.3", _takes(I16, at=2)),
       (4, "2.13", _sets("fused_activation_function")), (5, "2.15", _all(_takes(I16, at=2), _takes(I32, at=3))))
_since("2.3", "batch_matmul", (2, "2.3", _I8), (3, "2.4", _I16), (4, "2.5", _ASYMMETRIC))
_since("1.13", "embedding_lookup", (4, "2.18", _takes(I4, at=1)), (4, "2.18", _weights_per_channel),
       (5, "2.21", _takes(I2, at=1)))
_since("1.5", "average_pool_2d max_pool_2d", (2, "1.14", _I8), (3, "2.3", _I16))

_since("1.5", "svdf", (2, "1.14", _hybrid()), (3, "2.2", _I8), (4, "2.3", _ASYMMETRIC))
_since("1.5", "rnn", (2, "1.14", _hybrid()), (3, "2.3", _ASYMMETRIC))
_since("1.14", "unidirectional_sequence_rnn bidirectional_sequence_rnn", (2, "1.14", _hybrid()),
       (3, "2.3", _ASYMMETRIC))
_since("1.7", "basic_lstm", (2, "1.10", _has_input(0)))
_since("1.7", "lstm", (3, "1.14", _hybrid(2)), (4, "2.3", _ASYMMETRIC_LSTM))
_since("1.13.1", "unidirectional_sequence_lstm", (2, "1.14", _hybrid(2)), (3, "2.3", _ASYMMETRIC_LSTM),
       (4, "2.12", _sets("diagonal_recurrent_tensors")), (5, "2.12", _I16))
_since("1.14", "bidirectional_sequence_lstm", (2, "1.14", _hybrid(2)), (3, "1.14", _ASYMMETRIC_LSTM))

_since("1.5", "add", (2, "1.14", _I8), (3, "2.4", _Q16), (4, "2.6", _takes(I64)), (5, "2.13", _plain_i16),
       (6, "2.23", _F16))
_since("1.6", "sub", (2, "1.14", _I8), (3, "2.3", _broadcasts_above_rank_4), (4, "2.4", _takes(I64)), (5, "2.4", _I16))
_since("1.5", "mul", (2, "1.14", _I8), (3, "1.15", _magnifies), (4, "2.3", _I16), (5, "2.6", _takes(I64)),
       (6, "2.11", _takes(C64)), (7, "2.13", _plain_i16), (7, "2.13", _U32), (8, "2.23", _F16))
_since("1.6", "div", (2, "2.3", _broadcasts_above_rank_4))
_since("1.14", "floor_div", (2, "1.14", _takes(F32)), (3, "2.13", _takes(I8, I16)))
_since("1.13", "floor_mod", (2, "2.13", _takes(I8, I16)))
_since("1.14", "maximum minimum", (2, "1.14", _I8), (3, "2.3", _broadcasts_above_rank_4), (4, "2.3", _I16))
_since("1.13.1", "squared_difference", (2, "2.5", _I8))
_since("1.14", "equal", (2, "1.14", _I8), (3, "2.3", _STRING), (5, "2.21", _I16))
_since("1.14", "not_equal", (2, "1.14", _I8), (3, "2.3", _STRING), (4, "2.21", _I16))
_since("1.14", "greater less_equal log_softmax", (2, "1.14", _I8))
_since("1.14", "greater_equal less", (2, "1.14", _I8), (3, "2.13", _I16))
_since("1.14", "select", (2, "1.14", _takes(I8, at=1)), (3, "2.12", _rank_above(4)), (4, "2.12", _takes(U32, at=1)))
_since("2.2", "select_v2", (2, "2.12", _takes(U32, at=1)))

_since("1.13", "abs", (2, "2.4", _takes(I8, U8)), (3, "2.5", _Q16), (4, "2.6", _plain_i16), (5, "2.12", _takes(I32)))
_since("2.11", "sign", (2, "2.12", _takes(I32)))
_since("1.9", "sin", (2, "2.23", _F16))
_since("1.14", "cos", (2, "2.23", _F16))
_since("1.7", "exp", (2, "2.12", _takes(I8, I16)))
_since("1.14", "log", (2, "2.15", _takes(I8, I16)))
_since("1.10", "sqrt", (2, "2.21", _takes(I8, I16)))
_since("1.10", "rsqrt", (2, "2.5", _I8), (3, "2.15", _I16))
_since("1.5", "relu", (2, "2.1", _takes(I8, U8)), (3, "2.5", _I16))
_since("1.5", "relu6", (2, "1.14", _I8), (3, "2.5", _I16))
_since("1.13.1", "leaky_relu", (2, "2.3", _I16))
_since("2.9", "gelu", (2, "2.9", _takes(I8, U8)), (3, "2.23", _F16))
_since("1.14", "logistic tanh", (2, "1.14", _I8), (3, "2.3", _I16))
_since("1.5", "softmax", (2, "1.14", _I8), (3, "2.3", _I16), (4, "2.23", _F16))
_since("1.5", "l2_normalization space_to_depth", (2, "1.14", _I8))

_since("1.6", "mean", (2, "1.14", _I8), (3, "2.4", _I16))
_since("1.10", "sum", (2, "1.15", _I8))
_since("1.11", "reduce_max reduce_min", (2, "1.14", _I8), (3, "2.5", _I16))
_since("1.11", "reduce_prod", (2, "2.6", _takes(I8, I16)))
_since("1.9", "arg_max arg_min", (2, "1.14", _I8), (3, "2.9", _BOOL))
_since("1.7", "topk_v2", (2, "1.14", _I8), (3, "2.13", _touches(I16)))

_since("1.5", "cast", (2, "2.7", _touches(U32)), (3, "2.8", _touches(I8)), (4, "2.9", _touches(U16)),
       (5, "2.12", _touches(F16, F64)), (6, "2.15", _takes(I4)), (7, "2.17", _touches(BF16)),
       (8, "2.21", _touches(I2, U4)), (9, "2.23", _F8))
_since("1.5", "fake_quant", (2, "1.10", _sets("narrow_range")))
_since("1.14", "quantize", (2, "1.15", _gives(I16)), (3, "2.7", lambda op: is_per_channel(op.result)),
       (4, "2.21", _touches(I4)), (5, "2.21", _touches(U4)))
_since("1.13.1", "dequantize", (2, "1.14", _I8), (3, "1.15", _takes(I16, F16)),
       (5, "2.7", lambda op: is_per_channel(op.operands[0])), (6, "2.18", _takes(I4)), (7, "2.21", _takes(I2)),
       (8, "2.22", _takes(U4)), (9, "2.23", _F8))

_since("1.6", "transpose", (2, "1.14", _I8), (3, "1.15", _BOOL), (4, "2.3", _rank_above(4)), (5, "2.4", _I16),
       (6, "2.12", _rank_above(5)), (7, "2.14.4", _takes(I4)), (8, "2.22", _rank_above(6)), (8, "2.22", _takes(BF16)),
       (9, "2.23", _F16))
_since("1.5", "concatenation", (2, "1.14", _I8), (3, "2.3", _I16), (4, "2.14", _U32), (5, "2.21", _takes(I4)),
       (6, "2.23", _F16), (7, "2.23", _F8))
_since("1.11", "pack", (2, "1.14", _I8), (3, "2.3", _I16), (4, "2.13", _U32), (5, "2.23", _F8))
_since("1.11", "unpack", (2, "1.14", _takes(I8, U8)), (3, "2.2", _BOOL), (4, "2.3", _I16),
       (5, "2.22", _takes(F16, BF16)), (6, "2.23", _F8))
_since("1.5", "split", (2, "1.14", _takes(I8, at=1)), (3, "1.14", _takes(I32, at=1)), (4, "2.3", _takes(I16, at=1)),
       (5, "2.23", _F8))
_since("1.13.1", "split_v", (2, "2.3", _I8), (3, "2.23", _F8))
_since("1.14", "slice", (2, "1.14", _I8), (3, "1.14", _STRING), (4, "2.4", _I16), (5, "2.5", _rank_above(4)),
       (6, "2.14", _U32), (7, "2.21", _takes(I4)), (8, "2.23", _F16))
_since("1.6", "strided_slice", (2, "1.14", _I8), (3, "2.1", _BOOL), (4, "2.2", _rank_above(4)), (5, "2.5", _STRING),
       (6, "2.6", _sets("ellipsis_mask", "new_axis_mask")), (7, "2.14", _U32), (8, "2.14", _sets("offset")))
_since("2.9", "dynamic_update_slice", (2, "2.17", _takes(I64, at=2)), (3, "2.19", _F16), (4, "2.20", _I16),
       (5, "2.21", _takes(I4)), (6, "2.22", _takes(BF16)))
_since("1.6", "gather", (2, "1.14", _I8), (3, "1.15", _BOOL), (4, "2.4", _I16), (5, "2.5", _sets("batch_dims")),
       (6, "2.13", _takes(I16, at=1)), (7, "2.15", _takes(I4)), (8, "2.23", _F8))
_since("1.14", "gather_nd", (2, "2.3", _STRING), (3, "2.5", _I16), (4, "2.13", _takes(I16, at=1)), (5, "2.16", _BOOL),
       (6, "2.23", _F8))
for _name, _first in (("pad", "1.5"), ("padv2", "1.9")):
    _since(_first, _name, (2, "1.14", _I8), (3, "2.4", _I16), (4, "2.6", _rank_above(4)), (5, "2.20", _BOOL),
           (6, "2.23", _F8))
_since("1.13.1", "mirror_pad", (2, "2.3", _I8), (3, "2.12", _I16))
_since("1.10.1", "tile", (2, "2.2", _STRING), (3, "2.8", _I8))
_since("2.5", "broadcast_to", (2, "2.5", _has_input(0)), (3, "2.5", _takes(I8, I16)), (4, "2.23", _F8))
_since("1.6", "squeeze", (2, "2.5", _STRING))
_since("1.14", "reverse_v2", (2, "2.2", _BOOL), (3, "2.5", _I8), (4, "2.23", _F8))
_since("1.13", "fill", (2, "2.3", _gives(BOOL, STRING)), (3, "2.5", _gives(I8, I16)), (4, "2.12", _gives(F16)),
       (5, "2.23", _F8))
_since("1.13", "range", (2, "2.14", _takes(I64)))
_since("1.14", "where", (2, "2.8", lambda op: not _BOOL(op)))
_since("1.9", "sparse_to_dense", (2, "1.14", _gives(I64)), (3, "1.15", _gives(I8, U8)))
_since("2.1", "depth_to_space", (2, "2.5", _I8))
_since("1.6", "batch_to_space_nd space_to_batch_nd", (2, "1.14", _I8), (3, "2.3", lambda op: not _rank_above(3)(op)),
       (4, "2.12", _I16))
_since("1.7", "resize_bilinear", (2, "1.14", _I8), (3, "2.2", _sets("half_pixel_centers")), (4, "2.5", _I16))
_since("1.13.1", "resize_nearest_neighbor", (2, "1.14", _I8), (3, "2.3", _sets("half_pixel_centers", "align_corners")),
       (4, "2.4", _I16))
# fmt: on
