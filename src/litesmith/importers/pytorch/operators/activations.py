"""Activation functions and dropout."""

from __future__ import annotations

from collections.abc import Callable

from litesmith.dialects import aten
from litesmith.importers.pytorch.operators.elementwise import clamp, scaled
from litesmith.importers.pytorch.registry import define, operator, view
from litesmith.importers.pytorch.tensor import Tensor, Unsupported, maximum, minimum, where
from litesmith.ir import DType, Op

IN_TRAINING = "the model was exported in training mode; call model.eval() first"

_SIGMOID, _TANH = aten.REAL_FUNCTIONS["sigmoid"], aten.REAL_FUNCTIONS["tanh"]
_LINEAR_SOFTPLUS = 17  # From here on, softplus(x) rounds to x in float32.

define(["relu"], lambda x: x.apply(aten.Relu))
define(["relu6"], lambda x: x.apply(aten.Relu6))
define(["silu"], lambda x: x.apply(aten.Silu))
define(["hardswish"], lambda x: x.apply(aten.Hardswish))
define(["hardsigmoid"], lambda x: x.apply(aten.Hardsigmoid))
define(["gelu"], lambda x, approximate="none": x.apply(aten.Gelu, approximate=approximate))
define(["leaky_relu"], lambda x, negative_slope=0.01: x.apply(aten.LeakyRelu, alpha=float(negative_slope)))
define(["mish"], lambda x: x * x.apply(aten.Softplus).apply(_TANH))
define(["log_sigmoid"], lambda x: -(-x).apply(aten.Softplus))
define(["threshold"], lambda x, threshold, value: where(x <= threshold, x.b.tensor(value, x.dtype), x))
define(["hardshrink"], lambda x, lambd=0.5: where(abs(x) <= lambd, 0, x))
define(["softshrink"], lambda x, lambd=0.5: x - clamp(x, -lambd, lambd))


@operator()
def hardtanh(x: Tensor, min_val: float = -1, max_val: float = 1) -> Tensor:
    if (min_val, max_val) == (0, 6):
        return x.apply(aten.Relu6)
    return clamp(x, x.b.tensor(min_val, x.dtype), x.b.tensor(max_val, x.dtype))


@operator()
def elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    if alpha == scale == input_scale == 1:
        return x.apply(aten.Elu)
    negative = scaled(minimum(x, 0), input_scale)
    negative = negative.apply(aten.Elu if input_scale > 0 else aten.REAL_FUNCTIONS["expm1"])
    result: Tensor = scaled(maximum(x, 0), scale) + negative * (alpha * scale)
    return result


define(["celu"], lambda x, alpha=1.0: elu(x, alpha, 1, 1 / alpha))


@operator()
def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    steep = scaled(x, beta)
    smooth = scaled(steep.apply(aten.Softplus), 1 / beta)
    return smooth if threshold >= _LINEAR_SOFTPLUS else where(steep > threshold, x, smooth)


@operator()
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    return _prelu_kernel(x, weight.reshape([-1, *[1] * (x.rank - 2)] if x.rank else []))


@operator()
def _prelu_kernel(x: Tensor, weight: Tensor) -> Tensor:
    result: Tensor = x.apply(aten.Relu) + minimum(x, 0) * weight
    return result


@operator()
def rrelu(x: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False) -> Tensor:
    if training:
        raise Unsupported(IN_TRAINING)
    return x.apply(aten.LeakyRelu, alpha=(lower + upper) / 2)


@operator()
def rrelu_with_noise_functional(
    x: Tensor, noise: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> tuple[Tensor, Tensor]:
    return rrelu(x, lower, upper, training), noise


@operator()
def glu(x: Tensor, dim: int = -1) -> Tensor:
    value, gate = x.split(dim, [x.size(dim) // 2] * 2)
    return value * gate.apply(_SIGMOID)


def along_last_axis(x: Tensor, dim: int, kind: type[Op]) -> Tensor:
    if not x.rank:
        return x.reshape([1]).apply(kind).reshape([])
    return x.movedim(dim, -1).apply(kind).movedim(-1, dim)


def _softmax(kind: type[Op]) -> Callable[..., Tensor]:
    return lambda x, dim, dtype=None: along_last_axis(x.to(dtype), dim, kind)


def _inner_softmax(kind: type[Op]) -> Callable[..., Tensor]:
    return lambda g, x, dim, half_to_float: along_last_axis(x.to(g.result_dtype if half_to_float else None), dim, kind)


define(["softmax", "special_softmax"], _softmax(aten.Softmax))
define(["log_softmax", "special_log_softmax"], _softmax(aten.LogSoftmax))
define(["_softmax"], _inner_softmax(aten.Softmax))
define(["_log_softmax"], _inner_softmax(aten.LogSoftmax))


@operator()
def _safe_softmax(x: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    """A softmax that gives zeros where everything is masked out."""
    x = x.to(dtype)
    return where(x.amax([dim], True).eq(float("-inf")), 0, along_last_axis(x, dim, aten.Softmax))


@view("dropout", "feature_dropout", "alpha_dropout", "feature_alpha_dropout")
def dropout(x: Tensor, p: float, train: bool) -> Tensor:
    if train and p:
        raise Unsupported(IN_TRAINING)
    return x


@operator()
def native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, None]:
    return dropout(x, p, train is not False), None
