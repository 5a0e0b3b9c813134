"""The layers of TensorFlow's model-optimization toolkit. `importers/keras/toolkit.py` has sorted out their weights."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith.dialects.tf import fake_quant
from litesmith.errors import ConversionError
from litesmith.importers.keras.config import CLUSTERING_WRAPPERS, QUANTIZING_WRAPPERS, Config, map_nested
from litesmith.importers.keras.layer import Layer, TrainingModeError
from litesmith.importers.keras.layers.activations import activated
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.tensor import Tensor, builder
from litesmith.importers.keras.toolkit import Grid, custom_quantize_config, fixed_range, quantize_config, rounds_around
from litesmith.ir import Dense

_MEASURING_QUANTIZERS = ("AllValuesQuantizer", "LastValueQuantizer", "MovingAverageQuantizer")


@lowering("QuantizeAnnotate", "PruneLowMagnitude", *CLUSTERING_WRAPPERS)
def wrapped(wrapper: Layer, *args: Any, **kwargs: Any) -> Any:
    """Calls the wrapped layer, whose weights are already pruned or clustered."""
    if wrapper.spec.kind == "PruneLowMagnitude":
        _refuse_training(wrapper)
    return _without_masks(wrapper.part("layer")(*args, **kwargs))


@lowering(*QUANTIZING_WRAPPERS)
def quantize_wrapper(wrapper: Layer, *args: Any, **kwargs: Any) -> Any:
    if kind := custom_quantize_config(wrapper.spec):
        raise _custom(kind)
    _refuse_training(wrapper)
    config, ranges, layer = quantize_config(wrapper.spec), wrapper.spec.weights, wrapper.part("layer")
    for index, (_, position) in enumerate(config.weights):
        ends = ranges[2 * index : 2 * index + 2]
        layer.weights[position] = _rounded(layer.weights[position], ends, config.of_weights)
    if activation := layer.spec.parts.get("activation"):
        activation.config |= config.of_activations._asdict()
    y = _without_masks(layer(*args, **kwargs))
    ends = ranges[2 * len(config.weights) :]
    return _rounded(y, ends, config.of_activations) if ends else y


@lowering("QuantizeAwareActivation")
def quantize_aware_activation(layer: Layer, x: Tensor) -> Tensor:
    (before, after), ranges, grid = rounds_around(layer.spec), layer.spec.weights, _grid(layer.config)
    y = activated(layer, _rounded(x, ranges[:2], grid) if before else x)
    return _rounded(y, ranges[-2:], grid) if after else y


@lowering("NoOpActivation")
def no_activation(layer: Layer, x: Tensor) -> Tensor:
    return x


@lowering("QuantizeLayer")
def quantize_layer(layer: Layer, x: Tensor) -> Tensor:
    quantizer = layer.config["quantizer"] or {"class_name": "NoQuantizer", "config": {}}
    kind, config = quantizer["class_name"], quantizer["config"]
    if kind == "NoQuantizer":
        return x
    if kind == "FixedQuantizer":  # The toolkit ignores its `num_bits`.
        return _rounded(x, fixed_range(config), _grid(config)._replace(num_bits=8))
    if kind not in _MEASURING_QUANTIZERS:
        raise _custom(kind)
    _refuse_training(layer)
    return _rounded(x, layer.spec.weights[:2], _grid(config))


def _grid(config: Config) -> Grid:
    return Grid(config["num_bits"], config["narrow_range"])


def _rounded(x: Tensor, ends: Sequence[Dense], grid: Grid) -> Tensor:
    """`x` rounded to a trained range, or to one for each index of its last axis."""
    b, (low, high) = builder(), ends
    kind = fake_quant.FakeQuantPerChannel if low.shape else fake_quant.FakeQuantWithMinMaxVars
    return Tensor(b.op(kind, x.value, b.constant(low), b.constant(high), **grid._asdict()))


def _without_masks(outputs: Any) -> Any:
    """A wrapper hands a mask to its layer, but does not ask it for the mask of its result."""
    return map_nested(lambda y: y.with_mask(None) if isinstance(y, Tensor) else y, outputs)


def _refuse_training(layer: Layer) -> None:
    if layer.training:
        raise TrainingModeError(layer, "each call changes its weights")


def _custom(kind: str) -> ConversionError:
    return ConversionError(
        f"it quantizes as the class {kind} says, whose code is not in the file",
        hint="save the model as a SavedModel, with model.save('folder'), and convert that",
    )
