"""Calls of `keras.ops` between layers. Keras stores each as a class whose configuration holds the options."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.registry import Lowering, call_lowering
from litesmith.importers.keras.tensor import Tensor, as_tensor

if TYPE_CHECKING:
    from litesmith.importers.keras.layer import Layer

_NAMES = """
    abs absolute adaptive_average_pool adaptive_max_pool add all any append arange arccos arccosh arcsin
    arcsinh arctan arctan2 arctanh argmax argmin argsort array array_split average average_pool bitwise_and
    bitwise_invert bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor broadcast_to cast cbrt
    ceil celu clip concatenate conv conv_transpose convert_to_tensor copy cos cosh count_nonzero cumprod cumsum
    deg2rad depth_to_space depthwise_conv diff digitize divide divide_no_nan dot dot_product_attention elu equal erf
    erfc erfinv exp exp2 expand_dims expm1 extract_patches extract_sequences fabs flip fliplr flipud floor
    floor_divide fmod full_like gelu get_item glu greater greater_equal hard_shrink hard_sigmoid hard_silu hard_tanh
    heaviside hstack hypot inner isclose isfinite isinf isnan leaky_relu left_shift less less_equal lgamma log log10
    log1p log2 log_sigmoid log_softmax logaddexp logical_and logical_not logical_or logical_xor logsumexp matmul max
    max_pool maximum mean median min minimum mish mod moments moveaxis multi_hot multiply nan_to_num negative norm
    normalize not_equal one_hot ones_like outer power prod ptp rad2deg ravel reciprocal relu relu6 repeat reshape
    resize right_shift roll rot90 round rsqrt saturate_cast scatter_update select selu separable_conv sigmoid sign
    silu sin sinh slice soft_shrink softmax softplus softsign sort space_to_depth sparse_plus sparse_sigmoid sparsemax
    split sqrt square squareplus squeeze stack std stop_gradient subtract sum swapaxes take take_along_axis tan tanh
    tanh_shrink tensordot threshold tile top_k transpose tril triu true_divide trunc unstack var vstack where
    zeros_like
"""


def _batch_norm(
    x: Any, mean: Any, variance: Any, offset: Any = None, scale: Any = None, *, axis: int, epsilon: float = 1e-3
) -> Any:
    return ops.batch_normalization(x, mean, variance, axis, offset, scale, epsilon)


def _pad(x: Tensor, constant_values: Any = None, *, pad_width: Any, mode: str = "constant") -> Tensor:
    return ops.pad(x, pad_width, mode, constant_values)


OPERATIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(ops, name) for name in _NAMES.split()},
    "amax": ops.max,
    "amin": ops.min,
    # These take their tensors in another order than the function of the same name does.
    "batch_normalization": _batch_norm,
    "einsum": lambda *operands, subscripts: ops.einsum(subscripts, *operands),
    "layer_normalization": ops.layer_normalization,
    "pad": _pad,
    "rms_normalization": ops.rms_normalization,
}
_PROMOTE_TO_FLOAT = """
    arccos arccosh arcsin arcsinh arctan arctan2 arctanh average cbrt ceil cos cosh deg2rad divide divide_no_nan erf
    erfc erfinv exp exp2 expm1 fabs floor hard_shrink hard_sigmoid hard_silu heaviside hypot leaky_relu lgamma log log10
    log1p log2 log_softmax logaddexp logsumexp mean norm normalize rad2deg reciprocal rsqrt selu sigmoid sin sinh
    soft_shrink softmax softsign sparse_plus sparse_sigmoid sqrt squareplus std tan tanh true_divide var
"""
"""The operations that promote integers to floats."""
_TYPED_NUMBERS = ("arctan2", "bitwise_and", "bitwise_or", "bitwise_xor", "fmod", "hypot", "logaddexp", "mod")
"""The operations that treat a Python number as a 32-bit tensor. The others give it the other operand's type."""
_MAY_RETURN_INPUT = (
    "abs",
    "absolute",
    "array",
    "cast",
    "convert_to_tensor",
    "nan_to_num",
    "round",
    "saturate_cast",
    "trunc",
)
"""The operations that return their input, with its mask, when they have nothing to do."""
_BY_CLASS = {name.replace("_", "").replace("normalization", "norm"): name for name in OPERATIONS}


def lowering_of_operation(kind: str) -> Lowering | None:
    if (name := _BY_CLASS.get(kind.lower())) is None:
        return None

    def call(layer: Layer, *args: Any, **kwargs: Any) -> Any:
        options = {key: value for key, value in layer.config.items() if key != "name"}
        options |= kwargs
        if options.get("data_format", "") is None:
            return _in_recorded_layout(layer, OPERATIONS[name], args, options)
        y = call_lowering(OPERATIONS[name], *_promoted(layer, name, args), **options)
        return args[0] if name in _MAY_RETURN_INPUT and args and y.value is getattr(args[0], "value", None) else y

    return Lowering(call, casts_inputs=False)


def _promoted(layer: Layer, name: str, args: Sequence[Any]) -> list[Any]:
    """The operands in the types that Keras computes this operation in."""
    operands = [as_tensor(x) if name in _TYPED_NUMBERS else x for x in args]
    dtypes = {x.dtype for x in operands if isinstance(x, Tensor)}
    if name in ("fmod", "mod", "square") and dtypes == {"bool"}:
        dtype = "int32"
    elif name in _PROMOTE_TO_FLOAT.split() and all(each == "bool" or "int" in each for each in dtypes):
        has_float = any(isinstance(x, float) for x in operands)
        dtype = "float64" if dtypes & {"int64", "uint64"} and layer.version >= (3, 16) and not has_float else "float32"
    else:
        return operands
    return [ops.cast(x, dtype) if isinstance(x, Tensor) else x for x in operands]


def _in_recorded_layout(layer: Layer, function: Callable[..., Tensor], args: Any, options: dict[str, Any]) -> Tensor:
    """Calls an image op without a `data_format`. That is a global setting, so it is inferred from the shapes."""
    recorded = layer.spec.output_shape
    y: Tensor = call_lowering(function, *args, **options)
    if recorded is not None:
        is_last = all(None in pair or pair[0] == pair[1] for pair in zip(y.shape, recorded, strict=False))
        return y if is_last else function(*args, **options | {"data_format": "channels_first"})
    first, *_, last = args[0].shape[-3:]
    if first in (1, 3, 4) and last not in (1, 2, 3, 4):
        raise ConversionError(
            f"the file does not say whether the channels of {args[0].value.type} come first or last",
            hint="pass data_format to this call of keras.ops, or convert the live model",
        )
    return y
