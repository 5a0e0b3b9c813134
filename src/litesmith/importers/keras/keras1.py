"""Files of Keras 1 and of the Theano back end, restated as Keras 2 on TensorFlow would have written them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

import numpy as np

from litesmith.errors import ConversionError
from litesmith.ir import Dense, Location

if TYPE_CHECKING:
    from litesmith.importers.keras.config import Config, LayerSpec

_KINDS = {
    "AtrousConvolution1D": "Conv1D",
    "AtrousConvolution2D": "Conv2D",
    "Convolution1D": "Conv1D",
    "Convolution2D": "Conv2D",
    "Convolution3D": "Conv3D",
    "Deconvolution2D": "Conv2DTranspose",
    "SeparableConvolution2D": "SeparableConv2D",
    "TimeDistributedDense": "Dense",
}
_MERGES = {"sum": "Add", "mul": "Multiply", "ave": "Average", "max": "Maximum", "concat": "Concatenate", "dot": "Dot"}
_KEYS = {
    "atrous_rate": "dilation_rate",
    "bias": "use_bias",
    "border_mode": "padding",
    "concat_axis": "axis",
    "dot_axes": "axes",
    "inner_activation": "recurrent_activation",
    "input_dtype": "dtype",
    "length": "size",
    "nb_filter": "filters",
    "pool_length": "pool_size",
    "stride": "strides",
    "output_dim": "units",
    "p": "rate",
    "sigma": "stddev",
    "subsample": "strides",
    "subsample_length": "strides",
}
_WINDOW_SIZES = ("filter_length", "nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_HARMLESS = """
    beta_init consume_less dim_ordering dropout dropout_U dropout_W forget_bias_init gamma_init init
    inner_init input_dim input_length mode mode_type output_mask_type output_shape output_shape_type
"""
"""Keys of Keras 1 that are for training, that repeat what the weights say, or that `modernize` has restated."""
_GATE_ORDER = {"GRU": (0, 1, 2), "LSTM": (0, 2, 1, 3), "ConvLSTM2D": (0, 2, 1, 3)}
"""Where Keras 2's gates lie in Keras 1's list. An LSTM had them as input, cell, forget, output."""


def modernize(kind: str, config: Config) -> tuple[str, Config]:
    config = {_KEYS.get(key, key): value for key, value in config.items()}
    if kind == "Embedding":
        config["output_dim"] = config.pop("units")
    if "dim_ordering" in config:
        config["data_format"] = "channels_first" if config["dim_ordering"] == "th" else "channels_last"
    if window := [config[key] for key in _WINDOW_SIZES if key in config]:
        config["kernel_size"] = window
    if kind in _GATE_ORDER and config.get("consume_less") != "gpu":
        config["separate_gates"] = len(_GATE_ORDER[kind])
    if kind == "Merge" and "layers" not in config and config["mode"] in _MERGES:
        kind = _MERGES[config["mode"]]
        unused = {"axis", "axes"} - {{"Concatenate": "axis", "Dot": "axes"}.get(kind)}
        config = {key: value for key, value in config.items() if key not in unused and value not in (None, {})}
    elif kind == "BatchNormalization" and config.get("mode"):
        kind = f"BatchNormalization(mode={config['mode']})"  # It uses each batch's own statistics, and is refused.
    elif kind == "ZeroPadding2D" and len(config["padding"]) == 4:
        config["padding"] = [config["padding"][:2], config["padding"][2:]]
    dropped = {*_HARMLESS.split(), *_WINDOW_SIZES}
    return _KINDS.get(kind, kind), {key: value for key, value in config.items() if key not in dropped}


def modernize_weights(model: LayerSpec, *, theano: bool) -> None:
    for layer in model.walk():
        if theano:
            _refuse_uneven_padding(layer)
        if layer.config.get("separate_gates") and "cell" in layer.parts:
            _join_gates(layer.parts["cell"], _GATE_ORDER[layer.kind])
    for layer in model.walk():
        if layer.weights and re.fullmatch(r"Conv\dD(Transpose)?|ConvLSTMCell", layer.kind):
            for index in range(2 if layer.kind == "ConvLSTMCell" else 1):
                layer.weights[index] = _kernel(layer, layer.weights[index], theano)


def _refuse_uneven_padding(layer: LayerSpec) -> None:
    """Refuses a "same" padding that may differ on Theano. TensorFlow agrees with it for odd windows at stride 1."""
    if layer.config.get("padding") != "same" or not (layer.weights or "pool_size" in layer.config):
        return
    window = np.ravel(layer.config.get("pool_size") or layer.config.get("kernel_size") or 3)
    if ((np.ravel(layer.config.get("strides") or window) > 1).any() and (window > 2).any()) or (
        layer.weights and not (window % 2).all()
    ):
        raise ConversionError(
            "Theano pads this window in another way than TensorFlow does",
            at=Location(layer.name),
            hint="replace padding='same' by a ZeroPadding layer, and save the model with a current Keras",
        )


def _join_gates(cell: LayerSpec, order: tuple[int, ...]) -> None:
    """Concatenates Keras 1's per-gate kernels, recurrent kernels and biases."""
    joined = []
    for role in range(3):
        gates = [cell.weights[3 * gate + role].array() for gate in order]
        is_filters_first = gates[0].ndim == 4 and cell.config.get("data_format") == "channels_first"
        joined.append(Dense.of(np.concatenate(gates, 0 if is_filters_first else -1)))
    cell.weights = joined
    del cell.config["separate_gates"]


def _kernel(layer: LayerSpec, stored: Dense, theano: bool) -> Dense:
    kernel = stored.array()
    if layer.version < (2, 0):
        if layer.kind == "Conv1D":
            kernel = kernel[:, 0] if kernel.shape[1] == 1 else kernel[..., 0].transpose()
        elif layer.config.get("data_format") == "channels_first":
            kernel = np.moveaxis(kernel, (0, 1), (-1, -2))
        if layer.kind == "Conv2DTranspose":
            kernel = kernel.swapaxes(-1, -2)
    # Theano convolves, where TensorFlow correlates.
    return Dense.of(np.flip(kernel, tuple(range(kernel.ndim - 2))) if theano else kernel)
