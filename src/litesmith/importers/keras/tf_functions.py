"""TensorFlow calls between the layers of a Keras 2 model: TFOpLambda, SlicingOpLambda and TensorFlowOpLayer."""

from __future__ import annotations

from typing import Any

from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.config import LayerSpec
from litesmith.importers.keras.registry import Function, Lowering, call_lowering, renamed
from litesmith.importers.keras.tensor import Tensor, as_classes, as_tensor, as_value, builder, promoted, tf_op
from litesmith.importers.keras.tf_images import IMAGE_FUNCTIONS
from litesmith.importers.keras.tf_signals import SIGNAL_FUNCTIONS


def _of_two(function: Function) -> Function:
    """Wraps a binary function so that it takes its second operand under any keyword."""

    def call(x: Any, /, **other: Any) -> Any:
        if not other:
            raise ConversionError(
                "Keras left this call's second operand out of the file",
                hint="write tf.equal(x, y) for x == y, and tf.not_equal(x, y) for x != y",
            )
        return function(x, *other.values())

    return call


def _getitem(x: Any, slice_spec: Any, var: None = None) -> Tensor:
    entries = slice_spec if isinstance(slice_spec, (list, tuple)) else [slice_spec]
    return as_tensor(x)[tuple(slice(e["start"], e["stop"], e["step"]) if isinstance(e, dict) else e for e in entries)]


def _cast(x: Any, dtype: str | None = None) -> Tensor:
    """`tf.cast`. If the type does not change, it returns its input with its mask."""
    return x if isinstance(x, Tensor) and dtype in (None, x.dtype) else ops.cast(x, dtype)


def _shape(x: Tensor, out_type: str | None = None) -> Tensor:
    return ops.cast(Tensor(builder().shape(x.value)), out_type)


def _split(x: Tensor, num_or_size_splits: Any, axis: int = 0, num: int | None = None) -> list[Tensor]:
    return [Tensor(value) for value in builder().split(x.value, num_or_size_splits, axis)]


def _matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    output_type: str | None = None,
) -> Tensor:
    left, right = (
        ops.cast(ops.swapaxes(x, -1, -2) if is_swapped else x, output_type)
        for x, is_swapped in zip(
            map(Tensor, promoted(a, b)), (transpose_a or adjoint_a, transpose_b or adjoint_b), strict=True
        )
    )
    return left @ right


def _one_hot(
    indices: Tensor, depth: Any, on_value: Any = None, off_value: Any = None, axis: Any = None, dtype: Any = None
) -> Tensor:
    given = [value for value in (on_value, off_value) if value is not None]
    dtype = dtype or (as_tensor(given[0]).dtype if given else "float32")
    on, off = (ops.cast(default if x is None else x, dtype).value for x, default in ((on_value, 1), (off_value, 0)))
    picks = as_classes(indices)
    return Tensor(builder().one_hot(picks, as_value(depth), on, off, -1 if axis is None else axis))


def _gather(params: Any, indices: Any, validate_indices: Any = None, axis: Any = None, batch_dims: int = 0) -> Tensor:
    return ops.gather(params, indices, batch_dims if axis is None else axis, batch_dims)


def _scan(name: str) -> Function:
    return lambda x, axis=0, **flags: tf_op(name, x.value, builder().ints(axis), **flags)[0]


def _extreme_index(find: Function) -> Function:
    return lambda x, axis=None, output_type="int64": ops.cast(find(x, axis or 0), output_type)


def _sorting(function: Function, *, gives_values: bool) -> Function:
    def call(x: Tensor, axis: int = -1, direction: str = "ASCENDING", stable: bool = False) -> Any:
        if direction == "ASCENDING":
            return function(x, axis)
        result = function(ops.mirrored(x), axis)
        return ops.mirrored(result) if gives_values else result

    return call


def _spatial(per_axis: Any, x: Tensor, data_format: str | None) -> Any:
    """Returns the spatial entries of sizes that TensorFlow takes for the spatial axes or for all axes."""
    if per_axis is None or isinstance(per_axis, int) or len(per_axis) < x.ndim:
        return per_axis or 1
    return per_axis[2:] if _layout(data_format) else per_axis[1:-1]


def _layout(data_format: str | None) -> str | None:
    return "channels_first" if (data_format or "").startswith("NC") else None


