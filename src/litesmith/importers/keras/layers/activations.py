"""Activations, by name and as layers."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.op_history import function_as_saved
from litesmith.importers.keras.registry import PLUG_INS, UNSUPPORTED_HINT, lowering
from litesmith.importers.keras.tensor import Tensor, as_tensor

_AS_IN_OPS = """
    celu elu glu hard_shrink hard_sigmoid hard_silu hard_swish hard_tanh leaky_relu log_sigmoid log_softmax mish relu
    relu6 selu sigmoid silu soft_shrink softmax softplus softsign sparse_plus sparse_sigmoid sparsemax squareplus swish
    tanh tanh_shrink
"""
_OPERATIONS: dict[str, Callable[[Tensor], Tensor]] = {name: getattr(ops, name) for name in _AS_IN_OPS.split()}
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    **_OPERATIONS,
    "exponential": ops.exp,
    "gelu": functools.partial(ops.gelu, approximate=False),
    "linear": ops.copy,
}
_AS_IN_TENSORFLOW = "elu gelu leaky_relu log_sigmoid relu relu6 selu sigmoid silu softplus softsign swish tanh"
_OF_TENSORFLOW = {
    **{name: ACTIVATIONS[name] for name in _AS_IN_TENSORFLOW.split()},
    "log_softmax_v2": ops.log_softmax,
    "softmax_v2": ops.softmax,
}
_BY_MODULE = {
    "keras.activations": ACTIVATIONS,
    "keras.src.activations.": ACTIVATIONS,
    "keras.ops": _OPERATIONS | {"gelu": ops.gelu},  # This one approximates by default.
    "tensorflow.python.ops.": _OF_TENSORFLOW,
}
_OLDEST = "elu exponential hard_sigmoid linear relu relu6 selu sigmoid softmax softplus softsign tanh"
_SINCE = {
    **dict.fromkeys(_OLDEST.split(), (0, 0)),
    **dict.fromkeys(["gelu", "leaky_relu", "log_softmax", "silu"], (2, 4)),
    "swish": (2, 3),
    "mish": (2, 12),
}
"""The Keras 2 release that added each name. In an earlier file, the name refers to a user's function."""


def activated(layer: Layer, x: Tensor, key: str = "activation") -> Tensor:
    """`x` through the activation that the layer's configuration names."""
    if key in layer.spec.parts:
        return ops.copy(layer.part(key)(x))
    entry: Any = layer.config.get(key) or "linear"
    name = entry["config"] if isinstance(entry, dict) else entry
    if not isinstance(name, str):
        raise ConversionError(
            "its activation is a lambda, whose Python code litesmith never runs", hint=UNSUPPORTED_HINT
        )
    if plug_in := PLUG_INS.get(name.rpartition(">")[2]):  # A registered function is `Package>name`.
        return as_tensor(plug_in.function(layer, x))
    function = _built_in_function(layer, name, str(entry.get("module")) if isinstance(entry, dict) else None)
    if function is None:
        raise ConversionError(f"the activation '{name}' is not one of Keras's own", hint=UNSUPPORTED_HINT)
    return function_as_saved(function, layer.version)(x)


def _built_in_function(layer: Layer, name: str, module: str | None) -> Callable[[Tensor], Tensor] | None:
    """Returns the built-in activation of this name, or None. Keras records a module only for other functions."""
    if name.endswith("_v2") and module in (None, "builtins"):  # Keras 2 does not know TensorFlow's modules.
        return _OF_TENSORFLOW.get(name)
    if module is not None:
        return next((table.get(name) for start, table in _BY_MODULE.items() if module.startswith(start)), None)
    if layer.version >= (3, 0):
        return ACTIVATIONS.get(name)
    since = _SINCE.get(name, (3, 0))
    if layer.version < since or (layer.version.is_standalone and since > (0, 0)):
        return None
    return (lambda x: ops.clip(0.2 * x + 0.5, 0, 1)) if name == "hard_sigmoid" else ACTIVATIONS[name]


@lowering("Activation", keeps_mask=True)
def activation(layer: Layer, x: Tensor) -> Tensor:
    return activated(layer, x)


@lowering("ReLU")
def relu(layer: Layer, x: Tensor) -> Tensor:
    slope, ceiling, threshold = (_number(layer.config.get(key)) for key in ("negative_slope", "max_value", "threshold"))
    mask = x.mask if layer.version.is_standalone else _mask_from_tensorflow_2_4(layer, x)
    return ops.relu(x, slope or 0.0, ceiling, threshold or 0.0).with_mask(mask)


def _mask_from_tensorflow_2_4(layer: Layer, x: Tensor) -> Tensor | None:
    """Returns the mask of `x`, or None for releases before TensorFlow 2.4, in which these layers ignored it."""
    if x.mask is not None and layer.version[:2] == (2, 4) and not layer.was_given_mask:
        raise ConversionError(
            f"{layer.spec.kind} heeds masks in TensorFlow 2.4 but not in 2.3, and both call their Keras 2.4.0",
            hint="load the model in the TensorFlow that trained it, and convert its SavedModel",
        )
    return x.mask if layer.version >= (2, 4) else None


def _number(value: Any) -> float | None:
    """Decodes a number. Keras 2.2 wrote NumPy scalars as `{"type": "ndarray", "value": 6.0}`."""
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
    mask = _mask_from_tensorflow_2_4(layer, x) if mask is None else mask
    return masked_softmax(layer, x, mask, layer.config.get("axis", -1))


def masked_softmax(layer: Layer, x: Tensor, mask: Tensor | None, axis: ops.Axes = -1) -> Tensor:
    """A softmax under a mask. The versions of Keras differ only on a fully masked row."""
    if mask is None:
        return ops.softmax(x, axis)
    if layer.version >= (3, 10) or layer.config.get("robust_masking") or layer.config.get("softmax_robust_masking"):
        mask = mask if mask.dtype == "bool" else mask > 0.5
        weights = ops.softmax(ops.where(mask, x, ops.MASKED_SCORE), axis)
        return weights * ops.cast(mask, x.dtype) if layer.version >= (3, 10) else weights
    return penalized_softmax(x, mask, axis)


def penalized_softmax(x: Tensor, mask: Tensor, axis: ops.Axes = -1) -> Tensor:
    """A softmax with a large penalty on masked scores. In a fully masked row, scores survive only in float64."""
    penalties = penalty(mask, x.dtype)
    if x.dtype == "float64":  # The converted model computes in float32, where adding the penalty would erase them.
        penalties = ops.broadcast_to(penalties, ops.shape(x))
        penalties -= ops.amax(penalties, axis, True)
    return ops.softmax(x + penalties, axis)


def penalty(mask: Tensor, dtype: str) -> Tensor:
    """What to add to scores: 0 where the mask is set, and a large negative number elsewhere."""
    return (1 - ops.cast(mask, dtype)) * ops.MASKED_SCORE
