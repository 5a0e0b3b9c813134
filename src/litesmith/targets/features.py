"""Ways to use an op that some kernels lack. A target file lists them under `without`."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from litesmith.dialects.tfl import Windowed
from litesmith.ir import Op, Sym, Unknown
from litesmith.targets import gpu_features, npu_features
from litesmith.targets.operands import (
    broadcasts,
    data_type,
    has_operand,
    is_grouped,
    is_per_channel,
    second_type,
    sets_option,
)


class Feature(NamedTuple):
    what: str  # Completes "does not take ...".
    is_used_by: Callable[[Op], bool]


def _has_scattered_axes(op: Op) -> bool:
    axes = sorted({axis % op.operands[0].rank for axis in op.operands[1].ints})
    return bool(axes) and axes[-1] - axes[0] >= len(axes)


def _is_per_tensor_hybrid(op: Op) -> bool:
    data, weights = data_type(op), second_type(op)
    if data is None or weights is None or data.quant or not weights.quant:
        return False
    return len(weights.quant.scales) == 1 and op.result.shape[-1] != 1


def _skips_with_same_padding(op: Op) -> bool:
    """Whether a stride longer than the filter can leave the last elements unread, which is a negative padding."""
    if not isinstance(op, Windowed) or op.padding != "SAME" or set((window := op.window).size) == {1}:
        return False
    axes = zip(op.operands[0].shape[1:], window.extents, window.strides, strict=False)
    return any(extent < (stride if isinstance(size, Sym) else (size - 1) % stride + 1) for size, extent, stride in axes)


def _has_computed_weights(op: Op) -> bool:
    weights = op.operands[1]
    if weights.producer is not None and weights.producer.name == "tfl.dequantize":
        weights = weights.producer.operands[0]
    return weights.constant is None


def _rescales(op: Op) -> bool:
    return op.operands[0].type.quant != op.result.type.quant


def _activates_integers(op: Op) -> bool:
    return op.result.dtype.is_integer and not op.result.type.quant and uses(op, "activation")


def _is_lstm_variant(op: Op) -> bool:
    """Whether an LSTM has no input gate, or has peepholes, a projection or layer norms."""
    return not has_operand(op, 1) or any(has_operand(op, index) for index in (10, 16, 21))


def _sets(option: str) -> Feature:
    return Feature(f"the option {option}", lambda op: sets_option(op, option))


FEATURES = {
    "activation": _sets("fused_activation_function")._replace(what="a fused activation"),
    **{
        option: _sets(option)
        for option in ("adj_x", "adj_y", "batch_dims", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask", "offset")
    },
    "batch_broadcast": Feature(
        "unequal batch sizes", lambda op: op.operands[0].shape[:-2] != op.operands[1].shape[:-2]
    ),
    "beta": Feature("a beta other than 1", lambda op: op.attrs.get("beta", 1) != 1),
    "broadcast": Feature("operands of different shapes", broadcasts),
    "computed_weights": Feature("weights that are computed at run time", _has_computed_weights),
    "groups": Feature("groups", is_grouped),
    "index_matrix": Feature("indices that are not a vector", lambda op: op.operands[1].rank != 1),
    "integer_activation": Feature("a fused activation on plain integers", _activates_integers),
    "lstm_variants": Feature("coupled gates, peepholes, a projection or layer norms", _is_lstm_variant),
    "negative_padding": Feature("SAME padding with a stride longer than the filter", _skips_with_same_padding),
    "no_bias": Feature("an absent bias", lambda op: not has_operand(op, 2)),
    "partial_index": Feature("fewer indices than axes", lambda op: op.operands[1].type.size != op.operands[0].rank),
    "per_channel": Feature(
        "per-channel quantization", lambda op: any(map(is_per_channel, (*op.operands[:2], op.result)))
    ),
    "per_channel_4_bits": Feature(
        "4-bit weights with a scale for each channel",
        lambda op: op.operands[1].dtype.bits == 4 and is_per_channel(op.operands[1]),
    ),
    "per_tensor_hybrid": Feature("float inputs with weights that have one scale", _is_per_tensor_hybrid),
    "rescaling": Feature("a result that is quantized unlike its operand", _rescales),
    "scattered_axes": Feature("axes that are not neighbours", _has_scattered_axes),
    "several_axes": Feature("more than one axis", lambda op: op.operands[1].type.size != 1),
    "symmetric": Feature("the mode SYMMETRIC", lambda op: op.attrs.get("mode") == "SYMMETRIC"),
    **{name: Feature(*feature) for name, feature in (gpu_features.FEATURES | npu_features.FEATURES).items()},
}


def uses(op: Op, feature: str) -> bool:
    """What is not known is given the benefit of the doubt."""
    try:
        return FEATURES[feature].is_used_by(op)
    except (Unknown, IndexError):
        return False
