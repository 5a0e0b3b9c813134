"""Activations, by name and as layers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.config import parse_layer
from litesmith.importers.keras.layer import PLUG_INS, WAY_OUT, Layer, lowering
from litesmith.importers.keras.tensor import Tensor, as_tensor

_AS_IN_OPS = """
    celu elu glu hard_shrink hard_sigmoid hard_silu hard_swish hard_tanh leaky_relu log_sigmoid log_softmax mish relu
    relu6 selu sigmoid silu soft_shrink softmax softplus softsign sparse_plus sparse_sigmoid sparsemax squareplus swish
    tanh tanh_shrink
"""
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **{name: getattr(ops, name) for name in _AS_IN_OPS.split()},
    "exponential": ops.exp,
    "gelu": functools.partial(ops.gelu, approximate=False),
    "linear": ops.copy,
    "softmax_v2": ops.softmax,  # What Keras 2 calls tf.nn.softmax.
}


def activated(layer: Layer, x: Tensor, key: str = "activation") -> Tensor:
    """`x` through the activation that the layer's configuration names."""
    name: Any = layer.config.get(key) or "linear"
    if isinstance(name, dict):
        if name.get("class_name") != "function":
            return ops.copy(layer.inner(parse_layer(name, layer.version), key)(x))
        name = name["config"]
    if plug_in := PLUG_INS.get(name.rpartition(">")[2]):  # A registered function is `Package>name`.
        return as_tensor(plug_in.function(layer, x))
    if name == "hard_sigmoid" and layer.version < (3, 0):
        return ops.clip(0.2 * x + 0.5, 0, 1)
    if name not in ACTIVATIONS:
        raise ConversionError(f"the activation '{name}' is not one of Keras's own", hint=WAY_OUT)
    return ACTIVATIONS[name](x)


@lowering("Activation", keeps_mask=True)
def activation(layer: Layer, x: Tensor) -> Tensor:
    return activated(layer, x)


@lowering("ReLU", keeps_mask=True)
def relu(layer: Layer, x: Tensor) -> Tensor:
    slope, ceiling, threshold = (_number(layer.config.get(key)) for key in ("negative_slope", "max_value", "threshold"))
    return ops.relu(x, slope or 0.0, ceiling, threshold or 0.0)


def _number(value: Any) -> float | None:
    """Keras 2.2 wrote NumPy scalars as `{"type": "ndarray", "value": 6.0}`."""
    return None if value is None else float(value["value"] if isinstance(value, dict) else value)


@lowering("LeakyReLU", keeps_mask=True)
def leaky_relu(layer: Layer, x: Tensor) -> Tensor:
    slope = _number(layer.config.get("negative_slope", layer.config.get("alpha")))
    return ops.leaky_relu(x, 0.3 if slope is None else slope)


@lowering("ELU", keeps_mask=True)
def elu(layer: Layer, x: Tensor) -> Tensor:
    return ops.elu(x, layer.config.get("alpha", 1.0))


@lowering("ThresholdedReLU", keeps_mask=True)
def thresholded_relu(layer: Layer, x: Tensor) -> Tensor:
    return ops.threshold(x, layer.config.get("theta", 1.0), 0)


@lowering("PReLU", keeps_mask=True)
def prelu(layer: Layer, x: Tensor) -> Tensor:
    return ops.relu(x) + -layer.weights[0] * ops.relu(-x)


@lowering("Softmax", keeps_mask=True)
def softmax(layer: Layer, x: Tensor, mask: Tensor | None = None) -> Tensor:
    return masked_softmax(layer, x, x.mask if mask is None else mask, layer.config.get("axis", -1))


def masked_softmax(layer: Layer, x: Tensor, mask: Tensor | None, axis: ops.Axes = -1) -> Tensor:
    """The versions of Keras differ only on a row that is masked whole."""
    if mask is None:
        return ops.softmax(x, axis)
    if layer.version >= (3, 10) or layer.config.get("robust_masking") or layer.config.get("softmax_robust_masking"):
        mask = mask if mask.dtype == "bool" else mask > 0.5
        weights = ops.softmax(ops.where(mask, x, ops.MASKED_SCORE), axis)
        return weights * ops.cast(mask, x.dtype) if layer.version >= (3, 10) else weights
    return ops.softmax(x + penalty(mask, x.dtype), axis)


def penalty(mask: Tensor, dtype: str) -> Tensor:
    """What to add to scores: 0 where the mask is set, and a large negative number elsewhere."""
    return (1 - ops.cast(mask, dtype)) * ops.MASKED_SCORE