def _pooling(pool: Function) -> Function:
    return lambda x, ksize, strides, padding, data_format=None: pool(
        x, _spatial(ksize, x, data_format), _spatial(strides, x, data_format), padding, _layout(data_format)
    )


def _convolution(convolve: Function) -> Function:
    def call(
        x: Tensor, filters: Any, strides: Any, padding: str, data_format: Any = None, dilations: Any = None
    ) -> Any:
        strides, dilations = (_spatial(each, x, data_format) for each in (strides, dilations))
        return convolve(x, filters, strides, padding, _layout(data_format), dilations)

    return renamed(call, filter="filters", stride="strides", use_cudnn_on_gpu="")


def _block_shuffle(shuffle: Function) -> Function:
    return lambda x, block_size, data_format=None: shuffle(x, block_size, _layout(data_format))


def _divide(x: Any, y: Any) -> Tensor:
    """TensorFlow divides 32-bit and 64-bit integers in float64."""
    x, y = (Tensor(value) for value in promoted(x, y))
    return ops.divide(ops.cast(x, "float64") if x.dtype in ("int32", "int64") else x, y)


def _in_own_type(reduce: Function) -> Function:
    """Wraps a reduction so that small integers overflow as in TensorFlow. Keras would widen them."""
    return lambda x, *args, **kwargs: ops.cast(reduce(x, *args, **kwargs), x.dtype)


