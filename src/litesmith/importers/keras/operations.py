"""Calls of `keras.ops` between layers. Keras stores each as a class whose configuration holds the options."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.op_history import function_as_saved, options_as_saved
from litesmith.importers.keras.registry import Lowering, call_lowering
from litesmith.importers.keras.tensor import Tensor, as_tensor

if TYPE_CHECKING:
    from litesmith.importers.keras.layer import Layer

_NAMES = """
    abs absolute adaptive_average_pool adaptive_max_pool add affine_transform all allclose angle any append arange
    arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin argpartition argsort array array_split average
    average_pool binary_crossentropy bincount bitwise_and bitwise_invert bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor broadcast_to cast categorical_crossentropy cbrt cdist ceil celu cholesky
    cholesky_inverse clip column_stack concatenate conjugate conv conv_transpose convert_to_tensor copy copysign
    corrcoef correlate cos cosh count_nonzero cov crop_images cross ctc_decode ctc_loss cumprod cumsum deg2rad
    depth_to_space depthwise_conv det diag diagflat diagonal diff digitize divide divide_no_nan dot
    dot_product_attention dsplit dstack elastic_transform elu empty_like equal erf erfc erfinv exp exp2 expand_dims
    expm1 extract_patches extract_sequences fabs fake_quant_with_min_max_vars fft fft2 flip fliplr flipud float_power
    floor floor_divide fmax fmin fmod fold full_like gammainc gaussian_blur gcd gelu geomspace get_item glu greater
    greater_equal hard_shrink hard_sigmoid hard_silu hard_tanh heaviside histogram hsplit hstack hsv_to_rgb hypot i0
    ifft2 imag in_top_k inner inv irfft isclose isfinite isin isinf isnan isneginf isposinf isreal istft kron lcm ldexp
    leaky_relu left_shift less less_equal lgamma linspace log log10 log1p log2 log_sigmoid log_softmax logaddexp
    logaddexp2 logdet logical_and logical_not logical_or logical_xor logspace logsumexp lstsq lu_factor map_coordinates
    matmul matrix_power matrix_rank max max_pool maximum mean median meshgrid min minimum mish mod moments moveaxis
    multi_hot multiply nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanpercentile
    nanprod nanquantile nanstd nansum nanvar negative nextafter nonzero norm normalize not_equal one_hot ones_like outer
    pad_images percentile perspective_transform pinv polar power prod psnr ptp qr quantile rad2deg ravel real rearrange
    reciprocal reconstruct_patches relu relu6 repeat reshape resize rfft rgb_to_grayscale rgb_to_hsv right_shift roll
    rot90 round rsqrt saturate_cast scale_and_translate scatter scatter_update searchsorted segment_max segment_min
    segment_prod segment_sum select selu separable_conv sigmoid sign signbit silu sin sinc sinh slice slice_update
    slogdet sobel_edges soft_shrink softmax softplus softsign solve solve_triangular sort space_to_depth
    sparse_categorical_crossentropy sparse_plus sparse_sigmoid sparsemax split sqrt square squareplus squeeze ssim stack
    std stft stop_gradient subtract sum svd swapaxes take take_along_axis tan tanh tanh_shrink tensordot threshold tile
    top_k trace transpose trapezoid tril triu true_divide trunc unfold unique unravel_index unstack vander var vdot view
    view_as_complex view_as_real vsplit vstack where zeros_like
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
    "full": lambda fill_value, *, shape, dtype=None: ops.broadcast_to(ops.cast(fill_value, dtype or "float32"), shape),
    "layer_normalization": ops.layer_normalization,
    "pad": _pad,
    "rms_normalization": ops.rms_normalization,
}
_TAKE_FUNCTIONS = "associative_scan cond fori_loop jvp map scan switch vectorized_map while_loop"
REFUSED_OPERATIONS = {
    **dict.fromkeys(_TAKE_FUNCTIONS.split(), "it takes a Python function, which litesmith never runs"),
    **dict.fromkeys(("eig", "eigh"), ops.ARBITRARY_SIGNS),
}
"""Why each of the other operations does not convert from a file."""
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


def operation_name(kind: str) -> str | None:
    """The entry of `OPERATIONS` that a file records under this class."""
    return _BY_CLASS.get(kind.lower())


def lowering_of_operation(kind: str) -> Lowering | None:
    if (name := operation_name(kind)) is None:
        return None

    def call(layer: Layer, *args: Any, **kwargs: Any) -> Any:
        options = {key: value for key, value in layer.config.items() if key != "name"}
        options = options_as_saved(name, layer.version, options | kwargs)
        function = function_as_saved(OPERATIONS[name], layer.version)
        if options.get("data_format", "") is None:
            return _in_recorded_layout(layer, function, args, options)
        y = call_lowering(function, *_promoted(layer, name, args), **options)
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

    def in_layout(data_format: str) -> Tensor | None:
        """The result, if the op works in this layout and has the shape that the file records."""
        try:
            y: Tensor = call_lowering(function, *args, **options | {"data_format": data_format})
        except (ConversionError, ValueError):
            return None
        pairs = zip(y.shape, layer.spec.output_shape or (), strict=False)
        return y if all(None in pair or pair[0] == pair[1] for pair in pairs) else None

    front, *_, back = as_tensor(args[0]).shape[-3:]
    last = in_layout("channels_last")
    if last is not None and not (front in (1, 3, 4) and back not in (1, 2, 3, 4)):
        return last
    first = in_layout("channels_first")
    if first is not None and last is not None:
        raise ConversionError(
            f"the file does not say whether the channels of {as_tensor(args[0]).value.type} come first or last",
            hint="pass data_format to this call of keras.ops, or convert the live model",
        )
    if first is not None:
        return first
    y: Tensor = call_lowering(function, *args, **options)  # If neither layout works, this says why.
    return y
