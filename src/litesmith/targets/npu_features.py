"""Ways to use an op that an NPU leaves to the CPU. `features.py` lists them.

The numbers are those of `vela --supported-ops-report`, and of Coral's table of operations for the Edge TPU.
"""

from __future__ import annotations

import math
from collections.abc import Callable

from litesmith.dialects import common, tfl
from litesmith.dialects.common.resizing import Resize
from litesmith.ir import Op, Value, dims
from litesmith.targets.gpu_features import unreshaped

LONGEST_STRIDE = 3
LONGEST_MEAN = 4095
MOST_CLASSES = 127
MOST_SOFTMAX_ROWS = 2**16 - 1
_LARGEST_PADDED_POOL = 8
_TALLEST_POOL = 256
_LARGEST_EXTENT = 2**16
_LONGEST_SOFTMAX_VECTOR = 16_000


def image_of(value: Value) -> tuple[int, ...]:
    """The shape with leading axes of size 1, up to [batch, height, width, channels]."""
    return (1,) * (4 - value.rank) + value.type.static_shape


def _has_long_stride(op: Op) -> bool:
    assert isinstance(op, tfl.Windowed)
    return max(op.window.strides) > LONGEST_STRIDE


def _is_padded(op: tfl.Windowed) -> bool:
    return any(map(any, op.window.static_pads(op.operands[0].shape[1:3])))


def _has_long_irregular_stride(op: Op) -> bool:
    assert isinstance(op, tfl.Windowed)
    return _has_long_stride(op) and (_is_padded(op) or max(op.window.dilations) > 1)


def _has_large_window(op: Op) -> bool:
    assert isinstance(op, tfl.Pool)
    return op.filter_height > _TALLEST_POOL or op.filter_height * op.filter_width > _LARGEST_EXTENT


def _has_large_padded_window(op: Op) -> bool:
    assert isinstance(op, tfl.Pool)
    return op.padding == "SAME" and max(op.filter_height, op.filter_width) > _LARGEST_PADDED_POOL


def _has_unusual_upsampling(op: Op) -> bool:
    """Whether the strides are other than 1x1, 2x2, or 2 along an image's only axis."""
    assert isinstance(op, tfl.TransposeConv)
    axes = zip(op.window.strides, op.window.size, op.x.shape[1:3], strict=True)
    strides = {stride for stride, taps, size in axes if (stride, taps, size) != (1, 1, 1)}
    return not (strides <= {1} or strides == {2})


def _has_irregular_size(op: Op) -> bool:
    assert isinstance(op, tfl.TransposeConv)
    axes = zip(op.x.type.static_shape[1:3], op.window.strides, op.filter.type.static_shape[1:3], strict=True)
    whole = tuple(size * stride + max(taps - stride, 0) * (op.padding == "VALID") for size, stride, taps in axes)
    return op.result.shape[1:3] != whole


def _is_general_mean(op: Op) -> bool:
    assert isinstance(op, common.Reduction)
    *batch, height, width, depth = image_of(op.x)
    reduces_depth = op.x.rank - 1 in op.reduced_axes
    return math.prod(batch) != 1 or (reduces_depth and 1 not in (height, width, depth))


def _has_long_axis(op: Op) -> bool:
    assert isinstance(op, common.Reduction)
    return any(dims.static(op.x.shape[axis]) > LONGEST_MEAN for axis in op.reduced_axes)


def _reduces_beside_image(op: Op) -> bool:
    assert isinstance(op, common.Reduction)
    return not set(op.reduced_axes) <= {op.x.rank - 3, op.x.rank - 2}


def _is_general_arg_max(op: Op) -> bool:
    x, axis = op.operands
    return axis.scalar_int % x.rank != x.rank - 1 or dims.static(x.shape[-1]) > MOST_CLASSES


def _strides_beside_image(op: Op) -> bool:
    assert isinstance(op, tfl.StridedSlice)
    strides = [dims.static(span[2] or 1) for span in op.spans if span is not None]
    return min(strides, default=1) < 0 or any(stride != 1 for stride in (*strides[:-3], *strides[-1:]))


def _is_large_transpose(op: Op) -> bool:
    """Vela loops over all but two axes of a transpose with more than three."""
    sizes = sorted(size for size in op.operands[0].type.static_shape if size != 1)
    return (math.prod(sizes[2:]) if len(sizes) > 3 else max(sizes, default=1)) > _LARGEST_EXTENT