def _mean(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    return Tensor(builder().mean(x.value, ops.axes_of(x, axis), keepdims))


def _norm(x: Tensor, ord: float | str = "euclidean", axis: Any = None, keepdims: bool | None = None) -> Tensor:
    """Without an axis, TensorFlow takes all elements as one vector."""
    if axis is None and not isinstance(ord, str):
        return ops.vector_norm(x, ord, None, bool(keepdims))
    return ops.norm(x, ord, axis, bool(keepdims))


_UNARY = """
    abs ceil cos cosh erf erfc erfinv exp expm1 floor lgamma log log1p log_sigmoid logical_not negative reciprocal round
    rsqrt sigmoid sign sin sinh softplus sqrt square tan tanh
"""
_BINARY = """
    add divide_no_nan equal greater greater_equal less less_equal logical_and logical_or logical_xor maximum minimum
    multiply not_equal subtract
"""
_REDUCTIONS = {"all": ops.all, "any": ops.any, "logsumexp": ops.logsumexp, "max": ops.amax, "mean": _mean,
               "min": ops.amin, "prod": _in_own_type(ops.prod), "std": ops.std, "sum": _in_own_type(ops.sum),
               "variance": ops.var}  # fmt: skip
_PAIRWISE = {
    **{f"math.{name}": getattr(ops, name) for name in _BINARY.split()},
    "__operators__.add": ops.add,
    "__operators__.eq": ops.equal,
    "__operators__.ne": ops.not_equal,
    "bitwise.bitwise_and": ops.bitwise_and,
    "bitwise.bitwise_or": ops.bitwise_or,
    "bitwise.bitwise_xor": ops.bitwise_xor,
    "math.atan2": ops.arctan2,
    "math.divide": _divide,
    "math.floordiv": ops.floor_divide,
    "math.floormod": ops.mod,
    "math.mod": ops.mod,
    "math.pow": ops.power,
    "math.squared_difference": lambda x, y: Tensor(builder().squared_difference(*promoted(x, y))),
    "math.truediv": _divide,
    "floor_div": ops.floor_divide,
    "realdiv": ops.divide,
}

FUNCTIONS: dict[str, Function] = {
    **{f"math.{name}": getattr(ops, name) for name in _UNARY.split()},
    **{f"math.a{name}": getattr(ops, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"math.is_{name}": getattr(ops, f"is{name}") for name in ("nan", "inf", "finite")},
    **{f"nn.{name}": getattr(ops, name) for name in ("elu", "relu", "relu6", "selu", "softsign")},
    **{f"math.reduce_{name}": renamed(function, keep_dims="keepdims") for name, function in _REDUCTIONS.items()},
    **{name: _of_two(function) for name, function in _PAIRWISE.items()},
    **{f"nn.{name}{rank}": _pooling(pool) for name, pool in (("max_pool", ops.max_pool), ("avg_pool", ops.average_pool))
       for rank in ("", "1d", "2d", "3d")},
    **{f"nn.conv{rank}d": _convolution(ops.conv) for rank in (1, 2, 3)},
    **IMAGE_FUNCTIONS,
    **SIGNAL_FUNCTIONS,
    "__operators__.getitem": _getitem,
    "argsort": _sorting(ops.argsort, gives_values=False),
    "broadcast_to": ops.broadcast_to,
    "cast": _cast,
    "clip_by_value": renamed(ops.clip, clip_value_min="x_min", clip_value_max="x_max"),
    "concat": ops.concatenate,
    "convert_to_tensor": renamed(_cast, dtype_hint=""),
    "ensure_shape": lambda x, shape: ops.copy(x),
    "expand_dims": ops.expand_dims,
    "fill": lambda dims, value: ops.full(dims, value, as_tensor(value).dtype),
    "gather": _gather,
    "gather_nd": lambda params, indices: Tensor(builder().gather_nd(as_value(params), as_value(indices))),
    "identity": ops.copy,
    "linalg.matmul": renamed(_matmul, a_is_sparse="", b_is_sparse="", grad_a="", grad_b=""),
    "math.add_n": lambda inputs: sum(inputs[1:], inputs[0]),
    "math.argmax": _extreme_index(ops.argmax),
    "math.argmin": _extreme_index(ops.argmin),
    "math.cumprod": _scan("Cumprod"),
    "math.cumsum": _scan("Cumsum"),
    "math.l2_normalize": ops.l2_normalize,
    "math.top_k": lambda x, k=1, sorted=True: ops.top_k(x, k),
    "nn.bias_add": lambda x, bias, data_format=None: x + ops.along_axes(bias, x, 1 if _layout(data_format) else -1),
    "nn.depth_to_space": _block_shuffle(ops.depth_to_space),
    "nn.depthwise_conv2d": _convolution(ops.depthwise_conv),
    "nn.gelu": lambda x, approximate=False: ops.gelu(x, approximate),
    "nn.leaky_relu": renamed(ops.leaky_relu, alpha="negative_slope"),
    "nn.log_softmax": lambda x, axis=None: ops.log_softmax(x, -1 if axis is None else axis),
    "nn.moments": renamed(ops.moments, shift=""),
    "nn.silu": lambda x, beta=1.0: ops.silu(x) if beta == 1 else x * ops.sigmoid(x * beta),
    "nn.softmax": lambda x, axis=None: ops.softmax(x, -1 if axis is None else axis),
    "nn.space_to_depth": _block_shuffle(ops.space_to_depth),
    "norm": _norm,
    "one_hot": _one_hot,
    "ones": ops.ones,
    "ones_like": ops.ones_like,
    "pad": renamed(ops.pad, paddings="pad_width"),
    "range": renamed(ops.arange, limit="stop", delta="step"),
    "repeat": ops.repeat,
    "reshape": renamed(ops.reshape, shape="newshape"),
    "reverse": ops.flip,
    "roll": ops.roll,
    "shape": _shape,
    "slice": renamed(ops.slice, begin="start_indices", size="shape"),
    "sort": _sorting(ops.sort, gives_values=True),
    "split": _split,
    "squeeze": lambda x, axis=None: ops.squeeze(x, None if axis in ([], ()) else axis),
    "stack": ops.stack,
    "stop_gradient": ops.copy,
    "tensordot": renamed(ops.tensordot, b="x2"),
    "tile": renamed(ops.tile, multiples="repeats"),
    "transpose": renamed(ops.transpose, perm="axes", conjugate=""),
    "unstack": ops.unstack,
    "where": renamed(ops.where, x="x1", y="x2"),
    "zeros": ops.zeros,
    "zeros_like": ops.zeros_like,
}  # fmt: skip


def lowering_of_function(spec: LayerSpec) -> Lowering | None:
    if spec.kind == "TensorFlowOpLayer":
        from litesmith.importers.keras.raw_ops import raw_op

        return Lowering(raw_op, casts_inputs=False)
    # Many functions are recorded under tf.compat.v1. Unless listed, all but two compute what their successors do.
    symbol = str(spec.config.get("function"))
    function = FUNCTIONS.get(symbol) or FUNCTIONS.get(symbol.removeprefix("compat.v1."))
    if function is None or symbol in ("compat.v1.image.extract_glimpse", "compat.v1.where"):
        return None
    return Lowering(
        lambda layer, *args, name=None, **kwargs: call_lowering(function, *args, **kwargs), casts_inputs=False
    )