def _factors(op: Op) -> list[float]:
    """By how much a resize enlarges its height and its width. An axis whose size stays 1 is left out."""
    assert isinstance(op, Resize)
    sizes = zip(op.x.type.static_shape[1:3], op.result.type.static_shape[1:3], strict=True)
    shift = int(op.align_corners)
    return [(new - shift) / max(old - shift, 1) for old, new in sizes if (old, new) != (1, 1)]


def _is_general_resize(op: Op) -> bool:
    assert isinstance(op, Resize)
    if op.x.shape[1:3] in ((1, 1), op.result.shape[1:3]):
        return False
    allowed = (2,) if isinstance(op, tfl.ResizeBilinear) and op.half_pixel_centers else (2, 4, 8)
    return not any(set(_factors(op)) == {factor} for factor in allowed)


def _has_uneven_factor(op: Op) -> bool:
    return any(factor < 1 or not math.log2(factor).is_integer() for factor in _factors(op))


def _has_unbatched_axes(op: Op) -> bool:
    assert isinstance(op, tfl.Gather)
    return op.axis % op.params.rank != op.batch_dims


def _has_batch(op: Op) -> bool:
    tensors = (*op.data_operands[:1], *op.results) if isinstance(op, tfl.Affine) else (*op.operands, *op.results)
    return any(math.prod(image_of(value)[:-3]) != 1 for value in tensors)


def _has_several_rows(op: Op) -> bool:
    return math.prod(op.result.type.static_shape[:-1]) != 1


def _joins_constants(op: Op) -> bool:
    """Whether a concatenation has a constant, other than zeros beside one other operand."""
    constants = [value for value in op.operands if value.constant is not None]
    reals = (value.type.quant.dequantize(value.array) if value.type.quant else value.array for value in constants)
    return bool(constants) and (len(op.operands) > 2 or any(real.any() for real in reals))


def _has_unequal_dilations(op: Op) -> bool:
    assert isinstance(op, tfl.Convolution)
    return len(set(op.window.dilations)) > 1


FEATURES: dict[str, tuple[str, Callable[[Op], bool]]] = {
    "batch": ("a size above 1 before the last three axes", _has_batch),
    "general_arg_max": (f"an axis other than the last, or more than {MOST_CLASSES} classes", _is_general_arg_max),
    "general_mean": ("a batch, or a mean over the channels of an image", _is_general_mean),
    "general_resize": ("a factor other than 2, 4 or 8, or than 2 for bilinear half pixels", _is_general_resize),
    "irregular_size": ("a result that is no whole number of strides", _has_irregular_size),
    "joined_constants": ("a constant other than zeros beside one operand", _joins_constants),
    "large_padded_window": (f"SAME padding with a window above {_LARGEST_PADDED_POOL}", _has_large_padded_window),
    "large_transpose": (f"more than {_LARGEST_EXTENT:,} slices", _is_large_transpose),
    "large_window": (f"a window of more than {_TALLEST_POOL} rows or {_LARGEST_EXTENT:,} pixels", _has_large_window),
    "long_axis": (f"an axis longer than {LONGEST_MEAN:,}", _has_long_axis),
    "long_irregular_stride": (f"a stride above {LONGEST_STRIDE} with padding or dilation", _has_long_irregular_stride),
    "long_stride": (f"a stride above {LONGEST_STRIDE}", _has_long_stride),
    "long_stride_after_pad": (  # Vela merges the PAD into the convolution, and then fails.
        f"a stride above {LONGEST_STRIDE} after a PAD",
        lambda op: _has_long_stride(op) and unreshaped(op.operands[0]).made_by(tfl.Pad) is not None,
    ),
    "long_vector": (
        f"more than {_LONGEST_SOFTMAX_VECTOR:,} elements",
        lambda op: dims.static(op.result.type.size) > _LONGEST_SOFTMAX_VECTOR,
    ),
    "many_rows": (
        f"more than {MOST_SOFTMAX_ROWS:,} rows",
        lambda op: math.prod(op.result.type.static_shape[:-1]) > MOST_SOFTMAX_ROWS,
    ),
    "reduction_beside_image": ("axes other than height and width", _reduces_beside_image),
    "several_rows": ("more than one row", _has_several_rows),
    "stride_beside_image": ("a stride that is negative, or not along height or width", _strides_beside_image),
    "strides": ("a stride other than 1", lambda op: set(op.operands[3].ints) != {1}),
    "unbatched_axes": ("axes between the batch and the gathered one", _has_unbatched_axes),
    "unequal_dilations": ("unequal dilations", _has_unequal_dilations),
    "uneven_factor": ("a factor that is no power of two", _has_uneven_factor),
    "unusual_upsampling": ("strides other than 1x1 or 2x2", _has_unusual_upsampling),
}
